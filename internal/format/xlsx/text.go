package xlsx

import (
	"context"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
)

// sharedStrings is the table that most text cells point into.
type sharedStrings struct {
	all  string
	ends []uint32
}

func (a archive) readSharedStrings(ctx context.Context, part string) (table sharedStrings, _ *fault.Error) {
	s, err := a.scan(ctx, part, maxStringsBytes)
	if err != nil {
		return table, err
	}
	defer s.content.Close()
	var all strings.Builder
	for range s.children {
		for item := range s.children {
			if s.renew(); item.Name.Local == "si" {
				s.writeRichText(&all)
				table.ends = append(table.ends, uint32(all.Len()))
			}
		}
	}
	table.all = all.String()
	return table, s.err
}

func (t *sharedStrings) at(index string) (string, bool) {
	i, err := strconv.Atoi(index)
	if err != nil || i < 0 || i >= len(t.ends) {
		return "", false
	}
	if i == 0 {
		return t.all[:t.ends[0]], true
	}
	return t.all[t.ends[i-1]:t.ends[i]], true
}

// writeRichText joins the runs of the open element. Phonetic hints, which have text too, are no part of the value.
func (s *scanner) writeRichText(into *strings.Builder) {
	for child := range s.children {
		switch child.Name.Local {
		case "t":
			into.WriteString(unescape(s.text()))
		case "r":
			for part := range s.children {
				if part.Name.Local == "t" {
					into.WriteString(unescape(s.text()))
				}
			}
		}
	}
}

// unescape reads _xHHHH_, which stands for a UTF-16 code unit that XML cannot hold.
func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	var plain []byte
	for text != "" {
		if r, length := escapedRune(text); length > 0 {
			plain, text = utf8.AppendRune(plain, r), text[length:]
		} else {
			plain, text = append(plain, text[0]), text[1:]
		}
	}
	return string(plain)
}

const escapeBytes = len("_x0000_")

// escapedRune finds nothing in half a surrogate pair, which so stays as it is spelt.
func escapedRune(text string) (r rune, length int) {
	first, ok := escapedUnit(text)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, escapeBytes
	}
	second, _ := escapedUnit(text[escapeBytes:])
	if r = utf16.DecodeRune(first, second); r == utf8.RuneError {
		return 0, 0
	}
	return r, 2 * escapeBytes
}

func escapedUnit(text string) (rune, bool) {
	if len(text) < escapeBytes || text[:2] != "_x" || text[escapeBytes-1] != '_' {
		return 0, false
	}
	unit, err := strconv.ParseUint(text[2:escapeBytes-1], 16, 16)
	return rune(unit), err == nil
}
