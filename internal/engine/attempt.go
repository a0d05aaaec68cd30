package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// attempt is a run from the opening of its sink to the first failure.
type attempt struct {
	*run
	chain  *chain
	writer connector.Writer
	keeper *keeper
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
	warn := func(warning *fault.Error) { r.meter.warn(r.SinkError(warning)) }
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
	if a.keeper, err = r.newKeeper(ctx, writer, r.Notes); err != nil {
		return err
	}
	if err := a.refuseRenamed(); err != nil {
		return err
	}
	if in == nil {
		r.settleCounts(a.keeper.held)
	}
	if err := r.LookUp(ctx, r.unwanted()...); err != nil {
		return err
	}
	if err := r.Letters.Begin(ctx, a.keeper.held, r.Resync); err != nil {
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

// refuseRenamed keeps a named stream from appending from the start where one that has gone from the pipeline has been.
func (a *attempt) refuseRenamed() error {
	sink := a.resumer()
	if sink == nil || a.Feeds[0].Name == "" || a.Write() != connector.Append || a.ReplayOnly {
		return nil
	}
	for _, stream := range a.Picked() {
		if a.keeper.held[stream] != "" || slices.Contains(a.Resync, stream) || slices.Contains(a.skipped(), stream) {
			continue
		}
		for gone := range a.keeper.stored {
			if _, there := a.FeedOf(gone); !there && sink.Target(record.Object{Name: gone}) == sink.Target(record.Object{Name: stream}) {
				return ofStream(fault.New(fault.SourceReplaced, "%s has no position, and its target has the rows of a stream %s: if that was its name, they would be doubled", stream, fault.Quote(gone)).
					Suggest("Give it its old name, or run with resync. If it is another stream, keep %s in the file with status archived.", gone), stream)
			}
		}
	}
	return nil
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

func (a *attempt) readRequest() connector.ReadRequest {
	request := connector.ReadRequest{Skip: a.skipped()}
	if a.Read().Resumes() {
		request.From = without(a.keeper.held, a.Resync)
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
			a.meter.warn(holdsLog(stream))
		}
	}
}

func holdsLog(stream string) *fault.Error {
	return ofStream(fault.New(fault.SourceSlot, "%s is not run, so the source keeps its log from where that stream is", stream).
		Suggest("Run it too, or take it out of the pipeline if it is no longer wanted."), stream)
}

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
	request := passage{ReadRequest: a.readRequest(), chain: a.chain, hubs: a.hubs, spooled: a.spooled, deliver: func(e event) error {
		select {
		case in.events <- e:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
	for reader, shared := range a.hubs {
		if !slices.ContainsFunc(a.Feeds, func(feed *Feed) bool { return feed.read() == reader }) {
			shared.excuse(a.Plan, true)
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
		if err == nil && draining && len(a.reached)+len(a.ahead) == 0 {
			return ErrDrained
		}
		if err == nil && replayDue && len(a.reached)+len(a.ahead)+len(a.Resync) == 0 {
			replayDue, err = false, a.replay(ctx)
		}
		if err != nil {
			return err
		}
	}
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

// mayCommit holds at a checkpoint, unless a target is being refilled and one of its streams has yet to start again.
func (a *attempt) mayCommit() bool {
	return len(a.reached) > 0 && len(a.ahead) == 0 && !slices.ContainsFunc(a.Resync, func(stream string) bool {
		return a.reached[stream] != "" && slices.ContainsFunc(a.sharing(stream), func(other string) bool { return a.reached[other] == "" })
	})
}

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
		if a.settling = append(a.settling, e.settled); len(a.Sources) > 1 && !a.mayCommit() && len(a.reached)+len(a.ahead) > 0 {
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
	if len(a.reached)+len(a.ahead) == 0 {
		a.rest()
	}
	if _, delay := a.patience(); a.mayCommit() && (time.Since(a.since) >= delay || len(a.settling) > 0) {
		return a.commit(ctx)
	}
	return nil
}

func (a *attempt) rest() {
	a.meter.rest(a.caughtUpAt, len(a.Resync)+len(a.failed) == 0)
	for _, settled := range a.settling {
		close(settled)
	}
	if a.settling = nil; a.Follow && !a.caughtUpAt.IsZero() {
		a.board.pass(a.Plan)
	}
}

// homeless reports whether a batch is for no target: its stream has one for each parent row, and there was none.
func (p *Plan) homeless(batch *record.Batch) bool {
	return p.Spread != "" && batch.Origin.Parent == nil
}

// mostSpread bounds the targets of one child stream, each of which stays open until the commit.
const mostSpread = 1000

func (a *attempt) noteSpread(stream, name string) *fault.Error {
	if a.Spread == "" {
		return nil
	}
	target := strings.ToLower(name) // some databases and file systems do not mind case
	earlier := cmp.Or(a.spread[target], name)
	if a.spread[target] = name; earlier != name {
		return fault.New(fault.DataMismatch, "%s and %s of ${parent.%s} differ only in case, and may name the same target", fault.Quote(earlier), fault.Quote(name), a.Spread)
	} else if len(a.spread) > mostSpread {
		return fault.New(fault.DataTooLarge, "${parent.%s} gives %s more than %d targets", a.Spread, stream, mostSpread)
	}
	return nil
}

// send gives the sink a batch of the stream.
func (a *attempt) send(ctx context.Context, stream string, batch *record.Batch, reject connector.Reject) error {
	if a.homeless(batch) {
		return nil
	} else if refusal := a.noteSpread(stream, batch.Stream); refusal != nil {
		return a.SinkSite.Place(ofStream(refusal, stream)).Suggest("Write one target, and put the parent's value in a column with set.")
	}
	err := a.meter.await(func() error { return a.writer.Write(ctx, batch, reject) })
	if err == nil {
		return nil
	}
	blamed := a.SinkError(err)
	if blamed.Stream == "" || blamed.Stream == batch.Stream || a.feed(stream).Prefix != "" {
		blamed.Stream = stream
	}
	return blamed
}

func (a *attempt) write(ctx context.Context, trail *Trail) error {
	batch, reject, refused := trail.Out, failing(trail.Out), 0
	if a.tolerant {
		reject = func(row int, cause *fault.Error) error {
			refused++
			trail.Rejected = append(trail.Rejected, Rejection{len(a.feed(batch.Stream).Steps), row, a.SinkError(batch.Blame(row, cause))})
			return nil
		}
	}
	cost := a.spendingOf(batch)
	if err := a.tab.Spend(cost); err != nil {
		return err
	}
	a.exposed = a.exposed || (batch.Rows > 0 && a.resumer() == nil && !a.Read().Resumes())
	sent, err := a.ForSink(batch)
	if err != nil {
		return err
	}
	if err := a.send(ctx, batch.Stream, sent, reject); err != nil {
		return err
	}
	a.tab.Refund(refusedPart(cost, int64(refused)))
	a.meter.stage(batch.Stream, Counts{Read: int64(trail.Read), Written: int64(batch.Rows - refused), Filtered: int64(trail.Filtered), DeadLettered: int64(len(trail.Rejected))})
	return a.Letters.Written(ctx, trail)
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
	case len(a.reached)+len(a.ahead) == 0:
		return nil
	}
	return fault.New(fault.Internal, "the source has sent rows without a checkpoint: %v", slices.Sorted(maps.Keys(a.ahead)))
}

// commit keeps the order that makes a crash harmless: dead letters, then rows and position, and only then may the source forget.
func (a *attempt) commit(ctx context.Context) error {
	for _, missing := range a.chain.unmatched() {
		// The few rows of a later read need not have every column.
		if !a.ReplayOnly && (a.keeper.held[missing.Stream] == "" || slices.Contains(a.Resync, missing.Stream)) {
			return missing
		}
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
	if err := a.meter.await(func() error { return a.keeper.commit(ctx, a.reached, a.Resync) }); err != nil {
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
	a.tries, a.resent, a.exposed, a.replaying, a.reached = 0, 0, false, false, connector.Positions{}
	if err := a.Letters.Committed(ctx); err != nil {
		return err
	}
	a.durable.Store(new(without(a.keeper.held, a.Resync)))
	a.rest()
	return nil
}

// replay writes the letters that are due, in a commit of their own that moves no position.
func (a *attempt) replay(ctx context.Context) error {
	wrote := false
	err := a.Letters.Replay(ctx, func(batch *record.Batch, stage int, marks governance.Marks) error {
		a.meter.read(batch.Stream, batch.Rows)
		batch, err := a.withTombstones(batch)
		if err != nil {
			return err
		}
		trail, err := a.chain.pass(batch, stage, marks)
		if wrote = true; err != nil {
			return err
		}
		return a.write(ctx, trail)
	})
	if err != nil || !wrote {
		return err
	}
	a.replaying = true
	return a.commit(ctx)
}
