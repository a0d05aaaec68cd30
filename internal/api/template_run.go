package api

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

type runTemplateArguments struct {
	versionArguments
	paramsArgument
	Env setting.Pairs[*setting.Value] `json:"env" doc:"Text in place of variables that the template reads."`
	sinkArguments
	Overlay        *setting.Value `json:"overlay" doc:"A deployment's id, or a map of such keys as dlq and retry."`
	OverlayVersion *setting.Value `json:"overlay_version" doc:"Its version."`
	runOptions
}

// TemplateUse is what a template was run with. It is exported so that JSON can fill it in where it is embedded.
type TemplateUse struct {
	ID              string                         `json:"id"`
	Version         int                            `json:"version"`
	Sink            string                         `json:"sink,omitempty"`
	SinkVersion     int                            `json:"sink_version,omitempty"`
	Overlay         string                         `json:"overlay,omitempty"`
	OverlayVersion  int                            `json:"overlay_version,omitempty"`
	Params          setting.Pairs[json.RawMessage] `json:"params"`
	ParamsTruncated bool                           `json:"params_truncated,omitempty"`
}

func (s *Service) runTemplate() *op.Operation {
	return op.New(op.About{
		Name: "run_template", Command: "templates run", Title: "Run a template", Writes: true, Destroys: true, Reaches: true, NeedsRegistry: true,
		Scope: access.RunWrite, ForTenants: true,
		Route:       "POST /v1/templates/{id}/runs",
		Description: "Runs a template with your params, as run_pipeline does. A source template needs sink. A dry run gives each stream's write mode and guarantee, and the run_set.",
		Positional:  []string{"id"}, Example: "penstock templates run shop --sink warehouse --param region=eu --tags core",
	}, func(ctx context.Context, call *op.Call, in runTemplateArguments) (*runOrRehearsal, error) {
		a, source, err := s.instantiate(ctx, call, in)
		if err != nil {
			return nil, err
		}
		_, records, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		aim := toRun
		if in.DryRun {
			aim = toRead
		}
		pipeline, findings := s.load(ctx, call, source, aim)
		if len(findings) > 0 {
			return orRun(&runResult{reported: report(findings, op.ResultBytes)}, findings)
		}
		if call.Tenant != "" && len(in.Resync) > 0 && !pipeline.SinksAreTenants() {
			return nil, fault.New(fault.TrustTenant, "a resync would empty a target that may hold other tenants' rows").Suggest("Ask the operator. A tenant can resync a template whose sink has ${tenant} in its path or table.")
		}
		use, warnings := a.use(pipeline), append(a.deprecations(), pipeline.SharedTargets()...)
		if in.DryRun {
			rehearsal, err := rehearseLoaded(ctx, pipeline, nil, warnings, records, dryRunArguments{resync: in.Resync, lenient: true})
			if rehearsal != nil {
				if rehearsal.TemplateUse = use; call.Tenant != "" {
					rehearsal.withholdRows()
				}
			}
			return orRehearsal(rehearsal, err)
		}
		run, err := s.launch(ctx, call, pipeline, runArguments{source, in.runOptions})
		if run != nil {
			run.TemplateUse, run.Findings = use, append(run.Findings, warnings...)
		}
		return orRun(run, err)
	})
}

// instantiate finds the templates, and adds all that the caller supplies.
func (s *Service) instantiate(ctx context.Context, call *op.Call, in runTemplateArguments) (a assembly, source resolvedArguments, err error) {
	overlay, inline := cmp.Or(in.Overlay, &setting.Value{}), ""
	registered := overlay.Shape == setting.Text && !strings.Contains(overlay.Text, ":") // no id has a colon
	if call.Tenant != "" && (len(in.Env) > 0 || (overlay.Shape != setting.Null && !registered)) {
		return a, source, fault.New(fault.TrustTenant, "a tenant may give neither env nor an inline overlay").Suggest("Use params, and a registered overlay's id.")
	}
	sh, err := s.shelf(ctx, call, false)
	if err == nil {
		a, err = sh.assemble(ctx, in.versionArguments, in.sinkArguments)
	}
	switch {
	case err != nil:
	case registered:
		a.overlay, err = sh.edition(ctx, overlay.Text, in.OverlayVersion, spec.Overlay)
	case in.OverlayVersion != nil:
		err = fault.New(fault.InvalidArgument, "overlay_version needs the id of a registered overlay")
	case overlay.Shape == setting.Text:
		inline = overlay.Text
	case overlay.Shape != setting.Null:
		inline = string(overlay.JSON())
	}
	if err != nil {
		return a, source, err
	}
	source = a.arguments(call, s.defaults)
	instance := source.stored.Template
	if source.Params, source.selection = in.Params, in.Selection; inline != "" {
		instance.Overlay, instance.Inline = inline, true
	}
	for _, variable := range in.Env {
		if value := cmp.Or(variable.Value, &setting.Value{}); value.Shape == setting.Null || value.Shape == setting.List || value.Shape == setting.Map {
			return a, source, fault.New(fault.InvalidArgument, "the value of the variable %s must be text", fault.Quote(variable.Key))
		}
		instance.Env = append(instance.Env, store.Param{Name: variable.Key, Value: variable.Value.Text})
	}
	return a, source, nil
}

func (a assembly) use(pipeline *spec.Pipeline) *TemplateUse {
	use := &TemplateUse{ID: a.main.ID, Version: a.main.Number}
	if a.sink != nil {
		use.Sink, use.SinkVersion = a.sink.ID, a.sink.Number
	}
	if a.overlay != nil {
		use.Overlay, use.OverlayVersion = a.overlay.ID, a.overlay.Number
	}
	use.Params, use.ParamsTruncated = shownParams(pipeline)
	return use
}

func shownParams(pipeline *spec.Pipeline) (params setting.Pairs[json.RawMessage], truncated bool) {
	const longest = 200
	for _, p := range pipeline.Params {
		if value := shownValue(p, longest); value != nil {
			params = append(params, setting.Pair[json.RawMessage]{Key: p.Name, Value: value})
		}
	}
	return op.Fit(params, op.ResultBytes/8)
}
