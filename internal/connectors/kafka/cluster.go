package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// cluster is a site with a client.
type cluster struct {
	*site
	*kgo.Client
}

// topic is what the cluster says of one.
type topic struct {
	name, cluster string
	// id is zero before Kafka 2.8.
	id [16]byte
	// leaders has an entry for each partition.
	leaders []leader
	// allowed has a bit for each kmsg.ACLOperation, or is not positive if the cluster does not say.
	allowed int32
	// problem is kerr.UnknownTopicOrPartition for one that does not exist.
	problem error
}

type leader struct{ broker, epoch int32 }

func (t *topic) missing() bool { return t.problem == kerr.UnknownTopicOrPartition } //nolint:errorlint // it is never wrapped

func (t *topic) identity() string { return hex.EncodeToString(t.id[:]) }

// is reports whether it may be the topic that had this identity.
func (t *topic) is(identity string) bool {
	return !t.missing() && (identity == t.identity() || strings.Trim(identity, "0") == "")
}

func (t *topic) allows(operation kmsg.ACLOperation) bool {
	return t.allowed <= 0 || t.allowed&(1<<operation) != 0
}

// objectOf takes the names that start with an underscore for the cluster's own, or those of its tools.
func objectOf(topic string) *record.Object {
	return &record.Object{Name: topic, Sparse: true, Versioned: true, Derived: strings.HasPrefix(topic, "_")}
}

func checkTopicName(name, alsoAllowed string) *fault.Error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || name == "." || name == ".." || len(name) > 249 || strings.Trim(name, allowed+alsoAllowed) != "" {
		return fault.New(fault.FieldInvalid, "%s is not a topic's name", fault.Quote(name)).At("topic").
			Suggest("A name has up to 249 letters, digits, dots, underscores and hyphens, all in ASCII.")
	}
	return nil
}

// topics describes the named ones or, for nil, all, by name. It creates none.
func (c *cluster) topics(ctx context.Context, names []string) (topics []*topic, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	if request.IncludeTopicAuthorizedOperations = names != nil; names != nil {
		request.Topics = []kmsg.MetadataRequestTopic{}
	}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, c.failure(ctx, "reach the cluster", err)
	}
	for _, found := range reply.Topics {
		t := &topic{name: *cmp.Or(found.Topic, new("")), cluster: *cmp.Or(reply.ClusterID, new("")), id: found.TopicID, allowed: found.AuthorizedOperations,
			problem: kerr.ErrorForCode(found.ErrorCode)}
		slices.SortFunc(found.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		for _, partition := range found.Partitions {
			t.leaders = append(t.leaders, leader{partition.Leader, partition.LeaderEpoch})
		}
		topics = append(topics, t)
	}
	slices.SortFunc(topics, func(a, b *topic) int { return strings.Compare(a.name, b.name) })
	return topics, nil
}

// topic returns one that is missing, too.
func (c *cluster) topic(ctx context.Context, name string) (*topic, error) {
	topics, err := c.topics(ctx, []string{name})
	switch {
	case err != nil:
		return nil, err
	case len(topics) != 1:
		return nil, fault.New(c.unreachable, "the cluster says nothing of %s", name)
	case topics[0].missing():
		return topics[0], nil
	}
	return topics[0], c.failure(ctx, "look at "+name, topics[0].problem)
}

// The settings of a topic that matter here.
const sizeConfig, policyConfig = "max.message.bytes", "cleanup.policy"

// config has those, unless the login may not ask for them.
func (c *cluster) config(ctx context.Context, topic string) (config setting.Pairs[string], _ error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{sizeConfig, policyConfig}}}
	err := retrying(ctx, func() error {
		reply, err := request.RequestWith(ctx, c)
		for i := 0; err == nil && i < len(reply.Resources); i++ {
			err = kerr.ErrorForCode(reply.Resources[i].ErrorCode)
			for _, entry := range reply.Resources[i].Configs {
				config = append(config, setting.Pair[string]{Key: entry.Name, Value: *cmp.Or(entry.Value, new(""))})
			}
		}
		return err
	})
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, nil
	}
	return config, c.failure(ctx, "read the settings of "+topic, err)
}

// extent is the offsets of a partition: its first, the end of what is decided, and its end.
type extent struct{ start, stable, end int64 }

// extents asks for the ends last, so that the three are in order.
func (c *cluster) extents(ctx context.Context, t *topic) ([]extent, error) {
	const earliest, latest = -2, -1
	extents := make([]extent, len(t.leaders))
	list := func(moment int64, isolation int8, keep func(*extent, int64)) error {
		return retrying(ctx, func() error {
			request := kmsg.NewPtrListOffsetsRequest()
			request.IsolationLevel, request.Topics = isolation, []kmsg.ListOffsetsRequestTopic{{Topic: t.name}}
			for i := range extents {
				partition := kmsg.NewListOffsetsRequestTopicPartition()
				partition.Partition, partition.Timestamp = int32(i), moment
				request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
			}
			reply, err := request.RequestWith(ctx, c)
			if err != nil {
				return err
			}
			answered := 0
			for _, listed := range reply.Topics {
				for _, partition := range listed.Partitions {
					if err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode)); uint(partition.Partition) < uint(len(extents)) && partition.Offset >= 0 {
						keep(&extents[partition.Partition], partition.Offset)
						answered++
					}
				}
			}
			if err == nil && answered < len(extents) {
				return kerr.OffsetNotAvailable
			}
			return err
		})
	}
	err := list(earliest, 0, func(e *extent, offset int64) { e.start = offset })
	if err == nil {
		err = list(latest, 1, func(e *extent, offset int64) { e.stable = max(offset, e.start) })
	}
	if err == nil {
		err = list(latest, 0, func(e *extent, offset int64) { e.end = offset })
	}
	return extents, c.failure(ctx, "list the offsets of "+t.name, err)
}

// span is how many offsets the partitions have, which is no fewer than their messages.
func span(extents []extent) (offsets int64) {
	for _, e := range extents {
		offsets += e.stable - e.start
	}
	return offsets
}
