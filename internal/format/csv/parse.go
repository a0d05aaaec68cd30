package csv

import (
	"bytes"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// dialect is all that is needed to parse one file's rows.
type dialect struct {
	*syntax
	skip      int
	columns   []format.RawColumn
	keepEmpty bool
	nulls     []string
	// title warns of the lines above the header, if there are any.
	title *fault.Error
}

func (d *dialect) Skip() int { return d.skip }

func (d *dialect) Parse(chunk *format.Chunk) (*format.Cells, error) {
	width := len(d.columns)
	room := min(bytes.Count(chunk.Data, []byte{'\n'}), len(chunk.Data)/max(width, 1)) + 1
	out := &format.Cells{Columns: slices.Clone(d.columns)}
	out.Origin = record.Origin{File: chunk.File, Lines: true, First: chunk.Line, Steps: make([]int32, 0, room)}
	spans := make([]record.Span, room*width)
	for i := range out.Columns {
		out.Columns[i].Data, out.Columns[i].Spans = chunk.Data, spans[i*room:i*room:(i+1)*room]
	}
	s := scanner{syntax: d.syntax, data: chunk.Data, keepsDoubled: chunk.Surveyed && d.nulls == nil}
	var cells []cell
	for s.at < len(s.data) {
		line := s.lines
		var err *fault.Error
		if cells, err = s.row(cells[:0], record.MaxColumns); err != nil {
			return nil, d.blame(err, chunk, s.lines, len(cells))
		}
		if (len(cells) != width || cells[0].null()) && isEmpty(cells, s.data) {
			if len(cells) != width {
				continue
			}
			if !d.keepEmpty {
				out.EmptyRows++
				continue
			}
		}
		if len(cells) != width {
			return nil, d.blame(d.ragged(len(cells)), chunk, line, min(len(cells), width))
		}
		for i, c := range cells {
			column := &out.Columns[i]
			if c.null() || (d.nulls != nil && slices.Contains(d.nulls, string(s.data[c.Start:c.End]))) {
				column.Nulls.Set(out.Rows)
			}
			column.Spans = append(column.Spans, c.Span)
		}
		out.Origin.Steps = append(out.Origin.Steps, line)
		out.Rows++
	}
	return out, nil
}

// isEmpty reports whether the row is only delimiters, or only spaces.
func isEmpty(cells []cell, data []byte) bool {
	if first := cells[0]; len(cells) == 1 && !first.quoted {
		return len(bytes.TrimSpace(data[first.Start:first.End])) == 0
	}
	return !slices.ContainsFunc(cells, func(c cell) bool { return !c.null() })
}

func (d *dialect) ragged(cells int) *fault.Error {
	err := fault.New(fault.DataMalformed, "the row has %d cells where the table has %d", cells, len(d.columns))
	if len(d.columns) == 1 {
		return err.Suggest("Quote cells that contain %q. If the file has a title or another separator, set skip_rows or delimiter.", d.delimiter)
	}
	return err.Suggest("Give every row %d cells, and quote those that contain %q or a line break.", len(d.columns), d.delimiter)
}

// blame counts cells, not characters, as the column: that is what a spreadsheet shows.
func (d *dialect) blame(err *fault.Error, chunk *format.Chunk, line int32, index int) error {
	if index < len(d.columns) {
		err.InField(d.columns[index].Name)
	}
	return err.InFile(chunk.File, chunk.Line+int64(line), index+1)
}
