package edit

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/spec"
)

// The characters that YAML takes as line ends, and as space.
const (
	breaks = "\n\r\u0085\u2028\u2029"
	blanks = " \t" + breaks
)

// source finds the bytes of a text's nodes. The parser says only where each starts.
type source struct {
	text string
	// root is nil if the text holds no value.
	root *yaml.Node
	// lines has the offset of each line, and newline is how the first one ends.
	lines   []int
	newline string
	isJSON  bool
}

func newSource(d document) *source {
	body := strings.TrimPrefix(d.text, "\uFEFF")
	s := &source{text: d.text, lines: []int{len(d.text) - len(body)}, newline: "\n", isJSON: json.Valid([]byte(body))}
	for i, r := range d.text {
		if r == '\n' || (!s.isJSON && strings.ContainsRune(breaks, r) && !strings.HasPrefix(d.text[i:], "\r\n")) {
			s.lines = append(s.lines, i+utf8.RuneLen(r))
		}
	}
	if first, _, _ := strings.Cut(body, "\n"); strings.HasSuffix(first, "\r") {
		s.newline = "\r\n"
	}
	if s.isJSON {
		s.root = nodeOf(d.tree)
		return s
	}
	var documents []yaml.Node
	_ = yaml.Load([]byte(body), &documents, yaml.WithAllDocuments()) // it has been parsed before
	for _, document := range documents {
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			s.root = document.Content[0]
		}
	}
	return s
}

// nodeOf describes JSON as the flow style of YAML, whose parser refuses some of it.
func nodeOf(v *setting.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: v.Text, Line: v.Line, Column: v.Column}
	switch v.Shape {
	case setting.Null:
		n.Value = "null"
	case setting.Text:
		n.Style = yaml.DoubleQuotedStyle
	case setting.List:
		n.Kind, n.Style = yaml.SequenceNode, yaml.FlowStyle
	case setting.Map:
		n.Kind, n.Style = yaml.MappingNode, yaml.FlowStyle
	}
	for _, item := range v.Items {
		n.Content = append(n.Content, nodeOf(item))
	}
	for _, entry := range v.Entries {
		n.Content = append(n.Content, nodeOf(&setting.Value{Shape: setting.Text, Text: entry.Key, Position: entry.Position}), nodeOf(entry.Value))
	}
	return n
}

func isFlow(n *yaml.Node) bool  { return n.Style&yaml.FlowStyle != 0 }
func isBlock(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// isEmpty reports whether nothing is written for the node, as after "key:".
func isEmpty(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style&^yaml.TaggedStyle == 0
}

func (s *source) at(offset int, prefix string) bool {
	return strings.HasPrefix(s.text[offset:], prefix)
}

// past returns the offset after any of these characters, and until that of the first one.
func (s *source) past(offset int, characters string) int {
	return len(s.text) - len(strings.TrimLeft(s.text[offset:], characters))
}

func (s *source) until(offset int, characters string) int {
	if i := strings.IndexAny(s.text[offset:], characters); i >= 0 {
		return offset + i
	}
	return len(s.text)
}

// before returns the offset at which a run of these characters starts that ends at offset.
func (s *source) before(offset int, characters string) int {
	return len(strings.TrimRight(s.text[:offset], characters))
}

// token skips space and comments.
func (s *source) token(offset int) int {
	for offset = s.past(offset, blanks); s.at(offset, "#"); {
		offset = s.past(s.until(offset, breaks), blanks)
	}
	return offset
}

// line returns the offsets of the line that holds offset, and of the next.
func (s *source) line(offset int) (start, next int) {
	i, _ := slices.BinarySearch(s.lines, offset+1)
	if i == len(s.lines) {
		return s.lines[i-1], len(s.text)
	}
	return s.lines[max(i-1, 0)], s.lines[i]
}

// margin returns what stands before offset on its line, and whether that is only indentation.
func (s *source) margin(offset int) (text string, isIndent bool) {
	start, _ := s.line(offset)
	text = s.text[min(start, offset):offset]
	return text, strings.Trim(text, " \t") == ""
}

// start is the offset of a node, with its anchor and tag.
func (s *source) start(n *yaml.Node) int {
	offset := s.lines[min(max(n.Line, 1), len(s.lines))-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[offset:])
		offset += size
	}
	return offset
}

// content is the offset of a node after its anchor and tag.
func (s *source) content(n *yaml.Node) int {
	offset := s.start(n)
	for _, present := range []bool{n.Anchor != "", n.Style&yaml.TaggedStyle != 0} {
		if present {
			offset = s.until(s.token(offset), blanks+",]}")
		}
	}
	if isEmpty(n) {
		return offset
	}
	return s.token(offset)
}

// end is the offset after a node's last character, without any comment.
func (s *source) end(n *yaml.Node) int {
	from := s.content(n)
	if n.Kind == yaml.AliasNode {
		return min(from+1+len(n.Value), len(s.text))
	}
	if n.Kind == yaml.ScalarNode {
		return s.scalarEnd(n, from)
	}
	last := min(from+1, len(s.text))
	if len(n.Content) > 0 {
		last = s.end(n.Content[len(n.Content)-1])
	}
	// The one pair in [a: 1] is a flow map without braces.
	if !isFlow(n) || (n.Kind == yaml.MappingNode && !s.at(from, "{")) {
		return last
	}
	for last = s.token(last); s.at(last, ",") || s.at(last, ":"); {
		last = s.token(last + 1)
	}
	return min(last+1, len(s.text))
}

var quoted = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)^("(\\.|[^"\\])*"|'(''|[^'])*')`) })

func (s *source) scalarEnd(n *yaml.Node, from int) int {
	if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		return from + len(quoted().FindString(s.text[from:]))
	}
	return s.prefixEnd(n, n.Value)
}

// prefixEnd is the offset after the last character of a prefix of a scalar's value that is not space.
// Folding and indentation change only space, so the others can be counted.
func (s *source) prefixEnd(n *yaml.Node, prefix string) int {
	offset, left := s.content(n), countVisible(prefix)
	switch {
	case isBlock(n) && left == 0:
		return s.until(offset, blanks)
	case isBlock(n):
		offset = s.until(offset, breaks)
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		offset = min(offset+1, len(s.text))
	}
	for left > 0 && offset < len(s.text) {
		written, meant := character(s.text[offset:], n.Style)
		offset, left = offset+len(written), left-countVisible(meant)
	}
	return offset
}

func countVisible(text string) (count int) {
	for _, r := range text {
		if !strings.ContainsRune(blanks, r) {
			count++
		}
	}
	return count
}

var escape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^\\((?i:ud[89ab]..\\ud[c-f]..)|x..|u....|U........|.)`)
})

// character returns the first character of text in a scalar of that style, as it is written and as it is meant.
func character(text string, style yaml.Style) (written, meant string) {
	if style&yaml.SingleQuotedStyle != 0 && strings.HasPrefix(text, "''") {
		return "''", "'"
	}
	if style&yaml.DoubleQuotedStyle != 0 && text[0] == '\\' {
		written = escape().FindString(text)
		if value, err := spec.Parse(`"` + written + `"`); err == nil && written != "" {
			return written, value.Text
		}
	}
	_, size := utf8.DecodeRuneInString(text)
	return text[:size], text[:size]
}
