package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
	"github.com/penstock-io/penstock/record"
)

// run stands in for the engine, with a sink that commits at every checkpoint.
type run struct {
	*testing.T
	connectortest.Collector
	source              connector.Source
	follow, provisional bool
	// emitted, if set, is called after each batch.
	emitted func() error

	mu   sync.Mutex
	held connector.Positions
}

func newRun(t *testing.T, settings string) *run {
	return &run{T: t, source: connectortest.Build(t, Source(), connectortest.NewEnv(t), "{"+settings+"}"), held: connector.Positions{}}
}

func at(k interface{ Settings() string }, topic string) string {
	return k.Settings() + `,"topic":"` + topic + `"`
}

func (r *run) Emit(batch *record.Batch) error {
	if err := r.Collector.Emit(batch); err != nil || r.emitted == nil || batch.Rows == 0 {
		return err
	}
	return r.emitted()
}

func (r *run) durable() connector.Positions {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.held)
}

func (r *run) try() error {
	r.Batches = nil
	return r.source.Read(r.Context(), connector.ReadRequest{From: r.durable(), Sync: &connector.Sync{Pipeline: "p", Follow: r.follow, Durable: r.durable,
		Settle: func() error { return nil }, Provisional: func() bool { return r.provisional },
		Checkpoint: func(positions connector.Positions, _ bool) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			maps.Copy(r.held, positions)
			return nil
		}}}, r)
}

func (r *run) gives(want ...string) {
	r.Helper()
	if err := r.try(); err != nil {
		r.Fatal(err)
	}
	equal(r.T, connectortest.Lines(r.Batches...), want)
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %.1000v\nwant %.1000v", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCompactionLeavesNoGap(t *testing.T) {
	t.Parallel()
	k := kafkatest.NewFake(t, nil)
	topic := k.Topic(1, "cleanup.policy", "compact", "delete.retention.ms", "0", "segment.bytes", "100")
	send := func(key, value string) { k.Send(topic, &kgo.Record{Key: []byte(key), Value: []byte(value)}) }
	r := newRun(t, at(k, topic))
	send("a", "1")
	r.gives(`{"_value":"1","_key":"a"}`)
	for _, key := range []string{"b", "b", "c", "b", "d"} {
		send(key, "2")
	}
	k.Fake.Compact()
	r.gives(`{"_value":"2","_key":"c"}`, `{"_value":"2","_key":"b"}`, `{"_value":"2","_key":"d"}`)
	equal(t, k.Committed("penstock.p", topic), []int64{6})
}

// answerFetches has the stand-in say this of partition 0, for as long as it is asked from this offset on.
func answerFetches(k *kafkatest.Cluster, from int64, part kmsg.FetchResponseTopicPartition) {
	k.Fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		asked, reply := request.(*kmsg.FetchRequest).Topics[0], request.ResponseKind().(*kmsg.FetchResponse)
		reply.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{part}}}
		return reply, nil, asked.Partitions[0].FetchOffset >= from
	})
}

func TestOffsetsWithoutMessagesAtTheEndDoNotHangARun(t *testing.T) {
	t.Parallel()
	k := kafkatest.NewFake(t, nil)
	topic, whole := k.Topic(1, "cleanup.policy", "compact"), k.Topic(1)
	r := newRun(t, at(k, topic))
	k.Send(topic, &kgo.Record{Key: []byte("a")})
	r.gives(`{"_key":"a"}`)
	k.Send(topic, &kgo.Record{Key: []byte("b")}, &kgo.Record{Key: []byte("c")})
	k.Send(whole, kafkatest.Numbered(0, 1, 3)...)
	answerFetches(k, 1, kmsg.FetchResponseTopicPartition{HighWatermark: 3, LastStableOffset: 3, PreferredReadReplica: -1})
	r.gives()
	equal(t, []any{r.Warnings[0].Code, k.Committed("penstock.p", topic)}, []any{fault.DataSkipped, []int64{1}})
	answerFetches(k, 0, kmsg.FetchResponseTopicPartition{HighWatermark: 3, LastStableOffset: 3, PreferredReadReplica: -1})
	connectortest.WantCode(t, newRun(t, at(k, whole)).try(), fault.SourceUnreachable)
}

func TestALogThatWasCutBackIsAGap(t *testing.T) {
	t.Parallel()
	k := kafkatest.NewFake(t, nil)
	topic := k.Topic(1)
	r := newRun(t, at(k, topic))
	k.Send(topic, kafkatest.Numbered(0, 1, 2)...)
	r.gives(`{"id":1}`, `{"id":2}`)
	held := r.held[topic]
	r.held[topic] = connector.Position(strings.Replace(string(held), `"offsets":[2]`, `"offsets":[3]`, 1))
	connectortest.WantCode(t, r.try(), fault.SourceGap)

	// The new leader's epoch starts at 2, so a reader that had offset 2 from the old one has had another message.
	must(t, k.Fake.MoveTopicPartition(topic, 0, 1-k.Fake.LeaderFor(topic, 0)))
	k.Send(topic, kafkatest.Numbered(0, 3, 4)...)
	if gap := connectortest.WantCode(t, r.try(), fault.SourceGap); !strings.Contains(gap.Message, "new leader") || gap.Stream != topic {
		t.Errorf("got %+v", gap)
	}
	r.held[topic] = held
	r.gives(`{"id":3}`, `{"id":4}`)
}

func TestAFollowerOutlastsNewLeadersAndStopsAtWhatItCannotPass(t *testing.T) {
	for code, harm := range map[fault.Code]func(*kafkatest.Cluster, string){
		fault.SourceReplaced: func(k *kafkatest.Cluster, topic string) {
			_ = errors.Join(k.Fake.DeleteTopic(topic), k.Fake.CreateTopic(topic, 1, nil)) // or the read never ends
		},
		fault.SourceGap: func(k *kafkatest.Cluster, _ string) {
			answerFetches(k, 0, kmsg.FetchResponseTopicPartition{ErrorCode: kerr.OffsetOutOfRange.Code})
		},
	} {
		t.Run(string(code), func(t *testing.T) {
			t.Parallel()
			k := kafkatest.NewFake(t, nil)
			topic := k.Topic(1)
			r := newRun(t, at(k, topic))
			r.follow, r.emitted = true, func() error {
				rows := len(connectortest.Lines(r.Batches...))
				if rows == 3 {
					harm(k, topic)
					return nil
				}
				moved := k.Fake.MoveTopicPartition(topic, 0, 1-k.Fake.LeaderFor(topic, 0))
				return errors.Join(moved, k.Client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: fmt.Append(nil, rows)}).FirstErr())
			}
			k.Send(topic, kafkatest.Values(0, "0")...)
			connectortest.WantCode(t, r.try(), code)
			equal(t, connectortest.Lines(r.Batches...), []string{`{"_value":"0"}`, `{"_value":"1"}`, `{"_value":"2"}`})
		})
	}
}

func TestARunEndsWhereTheTopicDidWhenItBegan(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	topic, proxy := k.Topic(1), k.Proxy()
	k.Send(topic, kafkatest.Numbered(0, 1, 1)...)
	var once sync.Once
	proxy.Meddle(func(key kmsg.Key) kafkatest.Fate {
		if key == kmsg.Fetch {
			once.Do(func() {
				k.Client.ProduceSync(context.WithoutCancel(t.Context()), &kgo.Record{Topic: topic, Value: []byte(`{"id":2}`)})
			})
		}
		return kafkatest.Pass
	})
	r := newRun(t, at(proxy, topic))
	r.provisional = true
	r.gives(`{"id":1}`)
	equal(t, k.Committed("penstock.p", topic), []int64{-1})
	r.provisional = false
	r.gives(`{"id":2}`)
	equal(t, k.Committed("penstock.p", topic), []int64{2})
}

func TestOlderBrokersWork(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"2.4": kversion.V2_4_0(), "3.6": kversion.V3_6_0()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := kafkatest.NewFake(t, nil, kfake.MaxVersions(versions))
			for id := range 2 {
				w := openWriter(t, newSink(t, at(k, "t")))
				must(t, errors.Join(w.put(id), w.commit(fmt.Sprint(id)), w.Close()))
			}
			r := newRun(t, at(k, "t"))
			must(t, r.try())
			equal(t, slices.Sorted(slices.Values(connectortest.Lines(r.Batches...))), []string{`{"id":0}`, `{"id":1}`})
			r.gives()
			equal(t, []any{r.Warnings, slices.Equal(k.Committed("penstock.p", "t"), k.Ends("t"))}, []any{fault.List{}, true})
		})
	}
}

func TestTheEarliestOfTwoPositionsIsPastNeither(t *testing.T) {
	at := func(id string, offsets ...int64) connector.Position {
		return (&position{Version: positionVersion, ID: id, Offsets: offsets, Epochs: make([]int32, len(offsets))}).text()
	}
	equal(t, new(source).Earliest(at("a", 5, 1, 9), at("a", 2, 7)), at("a", 2, 1))
	equal(t, new(source).Earliest(at("a", 5), at("b", 2)), at("a", 5))
}

func TestMessagesAsProducersWriteThem(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	topic := k.Topic(1)
	k.Send(topic, kafkatest.Values(0, "\ufeff{\"a\":1}\r\n", " {\n \"a\": \"x\",\n \"b\": [ 9007199254740995 ]\n}", `{"at":"2031-02-03T04:05:06+01:00"}`, "[1]", "{}")...)
	newRun(t, at(k, topic)+`,"columns":{"at":"timestamptz"}`).gives(`{"a":1}`, `{"a":"x","b":[9007199254740995]}`, `{"at":"2031-02-03T03:05:06Z"}`, `{"_value":"[1]"}`, `{}`)
	for value, code := range map[string]fault.Code{`{"a":1}{"a":2}`: fault.DataMalformed, " ": fault.DataMalformed, "text": fault.DataMalformed, "{\"a\":\"\xff\"}": fault.DataEncoding,
		`{"_tombstone":true}`: fault.ColumnConflict, `{"_key":1}`: fault.ColumnConflict, `{"at":"soon"}`: fault.DataMismatch} {
		topic := k.Topic(1)
		k.Send(topic, kafkatest.Values(0, "{}", value)...)
		if refusal := connectortest.WantCode(t, newRun(t, at(k, topic)+`,"columns":{"at":"timestamptz"}`).try(), code); !strings.Contains(refusal.Message, "offset 1") {
			t.Errorf("%s: %s", value, refusal)
		}
	}
}

func TestMessagesWhoseKeysAreDataStayInSmallBatches(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	topic := k.Topic(1)
	var values []string
	for n := range 3000 {
		values = append(values, fmt.Sprintf(`{"k%d":1}`, n))
	}
	k.Send(topic, kafkatest.Values(0, values...)...)
	r := newRun(t, at(k, topic))
	r.gives(values...)
	for _, batch := range r.Batches {
		equal(t, batch.Rows*len(batch.Columns) <= 1<<20, true)
	}
}

func TestAvroOfSeveralSchemasWithReferencesAndEitherKey(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	topic := k.Topic(1)
	registry, settings := newRegistryFake(t)
	registry.SeedSchema("place", 1, 1, sr.Schema{Schema: `{"type":"record","name":"Place","namespace":"geo","fields":[{"name":"zip","type":"string"}]}`})
	registry.SeedSchema("v", 1, 2, sr.Schema{Schema: `{"type":"record","name":"A","fields":[{"name":"at","type":["null","geo.Place"]}]}`,
		References: []sr.SchemaReference{{Name: "geo.Place", Subject: "place", Version: 1}}})
	registry.SeedSchema("k", 1, 3, sr.Schema{Schema: `"long"`})
	registry.SeedSchema("p", 1, 4, sr.Schema{Schema: `syntax = "proto3";`, Type: sr.TypeProtobuf})
	framed := func(id int, body string) []byte { return append(frame(id), body...) }
	k.Send(topic, &kgo.Record{Key: []byte("plain"), Value: framed(2, "\x02\x027")}, &kgo.Record{Key: framed(3, "\x54"), Value: framed(2, "\x00")},
		&kgo.Record{Key: []byte("plain"), Value: framed(1, "\x00")}, &kgo.Record{Value: framed(3, "\x01")})
	r := newRun(t, at(k, topic)+settings+`,"format":"avro"`)
	r.gives(`{"at":{"zip":"7"},"_key":"plain"}`, `{"at":null,"_key":42}`, `{"zip":"","_key":"plain"}`, `{"_value":-1}`)
	for value, code := range map[string]fault.Code{"{}": fault.DataMalformed, string(framed(99, "")): fault.DataMalformed, string(framed(3, "\x01\x01")): fault.DataMalformed, string(framed(4, "")): fault.DataUnsupported} {
		topic := k.Topic(1)
		k.Send(topic, kafkatest.Values(0, value)...)
		connectortest.WantCode(t, newRun(t, at(k, topic)+settings+`,"format":"avro"`).try(), code)
	}

	// No message is at fault for this.
	registry.Close()
	rejecting := connector.ReadRequest{Reject: func(connector.Unreadable) error { return nil }}
	connectortest.WantCode(t, r.source.Read(t.Context(), rejecting, r), fault.SourceUnreachable)
}

func TestSettingsThatCannotWork(t *testing.T) {
	for settings, path := range map[string]string{
		`"brokers":["kafka://a:1"]`: "/brokers/0", `"brokers":["a:1,b:x"]`: "/brokers/0", `"brokers":[]`: "/brokers", `"password":"p"`: "/sasl", `"sasl":"plain"`: "/username",
		`"ca_cert":"ca.pem"`: "/ca_cert", `"client_key":"k"`: "/client_cert", `"format":"avro"`: "/schema_registry", `"schema_registry":"host:8081"`: "/schema_registry",
		`"topic":"a b"`: "/topic", `"topic":"a*"`: "/topic", `"topics":["a["]`: "/topics/0", `"format":"debezium","read":"full"`: "/read", `"start":"group"`: "/group",
		`"connect_types":{"a":"Decimal"}`: "/connect_types/a",
	} {
		if !strings.Contains(settings, "brokers") {
			settings += `,"brokers":"a"`
		}
		if !strings.Contains(settings, "topic") {
			settings += `,"topic":"t"`
		}
		if _, findings := connectortest.Try(t, Source(), connectortest.NewEnv(t), "{"+settings+"}"); len(findings) != 1 || findings[0].ConfigPath != path {
			t.Errorf("%s: %v", settings, findings)
		}
	}
}

func TestABusyPartitionStarvesNoOther(t *testing.T) {
	t.Parallel()
	k := kafkatest.NewFake(t, nil, kfake.NumBrokers(1))
	topic, producer := k.Topic(2), k.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for n := range 24 {
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: int32(n % 2), Value: make([]byte, 900_000)}).FirstErr())
	}
	r := newRun(t, at(k, topic)+`,"format":"raw"`)
	must(t, r.try())
	equal(t, slices.ContainsFunc(r.Batches[:4], func(batch *record.Batch) bool { return batch.Origin.File != r.Batches[0].Origin.File }), true)
}

// The stand-in only hangs up, so it is made to answer as Kafka does.
func TestARefusedLoginIsDeniedWithoutTheBrokersWords(t *testing.T) {
	t.Parallel()
	k := kafkatest.NewFake(t, nil, kfake.EnableSASL())
	k.Fake.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		reply := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		reply.ErrorCode, reply.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("ann may not")
		return reply, nil, true
	})
	r := newRun(t, at(k, "t")+`,"sasl":"plain","username":"ann","password":"wrong"`)
	refusal, checks := connectortest.WantCode(t, r.try(), fault.SourceDenied), r.source.(connector.Checker).Check(t.Context(), nil)
	equal(t, []any{refusal.Message, checks[0].Failed(), checks[1].Name, checks[1].Failed()}, []any{"cannot reach the cluster: the broker refused the login", false, "login", true})
}

func TestAReplyThatOpensIntoTooMuchIsReadInParts(t *testing.T) {
	k := kafkatest.New(t)
	topic, long := k.Topic(2), strings.Repeat("x", 900_000)
	client := k.NewClient(kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for n := range 40 {
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: int32(n % 2), Value: []byte(long)}).FirstErr())
	}
	c, err := connectortest.Build(t, Source(), connectortest.NewEnv(t), "{"+at(k, topic)+"}").(*source).connect()
	must(t, err)
	defer c.Close()
	found, err := c.topic(t.Context(), topic)
	must(t, err)
	f := c.newFetcher(t.Context(), []*cursor{newCursor(found, 0, 0, 20), newCursor(found, 1, 0, 20)})
	defer f.stop()
	next := map[int32]int64{}
	for !f.done() {
		opened := 0
		must(t, f.poll(func(c *cursor, messages []*kgo.Record) error {
			for _, m := range messages {
				equal(t, m.Offset, next[c.partition])
				next[c.partition], opened = m.Offset+1, opened+len(m.Value)
			}
			return nil
		}))
		equal(t, opened < 2*openedBytes+len(long), true)
	}
	equal(t, next, map[int32]int64{0: 20, 1: 20})
}
