// Package spec reads a pipeline file: its syntax, directives and settings, with a finding for each fault.
package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// The limits on a pipeline file, beside setting.MaxDepth.
const (
	MaxBytes = 1 << 20
	// MaxAliasBytes bounds what aliases repeat; each value counts as its text and 16 bytes.
	MaxAliasBytes = 4 << 20
)

// Parse reads YAML or JSON into a tree with positions.
func Parse(text string) (*setting.Value, *fault.Error) {
	documents, err := parseAll(text)
	if err != nil {
		return nil, err
	}
	return only(documents)
}

func only(documents []*setting.Value) (*setting.Value, *fault.Error) {
	if len(documents) > 1 {
		return nil, documents[1].Mark(fault.New(fault.ConfigParse, "a second YAML document starts here").Suggest("Keep one pipeline, or one set of settings, in a file."))
	}
	return documents[0], nil
}

// parseAll returns the documents that are not empty, or else one that is.
func parseAll(text string) (documents []*setting.Value, _ *fault.Error) {
	if len(text) > MaxBytes {
		return nil, fault.New(fault.ConfigTooLarge, "the config is longer than %d bytes", MaxBytes).
			Suggest("Check that this is a pipeline file and not data.")
	}
	text = strings.TrimPrefix(text, "\uFEFF")
	// YAML parsers refuse some JSON, such as the surrogate pairs that Python writes.
	if json.Valid([]byte(text)) {
		document, err := setting.ParseJSON([]byte(text))
		return []*setting.Value{document}, err
	}
	// The library refuses the version whose rules it follows.
	if rest, marked := strings.CutPrefix(text, "%YAML 1.2"); marked {
		text = "%YAML 1.1" + rest
	}
	tooDeep := false
	limits := loaderlimits.New(loaderlimits.DepthFunc(func(depth int, _ *yaml.DepthContext) error {
		if tooDeep = depth > setting.MaxDepth; tooDeep {
			return setting.TooDeep()
		}
		return nil
	}))
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithPlugin(limits))
	if err != nil {
		return nil, fault.From(err, fault.Internal)
	}
	for c := new(converter); ; {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxError(text, err, tooDeep)
		}
		if value, invalid := c.value(&document, 0, false); invalid != nil {
			return nil, invalid
		} else if value.Shape != setting.Null {
			documents = append(documents, value)
		}
	}
	if documents == nil {
		return []*setting.Value{{Position: setting.Position{Line: 1, Column: 1}}}, nil
	}
	return documents, nil
}

func syntaxError(text string, err error, tooDeep bool) *fault.Error {
	at, message := setting.Position{Line: 1, Column: 1}, err.Error()
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		at, message = setting.Position{Line: max(load.Mark.Line, 1), Column: max(load.Mark.Column, 1)}, load.Message
	}
	if tooDeep {
		return at.Mark(setting.TooDeep())
	}
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	if at.Line > len(lines) {
		at = setting.Position{Line: len(lines), Column: len([]rune(lines[len(lines)-1])) + 1}
	}
	// The library quotes the name, which could be a password that starts with *.
	if strings.HasPrefix(message, "unknown anchor") {
		message = "a value that starts with * is an alias, and this one has no anchor"
	}
	invalid := at.Mark(fault.New(fault.ConfigParse, "invalid YAML: %s", message))
	switch line := lines[at.Line-1]; {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return invalid.Suggest("Indent with spaces, not tabs.")
	case !utf8.ValidString(text):
		return invalid.Suggest("The file is not UTF-8. Save it in that encoding.")
	case strings.HasPrefix(line, "```"):
		return invalid.Suggest("Remove the Markdown fence.")
	case strings.Contains(line, "${") && strings.Count(line, "{")+strings.Count(line, "[") > strings.Count(line, "${"):
		return invalid.Suggest(`Inside { } or [ ], put a directive in quotes: "${env:NAME}".`)
	}
	return invalid.Suggest(`Check the indentation and brackets, and quote a value that has ": " in it or starts with a symbol such as *, !, " or [.`)
}

// converter copies a YAML tree, expanding its aliases and merge keys.
type converter struct{ repeated int }

func position(node *yaml.Node) setting.Position {
	return setting.Position{Line: node.Line, Column: node.Column}
}

var scalarShapes = map[string]setting.Shape{
	"!!null": setting.Null, "!!bool": setting.Bool, "!!int": setting.Number, "!!float": setting.Number,
	"!!str": setting.Text, "!!timestamp": setting.Text, "!!merge": setting.Text,
}

func (c *converter) value(node *yaml.Node, depth int, aliased bool) (*setting.Value, *fault.Error) {
	v := &setting.Value{Position: position(node)}
	if aliased {
		c.repeated += 16 + len(node.Value)
	}
	switch {
	case c.repeated > MaxAliasBytes:
		return nil, v.Mark(fault.New(fault.ConfigTooLarge, "aliases repeat more than %d bytes", MaxAliasBytes).Suggest("Do not nest aliases inside what other aliases repeat."))
	case depth > setting.MaxDepth:
		return nil, v.Mark(setting.TooDeep())
	case node.Kind == yaml.DocumentNode && len(node.Content) > 0:
		return c.value(node.Content[0], depth, aliased)
	case node.Kind == yaml.AliasNode:
		return c.value(node.Alias, depth, true)
	case node.Kind == yaml.MappingNode:
		v.Shape = setting.Map
		return v, c.entries(v, node.Content, depth+1, aliased)
	case node.Kind == yaml.SequenceNode:
		v.Shape = setting.List
		for _, child := range node.Content {
			item, err := c.value(child, depth+1, aliased)
			if err != nil {
				return nil, err
			}
			v.Items = append(v.Items, item)
		}
	case node.Tag == "!include":
		return nil, v.Mark(fault.New(fault.ConfigUnsupported, "!include is not read, since a config is one text").Suggest("Put that file's text in its place."))
	case node.Kind == yaml.ScalarNode:
		// YAML takes the "!" that starts an expression as a tag, and would drop it.
		shape, known := scalarShapes[node.ShortTag()]
		if !known || node.Tag == "!" {
			return nil, v.Mark(fault.New(fault.ConfigParse, "YAML reads a value that starts with ! as a tag").Suggest("Put the whole value in quotes."))
		}
		v.Shape, v.Text = shape, node.Value
	}
	return v, nil
}

func (c *converter) entries(v *setting.Value, content []*yaml.Node, depth int, aliased bool) *fault.Error {
	seen := map[string]bool{}
	var merged []*setting.Value
	for pair := range slices.Chunk(content, 2) {
		key, at := pair[0], position(pair[0])
		value, err := c.value(pair[1], depth, aliased)
		switch {
		case err != nil:
			return err
		case key.Kind != yaml.ScalarNode:
			return at.Mark(fault.New(fault.ConfigParse, "a key must be text").Suggest("Put the key in quotes."))
		case key.ShortTag() == "!!merge" && value.Shape == setting.List:
			merged = append(merged, value.Items...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case seen[key.Value]:
			return at.Mark(setting.DuplicateKey(key.Value))
		default:
			seen[key.Value] = true
			v.Entries = append(v.Entries, setting.Entry{Key: key.Value, Value: value, Position: at})
		}
	}
	for _, base := range merged {
		if base.Shape != setting.Map {
			return base.Mark(fault.New(fault.ConfigParse, "<< merges a map, not %s", base.Shape).Suggest("Point the alias at a map."))
		}
		for _, entry := range base.Entries {
			if !seen[entry.Key] {
				seen[entry.Key], v.Entries = true, append(v.Entries, entry)
			}
		}
	}
	return nil
}

// textFor returns the first of the candidates that is read as the value, or else the value's JSON.
func textFor(v *setting.Value, candidates ...string) string {
	want := v.JSON()
	for _, candidate := range candidates {
		if got, err := Parse(candidate); err == nil && bytes.Equal(got.JSON(), want) {
			return candidate
		}
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, want, "", "  ") // it is valid
	return indented.String()
}
