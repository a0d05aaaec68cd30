package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/selection"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

// configArgument is the pipeline that most operations take: its text, or the name under which it is deployed.
type configArgument struct {
	Config   string `json:"config" doc:"The pipeline file's text, YAML or JSON."`
	Pipeline string `json:"pipeline" doc:"In its place: a deployed pipeline's name. Beside it: which of its pipelines."`

	// stored is set once Config has been filled in from the store, and deployed if it is a present revision.
	stored   *store.Definition
	deployed *store.Deployment
}

type paramsArgument struct {
	Params setting.Pairs[*setting.Value] `json:"params" doc:"Values for its params, by name."`
}

// resolvedArguments is a pipeline with what it takes to resolve it.
type resolvedArguments struct {
	configArgument
	paramsArgument
	selection selection.Selection
	// bare says that Penstock has made the config up, so no defaults belong under it.
	bare bool
}

func given(config string, params setting.Pairs[*setting.Value]) resolvedArguments {
	return resolvedArguments{configArgument: configArgument{Config: config}, paramsArgument: paramsArgument{params}}
}

func recalled(d *store.Definition) resolvedArguments {
	in := resolvedArguments{configArgument: configArgument{Config: d.Config, stored: d}, selection: d.Selection}
	for _, param := range d.Params {
		in.Params = append(in.Params, setting.Pair[*setting.Value]{Key: param.Name, Value: &setting.Value{Shape: setting.Text, Text: param.Value}})
	}
	return in
}

// definition is what to store of the arguments. A stored config keeps its author's trust, whoever uses it.
func (s *Service) definition(call *op.Call, in resolvedArguments) *store.Definition {
	d := &store.Definition{Config: in.Config, Trusted: call.Trusted, Remote: call.Remote, Selection: in.selection}
	if in.stored != nil {
		d.Trusted, d.Remote, d.Template, d.Defaults = in.stored.Trusted, in.stored.Remote, in.stored.Template, in.stored.Defaults
	} else if !in.bare {
		d.Defaults = s.defaults
	}
	for _, param := range in.Params {
		if param.Value.Shape != setting.Null {
			d.Params = append(d.Params, store.Param{Name: param.Key, Value: param.Value.Text})
		}
	}
	return d
}

func (in *configArgument) choice() *configArgument { return in }

// recall takes a stored definition in place of the caller's text.
func (in *configArgument) recall(_ *op.Call, d *store.Definition) error {
	in.Config, in.stored = d.Config, d
	return nil
}

// recall keeps the stored params that the caller does not supply.
func (in *resolvedArguments) recall(call *op.Call, d *store.Definition) error {
	// A template's params are for anyone who may run it.
	if len(in.Params) > 0 && d.Trusted && !call.Trusted && (d.Template == nil || !call.MayWrite()) {
		return fault.New(fault.TrustOverride, "this caller may not change the params of a pipeline that the operator deployed").
			Suggest("Leave params out, or ask the operator to deploy it with other values.")
	}
	if d.Template != nil && len(in.Params) > 0 {
		d.Template.Remote = d.Template.Remote || call.Remote
	}
	kept := slices.DeleteFunc(recalled(d).Params, func(p setting.Pair[*setting.Value]) bool { return slices.Contains(in.Params.Keys(), p.Key) })
	if in.Params = append(kept, in.Params...); in.selection.Empty() {
		in.selection = d.Selection
	}
	return in.configArgument.recall(call, d)
}

type configured interface {
	choice() *configArgument
	recall(*op.Call, *store.Definition) error
}

// optional is implemented by arguments that can do without a pipeline.
type optional interface{ needsNoConfig() }

// retrospective is implemented by arguments whose pipeline may also be a template, as it last ran.
type retrospective interface{ takesLastRun() }

// withConfig is op.New for an operation that takes config or pipeline. Run finds the text in Config either way.
func withConfig[In any, P interface {
	*In
	configured
}, Out any, R interface {
	*Out
	op.Result
}](s *Service, about op.About, run func(context.Context, *op.Call, In) (R, error)) *op.Operation {
	return op.New(about, func(ctx context.Context, call *op.Call, in In) (_ R, err error) {
		_, dispensable := any(in).(optional)
		switch chosen := P(&in).choice(); {
		case chosen.Config != "":
			_, runsAll := any(in).(runArguments)
			err = chosen.narrow(about.Offline || runsAll)
		case chosen.Pipeline != "":
			err = s.recallDeployed(ctx, call, P(&in))
		case !call.Gave("config") && !dispensable && call.Attached:
			err = fault.New(fault.InvalidArgument, "FILE is missing").Suggest("Give one, or a deployed pipeline's name with --pipeline. For example: %s", cmp.Or(about.Example, "penstock "+about.Command))
		case !call.Gave("config") && !dispensable:
			err = fault.New(fault.InvalidArgument, "config is missing").Suggest("Give a pipeline file as config, or a deployed pipeline's name as pipeline.")
		}
		if err != nil {
			return nil, err
		}
		return run(ctx, call, in)
	})
}

func (s *Service) recallDeployed(ctx context.Context, call *op.Call, in configured) error {
	_, records, err := s.runs(call)
	if err != nil {
		return err
	}
	chosen := in.choice()
	var revision *store.Revision
	err = records.View(ctx, func(tx *store.Tx) (err error) {
		if chosen.deployed, err = supervisor.Deployed(tx, chosen.Pipeline); err == nil {
			revision, err = tx.Revision(chosen.Pipeline, chosen.deployed.Revision)
		} else if _, allowed := in.(retrospective); allowed {
			if revision = lastTemplateRun(tx, records, chosen.Pipeline); revision != nil {
				return nil
			}
		}
		return err
	})
	if err != nil {
		return err
	} else if revision == nil {
		return supervisor.NotDeployed(chosen.Pipeline, nil)
	}
	definition, err := records.Unseal(revision)
	if err != nil {
		return err
	}
	_, _ = s.describe(ctx, call, recalled(definition)) // for its secrets alone
	return in.recall(call, definition)
}

// lastTemplateRun returns nil unless the last run under this name was a template's.
func lastTemplateRun(tx *store.Tx, records *store.Store, pipeline string) *store.Revision {
	if last, _ := tx.Revision(pipeline, store.LastRun); last != nil {
		if d, err := records.Unseal(last); err == nil && d.Template != nil {
			return last
		}
	}
	return nil
}

// describe loads a definition's text with its params, resolving nothing, and keeps its secrets out of the call's answer.
func (s *Service) describe(ctx context.Context, call *op.Call, in resolvedArguments) (*spec.Pipeline, fault.List) {
	options, d := s.textOptions(call), s.definition(call, in)
	options.Params, options.Selection, options.Templated, options.Defaults = in.Params, in.selection, templated(d, nil), d.Defaults
	pipeline, findings := spec.Load(ctx, in.Config, options)
	call.Conceal(pipeline.Secrets.Redact)
	call.ConcealInExcerpts(pipeline.HideInLine)
	return pipeline, findings
}
