package faucet

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// matrix gives each stream all its settings, since the native ones merge by another rule.
func (t *translator) matrix(p *pipeline, at, rows *setting.Value, native dialect.Block) {
	var streams []*setting.Value
	listed := itemsOf(rows)
	if len(listed) == 0 {
		only := t.row(p, t.open(dialect.NewBlock(at).Value), 0)
		if only.Get("status") == nil && only.Get("tags") == nil {
			native.Set("source", only.Get("source")).Set("transforms", only.Get("transforms")).Set("sink", only.Get("sink"))
			return
		}
		streams = append(streams, only.Value)
	}
	for i := 0; i < len(listed) && t.spent <= maxBytes; i++ {
		streams = append(streams, t.row(p, t.open(listed[i]), i).Value)
	}
	// A native pipeline needs a sink for its streams' to be merged over.
	if len(streams) > 0 && streams[0].Get("sink") != nil {
		kind, _ := streams[0].Get("sink").Split("type")
		native.Set("sink", kind.Clone())
	}
	native.Set("streams", listOf(cmp.Or(rows, at), streams))
}

func (t *translator) row(p *pipeline, k *keys, index int) dialect.Block {
	k.refuse("Write the rows out, or use parent.", "partition", "discover", "for_each")
	if dlq := k.written("dlq"); dlq != nil && (dlq.Shape != setting.Null || p.dlq != nil) {
		t.unsupported(dlq, "a row cannot have a dlq of its own, or opt out of the pipeline's").Suggest("Give the row a file of its own.")
	}
	state, delivery := p.state, p.delivery
	if own := k.value("state"); own != nil {
		state = t.state(own)
	}
	if own := t.exactlyOnce(k); k.value("delivery") != nil {
		delivery = own
	}
	name := cmp.Or(k.word("id"), dialect.Text(k.at, "row-"+strconv.Itoa(index)))
	stream, from, steps := t.reading(p, k, name, state != nil)
	to := k.block("sink")
	sinkEnd := t.resolve(p.sinks, to, "sink")
	var guards []*setting.Value
	sink := t.sink(sinkEnd, scope{parent: textOf(stream.Get("parent"))}, sinkUse{resumes: from.resumes, changes: from.changes, drift: p.drift, guards: &guards})
	t.checkDelivery(delivery, from, sink)
	steps = slices.Concat(steps, t.gateSteps(p.gates, cmp.Or(textOf(to.value("ref")), defaultEnd), textOf(sinkEnd.kind)), guards)
	return stream.Set("transforms", listOf(k.where("transforms"), steps)).Set("sink", sink)
}

// reading translates what a matrix row and a template's stream have in common.
func (t *translator) reading(p *pipeline, k *keys, name *setting.Value, stateful bool) (stream dialect.Block, from source, steps []*setting.Value) {
	own := k.block("source")
	e, parent := t.resolve(p.sources, own, "source"), k.word("parent")
	own.refuse("Use write_mode: overwrite, or a change log.", "complete_for")
	// A child keeps a position for each set of the values that it uses, which tells parent rows apart as the key would.
	k.text("parent_key")
	from = t.source(e, scope{parent: textOf(parent)}, stateful)
	t.spent += valueBytes * len(e.tags)
	var inherited []*setting.Value
	if k.flag("inherit_transforms", true) {
		if inherited = e.transforms; !e.alone {
			inherited = slices.Concat(p.transforms, inherited)
		}
	}
	stream = dialect.NewBlock(k.at).Set("name", name).Set("status", cmp.Or(own.word("status"), e.status)).
		Set("tags", listOf(k.where("tags"), distinctTexts(slices.Concat(e.tags, k.texts("tags"))))).
		Set("parent", parent).Set("depends_on", listOf(k.where("depends_on"), k.texts("depends_on"))).Set("source", from.native)
	return stream, from, t.stepsAfter(from, slices.Concat(inherited, itemsOf(k.list("transforms"))), scope{parent: textOf(parent)})
}
