package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector"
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
