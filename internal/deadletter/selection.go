package deadletter

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/fault"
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
	case l.unconfirmed && !k.repeatable(l) && (unnamed || (k.asked != nil && k.cutShort)):
		return inDoubt()
	case unnamed && differ(l.Params, k.pipeline.Passage(k.feed(l.Stream)).Params):
		return heldBack("Replay with the params that it was read with, or by its id.", "its transforms had other params, and with these might leave it out")
	}
	return nil
}

// repeatable reports whether writing the letter twice is as good as once. A second move finds no row to take its absent cells from.
func (k *Keeper) repeatable(l *Letter) bool {
	return k.keyed() && (len(l.Rows) < 2 || !l.last().partial())
}

func inDoubt() *fault.Error {
	return heldBack("Look in the sink. If the row is not there, replay the letter by its id; if it is, discard it.", "a commit was cut short, so its row may be in the sink already")
}
