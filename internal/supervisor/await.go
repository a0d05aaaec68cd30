package supervisor

import (
	"context"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/store"
)

// AwaitStop returns when a pipeline that is stopped has no run, or has been started again.
func (s *Supervisor) AwaitStop(ctx context.Context, pipeline string) error {
	for {
		status, err := s.await(ctx, pipeline, func(now *Status) bool { return !now.Active || !now.Stopped || now.lapsed })
		if err != nil || !status.Active || !status.Stopped {
			return err
		}
		// There may be no server left to notice.
		if err := s.store.Change(ctx, func(tx *store.Tx) error { return halt(tx, status.RunID, store.Drain) }); err != nil {
			return err
		}
	}
}

// Await returns why a trial failed, once it is decided and any revision that it falls back on has had time to start.
func (s *Supervisor) Await(ctx context.Context, pipeline, trial string) (refusal *fault.Error, _ error) {
	status, err := s.await(ctx, pipeline, func(now *Status) bool { return now.Trial == nil || now.Trial.ID != trial })
	switch {
	case err != nil:
		return nil, err
	case status.Verdict.Trial != trial:
		return fault.New(fault.PlanStale, "another change took its place before it had started").Suggest("Look at the pipeline with inspect."), nil
	case status.Verdict.Error != nil:
		const patience = 10 * time.Second
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_, _ = s.await(waiting, pipeline, (*Status).settled) // the verdict stands however that goes
	}
	return status.Verdict.Error, nil
}

func (s *Supervisor) await(ctx context.Context, pipeline string, done func(*Status) bool) (*Status, error) {
	for {
		status, err := s.Status(ctx, pipeline)
		if err != nil || done(status) {
			return status, err
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
