package sqlite

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// rebuild changes a column's type, which ALTER TABLE cannot, by making the table again
// from its own definition. Its constraints, indexes, triggers, views and row ids stay.
// It returns the statements.
func (s *session) rebuild(table *sqltable.Table, place int, to *columnType) ([]string, error) {
	const oldName = "penstock rebuild"
	t, old := s.targets[table.SQL], sqltable.Quote(oldName)
	definition, ok := retyped(t.definition, place, to.name)
	if !ok {
		return nil, fault.New(fault.SinkDrift, "the column %q of %s is too narrow, and a table of this kind cannot be rebuilt", table.Columns[place].Name, table.Name).
			Suggest("Give the column the type %s yourself.", to)
	}
	if err := s.dropIndex(t); err != nil {
		return nil, err
	}
	dependents, err := s.query("SELECT sql FROM sqlite_schema WHERE type IN ('index', 'trigger') AND tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL", t.name)
	if err != nil {
		return nil, err
	}
	counters, err := s.query("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'")
	if err != nil {
		return nil, err
	}
	// The legacy rename leaves views, triggers and foreign keys pointing at the name.
	before := []string{"PRAGMA legacy_alter_table = ON", "ALTER TABLE " + table.SQL + " RENAME TO " + old, "PRAGMA legacy_alter_table = OFF", definition}
	if len(counters) > 0 {
		before = append(before, "UPDATE sqlite_sequence SET name = '"+strings.ReplaceAll(t.name, "'", "''")+"' WHERE name = '"+oldName+"'")
	}
	after := []string{"DROP TABLE " + old}
	for _, dependent := range dependents {
		after = append(after, dependent[0])
	}
	names := []string{table.Quoted(place)}
	for other, column := range table.Columns {
		if other != place && !column.Generated {
			names = append(names, table.Quoted(other))
		}
	}
	if rowID := t.rowID(table); rowID != "" {
		names = append(names, rowID)
	}
	if err := s.exec(before...); err != nil {
		return nil, err
	}
	if err := s.refill(table, old, names, table.Columns[place].Type.(*columnType), to); err != nil {
		return nil, err
	}
	list := strings.Join(names, ", ")
	refill := "INSERT INTO " + table.SQL + " (" + list + ") SELECT " + list + " FROM " + old
	return slices.Concat(before, []string{refill}, after), s.exec(after...)
}

// rowID returns a name of the table's row id that no column hides, or "".
func (t *target) rowID(table *sqltable.Table) string {
	for _, name := range []string{"rowid", "_rowid_", "oid"} {
		if !t.withoutRowID && !slices.ContainsFunc(table.Columns, func(c sqltable.Column) bool { return fold(c.Name) == name }) {
			return name
		}
	}
	return ""
}

// refill copies the named columns. The values of the first, which changes its type, are spelt as new ones
// will be: SQLite's own text for a real is not always its shortest.
func (s *session) refill(table *sqltable.Table, old string, names []string, was, to *columnType) error {
	list := strings.Join(names, ", ")
	from, err := s.prepare("SELECT " + list + " FROM " + old)
	if err != nil {
		return err
	}
	defer from.close()
	into, err := s.prepare("INSERT OR ABORT INTO " + table.SQL + " (" + list + ") VALUES " + parameters(len(names)))
	if err != nil {
		return err
	}
	defer into.close()
	var c cell
	for {
		if more, err := from.step(); !more {
			return err
		}
		switch c.read(from, 0, was); {
		case c.null || c.kind == record.Bytes || to.affinity != makesText:
			into.bindFrom(from, 0)
		default:
			value := record.Column{Type: c.kind}
			c.appendTo(&value)
			into.bindText(value.AppendText(nil, 0))
		}
		for i := 1; i < len(names); i++ {
			into.bindFrom(from, i)
		}
		if err := into.run(); err != nil {
			return err
		}
	}
}

// retyped returns a CREATE TABLE statement with another type for the column at a position.
func retyped(definition string, place int, name string) (string, bool) {
	tokens, err := sqltable.Syntax{}.Lex(definition)
	if err != nil || len(tokens) < 2 || !tokens[1].Is("table") {
		return "", false
	}
	depth := 0
	for i, token := range tokens[:len(tokens)-2] {
		if token.Is("(") {
			depth++
		} else if token.Is(")") {
			depth--
		}
		if depth != 1 || !token.Is("(", ",") {
			continue
		}
		if place--; place < 0 {
			column := tokens[i+1]
			end := tokens[i+1+typeTokens(tokens[i+2:])].End()
			return definition[:column.End()] + " " + name + " " + strings.TrimLeft(definition[end:], " "), true
		}
	}
	return "", false
}

// typeTokens counts the leading tokens that make a type: words, then perhaps numbers in parentheses.
func typeTokens(tokens []sqltable.Token) int {
	n := 0
	for n < len(tokens) && tokens[n].Kind != sqltable.Symbol &&
		!tokens[n].Is("constraint", "primary", "not", "null", "unique", "check", "default", "collate", "references", "generated", "as") {
		n++
	}
	if n == 0 || n == len(tokens) || !tokens[n].Is("(") {
		return n
	}
	if closing := slices.IndexFunc(tokens[n:], func(t sqltable.Token) bool { return t.Is(")") }); closing >= 0 {
		return n + closing + 1
	}
	return n
}
