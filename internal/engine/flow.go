package engine

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/record"
)

// passage is one read of the source.
type passage struct {
	// ReadRequest's Reject and Needs, and its Sync's Checkpoint, Settle and Needs, are filled in by flow.
	connector.ReadRequest
	chain *chain
	// limit, unless it is 0, ends the read with errEnough when a row past so many comes.
	limit int64
	// deliver gets the events in the order of the source's calls.
	deliver func(event) error
}

// event is one thing that the source did. It has one of its fields.
type event struct {
	trail      *Trail
	unreadable *connector.Unreadable
	checkpoint *checkpoint
	// settled is closed once the last checkpoint is durable.
	settled chan struct{}
	err     error
}

type checkpoint struct {
	positions connector.Positions
	caughtUp  bool
	at        time.Time
}

// flow reads the source and transforms on every core.
func (p *Plan) flow(ctx context.Context, request passage, meter *Meter) error {
	// A source that is waiting for more rows must learn that they are no longer wanted.
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	in := &intake{ctx: reading, plan: p, meter: meter, passage: request}
	in.pipe = ordered.New(ctx, func(e event) error {
		if e.err == nil {
			e.err = request.deliver(e)
		}
		if e.err != nil {
			stop(e.err)
		}
		return e.err
	})
	defer in.pipe.Abort()
	err := p.Source.Read(reading, in.request(), in)
	// Whatever went wrong with an earlier batch comes first, and is often why the source stopped.
	switch earlier := in.pipe.Wait(); {
	case earlier != nil:
		return earlier
	case in.cut:
		return errEnough
	case err != nil && errors.Is(err, in.unfit):
		return in.unfit
	case err != nil:
		return p.SourceError(err)
	}
	return nil
}

// intake is the source's Output.
type intake struct {
	passage
	taken int64
	cut   bool
	// unfit is the last refusal of Needs, which is not the source's own.
	unfit error
	ctx   context.Context
	plan  *Plan
	meter *Meter
	pipe  *ordered.Pipe[event]
}

func (in *intake) request() connector.ReadRequest {
	request := in.ReadRequest
	if in.chain.tolerant {
		request.Reject = in.reject
	}
	if request.Sync != nil {
		request.Sync = new(*request.Sync)
		request.Sync.Checkpoint, request.Sync.Settle, request.Sync.Needs = in.checkpoint, in.settle, in.needs
	} else if request.Preview && request.From != nil {
		request.Needs = in.needs
	}
	return request
}

func (in *intake) needs(stream *record.Object, schema *record.Schema) (needs connector.Needs, _ error) {
	needs, in.unfit = in.chain.needs(stream, schema)
	return needs, in.unfit
}

func (in *intake) send(bytes int, e event) error {
	return in.pipe.Submit(bytes, func() (event, error) { return e, nil })
}

func (in *intake) reject(row connector.Unreadable) error {
	row.Cause = in.plan.SourceError(row.Cause)
	if row.Cause.Stream = row.Stream; in.plan.SourceVeil.Masks() {
		row.Text, row.Context = nil, nil // nobody knows which part of it is masked
	}
	in.meter.read(row.Stream, 1)
	return in.send(len(row.Text), event{unreadable: &row})
}

func (in *intake) checkpoint(positions connector.Positions, caughtUp bool) error {
	return in.send(0, event{checkpoint: &checkpoint{maps.Clone(positions), caughtUp, time.Now()}})
}

func (in *intake) settle() error {
	settled := make(chan struct{})
	if err := in.send(0, event{settled: settled}); err != nil {
		return err
	}
	select {
	case <-settled:
		return nil
	case <-in.ctx.Done():
		return context.Cause(in.ctx)
	}
}

func (in *intake) Progress(share float64) { in.meter.progress(share) }

func (in *intake) Warn(warning *fault.Error) { in.meter.warn(in.plan.SourceError(warning)) }

func (in *intake) Emit(batch *record.Batch) error {
	if room := in.limit - in.taken; in.limit > 0 && int64(batch.Rows) > room {
		if room > 0 && batch.Changes != nil && batch.Changes[room].Op == record.MoveTo {
			room--
		}
		batch, in.cut = batch.Slice(0, int(room)), true
	}
	in.taken += int64(batch.Rows)
	in.meter.read(batch.Stream, batch.Rows)
	if err := in.pipe.Submit(batch.Size(), func() (event, error) { return in.transform(batch), nil }); err != nil || !in.cut {
		return err
	}
	return errEnough
}

func (in *intake) transform(batch *record.Batch) (e event) {
	masked, err := in.plan.SourceVeil.Mask(in.ctx, batch)
	if refusal := in.plan.refuseBlurredKey(batch); err == nil && refusal != nil {
		return event{err: refusal}
	}
	if err != nil {
		return event{err: ofStream(place(fault.From(err, fault.SourceFailed), "/source"), batch.Stream)}
	}
	e.trail, e.err = in.chain.pass(masked, 0)
	return e
}

// refuseBlurredKey keeps rows from overwriting each other because a mask has made their keys the same.
func (p *Plan) refuseBlurredKey(batch *record.Batch) *fault.Error {
	if !p.SourceVeil.Masks() || p.resumer() == nil || p.Write() == connector.Append || p.Write() == connector.Overwrite {
		return nil
	}
	key := p.resumer().Key()
	if len(key) == 0 {
		key = batch.Schema.Key
	}
	return p.refuseBlurred(batch.Stream, batch.Origin.Object, among(batch.Schema, key))
}

func (p *Plan) refuseBlurred(stream string, object *record.Object, key []string) *fault.Error {
	for _, column := range key {
		if p.SourceVeil.Blurs(object, column) {
			return ofStream(fault.New(fault.SinkKey, "rows cannot be matched by %s: its mask gives different values the same text", fault.Quote(column)).At("sink", "key").
				Suggest("Set key to other columns, or ask the operator to mask it with hash."), stream)
		}
	}
	return nil
}

// ofStream blames the stream, unless the error names one already.
func ofStream(err *fault.Error, stream string) *fault.Error {
	if err.Stream == "" {
		err.Stream = stream
	}
	return err
}
