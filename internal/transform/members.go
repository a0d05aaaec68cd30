package transform

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

// WithWholes returns a transform's output with the Wholes that its input had or that it opened.
func WithWholes(binding *connector.Binding, input *record.Batch, applied connector.Applied) *record.Batch {
	if input.Wholes == nil && binding.Opens == nil {
		return applied.Batch
	}
	var wholes []record.Whole
	for _, whole := range input.Wholes {
		for _, members := range carried(binding, whole.Members) {
			wholes = append(wholes, record.Whole{Members: slices.Concat(computed(binding, whole.Members), members), Unsaid: whole.Unsaid})
		}
	}
	for _, opened := range binding.Opens {
		wholes = append(wholes, record.Whole{Members: opened.Members, Unsaid: columnNamed(input, opened.Column).Absent})
	}
	for i := 0; i < len(wholes) && applied.From != nil; i++ {
		wholes[i] = wholes[i].Take(applied.From)
	}
	out := *applied.Batch
	out.Wholes = wholes
	return &out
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

// says reports whether a row has the column, or has the value from which that member is gone.
func says(batch *record.Batch, name string, row int) bool {
	column := columnNamed(batch, name)
	return (column != nil && !column.IsAbsent(row)) ||
		slices.ContainsFunc(batch.Wholes, func(whole record.Whole) bool { return !whole.Unsaid.Has(row) && whole.Members.Has(name) })
}

func carried(binding *connector.Binding, members record.Members) []record.Members {
	if binding.Carries == nil {
		return []record.Members{members}
	}
	return binding.Carries(members)
}

// computed finds the output columns that are made from members alone.
func computed(binding *connector.Binding, members record.Members) (made record.Members) {
	for _, name := range slices.DeleteFunc(binding.Schema.Names(), binding.Kept) {
		inputs := binding.Inputs(name)
		// A member that no row at hand has is no column, and so no input.
		if len(inputs) == 0 {
			for _, missing := range binding.Missing {
				inputs = append(inputs, missing.Field)
			}
		}
		if len(inputs) > 0 && !slices.ContainsFunc(inputs, func(input string) bool { return !members.Has(input) }) {
			made = append(made, record.Pattern{Name: name})
		}
	}
	return made
}

// membersOf leaves out the input's other columns that only look like members, and their own members.
func (f *flatten) membersOf(column string, input *record.Schema, opened func(string) bool) (members record.Members) {
	for _, name := range input.Names() {
		if !strings.HasPrefix(name, column+f.Separator) {
			continue
		}
		if members = append(members, record.Pattern{Name: name, Other: true}); opened(name) {
			members = append(members, record.Pattern{Name: name + f.Separator, Prefix: true, Other: true})
		}
	}
	return append(members, record.Pattern{Name: column}, record.Pattern{Name: column + f.Separator, Prefix: true})
}

func (s selection) carry(members record.Members) (kept record.Members) {
	for _, column := range s.list {
		kept = append(kept, record.Pattern{Name: column.name, Other: !members.Has(column.name)})
	}
	return kept
}

func (d drop) carry(members record.Members) record.Members { return slices.Concat(d.others(), members) }

func (r references) others() (others record.Members) {
	for _, column := range r.list {
		others = append(others, record.Pattern{Name: column.name, Other: true})
	}
	return others
}

func (r *rename) carry(members record.Members) (renamed record.Members) {
	if r.style == "" {
		for _, column := range r.list {
			renamed = append(renamed, record.Pattern{Name: r.newName(column.name), Other: !members.Has(column.name)})
		}
		return slices.Concat(renamed, r.others(), members)
	}
	for _, p := range members {
		if p.Prefix {
			// A one-letter member shows what the style puts before a word.
			name := r.newName(p.Name + "_x")
			p.Name, p.Camel = name[:len(name)-1], r.style == "camel" || r.style == "pascal"
		} else {
			p.Name = r.newName(p.Name)
		}
		renamed = append(renamed, p)
	}
	return renamed
}
