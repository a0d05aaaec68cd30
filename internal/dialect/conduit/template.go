package conduit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
	"unicode/utf8"

	"github.com/penstock-io/penstock/internal/transform/opencdc"
)

// mostTemplateBytes bounds a template's depth, and mostCodeBytes what nested calls make of it.
const (
	mostTemplateBytes = 16 << 10
	mostCodeBytes     = 64 << 10
)

// template is one of Go's, parsed.
type template parse.ListNode

// template is nil after a finding.
func (n node) template(text string) *template {
	if len(text) > mostTemplateBytes {
		n.unsupported("the template is longer than %d bytes", mostTemplateBytes).Suggest("Split it over several processors.")
		return nil
	}
	tree, trees := parse.New(n.name()), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		n.invalid("%s", shown(err.Error())).Suggest("Mend the Go template. A $ before a name is an environment variable here, as in Conduit.")
		return nil
	}
	return (*template)(tree.Root)
}

// spell gives the native text of a template that has only text and the collection, and otherwise "".
func (t *template) spell(collection string) string {
	var text strings.Builder
	for i := 0; t != nil && i < len(t.Nodes); i++ {
		switch n := t.Nodes[i].(type) {
		case *parse.TextNode:
			text.WriteString(directives(string(n.Text)))
		case *parse.ActionNode:
			if collection == "" || strings.HasSuffix(text.String(), "$") || !slices.Equal((&scope{}).pipe(n.Pipe).path, collectionPath()) {
				return ""
			}
			text.WriteString(collection)
		default:
			return ""
		}
	}
	return text.String()
}

// compile is nil after a finding, or without a template.
func (n node) compile(t *template, on *scope, as func(*scope, *template) value) *value {
	if t == nil {
		return nil
	}
	compiled := as(on, t)
	if on.problem != "" {
		n.unsupported("%s cannot be translated: %s", n.name(), shown(on.problem)).
			Suggest("Templates may have text, fields, if and these functions: %s.", strings.Join(functionNames(), ", "))
		return nil
	}
	return &compiled
}

// kind is what Go would have at hand.
type kind uint8

const (
	// opaque is what can only be looked into, or be written as JSON if it has code.
	opaque kind = iota
	text
	truth
	number
	// member may be of any type, or missing.
	member
	// data is a key or a side of the payload: an object, base64 or null.
	data
	// bytes has the code of its text.
	bytes
	operation
	moment
	null
)

// value is a part of a template, as an expression.
type value struct {
	code string
	kind kind
	// path is set for a field of the record, and literal for fixed text.
	path    opencdc.Path
	literal *string
	// holds is the code for whether it counts as true, and base64 that for its bytes, where there is a better one than the usual.
	holds, base64 string
	// exists is the code for whether a member is there, be it as null.
	exists string
}

// scope is what templates are translated for, and what they have been found to need.
type scope struct {
	// columns says that rows are a table's. Strict makes text NULL where a field is missing.
	columns, strict                         bool
	readsAfter, readsBefore, readsOperation bool
	// keyMembers names those that are read.
	keyMembers []string
	problem    string
}

func (s *scope) refuse(format string, args ...any) value {
	if s.problem == "" {
		s.problem = fmt.Sprintf(format, args...)
	}
	return value{code: "nil", kind: null}
}

func literal(content string) value {
	return value{code: quoted(content), kind: text, literal: &content}
}

// text is what a template prints.
func (s *scope) text(t *template) value {
	var pieces []value
	for i := 0; t != nil && i < len(t.Nodes); i++ {
		switch n := t.Nodes[i].(type) {
		case *parse.TextNode:
			pieces = append(pieces, literal(string(n.Text)))
		case *parse.ActionNode:
			pieces = append(pieces, s.printed(s.pipe(n.Pipe), "<no value>"))
		case *parse.IfNode:
			code := fmt.Sprintf("(%s ? %s : %s)", s.holds(s.pipe(n.Pipe)), s.text((*template)(n.List)).code, s.text((*template)(n.ElseList)).code)
			pieces = append(pieces, s.bounded(value{code: code, kind: text}))
		default:
			s.refuse("it has range, with or template")
		}
	}
	return s.joined(pieces)
}

func (s *scope) joined(pieces []value) value {
	switch len(pieces) {
	case 0:
		return literal("")
	case 1:
		return pieces[0]
	}
	return s.bounded(value{code: "(" + strings.Join(codes(pieces), " + ") + ")", kind: text})
}

func codes(values []value) (codes []string) {
	for _, v := range values {
		codes = append(codes, v.code)
	}
	return codes
}

// condition is the printed text, read as true or false.
func (s *scope) condition(t *template) value {
	if len(t.Nodes) == 1 {
		if action, is := t.Nodes[0].(*parse.ActionNode); is {
			if v := s.pipe(action.Pipe); v.kind == truth {
				return v
			}
		}
	}
	return value{code: "bool(trim(" + s.text(t).code + "))", kind: truth}
}

// printed takes the text that Go has for a missing value in this place.
func (s *scope) printed(v value, missing string) value {
	switch {
	case v.kind == text:
		return v
	case v.kind == operation:
		return value{code: v.code, kind: text}
	case v.kind == member && s.strict && v.exists != "":
		return value{code: fmt.Sprintf("(%s ? (string(%s) ?? %s) : nil)", v.exists, v.code, quoted(missing)), kind: text}
	case v.kind == truth || v.kind == number:
		return value{code: "string(" + v.code + ")", kind: text}
	case v.kind == member || v.kind == null:
		return value{code: "(string(" + v.code + ") ?? " + quoted(missing) + ")", kind: text}
	}
	return s.refuse(`Go would print a map, bytes or a time in its own notation, where toJson, printf "%%s" or date is likely meant`)
}

// holds is the code for whether if, and, or and not take it for true.
func (s *scope) holds(v value) string {
	switch {
	case v.holds != "":
		return v.holds
	case v.kind == truth:
		return v.code
	}
	return "truthy(" + s.usable(v).code + ")"
}

func (s *scope) usable(v value) value {
	if v.code == "" {
		return s.refuse("it reads a field that the rows do not have")
	}
	return v
}

func (s *scope) bounded(v value) value {
	if len(v.code)+len(v.holds) > mostCodeBytes {
		return s.refuse("it is too deeply nested")
	}
	return v
}

func (s *scope) pipe(pipe *parse.PipeNode) (result value) {
	if len(pipe.Decl) > 0 {
		return s.refuse("it sets a variable")
	}
	for i, command := range pipe.Cmds {
		name, calls := command.Args[0].(*parse.IdentifierNode)
		if !calls || hasVariable(name.Ident) {
			if result = s.operand(command.Args[0]); i > 0 || len(command.Args) > 1 {
				return s.refuse("%s is not a function", command.Args[0])
			}
			continue
		}
		var args []value
		for _, arg := range command.Args[1:] {
			args = append(args, s.operand(arg))
		}
		if i > 0 {
			args = append(args, result)
		}
		result = s.bounded(s.call(name.Ident, args))
	}
	return result
}

func (s *scope) operand(n parse.Node) value {
	switch n := n.(type) {
	case *parse.StringNode:
		if utf8.ValidString(n.Text) {
			return literal(n.Text)
		}
	case *parse.BoolNode:
		return value{code: strconv.FormatBool(n.True), kind: truth}
	case *parse.NilNode:
		return value{code: "nil", kind: null}
	case *parse.NumberNode:
		if n.IsInt {
			return value{code: strconv.FormatInt(n.Int64, 10), kind: number}
		} else if n.IsFloat {
			return value{code: strconv.FormatFloat(n.Float64, 'f', -1, 64), kind: number}
		}
	case *parse.DotNode:
		return s.field(opencdc.Path{})
	case *parse.FieldNode:
		return s.descend(s.field(opencdc.Path{}), n.Ident)
	case *parse.VariableNode:
		if n.Ident[0] == "$" {
			return s.descend(s.field(opencdc.Path{}), n.Ident[1:])
		}
	case *parse.ChainNode:
		return s.descend(s.operand(n.Node), n.Field)
	case *parse.PipeNode:
		return s.pipe(n)
	case *parse.IdentifierNode:
		if marked().FindString(n.Ident) == n.Ident {
			return value{code: directives(n.Ident), kind: number}
		}
		return s.call(n.Ident, nil)
	}
	return s.refuse("it has %s", n)
}

func (s *scope) descend(v value, names []string) value {
	for _, name := range names {
		switch {
		case name == "Bytes" && v.kind == data:
			v = bytesOf(v.code)
		case name == "String" && v.kind == operation:
			v = value{code: v.code, kind: text}
		case name == "String" && v.kind == bytes:
			v.kind = text
		default:
			v = s.member(v, name)
		}
	}
	return v
}

func (s *scope) member(v value, name string) value {
	if v.path == nil && v.kind == member {
		return memberOf(v, name)
	}
	path, known := step(v.path, name)
	if v.path == nil || !known {
		return s.refuse("a record has no field %s there", name)
	}
	return s.field(path)
}

// field fails a record, as Go does, for a member of a key or payload that is null or raw.
func (s *scope) field(path opencdc.Path) value {
	if s.columns {
		return s.column(path)
	}
	v := value{path: path, code: path.String()}
	s.readsBefore = s.readsBefore || slices.Equal(path, sidePath(opencdc.Before))
	switch {
	case len(path) == 0:
		v.code = "{position: position, operation: operation, metadata: metadata, key: key, payload: payload}"
	case path[0] == opencdc.Operation:
		v.kind = operation
	case path[0] == opencdc.Position:
		v.kind, v.code, v.base64 = bytes, "fromBase64(string(position))", "string(position)"
	case path.IsData():
		v.kind = data
	case path.IsMember():
		if path[0] == opencdc.Key {
			s.keyMembers = append(s.keyMembers, path[1])
		}
		holder := s.field(path[:len(path)-1])
		if holder.kind == data {
			holder.code = "required(" + holder.code + ")"
		}
		v = memberOf(holder, path[len(path)-1])
		v.path = path
	}
	return v
}

func memberOf(holder value, name string) value {
	return value{code: holder.code + "[" + quoted(name) + "]", kind: member, exists: "(" + quoted(name) + " in " + holder.code + ")"}
}

// isRaw is the code for whether data is base64.
func isRaw(code string) string { return "type(" + code + `) == "string"` }

// base64Of is the code for data's bytes, which for an object are its JSON.
func base64Of(code string) string {
	return fmt.Sprintf("(%s ? string(%s) : toBase64(toJSON(%[2]s)))", isRaw(code), code)
}

func bytesOf(code string) value {
	return value{code: fmt.Sprintf(`(%s ? fromBase64(%s) : (toJSON(%[2]s) ?? ""))`, isRaw(code), code), kind: bytes, base64: "(" + base64Of(code) + ` ?? "")`}
}
