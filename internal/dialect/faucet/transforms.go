package faucet

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// stepConfig is a transform's config.
type stepConfig struct {
	*keys
	entry *setting.Value
}

type steps = []*setting.Value

var transformTypes = sync.OnceValue(func() map[string]func(stepConfig) steps {
	return map[string]func(stepConfig) steps{
		"flatten": stepConfig.flatten, "keys_case": stepConfig.keysCase, "rename_keys": stepConfig.renameKeys, "rename_field": stepConfig.renameField,
		"select": stepConfig.selectFields, "drop": stepConfig.drop, "cast": stepConfig.cast, "filter": stepConfig.filter, "explode": stepConfig.explode,
		"set": stepConfig.set, "redact": stepConfig.redact, "hash": stepConfig.hash, "coalesce": stepConfig.coalesce, "value_case": stepConfig.valueCase,
		"json_parse": stepConfig.jsonParse, "json_encode": stepConfig.jsonEncode, "split": stepConfig.split, "join": stepConfig.join,
	}
})

// stepsAfter translates the transforms that a source's rows pass first.
func (t *translator) stepsAfter(from source, transforms []*setting.Value, in scope) steps {
	if from.changes {
		transforms = t.unwrapped(from, transforms)
	}
	native := from.steps
	for i := 0; i < len(transforms) && t.spent <= maxBytes; i++ {
		k := t.open(t.bind(transforms[i], in))
		k.need("type")
		kind := k.word("type")
		if k.value("config"); textOf(kind) == "cdc_unwrap" {
			t.unsupported(kind, "cdc_unwrap can only come first, after postgres-cdc or mysql-cdc").Suggest("For changes in Kafka, write a native pipeline with format: debezium.")
			k.abandoned = true
		} else if translate, known := lookUp(t, "transform", transformTypes(), kind); known {
			native = append(native, translate(stepConfig{k.block("config"), k.at})...)
		}
	}
	return native
}

// lenient starts a native transform that passes over missing columns, as all of faucet's do.
func (c stepConfig) lenient(kind string, columns *setting.Value) dialect.Block {
	return typed(c.entry, kind).Set("columns", columns).Set("ignore_missing", dialect.Bool(c.entry, true))
}

// fields is nil if the list is empty.
func (c stepConfig) fields() *setting.Value {
	c.need("fields")
	return listOf(c.where("fields"), distinctTexts(c.texts("fields")))
}

// onlyWith leaves out a step that has no columns to work on.
func onlyWith(step dialect.Block) steps {
	if columns := step.Get("columns"); len(itemsOf(columns))+len(entriesOf(columns)) == 0 {
		return nil
	}
	return steps{step.Value}
}

func (c stepConfig) flatten() steps {
	return steps{typed(c.entry, "flatten").Set("separator", cmp.Or(c.text("separator"), dialect.Text(c.at, "__"))).Set("depth", dialect.Int(c.entry, 64)).Value}
}

func (c stepConfig) keysCase() steps {
	c.need("mode")
	c.refuse("Rename or drop one of the keys first.", "on_collision=error")
	style := c.choice("mode", "snake", "camel", "pascal", "kebab", "screaming_snake", "dot")
	return steps{typed(c.entry, "keys_case").SetText("case", style).SetText("words", "plain").Set("nested", dialect.Bool(c.entry, true)).Value}
}

func (c stepConfig) renameKeys() steps {
	c.need("pattern", "replacement")
	return steps{typed(c.entry, "rename_matching").Set("pattern", c.text("pattern")).Set("with", c.text("replacement")).Set("nested", dialect.Bool(c.entry, true)).Value}
}

func (c stepConfig) renameField() steps {
	c.need("fields")
	return onlyWith(c.lenient("rename", c.mapping("fields")))
}

func (c stepConfig) selectFields() steps {
	return steps{c.lenient("select", cmp.Or(c.fields(), dialect.List(c.where("fields")))).Value}
}

func (c stepConfig) drop() steps { return onlyWith(c.lenient("drop", c.fields())) }

// onError gives the native choice. The first of faucet's is its default.
func (c stepConfig) onError(choices ...string) string {
	return map[string]string{"error": "fail", "null": "null", "skip": "keep", "keep": "keep"}[c.choice("on_error", choices...)]
}

func (c stepConfig) cast() steps {
	c.need("fields")
	k := c.block("fields")
	types := dialect.NewBlock(k.at)
	for _, entry := range k.at.Entries {
		kind := k.choice(entry.Key, "string", "int", "float", "bool", "timestamp")
		types.Set(entry.Key, dialect.Text(entry.Value, strings.Replace(kind, "timestamp", "timestamptz", 1)))
	}
	return onlyWith(c.lenient("cast", types.Value).SetText("on_error", c.onError("error", "null", "skip")))
}

func (c stepConfig) filter() steps {
	c.need("path", "op")
	path, op, value := c.path("path"), c.choice("op", "exists", "eq", "ne", "in", "not_in"), c.written("value")
	if op != "exists" && value == nil {
		c.need("value")
	}
	var where string
	switch {
	case path == nil || (op != "exists" && value == nil):
		return nil
	case op == "exists":
		c.refuse("Remove it.", "value")
		where = cellOf(path...) + " != nil"
	case op == "eq" || op == "ne":
		where = c.equals(path, value)
	default:
		c.need("value")
		where = c.among(path, itemsOf(c.list("value")))
	}
	if op == "ne" || op == "not_in" {
		where = "!" + where
	}
	return steps{filterStep(c.entry, where)}
}

func (c stepConfig) explode() (native steps) {
	c.need("path")
	field, prefix, separator := c.topLevel("path"), c.text("prefix"), cmp.Or(c.text("separator"), dialect.Text(c.at, "_"))
	onMissing, carry := c.choice("on_missing", "passthrough", "drop", "error"), c.block("carry")
	carried := dialect.NewBlock(carry.at)
	for _, entry := range carry.at.Entries {
		if path := carry.path(entry.Key); path != nil {
			carried.Set(entry.Key, dialect.Text(entry.Value, cellOf(path...)))
		}
	}
	if field == nil {
		return nil
	}
	cell := cellOf(field.Text)
	hasElements := isOfType(cell, "array") + " && len(" + untyped(cell) + ") > 0"
	switch onMissing {
	case "drop":
		native = steps{filterStep(c.entry, hasElements)}
	case "error":
		native = steps{checkStep(c.entry, hasElements, field.Text+" is no array with elements", false)}
	}
	if prefix = cmp.Or(prefix, field); prefix.Text != "" {
		prefix = around("", prefix, separator.Text)
	}
	return slices.Concat(native, onlyWith(typed(c.entry, "set").Set("columns", carried.Value).SetText("when", hasElements)),
		steps{typed(c.entry, "explode").Set("column", field).Set("prefix", prefix).SetText("on_empty", "pass").Set("ignore_missing", dialect.Bool(c.entry, true)).Value})
}
