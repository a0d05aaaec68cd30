package engine

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// restoration is what the batches of one schema get back of their Origin's Omitted.
type restoration struct {
	from, to *record.Schema
	omitted  []record.Field
}

// withOmitted gives a batch the omitted columns that the pipeline names, as absent, so that a row fares as in a read of all
// the rows. The others stay out, since a sink may have dropped or refused them, and there can be thousands.
func (c *chain) withOmitted(batch *record.Batch) *record.Batch {
	if len(batch.Origin.Omitted) == 0 || batch.Schema.Open {
		return batch
	}
	c.mu.Lock()
	r := c.restorations[batch.Stream]
	if !r.from.Equal(batch.Schema) || !slices.Equal(r.omitted, batch.Origin.Omitted) {
		r = restoration{batch.Schema, c.restored(batch), batch.Origin.Omitted}
		c.restorations[batch.Stream] = r
	}
	c.mu.Unlock()
	columns := slices.Clip(batch.Columns)
	for _, field := range r.to.Fields[len(columns):] {
		columns = append(columns, record.AbsentColumn(field.Type, batch.Rows))
	}
	return batch.With(r.to, columns)
}

func (c *chain) restored(batch *record.Batch) *record.Schema {
	omitted := connector.Stream{Fields: batch.Origin.Omitted}
	if batch.Origin.Object != nil {
		omitted.Object = *batch.Origin.Object
	}
	omitted, _ = c.plan.feed(batch.Stream).Veil.Describe(omitted)
	schema := batch.Schema
	lacking := func() []record.Field {
		return slices.DeleteFunc(slices.Clone(omitted.Fields), func(field record.Field) bool { return schema.Index(field.Name) >= 0 })
	}
	full, err := record.NewSchema(slices.Concat(schema.Fields, lacking()), schema.Key...)
	if err != nil {
		return schema
	}
	all := c.try(batch, full)
	if all.refused {
		return full // to fail as a read of all the rows would
	}
	for {
		left, some := lacking(), c.try(batch, schema)
		missed := slices.Concat(some.missed, all.lookalikesBeyond(some))
		if (!some.refused && len(missed) == 0) || len(left) == 0 {
			return schema
		}
		named := slices.DeleteFunc(slices.Clone(left), func(field record.Field) bool { return !slices.Contains(missed, field.Name) })
		if len(named) == 0 {
			named = left // an earlier step may have renamed it, or left no column at all
		}
		wider, err := record.NewSchema(slices.Concat(schema.Fields, named), schema.Key...)
		if err != nil {
			return schema
		}
		schema = wider
	}
}

// trial is what the steps and the sink's key make of a schema.
type trial struct {
	// missed holds the columns that the first to refuse it asks for.
	refused bool
	missed  []string
	// lookalikes holds, for each column that is opened, the others that are named like its members.
	lookalikes map[string][]string
}

func (c *chain) try(batch *record.Batch, schema *record.Schema) trial {
	t := trial{lookalikes: map[string][]string{}}
	for _, step := range c.stepsOf(batch.Stream) {
		binding, err := step.BindFor(c.plan.plain(batch.Stream), schema, batch.Origin.Parent)
		if err != nil {
			var problems fault.List
			problems.Add(err, fault.TransformFailed)
			for _, problem := range problems {
				t.missed = append(t.missed, problem.Field)
			}
			t.refused = true
			return t
		}
		for _, opened := range binding.Opens {
			others := t.lookalikes[opened.Column]
			for _, pattern := range opened.Members {
				if pattern.Other {
					others = append(others, pattern.Name)
				}
			}
			t.lookalikes[opened.Column] = others
		}
		schema = binding.Schema
	}
	t.missed = slices.DeleteFunc(slices.Clone(c.plan.Key(batch.Stream)), func(name string) bool {
		return schema.Open || slices.ContainsFunc(schema.Fields, func(field record.Field) bool { return strings.EqualFold(field.Name, name) })
	})
	// A table takes no row without a column.
	t.refused = len(t.missed) > 0 || len(schema.Fields) == 0
	return t
}

// lookalikesBeyond returns the columns that a narrower trial would take for members, and an upsert would then set to NULL.
func (t trial) lookalikesBeyond(narrower trial) (names []string) {
	for column, known := range narrower.lookalikes {
		names = append(names, slices.DeleteFunc(slices.Clone(t.lookalikes[column]), func(name string) bool { return slices.Contains(known, name) })...)
	}
	return names
}
