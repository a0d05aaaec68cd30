package sqltable

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Advice is a check's problem that would not stop every run.
func Advice(name string, problem *fault.Error) connector.Check {
	problem.Severity = fault.SeverityWarning
	return connector.Check{Name: name, Problem: problem}
}

// CheckLedger tests that the positions can be read. If there are some, the rows that the run finds are its own.
func (r Run) CheckLedger(ctx context.Context, books Books) []connector.Check {
	if !r.Read.Resumes() {
		return nil
	}
	entries, err := newTableLedger(books, r).ReadEntries(ctx)
	if err != nil {
		return []connector.Check{{Name: "positions", Problem: fault.From(err, fault.SinkFailed)}}
	}
	if len(entries) > 0 && r.Write == "" {
		r.Write = connector.Append
	}
	return []connector.Check{{Name: "positions", Passed: "are kept in " + LedgerName}}
}

// CheckTable tests what the settings ask of a table in any database.
// Indexed reports whether a unique index has exactly these columns, in any order. It is nil for a database without indexes.
func (r Run) CheckTable(dialect Dialect, table *Table, hasRows bool, indexed func(columns []string) bool) []connector.Check {
	name := "table " + table.Name
	switch {
	case !table.Exists && r.Write == connector.Delete:
		return []connector.Check{{Name: name, Problem: nothingToDeleteFrom(table.Name)}}
	case !table.Exists:
		return []connector.Check{{Name: name, Passed: "does not exist, and will be created"}}
	case hasRows && r.Write == "":
		return []connector.Check{{Name: name, Problem: r.notEmpty(table.Name)}}
	case !r.Keyed():
		return []connector.Check{{Name: name, Passed: "exists"}}
	}
	t := &target{settings: r.SinkSettings, dialect: dialect}
	t.setTable(table)
	return []connector.Check{{Name: name, Passed: "exists"}, t.checkKey(indexed)}
}

func (t *target) checkKey(indexed func(columns []string) bool) connector.Check {
	name, key := "key "+t.table.Name, slices.Clone(t.settings.Key)
	switch {
	case len(key) == 0 && len(t.table.Key) == 0:
		return Advice(name, fault.New(fault.SinkKey, "%s has no primary key, so %s works only if the source has one", t.table.Name, t.settings.Write).
			At("key").Suggest("Set key on the sink to the columns that identify a row."))
	case len(key) == 0:
		return connector.Check{Name: name, Passed: "has a primary key"}
	}
	for i, column := range key {
		place, found := t.placeBeforeRenames(column)
		if !found {
			return connector.Check{Name: name, Problem: t.lacksKey(column)}
		}
		key[i] = t.table.Columns[place].Name
	}
	if indexed == nil {
		return connector.Check{Name: name, Passed: "has the key's columns"}
	} else if indexed(key) {
		return connector.Check{Name: name, Passed: "has a unique index"}
	}
	return Advice(name, fault.New(fault.SinkKey, "no unique index of %s is on the key, so a run may have to read the whole table, and changes every row that shares a key", t.table.Name).
		At("key").Suggest("Run CREATE UNIQUE INDEX %s ON %s (%s);", t.table.Syntax.Quote(t.table.Name+"_key"), t.table.SQL, List(key, ", ", t.table.Syntax.Quote)))
}

// placeBeforeRenames finds a column in a table whose renames may be still to come.
func (t *target) placeBeforeRenames(name string) (int, bool) {
	name = t.settings.renamed(name)
	place, found := t.place(name)
	for _, rename := range t.settings.Renames {
		if !found && rename.Value == name {
			place, found = t.place(rename.Key)
		}
	}
	return place, found
}

// WillRename reports whether a run would rename one of the table's columns.
func (r Run) WillRename(dialect Dialect, table *Table) bool {
	t := &target{settings: r.SinkSettings, dialect: dialect}
	t.setTable(table)
	return len(t.renames()) > 0
}
