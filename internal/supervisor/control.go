package supervisor

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/schedule"
	"github.com/penstock-io/penstock/internal/store"
)

// Order is a plan as far as the store is concerned.
type Order struct {
	Pipeline string
	// Stamp is that of the state on which it was planned.
	Stamp string
	// Definition is nil if the revision stays.
	Definition *store.Definition
	Stopped    bool
	Schedule   *schedule.Cron
	// Resync is all that the next run starts again. Restart says that a run of the old revision cannot go on.
	Resync  []string
	Restart bool
	// Served says that a server is there to show whether the revision starts.
	Served bool
}

// Stamp returns what a plan for the pipeline depends on, and its deployment if it has one.
func Stamp(tx *store.Tx, pipeline string) (string, *store.Deployment, error) {
	if d, err := tx.Deployment(pipeline); d != nil {
		return d.Stamp, d, nil
	} else if err != nil {
		return "", nil, err
	}
	last, err := tx.Revision(pipeline, store.LastRun)
	if last == nil {
		return "", nil, err
	}
	return last.Stamp(), nil, nil
}

// Stale refuses a plan.
func Stale() *fault.Error {
	return fault.New(fault.PlanStale, "the hash is not that of this change to the pipeline as it is now, so nothing was changed")
}

func ifStill(tx *store.Tx, pipeline, stamp string) (*store.Deployment, error) {
	now, d, err := Stamp(tx, pipeline)
	if err == nil && now != stamp {
		return nil, Stale()
	}
	return d, err
}

// Apply makes the order the pipeline's state, unless that has changed since the plan. It returns the trial to Await, if there is one.
func (s *Supervisor) Apply(ctx context.Context, order Order) (trial string, err error) {
	err = s.store.Change(ctx, func(tx *store.Tx) error {
		d, err := ifStill(tx, order.Pipeline, order.Stamp)
		if err != nil {
			return err
		}
		d = cmp.Or(d, &store.Deployment{Pipeline: order.Pipeline, Wish: store.Wish{Stopped: true}})
		was := *d
		if order.Definition != nil {
			if err := tx.CheckKey(); err != nil {
				return err
			}
			if d.Revision, err = tx.AddRevision(d.Pipeline, order.Definition); err != nil {
				return err
			}
		}
		if d.Stopped, d.Schedule, d.Resync = order.Stopped, order.Schedule, order.Resync; order.Restart || !reflect.DeepEqual(d.Wish, was.Wish) {
			d.Stamp = store.NewID("stamp")
		}
		if !reflect.DeepEqual(d.Schedule, was.Schedule) {
			d.WakeAt = time.Time{}
		}
		ailing := order.Definition == nil && d.Schedule == nil && d.Failures > 0
		if !order.Restart && !d.Stopped && !was.Stopped && !ailing {
			return save(tx, d)
		}
		if order.Restart {
			d.Failures, d.LastError, d.Retrying, d.WakeAt, d.Done = 0, nil, false, time.Time{}, false
		}
		// A scheduled pipeline waits for its tick, unless it was asked for more, or its run is being cut short.
		if d.Trial, d.Again = nil, !d.Done && (d.Schedule == nil || len(d.Resync) > 0 || was.Active); d.Again && !d.Stopped && order.Served {
			d.Trial = trialAfter(&was, order.Restart)
			trial = d.Trial.ID
		}
		return saveAndHalt(tx, d, store.Drain)
	})
	return trial, err
}

// trialAfter falls back on the last revision that is not itself on trial.
func trialAfter(was *store.Deployment, replaces bool) *store.Trial {
	trial := &store.Trial{}
	if was.Trial != nil && was.Trial.Fallback != nil {
		*trial = *was.Trial
	} else if was.Revision > 0 && replaces {
		// One that has completed must not run again, since it may add its rows twice.
		trial.Fallback, trial.Failures, trial.Resume = &was.Wish, was.Failures, was.Active || was.Again || was.Retrying
	}
	trial.ID = store.NewID("trial")
	return trial
}

func notDeployed(tx *store.Tx, pipeline string) error {
	all, err := tx.Deployments()
	if err != nil {
		return err
	}
	var names []string
	for _, d := range all {
		names = append(names, d.Pipeline)
	}
	return NotDeployed(pipeline, names)
}

// ErrNoPipeline is the cause in each NotDeployed.
var ErrNoPipeline = errors.New("no pipeline")

// NotDeployed is given the names of the pipelines that are.
func NotDeployed(pipeline string, names []string) *fault.Error {
	err := fault.New(fault.NotFound, "%w %s is deployed", ErrNoPipeline, fault.Quote(pipeline))
	if len(names) == 0 {
		return err.Suggest("None is. Plan one with deploy, then apply it.")
	}
	return err.Suggest("%s", fault.Choose(pipeline, names))
}

// Deployed fails if the pipeline is not.
func Deployed(tx *store.Tx, pipeline string) (*store.Deployment, error) {
	d, err := tx.Deployment(pipeline)
	if d == nil && err == nil {
		return nil, notDeployed(tx, pipeline)
	}
	return d, err
}

// Resume starts a pipeline from any state, and returns the trial to Await, if there is one. One that works is left alone.
func (s *Supervisor) Resume(ctx context.Context, pipeline string) (trial string, err error) {
	err = s.store.Change(ctx, func(tx *store.Tx) error {
		status, err := StatusOf(tx, pipeline)
		if err != nil {
			return err
		}
		d := status.Deployment
		if d.Trial != nil {
			trial = d.Trial.ID
		}
		if d.Trial != nil || (!d.Stopped && (status.State == Running || status.State == Scheduled)) {
			return nil
		}
		if d.Stopped = false; d.Schedule == nil || d.Failures > 0 || d.Active || len(d.Resync) > 0 {
			trial = store.NewID("trial")
			d.Again, d.Done, d.Trial = true, false, &store.Trial{ID: trial}
		}
		return saveAndHalt(tx, d, store.Drain)
	})
	return trial, err
}

// Stop returns when the pipeline's run has ended, or ctx has.
func (s *Supervisor) Stop(ctx context.Context, pipeline string, how store.Halt) error {
	err := s.store.Change(ctx, func(tx *store.Tx) error {
		d, err := Deployed(tx, pipeline)
		if err != nil {
			return err
		}
		return stop(tx, d, how)
	})
	if err != nil {
		return err
	}
	return s.AwaitStop(ctx, pipeline)
}

// Remove stops a pipeline, calls vacate while no run can start, and forgets the pipeline if that works.
func (s *Supervisor) Remove(ctx context.Context, pipeline, stamp string, vacate func() error) error {
	deployed := false
	err := s.store.Change(ctx, func(tx *store.Tx) error {
		d, err := ifStill(tx, pipeline, stamp)
		if deployed = d != nil; !deployed {
			return err
		}
		stamp, d.Trial = store.NewID("stamp"), nil
		d.Stamp = stamp
		return stop(tx, d, store.Drain)
	})
	if err == nil && deployed {
		err = s.AwaitStop(ctx, pipeline)
	}
	if err != nil {
		return err
	}
	release, err := s.store.Claim(ctx, pipeline)
	if err != nil {
		return err
	}
	defer release()
	// It may have been changed or started while it drained.
	err = s.store.View(ctx, func(tx *store.Tx) error {
		d, err := ifStill(tx, pipeline, stamp)
		if d != nil && !d.Stopped {
			return Stale()
		}
		return err
	})
	if err == nil {
		err = vacate()
	}
	if err != nil {
		return err
	}
	return s.store.Change(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		if _, err := ifStill(tx, pipeline, stamp); err != nil {
			return err
		}
		return tx.Forget(pipeline)
	})
}
