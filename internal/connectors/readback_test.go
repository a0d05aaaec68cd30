package connectors_test

import (
	"context"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/connectors/file"
	"github.com/penstock-io/penstock/internal/connectors/sqlite"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/internal/verify"
	"github.com/penstock-io/penstock/record"
)

func TestAnyRowsAreReadBackAsTheyWereWritten(outer *testing.T) {
	env := connectortest.NewEnv(outer)
	sinks := []connector.Sink{connectortest.Build(outer, sqlite.Sink(), env, `{"path":"a.db","table":"t","write":"overwrite"}`)}
	for _, settings := range []string{`"a.csv"`, `"b.csv","header":false,"formulas":"escape","delimiter":";"`, `"a.jsonl"`, `"a.parquet"`} {
		sinks = append(sinks, connectortest.Build(outer, file.Sink(), env, `{"write":"overwrite","path":`+settings+`}`))
	}
	ctx := outer.Context()
	property.Check(outer, func(t *rapid.T) {
		sink, batch := sinks[rapid.IntRange(0, len(sinks)-1).Draw(t, "sink")], property.Batch(t)
		if rapid.Bool().Draw(t, "one column") {
			i := rapid.IntRange(1, len(batch.Columns)-1).Draw(t, "column")
			schema, _ := record.NewSchema(batch.Schema.Fields[i : i+1])
			if batch = batch.With(schema, batch.Columns[i:i+1]); sink == sinks[0] {
				return // the table would keep its other columns
			}
		}
		if _, err := connectortest.Write(ctx, sink, batch); err != nil {
			t.Fatal(err)
		}
		stored, err := sink.(connector.ReadBacker).ReadBack(ctx, connector.OpenRequest{}, record.Object{})
		if err != nil {
			t.Fatal(err)
		}
		defer stored.Close()
		var read connectortest.Collector
		c := verify.New(verify.Ends{Target: stored.Target(), Expect: stored.Expect,
			Source: func(_ context.Context, emit func(*record.Batch) error) error { return emit(batch) },
			Sink: func(ctx context.Context, emit func(*record.Batch) error) error {
				err := stored.Read(ctx, &read)
				for i := 0; err == nil && i < len(read.Batches); i++ {
					err = emit(read.Batches[i])
				}
				return err
			}})
		defer c.Close()
		if differ, err := c.Sum(ctx); differ || err != nil || !c.Summed().Match() {
			t.Fatalf("%v\nwrote %q\nread  %q", err, connectortest.Lines(batch), connectortest.Lines(read.Batches...))
		}
	})
}
