package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
)

// heldRun is a run under this server's lease.
type heldRun struct {
	*liveRun
	// task is as it was when it was taken.
	task  store.Task
	drain context.CancelFunc
	// heldUntil is by this process's clock.
	heldUntil atomic.Pointer[time.Time]
	// awaited says that someone may be waiting to hear whether it has started.
	awaited atomic.Bool
}

var (
	errLeaseLost  = store.LeaseLost()
	errNotDrained = errors.New("the run did not reach a commit in time, so it was stopped and what it had not committed was discarded")
)

func (h *heldRun) checkLease() error {
	if time.Now().After(*h.heldUntil.Load()) {
		return errLeaseLost
	}
	return nil
}

// work is River's worker. It returns when the run has ended or been given back.
func (n *node) work(ctx context.Context, runID string) error {
	n.mu.Lock()
	earlier := n.held[runID]
	n.mu.Unlock()
	if earlier != nil {
		<-earlier.ended // it has lost its lease, but not yet let go of the pipeline
	}
	asked := time.Now()
	task, record, err := n.take(ctx, runID)
	if task == nil {
		return err
	}
	running, live := newLiveRun(ctx, record)
	defer live.cancel(nil)
	live.logger = slog.With("pipeline", record.Pipeline, "run", runID)
	if n.metrics != nil {
		live.series = n.metrics.Pipeline(record.Pipeline, record.Revision > 0)
	}
	draining, drain := context.WithCancel(n.leaving)
	defer drain()
	h := &heldRun{liveRun: live, task: *task, drain: drain}
	h.heldUntil.Store(new(asked.Add(tenure)))
	h.awaited.Store(task.Trial != "")
	n.mu.Lock()
	n.held[runID] = h
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.held[runID] == h {
			delete(n.held, runID)
		}
		h.final = h.snapshot()
		close(h.ended)
	}()
	go h.watch(running, draining, n.Drain)

	h.logger.Info("started on " + task.Node)
	cause := fault.Guard(func() error { return n.carryOut(running, draining, h) })
	for err = n.report(ctx, h, cause); err != nil && h.checkLease() == nil && ctx.Err() == nil; err = n.report(ctx, h, cause) {
		time.Sleep(heartbeat)
	}
	return err
}

// take returns no task if the run has ended or another server has it.
func (n *node) take(ctx context.Context, runID string) (taken *store.Task, run *store.Run, err error) {
	err = n.store.Change(ctx, func(tx *store.Tx) error {
		task, err := tx.Task(runID)
		if task == nil || task.Node != "" {
			return err
		}
		if n.leaving.Err() != nil {
			return n.enqueue(ctx, tx, task)
		}
		if run, err = tx.Run(runID); err != nil {
			return err
		}
		task.Node, task.Lease, task.LeaseUntil = n.store.NodeID(), store.NewID("lease"), tx.Now.Add(leaseTime)
		taken, run.State, run.Node, run.UpdatedAt = task, store.Running, task.Node, now()
		run.Note("", "started on "+task.Node)
		if _, err := tx.UpdateRun(run); err != nil {
			return err
		}
		return tx.PutTask(task)
	})
	if err != nil {
		return nil, nil, err
	}
	return taken, run, nil
}

// watch ends a run that outstays its lease, or its time to drain. It needs nothing of the store, which may be what has failed.
func (h *heldRun) watch(running, draining context.Context, patience time.Duration) {
	var late <-chan time.Time
	for drain := draining.Done(); running.Err() == nil; {
		select {
		case <-drain:
			drain, late = nil, time.After(patience)
		case <-late:
			h.cancel(errNotDrained)
		case <-time.After(time.Until(*h.heldUntil.Load())):
			if err := h.checkLease(); err != nil {
				h.cancel(err)
			}
		case <-running.Done():
		}
	}
}

func (n *node) carryOut(ctx, draining context.Context, h *heldRun) error {
	definition, err := n.definitionOf(ctx, h)
	if err != nil {
		return err
	}
	pipeline, err := n.load(ctx, definition)
	if err != nil {
		return err
	}
	records := n.store.Under(h.task.Lease)
	g := &gate{heldRun: h, ctx: ctx, records: records, onTrial: h.task.Trial != "", appending: map[*engine.Lane]bool{}}
	request := engine.GraphRequest{RunRequest: engine.RunRequest{Drain: draining, TakesOver: h.task.Lapsed, Provisional: g.onTrial},
		Prepare: g.prepare, Completed: g.completed, Done: map[*engine.Lane]bool{}}
	if pipeline.Graph.Resumes() {
		request.Follow, request.Resync = h.task.Follow, h.task.Resync
	}
	for _, lane := range pipeline.Graph.Lanes {
		request.Done[lane] = slices.Contains(h.task.Done, lane.Part)
	}
	return h.execute(ctx, records, pipeline, (*deadletter.Selection)(h.task.Replay), request)
}

// current returns the task as it is now, or nil if the lease has gone to another.
func (h *heldRun) current(tx *store.Tx) (*store.Task, error) {
	task, err := tx.Task(h.task.RunID)
	if task == nil || task.Lease != h.task.Lease {
		return nil, err
	}
	return task, nil
}

func (n *node) definitionOf(ctx context.Context, h *heldRun) (*store.Definition, error) {
	if h.task.Sealed != nil {
		return n.store.Entrusted(&h.task)
	}
	var revision *store.Revision
	pipeline := h.snapshot().Pipeline
	err := n.store.View(ctx, func(tx *store.Tx) (err error) {
		if revision, err = tx.Revision(pipeline, h.task.Revision); err == nil && revision == nil {
			return fault.New(fault.NotFound, "the pipeline has been removed")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return n.store.Unseal(revision)
}

// report ends the run or, if only this server's part in it has ended, queues it again.
func (n *node) report(ctx context.Context, h *heldRun, cause error) error {
	drained := errors.Is(cause, engine.ErrDrained)
	readAll := cause == nil && !h.pipeline.Graph.Resumes() && !h.pipeline.Selected
	return n.store.Change(ctx, func(tx *store.Tx) error {
		task, err := h.current(tx)
		switch {
		case task == nil:
			h.logger.Warn("the run is no longer this server's")
			return err
		case task.Halt == "" && (drained || errors.Is(cause, errNotDrained) || errors.Is(cause, errLeaseLost)):
			h.note("", "given back to the queue by "+task.Node)
			run := h.snapshot()
			if err := heed(tx, task, run); err != nil {
				return err
			}
			return n.requeue(ctx, tx, task, run)
		case drained && task.Follow && h.pipeline.Graph.Resumes():
			cause = nil // following has no other end
		case drained:
			cause = fault.New(fault.Cancelled, "the run was stopped after committing what it had read")
		}
		run := h.conclude(cause)
		if task.ReadAll = readAll; run.State == store.Failed {
			task.GaveUp = run.Error.Code.Transient() && h.pipeline != nil && h.pipeline.Graph.Lanes[0].Retry.Attempts != nil
			h.logger.Error(run.Error.Message, "code", run.Error.Code)
		} else {
			h.logger.Info(string(run.State), "written", run.Totals().Written)
		}
		return finish(tx, task, run)
	})
}
