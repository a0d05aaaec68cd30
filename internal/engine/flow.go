package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/record"
)

// flow reads the source, transforms on every core, and delivers the batches in the order they were read.
func (p *Plan) flow(ctx context.Context, request connector.ReadRequest, meter *Meter, deliver func(*record.Batch) error) error {
	// A source that is waiting for more rows must learn that they are no longer wanted.
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	in := &intake{ctx: reading, plan: p, meter: meter}
	in.pipe = ordered.New(ctx, func(t transformed) error {
		err := t.err
		if err == nil {
			meter.pass(t.batch.Stream, t.batch.Rows, t.filtered)
			err = deliver(t.batch)
		}
		if err != nil {
			stop(err)
		}
		return err
	})
	defer in.pipe.Abort()
	for _, step := range p.Steps {
		in.steps = append(in.steps, newRunner(step))
	}
	err := p.Source.Read(reading, request, in)
	// Whatever went wrong with an earlier batch comes first, and is often why the source stopped.
	switch earlier := in.pipe.Wait(); {
	case earlier != nil:
		// A preview has not seen every row, so the column may yet come.
		if unmatched := in.unmatched(); unmatched != nil && request.Preview {
			meter.warn(unmatched)
		}
		return earlier
	case err != nil:
		return p.SourceError(err)
	}
	if unmatched := in.unmatched(); unmatched != nil {
		return unmatched
	}
	return nil
}

// unmatched reports a column that a transform names and no row of a stream had.
func (in *intake) unmatched() *fault.Error {
	for _, r := range in.steps {
		for _, stream := range slices.Sorted(maps.Keys(r.bound)) {
			if err := r.bound[stream].unmatched.Err(); err != nil {
				return r.blame(stream, err)
			}
		}
	}
	return nil
}

// intake is the source's Output.
type intake struct {
	ctx   context.Context
	plan  *Plan
	meter *Meter
	steps []*runner
	pipe  *ordered.Pipe[transformed]
}

type transformed struct {
	batch    *record.Batch
	filtered int
	err      error
}

func (in *intake) Progress(share float64) { in.meter.progress(share) }

func (in *intake) Warn(warning *fault.Error) { in.meter.warn(in.plan.SourceError(warning)) }

func (in *intake) Emit(batch *record.Batch) error {
	in.meter.read(batch.Stream, batch.Rows)
	return in.pipe.Submit(batch.Size(), func() (transformed, error) {
		masked, err := in.plan.SourceVeil.Mask(in.ctx, batch)
		if err != nil {
			return transformed{err: place(fault.From(err, fault.SourceFailed), "/source")}, nil
		}
		t := transformed{batch: masked}
		for i := 0; i < len(in.steps) && t.err == nil; i++ {
			var dropped int
			t.batch, dropped, t.err = in.steps[i].apply(t.batch)
			t.filtered += dropped
		}
		return t, nil
	})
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
func (r *runner) apply(batch *record.Batch) (out *record.Batch, dropped int, err error) {
	if r.slots != nil {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
	}
	binding, err := r.binding(batch)
	if err != nil {
		return nil, 0, r.blame(batch.Stream, err)
	}
	applied, err := binding.Apply(batch, failing(batch))
	if err != nil {
		return nil, 0, r.blame(batch.Stream, err)
	}
	if applied.From != nil || applied.Batch.Rows == 0 {
		dropped = batch.Rows
		for i, row := range applied.From {
			if i == 0 || row != applied.From[i-1] {
				dropped--
			}
		}
	}
	return applied.Batch, dropped, nil
}

func (r *runner) blame(stream string, err error) *fault.Error {
	blamed := place(fault.From(err, fault.TransformFailed), r.Path)
	blamed.ConfigPath, blamed.Stream = cmp.Or(blamed.ConfigPath, r.Path), stream
	blamed.Message = fmt.Sprintf("%s: %s", cmp.Or(r.ID, r.Type), blamed.Message)
	return blamed
}
