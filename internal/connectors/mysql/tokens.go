package mysql

import (
	"slices"

	"github.com/penstock-io/penstock/internal/sqltable"
)

// phrase is the tokens of a statement that the server has written or run, or of a part of one.
type phrase []sqltable.Token

// phraseOf reads a comment that the server runs as any other text. It ends where the text cannot be lexed.
func phraseOf(sql string) phrase {
	tokens, _ := syntax.Lex(sql) // a statement in another syntax still starts as it should
	return slices.DeleteFunc(tokens, func(t sqltable.Token) bool { return t.Is(sqltable.RunComment) })
}

// starts reports whether it begins with these words.
func (p phrase) starts(words ...string) bool {
	return len(p) >= len(words) && slices.EqualFunc(p[:len(words)], words, func(t sqltable.Token, word string) bool { return t.Is(word) })
}

// take drops these words from its beginning, if they are there.
func (p *phrase) take(words ...string) bool {
	if !p.starts(words...) {
		return false
	}
	*p = (*p)[len(words):]
	return true
}

// skip drops any of these words from its beginning.
func (p *phrase) skip(words ...string) {
	for len(*p) > 0 && (*p)[0].Is(words...) {
		*p = (*p)[1:]
	}
}

// next takes a name or a string, or gives "" at the end.
func (p *phrase) next() string {
	if len(*p) == 0 {
		return ""
	}
	name := (*p)[0].Bare()
	*p = (*p)[1:]
	return name
}

// table takes a table's name, which is in that database unless it names its own.
func (p *phrase) table(database string) tableName {
	name := tableName{database, p.next()}
	if p.take(".") {
		name = tableName{name.table, p.next()}
	}
	return name
}

// after returns what follows these words, where they first stand outside all parentheses.
func (p phrase) after(words ...string) (_ phrase, found bool) {
	for i, depth := 0, 0; i < len(p); i++ {
		if depth == 0 && p[i:].starts(words...) {
			return p[i+len(words):], true
		}
		depth += nesting(p[i])
	}
	return nil, false
}

func (p phrase) has(words ...string) bool {
	_, found := p.after(words...)
	return found
}

func nesting(t sqltable.Token) int { return pick(t.Is("("), 1, pick(t.Is(")"), -1, 0)) }

// split cuts it at the commas outside all parentheses, and ends at a parenthesis that it did not open.
func (p phrase) split() (items []phrase, rest phrase) {
	start, depth := 0, 0
	for i, t := range p {
		if depth += nesting(t); depth < 0 {
			return append(items, p[start:i]), p[i+1:]
		} else if depth == 0 && t.Is(",") {
			items, start = append(items, p[start:i]), i+1
		}
	}
	return append(items, p[start:]), nil
}

// list returns the items between its first parentheses, and what follows those.
func (p phrase) list() (items []phrase, rest phrase) {
	inside, found := p.after("(")
	if !found {
		return nil, nil
	}
	return inside.split()
}

// in returns its text, given that of the whole statement.
func (p phrase) in(sql string) string {
	if len(p) == 0 {
		return ""
	}
	return sql[p[0].Start:p[len(p)-1].End()]
}
