package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// attempt is a run from the opening of its sink to the first failure.
type attempt struct {
	*run
	chain     *chain
	writer    connector.Writer
	committer *committer
	history   *columnHistory
	// durable is read by the source.
	durable atomic.Pointer[connector.Positions]
	// reached holds the positions since the last commit, and ahead the streams with rows past those.
	reached connector.Positions
	ahead   map[string]bool
	// since is when the first of the uncommitted checkpoints came.
	since    time.Time
	caughtUp bool
	// caughtUpAt is when the source last said so.
	caughtUpAt time.Time
	// settling holds the sources that wait for the next commit.
	settling []chan struct{}
	// spread holds the names that the sink has been given, by their targets, where each parent row has its own.
	spread map[string]string
}

func (r *run) attempt(ctx context.Context) error {
	if r.Drain.Err() != nil {
		return ErrDrained
	}
	warn := func(warning *fault.Error) { r.meter.Warn(r.SinkError(warning)) }
	request := r.OpenRequest(r.Notes, warn)
	request.Resync, request.Adding, request.Tolerant = r.plainAll(r.Resync), r.ReplayOnly, r.tolerant
	request.TakesOver, request.Run = r.TakesOver, r.id
	r.tab.Watch(&request)
	a := &attempt{run: r, chain: r.newChain(r.tolerant), reached: connector.Positions{}, ahead: map[string]bool{}, spread: map[string]string{}}
	a.chain.traced = r.traced
	// Until the sink is open there is nothing to drain.
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var in *inflow
	if r.spooled && !r.Read().Resumes() {
		// Opening may wait for a lane that is waiting for the same rows.
		r.meter.rollBack()
		r.tab.Settle(false)
		in = a.startReading(ctx)
		defer in.stop()
	}
	opened := context.AfterFunc(r.Drain, giveUp)
	writer, err := r.Sink.Open(ctx, request)
	if err == nil {
		defer func() {
			if err := writer.Close(); err != nil {
				warn(fault.From(err, fault.SinkFailed))
			}
		}()
	}
	if !opened() {
		return ErrDrained
	} else if err != nil {
		return r.SinkError(err)
	}
	a.writer = writer
	if a.committer, err = r.newCommitter(ctx, writer, r.Notes); err != nil {
		return err
	}
	if a.history, err = r.columnHistory(ctx, r.Notes); err != nil {
		return err
	}
	a.history.remind(&a.chain.seen, a.fromStart)
	if err := a.refuseRenamed(); err != nil {
		return err
	}
	if in == nil {
		r.settleCounts(a.committer.held)
	}
	if err := r.LookUp(ctx, r.unwanted()...); err != nil {
		return err
	}
	if err := r.Letters.Begin(ctx, a.committer.held, r.Resync); err != nil {
		return err
	}
	// A replay that the sink wants again goes first, since any other commit makes it forget why.
	if r.ReplayOnly || (r.replaying && r.resent > 0) {
		if err := a.replay(ctx); err != nil || r.ReplayOnly {
			return err
		}
	}
	if r.replaying = false; in == nil {
		in = a.startReading(ctx)
		defer in.stop()
	}
	return a.move(ctx, in)
}

func (a *attempt) move(ctx context.Context, in *inflow) error {
	const replayEvery = time.Second
	ticks := time.NewTicker(replayEvery)
	defer ticks.Stop()
	drain, draining := a.Drain.Done(), false
	if len(a.hubs) > 0 {
		drain = nil // a hub ends its read for all its lanes at one place
	}
	for replayDue := false; ; {
		var err error
		select {
		case <-drain:
			drain, draining = nil, true
		case e := <-in.events:
			a.moving, err = true, a.take(ctx, e)
			a.expectSource()
		case <-a.quiet():
			err = a.commit(ctx)
			a.expectSource()
		case <-ticks.C:
			replayDue = a.Read().Resumes()
		case <-in.ended:
			return a.end(ctx, in.err)
		}
		if err == nil && draining && a.mayCommit() {
			err = a.commit(ctx)
		}
		if err == nil && draining && !a.uncommitted() {
			return ErrDrained
		}
		if err == nil && replayDue && !a.uncommitted() && len(a.Resync) == 0 {
			replayDue, err = false, a.replay(ctx)
		}
		if err != nil {
			return err
		}
	}
}
