package supervisor

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
)

// lettersFor returns nil for a run that can neither make a dead letter nor supersede one.
func (s *Supervisor) lettersFor(ctx context.Context, run *liveRun) (engine.DeadLetters, error) {
	keeper := deadletter.New(run.pipeline, s.store, &run.meter, run.request.Replay)
	if keeper.Tolerant() {
		return keeper, nil
	}
	stored := s.store.Letters(run.pipeline.Name)
	counts, err := stored.Counts(ctx)
	if err != nil || len(counts) == 0 {
		return nil, err
	}
	return keeper, nil
}

// claim returns no release if the run has nothing more to do. A replay that finds the pipeline running leaves its
// letters to that run, and takes them back if that ends first.
func (s *Supervisor) claim(ctx context.Context, run *liveRun) (release func(), err error) {
	release, err = s.store.Claim(ctx, run.pipeline.Name)
	if run.request.Replay == nil || err == nil || fault.From(err, fault.StoreFailed).Code != fault.RunActive {
		return release, err
	}
	done, err := deadletter.New(run.pipeline, s.store, &run.meter, run.request.Replay).Delegate(ctx, func() (bool, error) {
		if release, err = s.store.Claim(ctx, run.pipeline.Name); err != nil && fault.From(err, fault.StoreFailed).Code != fault.RunActive {
			return false, err
		}
		return release != nil, nil
	})
	if release != nil && (done || err != nil) {
		release()
		return nil, err
	}
	return release, err
}
