package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

func (a *attempt) take(ctx context.Context, e event) error {
	switch {
	case e.trail != nil:
		a.ahead[e.trail.Out.Stream] = true
		return a.write(ctx, e.trail)
	case e.unreadable != nil:
		a.ahead[e.unreadable.Stream] = true
		a.meter.stage(e.unreadable.Stream, Counts{Read: 1, DeadLettered: 1})
		return a.Letters.Unreadable(ctx, *e.unreadable)
	case e.settled != nil:
		// Another source may have sent rows since, or have yet to start a target again.
		if a.settling = append(a.settling, e.settled); len(a.Sources) > 1 && !a.mayCommit() && a.uncommitted() {
			return nil
		}
		err := a.commitLast(ctx)
		if err == nil {
			a.rest()
		}
		return err
	}
	if len(a.reached) == 0 {
		a.since = time.Now()
	}
	if a.caughtUp = e.checkpoint.caughtUp; a.caughtUp {
		a.caughtUpAt = e.checkpoint.at
	}
	for stream, position := range e.checkpoint.positions {
		a.reached[stream] = position
		delete(a.ahead, stream)
	}
	if !a.uncommitted() {
		a.rest()
	}
	if _, delay := a.patience(); a.mayCommit() && (time.Since(a.since) >= delay || len(a.settling) > 0) {
		return a.commit(ctx)
	}
	return nil
}

// A checkpoint is committed when nothing follows it for a moment, and in any case after a while.
// Both are short once the source has caught up, for latency, and long before that, for throughput.
// A change log's server goes on sending meanwhile, so there an idle sink commits at once and the two work side by side.
func (a *attempt) patience() (silence, delay time.Duration) {
	// A first commit shows that the run works, and someone may be waiting to hear that.
	if writer, paces := a.writer.(connector.Pacer); paces && a.committed.Load() && len(a.Resync) == 0 && writer.Patience() > time.Second {
		return writer.Patience() - time.Since(a.since), writer.Patience()
	}
	switch {
	case a.caughtUp:
		return 2 * time.Millisecond, 50 * time.Millisecond
	case a.Read() == connector.CDC:
		return 2 * time.Millisecond, time.Second
	}
	return 200 * time.Millisecond, time.Second
}

func (a *attempt) quiet() <-chan time.Time {
	if !a.mayCommit() {
		return nil
	}
	silence, _ := a.patience()
	return time.After(silence)
}

// uncommitted reports whether there has been a row or a checkpoint since the last commit.
func (a *attempt) uncommitted() bool { return len(a.reached)+len(a.ahead) > 0 }

// mayCommit holds at a checkpoint, unless a target is being refilled and one of its streams has yet to start again.
func (a *attempt) mayCommit() bool {
	return len(a.reached) > 0 && len(a.ahead) == 0 && !slices.ContainsFunc(a.Resync, func(stream string) bool {
		return a.reached[stream] != "" && slices.ContainsFunc(a.sharing(stream), func(other string) bool { return a.reached[other] == "" })
	})
}

func (a *attempt) end(ctx context.Context, readErr error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !a.Read().Resumes() && readErr == nil:
		return a.commit(ctx)
	case readErr == nil:
		return a.commitLast(ctx)
	case a.mayCommit():
		// What came before the failure need not be read again.
		if err := a.commit(ctx); err != nil {
			return err
		}
	}
	return readErr
}

func (a *attempt) commitLast(ctx context.Context) error {
	switch {
	case a.mayCommit():
		return a.commit(ctx)
	case !a.uncommitted():
		return nil
	}
	return fault.New(fault.Internal, "the source has sent rows without a checkpoint: %v", slices.Sorted(maps.Keys(a.ahead)))
}

// commit keeps the order that makes a crash harmless: dead letters, then rows and position, and only then may the source forget.
func (a *attempt) commit(ctx context.Context) error {
	if err := a.refuseMisnamed(ctx); err != nil {
		return err
	}
	refused, err := a.Committing()
	if err != nil {
		return err
	}
	if err := a.Letters.Prepare(ctx, a.reached); err != nil {
		refused()
		return err
	}
	began := time.Now()
	if err := a.meter.await(func() error { return a.committer.commit(ctx, a.reached, a.Resync) }); err != nil {
		a.doubtful = a.reached
		if code := fault.From(err, fault.Internal).Code; ctx.Err() != nil || code.Transient() || code == fault.SinkUnsettled {
			return err
		}
		if refused(); a.resends(err) {
			return errors.Join(err, a.Letters.Unsent(ctx))
		}
		_ = a.Letters.Refused(ctx) // what stays staged is settled by the next Begin
		return err
	}
	a.committed.Store(true)
	added := a.meter.commit()
	a.meter.tell(func(t Tally) { t.Committed(added, time.Since(began)) })
	a.tab.Settle(true)
	a.Resync = slices.DeleteFunc(slices.Clone(a.Resync), func(stream string) bool { return a.reached[stream] != "" })
	reached := a.reached
	a.tries, a.resent, a.exposed, a.replaying, a.reached = 0, 0, false, false, connector.Positions{}
	if err := a.Letters.Committed(ctx); err != nil {
		return err
	}
	if err := a.history.forget(ctx, func(stream string) bool { return reached[stream] != "" || !a.Read().Resumes() }); err != nil {
		return err
	}
	a.durable.Store(new(without(a.committer.held, a.Resync)))
	a.rest()
	return nil
}

// fromStart reports whether none of the stream's rows will have come before the next commit's.
func (a *attempt) fromStart(stream string) bool {
	return !a.ReplayOnly && (a.committer.held[stream] == "" || slices.Contains(a.Resync, stream))
}

func (a *attempt) refuseMisnamed(ctx context.Context) error {
	wrong, doubtful := a.chain.misnamed(a.history, a.fromStart)
	if len(wrong) > 0 {
		return wrong[0]
	}
	for _, missing := range doubtful {
		a.meter.Warn(missing)
	}
	return a.history.add(ctx, &a.chain.seen, a.fromStart)
}

func (a *attempt) rest() {
	a.meter.rest(a.caughtUpAt, len(a.Resync)+len(a.failed) == 0)
	for _, settled := range a.settling {
		close(settled)
	}
	if a.settling = nil; a.Follow && !a.caughtUpAt.IsZero() {
		a.board.pass(a.Lane)
	}
}

// settleCounts keeps the rows of a commit whose reply was lost, and forgets those that will be read again.
func (r *run) settleCounts(held connector.Positions) {
	took := len(r.doubtful) > 0 && len(r.Resync) == 0
	for stream, position := range r.doubtful {
		took = took && held[stream] == position
	}
	if r.doubtful = nil; took {
		added := r.meter.commit()
		r.meter.tell(func(t Tally) { t.Committed(added, 0) })
	}
	r.meter.rollBack()
	r.tab.Settle(took)
}
