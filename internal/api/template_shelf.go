package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/release"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// templates returns the store that holds them.
func (s *Service) templates(call *op.Call) (*store.Store, error) {
	if s.templateStore != nil {
		return s.templateStore, nil
	}
	_, records, err := s.runs(call)
	return records, err
}

type templateArgument struct {
	ID string `json:"id" required:"true" doc:"The template's name."`
}

type versionArguments struct {
	templateArgument
	Version *setting.Value `json:"version" doc:"A number or a channel; stable by default."`
}

type sinkArguments struct {
	Sink        string         `json:"sink" doc:"For a source template: a sink template's id."`
	SinkVersion *setting.Value `json:"sink_version" doc:"Its version."`
}

// edition is one version of a template.
type edition struct {
	*store.Template
	*store.TemplateVersion
}

func (e *edition) String() string { return fmt.Sprintf("%s version %d", e.ID, e.Number) }

// shelf is the registry as one call sees it.
type shelf struct {
	store *store.Store
	all   []*store.Template
	// browsing lets the newest version stand in for a stable one that there is not.
	browsing bool
}

func (s *Service) shelf(ctx context.Context, call *op.Call, browsing bool) (_ *shelf, err error) {
	sh := &shelf{browsing: browsing}
	if sh.store, err = s.templates(call); err == nil {
		sh.all, err = sh.store.Templates(ctx)
	}
	return sh, err
}

// ids lists those of the templates of these kinds, or of all.
func (sh *shelf) ids(kinds ...spec.Kind) (ids []string) {
	for _, template := range sh.all {
		if kinds == nil || slices.Contains(kinds, spec.Kind(template.Kind)) {
			ids = append(ids, template.ID)
		}
	}
	return ids
}

func (sh *shelf) choices(id string, kinds ...spec.Kind) string {
	if len(sh.ids(kinds...)) == 0 {
		return "None that would do is registered. Add one with register_template."
	}
	return fault.Choose(id, sh.ids(kinds...))
}

func (sh *shelf) find(id string, kinds ...spec.Kind) (*store.Template, error) {
	i := slices.IndexFunc(sh.all, func(template *store.Template) bool { return template.ID == id })
	if i < 0 {
		return nil, fault.New(fault.NotFound, "there is no template %s", fault.Quote(id)).Suggest("%s", sh.choices(id, kinds...))
	} else if !slices.Contains(sh.ids(kinds...), id) {
		return nil, fault.New(fault.InvalidArgument, "%s is a %s, and a %s is needed here", id, sh.all[i].Kind, strings.ReplaceAll(strings.Trim(fmt.Sprint(kinds), "[]"), " ", " or ")).Suggest("%s", sh.choices("", kinds...))
	}
	return sh.all[i], nil
}

// versionText takes nil for none.
func versionText(version *setting.Value) (string, error) {
	if version = cmp.Or(version, &setting.Value{}); version.Shape == setting.List || version.Shape == setting.Map {
		return "", fault.New(fault.InvalidArgument, "a version is a number or a channel, not %s", version.Shape)
	} else if version.Shape == setting.Null {
		return "", nil
	}
	return version.Text, nil
}

func (sh *shelf) edition(ctx context.Context, id string, version *setting.Value, kinds ...spec.Kind) (*edition, error) {
	template, err := sh.find(id, kinds...)
	if err != nil {
		return nil, err
	}
	name, err := versionText(version)
	if err != nil {
		return nil, err
	} else if name == "" && sh.browsing {
		name = strconv.Itoa(template.Shown())
	}
	number, refusal := template.Resolve(name)
	if refusal != nil {
		return nil, ofTemplate(id, refusal)
	}
	stored, err := sh.store.TemplateVersion(ctx, id, number)
	return &edition{template, stored}, err
}

func ofTemplate(id string, err *fault.Error) error {
	err.Message = id + ": " + err.Message
	return err
}

// assembly is the templates that make one pipeline. Sink and overlay may be nil.
type assembly struct{ main, sink, overlay *edition }

func (sh *shelf) assemble(ctx context.Context, main versionArguments, sink sinkArguments) (a assembly, err error) {
	if a.main, err = sh.edition(ctx, main.ID, main.Version, spec.Whole, spec.SourceTemplate); err != nil {
		return a, err
	}
	switch halved := spec.Kind(a.main.Kind) == spec.SourceTemplate; {
	case sink.Sink == "" && halved && !sh.browsing:
		err = fault.New(fault.InvalidArgument, "%s is a source template, and runs only with a sink", main.ID).Suggest("Give sink. %s", sh.choices("", spec.SinkTemplate))
	case sink.Sink == "" && sink.SinkVersion != nil:
		err = fault.New(fault.InvalidArgument, "sink_version needs sink")
	case sink.Sink != "" && !halved:
		err = fault.New(fault.InvalidArgument, "%s is a whole pipeline, with a sink of its own", main.ID).Suggest("Leave sink out.")
	case sink.Sink != "":
		a.sink, err = sh.edition(ctx, sink.Sink, sink.SinkVersion, spec.SinkTemplate)
	}
	return a, err
}

func (a assembly) editions() []*edition {
	return slices.DeleteFunc([]*edition{a.main, a.sink, a.overlay}, func(e *edition) bool { return e == nil })
}

// arguments has each body's own trust, whoever calls.
func (a assembly) arguments(call *op.Call, defaults string) resolvedArguments {
	instance := &store.Instance{Remote: call.Remote, Tenant: call.Tenant}
	var names []string
	for _, e := range a.editions() {
		names = append(names, e.String())
	}
	if instance.Versions = strings.Join(names, ", "); a.sink != nil {
		instance.Sink, instance.SinkScreened = a.sink.Config, a.sink.Screened
	}
	if a.overlay != nil {
		instance.Overlay, instance.OverlayScreened = a.overlay.Config, a.overlay.Screened
	}
	return recalled(&store.Definition{Config: a.main.Config, Trusted: !a.main.Screened, Remote: a.main.Screened, Template: instance, Defaults: defaults})
}

func (a assembly) deprecations() (warnings fault.List) {
	for _, e := range a.editions() {
		if e.StatusOf(e.Number) == release.Deprecated {
			warning := fault.New(fault.TemplateDeprecated, "%s is deprecated", e)
			warning.Severity, warnings = fault.SeverityWarning, append(warnings, warning)
		}
	}
	return warnings
}
