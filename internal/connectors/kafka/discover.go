package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// Discover describes a topic by its first and last messages.
func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	c, err := s.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	defer s.registry.release()
	var topics []*topic
	if request.Selected {
		topics, err = s.selected(ctx, c, func(name string) bool { return slices.Contains(request.Skip, name) })
	} else {
		topics, err = s.offered(ctx, c)
		topics = slices.DeleteFunc(topics, func(t *topic) bool { return t.name[0] == '_' })
	}
	for _, t := range slices.DeleteFunc(topics, func(t *topic) bool { return !request.Wants(*objectOf(t.name)) }) {
		stream := s.describe(ctx, c, t)
		if stream.Problem != nil && (ctx.Err() != nil || stream.Problem.Code.Transient()) {
			return errors.Join(ctx.Err(), stream.Problem)
		} else if !visit(stream) {
			break
		}
	}
	return err
}

func (s *source) describe(ctx context.Context, c *cluster, t *topic) connector.Stream {
	stream := connector.Stream{Object: *objectOf(t.name), Kind: "stream", Pick: setting.Pair[string]{Key: "topic", Value: t.name},
		Rows: connector.UnknownRows, Reads: []string{"full", "incremental", "cdc"}}
	if s.settings.Format.debezium() {
		stream.Reads = []string{"cdc"}
	}
	var seen sample
	extents, err := c.extents(ctx, t)
	if err == nil {
		stream.Rows, err = span(extents), s.sample(ctx, c, t, extents, oldest, &seen)
	}
	if err == nil && stream.Rows > sampledOffsets {
		err = s.sample(ctx, c, t, extents, newest, &seen)
	}
	if err == nil && seen.schema != nil {
		stream.Fields, stream.Key = seen.schema.Fields, seen.schema.Key
	} else if err = cmp.Or(err, seen.problem); err != nil {
		stream.Problem = fault.From(err, fault.SourceFailed)
	}
	return stream
}
