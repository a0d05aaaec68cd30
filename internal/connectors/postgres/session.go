package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// sinkDatabase is the database, as the sink reaches it.
type sinkDatabase struct {
	address *address
	env     *connector.Env
	// culprits outlasts a session.
	culprits culprits
}

// session is a run's connection to the sink.
type session struct {
	dialect
	*conn
	sinkDatabase
	run     sqltable.Run
	targets []*target
	ends    map[linkEnd]*target
	// provided holds the statements by which the run has made a schema or a type.
	provided map[string]bool
	// copying is the COPY that is open. It must end before any other statement.
	copying *copyIn
	buffer  []byte
	// inquiry is set while the rows that a commit was refused for are being sought.
	inquiry *inquiry
}

// target is what the session knows of a table.
type target struct {
	tableName
	// title is the user's name for it.
	title string
	// stream is the first that reached it.
	stream string
	layout
	// shape changes with its columns and constraints.
	shape string
	// promptKey says that it has a primary key that cannot be deferred, and defers that it has an index that can.
	promptKey, defers bool
	// diverts says that a row may get past that key: by a child table, a rule, or a trigger before each insert.
	diverts bool
	// links are its foreign keys, once linked says that they were looked up.
	links  []link
	linked bool
	stage  *stage
	spare  spare
	// crowded says that rows which seemed new were not.
	crowded bool
	// clearing says that its old rows are still to be deleted.
	clearing bool
	// counted holds the positions of the columns with a sequence that were given values.
	counted map[int]bool
}

func (d sinkDatabase) newSession(c *conn, run sqltable.Run) *session {
	return &session{conn: c, sinkDatabase: d, run: run, ends: map[linkEnd]*target{}, provided: map[string]bool{}}
}

func (d sinkDatabase) Place() string {
	if d.address == nil {
		return ""
	}
	return "postgres://" + d.address.parameters["host"] + ":" + d.address.parameters["port"] + "/" + cmp.Or(d.address.parameters["dbname"], d.address.parameters["user"])
}

func (d sinkDatabase) Open(ctx context.Context, run sqltable.Run) (sqltable.Live, error) {
	c, err := writing.connect(ctx, d.address)
	if err != nil {
		return nil, err
	}
	s := d.newSession(c, run)
	if err = s.start(ctx); err == nil && !run.Read.Resumes() {
		err = s.own(ctx)
	}
	if err != nil {
		c.close()
		return nil, writing.explain(ctx, "start writing", err)
	}
	return s, nil
}

func (s *session) start(ctx context.Context) error {
	// Each statement must see what the run that held the table before has committed.
	if err := s.begin(ctx, "ISOLATION LEVEL READ COMMITTED"); err != nil {
		return err
	}
	// Compiling a merge takes longer than it saves, and so does a large sample of a stage.
	script := `SET LOCAL jit = off; SET LOCAL default_statistics_target = 10;
		SELECT pg_catalog.set_config('synchronous_commit', 'local', true) WHERE pg_catalog.current_setting('synchronous_commit') = 'off'`
	if s.run.Tolerant && !s.emptying() {
		// A row can be rejected only while it is in hand.
		script += "; SET CONSTRAINTS ALL IMMEDIATE"
	}
	return s.script(ctx, script)
}

// about explains an error that may show during another stream's call, and names the table's stream in it, if the table is known.
func (*session) about(ctx context.Context, t *target, err error) error {
	if t == nil {
		return err
	}
	err = writing.explain(ctx, "write to "+t.title, err)
	if coded, ok := errors.AsType[*fault.Error](err); ok && coded.Stream == "" {
		coded.Stream = t.stream
	}
	return err
}

func (s *session) targetOf(table *sqltable.Table) *target {
	t := s.targets[slices.IndexFunc(s.targets, func(t *target) bool { return t.sql() == table.SQL })]
	t.stream = cmp.Or(t.stream, table.Stream)
	return t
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
		name, oid, err := s.resolve(ctx, text)
		if err != nil {
			return err
		}
		table.SQL, table.ID, table.Exists = name.sql(), oid, oid != ""
		if !slices.ContainsFunc(s.targets, func(t *target) bool { return t.tableName == name }) {
			s.targets = append(s.targets, &target{tableName: name, title: text, counted: map[int]bool{}})
		}
		return nil
	})
}

// shapeQuery is a quick way to tell that a table need not be described again. Any change to a row of the catalog gives it another ctid or xmin.
const shapeQuery = `
SELECT $1::regclass::oid, pg_catalog.concat(
	ARRAY(SELECT pg_catalog.concat(ctid, xmin) FROM pg_catalog.pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum),
	ARRAY(SELECT oid FROM pg_catalog.pg_attrdef WHERE adrelid = $1::regclass ORDER BY 1),
	ARRAY(SELECT oid FROM pg_catalog.pg_trigger WHERE tgrelid = $1::regclass ORDER BY 1),
	ARRAY(SELECT indexrelid FROM pg_catalog.pg_index WHERE indrelid = $1::regclass ORDER BY 1)),
	EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = $1::regclass AND indisprimary AND indimmediate),
	EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = $1::regclass AND NOT indimmediate),
	(SELECT relhassubclass OR relhasrules FROM pg_catalog.pg_class WHERE oid = $1::regclass)
		OR EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = $1::regclass AND tgtype & 7 = 7)`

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
		now, err := s.row(ctx, shapeQuery, table.SQL)
		if err != nil {
			return err
		}
		if table.ID, t.promptKey, t.defers, t.diverts = now[0], now.bool(2), now.bool(3), now.bool(4); t.shape == now[0]+now[1] {
			return nil
		}
		t.shape, t.linked, t.links = now[0]+now[1], false, nil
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

func (s *session) Count(ctx context.Context, table *sqltable.Table) (rows int64, err error) {
	err = s.do(ctx, "count the rows of "+table.Name, func() error {
		found, err := s.row(ctx, "SELECT count(*) FROM "+table.SQL)
		if err == nil {
			rows = int64(found.int(0))
		}
		return err
	})
	return rows, err
}

func (s *session) Close() error {
	if s.copying != nil {
		s.copying.abort()
		s.copying = nil
	}
	s.close()
	return nil
}
