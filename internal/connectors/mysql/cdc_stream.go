package mysql

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

const (
	// An idle read says so only if it has lately heard from the server.
	lately = 5 * time.Second
	// countEvery is how often a read that follows tells of the zero dates that it has met.
	countEvery = time.Minute
)

// follower turns the log into batches and checkpoints.
type follower struct {
	*capture
	sqltable.Gatherer
	wire  *wire
	feeds []*feed
	named map[tableName]*feed
	// next is where the next event starts, and reached the place before which every transaction has been gathered.
	// Neither has GTIDs: those are in had, which is nil without them. The read is level once it has reached end.
	next, reached, end place
	had                *gtids
	level              bool
	// leading says that more comes before the rest of the log, and joining that the read began by GTID.
	leading, joining bool
	transaction
	// altered says that the catalog may have changed, and stirred that others have written since the last advance.
	altered, stirred bool
	// advanced is the place that every stream was last given.
	advanced           place
	countedAt          time.Time
	warnedOfStatements bool
}

// feed is one table's part of a follower.
type feed struct {
	*capturedTable
	*sqltable.Feed
	// rows reads the table as the log last described it.
	rows *rowReader
	// counted has every reader of cells that may have met zero dates.
	counted []*cellReader
	// merged says that the follower has passed the table's own place, and has its GTIDs too.
	merged bool
}

func (k *capture) newFollower(tables []*capturedTable, end place) *follower {
	f := &follower{capture: k, Gatherer: sqltable.NewGatherer(k.out), named: map[tableName]*feed{}, end: end}
	for _, t := range tables {
		f.feeds = append(f.feeds, &feed{capturedTable: t, Feed: f.Add(&t.Object, t.needs)})
		f.named[k.conn.folded(t.table.name)] = f.feeds[len(f.feeds)-1]
	}
	f.reached = slices.MinFunc(tables, func(a, b *capturedTable) int { return a.at.compare(b.at.place) }).at.place
	if f.reached.GTIDs != nil {
		f.had = parseGTIDs(*f.reached.GTIDs)
	}
	f.next, f.advanced, f.joining = f.reached, f.reached, f.reached.File == ""
	return f
}

// lead reads up to the end, and no further.
func (f *follower) lead(ctx context.Context) error {
	f.leading = true
	return f.follow(ctx)
}

var errLevel = errors.New("the log has been read to its end")

// follow reads up to the end, or on and on if the run follows.
func (f *follower) follow(ctx context.Context) (err error) {
	if f.wire, err = openWire(ctx, f.address, f.reached); err != nil {
		return err
	}
	defer f.wire.close()
	defer f.count()
	for err == nil {
		if !f.open {
			err = f.between(ctx)
		}
		if err == nil {
			err = f.receive(ctx)
		}
	}
	if errors.Is(err, errLevel) {
		return nil
	}
	return err
}

func (f *follower) receive(ctx context.Context) error {
	event, err := f.wire.next(ctx, f.Wait())
	if event == nil {
		return err
	}
	f.move(event)
	if err := f.take(ctx, event); err != nil {
		return err
	}
	if !f.open && f.next.Born != 0 {
		f.reached = f.next
	}
	return nil
}

// between does what is due outside a transaction.
func (f *follower) between(ctx context.Context) error {
	switch {
	case f.reached.Offset > math.MaxUint32:
		return nil // no read could start there, and the next file comes soon
	case !f.level && f.reached.File != "" && f.reached.compare(f.end) >= 0:
		return f.arrive()
	case f.level && f.altered && !f.wire.busy():
		return f.review(ctx)
	}
	now := time.Now()
	if now.Sub(f.countedAt) >= countEvery && f.level {
		f.count()
	}
	switch {
	case f.reached.compare(f.advanced) > 0 && f.Advances(now, f.stirred):
		return f.checkpoint(true)
	case f.Lingered(now, f.caughtUp()), f.caughtUp() && f.Idle(now) && now.Sub(f.wire.heard) < lately:
		return f.checkpoint(false)
	}
	return nil
}

func (f *follower) caughtUp() bool { return f.level && !f.leading && !f.wire.busy() }

func (f *follower) count() {
	for _, t := range f.feeds {
		tellNullified(f.out, t.Name, t.counted)
		if t.counted = nil; t.rows != nil {
			t.counted = t.rows.cells()
		}
	}
	f.countedAt = time.Now()
}

// arrive is called when the log has been read up to where the catalog was looked at.
func (f *follower) arrive() error {
	if f.level, f.joining = true, false; f.leading {
		return cmp.Or(f.settle(), errLevel)
	}
	if slices.ContainsFunc(f.feeds, func(t *feed) bool { return t.at.Dropped }) {
		return cmp.Or(f.settle(), sqltable.ErrRedefined) // whereupon it is missing, or replaced
	}
	for _, t := range f.feeds {
		if t.reshape(); t.at.Stale != "" {
			f.warn(t.capturedTable, sqltable.Stale(t.Name, t.at.Stale))
		}
		t.rows = nil
		if err := f.Announce(t.Feed, t.schema); err != nil {
			return err
		}
	}
	if f.Sync != nil && f.Sync.Follow {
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
	moving := slices.DeleteFunc(slices.Clone(f.feeds), func(t *feed) bool { return !every && !t.Ahead })
	positions, at := connector.Positions{}, f.stored(len(moving) > 0)
	for _, t := range moving {
		if t.Ahead = false; f.reached.compare(t.at.place) >= 0 {
			t.at.place = at
		}
		positions[t.Name] = t.at.text()
	}
	if f.Checkpointed(every); every {
		f.advanced, f.stirred = f.reached, false
	}
	if f.Sync == nil {
		return nil
	}
	return f.Sync.Checkpoint(positions, f.caughtUp())
}

// stored is the place that has been reached, as a position has it, if one is wanted.
func (f *follower) stored(wanted bool) place {
	at := f.reached
	if at.GTIDs = nil; f.had == nil || !wanted {
		return at
	}
	for _, t := range f.feeds {
		// MySQL's set, when it was read for a snapshot, may have lacked other tables' transactions that were just committing.
		if !t.merged && !f.conn.maria && t.at.GTIDs != nil && f.reached.compare(t.at.place) >= 0 {
			f.had.add(*t.at.GTIDs)
			t.merged = true
		}
	}
	if f.joining {
		// Transactions that the tables have had may lie further on in this server's log.
		at = place{Server: at.Server}
	}
	at.GTIDs = new(f.had.String())
	return at
}

// review starts again if a table is new, gone or altered.
func (f *follower) review(ctx context.Context) error {
	f.altered = false
	tables, err := f.describeTables(ctx)
	if err == nil && slices.EqualFunc(tables, f.tables, func(now, was *capturedTable) bool {
		return now.Name == was.Name && now.schema.Equal(was.schema) && f.conn.uncapturable(now.stream) == nil && !was.at.Dropped &&
			len(now.definition.foreign) == len(was.definition.foreign)
	}) {
		return nil
	}
	return cmp.Or(f.settle(), err, sqltable.ErrRedefined)
}
