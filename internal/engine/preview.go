package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Sample is the first rows that would reach the sink.
type Sample struct {
	Stream string
	// Batches has at least one batch, perhaps empty, unless the time ran out first.
	Batches  []*record.Batch
	TimedOut bool
}

// add takes as many rows as there is room for, and returns the room that is left. It takes an empty batch only as its first.
func (s *Sample) add(batch *record.Batch, room int) int {
	taken := min(batch.Rows, room)
	if taken > 0 || len(s.Batches) == 0 {
		s.Batches = append(s.Batches, batch.Slice(0, taken))
	}
	return room - taken
}

var errEnough = errors.New("enough rows")

// Preview reads and transforms the named stream, or else the first, up to limit rows. It never opens the sink.
// When ctx's deadline passes it returns what it has.
func (l *Lane) Preview(ctx context.Context, stream string, limit int, meter *Meter) (*Sample, error) {
	sample := &Sample{Stream: stream}
	var others []string
	var refused refusedRows
	chain := l.newChain(l.HasDLQ)
	err := fault.Guard(func() error {
		return l.flow(ctx, flowRequest{ReadRequest: connector.ReadRequest{Stream: stream, Preview: true}, chain: chain, deliver: func(e event) error {
			if e.unreadable != nil {
				refused.add(refusedRow{cause: e.unreadable.Cause})
				return nil
			}
			for _, row := range e.trail.Rejected {
				refused.add(refusedRow{cause: row.Cause})
			}
			batch := e.trail.Out
			switch {
			case sample.Stream == "":
				sample.Stream = batch.Stream
			case batch.Stream != sample.Stream:
				others = append(others, batch.Stream)
				return errEnough
			}
			if limit = sample.add(batch, limit); limit == 0 {
				return errEnough
			}
			return nil
		}}, meter)
	})
	for _, group := range refused.groups {
		group.first.Message = fmt.Sprintf("%d of the rows would become dead letters%s%s", group.rows, FirstRejection, group.first.Message)
		meter.Warn(group.first)
	}
	for _, missing := range chain.unmatched() {
		if err == nil {
			return nil, missing
		}
		meter.Warn(missing) // not every row was seen, so the column may yet come
	}
	switch {
	case err == nil || errors.Is(err, errEnough):
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		sample.TimedOut = true
	case ctx.Err() != nil:
		return nil, ctx.Err()
	default:
		return nil, err
	}
	if len(sample.Batches) == 0 && len(others) > 0 {
		return nil, noStream(stream, others)
	}
	return sample, nil
}
