package mysql

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// database is the server, as the sink reaches it.
type database struct {
	address *address
	// unalterable outlasts a session. It is the server's refusal of a change for which rows had to be sent again.
	unalterable *atomic.Pointer[my.MyError]
}

func (database) TableFor(template setting.Template, stream string, qualified bool) string {
	return sqltable.QualifiedName(template, stream, qualified)
}

func (d database) Place() string { return d.address.place() }

// session is a run's connections.
type session struct {
	dialect
	end
	run sqltable.Run
	// main has the transaction and the run's named locks. side looks at tables and alters them, and holds no lock between calls.
	main, side *conn
	targets    map[string]*target // by a Table's SQL
	// children holds, by database, the foreign keys of its tables.
	children map[string][]link
	journal  journal
	// unalterable is the database's.
	unalterable *atomic.Pointer[my.MyError]
	// undone says that the journal's statements have been rolled back, and checking is the value that they last gave foreign_key_checks.
	undone   bool
	checking string
	// keepTables says that those which this transaction has created stay, whatever becomes of it.
	keepTables bool
	// statements and file are kept for their memory.
	statements, file []byte
}

// target is what the session knows of a table.
type target struct {
	name tableName
	// shown is its name for a user, and sql the one that statements use.
	shown, sql string
	stream     string
	definition *definition
	links      []link
	// identified and searched say that it has been given an ID and an index for lookups, or that this has been tried.
	identified, searched bool
	// triggers is nil until they have been looked for.
	triggers *bool
	inTransaction
}

// inTransaction is what holds of a table until the next commit.
type inTransaction struct {
	created, touched, cleared bool
	// collides says that rows which looked new were not.
	collides bool
	// unchecked holds, by link, the values that the commit must check.
	unchecked map[string]*suspects
}

// writingSettings make the server refuse a value rather than change it, and take a zero for a zero.
const writingSettings = "SET sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', foreign_key_checks = 1, unique_checks = 1"

// newSession has one connection, for both jobs.
func (d database) newSession(ctx context.Context, run sqltable.Run) (*session, error) {
	c, err := connect(ctx, d.address, my.CLIENT_FOUND_ROWS, my.CLIENT_MULTI_STATEMENTS, my.CLIENT_MULTI_RESULTS, my.CLIENT_LOCAL_FILES)
	if err != nil {
		return nil, err
	}
	// At this level a transaction can write to a table that was made after it began, and a read takes no lock.
	if err := c.exec(ctx, writingSettings, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
		c.close()
		return nil, err
	}
	return &session{end: d.address.writing(), run: run, main: c, side: c, targets: map[string]*target{}, children: map[string][]link{}, unalterable: d.unalterable}, nil
}

func (d database) Open(ctx context.Context, run sqltable.Run) (sqltable.Live, error) {
	s, err := d.newSession(ctx, run)
	if err != nil {
		return nil, d.address.writing().explain(ctx, connecting, err)
	}
	side, err := connect(ctx, d.address)
	if err == nil {
		s.side = side
		err = cmp.Or(side.exec(ctx, writingSettings), s.main.exec(ctx, "SET autocommit = 0"))
	}
	if err == nil && !run.Read.Resumes() {
		err = s.own(ctx)
	}
	if err != nil {
		_ = s.Close() // never fails
		return nil, s.explain(ctx, connecting, err)
	}
	return s, nil
}

// locate completes a table's name with the url's database.
func (s *session) locate(schema, table string) (tableName, *fault.Error) {
	name := tableName{cmp.Or(schema, s.name), table}
	if name.schema == "" {
		return name, fault.New(fault.SinkFailed, "the url names no database to have %s in", table).At("table").Suggest("Add one to the url, or write the table as database.table.")
	} else if problem := cmp.Or(checkName("table", table), checkName("database", name.schema)); problem != nil {
		return name, problem.At("table")
	}
	return name, nil
}

// lookUp returns a table's type and estimated rows, or nil if the user sees none of that name.
func (s *session) lookUp(ctx context.Context, name tableName) (row, error) {
	rows, err := s.side.query(ctx, "SELECT table_type, table_rows, table_schema, table_name FROM information_schema.tables WHERE table_schema = "+
		literal(name.schema)+" AND table_name = "+literal(name.table))
	if i := slices.IndexFunc(rows, func(r row) bool { return s.side.folded(tableName{r[2], r[3]}) == s.side.folded(name) }); i >= 0 {
		return rows[i], err
	}
	return nil, err
}

func (s *session) Find(ctx context.Context, text string) (*sqltable.Table, error) {
	schema, bare := sqltable.SplitName(text)
	if sqltable.IsOwn(strings.ToLower(bare)) {
		return nil, sqltable.Reserved(text)
	}
	name, problem := s.locate(schema, bare)
	if problem != nil {
		return nil, problem
	}
	found, err := s.lookUp(ctx, name)
	if err != nil {
		return nil, s.explain(ctx, "look at the table "+text, err)
	}
	isTable := found == nil || found[0] == "BASE TABLE" || found[0] == "SYSTEM VERSIONED"
	name = s.side.folded(name)
	r := s.side.relation(name, !isTable)
	if refusal := s.env.Admit(r.Object); refusal != nil {
		return nil, refusal.At("table")
	} else if !isTable {
		return nil, fault.New(fault.SinkFailed, "%s is a view, or something else that is not a table", text).At("table").Suggest("Name a table.")
	}
	table := &sqltable.Table{Name: r.Name, SQL: s.side.local(name).sql(), Exists: found != nil, Syntax: syntax}
	if s.targets[table.SQL] == nil {
		s.targets[table.SQL] = &target{name: name, shown: table.Name, sql: table.SQL}
	}
	return table, nil
}

func (s *session) Describe(ctx context.Context, name string) (*sqltable.Table, error) {
	table, err := s.describe(ctx, name)
	if err == nil && table.Exists && s.run.Read.Resumes() {
		err = s.identify(ctx, table)
	}
	return table, s.explain(ctx, "look at the table "+name, err)
}

func (s *session) describe(ctx context.Context, name string) (*sqltable.Table, error) {
	table, err := s.Find(ctx, name)
	if err != nil || !table.Exists {
		return table, err
	}
	t := s.targets[table.SQL]
	if t.definition, err = s.side.define(ctx, t.name, table.SQL); err != nil {
		return nil, err
	}
	if !t.definition.transactional() {
		return nil, fault.New(fault.SinkFailed, "the engine of %s, %s, has no transactions, so a failed run would leave rows in it", table.Name, t.definition.engine).
			At("table").Suggest("As its owner, run: ALTER TABLE %s ENGINE = InnoDB;", table.SQL)
	}
	if err := s.findLinks(ctx, t, t.name.schema); err != nil {
		return nil, err
	}
	t.fill(table)
	table.ID = idOf(table, t.definition.comment)
	return table, nil
}

// fill gives a table the target's columns.
func (t *target) fill(table *sqltable.Table) {
	table.Exists, table.Key, table.Columns = true, t.definition.primary, nil
	for _, c := range t.definition.columns {
		c.kind.fixed = c.kind.fixed || slices.ContainsFunc(t.links, func(l link) bool {
			return (l.child == t.name && slices.Contains(l.columns, c.name)) || (l.parent == t.name && slices.Contains(l.referenced, c.name))
		})
		table.Columns = append(table.Columns, sqltable.Column{Name: c.name, Type: c.kind, Default: c.fallback, Generated: c.generated})
	}
}

func (s *session) HasRows(ctx context.Context, table *sqltable.Table) (bool, error) {
	found, err := s.side.row(ctx, "SELECT 1 FROM "+table.SQL+" LIMIT 1")
	return found != nil, s.explain(ctx, "see whether "+table.Name+" has rows", err)
}

func (s *session) Count(ctx context.Context, table *sqltable.Table) (rows int64, err error) {
	var counted row
	if err = s.redo(ctx); err == nil {
		counted, err = pick(s.targets[table.SQL].touched, s.main, s.side).row(ctx, "SELECT count(*) FROM "+table.SQL)
	}
	if err != nil {
		return 0, s.explain(ctx, "count the rows of "+table.Name, err)
	}
	return strconv.ParseInt(counted[0], 10, 64)
}

// Clear deletes, since TRUNCATE would commit.
func (s *session) Clear(ctx context.Context, table *sqltable.Table) error {
	t := s.targets[table.SQL]
	t.stream, t.cleared = table.Stream, true
	err := s.findLinks(ctx, t, "")
	if err == nil {
		// Without checks nothing cascades, even to a table that the user cannot see. But a trigger's writes need them.
		t.suspectAll()
		err = s.checkLinks(ctx, t, !slices.ContainsFunc(t.links, func(l link) bool { return l.parent == t.name }) && s.triggered(ctx, t))
	}
	if err == nil {
		err = s.do(ctx, t, "DELETE FROM "+t.sql)
	}
	return s.explain(ctx, "overwrite "+table.Name, err)
}

func (s *session) MarkAll(ctx context.Context, table *sqltable.Table, place int, value *record.Column) error {
	t, name := s.targets[table.SQL], table.Quoted(place)
	return s.explain(ctx, "mark the rows of "+table.Name+" as deleted", s.do(ctx, t, "UPDATE "+t.sql+" SET "+name+" = "+string(appendLiteral(nil, value, 0))+" WHERE "+name+" IS NULL"))
}

func (s *session) Commit(ctx context.Context) error {
	err := s.redo(ctx)
	if err == nil {
		err = s.cascade(ctx)
	}
	if err == nil {
		err = s.findOrphans(ctx, nil)
	}
	if err != nil {
		return s.explain(ctx, "finish writing", err)
	}
	// An interrupt could make a commit that happened look like one that failed.
	s.keepTables = true
	patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
	defer cancel()
	outcomes, err := s.main.run(patient, []byte("COMMIT; DO release_all_locks()"), nil)
	if len(outcomes) == 0 && serverError(err) == nil && !s.run.Repeatable() {
		return fault.New(fault.SinkUnsettled, "the connection broke during the commit, so the rows may or may not have been added").
			Suggest("Look at the table, or run verify, before you run again.")
	} else if len(outcomes) == 0 {
		return s.explain(patient, "commit", err)
	}
	s.journal.reset()
	s.keepTables, s.checking = false, ""
	for _, t := range s.targets {
		t.inTransaction = inTransaction{}
	}
	return nil
}

func (s *session) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	s.journal.reset()
	if s.side != s.main {
		s.side.close()
	}
	// With its locks it is still the pipeline's owner. One that has lost them must leave the tables to the winner.
	owner := !s.main.interrupted && s.main.exec(ctx, "ROLLBACK") == nil
	if owner {
		defer s.main.close()
	} else {
		s.main.close()
	}
	if !s.keepTables && (owner || !s.run.Read.Resumes()) {
		s.dropCreated()
	}
	return nil
}

// dropCreated removes the tables that the transaction has made, unless someone has written to them. It does what it can.
func (s *session) dropCreated() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*farewell)
	defer cancel()
	var c *conn
	for _, t := range s.targets {
		if !t.created {
			continue
		} else if c == nil {
			var err error
			if c, err = connect(ctx, s.address); err != nil {
				return
			}
			defer c.close()
		}
		if c.exec(ctx, "LOCK TABLES "+t.sql+" WRITE") == nil {
			if found, err := c.row(ctx, "SELECT 1 FROM "+t.sql+" LIMIT 1"); err == nil && found == nil {
				_ = c.exec(ctx, "DROP TABLE "+t.sql)
			}
		}
	}
}
