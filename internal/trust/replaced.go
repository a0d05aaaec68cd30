package trust

import (
	"context"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/record"
)

// refuseReplaced looks for a rename in a sparse file, where a column that is merely lacking says nothing.
// A suspect is remembered, since a later read of more rows would take it for one key among others.
func (v *Veil) refuseReplaced(ctx context.Context, object *record.Object, batch *record.Batch) error {
	if batch.Origin.InPlaceOf == nil {
		return nil
	}
	key := v.pathKey("mask-suspects")
	// Each suspect has the masked column that it may be.
	known, err := recall[map[string]string](ctx, v.memory, key)
	if err != nil {
		return err
	}
	suspects := v.suspectsIn(object, batch)
	maps.Copy(suspects, known)
	maps.DeleteFunc(suspects, func(suspect, masked string) bool { return someRowHasBoth(batch, suspect, masked) })
	if !maps.Equal(suspects, known) {
		if err := memorise(ctx, v.memory, key, suspects); err != nil {
			return err
		}
	}
	for _, field := range batch.Schema.Fields {
		if masked, suspect := suspects[field.Name]; suspect && v.masked(object, masked) {
			return v.unmatched(object, masked)
		}
	}
	return nil
}

// suspectsIn finds the columns in the clear that have never come with any of the masked ones that the file lacks.
func (v *Veil) suspectsIn(object *record.Object, batch *record.Batch) map[string]string {
	suspects, first := map[string]string{}, true
	for _, field := range slices.Concat(batch.Schema.Fields, batch.Origin.Omitted) {
		for _, rule := range v.rules {
			if !rule.hides(object, field.Name) {
				continue
			}
			instead, lacks := batch.Origin.InPlaceOf(field.Name)
			if !lacks || slices.ContainsFunc(instead, func(name string) bool { return rule.hides(object, name) }) {
				continue
			}
			for _, name := range instead {
				if first && !v.masked(object, name) {
					suspects[name] = field.Name
				}
			}
			first = false
			maps.DeleteFunc(suspects, func(name, _ string) bool { return !slices.Contains(instead, name) })
		}
	}
	return suspects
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
