package supervisor

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/store"
)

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
		return nil, fault.New(fault.NotFound, "there is no run %s", fault.Quote(id)).Suggest("list_runs shows the runs in this store.")
	}
	if !abandoned(run) {
		return run, nil
	}
	// The owner may have recorded its outcome and exited since the record was read.
	if run, err = s.store.Run(ctx, id); err != nil {
		return nil, err
	}
	return judged(run), nil
}

// EachRun is the store's, with each run as it is now.
func (s *Supervisor) EachRun(ctx context.Context, pipeline string, before int64, visit func(*store.Run) bool) error {
	return s.store.EachRun(ctx, pipeline, before, func(run *store.Run) bool { return visit(judged(run)) })
}

// Wait returns the run once it has ended, or as it is when patience runs out. It shows watch the run meanwhile.
func (s *Supervisor) Wait(ctx context.Context, id string, patience time.Duration, watch func(*store.Run)) (*store.Run, error) {
	const pollEvery = 100 * time.Millisecond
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
		run.State, run.Error = store.Failed, fault.New(fault.RunInterrupted, "the process ended without recording the run's outcome").
			Suggest("Run it again; it goes on from its last commit. Only before appending a full read again, check whether the rows are there.")
		run.EndStreams()
	}
	return run
}

func abandoned(run *store.Run) bool {
	const missedBeats = 60
	if run.State.Ended() {
		return false
	}
	host, _ := os.Hostname()
	return time.Since(run.UpdatedAt) > missedBeats*heartbeat || (host != "" && host == run.OwnerHost && !alive(run.OwnerPID))
}

func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
