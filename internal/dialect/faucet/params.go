package faucet

import (
	"cmp"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// derivedValue is what takes the place of a param that is made of other directives, which a native default cannot hold.
func derivedValue(param *setting.Value) *setting.Value {
	if computed := param.Get("computed"); computed != nil && computed.Shape != setting.Null {
		return computed
	} else if usual := param.Get("default"); dialect.HasDirective(textOf(usual)) {
		return usual
	}
	return nil
}

func (t *translator) params(declared *setting.Value) *setting.Value {
	if declared == nil {
		return nil
	}
	params := dialect.NewBlock(declared)
	for _, entry := range declared.Entries {
		k := t.open(entry.Value)
		param := dialect.NewBlock(entry.Value).Set("type", k.text("type")).Set("required", k.text("required")).Set("default", k.text("default")).
			Set("secret", k.text("secret")).Set("values", listOf(k.where("values"), k.texts("values"))).Set("description", k.text("description"))
		k.unusual([]string{"trusted=false"}, func(_ string, v *setting.Value) {
			t.differs(v, "trusted is not applied: a param is always a value, never SQL or a part of an address").Suggest("Remove it.")
		})
		switch computed := k.text("computed"); {
		case computed != nil:
		case derivedValue(entry.Value) != nil:
			t.differs(k.where("default"), "the default of %s has a directive, so it is always used, and a run cannot supply another value", entry.Key).
				Suggest("Set what the directive reads, or give the param a plain default.")
		default:
			t.paramTypes[entry.Key] = cmp.Or(textOf(param.Get("type")), "string")
			params.Set(entry.Key, param.Value)
		}
	}
	return unlessEmpty(params)
}
