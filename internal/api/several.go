package api

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
)

// A Conduit file may hold several pipelines. Each is run, deployed and stored as a file of its own.

// narrow leaves in Config only the pipeline that the caller has named.
func (in *configArgument) narrow(takesSeveral bool) error {
	if in.Pipeline == "" && takesSeveral {
		return nil
	}
	members := spec.Split(in.Config)
	var names []string
	for _, member := range members {
		names = append(names, member.Name)
	}
	switch i := slices.Index(names, in.Pipeline); {
	case in.Pipeline == "" && len(members) == 1:
	case in.Pipeline == "":
		return spec.Several(names)
	case len(members) == 1:
		return fault.New(fault.InvalidArgument, "config and pipeline were both given").Suggest("Give the one or the other.")
	case i < 0:
		return fault.New(fault.NotFound, "the file has no pipeline %s", fault.Quote(in.Pipeline)).Suggest("%s", fault.Choose(in.Pipeline, names))
	case slices.Contains(names[i+1:], in.Pipeline):
		return twice(in.Pipeline)
	default:
		in.Config, in.Pipeline = members[i].Text, ""
	}
	return nil
}

func twice(name string) *fault.Error {
	return fault.New(fault.FieldInvalid, "two pipelines are named %s", fault.Quote(name)).Suggest("Give each its own name.")
}

// severalRuns has, for each of a file's pipelines, the answer that a call for it alone would have got.
type severalRuns struct {
	Runs []memberRun `json:"runs"`
	// Stopped names those that were left out for their status.
	Stopped   []string `json:"stopped,omitempty"`
	Truncated bool     `json:"truncated,omitempty"`
	totals    engine.Counts
}

type memberRun struct {
	Pipeline string `json:"pipeline"`
	*op.Envelope
}

// runSeveral runs them side by side, since one may never end. One that has a fault stops no other.
func (s *Service) runSeveral(ctx context.Context, call *op.Call, in runArguments, members []spec.Member) (*runOrRehearsal, error) {
	_, _ = s.checkText(ctx, call, in.Config) // for its secrets alone
	for i, member := range members {
		if member.Name != "" && slices.ContainsFunc(members[:i], func(earlier spec.Member) bool { return earlier.Name == member.Name }) {
			return nil, twice(member.Name)
		} else if len(spec.Split(member.Text)) > 1 {
			return nil, fault.New(fault.Internal, "the file's pipelines cannot be told apart")
		}
	}
	result, caller := &severalRuns{Runs: []memberRun{}}, call.Caller
	caller.Progress = nil
	var calls sync.WaitGroup
	var runs []*memberRun
	for _, member := range members {
		if member.Stopped {
			result.Stopped = append(result.Stopped, member.Name)
			continue
		}
		_, arguments := call.Arguments.Clone().Split("idempotency_key", "pipeline")
		if in.IdempotencyKey != "" {
			arguments.Entries = append(arguments.Entries, setting.Entry{Key: "idempotency_key", Value: &setting.Value{Shape: setting.Text, Text: in.IdempotencyKey + "/" + member.Name}})
		}
		arguments.Get("config").Text = member.Text
		run := &memberRun{Pipeline: member.Name}
		runs = append(runs, run)
		calls.Go(func() { run.Envelope = op.Invoke(ctx, call.Operation, caller, arguments) })
	}
	calls.Wait()
	var failure *fault.Error
	for _, run := range runs {
		var counts engine.Counts
		_ = json.Unmarshal(run.Summary, &counts) // a rehearsal has none
		result.totals.Add(counts)
		result.Runs, failure = append(result.Runs, *run), cmp.Or(failure, run.Error)
	}
	if result.Runs, result.Truncated = op.Fit(result.Runs, op.ResultBytes); failure != nil {
		return &runOrRehearsal{result}, failure
	}
	return &runOrRehearsal{result}, nil
}

func (r *severalRuns) Summary() any { return r.totals }

func (r *severalRuns) Show(screen *op.Screen) {
	for _, run := range r.Runs {
		screen.Line("%s:", cmp.Or(run.Pipeline, "A pipeline without a name"))
		if err := screen.Registry.Find("run_pipeline").Show(screen, run.Envelope); err != nil {
			screen.Problem(fault.From(err, fault.Internal))
		}
		if run.Error != nil {
			screen.Problem(run.Error)
		}
	}
	for _, name := range r.Stopped {
		screen.Line("%s was not run, since its status is stopped. --pipeline %[1]s runs it.", name)
	}
}
