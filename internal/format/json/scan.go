package json

import (
	"bytes"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/simd"
)

// maxDepth is the deepest that a value may nest.
const maxDepth = 1000

// scanner checks JSON (RFC 8259) without decoding it. After a method fails, at is the offending byte.
type scanner struct {
	data []byte
	at   int
	err  *fault.Error
	// coded says that some string had a \u escape.
	coded bool
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			return c
		}
	}
	return 0
}

// take consumes c if it comes next.
func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// expected fails the scan.
func (s *scanner) expected(what string) bool {
	found := "the end"
	if s.at < len(s.data) {
		r, _ := utf8.DecodeRune(s.data[s.at:])
		found = fault.Quote(string(r))
	}
	s.err = fault.New(fault.DataMalformed, "invalid JSON: expected %s, found %s", what, found)
	return false
}

func (s *scanner) value(depth int) bool {
	switch c := s.peek(); {
	case c == '"':
		return s.text()
	case c == '-' || c-'0' <= 9:
		return s.number()
	case c == '{' || c == '[':
		if depth >= maxDepth {
			s.err = fault.New(fault.DataTooLarge, "the value nests more than %d deep", maxDepth).Suggest("Flatten it where it is produced.")
			return false
		}
		return s.container(c, depth+1)
	}
	switch rest := s.data[s.at:]; {
	case len(rest) >= 4 && (string(rest[:4]) == "true" || string(rest[:4]) == "null"):
		s.at += 4
	case len(rest) >= 5 && string(rest[:5]) == "false":
		s.at += 5
	default:
		return s.expected("a value")
	}
	return true
}

func (s *scanner) container(open byte, depth int) bool {
	closing := open + 2 // true of both kinds of bracket in ASCII
	s.at++
	if s.take(closing) {
		return true
	}
	for {
		if open == '{' && s.key() == nil {
			return false
		}
		if !s.value(depth) {
			return false
		}
		if !s.take(',') {
			return s.take(closing) || s.expected(`"," or "`+string(closing)+`"`)
		}
	}
}

// key consumes a key and its colon, and returns the key with its quotes, or nil.
func (s *scanner) key() []byte {
	if s.peek() != '"' {
		s.expected("a key in double quotes")
		return nil
	}
	start := s.at
	if !s.text() {
		return nil
	}
	if end := s.at; s.take(':') || s.expected(`":"`) {
		return s.data[start:end]
	}
	return nil
}

func (s *scanner) text() bool {
	data := s.data
	for at := s.at + 1; at < len(data); at++ {
		if at += simd.SkipString(data[at:]); at == len(data) {
			break
		}
		switch c := data[at]; {
		case c > '"' && c != '\\':
		case c == '"':
			s.at = at + 1
			return true
		case c < ' ':
			s.at = at
			return s.expected("a closing quote or an escape such as \\n")
		case c == '\\' && at+1 < len(data) && data[at+1] == '"':
			at++
		case c == '\\':
			length := escapeLength(data[at+1:])
			if length == 0 {
				s.at = at + 1
				return s.expected("an escape such as \\n, \\\\ or \\u00e9")
			}
			at, s.coded = at+length, s.coded || length > 1
		}
	}
	s.at = len(data)
	return s.expected("a closing quote")
}

// escapeLength returns how many bytes after a backslash belong to it, or 0.
func escapeLength(rest []byte) int {
	switch {
	case len(rest) >= 5 && rest[0] == 'u' && len(bytes.TrimLeft(rest[1:5], "0123456789abcdefABCDEF")) == 0:
		return 5
	case len(rest) >= 1 && bytes.IndexByte([]byte(`"\/bfnrt`), rest[0]) >= 0:
		return 1
	}
	return 0
}

func (s *scanner) number() bool {
	s.next('-')
	if !s.next('0') && !s.digits() {
		return false
	}
	if s.next('.') && !s.digits() {
		return false
	}
	if s.next('e') || s.next('E') {
		_ = s.next('+') || s.next('-')
		return s.digits()
	}
	return true
}

// next is take without skipping white space.
func (s *scanner) next(c byte) bool {
	if s.at == len(s.data) || s.data[s.at] != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) digits() bool {
	data, start, at := s.data, s.at, s.at
	for at < len(data) && data[at]-'0' <= 9 {
		at++
	}
	s.at = at
	return at > start || s.expected("a digit")
}
