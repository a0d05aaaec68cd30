package engine

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// lookalikes holds the columns that are only named like the members of an opened one, as user_id is beside user.
// An upsert sets a member that a row lacks to NULL, so it must know of these even when no row at hand has them.
type lookalikes struct {
	// sighted is how many sightings they were worked out from.
	sighted int
	others  map[opening]record.Members
}

type opening struct {
	step   *runner
	column string
}

// sparingLookalikes returns the binding with the lookalikes of all the stream's rows so far kept out of its members.
func (c *chain) sparingLookalikes(step *runner, binding *connector.Binding, batch *record.Batch) (*connector.Binding, error) {
	if !c.upserts || binding == nil || len(binding.Opens) == 0 {
		return binding, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.lookalikes[batch.Stream]
	if sighted := c.seen.count(batch.Stream); sighted != known.sighted {
		others, err := c.findLookalikes(batch)
		if err != nil {
			return nil, err
		}
		known = lookalikes{sighted, others}
		c.lookalikes[batch.Stream] = known
	}
	sparing := *binding
	sparing.Opens = slices.Clone(binding.Opens)
	for i, opened := range sparing.Opens {
		sparing.Opens[i].Members = slices.Concat(known.others[opening{step, opened.Column}], opened.Members)
	}
	return &sparing, nil
}

// findLookalikes binds the steps to every column that the source has had.
func (c *chain) findLookalikes(batch *record.Batch) (map[opening]record.Members, error) {
	fields := c.seen.sourceFields(batch.Stream)
	schema, err := record.NewSchema(fields[:min(len(fields), record.MaxColumns)])
	if err != nil {
		return nil, err
	}
	schema.Open = true
	others := map[opening]record.Members{}
	for _, step := range c.stepsOf(batch.Stream) {
		binding, err := step.BindFor(c.plan.plain(batch.Stream), schema, batch.Origin.Parent)
		if err != nil {
			if blamed := step.blame(batch.Stream, err); blamed.Code == fault.ColumnConflict {
				return nil, blamed.Suggest("%s If one of them is only in earlier rows, run with resync.", blamed.Suggestion)
			}
			continue // it wants the columns' types, which are not remembered
		}
		for _, opened := range binding.Opens {
			others[opening{step, opened.Column}] = slices.DeleteFunc(slices.Clone(opened.Members), func(p record.Pattern) bool { return !p.Other })
		}
		schema = binding.Schema
	}
	return others, nil
}
