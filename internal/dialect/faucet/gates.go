package faucet

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// gates are the blocks that records pass between the transforms and a sink. Each may be nil.
type gates struct {
	masking, quality, contract *setting.Value
	hasDLQ                     bool
}

// gateSteps takes the names by which a masking rule may mean the sink.
func (t *translator) gateSteps(g gates, sinkNames ...string) (native steps) {
	if g.masking != nil {
		native = t.open(t.bind(g.masking, scope{})).masking(sinkNames)
	}
	if g.quality != nil {
		k := t.open(t.bind(g.quality, scope{}))
		k.refuse("Remove these checks, which judge a page as a whole.", "batch")
		for _, item := range itemsOf(k.list("record")) {
			native = append(native, t.open(item).qualityCheck(g)...)
		}
	}
	if g.contract != nil {
		native = append(native, t.open(t.bind(g.contract, scope{})).contract(g)...)
	}
	return native
}

func (k *keys) masking(sinkNames []string) (native steps) {
	k.need("rules")
	k.text("description")
	key, taken := k.text("key"), map[string]bool{}
	for _, item := range itemsOf(k.list("rules")) {
		rule := k.open(item)
		rule.need("match", "action")
		rule.text("name")
		match, action, sinks := rule.block("match"), stepConfig{rule.block("action"), item}, rule.texts("applies_to")
		match.refuse("List the fields by name.", "field_pattern", "value_detector")
		applies := len(sinks) == 0 || slices.ContainsFunc(sinks, func(sink *setting.Value) bool { return slices.Contains(sinkNames, textOf(k.fixed("applies_to", sink))) })
		// The first rule that names a field wins.
		fields := listOf(match.where("fields"), slices.DeleteFunc(match.texts("fields"), func(field *setting.Value) bool {
			if k.fixed("a field's name", field) != nil && strings.Contains(field.Text, ".") {
				k.unsupported(field, "only a whole field can be masked").Suggest("Put a flatten among the transforms, and name the field that it makes.")
			}
			skipped := !applies || taken[field.Text]
			taken[field.Text] = taken[field.Text] || applies
			return skipped
		}))
		switch action.variant([]string{"redact", "hash"}, "tokenize", "partial") {
		case "redact":
			native = append(native, action.redacted(fields)...)
		case "hash":
			if key == nil {
				native = append(native, onlyWith(action.lenient("digest", fields))...)
			} else {
				native = append(native, onlyWith(action.lenient("mask", fields).SetText("method", "hash").Set("key", key))...)
			}
		}
	}
	return native
}

// stops reads what becomes of a record that fails.
func (k *keys) stops(g gates, name, verdict string) bool {
	if verdict == "quarantine" && !g.hasDLQ {
		k.invalid(k.where(name), "quarantine needs a dlq").Suggest("Add one to the pipeline.")
	}
	return verdict != "quarantine"
}

// bounded adds the tests for a number's lower and upper bound.
func (k *keys) bounded(tests []string, number, lowest, highest string) []string {
	for i, name := range []string{lowest, highest} {
		if bound := k.number(name); bound != nil {
			tests = append(tests, number+[]string{" >= ", " <= "}[i]+"decimal("+k.literal(bound)+")")
		}
	}
	return tests
}

func (k *keys) matching(cell string) string {
	pattern := k.word("pattern")
	if pattern == nil {
		return "true"
	}
	return "string(" + cell + ") matches " + k.literal(dialect.Text(pattern, pattern.Text))
}

func (k *keys) qualityCheck(g gates) steps {
	kind := k.variant([]string{"not_null", "not_empty", "regex_match", "value_in_set", "not_in_set", "compare", "type_is", "string_length"}, "json_schema")
	if kind == "" {
		return nil
	}
	k.need("field", "on_failure")
	stop, path := k.stops(g, "on_failure", k.choice("on_failure", "abort", "quarantine")), k.path("field")
	if path == nil {
		path = []string{""}
	}
	cell := cellOf(path...)
	tests := []string{isOfType(cell, "string")}
	switch kind {
	case "not_null":
		if tests[0] = cell + " != nil"; !k.flag("treat_missing_as_null", true) {
			tests[0] += " || !(" + present(path...) + ")"
		}
	case "not_empty":
		tests = append(tests, "trim(string("+cell+`)) != ""`)
	case "regex_match":
		k.need("pattern")
		tests = append(tests, k.matching(cell))
	case "string_length":
		tests = k.bounded(tests, "len(string("+cell+"))", "min", "max")
	case "value_in_set", "not_in_set":
		k.need("values")
		tests[0] = map[string]string{"not_in_set": "!"}[kind] + k.among(path, itemsOf(k.list("values")))
	case "type_is":
		k.need("expected")
		if expected := k.choice("expected", "string", "number", "boolean", "array", "object", "null"); expected == "null" {
			tests[0] = k.equals(path, &setting.Value{})
		} else {
			tests[0] = isOfType(cell, expected)
		}
	case "compare":
		tests[0] = k.comparison(path)
	}
	return steps{checkStep(k.at, strings.Join(tests, " && "), strings.Join(path, ".")+" fails "+kind, stop)}
}

func (k *keys) comparison(path []string) string {
	k.need("op", "value")
	op, value, cell := k.choice("op", "eq", "ne", "gt", "gte", "lt", "lte"), k.value("value"), cellOf(path...)
	switch {
	case value == nil:
		return "true"
	case op == "eq":
		return k.equals(path, value)
	case op == "ne":
		return present(path...) + " && !" + k.equals(path, value)
	}
	k.number("value")
	return isOfType(cell, "number") + " && decimal(" + cell + ") " + map[string]string{"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}[op] + " decimal(" + k.literal(value) + ")"
}

func (k *keys) contract(g gates) (native steps) {
	k.need("version", "fields")
	k.text("description")
	k.text("owner")
	k.refuse("Remove it, and keep the contract's fields with a select transform.", "allow_extra_fields=true")
	k.tuning("consumers")
	version, verdict := textOf(k.text("version")), k.choice("on_breach", "fail", "quarantine", "warn")
	for _, item := range itemsOf(k.list("fields")) {
		field := k.open(item)
		name := textOf(field.word("name"))
		native = append(native, checkStep(item, field.promise(name), name+" breaks version "+version+" of the contract", k.stops(g, "on_breach", verdict)))
	}
	if verdict == "warn" {
		k.differs(k.where("on_breach"), "a contract that only warns is not checked").Suggest("Use fail or quarantine.")
		return nil
	}
	return native
}

// promise is the condition that a contract's field makes.
func (k *keys) promise(name string) string {
	k.need("name", "type")
	k.text("description")
	cell, kind := cellOf(name), k.choice("type", "string", "integer", "number", "boolean", "object", "array")
	tests := []string{isOfType(cell, strings.Replace(kind, "integer", "number", 1))}
	if kind == "integer" {
		tests = append(tests, "decimal("+cell+") == floor(decimal("+cell+"))")
	}
	if values := itemsOf(k.list("enum")); values != nil {
		tests = append(tests, k.among([]string{name}, values))
	}
	if k.value("pattern") != nil {
		tests = append(tests, k.matching(cell))
	}
	tests = k.bounded(k.bounded(tests, "decimal("+cell+")", "min", "max"), "len(string("+cell+"))", "min_length", "max_length")
	ways := []string{strings.Join(tests, " && ")}
	if k.flag("nullable", false) {
		ways = append(ways, k.equals([]string{name}, &setting.Value{}))
	}
	if !k.flag("required", true) {
		ways = append(ways, "!("+present(name)+")")
	}
	return strings.Join(ways, " || ")
}
