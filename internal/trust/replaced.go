package trust

import (
	"context"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// suspects holds the keys in the clear that may be masked ones under new names, each with that one.
type suspects map[string]string

// suspectsOf looks for a rename in a sparse file, where a column that is merely lacking says nothing.
// A suspect is remembered, since a later read of more rows would take it for one key among others.
func (v *Veil) suspectsOf(ctx context.Context, object *record.Object, batch *record.Batch) (suspects, error) {
	if batch.Origin.InPlaceOf == nil {
		return suspects{}, nil
	}
	key := v.streamKey("mask-suspects", batch.Stream)
	known, err := recall[suspects](ctx, v.memory, key)
	if err != nil {
		return nil, err
	}
	found := v.suspectsIn(object, batch)
	maps.Copy(found, known)
	maps.DeleteFunc(found, func(suspect, masked string) bool {
		return someRowHasBoth(batch, suspect, masked) || slices.ContainsFunc(v.connection.MaskUnrelated, func(pattern string) bool { return NamesColumn(pattern, object, suspect) })
	})
	if !maps.Equal(found, known) {
		err = memorise(ctx, v.memory, key, found)
	}
	return found, err
}

func (v *Veil) refuseSuspects(found suspects, object *record.Object, batch *record.Batch) error {
	for _, suspect := range slices.Sorted(maps.Keys(found)) {
		place := batch.Schema.Index(suspect)
		rule := slices.IndexFunc(v.rules, func(rule maskRule) bool { return rule.hides(object, found[suspect]) })
		if place < 0 || rule < 0 || batch.Origin.InPlaceOf == nil || batch.Rows == 0 || lacks(batch, place) {
			continue
		}
		// Another file may have brought the two together since, and need not have been bound yet.
		if instead, lacking := batch.Origin.InPlaceOf(found[suspect]); !lacking || slices.Contains(instead, suspect) {
			// The key is not shown, since it may be data.
			return fault.New(fault.TrustMask, "%s is not read: the connection %s masks %s, and a new key that has come without it may be that one under another name",
				object.Name, v.connection.Name, fault.Quote(v.rules[rule].written)).At("connection").
				Suggest("Ask the operator to edit the connection in penstock.yaml. If it is, give both names in that rule, as old|new. If it is not, list the key under mask_unrelated.")
		}
	}
	return nil
}

// suspectsIn finds the columns in the clear that have never come with any of the masked ones that the file lacks.
func (v *Veil) suspectsIn(object *record.Object, batch *record.Batch) suspects {
	found, first := suspects{}, true
	for _, field := range slices.Concat(batch.Schema.Fields, batch.Origin.Omitted) {
		for _, rule := range v.rules {
			if !rule.hides(object, field.Name) {
				continue
			}
			instead, lacks := batch.Origin.InPlaceOf(field.Name)
			if !lacks || v.spelledOtherwise(object, batch, field.Name) || slices.ContainsFunc(instead, func(name string) bool { return rule.hides(object, name) }) {
				continue
			}
			for _, name := range instead {
				if first && !v.masked(object, name) {
					found[name] = field.Name
				}
			}
			first = false
			maps.DeleteFunc(found, func(name, _ string) bool { return !slices.Contains(instead, name) })
		}
	}
	return found
}

func someRowHasBoth(batch *record.Batch, one, other string) bool {
	i, j := batch.Schema.Index(one), batch.Schema.Index(other)
	for row := 0; row < batch.Rows && i >= 0 && j >= 0; row++ {
		if !batch.Columns[i].IsAbsent(row) && !batch.Columns[j].IsAbsent(row) {
			return true
		}
	}
	return false
}
