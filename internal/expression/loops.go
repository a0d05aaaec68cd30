package expression

import (
	"github.com/expr-lang/expr/ast"

	"github.com/penstock-io/penstock/internal/expression/rawjson"
)

// loopNames lists the functions that evaluate their second argument for each element of their first.
func loopNames() []string {
	return []string{"all", "any", "count", "filter", "find", "map", "none", "one", "sum"}
}

type loop struct {
	name                   string
	body                   *node
	element, index, weight int
}

func (c *compiler) loop(at site, name string, trees []ast.Node) *node {
	if bodyOptional := name == "count" || name == "sum"; len(trees) != 2 && (len(trees) != 1 || !bodyOptional) {
		return c.report(at, invalid("%s cannot take %d arguments", name, len(trees)).Suggest("Write %s(items, # > 0), where # is each element.", name))
	}
	items := c.compile(trees[0])
	if !items.kind.unsure() {
		c.mismatch(among(at, items), wrongArgument(name, array, items.kind))
	}
	before := c.weight
	l := loop{name: name, element: c.declare("#", &node{site: items.site, kind: kindAny}), index: c.declare("#index", &node{kind: kindInt})}
	if len(trees) == 2 {
		l.body = c.compile(trees[1])
	} else {
		l.body = c.name(at, "#")
	}
	c.scope = c.scope[:len(c.scope)-2]
	if l.weight = c.weight - before + stepWork; name != "map" && name != "sum" {
		l.body = c.truth(l.body)
	}
	at = among(at, l.body, items)
	return c.derive(at, l.kind(), func(s *state) value { return c.placed(s, at, l.run(s, items.eval(s))) })
}

func (l *loop) kind() kind {
	switch l.name {
	case "filter", "map":
		return kindJSON
	case "find":
		return kindAny
	case "count":
		return kindInt
	case "sum":
		return kindDecimal
	}
	return kindBool
}

func (l *loop) run(s *state, items value) value {
	switch {
	case items.isNull() && l.kind() == kindBool:
		// NULL has no elements.
		items = value{kind: kindJSON, span: spanOf([]byte("[]"))}
	case items.isNull():
		return items
	case !items.isArray():
		return s.fail(wrongArgument(l.name, array, items.kind))
	}
	base, total := len(s.stack), intValue(0)
	var seen, held int64
	for elements := rawjson.Open(items.bytes()); elements.Next() && s.charge(l.weight+len(elements.Value)); seen++ {
		element := s.fromJSON(elements.Value)
		s.slots[l.element], s.slots[l.index] = element, intValue(seen)
		result := l.body.eval(s)
		switch holds := result.n != 0; {
		case l.name == "map":
			s.stack = append(s.stack, result)
		case l.name == "sum" && !result.isNull():
			total = s.calculate('+', total, result)
		case holds && l.name == "filter":
			s.stack = append(s.stack, element)
		case holds && l.name == "find":
			return element
		case holds && (l.name == "any" || l.name == "none"), !holds && l.name == "all":
			return boolValue(l.name == "any")
		case holds:
			held++
		}
	}
	switch l.name {
	case "filter", "map":
		return s.pack(base, false)
	case "find":
		return null()
	case "count":
		return intValue(held)
	case "sum":
		return total
	case "one":
		return boolValue(held == 1)
	}
	return boolValue(l.name != "any")
}
