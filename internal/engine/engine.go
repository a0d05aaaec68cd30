// Package engine carries out one run: read, transform, write, commit.
package engine

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// Plan is a pipeline, ready to run.
type Plan struct {
	// Name is the pipeline's, and SinkType its sink's connector. Positions are kept under them.
	Name, SinkType string
	Retry          Retry
	Source         connector.Source
	Steps          []Step
	Sink           connector.Sink
	// HasDLQ tells a rehearsal that a refused row would not fail the run.
	HasDLQ bool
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

// Read is how the source is read.
func (p *Plan) Read() connector.ReadMode { return connector.ReadModeOf(p.Source) }

// Write is what the sink does with the rows.
func (p *Plan) Write() connector.WriteMode { return p.Sink.Mode(p.Read()) }

// resumer is nil for a sink that cannot keep positions, or take rows back.
func (p *Plan) resumer() connector.Resumer {
	if sink, able := p.Sink.(connector.Resumer); able && sink.Resumes() {
		return sink
	}
	return nil
}

func (p *Plan) openRequest(notes connector.Notes, warn func(*fault.Error)) connector.OpenRequest {
	return connector.OpenRequest{Pipeline: p.Name, Read: p.Read(), Notes: notes, Streams: p.Source.Streams(), Warn: warn}
}

// Guarantee follows from the read and write modes, and from whether the sink resumes.
func (p *Plan) Guarantee() Guarantee {
	guarantee, _ := p.GuaranteeWithReason()
	return guarantee
}

// GuaranteeWithReason also says why, in a sentence.
func (p *Plan) GuaranteeWithReason() (Guarantee, string) {
	switch write := p.Write(); {
	case p.Read().Resumes() && p.resumer() != nil:
		return ExactlyOnce, "The sink commits rows and position together, and each run goes on from that position."
	case write == connector.Overwrite:
		return ExactlyOnce, "The rows are staged and swapped in at once, so a failed run leaves the old ones and a repeated run gives the same ones."
	case write == connector.Upsert || write == connector.Delete:
		return Converging, "Rows are matched by key, so a repeated run ends with the same rows."
	case p.Read().Resumes():
		return AtLeastOnce, "This sink cannot keep a position, so the rows since the last commit are sent again after a failure."
	}
	return AtLeastOnce, "A full read keeps no position: an append commits whole or not at all, but running it again adds its rows again."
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
