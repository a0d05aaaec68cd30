package plugin

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

func sinkTraits(sink connector.Sink) wire.Traits {
	traits := wire.Traits{Modes: map[connector.ReadMode]connector.WriteMode{}}
	for _, read := range []connector.ReadMode{connector.Full, connector.Incremental, connector.CDC} {
		traits.Modes[read] = sink.Mode(read)
	}
	if resumer, able := sink.(connector.Resumer); able {
		traits.Resumes, traits.Target, traits.Key = resumer.Resumes(), resumer.Target(record.Object{Name: wire.AnyStream}), resumer.Key()
	}
	_, traits.Rehearses = sink.(connector.Rehearser)
	_, traits.ReadsBack = sink.(connector.ReadBacker)
	return traits
}

func (g *guest) asSink(ctx context.Context, request wire.Frame) (wire.Frame, error) {
	switch kind := request.Type; {
	case kind == wire.Check:
		return check(ctx, g.sink, request)
	case kind == wire.Open:
		return with(request, func(opening wire.Opening) (wire.Frame, error) { return g.open(ctx, opening) })
	case kind == wire.ReadBack:
		return with(request, func(opening wire.Opening) (wire.Frame, error) { return g.readBack(ctx, opening) })
	case kind == wire.Write && g.writer != nil:
		return done(nil), g.writer.Write(ctx, request.Batch, func(row int, cause *fault.Error) error {
			return g.host.call(wire.New(wire.Reject, row).Failing(cause, fault.SinkRejected), nil)
		})
	case kind == wire.Commit && g.writer != nil:
		return with(request, func(at wire.Checkpointed) (wire.Frame, error) { return g.commit(ctx, at.Positions) })
	case kind == wire.Close && g.writer != nil:
		writer := g.writer
		g.writer = nil
		return done(nil), writer.Close()
	case kind == wire.Expect && g.stored != nil:
		return g.expect(ctx, request.Batch)
	case kind == wire.ReadStored && g.stored != nil:
		return done(nil), g.stored.Read(ctx, g.host)
	}
	return done(nil), unknown(request)
}

func (h *host) openRequest(o wire.Opening) connector.OpenRequest {
	request := connector.OpenRequest{Pipeline: o.Pipeline, Read: o.Read, Part: o.Part, Run: o.Run, Keys: o.Keys, Resync: o.Resync, Streams: o.Streams,
		Adding: o.Adding, Tolerant: o.Tolerant, TakesOver: o.TakesOver, Blind: o.Blind, Notes: notes{host: h}, Warn: h.Warn}
	if o.Removing {
		request.Removing = func(rows int64) error { return h.call(wire.New(wire.Removing, rows), nil) }
	}
	if o.Surplus {
		request.Surplus = func(updated, deleted int64) error {
			return h.call(wire.New(wire.Surplus, [2]int64{updated, deleted}), nil)
		}
	}
	return request
}

func (g *guest) open(ctx context.Context, opening wire.Opening) (_ wire.Frame, err error) {
	var writer connector.Writer
	if request := g.host.openRequest(opening); opening.Rehearse {
		writer, err = g.sink.(connector.Rehearser).Rehearse(ctx, request, func(effect connector.Effect) { g.host.note(wire.New(wire.Effect, effect)) })
	} else {
		writer, err = g.sink.Open(ctx, request)
	}
	if err != nil {
		return done(nil), err
	}
	g.writer = writer
	written := g.written()
	if opening.Read.Resumes() && sinkTraits(g.sink).Resumes {
		written.Held = writer.(connector.Holder).Held()
	}
	return done(written), nil
}

func (g *guest) written() (written wire.Written) {
	if pacer, paces := g.writer.(connector.Pacer); paces {
		written.PatienceMS = pacer.Patience().Milliseconds()
	}
	return written
}

func (g *guest) commit(ctx context.Context, positions connector.Positions) (_ wire.Frame, err error) {
	if positions == nil {
		err = g.writer.Commit(ctx)
	} else {
		err = g.writer.(connector.ResumingWriter).CommitAt(ctx, positions)
	}
	return done(g.written()), err
}

func (g *guest) readBack(ctx context.Context, opening wire.Opening) (wire.Frame, error) {
	stored, err := g.sink.(connector.ReadBacker).ReadBack(ctx, g.host.openRequest(opening), record.Object(opening.Object))
	if err != nil {
		return done(nil), err
	}
	g.stored = stored
	return done(wire.Target(stored.Target())), nil
}

func (g *guest) expect(ctx context.Context, batch *record.Batch) (wire.Frame, error) {
	expected, err := g.stored.Expect(ctx, batch)
	spelt := wire.Expected{LeftOut: expected.LeftOut, Distinct: expected.Distinct}
	for _, kept := range expected.Kept {
		spelt.Kept = append(spelt.Kept, wire.Kept{Type: wire.ColumnType(kept.Type), Defaulted: kept.Defaulted})
	}
	return done(spelt).With(expected.Batch), err
}
