package transform

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

type blanks struct{}

func newBlanks(struct{}) (connector.Transform, error) { return blanks{}, nil }

func (blanks) Bind(_ string, input *record.Schema) (*connector.Binding, error) {
	fields := slices.Clone(input.Fields)
	var filled []string
	// A column without any value does not say where it came from, but the others do.
	fromCSV := slices.ContainsFunc(fields, func(field record.Field) bool { return field.Raw })
	for i, field := range fields {
		if field.Raw || (field.Untyped && fromCSV) {
			fields[i].Untyped, fields[i].Raw, filled = false, true, append(filled, field.Name)
		}
	}
	schema, err := reshape(input, fields, input.Key)
	if err != nil {
		return nil, err
	}
	return &connector.Binding{
		Schema: schema, Inputs: namesakes(input, schema), Keeps: allBut(input, filled...),
		Apply: func(batch *record.Batch, _ connector.Reject) (connector.Applied, error) {
			columns := slices.Clone(batch.Columns)
			for i := range columns {
				if from := &batch.Columns[i]; fields[i].Raw && from.Nulls != nil {
					columns[i] = withEmptyText(from)
				}
			}
			return connector.Applied{Batch: batch.With(schema, columns)}, nil
		},
	}, nil
}

func withEmptyText(from *record.Column) record.Column {
	to := *from
	to.Nulls, to.Spans = slices.Clone(from.Absent), slices.Clone(from.Spans)
	for row := range to.Spans {
		if from.IsNull(row) {
			to.Spans[row] = record.Span{}
		}
	}
	return to
}
