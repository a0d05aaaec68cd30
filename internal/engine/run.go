package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
)

// RunRequest is what a run is given beside its Lane.
type RunRequest struct {
	// Notes is what the pipeline remembers between runs.
	Notes connector.Notes
	// Follow goes on until ctx ends. Resync names the streams that start again.
	Follow bool
	Resync []string
	// Letters is nil if the first bad row fails its stream.
	Letters DeadLetters
	// ReplayOnly reads nothing, and delivers the Letters that are due.
	ReplayOnly bool
	// Log, if set, hears of each failure that the run outlives.
	Log func(*fault.Error)
	// Drain, if set, asks by ending that the run commit what it has read, and end with ErrDrained.
	// A full read has nothing to commit before its end, so it goes on.
	Drain context.Context
	// Committing, if set, is called before each commit, and its error ends the run. Refused is called if the commit surely was not made.
	Committing func() (refused func(), _ error)
	// Provisional says that until its first commit the run must leave an earlier config able to go on in its place.
	Provisional bool
	// TakesOver is as in an OpenRequest.
	TakesOver bool
}

// ErrDrained ends a run that has left nothing uncommitted.
var ErrDrained = errors.New("the run was drained")

// company is what a lane has to do with the others of its run. Its zero value is for a lane that runs alone.
type company struct {
	// id is the Run of an OpenRequest.
	id    string
	board *board
	// hubs and spooled are as in a flowRequest.
	hubs    map[*Reader]*hub
	spooled bool
}

// run is what lasts from one attempt to the next.
type run struct {
	*Lane
	RunRequest
	company
	meter *Meter
	// tolerant and traced are as in a chain.
	tolerant, traced bool
	// targets holds where each stream goes. It is nil until the source has been asked.
	targets map[string]string
	failed  fault.List
	// moving says that an attempt has had something from its source. tries counts the failed ones since the last commit.
	moving bool
	tries  int
	// exposed says that a sink which cannot take rows back has had some since the last commit.
	exposed bool
	// doubtful holds the positions of a commit that failed, and may have taken place all the same.
	doubtful connector.Positions
	// resent counts the sink's Resends since the last commit. replaying says that a replay has begun and is not committed.
	resent    int
	replaying bool
	tab       governance.Tab
	// committed is read by the source.
	committed atomic.Bool
}

// Run moves rows until the source ends, committing at its checkpoints or, for a full read, once at the end.
// There is one way to recover: close, back off, reopen, and resume without the streams that failed for good.
// If any did, the error is the first one's, though the others are committed.
func (l *Lane) Run(ctx context.Context, request RunRequest, meter *Meter) error {
	return l.runIn(ctx, company{}, request, meter)
}

func (l *Lane) runIn(ctx context.Context, company company, request RunRequest, meter *Meter) error {
	r := &run{Lane: l, RunRequest: request, company: company, meter: meter, traced: request.Letters != nil, tab: governance.Tab{Purses: l.Purses}}
	if !r.traced {
		r.Letters = noLetters{}
	}
	if r.Drain == nil {
		r.Drain = context.Background()
	}
	if r.Committing == nil {
		r.Committing = func() (func(), error) { return func() {}, nil }
	}
	r.tolerant = r.Letters.Tolerant()
	err := fault.Guard(func() error { return r.persist(ctx) })
	if r.tab.Settle(r.exposed || r.doubtful != nil); err != nil && ctx.Err() != nil {
		// However a connector words a broken read, the cause is the cancellation.
		return fault.From(context.Cause(ctx), fault.Cancelled)
	}
	return err
}

func (r *run) persist(ctx context.Context) error {
	if err := r.planResync(ctx); err != nil {
		return err
	}
	for {
		if obstacle := r.board.obstacleTo(r.Lane, r.skipped()); obstacle != nil {
			if !r.giveUpOn(ctx, obstacle) {
				return r.failed[0]
			}
			continue
		}
		err := r.attempt(ctx)
		for _, shared := range r.hubs {
			shared.excuse(r.Lane, false)
		}
		if err == nil {
			r.meter.markDone()
			if len(r.failed) > 0 {
				return r.failed[0]
			}
			return nil
		}
		cause := fault.From(err, fault.Internal)
		if ctx.Err() != nil || errors.Is(err, ErrDrained) {
			return err
		}
		if _, bystander := errors.AsType[interrupted](err); bystander && !r.exposed {
			continue
		} else if bystander {
			return fault.New(cause.Code, "the read that this sink shares with another has failed: %s", cause.Message)
		}
		if r.resends(err) {
			r.resent++
			continue
		}
		if cause.Code.Transient() && !r.exposed && r.backOff(ctx, cause) {
			continue
		}
		if cause.Stream == "" || cause.Code.Transient() || cause.Code == fault.SinkFenced {
			return err
		}
		if !r.giveUpOn(ctx, cause) {
			return r.failed[0]
		}
	}
}

// resends reports whether to send the sink its rows again. Each time may bring more to light, but a source that
// keeps changing must not make it endless.
func (r *run) resends(err error) bool {
	const most = 10
	_, asked := errors.AsType[connector.Resend](err)
	return asked && r.resent < most
}

// Retry says how long a run outlasts a passing failure.
type Retry struct {
	Attempts *int `json:"attempts" min:"0" example:"20" doc:"How often to try again, with growing pauses, since the last commit. By default 8, or 2 if nothing has been read yet; a run that follows never gives up."`
}

// backOff waits, and reports whether to try again.
func (r *run) backOff(ctx context.Context, cause *fault.Error) bool {
	const shortest, longest, doublings = 250 * time.Millisecond, 15 * time.Second, 6
	// An address that has never answered is more likely wrong than down.
	most := 2
	if r.Retry.Attempts != nil {
		most = *r.Retry.Attempts
	} else if r.moving {
		most = 8
	}
	if r.tries >= most && (!r.Follow || r.Retry.Attempts != nil) {
		return false
	}
	pause := min(shortest<<min(r.tries, doublings), longest)
	r.meter.stumble(cause, time.Now().Add(pause))
	warning := fault.New(fault.RunRetried, "tried again after: %s [%s]", cause.Message, cause.Code)
	r.tries++
	r.meter.tell(Tally.Retried)
	r.log(warning)
	if r.moving {
		r.meter.Warn(warning)
	}
	select {
	case <-time.After(pause):
		return true
	case <-r.Drain.Done():
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *run) log(err *fault.Error) {
	if r.Log != nil {
		r.Log(err)
	}
}

// giveUpOn fails a stream, with those that stand or fall with it, and reports whether any is left to go on.
func (r *run) giveUpOn(ctx context.Context, cause *fault.Error) bool {
	again, replacing := slices.Contains(r.skipped(), cause.Stream), !r.Read().Resumes() || slices.Contains(r.Resync, cause.Stream)
	r.fail(cause)
	if names := r.Picked(); again || r.exposed || r.ReplayOnly || (len(names) == 1 && !strings.ContainsAny(names[0], "*?[")) || r.findTargets(ctx) != nil {
		return false
	}
	// A target that is replaced, or filled by one read, must not get only a part of its rows.
	// Nor may changes to it get ahead of those that they follow.
	if replacing || (r.Read() == connector.CDC && r.Write() == connector.Upsert) {
		for _, other := range r.sharing(cause.Stream) {
			if !slices.Contains(r.skipped(), other) {
				r.fail(ofStream(fault.New(cause.Code, "%s was not written, because it shares its target with %s, which failed", other, cause.Stream), other))
			}
		}
	}
	r.log(cause)
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.targets)), func(stream string) bool { return !slices.Contains(r.skipped(), stream) })
}

func (r *run) fail(cause *fault.Error) {
	r.failed = append(r.failed, cause)
	r.meter.fail(cause)
	r.board.fail(cause)
	r.Resync = slices.DeleteFunc(slices.Clone(r.Resync), func(stream string) bool { return stream == cause.Stream })
}

// unwanted names the streams that need no lookups. A replay may have letters of any.
func (r *run) unwanted() []string {
	if r.ReplayOnly {
		return nil
	}
	return r.skipped()
}

// skipped names the streams that have failed or are left out.
func (r *run) skipped() []string {
	streams := r.left()
	for _, failure := range r.failed {
		streams = append(streams, failure.Stream)
	}
	return streams
}
