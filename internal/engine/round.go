package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

var errRegroup = errors.New("the read starts again for other lanes")

// round is one read of a hub's source, and its Output.
type round struct {
	*hub
	// leads says that other taps wait for it to catch up.
	leads  bool
	ctx    context.Context
	cancel context.CancelCauseFunc
	from   connector.Positions
	// holding says that it has the floor.
	holding bool

	// These are guarded by the hub. ahead says that there have been rows since the last checkpoint.
	taps            []*tap
	ahead, stopping bool
}

// start is called with the hub's mu held.
func (r *round) start(ctx context.Context, running *sync.WaitGroup) {
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.rounds = append(r.rounds, r)
	request, listeners := r.request(), r.taps
	running.Go(func() {
		err := fault.Guard(func() error { return r.reader.Source.Read(r.ctx, request, output{r, listeners}) })
		r.yield()
		r.change(func() { r.end(err) })
		r.cancel(nil)
	})
}

func (r *round) request() connector.ReadRequest {
	first := r.taps[0]
	request := connector.ReadRequest{Skip: slices.DeleteFunc(slices.Clone(first.Skip), func(stream string) bool { return len(wanting(r.taps, stream)) > 0 })}
	if first.Reject != nil {
		request.Reject = r.reject
	}
	if first.Sync == nil {
		return request
	}
	r.from = connector.Positions{}
	for _, t := range r.taps {
		for stream, position := range t.at {
			if t.wants(stream) {
				r.lower(r.from, stream, position)
			}
		}
	}
	request.From = maps.Clone(r.from)
	for stream, position := range r.lowest() {
		if len(wanting(r.taps, stream)) == 0 {
			request.From[stream] = position
		} else if request.From[stream] == "" && r.log != nil {
			request.From["\x00"+stream] = position // no stream is named so, but it tells the source which slot is the pipeline's
		}
	}
	request.Sync = &connector.Sync{Follow: r.follow && !r.leads, Pipeline: first.Sync.Pipeline, Notes: r.notes, Checkpoint: r.checkpoint, Settle: r.settle, Needs: r.needs, Durable: r.durable, Provisional: r.provisional}
	return request
}

func wanting(taps []*tap, stream string) []*tap {
	return slices.DeleteFunc(slices.Clone(taps), func(t *tap) bool { return !t.wants(stream) })
}

// lowest returns how far every lane has committed. The caller holds mu.
func (r *round) lowest() connector.Positions {
	lowest := connector.Positions{}
	add := func(positions connector.Positions) {
		for stream, position := range positions {
			if !r.void[position] {
				r.lower(lowest, stream, position)
			}
		}
	}
	// The taps come first, since of two positions that are not related theirs is the one in use.
	for _, t := range r.taps {
		add(t.Sync.Durable())
	}
	for _, durable := range r.holders {
		if durable != nil {
			add(durable())
		}
	}
	return lowest
}

func (r *round) durable() connector.Positions {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lowest()
}

// provisional holds while a lane needs the log from a place that is not known, or that it has yet to commit.
func (r *round) provisional() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, durable := range r.holders {
		if durable == nil {
			return true
		}
	}
	return r.leads || slices.ContainsFunc(r.hub.taps, func(t *tap) bool { return len(t.Sync.Durable()) < len(t.at) || t.Sync.Provisional() })
}

// stop ends the round when no tap has rows past its position. The caller holds mu.
func (r *round) stop() {
	if r.stopping = true; !r.ahead {
		r.cancel(errRegroup)
	}
}

// end deals with the read's outcome. Taps that it does not dismiss get another round. The caller holds mu.
func (r *round) end(err error) {
	r.rounds = slices.DeleteFunc(r.rounds, func(other *round) bool { return other == r })
	defer r.regroup()
	if errors.Is(context.Cause(r.ctx), errRegroup) {
		return
	}
	guilty := r.guilty(err)
	for _, t := range r.taps {
		switch {
		case err == nil && r.leads:
			t.led = true
		case err == nil:
			r.dismiss(t, nil)
		case slices.Contains(guilty, t):
			r.awaited[t.lane] = true
			r.dismiss(t, err)
		case r.ahead:
			r.awaited[t.lane] = true
			r.dismiss(t, interrupted{err})
		}
	}
}

// guilty returns the taps that an error is about. One about a position is only about those that gave it.
func (r *round) guilty(err error) []*tap {
	if err == nil {
		return nil
	}
	cause := fault.From(err, fault.SourceFailed)
	guilty := wanting(r.taps, cause.Stream)
	if cause.Stream == "" || cause.Code.Transient() || len(guilty) == 0 {
		return r.taps
	}
	if from := r.from[cause.Stream]; from != "" && (cause.Code == fault.SourceGap || cause.Code == fault.SourceReplaced) {
		if behind := slices.DeleteFunc(slices.Clone(guilty), func(t *tap) bool { return t.at[cause.Stream] != from }); len(behind) > 0 {
			r.void[from], guilty = true, behind
		}
	}
	return guilty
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

func (t *tap) call(call func(*tap) error) error {
	t.calling.Lock()
	defer t.calling.Unlock()
	if t.gone {
		return nil
	}
	return call(t)
}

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

// oneTarget reports whether the lane's streams share a table or file.
func (p *Plan) oneTarget() bool {
	sink := p.resumer()
	return sink != nil && (len(p.Feeds) > 1 || p.Feeds[0].Name == "") && sink.Target(record.Object{Name: "a"}) == sink.Target(record.Object{Name: "b"})
}
