package faucet

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// defaultEnd names the source or sink that is given without a name.
const defaultEnd = "default"

// end is a source or a sink, with what its row or node says merged in.
type end struct {
	// at is its entry. kind is nil if a finding says why it has none.
	at, kind, config *setting.Value
	// These are a source's alone. alone says that it inherits no transforms.
	status           *setting.Value
	tags, transforms []*setting.Value
	alone            bool
}

type named map[string]end

// namedEnds reads source and sources, or sink and sinks.
func (t *translator) namedEnds(k *keys, role string) named {
	ends := named{}
	add := func(name string, v *setting.Value) {
		own := t.open(v)
		own.need("type")
		e := end{at: v, kind: own.word("type"), config: own.mapping("config")}
		if role == "source" {
			e.status, e.tags, e.transforms, e.alone = own.word("status"), own.texts("tags"), itemsOf(own.list("transforms")), !own.flag("inherit_transforms", true)
			own.refuse("Use write_mode: overwrite, or a change log.", "complete_for")
		}
		if _, twice := ends[name]; twice {
			t.invalid(v, "%s is already the one named %s", role, defaultEnd).Suggest("Keep one of them.")
		}
		ends[name] = e
	}
	if one := k.value(role); one != nil {
		add(defaultEnd, one)
	}
	for _, entry := range entriesOf(k.mapping(role + "s")) {
		add(entry.Key, entry.Value)
	}
	return ends
}

// resolve lays a row's or a node's keys over the end that they refer to.
func (t *translator) resolve(ends named, k *keys, role string) end {
	ref, kind := k.word("ref"), k.word("type")
	e, known := ends[cmp.Or(textOf(ref), defaultEnd)]
	switch {
	case known || k.abandoned:
	case ref != nil:
		t.invalid(ref, "there is no %s named %s", role, fault.Quote(ref.Text)).Suggest("%s", fault.Choose(ref.Text, slices.Sorted(maps.Keys(ends))))
	case k.value("type") == nil:
		t.report(k.at, fault.New(fault.FieldRequired, "a %s is required", role).Suggest("Give it a type and a config, or name one with ref."))
	}
	e.at, e.kind = cmp.Or(e.at, k.at), cmp.Or(kind, e.kind)
	e.config = cmp.Or(merge(e.config, k.mapping("config")), dialect.NewBlock(e.at).Value)
	return e
}

// source is a translated one. Its native is nil if it could not be.
type source struct {
	native *setting.Value
	// steps give its rows faucet's shape, before any other transform.
	steps []*setting.Value
	// resumes says that it keeps a position, replays that it reads a log, and changes that the log is a database's.
	resumes, replays, changes bool
}

// sourceConfig is a source's config. stateful says that faucet would keep its bookmark.
type sourceConfig struct {
	*keys
	entry    *setting.Value
	stateful bool
}

// sinkUse is what a sink's settings depend on.
type sinkUse struct {
	// resumes and changes are its source's.
	resumes, changes bool
	// template says that streams choose its write mode, and copies that it takes dead letters.
	template, copies bool
	drift            string
	// guards takes the steps that must come right before it. It is nil where there is no place for any.
	guards *steps
}

type sinkConfig struct {
	*keys
	entry *setting.Value
	sinkUse
}

var sourceTypes = sync.OnceValue(func() map[string]func(sourceConfig) source {
	return map[string]func(sourceConfig) source{
		"csv": sourceConfig.csv, "file": sourceConfig.file, "parquet": sourceConfig.parquet, "s3": sourceConfig.s3,
		"postgres": sourceConfig.postgres, "mysql": sourceConfig.mysql, "sqlite": sourceConfig.sqlite,
		"postgres-cdc": sourceConfig.postgresChanges, "mysql-cdc": sourceConfig.mysqlChanges,
		"kafka": sourceConfig.kafka, "rest": sourceConfig.rest, "graphql": sourceConfig.graphQL, "singer": sourceConfig.singer,
	}
})

var sinkTypes = sync.OnceValue(func() map[string]func(sinkConfig) dialect.Block {
	return map[string]func(sinkConfig) dialect.Block{
		"jsonl": sinkConfig.jsonl, "csv": sinkConfig.csv, "file": sinkConfig.file, "parquet": sinkConfig.parquet, "stdout": sinkConfig.stdout, "s3": sinkConfig.s3,
		"postgres": sinkConfig.postgres, "mysql": sinkConfig.mysql, "sqlite": sinkConfig.sqlite, "bigquery": sinkConfig.bigQuery,
		"kafka": sinkConfig.kafka, "http": sinkConfig.http,
	}
})

// lookUp reports a type that is not among those known.
func lookUp[T any](t *translator, role string, known map[string]T, kind *setting.Value) (found T, ok bool) {
	if found, ok = known[textOf(kind)]; ok || kind == nil {
		return found, ok
	}
	names := slices.Sorted(maps.Keys(known))
	typed := kind.Text
	// faucet has these, so they are no slip for mysql.
	if typed == "mssql" || typed == "mssql-cdc" {
		typed = ""
	}
	unknown := dialect.Unsupported("", "there is no %s of type %s", role, fault.Quote(kind.Text)).Suggest("%s", fault.Choose(typed, names))
	if meant := fault.Nearest(typed, names); meant != "" {
		unknown.WithFix(fault.FixSet, meant)
	}
	t.report(kind, unknown)
	return found, false
}

func (t *translator) source(e end, in scope, stateful bool) source {
	translate, known := lookUp(t, "source", sourceTypes(), e.kind)
	if !known {
		return source{}
	}
	return translate(sourceConfig{t.open(t.bind(e.config, in)), e.at, stateful})
}

// sink gives nil if it cannot be translated.
func (t *translator) sink(e end, in scope, use sinkUse) *setting.Value {
	translate, known := lookUp(t, "sink", sinkTypes(), e.kind)
	if !known {
		return nil
	}
	native := translate(sinkConfig{t.open(t.bind(e.config, in)), e.at, use})
	if use.changes && native.Get("truncates") == nil {
		t.unsupported(e.at, "changes can only be mirrored into a table").Suggest("%s", mirrorAdvice)
	}
	return native.Value
}
