package json

import (
	"slices"

	"github.com/penstock-io/penstock/internal/simd"
	"github.com/penstock-io/penstock/record"
)

// manner is how all of a column's values are written. Each gives the same bytes as record.Column.AppendJSON.
type manner uint8

const (
	general manner = iota
	// number is for text that is a literal, unless it is NaN or an infinity.
	number
	// plain is for text that never needs an escape.
	plain
	escaped
	truth
)

func mannerOf(column *record.Column) manner {
	switch t := column.Type; {
	case t == record.String:
		return escaped
	case t == record.Bool:
		return truth
	case t == record.Decimal, t == record.Int && column.Spelt():
		return number
	case t == record.UUID, column.Spelt():
		return plain
	}
	return general
}

// member is a column with what is worked out once for a batch.
type member struct {
	*record.Column
	// key has a comma before it and a colon after.
	key []byte
	// data is the column's Data with no capacity past its end, where another may be writing.
	data   []byte
	manner manner
}

var truths = [...][]byte{roomy("false"), roomy("true")}

func membersOf(fields []record.Field, columns []record.Column) []member {
	members := make([]member, len(columns))
	for i, field := range fields {
		column := &columns[i]
		key := append(record.AppendJSONString(roomy(","), []byte(field.Name)), ':')
		members[i] = member{column, key, slices.Clip(column.Data), mannerOf(column)}
	}
	return members
}

// Objects returns a function that appends a row of the columns as an object, without its absent cells.
func Objects(fields []record.Field, columns []record.Column) func(dst []byte, row int) []byte {
	members := membersOf(fields, columns)
	return func(dst []byte, row int) []byte { return appendObject(dst, members, row) }
}

// appendObjects leaves out absent cells, so that a missing key stays missing.
func appendObjects(dst []byte, batch *record.Batch, beforeFirst, beforeOthers, after string) []byte {
	members := membersOf(batch.Schema.Fields, batch.Columns)
	dst = append(dst, beforeFirst...)
	between := roomy(after + beforeOthers)
	for row := range batch.Rows {
		if row > 0 {
			dst = appendShort(dst, between)
		}
		dst = appendObject(dst, members, row)
	}
	return append(dst, after...)
}

func appendObject(dst []byte, members []member, row int) []byte {
	open := len(dst)
	for i := range members {
		m := &members[i]
		if m.IsNull(row) {
			if !m.IsAbsent(row) {
				dst = append(appendShort(dst, m.key), "null"...)
			}
			continue
		}
		dst = appendShort(dst, m.key)
		switch m.manner {
		case number:
			if text := m.text(row); text[len(text)-1]-'0' <= 9 {
				dst = appendShort(dst, text)
				continue
			}
		case plain:
			dst = append(appendShort(append(dst, '"'), m.text(row)), '"')
			continue
		case escaped:
			var ok bool
			if dst, ok = simd.AppendEscaped(append(dst, '"'), m.text(row)); ok {
				dst = append(dst, '"')
				continue
			}
			dst = dst[:len(dst)-1]
		case truth:
			dst = appendShort(dst, truths[min(uint64(m.Ints[row]), 1)])
			continue
		}
		dst = m.AppendJSON(dst, row)
	}
	if len(dst) == open {
		dst = append(dst, ',')
	}
	dst[open] = '{' // in place of the first comma
	return append(dst, '}')
}

// text keeps the capacity that lets it be read in whole words.
func (m *member) text(row int) []byte { return m.data[m.Spans[row].Start:m.Spans[row].End] }

const shortBytes = 32

// roomy returns text with the capacity that appendShort needs.
func roomy(text string) []byte { return append(make([]byte, 0, shortBytes), text...) }

// appendShort is append. Where the capacities allow, it copies a fixed length, which needs no call.
func appendShort(dst, text []byte) []byte {
	if len(text) > shortBytes || cap(text) < shortBytes || cap(dst)-len(dst) < shortBytes {
		return append(dst, text...)
	}
	whole := [shortBytes]byte(text[:shortBytes])
	*(*[shortBytes]byte)(dst[len(dst):cap(dst)]) = whole
	return dst[:len(dst)+len(text)]
}
