package file

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/csv"
	"github.com/penstock-io/penstock/record"
)

// storedFile reads a sink's file back.
type storedFile struct {
	*sink
	run  connector.OpenRequest
	name string
	path connector.Path
	// columns lists the rows' columns in the order in which a file without a header has them.
	columns []string
}

func (s *sink) ReadBack(_ context.Context, request connector.OpenRequest, stream record.Object) (connector.Stored, error) {
	name := s.nameFor(stream.Name)
	to, err := s.locate(name)
	switch {
	case name == standardStream || to.device:
		return nil, fault.New(fault.VerifyUnsupported, "what was written to %s cannot be read back", fault.Quote(name)).At("path")
	case err != nil:
		return nil, err
	}
	return &storedFile{sink: s, run: request, name: name, path: to.path}, nil
}

func (f *storedFile) Target() connector.Target {
	return connector.Target{ID: f.name, Name: f.name, Objects: f.format.Sparse}
}

// delimited reports whether the format is CSV or TSV.
func (f *storedFile) delimited() bool { return f.format.Layout != nil && f.format.Continue != nil }

func (f *storedFile) Expect(_ context.Context, batch *record.Batch) (connector.Expected, error) {
	if !f.format.Sparse {
		batch = batch.Unmix()
	}
	if !f.delimited() {
		return connector.Expected{Batch: batch}, nil
	}
	fields, columns, key := slices.Clone(batch.Schema.Fields), slices.Clone(batch.Columns), slices.Clone(batch.Schema.Key)
	for i := range fields {
		if field := &fields[i]; f.Formulas == "escape" {
			name := string(csv.Escape([]byte(field.Name)))
			if k := slices.Index(key, field.Name); k >= 0 {
				key[k] = name
			}
			columns[i] = csv.EscapeColumn(&columns[i])
			field.Name, field.Type = name, columns[i].Type
		}
		if !f.Header && !slices.Contains(f.columns, fields[i].Name) {
			f.columns = append(f.columns, fields[i].Name)
		}
	}
	schema, err := record.NewSchema(fields, key...)
	return connector.Expected{Batch: batch.With(schema, columns)}, err
}

func (f *storedFile) Read(ctx context.Context, out connector.Output) error {
	info, err := f.settled(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return readFailure(f.name, err)
	}
	in := newInput(ctx, f.name, f.path, info, f.Compression)
	defer in.discard()
	e := encoding{request: format.WriteRequest{WriteSettings: f.WriteSettings}}
	request := e.rereading(nil)
	if f.delimited() {
		if request.Written, err = f.dialect(in); err != nil {
			return err
		}
	}
	return f.format.Read(ctx, []format.Input{in}, request, out)
}

// settled looks at the file between two appends, so as not to read half a row. It does not wait long for a run that was killed.
func (f *storedFile) settled(ctx context.Context) (fs.FileInfo, error) {
	const pause, patience = 10 * time.Millisecond, 2 * time.Second
	for start := time.Now(); ; time.Sleep(pause) {
		info, err := f.path.Stat()
		if err != nil || !f.growing(ctx, info.Size()) || time.Since(start) > patience {
			return info, err
		}
	}
}

// growing reports whether the last commit takes the file past this size, and did not start from it.
func (f *storedFile) growing(ctx context.Context, size int64) bool {
	if !f.run.Read.Resumes() {
		return false
	}
	rehearsal, err := f.Rehearse(ctx, f.run, func(connector.Effect) {})
	if err != nil {
		return false // the rows are worth comparing without a manifest
	}
	defer func() { _ = rehearsal.Close() }() // it has nothing to lose
	resuming, resumes := rehearsal.(*resumingWriter)
	if !resumes {
		return false
	}
	last := resuming.committed(f.name)
	return last.Appended && size < last.After.Length && size != last.Before.Length
}

// dialect says how a delimited file is written, so that no row of it is taken for an empty one. It is nil for a blank file.
func (f *storedFile) dialect(in *input) (*format.WriteRequest, error) {
	written, err := f.format.Continue(in, format.WriteRequest{WriteSettings: f.WriteSettings})
	if err != nil || (f.Header && !written.Continues) {
		return nil, err
	}
	if !f.Header {
		names := format.ColumnNames(make([]string, max(written.Manner.Width, len(f.columns))))
		copy(names, f.columns)
		fields := make([]record.Field, len(names))
		for i, name := range names {
			fields[i].Name = name
		}
		written.Continues, written.Preamble = true, 0
		written.Layout, err = record.NewSchema(fields)
	}
	return &written, err
}

func (*storedFile) Close() {}
