package sqltable

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const (
	// checkpointRows is the least number of rows between two checkpoints of a long read.
	checkpointRows = 10_000
	// costlyRows is how many may be read again on every run without a warning.
	costlyRows = 100_000
)

// pass is one poll of one stream: first the rows up to its position's top, and then those above.
type pass struct {
	*incremental
	query *cursorQuery
	// next is the position that is being built, without its values and hashes.
	from, next position
	// sent holds the earlier rows that the statement at hand may give again.
	sent          *sentRows
	above         bool
	window        window
	nulls, future []uint64
	// top is the highest value past the position, if there is one. inFuture says that the rest lie beyond the present.
	top      []byte
	inFuture bool
	// unsaved counts the rows sent since the last checkpoint, and valued all that were read and have a cursor.
	unsaved, valued int
}

func newPass(r *incremental, q *cursorQuery, from, next position) *pass {
	lookback, _ := strconv.ParseFloat(r.cursor.lookback.Number, 64) // 0 if it is a time
	return &pass{incremental: r, query: q, from: from, next: next, window: window{lookback: lookback + r.cursor.lookback.Time.Seconds()}}
}

func (p *pass) run(ctx context.Context) error {
	p.sent = unpackHashes(p.from.Seen)
	for _, rows := range p.query.known(p.from) {
		if err := p.query.scan(ctx, rows, p.take); err != nil {
			return err
		}
	}
	// What was not met again is gone or has changed, so its like would be a new row.
	p.sent, p.above = unpackHashes(p.from.Ahead), true
	p.window.seal()
	if err := p.query.scan(ctx, p.query.above(p.from), p.take); err != nil {
		return err
	}
	if !p.window.whole() {
		return fault.New(fault.SourceCursor, "more than %d rows of %s share the highest cursor value or lie within the lookback, too many to tell from new ones", mostRemembered, p.query.Name).
			At("cursor").Suggest("Choose a finer cursor, shorten lookback, or run again once a row has a higher value.")
	}
	if err := p.advise(ctx); err != nil {
		return err
	}
	at := p.position(nil)
	if p.begun[p.query.Name] && p.unsaved == 0 && at == p.positions[p.query.Name] {
		return nil
	}
	if p.unsaved == 0 {
		empty := record.NewBatch(p.query.Name, p.query.Schema, 0)
		empty.Origin.Object = &p.query.Object
		if err := p.emit(empty); err != nil {
			return err
		}
	}
	return p.checkpoint(p.query.Name, at)
}

// Where a row is remembered, if not in a part of the window.
const (
	amongNulls = -1 - iota
	amongFuture
)

func (p *pass) take(batch *record.Batch, marks []Mark) error {
	if batch.Rows == 0 {
		return nil
	}
	places, err := p.place(marks)
	if err != nil {
		return err
	}
	// A row is recognised by the columns that it had when it was sent.
	now := newRowHasher(p.env, p.query.Object, batch, p.next.Hashed)
	then := now
	if !slices.Equal(p.from.Hashed, p.next.Hashed) {
		then = newRowHasher(p.env, p.query.Object, batch, p.from.Hashed)
	}
	fresh := make([]int, 0, batch.Rows)
	for row, place := range places {
		if p.sent.unmet == 0 || !p.sent.meet(then.hash(row)) {
			fresh = append(fresh, row)
		}
		switch {
		case place == amongNulls:
			p.nulls = append(p.nulls, now.hash(row))
		case place == amongFuture:
			p.future = append(p.future, now.hash(row))
		case p.window.wants(place):
			p.window.remember(place, now.hash(row))
		}
	}
	apart := len(p.nulls) + len(p.future)
	if apart > mostRemembered {
		return fault.New(fault.SourceCursor, "more than %d rows of %s have a cursor that is NULL or in the future, too many to tell from new ones", mostRemembered, p.query.Name).
			At("cursor").Suggest("Give them a value, or name a column to stand in for NULL with cursor_fallback.")
	}
	p.window.shrink(mostRemembered - apart)
	if len(fresh) == 0 {
		return nil
	}
	if len(fresh) < batch.Rows {
		batch = batch.Take(fresh)
	}
	if err := p.emit(batch); err != nil {
		return err
	}
	// A position costs as much as it has hashes, so a large one is made less often. Hashes over other columns cannot be mixed in.
	if !p.above || !p.window.whole() || p.unsaved < max(checkpointRows, p.window.size+apart+p.sent.unmet) || (then != now && p.sent.unmet > 0) {
		return nil
	}
	p.unsaved = 0
	return p.checkpoint(p.query.Name, p.position(p.sent.rest()))
}

// place moves the window past the marks, and says where each row belongs.
func (p *pass) place(marks []Mark) ([]int, error) {
	places := make([]int, len(marks))
	for row, mark := range marks {
		switch {
		case mark.Value == nil:
			places[row] = amongNulls
			continue
		case p.above && (mark.Future || p.inFuture):
			places[row], p.inFuture = amongFuture, true
		case math.IsNaN(mark.Measure):
			return nil, p.unmeasurable(p.query.Name)
		default:
			if places[row] = p.window.advance(mark); p.above {
				p.top = mark.Value
			}
		}
		p.valued++
	}
	return places, nil
}

func (p *pass) emit(batch *record.Batch) error {
	p.begun[p.query.Name] = true
	p.unsaved += batch.Rows
	return p.out.Emit(batch)
}

// position is where the pass stands. Unmet holds the rows from the future that it has yet to come to.
func (p *pass) position(unmet []uint64) connector.Position {
	at := p.next
	if p.window.moved {
		at.Floor = new(string(p.window.floor))
	}
	if p.top != nil {
		at.Top = new(string(p.top))
	}
	at.Seen, at.Ahead = packHashes(append(p.window.hashes(), p.nulls)...), packHashes(p.future, unmet)
	return at.encode()
}

// advise warns of what makes the cursor a poor one.
func (p *pass) advise(ctx context.Context) error {
	stream := p.query.CursorStream
	if len(p.nulls) > 0 {
		p.warn(stream, "nulls", nullCursors(stream.Name, strconv.Itoa(len(p.nulls))))
	}
	if len(p.future) > 0 {
		p.warn(stream, "future", futureCursors(stream.Name, strconv.Itoa(len(p.future))))
	}
	if p.window.size > costlyRows {
		p.warn(stream, "costly", fault.New(fault.SourceCursor, "%d rows of %s share the highest cursor value or lie within the lookback, and each run reads them again", p.window.size, stream.Name).
			At("cursor").Suggest("None is sent twice, but past %d the stream stops. Choose a finer cursor, or shorten lookback.", mostRemembered))
	}
	if p.valued > 0 || p.from.Floor == nil || p.warned[[2]string{stream.Name, "behind"}] {
		return nil
	}
	left, err := p.query.count(ctx, p.query.where("@ IS NOT NULL"), 1)
	if left > 0 {
		p.warn(stream, "behind", fault.New(fault.SourceCursor, "every row of %s lies below its position, so new rows may too, and would not be read", stream.Name).
			Suggest("That is harmless if only its latest rows were deleted. If it was refilled or restored, run with resync."))
	}
	return err
}

func nullCursors(stream, count string) *fault.Error {
	return fault.New(fault.SourceCursor, "the cursor of %s is NULL in %s of its rows: they are sent once, but each run reads them again", stream, count).
		At("cursor").Suggest("Give them a value, or name a column to stand in for NULL with cursor_fallback.")
}

func futureCursors(stream, count string) *fault.Error {
	return fault.New(fault.SourceCursor, "the cursor of %s is infinite or in the future in %s of its rows: they are sent once, but do not move the position", stream, count).
		At("cursor").Suggest("Mend those values, or the clock that wrote them.")
}
