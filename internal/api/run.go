package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/selection"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

type runArguments struct {
	resolvedArguments
	runOptions
}

type selectionArgument struct {
	Selection selection.Selection `json:"selection" doc:"Which streams to run. By default the mandatory and active ones."`
}

// runOptions is what a run of a pipeline or of a template takes.
type runOptions struct {
	selectionArgument
	dryRunArgument
	Follow         bool     `json:"follow" doc:"For an incremental or cdc read: go on until cancelled."`
	Resync         []string `json:"resync" all:"*" doc:"Streams to copy again from the start, replacing their rows; * is all."`
	Wait           *float64 `json:"wait" min:"0" max:"86400" doc:"Seconds to wait for the end before answering with the state so far. A command always waits."`
	IdempotencyKey string   `json:"idempotency_key" maxbytes:"256" doc:"A call that repeats a key gets the first call's run."`
}

func (s *Service) runPipeline() *op.Operation {
	return withConfig(s, op.About{
		Name: "run_pipeline", Command: "run", Title: "Run a pipeline", Writes: true, Destroys: true, Reaches: true,
		Scope:       access.RunWrite,
		Route:       "POST /v1/runs",
		Description: "Moves the rows that are there now; an incremental or cdc read goes on where the last run ended. If the state is still queued or running, follow it with get_run.",
		Positional:  []string{"config"}, Example: "penstock run orders.yaml --param floor=100",
	}, func(ctx context.Context, call *op.Call, in runArguments) (*runOrRehearsal, error) {
		if members := spec.Split(in.Config); len(members) > 1 {
			return s.runSeveral(ctx, call, in, members)
		}
		if in.selection = in.Selection; in.DryRun {
			return orRehearsal(s.rehearse(ctx, call, dryRunArguments{resolvedArguments: in.resolvedArguments, resync: in.Resync}))
		}
		return orRun(s.run(ctx, call, in))
	})
}

func (s *Service) run(ctx context.Context, call *op.Call, in runArguments) (*runResult, error) {
	pipeline, findings := s.load(ctx, call, in.resolvedArguments, toRun)
	if len(findings) > 0 {
		return &runResult{reported: report(findings, op.ResultBytes)}, findings
	}
	return s.launch(ctx, call, pipeline, in)
}

func (s *Service) launch(ctx context.Context, call *op.Call, pipeline *spec.Pipeline, in runArguments) (*runResult, error) {
	if (in.Follow || len(in.Resync) > 0) && !pipeline.Graph.Resumes() {
		return nil, fault.New(fault.InvalidArgument, "follow and resync need a position, and a full read keeps none").
			Suggest("Leave them out, or set read on the source to incremental or cdc.")
	}
	patience := call.Patience
	if in.Wait != nil && !call.Attached {
		patience = seconds(*in.Wait)
	}
	runs, records, err := s.runs(call)
	if err != nil {
		return nil, err
	}
	request := in.request(pipeline, s.definition(call, in.resolvedArguments))
	if confined(call) && request.IdempotencyKey != "" {
		// No name has that byte, and no tenant's a colon.
		request.IdempotencyKey = "\x1f" + cmp.Or(call.Tenant, ":"+call.Identity()) + "\x1f" + request.IdempotencyKey
	}
	if err := s.claimName(ctx, call, pipeline.Name); err != nil {
		return nil, err
	}
	if ctx, err = s.consent(ctx, call, func(i *intent) error { return s.intendRun(ctx, call, pipeline, request, i) }); err != nil {
		return nil, err
	}
	if call.Change != "" {
		request.Definition.Approved = s.connectionsDigest(pipeline)
	}
	unheeded := unheededParams(ctx, records, pipeline, request)
	result, err := runToEnd(ctx, call, runs, pipeline, request, patience)
	if result != nil {
		result.Findings = append(result.Findings, unheeded...)
	}
	return s.withLint(ctx, call, in.Config, result), err
}

// unheededParams warns of a value that may be meant to pick rows which the position has passed.
func unheededParams(ctx context.Context, records *store.Store, pipeline *spec.Pipeline, request supervisor.Request) (warnings fault.List) {
	if len(pipeline.Params) == 0 || !pipeline.Graph.Resumes() || len(request.Resync) > 0 || request.Deployed != nil {
		return nil
	}
	last := request.Definition
	_ = records.View(ctx, func(tx *store.Tx) error { // the run says what is wrong with the store
		revision, err := tx.Revision(pipeline.Name, store.LastRun)
		if revision != nil {
			last, err = records.Unseal(revision)
		}
		return err
	})
	before, now := recalled(last), recalled(request.Definition)
	for _, name := range pipeline.Unheeded(func(name string) bool { return before.paramTexts()[name] != now.paramTexts()[name] }) {
		warning := fault.New(fault.RunParams, "the param %s has changed since the last run, and holds only for rows past that run's position", name)
		warning.Severity, warnings = fault.SeverityWarning, append(warnings, warning)
	}
	return warnings
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

// request hashes the arguments without their secrets, which a stored hash would let someone guess.
func (in *runArguments) request(pipeline *spec.Pipeline, d *store.Definition) supervisor.Request {
	request := supervisor.Request{IdempotencyKey: in.IdempotencyKey, Follow: in.Follow, Resync: in.Resync, Definition: d, Deployed: in.deployed}
	if in.IdempotencyKey == "" {
		return request
	}
	params := map[string]string{}
	for _, param := range in.Params {
		params[param.Key] = pipeline.Secrets.Redact(param.Value.Text)
	}
	terms := fmt.Append(op.Marshal(params), pipeline.Secrets.Redact(in.Config), in.Follow, in.Resync)
	if !in.selection.Empty() {
		terms = append(terms, op.Marshal(in.selection)...)
	}
	if t := d.Template; t != nil {
		terms = fmt.Append(terms, t.Versions, pipeline.Secrets.Redact(t.Overlay))
		for _, variable := range t.Env {
			terms = fmt.Append(terms, variable.Name)
		}
	}
	request.Hash = fmt.Sprintf("%x", sha256.Sum256(terms))
	return request
}

// runToEnd starts a run and waits for it. A caller who gives up on the call cancels the run, but
// a server's run is cancelled only for a command, and because the server stops only if it has no queue.
func runToEnd(ctx context.Context, call *op.Call, runs *supervisor.Supervisor, pipeline *spec.Pipeline, request supervisor.Request, patience time.Duration) (*runResult, error) {
	request.By = call.Identity()
	id, err := runs.Start(ctx, pipeline, request)
	if err != nil {
		return nil, err
	}
	run, err := runs.Wait(ctx, id, patience, progressTo(call))
	stopping := errors.Is(context.Cause(ctx), op.ErrStopping)
	outlasts := !call.Attached
	if stopping {
		outlasts = runs.Serves()
	}
	if err != nil && ctx.Err() != nil && call.Remote && outlasts {
		return nil, fault.New(fault.Unavailable, "the server is stopping, and keeps %s", id).Suggest("Follow it with get_run.")
	}
	if err != nil && ctx.Err() != nil {
		run, err = cancelAndWait(context.WithoutCancel(ctx), runs, id)
	}
	if err != nil {
		return nil, err
	}
	if run.Error != nil {
		return resultOf(run, 0), run.Error
	}
	if !run.State.Ended() {
		return resultOf(run, 0), ctx.Err()
	}
	return resultOf(run, 0), nil
}

func cancelAndWait(ctx context.Context, runs *supervisor.Supervisor, id string) (*store.Run, error) {
	const patience = 20 * time.Second
	if err := runs.Cancel(ctx, id); err != nil {
		return nil, err
	}
	return runs.Wait(ctx, id, patience, func(*store.Run) {})
}

func progressTo(call *op.Call) func(*store.Run) {
	return func(run *store.Run) {
		if call.Progress != nil {
			call.Progress(op.Progress{Rows: run.Totals().Read, Share: run.Share, Elapsed: time.Since(run.StartedAt)})
		}
	}
}

// failure is the error that makes a failed run's envelope not ok.
func failure(run *store.Run) error {
	if run.State != store.Failed {
		return nil
	}
	return fault.From(run.Error, fault.Internal)
}

// timeLimit is for a call that has no answer before its end, so it also holds where a run is not waited for.
func timeLimit(call *op.Call) time.Duration { return cmp.Or(call.Patience, 45*time.Second) }
