package api

import (
	"cmp"
	"context"
	"time"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/release"
	"github.com/penstock-io/penstock/internal/store"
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
		Route:       "POST /v1/templates",
		Description: "Adds a version of a pipeline, source-template, sink-template or deployment. Callers get it only once it is launched.",
		Positional:  []string{"config"}, Example: "penstock templates register shop.yaml --launch",
	}, func(ctx context.Context, call *op.Call, in registerArguments) (*registration, error) {
		text, findings := s.lintText(ctx, call, in.Config)
		call.ConcealInExcerpts(text.HideInLine)
		if findings.Err() == nil {
			findings = append(text.Credentials(s.catalog, in.Config), findings...)
		}
		if findings.Err() != nil {
			return &registration{reported: report(findings.Errors(), op.ResultBytes)}, findings.Errors()
		}
		template, err := s.changeTemplate(ctx, call, text.Name, func(tx *store.Tx, template *store.Template) error {
			if template.Kind = cmp.Or(template.Kind, string(text.Kind)); template.Kind != string(text.Kind) {
				return fault.New(fault.InvalidArgument, "%s is a %s, so a %s cannot be a version of it", template.ID, template.Kind, text.Kind).Suggest("Give it another name.")
			}
			if err := tx.AddTemplateVersion(template, in.Config); err != nil || !in.Launch {
				return err
			}
			return apply(tx, template, release.Launching, "", "")
		})
		if err != nil {
			return nil, err
		}
		return &registration{viewOfRelease(template, template.Newest), report(findings, op.ResultBytes/2)}, nil
	})
}

// changeTemplate gives change one without versions if there is none yet.
func (s *Service) changeTemplate(ctx context.Context, call *op.Call, id string, change func(*store.Tx, *store.Template) error) (template *store.Template, _ error) {
	registry, err := s.templates(call)
	if err != nil {
		return nil, err
	}
	err = registry.Change(ctx, func(tx *store.Tx) (err error) {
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

func apply(tx *store.Tx, template *store.Template, action release.Action, version, channel string) error {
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
		if err == nil {
			_, err = sh.find(in.ID)
		}
		if err != nil {
			return nil, err
		}
		template, err := s.changeTemplate(ctx, call, in.ID, func(tx *store.Tx, template *store.Template) error {
			return apply(tx, template, in.Action, version, in.Channel)
		})
		if err != nil {
			return nil, err
		}
		return viewOfRelease(template, template.Shown()), nil
	})
}
