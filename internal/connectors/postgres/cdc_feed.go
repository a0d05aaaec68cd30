package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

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
	*sqltable.Feed
}

func (k *capture) newFollower() *follower {
	f := &follower{capture: k, Gatherer: sqltable.NewGatherer(k.out), feeds: map[uint32]*feed{}}
	for _, t := range k.wanted {
		f.feeds[t.ID] = &feed{capturedTable: t, Feed: f.Add(&t.Object, t.needs)}
	}
	return f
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
	if t.rows == nil {
		var err error
		if t.rows, err = f.readerFor(ctx, t); err != nil {
			return nil, sqltable.OfStream(t.Name, err)
		}
	}
	if err := f.Ready(t.Feed, t.rows.schema); err != nil {
		return nil, err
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
		r.schema, err = sqltable.KeyedSchema(fields, keys[0])
	} else {
		r.schema, err = sqltable.KeyedSchema(fields, keys...)
	}
	if err != nil {
		return nil, err
	}
	needs := t.needs
	if r.schema.Equal(t.schema) {
		r.schema = t.schema
	} else if needs, err = sqltable.NeedsOf(f.ReadRequest, &t.Object, r.schema); err != nil {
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
	if err := t.rows.read(t.Batch, pglogrepl.MessageType(message[0]), message[header:], f.change); err != nil {
		return sqltable.OfStream(t.Name, err)
	}
	return f.Grown(t.Feed, len(message))
}

func (f *follower) truncate(ctx context.Context, message []byte) error {
	var truncate pglogrepl.TruncateMessage
	if truncate.Decode(message[1:]) != nil {
		return malformedLog()
	}
	for _, table := range truncate.RelationIDs {
		t, err := f.feedFor(ctx, table)
		if t != nil {
			t.truncated()
			err = f.Truncate(t.Feed, f.change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
