package faucet

import (
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// These take nil for a value that is missing, or that has been reported.

func textOf(v *setting.Value) string {
	if v == nil {
		return ""
	}
	return v.Text
}

func itemsOf(v *setting.Value) []*setting.Value {
	if v == nil {
		return nil
	}
	return v.Items
}

func entriesOf(v *setting.Value) []setting.Entry {
	if v == nil {
		return nil
	}
	return v.Entries
}

// around puts text on both sides of a value's.
func around(before string, v *setting.Value, after string) *setting.Value {
	if v == nil {
		return nil
	}
	return dialect.Text(v, before+v.Text+after)
}

// listOf is nil without items.
func listOf(from *setting.Value, items []*setting.Value) *setting.Value {
	if len(items) == 0 {
		return nil
	}
	return dialect.List(from, items...)
}

// typed starts a connector's or a transform's block.
func typed(from *setting.Value, kind string) dialect.Block {
	return dialect.NewBlock(from).SetText("type", kind)
}

// unlessEmpty is nil for a block without keys.
func unlessEmpty(b dialect.Block) *setting.Value {
	if len(b.Entries) == 0 {
		return nil
	}
	return b.Value
}

// merge is faucet's one rule: maps merge, and all else replaces.
func merge(base, over *setting.Value) *setting.Value {
	switch {
	case over == nil:
		return base
	case base == nil || base.Shape != setting.Map || over.Shape != setting.Map:
		return over
	}
	merged := &setting.Value{Shape: setting.Map, Position: over.Position, Entries: slices.Clone(base.Entries)}
	places := map[string]int{}
	for i, entry := range base.Entries {
		places[entry.Key] = i
	}
	for _, entry := range over.Entries {
		if i, shared := places[entry.Key]; shared {
			entry.Value = merge(base.Entries[i].Value, entry.Value)
			merged.Entries[i] = entry
		} else {
			merged.Entries = append(merged.Entries, entry)
		}
	}
	return merged
}

// distinctTexts keeps the first of the items that have the same text.
func distinctTexts(items []*setting.Value) []*setting.Value {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(item *setting.Value) bool {
		again := seen[item.Text]
		seen[item.Text] = true
		return again
	})
}
