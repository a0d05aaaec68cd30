package transform_test

import (
	"fmt"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
)

func BenchmarkTransform(b *testing.B) {
	input := make(rows, 4096)
	for i := range input {
		input[i] = []any{i, fmt.Sprintf("%d.%02d", i*37%200, i%100), []string{"GB", "US", "FR"}[i%3], raw(`{"tier":"gold","n":1}`), raw(`["a","b"]`)}
	}
	batch := connectortest.Batch(b, "id:int amount:decimal country:string attributes:json tags:json", input...)
	for _, c := range []struct{ name, step string }{
		{"filter", `filter {"where": "amount > 100 && country == 'GB'"}`},
		{"set", `set {"columns": {"total": "amount * id"}}`},
		{"cast", `cast {"columns": {"id": "string"}}`},
		{"flatten", `flatten {"columns": "attributes"}`},
		{"explode", `explode {"column": "tags"}`},
		{"hash", `mask {"columns": "country", "method": "hash", "key": "k"}`},
		{"when", `mask {"columns": "amount"} when country == "GB"`},
	} {
		b.Run(c.name, func(b *testing.B) {
			binding, err := build(b, c.step)[0].Bind(batch.Stream, batch.Schema)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := binding.Apply(batch, connectortest.Fail(batch)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch.Rows), "ns/row")
		})
	}
}
