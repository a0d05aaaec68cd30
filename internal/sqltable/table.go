// Package sqltable is what the SQL connectors share: their settings, the choice
// of tables, the checking of queries, write modes and schema drift. A connector
// adds a Session, which speaks its database's dialect.
package sqltable

import (
	"context"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Table is a sink's table as its database describes it.
type Table struct {
	// Name is how a user would write it.
	Name string
	// SQL is its quoted name, the same by whatever name it was found.
	SQL     string
	Exists  bool
	Columns []Column
	// Key is the primary key.
	Key []string
	// ID tells it from an earlier or later table of the same name. It is "" if the table has none yet.
	ID string
	// Stream is the first that reached it, for errors that show during another's call.
	Stream string
	Syntax Syntax
}

// Column is a column of a Table.
type Column struct {
	Name string
	Type Type
	// Default is the expression that fills the column when a row gives no value, if there is one.
	Default string
	// Generated columns are computed by the database and cannot be written.
	Generated bool
	// Fixed columns can be written in a new row but not changed in a stored one.
	Fixed bool
}

// Type is a column's type in its database. Its methods do no I/O.
type Type interface {
	// String is the type as DDL spells it.
	String() string
	// Keeps is the type of the values that it is meant for.
	Keeps() record.Type
	// Fit returns the values as Load takes them, and the rows that the type would not keep exactly.
	Fit(field record.Field, values *record.Column) (record.Column, []Misfit)
	// Wider lists the types that hold every value of this one, narrowest first.
	// Nothing depends on the type of a fresh column, one that this run made.
	Wider(fresh bool) []Type
}

// Dialect is what planning must know of a database. Its methods do no I/O.
type Dialect interface {
	// Fold returns the form in which the database compares column names.
	Fold(name string) string
	// TypeFor spells the type of the table's new column for the field.
	TypeFor(table *Table, field record.Field) string
}

// Session is one run's connection, in a transaction. A Writer calls it from one goroutine, and
// after an error calls only Close. Nothing is visible or durable before Commit.
// In a run that Resumes it is also a Ledger, or else Books.
type Session interface {
	Dialect
	// Find returns the table that a user's name stands for, without its columns. It takes no lock.
	Find(ctx context.Context, name string) (*Table, error)
	// Describe is Find with the columns and key, which nobody else can change from then on.
	Describe(ctx context.Context, name string) (*Table, error)
	// Claim keeps other runs from the table, which may not exist yet, until the transaction ends.
	Claim(ctx context.Context, table *Table) error
	// Apply makes a change, which also holds for the rows that were loaded before it, and returns its statements.
	Apply(ctx context.Context, table *Table, change Change) (ddl []string, err error)
	HasRows(ctx context.Context, table *Table) (bool, error)
	Count(ctx context.Context, table *Table) (int64, error)
	// Clear removes the table's rows, loaded ones included, and no other table's. It may wait for Commit to do so, or to refuse.
	Clear(ctx context.Context, table *Table) error
	// MarkAll sets a column to its one value in every row where it is NULL.
	MarkAll(ctx context.Context, table *Table, place int, value *record.Column) error
	// Load writes rows. Unless the run is Tolerant, it may report a row that the database refuses from a later call.
	Load(ctx context.Context, load *Load) error
	Commit(ctx context.Context) error
	// Close rolls back what was not committed.
	Close() error
}

// Live is a Session that really writes. Its own methods are for a run that Resumes.
type Live interface {
	Session
	// Begin starts the next transaction after a Commit. Others may have changed the tables in between.
	Begin(ctx context.Context) error
	// Identify gives a table without an ID one.
	Identify(ctx context.Context, table *Table) (string, error)
}

// Load is rows that fit their table.
type Load struct {
	Table *Table
	// Mode is Append, Upsert or Delete. An upsert applies the rows as if one by
	// one, so the last of a key wins, and leaves alone what is absent.
	Mode connector.WriteMode
	// Rows has no Schema. Its columns are what Fit returned.
	Rows *record.Batch
	// Given holds the type that each column had before that.
	Given []record.Type
	// Places holds the position in the table of each column of Rows, and Key that of each key column.
	Places, Key []int
	// Steps has one for each row of a change log, and is otherwise nil.
	Steps  []Step
	Reject connector.Reject
}

// Take returns a load of the listed rows.
func (l *Load) Take(rows []int) *Load {
	taken := *l
	taken.Rows, taken.Steps = l.Rows.Take(rows), nil
	taken.Reject = func(row int, cause *fault.Error) error { return l.Reject(rows[row], cause) }
	for i := 0; l.Steps != nil && i < len(rows); i++ {
		taken.Steps = append(taken.Steps, l.Steps[rows[i]])
	}
	return &taken
}

// Quote writes a name as a standard SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// List joins what spell makes of each item.
func List[T any](items []T, separator string, spell func(T) string) string {
	spelt := make([]string, len(items))
	for i, item := range items {
		spelt[i] = spell(item)
	}
	return strings.Join(spelt, separator)
}

// Quoted returns the quoted name of the column at a position.
func (t *Table) Quoted(place int) string { return t.Syntax.Quote(t.Columns[place].Name) }
