package engine

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// inflow is a read in another goroutine, so that the attempt's can tell when no more is coming for now, and commit.
type inflow struct {
	events chan event
	cancel context.CancelFunc
	// err is set once ended is closed.
	ended chan struct{}
	err   error
}

func (a *attempt) startReading(ctx context.Context) *inflow {
	in := &inflow{events: make(chan event), ended: make(chan struct{})}
	ctx, in.cancel = context.WithCancel(ctx)
	request := flowRequest{ReadRequest: a.readRequest(), chain: a.chain, hubs: a.hubs, spooled: a.spooled, deliver: func(e event) error {
		select {
		case in.events <- e:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
	for reader, shared := range a.hubs {
		if !slices.ContainsFunc(a.Feeds, func(feed *Feed) bool { return feed.runReader() == reader }) {
			shared.excuse(a.Lane, true)
		}
	}
	go func() {
		defer close(in.ended)
		in.err = fault.Guard(func() error { return a.flow(ctx, request, a.meter) })
	}()
	return in
}

func (in *inflow) stop() {
	in.cancel()
	<-in.ended
}

func (a *attempt) readRequest() connector.ReadRequest {
	request := connector.ReadRequest{Skip: a.skipped()}
	if a.Read().Resumes() {
		request.From = without(a.committer.held, a.Resync)
		a.durable.Store(&request.From)
		request.Sync = &connector.Sync{Follow: a.Follow, Pipeline: a.Name, Notes: a.Notes, Durable: func() connector.Positions { return *a.durable.Load() }}
		request.Sync.Provisional = func() bool { return a.Provisional && !a.committed.Load() }
		a.warnOfIdle(request.From)
	}
	return request
}

func without(positions connector.Positions, streams []string) connector.Positions {
	rest := connector.Positions{}
	for stream, position := range positions {
		if !slices.Contains(streams, stream) {
			rest[stream] = position
		}
	}
	return rest
}

// warnOfIdle tells of a stream that is left out and keeps a log from being forgotten.
func (a *attempt) warnOfIdle(held connector.Positions) {
	for _, stream := range a.left() {
		if a.feed(stream).KeepsLog() && held[stream] != "" {
			a.meter.Warn(holdsLog(stream))
		}
	}
}

func holdsLog(stream string) *fault.Error {
	return ofStream(fault.New(fault.SourceSlot, "%s is not run, so the source keeps its log from where that stream is", stream).
		Suggest("Run it too, or take it out of the pipeline if it is no longer wanted."), stream)
}
