package deadletter

import (
	"context"
	"sync"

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
func (o *Office) Keeper(lane *engine.Lane) *Keeper {
	return &Keeper{Office: o, lane: lane, stored: o.all.Of(lane.Part), meter: o.panel.Of(lane), newDoubts: map[int64]bool{}}
}

// Asked returns the lanes that a replay has letters for.
func (o *Office) Asked(ctx context.Context) (map[*engine.Lane][]int64, error) {
	return o.byLane(ctx, o.asked.has)
}

func (o *Office) byLane(ctx context.Context, wanted func(*Letter) bool) (map[*engine.Lane][]int64, error) {
	byLane := map[*engine.Lane][]int64{}
	return byLane, Each(ctx, o.all, 0, func(l *Letter) bool {
		if wanted(l) {
			lane := l.Home(o.pipeline)
			byLane[lane] = append(byLane[lane], l.id)
		}
		return true
	})
}
