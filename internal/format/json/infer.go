package json

import (
	"bytes"
	"slices"

	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/simd"
	"github.com/penstock-io/penstock/record"
)

// observe takes JSON's types as they are: a string stays one, whatever it spells.
// A column whose values differ in type, or that no other type holds exactly, is Mixed.
// halfPair says that some string has half of a surrogate pair.
func observe(raw *format.RawColumn) (guess format.Guess, halfPair bool) {
	var scratch []byte
	for row := range raw.Spans {
		if raw.IsNull(row) {
			continue
		}
		switch value := raw.Bytes(row); value[0] {
		case 't', 'f':
			guess.Add(format.Only(record.Bool))
		case '{', '[':
			guess.Add(format.Only(record.JSON))
		case '"':
			fits := format.Only(record.String)
			if !raw.Uncoded && mayHaveSurrogate(value) {
				var whole bool
				if scratch, whole = record.AppendUnquoted(scratch[:0], value); !whole {
					fits, halfPair = 0, true
				}
			}
			guess.Add(fits)
		default:
			guess.Add(guess.NumberTypes(value))
		}
	}
	return guess, halfPair
}

// mayHaveSurrogate looks for the letter first, which is rarer than the backslash in a string that holds JSON.
func mayHaveSurrogate(quoted []byte) bool {
	for rest := quoted; ; {
		at := bytes.IndexByte(rest[1:], 'u')
		if at < 0 || rest[at] == '\\' {
			return at >= 0
		}
		rest = rest[at+1:]
	}
}

func convert(raw *record.Column, to record.Type) (record.Column, bool) {
	column := record.NewColumn(to, raw.Len())
	column.Nulls, column.Absent = raw.Nulls, raw.Absent
	if to.InSpans() {
		size := 0
		for _, span := range raw.Spans {
			size += int(span.End - span.Start)
		}
		column.Data = make([]byte, 0, size+16) // whole words are written
	}
	data := slices.Clip(raw.Data)
	for row, span := range raw.Spans {
		switch {
		case !raw.IsNull(row):
			if !appendValue(&column, data[span.Start:span.End]) {
				return column, false
			}
		case to.InInts():
			column.AppendInt(0)
		default:
			column.Spans = append(column.Spans, record.Span{})
		}
	}
	return column, true
}

func appendValue(column *record.Column, value []byte) (ok bool) {
	switch column.Type {
	case record.Bool:
		column.AppendBool(value[0] == 't')
		return value[0] == 't' || value[0] == 'f'
	case record.Int:
		number, ok := record.ParseInt(value)
		column.AppendInt(number)
		return ok
	case record.Decimal:
		_, ok = record.SplitNumber(value)
		column.AppendBytes(value)
	case record.String:
		if value[0] == '"' {
			var data []byte
			if data, ok = simd.AppendUnescaped(column.Data, value[1:len(value)-1]); !ok {
				data, ok = record.AppendUnquoted(column.Data, value)
			}
			column.AppendBuilt(data)
		}
	default:
		column.AppendBuilt(appendCompact(column.Data, value))
		return true
	}
	return ok
}

// appendCompact drops the white space of valid JSON, so that an indented file gives the same rows.
func appendCompact(dst, value []byte) []byte {
	if bytes.IndexByte(value, ' ') < 0 && bytes.IndexByte(value, '\n') < 0 && bytes.IndexByte(value, '\t') < 0 && bytes.IndexByte(value, '\r') < 0 {
		return append(dst, value...)
	}
	inText := false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\':
			dst = append(dst, c, value[i+1])
			i++
		case inText || c > ' ':
			dst, inText = append(dst, c), inText != (c == '"')
		}
	}
	return dst
}
