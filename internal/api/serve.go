package api

import (
	"cmp"
	"context"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/metrics"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

// Serve returns once the process has joined the store's servers.
func (s *Service) Serve(ctx context.Context, serving op.Serving) error {
	call := &op.Call{Caller: op.Caller{Trusted: true}}
	operator, invalid := s.operator(call)
	if invalid != nil {
		return invalid
	}
	limits, err := limitsOf(serving, operator.Serving)
	if err != nil {
		return err
	}
	if err := s.approvals.configure(serving, s.Registry()); err != nil {
		return err
	}
	var watched *folder
	if s.workspace.Pipelines != "" {
		if watched, err = s.newFolder(s.workspace.Pipelines); err != nil {
			return err
		}
	}
	runs, _, err := s.runs(call)
	if err == nil {
		s.metrics = metrics.New(s.survey)
		runs.Metrics = s.metrics
		err = runs.Serve(ctx, limits, s.loadStored)
	}
	if s.serving = err == nil; s.serving {
		s.background.Go(func() { s.attendChanges(s.open) })
	}
	if s.serving && watched != nil {
		s.unready.Store(true)
		s.background.Go(func() { watched.watch(s.open) })
	}
	return err
}

func limitsOf(flags op.Serving, file spec.Serving) (supervisor.Limits, error) {
	limits := supervisor.Limits{Runs: cmp.Or(flags.MaxRuns, file.MaxRuns), Queued: cmp.Or(flags.MaxQueued, file.MaxQueued), Drain: flags.DrainTimeout, Retention: flags.RunRetention}
	for _, span := range []struct {
		key, text string
		into      *time.Duration
	}{{"drain_timeout", file.DrainTimeout, &limits.Drain}, {"run_retention", file.RunRetention, &limits.Retention}} {
		written, err := time.ParseDuration(span.text)
		if err != nil || written <= 0 {
			return limits, fault.New(fault.FieldInvalid, "%s in %s is not a length of time", span.key, spec.OperatorFile).Suggest("Write it as 30s, 15m or 720h.")
		}
		*span.into = cmp.Or(*span.into, written)
	}
	return limits, nil
}

// loadStored is the supervisor's Loader. Anyone may come to see its error.
func (s *Service) loadStored(ctx context.Context, d *store.Definition) (*spec.Pipeline, error) {
	pipeline, findings := s.load(ctx, &op.Call{}, recalled(d), toRun)
	if len(findings) > 0 {
		first := *findings[0]
		first.Severity = ""
		return nil, &first
	} else if d.Approved != "" && d.Approved != s.connectionsDigest(pipeline) {
		return nil, fault.New(fault.PlanStale, "one of the run's connections has been changed since it was approved").Suggest("Make the call again, for a new request.")
	}
	return pipeline, nil
}

// Ready asks the store.
func (s *Service) Ready(ctx context.Context) error {
	if s.unready.Load() {
		return fault.New(fault.Unavailable, "the folder of pipelines is still being applied")
	}
	_, records, err := s.served(&op.Call{})
	if err != nil {
		return err
	}
	return records.View(ctx, func(*store.Tx) error { return nil })
}
