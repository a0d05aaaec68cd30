package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Discover describes a topic by its first and last messages.
func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	c, err := s.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	defer s.registry.rest()
	var topics []*topic
	if request.Selected {
		topics, err = s.selected(ctx, c, func(name string) bool { return slices.Contains(request.Skip, name) })
	} else {
		topics, err = s.offered(ctx, c)
		topics = slices.DeleteFunc(topics, func(t *topic) bool { return t.name[0] == '_' })
	}
	for _, t := range slices.DeleteFunc(topics, func(t *topic) bool { return request.Wanted != nil && !request.Wanted(*objectOf(t.name)) }) {
		stream := s.describe(ctx, c, t)
		if stream.Problem != nil && (ctx.Err() != nil || stream.Problem.Code.Transient()) {
			return errors.Join(ctx.Err(), stream.Problem)
		} else if !visit(stream) {
			break
		}
	}
	return err
}

func (s *source) describe(ctx context.Context, c *cluster, t *topic) connector.Stream {
	stream := connector.Stream{Object: *objectOf(t.name), Kind: "stream", Pick: setting.Pair[string]{Key: "topic", Value: t.name},
		Rows: connector.UnknownRows, Reads: []string{"full", "incremental", "cdc"}}
	if s.settings.Format.debezium() {
		stream.Reads = []string{"cdc"}
	}
	var seen sample
	extents, err := c.extents(ctx, t)
	if err == nil {
		stream.Rows, err = span(extents), s.sample(ctx, c, t, extents, oldest, &seen)
	}
	if err == nil && stream.Rows > sampledOffsets {
		err = s.sample(ctx, c, t, extents, newest, &seen)
	}
	if err == nil && seen.schema != nil {
		stream.Fields, stream.Key = seen.schema.Fields, seen.schema.Key
	} else if err = cmp.Or(err, seen.problem); err != nil {
		stream.Problem = fault.From(err, fault.SourceFailed)
	}
	return stream
}

func checked(name, passed string, err error) connector.Check {
	if err != nil {
		return connector.Check{Name: name, Problem: fault.From(err, fault.Internal)}
	}
	return connector.Check{Name: name, Passed: passed}
}

// checkSite goes on to the further checks if the cluster answers.
func (s *site) checkSite(ctx context.Context, further func(*cluster) []connector.Check) []connector.Check {
	c, err := s.connect()
	if err == nil {
		defer c.Close()
		_, err = c.topics(ctx, []string{})
	}
	checks := []connector.Check{checked("reachable", "a broker answers", err)}
	if s.SASL != "" && (err == nil || checks[0].Problem.Code == s.denied) {
		checks = []connector.Check{checked("reachable", "a broker answers", nil), checked("login", "the broker takes it", err)}
	}
	if s.registry != nil {
		checks = append(checks, s.registry.check(ctx))
	}
	if err != nil {
		return checks
	}
	return append(checks, further(c)...)
}

// Check reads a sample of each topic. If none of it can be decoded that is a warning, since a run may be past it or have dead letters.
func (s *source) Check(ctx context.Context, _ []record.Object) []connector.Check {
	defer s.registry.rest()
	return s.checkSite(ctx, func(c *cluster) (checks []connector.Check) {
		if len(s.Streams()) == 0 {
			return nil
		}
		topics, err := s.selected(ctx, c, func(string) bool { return false })
		if err != nil {
			return []connector.Check{checked("topics", "", err)}
		}
		for _, t := range topics {
			stream := s.describe(ctx, c, t)
			check := connector.Check{Name: "read " + t.name, Problem: stream.Problem, Passed: fmt.Sprintf("partitions: %d, messages: up to %d", len(t.leaders), stream.Rows)}
			if !t.allows(kmsg.ACLOperationRead) {
				check = checked(check.Name, "", s.failure(ctx, check.Name, kerr.TopicAuthorizationFailed))
			} else if check.Problem != nil && aboutData(check.Problem) {
				check.Problem.Severity = fault.SeverityWarning
			}
			checks = append(checks, check)
		}
		if s.settings.Group != "" && s.settings.Commit {
			checks = append(checks, s.checkGroup(ctx, c))
		}
		return checks
	})
}

func (s *source) checkGroup(ctx context.Context, c *cluster) connector.Check {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{s.settings.Group}
	reply, err := request.RequestWith(ctx, c)
	if err == nil && len(reply.Groups) == 1 {
		if err = kerr.ErrorForCode(reply.Groups[0].ErrorCode); errors.Is(err, kerr.GroupIDNotFound) {
			err = nil
		} else if len(reply.Groups[0].Members) > 0 {
			err = groupInUse()
		}
	}
	check := checked("group", "it can be described, and shows no members", s.failure(ctx, "describe the group", err))
	if check.Problem != nil {
		check.Problem.Severity = fault.SeverityWarning
	}
	return check
}
