package deadletter

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/record"
)

// Keeper is one lane's engine.DeadLetters. The run must hold the pipeline's claim, since the letters are kept in memory too.
type Keeper struct {
	*Office
	lane   *engine.Plan
	stored store.Letters
	meter  *engine.Meter

	held    connector.Positions
	resync  []string
	letters []*Letter
	probes  []*probe
	// repeats holds the letters that the same row, read again, replaces, by their content.
	repeats map[string][]*Letter
	made    int
	// started holds the streams that this attempt has had rows of.
	started map[string]bool
	recent  window

	// What the next commit does. answered is not empty for a replay.
	touched  []*Letter
	added    int
	answered []int64
	staged   *outline

	// newDoubts holds the letters that became Doubtful since the last Replay, which whoever asked for them cannot have seen.
	newDoubts map[int64]bool

	replaying      *Letter
	uncopied       bool
	scratch, loose []byte
}

var _ engine.DeadLetters = (*Keeper)(nil)

// outline is what tells, after a crash, whether the sink made a commit. Its JSON is stored.
type outline struct {
	Version int `json:"version"`
	// Before and After are the positions that it moves. A full read and a replay have none.
	Before connector.Positions `json:"before,omitempty"`
	After  connector.Positions `json:"after,omitempty"`
	Replay bool                `json:"replay,omitempty"`
	// Repeatable says that writing its rows twice does no harm.
	Repeatable bool `json:"repeatable,omitempty"`
}

// outcome guesses where it must, in the way that loses no row and lets no old one over a new one.
func (o *outline) outcome(held connector.Positions) store.Outcome {
	if o.Replay {
		return store.Outcome{Doubted: !o.Repeatable}
	}
	before, after := len(o.After) > 0, len(o.After) > 0
	for stream, position := range o.After {
		before, after = before && held[stream] == o.Before[stream], after && held[stream] == position
	}
	return store.Outcome{Made: after || !before, Doubted: !after && !before}
}

// Begin settles the commit that a crash or failure left staged, and loads the letters.
func (k *Keeper) Begin(ctx context.Context, held connector.Positions, resync []string) error {
	if err := settle(ctx, k.stored, func(staged *outline) store.Outcome { return staged.outcome(held) }); err != nil {
		return err
	}
	k.held, k.resync, k.started = connector.Positions{}, resync, map[string]bool{}
	k.recent = window{limit: k.pipeline.DLQ.Window}
	maps.Copy(k.held, held)
	return k.load(ctx)
}

func (k *Keeper) load(ctx context.Context) error {
	k.letters, k.probes, k.repeats = nil, nil, map[string][]*Letter{}
	k.touched, k.added, k.answered, k.staged, k.replaying = nil, 0, nil, nil, nil
	return Each(ctx, k.stored, 0, func(l *Letter) bool {
		if l.Home(k.pipeline) != k.lane {
			return true
		}
		k.enter(l)
		if k.uncopied = k.uncopied || !l.copied; l.unconfirmed || k.keyed() {
			k.repeats[l.content()] = append(k.repeats[l.content()], l)
		}
		return true
	})
}

func (k *Keeper) enter(l *Letter) {
	k.made++
	l.order, k.letters = k.made, append(k.letters, l)
	k.index(l)
}

func (k *Keeper) touch(l *Letter) {
	if !l.changed {
		l.changed, k.touched = true, append(k.touched, l)
	}
}

func (k *Keeper) add(l *Letter) error {
	// The same row from the same file keeps its id, and is not copied again.
	if same := k.repeats[l.content()]; len(same) > 0 && k.replaying == nil {
		earlier := same[0]
		if k.repeats[l.content()] = same[1:]; !earlier.gone || earlier.changed {
			k.replace(earlier, l)
			k.made++
			earlier.order = k.made
			return nil
		}
	}
	k.enter(l)
	k.touch(l)
	if k.added++; k.added > k.pipeline.DLQ.Max && k.replaying == nil {
		return k.full(l)
	}
	return nil
}

// replace gives a letter new content. It keeps its id, and comes back if this commit was to remove it.
func (k *Keeper) replace(l, next *Letter) {
	k.unindex(l)
	next.id, next.order, next.changed, next.copied, next.gone = l.id, l.order, l.changed, l.copied, false
	*l = *next
	k.index(l)
	k.touch(l)
}

func (k *Keeper) remove(l *Letter) {
	if l.gone {
		return
	}
	k.unindex(l)
	k.touch(l)
	if l.gone = true; l.id == 0 {
		// A row that keeps being refused must not fill the memory before the next commit.
		k.added, l.Rows = k.added-1, nil
	}
}

func (k *Keeper) removeAll(matches func(*Letter) bool) {
	for _, l := range k.letters {
		if matches(l) {
			k.remove(l)
		}
	}
}

func (k *Keeper) targetOf(stream string, object *record.Object) string {
	sink, able := k.lane.Sink.(connector.Resumer)
	if !able {
		return ""
	}
	return sink.Target(k.objectOf(stream, object))
}

// startOver drops the earlier letters of a target whose rows this run replaces.
func (k *Keeper) startOver(stream, target string) {
	if k.started[stream] {
		return
	}
	k.started[stream] = true
	resyncs, overwrites := slices.Contains(k.resync, stream), k.lane.Write() == connector.Overwrite
	k.removeAll(func(l *Letter) bool {
		sameTarget := l.stray == nil && l.Target == target && (target != "" || l.Stream == stream)
		replaced := (resyncs && l.Stream == stream && l.stray == nil) || ((resyncs || overwrites) && sameTarget)
		if replaced && l.id != 0 && !l.changed && !l.unconfirmed && !k.keyed() {
			k.repeats[l.content()] = append(k.repeats[l.content()], l)
		}
		return replaced && l.id != 0 && !l.changed
	})
}

// Prepare stages what the commit does to the letters. If that is nothing, it leaves the store alone.
func (k *Keeper) Prepare(ctx context.Context, positions connector.Positions) error {
	k.staged = &outline{Version: version, Before: connector.Positions{}, After: positions, Replay: len(k.answered) > 0,
		Repeatable: !slices.ContainsFunc(k.touched, func(l *Letter) bool { return !k.repeatable(l) })}
	for stream := range positions {
		k.staged.Before[stream] = k.held[stream]
	}
	if len(k.touched) == 0 {
		return nil
	}
	var puts []store.Letter
	var kept []*Letter
	var removals []int64
	for _, l := range k.touched {
		if l.gone {
			removals = append(removals, l.id)
			continue
		}
		body, err := json.Marshal(l)
		if err != nil {
			return fault.From(err, fault.Internal)
		}
		puts, kept = append(puts, store.Letter{ID: l.id, Code: l.Cause.Code, Body: body}), append(kept, l)
	}
	k.staging.Lock()
	defer k.staging.Unlock()
	if err := k.checkRoom(ctx, kept, removals); err != nil {
		return err
	}
	body, _ := json.Marshal(k.staged) // text always marshals
	if err := k.stored.Stage(ctx, body, puts, removals); err != nil {
		return err
	}
	for i, l := range kept {
		l.id, k.uncopied = puts[i].ID, k.uncopied || !l.copied
	}
	return nil
}

// checkRoom counts in the store, where letters may have been discarded meanwhile.
func (k *Keeper) checkRoom(ctx context.Context, kept []*Letter, removals []int64) error {
	if k.added == 0 || k.staged.Replay {
		return nil
	}
	waiting, err := k.stored.Due(ctx)
	if err != nil {
		return err
	}
	for _, id := range removals {
		delete(waiting, id)
	}
	room := k.pipeline.DLQ.Max - len(waiting)
	for _, l := range kept {
		if l.id != 0 {
			continue
		}
		if room--; room < 0 {
			return k.full(l)
		}
	}
	return nil
}

// Committed confirms what Prepare staged, and copies the new letters.
func (k *Keeper) Committed(ctx context.Context) error {
	outcome := store.Outcome{Made: true, Answered: k.answered}
	for _, l := range k.touched {
		if l.changed = false; !l.unconfirmed {
			outcome.Confirmed = append(outcome.Confirmed, l.id)
		}
	}
	if len(k.touched) > 0 {
		if err := k.stored.Settle(context.WithoutCancel(ctx), outcome); err != nil {
			return err
		}
		k.letters = slices.DeleteFunc(k.letters, func(l *Letter) bool { return l.gone })
	}
	maps.Copy(k.held, k.staged.After)
	k.touched, k.added, k.answered, k.staged = nil, 0, nil, nil
	k.copyOut(ctx)
	return nil
}

// Refused forgets what was staged for a commit that surely did not take place.
func (k *Keeper) Refused(ctx context.Context) error {
	if len(k.touched) == 0 {
		return nil
	}
	return k.stored.Settle(context.WithoutCancel(ctx), store.Outcome{Answered: k.answered})
}

// Unsent is Refused without answering those who asked for a replay.
func (k *Keeper) Unsent(ctx context.Context) error {
	k.answered = nil
	return k.Refused(ctx)
}
