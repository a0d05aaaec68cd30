package deadletter

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
)

// Selection is some of a pipeline's letters.
type Selection store.Replay

// Select fails if a named letter does not exist. No names mean all. It needs no key.
func Select(ctx context.Context, stored store.Letters, names []string) (*Selection, error) {
	existing, err := stored.Due(ctx)
	if err != nil {
		return nil, err
	}
	chosen := &Selection{Named: len(names) > 0}
	for _, name := range names {
		id, _ := strconv.ParseInt(strings.TrimPrefix(name, idPrefix), 10, 64) // no letter has the ID 0
		if _, exists := existing[id]; !exists {
			return nil, fault.New(fault.NotFound, "the pipeline has no dead letter %s", fault.Quote(name)).
				Suggest("It may have been replayed, superseded or discarded. list_dead_letters shows those that are left.")
		}
		chosen.IDs = append(chosen.IDs, id)
	}
	for id := range existing {
		if !chosen.Named {
			chosen.IDs = append(chosen.IDs, id)
		}
	}
	slices.Sort(chosen.IDs)
	chosen.IDs = slices.Compact(chosen.IDs)
	return chosen, nil
}

func (s *Selection) has(l *Letter) bool {
	_, found := slices.BinarySearch(s.IDs, l.id)
	return found
}

// passesOver says why a letter might do harm, until someone has looked and asks for it by name.
func (k *Keeper) passesOver(l *Letter) *fault.Error {
	unnamed := k.asked != nil && !k.asked.Named
	switch {
	case l.Doubtful && (unnamed || k.newDoubts[l.id]):
		return lookAlike()
	case l.unconfirmed && !k.repeatable(l) && unnamed:
		return inDoubt()
	case unnamed && differ(l.Params, k.pipeline.Passage(k.feed(l.Stream)).Params):
		return held("Replay with the params that it was read with, or by its id.", "its transforms had other params, and with these might leave it out")
	}
	return nil
}

// repeatable reports whether writing the letter twice is as good as once. A second move finds no row to take its absent cells from.
func (k *Keeper) repeatable(l *Letter) bool {
	return k.keyed() && (len(l.Rows) < 2 || !l.last().partial())
}

func inDoubt() *fault.Error {
	return held("Look in the sink. If the row is not there, replay the letter by its id; if it is, discard it.", "a commit was cut short, so its row may be in the sink already")
}

// Delegate has the run that is under way replay the selection, and counts what came of it. It reports false if
// claimed does first: then the replay is the caller's to make.
func (o *Office) Delegate(ctx context.Context, claimed func() (bool, error)) (done bool, err error) {
	const pollEvery = 100 * time.Millisecond
	waiting, ids := map[int64]delegated{}, []int64{}
	err = Each(ctx, o.all, 0, func(l *Letter) bool {
		switch k := o.Keeper(l.Home(o.pipeline)); {
		case !o.asked.has(l):
		case k.passesOver(l) != nil:
			k.meter.Warn(k.passesOver(l))
			k.meter.Credit(l.Stream, engine.Counts{Read: 1, DeadLettered: 1})
		default:
			waiting[l.id], ids = delegated{l.Stream, k.meter}, append(ids, l.id)
		}
		return true
	})
	if err == nil {
		err = o.all.Request(ctx, ids)
	}
	o.asked.IDs = nil
	for mine := false; err == nil; {
		var due map[int64]bool
		if due, err = o.all.Due(ctx); err != nil {
			break
		}
		if done = !slices.ContainsFunc(ids, func(id int64) bool { return due[id] }); done || mine {
			err = o.tally(ctx, waiting, due)
			break
		}
		select {
		case <-time.After(pollEvery):
			mine, err = claimed()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if withdrawn := o.all.Withdraw(context.WithoutCancel(ctx), ids); err == nil {
		err = withdrawn
	}
	return done, err
}

// delegated is where to count a letter that another run replays.
type delegated struct {
	stream string
	meter  *engine.Meter
}

// tally counts the letters that the other run has answered, and selects the rest.
func (o *Office) tally(ctx context.Context, waiting map[int64]delegated, due map[int64]bool) error {
	for id, letter := range waiting {
		switch isDue, stays := due[id]; {
		case isDue:
			o.asked.IDs = append(o.asked.IDs, id)
			delete(waiting, id)
		case stays:
			letter.meter.Credit(letter.stream, engine.Counts{Read: 1, DeadLettered: 1})
		default:
			letter.meter.Credit(letter.stream, engine.Counts{Read: 1, Written: 1})
		}
	}
	if slices.Sort(o.asked.IDs); len(waiting) > 0 {
		o.panel.Of(o.pipeline.Graph.Lanes[0]).Warn(fault.New(fault.RunActive, "the letters went through the run that is under way, and so through its config").
			Suggest("To replay them under another config, stop that run first."))
	}
	return Each(ctx, o.all, 0, func(l *Letter) bool {
		if letter, answered := waiting[l.id]; answered && l.Held != nil {
			letter.meter.Warn(l.Held)
		}
		return true
	})
}
