package expression

import (
	"github.com/expr-lang/expr/ast"

	"github.com/penstock-io/penstock/fault"
)

func (c *compiler) unary(at site, tree *ast.UnaryNode) *node {
	operand := c.compile(tree.Node)
	switch tree.Operator {
	case "-":
		return c.arithmetic(at, '*', c.constant(at, intValue(-1)), operand)
	case "+":
		return c.arithmetic(at, '*', c.constant(at, intValue(1)), operand)
	}
	test := c.truth(operand)
	holds := test.holds()
	return c.condition(at, func(s *state) bool { return !holds(s) }, test)
}

func (c *compiler) binary(at site, tree *ast.BinaryNode) *node {
	op := tree.Operator
	if not, ok := tree.Left.(*ast.UnaryNode); ok && not.Operator == "not" && not.Location().From < not.Node.Location().From && isTest(op) {
		if _, negatesTest := not.Node.(*ast.BinaryNode); !negatesTest {
			return c.report(at, invalid("not applies only to the value right after it").Suggest("Add parentheses, as in not (a %s b).", op))
		}
	}
	left := c.compile(tree.Left)
	if op == "in" {
		return c.in(at, left, tree.Right)
	}
	right := c.compile(tree.Right)
	switch op {
	case "&&", "and":
		return c.logical(at, left, right, false)
	case "||", "or":
		return c.logical(at, left, right, true)
	case "==", "!=", "<", "<=", ">", ">=":
		return c.comparison(at, op, left, right)
	case "??":
		return c.firstOf(at, []*node{left, right}, value.isNull)
	case "matches":
		return c.matches(at, left, right)
	case "contains", "startsWith", "endsWith":
		return c.apply(at, op, functions()[op], left, right)
	case "..":
		return c.apply(at, op, function{params: []class{whole, whole}, result: always(kindJSON), run: (*state).numbersBetween}, left, right)
	case "**":
		op = "^"
	}
	return c.arithmetic(at, op[0], left, right)
}

func isTest(op string) bool {
	switch op {
	case "==", "!=", "<", "<=", ">", ">=", "in", "matches", "contains", "startsWith", "endsWith":
		return true
	}
	return false
}

// truth returns a node whose n is 1 where the condition holds, and 0 where it is false or NULL.
func (c *compiler) truth(n *node) *node {
	if n = c.meet(n, kindBool); n.kind == kindBool {
		return n
	}
	if !n.kind.unsure() {
		c.mismatch(n.site, notCondition(n.kind))
	}
	return c.derive(n.site, kindBool, func(s *state) value {
		v := n.eval(s).toward(kindBool)
		if v.kind != kindBool && !v.isNull() {
			s.fail(notCondition(v.kind))
		}
		return c.placed(s, n.site, v)
	})
}

func notCondition(k kind) *fault.Error {
	return mismatch("%s stands where true or false is needed", k).Suggest(`Compare it with something, as in x != nil, x > 0 or x == "yes". Text is joined with +.`)
}

// logical skips the right side once the left gives decisive: false for and, true for or.
func (c *compiler) logical(at site, left, right *node, decisive bool) *node {
	left, right = c.truth(left), c.truth(right)
	first, second := left.holds(), right.holds()
	return c.condition(at, func(s *state) bool {
		if first(s) == decisive {
			return decisive
		}
		return second(s)
	}, left, right)
}

func (c *compiler) conditional(at site, tree *ast.ConditionalNode) *node {
	if tree.Cond == tree.Exp1 {
		return c.firstOf(at, c.compileAll([]ast.Node{tree.Cond, tree.Exp2}), func(v value) bool {
			return v.isNull() || (v.kind == kindBool && v.n == 0)
		})
	}
	test, branches := c.truth(c.compile(tree.Cond)), c.compileAll([]ast.Node{tree.Exp2, tree.Exp1})
	result := c.alike(branches)
	return c.derive(at, result, func(s *state) value { return branches[test.eval(s).n].eval(s) }, test, branches[0], branches[1])
}

// firstOf gives the first choice that is not passed over, or else the last.
func (c *compiler) firstOf(at site, choices []*node, passOver func(value) bool) *node {
	return c.derive(at, c.alike(choices), func(s *state) (v value) {
		for _, choice := range choices {
			if v = choice.eval(s); !passOver(v) {
				break
			}
		}
		return v
	}, choices...)
}

// alike makes the constants among the choices fit the others where they can, and returns the kind that holds them all.
func (c *compiler) alike(choices []*node) kind {
	varying := kindNull
	for _, choice := range choices {
		if choice.constant == nil {
			varying = unify(varying, choice.kind)
		}
	}
	result := varying
	for i, choice := range choices {
		choice = c.meet(choice, varying)
		if v := choice.constant; v != nil && varying == kindFloat && v.kind.numeric() {
			if f := floatValue(c.folding.float(*v)); c.folding.orderNumbers(f, *v) == 0 {
				choice = c.constant(choice.site, f)
			}
		}
		choices[i], result = choice, unify(result, choice.kind)
	}
	return result
}
