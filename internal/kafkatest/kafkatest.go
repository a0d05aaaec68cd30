// Package kafkatest gives tests a Kafka cluster: the one that PENSTOCK_TEST_KAFKA names, or else franz-go's stand-in.
package kafkatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Variable names real brokers, as host:port with commas between. They must take plain text without a login, and be there only for tests.
const Variable = "PENSTOCK_TEST_KAFKA"

// Cluster is a test's. A real one is shared, so names come from Name.
type Cluster struct {
	testing.TB
	Brokers []string
	// Fake is nil for a real one.
	Fake   *kfake.Cluster
	Client *kgo.Client
	login  []kgo.Opt
}

// New returns a real cluster, if there is one.
func New(t testing.TB) *Cluster {
	if brokers := os.Getenv(Variable); brokers != "" {
		return connect(t, strings.Split(brokers, ","), nil)
	}
	return NewFake(t, nil)
}

// NewFake always starts the stand-in, for a test that must steer it. Login is what a client needs with these options.
func NewFake(t testing.TB, login []kgo.Opt, options ...kfake.Opt) *Cluster {
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(2), kfake.DefaultNumPartitions(3), kfake.ClusterID(rand.Text())}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	listAborted(fake)
	c := connect(t, fake.ListenAddrs(), login)
	c.Fake = fake
	return c
}

// listAborted mends the stand-in, which leaves the aborted transactions out of a reply that reaches the request's total limit,
// so that clients take their messages for committed. Once there are transactions, only each partition's limit holds.
func listAborted(fake *kfake.Cluster) {
	transactions := false
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch request := request.(type) {
		case *kmsg.InitProducerIDRequest:
			transactions = transactions || request.TransactionalID != nil
		case *kmsg.FetchRequest:
			if transactions {
				request.MaxBytes = math.MaxInt32
			}
		}
		return nil, nil, false
	})
}

func connect(t testing.TB, brokers []string, login []kgo.Opt) *Cluster {
	c := &Cluster{TB: t, Brokers: brokers, login: login}
	c.Client = c.NewClient(kgo.DisableIdempotentWrite()) // so that it can forget a topic
	return c
}

func (c *Cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// NewClient sends each message to the partition that it names. The test closes it.
func (c *Cluster) NewClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat(c.login, []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.FetchMaxWait(100 * time.Millisecond), kgo.DisableClientMetrics()}, options)...)
	c.must(err)
	c.Cleanup(client.Close)
	return client
}

// Settings is the member of a connector's settings that reaches it, in JSON and so in YAML.
func (c *Cluster) Settings() string { return Settings(c.Brokers) }

// Settings is a Cluster's, for any brokers.
func Settings(brokers []string) string { return `"brokers": ["` + strings.Join(brokers, `", "`) + `"]` }

// Name returns one that no other test has. A topic of that name is deleted at the end.
func (c *Cluster) Name() string {
	name := "t" + strings.ToLower(rand.Text()[:10])
	if c.Fake == nil {
		c.Cleanup(func() { _ = c.delete(context.Background(), name) }) // it may never have been made
	}
	return name
}

// Topic creates one with a new name. Its config has names and values in turn.
func (c *Cluster) Topic(partitions int, config ...string) string {
	return c.Create(c.Name(), partitions, config...)
}

// Create is Topic for this name.
func (c *Cluster) Create(name string, partitions int, config ...string) string {
	c.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: -1}
	for pair := range slices.Chunk(config, 2) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	reply, err := request.RequestWith(c.Context(), c.Client)
	c.must(err)
	c.must(kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	c.await(name, partitions)
	return name
}

// await gives real brokers the time to hear of a change.
func (c *Cluster) await(topic string, partitions int) {
	c.Helper()
	for deadline := time.Now().Add(30 * time.Second); c.Partitions(topic) != partitions; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("%s has not come to have %d partitions", topic, partitions)
		}
	}
	c.Client.PurgeTopicsFromClient(topic)
}

// Partitions is 0 for a topic that does not exist.
func (c *Cluster) Partitions(topic string) int {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	reply, err := request.RequestWith(c.Context(), c.Client)
	c.must(err)
	return len(reply.Topics[0].Partitions)
}

// Grow gives a topic more partitions.
func (c *Cluster) Grow(topic string, partitions int) {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: int32(partitions)}}
	reply, err := request.RequestWith(c.Context(), c.Client)
	c.must(err)
	c.must(kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	c.await(topic, partitions)
}

// Delete removes a topic.
func (c *Cluster) Delete(topic string) {
	c.must(c.delete(c.Context(), topic))
	c.await(topic, 0)
}

func (c *Cluster) delete(ctx context.Context, topic string) error {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{topic}, []kmsg.DeleteTopicsRequestTopic{{Topic: &topic}}
	reply, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

// Expire does what retention does to the messages before an offset.
func (c *Cluster) Expire(topic string, partition int32, offset int64) {
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}}}
	reply, err := request.RequestWith(c.Context(), c.Client)
	c.must(err)
	c.must(kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
}

// Send produces the messages, each to the partition that it names.
func (c *Cluster) Send(topic string, messages ...*kgo.Record) {
	c.Helper()
	for _, m := range messages {
		m.Topic = topic
	}
	c.must(c.Client.ProduceSync(c.Context(), messages...).FirstErr())
}

// Values makes messages without keys for a partition.
func Values(partition int32, values ...string) (messages []*kgo.Record) {
	for _, value := range values {
		messages = append(messages, &kgo.Record{Partition: partition, Value: append([]byte{}, value...)})
	}
	return messages
}

// Numbered makes a message {"id":N} for each number from first to last.
func Numbered(partition int32, first, last int) (messages []*kgo.Record) {
	for id := first; id <= last; id++ {
		messages = append(messages, Values(partition, fmt.Sprintf(`{"id":%d}`, id))...)
	}
	return messages
}

// Ends returns each partition's last stable offset.
func (c *Cluster) Ends(topic string) []int64 {
	c.Helper()
	ends, request := make([]int64, c.Partitions(topic)), kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = 1, []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for i := range ends {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: int32(i), Timestamp: -1, CurrentLeaderEpoch: -1})
	}
	reply, err := request.RequestWith(c.Context(), c.Client)
	c.must(err)
	for _, listed := range reply.Topics {
		for _, partition := range listed.Partitions {
			c.must(kerr.ErrorForCode(partition.ErrorCode))
			ends[partition.Partition] = partition.Offset
		}
	}
	return ends
}

// Messages returns the committed ones by partition, as the library's own consumer reads them.
func (c *Cluster) Messages(topic string) (messages []*kgo.Record) {
	c.Helper()
	ends, next := c.Ends(topic), make([]int64, c.Partitions(topic))
	consumer := c.NewClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	for !slices.Equal(next, ends) {
		fetches := consumer.PollFetches(ctx)
		c.must(fetches.Err())
		for m := range fetches.RecordsAll() {
			if next[m.Partition] = min(m.Offset+1, ends[m.Partition]); !m.Attrs.IsControl() {
				messages = append(messages, m)
			}
		}
	}
	slices.SortStableFunc(messages, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return messages
}

// Shown spells messages so that null and empty differ: each as its key, its value and its headers.
func Shown(messages []*kgo.Record) (lines []string) {
	show := func(text []byte) string {
		if text == nil {
			return "nil"
		}
		return fmt.Sprintf("%#q", text)
	}
	for _, m := range messages {
		parts := []string{show(m.Key), show(m.Value)}
		for _, header := range m.Headers {
			parts = append(parts, header.Key+"="+show(header.Value))
		}
		lines = append(lines, strings.Join(parts, " "))
	}
	return lines
}

// Committed returns a group's offset in each of a topic's partitions, or -1.
func (c *Cluster) Committed(group, topic string) []int64 {
	c.Helper()
	offsets, request := slices.Repeat([]int64{-1}, c.Partitions(topic)), kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	reply, err := request.RequestWith(c.Context(), c.Client)
	c.must(err)
	for _, found := range reply.Topics {
		for _, partition := range found.Partitions {
			if found.Topic == topic {
				offsets[partition.Partition] = partition.Offset
			}
		}
	}
	return offsets
}
