package spec

import (
	"cmp"
	"context"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/schedule"
	"github.com/penstock-io/penstock/internal/selection"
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
	Policy    *trust.Policy
	Params    setting.Pairs[*setting.Value]
	Selection selection.Selection
	Templated
	// Governance is the operator's policy on data, or nil. Defaults is the text of a config to merge under this one, or "".
	Governance *governance.Policy
	Defaults   string
	// Only, unless it is nil, lists the connections to which the caller is limited.
	Only []string
	// Memory returns what a connection's masks remember.
	Memory func(connection string) connector.Notes
	// Credentials is the connectors' Env's.
	Credentials connector.Notes
	// Browsing is for looking around rather than running: no setting has to pick a stream.
	Browsing bool
	// Stdin, Stdout and Log are lent to the connectors.
	Stdin       io.Reader
	Stdout, Log io.Writer
}

// Pipeline is a loaded file. Its Graph can run only if it was resolved without errors.
type Pipeline struct {
	Name, Description string
	Kind              Kind
	// Dialect names the tool that its file was written for, unless it is native. Siblings names the pipelines of a file with several.
	Dialect  string
	Siblings []string
	// Topology says that it lists its sources or its sinks.
	Topology bool
	// Stopped and Schedule matter once it is deployed.
	Stopped  bool
	Schedule *schedule.Cron
	Graph    engine.Graph
	// Rows holds its streams as a selection sees them. Choice is what that came to, and Refusal why it cannot be run.
	Rows    []*Row
	Choice  selection.Choice
	Refusal *fault.Error
	// Selected says that the caller chose the streams.
	Selected bool
	Secrets  *trust.Secrets
	DLQ      DLQ
	// Params holds those that it declares, with their values if it was resolved.
	Params []Param

	// These stand as they do in the file.
	sources, sinks []*entry
	steps          []*step
	// ends holds every source and sink that was built, each as its own settings came out.
	ends       []*End
	sourceEnds map[*engine.Reader]*End
	sinkEnds   map[*engine.Lane]*End
	passages   map[*engine.Feed]Passage

	// written is root without the defaults, and in the file's own dialect.
	root, written *setting.Value
	origins       origins
	faulty        bool
	// secretTexts holds the secret settings as they are written, and params what the file declares.
	secretTexts []string
	params      setting.Pairs[param]
}

// Explain returns a copy of an error from running the pipeline, placed in the file and free of its secrets.
func (p *Pipeline) Explain(err error) *fault.Error {
	shown := p.Secrets.RedactError(fault.From(err, fault.Internal))
	if shown.ConfigPath != "" {
		return p.origins.trace(p.root.Locate(shown))
	}
	return shown
}

type loader struct {
	Options
	ctx        context.Context
	root       *setting.Value
	now        time.Time
	secrets    *trust.Secrets
	vault      *vault.Reader
	params     map[string]binding
	paramNames []string
	// findings speak of the native form, and translated of a dialect's own text.
	findings, translated fault.List
	secretTexts          []string
	// forOperator says that the values are a connection's, which the config's author may not learn.
	forOperator bool
	scope       scope
	// authors holds the policy for each top-level key that another hand wrote.
	authors  map[string]*trust.Policy
	sinkName string
	// building is held while a connector is built for a parent row, after the load.
	building *sync.Mutex
	shared   *sync.Map
	pipeline *Pipeline
}

func newLoader(ctx context.Context, options Options) *loader {
	return &loader{Options: options, ctx: ctx, now: time.Now(), secrets: &trust.Secrets{}, vault: &vault.Reader{}, building: &sync.Mutex{}, shared: &sync.Map{}}
}

func (l *loader) resolving() bool { return l.Policy != nil }

var pipelineName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_. -]*$`) })

// Load connects to nothing but Vault. It returns every finding, in the order of the file, and never a nil Pipeline.
// Only a load without a Policy gives warnings. Of a file with several pipelines it only checks the text: see Split.
func Load(ctx context.Context, text string, options Options) (*Pipeline, fault.List) {
	return loadEach(ctx, text, options, func(*Pipeline) fault.List { return nil })
}

// loadEach returns the first pipeline, and after each one's findings those that more has for it.
func loadEach(ctx context.Context, text string, options Options, more func(*Pipeline) fault.List) (first *Pipeline, findings fault.List) {
	secrets := &trust.Secrets{}
	units := unitsOf(text, secrets)
	var names []string
	for _, u := range units {
		names = append(names, u.Name)
	}
	if len(units) > 1 && options.Policy != nil {
		several := Several(names).Suggest("Give one of them as a text of its own.")
		several.Severity = fault.SeverityError
		return &Pipeline{Secrets: secrets, faulty: true}, fault.List{several}
	}
	for _, u := range units {
		l := newLoader(ctx, options)
		l.secrets = secrets
		p := l.loadUnit(u)
		first, findings = cmp.Or(first, p), append(findings, append(l.findings, more(p)...)...)
	}
	if first.faulty = findings.Err() != nil; len(units) > 1 {
		first.Siblings, findings = names, distinct(findings)
	}
	return first, findings
}

func (l *loader) loadUnit(u unit) *Pipeline {
	p := &Pipeline{Secrets: l.secrets, Dialect: u.dialect, origins: origins{}, sourceEnds: map[*engine.Reader]*End{}, sinkEnds: map[*engine.Lane]*End{}, passages: map[*engine.Feed]Passage{}}
	l.pipeline, l.root, p.Selected = p, u.Native, !l.Selection.Empty()
	switch maps.Copy(p.origins, u.origins); {
	case l.root == nil:
	case l.root.Shape != setting.Map && l.root.Shape != setting.Null:
		l.report(fault.New(fault.ConfigParse, "a pipeline is a map with name, source and sink, not %s", l.root.Shape).
			Suggest("Give the pipeline's own text, not a file's path. scaffold_config drafts one."))
	default:
		if l.compose(); len(l.findings)+len(l.translated.Errors()) == 0 {
			if p.written = l.root; u.dialect != "" && l.authors == nil {
				p.written = u.document
			}
			l.addDefaults()
			p.root = l.root
			l.load(p)
		}
	}
	for i, finding := range l.findings {
		if p.inherits(finding) {
			finding.Message, finding.Fix = "in the default config: "+finding.Message, nil
		} else {
			l.findings[i] = p.origins.trace(finding)
		}
	}
	if l.translated = slices.Concat(u.findings, l.translated); l.resolving() {
		l.translated = l.translated.Errors()
	}
	l.findings = distinct(append(l.findings, l.translated...))
	// A missing key has no line of its own, and is often the effect of another fault.
	slices.SortStableFunc(l.findings, func(a, b *fault.Error) int {
		missing := func(e *fault.Error) int { return map[fault.Code]int{fault.FieldRequired: 1}[e.Code] }
		return cmp.Or(cmp.Compare(missing(a), missing(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	for i, finding := range l.findings {
		finding.Severity = cmp.Or(finding.Severity, fault.SeverityError)
		l.findings[i] = l.secrets.RedactError(finding)
	}
	p.secretTexts = l.secretTexts
	return p
}

func (l *loader) report(err *fault.Error) { l.findings = append(l.findings, l.root.Locate(err)) }

func (l *loader) reportUnder(path string, findings fault.List) {
	for _, finding := range findings {
		l.report(finding.Under(path))
	}
}

// distinct leaves out the repeats that come of streams sharing their settings.
func distinct(findings fault.List) fault.List {
	seen := map[[3]string]bool{}
	return slices.DeleteFunc(findings, func(finding *fault.Error) bool {
		key := [3]string{finding.ConfigPath, finding.Message, strconv.FormatInt(finding.Line, 10)}
		repeat := seen[key]
		seen[key] = true
		return repeat
	})
}

func (l *loader) load(p *Pipeline) {
	var doc document
	l.findings = setting.Decoder{}.Decode(DocumentFields(), l.root, &doc)
	if p.Name = doc.Name; p.Name != "" && !pipelineName().MatchString(p.Name) {
		l.report(fault.New(fault.FieldInvalid, "%s cannot name a pipeline", fault.Quote(p.Name)).At("name").
			Suggest("Use letters, digits, spaces and _ - ., starting with a letter or digit."))
	}
	p.Kind, p.Description, p.Topology, p.Graph.Concurrency = cmp.Or(doc.Kind, Whole), doc.Description, doc.Sources != nil || doc.Sinks != nil, doc.Concurrency
	l.checkKind(p)
	l.bindParams(doc.Params)
	p.params, p.Stopped, p.Schedule = doc.Params, doc.Status == "stopped", l.loadSchedule(doc.Schedule)
	ownSources := len(doc.Streams) > 0 && !slices.ContainsFunc(doc.Streams, func(s streamKeys) bool { return s.Source == nil })
	p.sources = l.entries("source", doc.Source, doc.Sources, SourceFields(), p.Kind.takes("source") && !ownSources)
	shared := l.steps("", doc.Transforms, l.pathOf("transforms"))
	p.sinks = l.entries("sink", doc.Sink, doc.Sinks, SinkFields(), p.Kind.takes("sink"))
	l.checkFrom(p)
	if l.checkAliases(doc.WriteAliases, p.sinks[0]); doc.Streams != nil {
		l.loadStreams(p, &doc, shared)
	} else {
		l.loadTopology(p, shared)
	}
	l.loadDLQ(p, doc.DLQ)
	l.finishLanes(p, doc.Retry)
	if l.noteDestinations(p); l.resolving() && !l.Browsing && l.Governance != nil {
		l.govern(p)
	}
	if l.resolving() && !l.Browsing && len(l.findings) == 0 {
		l.refuseLoop(p)
	}
	if l.checkEnv(); l.resolving() && !l.Browsing && p.Refusal != nil {
		l.findings = append(l.findings, p.Refusal)
	}
}

func (l *loader) finishLanes(p *Pipeline, retry engine.Retry) {
	// A lane's Part must not depend on whether a stream that is left out has faults today.
	alone := len(p.Graph.Lanes) == 1 && !slices.ContainsFunc(p.Rows, func(r *Row) bool { return r.Lane == nil })
	for _, lane := range p.Graph.Lanes {
		if lane.Name, lane.Retry, lane.HasDLQ = p.Name, retry, p.DLQ.Max > 0; alone {
			lane.Part = ""
		}
		for _, source := range p.sources {
			lane.Sources = append(lane.Sources, source.id)
		}
	}
}

// pathOf returns the pointer to a top-level key as the file spells it.
func (l *loader) pathOf(key string) string {
	for _, finding := range l.findings {
		if fix := finding.Fix; fix != nil && fix.Op == fault.FixRename && fix.Value == key && strings.Count(fix.ConfigPath, "/") == 1 && l.root.Get(key) == nil {
			return fix.ConfigPath
		}
	}
	return fault.Pointer(key)
}
