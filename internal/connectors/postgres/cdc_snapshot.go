package postgres

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// export is a snapshot that shows exactly the transactions which committed before a place in the log.
// Without a name it stands for the present, and without an lsn its rows are not changes.
type export struct {
	name string
	lsn  pglogrepl.LSN
	// release is called once the snapshot has been imported.
	release func()
}

// start copies tables that are published and have no position, and returns the one that they then have durably.
func (k *capture) start(ctx context.Context, tables []*capturedTable) (pglogrepl.LSN, error) {
	exported, err := k.export(ctx)
	if err != nil {
		return 0, reading.explain(ctx, "create a replication slot", err)
	}
	defer exported.release()
	if err := k.leadUpTo(ctx, tables, exported.lsn); err != nil {
		return 0, err
	}
	if err := k.snapshot(ctx, tables, exported); err != nil {
		return 0, err
	}
	return exported.lsn, k.Sync.Settle()
}

// leadUpTo brings the tables that share a target with fresh ones up to the snapshot, whose rows their older changes would undo.
func (k *capture) leadUpTo(ctx context.Context, fresh []*capturedTable, snapshot pglogrepl.LSN) error {
	lead := *k
	lead.leading, lead.wanted = true, slices.DeleteFunc(slices.Clone(k.wanted), func(t *capturedTable) bool {
		return !t.placed || t.needs.Target == "" || !slices.ContainsFunc(fresh, func(other *capturedTable) bool { return other.needs.Target == t.needs.Target })
	})
	if len(lead.wanted) == 0 {
		return nil
	}
	return lead.stream(ctx, snapshot)
}

// export makes a slot, as only that yields a snapshot: the pipeline's own, or else one that ends with its connection.
func (k *capture) export(ctx context.Context) (export, error) {
	name, own := newSlotName()+"_snapshot", k.needsNewSlot()
	if own {
		if name = k.slot.name; k.slot.exists {
			if _, err := k.conn.query(ctx, `SELECT pg_catalog.pg_drop_replication_slot($1)`, name); err != nil {
				return export{}, err
			}
		}
	}
	pg, err := k.connectToLog(ctx)
	if err != nil {
		return export{}, err
	}
	release := sync.OnceFunc((&conn{pg: pg}).close)
	slow := time.AfterFunc(10*time.Second, func() {
		k.out.Warn(fault.New(fault.SourceBusy, "the snapshot had to wait for transactions that were open in the source's cluster").
			Suggest("If it is still waiting, find them: SELECT pid, xact_start, query FROM pg_stat_activity WHERE backend_xid IS NOT NULL;"))
	})
	defer slow.Stop()
	created, err := pglogrepl.CreateReplicationSlot(ctx, pg, name, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: !own, SnapshotAction: "EXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication})
	var lsn pglogrepl.LSN
	if err == nil {
		lsn, err = pglogrepl.ParseLSN(created.ConsistentPoint)
	}
	if err != nil {
		release()
		return export{}, err
	}
	if own {
		k.slot.exists, k.slot.confirmed = true, lsn
	}
	return export{created.SnapshotName, lsn, release}, nil
}

func (k *capture) snapshot(ctx context.Context, tables []*capturedTable, at export) error {
	if err := k.conn.begin(ctx, "READ ONLY, ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return err
	}
	if at.name != "" {
		if err := k.conn.adopt(ctx, at.name); err != nil {
			return err
		}
		at.release()
	}
	out := &sqltable.Snapshot{Output: k.out}
	if at.lsn != 0 {
		out.Change = &record.Change{Op: record.Snapshot, Position: at.lsn.String(), Time: time.Now().UnixMicro()}
	}
	r := &reader{conn: k.conn, out: out, preview: k.Preview, readers: k.readers, address: k.address}
	for _, t := range tables {
		r.estimate += t.stream().estimate
		if err := k.hold(ctx, t, at); err != nil {
			return t.stream().explain(ctx, err)
		}
	}
	done := connector.Positions{}
	for i, t := range tables {
		if t.filtered {
			k.warn(t, hiddenRows(t.Name))
		}
		out.Schema = t.schema
		rows := stream{Object: t.Object, relation: t.relation}
		rows.query.SQL = "SELECT " + sqltable.List(t.schema.Names(), ", ", sqltable.Quote) + " FROM " + t.name.sql()
		if k.changesOnly && at.lsn != 0 {
			rows.query.SQL, rows.relation = rows.query.SQL+" LIMIT 0", nil
		}
		if err := r.read(ctx, rows); err != nil {
			return err
		}
		if at.name == "" {
			continue
		}
		t.placed, t.at = true, position{positionVersion, k.server.logID, t.ID, k.slot.name, t.Membership, at.lsn, t.shapeAfter(shape{}), ""}
		// Each table is kept as soon as it is done, but those with foreign keys only together, since the sink may have them too.
		if done[t.Name] = t.at.text(); !slices.ContainsFunc(tables[i+1:], func(later *capturedTable) bool { return later.Linked }) {
			if err := k.Sync.Checkpoint(done, false); err != nil {
				return err
			}
			done = connector.Positions{}
		}
	}
	return k.conn.script(ctx, "COMMIT")
}

const rewrittenQuery = `
SELECT FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.oid[]), pg_catalog.unnest($2::pg_catalog.oid[])) AS part (id, file)
WHERE pg_catalog.pg_relation_filenode(part.id) IS DISTINCT FROM part.file`

// hold keeps the table from being rewritten, after which it would look empty to an earlier snapshot. The lock cannot be
// taken before an export: that waits for every open transaction, of which one may be waiting for the lock.
func (k *capture) hold(ctx context.Context, t *capturedTable, at export) error {
	if t.stream().lockable {
		if err := k.conn.exec(ctx, "LOCK TABLE "+t.name.sql()+" IN ACCESS SHARE MODE"); err != nil {
			return err
		}
	}
	if at.name == "" {
		return nil
	}
	ids := sqltable.List(t.parts, ",", func(part storage) string { return oidText(part.ID) })
	files := sqltable.List(t.parts, ",", func(part storage) string { return oidText(part.File) })
	rewritten, err := k.conn.query(ctx, rewrittenQuery, "{"+ids+"}", "{"+files+"}")
	if len(rewritten) > 0 {
		return sqltable.AlteredMeanwhile(t.Name)
	}
	return err
}
