package spec

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// defaultKeys are those that a default config may have.
var defaultKeys = []string{"source", "transforms", "sink", "write_aliases", "concurrency", "dlq", "retry", "schedule", "status"}

// CheckDefaults judges a default config by itself, before anything is merged over it.
func CheckDefaults(ctx context.Context, file, text string, options Options) error {
	var root *setting.Value
	return ReadSettings(file, text, new(setting.Describe[*setting.Value]()), &root, func() (first *fault.Error) {
		if _, others := root.Split(defaultKeys...); root.Shape != setting.Map || len(others.Entries) > 0 {
			key := cmp.Or(append(others.Entries, setting.Entry{})[0].Key, "this")
			return fault.New(fault.FieldUnknown, "a default config cannot have %s", key).At(key).Suggest("%s", fault.Choose(key, defaultKeys))
		}
		for _, directive := range directivesIn(root) {
			if strings.HasPrefix(directive, "param.") || strings.HasPrefix(directive, "parent.") || directive == "tenant" {
				first = fault.New(fault.FieldInvalid, "a default config cannot use ${%s}", directive).Suggest("Put that setting in a template.")
			}
		}
		_, findings := Load(ctx, text, options)
		findings = slices.DeleteFunc(findings.Errors(), func(e *fault.Error) bool { return e.Code == fault.FieldRequired })
		return cmp.Or(first, cmp.Or(findings...), strayKey(root, "source", options.Catalog.Sources), strayKey(root, "sink", options.Catalog.Sinks))
	})
}

// strayKey finds, in an end without a type, a key that would apply to no connector.
func strayKey[T any](root *setting.Value, end string, definitions []connector.Definition[T]) *fault.Error {
	known := []string{"type", connectionKey}
	for _, definition := range definitions {
		known = append(known, definition.Settings().Names()...)
	}
	if _, unknown := cmp.Or(root.Get(end), &setting.Value{}).Split(known...); len(unknown.Entries) > 0 {
		key := unknown.Entries[0].Key
		return fault.New(fault.FieldUnknown, "unknown key %s", fault.Quote(key)).At(end, key).Suggest("%s", fault.Choose(key, slices.Compact(slices.Sorted(slices.Values(known)))))
	}
	return nil
}

// addDefaults merges them under a whole pipeline.
func (l *loader) addDefaults() {
	if kind := l.root.Get("kind"); l.Defaults == "" || l.root.Shape != setting.Map || (kind != nil && kind.Text != string(Whole)) {
		return
	}
	defaults, err := parseHiding(l.Defaults, l.secrets)
	if err != nil {
		l.findings = append(l.findings, inFile("the default config", err))
		return
	}
	for _, end := range []string{"source", "sink"} {
		if l.root.Get(end+"s") != nil {
			_, defaults = defaults.Split(end)
		}
	}
	l.root = underlaid(bequeath(defaults), l.root)
}

func bequeath(v *setting.Value) *setting.Value {
	v.Inherited, v.Position = true, setting.Position{}
	for _, item := range v.Items {
		bequeath(item)
	}
	for i := range v.Entries {
		v.Entries[i].Position = bequeath(v.Entries[i].Value).Position
	}
	return v
}

// underlaid changes neither. Maps merge, unless they are for different connectors or connections.
func underlaid(base, over *setting.Value) *setting.Value {
	if base == nil || base.Shape != setting.Map || over.Shape != setting.Map || (namesEnd(base) && namesAnother(base, over)) {
		return over
	}
	result := &setting.Value{Shape: setting.Map, Position: over.Position}
	for _, entry := range over.Entries {
		entry.Value = underlaid(base.Get(entry.Key), entry.Value)
		result.Entries = append(result.Entries, entry)
	}
	for _, entry := range base.Entries {
		if over.Get(entry.Key) == nil {
			result.Entries = append(result.Entries, entry)
		}
	}
	return result
}

func namesEnd(block *setting.Value) bool {
	return block.Get("type") != nil || block.Get(connectionKey) != nil
}

// inherits reports whether a finding is about a default.
func (p *Pipeline) inherits(finding *fault.Error) bool {
	if p.root == nil {
		return false
	}
	value, exact := p.root.Find(finding.ConfigPath)
	return exact && value.Inherited && !strings.HasPrefix(string(finding.Code), "policy.")
}

func isAddress(field *setting.Field) bool {
	return field.Role == setting.RolePath || field.Locates()
}

// keepFitting takes out of an end the defaults that are not for it: those that its connector or connection does not
// take and, if its author has given it an address, all that could hand the operator's address or secrets to that.
// It reports whether the address that is left is the operator's.
func keepFitting(block *setting.Value, fields *setting.Field, connection *Connection) (vouched bool) {
	if fields == nil {
		return false
	}
	addressedBy := func(operator bool) bool {
		return slices.ContainsFunc(block.Entries, func(e setting.Entry) bool {
			return fields.Member(e.Key) != nil && isAddress(fields.Member(e.Key)) && e.Value.Inherited == operator
		})
	}
	foreign := addressedBy(false)
	block.Entries = slices.DeleteFunc(slices.Clone(block.Entries), func(e setting.Entry) bool {
		switch field := fields.Member(e.Key); {
		case e.Key == "type" || e.Key == connectionKey:
			return false
		case field == nil || (connection != nil && connection.Setting(field) != nil):
			return e.Value.Inherited
		case foreign && e.Value.Inherited:
			return isAddress(field) || holdsSecrets(field, e.Value)
		case foreign:
			e.Value.Entries = slices.DeleteFunc(slices.Clone(e.Value.Entries), func(member setting.Entry) bool { return bequeathed(member.Value) })
		}
		return false
	})
	return connection == nil && addressedBy(true)
}

func bequeathed(v *setting.Value) bool {
	return v.Inherited || slices.ContainsFunc(v.Entries, func(e setting.Entry) bool { return bequeathed(e.Value) })
}

func holdsSecrets(field *setting.Field, v *setting.Value) bool {
	looksUp := func(directive string) bool { return strings.Contains(directive, ":") }
	return slices.ContainsFunc(directivesIn(v), looksUp) || field.Secret || field.HoldsSecrets || v.Shape == setting.Map
}

// screenForDefaults treats an end whose address is the operator's as a connection: a query is still its author's.
func (l *loader) screenForDefaults(block *setting.Value, fields *setting.Field) connector.Screen {
	ownQuery := slices.ContainsFunc(block.Entries, func(e setting.Entry) bool {
		return e.Value.Inherited && fields.Member(e.Key) != nil && fields.Member(e.Key).Role == setting.RoleSQL
	})
	return (&trust.Connection{}).Screen(l.Policy, trust.Place{}, ownQuery)
}
