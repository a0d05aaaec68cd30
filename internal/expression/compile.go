package expression

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const (
	// maxNodes also stops a ?: b and a < b < c, whose operands the parser shares, from doubling at each level.
	maxNodes    = 20_000
	maxFindings = 20
)

// node is a compiled piece of an expression.
type node struct {
	site
	kind kind
	eval func(*state) value
	// quick, if set, says whether a condition holds at less cost than eval.
	quick func(*state) bool
	// fill, if set, appends the results of the rows from one on, and returns the first row that it leaves to eval.
	fill func(to *record.Column, batch *record.Batch, from int) int
	// constant is the result, if it is the same for all rows.
	constant *value
	// column is the input column that the node merely reads, or -1; absent says that the schema lacks it.
	column int
	absent bool
}

// holds returns the cheapest way to evaluate a condition.
func (n *node) holds() func(*state) bool {
	if n.quick != nil {
		return n.quick
	}
	return func(s *state) bool { return n.eval(s).n != 0 }
}

type variable struct {
	name string
	slot int
	node *node
}

// compiler turns a syntax tree into nodes, and goes on after a finding to find the others.
type compiler struct {
	source   *source
	stream   string
	schema   *record.Schema // nil while only the text is checked
	program  *Program
	findings fault.List
	scope    []variable
	nodes    int
	// weight is the work of running everything compiled so far once, by which a loop charges for its body.
	weight int
	// folding evaluates all constants, on one budget.
	folding state
}

func newCompiler(src *source, stream string, schema *record.Schema) *compiler {
	return &compiler{source: src, stream: stream, schema: schema, program: &Program{source: src}, folding: state{allowed: baseWork}}
}

func (c *compiler) compile(tree ast.Node) *node {
	at := site{at: tree.Location().From}
	c.weight += stepWork
	if c.nodes++; c.nodes > maxNodes {
		return c.report(site{}, invalid("the expression has too many parts").Suggest("Split it over several transforms."))
	}
	switch n := tree.(type) {
	case *ast.NilNode:
		return c.constant(at, null())
	case *ast.BoolNode:
		return c.constant(at, boolValue(n.Value))
	case *ast.IntegerNode:
		return c.number(at)
	case *ast.StringNode:
		return c.quoted(at, n.Value)
	case *ast.BytesNode:
		return c.byteString(at, n.Value)
	case *ast.IdentifierNode:
		return c.name(at, n.Value)
	case *ast.PointerNode:
		return c.name(at, "#"+n.Name)
	case *ast.UnaryNode:
		return c.unary(at, n)
	case *ast.BinaryNode:
		return c.binary(at, n)
	case *ast.ConditionalNode:
		return c.conditional(at, n)
	case *ast.ChainNode:
		return c.compile(n.Node)
	case *ast.PredicateNode:
		return c.compile(n.Node)
	case *ast.MemberNode:
		return c.member(at, n)
	case *ast.SliceNode:
		return c.slice(at, n)
	case *ast.ArrayNode:
		return c.array(at, c.compileAll(n.Nodes))
	case *ast.MapNode:
		return c.object(at, n)
	case *ast.BuiltinNode:
		return c.call(at, n.Name, n.Arguments)
	case *ast.CallNode:
		return c.callOrMethod(at, n)
	case *ast.VariableDeclaratorNode:
		return c.let(at, n)
	}
	return c.report(at, invalid("an expression has only one result").Suggest("Join conditions with &&. A semicolon belongs only after a let."))
}

func (c *compiler) compileAll(trees []ast.Node) []*node {
	nodes := make([]*node, len(trees))
	for i, tree := range trees {
		nodes[i] = c.compile(tree)
	}
	return nodes
}

// report adds a finding, and returns a node that causes no further ones.
func (c *compiler) report(at site, err *fault.Error) *node {
	if err = c.source.blame(at, err); c.schema == nil {
		err.Code = fault.FieldInvalid
	}
	if len(c.findings) < maxFindings && !slices.ContainsFunc(c.findings, func(e *fault.Error) bool { return e.Message == err.Message }) {
		c.findings = append(c.findings, err)
	}
	return unknown(at)
}

// mismatch reports operands of the wrong kind. In an open schema another batch
// may have other types, so the rows are left to show it, alike at every batch size.
func (c *compiler) mismatch(at site, err *fault.Error) {
	if c.schema == nil || !c.schema.Open {
		c.report(at, err)
	}
}

// unknown stands for a value that is not known yet, or always NULL.
func unknown(at site) *node {
	return &node{site: at, kind: kindNull, column: -1, eval: func(*state) value { return null() }}
}

func (c *compiler) constant(at site, v value) *node {
	c.weight += v.span.length
	if v.kind == kindDecimal {
		// "-0.0" has no short form.
		if n, scale, ok := v.short(); ok && n != 0 {
			v = value{kind: kindDecimal, n: n, scale: scale}
		}
	}
	return &node{site: at, kind: v.kind, column: -1, constant: &v, eval: func(*state) value { return v }}
}

// among places an operation at the last column that its operands read.
func among(at site, operands ...*node) site {
	for _, operand := range operands {
		at.field = cmp.Or(operand.field, at.field)
	}
	return at
}

// derive makes the node for an operation, and works it out now if its operands are constant.
func (c *compiler) derive(at site, result kind, eval func(*state) value, operands ...*node) *node {
	n := &node{site: among(at, operands...), kind: result, column: -1, eval: eval}
	if len(operands) == 0 || len(c.findings) > 0 || slices.ContainsFunc(operands, func(o *node) bool { return o.constant == nil }) {
		return n
	}
	s := &c.folding
	s.err, s.allowed = nil, baseWork
	v := eval(s)
	switch {
	case s.err != nil && s.err.Code == fault.TransformFailed:
		// A condition around it may keep it from ever being run, as in n == 0 ? 0 : 1 / n.
		return n
	case s.err != nil:
		return c.report(at, s.err)
	}
	v.span = spanOf(bytes.Clone(v.bytes()))
	folded := c.constant(at, v)
	if !result.dynamic() && result != kindNull {
		folded.kind = result
	}
	return folded
}

// condition is derive for an operation that gives true or false.
func (c *compiler) condition(at site, holds func(*state) bool, operands ...*node) *node {
	n := c.derive(at, kindBool, func(s *state) value { return boolValue(holds(s)) }, operands...)
	if n.constant == nil {
		n.quick = holds
	}
	return n
}

// placed passes a result on. If the row has failed, it says where.
func (c *compiler) placed(s *state, at site, v value) value {
	if s.err != nil {
		s.err = c.source.blame(at, s.err)
		return null()
	}
	return v
}

// meet reads a constant as the kind that it meets.
func (c *compiler) meet(n *node, other kind) *node {
	if n.constant != nil {
		if v := n.constant.toward(other); v.kind != n.constant.kind {
			return c.constant(n.site, v)
		}
	}
	return n
}

func (c *compiler) declare(name string, n *node) (slot int) {
	slot = c.program.slots
	c.program.slots++
	c.scope = append(c.scope, variable{name, slot, n})
	return slot
}

func (c *compiler) let(at site, tree *ast.VariableDeclaratorNode) *node {
	bound := c.compile(tree.Value)
	slot := c.declare(tree.Name, bound)
	body := c.compile(tree.Expr)
	c.scope = c.scope[:len(c.scope)-1]
	return c.derive(among(at, bound, body), body.kind, func(s *state) value {
		s.slots[slot] = bound.eval(s)
		return body.eval(s)
	})
}
