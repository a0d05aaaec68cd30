package sqlite

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// session is a run's transaction. It holds the file's one write lock throughout.
type session struct {
	*conn
	File
	dialect
	env *connector.Env
	// made lists the file and folders that did not exist before, deepest first.
	made []string
	// location is the file's full path, and identity is what was there when it was opened.
	location string
	identity os.FileInfo

	targets map[string]*target // by quoted name
	// prepared holds statements by their SQL.
	prepared map[string]*statement
	// orphans counts, for each table that this run could affect, the rows that broke a foreign key before it.
	orphans map[string]int
}

// target is what the session knows of a table.
type target struct {
	name                 string
	definition           string
	strict, withoutRowID bool
	triggered            bool
	// index is one made for this run's lookups, and key the columns that were last looked up.
	index string
	key   []int
}

func openSession(ctx context.Context, file File, env *connector.Env) (sqltable.Session, error) {
	screened, err := env.Path(file.Path)
	if err != nil {
		return nil, fault.From(err, fault.TrustPath).At("path")
	}
	path := screened.Real()
	s := &session{File: file, env: env, location: path, targets: map[string]*target{}, prepared: map[string]*statement{}, orphans: map[string]int{}}
	for missing := path; !exists(missing); missing = filepath.Dir(missing) {
		s.made = append(s.made, missing)
	}
	if err := s.begin(ctx); err != nil {
		_ = s.Close() // never fails
		return nil, writing.explain(ctx, "open "+file.Path, err)
	}
	return s, nil
}

func (s *session) begin(ctx context.Context) (err error) {
	denied := func(err error) error {
		return fault.New(fault.SinkDenied, "could not open %s: %v", s.Path, err).At("path")
	}
	if err := os.MkdirAll(filepath.Dir(s.location), 0o777); err != nil {
		return denied(err)
	}
	if s.conn, err = open(ctx, s.location, lib.SQLITE_OPEN_READWRITE|lib.SQLITE_OPEN_CREATE); err != nil {
		return err
	}
	if s.identity, err = os.Stat(s.location); err != nil {
		return denied(err)
	}
	// Foreign keys are checked at the commit instead, so that nothing cascades.
	for _, sql := range []string{"PRAGMA foreign_keys = OFF", "PRAGMA synchronous = EXTRA", "PRAGMA cache_size = -8192", "BEGIN IMMEDIATE"} {
		if err := s.execPatiently(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// dialect is SQLite's, for a STRICT table or another.
type dialect struct{ strict bool }

func (dialect) Fold(name string) string { return fold(name) }

func (dialect) TableFor(template setting.Template, stream string, _ bool) string {
	return template.For(stream)
}

func (d dialect) TypeFor(field record.Field) string { return typeFor(field, d.strict) }

const findQuery = `
SELECT l.name, l.type, l.strict, l.wr, s.sql, EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = l.name COLLATE NOCASE)
FROM pragma_table_list l JOIN sqlite_schema s ON s.name = l.name AND s.type <> 'trigger' WHERE l.schema = 'main' AND l.name = ? COLLATE NOCASE`

func (s *session) Find(ctx context.Context, name string) (*sqltable.Table, error) {
	if strings.Contains(name, "\x00") {
		return nil, fault.New(fault.DataUnsupported, "a table's name cannot hold a NUL character").At("table").Suggest("Name the table on the sink.")
	}
	rows, err := s.query(findQuery, name)
	if err != nil {
		return nil, writing.explain(ctx, "look at the table "+name, err)
	}
	// A refusal shows the name as it was given, since its stored case would tell that the table exists.
	object := record.Object{Name: name, Aliases: []string{fold(name)}, Derived: strings.HasPrefix(fold(name), "sqlite_")}
	for _, row := range rows {
		object.Aliases, object.Derived = append(object.Aliases, row[0]), object.Derived || row[1] != "table"
	}
	if refusal := s.env.Admit(object); refusal != nil {
		return nil, refusal.At("table")
	}
	if len(rows) == 0 {
		return &sqltable.Table{Name: name, SQL: sqltable.Quote(name)}, nil
	}
	row := rows[0]
	if row[1] == "view" {
		return nil, fault.New(fault.SinkFailed, "%s is a view", name).At("table").Suggest("Name a table.")
	}
	table := &sqltable.Table{Name: row[0], SQL: sqltable.Quote(row[0]), Exists: true}
	if s.targets[table.SQL] == nil {
		s.targets[table.SQL] = &target{name: table.Name}
	}
	t := s.targets[table.SQL]
	t.strict, t.withoutRowID, t.definition, t.triggered = row[2] == "1", row[3] == "1", row[4], row[5] == "1"
	return table, nil
}

func (s *session) Describe(ctx context.Context, name string) (*sqltable.Table, error) {
	table, err := s.Find(ctx, name)
	if err != nil || !table.Exists {
		return table, err
	}
	// Hidden is 1 for a virtual table's own columns, and 2 or 3 for generated ones.
	columns, err := s.query("SELECT name, type, dflt_value, hidden FROM pragma_table_xinfo(?) ORDER BY cid", table.Name)
	for _, row := range columns {
		table.Columns = append(table.Columns, sqltable.Column{Name: row[0], Type: typeNamed(row[1], s.targets[table.SQL].strict), Default: row[2], Generated: row[3] != "0"})
	}
	if err == nil {
		table.Key, err = s.primaryKey(table.Name)
	}
	if err == nil {
		err = s.countOrphans(table.Name)
	}
	return table, writing.explain(ctx, "look at the table "+name, err)
}

// Claim has nothing to add to the write lock.
func (*session) Claim(context.Context, *sqltable.Table) error { return nil }

func (s *session) Apply(ctx context.Context, table *sqltable.Table, change sqltable.Change) error {
	d := dialect{table.Exists && s.targets[table.SQL].strict}
	if slices.ContainsFunc(change.Fields, func(f record.Field) bool { return strings.Contains(f.Name, "\x00") }) {
		return fault.New(fault.DataUnsupported, "a column's name cannot hold a NUL character").Suggest("Rename the column.")
	}
	s.forget()
	var err error
	switch change.Kind {
	case sqltable.Widen:
		err = s.rebuild(table, change.Place, change.To.(*columnType))
	case sqltable.Settle:
		if name := d.TypeFor(change.Fields[0]); name != table.Columns[change.Place].Type.(*columnType).name {
			err = s.rebuild(table, change.Place, typeNamed(name, d.strict))
		}
	default:
		err = s.exec(change.Statements(d, table)...)
	}
	return writing.explain(ctx, change.Describe(d, table), err)
}

func (s *session) HasRows(ctx context.Context, table *sqltable.Table) (bool, error) {
	rows, err := s.query("SELECT 1 FROM " + table.SQL + " LIMIT 1")
	return len(rows) > 0, writing.explain(ctx, "see whether "+table.Name+" has rows", err)
}

func (s *session) Clear(ctx context.Context, table *sqltable.Table) error {
	return writing.explain(ctx, "overwrite "+table.Name, s.exec("DELETE FROM "+table.SQL))
}

func (s *session) Commit(ctx context.Context) error {
	for _, t := range s.targets {
		if err := s.dropIndex(t); err != nil {
			return writing.explain(ctx, "finish writing to "+t.name, err)
		}
	}
	if err := s.checkOrphans(); err != nil {
		return writing.explain(ctx, "check the foreign keys", err)
	}
	if now, err := os.Stat(s.location); err != nil || !os.SameFile(now, s.identity) {
		return fault.New(fault.SinkFailed, "%s was removed or replaced during the run", s.Path).At("path").Suggest("Run again.")
	}
	// An interrupt could make a commit that happened look like one that failed.
	s.unwatch()
	if err := s.execPatiently(ctx, "COMMIT"); err != nil {
		return writing.explain(ctx, "commit to "+s.Path, err)
	}
	s.made = nil
	return nil
}

func (s *session) Close() error {
	if s.conn != nil {
		s.close()
	}
	// A file with anything in it, or with a journal, has since been taken by another writer.
	if file, err := os.Stat(s.location); err == nil && (file.Size() > 0 || exists(s.location+"-journal")) {
		return nil
	}
	for _, path := range s.made {
		_ = os.Remove(path) // a folder that others have filled stays
	}
	return nil
}
