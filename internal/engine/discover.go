package engine

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Described is a stream as a pipeline would see it.
type Described struct {
	connector.Stream
	// Masks holds the method that masks each field, or "".
	Masks []string
}

// Objects names what the source offers or, if selected, the streams that a run would read. It describes none of them.
func (p *Plan) Objects(ctx context.Context, selected bool, skip ...string) (objects []record.Object, _ error) {
	err := p.discover(ctx, connector.DiscoverRequest{Selected: selected, Skip: skip, Wanted: func(object record.Object) bool {
		objects = append(objects, object)
		return false
	}}, func(connector.Stream) bool { return false })
	return objects, err
}

// Describe returns what it has described so far, even with an error.
func (p *Plan) Describe(ctx context.Context, request connector.DiscoverRequest) (described []Described, _ error) {
	var streams []connector.Stream
	err := p.discover(ctx, request, func(stream connector.Stream) bool {
		streams = append(streams, stream)
		return true
	})
	for _, stream := range streams {
		// The names of a file's columns may be a row's values, if it has lost its header.
		if unmatched := p.SourceVeil.Check(context.WithoutCancel(ctx), &stream, !request.Selected); unmatched != nil {
			stream = connector.Stream{Object: stream.Object, Kind: stream.Kind, Pick: stream.Pick, Rows: stream.Rows, Problem: fault.From(unmatched, fault.SourceFailed)}
		}
		shown, masks := p.SourceVeil.Describe(stream)
		if shown.Problem != nil {
			shown.Problem = place(shown.Problem, "/source")
		}
		described = append(described, Described{shown, masks})
	}
	return described, err
}

// discover gives a source that cannot look around the streams that its settings name.
func (p *Plan) discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	source, able := p.Source.(connector.Discoverer)
	if !able {
		source = unexplored{p.Source}
	}
	if err := fault.Guard(func() error { return source.Discover(ctx, request, visit) }); err != nil {
		return p.SourceError(err)
	}
	return nil
}

type unexplored struct{ connector.Source }

func (u unexplored) Discover(_ context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	for _, name := range u.Streams() {
		object := record.Object{Name: name}
		if (request.Wanted == nil || request.Wanted(object)) && !visit(connector.Stream{Object: object, Rows: connector.UnknownRows}) {
			break
		}
	}
	return nil
}
