package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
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
	if request.Survey = first.Survey; first.Reject != nil {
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
