package plugin

import (
	"context"
	"maps"
	"sync/atomic"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

func sourceTraits(source connector.Source) wire.Traits {
	traits := wire.Traits{Streams: source.Streams(), Read: connector.ReadModeOf(source)}
	if poller, polls := source.(connector.Poller); polls {
		traits.PollMS = poller.PollEvery().Milliseconds()
	}
	if repeater, repeats := source.(connector.Repeater); repeats {
		traits.Repeats = repeater.Repeats()
	}
	return traits
}

func (g *guest) asSource(ctx context.Context, request wire.Frame) (wire.Frame, error) {
	switch reparser, reparses := g.source.(connector.Reparser); {
	case g.source == nil:
	case request.Type == wire.Read:
		return with(request, func(reading wire.Reading) (wire.Frame, error) {
			return done(nil), g.source.Read(ctx, g.host.readRequest(reading), g.host)
		})
	case request.Type == wire.Discover:
		return with(request, func(discovery wire.Discovery) (wire.Frame, error) { return done(nil), g.discover(ctx, discovery) })
	case request.Type == wire.Check:
		return check(ctx, g.source, request)
	case request.Type == wire.Reparse && !reparses:
		return done(nil), fault.New(fault.DataUnsupported, "this source cannot read a row again")
	case request.Type == wire.Reparse:
		return with(request, func(row wire.Unreadable) (wire.Frame, error) {
			batch, err := reparser.Reparse(ctx, connector.Unreadable{Stream: row.Stream, Text: row.Text, Context: row.Context})
			return done(nil).With(batch), err
		})
	}
	return done(nil), unknown(request)
}

func (h *host) readRequest(reading wire.Reading) connector.ReadRequest {
	request := connector.ReadRequest{Stream: reading.Stream, Preview: reading.Preview, Skip: reading.Skip, From: reading.From}
	if reading.Needs {
		request.Needs = h.needs
	}
	if reading.Tolerant {
		request.Reject = func(row connector.Unreadable) error {
			question := wire.New(wire.Unread, wire.Unreadable{Stream: row.Stream, Text: row.Text, Context: row.Context})
			return h.call(question.With(row.Key).Failing(row.Cause, fault.DataMalformed), nil)
		}
	}
	if reading.Sync != nil {
		request.Sync = h.sync(reading.Sync)
	}
	return request
}

// sync learns what is durable from each reply, so that asking for it never waits behind a full pipeline.
func (h *host) sync(lent *wire.Sync) *connector.Sync {
	var known atomic.Pointer[wire.Durable]
	known.Store(&lent.Durable)
	advance := func(question wire.Frame) error {
		var durable wire.Durable
		err := h.call(question, &durable)
		if err == nil {
			known.Store(&durable)
		}
		return err
	}
	return &connector.Sync{
		Follow: lent.Follow, Pipeline: lent.Pipeline, Notes: notes{host: h}, Needs: h.needs,
		Durable:     func() connector.Positions { return maps.Clone(known.Load().Durable) },
		Provisional: func() bool { return known.Load().Provisional },
		Settle:      func() error { return advance(wire.New(wire.Settle, nil)) },
		Checkpoint: func(positions connector.Positions, caughtUp bool) error {
			for _, position := range positions {
				if !utf8.ValidString(string(position)) {
					return fault.New(fault.PluginProtocol, "a position must be UTF-8")
				}
			}
			return advance(wire.New(wire.Checkpoint, wire.Checkpointed{Positions: positions, CaughtUp: caughtUp}))
		},
	}
}

func (h *host) needs(object *record.Object, schema *record.Schema) (connector.Needs, error) {
	var needed wire.Needed
	err := h.call(wire.New(wire.Needs, wire.Stream{Object: wire.Object(*object), Schema: wire.SchemaOf(schema)}), &needed)
	return connector.Needs(needed), err
}

func (g *guest) discover(ctx context.Context, discovery wire.Discovery) error {
	discoverer, able := g.source.(connector.Discoverer)
	if !able {
		return nil
	}
	request := connector.DiscoverRequest{Selected: discovery.Selected, Skip: discovery.Skip}
	if discovery.Wanted {
		request.Wanted = func(object record.Object) (wanted bool) {
			return g.host.call(wire.New(wire.Wanted, wire.Object(object)), &wanted) == nil && wanted
		}
	}
	visit := func(s connector.Stream) bool {
		return g.host.tell(wire.New(wire.Found, wire.Stream{Object: wire.Object(s.Object), Schema: wire.SchemaOf(&record.Schema{Fields: s.Fields, Key: s.Key}),
			Kind: s.Kind, Pick: [2]string{s.Pick.Key, s.Pick.Value}, Rows: s.Rows, Reads: s.Reads, Cursors: s.Cursors, Problem: s.Problem})) == nil
	}
	return discoverer.Discover(ctx, request, visit)
}

func check(ctx context.Context, end any, request wire.Frame) (wire.Frame, error) {
	return with(request, func(checking wire.Checking) (wire.Frame, error) {
		if sink, able := end.(connector.RunChecker); able {
			end = sink.CheckerFor(checking.Pipeline, checking.Read)
		}
		var streams []record.Object
		for _, object := range checking.Streams {
			streams = append(streams, record.Object(object))
		}
		var checked []wire.Checked
		if checker, able := end.(connector.Checker); able {
			for _, outcome := range checker.Check(ctx, streams) {
				checked = append(checked, wire.Checked(outcome))
			}
		}
		return done(checked), nil
	})
}
