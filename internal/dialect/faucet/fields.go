package faucet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// These are the transforms that give fields new values.

// replacing sets each of the fields, in the rows that have it, to what change makes of its cell.
func (c stepConfig) replacing(fields []*setting.Value, change func(cell string) string) steps {
	columns := dialect.NewBlock(c.entry)
	for _, field := range fields {
		if c.fixed("a field's name", field) != nil {
			expression := change(cellOf(field.Text))
			c.spent += len(expression)
			columns.Set(field.Text, dialect.Text(field, expression))
		}
		if c.spent > maxBytes {
			break
		}
	}
	return onlyWith(typed(c.entry, "set").Set("columns", columns.Value).Set("only_present", dialect.Bool(c.entry, true)))
}

// setting gives one field a value, in the rows for which a condition holds.
func (c stepConfig) setting(field *setting.Value, value, when string) steps {
	return steps{typed(c.entry, "set").Set("columns", dialect.NewBlock(field).SetText(field.Text, value).Value).SetText("when", when).Value}
}

// targets gives the fields that a transform changes. With into, that is a copy of its one field.
func (c stepConfig) targets() (copying steps, fields *setting.Value) {
	fields, into := c.fields(), c.word("into")
	if into == nil || fields == nil {
		return nil, fields
	}
	field := fields.Items[0]
	if c.fixed("a field's name", field); len(fields.Items) > 1 {
		c.invalid(into, "into takes one field").Suggest("Give each field a transform of its own.")
	}
	return c.setting(into, cellOf(field.Text), present(field.Text)), dialect.List(into, into)
}

func (c stepConfig) set() steps {
	c.need("values")
	columns := dialect.NewBlock(c.where("values"))
	for _, entry := range entriesOf(c.mapping("values")) {
		columns.Set(entry.Key, dialect.Text(entry.Value, c.literal(entry.Value)))
	}
	return onlyWith(typed(c.entry, "set").Set("columns", columns.Value))
}

// redacted starts with a mask, so that policies and dead letters know the fields for hidden. faucet replaces null too.
func (c stepConfig) redacted(fields *setting.Value) steps {
	mask := c.literal(cmp.Or(c.written("mask"), dialect.Text(c.at, "***")))
	return append(onlyWith(c.lenient("mask", fields)), c.replacing(itemsOf(fields), func(string) string { return mask })...)
}

func (c stepConfig) redact() steps { return c.redacted(c.fields()) }

func (c stepConfig) hash() steps {
	if c.choice("algorithm", "sha256", "blake3") != "sha256" {
		c.refuse("Use sha256.", "algorithm")
	}
	copying, fields := c.targets()
	digest := c.lenient("digest", fields).Set("salt", c.text("salt")).SetText("encoding", c.choice("encoding", "hex", "base64"))
	return slices.Concat(copying, c.replacing(itemsOf(fields), func(cell string) string { return "string(" + cell + `) ?? "null"` }), onlyWith(digest))
}

func (c stepConfig) jsonParse() steps {
	copying, fields := c.targets()
	return append(copying, onlyWith(c.lenient("json_parse", fields).SetText("on_error", c.onError("keep", "null", "error")))...)
}

func (c stepConfig) jsonEncode() steps {
	return c.replacing(itemsOf(c.fields()), func(cell string) string {
		return "type(" + cell + `) in ["array", "object"] ? toJSON(` + cell + ") : " + untyped(cell)
	})
}

func (c stepConfig) valueCase() steps {
	c.need("mode")
	mode := c.choice("mode", "lower", "upper", "trim", "capitalize", "title")
	if mode == "title" {
		c.refuse("Use lower, upper, trim or capitalize.", "mode")
	}
	return c.replacing(itemsOf(c.fields()), func(cell string) string {
		text := "string(" + cell + ")"
		changed := mode + "(" + text + ")"
		if mode == "capitalize" {
			changed = "upper(" + text + "[:1]) + lower(" + text + "[1:])"
		}
		return isOfType(cell, "string") + " ? " + changed + " : " + cell
	})
}

// converting changes a field that is of one type, in place or into another field.
func (c stepConfig) converting(kind string, change func(cell, delimiter string) string) steps {
	c.need("field", "delimiter")
	field, into, delimiter := c.word("field"), c.word("into"), c.text("delimiter")
	if field == nil || delimiter == nil {
		return nil
	}
	cell := cellOf(field.Text)
	changed := change(cell, c.literal(dialect.Text(delimiter, delimiter.Text)))
	if into != nil {
		return c.setting(into, changed, isOfType(cell, kind))
	}
	other := map[string]string{"string": cell, "array": untyped(cell)}[kind]
	return c.replacing([]*setting.Value{field}, func(string) string { return isOfType(cell, kind) + " ? " + changed + " : " + other })
}

func (c stepConfig) split() steps {
	trims := c.flag("trim", false)
	return c.converting("string", func(cell, delimiter string) string {
		pieces := "split(string(" + cell + "), " + delimiter + ")"
		if delimiter == `""` {
			pieces = "[string(" + cell + ")]"
		}
		if trims {
			return "map(" + pieces + ", trim(#))"
		}
		return pieces
	})
}

func (c stepConfig) join() steps {
	return c.converting("array", func(cell, delimiter string) string {
		return "join(map(" + untyped(cell) + `, string(#) ?? ""), ` + delimiter + ")"
	})
}

func (c stepConfig) coalesce() steps {
	c.need("field")
	field, usual, from, emptyIsNull := c.word("field"), c.written("default"), c.texts("from"), c.flag("treat_empty_string_as_null", false)
	if (usual == nil) == (len(from) == 0) {
		c.invalid(c.at, "coalesce takes one of default and from").Suggest("Give one of them.")
		return nil
	} else if field == nil {
		return nil
	}
	lacks := func(name string) string {
		if emptyIsNull {
			return "(string(" + cellOf(name) + `) ?? "") == ""`
		}
		return cellOf(name) + " == nil"
	}
	if usual != nil {
		return c.setting(field, c.literal(usual), lacks(field.Text))
	}
	var choices, lacking []string
	for _, other := range from {
		c.fixed("a field's name", other)
		choices, lacking = append(choices, "!("+lacks(other.Text)+") ? "+cellOf(other.Text)+" : "), append(lacking, lacks(other.Text))
	}
	return c.setting(field, strings.Join(choices, "")+"nil", lacks(field.Text)+" && !("+strings.Join(lacking, " && ")+")")
}
