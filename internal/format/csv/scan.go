package csv

import (
	"bytes"
	"math/bits"

	"github.com/penstock-io/penstock/fault"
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

// cell is a value's place in the scanner's data.
type cell struct {
	record.Span
	quoted bool
}

// null tells an empty cell from "".
func (c cell) null() bool { return c.Start == c.End && !c.quoted }

// scanner reads rows, and unescapes quoted cells in place.
type scanner struct {
	*syntax
	data []byte
	at   int
	// lines counts the line ends before at.
	lines int32
	// keepsDoubled leaves a cell's doubled quotes as they are, for a caller who only asks what type it is.
	keepsDoubled bool
}

// row appends the next row's cells, stopping early once there are more than limit.
// With an error, the cells are those before the bad one.
func (s *scanner) row(cells []cell, limit int) ([]cell, *fault.Error) {
	data, at, ends, delimiters := s.data, s.at, &s.ends, uint64(s.delimiter)*eachByte
	for len(cells) <= limit {
		if at < len(data) && data[at] == '"' {
			quoted, next, err := s.quoted(at)
			if err != nil {
				return cells, err
			}
			cells, at = append(cells, quoted), next
		} else {
			start := at
			for ; at+8 <= len(data); at += 8 {
				if found := mayEnd(wordAt(data, at), delimiters); found != 0 {
					at += firstByte(found)
					break
				}
			}
			for at < len(data) && !ends[data[at]] {
				at++
			}
			cells = append(cells, cell{Span: record.Span{Start: uint32(start), End: uint32(at)}})
		}
		if at == len(data) {
			break
		}
		end := data[at]
		at++
		if end == s.delimiter {
			if s.spaced && at < len(data) && data[at] == ' ' {
				at++
			}
			continue
		}
		if end == '\r' && at < len(data) && data[at] == '\n' {
			at++
		}
		s.lines++
		break
	}
	s.at = at
	return cells, nil
}

func (s *scanner) quoted(open int) (c cell, next int, err *fault.Error) {
	data, quotes, lines := s.data, 1, 0
	// After an even number of quotes, the first other byte is past the cell. The padding is such a byte.
	for next = open + 1; ; next += 8 {
		word := paddedWordAt(data, next)
		isQuote := bytesEqual(word, '"')
		// The product holds, in each byte, the number of quotes so far.
		past := ^((isQuote+uint64(quotes&1))*eachByte | isQuote) & eachByte
		inCell := past&-past - 1
		quotes += bits.OnesCount64(isQuote & inCell)
		lines += bits.OnesCount64(bytesEqual(word, '\n') & inCell)
		if past != 0 {
			next += firstByte(past)
			break
		}
		if next+8 > len(data) {
			return c, 0, fault.New(fault.DataMalformed, "the quote that opens this cell is never closed").
				Suggest("Add the closing quote, or check that the file is complete.")
		}
	}
	if next < len(data) && !s.ends[data[next]] {
		return c, 0, fault.New(fault.DataMalformed, "the quoted cell that starts here has text after its closing quote").
			Suggest(`Write a quote inside a quoted cell twice (""), and check that the cell's own closing quote is there.`)
	}
	s.lines += int32(lines)
	c = cell{record.Span{Start: uint32(open + 1), End: uint32(next - 1)}, true}
	if quotes > 2 && !s.keepsDoubled {
		undouble(data[c.Start:c.End])
		c.End -= uint32(quotes/2 - 1)
	}
	return c, next, nil
}

// undouble drops the second quote of each pair. It has no branch that depends on the text.
func undouble(text []byte) {
	write, second := 0, 0
	for _, b := range text {
		text[write] = b
		isQuote := int(quoteFlags[b])
		write += 1 - isQuote&second
		second ^= isQuote
	}
}

var quoteFlags = [256]uint8{'"': 1}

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
		if at == 0 || s.ends[data[at-1]] || (s.spaced && at > 1 && data[at-1] == ' ' && data[at-2] == s.delimiter) {
			return at
		}
	}
}
