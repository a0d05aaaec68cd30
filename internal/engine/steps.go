package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// chain is a pipeline's transforms, at work. Several goroutines use it at once.
type chain struct {
	plan  *Plan
	steps []*runner
	// tolerant makes a refused row a part of its Trail instead of an error.
	tolerant bool
}

func (p *Plan) newChain(tolerant bool) *chain {
	c := &chain{plan: p, tolerant: tolerant}
	for _, step := range p.Steps {
		c.steps = append(c.steps, newRunner(step))
	}
	return c
}

// pass takes a batch through the steps from first on.
func (c *chain) pass(batch *record.Batch, first int) (*Trail, error) {
	trail := &Trail{First: first, Read: batch.Rows, Out: batch}
	if c.tolerant {
		trail.Stages = []connector.Applied{{Batch: batch}}
	}
	for i := first; i < len(c.steps); i++ {
		step, input, reject := c.steps[i], trail.Out, failing(trail.Out)
		if c.tolerant {
			reject = func(row int, cause *fault.Error) error {
				trail.Rejected = append(trail.Rejected, Rejection{i, row, step.blame(input.Stream, input.Blame(row, cause))})
				trail.Filtered--
				return nil
			}
		}
		applied, dropped, err := step.apply(input, reject)
		if err != nil {
			return nil, err
		}
		if trail.Out, trail.Filtered = applied.Batch, trail.Filtered+dropped; c.tolerant {
			trail.Stages = append(trail.Stages, applied)
		}
	}
	return trail, nil
}

// needs is a Sync's Needs.
func (c *chain) needs(_ string, schema *record.Schema) (connector.Needs, error) {
	return connector.Needs{Key: schema.Key}, nil
}

// unmatched reports each column that a transform names and no row of a stream has had.
func (c *chain) unmatched() (missing fault.List) {
	for _, r := range c.steps {
		r.mu.Lock()
		for _, stream := range slices.Sorted(maps.Keys(r.bound)) {
			if err := r.bound[stream].unmatched.Err(); err != nil {
				missing = append(missing, r.blame(stream, err))
			}
		}
		r.mu.Unlock()
	}
	return missing
}

// failing is the Reject under which the first bad row ends its stream.
func failing(batch *record.Batch) connector.Reject {
	return func(row int, cause *fault.Error) error { return batch.Blame(row, cause) }
}

// runner applies one step to batches of any stream and schema.
type runner struct {
	Step
	slots chan struct{}

	mu    sync.Mutex
	bound map[string]*boundStream
}

type boundStream struct {
	schema    *record.Schema
	binding   *connector.Binding
	unmatched connector.Unmatched
}

func newRunner(step Step) *runner {
	r := &runner{Step: step, bound: map[string]*boundStream{}}
	if step.Workers > 0 {
		r.slots = make(chan struct{}, step.Workers)
	}
	return r
}

func (r *runner) binding(batch *record.Batch) (*connector.Binding, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	bound := r.bound[batch.Stream]
	if bound == nil {
		bound = &boundStream{}
		r.bound[batch.Stream] = bound
	}
	if !bound.schema.Equal(batch.Schema) {
		binding, err := r.Bind(batch.Stream, batch.Schema)
		if err != nil {
			return nil, err
		}
		bound.schema, bound.binding = batch.Schema, binding
	}
	bound.unmatched.Saw(bound.binding, batch.Rows)
	return bound.binding, nil
}

// apply also counts the rows that gave no row.
func (r *runner) apply(batch *record.Batch, reject connector.Reject) (applied connector.Applied, dropped int, err error) {
	if r.slots != nil {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
	}
	binding, err := r.binding(batch)
	if err != nil {
		return applied, 0, r.blame(batch.Stream, err)
	}
	applied, err = binding.Apply(batch, reject)
	if err != nil {
		return applied, 0, r.blame(batch.Stream, err)
	}
	if applied.From != nil || applied.Batch.Rows == 0 {
		dropped = batch.Rows
		for i, row := range applied.From {
			if i == 0 || row != applied.From[i-1] {
				dropped--
			}
		}
	}
	return applied, dropped, nil
}

func (r *runner) blame(stream string, err error) *fault.Error {
	blamed := place(fault.From(err, fault.TransformFailed), r.Path)
	blamed.ConfigPath, blamed.Stream = cmp.Or(blamed.ConfigPath, r.Path), stream
	blamed.Message = fmt.Sprintf("%s: %s", cmp.Or(r.ID, r.Type), blamed.Message)
	return blamed
}
