package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

const connectionKey = "connection"

// buildEnd makes a source or sink, from its own settings or through a connection.
func buildEnd[T any](l *loader, kind string, end *End, definitions []connector.Definition[T], direction trust.Access) (built T, veil *trust.Veil) {
	value := end.block
	key := l.keyMeaning(value, connectionKey, end.Path)
	fields, connection := settingsFor(l, definitions, value)
	vouched := keepFitting(value, fields, connection)
	if end.untrusted = l.resolving() && !l.Policy.Trusted; !vouched && l.refuseBeyondLimit(end, key) {
		return built, nil
	}
	if value.Get(key) == nil {
		env := l.env()
		if vouched && end.untrusted {
			env.Screen, env.Beyond = l.screenForDefaults(value, fields), l.Policy
		}
		end.Type, built = build(l, kind, definitions, value, end.Path, env, nil)
		return built, nil
	}
	l.expand(value, end.Path)
	report := func(err *fault.Error) { l.report(err.At(key).Under(end.Path)) }
	end.Connection = textOf(value.Get(key))
	declared := l.connection(value.Get(key), end.Path+fault.Pointer(key))
	if declared == nil {
		return built, nil
	}
	definition, known := connector.Find(definitions, declared.Type)
	switch {
	case len(declared.Faults) > 0:
		report(l.unusable(declared, declared.Faults[0]))
	case !declared.Access.Includes(direction):
		report(fault.New(fault.TrustAccess, "the connection %s cannot be a %s: its access is %s", declared.Name, kind, declared.Access).
			Suggest("Use another, or ask the operator to set its access to read-write in penstock.yaml."))
	case !known:
		report(fault.New(fault.FieldInvalid, "the connection %s cannot be a %s: there is none of type %s", declared.Name, kind, declared.Type).Suggest("Use another connection."))
	default:
		_, given := value.Split(key)
		end.Type, end.Fixed = declared.Type, picksStreams(declared, definition)
		built, veil = through(l, declared, definition, given, end.Path, report)
	}
	return built, veil
}

// refuseBeyondLimit keeps a caller who is limited to certain connections to those, and to the connectors that reach
// nothing. It says the same whether or not another connection exists.
func (l *loader) refuseBeyondLimit(end *End, key string) (refused bool) {
	name := end.block.Get(key)
	if l.Only == nil || (name != nil && slices.Contains(l.Only, l.peek(name))) || (name == nil && slices.Contains([]string{"generator", "log"}, end.Text("type"))) {
		return false
	}
	l.report(fault.New(fault.TrustConnection, "this caller is limited to certain connections, and this end is none of them").Under(end.Path).Suggest("%s", fault.Choose("", l.Operator.Names())))
	return true
}

// picksStreams reports whether the connection's own settings leave nothing that a config must add.
func picksStreams[T any](c *Connection, definition connector.Definition[T]) bool {
	own, _ := c.block.Split(definition.Settings().Names()...)
	_, findings := definition.Build(setting.Decoder{}, own, &connector.Env{Offered: c.Streams})
	return !slices.ContainsFunc(findings, func(finding *fault.Error) bool { return finding.Code == fault.FieldRequired })
}

// connection returns the connection that a value names. If there is none it says why, unless it cannot know.
func (l *loader) connection(name *setting.Value, path string) *Connection {
	declared, names := l.Operator.Connection(textOf(name)), l.Operator.Names()
	if declared != nil || name.Pending() {
		return declared
	}
	err := fault.New(fault.FieldInvalid, "there is no connection %s", fault.Quote(name.Text)).Suggest("%s", fault.Choose(name.Text, names))
	if nearest := fault.Nearest(name.Text, names); nearest != "" {
		err.WithFix(fault.FixSet, nearest)
	}
	if len(names) == 0 {
		err.Suggest("This workspace's penstock.yaml names no usable connection. The operator adds one with penstock connections add.")
		// The text may be meant for another workspace.
		if !l.resolving() {
			err.Severity, err.Message = fault.SeverityWarning, err.Message+" here, so its settings were not checked"
		}
	}
	l.report(err.Under(path))
	return nil
}

// unusable words a fault of the operator's for the config's author, who may not see into penstock.yaml.
func (l *loader) unusable(c *Connection, cause *fault.Error) *fault.Error {
	if cause.Code == fault.ConfigUnresolved || cause.Code == fault.Unavailable || (l.resolving() && l.Policy.Trusted) {
		return fault.New(cause.Code, "the connection %s cannot be used: %s", c.Name, cause.Message).Suggest("%s", cause.Suggestion)
	}
	if strings.HasPrefix(string(cause.Code), "vault.") {
		return fault.New(cause.Code, "the connection %s cannot be used: %s", c.Name, strings.TrimSuffix(cause.Code.Describe().Meaning, ".")).
			Suggest("The operator sees more with: penstock connections test %s", c.Name)
	}
	return fault.New(cause.Code, "the connection %s cannot be used: its entry in %s has a fault", c.Name, OperatorFile).
		Suggest("The operator sees the fault with: penstock connections test %s", c.Name)
}

// resolve gives the operator's directives their values, whoever the caller is.
func (l *loader) resolve(declared *Connection) (*trust.Connection, *setting.Value, fault.List) {
	operator := &loader{Options: l.Options, ctx: l.ctx, now: l.now, secrets: l.secrets, vault: l.vault, forOperator: true, root: declared.block}
	if l.resolving() {
		operator.Policy = &trust.Policy{Trusted: true}
	}
	// Only a trusted caller is told what is wrong within the entry's settings.
	if l.resolving() && l.Policy.Trusted {
		hideValuesInKeys(declared.block, l.secrets)
	}
	operator.expand(declared.block, "")
	c := &trust.Connection{Name: declared.Name, Own: declared.Own}
	terms, own := declared.block.Split(TermsFields().Names()...)
	findings := setting.Decoder{Visit: l.noteSecret}.Decode(TermsFields(), terms, &c.Terms)
	if declared.MaskKey != "" && c.MaskKey == "" {
		findings = append(findings, fault.New(fault.ConfigUnresolved, "its mask_key is empty").Suggest("Give it a long random value."))
	}
	if declared.Root != "" && c.Root == "" {
		findings = append(findings, fault.New(fault.ConfigUnresolved, "its root is empty").Suggest("Give it a folder."))
	}
	return c, own, append(operator.findings, findings...)
}

// through builds a connector from the connection's settings and those that the config may add.
func through[T any](l *loader, declared *Connection, definition connector.Definition[T], given *setting.Value, path string, report func(*fault.Error)) (built T, _ *trust.Veil) {
	c, own, faults := l.resolve(declared)
	if len(faults) > 0 {
		report(l.unusable(declared, faults[0]))
		return built, nil
	}
	fields := definition.Settings()
	merged, _ := own.Split(fields.Names()...)
	paths, ownQuery := []string{}, false
	for _, entry := range merged.Entries {
		role := fields.Member(entry.Key).Role
		if ownQuery = ownQuery || role == setting.RoleSQL; role == setting.RolePath {
			paths = append(paths, textOf(entry.Value))
		}
	}
	refused := false
	merged.Position = given.Position
	for _, entry := range given.Entries {
		refusal := judge(c, fields, entry)
		if refusal != nil {
			l.report(entry.Mark(refusal.At(entry.Key).WithFix(fault.FixRemove, "").Under(path)))
		} else if entry.Key != "type" {
			merged.Entries = append(merged.Entries, entry)
		}
		refused = refused || refusal != nil
	}

	env := l.bareEnv()
	if l.resolving() {
		root := trust.PlaceAt(l.Workspace, c.Root)
		if c.Root != "" && !root.IsFolder() {
			report(l.unusable(declared, fault.New(fault.ConfigUnresolved, "its root is not a folder that exists").Suggest("The operator must create it, or mend root in penstock.yaml.")))
			return built, nil
		}
		env.Offered = c.Streams
		if env.Screen, env.Beyond = c.Screen(l.Policy, root, ownQuery), l.Policy; c.Root != "" {
			env.Workspace, paths = root.Path(), append(paths, root.Path())
		}
	}
	built, findings := buildWith(l, definition, merged, env, nil)
	for _, finding := range findings {
		switch key, _, _ := strings.Cut(strings.TrimPrefix(finding.ConfigPath, "/"), "/"); {
		case slices.Contains(c.Own, key) && finding.Code != fault.FieldRequired:
			report(l.unusable(declared, finding))
		// A refused query leaves the table missing.
		case !refused || finding.Code != fault.FieldRequired:
			l.report(finding.Under(path))
		}
	}
	catalog, _ := any(built).(connector.Discoverer)
	var memory connector.Notes
	if l.Memory != nil {
		memory = l.Memory(c.Name)
	}
	return built, trust.NewVeil(c, paths, textOf(cmp.Or(merged.Get("path"), &setting.Value{})), catalog, memory)
}

// judge leaves an unknown key to the decoder, which reports it.
func judge(c *trust.Connection, fields *setting.Field, entry setting.Entry) *fault.Error {
	switch field := fields.Member(entry.Key); {
	case field != nil:
		return c.Setting(field)
	case TermsFields().Member(entry.Key) != nil && (entry.Key != "type" || entry.Value.Text != c.Type):
		return fault.New(fault.TrustOverride, "%s cannot be set here: only the operator sets it, on the connection %s", entry.Key, c.Name)
	}
	return nil
}
