package engine

import (
	"context"
	"slices"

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
func (r *Reader) Objects(ctx context.Context, selected bool, skip ...string) (objects []record.Object, _ error) {
	err := r.discover(ctx, connector.DiscoverRequest{Selected: selected, Skip: skip, Wanted: func(object record.Object) bool {
		objects = append(objects, object)
		return false
	}}, func(connector.Stream) bool { return false })
	return objects, err
}

// Describe returns what it has described so far, even with an error.
func (r *Reader) Describe(ctx context.Context, request connector.DiscoverRequest) (described []Described, _ error) {
	var streams []connector.Stream
	err := r.discover(ctx, request, func(stream connector.Stream) bool {
		streams = append(streams, stream)
		return true
	})
	for _, stream := range streams {
		// The names of a file's columns may be a row's values, if it has lost its header.
		if unmatched := r.Veil.Check(context.WithoutCancel(ctx), &stream, !request.Selected); unmatched != nil {
			stream = connector.Stream{Object: stream.Object, Kind: stream.Kind, Pick: stream.Pick, Rows: stream.Rows, Problem: fault.From(unmatched, fault.SourceFailed)}
		}
		shown, masks := r.Veil.Describe(stream)
		if shown.Problem != nil {
			shown.Problem = r.Site.Place(shown.Problem)
		}
		described = append(described, Described{shown, masks})
	}
	return described, err
}

// discover gives a source that cannot look around the streams that its settings name.
func (r *Reader) discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	source, able := r.Source.(connector.Discoverer)
	if !able {
		source = unexplored{r.Source}
	}
	if err := fault.Guard(func() error { return source.Discover(ctx, request, visit) }); err != nil {
		return r.Error(err)
	}
	return nil
}

type unexplored struct{ connector.Source }

func (u unexplored) Discover(_ context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	for _, name := range u.Streams() {
		object := record.Object{Name: name}
		if request.Wants(object) && !visit(connector.Stream{Object: object, Rows: connector.UnknownRows}) {
			break
		}
	}
	return nil
}

// Objects names the streams that a run would read, but for those to skip.
func (l *Lane) Objects(ctx context.Context, skip ...string) (objects []record.Object, _ error) {
	skip = append(l.left(), skip...)
	for _, n := range l.inlets(connector.ReadRequest{Skip: skip}) {
		request, _ := n.translate(ctx, connector.ReadRequest{Skip: skip}) // without positions it asks nothing
		found, err := n.Objects(ctx, true, request.Skip...)
		if err != nil {
			return objects, n.explain(explained{err})
		}
		for _, object := range found {
			if object.Name = n.feeds[0].stream(object.Name); !slices.Contains(skip, object.Name) {
				objects = append(objects, object)
			}
		}
	}
	return objects, nil
}
