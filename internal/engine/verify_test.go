package engine

import (
	"context"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// lender is a stand-in sink of empty targets, which counts those that are open. A stream's first letter is its target.
type lender struct {
	witness
	open, lent int
}

func (l *lender) ReadBack(_ context.Context, _ connector.OpenRequest, stream record.Object) (connector.Stored, error) {
	if stream.Name == "down" {
		return nil, fault.New(fault.SinkUnreachable, "gone")
	}
	l.open++
	l.lent++
	return loan{l, stream.Name[:1]}, nil
}

type loan struct {
	from   *lender
	target string
}

func (l loan) Target() connector.Target                   { return connector.Target{ID: l.target} }
func (loan) Read(context.Context, connector.Output) error { return nil }
func (l loan) Close()                                     { l.from.open-- }

func (loan) Expect(_ context.Context, batch *record.Batch) (connector.Expected, error) {
	return connector.Expected{Batch: batch}, nil
}

func TestVerifyClosesEachTargetOnce(t *testing.T) {
	for name, c := range map[string]struct {
		streams []string
		only    string
		fails   bool
	}{
		"streams share a target":  {streams: []string{"a1", "a2"}},
		"one stream is asked for": {streams: []string{"a", "b"}, only: "b"},
		"there is no such stream": {streams: []string{"a", "b"}, only: "c", fails: true},
		"the sink goes away":      {streams: []string{"a", "b", "down"}, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			sink := &lender{}
			plan := Lane{Feeds: feedOf(&counting{t: t, mode: connector.Full, streams: c.streams}), Sink: sink}
			if _, err := plan.Verify(t.Context(), VerifyRequest{Stream: c.only}); (err != nil) != c.fails {
				t.Fatalf("Verify returned %v", err)
			}
			if sink.lent != 2 || sink.open != 0 {
				t.Errorf("%d targets were opened, and %d are left open", sink.lent, sink.open)
			}
		})
	}
}
