package deadletter

import (
	"context"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/record"
)

// Keeper is one lane's engine.DeadLetters. The run must hold the pipeline's claim, since the letters are kept in memory too.
type Keeper struct {
	*Office
	lane   *engine.Lane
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
	// cutShort says that a commit of this run has ended without an outcome. Whoever named a letter cannot have seen that either.
	cutShort bool

	replaying      *Letter
	uncopied       bool
	scratch, loose []byte
}

var _ engine.DeadLetters = (*Keeper)(nil)

// Begin settles the commit that a crash or failure left staged, and loads the letters.
func (k *Keeper) Begin(ctx context.Context, held connector.Positions, resync []string) error {
	if err := settle(ctx, k.stored, func(staged *outline) store.Outcome { return staged.outcome(held) }); err != nil {
		return err
	}
	k.cutShort = k.cutShort || k.staged != nil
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
			k.expectRepeat(l)
		}
		return true
	})
}

func (k *Keeper) enter(l *Letter) {
	k.made++
	l.order, k.letters = k.made, append(k.letters, l)
	k.index(l)
}

func (k *Keeper) expectRepeat(l *Letter) {
	content := l.content()
	k.repeats[content] = append(k.repeats[content], l)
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
			k.expectRepeat(l)
		}
		return replaced && l.id != 0 && !l.changed
	})
}
