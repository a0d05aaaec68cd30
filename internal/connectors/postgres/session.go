package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// sinkDatabase is the database, as the sink reaches it.
type sinkDatabase struct {
	address *address
	env     *connector.Env
}

// session is a run's transaction in the sink.
type session struct {
	*conn
	env     *connector.Env
	run     sqltable.Run
	targets []*target
	ends    map[linkEnd]*target
	// provided holds the statements by which the run has made a schema or a type.
	provided map[string]bool
	// copying is the COPY that is open. It must end before any other statement.
	copying *copyIn
	buffer  []byte
}

// target is what the session knows of a table.
type target struct {
	tableName
	// title is the user's name for it.
	title string
	layout
	// links are its foreign keys, once linked says that they were looked up.
	links  []link
	linked bool
	stage  *stage
	// clearing says that its old rows are still to be deleted.
	clearing bool
	// counted holds the positions of the columns with a sequence that were given values.
	counted map[int]bool
}

func (d sinkDatabase) newSession(c *conn, run sqltable.Run) *session {
	return &session{conn: c, env: d.env, run: run, ends: map[linkEnd]*target{}, provided: map[string]bool{}}
}

func (d sinkDatabase) Open(ctx context.Context, run sqltable.Run) (sqltable.Session, error) {
	c, err := connect(ctx, d.address)
	if err != nil {
		return nil, writing.explain(ctx, "connect to PostgreSQL", err)
	}
	// Each statement must see what the run that held the table before has committed.
	if err = c.begin(ctx, "ISOLATION LEVEL READ COMMITTED"); err == nil {
		err = c.exec(ctx, `SELECT pg_catalog.set_config('synchronous_commit', 'local', true) WHERE pg_catalog.current_setting('synchronous_commit') = 'off'`)
	}
	if err != nil {
		c.close()
		return nil, writing.explain(ctx, "start writing", err)
	}
	return d.newSession(c, run), nil
}

func (*session) Fold(name string) string { return name }

func (*session) TypeFor(_ *sqltable.Table, field record.Field) string { return typeFor(field) }

func (s *session) targetOf(table *sqltable.Table) *target {
	return s.targets[slices.IndexFunc(s.targets, func(t *target) bool { return t.sql() == table.SQL })]
}

// do ends any COPY, runs work and explains its error. Doing completes "could not".
func (s *session) do(ctx context.Context, doing string, work func() error) error {
	err := s.endCopy()
	if err == nil {
		err = work()
	}
	return writing.explain(ctx, doing, err)
}

func (s *session) Find(ctx context.Context, text string) (*sqltable.Table, error) {
	table := &sqltable.Table{Name: text}
	return table, s.do(ctx, "look at the table "+text, func() error {
		name, exists, err := s.resolve(ctx, text)
		if err != nil {
			return err
		}
		table.SQL, table.Exists = name.sql(), exists
		if !slices.ContainsFunc(s.targets, func(t *target) bool { return t.tableName == name }) {
			s.targets = append(s.targets, &target{tableName: name, title: text, counted: map[int]bool{}})
		}
		return nil
	})
}

func (s *session) Describe(ctx context.Context, text string) (*sqltable.Table, error) {
	table, err := s.Find(ctx, text)
	if err != nil || !table.Exists {
		return table, err
	}
	t := s.targetOf(table)
	err = s.do(ctx, "write to "+text, func() error {
		if err := s.exec(ctx, "LOCK TABLE ONLY "+table.SQL+" IN ROW EXCLUSIVE MODE"); err != nil {
			return err
		}
		if err := s.describe(ctx, t); err != nil {
			return err
		}
		return s.conformStage(ctx, t)
	})
	return t.fill(table), err
}

func (s *session) describe(ctx context.Context, t *target) error {
	if !t.linked {
		t.linked = true
		if err := s.findLinks(ctx, t); err != nil {
			return err
		}
	}
	return s.inCatalog(ctx, func() (err error) {
		t.layout, err = s.layoutOf(ctx, t.sql())
		return err
	})
}

// fill gives a table its columns and key.
func (t *target) fill(table *sqltable.Table) *sqltable.Table {
	table.Key = t.key
	for _, column := range t.columns {
		table.Columns = append(table.Columns, column.Column)
	}
	return table
}

// Claim takes a lock on the name, which needs no privilege and holds up nothing but other runs.
func (s *session) Claim(ctx context.Context, table *sqltable.Table) error {
	return s.do(ctx, "write to "+table.Name+", which another run is writing to", func() error {
		_, err := s.query(ctx, `SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended('penstock ' || $1, 0))`, table.SQL)
		return err
	})
}

func (s *session) HasRows(ctx context.Context, table *sqltable.Table) (bool, error) {
	var rows []row
	err := s.do(ctx, "see whether "+table.Name+" has rows", func() (err error) {
		rows, err = s.query(ctx, "SELECT FROM "+table.SQL+" LIMIT 1")
		return err
	})
	return len(rows) > 0, err
}

func (s *session) Load(ctx context.Context, load *sqltable.Load) error {
	t := s.targetOf(load.Table)
	for _, place := range load.Places {
		if column := t.columns[place]; column.sequence != "" && column.kind.Keeps() == record.Int && load.Mode != connector.Delete {
			t.counted[place] = true
		}
	}
	var err error
	if t.stage != nil || s.needsStage(t, load) {
		err = s.stageRows(ctx, t, load)
	} else {
		err = s.copyRows(ctx, destination{t, t.tableName, sqltable.List(load.Places, ", ", load.Table.Quoted)}, t.typesAt(load.Places), load.Rows)
	}
	return writing.explain(ctx, "write to "+load.Table.Name, err)
}

func (t *target) typesAt(places []int) []*columnType {
	types := make([]*columnType, len(places))
	for i, place := range places {
		types[i] = t.columns[place].kind
	}
	return types
}

// needsStage reports whether COPY cannot put the rows in place now.
func (s *session) needsStage(t *target, load *sqltable.Load) bool {
	for i, place := range load.Places {
		if t.columns[place].Default != "" && len(load.Rows.Columns[i].Absent) > 0 {
			return true
		}
	}
	return load.Mode != connector.Append || s.waits(t)
}

func (s *session) Commit(ctx context.Context) error {
	err := s.do(ctx, "finish writing", func() error {
		if err := s.clear(ctx, s.clearing()...); err != nil {
			return err
		}
		for _, group := range s.mergeOrder() {
			if err := s.merge(ctx, group...); err != nil {
				return err
			}
		}
		// A sequence is not rolled back, so whatever can still fail goes before it.
		if err := s.exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
			if refused := s.refusedRow("a deferred constraint", err); refused != nil {
				return refused
			}
			return err
		}
		return s.advanceSequences(ctx)
	})
	if err != nil {
		return err
	}
	// Once it is sent, giving up on the answer would only make the outcome unknown.
	ctx = context.WithoutCancel(ctx)
	if err = s.exec(ctx, "COMMIT"); err != nil && s.pg.IsClosed() {
		return fault.New(fault.SinkUnsettled, "the connection broke during the commit, so all of the rows or none were written: %v", err).
			Suggest("Look at the table before running again.")
	}
	return writing.explain(ctx, "commit", err)
}

func (s *session) Close() error {
	if s.copying != nil {
		s.copying.abort()
	}
	s.close()
	return nil
}
