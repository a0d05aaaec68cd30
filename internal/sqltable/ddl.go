package sqltable

import (
	"fmt"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// ChangeKind is what a Change does.
type ChangeKind uint8

// The kinds of change.
const (
	// Create makes the table from Fields and Key.
	Create ChangeKind = iota
	// Add adds a column for each of Fields.
	Add
	// Rename gives the column at Place the name NewName.
	Rename
	// Widen gives the column at Place the type To, and keeps its values.
	Widen
	// Settle gives the column at Place, which holds only NULLs, the type for its one field.
	Settle
)

// Change is one step of DDL.
type Change struct {
	Kind    ChangeKind
	Fields  []record.Field
	Key     []string
	Place   int
	NewName string
	To      Type
}

// Statements spells a Create, Add or Rename in standard SQL. There is none for a change of type.
func (c Change) Statements(dialect Dialect, table *Table) []string {
	define := func(field record.Field) string {
		return strings.TrimSpace(Quote(field.Name) + " " + dialect.TypeFor(table, field))
	}
	var statements []string
	switch c.Kind {
	case Create:
		body := List(c.Fields, ", ", define)
		if len(c.Key) > 0 {
			body += ", PRIMARY KEY (" + List(c.Key, ", ", Quote) + ")"
		}
		statements = append(statements, "CREATE TABLE "+table.SQL+" ("+body+")")
	case Add:
		for _, field := range c.Fields {
			statements = append(statements, "ALTER TABLE "+table.SQL+" ADD COLUMN "+define(field))
		}
	case Rename:
		statements = append(statements, "ALTER TABLE "+table.SQL+" RENAME COLUMN "+table.Quoted(c.Place)+" TO "+Quote(c.NewName))
	case Widen, Settle:
	}
	return statements
}

// Describe says what the change does, to follow "could not".
func (c Change) Describe(dialect Dialect, table *Table) string {
	switch c.Kind {
	case Create:
		return "create the table " + table.Name
	case Add:
		columns := List(c.Fields, ", ", func(f record.Field) string {
			return strings.TrimSpace(fault.Quote(f.Name) + " " + dialect.TypeFor(table, f))
		})
		return fmt.Sprintf("add the column %s to %s", columns, table.Name)
	case Rename:
		return fmt.Sprintf("rename the column %q of %s to %q", table.Columns[c.Place].Name, table.Name, c.NewName)
	case Widen:
		return fmt.Sprintf("widen the column %q of %s from %s to %s", table.Columns[c.Place].Name, table.Name, table.Columns[c.Place].Type, c.To)
	default:
		return fmt.Sprintf("give the column %q of %s the type %s", table.Columns[c.Place].Name, table.Name, dialect.TypeFor(table, c.Fields[0]))
	}
}

// field names the column that the change is about, if it is about one.
func (c Change) field(table *Table) string {
	switch c.Kind {
	case Create:
		return ""
	case Add:
		return c.Fields[0].Name
	default:
		return table.Columns[c.Place].Name
	}
}
