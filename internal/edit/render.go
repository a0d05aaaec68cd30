package edit

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/spec"
)

// block writes a map's entries on lines of their own, without a final line end.
func (s *source) block(value *setting.Value, indent string) string {
	var lines []string
	for _, entry := range value.Entries {
		line := indent + s.key(entry.Key) + ":"
		if len(entry.Value.Entries) > 0 {
			line += s.newline + s.block(entry.Value, indent+s.step())
		} else {
			line += " " + s.inline(entry.Value, false)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, s.newline)
}

// inline writes a value on one line.
func (s *source) inline(value *setting.Value, inFlow bool) string {
	switch value.Shape {
	case setting.Map:
		return "{" + s.members(value) + "}"
	case setting.List:
		return "[" + s.members(value) + "]"
	case setting.Text:
		if s.isJSON || !canBePlain(value.Text, inFlow) {
			return doubleQuoted(value.Text)
		}
	}
	return value.Text
}

// members writes what stands between a map's or list's brackets.
func (s *source) members(value *setting.Value) string {
	var members []string
	for _, item := range value.Items {
		members = append(members, s.inline(item, true))
	}
	for _, entry := range value.Entries {
		members = append(members, s.key(entry.Key)+": "+s.inline(entry.Value, true))
	}
	return strings.Join(members, ", ")
}

func (s *source) key(name string) string {
	return s.inline(&setting.Value{Shape: setting.Text, Text: name}, true)
}

// canBePlain asks the parser, which knows best what needs quotes.
func canBePlain(text string, inFlow bool) bool {
	trial := "k: " + text
	if inFlow {
		trial = "{" + trial + "}"
	}
	parsed, err := spec.Parse(trial)
	return err == nil && isPrintable(text) && text != "<<" && same(parsed.Get("k"), &setting.Value{Shape: setting.Text, Text: text})
}

func isPrintable(text string) bool { return !strings.ContainsFunc(text, needsEscape) }

func needsEscape(r rune) bool { return r <= 0xFFFF && !unicode.IsGraphic(r) }

// doubleQuoted uses only the escapes that YAML and JSON share.
func doubleQuoted(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch short := strings.IndexRune("\"\\\n\r\t", r); {
		case short >= 0:
			quoted.WriteString(`\` + `"\nrt`[short:short+1])
		case needsEscape(r):
			fmt.Fprintf(&quoted, `\u%04x`, r)
		default:
			quoted.WriteRune(r)
		}
	}
	return `"` + quoted.String() + `"`
}

// Write spells a map as a YAML document.
func Write(document *setting.Value) string { return new(source).nested(document, "") }

// nested also gives each map in a list lines of its own.
func (s *source) nested(value *setting.Value, indent string) (text string) {
	for _, entry := range value.Entries {
		switch text += indent + s.key(entry.Key) + ":"; {
		case len(entry.Value.Entries) > 0:
			text += "\n" + s.nested(entry.Value, indent+"  ")
		case len(entry.Value.Items) > 0 && !slices.ContainsFunc(entry.Value.Items, func(item *setting.Value) bool { return len(item.Entries) == 0 }):
			text += "\n"
			for _, item := range entry.Value.Items {
				text += indent + "  - " + strings.TrimLeft(s.nested(item, indent+"    "), " ")
			}
		default:
			text += " " + s.inline(entry.Value, false) + "\n"
		}
	}
	return text
}
