package sqltable

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Unmarker returns an Output that parts the marks from the rows. They are a String, an Int, a Float and a Bool or Int.
func Unmarker(schema *record.Schema, take func(*record.Batch, []Mark) error) connector.Output {
	return unmarker{schema, take}
}

type unmarker struct {
	schema *record.Schema
	take   func(*record.Batch, []Mark) error
}

func (u unmarker) Emit(batch *record.Batch) error {
	own := len(u.schema.Fields)
	values, ties, measures, future := &batch.Columns[own], &batch.Columns[own+1], &batch.Columns[own+2], &batch.Columns[own+3]
	marks := make([]Mark, batch.Rows)
	for row := range marks {
		if !values.IsNull(row) {
			marks[row] = Mark{Value: values.Bytes(row), Tie: ties.Ints[row], Measure: measures.Floats[row], Future: future.Ints[row] != 0}
		}
	}
	return u.take(batch.With(u.schema, batch.Columns[:own:own]), marks)
}

func (unmarker) Progress(float64) {}

func (unmarker) Warn(*fault.Error) {}
