package deadletter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// Office is what the keepers of one run's lanes share.
type Office struct {
	pipeline *spec.Pipeline
	records  *store.Store
	all      store.Letters
	panel    *engine.Panel
	// asked is nil unless the run only replays.
	asked *Selection
	// staging keeps dlq.max for the whole pipeline, and copying gives the dlq sink one writer at a time.
	staging, copying sync.Mutex
}

// New returns the office for a run, which only replays if there is a selection.
func New(pipeline *spec.Pipeline, records *store.Store, panel *engine.Panel, replay *Selection) *Office {
	return &Office{pipeline: pipeline, records: records, all: records.Letters(pipeline.Name), panel: panel, asked: replay}
}

// Tolerant reports whether a refused row becomes a letter. If not, the keepers only follow the letters of earlier runs.
func (o *Office) Tolerant() bool { return o.asked != nil || o.pipeline.DLQ.Max > 0 }

// Needed reports whether the run can make a letter or supersede one.
func (o *Office) Needed(ctx context.Context) (bool, error) {
	if o.Tolerant() {
		return true, nil
	}
	counts, err := o.all.Counts(ctx)
	return len(counts) > 0, err
}

// Keeper returns a lane's.
func (o *Office) Keeper(lane *engine.Plan) *Keeper {
	return &Keeper{Office: o, lane: lane, stored: o.all.Of(lane.Part), meter: o.panel.Of(lane), newDoubts: map[int64]bool{}}
}

// SettleStrays ends the commits that were left staged by lanes which the pipeline no longer has. Nothing can tell any
// more whether they were made. The run must hold the pipeline's claim.
func (o *Office) SettleStrays(ctx context.Context) error {
	parts, err := o.all.Staging(ctx)
	for _, part := range parts {
		if err == nil && !slices.ContainsFunc(o.pipeline.Graph.Lanes, func(lane *engine.Plan) bool { return lane.Part == part }) {
			err = settle(ctx, o.all.Of(part), func(staged *outline) store.Outcome {
				staged.After = nil
				return staged.outcome(nil)
			})
		}
	}
	return err
}

// settle ends a lane's staged commit, if it has one.
func settle(ctx context.Context, stored store.Letters, judge func(*outline) store.Outcome) error {
	body, err := stored.Staged(ctx)
	if body == nil || err != nil {
		return err
	}
	var staged outline
	if err := decode(body, &staged); err != nil {
		return fault.From(err, fault.StoreFailed)
	}
	return stored.Settle(ctx, judge(&staged))
}

// Asked returns the lanes that a replay has letters for.
func (o *Office) Asked(ctx context.Context) (map[*engine.Plan][]int64, error) {
	return o.sort(ctx, o.asked.has)
}

func (o *Office) sort(ctx context.Context, wanted func(*Letter) bool) (map[*engine.Plan][]int64, error) {
	byLane := map[*engine.Plan][]int64{}
	return byLane, Each(ctx, o.all, 0, func(l *Letter) bool {
		if wanted(l) {
			lane := l.Home(o.pipeline)
			byLane[lane] = append(byLane[lane], l.id)
		}
		return true
	})
}

// Attend is a GraphRequest's Meanwhile. Without it, whoever asks a run that follows for a letter of a lane that has ended would wait for ever.
func (o *Office) Attend(ctx context.Context, replay func(*engine.Plan) error) {
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		// A failure of the store ends the run by way of its lanes.
		due, _ := o.all.Due(ctx)
		if !slices.Contains(slices.Collect(maps.Values(due)), true) {
			continue
		}
		byLane, _ := o.sort(ctx, func(l *Letter) bool { return due[l.id] })
		for lane, ids := range byLane {
			if err := replay(lane); err != nil && ctx.Err() == nil {
				o.panel.Of(lane).Warn(new(*fault.From(err, fault.Internal)))
				_ = o.all.Withdraw(ctx, ids)
			}
		}
	}
}
