package sqltable

import (
	"regexp"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/fault"
)

// Syntax is how a database's SQL departs from the standard.
type Syntax struct {
	// Postgres has nested comments, E'…' and $tag$…$tag$ strings, typed literals and $1 for a parameter.
	// Without it, a parameter is ?, and `…` and […] also quote names.
	Postgres bool
	// MySQL quotes names only with `…`. It has "…" strings, backslashes in every string, # comments, and comments that it runs.
	MySQL bool
}

// Quote writes a name as an identifier.
func (s Syntax) Quote(name string) string {
	if s.MySQL {
		return "`" + strings.ReplaceAll(name, "`", "``") + "`"
	}
	return Quote(name)
}

// TokenKind says what a Token is.
type TokenKind uint8

// The kinds of token.
const (
	Symbol TokenKind = iota
	Word
	QuotedName
	Text
)

// Token is a piece of a statement other than space or a comment.
type Token struct {
	Kind TokenKind
	Text string
	// Start is its offset in the statement.
	Start int
}

// End is the offset just after the token.
func (t Token) End() int { return t.Start + len(t.Text) }

// Is reports whether the token is one of these keywords or symbols, given in lower case.
func (t Token) Is(choices ...string) bool {
	for _, choice := range choices {
		if strings.EqualFold(t.Text, choice) {
			return true
		}
	}
	return false
}

// Name returns what a Word or a "quoted" name stands for in PostgreSQL, which lowers only ASCII.
func (t Token) Name() string {
	if t.Kind == QuotedName {
		return t.Bare()
	}
	return LowerASCII(t.Text)
}

// Bare returns the token as MySQL reads it: a name or a string without its quotes and escapes.
func (t Token) Bare() string {
	if t.Kind != QuotedName && t.Kind != Text {
		return t.Text
	}
	var bare strings.Builder
	for i := 1; i < len(t.Text)-1; i++ {
		c := t.Text[i]
		if c == t.Text[0] {
			i++
		} else if c == '\\' && t.Kind == Text {
			i++
			if c = t.Text[i]; c == '%' || c == '_' {
				bare.WriteByte('\\') // they are left for LIKE
			} else if n := strings.IndexByte("0bnrtZ", c); n >= 0 {
				c = "\x00\b\n\r\t\x1a"[n]
			}
		}
		bare.WriteByte(c)
	}
	return bare.String()
}

// LowerASCII lowers A to Z, and no other letter.
func LowerASCII(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r | 0x20
		}
		return r
	}, name)
}

var dollarTag = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$([A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`) })

// RunComment is the Symbol that opens a comment whose text MySQL runs. That text follows as tokens.
const RunComment = "/*!"

// Lex cuts SQL into tokens. With an error it returns those before it.
func (s Syntax) Lex(sql string) ([]Token, *fault.Error) {
	var tokens []Token
	for at, running := 0, false; at < len(sql); {
		rest := sql[at:]
		if skip := s.blank(rest); skip > 0 {
			at += skip
			continue
		}
		kind, size := Symbol, 1
		switch c := rest[0]; {
		case s.runComment(rest) > 0:
			tokens, at, running = append(tokens, Token{Symbol, RunComment, at}), at+s.runComment(rest), true
			continue
		case running && strings.HasPrefix(rest, "*/"):
			at, running = at+2, false
			continue
		case c == '\'' || (c == '"' && s.MySQL):
			kind, size = Text, quotedSize(rest, 0, s.MySQL)
		case c == '"' || (c == '`' && !s.Postgres):
			kind, size = QuotedName, quotedSize(rest, 0, false)
		case c == '[' && s == Syntax{}:
			kind, size = QuotedName, strings.IndexByte(rest, ']')+1
		case s.Postgres && c|0x20 == 'e' && strings.HasPrefix(rest[1:], "'"):
			kind, size = Text, s.escapedSize(rest)
		case s.Postgres && c == '$' && dollarTag().MatchString(rest):
			tag := dollarTag().FindString(rest)
			kind, size = Text, 0
			if end := strings.Index(rest[len(tag):], tag); end >= 0 {
				size = end + 2*len(tag)
			}
		case inWord(c):
			for kind = Word; size < len(rest) && inWord(rest[size]); {
				size++
			}
		case strings.HasPrefix(rest, "/*"):
			size = 0
		}
		if size == 0 {
			return tokens, fault.New(fault.SourceQuery, "a quote or comment is never closed, at %s", fault.Quote(rest)).Suggest("Close it.")
		}
		tokens = append(tokens, Token{kind, rest[:size], at})
		at += size
	}
	return tokens, nil
}

func inWord(c byte) bool {
	return (c|0x20)-'a' < 26 || c-'0' < 10 || c == '_' || c == '$' || c >= 0x80
}

// runComment measures the start of such a comment, with the version that it asks for. It is 0 for other text.
func (s Syntax) runComment(text string) int {
	for _, start := range []string{RunComment, "/*M!"} {
		if rest, found := strings.CutPrefix(text, start); found && s.MySQL {
			return len(text) - len(strings.TrimLeft(rest, "0123456789"))
		}
	}
	return 0
}

// blank measures the space or whole comment that text starts with.
func (s Syntax) blank(text string) int {
	switch {
	case strings.IndexByte(" \t\r\n\f\v", text[0]) >= 0:
		return 1
	case s.runComment(text) > 0, s.MySQL && strings.HasPrefix(text, "--") && len(text) > 2 && (text[2] > ' ' || text[2] == marker[0]) && text[2] != 0x7f:
	case strings.HasPrefix(text, "--"), s.MySQL && text[0] == '#':
		for i := range len(text) {
			if text[i] == '\n' || (text[i] == '\r' && s.Postgres) {
				return i
			}
		}
		return len(text)
	case strings.HasPrefix(text, "/*"):
		for i, depth := 2, 1; i+1 < len(text); i++ {
			if pair := text[i : i+2]; pair == "/*" && s.Postgres {
				i, depth = i+1, depth+1
			} else if pair == "*/" {
				if i, depth = i+1, depth-1; depth == 0 {
					return i + 1
				}
			}
		}
	}
	return 0
}

// escapedSize measures an E'…' string. A quote on a later line continues it, backslashes and all.
func (s Syntax) escapedSize(text string) int {
	for open := 1; ; {
		size := quotedSize(text, open, true)
		for open = size; size > 0 && open < len(text) && text[open] != '/' && s.blank(text[open:]) > 0; {
			open += s.blank(text[open:])
		}
		if !strings.HasPrefix(text[open:], "'") || !strings.ContainsAny(text[size:open], "\r\n") {
			return size
		}
	}
}

// quotedSize measures up to the quote that closes the one at open. It is 0 if there is none.
func quotedSize(text string, open int, backslashes bool) int {
	for i := open + 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashes:
			i++
		case text[i] != text[open]:
		case i+1 < len(text) && text[i+1] == text[open]:
			i++
		default:
			return i + 1
		}
	}
	return 0
}
