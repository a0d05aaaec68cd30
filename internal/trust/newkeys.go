package trust

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// keyWatch looks for a rename in a sparse stream. There a masked key may well be lacking, but not where a new one turns up.
type keyWatch struct {
	company
	// passed holds the keys in the clear that need no second look, and noted the company's most as it was last stored.
	passed map[string]bool
	noted  map[string]int
}

// keyNote is what a stream's reads tell later ones. It outlasts an edit of the rules, which must let no suspect out.
type keyNote struct {
	// Shown holds true for a key that has been let out in the clear, and false for one that was refused.
	Shown map[string]bool `json:"shown"`
	// Most is a company's.
	Most map[string]int `json:"most"`
}

// Survey returns what takes the outlines of one read, ahead of its rows.
func (v *Veil) Survey() func(record.Outline) {
	var met trail
	return func(rows record.Outline) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.watchOf(rows.Stream).learn(v.rules, objectOf(rows.Stream, rows.Origin), rows, &met)
	}
}

func (v *Veil) watchOf(stream string) *keyWatch {
	if v.watches[stream] == nil {
		v.watches[stream] = &keyWatch{company: company{near: map[string]map[string]nearness{}, most: map[string]int{}}, passed: map[string]bool{}}
	}
	return v.watches[stream]
}

// judgeKeys refuses a new key that may be a masked one. Its keys count as shown only if the other checks pass too.
func (v *Veil) judgeKeys(ctx context.Context, object *record.Object, batch *record.Batch, preview bool, otherChecks func() error) error {
	watch := v.watchOf(batch.Stream)
	rows, fresh := v.outline(watch, object, batch)
	if watch.learn(v.rules, object, rows, &trail{}); len(fresh) == 0 && maps.Equal(watch.most, watch.noted) {
		return otherChecks()
	}
	noteKey := fmt.Sprintf("mask-keys/v1/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", v.chosen, batch.Stream)))
	note, err := recall[keyNote](ctx, v.memory, noteKey)
	if err != nil {
		return err
	}
	for _, rule := range v.rules {
		watch.most[rule.written] = max(watch.most[rule.written], note.Most[rule.written])
	}
	// Keys that are data would add up without end.
	if note.Shown == nil || len(note.Shown) > 2*record.MaxColumns {
		note.Shown = maps.Clone(watch.passed)
	}
	note.Most = watch.most
	refusal := v.refuseSuspects(watch, object, batch, rows, fresh, note.Shown)
	// A preview has not surveyed all the rows, so its doubt must not bind a run.
	if refusal != nil && preview {
		return refusal
	} else if refusal == nil {
		if err := otherChecks(); err != nil {
			return err
		}
		for _, key := range fresh {
			note.Shown[key], watch.passed[key] = true, true
		}
	}
	if err := memorise(ctx, v.memory, noteKey, note); err != nil {
		return err
	}
	watch.noted = maps.Clone(watch.most)
	return refusal
}

// outline returns the rows of the batch's masked keys and of those in the clear that are yet to pass, which it also lists.
func (v *Veil) outline(watch *keyWatch, object *record.Object, batch *record.Batch) (rows record.Outline, fresh []string) {
	rows = record.Outline{Origin: batch.Origin, Rows: map[string][]int32{}}
	for i, field := range batch.Schema.Fields {
		key := field.Name
		if batch.Rows == 0 || lacks(batch, i) || slices.Contains(batch.Origin.Metadata, key) {
			continue
		}
		if !v.masked(object, key) {
			if watch.passed[key] || slices.Contains(batch.Origin.Declared, key) ||
				slices.ContainsFunc(v.connection.MaskUnrelated, func(pattern string) bool { return NamesColumn(pattern, object, key) }) {
				continue
			}
			fresh = append(fresh, key)
		}
		var have []int32
		for row := range batch.Rows {
			if !batch.Columns[i].IsAbsent(row) {
				have = append(have, int32(row))
			}
		}
		rows.Rows[key] = have
	}
	return rows, fresh
}

// refuseSuspects notes each suspect in shown. From then on only a row can clear it, or an old writer's next line would.
func (v *Veil) refuseSuspects(watch *keyWatch, object *record.Object, batch *record.Batch, rows record.Outline, fresh []string, shown map[string]bool) (refusal error) {
	known := slices.Collect(maps.Keys(watch.near))
	for _, field := range batch.Origin.Omitted {
		if watch.near[field.Name] == nil {
			known = append(known, field.Name)
		}
	}
	for _, rule := range v.rules {
		masked := slices.DeleteFunc(slices.Clone(known), func(key string) bool { return !rule.hides(object, key) })
		// Keys of one rule that no row has together may be one column.
		needed := min(max(watch.most[rule.written], 1), len(masked))
		if !slices.ContainsFunc(masked, func(key string) bool { return !rule.spells(object, key) }) {
			needed = min(needed, 1)
		}
		for _, key := range fresh {
			least := mingled
			wasShown, judged := shown[key]
			// A topic has many writers, and a later message may be from one that still uses the old name.
			if judged || object.Versioned {
				least = inOneRow
			}
			if wasShown || watch.count(masked, key, least) >= needed {
				continue
			}
			if shown[key] = false; refusal == nil {
				refusal = v.suspected(object, rule, batch, int(rows.Rows[key][0]))
			}
		}
	}
	return refusal
}

// suspected gives the key's place, not its name, which may be data.
func (v *Veil) suspected(object *record.Object, rule maskRule, batch *record.Batch, row int) *fault.Error {
	return batch.Blame(row, fault.New(fault.TrustMask, "%s is not read: the connection %s masks %s, and a new key that has come without it may be that one under another name",
		object.Name, v.connection.Name, fault.Quote(rule.written)).At("connection").
		Suggest("Ask the operator to edit the connection in penstock.yaml. If it is, give both names in that rule, as old|new. If it is not, list the key under mask_unrelated."))
}
