package expression

import (
	"bytes"
	"cmp"

	"github.com/expr-lang/expr/ast"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

func (c *compiler) comparison(at site, op string, left, right *node) *node {
	left, right = c.comparands(at, left, right)
	at = among(at, left, right)
	holds := verdicts{op[0] == '<' || op == "!=", op != "!=" && len(op) == 2, op[0] == '>' || op == "!="}
	equality, first, second := op == "==" || op == "!=", left.eval, right.eval
	general := func(s *state) bool {
		a, b := first(s), second(s)
		if a.isNull() || b.isNull() {
			return equality && holds[1] == (a.kind == b.kind)
		}
		if order, ok := s.order(a, b); ok {
			return holds[order+1]
		}
		if equality && a.kind == kindJSON && b.kind == kindJSON {
			return holds[1] == s.sameJSON(a, b)
		}
		c.placed(s, at, s.fail(incomparable(a.kind, b.kind)))
		return false
	}
	if left.column >= 0 && right.constant != nil {
		return c.condition(at, holds.againstConstant(left, *right.constant, general), left, right)
	}
	return c.condition(at, general, left, right)
}

// verdicts is what a comparison gives for less, equal and greater.
type verdicts [3]bool

// againstConstant reads the column directly for the commonest conditions, and leaves NULLs and all else to general.
func (holds verdicts) againstConstant(left *node, constant value, general func(*state) bool) func(*state) bool {
	index, text := left.column, constant.bytes()
	switch k := left.kind; {
	case k == kindText && constant.kind == kindText:
		return func(s *state) bool {
			if column := &s.columns[index]; !column.IsNull(s.row) {
				return holds[bytes.Compare(column.Bytes(s.row), text)+1]
			}
			return general(s)
		}
	case k == constant.kind && (k == kindInt || k.temporal()):
		return func(s *state) bool {
			if column := &s.columns[index]; !column.IsNull(s.row) {
				return holds[cmp.Compare(column.Ints[s.row], constant.n)+1]
			}
			return general(s)
		}
	case k == kindDecimal && constant.kind.numeric() && constant.kind != kindFloat:
		// atScale holds the constant at each scale that a cell may have, where that is exact.
		var atScale [shortDigits + 1]struct {
			n     int64
			exact bool
		}
		if n, scale, ok := constant.short(); ok {
			for i := int(scale); i < len(atScale); i++ {
				atScale[i].n, atScale[i].exact = product(n, powersOfTen[i-int(scale)])
			}
		}
		return func(s *state) bool {
			if column := &s.columns[index]; !column.IsNull(s.row) {
				if n, scale, ok := parseShort(column.Bytes(s.row)); ok && atScale[scale].exact {
					return holds[cmp.Compare(n, atScale[scale].n)+1]
				}
			}
			return general(s)
		}
	}
	return general
}

// comparands reads each side as what the other is, and reports kinds that can never be compared.
func (c *compiler) comparands(at site, left, right *node) (*node, *node) {
	left, right = c.meet(left, right.kind), c.meet(right, left.kind)
	a, b := left.kind, right.kind
	mayBeISO := func(n *node) bool { return n.kind == kindText && n.constant == nil }
	switch {
	case a == b, a.unsure(), b.unsure(), a.numeric() && b.numeric(), a.textual() && b.textual(), a.moment() && b.moment():
	case a.temporal() && mayBeISO(right), b.temporal() && mayBeISO(left):
	default:
		c.mismatch(among(at, left, right), incomparable(a, b))
	}
	return left, right
}

func incomparable(a, b kind) *fault.Error {
	err := mismatch("cannot compare %s with %s", a, b)
	switch {
	case a.temporal() || b.temporal():
		return err.Suggest(`Write dates and times in ISO 8601 and in quotes, as in "2031-02-03" or "2031-02-03T04:05:06Z".`)
	case a == kindJSON || b == kindJSON:
		return err.Suggest(`Compare a member or an element, as in attributes.tier or tags[0], or search with "a" in tags.`)
	case a == kindDuration || b == kindDuration:
		return err.Suggest(`Compare it with a duration, such as duration("24h").`)
	}
	return err.Suggest(`Give both sides one type: cast the column with a cast transform, convert with decimal(x), bool(x) or string(x), or write the value as the column's type is written.`)
}

// order returns -1, 0 or 1 for two values that are not NULL, if they have an order.
func (s *state) order(a, b value) (int, bool) {
	switch {
	case a.kind.numeric() && b.kind.numeric():
		return s.orderNumbers(a, b), true
	case a.kind == b.kind && (a.kind.textual() || a.kind == kindBytes):
		return bytes.Compare(a.bytes(), b.bytes()), true
	case a.kind == b.kind:
		return cmp.Compare(a.n, b.n), a.kind != kindJSON
	case a.kind.textual() && b.kind.textual():
		return bytes.Compare(s.mapCase(a.bytes(), false), s.mapCase(b.bytes(), false)), true
	case a.kind.moment() && b.kind.moment():
		return cmp.Compare(s.micros(a), s.micros(b)), true
	}
	if x, y := a.toward(b.kind), b.toward(a.kind); x.kind != a.kind || y.kind != b.kind {
		return s.order(x, y)
	}
	return 0, false
}

// orderNumbers is exact. A float counts as its shortest text, so the float 0.1 equals 0.1.
func (s *state) orderNumbers(a, b value) int {
	if a.kind == kindInt && b.kind == kindInt {
		return cmp.Compare(a.n, b.n)
	}
	if a.kind == kindFloat || b.kind == kindFloat {
		// Rounding keeps order, so only a tie needs the digits.
		switch x, y := s.float(a), s.float(b); {
		case x < y:
			return -1
		case x > y:
			return 1
		case x == y && a.kind == b.kind:
			return 0
		}
	} else if x, y, _, ok := aligned(a, b); ok {
		return cmp.Compare(x, y)
	}
	return record.CompareDecimals(s.text(a), s.text(b))
}

// same is equality without an error: fits is false for kinds that == refuses.
func (s *state) same(a, b value) (equal, fits bool) {
	switch {
	case a.isNull() || b.isNull():
		return a.kind == b.kind, true
	case a.kind == kindJSON && b.kind == kindJSON:
		return s.sameJSON(a, b), true
	}
	order, ok := s.order(a, b)
	return ok && order == 0, ok
}

// sameJSON ignores space and the order of an object's members.
func (s *state) sameJSON(a, b value) bool {
	if !s.charge(a.span.length+b.span.length) || a.bytes()[0] != b.bytes()[0] || rawjson.Count(a.bytes()) != rawjson.Count(b.bytes()) {
		return false
	}
	for ours, theirs := rawjson.Open(a.bytes()), rawjson.Open(b.bytes()); ours.Next() && theirs.Next(); {
		other := theirs.Value
		if !bytes.Equal(ours.Key, theirs.Key) {
			if other = s.lookUp(b.bytes(), s.fromJSON(ours.Key).bytes()); other == nil {
				return false
			}
		}
		if equal, _ := s.same(s.fromJSON(ours.Value), s.fromJSON(other)); !equal {
			return false
		}
	}
	return true
}

func (c *compiler) in(at site, needle *node, haystack ast.Node) *node {
	if list, ok := haystack.(*ast.ArrayNode); ok {
		return c.inList(at, needle, c.compileAll(list.Nodes))
	}
	if ends, ok := haystack.(*ast.BinaryNode); ok && ends.Operator == ".." {
		inRange := function{params: []class{number, whole, whole}, result: always(kindBool), test: true, run: func(s *state, args []value) value {
			n, ok := s.whole(args[0])
			return boolValue(ok && args[1].n <= n && n <= args[2].n)
		}}
		return c.apply(at, "in", inRange, needle, c.compile(ends.Left), c.compile(ends.Right))
	}
	if name, ok := haystack.(*ast.IdentifierNode); ok && name.Value == "$env" {
		return c.inRow(at, needle)
	}
	container := c.compile(haystack)
	if at = among(at, needle, container); !container.kind.unsure() {
		c.mismatch(at, notContainer(container.kind))
	}
	return c.derive(at, kindBool, func(s *state) value {
		wanted, all := needle.eval(s), container.eval(s)
		return c.placed(s, at, s.within(wanted, all))
	}, needle, container)
}

// inRow tells a cell that is absent from one that is NULL.
func (c *compiler) inRow(at site, name *node) *node {
	if name.constant == nil || name.constant.kind != kindText {
		return c.report(at, invalid("in $env needs a column's name in quotes").Suggest(`Write "name" in $env.`))
	}
	cell := c.column(at, string(name.constant.bytes()), nil)
	if c.schema == nil {
		return cell
	}
	index := cell.column
	return c.derive(at, kindBool, func(s *state) value { return boolValue(index >= 0 && !s.columns[index].IsAbsent(s.row)) }, cell)
}

func notContainer(k kind) *fault.Error {
	return mismatch("in needs an array or object, not %s", k).Suggest(`Write x in ["a", "b"], with square brackets. To search text, write text contains "a".`)
}

func (s *state) within(wanted, all value) value {
	switch {
	case all.isNull() || (all.isObject() && wanted.isNull()):
		return boolValue(false)
	case all.isObject() && wanted.kind.textual():
		return boolValue(s.lookUp(all.bytes(), wanted.bytes()) != nil)
	case all.isObject():
		return s.fail(incomparable(wanted.kind, kindText))
	case !all.isArray():
		return s.fail(notContainer(all.kind))
	}
	base := s.pushElements(all)
	return s.popSearch(wanted, base)
}

// popSearch looks for a value on the stack above base. A miss is an error if some candidate could not be compared.
func (s *state) popSearch(wanted value, base int) value {
	candidates, odd := s.stack[base:], kindNull
	s.stack = s.stack[:base]
	for _, candidate := range candidates {
		equal, fits := s.same(s.charged(wanted), candidate)
		if equal {
			return boolValue(true)
		}
		if !fits {
			odd = candidate.kind
		}
	}
	if odd != kindNull {
		return s.fail(incomparable(wanted.kind, odd))
	}
	return boolValue(false)
}

func (c *compiler) inList(at site, needle *node, items []*node) *node {
	texts, ints := map[string]bool{}, map[int64]bool{}
	allTexts, allInts := true, true
	for i := range items {
		_, items[i] = c.comparands(at, needle, items[i])
		v := items[i].constant
		if allTexts = allTexts && v != nil && v.kind == kindText; allTexts {
			texts[string(v.bytes())] = true
		}
		if allInts = allInts && v != nil && v.kind == kindInt; allInts {
			ints[v.n] = true
		}
	}
	at = among(at, needle)
	return c.derive(at, kindBool, func(s *state) value {
		switch wanted := needle.eval(s); {
		case allTexts && wanted.kind == kindText:
			return boolValue(texts[string(wanted.bytes())])
		case allInts && wanted.kind == kindInt:
			return boolValue(ints[wanted.n])
		default:
			return c.placed(s, at, s.popSearch(wanted, s.push(items)))
		}
	}, append([]*node{needle}, items...)...)
}
