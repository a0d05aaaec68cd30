package spec

import (
	"cmp"
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/schedule"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/internal/vault"
)

// Options says how far to load a file, and with what.
type Options struct {
	Catalog   *connector.Catalog
	Workspace string
	// Operator is nil if the workspace has no usable settings.
	Operator *Operator
	// Policy gives directives their values and screens the settings. Without one only the text is checked.
	Policy *trust.Policy
	Params setting.Pairs[*setting.Value]
	// Memory returns what a connection's masks remember.
	Memory func(connection string) connector.Notes
	// Browsing is for looking around rather than running: no setting has to pick a stream.
	Browsing bool
	// Stdin, Stdout and Log are lent to the connectors.
	Stdin       io.Reader
	Stdout, Log io.Writer
}

// Pipeline is a loaded file. Its Plan can run only if it was resolved without errors.
type Pipeline struct {
	Name string
	// Stopped and Schedule matter once it is deployed.
	Stopped      bool
	Schedule     *schedule.Cron
	Source, Sink End
	Plan         engine.Plan
	Secrets      *trust.Secrets
	// Stages describes the Plan's Steps, and View its source's connection, to dead letters.
	DLQ    DLQ
	Stages []Stage
	View   View

	root   *setting.Value
	faulty bool
	// secretTexts holds the secret settings as they are written, and params what the file declares.
	secretTexts []string
	params      setting.Pairs[param]
}

// Explain returns a copy of an error from running the pipeline, placed in the file and free of its secrets.
func (p *Pipeline) Explain(err error) *fault.Error {
	shown := p.Secrets.RedactError(fault.From(err, fault.Internal))
	if shown.ConfigPath != "" {
		return p.root.Locate(shown)
	}
	return shown
}

type loader struct {
	Options
	ctx         context.Context
	root        *setting.Value
	now         time.Time
	secrets     *trust.Secrets
	vault       *vault.Reader
	params      map[string]binding
	paramNames  []string
	findings    fault.List
	secretTexts []string
	// forOperator says that the values are a connection's, which the config's author may not learn.
	forOperator bool
}

func newLoader(ctx context.Context, options Options) *loader {
	return &loader{Options: options, ctx: ctx, now: time.Now(), secrets: &trust.Secrets{}, vault: &vault.Reader{}}
}

func (l *loader) resolving() bool { return l.Policy != nil }

var pipelineName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_. -]*$`) })

// Load connects to nothing but Vault. It returns every finding, in the order of the file, and never a nil Pipeline.
// Only a load without a Policy gives warnings.
func Load(ctx context.Context, text string, options Options) (*Pipeline, fault.List) {
	l := newLoader(ctx, options)
	p := &Pipeline{Secrets: l.secrets}
	var err *fault.Error
	switch l.root, err = parseHiding(text, l.secrets); {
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
	for i, finding := range l.findings {
		finding.Severity = cmp.Or(finding.Severity, fault.SeverityError)
		l.findings[i] = l.secrets.RedactError(finding)
	}
	p.faulty, p.secretTexts = l.findings.Err() != nil, l.secretTexts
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
	p.params, p.Stopped, p.Schedule = doc.Params, doc.Status == "stopped", l.loadSchedule(doc.Schedule)
	if doc.Source != nil {
		p.Source, p.Plan.Source, p.Plan.SourceVeil = buildEnd(l, "source", l.Catalog.Sources, doc.Source, trust.Read)
	}
	ids := map[string]bool{}
	for i, value := range doc.Transforms {
		step := l.step(value, l.pathOf("transforms")+"/"+strconv.Itoa(i))
		if step.ID != "" && ids[step.ID] {
			l.report(fault.New(fault.FieldInvalid, "two transforms have the id %s", fault.Quote(step.ID)).At("id").Under(step.Path).Suggest("Give each its own."))
		}
		ids[step.ID], p.Plan.Steps = true, append(p.Plan.Steps, step)
		p.Stages = append(p.Stages, stageOf(step.Type, step.ID, value))
	}
	if doc.Sink != nil {
		p.Sink, p.Plan.Sink, p.Plan.SinkVeil = buildEnd(l, "sink", l.Catalog.Sinks, doc.Sink, trust.Write)
	}
	l.loadDLQ(p, doc.DLQ)
	p.View = l.Operator.Connection(p.Source.Connection).View()
	p.Plan.Name, p.Plan.SinkType, p.Plan.Retry = p.Name, p.Sink.Type, doc.Retry
	if p.Plan.Source != nil && p.Plan.Sink != nil {
		l.matchModes(p)
	}
	if l.resolving() && !l.Browsing && len(l.findings) == 0 {
		l.refuseLoop(p)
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
	step.Type, step.Transform = build(l, "transform", l.Catalog.Transforms, value, path, StepFields().Fields)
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
