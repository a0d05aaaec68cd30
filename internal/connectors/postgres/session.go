package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// session is a run's transaction in the sink.
type session struct {
	*conn
	env     *connector.Env
	warn    func(*fault.Error)
	targets []*target
	// copying is the COPY that is open. It must end before any other statement.
	copying *copyIn
	buffer  []byte
}

// target is what the session knows of a table.
type target struct {
	tableName
	layout
	stage *stage
	// counted holds the positions of the columns with a sequence that were given values.
	counted map[int]bool
}

func openSession(ctx context.Context, address *address, env *connector.Env, warn func(*fault.Error)) (sqltable.Session, error) {
	c, err := connect(ctx, address)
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
	return &session{conn: c, env: env, warn: warn}, nil
}

func (*session) Fold(name string) string { return name }

func (*session) TypeFor(field record.Field) string { return typeFor(field) }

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
			s.targets = append(s.targets, &target{tableName: name, counted: map[int]bool{}})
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
		return s.inCatalog(ctx, func() (err error) {
			t.layout, err = s.layoutOf(ctx, table.SQL)
			return err
		})
	})
	table.Key = t.key
	for _, column := range t.columns {
		table.Columns = append(table.Columns, column.Column)
	}
	return table, err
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

// cascadesQuery finds a foreign key of another table that acts on a deletion from this one or its partitions.
const cascadesQuery = `
WITH own AS (SELECT $1::regclass relid UNION SELECT relid FROM pg_catalog.pg_partition_tree($1::regclass))
SELECT conrelid::regclass, conname FROM pg_catalog.pg_constraint
WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND confrelid IN (TABLE own) AND conrelid NOT IN (TABLE own) LIMIT 1`

// Clear deletes. TRUNCATE would block readers, and show an empty table to those whose snapshot is older.
func (s *session) Clear(ctx context.Context, table *sqltable.Table) error {
	refuse := func(reason string) error {
		return fault.New(fault.SinkFailed, "%s cannot be overwritten: %s", table.Name, reason).At("write").
			Suggest("Set write to upsert, which removes no row, or write to another table.")
	}
	return s.do(ctx, "overwrite "+table.Name, func() error {
		if s.targetOf(table).inherited {
			return refuse("other tables inherit from it, and their rows would go too")
		}
		cascade, err := s.row(ctx, cascadesQuery, table.SQL)
		if err != nil {
			return err
		}
		if cascade != nil {
			return refuse("the foreign key " + cascade[1] + " would delete or change rows of " + cascade[0])
		}
		err = s.exec(ctx, "DELETE FROM "+table.SQL)
		if refusal := serverError(err, stateForeignKey); refusal != nil {
			return refuse(words(refusal))
		}
		return err
	})
}

func (s *session) Load(ctx context.Context, load *sqltable.Load) error {
	t := s.targetOf(load.Table)
	types, needsDefaults := make([]*columnType, len(load.Places)), false
	for i, place := range load.Places {
		column := t.columns[place]
		types[i] = column.kind
		needsDefaults = needsDefaults || (column.Default != "" && len(load.Rows.Columns[i].Absent) > 0)
		if held, _ := column.kind.holds(); column.sequence != "" && held == record.Int && load.Mode != connector.Delete {
			t.counted[place] = true
		}
	}
	var err error
	if load.Mode == connector.Append && !needsDefaults && t.stage == nil {
		err = s.copyRows(ctx, destination{load.Table.Name, t.tableName, sqltable.List(load.Places, ", ", load.Table.Quoted)}, types, load.Rows)
	} else {
		err = s.stageRows(ctx, t, load, types)
	}
	return writing.explain(ctx, "write to "+load.Table.Name, err)
}

func (s *session) Commit(ctx context.Context) error {
	err := s.do(ctx, "finish writing", func() error {
		for _, t := range s.targets {
			if err := s.merge(ctx, t); err != nil {
				return err
			}
		}
		// A sequence is not rolled back, so whatever can still fail goes before it.
		if err := s.exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
			if refused := refusedRow("a deferred constraint", err); refused != nil {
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
		return fault.New(fault.SinkUnreachable, "the connection broke during the commit, so all of the rows or none were written: %v", err).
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
