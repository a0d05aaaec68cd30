package supervisor

import (
	"cmp"
	"context"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/store"
)

// pollEvery is how often those who wait look at the store.
const pollEvery = 100 * time.Millisecond

// Run returns a run as it is now.
func (s *Supervisor) Run(ctx context.Context, id string) (*store.Run, error) {
	if run := s.find(id); run != nil {
		return run.snapshot(), nil
	}
	run, err := s.store.Run(ctx, id)
	if err != nil {
		return nil, err
	}
	if run == nil {
		return nil, NoRun(id)
	}
	if !abandoned(run) {
		return judged(run), nil
	}
	// The owner may have recorded its outcome and exited since the record was read.
	again, err := s.store.Run(ctx, id)
	if err != nil {
		return nil, err
	}
	return judged(cmp.Or(again, run)), nil
}

// NoRun says that there is none of that ID.
func NoRun(id string) *fault.Error {
	return fault.New(fault.NotFound, "there is no run %s", fault.Quote(id)).Suggest("list_runs shows the runs in this store.")
}

// EachRun is the store's, with each run as it is now.
func (s *Supervisor) EachRun(ctx context.Context, pipeline string, before int64, visit func(*store.Run) bool) error {
	return s.store.EachRun(ctx, pipeline, before, func(run *store.Run) bool { return visit(judged(run)) })
}

// Wait returns the run once it has ended, or as it is when patience runs out. It shows watch the run meanwhile.
func (s *Supervisor) Wait(ctx context.Context, id string, patience time.Duration, watch func(*store.Run)) (*store.Run, error) {
	var ended chan struct{}
	if run := s.find(id); run != nil {
		ended = run.ended
	}
	for began := time.Now(); ; {
		run, err := s.Run(ctx, id)
		left := patience - time.Since(began)
		if err != nil || run.State.Ended() || left <= 0 {
			return run, err
		}
		watch(run)
		select {
		case <-ended:
		case <-time.After(min(left, pollEvery)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// judged shows a run whose process has died as failed. The record is left alone, since a read changes nothing.
func judged(run *store.Run) *store.Run {
	if abandoned(run) {
		log := run.Log
		run.End(fault.New(fault.RunInterrupted, "the process ended without recording the run's outcome").
			Suggest("Run it again; it goes on from its last commit. Only before appending a full read again, check whether the rows are there."))
		run.Log = log
	} else if run.Queued && run.State == store.Running && time.Since(run.UpdatedAt) > leaseTime {
		run.State = store.Queued // as it will be once a server sees that its own has gone
	}
	return run
}

func abandoned(run *store.Run) bool {
	const missedBeats = 60
	return !run.State.Ended() && !run.Queued && (time.Since(run.UpdatedAt) > missedBeats*heartbeat || gone(run.OwnerHost, run.OwnerPID))
}
