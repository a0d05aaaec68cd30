package kafka

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.uber.org/goleak"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newRegistryFake(t *testing.T, options ...srfake.Option) (_ *srfake.Registry, settings string) {
	registry := srfake.New(options...)
	t.Cleanup(registry.Close)
	return registry, `,"schema_registry":"` + registry.URL() + `"`
}

// A real cluster does not raise the tier, which says what has passed in CI.
func TestSuite(t *testing.T) {
	for _, format := range []string{"json", "avro", "connect", "debezium", "debezium_avro"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			var proxies sync.Map
			connectortest.Suite{Source: Source(), Sink: Sink(), Log: true, StandIn: true, Target: func(t *testing.T, _ *connector.Env) string {
				breaks := strings.Contains(t.Name(), "break")
				if format != "json" && breaks {
					t.Skip("a commit's steps are the same in every format")
				}
				cluster := kafkatest.New(t)
				proxy := cluster.Proxy()
				proxies.Store(t, proxy)
				_, more := newRegistryFake(t)
				if breaks {
					more += `,"timeout":"1s"`
				}
				return proxy.Settings() + `,"topic":"` + cluster.Name() + `","format":"` + format + `"` + more
			}, Sabotage: func(t *testing.T) connectortest.Sabotage {
				proxy, _ := proxies.Load(t)
				return sabotage(proxy.(*kafkatest.Proxy))
			}}.Run(t)
		})
	}
}

// sabotage has two steps for each request that changes something: it never arrives, or its reply does not. No later one arrives.
func sabotage(proxy *kafkatest.Proxy) connectortest.Sabotage {
	return func(step int) func() bool {
		var writes atomic.Int64
		var struck atomic.Bool
		proxy.Meddle(func(key kmsg.Key) kafkatest.Fate {
			if struck.Load() {
				return kafkatest.Drop
			} else if (key != kmsg.AddPartitionsToTxn && key != kmsg.Produce && key != kmsg.EndTxn) || int(writes.Add(1)) <= step/2 {
				return kafkatest.Pass
			}
			struck.Store(true)
			return []kafkatest.Fate{kafkatest.Drop, kafkatest.LoseReply}[step%2]
		})
		return func() bool {
			proxy.Meddle(nil)
			return struck.Load()
		}
	}
}
