package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/penstock-io/penstock/record"
)

const maxRows = 1 << 24

// What a column's first byte says follows it.
const (
	hasNulls = 1 << iota
	hasAbsent
	hasSpellings
)

type batchHeader struct {
	Stream  string          `json:"stream"`
	Schema  json.RawMessage `json:"schema"`
	Rows    int             `json:"rows"`
	Changes bool            `json:"changes,omitempty"`
	Object  *Object         `json:"object,omitempty"`
	File    string          `json:"file,omitempty"`
	Lines   bool            `json:"lines,omitempty"`
	First   int64           `json:"first,omitempty"`
	Steps   []int32         `json:"steps,omitempty"`
}

// headerOf also checks that the batch's parts agree, so that a plugin's slip is no panic.
func headerOf(b *record.Batch) (*batchHeader, error) {
	if b.Schema == nil || len(b.Columns) != len(b.Schema.Fields) || (b.Changes != nil && len(b.Changes) != b.Rows) {
		return nil, Violate("a batch whose columns or changes do not match its schema and rows")
	}
	for i, field := range b.Schema.Fields {
		c := &b.Columns[i]
		values := len(c.Spans)
		if c.Type.InInts() {
			values = len(c.Ints)
		} else if c.Type == record.Float {
			values = len(c.Floats)
		}
		if c.Type != field.Type || values != b.Rows || (c.Spelt() && len(c.Spans) != b.Rows) {
			return nil, Violate("a column %q with %d values of type %s, in a batch that needs %d of type %s", field.Name, values, c.Type, b.Rows, field.Type)
		} else if !utf8.ValidString(field.Name) {
			return nil, Violate("a column %q whose name is not UTF-8", field.Name)
		}
	}
	schema, _ := json.Marshal(SchemaOf(b.Schema)) // it is plain
	o := b.Origin
	return &batchHeader{b.Stream, schema, b.Rows, b.Changes != nil, (*Object)(o.Object), o.File, o.Lines, o.First, o.Steps}, nil
}

func appendBody(body []byte, b *record.Batch) []byte {
	for i := range b.Columns {
		body = appendColumn(body, &b.Columns[i], b.Rows)
	}
	for _, change := range b.Changes {
		body = order.AppendUint64(append(body, byte(change.Op)), uint64(change.Time))
		body = append(order.AppendUint32(body, uint32(len(change.Position))), change.Position...)
	}
	return body
}

func appendColumn(body []byte, c *record.Column, rows int) []byte {
	flags := len(body)
	body = append(body, 0)
	for i, bits := range []record.Bitmap{c.Nulls, c.Absent} {
		for word := 0; len(bits) > 0 && word < words(rows); word++ {
			var set uint64
			if word < len(bits) {
				set = bits[word]
			}
			body = order.AppendUint64(body, set)
			body[flags] |= hasNulls << i
		}
	}
	body = slices.Grow(body, 8*rows)
	for _, value := range c.Ints {
		body = order.AppendUint64(body, uint64(value))
	}
	for _, value := range c.Floats {
		body = order.AppendUint64(body, math.Float64bits(value))
	}
	if c.Spelt() {
		body[flags] |= hasSpellings
	}
	for row, span := range c.Spans {
		if span.End > span.Start && c.IsNull(row) {
			return appendColumn(body[:flags], new(withoutRemains(c, rows)), rows)
		}
		body = order.AppendUint32(body, span.End-span.Start)
	}
	// Neighbours are copied as one.
	var run record.Span
	for _, span := range c.Spans {
		if span.Start != run.End && span.End > span.Start {
			body, run = append(body, c.Data[run.Start:run.End]...), span
		} else if span.End > span.Start {
			run.End = span.End
		}
	}
	return append(body, c.Data[run.Start:run.End]...)
}

// withoutRemains empties the NULLs that a decoder has left pointing at their text.
func withoutRemains(c *record.Column, rows int) record.Column {
	clean := *c
	clean.Spans = slices.Clone(c.Spans)
	for row := range rows {
		if c.IsNull(row) {
			clean.Spans[row] = record.Span{}
		}
	}
	return clean
}

func words(rows int) int { return (rows + 63) / 64 }

// cachedSchema lets a stream's batches share theirs.
type cachedSchema struct {
	text []byte
	*record.Schema
}

func (c *cachedSchema) read(text []byte) (err error) {
	if c.Schema != nil && bytes.Equal(text, c.text) {
		return nil
	}
	var spelt Schema
	if err := json.Unmarshal(text, &spelt); err != nil {
		return Violate("a schema that cannot be read: %v", err)
	}
	c.text = text
	c.Schema, err = spelt.Record()
	return err
}

// read checks the batch's shape, but not whether its values suit their types.
func (h *batchHeader) read(body []byte, schema *cachedSchema) (*record.Batch, error) {
	if err := schema.read(h.Schema); err != nil {
		return nil, err
	} else if h.Rows < 0 || h.Rows > maxRows || (len(h.Steps) > 0 && len(h.Steps) != h.Rows) {
		return nil, Violate("a batch of %d rows, with %d steps", h.Rows, len(h.Steps))
	}
	b := &record.Batch{Stream: h.Stream, Schema: schema.Schema, Rows: h.Rows, Columns: make([]record.Column, len(schema.Fields)),
		Origin: record.Origin{Object: (*record.Object)(h.Object), File: h.File, Lines: h.Lines, First: h.First}}
	if len(h.Steps) > 0 {
		b.Origin.Steps = h.Steps
	}
	r := bodyReader{rest: body, rows: h.Rows}
	for i, field := range schema.Fields {
		b.Columns[i] = r.column(field.Type)
	}
	if h.Changes {
		b.Changes = r.changes()
	}
	if r.short || len(r.rest) > 0 {
		return nil, Violate("a batch whose bytes do not match its schema and rows")
	}
	return b, nil
}

// bodyReader allocates only for bytes that are there.
type bodyReader struct {
	rest  []byte
	rows  int
	short bool
}

// take returns nothing once the body has run short.
func (r *bodyReader) take(count int64) (taken []byte) {
	if r.short = r.short || count > int64(len(r.rest)); r.short {
		return nil
	}
	taken, r.rest = r.rest[:count:count], r.rest[count:]
	return taken
}

func numbers[T int64 | uint64](r *bodyReader, count int) []T {
	bytes := r.take(8 * int64(count))
	values := make([]T, len(bytes)/8)
	for i := range values {
		values[i] = T(order.Uint64(bytes[8*i:]))
	}
	return values
}

func (r *bodyReader) column(kind record.Type) record.Column {
	c, flags := record.Column{Type: kind}, r.take(1)
	if r.short = r.short || flags[0] >= hasSpellings<<1 || (flags[0]&hasSpellings != 0 && !kind.InInts()); r.short {
		return c
	}
	if flags[0]&hasNulls != 0 {
		c.Nulls = numbers[uint64](r, words(r.rows))
	}
	if flags[0]&hasAbsent != 0 {
		c.Absent = numbers[uint64](r, words(r.rows))
	}
	if kind.InInts() {
		c.Ints = numbers[int64](r, r.rows)
	} else if kind == record.Float {
		bytes := r.take(8 * int64(r.rows))
		c.Floats = make([]float64, len(bytes)/8)
		for i := range c.Floats {
			c.Floats[i] = math.Float64frombits(order.Uint64(bytes[8*i:]))
		}
	}
	if kind.InSpans() || flags[0]&hasSpellings != 0 {
		lengths, end := r.take(4*int64(r.rows)), int64(0)
		c.Spans = make([]record.Span, len(lengths)/4)
		for i := range c.Spans {
			start := end
			end += int64(order.Uint32(lengths[4*i:]))
			c.Spans[i] = record.Span{Start: uint32(start), End: uint32(end)}
		}
		c.Data = r.take(end)
	}
	return c
}

func (r *bodyReader) changes() []record.Change {
	changes, position := []record.Change{}, ""
	for range r.rows {
		fixed := r.take(13)
		if r.short {
			break
		}
		// A transaction's changes share theirs.
		if text := r.take(int64(order.Uint32(fixed[9:]))); string(text) != position {
			position = string(text)
		}
		changes = append(changes, record.Change{Op: record.Op(fixed[0]), Time: int64(order.Uint64(fixed[1:])), Position: position})
	}
	return changes
}
