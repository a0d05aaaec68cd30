package trust

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// checkSibling holds a file against the others of its stream, which share their columns, also when other runs read them.
func (v *Veil) checkSibling(ctx context.Context, object *record.Object, batch *record.Batch) error {
	if batch.Origin.File == "" || object.Sparse {
		return nil
	}
	for _, rule := range v.rules {
		if (!strings.Contains(rule.pattern, ".") || rule.covers(object)) && !rule.hidesAny(object, batch.Schema.Fields) {
			return v.unmatched(object, rule.written)
		}
	}
	key := fmt.Sprintf("mask-files/v1/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", v.connection.Mask.Keys(), v.chosen, batch.Stream)))
	earlier, err := recall[[]string](ctx, v.memory, key)
	if err != nil {
		return err
	}
	var hidden []string
	for _, field := range batch.Schema.Fields {
		if v.masked(object, field.Name) {
			hidden = append(hidden, strings.ToLower(field.Name))
		}
	}
	for _, name := range earlier {
		if v.masked(object, name) && !slices.Contains(hidden, name) && !v.spelledOtherwise(object, batch, name) {
			return v.unmatched(object, name)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier, hidden))))
	if len(all) == len(earlier) {
		return nil
	}
	return memorise(ctx, v.memory, key, all)
}

func (v *Veil) masked(object *record.Object, column string) bool {
	return methodFor(v.rules, object, column) != ""
}

// spelledOtherwise reports whether a file has a masked column under another of the names that its rule gives.
func (v *Veil) spelledOtherwise(object *record.Object, batch *record.Batch, column string) bool {
	has := func(name string) bool { return !batch.Lacks(batch.Schema.Index(name)) }
	return slices.ContainsFunc(v.rules, func(rule maskRule) bool {
		return rule.spells(object, column) && slices.ContainsFunc(batch.Schema.Names(), func(name string) bool { return rule.spells(object, name) && has(name) })
	})
}

func recall[T any](ctx context.Context, memory connector.Notes, key string) (value T, _ error) {
	note, err := memory.Get(ctx, key)
	if err == nil && note != "" {
		err = json.Unmarshal([]byte(note), &value)
	}
	if err != nil {
		return value, fault.From(err, fault.StoreFailed)
	}
	return value, nil
}

func memorise[T any](ctx context.Context, memory connector.Notes, key string, value T) error {
	text, _ := json.Marshal(value) // text always marshals
	return memory.Put(ctx, key, string(text))
}
