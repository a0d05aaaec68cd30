package mysql

import (
	"context"
	"math"
	"slices"
	"time"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// start copies tables that have no position, and returns the place that they then have durably.
func (k *capture) start(ctx context.Context, fresh []*capturedTable) (at place, err error) {
	if at, err = pick(k.conn.maria, k.beginUnlocked, k.beginLocked)(ctx, fresh); err != nil {
		return at, err
	} else if at.Offset > math.MaxUint32 {
		return at, fault.New(fault.SourceBusy, "the log's file is too long to be read from its end, until the server begins the next")
	}
	for _, t := range fresh {
		now := t.table.stream()
		if err := k.hold(ctx, k.conn, now); err != nil {
			return at, err
		} else if !now.schema.Equal(t.schema) {
			return at, sqltable.AlteredMeanwhile(t.Name)
		}
	}
	if at.Born, err = k.log.born(ctx, at.File); err != nil {
		return at, err
	}
	// The older changes of tables that share a target with fresh ones would undo the snapshot's rows.
	sharing := k.where(func(t *capturedTable) bool {
		return t.placed && t.needs.Target != "" && slices.ContainsFunc(fresh, func(other *capturedTable) bool { return other.needs.Target == t.needs.Target })
	})
	if len(sharing) > 0 {
		if err := k.newFollower(sharing, at).lead(ctx); err != nil {
			return at, err
		}
	}
	if err := k.snapshot(ctx, fresh, at); err != nil {
		return at, err
	}
	if err := k.conn.exec(ctx, "COMMIT"); err != nil || k.Sync == nil {
		return at, err
	}
	return at, k.Sync.Settle()
}

// beginUnlocked takes a snapshot on MariaDB, which knows the place in its log that goes with one.
func (k *capture) beginUnlocked(ctx context.Context, _ []*capturedTable) (place, error) {
	// The rows of a prepared transaction are in the log before that place, and in no snapshot.
	unprepared := func() error {
		prepared, err := k.conn.query(ctx, "XA RECOVER")
		if len(prepared) > 0 {
			return fault.New(fault.SourceBusy, "a snapshot cannot begin while an XA transaction is prepared").Suggest("XA RECOVER lists them. Commit them or roll them back.")
		}
		return err
	}
	if err := unprepared(); err != nil {
		return place{}, err
	}
	if err := k.begin(ctx, k.conn); err != nil {
		return place{}, err
	}
	if err := unprepared(); err != nil {
		return place{}, err
	}
	return k.log.snapshotPlace(ctx)
}

// beginLocked takes one on MySQL, while another connection keeps the tables still. Their writers wait for as long as
// that waits for its lock, so it soon gives up.
func (k *capture) beginLocked(ctx context.Context, fresh []*capturedTable) (place, error) {
	const attempts, pause = 5, time.Second
	locker, err := connect(ctx, k.address)
	if err != nil {
		return place{}, err
	}
	defer locker.close()
	lock := "LOCK TABLES " + sqltable.List(fresh, ", ", func(t *capturedTable) string { return t.table.name.sql() + " READ" })
	// A dry run's rows are not kept, so it holds up no one.
	for attempt := 1; k.Sync != nil; attempt++ {
		err := locker.exec(ctx, "SET lock_wait_timeout = 1", lock)
		switch {
		case err == nil:
			return k.beginAtEnd(ctx)
		case denied(err):
			return place{}, k.conn.cannotLock(fresh[0].table.name)
		case serverError(err, my.ER_LOCK_WAIT_TIMEOUT) == nil:
			return place{}, err
		case attempt == attempts:
			return place{}, fault.New(fault.SourceBusy, "a snapshot cannot begin while a transaction that has written to its tables is open").
				Suggest("Find it with: SELECT trx_mysql_thread_id, trx_started FROM information_schema.innodb_trx;")
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return k.beginAtEnd(ctx)
}

func (k *capture) beginAtEnd(ctx context.Context) (place, error) {
	if err := k.begin(ctx, k.conn); err != nil {
		return place{}, err
	}
	now, err := k.conn.describeLog(ctx)
	if err != nil {
		return place{}, err
	}
	return now.end, nil
}

func (k *capture) snapshot(ctx context.Context, tables []*capturedTable, at place) error {
	out := &sqltable.Snapshot{Output: k.out, Change: &record.Change{Op: record.Snapshot, Position: at.spell(""), Time: time.Now().UnixMicro()}}
	r := &reader{conn: k.conn, out: out, preview: k.Preview}
	for _, t := range tables {
		r.estimate += max(t.table.rows, 0)
	}
	done := connector.Positions{}
	for i, t := range tables {
		out.Schema = t.schema
		if err := r.read(ctx, t.stream); err != nil {
			return err
		}
		t.placed, t.at = true, position{Version: positionVersion, place: at, Table: t.digest}
		t.reshape()
		// Each table is kept as soon as it is done, but those with foreign keys only together, since the sink may have them too.
		if done[t.Name] = t.at.text(); k.Sync != nil && !slices.ContainsFunc(tables[i+1:], k.linked) {
			if err := k.Sync.Checkpoint(done, false); err != nil {
				return err
			}
			done = connector.Positions{}
		}
	}
	return nil
}

func (k *capture) linked(t *capturedTable) bool {
	return len(t.definition.foreign) > 0 || slices.ContainsFunc(k.tables, func(child *capturedTable) bool {
		return slices.ContainsFunc(child.definition.foreign, func(l link) bool { return l.parent == t.table.name })
	})
}
