package faucet

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/record"
)

// These write native expressions. The user's text only ever lands inside quotes.

// betweenDirectives changes the text around the directives, and leaves those as they are.
func betweenDirectives(text string, change func(string) string) string {
	var changed strings.Builder
	copied := 0
	for _, token := range tokens().FindAllStringIndex(text, -1) {
		changed.WriteString(change(text[copied:token[0]]) + text[token[0]:token[1]])
		copied = token[1]
	}
	return changed.String() + change(text[copied:])
}

// quoted writes a name, in which nothing is a directive.
func quoted(name string) string { return dialect.Literal(strconv.Quote(name)) }

// untyped has only the rows decide whether a cell fits, so that a column of text is not refused where an object might stand.
// As a result, it keeps each value as it is, and is text in a table.
func untyped(cell string) string { return "[" + cell + "][0]" }

// cellOf reads a field or a member of one, and is NULL where there is none.
func cellOf(path ...string) string {
	var reads []string
	for _, name := range path {
		reads = append(reads, "?.["+quoted(name)+"]")
	}
	if len(path) == 1 {
		return "$env" + reads[0]
	}
	return untyped("$env"+reads[0]) + strings.Join(reads[1:], "")
}

// present tells a field that is null from one that is missing.
func present(path ...string) string {
	last := len(path) - 1
	if last == 0 {
		return quoted(path[0]) + " in $env"
	}
	parent := untyped(cellOf(path[:last]...))
	return "(" + isOfType(parent, "object") + " && " + quoted(path[last]) + " in " + parent + ")"
}

func isOfType(cell, kind string) string { return "type(" + cell + `) == "` + kind + `"` }

// jsonType names a value's type as the function type does.
func (t *translator) jsonType(v *setting.Value) string {
	if directive, _ := wholeDirective(v); strings.HasPrefix(directive, "param.") {
		if kind, typed := map[string]string{"int": "number", "float": "number", "bool": "boolean"}[t.paramTypes[directive[len("param."):]]]; typed {
			return kind
		}
	}
	return [...]string{setting.Null: "null", setting.Text: "string", setting.Number: "number", setting.Bool: "boolean", setting.List: "array", setting.Map: "object"}[v.Shape]
}

func (t *translator) literal(v *setting.Value) string {
	var members []string
	for _, item := range v.Items {
		members = append(members, t.literal(item))
	}
	for _, entry := range v.Entries {
		members = append(members, quoted(entry.Key)+": "+t.literal(entry.Value))
	}
	switch kind := t.jsonType(v); {
	case kind == "null":
		return "nil"
	case kind == "array":
		return "[" + strings.Join(members, ", ") + "]"
	case kind == "object":
		return "{" + strings.Join(members, ", ") + "}"
	case kind == "string":
		return `"` + betweenDirectives(v.Text, func(text string) string {
			text = strconv.Quote(text)
			return text[1 : len(text)-1]
		}) + `"`
	case v.Shape == setting.Text:
		return v.Text
	}
	return t.plain(v)
}

// plain spells a number, or true or false. YAML has ways to write a number on which its readers disagree.
func (t *translator) plain(v *setting.Value) string {
	if v.Shape == setting.Number && v.JSON()[0] == '"' {
		t.invalid(v, "this could be a number or text").Suggest("Write it in plain digits, or in quotes.")
	}
	return strings.ToLower(v.Text)
}

// equals is JSON's equality, under which "5" is not 5, and a missing field is not null.
func (t *translator) equals(path []string, v *setting.Value) string {
	cell, kind := cellOf(path...), t.jsonType(v)
	if kind == "null" {
		return "(" + present(path...) + " && " + cell + " == nil)"
	}
	converted := untyped(cell)
	if function, scalar := map[string]string{"string": "string", "number": "decimal", "boolean": "bool"}[kind]; scalar {
		converted = function + "(" + cell + ")"
	}
	return "(" + isOfType(cell, kind) + " && " + converted + " == " + t.literal(v) + ")"
}

func (t *translator) among(path []string, values []*setting.Value) string {
	var texts, tests []string
	for _, v := range values {
		if t.jsonType(v) == "string" {
			texts = append(texts, t.literal(v))
		} else if t.spent <= maxBytes {
			tests = append(tests, t.equals(path, v))
			t.spent += len(tests[len(tests)-1])
		}
	}
	if cell := cellOf(path...); texts != nil || tests == nil {
		tests = append(tests, isOfType(cell, "string")+" && string("+cell+") in ["+strings.Join(texts, ", ")+"]")
	}
	return "(" + strings.Join(tests, " || ") + ")"
}

// compared sets a cursor against its start by their values, however each is spelt.
func (t *translator) compared(cell, operator string, start *setting.Value) string {
	literal := t.literal(start)
	kind, _, isTime := record.ParseTemporal([]byte(start.Text))
	_, isNumber := record.SplitNumber([]byte(start.Text))
	switch _, whole := wholeDirective(start); {
	case isTime && kind != record.Time:
		cell, literal = "timestamptz("+cell+")", "timestamptz("+literal+")"
	case isNumber || t.jsonType(start) == "number":
		cell, literal = "decimal("+cell+")", "decimal("+literal+")"
	case whole:
		// Outside quotes it is read as what it meets.
		literal = start.Text
	}
	return cell + " " + operator + " " + literal
}

var pathStep = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:\.([^.\[\]*]+)|\['([^']+)'\]|\["([^"]+)"\])`) })

// pathOf reads a key, keys with dots between them, or a JSONPath of keys alone. It gives nil for anything else.
func pathOf(text string) (steps []string) {
	rest, rooted := strings.CutPrefix(text, "$")
	if !rooted {
		rest = "." + rest
	}
	for rest != "" {
		step := pathStep().FindStringSubmatch(rest)
		if step == nil {
			return nil
		}
		steps, rest = append(steps, step[1]+step[2]+step[3]), rest[len(step[0]):]
	}
	return steps
}

func pointerSteps(pointer string) []string {
	steps := strings.Split(pointer, "/")[1:]
	for i, step := range steps {
		steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	return steps
}

// path reads a key that holds one. It is nil if that is missing or wrong.
func (k *keys) path(name string) []string {
	v := k.word(name)
	steps := pathOf(textOf(v))
	if v != nil && steps == nil {
		k.invalid(v, "%s must lead to one field", name).Suggest("Write it as status, $.user.status or $['order-id'].")
	}
	return steps
}

// topLevel reads a path that must name a field of the record itself, and gives that name.
func (k *keys) topLevel(name string) *setting.Value {
	steps := k.path(name)
	if len(steps) > 1 {
		k.unsupported(k.where(name), "%s cannot lead into an object", name).Suggest("Put a flatten first, and name the field that it makes.")
	}
	if len(steps) != 1 {
		return nil
	}
	return dialect.Text(k.where(name), steps[0])
}

func filterStep(from *setting.Value, where string) *setting.Value {
	return typed(from, "filter").SetText("where", where).Value
}

func checkStep(from *setting.Value, that, message string, stop bool) *setting.Value {
	step := typed(from, "check").SetText("that", that).SetText("message", dialect.Literal(message))
	if stop {
		step.Set("stop", dialect.Bool(from, true))
	}
	return step.Value
}
