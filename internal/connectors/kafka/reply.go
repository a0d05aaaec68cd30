package kafka

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/fault"
)

type fetched struct {
	broker  int32
	cursors []*cursor
	reply   *kmsg.FetchResponse
	err     error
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
