package faucet

import (
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// sourceTemplate takes it that there is a state store, which is for an overlay to name.
func (t *translator) sourceTemplate(top *keys, native dialect.Block) {
	top.need("name", "source", "streams")
	p := &pipeline{sources: t.namedEnds(top, "source"), transforms: itemsOf(top.list("transforms")), gates: gates{contract: top.value("contract"), hasDLQ: true}}
	listed := top.list("streams")
	if listed == nil {
		return
	}
	streams := dialect.List(listed)
	for i := 0; i < len(listed.Items) && t.spent <= maxBytes; i++ {
		k := t.open(listed.Items[i])
		k.need("name")
		stream, from, steps := t.reading(p, k, k.word("name"), true)
		if from.changes {
			t.unsupported(from.native, "a source template cannot read changes, since only its sink could say that they are mirrored").Suggest("Use a whole pipeline.")
		}
		stream.Set("description", k.text("description")).Set("transforms", listOf(k.where("transforms"), append(steps, t.gateSteps(p.gates)...)))
		t.streamModes(k, stream)
		streams.Items = append(streams.Items, stream.Value)
	}
	native.Set("streams", streams)
}

// streamModes gives a key only to a stream that may use it. A native append would make it a primary key.
func (t *translator) streamModes(k *keys, stream dialect.Block) {
	modes := cmp.Or(k.value("write"), dialect.Text(k.at, "append"))
	if isScalar(modes) {
		modes = dialect.List(modes, modes)
	}
	key := listOf(k.where("primary_keys"), k.texts("primary_keys"))
	if slices.ContainsFunc(modes.Items, func(mode *setting.Value) bool { return mode.Text == "upsert" || mode.Text == "delete" }) {
		k.need("primary_keys")
		stream.Set("key", key)
	}
	stream.Set("write", modes)
}

func (t *translator) sinkTemplate(top *keys, native dialect.Block) {
	top.need("name", "sink")
	perStream, aliases := top.mapping("per_stream"), top.mapping("write_mode_aliases")
	if top.value("sink") == nil {
		return
	}
	e := t.resolve(nil, top.block("sink"), "sink")
	// Its keys are copied, not merged.
	for _, entry := range entriesOf(perStream) {
		_, e.config = e.config.Split(entry.Key)
		e.config.Entries = append(e.config.Entries, entry)
	}
	for _, key := range []string{"write_mode", "key"} {
		if v := e.config.Get(key); v != nil {
			t.invalid(v, "a sink template cannot set %s, which each stream gives", key).Suggest("Remove it.")
		}
	}
	sink := t.sink(e, scope{perStream: true}, sinkUse{template: true, drift: "ignore"})
	if native.Set("sink", sink); len(entriesOf(aliases)) == 0 {
		return
	}
	for _, alias := range aliases.Entries {
		if alias.Key == "upsert" || alias.Key == "delete" {
			t.invalid(alias.Value, "no other mode serves for %s", alias.Key).Suggest("Remove the alias.")
		}
	}
	// A native file sink has both modes, and its full_write already says what either comes to.
	if textOf(sink.Get("type")) == "file" && textOf(aliases.Get("overwrite")) == "append" {
		_, aliases = aliases.Split("overwrite")
	}
	native.Set("write_aliases", unlessEmpty(dialect.Block{Value: aliases}))
}

func (t *translator) overlay(top *keys, native dialect.Block) {
	top.refuse("Put it into the source or sink template. An overlay only says how they are run.", "pipeline", "matrix", "source", "sink", "transforms")
	top.tuning("state_scope")
	if store := top.value("state"); store != nil && t.state(store) == nil {
		t.unsupported(store, "a template's incremental streams always keep their positions").Suggest("Remove state, and resync the pair to read everything again.")
	}
	warn := func(k *keys) {
		if delivery := t.exactlyOnce(k); delivery != nil {
			t.differs(delivery, "delivery is not checked: each stream gets the best guarantee that its source and sink allow").Suggest("A dry run shows each one's.")
		}
	}
	warn(top)
	for _, entry := range entriesOf(top.mapping("streams")) {
		k := t.open(entry.Value)
		warn(k)
		k.tuning("sla")
		if dlq := k.written("dlq"); dlq != nil {
			t.unsupported(dlq, "a stream cannot have a dlq of its own, or opt out of the overlay's").Suggest("Run it by itself, with another overlay.")
		}
	}
	t.operations(top, top.value("dlq"), native)
}
