package kafka

import (
	"math"

	"github.com/penstock-io/penstock/fault"
)

const (
	// endless is the end of a cursor that follows.
	endless = math.MaxInt64
	noEpoch = -1
)

// cursor is a place in a partition.
type cursor struct {
	topic     *topic
	partition int32
	// next is the offset to read, and epoch the leader's under which the one before it was written.
	next  int64
	epoch int32
	// end is where the read ends, and stable where the partition was last seen to.
	end, stable int64

	leader leader
	// checked says that the log of this leader is known to reach next, and asked that a request for it is under way.
	checked, asked bool
	// failures counts the requests in a row that failed, and blanks those that brought nothing that should be there.
	failures, blanks int
	// served is the fetcher's turn at which it last moved.
	served int
	// hollow says that the offsets before end have no messages, as far as the broker shows.
	hollow bool
}

func newCursor(t *topic, partition int, next, end int64) *cursor {
	return &cursor{topic: t, partition: int32(partition), next: next, epoch: noEpoch, end: end, stable: end, leader: t.leaders[partition]}
}

func (c *cursor) done() bool { return c.next >= c.end || c.hollow }

func (c *cursor) gap(problem string, args ...any) *fault.Error {
	err := fault.New(fault.SourceGap, "partition %d of %s was to go on at offset %d, but "+problem, append([]any{c.partition, c.topic.name, c.next}, args...)...)
	err.Stream = c.topic.name
	return err.Suggest("Run with resync to read what the topic still has, which empties the stream's target. To keep the target's rows, go on under another pipeline name with an explicit write.")
}

func waiting(cursors []*cursor) (offsets int64) {
	for _, c := range cursors {
		offsets += max(min(c.stable, c.end)-c.next, 0)
	}
	return offsets
}
