package postgres

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

const (
	freshWithin = time.Second
	// stride is how far the log must move to be busy. A sink in the same cluster moves it a little with each position.
	stride      = 1 << 20
	reviewEvery = 3 * time.Second
	// An idle read says so only if it has lately heard from the server, which is asked at least every ten seconds.
	lately = 12 * time.Second
)

// follower turns the log into batches and checkpoints.
type follower struct {
	*capture
	sqltable.Gatherer
	wire     *wire
	reporter *reporter
	feeds    map[uint32]*feed
	// reached is the place before which every transaction has been gathered. The read is level once that is end.
	reached, end pglogrepl.LSN
	level        bool
	// commit is where the open transaction commits, or 0, and change what its rows are marked with.
	commit pglogrepl.LSN
	change record.Change
	fresh  bool
	// advanced is the place that every stream was last given.
	advanced   pglogrepl.LSN
	nextReview time.Time
}

// stream reads the wanted tables' changes up to end, or on and on if the run follows.
func (k *capture) stream(ctx context.Context, end pglogrepl.LSN) error {
	from := slices.MinFunc(k.wanted, func(a, b *capturedTable) int { return cmp.Compare(a.at.LSN, b.at.LSN) }).at.LSN
	pg, err := k.connectToLog(ctx)
	if err != nil {
		return err
	}
	defer k.hangUp(ctx, pg)
	f := k.newFollower()
	f.reached, f.end, f.advanced = from, end, from
	if f.wire, err = startWire(ctx, pg, k.slot.name, from); err != nil {
		return err
	}
	f.reporter = &reporter{pg: pg, sync: k.Sync, floor: k.slot.confirmed, parsed: map[string]parsedPosition{}}
	for _, t := range k.selected {
		if t.placed {
			f.reporter.holders = append(f.reporter.holders, t.Name)
		}
	}
	f.reporter.received.Store(uint64(from))
	f.reporter.lastChange.Store(uint64(from))
	reporting, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		f.reporter.run(reporting, min(cmp.Or(k.server.senderTimeout/4, time.Hour), 10*time.Second))
	}()
	defer func() {
		_ = pg.Conn().SetWriteDeadline(time.Now().Add(farewell)) // fails only if already closed
		stop()
		<-stopped
	}()
	return f.explain(f.run(ctx))
}

// The SQLSTATE codes with which the server refuses to go on in a slot.
const (
	stateUndefined   = "42704"
	stateNotReady    = "55000"
	stateInUse       = "55006"
	stateFileMissing = "58P01"
)

func (f *follower) explain(err error) error {
	if refusal := serverError(err, stateInUse); refusal != nil {
		return fault.New(fault.SourceBusy, "could not read the changes: %s", words(refusal))
	}
	if refusal := serverError(err, stateUndefined, stateNotReady, stateFileMissing); refusal != nil {
		return fault.New(fault.SourceGap, "the log cannot be read on from %s: %s", f.reached, words(refusal))
	}
	return err
}

var (
	errLevel  = errors.New("the log has been read to its end")
	errSilent = errors.New("the server has fallen silent")
)

func (f *follower) run(ctx context.Context) error {
	for {
		var err error
		if f.commit == 0 {
			err = f.between(ctx)
		}
		if err == nil {
			err = f.receive(ctx)
		}
		if errors.Is(err, errLevel) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (f *follower) receive(ctx context.Context) error {
	const dataHeader = 25
	f.wire.behind = !f.caughtUp()
	message, err := f.wire.next(ctx, f.Wait())
	switch {
	case err != nil:
		return err
	case message == nil:
		// A busy server answers only when half of its own timeout has passed.
		if timeout := f.server.senderTimeout; timeout > 0 && time.Since(f.wire.heard) > max(2*timeout, time.Minute) {
			return errSilent
		}
		f.fresh = true
		return nil
	case len(message) > dataHeader && message[0] == pglogrepl.XLogDataByteID:
		return f.take(ctx, message[dataHeader:], int64(binary.BigEndian.Uint64(message[dataHeader-8:])))
	case len(message) > 0 && message[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message[1:])
		if f.commit == 0 {
			f.reach(keepalive.ServerWALEnd)
		}
		if keepalive.ReplyRequested {
			// A server that is shutting down keeps asking, and waits for us to leave. The other connection shows that.
			f.reporter.asked.Store(true)
			f.nextReview = time.Time{}
		}
		return err
	}
	return malformedLog()
}

func (f *follower) reach(lsn pglogrepl.LSN) {
	if f.leading {
		lsn = min(lsn, f.end)
	}
	f.reached = max(f.reached, lsn)
	f.reporter.received.Store(uint64(f.reached))
}

// take handles one of pgoutput's messages, which the server sent at this time.
func (f *follower) take(ctx context.Context, message []byte, sent int64) error {
	const beginSize, commitSize = 21, 26
	switch kind := pglogrepl.MessageType(message[0]); {
	case kind == pglogrepl.MessageTypeBegin && len(message) >= beginSize:
		commit, committed := pglogrepl.LSN(binary.BigEndian.Uint64(message[1:])), int64(binary.BigEndian.Uint64(message[9:]))
		if f.reach(commit); !f.level {
			if err := f.between(ctx); err != nil {
				return err
			}
		}
		f.commit, f.change = commit, record.Change{Position: commit.String(), Time: committed + epochMicros}
		f.fresh = sent-committed < freshWithin.Microseconds()
	case kind == pglogrepl.MessageTypeCommit && len(message) >= commitSize:
		end := binary.BigEndian.Uint64(message[10:])
		f.reporter.lastChange.Store(end)
		f.reach(pglogrepl.LSN(end))
		f.commit = 0
	case kind == pglogrepl.MessageTypeRelation:
		return f.define(message)
	case kind == pglogrepl.MessageTypeTruncate:
		return f.truncate(ctx, message)
	case kind == pglogrepl.MessageTypeInsert || kind == pglogrepl.MessageTypeUpdate || kind == pglogrepl.MessageTypeDelete:
		return f.row(ctx, message)
	case kind != pglogrepl.MessageTypeType && kind != pglogrepl.MessageTypeOrigin:
		return malformedLog()
	}
	return nil
}

// between does what is due outside a transaction.
func (f *follower) between(ctx context.Context) error {
	if !f.level && f.reached >= f.end {
		return f.arrive()
	}
	now := time.Now()
	busy := f.reached-f.advanced >= stride || pglogrepl.LSN(f.reporter.lastChange.Load()) > f.advanced
	switch {
	case f.reached > f.advanced && f.Advances(now, busy):
		return f.checkpoint(true)
	case f.Lingered(now, f.caughtUp()):
		return f.checkpoint(false)
	case f.level && now.After(f.nextReview):
		return f.review(ctx)
	case f.caughtUp() && f.Idle(now) && now.Sub(f.wire.heard) < lately:
		return f.checkpoint(false)
	}
	return nil
}

func (f *follower) caughtUp() bool { return f.level && f.fresh }

// arrive is called when the log has been read up to where the catalog was looked at.
func (f *follower) arrive() error {
	f.level, f.nextReview = true, time.Now().Add(reviewEvery)
	for _, t := range f.wanted {
		if t.reshape(); t.at.Stale != "" {
			f.warn(t, sqltable.Stale(t.Name, t.at.Stale))
		}
		if err := f.Announce(f.feeds[t.ID].Feed, t.schema); err != nil {
			return err
		}
	}
	if f.Sync != nil && f.Sync.Follow && !f.leading {
		f.fresh = true
		return f.checkpoint(true)
	}
	return cmp.Or(f.settle(), errLevel)
}

func (f *follower) settle() error {
	if err := f.checkpoint(true); err != nil || f.Sync == nil {
		return err
	}
	return f.Sync.Settle()
}

// checkpoint emits all that is gathered, and moves the streams that have had a batch, or every one.
func (f *follower) checkpoint(every bool) error {
	if err := f.EmitAll(); err != nil {
		return err
	}
	positions := connector.Positions{}
	for _, t := range f.feeds {
		if every || t.Ahead {
			t.at.LSN, t.Ahead = max(t.at.LSN, f.reached), false
			positions[t.Name] = t.at.text()
		}
	}
	if f.Checkpointed(every); every {
		f.advanced = f.reached
	}
	if f.Sync == nil {
		return nil
	}
	return f.Sync.Checkpoint(positions, f.caughtUp())
}

// review looks for what the log does not tell: a table that is new, gone, altered or no longer published.
func (f *follower) review(ctx context.Context) error {
	began := time.Now()
	asking, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	tables, _, err := f.capturedTables(asking, f.conn, f.slot.name, f.Skip...)
	if err != nil && asking.Err() != nil {
		return errSilent
	} else if err != nil {
		return err
	}
	f.nextReview = time.Now().Add(max(reviewEvery, 200*time.Since(began)))
	if (!f.overpublished || provisional(f.Sync)) && slices.EqualFunc(tables, f.selected, func(now, was *capturedTable) bool {
		return now.Name == was.Name && now.filtered == was.filtered && reflect.DeepEqual(now.storage, was.storage) && reflect.DeepEqual(now.parts, was.parts)
	}) {
		return nil
	}
	return cmp.Or(f.settle(), sqltable.ErrRedefined)
}
