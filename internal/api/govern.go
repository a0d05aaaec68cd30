package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

func isViolation(finding *fault.Error) bool {
	return strings.HasPrefix(string(finding.Code), "policy.")
}

// violationIn returns those of the findings' errors that the policy makes, which no later moment mends.
func violationIn(findings fault.List) error {
	return slices.DeleteFunc(slices.Clone(findings), func(e *fault.Error) bool { return !isViolation(e) }).Err()
}

// briefly is a rehearsal that a call can afford beside its own work.
func briefly(resync []string) dryRunArguments {
	return dryRunArguments{Sample: 1000, patience: 10 * time.Second, resync: resync}
}

// violations rehearses a pipeline to which labels or budgets apply, since only its rows show its columns.
func violations(ctx context.Context, pipeline *spec.Pipeline, records *store.Store, resync []string) (found fault.List, _ error) {
	if !slices.ContainsFunc(pipeline.Graph.Active(), func(lane *engine.Lane) bool { return lane.Barred != 0 || len(lane.Purses) > 0 }) {
		return nil, nil
	}
	sight, err := rehearseLoaded(ctx, pipeline, nil, nil, records, briefly(resync))
	if sight == nil {
		return nil, err
	}
	obstacles := slices.DeleteFunc(sight.Findings.Errors(), isViolation)
	for _, part := range sight.Skipped {
		if part.Code != fault.SinkUnrehearsed {
			obstacles = append(obstacles, part.problem())
		}
	}
	if found = slices.DeleteFunc(sight.Findings, func(e *fault.Error) bool { return !isViolation(e) }); len(found) == 0 && len(obstacles) > 0 {
		obstacles[0].Severity, obstacles[0].Message = fault.SeverityWarning, "the policy's labels and budgets could not all be checked before the run: "+obstacles[0].Message
		return obstacles[:1], nil
	}
	return found, nil
}
