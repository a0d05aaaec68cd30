package expression

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/penstock-io/penstock/fault"
)

// function is a function whose arguments are all evaluated first. A NULL among them makes its result NULL.
type function struct {
	params []class
	// optional is how many of the last params may be left out.
	optional int
	result   func(args []*node) kind
	// test makes the result false rather than NULL.
	test bool
	// demands makes a NULL reject the row instead.
	demands bool
	run     func(s *state, args []value) value
}

func always(k kind) func([]*node) kind { return func([]*node) kind { return k } }

// class is what a parameter takes.
type class uint8

const (
	anything class = iota
	text
	number
	whole
	moment
	duration
	array
	object
	// sequence is text or an array, and sized an object or bytes as well.
	sequence
	sized
)

func (c class) String() string {
	return [...]string{
		"a value", "text", "a number", "a whole number", "a date or timestamp", "a duration", "an array", "an object",
		"text or an array", "text, an array or an object",
	}[c]
}

// near is the kind that text is read as for this class.
func (c class) near() kind {
	switch c {
	case number, whole:
		return kindDecimal
	case moment:
		return kindTimestamp
	default:
		return kindText
	}
}

// admits reports whether some values of the kind belong to the class.
func (c class) admits(k kind) bool {
	switch c {
	case text:
		return k.textual()
	case number, whole:
		return k.numeric()
	case moment:
		return k.moment() || k == kindText
	case duration:
		return k == kindDuration
	case array, object:
		return k == kindJSON
	case sequence, sized:
		return k == kindJSON || k.textual() || (c == sized && k == kindBytes)
	default:
		return true
	}
}

// take returns an argument in the form that a function expects, if it belongs to the class.
func (c class) take(s *state, v value) (value, bool) {
	switch v = v.toward(c.near()); {
	case !c.admits(v.kind):
		return v, false
	case c == whole:
		n, ok := s.whole(v)
		return intValue(n), ok
	case c == moment:
		return v, v.kind.moment()
	case c == object:
		return v, v.isObject()
	}
	return v, (c != array && c != sequence) || !v.isObject()
}

func wrongArgument(name string, want class, got kind) *fault.Error {
	err := mismatch("%s needs %s, not %s", name, want, got)
	if want.admits(got) {
		err = mismatch("%s needs %s, and this value is not one", name, want)
	}
	switch want {
	case text, sequence, sized:
		return err.Suggest("Convert it with string(x), or cast the column to string.")
	case number, whole:
		return err.Suggest("Convert it with decimal(x) or int(x), or cast the column.")
	case moment:
		return err.Suggest(`Give ISO 8601, such as "2031-02-03", or read another layout with date(x, "02/01/2006").`)
	case duration:
		return err.Suggest(`Subtract two dates or timestamps, or write duration("90m").`)
	default:
		return err.Suggest("If the column holds JSON as text, put a json_parse transform first.")
	}
}

// Functions lists the functions' names.
func Functions() []string {
	names := slices.Concat(slices.Collect(maps.Keys(functions())), loopNames(), []string{"coalesce", "min", "max"})
	slices.Sort(names)
	return names
}

// callOrMethod reads x.f(y) as f(x, y), and so also expr's day.Year().
func (c *compiler) callOrMethod(at site, tree *ast.CallNode) *node {
	switch callee := tree.Callee.(type) {
	case *ast.IdentifierNode:
		return c.call(at, callee.Value, tree.Arguments)
	case *ast.MemberNode:
		if method, ok := callee.Property.(*ast.StringNode); ok {
			name := strings.ToLower(method.Value[:1]) + method.Value[1:]
			return c.call(at, name, append([]ast.Node{callee.Node}, tree.Arguments...))
		}
	}
	return c.report(at, invalid("this cannot be called").Suggest("Call a function by its name, as in upper(name)."))
}

func (c *compiler) call(at site, name string, trees []ast.Node) *node {
	if slices.Contains(loopNames(), name) {
		return c.loop(at, name, trees)
	}
	f, known := functions()[name]
	variadic := name == "coalesce" || name == "min" || name == "max"
	if !known && !variadic {
		return c.report(at, invalid("there is no function %s", fault.Quote(c.source.show(name))).Suggest("%s", adviceOnFunction(name)))
	}
	args := c.compileAll(trees)
	switch {
	case variadic && len(args) == 0:
		return c.report(at, invalid("%s needs arguments", name).Suggest("Write %s(a, b).", name))
	case name == "coalesce":
		return c.firstOf(at, args, value.isNull)
	case variadic:
		return c.extreme(at, name, args)
	case len(args) > len(f.params) || len(args) < len(f.params)-f.optional:
		return c.report(at, invalid("%s cannot take %d arguments", name, len(args)).Suggest("Write %s.", f.usage(name)))
	case name == "date" && len(args) == 1 && args[0].constant != nil && args[0].kind == kindText:
		// In expr this is how a timestamp is written too, and its time must not be dropped.
		if written := c.meet(args[0], kindTimestamp); written.kind.moment() {
			return written
		}
	}
	return c.apply(at, name, f, args...)
}

func (f function) usage(name string) string {
	params := make([]string, len(f.params))
	for i, param := range f.params {
		if params[i] = param.String(); i >= len(f.params)-f.optional {
			params[i] = "optionally " + params[i]
		}
	}
	return fmt.Sprintf("%s(%s)", name, strings.Join(params, ", "))
}

func (c *compiler) apply(at site, name string, f function, args ...*node) *node {
	at = among(at, args...)
	fits := true
	for i, arg := range args {
		args[i] = c.meet(arg, f.params[i].near())
		if k := args[i].kind; !k.unsure() && !f.params[i].admits(k) {
			c.mismatch(among(at, arg), wrongArgument(name, f.params[i], k))
			fits = false
		}
	}
	result := kindAny
	if fits {
		result = f.result(args)
	}
	return c.derive(at, result, func(s *state) value {
		base := s.push(args)
		v := f.invoke(s, name, s.stack[base:])
		if s.stack = s.stack[:base]; result == kindInt && v.kind == kindDecimal {
			s.fail(overflow())
		}
		return c.placed(s, at, v)
	}, args...)
}

func (f *function) invoke(s *state, name string, args []value) value {
	if s.err != nil || slices.ContainsFunc(args, value.isNull) {
		if f.test {
			return boolValue(false)
		} else if f.demands && s.err == nil {
			return s.fail(mismatch("a value that is required is NULL or missing").Suggest("Guard it with a condition, or give it a default."))
		}
		return null()
	}
	for i, arg := range args {
		var ok bool
		if args[i], ok = f.params[i].take(s, arg); !ok {
			return s.fail(wrongArgument(name, f.params[i], arg.kind))
		}
	}
	return f.run(s, args)
}

// extreme is min or max, of its arguments or of one array. Like SQL's least and greatest, it passes over NULLs.
func (c *compiler) extreme(at site, name string, args []*node) *node {
	result, better := c.alike(args), 1
	if name == "min" {
		better = -1
	}
	for i := 1; i < len(args); i++ {
		args[0], args[i] = c.comparands(at, args[0], args[i])
	}
	if at = among(at, args...); result == kindJSON {
		result = kindAny
	}
	return c.derive(at, result, func(s *state) value {
		base, best := s.push(args), null()
		if only := s.stack[base]; len(args) == 1 && only.isArray() {
			s.stack = s.stack[:base]
			s.pushElements(only)
		}
		for _, v := range s.stack[base:] {
			if best.isNull() {
				best = v
			} else if !v.isNull() {
				if order, ok := s.order(v, s.charged(best)); !ok {
					s.fail(incomparable(best.kind, v.kind))
				} else if order == better {
					best = v
				}
			}
		}
		s.stack = s.stack[:base]
		return c.placed(s, at, best)
	}, args...)
}
