package plugin

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

func (r readBacker) ReadBack(ctx context.Context, request connector.OpenRequest, stream record.Object) (connector.Stored, error) {
	session, err := r.sink.beginFor(ctx, request, nil)
	if err != nil {
		return nil, err
	}
	s, opening := &stored{sink: r.sink, session: session}, openingOf(request)
	opening.Object = wire.Object(stream)
	if _, err := session.ask(ctx, r.sink.patience, wire.New(wire.ReadBack, opening), &s.target, nil); err != nil {
		return nil, session.fail(err)
	}
	return s, nil
}

type stored struct {
	sink    sink
	session *session
	target  wire.Target
}

func (s *stored) Target() connector.Target { return connector.Target(s.target) }
func (s *stored) Close()                   { _ = s.session.end() } // it has changed nothing

func (s *stored) Expect(ctx context.Context, batch *record.Batch) (expected connector.Expected, _ error) {
	var spelt wire.Expected
	answer, err := s.session.ask(ctx, s.sink.patience, wire.New(wire.Expect, nil).With(batch), &spelt, nil)
	if err != nil {
		return expected, err
	}
	if err = checkBatch(answer.Batch); err == nil && (answer.Batch.Rows != batch.Rows || (spelt.Kept != nil && len(spelt.Kept) != len(answer.Batch.Columns))) {
		err = wire.Violate("what it expects of other rows or columns than it has")
	}
	if err != nil {
		return expected, s.session.fail(err)
	}
	expected = connector.Expected{Batch: answer.Batch, LeftOut: spelt.LeftOut, Distinct: spelt.Distinct}
	for _, kept := range spelt.Kept {
		expected.Kept = append(expected.Kept, connector.Kept{Type: record.Type(kept.Type), Defaulted: kept.Defaulted})
	}
	return expected, nil
}

func (s *stored) Read(ctx context.Context, out connector.Output) error {
	_, err := s.session.ask(ctx, s.sink.patience, wire.New(wire.ReadStored, nil), nil, func(frame wire.Frame) (wire.Frame, error) { return output(frame, out) })
	return err
}
