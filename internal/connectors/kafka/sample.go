package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/record"
)

const sampledOffsets, sampledPartitions = 100, 16

// sample is what a few of a topic's messages show.
type sample struct {
	// schema is nil if none could be read, and problem is why the first that could not.
	schema  *record.Schema
	problem error
}

func oldest(e extent) (start, end int64) { return e.start, min(e.start+sampledOffsets, e.stable) }
func newest(e extent) (start, end int64) { return max(e.stable-sampledOffsets, e.start), e.stable }

// sample adds the messages in a window of some partitions.
func (s *source) sample(ctx context.Context, c *cluster, t *topic, extents []extent, window func(extent) (start, end int64), into *sample) (err error) {
	var cursors []*cursor
	for i, e := range extents {
		if start, end := window(e); start < end && len(cursors) < sampledPartitions {
			cursors = append(cursors, newCursor(t, i, start, end))
		}
	}
	f := c.newFetcher(ctx, cursors)
	defer f.stop()
	for err == nil && !f.done() {
		err = f.poll(func(_ *cursor, messages []*kgo.Record) error {
			if len(messages) == 0 {
				return nil
			}
			// One partition is claimed, since a truncate's order does not matter here.
			pieces, err := s.decoder.sift(ctx, origin{objectOf(t.name), 1}, messages, nil)
			for i := 0; i < len(pieces) && err == nil; i++ {
				err = into.add(pieces[i])
			}
			return err
		})
	}
	return err
}

func (s *sample) add(p piece) (err error) {
	switch {
	case p.bad != nil:
		s.problem = cmp.Or(s.problem, error(p.bad.Cause))
	case s.schema == nil:
		s.schema = p.batch.Schema
	default:
		s.schema, err = s.schema.Merge(p.batch.Schema)
	}
	return err
}
