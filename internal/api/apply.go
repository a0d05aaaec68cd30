package api

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

type applyArguments struct {
	planArguments
	Hash string `json:"hash" required:"true" doc:"From deploy, with the same other arguments."`
}

// standing is where a pipeline stands after a call that changes it.
type standing struct {
	Pipeline string           `json:"pipeline,omitempty"`
	Revision int              `json:"revision"`
	State    supervisor.State `json:"state,omitempty"`
	NextRun  time.Time        `json:"next_run,omitzero"`
	// Served is false when no server will run it.
	Served bool `json:"served"`
	// RunID is its latest run.
	RunID string `json:"run_id,omitempty"`
	reported
}

// removed stands in place of a state.
const removed supervisor.State = "removed"

func (s *Service) apply() *op.Operation {
	return op.New(op.About{
		Name: "apply", Command: "pipelines apply", Title: "Apply a plan", Writes: true, Destroys: true, Reaches: true,
		Scope: access.RunWrite,
		Route: "POST /v1/apply", Flags: map[string]string{"hash": "plan-hash"},
		Description: "Carries out deploy's plan, if nothing has changed since: drains, swaps, starts and waits for the outcome. If the new revision cannot start, the old one runs again and this fails with the cause.",
		Positional:  []string{"config"}, Example: "penstock pipelines apply orders.yaml --plan-hash HASH",
	}, func(ctx context.Context, call *op.Call, in applyArguments) (*standing, error) {
		p, err := s.propose(ctx, call, in.planArguments)
		if findings, invalid := errors.AsType[fault.List](err); invalid {
			return &standing{reported: report(findings, op.ResultBytes)}, err
		} else if err != nil {
			return nil, err
		}
		if p.hash != in.Hash {
			return nil, supervisor.Stale()
		}
		if ctx, err = s.consent(ctx, call, func(i *intent) error { return s.intendApply(ctx, call, p, i) }); err != nil {
			return nil, err
		}
		waiting, cancel := context.WithTimeout(ctx, timeLimit(call))
		defer cancel()
		if p.remove {
			return s.remove(waiting, call, p)
		}
		if p.oneRun {
			return s.resyncOnce(ctx, call, p)
		}
		outcome, err := s.swap(waiting, call, p)
		if outcome == nil {
			return nil, err
		}
		var ending verdict
		select {
		case ending = <-outcome:
		case <-waiting.Done():
			ending.err = undecided(p.name)
		}
		return standingOf(context.WithoutCancel(ctx), p.runs, p.name, ending)
	})
}

func undecided(pipeline string) *fault.Error {
	return fault.New(fault.PlanUndecided, "%s has not yet got to where it was asked to be", fault.Quote(pipeline))
}

// verdict is how a change ended.
type verdict struct {
	err      error
	warnings fault.List
}

// swap makes the proposal the pipeline's state. What follows from that goes on whether or not anyone waits for it.
func (s *Service) swap(ctx context.Context, call *op.Call, p *proposal) (outcome <-chan verdict, err error) {
	text := p.wanted.text
	order := supervisor.Order{Pipeline: p.name, Stamp: p.stamp, Stopped: text.Stopped, Schedule: text.Schedule, Resync: p.resyncs(), Restart: p.Restarts()}
	if order.Served, err = p.runs.Served(ctx); err != nil {
		return nil, err
	}
	if p.Edits {
		order.Definition = s.definition(call, p.wanted.resolvedArguments)
		pipeline, findings := s.load(ctx, call, p.wanted.resolvedArguments, toRead)
		if len(findings) > 0 {
			return nil, findings
		}
		// Starting shows all that a rehearsal would, but a schedule puts that off, and an old revision is better left running.
		if order.Served && order.Restart && !order.Stopped && (p.old != nil || text.Schedule != nil) {
			if err := vet(ctx, pipeline, p); err != nil {
				return nil, err
			}
		} else if found, err := violations(ctx, pipeline, p.records, p.resyncs()); cmp.Or(err, found.Err()) != nil {
			return nil, cmp.Or(err, found.Err())
		}
	}
	trial, err := p.runs.Apply(ctx, order)
	if err != nil {
		return nil, err
	}
	ended := make(chan verdict, 1)
	s.background.Go(func() { ended <- s.seeThrough(s.open, p, trial, order.Stopped) })
	return ended, nil
}

// vet fails with what a short rehearsal shows would stop a run.
func vet(ctx context.Context, pipeline *spec.Pipeline, p *proposal) error {
	sight, err := rehearseLoaded(ctx, pipeline, nil, nil, p.records, briefly(p.resyncs()))
	if sight == nil {
		return err
	}
	for _, part := range sight.Skipped {
		if part.Code == fault.SourceUnreachable || part.Code == fault.SinkUnreachable {
			return pipeline.Explain(part.problem())
		}
	}
	// A file may well come only in time for the tick.
	awaited := func(e *fault.Error) bool {
		return pipeline.Schedule != nil && e.Code == fault.SourceNotFound && slices.ContainsFunc(pipeline.Readers(), func(reader *engine.Reader) bool {
			return holdsFiles(pipeline.Source(reader).Type) && (pipeline.Source(reader).Owns(e) || e.ConfigPath == "")
		})
	}
	return slices.DeleteFunc(slices.Clone(sight.Findings), awaited).Err()
}

// seeThrough waits for the outcome, then drops the slot of whichever version has lost its place.
func (s *Service) seeThrough(ctx context.Context, p *proposal, trial string, stopping bool) (ending verdict) {
	var refusal *fault.Error
	if trial != "" {
		refusal, ending.err = p.runs.Await(ctx, p.name, trial)
	} else if stopping {
		ending.err = p.runs.AwaitStop(ctx, p.name)
	}
	if ending.err != nil {
		return ending
	}
	if refusal != nil {
		ending.err = refusal
	}
	if p.old == nil || !p.Edits {
		return ending
	}
	// Errors about a source are already free of its secrets, and this may outlast the call.
	call := &op.Call{}
	// What stays is whatever is deployed by now. During another trial that is not known.
	present := resolvedArguments{configArgument: configArgument{Pipeline: p.name}}
	if s.recallDeployed(ctx, call, &present) != nil || present.deployed.Trial != nil {
		return ending
	}
	staying, _ := s.versionOf(ctx, call, present)
	leaving, fellBack := p.old, refusal != nil && present.deployed.Revision <= p.deployment.Revision
	if fellBack {
		leaving = p.wanted
	} else if refusal != nil && refusal.Code != fault.PlanStale {
		kept := fault.New(refusal.Code, "the new revision stays, because it had committed before it failed and the old one could not go on from there").
			Suggest("Mend the cause and start it, or deploy the old revision with resync.")
		kept.Severity, ending.warnings = fault.SeverityWarning, fault.List{kept}
	}
	if fellBack || p.Destroys() {
		if err := s.vacate(ctx, call, p, leaving, staying); err != nil && !fellBack {
			ending.warnings = append(ending.warnings, mayRemain(err))
		}
	} else {
		all, _ := s.leftBy(ctx, call, p.records, leaving, staying)
		for _, left := range slices.DeleteFunc(all, func(left lodged) bool { return left.Gone }) {
			ending.warnings = append(ending.warnings, mayRemain("the plan did not drop "+left.What))
		}
	}
	for _, warning := range ending.warnings {
		slog.Warn(warning.Message, "pipeline", p.name, "code", warning.Code)
	}
	return ending
}

func standingOf(ctx context.Context, runs *supervisor.Supervisor, pipeline string, ending verdict) (*standing, error) {
	status, err := runs.Status(ctx, pipeline)
	if err != nil {
		return nil, errors.Join(ending.err, err)
	}
	result := &standing{Pipeline: pipeline, Revision: status.Revision, State: status.State, NextRun: status.NextTick, RunID: status.RunID, reported: report(ending.warnings, op.ResultBytes)}
	if result.Served, err = runs.Served(ctx); err != nil {
		return nil, err
	}
	return result, ending.err
}

// remove keeps the pipeline, stopped, if its present source's slot cannot be dropped: it would fill that server's disk unseen.
func (s *Service) remove(ctx context.Context, call *op.Call, p *proposal) (*standing, error) {
	versions, err := s.everySource(ctx, call, p)
	if err != nil {
		return nil, err
	}
	var warnings fault.List
	err = p.runs.Remove(ctx, p.name, p.stamp, func() (err error) {
		for i, v := range versions {
			if err := s.vacate(ctx, call, p, v, nil); err != nil && i == 0 && !p.force {
				err.Message = "the pipeline was stopped but not removed, because its slot could not be dropped: " + err.Message
				return err.Suggest("Plan the removal again when the source answers. If it has gone for good, add force.")
			}
		}
		warnings, err = strandedSlots(context.WithoutCancel(ctx), p, nil)
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, undecided(p.name).Suggest("It is stopping. Plan the removal again.")
	} else if err != nil {
		return nil, err
	}
	result := &standing{Pipeline: p.name, State: removed, reported: report(warnings, op.ResultBytes)}
	result.Served, err = p.runs.Served(ctx)
	return result, err
}

// resyncOnce runs a pipeline that is not deployed, with the config that it last ran with.
func (s *Service) resyncOnce(ctx context.Context, call *op.Call, p *proposal) (*standing, error) {
	pipeline, findings := s.load(ctx, call, p.wanted.resolvedArguments, toRun)
	if len(findings) > 0 {
		return nil, findings
	}
	request := supervisor.Request{Resync: p.Resync, Definition: s.definition(call, p.wanted.resolvedArguments), Stamp: p.stamp}
	run, err := runToEnd(ctx, call, p.runs, pipeline, request, timeLimit(call))
	if run == nil {
		return nil, err
	}
	state := map[store.RunState]supervisor.State{store.Queued: supervisor.Scheduled, store.Running: supervisor.Running, store.Completed: supervisor.Completed,
		store.Failed: supervisor.Failed, store.Cancelled: supervisor.Stopped}[run.State]
	return &standing{Pipeline: p.name, State: state, Served: s.serving, RunID: run.RunID, reported: run.reported}, err
}

func (r *standing) Summary() any {
	return struct {
		State supervisor.State `json:"state"`
	}{r.State}
}

func (r *standing) Show(screen *op.Screen) {
	switch r.show(screen); {
	case r.State == "":
	case r.State == removed:
		screen.Line("%s was removed.", r.Pipeline)
	case r.Revision == 0:
		screen.Line("%s is not deployed. Its run %s is %s.", r.Pipeline, r.RunID, r.State)
	case !r.Served && r.State != supervisor.Stopped:
		screen.Line("%s is stored at revision %d. No server will run it until penstock serve is started.", r.Pipeline, r.Revision)
	default:
		if screen.Line("%s is %s, at revision %d.", r.Pipeline, r.State, r.Revision); !r.NextRun.IsZero() {
			screen.Line("Next run: %s", clockText(r.NextRun))
		}
	}
}
