package record

import (
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/fault"
)

const (
	// BatchBytes is the size at which a source should end a batch: large enough
	// to spread the cost of handing it on, small enough to stay in a core's cache.
	BatchBytes = 256 << 10
	// MaxRowBytes is the largest row that any source passes on. With BatchBytes
	// it keeps a column's Data within reach of a Span.
	MaxRowBytes = 1 << 30
)

// Batch is consecutive rows of one stream. It is never changed once handed on,
// so the receiver may keep it. A batch without rows makes a schema known.
type Batch struct {
	Stream  string
	Schema  *Schema
	Columns []Column // one for each of the schema's fields
	Rows    int
	Origin  Origin
	// Changes has an entry for each row of a change log, and is otherwise nil.
	Changes []Change
	// Wholes has an entry for each JSON column that a transform has opened.
	Wholes []Whole
}

// Origin says where a batch's rows came from.
type Origin struct {
	// Object is the table or file that they were read from, if the source reads such things.
	Object *Object
	// File names the data file, if there is one.
	File string
	// Lines is true if positions are lines of that file rather than row numbers.
	Lines bool
	// First is the first row's position, from 1; 0 means unknown.
	First int64
	// Steps holds each row's distance from First, unless the rows are consecutive.
	Steps []int32
	// Parent holds what a child stream's settings use of the parent row that these rows were read for.
	Parent []ParentValue
	// Omitted holds the columns of a Sparse object that earlier reads had and this one lacks.
	Omitted []Field
	// Metadata names the columns that are about the rows, not from them. Declared names those that the operator
	// has given. A mask takes neither for a key of a Sparse object under a new name.
	Metadata, Declared []string
}

// ParentValue is a cell of a parent row.
type ParentValue struct {
	Field, Text string
	Type        Type
}

// Position returns the row's line or number, or 0 if it is not known.
func (o Origin) Position(row int) int64 {
	switch {
	case o.First == 0:
		return 0
	case o.Steps != nil:
		return o.First + int64(o.Steps[row])
	}
	return o.First + int64(row)
}

// NewBatch returns a batch without rows, whose columns have room for so many.
// Append to every column, then set Rows.
func NewBatch(stream string, schema *Schema, room int) *Batch {
	b := &Batch{Stream: stream, Schema: schema, Columns: make([]Column, len(schema.Fields))}
	for i, field := range schema.Fields {
		b.Columns[i] = NewColumn(field.Type, room)
	}
	return b
}

// With returns the same rows with other columns.
func (b *Batch) With(schema *Schema, columns []Column) *Batch {
	return &Batch{Stream: b.Stream, Schema: schema, Columns: columns, Rows: b.Rows, Origin: b.Origin, Changes: b.Changes, Wholes: b.Wholes}
}

// WithMetadata returns the same rows with one more column, the schema's last, which is about them.
func (b *Batch) WithMetadata(schema *Schema, column Column) *Batch {
	with := b.With(schema, append(slices.Clip(b.Columns), column))
	with.Origin.Metadata = append(slices.Clip(b.Origin.Metadata), schema.Fields[len(b.Columns)].Name)
	return with
}

// Lacks reports whether it has rows, and the column is absent from them all.
func (b *Batch) Lacks(column int) bool {
	for row := range b.Rows {
		if !b.Columns[column].IsAbsent(row) {
			return false
		}
	}
	return b.Rows > 0
}

// Take returns the listed rows, in that order. A row may be listed more than once.
func (b *Batch) Take(rows []int) *Batch {
	taken := b.With(b.Schema, make([]Column, len(b.Columns)))
	taken.Rows, taken.Changes = len(rows), take(b.Changes, rows)
	for i := range b.Columns {
		taken.Columns[i] = b.Columns[i].Take(rows)
	}
	taken.Wholes = nil
	for _, whole := range b.Wholes {
		taken.Wholes = append(taken.Wholes, whole.Take(rows))
	}
	taken.Origin.Steps = make([]int32, len(rows))
	for i, row := range rows {
		taken.Origin.Steps[i] = int32(b.Origin.Position(row) - b.Origin.First)
	}
	return taken
}

// Slice returns the rows from start up to end.
func (b *Batch) Slice(start, end int) *Batch {
	if start == 0 && end == b.Rows {
		return b
	}
	rows := make([]int, end-start)
	for i := range rows {
		rows[i] = start + i
	}
	return b.Take(rows)
}

// Size estimates the bytes of memory that the batch keeps alive.
func (b *Batch) Size() int {
	const changeBytes = 32
	size := changeBytes * len(b.Changes)
	// A buffer that columns share is larger than any that one has to itself.
	var shared []byte
	for i := range b.Columns {
		c := &b.Columns[i]
		size += 8 * (len(c.Ints) + len(c.Floats) + len(c.Spans))
		if len(c.Data) > 0 && (shared == nil || &c.Data[0] != &shared[0]) {
			if size += len(c.Data); len(c.Data) > len(shared) {
				shared = c.Data
			}
		}
	}
	return size
}

// Blame says in err which row it is about, and returns it.
func (b *Batch) Blame(row int, err *fault.Error) *fault.Error {
	err.Stream = b.Stream
	position := b.Origin.Position(row)
	if b.Origin.Lines {
		return err.InFile(b.Origin.File, position, err.Column)
	}
	if position > 0 {
		err.Message = fmt.Sprintf("row %d: %s", position, err.Message)
	}
	if b.Origin.File != "" {
		return err.InFile(b.Origin.File, 0, 0)
	}
	err.Message = b.Stream + ", " + err.Message
	return err
}
