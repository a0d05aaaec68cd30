package sqltable

import (
	"regexp"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
)

// How settings name a table, in a database that has schemas.

var dottedName = sync.OnceValue(func() *regexp.Regexp {
	const part = `("(?:[^"]|"")+"|[^.]+)`
	return regexp.MustCompile(`^(?:` + part + `\.)??` + part + `$`)
})

// SplitName reads table or schema.table. A part keeps its case, and needs quotes only if it has a dot.
func SplitName(text string) (schema, table string) {
	parts := dottedName().FindStringSubmatch(text)
	if parts == nil {
		return "", text
	}
	unquote := func(part string) string {
		if len(part) > 2 && part[0] == '"' && part[len(part)-1] == '"' {
			return strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		}
		return part
	}
	return unquote(parts[1]), unquote(parts[2])
}

// JoinName is the reverse of SplitName.
func JoinName(schema, table string) string {
	return spellName(schema, table, func(part string) string {
		if strings.Contains(part, ".") || strings.HasPrefix(part, `"`) {
			return Quote(part)
		}
		return part
	})
}

// QuoteTable writes a table's name for a statement. The schema may be "".
func (s Syntax) QuoteTable(schema, table string) string { return spellName(schema, table, s.Quote) }

func spellName(schema, table string, part func(string) string) string {
	if schema == "" {
		return part(table)
	}
	return part(schema) + "." + part(table)
}

// anyStream holds the place of a stream's name while a template is parsed.
const anyStream = "\x00"

// QualifiedName is a Database's TableFor. It parses the template before it puts in a name that has no schema,
// whose dots and quotes are then only text.
func QualifiedName(template setting.Template, stream string, qualified bool) string {
	if qualified {
		return template.For(stream)
	}
	schema, table := SplitName(template.For(anyStream))
	return JoinName(strings.ReplaceAll(schema, anyStream, stream), strings.ReplaceAll(table, anyStream, stream))
}
