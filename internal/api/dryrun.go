package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/trust"
)

const usualSample = 10_000

type dryRunArguments struct {
	resolvedArguments
	Sample int64  `json:"sample" min:"1" max:"1000000" doc:"Rows to read of each stream; 10000 by default."`
	Stream string `json:"stream" doc:"Only this stream."`

	resync []string
	// patience is readingTime unless it is set.
	patience time.Duration
	// lenient makes a warning of what the rehearsal meets, unless it is a write mode that lacks its key.
	lenient bool
}

func (s *Service) dryRun() *op.Operation {
	return withConfig(s, op.About{
		Name: "dry_run", Command: "pipelines dry-run", Title: "Rehearse a pipeline", Reaches: true,
		Scope:       access.DataRead,
		Route:       "POST /v1/dry-run",
		Description: "Sends sample rows through the transforms and compares them with the live sink, changing nothing. Gives the DDL, values that would not fit, rows removed and written, and the guarantee. What skipped lists was not checked.",
		Positional:  []string{"config"}, Example: "penstock pipelines dry-run orders.yaml",
	}, s.rehearse)
}

func (s *Service) rehearse(ctx context.Context, call *op.Call, in dryRunArguments) (*dryRun, error) {
	_, records, err := s.runs(call)
	if err != nil {
		return nil, err
	}
	pipeline, problems := s.loadFor(ctx, call, in.resolvedArguments, in.Stream)
	_, warnings := s.lintText(ctx, call, in.Config)
	return rehearseLoaded(ctx, pipeline, problems, warnings, records, in)
}

// rehearseLoaded takes what loading found, and lint's findings, which it adds only if nothing is wrong.
func rehearseLoaded(ctx context.Context, pipeline *spec.Pipeline, problems, lint fault.List, records *store.Store, in dryRunArguments) (_ *dryRun, err error) {
	const shownRecords = 10
	rehearsal := &engine.Rehearsal{}
	if sinkIsScreened(pipeline, problems) || len(problems) == 0 {
		withoutSink := func(lane *engine.Lane) bool {
			return lane.Sink == nil || slices.ContainsFunc(problems, pipeline.Sink(lane).Owns)
		}
		rehearsal, err = pipeline.Graph.Rehearse(ctx, engine.RehearsalRequest{Stream: in.Stream, Sample: cmp.Or(in.Sample, usualSample), Keep: shownRecords,
			Patience: cmp.Or(in.patience, readingTime), Resync: in.resync, Notes: records.Notes(pipeline.Name)}, withoutSink)
		if err != nil {
			return nil, pipeline.Explain(err)
		}
		if len(problems) == 0 {
			effects, warnings := deadletter.RehearseCopy(ctx, pipeline, records)
			rehearsal.Effects, rehearsal.Problems = append(rehearsal.Effects, effects...), append(rehearsal.Problems, warnings...)
		}
		for _, problem := range rehearsal.Problems {
			shown := pipeline.Explain(problem)
			if in.lenient && shown.Severity != fault.SeverityWarning && shown.Code != fault.SinkKey {
				soften(shown)
			}
			problems = append(problems, shown)
		}
	}
	result := &dryRun{DryRun: true, Stream: rehearsal.First.Stream, TimedOut: rehearsal.First.TimedOut}
	findings := result.sort(pipeline, problems)
	if findings.Err() == nil {
		findings = append(findings, lint...)
	}
	result.list(pipeline, rehearsal, in.Stream == "" && findings.Err() == nil)
	result.summary.Effects, result.summary.Errors, result.summary.Skipped = len(rehearsal.Effects), len(findings.Errors()), len(result.Skipped)
	if err := result.fit(pipeline, rehearsal, findings); err != nil {
		return nil, err
	}
	return result, findings.Err()
}

// sort sets aside what says nothing about the pipeline, only about this caller or this moment, and returns the rest.
func (d *dryRun) sort(pipeline *spec.Pipeline, problems fault.List) (findings fault.List) {
	outOfReach := []fault.Code{fault.SourceUnreachable, fault.SinkUnreachable, fault.Unavailable, fault.SinkUnrehearsed, fault.SourceBusy, fault.SinkBusy}
	for _, problem := range problems {
		problem.Severity = cmp.Or(problem.Severity, fault.SeverityError)
		if !trust.DependsOnCaller(problem) && !slices.Contains(outOfReach, problem.Code) {
			findings = append(findings, problem)
			continue
		}
		part := "source" // and with it everything that needs rows
		if ofSink(pipeline, problem) {
			part = "sink"
		}
		d.Skipped = append(d.Skipped, skippedFor(part, problem))
	}
	if d.TimedOut {
		d.Skipped = append(d.Skipped, skipped{Part: "rows", Code: fault.SourceTimeout, Message: "the time ran out before every stream's sample was read",
			Suggestion: "Rehearse one stream at a time, or a smaller sample."})
	}
	return findings
}

// list may fall back on the streams that the settings name, where a source could not be asked.
func (d *dryRun) list(pipeline *spec.Pipeline, rehearsal *engine.Rehearsal, fallBack bool) {
	for _, lane := range pipeline.Graph.Active() {
		if !lane.Built() {
			continue
		}
		streams := slices.DeleteFunc(slices.Clone(rehearsal.Streams), func(s engine.RehearsedStream) bool { return s.Lane != lane })
		if len(streams) == 0 && fallBack {
			for _, name := range lane.Picked() {
				streams = append(streams, engine.RehearsedStream{Name: name, Rows: connector.UnknownRows})
			}
		}
		_, reason := lane.GuaranteeWithReason()
		for _, stream := range streams {
			shown := rehearsedStream{explain(pipeline, lane, stream.Name), reason, nil, stream.Sampled, stream.Whole}
			if stream.Rows != connector.UnknownRows {
				shown.Rows = &stream.Rows
			}
			d.Streams, d.summary.Sampled = append(d.Streams, shown), d.summary.Sampled+stream.Sampled
		}
	}
	inFileOrder(pipeline, d.Streams, func(s rehearsedStream) string { return s.Name })
}

// soften makes a warning of what would fail a run, for a call that does not start one.
func soften(finding *fault.Error) {
	finding.Severity, finding.Message = fault.SeverityWarning, "a run would fail: "+finding.Message
}
