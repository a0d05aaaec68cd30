package postgres

import (
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// tableName is a table's name, and its schema's if that is known or was given.
type tableName struct{ schema, table string }

// parseTableName reads table or schema.table. A part keeps its case, and needs quotes only if it has a dot.
func parseTableName(text string) tableName {
	const part = `("(?:[^"]|"")+"|[^.]+)`
	parts := regexp.MustCompile(`^(?:` + part + `\.)??` + part + `$`).FindStringSubmatch(text)
	if parts == nil {
		return tableName{table: text}
	}
	unquote := func(part string) string {
		if len(part) > 2 && part[0] == '"' && part[len(part)-1] == '"' {
			return strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		}
		return part
	}
	return tableName{unquote(parts[1]), unquote(parts[2])}
}

func (n tableName) spell(part func(string) string) string {
	if n.schema == "" {
		return part(n.table)
	}
	return part(n.schema) + "." + part(n.table)
}

func (n tableName) sql() string { return n.spell(sqltable.Quote) }

// String is the reverse of parseTableName.
func (n tableName) String() string {
	return n.spell(func(part string) string {
		if strings.Contains(part, ".") || strings.HasPrefix(part, `"`) {
			return sqltable.Quote(part)
		}
		return part
	})
}

// checkName refuses a name that the server would cut short, which could make two names one.
func checkName(kind, name string) *fault.Error {
	if name == "" || len(name) > longestName || strings.Contains(name, "\x00") {
		return fault.New(fault.DataUnsupported, "%s cannot name a %s: PostgreSQL's names have 1 to %d bytes and no NUL", fault.Quote(name), kind, longestName).
			Suggest("Give the %s another name.", kind)
	}
	if kind == "column" && slices.Contains([]string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}, name) {
		return fault.New(fault.DataUnsupported, "%s cannot name a column: every table of PostgreSQL has a system column of that name", fault.Quote(name)).
			Suggest("Give the column another name, with renames on the sink or a transform.")
	}
	return nil
}
