package transform

import (
	"bytes"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// cell is a JSON value, without space around it, that is bound for a row.
type cell struct {
	row int
	raw []byte
}

// inferColumn makes a column of so many rows, in the plainest type that writes
// every cell back as the same JSON. The cells ascend by row; rows without one are absent.
func inferColumn(name string, cells []cell, rows int) (record.Field, record.Column) {
	field := inferField(name, cells)
	column := record.NewColumn(field.Type, rows)
	for _, c := range cells {
		for column.Len() < c.row {
			column.AppendAbsent()
		}
		switch {
		case c.raw[0] == 'n':
			column.AppendNull()
		case field.Type == record.String:
			text, _ := record.AppendUnquoted(column.Data, c.raw) // typeOf has tried it
			column.AppendBuilt(text)
		case field.Type == record.Bool:
			column.AppendBool(c.raw[0] == 't')
		case field.Type == record.Int:
			n, _ := record.ParseInt(c.raw)
			column.AppendInt(n)
		default:
			column.AppendBytes(c.raw)
		}
	}
	for column.Len() < rows {
		column.AppendAbsent()
	}
	return field, column
}

func inferField(name string, cells []cell) record.Field {
	field := record.Field{Name: name, Untyped: true}
	for _, c := range cells {
		if c.raw[0] != 'n' {
			field = common(field, record.Field{Name: name, Type: typeOf(c.raw)})
		}
	}
	// Nothing bounds the digits of a JSON number in a later batch.
	field.Precision, field.Scale = 0, 0
	return field
}

func typeOf(raw []byte) record.Type {
	switch raw[0] {
	case '[', '{':
		return record.JSON
	case 't', 'f':
		return record.Bool
	case '"':
		if bytes.Contains(raw, []byte(`\u`)) {
			if _, ok := record.AppendUnquoted(nil, raw); !ok {
				return record.JSON
			}
		}
		return record.String
	}
	if _, ok := record.ParseInt(raw); ok {
		return record.Int
	}
	if _, ok := record.SplitNumber(raw); ok {
		return record.Decimal
	}
	return record.JSON
}

// common returns a field that holds the values of both. Unlike record.Widen, it never turns a
// value into text: where the types have nothing in common, each value stays what it is, in JSON.
func common(a, b record.Field) record.Field {
	if a.Untyped || b.Untyped || a.Type == b.Type || (a.Type.Numeric() && b.Type.Numeric()) {
		return record.Widen(a, b)
	}
	return record.Field{Name: a.Name, Type: record.JSON, Mixed: true}
}

// needJSON refuses a column that can hold no array or object. In an open schema, other batches of it may.
func needJSON(schema *record.Schema, position int, ref reference) *fault.Error {
	field := schema.Fields[position]
	if field.Type == record.JSON || field.Untyped || schema.Open {
		return nil
	}
	return fault.New(fault.DataMismatch, "the column %s is of type %s, not json", fault.Quote(field.Name), field.Type).
		InField(field.Name).At(ref.path...).Suggest(`If it holds JSON as text, put a json_parse transform first. To make an array of other text, use set with split(x, ",").`)
}
