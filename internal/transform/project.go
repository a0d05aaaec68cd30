package transform

import (
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// pick is an output column of a transform that changes no value. It is absent if from is -1.
type pick struct {
	name string
	from int
}

func project(input *record.Schema, picks []pick, missing fault.List, carry func(record.Members) record.Members) (*connector.Binding, error) {
	if len(picks) == 0 && len(input.Fields) > 0 && !input.Open {
		return nil, fault.New(fault.FieldInvalid, "no column would be left").At("columns").Suggest("Keep one of them. %s", fault.Choose("", input.Names()))
	}
	fields, newNames := make([]record.Field, len(picks)), map[string]string{}
	for i, p := range picks {
		if fields[i].Untyped = true; p.from >= 0 {
			fields[i], newNames[input.Fields[p.from].Name] = input.Fields[p.from], p.name
		}
		fields[i].Name = p.name
	}
	var key []string
	for _, name := range keyWithout(input, func(name string) bool { _, kept := newNames[name]; return !kept }) {
		key = append(key, newNames[name])
	}
	schema, err := reshape(input, fields, key)
	if err != nil {
		return nil, err
	}
	return &connector.Binding{
		Schema: schema, Missing: missing,
		Carries: func(members record.Members) []record.Members { return []record.Members{carry(members)} },
		Keeps:   func(column string) bool { return input.Index(column) >= 0 && newNames[column] == column },
		Inputs: func(column string) []string {
			if i := schema.Index(column); i >= 0 && picks[i].from >= 0 {
				return []string{input.Fields[picks[i].from].Name}
			}
			return nil
		},
		Apply: func(batch *record.Batch, _ connector.Reject) (connector.Applied, error) {
			columns := make([]record.Column, len(picks))
			for i, p := range picks {
				if p.from < 0 {
					columns[i] = record.AbsentColumn(record.String, batch.Rows)
				} else {
					columns[i] = batch.Columns[p.from]
				}
			}
			return connector.Applied{Batch: batch.With(schema, columns)}, nil
		},
	}, nil
}

type selectSettings struct {
	Columns []string `json:"columns" required:"true" example:"[id, name]" formerly:"fields,keep,include" doc:"The columns to keep, in the order wanted."`
	Lenient
}

type selection struct{ references }

func newSelect(settings selectSettings) (connector.Transform, error) {
	refs, findings := settings.listed(settings.Columns)
	return selection{refs}, findings.Err()
}

func (s selection) Bind(_ string, input *record.Schema) (*connector.Binding, error) {
	positions, missing, err := s.find(input)
	if err != nil {
		return nil, err
	}
	var picks []pick
	for i, position := range positions {
		// A column that other batches will have keeps its place.
		if position >= 0 || !s.IgnoreMissing {
			picks = append(picks, pick{s.list[i].name, position})
		}
	}
	return project(input, picks, missing, s.carry)
}

type dropSettings struct {
	Columns []string `json:"columns" required:"true" example:"[password]" formerly:"fields,exclude,remove" doc:"The columns to remove."`
	Lenient
}

type drop struct{ references }

func newDrop(settings dropSettings) (connector.Transform, error) {
	refs, findings := settings.listed(settings.Columns)
	return drop{refs}, findings.Err()
}

func (d drop) Bind(_ string, input *record.Schema) (*connector.Binding, error) {
	positions, missing, err := d.find(input)
	if err != nil {
		return nil, err
	}
	var picks []pick
	for i, field := range input.Fields {
		if !slices.Contains(positions, i) {
			picks = append(picks, pick{field.Name, i})
		}
	}
	return project(input, picks, missing, d.carry)
}

type renameSettings struct {
	Columns setting.Pairs[string] `json:"columns" required:"true" example:"{old_name: new_name}" formerly:"fields,mapping,renames,map" doc:"Each column's old name and its new one. All are renamed at once, so two may swap."`
	Lenient
}

// rename serves keys_case too, which names no columns.
type rename struct {
	references
	newName func(old string) string
	claims  claims
	// style is that of keys_case.
	style  string
	nested bool
}

func newRename(settings renameSettings) (connector.Transform, error) {
	refs, findings := settings.keyed(settings.Columns.Keys())
	newNames, oldNames := map[string]string{}, map[string]string{}
	for _, column := range settings.Columns {
		findings = append(findings, needName(column.Value, column.Key)...)
		if other, taken := oldNames[column.Value]; taken && column.Value != "" {
			findings = append(findings, fault.New(fault.FieldInvalid, "%s and %s would get the same name", fault.Quote(other), fault.Quote(column.Key)).
				At("columns", column.Key).Suggest("Give them different names. To merge two columns, use set with a ?? b."))
		}
		newNames[column.Key], oldNames[column.Value] = column.Value, column.Key
	}
	return &rename{references: refs, newName: func(old string) string {
		if name, renamed := newNames[old]; renamed {
			return name
		}
		return old
	}}, findings.Err()
}

func (r *rename) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	return r.bind(stream, input, func(i int) string { return r.newName(input.Fields[i].Name) })
}

func (r *rename) bind(stream string, input *record.Schema, nameAt func(position int) string) (*connector.Binding, error) {
	_, missing, err := r.find(input)
	var findings fault.List
	findings.Add(err, fault.ColumnUnknown)
	picks, taken := make([]pick, 0, len(input.Fields)), map[string]bool{}
	for i, field := range input.Fields {
		name := nameAt(i)
		if !taken[name] {
			picks, taken[name] = append(picks, pick{name, i}), true
		}
		if stream == outlined {
			continue
		}
		if err := r.claims.claim(stream, name, strconv.Quote(field.Name)); err != nil {
			findings = append(findings, err)
		}
	}
	if len(findings) > 0 {
		return nil, findings
	}
	binding, err := project(input, picks, missing, r.carry)
	if err != nil || !r.nested {
		return binding, err
	}
	return r.renamingMembers(input, binding), nil
}
