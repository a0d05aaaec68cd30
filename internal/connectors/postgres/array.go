package postgres

import (
	"bytes"
	"encoding/json"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// An array travels as a JSON array. Where that would lose something (a lower bound other
// than 1, or a JSON element that reads as NULL or as a dimension) it is a JSON string of its literal.

const (
	arraySpace = " \t\n\r\v\f"
	jsonSpace  = " \t\n\r"
)

// appendArrayJSON appends an array's literal as JSON.
func (t *columnType) appendArrayJSON(dst, literal []byte) []byte {
	if data, exact := t.appendElements(dst, literal); exact {
		return data
	}
	return record.AppendJSONString(dst, literal)
}

// appendElements appends a literal without bounds as a JSON array, if one says the same.
func (t *columnType) appendElements(dst, literal []byte) ([]byte, bool) {
	if len(literal) == 0 || literal[0] != '{' {
		return dst, false
	}
	held, _ := t.element.holds()
	if t.element.element != nil {
		held = record.String
	}
	cell := record.Column{Type: held}
	var text []byte
	for len(literal) > 0 {
		switch c := literal[0]; {
		case c == '{':
			dst = append(dst, '[')
		case c == '}':
			dst = append(dst, ']')
		case c == t.delimiter:
			dst = append(dst, ',')
		case bytes.IndexByte([]byte(arraySpace), c) < 0:
			var null bool
			text, null, literal = cutElement(text[:0], literal, t.delimiter)
			cell.Ints, cell.Floats, cell.Spans, cell.Data = cell.Ints[:0], cell.Floats[:0], cell.Spans[:0], cell.Data[:0]
			switch {
			case null:
				dst = append(dst, "null"...)
			case cell.AppendParsed(text) != nil:
				dst = record.AppendJSONString(dst, text)
			case held != record.JSON:
				dst = cell.AppendJSON(dst, 0)
			case text[0] == '[' || text[0] == 'n' || len(cell.Data) != len(text):
				return dst, false
			default:
				dst = append(dst, text...)
			}
			continue
		}
		literal = literal[1:]
	}
	return dst, true
}

// cutElement appends the element that a literal starts with, without its quotes and escapes.
func cutElement(text, literal []byte, delimiter byte) (element []byte, null bool, rest []byte) {
	quoted, plain, kept, i := false, true, 0, 0
	for ; i < len(literal) && (quoted || (literal[i] != delimiter && literal[i] != '}')); i++ {
		switch c := literal[i]; {
		case c == '"':
			quoted, plain, kept = !quoted, false, len(text)
		case c == '\\' && i+1 < len(literal):
			i++
			text = append(text, literal[i])
			plain, kept = false, len(text)
		default:
			text = append(text, c)
		}
	}
	text = text[:kept+len(bytes.TrimRight(text[kept:], arraySpace))]
	return text, plain && bytes.EqualFold(text, []byte("null")), literal[i:]
}

// fitArrays returns a String column of literals, from JSON arrays or from literals.
func (t *columnType) fitArrays(field record.Field, values *record.Column) (record.Column, []sqltable.Misfit) {
	var misfits []sqltable.Misfit
	var text []byte
	literals := record.NewColumn(record.String, values.Len())
	w := arrayWriter{array: t, native: t.isNative(field)}
	for row := range values.Len() {
		if values.IsNull(row) {
			literals.AppendFrom(values, row)
			continue
		}
		text, w.flaw = values.AppendText(text[:0], row), ""
		if data, ok := w.appendLiteral(literals.Data, text, values.Type == record.JSON); ok {
			literals.AppendBuilt(data)
		} else {
			literals.AppendNull()
			misfits = append(misfits, sqltable.Misfit{Row: row, Flaw: w.flaw})
		}
	}
	return literals, misfits
}

type arrayWriter struct {
	array *columnType
	// native says that the values were read from this very type, so their elements fit.
	native bool
	// flaw is that of the element that did not fit.
	flaw           string
	given, element []byte
}

func (w *arrayWriter) appendLiteral(dst, text []byte, isJSON bool) ([]byte, bool) {
	if (isJSON || json.Valid(text)) && bytes.HasPrefix(text, []byte{'['}) {
		return w.appendFromJSON(dst, text)
	}
	if isJSON {
		if text[0] != '"' {
			return dst, false
		}
		text, _ = record.AppendUnquoted(nil, text)
	}
	open := bytes.IndexByte(text, '{')
	if open < 0 {
		return dst, false
	}
	// The server judges the literal's form, and it is left to see that no element would be rounded.
	if !w.native {
		if elements, exact := w.array.appendElements(nil, text[open:]); exact {
			if !json.Valid(elements) {
				return dst, false
			}
			if _, fits := w.appendFromJSON(nil, elements); !fits {
				return dst, false
			}
		}
	}
	return append(dst, text...), true
}

func (w *arrayWriter) appendFromJSON(dst, array []byte) ([]byte, bool) {
	for len(array) > 0 {
		size := 1
		switch array[0] {
		case '[':
			dst = append(dst, '{')
		case ']':
			dst = append(dst, '}')
		case ',':
			dst = append(dst, w.array.delimiter)
		case ' ', '\t', '\n', '\r':
		case 'n':
			dst, size = append(dst, "NULL"...), len("null")
		default:
			size = jsonValueSize(array)
			if !w.spell(array[:size]) {
				return dst, false
			}
			dst = append(dst, '"')
			for _, c := range w.element {
				if c == '"' || c == '\\' {
					dst = append(dst, '\\')
				}
				dst = append(dst, c)
			}
			dst = append(dst, '"')
		}
		array = array[size:]
	}
	return dst, true
}

// spell sets element to a JSON value as the element type reads it, if it fits.
func (w *arrayWriter) spell(value []byte) bool {
	t := w.array.element
	held, _ := t.holds()
	given, whole := record.Column{Type: record.JSON}, true
	w.given = append(w.given[:0], value...)
	if value[0] == '"' && (held != record.JSON || t.element != nil) {
		given.Type = record.String
		w.given, whole = record.AppendUnquoted(w.given[:0], value)
	}
	switch {
	case !whole:
		return false
	case held == record.Bytes:
		if given.Type = record.Bytes; value[0] != '"' || given.AppendParsed(w.given) != nil {
			return false
		}
	case w.native:
		w.element = append(w.element[:0], w.given...)
		return true
	default:
		given.Data, given.Spans = w.given, []record.Span{{End: uint32(len(w.given))}}
	}
	stored, misfits := t.Fit(record.Field{}, &given)
	if len(misfits) > 0 {
		w.flaw = misfits[0].Flaw
		return false
	}
	w.element = t.appendText(w.element[:0], &stored, 0)
	return true
}

// jsonValueSize measures the element that the rest of a valid JSON array starts with.
func jsonValueSize(text []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i += sqltable.JSONStringSize(text[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']', ',':
			if depth == 0 {
				return len(bytes.TrimRight(text[:i], jsonSpace))
			}
			if text[i] != ',' {
				depth--
			}
		}
	}
}
