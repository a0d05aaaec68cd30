package record

import "slices"

// Column is one field's values for every row of a batch. Type says which slice
// holds them; a row without a value has a zero there.
//
// Once its batch is handed on, a column is never changed, so columns and their
// slices may be shared between batches.
type Column struct {
	Type   Type
	Ints   []int64
	Floats []float64
	// Spans point into Data, which may be shared and hold other bytes too. That
	// lets a decoder hand on its input buffer without copying the cells out.
	//
	// A column of Ints that was inferred from text also has Spans: each value as
	// it was spelt, which is how it is written as text again.
	Spans []Span
	Data  []byte
	// Nulls marks the rows without a value. Absent marks those among them where
	// the source said nothing (a missing JSON key) rather than NULL.
	Nulls, Absent Bitmap
}

// Span is a range of a column's Data.
type Span struct{ Start, End uint32 }

// NewColumn returns an empty column with room for so many rows.
func NewColumn(t Type, rows int) Column {
	switch {
	case t.InInts():
		return Column{Type: t, Ints: make([]int64, 0, rows)}
	case t == Float:
		return Column{Type: t, Floats: make([]float64, 0, rows)}
	}
	return Column{Type: t, Spans: make([]Span, 0, rows)}
}

// AbsentColumn returns a column in which every row is absent.
func AbsentColumn(t Type, rows int) Column {
	c := NewColumn(t, rows)
	c.Ints, c.Floats, c.Spans = c.Ints[:cap(c.Ints)], c.Floats[:cap(c.Floats)], c.Spans[:cap(c.Spans)]
	c.Nulls, c.Absent = everyRow(rows), everyRow(rows)
	return c
}

// Len returns the number of rows.
func (c *Column) Len() int { return max(len(c.Ints), len(c.Floats), len(c.Spans)) }

// IsNull reports whether the row is NULL or absent.
func (c *Column) IsNull(row int) bool { return c.Nulls.Has(row) }

// IsAbsent reports whether the source said nothing about this row's value.
func (c *Column) IsAbsent(row int) bool { return c.Absent.Has(row) }

// Bytes returns the row's span of Data, which the caller must not change.
func (c *Column) Bytes(row int) []byte {
	span := c.Spans[row]
	return c.Data[span.Start:span.End:span.End]
}

// Spelt reports whether a column of Ints remembers how its values were written.
func (c *Column) Spelt() bool { return len(c.Ints) > 0 && len(c.Spans) > 0 }

// AppendInt adds a row to a column of Ints.
func (c *Column) AppendInt(value int64) { c.Ints = append(c.Ints, value) }

// AppendBool adds a row to a Bool column.
func (c *Column) AppendBool(value bool) {
	var bit int64
	if value {
		bit = 1
	}
	c.Ints = append(c.Ints, bit)
}

// AppendFloat adds a row to a Float column.
func (c *Column) AppendFloat(value float64) { c.Floats = append(c.Floats, value) }

// AppendBytes adds a row to a column of Spans. The value must already be in the type's form.
func (c *Column) AppendBytes(value []byte) { c.AppendBuilt(append(c.Data, value...)) }

// AppendString is AppendBytes for a string.
func (c *Column) AppendString(value string) { c.AppendBuilt(append(c.Data, value...)) }

// AppendBuilt adds a row that was built in place: data is c.Data with the value appended.
func (c *Column) AppendBuilt(data []byte) {
	c.Spans = append(c.Spans, Span{uint32(len(c.Data)), uint32(len(data))})
	c.Data = data
}

// AppendNull adds a NULL.
func (c *Column) AppendNull() {
	c.Nulls.Set(c.Len())
	switch {
	case c.Type.InInts():
		c.Ints = append(c.Ints, 0)
	case c.Type == Float:
		c.Floats = append(c.Floats, 0)
	default:
		c.Spans = append(c.Spans, Span{})
	}
}

// AppendAbsent adds a row that has no value, not even NULL.
func (c *Column) AppendAbsent() {
	c.Absent.Set(c.Len())
	c.AppendNull()
}

// AppendFrom copies a row from a column of the same type.
func (c *Column) AppendFrom(from *Column, row int) {
	switch {
	case from.IsAbsent(row):
		c.AppendAbsent()
	case from.IsNull(row):
		c.AppendNull()
	case c.Type.InInts():
		c.AppendInt(from.Ints[row])
	case c.Type == Float:
		c.AppendFloat(from.Floats[row])
	default:
		c.AppendBytes(from.Bytes(row))
	}
}

// Take returns the listed rows, in that order. A row may be listed more than once.
func (c *Column) Take(rows []int) Column {
	return Column{
		Type: c.Type, Ints: take(c.Ints, rows), Floats: take(c.Floats, rows),
		Spans: take(c.Spans, rows), Data: slices.Clip(c.Data),
		Nulls: c.Nulls.take(rows), Absent: c.Absent.take(rows),
	}
}

// Without returns the column with the listed rows absent.
func (c *Column) Without(rows []int) Column {
	if len(rows) == 0 {
		return *c
	}
	out := Column{
		Type: c.Type, Ints: zeroed(c.Ints, rows), Floats: zeroed(c.Floats, rows),
		Spans: zeroed(c.Spans, rows), Data: slices.Clip(c.Data),
		Nulls: slices.Clone(c.Nulls), Absent: slices.Clone(c.Absent),
	}
	for _, row := range rows {
		out.Nulls.Set(row)
		out.Absent.Set(row)
	}
	return out
}

func zeroed[T any](values []T, rows []int) []T {
	if len(values) == 0 {
		return nil
	}
	values = slices.Clone(values)
	for _, row := range rows {
		clear(values[row : row+1])
	}
	return values
}

func take[T any](values []T, rows []int) []T {
	if len(values) == 0 {
		return nil
	}
	taken := make([]T, len(rows))
	for i, row := range rows {
		taken[i] = values[row]
	}
	return taken
}

// Bitmap is a set of rows. It grows as rows are added, so nil is the empty set.
type Bitmap []uint64

// Has reports whether the row is in the set.
func (b Bitmap) Has(row int) bool {
	word := uint(row) / 64
	return word < uint(len(b)) && b[word]&(1<<(uint(row)%64)) != 0
}

// Set adds the row.
func (b *Bitmap) Set(row int) {
	for len(*b) <= row/64 {
		*b = append(*b, 0)
	}
	(*b)[row/64] |= 1 << (uint(row) % 64)
}

func everyRow(rows int) (b Bitmap) {
	for ; rows > 0; rows -= 64 {
		b = append(b, 1<<min(rows, 64)-1)
	}
	return b
}

func (b Bitmap) take(rows []int) Bitmap {
	if len(b) == 0 {
		return nil
	}
	var taken Bitmap
	for i, row := range rows {
		if b.Has(row) {
			taken.Set(i)
		}
	}
	return taken
}
