package expression

import (
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

func (c *compiler) number(at site) *node {
	text := strings.ReplaceAll(c.source.numbers[at.at], "_", "")
	if len(text) > 1 && text[0] == '0' && text[1] != '.' && text[1]|0x20 != 'e' {
		if text[1] <= '9' {
			return c.report(at, invalid("a number cannot start with 0").Suggest(`If it is text, it needs quotes inside YAML's own, as in '"007"'. If it is a number, drop the zeros.`))
		}
		if whole, ok := new(big.Int).SetString(text, 0); ok {
			text = whole.String()
		}
	}
	v, ok := parseAs(kindDecimal, []byte(text))
	if !ok {
		return c.report(at, invalid("%s is not a number", fault.Quote(text)).Suggest("Write it like 12, 0.10 or 1e6, with an exponent of at most %d.", record.MaxExponent))
	}
	return c.constant(at, v)
}

// quoted compiles text in quotes, with the values of its directives put in.
func (c *compiler) quoted(at site, text string) *node {
	if number, isKey := c.source.numbers[at.at]; isKey {
		text = number
	}
	var filled []byte
	end := 0
	for _, marker := range c.source.findMarkers(text) {
		part, ok := c.source.directive(text[marker[2]:marker[3]])
		if !ok {
			continue
		}
		if part, ok = c.resolve(part); !ok {
			return unknown(at)
		}
		filled, end = append(append(filled, text[end:marker[0]]...), part.Text...), marker[1]
	}
	return c.textConstant(at, textValue(append(filled, text[end:]...)))
}

func (c *compiler) textConstant(at site, v value) *node {
	if !utf8.Valid(v.bytes()) {
		return c.report(at, invalid("the text is not valid UTF-8").Suggest(`Write bytes as b"\xff".`))
	}
	return c.constant(at, v)
}

func (c *compiler) byteString(at site, raw []byte) *node {
	if c.source.findMarkers(string(raw)) != nil {
		return c.report(at, invalid("a directive cannot stand in bytes").Suggest("Use it in ordinary quotes."))
	}
	return c.constant(at, value{kind: kindBytes, span: spanOf(raw)})
}

// resolve reports false for a directive whose value is not known yet.
func (c *compiler) resolve(part setting.Part) (setting.Part, bool) {
	if part.Kind == setting.Stream {
		return setting.Part{Kind: setting.Stream, Text: c.stream}, c.schema != nil
	}
	return part, part.Kind == setting.Bound
}

func (c *compiler) directive(at site, part setting.Part) *node {
	part, known := c.resolve(part)
	declared := kind(part.Type)
	switch {
	case !known:
		return unknown(at)
	case part.Kind == setting.Stream:
		return c.textConstant(at, textValue([]byte(part.Text)))
	case declared == kindText:
		return c.textConstant(at, value{kind: kindText, n: loose, span: spanOf([]byte(part.Text))})
	case declared.numeric():
		// A float param is as exact as a number in the text.
		declared = kindDecimal
	}
	v, ok := parseAs(declared, []byte(part.Text))
	if !ok {
		return c.report(at, invalid("a directive's value is not a valid %s", part.Type).Suggest("Give the param a value of its type."))
	}
	if declared == kindJSON {
		v = c.folding.fromJSON(v.bytes())
	}
	n := c.constant(at, v)
	if part.Type == record.Float || part.Type == record.Decimal {
		n.kind = kindDecimal
	}
	return n
}

// name compiles a variable, a directive or a column.
func (c *compiler) name(at site, name string) *node {
	for _, v := range slices.Backward(c.scope) {
		if v.name != name {
			continue
		}
		if v.node.constant != nil {
			c.weight += v.node.constant.span.length
			return v.node
		}
		return c.derive(among(at, v.node), v.node.kind, func(s *state) value { return s.charged(s.slots[v.slot]) })
	}
	if markers := c.source.findMarkers(name); markers != nil {
		part, ok := c.source.directive(name[markers[0][2]:markers[0][3]])
		if !ok || markers[0][0] > 0 || markers[0][1] < len(name) {
			return c.report(at, invalid("a directive is a value, and cannot be part of a name").Suggest(`Put the whole in quotes, as in "id-${param.n}".`))
		}
		return c.directive(at, part)
	}
	switch {
	case name == "null" || name == "NULL":
		return c.constant(at, null())
	case name == "$env":
		return c.report(at, invalid("$env needs a column's name").Suggest(`Write $env["odd name"].`))
	case name[0] == '#':
		return c.report(at, invalid("there is no %s", name).Suggest("Write # for the element, or #index for its position."))
	}
	return c.column(at, name, func() *fault.Error {
		err := c.schema.Unknown(name)
		switch lower := strings.ToLower(name); {
		case lower == "true" || lower == "false":
			return err.Suggest("Write %s in lower case.", lower)
		case fault.Nearest(name, c.schema.Names()) == "":
			return err.Suggest(`%s If it is meant as text, write "%s" with quotes, inside YAML's own: '"%[2]s"'.`, err.Suggestion, name)
		}
		return err
	})
}

// column compiles a column. lacking gives the error for one that the schema lacks, or is nil if that is allowed.
func (c *compiler) column(at site, name string, lacking func() *fault.Error) *node {
	if c.schema == nil {
		return unknown(at)
	}
	index := c.schema.Index(name)
	if index < 0 {
		switch {
		case lacking == nil:
		case c.schema.Open:
			c.program.Missing = append(c.program.Missing, c.source.blame(at, lacking()))
		default:
			c.report(at, lacking())
		}
		c.program.Lacks = append(c.program.Lacks, name)
		n := unknown(at)
		n.absent = true
		return n
	}
	field := c.schema.Fields[index]
	c.program.read(name, index)
	n := &node{site: site{at.at, name}, kind: kind(field.Type), column: index, eval: reader(index, kind(field.Type))}
	if field.Untyped {
		n.kind = kindNull
	} else if field.Mixed {
		n.kind = kindAny
	}
	return n
}

func reader(index int, k kind) func(*state) value {
	return func(s *state) value {
		column := &s.columns[index]
		switch {
		case column.IsNull(s.row):
			return null()
		case k == kindFloat:
			return floatValue(column.Floats[s.row])
		case len(column.Spans) == 0:
			return value{kind: k, n: column.Ints[s.row]}
		case len(column.Ints) > 0:
			return value{kind: k, n: column.Ints[s.row], span: spanOf(column.Bytes(s.row))}
		}
		cell := column.Bytes(s.row)
		switch {
		case !s.charge(len(cell)):
			return null()
		case k == kindJSON:
			return s.fromJSON(cell)
		}
		return value{kind: k, span: spanOf(cell)}
	}
}

// charged pays for a value as it is read, since most operations cost as much as their operands are long.
func (s *state) charged(v value) value {
	if !s.charge(v.span.length) {
		return null()
	}
	return v
}
