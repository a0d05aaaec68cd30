package edit

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/spec"
)

func set(path, value string) fault.Fix {
	return fault.Fix{Op: fault.FixSet, ConfigPath: path, Value: value}
}
func rename(path, name string) fault.Fix {
	return fault.Fix{Op: fault.FixRename, ConfigPath: path, Value: name}
}
func remove(path string) fault.Fix { return fault.Fix{Op: fault.FixRemove, ConfigPath: path} }

type example struct {
	before, after string
	fixes         []fault.Fix
}

func edits(before, after string, fixes ...fault.Fix) example { return example{before, after, fixes} }

var examples = []example{
	edits("# é\na:   OLD  # c\nb: 1\n", "# é\na:   new  # c\nb: 1\n", set("/a", "new")),
	edits("é😀: {ü: 'x', v: \"y\"}\n", "é😀: {ü: 'it''s', v: \"\\\"\\n\"}\n", set("/é😀/ü", "it's"), set("/é😀/v", "\"\n")),
	edits("a: x\nb: -1\nc: '-1'\nd: [NULL]\n", "a: \"007\"\nb: 1\nc: '1'\nd: [\"NULL\"]\n", set("/a", "007"), set("/b", "1"), set("/c", "1"), set("/d/0", "NULL")),
	edits("a: x\nb: {c: x}\n", "a: ${env:X}\nb: {c: \"${env:X}\"}\n", set("/a", "${env:X}"), set("/b/c", "${env:X}")),
	edits("a:  # c\nb: {c, d: }\ne:\n  -\n", "a: 1  # c\nb: {c: 2, d: 3 }\ne:\n  - 4\n", set("/a", "1"), set("/b/c", "2"), set("/b/d", "3"), set("/e/0", "4")),
	edits("a: &x !!str old\nb:\n- 1\n- 2\nc: 1\n", "a: &x !!str new\nb:\n  x\nc: 1\n", set("/a", "new"), set("/b", "x")),
	edits("a: \"x\u2028y\"\nb: old\n", "a: \"x\u2028y\"\nb: new\n", set("/b", "new")),
	edits("---\n---\na: old\n...\n", "---\n---\na: new\n...\n", set("/a", "new")),

	// A value that is cut keeps its lines, escapes and style.
	edits("a: one\n  two three\n  four # c\nb: 1\n", "a: one\n  two th # c\nb: 1\n", set("/a", "one two th")),
	edits("a: | # c\n  one\n\n    two\n  # three\nb: 1\n", "a: |- # c\n  one\n\n    tw\nb: 1\n", set("/a", "one\n\n  tw")),
	edits("a: >+\n  one\n  two\n\nb: 1\n", "a: >-\n  one\n  t\n\nb: 1\n", set("/a", "one t")),
	edits("a: 'it''s\n  so long'\n", "a: 'it''s\n  so'\n", set("/a", "it's so")),
	edits("a: \"\\u00e9\\x20\\\n  b\\tc d\"\n", "a: \"\\u00e9\\x20\\\n  b\\tc\"\n", set("/a", "é b\tc")),
	edits(`{"a":"\ud83d\ude00\/ more"}`+"\n", `{"a":"\ud83d\ude00\/"}`+"\n", set("/a", "😀/")),
	edits("a: see:this\n", "a: \"see:\"\n", set("/a", "see:")),
	edits("a: |\n    old\nb: >  # c\n  old\n", "a: |\n    x\n    y\nb: \" x\"  # c\n", set("/a", "x\ny\n"), set("/b", " x")),

	edits("old:   # c\n  'k': 1\n  \"j\": {i: 2}\n", "new:   # c\n  'l': 3\n  \"m\": {n: 2}\n",
		rename("/old", "new"), rename("/old/k", "l"), set("/old/k", "3"), rename("/old/j", "m"), rename("/old/j/i", "n")),
	edits("{\n\t\"a/b\":{\"c\":-1}\n}\n", "{\n\t\"d\":{\"c\":1}\n}\n", rename("/a~1b", "d"), set("/a~1b/c", "1")),

	edits("a: 1\n# above\nb:\n  - x # inside\n  - y # beside\n# below\nc: |\n  text\nd: 1\n", "a: 1\n# above\n# beside\n# below\nd: 1\n", remove("/b"), remove("/c")),
	edits("a: 1\nb: 2\n", "a: 1\n", remove("/b")),
	edits("l:\n- a: 1\n  b: 2\n- c\n- d: 1\n- e\n", "l:\n- b: 2\n- e\n", remove("/l/0/a"), remove("/l/1"), remove("/l/2")),
	edits("a:\n  b: 1\nc: # c\n- 1\n", "a: {}\nc: # c\n  []\n", remove("/a/b"), remove("/c/0")),
	edits("a: {b: 1, c: [1, 2], d: 3}\ne: [x]\n", "a: {c: [1]}\ne: []\n", remove("/a/b"), remove("/a/d"), remove("/a/c/1"), remove("/e/0")),
	edits("{\n  \"a\": 1,\n  \"b\": [\n    2\n  ],\n  \"c\": null\n}\n", "{\n  \"b\": [\n    2\n  ]\n}\n", remove("/a"), remove("/c")),
	edits("a: {b: 1, # c\n  d: 2}\n", "a: {b: 1 # c\n  }\n", remove("/a/d")),

	edits("a:\n    b: 1 # c\n\n# next\nd: 1\n", "a:\n    b: 1 # c\n    e:\n        f: true\n\n# next\nd: 1\n", set("/a/e/f", "true")),
	edits("l:\n  - a: 1\n", "l:\n  - a: 1\n    b: x\n", set("/l/0/b", "x")),
	edits("a: {b: 1}\nc: {}\nd: ~ # c\n", "a: {b: 1, e: x}\nc: {e: x}\nd: # c\n  e: x\n", set("/a/e", "x"), set("/c/e", "x"), set("/d/e", "x")),
	edits("{\n  \"a\": null\n}\n", "{\n  \"a\": {\"c\": 1},\n  \"b\": \"x\"\n}\n", set("/b", "x"), set("/a/c", "1")),
	edits("a: {\n  b: 1 # c\n}\n", "a: {\n  b: 1, # c\n  d: 2\n}\n", set("/a/d", "2")),

	edits("a: &x old\nb: *x\nc: [*x, *x]\n", "a: &x old\nb: new\nc: [*x, z]\n", set("/b", "new"), set("/c/1", "z")),
	edits("a: &x {pth: 1}\nb: {<<: *x, c: 2}\nd: *x\n", "a: &x {path: 1}\nb: {<<: *x, c: 2, e: 3}\nf: *x\n",
		rename("/a/pth", "path"), rename("/b/pth", "path"), rename("/d/pth", "path"), rename("/d", "f"), set("/b/e", "3")),
	edits("a: &x [p, q]\nb: *x\n", "a: &x [r]\nb: *x\n", remove("/a/0"), remove("/b/0"), set("/a/1", "r"), set("/b/1", "r")),
	edits("a: &x old\nb: *x\n", "a: &x new\nb: new\n", set("/a", "new"), set("/b", "new")),
}

func TestAnEditChangesOnlyWhatItMust(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"as it is":          func(text string) string { return text },
		"CRLF and BOM":      func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"no final line end": func(text string) string { return strings.TrimSuffix(text, "\n") },
	} {
		for _, e := range examples {
			got, refusals := Apply(save(e.before), e.fixes...)
			if got != save(e.after) {
				t.Errorf("%s: %q\n got %q\nwant %q\n%v", name, save(e.before), got, save(e.after), refusals)
			}
		}
	}
}

func TestAnEditThatWouldChangeMoreIsRefused(t *testing.T) {
	const shared = "a: &x {k: 1}\nb: *x\nc: {<<: *x, own: 1}\nl: [1]\n"
	for _, fix := range []fault.Fix{
		set("/a/k", "2"), set("/b/k", "2"), set("/a/new", "2"), rename("/c/k", "j"), remove("/c/k"), remove("/a"), rename("/c/own", "k"),
		rename("/a", "b"), rename("/l/0", "x"), remove("/none"), set("/l/1", "x"), set("/c/own/x", "1"), set("", "x"), {Op: "move", ConfigPath: "/l"},
	} {
		got, refusals := Apply(shared, fix, set("/l/0", "2"))
		if refusals[0] == nil || refusals[0].Code != fault.RepairEdit || refusals[1] != nil || got != strings.Replace(shared, "[1]", "[2]", 1) {
			t.Errorf("%v: got %q, %v", fix, got, refusals)
		}
	}
	if got, refusals := Apply("a: [", set("/a", "1")); got != "a: [" || refusals[0].Code != fault.ConfigParse {
		t.Errorf("got %q, %v", got, refusals)
	}
}

func TestInsert(t *testing.T) {
	value, _ := spec.Parse(`{"type": "file", "streams": ["a", "b*", "*c"], "mask": {"*mail*": "hash"}}`)
	const entry = "  x:\n    type: file\n    streams: [a, b*, \"*c\"]\n    mask:\n      \"*mail*\": hash"
	for before, after := range map[string]string{
		"":                       "c:\n" + entry + "\n",
		"# only this":            "# only this\nc:\n" + entry + "\n",
		"---\n":                  "---\nc:\n" + entry + "\n",
		"c:\n# none yet\ns: 1\n": "c:\n" + entry + "\n# none yet\ns: 1\n",
		"c:\n  y: |\n    text":   "c:\n" + entry + "\n  y: |\n    text",
		`{"c": {}}`:              `{"c": {"x": {"type": "file", "streams": ["a", "b*", "*c"], "mask": {"*mail*": "hash"}}}}`,
	} {
		if got, err := Insert(before, "/c/x", value); got != after {
			t.Errorf("%q: %v\n got %q\nwant %q", before, err, got, after)
		}
	}
	if _, err := Insert("c: {x: 1}", "/c/x", &setting.Value{}); err == nil {
		t.Error("a key was replaced")
	}
}
