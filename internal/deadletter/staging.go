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
)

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
	if k.staged = nil; len(k.touched) == 0 {
		return nil
	}
	return k.stored.Settle(context.WithoutCancel(ctx), store.Outcome{Answered: k.answered})
}

// Unsent is Refused without answering those who asked for a replay.
func (k *Keeper) Unsent(ctx context.Context) error {
	k.answered = nil
	return k.Refused(ctx)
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

// SettleStrays ends the commits that were left staged by lanes which the pipeline no longer has. Nothing can tell any
// more whether they were made. The run must hold the pipeline's claim.
func (o *Office) SettleStrays(ctx context.Context) error {
	parts, err := o.all.Staging(ctx)
	for _, part := range parts {
		if err == nil && !slices.ContainsFunc(o.pipeline.Graph.Lanes, func(lane *engine.Lane) bool { return lane.Part == part }) {
			err = settle(ctx, o.all.Of(part), func(staged *outline) store.Outcome {
				staged.After = nil
				return staged.outcome(nil)
			})
		}
	}
	return err
}
