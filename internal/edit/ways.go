package edit

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// splice puts text in place of some bytes.
type splice struct {
	from, to int
	text     string
}

// way is one attempt at an edit: splices in the order of the text.
type way []splice

func (w way) onto(text string) string {
	var edited strings.Builder
	done := 0
	for _, s := range w {
		from := max(s.from, done)
		edited.WriteString(text[done:from] + s.text)
		done = max(s.to, from)
	}
	return edited.String() + text[done:]
}

// slot is an entry of a map or an item of a list. Index is its value's, in the parent's Content.
type slot struct {
	parent *yaml.Node
	index  int
}

func (p slot) value() *yaml.Node { return p.parent.Content[p.index] }
func (p slot) key() *yaml.Node   { return p.parent.Content[p.index-1] }

// slotOf also looks in what a map merges.
func slotOf(n *yaml.Node, key string) (slot, bool) {
	if n.Kind == yaml.SequenceNode {
		i, err := strconv.Atoi(key)
		return slot{n, i}, err == nil && i >= 0 && i < len(n.Content)
	}
	var merged []*yaml.Node
	for i := 1; i < len(n.Content); i += 2 {
		switch p := (slot{n, i}); {
		case p.key().ShortTag() != "!!merge" && p.key().Value == key:
			return p, true
		case p.key().ShortTag() != "!!merge":
		case anchored(p.value()).Kind == yaml.SequenceNode:
			merged = append(merged, anchored(p.value()).Content...)
		default:
			merged = append(merged, p.value())
		}
	}
	for _, base := range merged {
		if p, found := slotOf(anchored(base), key); found {
			return p, true
		}
	}
	return slot{}, false
}

func anchored(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// ways lists the attempts at a change that the tree allows.
func (s *source) ways(c change) []way {
	if s.root == nil {
		return s.begin(nested(c.path, c.value))
	}
	var p slot
	for n, path := s.root, c.path; len(path) > 0; n, path = anchored(p.value()), path[1:] {
		next, found := slotOf(n, path[0])
		switch {
		case found:
			p = next
		case n.Kind == yaml.MappingNode:
			return s.add(n, nested(path, c.value))
		case p.parent == nil:
			return nil
		default:
			return s.set(p, nested(path, c.value))
		}
	}
	switch c.op {
	case fault.FixRename:
		return s.rewrite(p.key(), &setting.Value{Shape: setting.Text, Text: c.name}, isFlow(p.parent))
	case fault.FixRemove:
		return s.remove(p)
	default:
		return s.set(p, c.value)
	}
}

func (s *source) set(p slot, value *setting.Value) (ways []way) {
	old, inMap := p.value(), p.parent.Kind == yaml.MappingNode
	from, to := s.content(old), s.end(old)
	if value.Shape == setting.Map && inMap && !isFlow(p.parent) {
		lines := s.block(value, s.indentAt(s.start(p.key()))+s.step())
		ways = append(ways, way{{s.before(from, " \t"), to, ""}, {s.until(to, breaks), 0, s.newline + lines}})
	}
	if old.Kind == yaml.ScalarNode && !isEmpty(old) {
		return append(ways, s.rewrite(old, value, isFlow(p.parent))...)
	}
	text := s.inline(value, isFlow(p.parent))
	if !isEmpty(old) {
		return append(ways, way{{from, to, text}}, way{{from, to, s.step() + text}})
	}
	if ways = append(ways, way{{s.before(from, " \t"), 0, " " + text}}, way{{from, 0, " " + text}}); inMap {
		ways = append(ways, way{{s.end(p.key()), 0, ": " + text}})
	}
	return ways
}

// rewrite gives a scalar another value, in its own style if that can hold it.
func (s *source) rewrite(n *yaml.Node, value *setting.Value, inFlow bool) (ways []way) {
	from, to, text := s.content(n), s.end(n), value.Text
	isText := value.Shape == setting.Text
	isCut := isText && text != "" && strings.HasPrefix(n.Value, text)
	if isBlock(n) {
		indicator, body := s.until(from, blanks), s.until(from, breaks)
		header := splice{from, indicator, strings.NewReplacer("-", "", "+", "").Replace(s.text[from:indicator])}
		if !strings.HasSuffix(text, "\n") {
			header.text += "-"
		}
		if isCut {
			ways = append(ways, way{header, {s.prefixEnd(n, text), to, ""}})
		}
		if first := s.past(body, blanks); isText && first < to {
			indent, _ := s.margin(first)
			ways = append(ways, way{header, {first, to, strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", s.newline+indent)}})
		}
		return append(ways, way{{from, indicator, s.inline(value, false)}, {body, to, ""}})
	}
	quote := map[yaml.Style]string{yaml.SingleQuotedStyle: "'", yaml.DoubleQuotedStyle: `"`}[n.Style&^yaml.TaggedStyle]
	if isCut {
		ways = append(ways, way{{s.prefixEnd(n, text), to - len(quote), ""}})
	}
	switch {
	case isText && quote == "'" && isPrintable(text):
		ways = append(ways, way{{from, to, "'" + strings.ReplaceAll(text, "'", "''") + "'"}})
	case isText && quote == `"`:
		ways = append(ways, way{{from, to, doubleQuoted(text)}})
	}
	// In {"a":"b"} only the quotes keep the parts apart.
	return append(ways, way{{from, to, s.inline(value, inFlow)}}, way{{from, to, " " + s.inline(value, inFlow)}}, way{{from, to, doubleQuoted(text)}})
}

// begin writes the first value into a text that has only comments, if anything.
func (s *source) begin(value *setting.Value) []way {
	lines := s.block(value, "") + s.newline
	if last, _ := s.margin(len(s.text)); last != "" {
		lines = s.newline + lines
	}
	return []way{{{len(s.text), 0, lines}}}
}

// add gives a map the entries of another, after its own.
func (s *source) add(n *yaml.Node, entries *setting.Value) []way {
	if isFlow(n) {
		text := s.members(entries)
		if len(n.Content) == 0 {
			return []way{{{s.end(n) - 1, 0, text}}}
		}
		last := slot{n, len(n.Content) - 1}
		key, end := s.start(last.key()), s.end(last.value())
		gap := " "
		if indent, ownLine := s.margin(key); ownLine {
			gap = s.newline + indent
			// A comment stays on its entry's line.
			if after := s.past(end, " \t"); s.at(after, "#") {
				return []way{{{end, 0, ","}, {s.until(after, breaks), 0, gap + text}}}
			}
		}
		return []way{{{end, 0, "," + gap + text}}, {{key, 0, text + "," + gap}}}
	}
	last := slot{n, len(n.Content) - 1}
	key := s.start(last.key())
	indent := s.indentAt(key)
	lines := s.block(entries, indent)
	// A line end after a block scalar can become part of its value; the entry then goes before the last.
	return []way{{{s.until(s.end(last.value()), breaks), 0, s.newline + lines}}, {{key, 0, lines[len(indent):] + s.newline + indent}}}
}

// indentAt returns the spaces that reach the column of offset.
func (s *source) indentAt(offset int) string {
	margin, _ := s.margin(offset)
	return strings.Repeat(" ", utf8.RuneCountInString(margin))
}

// step returns how far the text indents its first nested map, or else two spaces.
func (s *source) step() string {
	if s.root != nil && s.root.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(s.root.Content, 2) {
			if inner := pair[1]; inner.Kind == yaml.MappingNode && !isFlow(inner) && inner.Content[0].Column > pair[0].Column {
				return strings.Repeat(" ", inner.Content[0].Column-pair[0].Column)
			}
		}
	}
	return "  "
}

// remove takes out a slot with the comments inside it, and leaves those around it.
func (s *source) remove(p slot) []way {
	width, empty := 1, "[]"
	if p.parent.Kind == yaml.MappingNode {
		width, empty = 2, "{}"
	}
	first := p.index + 1 - width
	from, to := s.start(p.parent.Content[first]), s.end(p.value())
	previousEnd := s.content(p.parent)
	if first > 0 {
		previousEnd = s.end(p.parent.Content[first-1])
	}
	if isFlow(p.parent) {
		comma := s.token(to)
		switch {
		case s.at(comma, ",") && comma == s.past(to, " \t"):
			return []way{{s.erase(from, comma+1)}}
		case s.at(comma, ","):
			return []way{{s.erase(from, to), {comma, comma + 1, ""}}}
		case first == 0:
			return []way{{s.erase(from, to)}}
		}
		comma = s.token(previousEnd)
		if s.past(min(comma+1, from), " \t") == from {
			return []way{{{comma, to, ""}}}
		}
		return []way{{{comma, min(comma+1, from), ""}, s.erase(from, to)}}
	}
	if p.parent.Kind == yaml.SequenceNode {
		from = s.token(previousEnd)
	}
	if len(p.parent.Content) > width {
		return []way{{s.erase(from, to)}, {s.erase(from, s.before(s.past(to, blanks), " \t"))}}
	}
	// With nothing in it, a block would read as null.
	ways := []way{{{from, to, empty}}, {{from, to, s.step() + empty}}}
	if lead := s.before(from, blanks); p.parent != s.root && !strings.Contains(s.text[s.lineStart(lead):lead], "#") {
		return append([]way{{{lead, to, " " + empty}}}, ways...)
	}
	return ways
}

func (s *source) lineStart(offset int) int {
	margin, _ := s.margin(offset)
	return offset - len(margin)
}

// erase removes some text with the space after it, and its line if nothing else stands there.
func (s *source) erase(from, to int) splice {
	to = s.past(max(from, to), " \t")
	_, next := s.line(to)
	switch margin, ownLine := s.margin(from); {
	case s.at(to, "#") && !ownLine && s.before(from, " \t") == from:
		return splice{from, to, " "}
	case s.until(to, breaks) != to:
		return splice{from, to, ""}
	case ownLine && to == len(s.text):
		// The text goes on having no final line end.
		return splice{len(strings.TrimSuffix(s.text[:from-len(margin)], s.newline)), to, ""}
	case ownLine:
		return splice{from - len(margin), next, ""}
	case strings.HasSuffix(strings.TrimRight(margin, " "), "-"):
		// What follows moves up beside the list's dash.
		return splice{from, s.past(to, blanks), ""}
	}
	return splice{s.before(from, " \t"), to, ""}
}
