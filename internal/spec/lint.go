package spec

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
)

// Lint is a Load of the text alone, with warnings after its findings for what is legal but will hurt.
func Lint(ctx context.Context, text string, options Options) (*Pipeline, fault.List) {
	return loadEach(ctx, text, options, func(p *Pipeline) fault.List { return p.lint(options.Catalog) })
}

func (p *Pipeline) lint(catalog *connector.Catalog) (findings fault.List) {
	if p.root == nil {
		return nil
	}
	l := &linter{root: p.root}
	for _, step := range p.steps {
		b := stepBlock(step, catalog)
		if l.constantCondition(b, "when"); step.Type == "filter" {
			l.constantCondition(b, "where")
		}
	}
	l.secrets(p.blocks(catalog))
	l.unusedParams()
	for _, lane := range p.Graph.Lanes {
		for _, feed := range lane.Feeds {
			source, sink := p.Source(feed.Reader).asBlock(), p.Sink(lane).asBlock()
			l.repeatedAppend(source, sink)
			l.sinkIsSource(source, sink)
		}
	}
	l.warnings = distinct(l.warnings)
	slices.SortStableFunc(l.warnings, func(a, b *fault.Error) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	for _, warning := range l.warnings {
		findings = append(findings, p.Secrets.RedactError(p.origins.trace(warning)))
	}
	return findings
}

type linter struct {
	root     *setting.Value
	warnings fault.List
}

func (l *linter) warn(warning *fault.Error) {
	if value, exact := l.root.Find(warning.ConfigPath); exact && value.Inherited {
		return // it is not the author's to mend
	}
	warning.Severity = fault.SeverityWarning
	l.warnings = append(l.warnings, l.root.Locate(warning))
}

// block is a source, transform or sink as it is written. One of an unknown type has no fields.
type block struct {
	*setting.Value
	site   engine.Site
	kind   string
	fields *setting.Field
}

func stepBlock(s *step, catalog *connector.Catalog) block {
	b := block{s.block, engine.Site{Path: s.Path}, s.Type, &setting.Field{}}
	if definition, known := connector.Find(catalog.Transforms, s.Type); known {
		b.fields = definition.Settings()
	}
	return b
}

func (e *End) asBlock() block {
	return block{cmp.Or(e.block, &setting.Value{}), e.Site, e.Type, e.fields}
}

// blocks returns every one in the file. A setting that all the streams override is in it all the same.
func (p *Pipeline) blocks(catalog *connector.Catalog) (blocks []block) {
	for _, end := range p.ends {
		b := end.asBlock()
		if base, exact := p.root.Find(end.Path); exact && len(end.Moved) > 0 {
			blocks = append(blocks, block{base, engine.Site{Path: end.Path}, b.kind, b.fields})
		}
		blocks = append(blocks, b)
	}
	for _, step := range p.steps {
		blocks = append(blocks, stepBlock(step, catalog))
	}
	// A source template's stream may have settings for a sink of any type.
	for _, r := range p.Rows {
		for i := 0; i < len(catalog.Sinks) && p.Kind == SourceTemplate && r.keys.Sink != nil; i++ {
			blocks = append(blocks, block{r.keys.Sink, engine.Site{Path: r.path + "/sink"}, catalog.Sinks[i].Name, catalog.Sinks[i].Settings()})
		}
	}
	return blocks
}

// text returns a setting as it is written, or else its default.
func (b block) text(key string) string {
	if value := b.Get(key); value != nil && value.Shape != setting.Null {
		return value.Text
	}
	if field := b.fields.Member(key); field != nil {
		return field.Default
	}
	return ""
}

// varies reports whether a param or the date picks what a run reads or writes.
func (b block) varies() (varies bool) {
	for _, entry := range b.Entries {
		if field := b.fields.Member(entry.Key); field != nil && !field.Secret && (field.Role != "" || field.Name == "path" || strings.HasPrefix(field.Name, "table")) {
			varies = varies || paramsIn(entry.Value) != nil || argumentsOf("now.", entry.Value) != nil
		}
	}
	return varies
}

// params returns the declared params.
func (l *linter) params() []setting.Entry {
	if declared := l.root.Get("params"); declared != nil {
		return declared.Entries
	}
	return nil
}

func (l *linter) unusedParams() {
	_, rest := l.root.Split("params", "description")
	used := map[string]bool{}
	for _, directive := range directivesIn(rest) {
		used[directive] = true
	}
	for _, param := range l.params() {
		if !used["param."+param.Key] {
			l.warn(param.Mark(fault.New(fault.LintParam, "the param %s is never used, so its value changes nothing", fault.Quote(param.Key)).At("params", param.Key).
				Suggest("Use it as ${param.%s}, or remove it.", param.Key).WithFix(fault.FixRemove, "")))
		}
	}
}

// repeatedAppend leaves the default mode alone, which refuses a table that has rows.
func (l *linter) repeatedAppend(source, sink block) {
	write, read := sink.fields.Member("write"), cmp.Or(source.text("read"), "full")
	if write == nil || sink.text("write") != string(connector.Append) || source.kind == "" || read != "full" ||
		source.text("path") == "-" || sink.text("path") == "-" || source.varies() || sink.varies() {
		return
	}
	mode, advice := connector.Overwrite, "Set write to overwrite, which replaces all that the target holds"
	if slices.Contains(write.Choices, string(connector.Upsert)) {
		if advice += ", or to upsert with a key"; sink.Get("key") != nil {
			mode = connector.Upsert
		}
	}
	l.warn(sink.site.Place(fault.New(fault.LintAppend, "each run reads every row and appends it, so a second run doubles the rows").At("write").
		Suggest("%s. Keep append only if the source has nothing but new rows each time.", advice).WithFix(fault.FixSet, string(mode))))
}

// sinkIsSource knows only what the text shows: the same address and table, spelt the same.
func (l *linter) sinkIsSource(source, sink block) {
	write, place := connector.WriteMode(sink.text("write")), "path"
	differs := func(key string) bool { return source.text(key) != sink.text(key) }
	if (write != connector.Overwrite && write != connector.Append) || differs("type") || differs(connectionKey) || slices.ContainsFunc([]string{"url", "endpoint", "bucket", "prefix", "path"}, differs) || sink.text("path") == "-" {
		return
	}
	if sink.fields.Member("table") != nil {
		if place = "table"; source.Get("query") != nil || (differs("table") && sink.text("table") != "${stream}") {
			return
		}
	}
	if sink.text(place) != "" {
		l.warn(sink.site.Place(fault.New(fault.LintLoop, "the sink would %s the very %s that the source reads", map[connector.WriteMode]string{connector.Overwrite: "replace", connector.Append: "append to"}[write],
			map[string]string{"path": "file", "table": "table"}[place]).At(place).Suggest("Give the sink another %s, unless the original is not needed.", place)))
	}
}
