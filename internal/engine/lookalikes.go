package engine

import (
	"slices"

	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

// outline is the columns that each step gives when it has all that the source has had, and no row.
// These come of no member, however they are named: user_id beside user, or a column that a join adds.
// An upsert sets a member that a row lacks to NULL, so it must know of them even when no row at hand has them.
type outline struct {
	// sighted is how many sightings it was worked out from.
	sighted int
	steps   []transform.Outline
}

// withoutLookalikes takes a step's output, and keeps the outline's columns out of its members.
func (c *chain) withoutLookalikes(batch *record.Batch, stage int) (*record.Batch, error) {
	if !c.upserts || len(batch.Wholes) == 0 {
		return batch, nil
	}
	steps, err := c.outlineOf(batch)
	if err != nil {
		return nil, err
	}
	return steps[stage].Spare(batch), nil
}

func (c *chain) outlineOf(batch *record.Batch) ([]transform.Outline, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sighted := c.seen.count(batch.Stream)
	if known, has := c.outlines[batch.Stream]; has && known.sighted == sighted {
		return known.steps, nil
	}
	fields := c.seen.sourceFields(batch.Stream)
	schema, err := record.NewSchema(fields[:min(len(fields), record.MaxColumns)])
	if err != nil {
		return nil, err
	}
	schema.Open = true
	var steps []transform.Outline
	empty := transform.Outline{Batch: record.NewBatch(batch.Stream, schema, 0)}
	for _, step := range c.stepsOf(batch.Stream) {
		// A step that wants the columns' types, which are not remembered, is passed over.
		if binding, err := step.BindFor(transform.OutlineStream(step.Type, c.plan.plain(batch.Stream)), empty.Schema, batch.Origin.Parent); err == nil {
			// A column that only the rows bring to a step is a member, also if the step sets it.
			made, _ := record.NewSchema(slices.DeleteFunc(slices.Clone(binding.Schema.Fields), func(field record.Field) bool {
				return empty.Schema.Index(field.Name) < 0 && c.seen.has(batch.Stream, step.in.qualify(field.Name))
			})) // they are some of another's
			made.Open = true
			empty = empty.After(binding, made)
		}
		steps = append(steps, empty)
	}
	c.outlines[batch.Stream] = outline{sighted, steps}
	return steps, nil
}
