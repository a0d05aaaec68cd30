package spec

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

// step is a transform as it is written, and as it was built.
type step struct {
	engine.Step
	// owner is the ID of its source or sink, or its stream's name. It is "" for the pipeline's own.
	owner string
	block *setting.Value
	// looksIn is a join's source.
	looksIn *End
}

func (l *loader) steps(owner string, blocks []*setting.Value, path string) (steps []*step) {
	for i, block := range blocks {
		s := l.step(block, path+"/"+strconv.Itoa(i))
		if usesParent(block) && l.scope.parent != nil {
			again := l.later()
			s.For = func(values []record.ParentValue) (built connector.Transform, _ error) {
				err := again(values, func(l *loader) { built = l.transform(block.Clone(), s) })
				return built, err
			}
		}
		s.owner, steps = owner, append(steps, s)
	}
	l.pipeline.steps = append(l.pipeline.steps, steps...)
	return steps
}

func (l *loader) step(block *setting.Value, path string) *step {
	s := &step{Step: engine.Step{Path: path}, block: block}
	s.Transform = l.transform(block, s)
	if s.Lookup == nil || block.Get("source") == nil {
		return s
	}
	if usesParent(block) {
		l.report(fault.New(fault.FieldInvalid, "a join reads its source once, so it cannot use ${parent.…}").Under(path).Suggest("Put the parent's value in a column with set, and join on that."))
	}
	s.looksIn, s.Lookup.Reader = l.reader(block.Get("source").Clone(), engine.Site{Path: path + "/source"}, "")
	return s
}

// transform fills in the step's own keys the first time.
func (l *loader) transform(block *setting.Value, s *step) connector.Transform {
	var keys stepKeys
	kind, built := build(l, "transform", l.Catalog.Transforms, block, s.Path, l.env(), StepFields().Fields)
	common, _ := block.Split(StepFields().Names()...)
	l.reportUnder(s.Path, setting.Decoder{}.Decode(StepFields(), common, &keys))
	if s.For == nil {
		s.Type, s.ID, s.Workers, s.Naming = kind, keys.ID, keys.Workers, namingOf(kind, block)
		if looker, looks := built.(connector.Looker); looks {
			s.Lookup = &engine.Lookup{Into: looker, Prefix: textOf(cmp.Or(block.Get("prefix"), &setting.Value{}))}
		}
		if kind == "mask" && keys.When.Empty() {
			s.Masks = "redact"
			if method := block.Get("method"); method != nil && method.Shape != setting.Null {
				s.Masks = textOf(method)
			}
		}
	}
	if keys.When.Empty() {
		return built
	}
	var findings fault.List
	built, err := transform.When(keys.When, built)
	findings.Add(err, fault.FieldInvalid)
	l.reportUnder(s.Path+"/when", findings)
	return built
}

func namingOf(kind string, block *setting.Value) string {
	switch kind {
	case "filter", "check", "skip", "mask", "digest", "blanks":
		return ""
	case "set":
		var names []string
		for _, entry := range cmp.Or(block.Get("columns"), &setting.Value{}).Entries {
			names = append(names, entry.Key)
		}
		return digestOf(names)
	}
	return stageOf(kind, "", block).Hash
}

// feed joins a reader and the steps that its rows pass.
func (l *loader) feed(reader *engine.Reader, steps ...[]*step) *engine.Feed {
	feed, ids := &engine.Feed{Reader: reader}, map[string]bool{}
	passage := Passage{View: l.Operator.Connection(l.pipeline.sourceEnds[reader].Connection).View()}
	for _, s := range slices.Concat(steps...) {
		if s.ID != "" && ids[s.ID] {
			l.report(fault.New(fault.FieldInvalid, "two transforms have the id %s", fault.Quote(s.ID)).At("id").Under(s.Path).Suggest("Give each its own."))
		}
		// Whoever may read the one source need not be let into the other.
		if s.looksIn != nil && s.looksIn.Connection != passage.View.Connection {
			passage.View.Scope += "+" + s.looksIn.Connection
		}
		ids[s.ID], feed.Steps, passage.Stages = true, append(feed.Steps, s.Step), append(passage.Stages, stageOf(s.Type, s.ID, s.block))
	}
	l.pipeline.passages[feed] = passage
	return feed
}
