package trust

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// checkSibling holds a file against the others of its stream, which share their columns, also when other runs read them.
func (v *Veil) checkSibling(ctx context.Context, object *record.Object, batch *record.Batch) error {
	if batch.Origin.File == "" || object.Sparse {
		return v.refuseReplaced(object, batch)
	}
	for _, rule := range v.rules {
		if (!strings.Contains(rule.pattern, ".") || rule.covers(object)) && !rule.hidesAny(object, batch.Schema.Fields) {
			return v.unmatched(object, rule.written)
		}
	}
	key := fmt.Sprintf("mask-files/v1/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", v.connection.Mask.Keys(), v.chosen)))
	note, err := v.memory.Get(ctx, key)
	var earlier []string
	if err == nil && note != "" {
		err = json.Unmarshal([]byte(note), &earlier)
	}
	if err != nil {
		return fault.From(err, fault.StoreFailed)
	}
	var hidden []string
	for _, field := range batch.Schema.Fields {
		if v.masked(object, field.Name) {
			hidden = append(hidden, strings.ToLower(field.Name))
		}
	}
	for _, name := range earlier {
		if v.masked(object, name) && !slices.Contains(hidden, name) {
			return v.unmatched(object, name)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier, hidden))))
	if len(all) == len(earlier) {
		return nil
	}
	text, _ := json.Marshal(all) // text always marshals
	return v.memory.Put(ctx, key, string(text))
}

func (v *Veil) masked(object *record.Object, column string) bool {
	return methodFor(v.rules, object, column) != ""
}

// refuseReplaced looks for a rename in a sparse file, where a column that is merely lacking says nothing.
// The sign of one is a column in the clear that has never come with any of the masked ones that the file lacks.
func (v *Veil) refuseReplaced(object *record.Object, batch *record.Batch) error {
	if batch.Origin.InPlaceOf == nil {
		return nil
	}
	masked := func(name string) bool { return v.masked(object, name) }
	var suspects []string
	blamed := ""
	for _, field := range slices.Concat(batch.Schema.Fields, batch.Origin.Omitted) {
		for _, rule := range v.rules {
			if !rule.hides(object, field.Name) {
				continue
			}
			instead, lacks := batch.Origin.InPlaceOf(field.Name)
			if !lacks || slices.ContainsFunc(instead, func(name string) bool { return rule.hides(object, name) }) {
				continue
			}
			if blamed == "" {
				blamed, suspects = rule.written, slices.DeleteFunc(slices.Clone(instead), masked)
			}
			suspects = slices.DeleteFunc(suspects, func(name string) bool { return !slices.Contains(instead, name) })
		}
	}
	if len(suspects) > 0 {
		return v.unmatched(object, blamed)
	}
	return nil
}
