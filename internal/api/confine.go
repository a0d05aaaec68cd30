package api

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

// A tenant's principal, or one that is limited to certain connections, sees only a part of the store. The rest is not there for it.

func confined(call *op.Call) bool { return call.Tenant != "" || call.Limited() }

// confine is every operation's Confine. It judges the arguments that name something, whichever operation takes them.
func (s *Service) confine(ctx context.Context, call *op.Call, proceed func() error) error {
	if !confined(call) {
		return proceed()
	}
	if name := call.Arguments.Get("pipeline"); name != nil && name.Shape != setting.Null && name.Text != "" {
		asked := name.Text
		if spec.TenantOf(asked) == "" {
			name.Text = spec.ForTenant(asked, call.Tenant)
		}
		if !s.mayTouch(ctx, call, name.Text) {
			return call.Deny(noPipeline(asked))
		}
	}
	if id := cmp.Or(call.Arguments.Get("run_id"), call.Arguments.Get("change_id")); id != nil {
		if err := s.confineToOwn(ctx, call, id.Text); err != nil {
			return err
		}
	}
	err := proceed()
	if _, held := errors.AsType[*op.Held](err); err != nil && !held && s.reachesPastLimit(ctx, call) {
		_ = call.Deny(nil) // to the caller that connection is merely not there
	}
	if errors.Is(err, supervisor.ErrNoPipeline) {
		return noPipeline(cmp.Or(call.Arguments.Get("pipeline"), &setting.Value{}).Text) // its own advice lists the others
	}
	return err
}

// reachesPastLimit reports whether the call names a connection that is there, but not for this caller.
func (s *Service) reachesPastLimit(ctx context.Context, call *op.Call) bool {
	anyone := &op.Call{}
	operator, invalid := s.operator(anyone)
	if !call.Limited() || invalid != nil {
		return false
	}
	text := func(argument string) string { return cmp.Or(call.Arguments.Get(argument), &setting.Value{}).Text }
	written, _ := s.checkText(ctx, anyone, text("config"))
	return slices.ContainsFunc(append(written.Connections(), text("connection")), func(name string) bool {
		return operator.Connection(name) != nil && !slices.Contains(call.Connections, name)
	})
}

func noPipeline(name string) *fault.Error {
	return fault.New(fault.NotFound, "this caller has no pipeline %s", fault.Quote(name)).Suggest("list_runs and inspect show the pipelines that this caller can use.")
}

func (s *Service) confineToOwn(ctx context.Context, call *op.Call, id string) error {
	runs, records, err := s.runs(call)
	if err != nil {
		return err
	}
	if isChangeID(id) {
		c, err := records.ChangeRequest(ctx, id)
		if c != nil && !seesChange(call, c) {
			return call.Deny(noChange(id))
		}
		return err
	}
	run, err := runs.Run(ctx, id)
	if err == nil && !s.runFilter(ctx, call)(run) {
		return call.Deny(supervisor.NoRun(id))
	}
	return err
}

func seesChange(call *op.Call, c *store.ChangeRequest) bool {
	return (call.Tenant == "" || c.Requester.Tenant == call.Tenant) && (!call.Limited() || c.Requester.Identity() == call.Identity())
}

// runFilter returns a test of whether the caller may see a run. What a pipeline's name stands for now says nothing
// about its earlier runs, so only a deployed one's count with it.
func (s *Service) runFilter(ctx context.Context, call *op.Call) func(*store.Run) bool {
	touchable := map[string]bool{}
	return func(run *store.Run) bool {
		if call.Tenant != "" && spec.TenantOf(run.Pipeline) != call.Tenant {
			return false
		} else if !call.Limited() || run.By == call.Identity() {
			return true
		}
		if _, known := touchable[run.Pipeline]; !known {
			stored, deployed, err := s.storedDefinition(ctx, call, run.Pipeline)
			touchable[run.Pipeline] = err == nil && deployed && s.withinLimit(ctx, call, stored)
		}
		return run.Revision > 0 && touchable[run.Pipeline]
	}
}

// mayTouch reports whether the caller may know of a pipeline, and use its state. If that cannot be found out, it may not.
func (s *Service) mayTouch(ctx context.Context, call *op.Call, pipeline string) bool {
	if !confined(call) {
		return true
	} else if call.Tenant != "" && spec.TenantOf(pipeline) != call.Tenant {
		return false
	}
	stored, _, err := s.storedDefinition(ctx, call, pipeline)
	if stored != nil || err != nil || call.Tenant != "" {
		return err == nil && stored != nil && s.withinLimit(ctx, call, stored)
	}
	// Nothing says what it has read and written, so it is its last caller's.
	own := true
	err = s.store.EachRun(ctx, pipeline, math.MaxInt64, func(run *store.Run) bool {
		own = run.By == call.Identity()
		return false
	})
	return own && err == nil
}

// storedDefinition returns the deployed one, or else the one that the pipeline last ran with, or nil.
func (s *Service) storedDefinition(ctx context.Context, call *op.Call, pipeline string) (d *store.Definition, deployed bool, _ error) {
	_, records, err := s.runs(call)
	if err != nil {
		return nil, false, err
	}
	err = records.View(ctx, func(tx *store.Tx) error {
		deployment, err := tx.Deployment(pipeline)
		if deployed = deployment != nil; err != nil {
			return err
		}
		revision, err := tx.Revision(pipeline, cmp.Or(deployment, &store.Deployment{}).Revision)
		if revision != nil {
			d, err = records.Unseal(revision)
		}
		return err
	})
	return d, deployed, err
}

func (s *Service) withinLimit(ctx context.Context, call *op.Call, d *store.Definition) bool {
	if !call.Limited() {
		return true
	}
	pipeline, findings := s.load(ctx, &op.Call{Caller: call.Caller}, recalled(d), toBrowse)
	return pipeline.Name != "" && !slices.ContainsFunc(findings, func(e *fault.Error) bool { return e.Code == fault.TrustConnection })
}

// claimName keeps a limited caller's config from the state of a pipeline that is beyond its limit.
func (s *Service) claimName(ctx context.Context, call *op.Call, pipeline string) error {
	if !call.Limited() || s.mayTouch(ctx, call, pipeline) {
		return nil
	}
	// A tenant's template is not there until it has run.
	if stored, _, err := s.storedDefinition(ctx, call, pipeline); call.Tenant != "" && stored == nil {
		return err
	}
	return fault.New(fault.TrustConnection, "the name %s is taken by a pipeline that this caller may not use", fault.Quote(pipeline)).Suggest("Give this one another name.")
}

// claimTemplate keeps a limited caller from changing what others run on other connections: a template that has them,
// or a part that is laid over any pipeline.
func (s *Service) claimTemplate(ctx context.Context, call *op.Call, sh *shelf, id, config string) error {
	if !call.Limited() {
		return nil
	}
	configs := []string{config}
	if template, _ := sh.find(id); template != nil {
		for _, number := range slices.AppendSeq([]int{template.Newest, template.Shown()}, maps.Values(template.Channels)) {
			version, err := sh.store.TemplateVersion(ctx, id, number)
			if err != nil {
				return err
			}
			configs = append(configs, version.Config)
		}
	}
	for _, config := range configs {
		text, _ := s.checkText(ctx, call, config) // as in list_templates
		if text.Kind == spec.SinkTemplate || text.Kind == spec.Overlay {
			return fault.New(fault.TrustConnection, "a caller who is limited to certain connections cannot change a %s, which others' rows pass through", text.Kind).Suggest("Ask an operator without that limit.")
		} else if slices.ContainsFunc(s.screenBody(ctx, call, config), func(e *fault.Error) bool { return e.Code == fault.TrustConnection }) {
			return fault.New(fault.TrustConnection, "the template %s reads or writes what this caller may not", fault.Quote(id)).Suggest("Register yours under another name.")
		}
	}
	return nil
}
