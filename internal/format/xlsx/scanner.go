package xlsx

import (
	"bufio"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// scanner walks the elements of a large part. After a failure every method finds nothing, and err says why.
type scanner struct {
	ctx     context.Context
	part    string
	content io.ReadCloser
	decoder *xml.Decoder
	// room is how many more bytes may be read before the next call of renew.
	room  int
	depth int
	err   *fault.Error
}

func (a archive) scan(ctx context.Context, part string, limit uint64) (*scanner, *fault.Error) {
	content, err := a.open(part, limit)
	if err != nil {
		return nil, err
	}
	s := &scanner{ctx: ctx, part: part, content: content, room: maxRowBytes}
	s.decoder = xml.NewDecoder(bufio.NewReaderSize(s, 32<<10))
	return s, nil
}

func (s *scanner) Read(p []byte) (int, error) {
	if s.room <= 0 {
		return 0, fault.New(fault.DataTooLarge, "a row or text in %s is larger than the limit of %d MiB", fault.Quote(s.part), maxRowBytes>>20)
	}
	if err := s.ctx.Err(); err != nil {
		return 0, fault.From(err, fault.Cancelled)
	}
	n, err := s.content.Read(p)
	s.room -= n
	return n, err
}

// renew marks the start of a row or a shared string.
func (s *scanner) renew() { s.room = maxRowBytes }

func (s *scanner) fail(err *fault.Error) {
	if s.err == nil {
		s.err = err
	}
}

// token returns nil at the end of the part.
func (s *scanner) token() xml.Token {
	if s.err != nil {
		return nil
	}
	token, err := s.decoder.RawToken()
	switch token.(type) {
	case xml.StartElement:
		s.depth++
	case xml.EndElement:
		s.depth--
	case nil:
		if coded, ok := errors.AsType[*fault.Error](err); ok {
			s.fail(coded)
		} else if !errors.Is(err, io.EOF) {
			s.fail(unreadable(s.part, err))
		} else if s.depth != 0 {
			s.fail(unreadable(s.part, io.ErrUnexpectedEOF))
		}
	}
	return token
}

// children yields the elements right inside the open one, or the root, passing over what the caller leaves unread.
func (s *scanner) children(yield func(xml.StartElement) bool) {
	for parent := s.depth; s.depth >= parent; {
		switch token := s.token().(type) {
		case nil:
			return
		case xml.StartElement:
			if s.depth == parent+1 && !yield(token) {
				return
			}
		}
	}
}

// text returns the characters in the open element.
func (s *scanner) text() string {
	var text strings.Builder
	for element := s.depth; s.depth >= element; {
		switch token := s.token().(type) {
		case nil:
			return ""
		case xml.CharData:
			text.Write(token)
		}
	}
	return text.String()
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name && a.Name.Space == "" {
			return a.Value
		}
	}
	return ""
}
