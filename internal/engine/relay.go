package engine

import (
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// output warns the lanes that the round began with, since a source has its last word when they have left.
type output struct {
	*round
	listeners []*tap
}

func (o output) Warn(warning *fault.Error) {
	for _, t := range o.listeners {
		if t.wants(warning.Stream) {
			t.out.Warn(new(*warning))
		}
	}
}

func (o output) Progress(share float64) {
	for _, t := range o.listeners {
		t.out.Progress(share)
	}
}

func (r *round) Emit(batch *record.Batch) error {
	if err := r.advance(); err != nil {
		return err
	}
	return r.each(func(t *tap) error {
		if !t.wants(batch.Stream) {
			return nil
		}
		unseen, err := r.unseen(t, batch)
		if unseen == nil {
			return err
		}
		return t.out.Emit(unseen)
	})
}

// unseen leaves out the changes that a tap has had. It returns nil if that is all of them.
func (r *round) unseen(t *tap, batch *record.Batch) (*record.Batch, error) {
	r.mu.Lock()
	at, from := t.at[batch.Stream], r.from[batch.Stream]
	r.mu.Unlock()
	if at == from || r.log == nil {
		return batch, nil
	}
	if _, related := r.log.Compare(at, from); !related {
		return nil, ofStream(fault.New(fault.SourceReplaced, "the position of %s in this sink is not in the log that the other sinks follow", batch.Stream), batch.Stream)
	}
	had := r.log.Had(at)
	first := slices.IndexFunc(batch.Changes, func(change record.Change) bool { return !had(change) })
	if first < 0 && batch.Rows > 0 {
		return nil, nil
	}
	return batch.Slice(max(first, 0), batch.Rows), nil
}

func (r *round) reject(row connector.Unreadable) error {
	if err := r.advance(); err != nil {
		return err
	}
	return r.each(func(t *tap) error {
		if !t.wants(row.Stream) {
			return nil
		}
		return t.Reject(row)
	})
}

func (r *round) checkpoint(positions connector.Positions, caughtUp bool) error {
	// From here to the end no stop may come between two taps.
	r.mu.Lock()
	if r.ctx.Err() != nil {
		r.mu.Unlock()
		return r.ctx.Err()
	}
	r.ahead = true
	maps.Copy(r.from, positions)
	r.mu.Unlock()
	_ = r.each(func(t *tap) error { return t.Sync.Checkpoint(r.reach(t, positions), caughtUp) }) // ctx is looked at again below
	r.yield()
	r.mu.Lock()
	if r.ahead = false; r.stopping {
		r.stop()
	} else if caughtUp && slices.ContainsFunc(r.rounds, r.levelWith) {
		r.regroup()
	}
	r.mu.Unlock()
	return r.each(func(t *tap) error { return t.ease() })
}

func (r *round) levelWith(other *round) bool {
	return other != r && len(r.taps) > 0 && len(other.taps) > 0 && r.inStep(r.taps[0], other.taps[0]) && r.inStep(other.taps[0], r.taps[0])
}

// reach returns the positions that a tap wants. One that is further on stays where it is.
func (r *round) reach(t *tap, positions connector.Positions) connector.Positions {
	r.mu.Lock()
	defer r.mu.Unlock()
	reached := connector.Positions{}
	for stream, position := range positions {
		if !t.wants(stream) {
			continue
		}
		if at := t.at[stream]; at != "" && r.log != nil {
			if order, related := r.log.Compare(at, position); order > 0 || !related {
				position = at
			}
		}
		reached[stream], t.at[stream] = position, position
	}
	return reached
}

func (r *round) settle() error { return r.each(func(t *tap) error { return t.Sync.Settle() }) }

// needs asks for all that any tap needs.
func (r *round) needs(stream *record.Object, schema *record.Schema) (all connector.Needs, _ error) {
	err := r.each(func(t *tap) error {
		if !t.wants(stream.Name) {
			return nil
		}
		needs, err := t.Sync.Needs(stream, schema)
		all.Key, all.Whole = among(schema, append(all.Key, needs.Key...)), among(schema, append(all.Whole, needs.Whole...))
		if t.lane.oneTarget() {
			all.Target = connector.EveryStream
		}
		return err
	})
	return all, err
}

// advance is called before any row is passed on.
func (r *round) advance() error {
	if r.floor != nil && !r.holding {
		select {
		case r.floor <- struct{}{}:
			r.holding = true
		case <-r.ctx.Done():
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ahead = r.ahead || r.ctx.Err() == nil
	return r.ctx.Err()
}

func (r *round) yield() {
	if r.holding {
		r.holding = false
		<-r.floor
	}
}

// each calls the taps in turn, so the slowest sets the pace. One that fails leaves.
func (r *round) each(call func(*tap) error) error {
	r.mu.Lock()
	taps := r.taps
	r.mu.Unlock()
	for _, t := range taps {
		if err := t.call(call); err != nil {
			r.change(func() { r.dismiss(t, err) })
		}
	}
	return r.ctx.Err()
}
