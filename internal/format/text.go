package format

import (
	"io"

	"github.com/penstock-io/penstock/record"
)

// Text is a format that spells its values, so that their types must be inferred.
//
// It is read twice. The first pass surveys every value, which gives each column
// one type that holds them all, wherever the odd one stands. Widening in a
// single pass would leave the rows before it written in the narrower type.
type Text struct {
	// Start looks at the top of a file.
	Start func(name string, text io.Reader) (Parser, error)
	// Observe says what a column's raw values could be.
	Observe func(raw *RawColumn) Guess
	// Convert turns raw values into the type that was guessed, and reports whether all of them fit.
	Convert func(raw *record.Column, to record.Type) (record.Column, bool)
	// Copies says that what Convert returns shares no text or span with the raw values.
	Copies bool
	// Sparse is the Format's.
	Sparse bool
}

// Parser splits one file into cells. Several goroutines call Parse at once.
type Parser interface {
	// Skip is the number of bytes above the first row.
	Skip() int
	// Cut returns the length of the whole rows that data starts with.
	Cut(data []byte) int
	// Parse may change the chunk's Data, unless it fails, and its cells may point into it.
	Parse(chunk *Chunk) (*Cells, error)
	// Ending judges what follows a file's last cut.
	Ending(rest []byte) Ending
	// Confine returns the row that is between two cuts, unless its fault leaves in doubt where it ends.
	Confine(data []byte) (row []byte, confined bool)
	// Spelling is what a row needs to be read without its file.
	Spelling() Spelling
}

// Cells is a chunk's rows, not yet typed.
type Cells struct {
	Columns []RawColumn
	Rows    int
	Origin  record.Origin
	// EmptyRows counts the skipped rows that could have been rows of NULLs.
	EmptyRows int
	// BlankLines counts the rows that are taken for NULLs, though they could have been no rows.
	BlankLines int
}

// outline is a record.Outline's Rows.
func (c *Cells) outline() map[string][]int32 {
	outline := make(map[string][]int32, len(c.Columns))
	for i := range c.Columns {
		if raw := &c.Columns[i]; raw.Len() > 0 {
			outline[raw.Name] = raw.rows()
		}
	}
	return outline
}

// RawColumn is a column's values as they were written.
type RawColumn struct {
	Name string
	record.Column
	// Rows holds the row of each value after the first row that has none.
	Rows []int32
	// Unnamed marks a column that is dropped if it has no value, as one made by a trailing separator.
	Unnamed bool
	// Uncoded says that no value spells a character by its number.
	Uncoded bool
}

// rows lists those that have a value.
func (c *RawColumn) rows() []int32 {
	rows := make([]int32, c.Len()-len(c.Rows), c.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
	return append(rows, c.Rows...)
}

// Spread returns the column with a value, or an absence, for every row.
func (c *RawColumn) Spread(rows int) *record.Column {
	if c.Len() == rows {
		return &c.Column
	}
	dense := record.AbsentColumn(c.Type, rows)
	dense.Data = c.Data
	unbroken := c.Len() - len(c.Rows)
	for i, span := range c.Spans {
		row := i
		if i >= unbroken {
			row = int(c.Rows[i-unbroken])
		}
		bit := uint64(1) << (row % 64)
		if dense.Absent[row/64] &^= bit; !c.IsNull(i) {
			dense.Spans[row] = span
			dense.Nulls[row/64] &^= bit
		}
	}
	return &dense
}
