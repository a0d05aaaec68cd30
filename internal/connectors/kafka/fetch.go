package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"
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
)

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
