package supervisor

import (
	"cmp"
	"context"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/store"
)

// State is where a deployed pipeline stands.
type State string

// The states.
const (
	Running State = "running"
	// Scheduled waits for its next tick, or for a server to take its run.
	Scheduled State = "scheduled"
	Retrying  State = "retrying"
	Completed State = "completed"
	Failed    State = "failed"
	Stopped   State = "stopped"
)

// Status is a deployed pipeline at one moment.
type Status struct {
	*store.Deployment
	State State
	// Run is its latest, or nil. Problem is why it is failing or, if it is not, what last went wrong.
	Run     *store.Run
	Problem *fault.Error
	// NextRetry and NextTick are zero if there is none.
	NextRetry, NextTick time.Time
	// Lag is how long ago the copy was last known to be complete. It is nil if it never was.
	Lag *time.Duration

	lapsed bool
}

// Status fails if the pipeline is not deployed.
func (s *Supervisor) Status(ctx context.Context, pipeline string) (status *Status, err error) {
	err = s.store.View(ctx, func(tx *store.Tx) (err error) {
		status, err = StatusOf(tx, pipeline)
		return err
	})
	if status == nil && err == nil {
		return nil, NotDeployed(pipeline, nil)
	}
	return status, err
}

// StatusOf is Status within a View or Change.
func StatusOf(tx *store.Tx, pipeline string) (*Status, error) {
	const enough = 3
	for looks := 1; ; looks++ {
		d, err := Deployed(tx, pipeline)
		if err != nil {
			return nil, err
		}
		// In a View the run may have ended since its pipeline was read.
		if status, err := statusOf(tx, d); err != nil || !d.Active || status.Run == nil || !status.Run.State.Ended() || looks == enough {
			return status, err
		}
	}
}

func statusOf(tx *store.Tx, d *store.Deployment) (_ *Status, err error) {
	s := &Status{Deployment: d, Problem: d.LastError}
	task, err := tx.Task(d.RunID)
	if err == nil {
		s.Run, err = tx.Run(d.RunID)
	}
	if err != nil {
		return nil, err
	}
	current := d.CurrentAt
	if task != nil && s.Run != nil {
		if s.State = s.stateOfRun(task, tx.Now); s.Run.CurrentAt.After(current) {
			current = s.Run.CurrentAt
		}
	} else {
		s.State = s.stateAtRest()
	}
	if !current.IsZero() {
		// A run is recorded only now and then, which is no lag of its own.
		seen := tx.Now
		if s.State == Running {
			seen = s.Run.UpdatedAt
		}
		s.Lag = new(max(seen.Sub(current), 0))
	}
	if s.NextTick = nextTick(d, tx.Now); d.Stopped {
		s.NextTick = time.Time{}
	} else if d.Schedule != nil && !d.Active && !d.Retrying {
		s.NextTick = d.WakeAt
	}
	return s, nil
}

func (s *Status) stateOfRun(task *store.Task, now time.Time) State {
	const overdue = 5 * heartbeat
	run, silent := s.Run, task.Node != "" && task.Halt != store.Abort && task.LeaseUntil.Sub(now) < leaseTime-overdue
	switch s.lapsed = task.Node != "" && task.LeaseUntil.Before(now); {
	case silent:
		s.NextRetry, s.Problem = task.LeaseUntil, fault.New(fault.RunInterrupted, "its server, %s, is not answering", task.Node).Suggest("Nothing: another server takes over when the lease lapses.")
		return Retrying
	case run.FailedStream() != nil:
		s.Problem = run.FailedStream()
		return Failed
	case run.Trouble != nil || s.Failures > 0:
		s.NextRetry, s.Problem = cmp.Or(run.RetryAt, run.UpdatedAt), cmp.Or(run.Trouble, s.Problem)
		return Retrying
	case task.Node == "":
		return Scheduled
	case stall(run) != nil:
		s.Problem = stall(run)
		return Retrying
	}
	return Running
}

// stall says which end has kept a run waiting for longer than it should, if one has.
func stall(run *store.Run) *fault.Error {
	const sinkPatience, sourcePatience = 30 * time.Second, time.Minute
	if waited := run.UpdatedAt.Sub(run.WaitingSince); !run.WaitingSince.IsZero() && waited > sinkPatience {
		return fault.New(fault.RunStalled, "the sink has not answered for %s", waited.Round(time.Second))
	}
	if late := run.UpdatedAt.Sub(run.SourceDueAt); !run.SourceDueAt.IsZero() && late > sourcePatience {
		return fault.New(fault.RunStalled, "the source's answer is %s overdue", late.Round(time.Second))
	}
	return nil
}

func (s *Status) stateAtRest() State {
	switch {
	case s.Stopped:
		return Stopped
	case s.Retrying || (s.Again && s.Failures > 0):
		s.NextRetry = s.WakeAt
		return Retrying
	case s.Failures > 0:
		return Failed
	case s.Again || s.Schedule != nil:
		return Scheduled
	}
	return Completed
}

// settled reports whether it is clear how the latest start went.
func (s *Status) settled() bool {
	return !s.Again && (!s.Active || s.Run == nil || s.Run.Started || s.Run.Trouble != nil || s.State == Failed)
}
