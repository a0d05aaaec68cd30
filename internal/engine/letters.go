package engine

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// Entry takes a batch in at a stage, with the labels that its columns have there.
type Entry func(batch *record.Batch, stage int, marks governance.Marks) error

// DeadLetters keeps the rows that a run could not deliver. One goroutine calls it, in the order of the rows.
// An error from it that has a Stream fails that stream.
type DeadLetters interface {
	// Tolerant reports whether it takes refused rows. If not, the first fails its stream, and it only watches the others.
	Tolerant() bool
	// Begin starts an attempt from these positions, nil for a full read. What was not committed is forgotten.
	Begin(ctx context.Context, held connector.Positions, resync []string) error
	Unreadable(ctx context.Context, row connector.Unreadable) error
	// Written is told of every batch, after the sink has had it.
	Written(ctx context.Context, trail *Trail) error
	// Prepare makes the letters so far durable, before the sink commits at these positions. Committed follows if it did.
	Prepare(ctx context.Context, positions connector.Positions) error
	Committed(ctx context.Context) error
	// Refused follows instead if the sink surely did not.
	Refused(ctx context.Context) error
	// Unsent is Refused where the same rows come again, so letters that were due stay due.
	Unsent(ctx context.Context) error
	// Replay is called between commits. It gives each batch of letters that is due to write, which calls Written.
	Replay(ctx context.Context, write Entry) error
}

// noLetters is for a pipeline whose first bad row is an error.
type noLetters struct{}

func (noLetters) Tolerant() bool                                               { return false }
func (noLetters) Refused(context.Context) error                                { return nil }
func (noLetters) Unsent(context.Context) error                                 { return nil }
func (noLetters) Begin(context.Context, connector.Positions, []string) error   { return nil }
func (noLetters) Unreadable(_ context.Context, row connector.Unreadable) error { return row.Cause }
func (noLetters) Written(context.Context, *Trail) error                        { return nil }
func (noLetters) Prepare(context.Context, connector.Positions) error           { return nil }
func (noLetters) Committed(context.Context) error                              { return nil }
func (noLetters) Replay(context.Context, Entry) error                          { return nil }

// Try takes a batch through the transforms from a stage on, and returns the rows that would reach the sink.
func (l *Lane) Try(batch *record.Batch, stage int, marks governance.Marks) (*record.Batch, *fault.Error) {
	trail, err := l.newChain(true).pass(batch, stage, marks)
	if err != nil {
		return nil, fault.From(err, fault.TransformFailed)
	}
	return trail.Out, nil
}
