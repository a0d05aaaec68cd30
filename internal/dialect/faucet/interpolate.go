package faucet

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// tokens matches a directive, or the escape that both tools have.
var tokens = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\$\{|\$\{[^}]*\}`) })

const escape = "$${"

// wholeDirective gives what stands between the brackets of a text that is one directive.
func wholeDirective(v *setting.Value) (string, bool) {
	if v.Shape != setting.Text || v.Text == "" || v.Text == escape || tokens().FindString(v.Text) != v.Text {
		return "", false
	}
	return v.Text[2 : len(v.Text)-1], true
}

// rewritten copies a tree, and replaces each directive for which meaning gives a value.
// One that is a whole text keeps that value's shape.
func (t *translator) rewritten(v *setting.Value, meaning func(at *setting.Value, directive string) *setting.Value) *setting.Value {
	copied := &setting.Value{Shape: v.Shape, Text: v.Text, Position: v.Position}
	if t.spent += valueBytes + len(v.Text); t.spent > maxBytes {
		return copied
	}
	for _, item := range v.Items {
		copied.Items = append(copied.Items, t.rewritten(item, meaning))
	}
	for _, entry := range v.Entries {
		t.spent += len(entry.Key)
		copied.Entries = append(copied.Entries, setting.Entry{Key: entry.Key, Value: t.rewritten(entry.Value, meaning), Position: entry.Position})
	}
	if directive, whole := wholeDirective(v); whole {
		if meant := meaning(v, directive); meant != nil {
			*copied = *meant
			copied.Position = v.Position
		}
	} else if strings.Contains(v.Text, "${") {
		copied.Text = tokens().ReplaceAllStringFunc(v.Text, func(token string) string {
			if token == escape || t.spent > maxBytes {
				return token
			}
			meant := meaning(v, token[2:len(token)-1])
			if meant == nil {
				return token
			} else if !isScalar(meant) {
				t.invalid(v, "%s is %s, which cannot stand inside text", token, meant.Shape).Suggest("Name a single value.")
			}
			return meant.Text
		})
	}
	return copied
}

// withVars resolves all that the document itself gives a value.
func (t *translator) withVars(document *setting.Value) *setting.Value {
	var trail []string
	var meaning func(at *setting.Value, directive string) *setting.Value
	meaning = func(at *setting.Value, directive string) *setting.Value {
		target, own := ownValue(document, directive)
		switch {
		case !own:
			return nil
		case target == nil:
			t.invalid(at, "there is no ${%s}", directive).Suggest("Declare it, or write $${ for the text ${.")
		case slices.Contains(trail, directive) || len(trail) > setting.MaxDepth:
			t.invalid(at, "${%s} leads back to itself, or through too many others", directive).Suggest("Write one of those values out.")
		default:
			trail = append(trail, directive)
			defer func() { trail = trail[:len(trail)-1] }()
			return t.rewritten(target, meaning)
		}
		return dialect.Text(at, "?")
	}
	return t.rewritten(document, meaning)
}

// ownValue reports whether a directive refers to the document, and gives what it finds there.
func ownValue(document *setting.Value, directive string) (target *setting.Value, own bool) {
	path := strings.Split(directive, ".")
	switch {
	case len(path) < 2:
		return nil, false
	case path[0] == "param":
		target = derivedValue(document.Get("params").Get(directive[len("param."):]))
		return target, target != nil
	case path[0] == "vars":
		target = document
	case path[0] == "sources" || path[0] == "sinks":
		target = document.Get("pipeline")
		if one := target.Get(strings.TrimSuffix(path[0], "s")); one != nil && path[1] == defaultEnd {
			target, path = one, path[2:]
		}
	default:
		return nil, false
	}
	if target == nil {
		return nil, true
	}
	if found, exact := target.Find(fault.Pointer(path...)); exact {
		return found, true
	}
	return nil, true
}

// scope holds what the directives that wait for a run may refer to.
type scope struct {
	// parent is the id of a row's, if it has one.
	parent string
	// perStream says that the value is in a sink template's per_stream.
	perStream bool
}

// bind spells the directives that are left as Penstock does.
func (t *translator) bind(v *setting.Value, in scope) *setting.Value {
	return t.rewritten(v, func(at *setting.Value, directive string) *setting.Value {
		store, _, fromStore := strings.Cut(directive, ":")
		family, rest, _ := strings.Cut(directive, ".")
		switch {
		case family == "param" || directive == "bookmark" || (in.perStream && directive == "stream"):
		case in.perStream && directive == "source":
			return dialect.Text(at, "${pipeline}")
		case len(directive) == 1 && directive[0]-'0' <= 9:
			// A pattern's group, in a replacement.
			return dialect.Text(at, escape+directive+"}")
		case family == "now":
			return t.clock(at, rest)
		case fromStore && slices.Contains([]string{"env", "secret", "file", "vault"}, store):
		case family == in.parent && rest != "":
			return dialect.Text(at, "${parent."+rest+"}")
		case fromStore && slices.Contains([]string{"aws-sm", "gcp-sm", "azure-kv", "map"}, store):
			t.unsupported(at, "${%s:…} is not supported", store).Suggest("Use ${secret:NAME}, ${file:PATH}, ${vault:PATH#FIELD} or a param.")
		case slices.Contains([]string{"backfill", "partition", "trigger", "tenant", "window", "job_id", "owner"}, family):
			t.unsupported(at, "${%s} is not supported", family).Suggest("Write the value out, or use a param.")
		default:
			// The text could be part of a password.
			t.invalid(at, "a directive here is neither a known one nor a field of the row's parent").Suggest("Check its name, or write $${ for the text ${.")
		}
		return nil
	})
}

var conversions = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%.?`) })

func (t *translator) clock(at *setting.Value, part string) *setting.Value {
	t.usesClock = at
	layout, formatted := strings.CutPrefix(part, "strftime.")
	switch {
	case part == "iso":
		return dialect.Text(at, "${now.datetime}")
	case !formatted:
		return nil
	}
	parts := map[string]string{"%Y": "${now.year}", "%m": "${now.month}", "%d": "${now.day}", "%H": "${now.hour}", "%M": "${now.minute}", "%S": "${now.second}",
		"%F": "${now.date}", "%T": "${now.hour}:${now.minute}:${now.second}", "%s": "${now.unix}", "%%": "%"}
	return dialect.Text(at, conversions().ReplaceAllStringFunc(layout, func(conversion string) string {
		if parts[conversion] == "" {
			t.unsupported(at, "%s is not supported in ${now.strftime.…}", conversion).Suggest("Use %%Y, %%m, %%d, %%H, %%M, %%S, %%F, %%T or %%s.")
		}
		return parts[conversion]
	}))
}
