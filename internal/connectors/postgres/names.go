package postgres

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// tableName is a table's name, and its schema's if that is known or was given.
type tableName struct{ schema, table string }

func parseTableName(text string) (name tableName) {
	name.schema, name.table = sqltable.SplitName(text)
	return name
}

func (n tableName) sql() string { return sqltable.Syntax{}.QuoteTable(n.schema, n.table) }

func (n tableName) String() string { return sqltable.JoinName(n.schema, n.table) }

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
