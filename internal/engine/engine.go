// Package engine carries out one run: read, transform, write, commit.
package engine

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// Plan is a pipeline, ready to run.
type Plan struct {
	Source connector.Source
	Steps  []Step
	Sink   connector.Sink
	// SourceVeil and SinkVeil are set for an end that is reached through a connection.
	SourceVeil, SinkVeil *trust.Veil
}

// Step is a transform in its place.
type Step struct {
	connector.Transform
	Type, ID string
	// Path is its place in the pipeline file.
	Path string
	// Workers bounds the batches that it works on at once; 0 is no bound.
	Workers int
}

// Guarantee says what running again after a failure can do to the sink's rows.
type Guarantee string

// The guarantees.
const (
	ExactlyOnce Guarantee = "exactly_once"
	Converging  Guarantee = "converging"
	AtLeastOnce Guarantee = "at_least_once"
)

// Guarantee follows from the write mode.
func (p *Plan) Guarantee() Guarantee {
	guarantee, _ := p.GuaranteeWithReason()
	return guarantee
}

// GuaranteeWithReason also says why, in a sentence.
func (p *Plan) GuaranteeWithReason() (Guarantee, string) {
	switch p.Sink.Mode() {
	case connector.Overwrite:
		return ExactlyOnce, "The rows are staged and swapped in at once, so a failed run leaves the old ones and a repeated run gives the same ones."
	case connector.Upsert, connector.Delete:
		return Converging, "Rows are matched by key, so a repeated run ends with the same rows."
	default:
		return AtLeastOnce, "An append commits whole or not at all, but keeps no position: running it again adds its rows again."
	}
}

// Run moves every row and commits once, after the source has ended cleanly. With an error, nothing was committed
// unless the error came from the commit itself.
func (p *Plan) Run(ctx context.Context, notes connector.Notes, meter *Meter) error {
	err := fault.Guard(func() error { return p.run(ctx, notes, meter) })
	if err != nil && ctx.Err() != nil {
		// However a connector words a broken read, the cause is the cancellation.
		return fault.From(context.Cause(ctx), fault.Cancelled)
	}
	return err
}

func (p *Plan) run(ctx context.Context, notes connector.Notes, meter *Meter) error {
	warn := func(warning *fault.Error) { meter.warn(p.SinkError(warning)) }
	writer, err := p.Sink.Open(ctx, connector.OpenRequest{Notes: notes, Streams: p.Source.Streams(), Warn: warn})
	if err != nil {
		return p.SinkError(err)
	}
	defer func() {
		if err := writer.Close(); err != nil {
			warn(fault.From(err, fault.SinkFailed))
		}
	}()
	err = p.flow(ctx, passage{deliver: func(batch *record.Batch) error {
		if err := writer.Write(ctx, batch, failing(batch)); err != nil {
			return p.SinkError(err)
		}
		return nil
	}}, meter)
	if err != nil {
		return err
	}
	if err := writer.Commit(ctx); err != nil {
		return p.SinkError(err)
	}
	meter.commit()
	return nil
}

// failing is the Reject under which the first bad row ends the run.
func failing(batch *record.Batch) connector.Reject {
	return func(row int, cause *fault.Error) error { return batch.Blame(row, cause) }
}

// SourceError is the way out for all that the source says: it codes the error, veils it and places it.
func (p *Plan) SourceError(err error) *fault.Error {
	return place(p.SourceVeil.Hide(fault.From(err, fault.SourceFailed)), "/source")
}

// SinkError is SourceError for the sink.
func (p *Plan) SinkError(err error) *fault.Error {
	return place(p.SinkVeil.Hide(fault.From(err, fault.SinkFailed)), "/sink")
}

// place points a copy of the error at the block that it came from, unless it points into a data file.
func place(err *fault.Error, block string) *fault.Error {
	placed := *err
	if placed.Fix != nil {
		placed.Fix = new(*placed.Fix)
	}
	if placed.File != "" && placed.ConfigPath == "" {
		return &placed
	}
	return placed.Under(block)
}
