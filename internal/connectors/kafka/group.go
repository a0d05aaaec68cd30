package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// The group's offsets are only for others to look at. No read depends on them, so a failure to commit them is a warning.

const commitEvery = time.Second

// teller commits what the sink has made durable, without joining the group. Brokers refuse that while it has members.
type teller struct {
	*reading
	group string
	// told holds the positions that the group has been given.
	told   connector.Positions
	warned bool
}

// tellGroup goes on until its result is called, which commits once more.
func (r *reading) tellGroup(ctx context.Context) (finish func()) {
	const patience, lastPatience = 15 * time.Second, 3 * time.Second
	if !r.source.settings.Commit {
		return func() {}
	}
	t := &teller{reading: r, group: cmp.Or(r.source.settings.Group, "penstock."+r.Sync.Pipeline), told: connector.Positions{}}
	ticking, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for sleep(ticking, commitEvery) == nil {
			t.tell(ticking, patience)
		}
	}()
	return func() {
		stop()
		<-stopped
		t.tell(context.WithoutCancel(ctx), lastPatience)
	}
}

func (t *teller) tell(ctx context.Context, patience time.Duration) {
	if t.Sync.Provisional != nil && t.Sync.Provisional() {
		return
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for stream, text := range t.Sync.Durable() {
		reached, ours := parsePosition(text)
		if !ours || t.told[stream] == text || !t.source.matches(reached.Topic) || t.skips(stream) {
			continue
		}
		if err := t.commit(limited, reached); err == nil {
			t.told[stream] = text
		} else if !t.warned && ctx.Err() == nil {
			t.warned = true
			t.out.Warn(t.explain(ctx, err))
		}
	}
}

func (t *teller) explain(ctx context.Context, err error) *fault.Error {
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
		return groupInUse()
	}
	return fault.From(t.source.failure(ctx, "commit offsets to the group, so lag tools will show too much", err), fault.SourceFailed)
}

func groupInUse() *fault.Error {
	return fault.New(fault.SourceBusy, "the group has live members, so its offsets are left to them; the rows are not affected").At("group").
		Suggest("Give the pipeline a group of its own.")
}

// commit moves no offset backwards.
func (t *teller) commit(ctx context.Context, reached position) error {
	return retrying(ctx, func() error {
		had, err := t.cluster.committed(ctx, t.group, reached.Topic, len(reached.Offsets))
		if err != nil {
			return err
		}
		topic := kmsg.OffsetCommitRequestTopic{Topic: reached.Topic}
		id, _ := hex.DecodeString(reached.ID) // the broker refuses one that it does not know
		copy(topic.TopicID[:], id)
		for i, offset := range reached.Offsets {
			if offset > had[i] {
				topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: int32(i), Offset: offset, LeaderEpoch: reached.Epochs[i], Metadata: new("")})
			}
		}
		if len(topic.Partitions) == 0 {
			return nil
		}
		request := kmsg.NewPtrOffsetCommitRequest()
		request.Group, request.Topics = t.group, []kmsg.OffsetCommitRequestTopic{topic}
		reply, err := request.RequestWith(ctx, t.cluster)
		for i := 0; err == nil && i < len(reply.Topics); i++ {
			for _, partition := range reply.Topics[i].Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
		return err
	})
}

// committed returns the group's offset in each partition, or -1.
func (c *cluster) committed(ctx context.Context, group, topic string, partitions int) ([]int64, error) {
	offsets, asked := slices.Repeat([]int64{-1}, partitions), kmsg.OffsetFetchRequestTopic{Topic: topic}
	for i := range offsets {
		asked.Partitions = append(asked.Partitions, int32(i))
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.Topics = group, []kmsg.OffsetFetchRequestTopic{asked}
	reply, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	} else if err = kerr.ErrorForCode(reply.ErrorCode); errors.Is(err, kerr.GroupIDNotFound) {
		return offsets, nil
	}
	for _, found := range reply.Topics {
		for _, partition := range found.Partitions {
			if err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode)); uint(partition.Partition) < uint(partitions) {
				offsets[partition.Partition] = partition.Offset
			}
		}
	}
	return offsets, err
}
