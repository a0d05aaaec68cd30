package json

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

func TestObjectsAreWrittenAsRecordWritesThem(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		batch := property.Batch(r)
		for i := range batch.Columns {
			column := &batch.Columns[i]
			if column.Type.InInts() && rapid.Bool().Draw(r, "spelt") {
				var text record.Column
				for row := range batch.Rows {
					text.AppendString(column.Text(row))
				}
				column.Spans, column.Data = text.Spans, text.Data
			}
			// Other cells' bytes follow, as they do in a file's buffer.
			column.Data = append(column.Data, slices.Repeat([]byte("\"\n"), rapid.IntRange(0, 20).Draw(r, "others"))...)
			if rapid.Bool().Draw(r, "absent") {
				column.Absent = column.Nulls
			}
		}
		want := []byte("[")
		for row := range batch.Rows {
			if row > 0 {
				want = append(want, ',')
			}
			want = append(batch.AppendObject(want, row, (*record.Column).AppendJSON), '\n')
		}
		room := make([]byte, 0, rapid.SampledFrom([]int{0, 100, 1 << 14}).Draw(r, "room"))
		if got := appendObjects(room, batch, "[", ",", "\n"); string(got) != string(want) {
			r.Fatalf(" got %s\nwant %s", got, want)
		}
	})
}
