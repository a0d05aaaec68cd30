package csv

import (
	"bytes"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/simd"
	"github.com/penstock-io/penstock/record"
)

// syntax is how a file separates its cells.
type syntax struct {
	delimiter byte
	// spaced says that a space follows each delimiter.
	spaced bool
	// ends marks the bytes that end an unquoted cell.
	ends [256]bool
}

func newSyntax(delimiter byte, spaced bool) *syntax {
	s := &syntax{delimiter: delimiter, spaced: spaced}
	s.ends[delimiter], s.ends['\n'], s.ends['\r'] = true, true, true
	return s
}

// cell is a value's place in the scanner's data, with its quotes if it has any.
type cell = record.Span

// null tells an empty cell from "".
func null(c cell) bool { return c.Start == c.End }

// scanner splits data into rows of cells.
type scanner struct {
	*syntax
	data []byte
	at   int
	// lines counts the line ends before at.
	lines int32

	finder endFinder
	// ahead is the ends that were found and are not yet passed.
	ahead []uint32
}

// row appends the next row's cells, stopping early once there are more than limit of them.
// With an error, the cells are those before the bad one.
func (s *scanner) row(cells []cell, limit int) (_ []cell, err *fault.Error) {
	start, most, ended := s.at, len(cells)+limit+1, false
	for !ended && len(cells) < most && err == nil {
		switch {
		case len(s.ahead) == 0:
			s.ahead, err = s.finder.next(s.data, s.syntax)
		case int(s.ahead[0]) < s.at: // the LF of a CRLF
			s.ahead = s.ahead[1:]
		default:
			room := min(len(s.ahead), most-len(cells))
			cells = slices.Grow(cells, room)
			var taken int
			taken, ended = s.take(cells[len(cells) : len(cells)+room])
			cells, s.ahead = cells[:len(cells)+taken], s.ahead[taken:]
		}
	}
	if s.finder.multiline != 0 {
		s.lines += int32(bytes.Count(s.data[start:s.at], []byte{'\n'}))
	}
	if ended && s.at < len(s.data) {
		if s.at++; s.data[s.at-1] == '\r' && s.at < len(s.data) && s.data[s.at] == '\n' {
			s.at++
		}
		s.lines++
	}
	return cells, err
}

// take fills cells from the ends ahead, or stops at the row's end. It calls nothing, so its loop stays in registers.
func (s *scanner) take(cells []cell) (taken int, ended bool) {
	data, at, delimiter, spaced := s.data, s.at, s.delimiter, s.spaced
	for i, end := range s.ahead[:len(cells)] {
		cells[i], at = cell{Start: uint32(at), End: end}, int(end)
		if at >= len(data) || data[at] != delimiter {
			s.at = at
			return i + 1, true
		}
		if at++; spaced && at < len(data) && data[at] == ' ' {
			at++
		}
	}
	s.at = at
	return len(cells), false
}

func (s *scanner) quoted(c cell) bool { return !null(c) && s.data[c.Start] == '"' }

// value returns the place of a cell's text. It undoes doubled quotes in place, so it is called once for a cell.
func (s *scanner) value(c cell) record.Span {
	if !s.quoted(c) {
		return c
	}
	if c = withoutQuotes(c); s.finder.doubled != 0 {
		c.End = c.Start + uint32(simd.Undouble(s.data[c.Start:c.End]))
	}
	return c
}

func withoutQuotes(c cell) record.Span { return record.Span{Start: c.Start + 1, End: c.End - 1} }

// Cut returns the length of the whole rows that data starts with.
func (s *syntax) Cut(data []byte) int {
	// Knowing the state near the end saves following every quote from the start.
	const tail = 4 << 10
	if from := s.outsideQuotes(data, max(len(data)-tail, 1)); from > 0 {
		if end := s.lastRowEnd(data, from); end > 0 {
			return end
		}
	}
	return s.lastRowEnd(data, 0)
}

// outsideQuotes returns an offset past from that is surely outside quotes, or 0.
// A lone quote after ordinary text either closes a cell or is part of an
// unquoted one; whichever it is, what follows is outside.
func (s *syntax) outsideQuotes(data []byte, from int) int {
	for at := from; at < len(data)-1; at++ {
		if data[at] == '"' && data[at+1] != '"' && data[at-1] != '"' && data[at-1] != ' ' && !s.ends[data[at-1]] {
			return at + 1
		}
	}
	return 0
}

// lastRowEnd follows the quotes from an offset that is outside them.
func (s *syntax) lastRowEnd(data []byte, at int) (end int) {
	// A final CR may be half of a CRLF.
	data = bytes.TrimSuffix(data, []byte{'\r'})
	for {
		open := s.nextOpeningQuote(data, at)
		for i := open - 1; i >= at; i-- {
			if data[i] == '\n' || data[i] == '\r' {
				end = i + 1
				break
			}
		}
		for at = open + 1; ; at++ {
			if at >= len(data) {
				return end
			}
			i := bytes.IndexByte(data[at:], '"')
			if i < 0 {
				return end
			}
			if at += i + 1; at == len(data) || data[at] != '"' {
				break
			}
		}
	}
}

// nextOpeningQuote returns len(data) if there is none.
func (s *syntax) nextOpeningQuote(data []byte, at int) int {
	for ; ; at++ {
		i := bytes.IndexByte(data[at:], '"')
		if i < 0 {
			return len(data)
		}
		at += i
		if at == 0 || s.ends[data[at-1]] || s.followsSpacedDelimiter(data, at) {
			return at
		}
	}
}

func (s *syntax) followsSpacedDelimiter(data []byte, at int) bool {
	return s.spaced && at > 1 && data[at-1] == ' ' && data[at-2] == s.delimiter
}
