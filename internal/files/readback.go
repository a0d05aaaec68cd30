package files

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/csv"
	"github.com/penstock-io/penstock/record"
)

// ReadBack reads what a sink has written, to be compared with its source.
type ReadBack struct {
	Format   format.Format
	Settings format.WriteSettings
	// columns lists the rows' columns in the order in which a file without a header has them.
	columns []string
}

// Read sends one file's rows.
func (f *ReadBack) Read(ctx context.Context, in format.Input, out connector.Output) (err error) {
	request := Rereading(f.Settings, nil)
	if f.delimited() {
		if request.Written, err = f.dialect(in); err != nil {
			return err
		}
	}
	return f.Format.Read(ctx, []format.Input{in}, request, out)
}

// delimited reports whether the format is CSV or TSV.
func (f *ReadBack) delimited() bool { return f.Format.Layout != nil && f.Format.Continue != nil }

// Expect is a connector.Stored's.
func (f *ReadBack) Expect(_ context.Context, batch *record.Batch) (connector.Expected, error) {
	if !f.Format.Sparse {
		batch = batch.Unmix()
	}
	if !f.delimited() {
		return connector.Expected{Batch: batch}, nil
	}
	fields, columns, key := slices.Clone(batch.Schema.Fields), slices.Clone(batch.Columns), slices.Clone(batch.Schema.Key)
	for i := range fields {
		if field := &fields[i]; f.Settings.Formulas == "escape" {
			name := string(csv.Escape([]byte(field.Name)))
			if k := slices.Index(key, field.Name); k >= 0 {
				key[k] = name
			}
			columns[i] = csv.EscapeColumn(&columns[i])
			field.Name, field.Type = name, columns[i].Type
		}
		if !f.Settings.Header && !slices.Contains(f.columns, fields[i].Name) {
			f.columns = append(f.columns, fields[i].Name)
		}
	}
	schema, err := record.NewSchema(fields, key...)
	return connector.Expected{Batch: batch.With(schema, columns)}, err
}

// dialect says how a delimited file is written, so that no row of it is taken for an empty one. It is nil for a blank file.
func (f *ReadBack) dialect(in format.Input) (*format.WriteRequest, error) {
	written, err := f.Format.Continue(in, format.WriteRequest{WriteSettings: f.Settings})
	if err != nil || (f.Settings.Header && !written.Continues) {
		return nil, err
	}
	if !f.Settings.Header {
		names := format.ColumnNames(make([]string, max(written.Manner.Width, len(f.columns))))
		copy(names, f.columns)
		written.Continues, written.Preamble = true, 0
		written.Layout, err = format.LayoutOf(names)
	}
	return &written, err
}
