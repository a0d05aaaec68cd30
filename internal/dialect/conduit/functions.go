package conduit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/internal/transform/opencdc"
)

// function is one of Go's or sprig's. Most is -1 for any number of arguments.
type function struct {
	least, most int
	apply       func(s *scope, args []value) value
}

// spelt is a function whose code is a pattern around its arguments, each passed through its converter.
func spelt(result kind, pattern string, converters ...func(*scope, value) value) function {
	return function{len(converters), len(converters), func(s *scope, args []value) value {
		var parts []any
		for i, convert := range converters {
			parts = append(parts, convert(s, args[i]).code)
		}
		return value{code: fmt.Sprintf(pattern, parts...), kind: result}
	}}
}

// folded is a function of any count of numbers, whose code is a pattern around them all.
func folded(pattern, between string, convert func(*scope, value) value) function {
	return function{1, -1, func(s *scope, args []value) value {
		for i, arg := range args {
			args[i] = convert(s, arg)
		}
		return value{code: fmt.Sprintf(pattern, strings.Join(codes(args), between)), kind: number}
	}}
}

var functions = sync.OnceValue(func() map[string]function {
	str, ordered, whole, anything := (*scope).string, (*scope).present, (*scope).whole, (*scope).usable
	exact := (*scope).exact
	json := function{1, 1, (*scope).json}
	return map[string]function{
		"eq": {2, -1, (*scope).equal},
		"ne": {2, 2, func(s *scope, args []value) value { return value{code: "!" + s.equal(args).code, kind: truth} }},
		"lt": spelt(truth, "(%s < %s)", ordered, ordered), "le": spelt(truth, "(%s <= %s)", ordered, ordered),
		"gt": spelt(truth, "(%s > %s)", ordered, ordered), "ge": spelt(truth, "(%s >= %s)", ordered, ordered),
		"and":      {1, -1, func(s *scope, args []value) value { return s.logic("&&", args) }},
		"or":       {1, -1, func(s *scope, args []value) value { return s.logic("||", args) }},
		"not":      {1, 1, (*scope).empty},
		"empty":    {1, 1, (*scope).empty},
		"default":  {2, 2, func(s *scope, args []value) value { return s.logic("||", []value{args[1], args[0]}) }},
		"coalesce": {1, -1, func(s *scope, args []value) value { return s.logic("||", append(args, value{code: "nil", kind: null})) }},
		"ternary":  {3, 3, func(s *scope, args []value) value { return s.choice(s.holds(args[2]), args[0], args[1]) }},
		"index":    {2, -1, (*scope).index},
		"hasKey":   spelt(truth, "(%[2]s in %[1]s)", anything, str),
		"list": {0, -1, func(s *scope, args []value) value {
			for _, arg := range args {
				s.usable(arg)
			}
			return value{code: "[" + strings.Join(codes(args), ", ") + "]", kind: member}
		}},
		"has":   spelt(truth, "(%s in %s)", anything, anything),
		"first": spelt(member, "first(%s)", ordered), "last": spelt(member, "last(%s)", ordered),
		"dict": {0, -1, (*scope).dict},
		"len":  {1, 1, (*scope).length},

		"printf":   {1, -1, (*scope).printf},
		"print":    {1, -1, (*scope).print},
		"toString": {1, 1, (*scope).toString},
		"toJson":   json, "toRawJson": json, "mustToJson": json,
		"fromJson": spelt(member, "fromJSON(%s)", str),
		"b64enc":   spelt(text, "toBase64(%s)", str), "b64dec": spelt(text, "fromBase64(%s)", str),
		"upper": spelt(text, "upper(%s)", str), "lower": spelt(text, "lower(%s)", str), "trim": spelt(text, "trim(%s)", str),
		"trimPrefix": spelt(text, "trimPrefix(%[2]s, %[1]s)", str, str), "trimSuffix": spelt(text, "trimSuffix(%[2]s, %[1]s)", str, str),
		"replace":   spelt(text, "replace(%[3]s, %[1]s, %[2]s)", str, str, str),
		"contains":  spelt(truth, "(%[2]s contains %[1]s)", str, str),
		"hasPrefix": spelt(truth, "(%[2]s startsWith %[1]s)", str, str), "hasSuffix": spelt(truth, "(%[2]s endsWith %[1]s)", str, str),
		"sha256sum": spelt(text, "sha256(%s)", str),
		"splitList": spelt(member, "split(%[2]s, %[1]s)", str, str), "join": spelt(text, "join(%[2]s ?? [], %[1]s)", str, anything),
		"quote": {1, 1, (*scope).quote}, "trunc": {2, 2, (*scope).trunc},
		"regexMatch": spelt(truth, "(%[2]s matches %[1]s)", str, str),

		"int": spelt(number, "%s", whole), "int64": spelt(number, "%s", whole), "atoi": spelt(number, "%s", whole),
		"float64": spelt(number, "float(%s ?? 0)", anything),
		"max":     folded("max([%s])", ", ", whole), "min": folded("min([%s])", ", ", whole),
		"addf": folded("float(%s)", " + ", exact), "subf": folded("float(%s)", " - ", exact), "mulf": folded("float(%s)", " * ", exact),
		"divf":  spelt(number, "float(round(%s / %s, 16))", exact, exact),
		"floor": spelt(number, "float(floor(%s))", exact), "ceil": spelt(number, "float(ceil(%s))", exact),
		"add": folded("(%s)", " + ", whole), "mul": folded("(%s)", " * ", whole), "add1": spelt(number, "(%s + 1)", whole),
		"sub": spelt(number, "(%s - %s)", whole, whole), "div": spelt(number, "int(%s / %s)", whole, whole), "mod": spelt(number, "(%s %% %s)", whole, whole),

		"now":       spelt(moment, "now()"),
		"date":      spelt(text, "format(%[2]s, %[1]s)", str, anything),
		"unixEpoch": spelt(text, `string(int(seconds(%s - timestamptz("1970-01-01T00:00:00Z"))))`, anything),
		"env":       {1, 1, (*scope).variable},
	}
})

func functionNames() []string {
	return slices.Sorted(maps.Keys(functions()))
}

func (s *scope) call(name string, args []value) value {
	f, known := functions()[name]
	if !known {
		return s.refuse("the function %s is not available", name)
	} else if len(args) < f.least || (f.most >= 0 && len(args) > f.most) {
		return s.refuse("%s does not take %d arguments", name, len(args))
	}
	return f.apply(s, args)
}

// present fails a record that lacks the value, as Go does.
func (s *scope) present(v value) value {
	if v.kind == member && !s.columns {
		return value{code: "required(" + v.code + ")", kind: member}
	}
	return s.usable(v)
}

// string is an argument that must be text. Raw data counts as that.
func (s *scope) string(v value) value {
	switch v.kind {
	case data:
		return value{code: "fromBase64(" + v.code + ` ?? "")`, kind: text, base64: "(" + v.code + ` ?? "")`}
	case bytes, operation:
		v.kind = text
	default:
	}
	return s.present(v)
}

func (s *scope) whole(v value) value {
	if _, err := strconv.ParseInt(v.code, 10, 64); err == nil {
		return v
	} else if v.kind == member {
		return value{code: "int(" + v.code + " ?? 0)", kind: number}
	}
	return value{code: "int(" + s.string(v).code + ")", kind: number}
}

// exact is a number as sprig reckons with it: a decimal.
func (s *scope) exact(v value) value {
	if v.kind == member {
		return value{code: "decimal(" + v.code + " ?? 0)", kind: number}
	}
	return value{code: "decimal(" + s.string(v).code + ")", kind: number}
}

func (s *scope) dict(args []value) value {
	if len(args)%2 == 1 {
		args = append(args, literal(""))
	}
	var pairs []string
	for pair := range slices.Chunk(args, 2) {
		if pair[1].kind == bytes {
			pair[1].code = pair[1].base64
		}
		pairs = append(pairs, "["+s.toString(pair[:1]).code+", "+s.usable(pair[1]).code+"]")
	}
	return value{code: "fromPairs([" + strings.Join(pairs, ", ") + "])", kind: member}
}

// quote gives empty text for null.
func (s *scope) quote(args []value) value {
	v := args[0]
	if v.kind != member && v.kind != null {
		v = s.toString(args)
	}
	return value{code: "(toJSON(string(" + v.code + `)) ?? "")`, kind: text}
}

// trunc keeps the end for a negative length.
func (s *scope) trunc(args []value) value {
	length, err := strconv.Atoi(args[0].code)
	if err != nil {
		return s.refuse("trunc needs a fixed length")
	}
	slice := "(%[2]s)[:%[1]s]"
	if length < 0 {
		slice = "(%[2]s)[%[1]s:]"
	}
	return spelt(text, slice, (*scope).usable, (*scope).string).apply(s, args)
}

// equal holds if the first equals any other. An operation is also known by its number.
func (s *scope) equal(args []value) value {
	var tests []string
	for _, other := range args[1:] {
		sides := []value{args[0], other}
		for i, side := range sides {
			if n, err := strconv.Atoi(side.code); err == nil && n > 0 && n <= len(opencdc.Operations()) && sides[1-i].kind == operation {
				sides[i] = literal(opencdc.Operations()[n-1])
			} else if side.kind == data && sides[1-i].kind == text {
				sides[i] = s.string(side)
			}
		}
		tests = append(tests, s.usable(sides[0]).code+" == "+s.usable(sides[1]).code)
	}
	return value{code: "(" + strings.Join(tests, " || ") + ")", kind: truth}
}

func (s *scope) empty(args []value) value { return value{code: "!" + s.holds(args[0]), kind: truth} }

// logic gives the argument that decides, as Go's and and or do.
func (s *scope) logic(operator string, args []value) value {
	result := args[len(args)-1]
	for _, arg := range slices.Backward(args[:len(args)-1]) {
		holds := "(" + s.holds(arg) + " " + operator + " " + s.holds(result) + ")"
		switch {
		case arg.kind == truth && result.kind == truth:
			result = value{code: holds, kind: truth}
			continue
		case operator == "&&":
			result = s.choice(s.holds(arg), result, arg)
		default:
			result = s.choice(s.holds(arg), arg, result)
		}
		result.holds = holds
		result = s.bounded(result)
	}
	return result
}

func (s *scope) choice(holds string, then, otherwise value) value {
	v := value{code: fmt.Sprintf("(%s ? %s : %s)", holds, s.usable(then).code, s.usable(otherwise).code), kind: then.kind}
	if hard := []kind{opaque, data, bytes, moment}; then.kind != otherwise.kind && (slices.Contains(hard, then.kind) || slices.Contains(hard, otherwise.kind)) {
		v.kind = opaque
	} else if then.kind != otherwise.kind {
		v.kind = member
	}
	return v
}

// index gives empty text for metadata that is missing.
func (s *scope) index(args []value) value {
	v := args[0]
	for _, key := range args[1:] {
		switch {
		case key.literal != nil && (v.path == nil || partsUnder(v.path) == nil):
			v = s.member(v, *key.literal)
		case v.kind == member || v.kind == data || (v.kind == opaque && slices.Equal(v.path, opencdc.Path{opencdc.Metadata})):
			v = value{code: s.usable(v).code + "[" + s.usable(key).code + "]", kind: member}
		default:
			return s.refuse("index needs a map or a list")
		}
	}
	// Go's index takes a missing member for null, however strict the template is.
	if v.exists = ""; slices.Equal(args[0].path, opencdc.Path{opencdc.Metadata}) && v.kind == member {
		v.code, v.kind = "("+v.code+` ?? "")`, text
	}
	return v
}

// length counts the bytes of text, as Go does.
func (s *scope) length(args []value) value {
	v := s.present(args[0])
	bytesIn := func(base64 string) string { return `int(len(trim(` + base64 + `, "=")) * 3 / 4)` }
	switch v.kind {
	case text, bytes:
		return value{code: bytesIn("toBase64(" + v.code + ")"), kind: number}
	case data:
		return value{code: fmt.Sprintf("(%s ? %s : len(%s))", isRaw(v.code), bytesIn(v.code), v.code), kind: number}
	default:
		return value{code: fmt.Sprintf("(%s ? %s : len(%s))", isRaw(v.code), bytesIn("toBase64("+v.code+")"), v.code), kind: number}
	}
}

func (s *scope) toString(args []value) value {
	if args[0].kind == bytes {
		return s.string(args[0])
	}
	return s.printed(args[0], "<nil>")
}

func (s *scope) json(args []value) value {
	v := s.usable(args[0])
	if v.kind == bytes {
		v.code = v.base64
	}
	return value{code: "(toJSON(" + v.code + `) ?? "null")`, kind: text}
}

// print puts no space between two values if one is text, and takes no others side by side.
func (s *scope) print(args []value) value {
	pieces := make([]value, len(args))
	for i, arg := range args {
		if pieces[i] = s.printed(arg, "<nil>"); i > 0 && arg.kind != text && args[i-1].kind != text {
			return s.refuse("print has two values side by side, where printf would say what stands between them")
		}
	}
	return s.joined(pieces)
}

func (s *scope) printf(args []value) value {
	if args[0].literal == nil {
		return s.refuse("printf needs a fixed format")
	}
	var pieces []value
	for format, rest := *args[0].literal, args[1:]; format != "" || len(rest) > 0; {
		before, after, found := strings.Cut(format, "%")
		if before != "" {
			pieces = append(pieces, literal(before))
		}
		switch verb := after[:min(len(after), 1)]; {
		case !found && len(rest) == 0:
		case verb == "%":
			pieces = append(pieces, literal("%"))
		case len(rest) == 0 || (verb != "s" && verb != "v" && verb != "d"):
			return s.refuse("printf takes only %%s, %%v and %%d, with an argument for each")
		case verb == "s" && (rest[0].kind == data || rest[0].kind == bytes):
			pieces, rest = append(pieces, s.string(rest[0])), rest[1:]
		case verb == "d" && rest[0].kind == operation:
			return s.refuse("printf cannot give an operation's number")
		default:
			pieces, rest = append(pieces, s.printed(rest[0], "<nil>")), rest[1:]
		}
		format = after[min(len(after), 1):]
	}
	return s.joined(pieces)
}

func (s *scope) variable(args []value) value {
	if args[0].literal == nil || !variableName().MatchString(*args[0].literal) {
		return s.refuse("env needs a variable's name")
	}
	return literal(mark + *args[0].literal + mark)
}
