package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/internal/trust"
)

// Options says how far to load a file, and with what.
type Options struct {
	Catalog *connector.Catalog
	Env     *connector.Env
	// Resolve gives directives their values and screens the settings. Without it only the text is checked.
	Resolve bool
	Params  setting.Pairs[*setting.Value]
}

// Pipeline is a loaded file. Its Plan can run only if it was resolved without findings.
type Pipeline struct {
	Name                 string
	SourceType, SinkType string
	Plan                 engine.Plan
	Secrets              *trust.Secrets

	root *setting.Value
}

// Explain returns a copy of an error from running the pipeline, placed in the file and free of its secrets.
func (p *Pipeline) Explain(err error) *fault.Error {
	shown := *fault.From(err, fault.Internal)
	for _, text := range []*string{&shown.Message, &shown.Suggestion, &shown.File, &shown.Stream} {
		*text = p.Secrets.Redact(*text)
	}
	if shown.ConfigPath != "" {
		return p.root.Locate(&shown)
	}
	return &shown
}

type loader struct {
	Options
	root       *setting.Value
	now        time.Time
	secrets    *trust.Secrets
	params     map[string]binding
	paramNames []string
	findings   fault.List
}

var pipelineName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_. -]*$`) })

// Load does no I/O but for ${file:}. It returns every finding, in the order of the file, and never a nil Pipeline.
func Load(text string, options Options) (*Pipeline, fault.List) {
	l := &loader{Options: options, now: time.Now(), secrets: &trust.Secrets{}}
	p := &Pipeline{Secrets: l.secrets}
	var err *fault.Error
	switch l.root, err = Parse(text); {
	case err != nil:
		l.findings = fault.List{err}
	case l.root.Shape != setting.Map && l.root.Shape != setting.Null:
		l.report(fault.New(fault.ConfigParse, "a pipeline is a map with name, source and sink, not %s", l.root.Shape).
			Suggest("Give the pipeline's own text, not a file's path. scaffold_config drafts one."))
	default:
		p.root = l.root
		l.load(p)
	}
	// A missing key has no line of its own, and is often the effect of another fault.
	slices.SortStableFunc(l.findings, func(a, b *fault.Error) int {
		missing := func(e *fault.Error) int { return map[fault.Code]int{fault.FieldRequired: 1}[e.Code] }
		return cmp.Or(cmp.Compare(missing(a), missing(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	for _, finding := range l.findings {
		finding.Severity = fault.SeverityError
		finding.Message, finding.Suggestion = l.secrets.Redact(finding.Message), l.secrets.Redact(finding.Suggestion)
	}
	return p, l.findings
}

func (l *loader) report(err *fault.Error) { l.findings = append(l.findings, l.root.Locate(err)) }

func (l *loader) reportUnder(path string, findings fault.List) {
	for _, finding := range findings {
		l.report(finding.Under(path))
	}
}

func (l *loader) load(p *Pipeline) {
	var doc document
	l.findings = setting.Decoder{}.Decode(DocumentFields(), l.root, &doc)
	if p.Name = doc.Name; p.Name != "" && !pipelineName().MatchString(p.Name) {
		l.report(fault.New(fault.FieldInvalid, "%s cannot name a pipeline", fault.Quote(p.Name)).At("name").
			Suggest("Use letters, digits, spaces and _ - ., starting with a letter or digit."))
	}
	l.bindParams(doc.Params)
	if doc.Source != nil {
		p.SourceType, p.Plan.Source = build(l, "source", l.Catalog.Sources, doc.Source, l.pathOf("source"), nil)
	}
	ids := map[string]bool{}
	for i, value := range doc.Transforms {
		step := l.step(value, l.pathOf("transforms")+"/"+strconv.Itoa(i))
		if step.ID != "" && ids[step.ID] {
			l.report(fault.New(fault.FieldInvalid, "two transforms have the id %s", fault.Quote(step.ID)).At("id").Under(step.Path).Suggest("Give each its own."))
		}
		ids[step.ID], p.Plan.Steps = true, append(p.Plan.Steps, step)
	}
	if doc.Sink != nil {
		p.SinkType, p.Plan.Sink = build(l, "sink", l.Catalog.Sinks, doc.Sink, l.pathOf("sink"), nil)
	}
}

// pathOf returns the pointer to a top-level key as the file spells it.
func (l *loader) pathOf(key string) string {
	for _, finding := range l.findings {
		if fix := finding.Fix; fix != nil && fix.Op == fault.FixRename && fix.Value == key && l.root.Get(key) == nil {
			return fix.ConfigPath
		}
	}
	return fault.Pointer(key)
}

func (l *loader) step(value *setting.Value, path string) engine.Step {
	var keys stepKeys
	step := engine.Step{Path: path}
	step.Type, step.Transform = build(l, "transform", l.Catalog.Transforms, value, path, StepFields().Names())
	common, _ := value.Split(StepFields().Names()...)
	l.reportUnder(path, setting.Decoder{}.Decode(StepFields(), common, &keys))
	if step.ID, step.Workers = keys.ID, keys.Workers; !keys.When.Empty() {
		var findings fault.List
		var err error
		step.Transform, err = transform.When(keys.When, step.Transform)
		findings.Add(err, fault.FieldInvalid)
		l.reportUnder(path+"/when", findings)
	}
	return step
}

// build makes the connector or transform that value describes. It leaves the shared keys to its caller.
func build[T any](l *loader, kind string, definitions []connector.Definition[T], value *setting.Value, path string, shared []string) (name string, built T) {
	if value.Shape != setting.Map {
		l.report(fault.New(fault.FieldInvalid, "a %s is a map with a type, not %s", kind, value.Shape).Under(path).
			Suggest("Write {type: NAME} with its settings. %s", fault.Choose(value.Text, connector.Names(definitions))))
		return "", built
	}
	l.expand(value, path)
	name, typeKey := l.typeOf(kind, connector.Names(definitions), value, path)
	definition, known := connector.Find(definitions, name)
	if !known {
		return "", built
	}
	_, settings := value.Split(append(slices.Clip(shared), typeKey)...)
	built, findings := definition.Build(setting.Decoder{Beside: shared, Visit: l.screen}, settings, l.Env)
	l.reportUnder(path, findings)
	return name, built
}

// typeOf returns the type that is surely meant, even if it or its key is misspelt, so that its settings get checked too.
func (l *loader) typeOf(kind string, names []string, value *setting.Value, path string) (name, key string) {
	key = "type"
	for _, entry := range value.Entries {
		if value.Get(key) == nil && (fault.Nearest(entry.Key, []string{key}) != "" || entry.Key == "plugin") {
			key = entry.Key
			l.report(entry.Mark(fault.New(fault.FieldUnknown, "unknown key %s", fault.Quote(key)).
				Suggest(`Did you mean "type"?`).At(key).WithFix(fault.FixRename, "type").Under(path)))
		}
	}
	given := value.Get(key)
	if given == nil || given.Shape == setting.Null {
		l.report(fault.New(fault.FieldRequired, "the %s has no type", kind).At("type").Under(path).Suggest("Add type. %s", fault.Choose("", names)))
		return "", key
	}
	if slices.Contains(names, given.Text) {
		return given.Text, key
	}
	err := fault.New(fault.FieldInvalid, "there is no %s of type %s", kind, fault.Quote(given.Text)).At(key).Suggest("%s", fault.Choose(given.Text, names))
	if name = fault.Nearest(given.Text, names); name != "" {
		err.WithFix(fault.FixSet, name)
	}
	l.report(err.Under(path))
	return name, key
}

// screen sees every setting's value before its connector does.
func (l *loader) screen(field *setting.Field, text string) *fault.Error {
	if field.Secret && l.Resolve {
		l.secrets.Add(text)
	}
	if field.Role == setting.RolePath && l.Resolve && !l.Env.Trusted {
		return connector.RefusePath()
	}
	return nil
}
