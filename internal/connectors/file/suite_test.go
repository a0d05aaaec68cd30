package file

import (
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSuite(t *testing.T) {
	for _, name := range []string{"t.csv", "t.tsv.gz", "t.jsonl", "t.jsonl.zst", "t.json", "t.parquet"} {
		t.Run(name, func(t *testing.T) {
			connectortest.Suite{Source: Source(), Sink: Sink(), Target: func(*testing.T, *connector.Env) string {
				return `"path":"new/` + name + `"`
			}, Sabotage: sabotage}.Run(t)
		})
	}
}

func sabotage(*testing.T) connectortest.Sabotage {
	return func(step int) func() bool {
		usual := betweenSteps
		betweenSteps = func() error {
			if step--; step < 0 {
				return errors.New("crashed")
			}
			return nil
		}
		return func() bool {
			betweenSteps = usual
			return step < 0
		}
	}
}
