package format

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// SampleRows is how many of a table's first rows with a value FindHeader wants to see.
const SampleRows = 1000

// SampleRow is one of the first rows of a CSV file or a sheet that has a value.
type SampleRow struct {
	Line int
	// Cells holds those with a value, in order. Width counts the empty ones too.
	Cells []SampleCell
	Width int
	// AfterGap says that an empty row stands right above this one.
	AfterGap bool
	// Prose says that a space follows a separator, which may then be a sentence's punctuation.
	Prose bool
}

// SampleCell is a value, and its place in the row from 0.
type SampleCell struct {
	Column int
	Text   string
	Quoted bool
}

// Used counts the cells up to the last one with a value.
func (r *SampleRow) Used() int {
	if len(r.Cells) == 0 {
		return 0
	}
	return r.Cells[len(r.Cells)-1].Column + 1
}

// Header says which of the sampled rows names the columns. Those above it are a title.
type Header struct {
	Index int
	// Rival is a later row that could as well be the header, or 0.
	Rival int
}

// Doubt is the error for a header that has a rival.
func (h Header) Doubt(rows []SampleRow) *fault.Error {
	first, rival := rows[h.Index], rows[h.Rival]
	return fault.New(fault.DataAmbiguous, "the row that starts with %s could be a title or the header", fault.Quote(first.Cells[0].Text)).At("skip_rows").
		Suggest("Set skip_rows on the source to %d if row %d names the columns, or to %d if row %d does.", rival.Line-1, rival.Line, first.Line-1, first.Line)
}

// FindHeader takes the first row for the header until a later one has a better claim.
func FindHeader(rows []SampleRow) (h Header) {
	const rowsCompared = 64
	for i := 1; i < len(rows); i++ {
		c := claim{above: rows[h.Index:i], row: &rows[i], below: rows[i+1 : min(i+1+rowsCompared, len(rows))]}
		switch strength := c.strength(); {
		case strength >= sure:
			h = Header{Index: i}
		case strength == doubtful:
			h.Rival = i
		}
	}
	return h
}

// claim is a row's case for being the header in place of the first of those above it.
type claim struct {
	above, below []SampleRow
	row          *SampleRow
}

// No one sign makes a title: real headers leave names out, stand above blank lines, and have odd first rows.
const (
	doubtful = 2
	sure     = 3
)

func (c claim) strength() int {
	if len(c.row.Cells) < 2 {
		return c.strengthInOneColumn()
	}
	if !c.standsOut() || !c.fitsBelow() {
		return 0
	}
	top, flaws := &c.above[0], c.flaws()
	overMany := len(top.Cells) == 1 && len(c.row.Cells) > 2
	strength := flaws + count(c.row.AfterGap)
	switch role := roleOf(c.row, c.below); {
	case role == naming:
		strength += 1 + count(top.Width < c.row.Used())
	case role == data:
		strength -= count(!overMany)
	case c.row.Prose && !top.Prose:
		strength--
	case overMany:
		const wordsInATitle = 3
		strength += count(len(strings.Fields(top.Cells[0].Text))+count(top.Width < c.row.Used()) >= wordsInATitle)
	}
	// What could be a table of its own is never skipped.
	if c.manyAbove() && (flaws < doubtful || roleOf(top, c.above[1:]) == naming) {
		return min(strength, doubtful)
	}
	return strength
}

// strengthInOneColumn is never sure, since the row may be a value after a NULL.
func (c claim) strengthInOneColumn() int {
	top := c.above[0].Cells
	if len(top) == 1 && !top[0].Quoted && strings.Contains(top[0].Text, " ") && c.afterFirstGap() &&
		!slices.ContainsFunc(c.below, func(r SampleRow) bool { return len(r.Cells) > 1 }) && roleOf(c.row, c.below) == naming {
		return doubtful
	}
	return 0
}

// standsOut reports whether the row is fuller than all above it, or is set apart from what may be labels and their values.
func (c claim) standsOut() bool {
	matches := func(r SampleRow) bool { return len(r.Cells) >= len(c.row.Cells) && (!r.Prose || c.row.Prose) }
	return !slices.ContainsFunc(c.above, matches) ||
		(c.afterFirstGap() && (len(c.above) == 1 || slices.ContainsFunc(c.above[0].Cells, func(cell SampleCell) bool { return kindOf(cell.Text) != words })))
}

func (c claim) afterFirstGap() bool {
	return c.row.AfterGap && !slices.ContainsFunc(c.above[1:], func(r SampleRow) bool { return r.AfterGap })
}

func (c claim) manyAbove() bool { return len(c.above) > 3 }

// fitsBelow tells a header from one ragged row, or one with a note beside it.
func (c claim) fitsBelow() bool {
	top := &c.above[0]
	if len(c.below) == 0 {
		return c.row.AfterGap || (top.Width >= c.row.Used() && !c.manyAbove())
	}
	wide, fuller := 0, 0
	for _, r := range c.below {
		wide += count(r.Width >= c.row.Used() || r.Width > top.Width)
		fuller += count(len(r.Cells) > len(top.Cells) || top.Prose)
	}
	return 2*wide > len(c.below) && (2*fuller > len(c.below) || c.row.AfterGap || !c.manyAbove())
}

// flaws counts, up to 2, how badly the top row would do as the header of this one.
func (c claim) flaws() int {
	top := &c.above[0]
	named, columns := len(top.Cells), len(c.row.Cells)
	// pandas and R give their index, the first column, no name.
	indexed := named == columns-1 && top.Cells[0].Column == c.row.Cells[1].Column
	switch prose := top.Prose && !c.row.Prose; {
	case prose && top.Width != c.row.Width && top.Used() != c.row.Used():
		return 2
	case indexed:
		return count(named == 1)
	case 2*named <= columns:
		return 2
	default:
		return count(prose || named < columns)
	}
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}
