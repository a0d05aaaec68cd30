package faucet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

type node struct {
	*keys
	id, kind string
	inputs   []edge
	outputs  int
	// reached says that some sink gets its rows.
	reached bool
}

type edge struct {
	from  *node
	label string
}

// route is one way from a source to a sink. Its nodes are split at the first tee or merge, before which no other route differs.
type route struct {
	source      *node
	own, shared []*node
	forked      bool
}

type graph struct {
	*translator
	*pipeline
	nodes []*node
	// read holds the sources that sinks have reached so far, and entries their native form.
	read    map[*node]source
	entries []*setting.Value
}

// topology fits a graph into sources and sinks that each have a list of transforms.
func (t *translator) topology(p *pipeline, k *keys, native dialect.Block) {
	k.refuse("Put them into a node of the kind transform.", "transforms")
	g := &graph{translator: t, pipeline: p, read: map[*node]source{}}
	if !g.connect(k) {
		for _, n := range g.nodes {
			n.abandoned = true
		}
		return
	}
	var sinks []*setting.Value
	for _, n := range g.nodes {
		if n.kind == "sink" && t.spent <= maxBytes {
			sinks = append(sinks, g.sinkEntry(n))
		}
	}
	for _, n := range g.nodes {
		if n.abandoned = n.abandoned || !n.reached; !n.reached {
			t.invalid(n.at, "no sink gets the rows of %s", n.id).Suggest("Lead its edges to a sink, without a cycle.")
		}
	}
	native.Set("sources", listOf(k.where("nodes"), g.entries)).Set("sinks", listOf(k.where("nodes"), sinks))
}

// connect reports whether each node has the edges that its kind needs.
func (g *graph) connect(pipeline *keys) (sound bool) {
	byID, before := map[string]*node{}, len(g.findings)
	for _, entry := range pipeline.value("nodes").Entries {
		n := &node{keys: g.open(entry.Value), id: entry.Key}
		if n.kind = n.pick("kind", "source", "transform", "tee", "merge", "join", "sink"); n.value("kind") == nil {
			g.report(n.at, fault.New(fault.FieldRequired, "kind is required").At("kind").Suggest("Add source, transform, tee, merge, join or sink."))
		}
		byID[n.id], g.nodes = n, append(g.nodes, n)
	}
	for _, item := range itemsOf(pipeline.list("edges")) {
		k := g.open(item)
		k.need("from", "to")
		find := func(key string) *node {
			id := k.word(key)
			if id != nil && byID[id.Text] == nil {
				g.invalid(id, "there is no node %s", fault.Quote(id.Text)).Suggest("%s", fault.Choose(id.Text, slices.Sorted(maps.Keys(byID))))
			}
			return byID[textOf(id)]
		}
		if from, to, label := find("from"), find("to"), k.word("as"); from != nil && to != nil {
			from.outputs, to.inputs = from.outputs+1, append(to.inputs, edge{from, textOf(label)})
		}
	}
	if len(g.findings) > before {
		return false
	}
	const some = -1
	degrees := map[string][2]int{"source": {0, 1}, "transform": {1, 1}, "tee": {1, some}, "merge": {some, 1}, "join": {2, 1}, "sink": {1, 0}}
	fits := func(count, wanted int) bool { return count == wanted || (wanted == some && count > 0) }
	for _, n := range g.nodes {
		if wanted := degrees[n.kind]; !fits(len(n.inputs), wanted[0]) || !fits(n.outputs, wanted[1]) || (n.kind == "tee" && n.count("fanout", n.outputs) != n.outputs) {
			g.invalid(n.at, "the %s %s cannot have %d edges in and %d out", n.kind, n.id, len(n.inputs), n.outputs).Suggest("Mend the edges. Only a tee has several out, and a merge or join several in.")
		}
	}
	return len(g.findings) == before
}

// routesTo visits each node once for a sink, so it ends in a cycle too.
func (g *graph) routesTo(n *node, seen map[*node]bool) (routes []route) {
	if seen[n] {
		g.unsupported(n.at, "a sink gets the rows of %s more than once", n.id).Suggest("Give each way a source node of its own.")
		return nil
	}
	seen[n], n.reached = true, true
	inputs := n.inputs
	switch n.kind {
	case "source":
		return []route{{source: n}}
	case "tee":
		n.tuning("channel_capacity=4")
	case "join":
		inputs = g.joinOf(n).probed
	}
	for _, input := range inputs {
		routes = append(routes, g.routesTo(input.from, seen)...)
	}
	for i := range routes {
		switch r := &routes[i]; {
		case n.kind == "tee" || n.kind == "merge":
			r.forked = true
		case n.kind == "sink":
		case r.forked:
			r.shared, g.spent = append(r.shared, n), g.spent+valueBytes
		default:
			r.own = append(r.own, n)
		}
	}
	return routes
}

func (g *graph) sinkEntry(n *node) *setting.Value {
	routes := g.routesTo(n, map[*node]bool{})
	var from, steps, guards []*setting.Value
	use := sinkUse{drift: g.pipeline.drift, guards: &guards}
	for i, r := range routes {
		read := g.sourceEntry(r)
		use.resumes, use.changes = use.resumes || read.resumes, use.changes || read.changes
		from = append(from, dialect.Text(r.source.at, r.source.id))
		if same := slices.Equal(r.shared, routes[0].shared); i == 0 || !same {
			if steps = g.stepsOf(source{}, r.shared); !same {
				g.unsupported(n.at, "after a tee or merge, the rows for %s pass different transforms", n.id).Suggest("Move those that differ to right after their source node.")
			}
		}
	}
	e := g.resolve(g.sinks, n.keys, "sink")
	sink := g.sink(e, scope{}, use)
	for _, r := range routes {
		g.checkDelivery(g.delivery, g.read[r.source], sink)
	}
	steps = slices.Concat(steps, g.gateSteps(g.gates, cmp.Or(textOf(n.value("ref")), defaultEnd), textOf(e.kind)), guards)
	return entryOf(n, sink, steps).Set("from", listOf(n.at, from)).Value
}

func entryOf(n *node, settings *setting.Value, steps []*setting.Value) dialect.Block {
	entry := dialect.NewBlock(n.at).SetText("id", n.id)
	entry.Entries = append(entry.Entries, entriesOf(settings)...)
	return entry.Set("transforms", listOf(n.at, steps))
}

// sourceEntry translates a route's source the first time.
func (g *graph) sourceEntry(r route) source {
	if _, done := g.read[r.source]; !done {
		read := g.sourceOf(r.source, g.pipeline.state != nil)
		g.read[r.source], g.entries = read, append(g.entries, entryOf(r.source, read.native, g.stepsOf(read, r.own)).Value)
	}
	return g.read[r.source]
}

func (g *graph) sourceOf(n *node, stateful bool) source {
	e := g.resolve(g.sources, n.keys, "source")
	if len(e.transforms) > 0 {
		g.unsupported(e.transforms[0], "a source that a node refers to cannot have transforms").Suggest("Put them into a node of the kind transform.")
	}
	return g.source(e, scope{}, stateful)
}

func (g *graph) stepsOf(from source, nodes []*node) (steps []*setting.Value) {
	if len(nodes) == 0 || nodes[0].kind == "join" {
		steps, from = g.stepsAfter(from, nil, scope{}), source{}
	}
	for _, n := range nodes {
		if n.kind == "join" {
			steps = append(steps, g.joinSteps(n)...)
		} else {
			steps, from = append(steps, g.stepsAfter(from, itemsOf(n.list("transforms")), scope{})...), source{}
		}
	}
	return steps
}
