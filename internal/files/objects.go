package files

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

// Objects makes batches of a stream's JSON objects, which come a few at a time. No column's type ever narrows.
type Objects struct {
	Object *record.Object
	// Declared holds the types that the user has given, which every value must have.
	Declared setting.Pairs[record.Type]
	// Expected holds columns that every batch has, first. Each has its type as far as the values allow.
	Expected []record.Field
	Key      []string
	// Guesses is what the objects so far have shown. It may be stored.
	Guesses format.Guesses
}

// Reader is the one for its rows that could not be read.
func (o *Objects) Reader() Reader {
	reader := Reader{ReadSettings: format.DefaultReadSettings()}
	reader.Columns, reader.MaxRowBytes = o.Declared, record.MaxRowBytes
	return reader
}

// AppendLine adds a valid JSON value to lines. One that is no object becomes the column value.
func AppendLine(lines []byte, value string) []byte {
	start := len(lines)
	if strings.HasPrefix(value, "{") {
		lines = append(lines, value...)
	} else {
		lines = append(append(append(lines, `{"value":`...), value...), '}')
	}
	if strings.IndexByte(value, '\n') >= 0 || strings.IndexByte(value, '\r') >= 0 {
		for i, c := range lines[start:] {
			if c == '\n' || c == '\r' {
				lines[start+i] = ' '
			}
		}
	}
	return append(lines, '\n')
}

// Send emits at least one batch. The lines are known as those of a file of this name, from first on.
func (o *Objects) Send(ctx context.Context, name string, first int64, lines []byte, request connector.ReadRequest, out connector.Output) error {
	if o.Guesses == nil {
		o.Guesses = format.Guesses{}
	}
	for _, column := range o.Declared {
		// It need not be in every batch.
		o.Guesses[column.Key] = cmp.Or(o.Guesses[column.Key], format.Guess{})
	}
	if request.Survey != nil {
		request.Survey()(o.expectedRow())
	}
	as, _ := formats.For("jsonl", "")
	request.Preview = false
	reading := o.Reader().Start(ctx, as, o.Object.Name, request, through{partial{out}, func(batch *record.Batch) error {
		shaped, err := o.shape(batch)
		if err != nil {
			return err
		}
		return out.Emit(shaped)
	}})
	o.Object.Sparse = as.Sparse
	reading.knowOne(o.Object)
	reading.Request.FirstLine, reading.Request.Resume = first, &format.Resume{Guesses: o.Guesses}
	if len(lines) == 0 {
		empty := record.NewBatch(o.Object.Name, &record.Schema{}, 0)
		empty.Origin.Object = o.Object
		return reading.Output.Emit(empty)
	}
	return as.Read(ctx, []format.Input{format.Memory{File: name, Data: lines}}, reading.Request, reading)
}

// expectedRow tells masks that the expected columns belong together, as a row with all of them would.
func (o *Objects) expectedRow() record.Outline {
	row := record.Outline{Stream: o.Object.Name, Origin: record.Origin{Object: o.Object}, Rows: map[string][]int32{}}
	for _, field := range o.Expected {
		row.Rows[field.Name] = []int32{0}
	}
	return row
}

func (o *Objects) shape(batch *record.Batch) (*record.Batch, error) {
	var fields []record.Field
	var columns []record.Column
	taken := map[string]bool{}
	take := func(field record.Field, column record.Column) {
		if !taken[field.Name] {
			fields, columns, taken[field.Name] = append(fields, field), append(columns, column), true
		}
	}
	for _, field := range o.Expected {
		if declared, is := o.Declared.Get(field.Name); is {
			field = record.Field{Name: field.Name, Type: declared}
		}
		take(expect(batch, field))
	}
	for i, field := range batch.Schema.Fields {
		take(field, batch.Columns[i])
	}
	for _, column := range o.Declared {
		take(expect(batch, record.Field{Name: column.Key, Type: column.Value}))
	}
	key := o.Key
	if slices.ContainsFunc(key, func(name string) bool { return !taken[name] }) {
		key = nil
	}
	schema, err := record.NewSchema(fields, key...)
	if err != nil {
		return nil, err
	}
	schema.Open = true
	shaped := batch.With(schema, columns)
	shaped.Origin.Declared = o.Declared.Keys()
	return shaped, nil
}

// expect returns the batch's column, in the wanted type if that only says more of its values.
func expect(batch *record.Batch, wanted record.Field) (record.Field, record.Column) {
	i := batch.Schema.Index(wanted.Name)
	if i < 0 {
		return wanted, record.AbsentColumn(wanted.Type, batch.Rows)
	}
	found, column := batch.Schema.Fields[i], batch.Columns[i]

	if found.Untyped || (found.Type == record.String && wanted.Type.Temporal()) || (found.Type.Numeric() && wanted.Type == record.Decimal) {
		if converted, _, err := column.Convert(wanted.Type); err == nil {
			return wanted, converted
		}
	}
	return found, column
}
