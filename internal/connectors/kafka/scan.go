package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/fault"
)

// scan reads all that a topic has. What comes after its oldest open transaction is undecided: it may be open or aborted, or be a marker.
func (c *cluster) scan(ctx context.Context, t *topic, take func(message *kgo.Record, undecided bool)) error {
	extents, err := c.extents(ctx, t)
	for _, undecided := range []bool{false, true} {
		var cursors []*cursor
		for i, e := range extents {
			if undecided {
				e.start, e.stable = e.stable, e.end
			}
			cursors = append(cursors, newCursor(t, i, e.start, e.stable))
		}
		f := c.newFetcher(ctx, cursors)
		for f.uncommitted = undecided; err == nil && !f.done(); {
			err = f.poll(func(_ *cursor, messages []*kgo.Record) error {
				for _, message := range messages {
					take(message, undecided)
				}
				return nil
			})
		}
		f.stop()
	}
	if coded, is := errors.AsType[*fault.Error](err); is && (coded.Code == fault.SourceGap || coded.Code == fault.SourceReplaced) {
		return fault.New(c.unreachable, "%s lost messages while it was being read", t.name)
	}
	return err
}
