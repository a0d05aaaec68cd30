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
	if _, refused := c.try(batch, full); refused {
		return full // to fail as a read of all the rows would
	}
	for {
		left := lacking()
		missed, refused := c.try(batch, schema)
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

// try reports whether a step or the sink's key refuses a schema, and the columns that the first to do so asks for.
func (c *chain) try(batch *record.Batch, schema *record.Schema) (missed []string, refused bool) {
	for _, step := range c.stepsOf(batch.Stream) {
		binding, err := step.BindFor(c.plan.plain(batch.Stream), schema, batch.Origin.Parent)
		if err != nil {
			var problems fault.List
			problems.Add(err, fault.TransformFailed)
			for _, problem := range problems {
				missed = append(missed, problem.Field)
			}
			return missed, true
		}
		schema = binding.Schema
	}
	missed = slices.DeleteFunc(slices.Clone(c.plan.Key(batch.Stream)), func(name string) bool {
		return schema.Open || slices.ContainsFunc(schema.Fields, func(field record.Field) bool { return strings.EqualFold(field.Name, name) })
	})
	// A table takes no row without a column.
	return missed, len(missed) > 0 || len(schema.Fields) == 0
}
