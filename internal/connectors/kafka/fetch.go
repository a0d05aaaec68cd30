package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/fault"
)

// The client's own consumer does not tell when it passes offsets without messages, and so cannot tell where a read ends.

const (
	fetchWait = 500 * time.Millisecond
	// A reply has up to fetchBytes, and fewer where they would be more than openedBytes once decompressed.
	fetchBytes, openedBytes, firstBytes = 2 << 20, 6 << 20, 128 << 10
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

// fetcher keeps one request under way to each broker that leads a cursor. One goroutine uses it.
type fetcher struct {
	*cluster
	cursors []*cursor
	// uncommitted also reads open and aborted transactions, and their markers.
	uncommitted bool

	ctx          context.Context
	cancel       context.CancelFunc
	running      sync.WaitGroup
	replies      chan fetched
	busy         map[int32]bool
	decompressor rationed
	// room is the size of the next request. A broker sends one batch even if that is larger.
	room int32
	// turn counts the times that a cursor has moved.
	turn int
	// stale is the longest run of failures, if leaders may have changed.
	stale int
}

// rationed stops a reply that opens into far more than the ones before it. What is left of it is asked for again.
type rationed struct {
	kgo.Decompressor
	left int
}

var errRationed = errors.New("enough has been decompressed")

func (r *rationed) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if r.left <= 0 {
		return nil, errRationed
	}
	opened, err := r.Decompressor.Decompress(compressed, codec)
	r.left -= len(opened)
	return opened, err
}

type fetched struct {
	broker  int32
	cursors []*cursor
	reply   *kmsg.FetchResponse
	err     error
}

// newFetcher's result must be stopped.
func (c *cluster) newFetcher(ctx context.Context, cursors []*cursor) *fetcher {
	f := &fetcher{cluster: c, cursors: cursors, replies: make(chan fetched), busy: map[int32]bool{}, room: firstBytes, decompressor: rationed{Decompressor: kgo.DefaultDecompressor()}}
	f.ctx, f.cancel = context.WithCancel(ctx)
	return f
}

func (f *fetcher) stop() {
	f.cancel()
	f.running.Wait()
}

func (f *fetcher) done() bool {
	return !slices.ContainsFunc(f.cursors, func(c *cursor) bool { return !c.done() })
}

// poll waits for one reply, and hands on each partition's messages after moving its cursor past them.
func (f *fetcher) poll(take func(*cursor, []*kgo.Record) error) error {
	if f.stale > 0 {
		if err := sleep(f.ctx, pause(f.stale)); err != nil {
			return err
		} else if err := f.refresh(); err != nil {
			return err
		}
	}
	if err := f.ask(); err != nil || len(f.busy) == 0 {
		return err
	}
	select {
	case <-f.ctx.Done():
		return f.ctx.Err()
	case got := <-f.replies:
		delete(f.busy, got.broker)
		arrivals, err := f.advance(got)
		if err == nil && f.stale == 0 {
			err = f.ask() // so that the next reply comes while these are worked on
		}
		for i := 0; i < len(arrivals) && err == nil; i++ {
			err = take(arrivals[i].cursor, arrivals[i].messages)
			arrivals[i].messages = nil
		}
		return err
	}
}

// refresh learns the cursors' leaders again.
func (f *fetcher) refresh() error {
	f.stale = 0
	var names []string
	for _, c := range f.cursors {
		names = append(names, c.topic.name)
	}
	topics, err := f.topics(f.ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	for _, now := range topics {
		for _, c := range f.cursors {
			switch {
			case c.topic.name != now.name:
			case now.missing() && c.failures < mostTries/2: // a broker that has just started knows no topics
			case (now.problem == nil || now.missing()) && !now.is(c.topic.identity()):
				return ofStream(fault.New(fault.SourceReplaced, "the topic %s was deleted while it was being read", now.name), now.name)
			case int(c.partition) < len(now.leaders) && now.leaders[c.partition] != c.leader:
				c.leader, c.checked = now.leaders[c.partition], false
			}
		}
	}
	return err
}

func (f *fetcher) ask() error {
	byBroker := map[int32][]*cursor{}
	for _, c := range f.cursors {
		if c.done() || c.asked || f.busy[c.leader.broker] {
			continue
		}
		if err := f.checkEpoch(c); err == nil {
			byBroker[c.leader.broker] = append(byBroker[c.leader.broker], c)
		} else if err := f.fail(c, err); err != nil {
			return err
		}
	}
	for broker, cursors := range byBroker {
		request := f.request(cursors)
		f.busy[broker] = true
		f.running.Go(func() {
			reply, err := request.RequestWith(f.ctx, f.Broker(int(broker)))
			select {
			case f.replies <- fetched{broker, cursors, reply, err}:
			case <-f.ctx.Done():
			}
		})
	}
	return nil
}

func (f *fetcher) request(cursors []*cursor) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(fetchWait.Milliseconds()), 1, f.room
	if !f.uncommitted {
		request.IsolationLevel = 1
	}
	// A broker fills its reply in the order of the request, so those that have waited longest come first.
	slices.SortFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.served, b.served) })
	for _, c := range cursors {
		i := slices.IndexFunc(request.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == c.topic.name })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.FetchRequestTopic{Topic: c.topic.name, TopicID: c.topic.id})
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.CurrentLeaderEpoch, partition.PartitionMaxBytes = c.partition, c.next, c.leader.epoch, f.room
		request.Topics[i].Partitions, c.asked = append(request.Topics[i].Partitions, partition), true
	}
	return request
}

// checkEpoch finds a log that a new leader has cut back, even if it has grown past the cursor again.
func (f *fetcher) checkEpoch(c *cursor) error {
	if c.leader.broker < 0 {
		return kerr.LeaderNotAvailable
	} else if c.checked || c.epoch < 0 || c.leader.epoch < 0 || c.epoch == c.leader.epoch {
		return nil
	}
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID, request.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: c.topic.name,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: c.partition, CurrentLeaderEpoch: c.leader.epoch, LeaderEpoch: c.epoch}}}}
	reply, err := request.RequestWith(f.ctx, f.Broker(int(c.leader.broker)))
	if err != nil {
		return err
	} else if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return kerr.UnknownTopicOrPartition
	}
	answer := reply.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	} else if answer.EndOffset < c.next {
		return c.gap("a new leader has cut its log back, so messages that were read are gone and others have their offsets")
	}
	c.checked = true
	return nil
}

// fail returns nil if the cursor is to be tried again.
func (f *fetcher) fail(c *cursor, cause error) error {
	if errors.Is(cause, kerr.OffsetOutOfRange) {
		return c.gap("its log no longer has that offset")
	}
	err := f.failure(f.ctx, "read "+c.topic.name, cause)
	if c.failures++; f.ctx.Err() != nil || c.failures >= mostTries || !fault.From(err, fault.Internal).Code.Transient() {
		return ofStream(err, c.topic.name)
	}
	f.stale = max(f.stale, c.failures)
	return nil
}

type arrival struct {
	cursor   *cursor
	messages []*kgo.Record
}

func (f *fetcher) advance(got fetched) (arrivals []arrival, _ error) {
	if got.err == nil {
		got.err = kerr.ErrorForCode(got.reply.ErrorCode)
	}
	f.decompressor.left = 2 * openedBytes
	blank := got.err == nil && !slices.ContainsFunc(got.reply.Topics, func(t kmsg.FetchResponseTopic) bool {
		return slices.ContainsFunc(t.Partitions, func(p kmsg.FetchResponseTopicPartition) bool { return len(p.RecordBatches) > 0 })
	})
	for _, c := range got.cursors {
		c.asked = false
		err := got.err
		if part := got.partOf(c); part != nil {
			before := c.next
			var messages []*kgo.Record
			if messages, err = f.open(c, part, blank); c.next > before {
				f.turn++
				c.served, arrivals = f.turn, append(arrivals, arrival{c, messages})
			}
		}
		if err == nil {
			c.failures = 0
		} else if err := f.fail(c, err); err != nil {
			return nil, err
		}
	}
	return arrivals, nil
}

// partOf is nil for a broker that throttles, too.
func (got fetched) partOf(c *cursor) *kmsg.FetchResponseTopicPartition {
	for i := 0; got.err == nil && i < len(got.reply.Topics); i++ {
		if t := &got.reply.Topics[i]; t.Topic == c.topic.name || (t.Topic == "" && t.TopicID == c.topic.id) {
			if j := slices.IndexFunc(t.Partitions, func(p kmsg.FetchResponseTopicPartition) bool { return p.Partition == c.partition }); j >= 0 {
				return &t.Partitions[j]
			}
		}
	}
	return nil
}

// open moves the cursor. Blank says that the whole reply had no data, so none was left out for lack of room.
func (f *fetcher) open(c *cursor, part *kmsg.FetchResponseTopicPartition, blank bool) ([]*kgo.Record, error) {
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: c.next, IsolationLevel: kgo.ReadCommitted(), Topic: c.topic.name, Partition: c.partition}
	stable := part.LastStableOffset
	if f.uncommitted {
		options.IsolationLevel, stable = kgo.ReadUncommitted(), part.HighWatermark
	}
	const recordBytes = 170 // what the client allocates for each
	size := 0
	opened, next := kgo.ProcessFetchPartition(options, part, &f.decompressor, func(batch kgo.FetchBatchMetrics) { size += batch.UncompressedBytes + recordBytes*batch.NumRecords })
	if size > 0 {
		f.room = int32(min(int64(openedBytes)*int64(len(part.RecordBatches))/int64(size), fetchBytes, 2*int64(f.room)+firstBytes))
	}
	switch {
	case part.ErrorCode != 0:
		return nil, opened.Err
	case opened.Err != nil && !errors.Is(opened.Err, errRationed):
		return nil, fault.New(f.failed, "partition %d of %s has a batch after offset %d that cannot be read: %v", c.partition, c.topic.name, c.next, opened.Err)
	case next > c.next || !blank || c.end == endless:
		c.blanks = 0
	case stable < c.end:
		return nil, kerr.OffsetNotAvailable
	default:
		return nil, f.noteBlank(c)
	}
	if c.stable = stable; next <= c.next {
		return nil, nil
	}
	count, _ := slices.BinarySearchFunc(opened.Records, c.end, func(m *kgo.Record, end int64) int { return cmp.Compare(m.Offset, end) })
	messages := opened.Records[:count]
	if c.next, c.epoch = min(next, c.end), noEpoch; count > 0 && messages[count-1].Offset == c.next-1 {
		c.epoch = messages[count-1].LeaderEpoch
	}
	if !f.uncommitted {
		messages = slices.DeleteFunc(messages, func(m *kgo.Record) bool { return m.Attrs.IsControl() })
	}
	return messages, nil
}

// noteBlank takes it that compaction has left nothing before the cursor's end. Any other topic has messages there, which slow storage may hold back.
func (f *fetcher) noteBlank(c *cursor) error {
	const mostBlanks = 4
	if c.blanks++; c.blanks < mostBlanks {
		return nil
	}
	config, err := f.config(f.ctx, c.topic.name)
	policy, _ := config.Get(policyConfig)
	if c.hollow = strings.Contains(policy, "compact"); c.hollow {
		return nil
	}
	return cmp.Or(err, error(kerr.OffsetNotAvailable))
}
