package expression

import (
	"bytes"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

// fromJSON unwraps a scalar, and leaves an array or object as it is.
func (s *state) fromJSON(raw []byte) value {
	switch raw = rawjson.Trim(raw); raw[0] {
	case '[', '{':
		return value{kind: kindJSON, span: spanOf(raw)}
	case 'n':
		return null()
	case 't', 'f':
		return boolValue(raw[0] == 't')
	case '"':
		if bytes.IndexByte(raw, '\\') < 0 {
			return textValue(raw[1 : len(raw)-1])
		}
		start := len(s.arena)
		var ok bool
		if s.arena, ok = record.AppendUnquoted(s.arena, raw); !ok {
			return s.fail(fault.New(fault.DataEncoding, "a JSON string has half a surrogate pair, which is not text").Suggest("Mend the value."))
		}
		return textValue(s.since(start))
	}
	if _, ok := record.SplitNumber(raw); !ok {
		return s.fail(tooManyDigits())
	}
	return numberValue(raw)
}

// jsonForm returns a value's JSON, or text that must be quoted to be that.
func (s *state) jsonForm(v value) (text []byte, quote bool) {
	switch {
	case v.isNull():
		return []byte("null"), false
	case v.kind == kindBool:
		v.span = span{}
	}
	return s.text(v), v.kind != kindJSON && v.kind != kindBool && (!v.kind.numeric() || !v.finite())
}

// appendJSON cannot append to the arena; see pack.
func (s *state) appendJSON(dst []byte, v value) []byte {
	text, quote := s.jsonForm(v)
	if quote {
		return record.AppendJSONString(dst, text)
	}
	return append(dst, text...)
}

// pack pops the stack down to base, into an array or, from alternating names and values, an object.
func (s *state) pack(base int, object bool) value {
	items, brackets := s.stack[base:], "[]"
	if s.stack = s.stack[:base]; object {
		brackets = "{}"
	}
	// Spelling a value uses the arena, so all are spelt before the result is begun.
	for i, item := range items {
		text, quote := s.jsonForm(item)
		if items[i] = (value{kind: kindJSON, span: spanOf(text)}); quote {
			items[i].kind = kindText
		}
	}
	start := len(s.arena)
	s.arena = append(s.arena, brackets[0])
	for i, item := range items {
		switch {
		case !s.room(int64(item.span.length)):
			return null()
		case object && i%2 == 1:
			s.arena = append(s.arena, ':')
		case i > 0:
			s.arena = append(s.arena, ',')
		}
		s.arena = s.appendJSON(s.arena, item)
	}
	s.arena = append(s.arena, brackets[1])
	return value{kind: kindJSON, span: spanOf(s.since(start))}
}

func (s *state) pushElements(container value) (base int) {
	base = len(s.stack)
	for items := rawjson.Open(container.bytes()); items.Next() && s.charge(stepWork); {
		s.stack = append(s.stack, s.fromJSON(items.Value))
	}
	return base
}

// lookUp returns an object's member, or nil. Of two with one name the last counts, as in PostgreSQL.
func (s *state) lookUp(object, name []byte) (found []byte) {
	s.charge(len(object))
	for members := rawjson.Open(object); s.err == nil && members.Next(); {
		if bytes.Equal(s.fromJSON(members.Key).bytes(), name) {
			found = members.Value
		}
	}
	return found
}

// element counts from the end for an index below 0.
func (s *state) element(array value, index int64) value {
	if index < 0 {
		index += int64(rawjson.Count(array.bytes()))
	}
	for items := rawjson.Open(array.bytes()); index >= 0 && items.Next(); index-- {
		if index == 0 {
			return s.fromJSON(items.Value)
		}
	}
	return null()
}

func (c *compiler) member(at site, tree *ast.MemberNode) *node {
	if name, ok := tree.Node.(*ast.IdentifierNode); ok && name.Value == "$env" {
		return c.namedColumn(at, tree)
	}
	parent, key := c.compile(tree.Node), c.compile(tree.Property)
	if at = among(at, key, parent); !parent.kind.unsure() {
		c.mismatch(at, noMembers(parent.kind))
	}
	result := kindAny
	if parent.kind == kindNull {
		result = kindNull
	}
	return c.derive(at, result, func(s *state) value {
		container, name := parent.eval(s), key.eval(s)
		if container.kind != kindJSON && tree.Optional {
			return null()
		}
		return c.placed(s, at, s.member(container, name))
	}, key, parent)
}

func (s *state) member(container, key value) value {
	switch {
	case container.isNull() || key.isNull():
		return null()
	case container.kind != kindJSON:
		return s.fail(noMembers(container.kind))
	case container.isObject() && key.kind.textual():
		if found := s.lookUp(container.bytes(), key.bytes()); found != nil {
			return s.fromJSON(found)
		}
		return null()
	}
	if index, ok := whole.take(s, key); ok && container.isArray() && s.charge(container.span.length) {
		return s.element(container, index.n)
	}
	return s.fail(mismatch("an object takes a name, and an array a whole number").Suggest(`Write attributes.tier or tags[0]. An array's length is len(tags).`))
}

func noMembers(k kind) *fault.Error {
	return mismatch("%s has no members", k).Suggest("If the column holds JSON as text, put a json_parse transform first. For part of a text, write name[0:1]. Inside JSON, a?.b gives nil where a has no members.")
}

func (c *compiler) namedColumn(at site, tree *ast.MemberNode) *node {
	name := c.compile(tree.Property)
	if name.kind == kindNull && c.schema == nil {
		return unknown(at)
	}
	if name.constant == nil || name.constant.kind != kindText {
		return c.report(at, invalid("$env needs a column's name in quotes").Suggest(`Write $env["odd name"].`))
	}
	lacking := func() *fault.Error { return c.schema.Unknown(string(name.constant.bytes())) }
	if written, ok := tree.Property.(*ast.StringNode); tree.Optional {
		lacking = nil
	} else if !ok || c.source.findMarkers(written.Value) != nil {
		// The name may hold a directive's value, so its place stands for it.
		lacking = func() *fault.Error {
			return fault.New(fault.ColumnUnknown, "there is no column of the computed name").
				InField("$env at "+strconv.Itoa(at.at+1)).Suggest("%s", fault.Choose("", c.schema.Names()))
		}
	}
	return c.column(at, string(name.constant.bytes()), lacking)
}

func (c *compiler) slice(at site, tree *ast.SliceNode) *node {
	args := []*node{c.compile(tree.Node), c.constant(at, intValue(0)), c.constant(at, intValue(record.MaxRowBytes))}
	for i, bound := range []ast.Node{tree.From, tree.To} {
		if bound != nil {
			args[i+1] = c.compile(bound)
		}
	}
	result := func(args []*node) kind {
		if args[0].kind.textual() {
			return kindText
		}
		return args[0].kind
	}
	return c.apply(at, "a slice", function{params: []class{sequence, whole, whole}, result: result, run: (*state).slice}, args...)
}

func (s *state) slice(args []value) value {
	bounds := func(length int) (from, to int) {
		clamp := func(n int64) int {
			if n < 0 {
				n += int64(length)
			}
			return int(min(max(n, 0), int64(length)))
		}
		from = clamp(args[1].n)
		return from, max(from, clamp(args[2].n))
	}
	if args[0].kind.textual() {
		from, to := bounds(utf8.RuneCount(args[0].bytes()))
		rest := args[0].bytes()[runeOffset(args[0].bytes(), from):]
		return textValue(rest[:runeOffset(rest, to-from)])
	}
	base := s.pushElements(args[0])
	from, to := bounds(len(s.stack) - base)
	s.stack = slices.Delete(s.stack[:base+to], base, base+from)
	return s.pack(base, false)
}

func runeOffset(text []byte, runes int) (offset int) {
	for range runes {
		_, size := utf8.DecodeRune(text[offset:])
		offset += size
	}
	return offset
}

func (c *compiler) array(at site, items []*node) *node {
	at = among(at, items...)
	return c.derive(at, kindJSON, func(s *state) value { return c.placed(s, at, s.pack(s.push(items), false)) }, items...)
}

func (c *compiler) object(at site, tree *ast.MapNode) *node {
	var items []*node
	for _, pair := range tree.Pairs {
		if pair, ok := pair.(*ast.PairNode); ok {
			items = append(items, c.compile(pair.Key), c.compile(pair.Value))
		}
	}
	at = among(at, items...)
	return c.derive(at, kindJSON, func(s *state) value {
		base := s.push(items)
		for i := base; i < len(s.stack); i += 2 {
			if k := s.stack[i].kind; !k.textual() {
				s.fail(mismatch("a member's name must be text, not %s", k).Suggest("Convert it with string(x)."))
			}
		}
		return c.placed(s, at, s.pack(base, true))
	}, items...)
}

// numbersBetween is from..to, with both ends.
func (s *state) numbersBetween(args []value) value {
	base := len(s.stack)
	for n := args[0].n; n <= args[1].n && s.charge(4*stepWork) && s.room(int64(len(s.stack)-base)*stepWork); n++ {
		if s.stack = append(s.stack, intValue(n)); n == args[1].n {
			break
		}
	}
	return s.pack(base, false)
}
