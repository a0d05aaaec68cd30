package supervisor

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
)

// lettersFor returns nil for a run that can neither make a dead letter nor supersede one.
func lettersFor(ctx context.Context, keeper *deadletter.Keeper, stored store.Letters) (engine.DeadLetters, error) {
	if keeper.Tolerant() {
		return keeper, nil
	}
	counts, err := stored.Counts(ctx)
	if err != nil || len(counts) == 0 {
		return nil, err
	}
	return keeper, nil
}

func isActive(err error) bool {
	return err != nil && fault.From(err, fault.StoreFailed).Code == fault.RunActive
}

// delegate leaves a replay's letters to the run that has the pipeline, and takes them back, with the claim, if that
// ends first. It returns no release if there is nothing more to do.
func delegate(ctx context.Context, keeper *deadletter.Keeper, records *store.Store, pipeline string) (release func(), _ error) {
	done, err := keeper.Delegate(ctx, func() (_ bool, err error) {
		if release, err = records.Claim(ctx, pipeline); isActive(err) {
			return false, nil
		}
		return release != nil, err
	})
	if release != nil && (done || err != nil) {
		release()
		return nil, err
	}
	return release, err
}
