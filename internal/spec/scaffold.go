package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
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

// Draft is what a new pipeline file is written from.
type Draft struct {
	Name         string
	Source, Sink DraftEnd
	// Streams is what the source's connection was found to hold, and Offered how many it has in all.
	Streams []connector.Stream
	Offered int
}

// DraftEnd is a connector, perhaps reached through a connection.
type DraftEnd struct {
	Connection *Connection

	info     connector.Info
	settings *setting.Field
	fixed    bool
}

// NewDraftEnd takes nil for no connection.
func NewDraftEnd[T any](definition connector.Definition[T], c *Connection) DraftEnd {
	return DraftEnd{c, definition.Info, definition.Settings(), c != nil && picksStreams(c, definition)}
}

// Text returns a commented pipeline file. Each optional setting is a line that only needs its # removed.
func (d *Draft) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "# Edit the values, then validate, preview, rehearse and run.\nname: %s\n\n", scalar(d.Name))
	picks, read := d.picks()
	d.Source.write(&text, "source", picks)
	d.writeStreams(&text)
	text.WriteString("\n# transforms:\n#   - type: filter\n#     where: amount > 0\n\n")
	d.Sink.write(&text, "sink", d.writeMode(read))
	return text.String()
}

// picks returns the source's settings for all the streams or, if it reads one at a time, for the first.
// The value "" keeps a setting a comment.
func (d *Draft) picks() (values map[string]string, read []connector.Stream) {
	if len(d.Streams) == 0 || d.Streams[0].Pick.Key == "" {
		return nil, d.Streams
	}
	first := d.Streams[0].Pick
	several := first.Key + "s"
	if len(d.Streams) == 1 || d.Source.settings.Member(several) == nil {
		return map[string]string{first.Key: scalar(first.Value)}, d.Streams[:1]
	}
	var names []string
	for _, stream := range d.Streams {
		names = append(names, stream.Pick.Value)
	}
	return map[string]string{first.Key: "", several: list(names)}, d.Streams
}

// writeMode upserts if every stream has a key, since then a run can be repeated.
func (d *Draft) writeMode(read []connector.Stream) map[string]string {
	write := d.Sink.settings.Member("write")
	keyless := slices.ContainsFunc(read, func(stream connector.Stream) bool { return len(stream.Key) == 0 })
	if len(read) == 0 || keyless || write == nil || !slices.Contains(write.Choices, string(connector.Upsert)) {
		return nil
	}
	values := map[string]string{"write": string(connector.Upsert)}
	if len(read) == 1 {
		values["key"] = list(read[0].Key)
	}
	return values
}

func (d *Draft) writeStreams(text *strings.Builder) {
	if len(d.Streams) > 0 {
		text.WriteString("# Found in the connection:\n")
	}
	for _, stream := range d.Streams {
		key := "no key"
		if len(stream.Key) > 0 {
			key = "key " + list(stream.Key)
		}
		fmt.Fprintf(text, "#   %s: %s\n", scalar(cmp.Or(stream.Pick.Value, stream.Name)), key)
	}
	if more := d.Offered - len(d.Streams); more > 0 {
		fmt.Fprintf(text, "#   and %d more, which this file does not read; discover lists them\n", more)
	}
}

func (e *DraftEnd) write(text *strings.Builder, key string, values map[string]string) {
	fmt.Fprintf(text, "# %s\n%s:\n", e.info.Description, key)
	if e.Connection == nil {
		fmt.Fprintf(text, "  type: %s\n", e.info.Name)
	} else {
		fmt.Fprintf(text, "  %s: %s\n", connectionKey, scalar(e.Connection.Name))
	}
	for _, field := range e.settings.Fields {
		if e.Connection != nil && e.Connection.Setting(&field) != nil {
			continue
		}
		value, given := values[field.Name]
		mark, doc := "# ", field.Doc
		if value != "" || (!given && (field.Required || (field.Scaffold && !e.fixed))) {
			mark = ""
		}
		if value = cmp.Or(value, field.Example, field.Default); field.Kind == setting.KindBool {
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

// scalar writes text, which may be a source's, so that it is read back as that text and never as a directive.
func scalar(text string) string {
	if identifier().MatchString(text) && !slices.Contains([]string{"null", "true", "false"}, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(dialect.Literal(text))
}

func list(texts []string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = scalar(text)
	}
	return "[" + strings.Join(items, ", ") + "]"
}
