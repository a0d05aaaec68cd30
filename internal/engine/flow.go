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

// passage is one read of the source.
type passage struct {
	connector.ReadRequest
	// limit, unless it is 0, ends the read with errEnough when a row past so many comes.
	limit int64
	// deliver gets the transformed batches, and rejected each row that a transform refused, in the order they
	// were read. Without rejected, the first such row is the read's error.
	deliver  func(*record.Batch) error
	rejected func(rejection)
}

// flow reads the source and transforms on every core.
func (p *Plan) flow(ctx context.Context, request passage, meter *Meter) error {
	// A source that is waiting for more rows must learn that they are no longer wanted.
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	in := &intake{ctx: reading, plan: p, meter: meter, passage: request}
	in.pipe = ordered.New(ctx, func(t transformed) error {
		err := t.err
		if err == nil {
			meter.pass(t.batch.Stream, t.batch.Rows, t.filtered)
			for _, row := range t.rejected {
				request.rejected(row)
			}
			err = request.deliver(t.batch)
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
	err := p.Source.Read(reading, request.ReadRequest, in)
	// Whatever went wrong with an earlier batch comes first, and is often why the source stopped.
	earlier := in.pipe.Wait()
	if earlier == nil && in.cut {
		earlier = errEnough
	}
	switch {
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
	passage
	taken int64
	cut   bool
	ctx   context.Context
	plan  *Plan
	meter *Meter
	steps []*runner
	pipe  *ordered.Pipe[transformed]
}

type transformed struct {
	batch    *record.Batch
	filtered int
	rejected []rejection
	err      error
}

func (in *intake) Progress(share float64) { in.meter.progress(share) }

func (in *intake) Warn(warning *fault.Error) { in.meter.warn(in.plan.SourceError(warning)) }

func (in *intake) Emit(batch *record.Batch) error {
	if room := in.limit - in.taken; in.limit > 0 && int64(batch.Rows) > room {
		batch, in.cut = batch.Slice(0, int(room)), true
	}
	in.taken += int64(batch.Rows)
	in.meter.read(batch.Stream, batch.Rows)
	if err := in.pipe.Submit(batch.Size(), func() (transformed, error) { return in.transform(batch), nil }); err != nil || !in.cut {
		return err
	}
	return errEnough
}

func (in *intake) transform(batch *record.Batch) transformed {
	masked, err := in.plan.SourceVeil.Mask(in.ctx, batch)
	if err != nil {
		return transformed{err: place(fault.From(err, fault.SourceFailed), "/source")}
	}
	t := transformed{batch: masked}
	for i := 0; i < len(in.steps) && t.err == nil; i++ {
		step, input, reject := in.steps[i], t.batch, failing(t.batch)
		if in.rejected != nil {
			reject = func(row int, cause *fault.Error) error {
				t.rejected = append(t.rejected, rejectionOf(input, row, step.blame(input.Stream, input.Blame(row, cause))))
				t.filtered--
				return nil
			}
		}
		var dropped int
		t.batch, dropped, t.err = step.apply(input, reject)
		t.filtered += dropped
	}
	return t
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
func (r *runner) apply(batch *record.Batch, reject connector.Reject) (out *record.Batch, dropped int, err error) {
	if r.slots != nil {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
	}
	binding, err := r.binding(batch)
	if err != nil {
		return nil, 0, r.blame(batch.Stream, err)
	}
	applied, err := binding.Apply(batch, reject)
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
