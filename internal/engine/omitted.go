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
	for {
		left := slices.DeleteFunc(slices.Clone(omitted.Fields), func(field record.Field) bool { return schema.Index(field.Name) >= 0 })
		missed, refused := c.missed(batch, schema)
		if !refused || len(left) == 0 {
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

// missed reports whether a step or the sink's key refuses this schema, and which columns the first to do so asks for.
func (c *chain) missed(batch *record.Batch, schema *record.Schema) (names []string, refused bool) {
	for _, step := range c.stepsOf(batch.Stream) {
		binding, err := step.BindFor(c.plan.plain(batch.Stream), schema, batch.Origin.Parent)
		if err != nil {
			var problems fault.List
			problems.Add(err, fault.TransformFailed)
			for _, problem := range problems {
				names = append(names, problem.Field)
			}
			return names, true
		}
		schema = binding.Schema
	}
	names = slices.DeleteFunc(slices.Clone(c.plan.Key(batch.Stream)), func(name string) bool {
		return schema.Open || slices.ContainsFunc(schema.Fields, func(field record.Field) bool { return strings.EqualFold(field.Name, name) })
	})
	return names, len(names) > 0
}
