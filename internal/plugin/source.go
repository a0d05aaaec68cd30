package plugin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

type source struct{ *end }

func (p *plugin) newSource(settings *setting.Value, env *connector.Env) (connector.Source, error) {
	e, err := p.newEnd(wire.Source, settings, env, wire.Traits{Streams: []string{connector.EveryStream}, Read: connector.ReadMode(p.written(wire.Source, settings, "read"))})
	return source{e}, err
}

func (s source) Streams() []string            { return s.traits.Streams }
func (s source) ReadMode() connector.ReadMode { return s.traits.Read }
func (s source) Repeats() string              { return s.traits.Repeats }
func (s source) PollEvery() time.Duration     { return time.Duration(s.traits.PollMS) * time.Millisecond }

func (s source) Check(ctx context.Context, streams []record.Object) []connector.Check {
	return s.check(ctx, wire.Checking{}, streams)
}

func (s source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	spelt := wire.Reading{Stream: request.Stream, Preview: request.Preview, Skip: request.Skip, From: request.From, Needs: request.Needs != nil, Tolerant: request.Reject != nil}
	r := &reading{source: s, ReadRequest: request, Output: out, ctx: ctx, unplaced: map[string]bool{}}
	if lent := request.Sync; lent != nil {
		spelt.Sync, r.Needs = &wire.Sync{Follow: lent.Follow, Pipeline: lent.Pipeline, Durable: r.durable()}, lent.Needs
	}
	if _, err := s.once(ctx, wire.New(wire.Read, spelt), nil, r.handle); err != nil {
		return err
	} else if len(r.unplaced) > 0 {
		return fault.New(fault.PluginProtocol, "the plugin %s ended its read without a checkpoint after its last rows", s.name)
	}
	return nil
}

// reading is an Output that keeps a plugin to the contract where a slip would lose or double rows, or pass a connection's terms.
type reading struct {
	source source
	connector.ReadRequest
	connector.Output
	ctx context.Context
	// unplaced holds the streams that have had rows since the last checkpoint.
	unplaced map[string]bool
}

func (r *reading) durable() wire.Durable {
	// A config that is confirmed in between must not make older positions look final.
	provisional := r.Sync.Provisional != nil && r.Sync.Provisional()
	return wire.Durable{Durable: r.Sync.Durable(), Provisional: provisional}
}

func (r *reading) wants(stream string) bool {
	return (r.Stream == "" || r.Stream == stream) && !slices.Contains(r.Skip, stream)
}

func (r *reading) Emit(batch *record.Batch) error {
	changes := r.source.traits.Read == connector.CDC
	switch {
	case batch.Stream == "":
		return wire.Violate("a batch without a stream")
	case !r.wants(batch.Stream):
		return nil
	case changes && batch.Changes == nil && batch.Rows > 0 && r.From != nil:
		return wire.Violate("rows without their changes in a cdc read")
	case !changes && slices.ContainsFunc(batch.Changes, func(c record.Change) bool { return c.Op.Updates() || c.Op == record.MoveFrom }):
		return wire.Violate("an update outside a cdc read")
	case batch.Origin.Object == nil:
		batch.Origin.Object = &record.Object{Name: batch.Stream}
	}
	if refusal := r.source.env.Admit(*batch.Origin.Object); refusal != nil {
		return refusal
	}
	if r.Sync != nil && batch.Rows > 0 {
		r.unplaced[batch.Stream] = true
	}
	return r.Output.Emit(batch)
}

func (r *reading) handle(frame wire.Frame) (wire.Frame, error) {
	switch kind := frame.Type; {
	case kind == wire.Checkpoint && r.Sync != nil:
		return on(frame, r.checkpoint)
	case kind == wire.Settle && r.Sync != nil && len(r.unplaced) == 0:
		err := r.Sync.Settle()
		return reply(r.durable()), err
	case (kind == wire.GetNote || kind == wire.PutNote) && r.Sync != nil:
		return r.source.note(r.ctx, frame, r.Sync.Notes)
	case kind == wire.Needs && r.Needs != nil:
		return on(frame, func(stream wire.Stream) (wire.Frame, error) {
			schema, err := stream.Schema.Record()
			if err != nil {
				return wire.Frame{}, err
			}
			needs, err := r.Needs(new(record.Object(stream.Object)), schema)
			return reply(wire.Needed(needs)), err
		})
	case kind == wire.Unread && r.Reject != nil:
		return on(frame, func(row wire.Unreadable) (wire.Frame, error) { return reply(nil), r.unread(row, frame) })
	}
	return output(frame, r)
}

func (r *reading) checkpoint(at wire.Checkpointed) (wire.Frame, error) {
	maps.DeleteFunc(at.Positions, func(stream string, _ connector.Position) bool { return !r.wants(stream) })
	for stream := range r.unplaced {
		if at.Positions[stream] == "" {
			return wire.Frame{}, wire.Violate("a checkpoint without a position for %s, which has had rows", fault.Quote(stream))
		}
	}
	clear(r.unplaced)
	err := r.Sync.Checkpoint(at.Positions, at.CaughtUp)
	return reply(r.durable()), err
}

func (r *reading) unread(row wire.Unreadable, frame wire.Frame) error {
	cause, err := causeOf(frame)
	if err == nil && frame.Batch != nil {
		err = checkBatch(frame.Batch)
	}
	if err != nil || !r.wants(row.Stream) {
		return err
	}
	return r.Reject(connector.Unreadable{Stream: row.Stream, Text: row.Text, Context: row.Context, Cause: cause, Key: frame.Batch})
}

func (s source) Reparse(ctx context.Context, row connector.Unreadable) (*record.Batch, error) {
	answer, err := s.once(ctx, wire.New(wire.Reparse, wire.Unreadable{Stream: row.Stream, Text: row.Text, Context: row.Context}), nil, nil)
	if err != nil {
		return nil, err
	} else if err := checkBatch(answer.Batch); err != nil {
		return nil, fault.New(fault.PluginProtocol, "the plugin %s sent %s", s.name, err)
	}
	return answer.Batch, nil
}

var errEnough = errors.New("enough")

func (s source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	discovery := wire.Discovery{Selected: request.Selected, Skip: request.Skip, Wanted: request.Wanted != nil}
	// Every object is asked about once, whether or not the plugin asks, since some callers list them by that alone.
	asked := map[string]bool{}
	wanted := func(object record.Object) bool {
		if _, before := asked[object.Name]; !before {
			asked[object.Name] = !slices.Contains(request.Skip, object.Name) && s.env.Admit(object) == nil && request.Wants(object)
		}
		return asked[object.Name]
	}
	_, err := s.once(ctx, wire.New(wire.Discover, discovery), nil, func(frame wire.Frame) (none wire.Frame, _ error) {
		if frame.Type == wire.Wanted && request.Wanted != nil {
			return on(frame, func(object wire.Object) (wire.Frame, error) {
				return reply(wanted(record.Object(object))), nil
			})
		} else if frame.Type != wire.Found {
			return none, errElsewhere
		}
		return on(frame, func(found wire.Stream) (wire.Frame, error) {
			schema, err := found.Schema.Record()
			if err != nil || !wanted(record.Object(found.Object)) {
				return none, err
			}
			if !visit(connector.Stream{Object: record.Object(found.Object), Kind: found.Kind, Pick: setting.Pair[string]{Key: found.Pick[0], Value: found.Pick[1]},
				Fields: schema.Fields, Key: schema.Key, Rows: found.Rows, Reads: found.Reads, Cursors: found.Cursors, Problem: found.Problem}) {
				return none, errEnough
			}
			return none, nil
		})
	})
	if errors.Is(err, errEnough) {
		return nil
	} else if err != nil || len(asked) > 0 {
		return err
	}
	// One that cannot look around has the streams that its settings name.
	for _, name := range s.Streams() {
		if object := (record.Object{Name: name}); wanted(object) && !visit(connector.Stream{Object: object, Rows: connector.UnknownRows}) {
			break
		}
	}
	return nil
}
