package files

import (
	"context"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Reader is the settings that are the same for every format.
type Reader struct {
	format.ReadSettings
	FileColumn string
}

// Reading is the Output of a format's Read, which applies those settings.
type Reading struct {
	connector.Output
	Reader
	// Request is the one to read with.
	Request format.ReadRequest

	ctx      context.Context
	format   format.Format
	objectOf func(file string) *record.Object
	reject   func(connector.Unreadable) error
	// omitted is that of the batches whose schema is omittedFrom.
	omitted     []record.Field
	omittedFrom *record.Schema
}

// Start prepares to read files of one format as a stream.
func (r Reader) Start(ctx context.Context, as format.Format, stream string, request connector.ReadRequest, out connector.Output) *Reading {
	f := &Reading{Output: out, Reader: r, ctx: ctx, format: as, reject: request.Reject,
		Request: format.ReadRequest{Stream: stream, Preview: request.Preview, ReadSettings: r.ReadSettings}}
	if f.reject != nil {
		f.Request.Reject = f.rejectText
	}
	if request.Survey != nil && as.Sparse {
		f.Request.Survey = func() func(record.Outline) {
			show := request.Survey()
			return func(rows record.Outline) {
				rows.Origin.Object = f.objectOf(rows.Origin.File)
				show(rows)
			}
		}
	}
	return f
}

// Know says which object each input is, and must come before the read. An object is made when its rows come, so that a
// large folder's are never all in memory. Rows come in the inputs' order, so the search starts where the last one ended.
func Know[F format.Input](f *Reading, inputs []F, objectOf func(F) record.Object) {
	var at int
	var object *record.Object
	f.objectOf = func(file string) *record.Object {
		for range inputs {
			if inputs[at].Name() != file {
				at, object = (at+1)%len(inputs), nil
				continue
			}
			if object == nil {
				object = new(objectOf(inputs[at]))
				object.Sparse = f.format.Sparse
			}
			return object
		}
		return nil
	}
}

// knowOne is Know for a read of one input.
func (f *Reading) knowOne(object *record.Object) {
	f.objectOf = func(string) *record.Object { return object }
}

// Emit hands the batch on, with its declared types.
func (f *Reading) Emit(batch *record.Batch) error {
	batch.Origin.Object, batch.Origin.Omitted = f.objectOf(batch.Origin.File), f.omittedBy(batch.Schema)
	declared, err := f.declare(batch)
	if err != nil && f.reject != nil && fault.From(err, fault.SourceFailed).Code == fault.DataMismatch {
		return f.emitAround(batch, err)
	}
	if err == nil && f.FileColumn != "" {
		declared, err = withFileColumn(declared, f.FileColumn)
	}
	if err != nil {
		return err
	}
	return f.Output.Emit(declared)
}

// omittedBy allows for the few rows of a later read, which need not have every key that earlier ones had.
func (f *Reading) omittedBy(schema *record.Schema) []record.Field {
	resume := f.Request.Resume
	if resume == nil || !f.format.Sparse {
		return nil
	}
	if schema != f.omittedFrom {
		f.omitted, f.omittedFrom = nil, schema
		for _, name := range slices.Sorted(maps.Keys(resume.Guesses)) {
			if schema.Index(name) >= 0 {
				continue
			}
			field := resume.Guesses[name].Field(name)
			if declared, is := f.Columns.Get(name); is {
				field = record.Field{Name: name, Type: declared}
			}
			f.omitted = append(f.omitted, field)
		}
	}
	return f.omitted
}

func (f *Reading) declare(batch *record.Batch) (*record.Batch, error) {
	settings := f.Request.ReadSettings
	settings.Columns = slices.DeleteFunc(slices.Clone(settings.Columns), func(column setting.Pair[record.Type]) bool {
		return slices.ContainsFunc(batch.Origin.Omitted, func(field record.Field) bool { return field.Name == column.Key })
	})
	return settings.Declare(batch)
}

func withFileColumn(batch *record.Batch, name string) (*record.Batch, error) {
	schema, err := record.NewSchema(append(slices.Clip(batch.Schema.Fields), record.Field{Name: name}), batch.Schema.Key...)
	if err != nil {
		return nil, fault.From(err, fault.ColumnConflict).At("file_column").Suggest("Give file_column a name that the files do not use.")
	}
	file := []byte(batch.Origin.File)
	column := record.Column{Data: file, Spans: slices.Repeat([]record.Span{{End: uint32(len(file))}}, batch.Rows)}
	return batch.WithMetadata(schema, column), nil
}
