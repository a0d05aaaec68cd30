package trust

import (
	"cmp"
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
	// passed holds the keys in the clear that need no second look.
	passed map[string]bool
	// notedMasked is how many masked keys it knew when the note was last stored, and notedMost its most.
	notedMasked int
	notedMost   map[string]int
}

// keyNote is what a stream's reads tell later ones. It outlasts an edit of the rules, which must let no suspect out.
type keyNote struct {
	// Shown holds the keys that have been let out in the clear.
	Shown  []string `json:"shown"`
	Masked []string `json:"masked"`
	// Most is a company's.
	Most map[string]int `json:"most"`
}

// refusedNote lists the keys that runs have refused. It is the whole connection's, since a config chooses how to spell a path.
const refusedNote = "mask-refused/v1"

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

// judgeKeys refuses a new key that may be a masked one. The batch's keys count as shown only if the other checks pass too.
func (v *Veil) judgeKeys(ctx context.Context, object *record.Object, batch *record.Batch, preview bool, otherChecks func() error) error {
	watch := v.watchOf(batch.Stream)
	rows, fresh := v.outline(watch, object, batch)
	watch.learn(v.rules, object, rows, &trail{})
	if len(fresh) == 0 && len(watch.near) == watch.notedMasked && maps.Equal(watch.most, watch.notedMost) {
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
	note.Masked, note.Most = merged(note.Masked, slices.Collect(maps.Keys(watch.near))), maps.Clone(watch.most)
	refused, err := recall[[]string](ctx, v.memory, refusedNote)
	if err != nil {
		return err
	}
	if suspects, rule := v.suspects(watch, note, refused, object, batch, fresh); len(suspects) > 0 {
		// A preview has not surveyed all the rows, so its doubt must not bind a run.
		if !preview {
			err = memorise(ctx, v.memory, refusedNote, merged(refused, suspects))
		}
		return cmp.Or(err, v.suspected(object, rule, batch, int(rows.Rows[suspects[0]][0])))
	}
	if err := otherChecks(); err != nil {
		return err
	}
	for _, key := range fresh {
		watch.passed[key] = true
	}
	note.Shown = merged(note.Shown, fresh)
	watch.notedMasked, watch.notedMost = len(watch.near), note.Most
	return memorise(ctx, v.memory, noteKey, note)
}

// merged forgets the oldest names when there are too many, since keys that are data would add up without end.
func merged(old, more []string) []string {
	again := setOf(more)
	all := append(slices.DeleteFunc(slices.Clone(old), func(name string) bool { return again[name] }), more...)
	return all[max(len(all)-2*record.MaxColumns, 0):]
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// outline returns the rows of the batch's masked keys and of those in the clear that are yet to pass, which it also lists.
func (v *Veil) outline(watch *keyWatch, object *record.Object, batch *record.Batch) (rows record.Outline, fresh []string) {
	rows = record.Outline{Origin: batch.Origin, Rows: map[string][]int32{}}
	for i, field := range batch.Schema.Fields {
		key := field.Name
		if batch.Rows == 0 || batch.Lacks(i) || slices.Contains(batch.Origin.Metadata, key) {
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

// suspects returns those of the fresh keys that may be masked ones, and the rule that the first may be of.
func (v *Veil) suspects(watch *keyWatch, note keyNote, refused []string, object *record.Object, batch *record.Batch, fresh []string) (suspects []string, first maskRule) {
	known := merged(note.Masked, (&record.Schema{Fields: batch.Origin.Omitted}).Names())
	judged, wasRefused := setOf(note.Shown), setOf(refused)
	for _, rule := range v.rules {
		masked := slices.DeleteFunc(slices.Clone(known), func(key string) bool { return !rule.hides(object, key) })
		// Keys of one rule that no row has together may be one column.
		needed := min(max(note.Most[rule.written], 1), len(masked))
		if !slices.ContainsFunc(masked, func(key string) bool { return !rule.spells(object, key) }) {
			needed = min(needed, 1)
		}
		for _, key := range fresh {
			least := mingled
			// A later row may be from a writer that still uses the old name, which must not undo a refusal. A topic has many writers.
			if object.Versioned || wasRefused[key] {
				least = inOneRow
			}
			if judged[key] || watch.count(masked, key, least) >= needed {
				continue
			}
			if suspects, judged[key] = append(suspects, key), true; len(suspects) == 1 {
				first = rule
			}
		}
	}
	return suspects, first
}

// suspected gives the key's place, not its name, which may be data.
func (v *Veil) suspected(object *record.Object, rule maskRule, batch *record.Batch, row int) error {
	return batch.Blame(row, fault.New(fault.TrustMask, "%s is not read: the connection %s masks %s, and a new key that has come without it may be that one under another name",
		object.Name, v.connection.Name, fault.Quote(rule.written)).At("connection").
		Suggest("Ask the operator to edit the connection in penstock.yaml. If it is, give both names in that rule, as old|new. If it is not, list the key under mask_unrelated."))
}
