package edit

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/internal/spec"
)

// author draws a tree for the YAML library to write, in any of its styles and with numbered comments.
type author struct {
	*rapid.T
	paths    [][]string
	comments int
}

var words = rapid.OneOf(rapid.StringMatching(`[a-zé😀]([a-z:#'"é,]| [a-z]|\n{1,2} ?[a-z]){0,40}\n?`), rapid.SampledFrom([]string{"", "007", "null", "- x", "*a", "a: b", "\t\\\x00\u2028"}))

func (a *author) node(path []string) *yaml.Node {
	a.paths = append(a.paths, path)
	n := &yaml.Node{Kind: yaml.MappingNode}
	if len(path) > 0 {
		n.Kind = rapid.SampledFrom([]yaml.Kind{yaml.ScalarNode, yaml.MappingNode, yaml.SequenceNode}).Draw(a.T, "kind")
	}
	if n.Kind == yaml.ScalarNode || len(path) > 2 {
		styles := []yaml.Style{0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle, yaml.LiteralStyle, yaml.FoldedStyle}
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: words.Draw(a.T, "text"), Style: rapid.SampledFrom(styles).Draw(a.T, "style"), LineComment: a.comment()}
	}
	n.Style = rapid.SampledFrom([]yaml.Style{0, 0, 0, yaml.FlowStyle}).Draw(a.T, "style")
	for i := range rapid.IntRange(1, 3).Draw(a.T, "size") {
		key := strconv.Itoa(i)
		if n.Kind == yaml.MappingNode {
			key = "é/" + key
			n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key, HeadComment: a.comment()})
		}
		n.Content = append(n.Content, a.node(append(slices.Clip(path), key)))
	}
	return n
}

func (a *author) comment() string {
	if a.comments++; rapid.Bool().Draw(a.T, "comment") {
		return fmt.Sprintf("# NOTE%d.", a.comments)
	}
	return ""
}

// model makes a fix on plain Go values, apart from the package's own idea of it.
func model(v any, path []string, fix fault.Fix) any {
	if len(path) == 0 {
		return fix.Value
	}
	if list, isList := v.([]any); isList {
		i, _ := strconv.Atoi(path[0])
		if len(path) == 1 && fix.Op == fault.FixRemove {
			return slices.Delete(list, i, i+1)
		}
		list[i] = model(list[i], path[1:], fix)
		return list
	}
	object := maps.Clone(v.(map[string]any))
	old := object[path[0]]
	switch delete(object, path[0]); {
	case len(path) > 1 || fix.Op == fault.FixSet:
		object[path[0]] = model(old, path[1:], fix)
	case fix.Op == fault.FixRename:
		object[fix.Value] = old
	}
	return object
}

func TestAnyEditOfAnyStyleIsMadeAndKeepsTheRest(t *testing.T) {
	notes := regexp.MustCompile(`# NOTE\d+\.`)
	property.Check(t, func(t *rapid.T) {
		a := &author{T: t}
		written, err := yaml.Dump(a.node(nil), yaml.WithIndent(rapid.IntRange(2, 4).Draw(t, "indent")), yaml.WithLineWidth(30), yaml.WithCompactSeqIndent(rapid.Bool().Draw(t, "compact")))
		var before, after any
		if err != nil || yaml.Load(written, &before) != nil {
			t.Skip("the library cannot read its own comments here")
		}
		isJSON := rapid.IntRange(0, 4).Draw(t, "json") == 4
		if isJSON {
			written, _ = json.MarshalIndent(before, "", "\t")
		}
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
		text := strings.ReplaceAll(string(written), "\n", newline)

		tree, _ := spec.Parse(text)
		path := rapid.SampledFrom(a.paths[1:]).Draw(t, "path")
		old, fix := find(tree, path), set("", words.Draw(t, "value"))
		switch kind := rapid.IntRange(0, 4).Draw(t, "edit"); {
		case kind == 0:
			fix.Op = fault.FixRemove
		case kind == 1 && strings.HasPrefix(path[len(path)-1], "é"):
			fix.Op = fault.FixRename
		case kind == 2 && old.Entries != nil:
			path, old = append(slices.Clip(path), "new"), nil
		case kind == 3 && old.Text != "":
			fix.Value = string([]rune(old.Text)[:rapid.IntRange(0, len([]rune(old.Text))).Draw(t, "cut")])
		}
		fix.ConfigPath = fault.Pointer(path...)

		edited, refusals := Apply(text, fix)
		if err := yaml.Load([]byte(edited), &after); err != nil || refusals[0] != nil || !reflect.DeepEqual(after, model(before, path, fix)) {
			t.Fatalf("%q: %v %v\n%s\nbecame\n%s", fix, refusals, err, text, edited)
		}
		lost := slices.DeleteFunc(notes.FindAllString(text, -1), func(note string) bool {
			// A comment goes only with what it is inside: a map, a list, or a block scalar's header.
			inside := old != nil && fix.Op != fault.FixRename && len(old.Entries)+len(old.Items) > 0
			return inside || strings.Contains(edited, note) || (fix.Op == fault.FixRemove && regexp.MustCompile(`[|>][-+\d]* `+note).MatchString(text))
		})
		if len(lost) > 0 || (isJSON && !json.Valid([]byte(edited))) || strings.Count(edited, newline) != strings.Count(edited, "\n") {
			t.Fatalf("%q:\n%s\nbecame\n%s", fix, text, edited)
		}
	})
}

func FuzzApply(f *testing.F) {
	for _, e := range examples {
		for _, fix := range e.fixes {
			f.Add(e.before, string(fix.Op), fix.ConfigPath, fix.Value)
		}
	}
	f.Fuzz(func(t *testing.T, text, op, path, value string) {
		edited, refusals := Apply(text, fault.Fix{Op: fault.FixOp(op), ConfigPath: path, Value: value})
		if refusals[0] != nil {
			if edited != text {
				t.Fatalf("a refused edit gave %q", edited)
			}
			return
		}
		tree, err := spec.Parse(edited)
		if err != nil {
			t.Fatalf("%q: %v", edited, err)
		}
		if op == string(fault.FixSet) && find(tree, keysOf(path)).Text != value {
			t.Fatalf("%q lacks the value", edited)
		}
	})
}
