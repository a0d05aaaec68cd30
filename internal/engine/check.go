package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Check tests the source and, where it has masks, that they still match. It changes nothing.
func (r *Reader) Check(ctx context.Context, selected bool) []connector.Check {
	checks := check(ctx, r.Source, nil, fault.SourceUnreachable, r.Veil.HideText, r.Error)
	if slices.ContainsFunc(checks, connector.Check.Failed) || !r.Veil.Masks() {
		return checks
	}
	streams, err := r.Describe(ctx, connector.DiscoverRequest{Selected: selected})
	if err != nil {
		return append(checks, connector.Check{Name: "masks", Problem: fault.From(err, fault.SourceFailed)})
	}
	passed := len(checks)
	for _, stream := range streams {
		if stream.Problem != nil && stream.Problem.Code == fault.TrustMask {
			checks = append(checks, connector.Check{Name: "masks " + stream.Name, Problem: stream.Problem})
		}
	}
	if len(checks) == passed {
		checks = append(checks, connector.Check{Name: "masks", Passed: "no masked column is missing"})
	}
	return checks
}

// CheckSink tests the sink for these streams, which may be unknown. It changes nothing.
func (l *Lane) CheckSink(ctx context.Context, streams []record.Object) []connector.Check {
	var sink any = l.Sink
	for i := range streams {
		streams[i] = l.SinkObject(streams[i].Name, &streams[i])
	}
	if checker, able := sink.(connector.RunChecker); able {
		request := l.OpenRequest(nil, nil)
		sink = checker.CheckerFor(request.Pipeline, request.Read)
	}
	return check(ctx, sink, streams, fault.SinkUnreachable, l.SinkVeil.HideText, l.SinkError)
}

func check(ctx context.Context, end any, streams []record.Object, unreachable fault.Code, hide func(string) string, explain func(error) *fault.Error) (checks []connector.Check) {
	checker, able := end.(connector.Checker)
	if !able {
		return nil
	}
	err := fault.Guard(func() error {
		checks = checker.Check(ctx, streams)
		return nil
	})
	if err != nil {
		return []connector.Check{{Name: "check", Problem: explain(err)}}
	}
	for i := range checks {
		if problem := checks[i].Problem; problem != nil && ctx.Err() != nil && errors.Is(problem, context.DeadlineExceeded) && !problem.Code.Transient() {
			checks[i].Problem = fault.New(unreachable, "the server gave no answer in time")
		}
		if checks[i].Passed = hide(checks[i].Passed); checks[i].Problem != nil {
			checks[i].Problem = explain(checks[i].Problem)
		}
	}
	return checks
}
