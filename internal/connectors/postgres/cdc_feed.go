package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// feed gathers one table's changes into batches.
type feed struct {
	*capturedTable
	// defined is the table as the log last described it, and rows the reading of that, once a change has needed one.
	defined *pglogrepl.RelationMessage
	rows    *rowReader
	batch   *record.Batch
	bytes   int
	// emitted is the last batch's schema, and ahead says that there has been one since the last checkpoint.
	emitted *record.Schema
	ahead   bool
	lane    *lane
}

// lane is shared by the feeds of one target, whose changes must stay in order. Only the last to have had one holds a batch.
type lane struct{ last *feed }

func newFeeds(tables []*capturedTable) map[uint32]*feed {
	feeds, lanes := map[uint32]*feed{}, map[string]*lane{}
	for _, t := range tables {
		if target := t.needs.Target; target == "" || lanes[target] == nil {
			lanes[target] = &lane{}
		}
		feeds[t.ID] = &feed{capturedTable: t, lane: lanes[t.needs.Target]}
	}
	return feeds
}

// define keeps a table's description, which comes before its first change and after it has been altered.
func (f *follower) define(message []byte) error {
	defined := &pglogrepl.RelationMessage{}
	if defined.Decode(message[1:]) != nil {
		return malformedLog()
	}
	if t := f.feeds[defined.RelationID]; t != nil {
		t.defined, t.rows = defined, nil
	}
	return nil
}

// feedFor returns the table's feed, ready for a row, or nil if its position covers the open transaction or it is not read.
func (f *follower) feedFor(ctx context.Context, table uint32) (*feed, error) {
	t := f.feeds[table]
	if t == nil || f.commit < t.at.LSN {
		return nil, nil
	}
	if last := t.lane.last; last != t {
		if t.lane.last = t; last != nil {
			if err := f.emit(last); err != nil {
				return nil, err
			}
		}
	}
	if t.rows == nil {
		var err error
		if t.rows, err = f.readerFor(ctx, t); err != nil {
			return nil, sqltable.OfStream(t.Name, err)
		}
		if t.batch != nil && !t.batch.Schema.Equal(t.rows.schema) {
			if err := f.emit(t); err != nil {
				return nil, err
			}
		}
	}
	if t.batch == nil {
		t.batch = t.newBatch(t.rows.schema)
	}
	if f.since.IsZero() {
		f.since = time.Now()
	}
	return t, nil
}

// readerFor goes by the columns that the table had at this place in the log.
func (f *follower) readerFor(ctx context.Context, t *feed) (*rowReader, error) {
	if t.defined == nil {
		return nil, malformedLog()
	}
	types, err := f.conn.typesOf(ctx, t.defined.Columns)
	if err != nil {
		return nil, err
	}
	var fields []record.Field
	var identity []string
	for i, column := range t.defined.Columns {
		if fields = append(fields, types[i].field(column.Name)); column.Flags != 0 {
			identity = append(identity, column.Name)
		}
	}
	r := &rowReader{types: types, full: t.defined.ReplicaIdentity == 'f'}
	// The key's columns may have had other names then.
	if keys := [][]string{t.schema.Key, identity}; r.full {
		r.schema, err = keyedSchema(fields, keys[0])
	} else {
		r.schema, err = keyedSchema(fields, keys...)
	}
	if err != nil {
		return nil, err
	}
	needs := t.needs
	if r.schema.Equal(t.schema) {
		r.schema = t.schema
	} else if needs, err = f.needsOf(t.capturedTable, r.schema); err != nil {
		return nil, err
	}
	// The description is of a partitioned table's own replica identity, while each row comes by its partition's.
	if t.kind == kindPartitioned {
		r.full, identity = !slices.ContainsFunc(t.parts, func(part storage) bool { return !part.Full }), r.schema.Names()
	}
	for _, column := range needs.Key {
		if !slices.Contains(identity, column) {
			return nil, notInLog(column)
		}
		r.key = append(r.key, r.schema.Index(column))
	}
	if t.loose(needs.Key) && len(r.schema.Key) > 0 {
		r.arrivals = newArrivals(r.schema, r.key)
	}
	for _, column := range needs.Whole {
		if i := r.schema.Index(column); i >= 0 {
			r.whole = append(r.whole, i)
		}
	}
	return r, nil
}

func (c *conn) typesOf(ctx context.Context, columns []*pglogrepl.RelationMessageColumn) ([]*columnType, error) {
	types := make([]*columnType, len(columns))
	for i, column := range columns {
		types[i] = c.types[typeID{column.DataType, int(column.TypeModifier)}]
	}
	if !slices.Contains(types, nil) {
		return types, nil
	}
	if err := c.begin(ctx, "READ ONLY"); err != nil {
		return nil, err
	}
	err := c.inCatalog(ctx, func() (err error) {
		for i, column := range columns {
			types[i], err = c.typeOf(ctx, typeID{column.DataType, int(column.TypeModifier)})
			if _, dropped := errors.AsType[*fault.Error](err); dropped {
				types[i] = builtIn("text", pgtype.TextOID)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return types, c.script(ctx, "COMMIT")
}

func (t *feed) newBatch(schema *record.Schema) *record.Batch {
	batch := record.NewBatch(t.Name, schema, 0)
	batch.Origin.Object, batch.Changes = &t.Object, []record.Change{}
	return batch
}

// row takes an Insert, Update or Delete message.
func (f *follower) row(ctx context.Context, message []byte) error {
	const header = 5
	if len(message) <= header {
		return malformedLog()
	}
	t, err := f.feedFor(ctx, binary.BigEndian.Uint32(message[1:]))
	if t == nil {
		return err
	}
	if err := t.rows.read(t.batch, pglogrepl.MessageType(message[0]), message[header:], f.change); err != nil {
		return sqltable.OfStream(t.Name, err)
	}
	return f.grown(t, len(message))
}

func (f *follower) truncate(ctx context.Context, message []byte) error {
	var truncate pglogrepl.TruncateMessage
	if truncate.Decode(message[1:]) != nil {
		return malformedLog()
	}
	for _, table := range truncate.RelationIDs {
		t, err := f.feedFor(ctx, table)
		if t != nil {
			for i := range t.batch.Columns {
				t.batch.Columns[i].AppendAbsent()
			}
			endRow(t.batch, f.change, record.Truncate)
			t.truncated()
			err = f.grown(t, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// grown emits what has become large enough, inside a transaction too.
func (f *follower) grown(t *feed, bytes int) error {
	bytes += 8 * len(t.batch.Columns)
	switch t.bytes, f.gathered = t.bytes+bytes, f.gathered+bytes; {
	case t.bytes >= changeBatchBytes:
		return f.emit(t)
	case f.gathered >= mostGathered:
		return f.emitAll()
	}
	return nil
}

func (f *follower) emit(t *feed) error {
	batch := t.batch
	if batch == nil {
		return nil
	}
	f.gathered -= t.bytes
	t.batch, t.bytes, t.emitted, t.ahead = nil, 0, batch.Schema, true
	return f.out.Emit(batch)
}

func (f *follower) emitAll() error {
	for _, t := range f.wanted {
		if err := f.emit(f.feeds[t.ID]); err != nil {
			return err
		}
	}
	return nil
}

// announce makes the table's present columns known, unless its last batch had them.
func (f *follower) announce(t *feed) error {
	if err := f.emit(t); err != nil || t.emitted.Equal(t.schema) {
		return err
	}
	t.batch = t.newBatch(t.schema)
	return f.emit(t)
}
