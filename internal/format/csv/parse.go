package csv

import (
	"bytes"
	"slices"
	"strconv"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// dialect is all that is needed to parse one file's rows.
type dialect struct {
	*syntax
	skip    int
	columns []format.RawColumn
	// A row has from narrowest to widest cells. They differ if the header or the rows have trailing delimiters.
	narrowest, widest int
	// used counts the columns up to the last with a name, or a value near the top.
	used int
	// assumesNulls says that keepEmpty was not the user's choice.
	keepEmpty, assumesNulls bool
	nulls                   []string
	// above is the text above the header, and title warns of it unless it is blank.
	above string
	title *fault.Error
}

func (d *dialect) Skip() int { return d.skip }

// Ending cannot know that a row without its line end is whole.
func (*dialect) Ending(rest []byte) format.Ending {
	if len(rest) == 0 {
		return format.NoRow
	}
	return format.OpenRow
}

// Confine refuses a quote that is never closed, or is closed badly on another line: it may have swallowed rows.
func (d *dialect) Confine(data []byte) (row []byte, confined bool) {
	row = bytes.TrimRight(data, "\r\n")
	s := scanner{syntax: d.syntax, data: row}
	if _, err := s.row(nil, len(row)); err == nil {
		return row, true
	}
	return row, !bytes.ContainsAny(row, "\r\n") && d.Cut(append(slices.Clip(row), '\n')) > 0
}

func (d *dialect) Spelling() format.Spelling {
	spelling := format.Spelling{Continues: true, Manner: format.Manner{Spaced: d.spaced, Width: d.widest}}
	spelling.Delimiter = string(d.delimiter)
	for _, column := range d.columns[:d.used] {
		spelling.Columns = append(spelling.Columns, column.Name)
	}
	return spelling
}

// table is a chunk's rows as they were split. It is large and soon done with, so it is used again.
type table struct {
	scanner
	// cells holds one row after another, and steps the line of each within the chunk.
	cells     []cell
	steps     []int32
	emptyRows int
}

var tables = sync.Pool{New: func() any { return new(table) }}

func (d *dialect) Parse(chunk *format.Chunk) (*format.Cells, error) {
	t := tables.Get().(*table)
	defer func() {
		*t = table{cells: t.cells[:0], steps: t.steps[:0]}
		tables.Put(t)
	}()
	if err := d.split(chunk, t); err != nil {
		return nil, err
	}
	rows := len(t.steps)
	out := &format.Cells{Columns: slices.Clone(d.columns), Rows: rows, EmptyRows: t.emptyRows}
	out.Origin = record.Origin{File: chunk.File, Lines: true, First: chunk.Line}
	if rows > 0 && int(t.steps[rows-1]) != rows-1 {
		out.Origin.Steps = slices.Clone(t.steps)
	}
	// A doubled quote rules out the same types as a single one.
	keepsDoubled := chunk.Surveyed && d.nulls == nil
	spans := chunk.Spans(len(t.cells))
	for i := range out.Columns {
		column := &out.Columns[i].Column
		column.Data, column.Spans = chunk.Data, spans[i*rows:(i+1)*rows:(i+1)*rows]
		t.fill(column, i, len(d.columns), keepsDoubled)
		d.markNulls(column)
	}
	for row := 0; d.assumesNulls && row < rows; row++ {
		if null(t.cells[row]) {
			out.BlankLines++
		}
	}
	return out, nil
}

func (d *dialect) split(chunk *format.Chunk, t *table) error {
	t.syntax, t.data = d.syntax, chunk.Data
	cells, width := t.cells, len(d.columns)
	for t.at < len(t.data) {
		line, first := t.lines, len(cells)
		var err *fault.Error
		cells, err = t.row(cells, record.MaxColumns)
		if count := len(cells) - first; count != width && err == nil && (count > 1 || !isEmpty(cells[first:], t.data)) {
			cells = d.fit(cells, first)
		}
		switch row := cells[first:]; {
		case err != nil:
			return d.blame(err, chunk, t.lines, len(row))
		case len(row) != width && isEmpty(row, t.data):
			cells = cells[:first]
		case len(row) != width:
			return d.blame(d.ragged(len(row)), chunk, line, min(len(row), width))
		case null(row[0]) && !d.keepEmpty && isEmpty(row, t.data):
			cells = cells[:first]
			t.emptyRows++
		default:
			t.steps = append(t.steps, line)
		}
	}
	t.cells = cells
	return nil
}

// fill sets a column's spans and NULLs from every row's cell at index.
func (t *table) fill(column *record.Column, index, width int, keepsDoubled bool) {
	cells, spans := t.cells, column.Spans
	for row := range spans {
		c := cells[row*width+index]
		switch {
		case null(c):
			column.Nulls.Set(row)
		case !t.quoted(c):
		case keepsDoubled:
			c = withoutQuotes(c)
		default:
			c = t.value(c)
		}
		spans[row] = c
	}
}

// markNulls applies null_values.
func (d *dialect) markNulls(column *record.Column) {
	for row := 0; d.nulls != nil && row < len(column.Spans); row++ {
		if slices.Contains(d.nulls, string(column.Bytes(row))) {
			column.Nulls.Set(row)
		}
	}
}

// fit adds or drops the empty cells of trailing delimiters, in the row that starts at first. Any other row stays as it is.
func (d *dialect) fit(cells []cell, first int) []cell {
	end := first + len(d.columns)
	if count := len(cells) - first; count < d.narrowest || count > d.widest {
		return cells
	}
	for len(cells) < end {
		cells = append(cells, cell{})
	}
	if slices.ContainsFunc(cells[end:], func(c cell) bool { return !null(c) }) {
		return cells
	}
	return cells[:end]
}

// isEmpty reports whether the row is only delimiters, or only spaces.
func isEmpty(cells []cell, data []byte) bool {
	if len(cells) == 1 {
		return len(bytes.TrimSpace(data[cells[0].Start:cells[0].End])) == 0
	}
	return !slices.ContainsFunc(cells, func(c cell) bool { return !null(c) })
}

func (d *dialect) ragged(cells int) *fault.Error {
	return fault.New(fault.DataMalformed, "the row has %s where the table has %d", counted(cells, "cell"), len(d.columns)).
		Suggest("Give every row %s, and quote those that contain %q or a line break. If the file has a title or another separator, set skip_rows or delimiter. "+
			"pad_rows fills short rows with NULLs, and dlq sets bad rows aside.",
			counted(len(d.columns), "cell"), d.delimiter)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// blame counts cells, not characters, as the column: that is what a spreadsheet shows.
func (d *dialect) blame(err *fault.Error, chunk *format.Chunk, line int32, index int) error {
	if index < len(d.columns) {
		err.InField(d.columns[index].Name)
	}
	return err.InFile(chunk.File, chunk.Line+int64(line), index+1)
}
