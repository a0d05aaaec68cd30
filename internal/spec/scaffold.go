package spec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
)

// Example returns a block with only the settings that it needs, as YAML under key.
func Example(key string, info connector.Info, settings *setting.Field) string {
	first, indent := "  ", "  "
	if key == "transforms" {
		first, indent = "  - ", "    "
	}
	lines := []string{key + ":", first + "type: " + info.Name}
	for _, field := range settings.Fields {
		if field.Required || field.Scaffold {
			lines = append(lines, indent+field.Name+": "+field.Example)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// Scaffold returns a commented pipeline file. Each optional setting is a line that only needs its # removed.
func Scaffold(name string, source connector.Definition[connector.Source], sink connector.Definition[connector.Sink]) string {
	var text strings.Builder
	if !identifier().MatchString(name) || strings.EqualFold(name, "null") {
		name = strconv.Quote(name)
	}
	fmt.Fprintf(&text, "# Edit the values, then validate, preview and run.\nname: %s\n\n", name)
	writeBlock(&text, "source", source.Info, source.Settings())
	text.WriteString("\n# transforms:\n#   - type: filter\n#     where: amount > 0\n\n")
	writeBlock(&text, "sink", sink.Info, sink.Settings())
	return text.String()
}

func writeBlock(text *strings.Builder, key string, info connector.Info, settings *setting.Field) {
	fmt.Fprintf(text, "# %s\n%s:\n  type: %s\n", info.Description, key, info.Name)
	for _, field := range settings.Fields {
		value, mark, doc := cmp.Or(field.Example, field.Default), "# ", field.Doc
		if field.Required || field.Scaffold {
			mark = ""
		}
		if field.Kind == setting.KindBool {
			value = cmp.Or(value, "false")
		}
		if len(field.Choices) > 0 {
			value = cmp.Or(value, field.Choices[0])
		}
		if len(field.Choices) > 1 {
			doc = strings.Join(field.Choices, " | ") + ". " + doc
		}
		fmt.Fprintf(text, "  %s%s: %s  # %s\n", mark, field.Name, value, doc)
	}
}
