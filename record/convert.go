package record

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/fault"
)

// AppendConverted adds a row of another column, if c's type holds its value
// exactly: 5.0 is an Int, but 5.5 and the text "007" are not. Everything is a
// String. On an error the column is unchanged.
func (c *Column) AppendConverted(from *Column, row int) *fault.Error {
	switch {
	case from.Type == c.Type || from.IsNull(row):
		c.AppendFrom(from, row)
	case c.Type == String:
		c.AppendBuilt(from.AppendText(c.Data, row))
	case c.Type == JSON && from.Type != String:
		c.AppendBuilt(from.AppendJSON(c.Data, row))
	case !c.appendExact(from, row):
		return fault.New(fault.DataMismatch, "the %s %s does not fit the type %s", from.Type, fault.Quote(from.Text(row)), c.Type)
	}
	return nil
}

func (c *Column) appendExact(from *Column, row int) bool {
	// Text could stand for its own bytes or for base64, so only a declared type converts it.
	if c.Type == Bytes || from.Type == Bytes {
		return false
	}
	var buffer, again [64]byte
	text := from.AppendText(buffer[:0], row)
	if from.Type == JSON && text[0] == '"' {
		text, _ = AppendUnquoted(nil, text)
	}
	if c.Type == JSON {
		return c.appendParsed(text)
	}
	if len(bytes.TrimSpace(text)) != len(text) {
		return false
	}
	if c.Type.Numeric() {
		if _, finite := SplitNumber(text); !finite && specialRanks[string(text)] == 0 {
			return false
		}
	}
	if c.Type == Float {
		value, err := strconv.ParseFloat(string(text), 64)
		if err != nil || CompareDecimals(text, AppendFloat(again[:0], value)) != 0 {
			return false
		}
	}
	return c.appendParsed(text)
}

// Convert returns the column in another type, by AppendConverted. With an error it returns the row at fault.
func (c *Column) Convert(to Type) (converted Column, row int, err *fault.Error) {
	if c.Type == to {
		return *c, 0, nil
	}
	if to == String && c.Type != Bytes && len(c.Spans) > 0 {
		return Column{Spans: c.Spans, Data: slices.Clip(c.Data), Nulls: c.Nulls, Absent: c.Absent}, 0, nil
	}
	converted = NewColumn(to, c.Len())
	converted.Nulls, converted.Absent = slices.Clone(c.Nulls), slices.Clone(c.Absent)
	for row := range c.Len() {
		if to.InSpans() && c.IsNull(row) {
			converted.Spans = append(converted.Spans, Span{})
		} else if err := converted.AppendConverted(c, row); err != nil {
			return Column{}, row, err
		}
	}
	return converted, 0, nil
}

// Conform returns the batch in a schema that Merge made from its own: columns
// are matched by name and converted, and those that it lacks are absent.
func (b *Batch) Conform(schema *Schema) (*Batch, error) {
	if b.Schema.Equal(schema) {
		return b.With(schema, b.Columns), nil
	}
	columns := make([]Column, len(schema.Fields))
	for i := range columns {
		columns[i].Type = schema.Fields[i].Type
	}
	filled := make([]bool, len(columns))
	for i, field := range b.Schema.Fields {
		place := schema.Index(field.Name)
		if place < 0 {
			return nil, schema.Unknown(field.Name)
		}
		column := b.Columns[i]
		if field.Mixed && columns[place].Type == String {
			column = column.unmixed()
		}
		converted, row, err := column.Convert(columns[place].Type)
		if err != nil {
			return nil, b.Blame(row, err.InField(field.Name))
		}
		columns[place], filled[place] = converted, true
	}
	for i := range columns {
		if !filled[i] {
			columns[i] = AbsentColumn(columns[i].Type, b.Rows)
		}
	}
	return b.With(schema, columns), nil
}

// Unmix returns the batch with its Mixed columns as Strings: 4 and "4b" become 4 and 4b.
func (b *Batch) Unmix() *Batch {
	if !slices.ContainsFunc(b.Schema.Fields, func(f Field) bool { return f.Mixed }) {
		return b
	}
	schema := *b.Schema
	schema.Fields = slices.Clone(schema.Fields)
	columns := slices.Clone(b.Columns)
	for i, field := range schema.Fields {
		if field.Mixed {
			schema.Fields[i], columns[i] = Field{Name: field.Name}, columns[i].unmixed()
		}
	}
	return b.With(&schema, columns)
}

func (c *Column) unmixed() Column {
	text := NewColumn(String, c.Len())
	for row := range c.Len() {
		if !c.IsNull(row) && c.Bytes(row)[0] == '"' {
			if data, ok := AppendUnquoted(text.Data, c.Bytes(row)); ok {
				text.AppendBuilt(data)
				continue
			}
		}
		text.AppendFrom(c, row)
	}
	return text
}
