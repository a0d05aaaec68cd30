package csv

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/simd"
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

type encoder struct {
	format.WriteRequest
	delimiter byte
	// between follows each cell but a row's last, and end that one.
	between, end string
	// Text with one of these bytes is quoted: firstRow in the row that a reader guesses the delimiter from, and laterRows below it.
	firstRow, laterRows *byteSet
	// usual has only the delimiter, the quote and the line ends.
	usual                     *byteSet
	warnedFormula, warnedNull sync.Once
}

type byteSet [256]bool

func setOf(members string) *byteSet {
	var set byteSet
	for _, b := range []byte(members) {
		set[b] = true
	}
	return &set
}

func (usual separator) encoder(request format.WriteRequest) *encoder {
	e := &encoder{WriteRequest: request, delimiter: usual.or(request.Delimiter), end: cmp.Or(request.Manner.LineEnd, "\n")}
	e.end = strings.Repeat(string(e.delimiter), max(e.Manner.Width-len(e.Layout.Fields), 0)) + e.end
	if e.between = string(e.delimiter); e.Manner.Spaced {
		e.between += " "
	}
	special := string(e.delimiter) + "\"\r\n"
	// A first row could also be taken for a "sep=" line, a Markdown fence or UTF-16.
	e.firstRow, e.usual = setOf(special+guessed+"=`\x00"), setOf(special)
	e.laterRows = e.usual
	if len(e.Layout.Fields) == 1 {
		// Without a delimiter to go by, later rows count too, and a name of several words looks like a title.
		e.laterRows, e.firstRow[' '] = setOf(special+guessed), e.Header
	}
	return e
}

func (usual separator) newEncoder(ctx context.Context, w io.Writer, request format.WriteRequest) (format.Encoder, error) {
	e := usual.encoder(request)
	if columns, width := len(request.Layout.Fields), request.Manner.Width; !request.Header && width > 0 && columns > 0 && columns != width {
		return nil, fault.New(fault.SinkDrift, "the rows have %s, and the file has %d and no header to match them by", counted(columns, "column"), width).
			Suggest("Add a select transform that gives the file's columns in its order.")
	}
	return format.NewTextEncoder(ctx, w, e.start(), nil, e.appendRows)
}

// start returns what stands above the rows of a file that has not been started.
func (e *encoder) start() []byte {
	if e.Continues {
		return nil
	}
	dst := []byte(e.Manner.Above)
	for i := 0; e.Header && i < len(e.Layout.Fields); i++ {
		name := e.Layout.Fields[i].Name
		dst = e.appendAfter(e.appendCell(dst, e.defused([]byte(name), name), e.firstRow), i)
	}
	return dst
}

func (e *encoder) appendAfter(dst []byte, column int) []byte {
	after := e.between
	if column == len(e.Layout.Fields)-1 {
		after = e.end
	}
	if len(after) == 1 {
		return append(dst, after[0])
	}
	return append(dst, after...)
}

func (e *encoder) appendRows(dst []byte, batch *record.Batch, first bool) []byte {
	special := e.laterRows
	if first && !e.Header {
		special = e.firstRow
	}
	for row := range batch.Rows {
		empty := true
		for i := range batch.Columns {
			if column := &batch.Columns[i]; !column.IsNull(row) {
				value := slices.Clip(column.Data)[column.Spans[row].Start:column.Spans[row].End]
				if isFormula(value) && !e.Copies {
					value = e.defused(value, e.Layout.Fields[i].Name)
				}
				dst, empty = e.appendCell(dst, value, special), false
			}
			dst = e.appendAfter(dst, i)
		}
		if !empty {
			special = e.laterRows
		} else if len(batch.Columns) > 1 && !e.Copies {
			e.warn(&e.warnedNull, func() *fault.Error {
				return fault.New(fault.DataAmbiguous, "a row has only NULLs, which CSV spells as it does an empty row that readers skip").
					Suggest("Set keep_empty_rows on a source that reads this file, or write jsonl or parquet.")
			})
		}
	}
	return dst
}

func (e *encoder) warn(once *sync.Once, warning func() *fault.Error) {
	if e.Warn != nil {
		once.Do(func() { e.Warn(warning()) })
	}
}

// defused returns text as the formulas setting wants it written.
func (e *encoder) defused(value []byte, column string) []byte {
	switch {
	case e.Formulas == "keep" || !isFormula(value):
	case e.Formulas == "escape":
		return append([]byte{'\''}, value...)
	default:
		e.warn(&e.warnedFormula, func() *fault.Error {
			return fault.New(fault.DataFormula, "column %s has text that a spreadsheet would run as a formula", fault.Quote(column)).InField(column).
				Suggest("Set formulas to escape on the sink if people will open this file, or to keep if only programs will.")
		})
	}
	return value
}

func (e *encoder) appendCell(dst, value []byte, special *byteSet) []byte {
	// Quotes tell "" from NULL, and keep a reader from trimming spaces or a leading byte order mark.
	plain := len(value) > 0 && ((isGraphic(value[0]) && isGraphic(value[len(value)-1])) || (value[0] != 0xEF && len(bytes.TrimSpace(value)) == len(value)))
	if start := len(dst); special == e.usual {
		if written, quoted, ok := simd.AppendDoubled(dst, value, e.delimiter); ok && plain && !quoted {
			return written
		} else if ok {
			written = append(written, '"', '"')
			copy(written[start+1:len(written)-1], written[start:])
			written[start] = '"'
			return written
		}
	}
	for i := 0; plain && i < len(value); i++ {
		plain = !special[value[i]]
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

func isGraphic(c byte) bool { return c > ' ' && c < utf8.RuneSelf }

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
