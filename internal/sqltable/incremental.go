package sqltable

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Poll calls read with each stream that is wanted, and leaves no transaction open.
type Poll func(ctx context.Context, read func(context.Context, *CursorStream) error) error

// incremental is what lasts from one poll to the next.
type incremental struct {
	*Selection
	sync      *connector.Sync
	out       connector.Output
	positions connector.Positions
	// begun holds the streams that have had a batch, and warned the topics that have come up for each.
	begun  map[string]bool
	warned map[[2]string]bool
	// moved says that this poll has had a checkpoint.
	moved bool
}

// PollEvery makes a source a Poller.
func (s *Selection) PollEvery() time.Duration { return s.cursor.poll }

// ReadIncrementally sends each version of a row that the request's positions do not cover.
func (s *Selection) ReadIncrementally(ctx context.Context, request connector.ReadRequest, out connector.Output, poll Poll) error {
	r := &incremental{Selection: s, sync: request.Sync, out: out, positions: maps.Clone(request.From), begun: map[string]bool{}, warned: map[[2]string]bool{}}
	read := func(ctx context.Context, stream *CursorStream) error {
		return OfStream(stream.Name, r.readStream(ctx, stream))
	}
	for {
		r.moved = false
		err := s.Timed(ctx, func(ctx context.Context) error { return poll(ctx, read) })
		if err == nil && r.sync != nil && (r.moved || r.sync.Follow) {
			err = r.sync.Checkpoint(connector.Positions{}, true)
		}
		if err != nil || r.sync == nil || !r.sync.Follow {
			return err
		}
		select {
		case <-time.After(s.cursor.poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *incremental) readStream(ctx context.Context, stream *CursorStream) error {
	q, problem := r.queryOf(stream)
	if problem != nil {
		return problem
	}
	start := position{Version: positionVersion, Kind: positionKind, Source: digest(stream.Identity), Cursor: q.columns, Hashed: stream.Schema.Names()}
	// Nothing can tie with a key, and the last row's updates are no more wanted than the others'.
	if len(r.cursor.columns) == 1 && slices.Equal(stream.Schema.Key, r.cursor.columns) {
		start.Hashed = stream.Schema.Key
	}
	for _, field := range stream.Schema.Fields {
		start.Columns = append(start.Columns, typedColumn{field.Name, field.Native.Name})
	}
	from, err := start.resume(stream.Name, r.positions[stream.Name])
	if err != nil {
		return err
	}
	if err := q.refuseMixed(ctx); err != nil {
		return err
	}
	next := from
	next.Hashed, next.Columns = start.Hashed, start.Columns
	if next.Stale, err = staleColumns(ctx, q, from, next.Columns); err != nil {
		return err
	}
	if len(next.Stale) > 0 {
		r.warn(stream, "stale", fault.New(fault.SourceStale, "%s needs a resync: %s changed in rows that were already copied", stream.Name, List(next.Stale, ", ", fault.Quote)).
			Suggest("Adding a column with a default, renaming one or changing its type moves no cursor. Run with resync to copy the stream again."))
	}
	if len(from.Seen)+len(from.Ahead) > 0 && slices.ContainsFunc(from.Hashed, func(name string) bool { return stream.Schema.Index(name) < 0 }) {
		r.warn(stream, "dropped", fault.New(fault.SourceCursor, "%s has lost a column, so its last %d rows cannot be recognised and are sent again", stream.Name, (len(from.Seen)+len(from.Ahead))/hashBytes).
			Suggest("An upsert absorbs them. If the sink appends, run with resync."))
	}
	return newPass(r, q, from, next).run(ctx)
}

// staleColumns adds those that have changed their type since the position, or are new and have a value in an old row.
func staleColumns(ctx context.Context, q *cursorQuery, from position, columns []typedColumn) ([]string, error) {
	if from.Top == nil && len(from.Seen)+len(from.Ahead) == 0 {
		return nil, nil
	}
	old := q.where("@ IS NULL")
	if from.Top != nil {
		old = q.where("(@ IS NULL OR @ <= ?)", *from.Top)
	}
	var stale []string
	for _, column := range columns {
		if !slices.Contains(from.Stale, column.Name) {
			if slices.Contains(from.Columns, column) {
				continue
			}
			if filled, err := q.count(ctx, old.and("q."+q.Quote(column.Name)+" IS NOT NULL"), 1); err != nil {
				return nil, err
			} else if filled == 0 {
				continue
			}
		}
		stale = append(stale, column.Name)
	}
	return stale, nil
}

// warn speaks once of a topic, however often a follower polls.
func (r *incremental) warn(stream *CursorStream, topic string, warning *fault.Error) {
	if key := [2]string{stream.Name, topic}; !r.warned[key] {
		r.warned[key], warning.Stream = true, stream.Name
		r.out.Warn(warning)
	}
}

func (r *incremental) checkpoint(stream string, at connector.Position) error {
	if r.sync == nil {
		return nil
	}
	r.positions[stream], r.moved = at, true
	return r.sync.Checkpoint(connector.Positions{stream: at}, false)
}
