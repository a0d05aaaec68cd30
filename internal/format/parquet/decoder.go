package parquet

import (
	"encoding/binary"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// decoder yields a page's values one at a time, so a page never takes more memory than its bytes.
type decoder interface {
	// next returns a value's bytes as the PLAIN encoding has them, but with no length
	// before them and a whole byte for a BOOLEAN. They last until the next call.
	next() (stored []byte, ok bool)
}

func (l *leaf) newDecoder(encoding meta.Encoding, data []byte) (decoder, *fault.Error) {
	switch {
	case encoding == meta.Plain && l.physical == meta.Boolean:
		return &booleans{bits: hybrid{width: 1, packed: data, left: 8 * uint64(len(data))}}, nil
	case encoding == meta.RLE && l.physical == meta.Boolean:
		runs, _, _ := cutPrefixed(data) // a page of NULLs may have none
		return &booleans{bits: hybrid{width: 1, data: runs}}, nil
	case l.physical == meta.Boolean:
	case encoding == meta.Plain:
		return &plain{data, l.width}, nil
	case encoding == meta.PlainDictionary || encoding == meta.RLEDictionary: //nolint:staticcheck // older files still have it
		lookup := &lookups{dictionary: &l.dictionary}
		if len(data) > 0 {
			lookup.indexes = hybrid{width: uint(data[0]), data: data[1:]}
		}
		return lookup, nil
	case encoding == meta.DeltaBinaryPacked && (l.physical == meta.Int32 || l.physical == meta.Int64):
		return &deltaIntegers{deltas: newDeltas(data), size: l.width}, nil
	case encoding == meta.DeltaLengthByteArray && l.physical == meta.ByteArray:
		return newDeltaLengths(data), nil
	case encoding == meta.DeltaByteArray && (l.physical == meta.ByteArray || l.physical == meta.FixedLenByteArray):
		prefixes := newDeltas(data)
		return &deltaStrings{prefixes: prefixes, suffixes: newDeltaLengths(prefixes.after()), width: l.width}, nil
	case encoding == meta.ByteStreamSplit && l.width > 0:
		if len(data)%l.width != 0 {
			return nil, damaged("a page ends within a value")
		}
		return &splitStreams{data: data, count: len(data) / l.width}, nil
	}
	return nil, unsupported("the encoding %s of %s values", encoding, l.physical)
}

type plain struct {
	data  []byte
	width int
}

func (p *plain) next() (stored []byte, ok bool) {
	if p.width == 0 {
		stored, p.data, ok = cutPrefixed(p.data)
	} else {
		stored, p.data, ok = cut(p.data, int64(p.width))
	}
	return stored, ok
}

type booleans struct {
	bits  hybrid
	value [1]byte
}

func (b *booleans) next() ([]byte, bool) {
	bit, ok := b.bits.next()
	b.value[0] = byte(bit & 1)
	return b.value[:], ok
}

// dictionary is a chunk's distinct values.
type dictionary struct {
	data    []byte
	entries []record.Span
}

func (d *dictionary) clear() { d.entries = d.entries[:0] }

func (d *dictionary) index(count, width int) *fault.Error {
	d.clear()
	values := plain{d.data, width}
	for range count {
		stored, ok := values.next()
		if !ok {
			return damaged("a dictionary is cut short")
		}
		end := len(d.data) - len(values.data)
		d.entries = append(d.entries, record.Span{Start: uint32(end - len(stored)), End: uint32(end)})
	}
	return nil
}

type lookups struct {
	dictionary *dictionary
	indexes    hybrid
}

func (l *lookups) next() ([]byte, bool) {
	index, ok := l.indexes.next()
	if !ok || int(index) >= len(l.dictionary.entries) {
		return nil, false
	}
	entry := l.dictionary.entries[index]
	return l.dictionary.data[entry.Start:entry.End], true
}

type deltaIntegers struct {
	deltas
	size  int
	value [8]byte
}

func (d *deltaIntegers) next() ([]byte, bool) {
	number, ok := d.number()
	binary.LittleEndian.PutUint64(d.value[:], uint64(number))
	return d.value[:d.size], ok
}

type deltaLengths struct {
	lengths deltas
	data    []byte
}

func newDeltaLengths(data []byte) *deltaLengths {
	lengths := newDeltas(data)
	return &deltaLengths{lengths, lengths.after()}
}

func (d *deltaLengths) next() (stored []byte, ok bool) {
	length, ok := d.lengths.number()
	if ok {
		stored, d.data, ok = cut(d.data, int64(int32(length)))
	}
	return stored, ok
}

// deltaStrings reads values that each start with a part of the one before.
type deltaStrings struct {
	prefixes deltas
	suffixes *deltaLengths
	width    int
	value    []byte
}

func (d *deltaStrings) next() ([]byte, bool) {
	shared, hasPrefix := d.prefixes.number()
	prefix, _, fits := cut(d.value, int64(int32(shared)))
	suffix, hasSuffix := d.suffixes.next()
	d.value = prefix
	d.value = append(d.value, suffix...)
	return d.value, hasPrefix && fits && hasSuffix && (d.width == 0 || d.width == len(d.value))
}

// splitStreams reads a page that has every value's first byte, then every second byte, and so on.
type splitStreams struct {
	data         []byte
	count, index int
	value        []byte
}

func (s *splitStreams) next() ([]byte, bool) {
	if s.index == s.count {
		return nil, false
	}
	s.value = s.value[:0]
	for at := s.index; at < len(s.data); at += s.count {
		s.value = append(s.value, s.data[at])
	}
	s.index++
	return s.value, true
}
