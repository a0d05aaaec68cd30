package expression

import (
	"slices"
	"strconv"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// Always returns a condition's result, if no row and no directive can change it.
func (e *Expression) Always() (holds, always bool) {
	program, err := e.Bind("", nil)
	if err != nil || len(e.source.directives) > 0 || program.root.constant == nil {
		return false, false
	}
	return program.root.constant.n != 0, true
}

// Quoted is text that seems to be meant as a column.
type Quoted struct {
	Name string
	// Written is the text with its quotes, and Column is how the column would be written.
	Written, Column string
	// Times counts the comparisons that start with it.
	Times int
}

// QuotedColumns returns the first text of each comparison that reads no column, as in "email" == "a@x.com".
func (e *Expression) QuotedColumns() []Quoted {
	finder := &quoteFinder{source: e.source, compiler: newCompiler(e.source, "", nil)}
	finder.walk(e.source.root)
	return finder.found
}

type quoteFinder struct {
	source   *source
	compiler *compiler
	found    []Quoted
}

func (f *quoteFinder) walk(tree ast.Node) {
	switch n := tree.(type) {
	case *ast.UnaryNode:
		f.walk(n.Node)
	case *ast.BinaryNode:
		if !isTest(n.Operator) {
			f.walk(n.Left)
			f.walk(n.Right)
			return
		}
		text := firstText(n.Left)
		if text == nil {
			text = firstText(n.Right)
		}
		// The compiler's bound on nodes holds for all these calls together.
		if text == nil || text.Value == "" || f.compiler.compile(n).constant == nil || f.usesDirective(n) {
			return
		}
		written := string(f.source.text[text.Location().From:text.Location().To])
		if i := slices.IndexFunc(f.found, func(q Quoted) bool { return q.Written == written }); i >= 0 {
			f.found[i].Times++
		} else {
			f.found = append(f.found, Quoted{text.Value, written, columnNamed(text.Value), 1})
		}
	}
}

func (f *quoteFinder) usesDirective(tree ast.Node) bool {
	return f.source.findMarkers(tree.String()) != nil
}

// firstText also looks at what a function is called on, as in lower("email").
func firstText(tree ast.Node) *ast.StringNode {
	var arguments []ast.Node
	switch n := tree.(type) {
	case *ast.StringNode:
		return n
	case *ast.BuiltinNode:
		arguments = n.Arguments
	case *ast.CallNode:
		arguments = n.Arguments
	}
	if len(arguments) == 0 {
		return nil
	}
	return firstText(arguments[0])
}

func columnNamed(name string) string {
	if tree, err := parser.Parse(name); err == nil && name[0] != '$' && name != "null" && name != "NULL" {
		if identifier, ok := tree.Node.(*ast.IdentifierNode); ok && identifier.Value == name {
			return name
		}
	}
	return "$env[" + strconv.Quote(name) + "]"
}
