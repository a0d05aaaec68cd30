package expression_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/record"
)

const benchRows = 4096

var workloads = []struct{ name, text string }{
	{"decimal_and_text", `amount > 100 && country == "GB"`},
	{"int", `id % 2 == 0`},
	{"list", `country in ["GB", "FR", "DE"]`},
	{"date", `day >= "2031-02-03"`},
	{"member", `attributes.tier == "gold"`},
	{"multiply", `amount * id + 0.5`},
	{"by_a_constant", `amount * 3`},
	{"divide_and_round", `round(amount / 3, 2)`},
	{"text", `lower(country) + "-" + string(id)`},
}

func bound(t testing.TB, text string, batch *record.Batch) *expression.Program {
	compiled, err := expression.Compile(setting.Plain(text))
	if err != nil {
		t.Fatal(err)
	}
	program, err := compiled.Bind("rows", batch.Schema)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// workload returns a function that evaluates the expression for a batch.
func workload(t testing.TB, text string) func() {
	rows := make([][]any, benchRows)
	for i := range rows {
		rows[i] = []any{i, fmt.Sprintf("%d.%02d", i*37%200, i%100), []string{"GB", "US", "FR"}[i%3], "2031-02-03", json.RawMessage(`{"tier":"gold","n":1}`)}
	}
	batch := connectortest.Batch(t, "id:int amount:decimal country:string day:date attributes:json", rows...)
	program := bound(t, text, batch)
	return func() {
		var err error
		if program.Field.Type == record.Bool {
			_, err = program.Test(batch, connectortest.Fail(batch))
		} else {
			_, err = program.Column(batch, 1<<30, connectortest.Fail(batch))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestNoAllocationPerCell(t *testing.T) {
	for _, w := range workloads {
		if allocations := testing.AllocsPerRun(2, workload(t, w.text)); allocations > benchRows/100 {
			t.Errorf("%s: %v allocations for %d rows", w.text, allocations, benchRows)
		}
	}
}

func BenchmarkExpression(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			run := workload(b, w.text)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*benchRows), "ns/row")
		})
	}
}
