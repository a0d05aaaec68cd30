package csv

import (
	"bytes"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// reading is the first rows as one delimiter splits them.
type reading struct {
	*syntax
	rows []format.SampleRow
	// starts and ends are each row's offsets in the file.
	starts, ends []int
	header       format.Header
	// A row fits the table if it has from narrowest to widest cells.
	narrowest, widest int
	// passed counts the bytes that were looked at.
	passed int
	// broken is the fault that ended the sample, if one did.
	broken *fault.Error
}

func (t *top) read(delimiter byte) *reading {
	r := t.sample(newSyntax(delimiter, false))
	if !t.settings.Header || delimiter == ' ' || len(r.rows) == 0 {
		return r
	}
	if t.isSpaced(r) {
		return t.sample(newSyntax(delimiter, true))
	}
	// Without the spaces, quoted cells fall apart, and a piece of one may pass for the header.
	if r.head() > 0 && t.isSpacedRow(r, 0) {
		if spaced := t.sample(newSyntax(delimiter, true)); len(spaced.rows) > 0 && t.isSpaced(spaced) && spaced.agreement() > r.agreement() {
			return spaced
		}
	}
	return r
}

// isSpaced reports whether a space follows every delimiter in the header.
func (t *top) isSpaced(r *reading) bool { return len(r.rows) > 0 && t.isSpacedRow(r, r.head()) }

func (t *top) isSpacedRow(r *reading, row int) bool {
	s := scanner{syntax: newSyntax(r.delimiter, true), data: t.Data[r.starts[row]:r.ends[row]]}
	cells, err := s.row(nil, record.MaxColumns)
	if err != nil {
		return false
	}
	later := slices.DeleteFunc(cells[1:], null)
	return len(later) > 0 && !slices.ContainsFunc(later, func(c cell) bool { return s.data[c.Start-1] != ' ' })
}

func (t *top) sample(syntax *syntax) *reading {
	r := &reading{syntax: syntax}
	data := t.Data[t.offset:]
	if end := syntax.Cut(data); !t.Last && (end > 0 || bytes.Count(data, []byte{syntax.delimiter}) <= record.MaxColumns || bytes.IndexByte(data, '"') >= 0) {
		data = data[:end]
	}
	s := scanner{syntax: syntax, data: bytes.Clone(data)}
	var cells []cell
	emptyWidth := 0
	for gap := false; s.at < len(s.data) && len(r.rows) < format.SampleRows; {
		start, line := s.at, t.skipped+int(s.lines)+1
		var err *fault.Error
		cells, err = s.row(cells[:0], record.MaxColumns)
		if err == nil && len(cells) > record.MaxColumns {
			err = format.TooManyColumns()
		}
		if err != nil {
			r.broken = t.Blame(t.offset+start, err)
			break
		}
		if isEmpty(cells, s.data) {
			gap, emptyWidth = !t.settings.KeepsEmpty(false), max(emptyWidth, len(cells))
			continue
		}
		row := s.sampleRow(cells)
		row.Line, row.AfterGap, gap = line, gap, false
		r.rows, r.starts, r.ends = append(r.rows, row), append(r.starts, t.offset+start), append(r.ends, t.offset+s.at)
	}
	if r.passed = s.at; t.settings.Header && t.settings.SkipRows == nil {
		r.header = format.FindHeader(r.rows)
	}
	if len(r.rows) == 0 && emptyWidth > 0 && t.Last && r.broken == nil && !t.settings.Header {
		// A file of nothing but NULLs still has a width.
		r.rows, r.starts, r.ends = []format.SampleRow{{Width: emptyWidth}}, []int{t.offset}, []int{t.offset}
	}
	if len(r.rows) > 0 {
		r.measure(t.settings.Header)
	}
	return r
}

func (s *scanner) sampleRow(cells []cell) format.SampleRow {
	row := format.SampleRow{Width: len(cells), Cells: make([]format.SampleCell, 0, len(cells))}
	for i, c := range cells {
		quoted := s.quoted(c)
		// Exporters that quote everything pad with "" too.
		if c = s.value(c); c.End > c.Start {
			value := string(s.data[c.Start:c.End])
			row.Cells = append(row.Cells, format.SampleCell{Column: i, Text: value, Quoted: quoted})
			row.Prose = row.Prose || (i > 0 && !quoted && value[0] == ' ')
		}
	}
	if len(row.Cells) == 0 {
		row.Cells = append(row.Cells, format.SampleCell{Quoted: true})
	}
	return row
}

// head is the row that the table would start with, were any doubt settled for a title.
func (r *reading) head() int { return max(r.header.Index, r.header.Rival) }

// measure allows for trailing delimiters in the header alone, or in most rows alone.
// In a few rows they are no habit of the writer's, and may come of a cell that lacks its quotes.
func (r *reading) measure(named bool) {
	head, below := &r.rows[r.head()], r.rows[r.head()+1:]
	if r.narrowest, r.widest = head.Width, head.Width; !named {
		return
	}
	r.narrowest = head.Used()
	widths := map[int]int{}
	for _, row := range below {
		if widths[row.Width]++; row.Width > head.Width && 2*widths[row.Width] > len(below) {
			r.widest = row.Width
		}
	}
}

// width is the number of cells in the header.
func (r *reading) width() int {
	if len(r.rows) == 0 {
		return 0
	}
	return r.rows[r.head()].Width
}

// agreement is the share of the table's rows that fit it.
func (r *reading) agreement() float64 {
	table, fitting := r.rows[r.head():], 0
	for _, row := range table {
		if row.Width >= r.narrowest && row.Width <= r.widest && row.Used() <= r.width() {
			fitting++
		}
	}
	if r.broken != nil {
		return float64(fitting) / float64(len(table)+1)
	}
	return float64(fitting) / float64(len(table))
}
