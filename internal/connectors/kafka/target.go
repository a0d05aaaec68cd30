package kafka

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

const (
	// usualLimit is Kafka's default for sizeConfig.
	usualLimit = 1048588
	mostLimit  = 64 << 20
)

// target is a topic that is written.
type target struct {
	*topic
	// limit is the size of its largest batch. policy is "" if it is not known.
	limit  int
	policy string
	// emptied says that a resync has.
	emptied bool
}

// blueprint is what a new topic gets. Zero leaves a number to the brokers.
type blueprint struct {
	partitions, replicas int
	config               setting.Pairs[string]
}

func (s *sink) blueprint() blueprint {
	return blueprint{s.settings.Partitions, s.settings.Replicas, s.settings.TopicConfig}
}

// create makes a missing topic, or with pretend only asks whether it could.
func (s *sink) create(ctx context.Context, c *cluster, t *topic, plan blueprint, pretend bool) (*topic, error) {
	if !s.settings.Create {
		return nil, fault.New(fault.SinkFailed, "there is no topic %s", t.name).At("create_topic").Suggest("Create it, or set create_topic to true.")
	}
	wanted := kmsg.CreateTopicsRequestTopic{Topic: t.name, NumPartitions: int32(cmp.Or(plan.partitions, -1)), ReplicationFactor: int16(cmp.Or(plan.replicas, -1))}
	for _, entry := range plan.config {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: entry.Key, Value: &entry.Value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics, request.ValidateOnly = []kmsg.CreateTopicsRequestTopic{wanted}, pretend
	reply, err := request.RequestWith(ctx, c)
	for i := 0; err == nil && i < len(reply.Topics); i++ {
		err = kerr.ErrorForCode(reply.Topics[i].ErrorCode)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		err = nil
	}
	// The other brokers learn of it a little later.
	if name := t.name; err == nil && !pretend {
		err = retrying(ctx, func() (err error) {
			if t, err = c.topic(ctx, name); err == nil {
				return t.problem
			}
			return err
		})
	}
	return t, s.failure(ctx, "create "+wanted.Topic, err)
}

// describe learns a topic's limit and policy. A login that may not ask gets Kafka's defaults.
func (s *sink) describe(ctx context.Context, c *cluster, t *topic, plan blueprint) (*target, error) {
	config := plan.config
	if !t.missing() {
		var err error
		if config, err = c.config(ctx, t.name); err != nil {
			return nil, err
		}
	}
	size, _ := config.Get(sizeConfig)
	limit, _ := strconv.Atoi(size) // 0 if it is not known
	policy, _ := config.Get(policyConfig)
	return &target{topic: t, policy: policy, limit: min(cmp.Or(s.settings.MaxMessageBytes, limit, usualLimit), cmp.Or(limit, mostLimit), mostLimit)}, nil
}

// prepare returns a topic's target, and whether it was missing. Then it has made it, unless it only pretends.
func (s *sink) prepare(ctx context.Context, c *cluster, name string, plan blueprint, pretend bool) (_ *target, missing bool, _ error) {
	t, err := c.topic(ctx, name)
	if missing = err == nil && t.missing(); missing {
		t, err = s.create(ctx, c, t, plan, pretend)
	} else if err == nil && !t.allows(kmsg.ACLOperationWrite) {
		err = s.failure(ctx, "write "+name, kerr.TopicAuthorizationFailed)
	}
	if err != nil {
		return nil, missing, err
	}
	found, err := s.describe(ctx, c, t, plan)
	return found, missing, err
}
