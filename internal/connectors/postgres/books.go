package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// Each transaction of a run holds a shared advisory lock on the pipeline's name. That is how
// a later run finds its connection, and that run's exclusive lock is what keeps the epoch still during a transaction.
const ownerLock = `pg_catalog.hashtextextended('penstock run ' || $1, 0)`

// evictQuery follows pg_locks in splitting the key into two halves.
const evictQuery = `
SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_locks
WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = ` + ownerLock + `
	AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()) AND pid <> pg_catalog.pg_backend_pid()`

func (s *session) ledgerName(ctx context.Context) (name tableName, exists bool, err error) {
	found, err := s.row(ctx, resolveQuery, sqltable.LedgerName, s.run.LedgerSchema())
	if err != nil {
		return name, false, err
	}
	return tableName{found[0], sqltable.LedgerName}, found[2] != "", nil
}

func (s *session) FindLedger(ctx context.Context) (table string, err error) {
	err = s.do(ctx, "look for the table "+sqltable.LedgerName, func() error {
		name, exists, err := s.ledgerName(ctx)
		if exists {
			table = name.sql()
		}
		return err
	})
	return table, err
}

func (s *session) QueryLedger(ctx context.Context, sql string, arguments ...string) (found [][]string, err error) {
	err = s.do(ctx, "keep positions in "+sqltable.LedgerName, func() error {
		rows, err := s.query(ctx, sql, arguments...)
		for _, r := range rows {
			found = append(found, r)
		}
		return err
	})
	return found, err
}

func (s *session) Seize(ctx context.Context) error {
	if err := s.do(ctx, "take over from an earlier run", func() error { return s.evict(ctx) }); err != nil {
		return err
	}
	return s.do(ctx, "create the table "+sqltable.LedgerName, func() error { return s.provideLedger(ctx) })
}

func (s *session) evict(ctx context.Context) error {
	const patience, pause = 15 * time.Second, 10 * time.Millisecond
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(pause) {
		if free, err := s.row(ctx, "SELECT pg_catalog.pg_try_advisory_xact_lock("+ownerLock+")", s.run.Owner()); err != nil || free.bool(0) {
			return err
		}
		if _, err := s.query(ctx, evictQuery, s.run.Owner()); serverError(err, statePrivilege) != nil {
			return fault.New(fault.SinkConflict, "an earlier run of the pipeline is in a transaction as another user, so this one cannot end it").
				Suggest("Stop that run, or connect as the same user.")
		} else if err != nil {
			return err
		}
	}
	return fault.New(fault.SinkConflict, "the connection of an earlier run of the pipeline did not end within %s", patience)
}

func (s *session) provideLedger(ctx context.Context) error {
	if _, exists, err := s.ledgerName(ctx); err != nil || exists {
		return err
	}
	// Other pipelines may be about to make it too.
	if err := s.Claim(ctx, &sqltable.Table{Name: sqltable.LedgerName, SQL: sqltable.LedgerName}); err != nil {
		return err
	}
	name, exists, err := s.ledgerName(ctx)
	if err != nil || exists {
		return err
	}
	if name.schema == "" {
		return fault.New(fault.SinkFailed, "there is no default schema to create %s in", name.table).At("table").Suggest("Write it as schema.table.")
	}
	ddl, err := s.provideSchema(ctx, nil, name.schema)
	if err != nil {
		return err
	}
	if ddl != nil && s.run.Streams != nil && !slices.ContainsFunc(s.run.Streams, s.admitsStream) {
		return fault.New(fault.SinkDenied, "the connection offers no table of the schema %s for these streams", name.schema).At("table")
	}
	return s.exec(ctx, append(ddl, "CREATE TABLE "+name.sql()+sqltable.LedgerColumns)...)
}

func (s *session) admitsStream(stream string) bool {
	name := parseTableName(sinkDatabase{}.TableFor(s.run.Table, stream, false))
	return s.admit(name, name, false, true) == nil
}

func (s *session) Begin(ctx context.Context) error {
	return s.do(ctx, "start writing", func() error {
		if err := s.start(ctx); err != nil {
			return err
		}
		return s.tag(ctx)
	})
}

func (s *session) tag(ctx context.Context) error {
	_, err := s.query(ctx, "SELECT pg_catalog.pg_advisory_xact_lock_shared("+ownerLock+")", s.run.Owner())
	return err
}

// own lets a run that keeps no positions be found too, and ends the one that it takes over from.
func (s *session) own(ctx context.Context) error {
	if s.run.TakesOver {
		return s.evict(ctx)
	}
	return s.tag(ctx)
}

// Identify is never needed, since every table has an oid.
func (*session) Identify(_ context.Context, table *sqltable.Table) (string, error) {
	return table.ID, nil
}
