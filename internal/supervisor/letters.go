package supervisor

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
)

func isActive(err error) bool {
	return err != nil && fault.From(err, fault.StoreFailed).Code == fault.RunActive
}

// delegate leaves a replay's letters to the run that has the pipeline, and takes them back, with the claim, if that
// ends first. It returns no release if there is nothing more to do.
func delegate(ctx context.Context, office *deadletter.Office, records *store.Store, pipeline string) (release func(), _ error) {
	done, err := office.Delegate(ctx, func() (_ bool, err error) {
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

// arrangeLetters gives each lane of a run that holds the pipeline's claim its keeper, if it needs one.
func arrangeLetters(ctx context.Context, office *deadletter.Office, request *engine.GraphRequest) error {
	// The run that had the claim may have left some.
	if needed, err := office.Needed(ctx); !needed || err != nil {
		return err
	}
	var asked map[*engine.Lane][]int64
	err := office.SettleStrays(ctx)
	if err == nil && request.ReplayOnly {
		asked, err = office.Asked(ctx)
	} else if request.Follow {
		request.Meanwhile = office.Attend
	}
	prepare := request.Prepare
	request.Prepare = func(lane *engine.Lane, own *engine.RunRequest) {
		if prepare(lane, own); asked == nil || len(asked[lane]) > 0 {
			own.Letters = office.Keeper(lane)
		}
	}
	return err
}
