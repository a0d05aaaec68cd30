package faucet

import (
	"cmp"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

func (t *translator) document(k *keys) dialect.Block {
	if version := k.value("version"); version != nil && version.Text != "1" {
		t.invalid(version, "version must be 1").Suggest("Write version: 1.")
	}
	kind := k.pick("kind", wholeKind, sourceKind, sinkKind, overlayKind)
	native := dialect.NewBlock(k.at).Set("name", k.word("name")).Set("description", k.text("description"))
	if kind != wholeKind {
		native.Set("kind", k.value("kind"))
	}
	k.mapping("vars")
	t.providers = k.mapping("auth")
	native.Set("params", t.params(k.mapping("params")))
	k.unusual([]string{"owner"}, func(_ string, v *setting.Value) {
		t.differs(v, "owner is no part of the template's id, which is its name").Suggest("Give templates of different owners different names.")
	})
	k.tuning("tags", "docs", "tests")
	switch {
	case kind == sourceKind:
		t.sourceTemplate(k, native)
	case kind == sinkKind:
		t.sinkTemplate(k, native)
	case kind == overlayKind || (kind == "" && !hasAny(k.at, "pipeline", "extends")):
		t.overlay(k, native)
	default:
		t.whole(k, native)
	}
	t.refuseWholePublications(native.Get("streams"))
	return native
}

// pipeline is what a file's rows or nodes share.
type pipeline struct {
	sources, sinks named
	transforms     []*setting.Value
	gates          gates
	// state, dlq and delivery are nil if the file has none. The last says exactly_once.
	state, dlq, delivery *setting.Value
	drift                string
}

func (t *translator) whole(top *keys, native dialect.Block) {
	if native.Get("name") == nil {
		native.SetText("name", "pipeline")
	}
	if top.refuse("Merge the files into this one; faucet validate --show-composed prints the result.", "extends"); top.value("extends") != nil {
		top.abandoned = true
		return
	}
	top.need("pipeline")
	top.refuse(removeIt, "partition", "reconcile", "policy", "budget", "metadata_columns", "verify", "rollback")
	top.unusual([]string{"profiles"}, func(_ string, v *setting.Value) {
		t.differs(v, "no profile can be selected, so none is applied").Suggest("Use params for what differs between them.")
	})
	top.tuning("lineage", "catalog", "observability", "profiling", "usage", "pool", "backfill", "shard", "local_outputs")
	t.mirror(top)
	selection := top.block("selection")
	if policy := selection.choice("include_parents", "off", "eligible", "all"); policy != "off" {
		t.differs(selection.where("include_parents"), "include_parents belongs to a run's selection, not to the file").Suggest("Run with --include-parents %s.", policy)
	}

	k := top.block("pipeline")
	p := &pipeline{sources: t.namedEnds(k, "source"), sinks: t.namedEnds(k, "sink"), transforms: itemsOf(k.list("transforms")),
		state: t.state(k.value("state")), dlq: k.value("dlq"), delivery: t.exactlyOnce(top), drift: t.drift(k)}
	p.gates = gates{masking: k.value("masking"), quality: k.value("quality"), contract: k.value("contract"), hasDLQ: p.dlq != nil}
	switch rows, nodes := top.list("matrix"), k.mapping("nodes"); {
	case len(entriesOf(nodes)) > 0 && len(itemsOf(rows)) > 0:
		t.invalid(rows, "matrix and pipeline.nodes cannot be used together").Suggest("Keep one of them.")
		k.abandoned = true
	case len(entriesOf(nodes)) > 0:
		t.topology(p, k, native)
	default:
		k.refuse("Add nodes, or remove it.", "edges")
		t.matrix(p, k.at, rows, native)
	}
	t.operations(top, p.dlq, native)
}

// drift gives a table sink's on_drift. Unless told otherwise, faucet writes only the columns that a table has.
func (t *translator) drift(pipeline *keys) string {
	k := pipeline.block("schema")
	k.refuse(removeIt, "allow_type_widening=true", "on_incompatible=fail", "relax_nullability_on_missing=false")
	policy := k.choice("on_drift", "warn", "ignore", "evolve", "fail", "quarantine")
	if policy == "quarantine" {
		t.unsupported(k.where("on_drift"), "a row with a new column cannot be quarantined").Suggest("Use fail, ignore or evolve.")
	}
	return cmp.Or(map[string]string{"evolve": "evolve", "fail": "fail"}[policy], "ignore")
}
