package api

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

// served is runs for the operations that only a server has.
func (s *Service) served(call *op.Call) (*supervisor.Supervisor, *store.Store, error) {
	if !s.serving {
		return nil, nil, fault.New(fault.Unavailable, "this needs a running server, and no address of one was given").
			Suggest("Have the operator start penstock serve, and give its address to this command or MCP server with --api-address. Until then, list_runs and get_run show what has run and failed.")
	}
	return s.runs(call)
}

// control makes a change of state and waits for it, for as long as the caller can.
func (s *Service) control(ctx context.Context, call *op.Call, pipeline string, change func(context.Context, *supervisor.Supervisor) error) (*standing, error) {
	runs, _, err := s.served(call)
	if err != nil {
		return nil, err
	}
	if ctx, err = s.consent(ctx, call, func(i *intent) error { return s.intendControl(ctx, call, pipeline, i) }); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, timeLimit(call))
	defer cancel()
	if err = change(waiting, runs); err != nil && waiting.Err() != nil {
		err = undecided(pipeline)
	}
	return standingOf(context.WithoutCancel(ctx), runs, pipeline, verdict{err: err})
}

func (s *Service) start() *op.Operation {
	return op.New(op.About{
		Name: "start", Command: "pipelines start", Title: "Start a deployed pipeline", Writes: true, Reaches: true,
		Scope:       access.RunWrite,
		Route:       "POST /v1/pipelines/{pipeline}/start",
		Description: "Starts it from any state, and fails with the cause if it cannot run. One that has completed runs again. Needs a server.",
		Positional:  []string{"pipeline"}, Example: "penstock pipelines start orders --api-address 127.0.0.1:8080",
	}, func(ctx context.Context, call *op.Call, in pipelineArgument) (*standing, error) {
		return s.control(ctx, call, in.Pipeline, func(ctx context.Context, runs *supervisor.Supervisor) error {
			trial, err := runs.Resume(ctx, in.Pipeline)
			if trial == "" || err != nil {
				return err
			}
			refusal, err := runs.Await(ctx, in.Pipeline, trial)
			if refusal != nil {
				return refusal
			}
			return err
		})
	})
}

type stopArguments struct {
	pipelineArgument
	Force bool `json:"force" doc:"Do not drain. What is not committed is read again at the next start."`
}

func (s *Service) stop() *op.Operation {
	return op.New(op.About{
		Name: "stop", Command: "pipelines stop", Title: "Stop a deployed pipeline", Writes: true, Idempotent: true,
		Scope:       access.RunWrite,
		Route:       "POST /v1/pipelines/{pipeline}/stop",
		Description: "Commits what it has read and stops it, from any state, losing nothing. A stopped cdc pipeline's slot keeps the source's log. Needs a server.",
		Positional:  []string{"pipeline"}, Example: "penstock pipelines stop orders --api-address 127.0.0.1:8080",
	}, func(ctx context.Context, call *op.Call, in stopArguments) (*standing, error) {
		return s.control(ctx, call, in.Pipeline, func(ctx context.Context, runs *supervisor.Supervisor) error {
			if in.Force {
				return runs.Stop(ctx, in.Pipeline, store.Abort)
			}
			return runs.Stop(ctx, in.Pipeline, store.Drain)
		})
	})
}
