package format

import (
	"bytes"
	"errors"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// BadRow is a row of text that cannot be read, though those around it can.
type BadRow struct {
	Text []byte
	File string
	Line int64
	// Spelling is that of its file, as a ReadRequest's Written, and Guesses what the other rows say of the columns.
	Spelling Spelling
	Guesses  Guesses
	Cause    *fault.Error
}

// piece is some of a chunk's rows, or a bad one.
type piece struct {
	cells *Cells
	bytes int
	bad   *BadRow
}

func (p piece) blank() bool { return p.cells != nil && p.cells.Rows == 0 && len(p.cells.Columns) == 0 }

func (r *textReader) parse(parser Parser, chunk *Chunk) (*Cells, error) {
	if err := chunk.CheckText(r.request.Encoding); err != nil {
		return nil, err
	}
	return parser.Parse(chunk)
}

// sift parses a chunk. If bad rows may be rejected, it finds them by halving.
func (r *textReader) sift(parser Parser, chunk *Chunk, found []piece) ([]piece, error) {
	attempt, checks := chunk, r.request.Reject != nil && len(r.request.Columns) > 0
	if checks {
		// Parsing changes the text, and the values must be as they will be converted.
		attempt = chunk.part(0, len(chunk.Data))
		attempt.Data = bytes.Clone(chunk.Data)
	}
	cells, err := r.parse(parser, attempt)
	if err == nil && checks {
		err = r.checkDeclared(cells)
	}
	cause, coded := errors.AsType[*fault.Error](err)
	if !coded || r.request.Reject == nil {
		return append(found, piece{cells: cells, bytes: len(chunk.Data)}), err
	}
	if middle := middleCut(parser, chunk.Data); middle > 0 {
		second := chunk.part(middle, len(chunk.Data)) // first, while the text before it is unchanged
		if found, err = r.sift(parser, chunk.part(0, middle), found); err != nil {
			return nil, err
		}
		return r.sift(parser, second, found)
	}
	row, confined := parser.Confine(chunk.Data)
	if !confined {
		return nil, err
	}
	line, _ := chunk.position(max(bytes.Index(chunk.Data, row), 0))
	bad := &BadRow{Text: bytes.Clone(row), File: chunk.File, Line: line, Spelling: parser.Spelling(), Cause: cause}
	return append(found, piece{bytes: len(chunk.Data), bad: bad}), nil
}

// middleCut returns 0 if data is one row.
func middleCut(parser Parser, data []byte) int {
	for spare := (len(data) + 1) / 2; spare > 0; spare /= 2 {
		end := parser.Cut(data[:len(data)-spare])
		if end > 0 && (data[end-1] != '\r' || data[end] != '\n') {
			return end
		}
	}
	return 0
}

func (c *Chunk) part(start, end int) *Chunk {
	line, column := c.position(start)
	return &Chunk{Data: c.Data[start:end:end], File: c.File, Line: line, Column: column, First: c.First && start == 0, Last: c.Last && end == len(c.Data)}
}

// checkDeclared returns what Declare would say of the rows.
func (r *textReader) checkDeclared(cells *Cells) error {
	for _, declared := range r.request.Columns {
		i := slices.IndexFunc(cells.Columns, func(raw RawColumn) bool { return raw.Name == declared.Key })
		if i < 0 {
			continue
		}
		raw := &cells.Columns[i]
		found := r.Observe(raw).Field(raw.Name).Type
		if found == declared.Value {
			continue
		}
		column, _ := r.Convert(raw.Spread(cells.Rows), found) // it has the type that it was seen to have
		if _, row, err := r.request.declared(&column, declared.Value); err != nil {
			err.Column = i + 1
			return (&record.Batch{Stream: r.request.Stream, Origin: cells.Origin}).Blame(row, err.InField(raw.Name))
		}
	}
	return nil
}
