// Package faucet translates faucet's pipeline files and templates.
package faucet

import (
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// Dialect is faucet's.
func Dialect() dialect.Dialect {
	return dialect.Dialect{Name: "faucet", Recognises: recognises, Translate: translate}
}

// The kinds of file, which both tools name alike.
const (
	wholeKind   = "pipeline"
	sourceKind  = "source-template"
	sinkKind    = "sink-template"
	overlayKind = "deployment"
)

// recognises looks for what no native file has. A template without any of that means the same in both.
func recognises(document *setting.Value) bool {
	switch kind := textOf(document.Get("kind")); {
	case hasAny(document, "pipeline", "extends"):
		return !hasAny(document, "source", "sources", "sink", "sinks") || len(entriesOf(document.Get("pipeline"))) > 0
	case kind == sourceKind || kind == sinkKind:
		return hasAny(document, "version", "owner", "per_stream", "write_mode_aliases") || nestsConfig(document.Get("source")) || nestsConfig(document.Get("sink"))
	case kind == overlayKind || (kind == "" && !hasAny(document, "source", "sources", "sink", "sinks")):
		return hasAny(document, "state", "notifications", "notify", "sla", "resilience", "execution", "delivery") ||
			(kind != "" && (hasAny(document, "version", "owner") || len(entriesOf(document.Get("streams"))) > 0)) ||
			nestsConfig(document.Get("dlq").Get("sink")) || hasAny(document.Get("dlq"), "on_batch_error", "max_failures_total", "max_failures_per_page") ||
			hasAny(document.Get("schedule"), "overlap_policy", "on_failure", "start_immediately", "max_runs", "max_consecutive_failures", "run_timeout_secs", "shutdown_grace_secs")
	}
	return false
}

// nestsConfig goes by the type too, since a native singer source has a config of its own, and so may a plugin.
func nestsConfig(end *setting.Value) bool {
	kind, config := textOf(end.Get("type")), end.Get("config")
	if kind == "singer" {
		return end.Get("command") == nil && config.Get("executable") != nil && config.Get("stream") != nil
	}
	return config != nil && (sourceTypes()[kind] != nil || sinkTypes()[kind] != nil)
}

const (
	// maxBytes bounds what vars, rows and nodes repeat. Each value counts as its text and valueBytes.
	maxBytes   = 16 << 20
	valueBytes = 16
	// maxKeys bounds a map, whose keys are looked up one by one.
	maxKeys = 2000
)

type translator struct {
	pointers map[setting.Position]string
	findings fault.List
	reported map[[2]string]bool
	opened   []*keys
	spent    int

	// providers is the auth block, and paramTypes holds the type of each param.
	providers  *setting.Value
	paramTypes map[string]string
	// snapshot is the source of a mirror block, and usesClock a value that has ${now.…}.
	snapshot, usesClock *setting.Value
}

func translate(document *setting.Value) ([]dialect.Pipeline, fault.List) {
	t := &translator{pointers: dialect.Pointers(document), reported: map[[2]string]bool{}, paramTypes: map[string]string{}}
	dialect.Walk(document, func(v *setting.Value, _ string) {
		if len(v.Entries) > maxKeys {
			t.report(v, fault.New(fault.ConfigTooLarge, "a map has more than %d keys", maxKeys).Suggest("Split it, or the file."))
		}
	})
	if t.findings != nil {
		return nil, t.findings
	}
	native := t.document(t.open(t.withVars(document)))
	if t.spent > maxBytes {
		return nil, fault.List{fault.New(fault.ConfigTooLarge, "vars and rows repeat more than %d bytes", maxBytes).Suggest("Split the file, and do not nest vars inside what other vars repeat.")}
	}
	for _, k := range t.opened {
		k.close()
	}
	return []dialect.Pipeline{{Name: textOf(native.Get("name")), Native: native.Value}}, t.findings
}

// report places a finding under a value. Rows that share a setting report it once.
func (t *translator) report(at *setting.Value, finding *fault.Error) {
	finding.Under(t.pointers[at.Position])
	if key := [2]string{finding.ConfigPath, finding.Message}; !t.reported[key] {
		t.reported[key], t.findings = true, append(t.findings, finding)
	}
}

// noted reports a finding, and returns it to be given its suggestion.
func (t *translator) noted(at *setting.Value, finding *fault.Error) *fault.Error {
	t.report(at, finding)
	return finding
}

func (t *translator) invalid(at *setting.Value, format string, args ...any) *fault.Error {
	return t.noted(at, fault.New(fault.FieldInvalid, format, args...))
}

func (t *translator) unsupported(at *setting.Value, format string, args ...any) *fault.Error {
	return t.noted(at, dialect.Unsupported("", format, args...))
}

func (t *translator) differs(at *setting.Value, format string, args ...any) *fault.Error {
	return t.noted(at, dialect.Differs("", format, args...))
}

func hasAny(v *setting.Value, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return v.Get(key) != nil })
}
