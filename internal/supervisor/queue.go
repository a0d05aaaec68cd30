package supervisor

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// job is all that River knows of a run: the rest is in its task. Its JSON is stored.
type job struct {
	RunID string `json:"run_id"`
}

func (job) Kind() string { return "run" }

// A pipeline that has no schedule may run for ever, so it must neither wait behind the others nor hold them up.
const (
	boundedQueue  = "runs"
	standingQueue = "pipelines"
)

func (n *node) newQueue(ctx context.Context) (*river.Client[*sql.Tx], error) {
	driver, err := n.store.Queue(ctx)
	if err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, j *river.Job[job]) error { return n.work(ctx, j.Args.RunID) }))
	// A job is tried once and has no timeout: whatever goes wrong, the task's lease lapses and it gets another.
	client, err := river.NewClient(driver, &river.Config{
		ID: n.store.NodeID(), Workers: workers, MaxAttempts: 1, JobTimeout: -1,
		Queues:   map[string]river.QueueConfig{boundedQueue: {MaxWorkers: n.Runs}, standingQueue: {MaxWorkers: river.QueueNumWorkersMax}},
		PollOnly: true, FetchPollInterval: glance, FetchCooldown: 10 * time.Millisecond,
		CompletedJobRetentionPeriod: time.Minute, DiscardedJobRetentionPeriod: time.Hour,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return nil, fault.From(err, fault.InvalidArgument)
	}
	return client, nil
}

// submit queues a run that a caller has asked for.
func (n *node) submit(ctx context.Context, tx *store.Tx, run *store.Run, pipeline *spec.Pipeline, request Request) error {
	if waiting, err := tx.Waiting(); err != nil {
		return err
	} else if waiting >= n.Queued {
		return fault.New(fault.RunQueueFull, "%d runs are waiting already", waiting)
	}
	task := &store.Task{RunID: run.ID, Asked: true, Orders: store.Orders{Follow: request.Follow, Resync: request.Resync, Replay: (*store.Replay)(request.Replay)}}
	if err := tx.Entrust(task, request.Definition); err != nil {
		return err
	}
	if request.Deployed == nil || request.Replay != nil {
		return n.add(ctx, tx, run, task)
	}
	d, err := tx.Deployment(run.Pipeline)
	if err != nil {
		return err
	}
	if d.Active || d.Again {
		return store.Active(run.Pipeline).Suggest("inspect shows that run.")
	}
	// One that follows its source, and had failed, goes back to that afterwards.
	d.Again = !d.Stopped && d.Schedule == nil && slices.ContainsFunc(pipeline.Graph.Lanes, func(lane *engine.Lane) bool { return lane.Read().Resumes() })
	return n.activate(ctx, tx, d, run, task)
}

// wake queues a deployed pipeline's run. Since that clears its WakeAt, a tick fires once however many servers see it.
func (n *node) wake(ctx context.Context, tx *store.Tx, d *store.Deployment) error {
	run := newRecord(d.Pipeline)
	task := &store.Task{RunID: run.ID, Orders: store.Orders{Revision: d.Revision, Follow: d.Schedule == nil, Resync: d.Resync}}
	if run.Revision, d.Again = d.Revision, false; d.Trial != nil {
		task.Trial = d.Trial.ID
	}
	return n.activate(ctx, tx, d, run, task)
}

func (n *node) activate(ctx context.Context, tx *store.Tx, d *store.Deployment, run *store.Run, task *store.Task) error {
	d.RunID, d.Active, d.Retrying = run.ID, true, false
	if err := save(tx, d); err != nil {
		return err
	}
	return n.add(ctx, tx, run, task)
}

func (n *node) add(ctx context.Context, tx *store.Tx, run *store.Run, task *store.Task) error {
	run.Queued = true
	if err := tx.AddRun(run); err != nil {
		return err
	}
	return n.enqueue(ctx, tx, task)
}

// enqueue takes a task from whoever had it, and gives it a new job.
func (n *node) enqueue(ctx context.Context, tx *store.Tx, task *store.Task) error {
	options := &river.InsertOpts{Queue: boundedQueue}
	if !task.Asked && (task.Follow || task.Trial != "") {
		options.Queue = standingQueue
	}
	inserted, err := n.queue.InsertTx(context.WithoutCancel(ctx), tx.SQL(), job{task.RunID}, options)
	if err != nil {
		return err
	}
	task.Job, task.Node, task.Lease, task.LeaseUntil = inserted.Job.ID, "", store.NewID("lease"), tx.Now.Add(leaseTime)
	return tx.PutTask(task)
}

// rescue deals with a task whose lease has lapsed. One that no node has taken has a lease too, since River may have
// given its job to a process that then died.
func (n *node) rescue(ctx context.Context, tx *store.Tx, task *store.Task) error {
	if task.Node == "" {
		waiting, err := n.queue.JobGetTx(context.WithoutCancel(ctx), tx.SQL(), task.Job)
		if err != nil && !errors.Is(err, rivertype.ErrNotFound) {
			return err
		}
		if err == nil && waiting.State == rivertype.JobStateAvailable {
			task.LeaseUntil = tx.Now.Add(leaseTime)
			return tx.PutTask(task)
		}
	}
	if task.Halt != "" {
		return halt(tx, task.RunID, task.Halt)
	}
	run, err := tx.Run(task.RunID)
	if err != nil {
		return err
	}
	if err := tx.DeleteJob(task.Job); err != nil {
		return err
	}
	if task.Node != "" {
		lost := fault.New(fault.RunInterrupted, "the server %s stopped answering, so the run was queued again", task.Node)
		slog.Warn(lost.Message, "pipeline", run.Pipeline, "run", run.ID)
		run.Note(lost.Code, lost.Message)
		task.Lapsed = true
	}
	return n.requeue(ctx, tx, task, run)
}

// requeue lets another process go on with a run, unless that could write its rows twice.
func (n *node) requeue(ctx context.Context, tx *store.Tx, task *store.Task, run *store.Run) error {
	if task.Committing {
		run.End(fault.New(fault.SinkUnsettled, "the run was interrupted at its commit, so all of that commit's rows or none were written"))
		return finish(tx, task, run)
	}
	run.State, run.Started, run.RetryAt = store.Queued, false, time.Time{}
	if _, err := tx.UpdateRun(run); err != nil {
		return err
	}
	return n.enqueue(ctx, tx, task)
}
