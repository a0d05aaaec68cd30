package file

import (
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
			}}.Run(t)
		})
	}
}
