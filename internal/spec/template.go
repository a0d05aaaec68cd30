package spec

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// Kind is what a file is as a template.
type Kind string

// The kinds.
const (
	Whole          Kind = "pipeline"
	SourceTemplate Kind = "source-template"
	SinkTemplate   Kind = "sink-template"
	Overlay        Kind = "deployment"
)

// Choices lists them.
func (Kind) Choices() []string {
	return []string{string(Whole), string(SourceTemplate), string(SinkTemplate), string(Overlay)}
}

// commonKeys are those that a file of any kind may have, and kindKeys the others.
var (
	commonKeys = []string{"name", "kind", "description", "params"}
	kindKeys   = map[Kind][]string{
		SourceTemplate: {"source", "transforms", "streams", "concurrency"},
		SinkTemplate:   {"sink", "write_aliases"},
		Overlay:        {"dlq", "schedule", "retry", "concurrency", "status"},
	}
)

func (k Kind) takes(key string) bool {
	return k == Whole || slices.Contains(commonKeys, key) || slices.Contains(kindKeys[k], key)
}

func (k Kind) refuseOthers(root *setting.Value) (findings fault.List) {
	for _, entry := range root.Entries {
		if !k.takes(entry.Key) && DocumentFields().Member(entry.Key) != nil {
			findings = append(findings, entry.Mark(fault.New(fault.FieldInvalid, "a %s cannot have %s", k, entry.Key).At(entry.Key).
				Suggest("Beside name, description and params it takes %s.", strings.Join(kindKeys[k], ", "))))
		}
	}
	return findings
}

// Templated is what a run of a template adds to its text.
type Templated struct {
	// FromRegistry says that the text is a template's, so that whoever supplies its values did not write it.
	// RemoteCaller says that they came over the network.
	FromRegistry, RemoteCaller bool
	// Sink and Overlay may be nil.
	Sink, Overlay *Layer
	// Env holds the values that stand in for variables.
	Env setting.Pairs[string]
	// Tenant is the one that it runs for, or "".
	Tenant string
}

// Layer is a template that is laid over another. Its Policy is nil if only the text is checked.
type Layer struct {
	Text   string
	Policy *trust.Policy
}

// JoinNames returns the name under which a source template runs with a sink template. Each pairing so has its own
// positions and slot, and no file can have that name.
func JoinNames(source, sink string) string { return source + "+" + sink }

// compose lays the sink template and the overlay over the root.
func (l *loader) compose() {
	if l.Sink == nil && l.Overlay == nil {
		return
	}
	l.root, l.authors = l.root.Clone(), map[string]*trust.Policy{"": l.Policy}
	if l.Sink != nil {
		_, l.root = l.root.Split("kind")
		if name := l.lay(l.Sink, SinkTemplate).Get("name"); name != nil {
			l.sinkName = name.Text
		}
	}
	if l.Overlay != nil {
		l.lay(l.Overlay, Overlay)
	}
}

func (l *loader) lay(layer *Layer, kind Kind) *setting.Value {
	units := unitsOf(layer.Text, l.secrets)
	root := units[0].Native
	if l.translated = append(l.translated, units[0].findings...); root == nil {
		return nil
	}
	if root.Shape != setting.Map || (root.Get("kind") != nil && root.Get("kind").Text != string(kind)) {
		l.findings = append(l.findings, fault.New(fault.InvalidArgument, "what was given as a %s is none", kind).Suggest("It is a map with %s.", strings.Join(kindKeys[kind], ", ")))
		return nil
	}
	l.findings = append(l.findings, kind.refuseOthers(root)...)
	_, own := root.Split(commonKeys...)
	for _, entry := range own.Entries {
		_, l.root = l.root.Split(entry.Key)
		l.root.Entries, l.authors[entry.Key] = append(l.root.Entries, entry), layer.Policy
		l.pipeline.origins.replace(entry.Key, units[0].origins)
	}
	if params := root.Get("params"); params != nil && params.Shape != setting.Null {
		for _, param := range params.Entries {
			if earlier := l.root.Get("params").Get(param.Key); earlier != nil && !sameSettings(undescribed(earlier), undescribed(param.Value)) {
				l.findings = append(l.findings, param.Mark(fault.New(fault.FieldInvalid, "the %s declares the param %s too, and not in the same way", kind, fault.Quote(param.Key)).
					At("params", param.Key).Suggest("Declare it alike in both, or rename one.")))
			}
		}
		l.root = overlaid(l.root, &setting.Value{Shape: setting.Map, Entries: []setting.Entry{{Key: "params", Value: params}}})
	}
	return root
}

func undescribed(param *setting.Value) *setting.Value {
	_, rest := param.Split("description")
	if kind := rest.Get("type"); kind != nil && kind.Text == "string" {
		_, rest = rest.Split("type")
	}
	return rest
}

func (l *loader) checkKind(p *Pipeline) {
	if l.sinkName != "" {
		p.Name = JoinNames(p.Name, l.sinkName)
	}
	p.Name = ForTenant(p.Name, l.Tenant)
	if l.findings = append(l.findings, p.Kind.refuseOthers(l.root)...); p.Kind != Whole && l.resolving() && !l.Browsing {
		l.report(fault.New(fault.InvalidArgument, "a %s is only a part of a pipeline", p.Kind).At("kind").
			Suggest("Register it with register_template. run_template runs a source template with a sink template, and perhaps an overlay."))
	}
}

func (l *loader) authorOf(key string) *trust.Policy {
	if policy, other := l.authors[key]; other {
		return policy
	} else if l.authors != nil {
		return l.authors[""]
	}
	return l.Policy
}

// as screens by the trust of whoever wrote a top-level key, until its result is called.
func (l *loader) as(key string) (restore func()) {
	was := l.Policy
	l.Policy = l.authorOf(key)
	return func() { l.Policy = was }
}

// weaker is the policy for settings that two authors have a part in.
func weaker(a, b *trust.Policy) *trust.Policy {
	if a == nil || b == nil || (!a.Trusted && (a.Remote || !b.Remote)) {
		return a
	}
	return b
}

// checkEnv refuses a value for a variable that the template does not read, which could only be a slip or a probe.
func (l *loader) checkEnv() {
	if len(l.Env) == 0 {
		return
	}
	var read []string
	_, settings := l.root.Split(commonKeys...)
	for _, directive := range directivesIn(settings) {
		if kind, name, _ := strings.Cut(directive, ":"); (kind == "env" || kind == "secret") && !slices.Contains(read, name) {
			read = append(read, name)
		}
	}
	for _, variable := range l.Env {
		if l.secrets.AddReadable(variable.Value); !slices.Contains(read, variable.Key) {
			advice := fault.Choose(variable.Key, read)
			if read == nil {
				advice = "It reads none."
			}
			l.findings = append(l.findings, fault.New(fault.InvalidArgument, "env has %s, which the template does not read", fault.Quote(variable.Key)).Suggest("%s", advice))
		} else if strings.Contains(variable.Value, "${") {
			l.findings = append(l.findings, notLiteral("the variable "+variable.Key))
		}
	}
}

func notLiteral(what string) *fault.Error {
	return fault.New(fault.InvalidArgument, "the value of %s has ${ in it", what).Suggest("Give the text itself. Directives belong in the template.")
}
