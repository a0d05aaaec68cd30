package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/release"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/trust"
)

type registerArguments struct {
	Config string `json:"config" required:"true" doc:"The template's text. Its name is its id."`
	Launch bool   `json:"launch" doc:"Make this version the stable one."`
}

// registration is a new version or, without an id, the findings that kept it out.
type registration struct {
	*ReleaseView
	reported
}

func (s *Service) registerTemplate() *op.Operation {
	return op.New(op.About{
		Name: "register_template", Command: "templates register", Title: "Register a template", Writes: true, NeedsRegistry: true,
		Scope:       access.RunWrite,
		Route:       "POST /v1/templates",
		Description: "Adds a version of a pipeline, source-template, sink-template or deployment. Callers get it only once it is launched.",
		Positional:  []string{"config"}, Example: "penstock templates register shop.yaml --launch",
	}, func(ctx context.Context, call *op.Call, in registerArguments) (*registration, error) {
		text, findings := s.lintText(ctx, call, in.Config)
		call.ConcealInExcerpts(text.HideInLine)
		if text.Siblings != nil {
			return nil, spec.Several(text.Siblings).Suggest("Give each a file of its own.")
		} else if findings.Err() == nil {
			findings = append(text.Credentials(s.catalog(), in.Config), findings...)
		}
		if findings.Err() == nil {
			findings = append(s.screenBody(ctx, call, in.Config), findings...)
		}
		if findings.Err() != nil {
			return &registration{reported: report(findings.Errors(), op.ResultBytes)}, findings.Errors()
		}
		template, err := s.changeTemplate(ctx, call, text.Name, in.Config, func(tx *store.Tx, template *store.Template) error {
			if template.Kind = cmp.Or(template.Kind, string(text.Kind)); template.Kind != string(text.Kind) {
				return fault.New(fault.InvalidArgument, "%s is a %s, so a %s cannot be a version of it", template.ID, template.Kind, text.Kind).Suggest("Give it another name.")
			}
			if err := tx.AddTemplateVersion(template, in.Config, !call.Holds(access.TemplateTrust)); err != nil || !in.Launch {
				return err
			}
			return changeRelease(tx, template, release.Launching, "", "")
		})
		if err != nil {
			return nil, err
		}
		return &registration{viewOfRelease(template, template.Newest), report(findings, op.ResultBytes/2)}, nil
	})
}

// screenBody returns what keeps this caller from registering or releasing a body. Some faults show only once a name is
// looked up or a param has its value, so a body that passes is still screened when it runs.
func (s *Service) screenBody(ctx context.Context, call *op.Call, config string) fault.List {
	if call.Holds(access.TemplateTrust) {
		return nil
	}
	text, _ := s.checkText(ctx, call, config)
	in := given(config, nil)
	for _, param := range text.Params {
		if example := param.Example(); example != nil {
			in.Params = append(in.Params, setting.Pair[*setting.Value]{Key: param.Name, Value: example})
		}
	}
	in.stored = &store.Definition{Remote: true, Defaults: s.defaults, Template: &store.Instance{Tenant: "example"}}
	_, findings := s.load(ctx, &op.Call{Caller: call.Caller}, in, toBrowse)
	findings = slices.DeleteFunc(findings, func(e *fault.Error) bool { return !trust.DependsOnCaller(e) })
	for _, refusal := range findings {
		refusal.Message = "only an admin can vouch for this template: " + refusal.Message
	}
	return findings
}

// changeTemplate gives change one without versions if there is none yet. The config is that of the version concerned.
func (s *Service) changeTemplate(ctx context.Context, call *op.Call, id, config string, change func(*store.Tx, *store.Template) error) (template *store.Template, _ error) {
	sh, err := s.shelf(ctx, call, true)
	if err == nil {
		err = s.claimTemplate(ctx, call, sh, id, config)
	}
	if err != nil {
		return nil, err
	}
	ctx, err = s.consent(ctx, call, func(i *intent) error {
		now, _ := sh.find(id) // nil for a new one
		i.Target = id
		i.bind("template", now)
		s.intendTexts(ctx, call, i, config)
		return nil
	})
	// An approval is spent with a write to its own store, so that must come first.
	if err == nil && s.templateStore != nil && call.Change != "" {
		err = s.store.Change(ctx, func(*store.Tx) error { return nil })
	}
	if err != nil {
		return nil, err
	}
	err = sh.store.Change(ctx, func(tx *store.Tx) (err error) {
		if template, err = tx.Template(id); err != nil {
			return err
		}
		template = cmp.Or(template, &store.Template{ID: id})
		if err := change(tx, template); err != nil {
			return err
		}
		return tx.PutTemplate(template)
	})
	return template, err
}

func changeRelease(tx *store.Tx, template *store.Template, action release.Action, version, channel string) error {
	if refusal := template.Apply(action, version, channel, tx.Now.Truncate(time.Second)); refusal != nil {
		return ofTemplate(template.ID, refusal)
	}
	return nil
}

func (r *registration) Show(screen *op.Screen) {
	if r.show(screen); r.ReleaseView != nil {
		r.ReleaseView.Show(screen)
	}
}

type releaseArguments struct {
	templateArgument
	Action  release.Action `json:"action" required:"true" doc:"What to do."`
	Version *setting.Value `json:"version" doc:"A number or a channel. By default the newest; for rollback the previous, and for deprecate all."`
	Channel string         `json:"channel" doc:"For promote: the channel to point at the version."`
}

func (s *Service) releaseTemplate() *op.Operation {
	return op.New(op.About{
		Name: "release_template", Command: "templates launch", Title: "Release a template", Writes: true, NeedsRegistry: true,
		Scope: access.RunWrite,
		Route: "POST /v1/templates/{id}/release", VerbArgument: "action", Verbs: map[string]op.Verb{
			string(release.Launching):   {Title: "Make a version the stable one", Example: "penstock templates launch shop"},
			string(release.RollingBack): {Title: "Make the previous version the stable one again", Example: "penstock templates rollback shop"},
			string(release.Promoting):   {Title: "Point a channel at a version", Example: "penstock templates promote shop --channel staging --version 3"},
			string(release.Deprecating): {Title: "Warn those who run a template or a version", Example: "penstock templates deprecate shop --version 1"},
		},
		Description: "launch makes a version stable, rollback the previous one again, promote points a channel at one, and deprecate makes its runs warn.",
		Positional:  []string{"id"},
	}, func(ctx context.Context, call *op.Call, in releaseArguments) (*ReleaseView, error) {
		version, err := versionText(in.Version)
		if err != nil {
			return nil, err
		}
		sh, err := s.shelf(ctx, call, true)
		if err != nil {
			return nil, err
		}
		e, err := sh.edition(ctx, in.ID, &setting.Value{Shape: setting.Text, Text: in.Action.Version(version)})
		if err != nil {
			return nil, err
		}
		if in.Action != release.Deprecating {
			// The version that is screened is the one that is released, whatever is registered meanwhile.
			version = strconv.Itoa(e.Number)
			if refusals := s.screenBody(ctx, call, e.Config); len(refusals) > 0 {
				return nil, unplaced(refusals[0])
			}
		}
		template, err := s.changeTemplate(ctx, call, in.ID, e.Config, func(tx *store.Tx, template *store.Template) error {
			return changeRelease(tx, template, in.Action, version, in.Channel)
		})
		if err != nil {
			return nil, err
		}
		return viewOfRelease(template, template.Shown()), nil
	})
}
