package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// sinkChecker knows the pipeline, if there is one.
type sinkChecker struct {
	*sink
	request connector.OpenRequest
}

func (s *sink) CheckerFor(pipeline string, read connector.ReadMode) connector.Checker {
	return sinkChecker{s, connector.OpenRequest{Pipeline: pipeline, Read: read}}
}

func (s *sink) Check(ctx context.Context, streams []record.Object) []connector.Check {
	return sinkChecker{sink: s}.Check(ctx, streams)
}

func (s sinkChecker) Check(ctx context.Context, streams []record.Object) []connector.Check {
	if len(streams) == 0 && !s.settings.Topic.PerStream() {
		streams = []record.Object{{}}
	}
	return s.checkSite(ctx, func(c *cluster) (checks []connector.Check) {
		seen := map[string]bool{}
		for _, stream := range streams {
			if name := s.Target(stream); !seen[name] {
				seen[name], checks = true, append(checks, s.checkTarget(ctx, c, stream))
			}
		}
		if s.request.Read.Resumes() {
			positions, err := s.prepareLedger(ctx, c, true)
			if err == nil {
				_, err = c.readLedger(ctx, positions.topic, s.request.Pipeline)
			}
			checks = append(checks, checked("positions", "they can be kept", err))
		}
		return append(checks, s.checkTransactions(ctx, c))
	})
}

func (s sinkChecker) checkTarget(ctx context.Context, c *cluster, stream record.Object) connector.Check {
	label := "write " + s.Target(stream)
	name, err := s.admit(stream.Name)
	if err != nil {
		return checked(label, "", err)
	}
	t, missing, err := s.prepare(ctx, c, name, s.blueprint(), true)
	if err != nil || missing {
		return checked(label, "the topic can be created", err)
	}
	return checked(label, fmt.Sprintf("partitions: %d, largest message: %d bytes", len(t.leaders), t.limit), nil)
}

// checkTransactions starts no producer, which would fence a run.
func (s sinkChecker) checkTransactions(ctx context.Context, c *cluster) connector.Check {
	const ofTransactions = 1
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey = ofTransactions, s.transactionalID(s.request)
	err := retrying(ctx, func() error {
		reply, err := request.RequestWith(ctx, c)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.ErrorCode)
	})
	return checked("transactions", "the transactional id has a coordinator", s.failure(ctx, "find the coordinator of transactions", err))
}

// Check reads a sample of each topic. If none of it can be decoded that is a warning, since a run may be past it or have dead letters.
func (s *source) Check(ctx context.Context, _ []record.Object) []connector.Check {
	defer s.registry.release()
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

func checked(name, passed string, err error) connector.Check {
	if err != nil {
		return connector.Check{Name: name, Problem: fault.From(err, fault.Internal)}
	}
	return connector.Check{Name: name, Passed: passed}
}
