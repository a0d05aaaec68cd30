package parquet

import (
	"context"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// previewRows is how many rows of each file a preview looks at to choose types.
const previewRows = 100_000

// reading is one call of Read.
type reading struct {
	ctx     context.Context
	request format.ReadRequest
	out     connector.Output
	schema  *record.Schema
	// asText names the columns that some file has nanoseconds in.
	asText      map[string]bool
	total, sent int64
}

func read(ctx context.Context, inputs []format.Input, request format.ReadRequest, out connector.Output) error {
	r := &reading{ctx: ctx, request: request, out: out, schema: &record.Schema{}, asText: map[string]bool{}}
	for _, pass := range []func(*file, string) error{r.survey, r.send} {
		for _, input := range inputs {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := withFile(input, func(f *file) error { return pass(f, input.Name()) }); err != nil {
				return err
			}
		}
	}
	if r.sent > 0 {
		return nil
	}
	empty := record.NewBatch(request.Stream, r.schema, 0)
	if len(inputs) > 0 {
		empty.Origin.File = inputs[0].Name()
	}
	return out.Emit(empty)
}

// survey adds the file's columns to the stream's schema.
func (r *reading) survey(f *file, name string) error {
	for _, column := range f.columns {
		if c := column.leaves[0].clock; column.shape == scalarShape && c != nil && c.unit == time.Nanosecond && !r.asText[column.name] {
			if err := r.findNanos(f, name, column); err != nil {
				return err
			}
		}
	}
	own, err := r.schemaOf(f)
	if err == nil {
		r.schema, err = r.schema.Merge(own)
	}
	if err != nil {
		return fault.From(err, fault.DataMalformed).InFile(name, 0, 0)
	}
	r.total += f.Rows
	return nil
}

// findNanos reads a column ahead of the others, until it meets a value that is not a whole microsecond.
func (r *reading) findNanos(f *file, name string, column *node) error {
	const rowsPerCheck = 4096
	l := column.leaves[0]
	defer func(convert converter) { l.convert = convert }(l.convert)
	found := false
	l.convert = func(_ *record.Column, stored []byte) *fault.Error {
		_, nanos, _ := l.clock.split(stored) // a bad value is reported when its row is read
		found = nanos != 0
		return nil
	}
	var seen int64
	for _, group := range f.Groups {
		err := group.start(column)
		for row := int64(0); row < group.Rows && err == nil; row++ {
			if _, err = l.takeCell(); found {
				r.asText[column.name] = true
				return nil
			}
			if seen++; seen%rowsPerCheck == 0 && (r.ctx.Err() != nil || (r.request.Preview && seen >= previewRows)) {
				return r.ctx.Err()
			}
		}
		if err != nil {
			return format.InColumn(column.name, err).InFile(name, 0, 0)
		}
	}
	return nil
}

func (r *reading) schemaOf(f *file) (*record.Schema, error) {
	fields := make([]record.Field, len(f.columns))
	for i, column := range f.columns {
		if l := column.leaves[0]; l.clock != nil && r.asText[column.name] {
			l.readAsText()
		}
		fields[i] = column.field()
	}
	return record.NewSchema(fields)
}

func (r *reading) send(f *file, name string) error {
	own, err := r.schemaOf(f)
	if err != nil {
		return fault.From(err, fault.DataMalformed).InFile(name, 0, 0)
	}
	batch := record.NewBatch(r.request.Stream, own, 0)
	batch.Origin = record.Origin{File: name, First: 1}
	for _, group := range f.Groups {
		for _, column := range f.columns {
			if err := group.start(column); err != nil {
				return format.InColumn(column.name, err).InFile(name, 0, 0)
			}
		}
		for left := group.Rows; left > 0; batch = following(batch) {
			if err := f.fill(batch, left); err != nil {
				return batch.Blame(batch.Rows, err)
			}
			left -= int64(batch.Rows)
			if err := r.emit(batch); err != nil {
				return err
			}
		}
		if err := f.endGroup(); err != nil {
			return err.InFile(name, 0, 0)
		}
	}
	return nil
}

func (r *reading) emit(batch *record.Batch) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	conformed, err := batch.Conform(r.schema)
	if err != nil {
		return err
	}
	if err := r.out.Emit(conformed); err != nil {
		return err
	}
	r.sent += int64(batch.Rows)
	r.out.Progress(min(float64(r.sent)/float64(r.total), 1))
	return nil
}

// following returns an empty batch for the rows after these, with room for a little more than they took.
func following(last *record.Batch) *record.Batch {
	next := record.NewBatch(last.Stream, last.Schema, last.Rows+last.Rows/16)
	next.Origin = record.Origin{File: last.Origin.File, First: last.Origin.First + int64(last.Rows)}
	for i := range next.Columns {
		if size := min(len(last.Columns[i].Data), record.BatchBytes); size > 0 {
			next.Columns[i].Data = make([]byte, 0, size+size/16)
		}
	}
	return next
}
