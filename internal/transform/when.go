package transform

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/record"
)

type when struct {
	condition *expression.Expression
	inner     connector.Transform
}

// When applies inner to the rows for which the condition holds, and passes the others on
// unchanged, in order. Its own errors have no ConfigPath; those of Bind have "/when".
// inner is not used until Bind.
func When(condition setting.Template, inner connector.Transform) (connector.Transform, error) {
	compiled, err := expression.CompileCondition(condition)
	if err != nil {
		return nil, err
	}
	if HandlingOf(inner) != SeesRows {
		return nil, fault.New(fault.FieldInvalid, "this transform takes every row, so it cannot have when").Suggest("Remove when. For skip, make it a part of where.")
	}
	return when{compiled, inner}, nil
}

func (w when) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	program, err := w.condition.Bind(stream, input)
	findings := below(err, "when")
	inner, err := w.inner.Bind(stream, input)
	if findings.Add(err, fault.TransformFailed); len(findings) > 0 {
		return nil, findings
	}
	schema, err := bothSides(input, inner.Schema, inner)
	if err != nil {
		return nil, err
	}
	// An update may change a row's side, so all that differs between the sides is made anew.
	reads := slices.Concat(program.Inputs, inner.Reads, slices.DeleteFunc(input.Names(), inner.Kept))
	for _, name := range slices.DeleteFunc(inner.Schema.Names(), inner.Kept) {
		reads = append(reads, inner.Inputs(name)...)
	}
	return &connector.Binding{
		Schema: schema, Missing: slices.Concat(below(program.Missing.Err(), "when"), inner.Missing),
		Keeps: inner.Keeps, Reads: reads, Drops: inner.Drops, Multiplies: inner.Multiplies, Opens: inner.Opens,
		Carries: func(members record.Members) []record.Members {
			if inner.Carries == nil {
				return []record.Members{members}
			}
			return append(inner.Carries(members), members)
		},
		Inputs: func(column string) []string {
			from := slices.Concat(inner.Inputs(column), namesakes(input, input)(column))
			if !inner.Kept(column) {
				from = append(from, program.Inputs...)
			}
			slices.Sort(from)
			return slices.Compact(from)
		},
		Lacks: func(column string) []string {
			if inner.Kept(column) {
				return nil
			}
			return slices.Concat(inner.Lacking(column), program.Lacks)
		},
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			rows := sieve{next: reject}
			chosen, err := program.Test(batch, rows.reject)
			if err != nil {
				return connector.Applied{}, err
			}
			changed, err := inner.Apply(keep(batch, chosen).Batch, func(row int, cause *fault.Error) error { return reject(chosen[row], cause) })
			if err != nil {
				return connector.Applied{}, err
			}
			merged := schema
			if !changed.Batch.Schema.Equal(inner.Schema) {
				if merged, err = bothSides(input, changed.Batch.Schema, inner); err != nil {
					return connector.Applied{}, err
				}
			}
			return weave(merged, batch, changed.Batch, arrange(batch.Rows, chosen, rows.gone, changed))
		},
	}, nil
}

// bothSides holds rows of either schema. It does not depend on which rows a batch happens to have.
func bothSides(input, changed *record.Schema, inner *connector.Binding) (*record.Schema, error) {
	fields := slices.Clone(input.Fields)
	for _, field := range changed.Fields {
		if i := input.Index(field.Name); i >= 0 {
			fields[i] = common(fields[i], field)
		} else {
			fields = append(fields, field)
		}
	}
	var key []string
	if slices.Equal(input.Key, changed.Key) {
		key = keyWithout(input, func(name string) bool { return !inner.Kept(name) })
	}
	schema, err := record.NewSchema(fields, key...)
	if err == nil {
		schema.Open = input.Open || changed.Open
	}
	return schema, err
}

// arrangement says where each output row is found.
type arrangement struct {
	// from is its input row, and changed its row in the inner transform's output, or -1 if it was not chosen.
	from, changed []int
}

func arrange(rows int, chosen []int, rejected record.Bitmap, changed connector.Applied) arrangement {
	a := arrangement{make([]int, 0, rows), make([]int, 0, rows)}
	position, next := 0, 0
	for row := range rows {
		if position == len(chosen) || chosen[position] != row {
			if !rejected.Has(row) {
				a.from, a.changed = append(a.from, row), append(a.changed, -1)
			}
			continue
		}
		for next < changed.Batch.Rows && ((changed.From == nil && next == position) || (changed.From != nil && changed.From[next] == position)) {
			a.from, a.changed = append(a.from, row), append(a.changed, next)
			next++
		}
		position++
	}
	return a
}

// weave copies each cell from its own side only, so nothing of a chosen row's input is left, even in a buffer.
func weave(schema *record.Schema, input, changed *record.Batch, a arrangement) (connector.Applied, error) {
	out := input.With(schema, nil).Take(a.from)
	for _, field := range schema.Fields {
		passed, made := columnNamed(input, field.Name), columnNamed(changed, field.Name)
		column := record.NewColumn(field.Type, out.Rows)
		spelt := field.Type.InInts() && ((passed != nil && passed.Spelt()) || (made != nil && made.Spelt()))
		for i, row := range a.from {
			side := passed
			if a.changed[i] >= 0 {
				side, row = made, a.changed[i]
			}
			if err := appendCell(&column, side, row, spelt); err != nil {
				return connector.Applied{}, input.Blame(a.from[i], err.InField(field.Name))
			}
		}
		out.Columns = append(out.Columns, column)
	}
	return connector.Applied{Batch: out, From: a.from}, nil
}

func columnNamed(batch *record.Batch, name string) *record.Column {
	if i := batch.Schema.Index(name); i >= 0 {
		return &batch.Columns[i]
	}
	return nil
}

// appendCell takes a nil column for an absent cell.
func appendCell(to, from *record.Column, row int, spelt bool) *fault.Error {
	switch {
	case from == nil:
		to.AppendAbsent()
	case from.IsNull(row) || from.Type == to.Type:
		to.AppendFrom(from, row)
	case to.Type == record.JSON:
		to.AppendBuilt(from.AppendJSON(to.Data, row))
	default:
		return to.AppendConverted(from, row)
	}
	if spelt {
		text := to.Data
		if from != nil && !from.IsNull(row) {
			text = from.AppendText(text, row)
		}
		to.AppendBuilt(text)
	}
	return nil
}
