package csv

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// layout fixes only the columns' names, since every cell is text.
func layout(have *record.Schema, batch *record.Batch) (*record.Schema, error) {
	var fields []record.Field
	if have != nil {
		fields = slices.Clip(have.Fields)
	}
	for _, field := range batch.Schema.Fields {
		if have == nil || have.Index(field.Name) < 0 {
			fields = append(fields, record.Field{Name: field.Name})
		}
	}
	if have != nil && len(fields) == len(have.Fields) {
		return have, nil
	}
	return record.NewSchema(fields)
}

// follow takes the columns and the delimiter from the file that is being added to.
func (usual separator) follow(existing format.Input, request format.WriteRequest) (format.WriteRequest, error) {
	read := format.ReadRequest{ReadSettings: format.DefaultReadSettings()}
	read.Delimiter, read.Header = request.Delimiter, request.Header
	err := format.WithText(existing, "", func(text io.Reader) error {
		d, err := usual.sniff(existing.Name(), text, &read)
		if err != nil || len(d.columns) == 0 {
			return err
		}
		request.Continues, request.Delimiter, request.Preamble = true, string(d.delimiter), d.skip
		if !request.Header {
			request.Width = len(d.columns)
		} else {
			fields := make([]record.Field, len(d.columns))
			for i, column := range d.columns {
				fields[i].Name = column.Name
			}
			request.Layout, err = record.NewSchema(fields)
		}
		return err
	})
	return request, err
}

type encoder struct {
	*syntax
	format.WriteRequest
	warned sync.Once
}

func (usual separator) newEncoder(ctx context.Context, w io.Writer, request format.WriteRequest) (format.Encoder, error) {
	e := &encoder{syntax: newSyntax(usual.or(request.Delimiter), false), WriteRequest: request}
	if columns := len(request.Layout.Fields); request.Continues && !request.Header && columns != request.Width {
		return nil, fault.New(fault.SinkDrift, "the rows have %d columns, and the file has %d and no header to match them by", columns, request.Width).
			Suggest("Add a select transform that gives the file's columns in its order.")
	}
	var header []byte
	if request.Header && !request.Continues {
		header = e.appendHeader(nil)
	}
	return format.NewTextEncoder(ctx, w, header, nil, e.appendRows)
}

func (e *encoder) appendHeader(dst []byte) []byte {
	for i, field := range e.Layout.Fields {
		dst = e.appendCell(dst, []byte(field.Name), field.Name)
		dst = append(dst, e.after(i))
	}
	return dst
}

func (e *encoder) after(column int) byte {
	if column == len(e.Layout.Fields)-1 {
		return '\n'
	}
	return e.delimiter
}

func (e *encoder) appendRows(dst []byte, batch *record.Batch, _ bool) []byte {
	for row := range batch.Rows {
		for i := range batch.Columns {
			if column := &batch.Columns[i]; !column.IsNull(row) {
				dst = e.appendCell(dst, column.Bytes(row), e.Layout.Fields[i].Name)
			}
			dst = append(dst, e.after(i))
		}
	}
	return dst
}

func (e *encoder) appendCell(dst, value []byte, column string) []byte {
	if e.Formulas != "keep" && isFormula(value) {
		if e.Formulas == "escape" {
			value = append([]byte{'\''}, value...)
		} else if e.Warn != nil {
			e.warned.Do(func() {
				e.Warn(fault.New(fault.DataFormula, "column %s has text that a spreadsheet would run as a formula", fault.Quote(column)).InField(column).
					Suggest("Set formulas to escape on the sink if people will open this file, or to keep if only programs will."))
			})
		}
	}
	// Quotes tell "" from NULL, and keep a reader from trimming spaces or a leading byte order mark.
	plain := len(value) > 0 && value[0] > ' ' && value[0] != 0xEF && value[len(value)-1] != ' '
	for i := 0; plain && i < len(value); i++ {
		plain = !e.ends[value[i]] && value[i] != '"'
	}
	if plain {
		return append(dst, value...)
	}
	dst = append(dst, '"')
	for _, c := range value {
		if c == '"' {
			dst = append(dst, '"')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

func isFormula(value []byte) bool {
	if len(value) < 2 {
		return false
	}
	switch value[0] {
	case '=', '@', '+', '\t', '\r':
		return true
	case '-':
		_, number := record.SplitNumber(value)
		return !number
	}
	return false
}
