package format

import (
	"bytes"
	"errors"
	"io"

	"github.com/penstock-io/penstock/fault"
)

// Resume makes a Text format go on where an earlier read ended.
type Resume struct {
	// From holds a place for each input, by name, that has been read before.
	From map[string]Place
	// Growing names the inputs whose last row may be only partly written. It is left out unless it is surely whole.
	Growing map[string]bool
	// Guesses is what earlier reads learnt of the columns, so that no type narrows. Read adds to it.
	Guesses Guesses
	// Reached, if set, is called as Emit is, once all of an input's rows before the place have been sent.
	Reached func(input string, place Place, rest Rest) error
}

// Place is a row's start in a file's text, after decompression and decoding.
type Place struct {
	Mark
	Line   int64 `json:"l,omitempty"`
	Column int   `json:"c,omitempty"`
	// Skip is how many bytes stand above the rows.
	Skip int `json:"s,omitempty"`
	// Unended says that the row before was taken without its line end.
	Unended bool `json:"u,omitempty"`
}

// Rest is what an input has past a place.
type Rest uint8

// The rests.
const (
	MoreRows Rest = iota
	NoRows
	// PartOfRow is a row that was left out because it may be only partly written.
	PartOfRow
)

// Ending is what follows the last cut of a file's text.
type Ending uint8

// The endings.
const (
	// OpenRow could be the start of a longer row.
	OpenRow Ending = iota
	WholeRow
	// NoRow closes the file, and may give way to more rows.
	NoRow
)

// resume passes over what has been read.
func (c *chunker) resume(from Place) error {
	if err := c.passed.pass(c.text, from.Length); err != nil {
		return ReadFailure(c.next.File, err)
	}
	switch {
	case c.passed.mark() != from.Mark:
		return Changed(c.next.File)
	case from.Skip != c.parser.Skip():
		return fault.New(fault.SourceReplaced, "the header is not where it was when the first rows were read").InFile(c.next.File, 0, 0).
			Suggest("Set skip_rows on the source to where it was, or run with resync.")
	}
	c.next.Line, c.next.Column, c.next.First = from.Line, from.Column+1, false
	if c.unended = from.Unended; c.unended {
		return c.passLineEnd()
	}
	return nil
}

// passLineEnd takes the line end that the last row lacked, and refuses anything else in its place.
func (c *chunker) passLineEnd() error {
	following := make([]byte, len("\r\n"))
	n, err := fill(c.text, following)
	if err != nil && !errors.Is(err, io.EOF) {
		return ReadFailure(c.next.File, err)
	}
	following = following[:n]
	rest, hadCR := following, c.passed.endsWith('\r')
	if !hadCR {
		rest = bytes.TrimPrefix(rest, []byte{'\r'})
	}
	rest, hasLF := bytes.CutPrefix(rest, []byte{'\n'})
	if len(rest) == n && n > 0 && !hadCR {
		return fault.New(fault.SourceReplaced, "the row was read without its line end, and has grown since").InFile(c.next.File, c.next.Line, 0).
			Suggest("Run with resync, and raise settle to the longest pause that the file's writer makes.")
	}
	_, _ = c.passed.Write(following[:n-len(rest)])
	if c.next.Data, c.unended = rest, !hasLF && len(rest) == 0; !c.unended && c.next.Column > 1 {
		c.next.Line, c.next.Column = c.next.Line+1, 1
	}
	return nil
}

// track notes the place after a chunk, and takes from a file's last one what must wait.
func (c *chunker) track(chunk *Chunk) {
	end := len(chunk.Data)
	if chunk.Last {
		chunk.rest = NoRows
	}
	if chunk.Last && end > 0 {
		cut := c.parser.Cut(chunk.Data)
		switch ending := c.parser.Ending(chunk.Data[cut:]); {
		case ending == NoRow:
			end = cut
		case ending == OpenRow && c.growing:
			end, chunk.Data, chunk.rest, chunk.Last = cut, chunk.Data[:cut], PartOfRow, false
		default:
			c.unended = ending == OpenRow
		}
		c.unended = c.unended && end > cut
	}
	_, _ = c.passed.Write(chunk.Data[:end])
	line, column := chunk.position(end)
	chunk.after = Place{Mark: c.passed.mark(), Line: line, Column: column - 1, Skip: c.parser.Skip(), Unended: c.unended}
}
