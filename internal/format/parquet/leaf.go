package parquet

import (
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// leaf is a cursor over a stored column. Each entry has two levels, and a value if it is fully defined.
type leaf struct {
	file                   *file
	index                  int // of its chunk in a row group
	physical               meta.Type
	width                  int // of a value in bytes; 0 for BOOLEAN and BYTE_ARRAY
	maxDefined, maxRepeats uint32

	field   record.Field
	convert converter
	// clock is set for a time or timestamp.
	clock *clock
	// cell is where a part of a nested value waits to become JSON.
	cell record.Column

	// The entry under the cursor. Past the last, ended is set and both levels are 0.
	defined, repeats uint32
	ended            bool

	chunk          chunkInfo // its Values counts down as pages are read
	offset         int64
	dictionary     dictionary
	page           []byte
	left           int // entries of the page after this one
	definedLevels  hybrid
	repeatedLevels hybrid
	values         decoder
}

func newLeaf(f *file, e *element, nested bool) (*leaf, *fault.Error) {
	l := &leaf{file: f, physical: e.Type.V, maxDefined: e.defined, maxRepeats: e.repeats}
	switch l.physical {
	case meta.Boolean, meta.ByteArray:
	case meta.Int32, meta.Float:
		l.width = 4
	case meta.Int64, meta.Double:
		l.width = 8
	case meta.Int96:
		l.width = 12
	case meta.FixedLenByteArray:
		if l.width = int(e.TypeLength.V); l.width <= 0 {
			return nil, damaged("the column %s has values of %d bytes", fault.Quote(e.Name), l.width)
		}
	default:
		return nil, damaged("the column %s has an unknown type", fault.Quote(e.Name))
	}
	if logical := logicalType(e.SchemaElement); !l.interpret(logical) {
		return nil, unsupported("the column %s, a %s stored as %s,", fault.Quote(e.Name), logical, l.physical).InField(e.Name)
	}
	if nested && l.clock != nil {
		l.readAsText() // which it is in JSON in any case
	}
	return l, nil
}

// start puts the cursor on a chunk's first entry.
func (l *leaf) start(chunk chunkInfo) *fault.Error {
	l.chunk, l.offset, l.left, l.ended = chunk, chunk.DataOffset, 0, false
	if at := chunk.DictionaryOffset; at > 0 && (at < l.offset || l.offset == 0) {
		l.offset = at
	}
	l.dictionary.clear()
	return l.advance()
}

func (l *leaf) advance() *fault.Error {
	for l.left == 0 {
		if l.chunk.Values == 0 {
			l.defined, l.repeats, l.ended = 0, 0, true
			return nil
		}
		if err := l.readPage(); err != nil {
			return err
		}
	}
	l.left--
	definedOK, repeatsOK := true, true
	if l.maxDefined > 0 {
		l.defined, definedOK = l.definedLevels.next()
	}
	if l.maxRepeats > 0 {
		l.repeats, repeatsOK = l.repeatedLevels.next()
	}
	if !definedOK || !repeatsOK || l.defined > l.maxDefined || l.repeats > l.maxRepeats {
		return damaged("a page's levels are invalid")
	}
	return nil
}

// take appends the entry under the cursor, as NULL if it has no value, and moves on.
func (l *leaf) take(into *record.Column) *fault.Error {
	if l.ended {
		return damaged("a column has fewer values than its row group has rows")
	}
	if l.defined < l.maxDefined {
		into.AppendNull()
		return l.advance()
	}
	stored, ok := l.values.next()
	if !ok {
		return damaged("a page's values are invalid")
	}
	if err := l.convert(into, stored); err != nil {
		return err
	}
	return l.advance()
}

// takeCell takes the entry into a column of one row, which lasts until the next call.
func (l *leaf) takeCell() (*record.Column, *fault.Error) {
	c := &l.cell
	*c = record.Column{Type: l.field.Type, Ints: c.Ints[:0], Floats: c.Floats[:0], Spans: c.Spans[:0], Data: c.Data[:0], Nulls: c.Nulls[:0]}
	return c, l.take(c)
}
