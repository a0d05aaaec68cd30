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
		// A member that no row at hand has is no column.
		inputs := slices.Concat(binding.Inputs(name), binding.Lacking(name))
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
