package faucet

import (
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// joinedPrefix keeps the looked-up columns apart until they get their names.
const joinedPrefix = "_joined_"

// join is the two sides of a join node.
type join struct {
	// built is nil, and probed has both edges, unless their labels are right.
	built              *node
	probed             []edge
	buildKey, probeKey *setting.Value
}

func (g *graph) joinOf(n *node) join {
	n.need("build", "probe")
	side := func(name string) (input int, key *setting.Value) {
		k := n.block(name)
		k.need("edge", "key")
		label := k.word("edge")
		if input = slices.IndexFunc(n.inputs, func(e edge) bool { return e.label == textOf(label) }); input < 0 && label != nil {
			g.invalid(label, "no edge into %s has this label", n.id).Suggest("Give one of them as: %s.", label.Text)
		}
		return input, k.topLevel("key")
	}
	build, buildKey := side("build")
	probe, probeKey := side("probe")
	if build == probe && build >= 0 {
		g.invalid(n.at, "build and probe name the same edge").Suggest("Give each its own label.")
	}
	if build+probe != 1 {
		return join{probed: n.inputs}
	}
	return join{n.inputs[build].from, n.inputs[probe : probe+1], buildKey, probeKey}
}

func (g *graph) joinSteps(n *node) []*setting.Value {
	j := g.joinOf(n)
	if j.built == nil || j.buildKey == nil || j.probeKey == nil {
		n.abandoned = true
		return nil
	}
	looked := g.lookedUp(j.built)
	joined := func(column *setting.Value) string { return "$env[" + quoted(joinedPrefix+column.Text) + "]" }
	filled := joined
	if fill := n.value("on_missing"); fill != nil {
		// Only a row without a match has NULL for the looked-up key.
		literal := g.literal(g.bind(fill, scope{}))
		filled = func(column *setting.Value) string {
			return joined(j.buildKey) + " == nil ? " + literal + " : " + joined(column)
		}
	}
	if n.choice("key_normalize", "preserve", "stringify") == "preserve" {
		g.differs(n.where("key_normalize"), `keys match by their text, so 42 also matches "42"`).Suggest("Set key_normalize: stringify, which says so.")
	}
	collision := n.choice("on_collision", "overwrite", "error", "skip")
	if collision == "skip" {
		g.unsupported(n.where("on_collision"), "on_collision cannot be skip").Suggest("Project the field under another name.")
	}
	columns, temporary := []*setting.Value{j.buildKey}, []*setting.Value{}
	copies := dialect.NewBlock(n.at)
	for _, item := range itemsOf(n.list("project")) {
		k := g.open(item)
		k.need("from")
		if from, as := k.topLevel("from"), k.word("as"); from != nil && g.spent <= maxBytes {
			columns, as = append(columns, from), cmp.Or(as, from)
			copies.Set(as.Text, dialect.Text(from, filled(from)))
			g.spent += len(copies.Get(as.Text).Text)
		}
	}
	columns = distinctTexts(columns)
	for _, column := range columns {
		temporary = append(temporary, around(joinedPrefix, column, ""))
	}
	steps := []*setting.Value{typed(n.at, "join").Set("source", looked.native).Set("on", dialect.NewBlock(j.probeKey).Set(j.probeKey.Text, j.buildKey).Value).
		SetText("mode", n.choice("mode", "inner", "left")).Set("columns", dialect.List(n.at, columns...)).SetText("prefix", joinedPrefix).
		SetText("on_duplicate", map[string]string{"first": "first", "cartesian": "all"}[n.choice("on_duplicate", "first", "cartesian")]).
		Set("allow_empty", dialect.Bool(n.at, true)).Set("max_rows", n.numberOr("max_build_records", 10_000_000)).Value}
	for _, entry := range copies.Entries {
		if collision == "error" {
			steps = append(steps, checkStep(entry.Value, "!("+quoted(entry.Key)+" in $env)", "the row already has "+entry.Key, true))
		}
	}
	if len(copies.Entries) > 0 {
		steps = append(steps, typed(n.at, "set").Set("columns", copies.Value).Value)
	}
	return append(steps, typed(n.at, "drop").Set("columns", dialect.List(n.at, temporary...)).Value)
}

// lookedUp translates a build side, which a native join reads by itself.
func (g *graph) lookedUp(built *node) source {
	if built.kind != "source" {
		g.unsupported(built.at, "the build side of a join must be a source node").Suggest("Lead the source straight into the join, and transform the joined rows.")
		g.routesTo(built, map[*node]bool{})
		for _, n := range g.nodes {
			n.abandoned = true
		}
		return source{}
	}
	built.reached = true
	looked := g.sourceOf(built, false)
	for _, step := range looked.steps {
		if textOf(step.Get("type")) == blanksType {
			g.differs(built.at, "an empty CSV cell on a join's build side is NULL, not empty text").Suggest("Follow the join with a coalesce if that matters.")
		} else {
			g.unsupported(built.at, "this source cannot be the build side of a join").Suggest("Use a file with a header, a query or an API, read in full.")
		}
	}
	return looked
}
