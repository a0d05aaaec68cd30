package faucet

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// keys reads one of the file's maps. A key that nothing asks for is reported as unknown, so none can be passed over.
// A value of the wrong shape is reported, and read as missing.
type keys struct {
	*translator
	// at is the map, or an empty one in the place of what holds it.
	at            *setting.Value
	asked, needed []string
	// abandoned says that a finding about the whole map makes its keys moot.
	abandoned bool
}

func (t *translator) open(v *setting.Value) *keys {
	k := &keys{translator: t, at: v}
	if v.Shape != setting.Map && v.Shape != setting.Null {
		t.invalid(v, "this must be a map, not %s", v.Shape).Suggest("Write its keys and their values.")
		k.at, k.abandoned = dialect.NewBlock(v).Value, true
	}
	t.opened, t.spent = append(t.opened, k), t.spent+valueBytes*(1+len(v.Entries))
	return k
}

// block opens a map that may be missing, and is then empty.
func (k *keys) block(name string) *keys {
	return k.open(cmp.Or(k.value(name), dialect.NewBlock(k.at).Value))
}

func (k *keys) close() {
	if k.abandoned {
		return
	}
	var known []setting.Field
	for _, name := range slices.Compact(slices.Sorted(slices.Values(k.asked))) {
		known = append(known, setting.Field{Name: name})
	}
	_, unknown := k.at.Split(k.asked...)
	var meant []string
	for i, finding := range (setting.Decoder{Beside: known}).Decode(&setting.Field{Kind: setting.KindObject}, unknown, &struct{}{}) {
		if finding.Fix != nil && k.at.Get(finding.Fix.Value) != nil {
			finding.Fix = nil
		}
		// The key may have been merged in from another map.
		if finding.ConfigPath = ""; finding.Fix != nil {
			finding.Fix.ConfigPath, meant = "", append(meant, finding.Fix.Value)
		}
		k.report(unknown.Entries[i].Value, finding)
	}
	for _, name := range k.needed {
		if k.value(name) == nil && !slices.Contains(meant, name) {
			k.report(k.at, fault.New(fault.FieldRequired, "%s is required", name).At(name).Suggest("Add %s.", name))
		}
	}
}

func (k *keys) need(names ...string) { k.needed = append(k.needed, names...) }

// value is nil for null too.
func (k *keys) value(name string) *setting.Value {
	k.asked = append(k.asked, name)
	if v := k.at.Get(name); v != nil && v.Shape != setting.Null {
		return v
	}
	return nil
}

// written tells null from a missing key.
func (k *keys) written(name string) *setting.Value {
	k.asked = append(k.asked, name)
	return k.at.Get(name)
}

// where is the place for a finding about a key, whether or not it is given.
func (k *keys) where(name string) *setting.Value { return cmp.Or(k.at.Get(name), k.at) }

func (k *keys) shaped(name string, wanted setting.Shape, fits func(*setting.Value) bool) *setting.Value {
	v := k.value(name)
	if v == nil || fits(v) {
		return v
	}
	k.invalid(v, "%s must be %s, not %s", name, wanted, v.Shape).Suggest("Give %s.", wanted)
	return nil
}

func isScalar(v *setting.Value) bool {
	return v.Shape == setting.Text || v.Shape == setting.Number || v.Shape == setting.Bool
}

func (k *keys) text(name string) *setting.Value { return k.shaped(name, setting.Text, isScalar) }

func (k *keys) number(name string) *setting.Value {
	return k.shaped(name, setting.Number, func(v *setting.Value) bool { return v.Shape == setting.Number || dialect.HasDirective(v.Text) })
}

func (k *keys) numberOr(name string, usual int) *setting.Value {
	return cmp.Or(k.number(name), dialect.Int(k.at, usual))
}

func (k *keys) list(name string) *setting.Value {
	return k.shaped(name, setting.List, func(v *setting.Value) bool { return v.Shape == setting.List })
}

func (k *keys) mapping(name string) *setting.Value {
	return k.shaped(name, setting.Map, func(v *setting.Value) bool { return v.Shape == setting.Map })
}

// texts gives a list's items.
func (k *keys) texts(name string) []*setting.Value {
	return slices.DeleteFunc(slices.Clone(itemsOf(k.list(name))), func(item *setting.Value) bool {
		if !isScalar(item) {
			k.invalid(item, "an item of %s must be text, not %s", name, item.Shape).Suggest("Give text.")
		}
		return !isScalar(item)
	})
}

// fixed refuses a directive in a value on which the translation depends.
func (t *translator) fixed(name string, v *setting.Value) *setting.Value {
	if v == nil || !dialect.HasDirective(v.Text) {
		return v
	}
	t.unsupported(v, "%s decides what the pipeline is made of, so it cannot wait for a directive's value", name).Suggest("Write the value out, or use ${vars.NAME}.")
	return nil
}

// word is a text without directives.
func (k *keys) word(name string) *setting.Value { return k.fixed(name, k.text(name)) }

func (k *keys) count(name string, usual int) int {
	v := k.fixed(name, k.number(name))
	if v == nil {
		return usual
	}
	n, err := strconv.Atoi(v.Text)
	if err != nil || n < 0 {
		k.invalid(v, "%s must be a whole number, not %s", name, fault.Quote(v.Text)).Suggest("Give 0 or more.")
		return usual
	}
	return n
}

func (k *keys) flag(name string, usual bool) bool {
	v := k.fixed(name, k.shaped(name, setting.Bool, func(v *setting.Value) bool { return v.Shape == setting.Bool || dialect.HasDirective(v.Text) }))
	if v == nil {
		return usual
	}
	return strings.EqualFold(v.Text, "true")
}

// choice gives the first of the choices if the key is missing or wrong.
func (k *keys) choice(name string, choices ...string) string {
	return cmp.Or(k.pick(name, choices...), choices[0])
}

// pick gives "" if the key is missing or wrong.
func (k *keys) pick(name string, choices ...string) string {
	if v := k.written(name); v != nil && v.Shape == setting.Null && slices.Contains(choices, "null") {
		return "null"
	}
	v := k.word(name)
	if v == nil || slices.Contains(choices, v.Text) {
		return textOf(v)
	}
	wrong := fault.New(fault.FieldInvalid, "%s cannot be %s", name, fault.Quote(v.Text)).Suggest("%s", fault.Choose(v.Text, choices))
	if meant := fault.Nearest(v.Text, choices); meant != "" {
		wrong.WithFix(fault.FixSet, meant)
	}
	k.report(v, wrong)
	return ""
}

// variant reads the type of a map whose other keys depend on it. It is "" for one that is missing, wrong or not supported.
func (k *keys) variant(supported []string, others ...string) string {
	k.need("type")
	kind := k.pick("type", slices.Concat(supported, others)...)
	if slices.Contains(others, kind) {
		k.unsupported(k.where("type"), "the type %s is not supported here", kind).Suggest("%s", fault.Choose("", supported))
		kind = ""
	}
	k.abandoned = k.abandoned || (kind == "" && k.value("type") != nil)
	return kind
}

// unusual visits the keys that say something. Each is NAME, or NAME=DEFAULT.
func (k *keys) unusual(names []string, visit func(name string, v *setting.Value)) {
	for _, name := range names {
		name, usual, hasUsual := strings.Cut(name, "=")
		v := k.value(name)
		if v != nil && (len(v.Items)+len(v.Entries) > 0 || (isScalar(v) && (!hasUsual || v.Text != usual))) {
			visit(name, v)
		}
	}
}

// tuning warns of keys that change no row and are not applied.
func (k *keys) tuning(names ...string) {
	k.unusual(names, func(name string, v *setting.Value) {
		k.differs(v, "%s is not applied", name).Suggest("Remove it. The same rows are written without it.")
	})
}

// refuse reports keys that cannot be honoured.
func (k *keys) refuse(advice string, names ...string) {
	k.unusual(names, func(name string, v *setting.Value) {
		k.unsupported(v, "%s is not supported", name).Suggest("%s", advice)
	})
}

// The advice for much that is refused.
const (
	removeIt = "Remove it if the pipeline can do without it."
	goNative = "Remove it, run penstock convert, and add what does the same natively."
)
