package json

import (
	"bytes"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Members reads values that must each be one object, or NULL, and returns a JSON column for each key, which
// shares their Data. They must be UTF-8. It refuses several rows whose keys differ so much that fewer should be read at once.
func Members(objects *record.Column) ([]format.RawColumn, *fault.Error) {
	const mostCells = 1 << 20
	t := &table{chunk: &format.Chunk{Data: objects.Data}, index: map[string]int{}, room: len(objects.Spans)}
	for row, span := range objects.Spans {
		if objects.IsNull(row) {
			t.Rows++
			continue
		}
		t.data, t.at = objects.Data[:span.End], int(span.Start)
		whole := (t.take('{') || t.expected("an object")) && t.members() && (t.ended() || t.expected("nothing after the object"))
		if !whole {
			return nil, t.err
		} else if len(t.Columns)*len(objects.Spans) > mostCells {
			return nil, format.TooManyColumns()
		}
	}
	for i := range t.Columns {
		t.Columns[i] = format.RawColumn{Name: t.Columns[i].Name, Column: *t.Columns[i].Spread(t.Rows)}
	}
	return t.Columns, nil
}

// Check returns why UTF-8 text is not one JSON value, if it is not.
func Check(text []byte) *fault.Error {
	s := scanner{data: text}
	if s.value(0) && (s.peek() != 0 || s.at < len(text)) {
		s.expected("nothing after the value")
	}
	return s.err
}

// Infer gives a column of Members the type that its values have.
func Infer(name string, raw *record.Column) (record.Field, record.Column) {
	guess, _ := observe(&format.RawColumn{Column: *raw}) // a column with half of a pair stays JSON
	field := guess.Field(name)
	if column, shares := inPlace(raw, field.Type); shares {
		return field, column
	}
	column, _ := convert(raw, field.Type) // it has the type that it was seen to have
	return field, column
}

// inPlace is convert without a copy, for numbers and for strings without escapes.
func inPlace(raw *record.Column, to record.Type) (_ record.Column, shares bool) {
	column := record.Column{Type: to, Spans: raw.Spans, Data: raw.Data, Nulls: raw.Nulls, Absent: raw.Absent}
	if to != record.String {
		return column, to == record.Decimal && raw.Nulls == nil
	}
	column.Spans = make([]record.Span, len(raw.Spans))
	for row, span := range raw.Spans {
		if raw.IsNull(row) {
			continue
		} else if bytes.IndexByte(raw.Bytes(row), '\\') >= 0 {
			return column, false
		}
		column.Spans[row] = record.Span{Start: span.Start + 1, End: span.End - 1}
	}
	return column, true
}
