package transform

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

// outlined is the stream of a renaming that claims no names, and merges those that meet.
const outlined = "\x00outline"

// OutlineStream returns the stream for which a transform of this type is bound to an Outline.
// Its columns are of many runs, between which a source may have come to spell one differently.
func OutlineStream(kind, stream string) string {
	if slices.Contains([]string{"rename", "keys_case", "rename_matching"}, kind) {
		return outlined
	}
	return stream
}

// Outline is what a transform gives for columns without rows, and so without the members that only rows show.
type Outline struct {
	*record.Batch
	// mixed names the columns that the transform has made of some that are no members.
	mixed []string
}

// After returns the outline that a binding makes of this one. The schema is the binding's, or a part of it.
func (o Outline) After(binding *connector.Binding, schema *record.Schema) Outline {
	next := Outline{Batch: WithWholes(binding, o.Batch, connector.Applied{Batch: record.NewBatch(o.Stream, schema, 0)})}
	isOther := func(name string) bool {
		return !slices.ContainsFunc(o.Wholes, func(whole record.Whole) bool { return whole.Members.Has(name) })
	}
	for _, name := range slices.DeleteFunc(schema.Names(), binding.Kept) {
		if len(binding.Opens) == 0 && slices.ContainsFunc(binding.Inputs(name), isOther) {
			next.mixed = append(next.mixed, name)
		}
	}
	return next
}

// Spare returns the transform's output with the outline's columns kept out of its Wholes, and so the members of other Wholes.
func (o Outline) Spare(batch *record.Batch) *record.Batch {
	var others record.Members
	for _, field := range o.Schema.Fields {
		others = append(others, record.Pattern{Name: field.Name})
	}
	for _, whole := range o.Wholes {
		others = append(others, whole.Members...)
	}
	out := *batch
	out.Wholes = slices.Clone(batch.Wholes)
	for i, whole := range batch.Wholes {
		var spared record.Members
		for _, p := range others {
			// Some tables do not mind case.
			if !p.Other && whole.Members.HasFolded(p.Name, strings.ToLower) && (!slices.Contains(whole.Members, p) || slices.Contains(o.mixed, p.Name)) {
				p.Other = true
				spared = append(spared, p)
			}
		}
		out.Wholes[i].Members = slices.Concat(spared, whole.Members)
	}
	return &out
}
