package mysql

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// transaction is the one that the follower is in, if it is open.
type transaction struct {
	// grouped says that it lasts until a commit, and is not one statement.
	open, grouped bool
	// gtid is "" if it has none. record adds it to the follower's.
	gtid   string
	record func(*gtids)
	micros int64
	// change is what its rows are marked with, once one has needed it.
	change record.Change
	// touched is the last table to have had a row, and rows counts those. savepoints has that count at each.
	touched    *feed
	rows       int
	savepoints map[string]int
}

// move goes past an event.
func (f *follower) move(event *replication.BinlogEvent) {
	end := uint64(event.Header.LogPos)
	switch e := event.Event.(type) {
	case *replication.RotateEvent:
		f.next = place{Server: f.next.Server, File: string(e.NextLogName), Offset: e.Position}
	case *replication.FormatDescriptionEvent:
		f.next.Born, f.next.Offset = event.Header.Timestamp, max(f.next.Offset, end)
		for _, t := range f.feeds {
			t.rows = nil // after a restart, a table's number may stand for another definition
		}
	case *replication.HeartbeatEvent:
		// It tells how far the server has skipped.
		if e.Filename == f.next.File {
			f.next.Offset = max(f.next.Offset, end, e.Offset)
		}
	default:
		// An offset has 32 bits, and a file does not end within a transaction.
		if end != 0 {
			if end |= f.next.Offset &^ math.MaxUint32; end+math.MaxInt32 < f.next.Offset {
				end += 1 << 32
			}
			f.next.Offset = max(f.next.Offset, end)
		}
	}
}

func (f *follower) take(ctx context.Context, event *replication.BinlogEvent) error {
	switch e := event.Event.(type) {
	case *replication.MariadbGTIDEvent:
		f.begin(event, e.GTID.String(), func(g *gtids) { g.last[e.GTID.DomainID] = e.GTID })
		f.grouped = !e.IsStandalone()
	case *replication.GtidTaggedLogEvent:
		f.beginMySQL(event, &e.GTIDEvent)
	case *replication.GTIDEvent:
		f.beginMySQL(event, e)
	case *replication.PreviousGTIDsEvent:
		// A server begins a file when its GTIDs are turned on.
		if f.had == nil && f.log.end.GTIDs != nil {
			f.had = parseGTIDs("")
		}
		if f.had != nil {
			f.had.add(e.GTIDSets)
		}
	case *replication.TransactionPayloadEvent:
		for _, inner := range e.Events {
			if err := f.take(ctx, inner); err != nil {
				return err
			}
		}
	case *replication.TableMapEvent:
		f.open, f.grouped, f.stirred = true, true, f.stirred || !sqltable.IsOwn(string(e.Table))
	case *replication.RowsEvent:
		return f.takeRows(ctx, e, len(event.RawData))
	case *replication.QueryEvent:
		return f.takeStatement(ctx, e, event.Header.Flags&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0)
	case *replication.XIDEvent:
		f.commit()
	default:
		return f.takeOther(event)
	}
	return nil
}

func (f *follower) takeOther(event *replication.BinlogEvent) error {
	const ignorable = 0x80
	switch kind := event.Header.EventType; kind {
	case replication.XA_PREPARE_LOG_EVENT:
		if onePhase := event.RawData[replication.EventHeaderSize] != 0; !onePhase && f.touched != nil {
			return f.missing(f.touched, "an XA transaction has prepared changes to it, and the log tells only later whether they stand")
		}
		f.commit()
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		// The statement follows its database's name, at the end of the event.
		return f.takeLoad(string(event.RawData))
	case replication.INCIDENT_EVENT:
		return unreadableLog("the server says at " + f.next.String() + " that it has failed to log some changes")
	case replication.FORMAT_DESCRIPTION_EVENT, replication.ROTATE_EVENT, replication.STOP_EVENT, replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2,
		replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT, replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT,
		replication.DELETE_FILE_EVENT, replication.ROWS_QUERY_EVENT, replication.IGNORABLE_EVENT, replication.VIEW_CHANGE_EVENT, replication.TRANSACTION_CONTEXT_EVENT,
		replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
	default:
		if event.Header.Flags&ignorable == 0 {
			return unreadableLog(fmt.Sprintf("the event before %s is of the type %d, which is not known and may hold changes", f.next, kind))
		}
	}
	return nil
}

func (f *follower) begin(event *replication.BinlogEvent, gtid string, record func(*gtids)) {
	f.transaction = transaction{open: true, gtid: gtid, record: record, micros: int64(event.Header.Timestamp) * 1e6}
}

func (f *follower) beginMySQL(event *replication.BinlogEvent, e *replication.GTIDEvent) {
	if source, err := uuid.FromBytes(e.SID); err == nil && e.GNO > 0 {
		gtid := fmt.Sprintf("%s:%s%d", source, pick(e.Tag.String() == "", "", e.Tag.String()+":"), e.GNO)
		f.begin(event, gtid, func(g *gtids) { g.listed.AddGTIDWithTag(source, e.Tag, e.GNO) })
	} else {
		f.had = nil
		f.begin(event, "", nil)
	}
	f.micros = cmp.Or(int64(e.OriginalCommitTimestamp), f.micros)
}

func (f *follower) commit() {
	if f.had != nil && f.record != nil {
		f.record(f.had)
	}
	f.transaction = transaction{}
}

// feedFor returns the table's feed, or nil if it is not read or its position covers the open transaction.
func (f *follower) feedFor(name tableName) *feed {
	t := f.named[f.conn.folded(name)]
	if t == nil || t.at.Dropped || f.reached.compare(t.at.place) < 0 {
		return nil
	}
	if f.change.Position == "" {
		f.change = record.Change{Position: f.reached.spell(f.gtid), Time: f.micros}
	}
	return t
}

func (f *follower) takeRows(ctx context.Context, e *replication.RowsEvent, size int) (err error) {
	t := f.feedFor(tableName{string(e.Table.Schema), string(e.Table.Table)})
	if t == nil {
		return nil
	}
	if t.rows == nil || t.rows.table != e.TableID {
		if t.rows, err = f.readerFor(ctx, t, e.Table); err != nil {
			return sqltable.OfStream(t.Name, err)
		}
		t.counted = append(t.counted, t.rows.cells()...)
	}
	if f.wire.bodies[e]() != nil {
		return f.missing(t, "its rows there are of a form that is not known")
	}
	defer func() { e.Rows = nil }() // a compressed transaction holds on to all its events
	if err := f.Ready(t.Feed, t.rows.schema); err != nil {
		return err
	}
	f.touched, f.rows = t, f.rows+1
	if err := t.rows.read(ctx, t.Batch, e, f.change); err != nil {
		return sqltable.OfStream(t.Name, err)
	}
	return f.Grown(t.Feed, size)
}

// missing ends a stream at the open transaction.
func (f *follower) missing(t *feed, cause string) error {
	return sqltable.OfStream(t.Name, fault.New(fault.SourceGap, "the changes to %s at %s cannot be read from the log: %s", t.Name, f.reached, cause))
}
