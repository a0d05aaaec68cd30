package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// checkConnection tests the entry in each direction that it allows and, if it is to reach out, the system too.
func (s *Service) checkConnection(ctx context.Context, call *op.Call, c *spec.Connection, reach bool) (checks []connector.Check) {
	name := "connection " + c.Name
	if len(c.Faults) > 0 && call.Trusted {
		for _, problem := range c.Faults {
			checks = append(checks, connector.Check{Name: name, Problem: problem})
		}
		return checks
	}
	checks = []connector.Check{{Name: name, Passed: fmt.Sprintf("is a valid %s connection, and its directives resolve", c.Type)}}
	for _, direction := range []trust.Access{trust.Read, trust.Write} {
		if !cmp.Or(c.Access, trust.Read).Includes(direction) {
			continue
		}
		pipeline, findings := s.loadConnection(ctx, call, c, direction)
		explain := func(err *fault.Error) *fault.Error { return unplaced(pipeline.Explain(err)) }
		switch {
		case len(findings) > 0:
			return []connector.Check{{Name: name, Problem: findings[0]}}
		case reach && direction == trust.Read:
			reader := pipeline.Readers()[0]
			found := append(reader.Check(ctx, pipeline.Source(reader).Fixed), unmatchedStreams(ctx, pipeline, c)...)
			checks = append(checks, under(c.Name+" read:", found, explain)...)
		case reach:
			checks = append(checks, under(c.Name+" write:", pipeline.Graph.Lanes[0].CheckSink(ctx, nil), explain)...)
		}
	}
	return checks
}

// unmatchedStreams warns of the entries of a connection's streams that name nothing.
func unmatchedStreams(ctx context.Context, pipeline *spec.Pipeline, c *spec.Connection) (checks []connector.Check) {
	reader := pipeline.Readers()[0]
	objects, err := reader.Objects(ctx, pipeline.Source(reader).Fixed)
	for _, pattern := range c.Streams {
		if err == nil && !slices.ContainsFunc(objects, func(object record.Object) bool { return trust.Lists(pattern, &object) }) {
			warning := fault.New(fault.SourceNotFound, "%s in its streams matches nothing", fault.Quote(pattern)).Suggest("Mend it in %s, unless that is yet to be made.", spec.OperatorFile)
			warning.Severity = fault.SeverityWarning
			checks = append(checks, connector.Check{Name: "streams", Problem: warning})
		}
	}
	return checks
}
