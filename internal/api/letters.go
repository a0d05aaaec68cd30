package api

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/supervisor"
)

type pipelineArgument struct {
	Pipeline string `json:"pipeline" required:"true" doc:"The pipeline's name."`
}

type replayArguments struct {
	pipelineArgument
	Config string `json:"config" doc:"The pipeline file's text, as mended. A deployed pipeline or a template needs none."`
	paramsArgument
	IDs []string `json:"ids" doc:"Only these letters."`
}

type replaySource struct{ resolvedArguments }

func (*replaySource) takesLastRun() {}

func (s *Service) replayDeadLetters() *op.Operation {
	return op.New(op.About{
		Name: "replay_dead_letters", Command: "dlq replay", Title: "Replay dead letters", Writes: true, Destroys: true, Reaches: true,
		Scope: access.RunWrite, ForTenants: true,
		Route:       "POST /v1/pipelines/{pipeline}/dead-letters/replay",
		Description: "Tries dead letters again from the stage that refused them, never over a newer row. Gives a run; what fails again stays.",
		Positional:  []string{"pipeline", "config"}, Example: "penstock dlq replay orders orders.yaml",
	}, func(ctx context.Context, call *op.Call, in replayArguments) (*runResult, error) {
		if call.Tenant != "" && in.Config != "" {
			return nil, fault.New(fault.TrustTenant, "a tenant may give no config").Suggest("Leave it out: the template is replayed as it last ran.")
		}
		source := replaySource{given(in.Config, in.Params)}
		if source.Pipeline = in.Pipeline; len(spec.Split(in.Config)) > 1 {
			if err := source.narrow(false); err != nil {
				return nil, err
			}
		} else if in.Config == "" {
			if err := s.recallDeployed(ctx, call, &source); err != nil && fault.From(err, fault.Internal).Code == fault.NotFound {
				return nil, fault.New(fault.InvalidArgument, "a replay needs config, because %s is not deployed", fault.Quote(in.Pipeline)).Suggest("Give the pipeline file as config.")
			} else if err != nil {
				return nil, err
			}
		}
		pipeline, findings := s.load(ctx, call, source.resolvedArguments, toRun)
		if len(findings) > 0 {
			return &runResult{reported: report(findings, op.ResultBytes)}, findings
		}
		if pipeline.Name != in.Pipeline {
			return nil, fault.New(fault.InvalidArgument, "the config is of the pipeline %s, not %s", fault.Quote(pipeline.Name), fault.Quote(in.Pipeline)).
				Suggest("Give the config whose name is the pipeline's.")
		}
		runs, records, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		chosen, err := deadletter.Select(ctx, records.Letters(in.Pipeline), in.IDs)
		if err != nil {
			return nil, err
		}
		request := supervisor.Request{Replay: chosen, Definition: s.definition(call, source.resolvedArguments), Deployed: source.deployed}
		if ctx, err = s.consent(ctx, call, func(i *intent) error { return s.intendRun(ctx, call, pipeline, request, i) }); err != nil {
			return nil, err
		}
		return runToEnd(ctx, call, runs, pipeline, request, call.Patience)
	})
}

type discardArguments struct {
	pipelineArgument
	IDs []string `json:"ids" doc:"The letters to drop."`
	All bool     `json:"all" doc:"Drop every letter of the pipeline."`
}

type discarded struct {
	Discarded int64 `json:"discarded"`
}

func (s *Service) discardDeadLetters() *op.Operation {
	return op.New(op.About{
		Name: "discard_dead_letters", Command: "dlq discard", Title: "Discard dead letters", Writes: true, Destroys: true, CommandOnly: true,
		Scope:       access.RunWrite,
		Route:       "POST /v1/pipelines/{pipeline}/dead-letters/discard",
		Description: "Drops dead letters for good. Their rows never reach the sink.",
		Positional:  []string{"pipeline"}, Example: "penstock dlq discard orders --ids dl_7",
	}, func(ctx context.Context, call *op.Call, in discardArguments) (*discarded, error) {
		if in.All == (len(in.IDs) > 0) {
			return nil, fault.New(fault.InvalidArgument, "say which letters to drop").Suggest("Give either --ids or --all.")
		}
		_, records, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		stored := records.Letters(in.Pipeline)
		chosen, err := deadletter.Select(ctx, stored, in.IDs)
		if err == nil {
			ctx, err = s.consent(ctx, call, func(i *intent) error {
				i.intendLetters(in.Pipeline, chosen, connector.DiscardLetters, "discards these dead letters for good")
				return nil
			})
		}
		if err == nil {
			err = stored.Discard(ctx, chosen.IDs)
		}
		if err != nil {
			return nil, err
		}
		return &discarded{int64(len(chosen.IDs))}, nil
	})
}

func (d *discarded) Summary() any { return d }

func (d *discarded) Show(screen *op.Screen) {
	screen.Line("Discarded %s.", plural(d.Discarded, "dead letter"))
}
