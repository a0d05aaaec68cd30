package spec

import (
	"io"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// build makes the connector or transform that value describes. It leaves the shared keys to its caller.
func build[T any](l *loader, kind string, definitions []connector.Definition[T], value *setting.Value, path string, env *connector.Env, shared []setting.Field) (name string, built T) {
	if value.Shape != setting.Map {
		l.report(fault.New(fault.FieldInvalid, "a %s is a map with a type, not %s", kind, value.Shape).Under(path).
			Suggest("Write {type: NAME} with its settings. %s", fault.Choose(value.Text, connector.Names(definitions))))
		return "", built
	}
	l.expand(value, path)
	name, typeKey := l.typeOf(kind, connector.Names(definitions), value, path)
	definition, known := connector.Find(definitions, name)
	if !known || definition.Problem() != nil {
		l.hideAll(value, typeKey)
	}
	if !known {
		return "", built
	}
	_, settings := value.Split(append((&setting.Field{Fields: shared}).Names(), typeKey)...)
	built, findings := buildWith(l, definition, settings, env, shared)
	l.reportUnder(path, findings)
	return name, built
}

// hideAll is for the settings of a plugin that has gone, any of which may be a secret in a config that was stored with it.
func (l *loader) hideAll(block *setting.Value, typeKey string) {
	_, settings := block.Split(typeKey)
	dialect.Walk(settings, func(v *setting.Value, _ string) {
		if v.Text != "" && !dialect.HasDirective(v.Text) {
			l.secretTexts = append(l.secretTexts, v.Text)
		}
	})
}

// env is for what the config's own author wrote.
func (l *loader) env() *connector.Env {
	env := l.bareEnv()
	if env.Stdin, env.Stdout = l.Stdin, l.Stdout; l.resolving() {
		env.Screen = l.Policy
	}
	return env
}

func (l *loader) bareEnv() *connector.Env {
	return &connector.Env{Workspace: l.Workspace, Log: l.log(), Conceal: l.secrets.Add, Credentials: l.Credentials, Shared: l.shared}
}

func (l *loader) log() io.Writer {
	if l.Log == nil {
		return io.Discard
	}
	return l.secrets.Writer(l.Log)
}

// buildWith screens each path as it is decoded, so that all refusals are reported before anything is opened.
func buildWith[T any](l *loader, definition connector.Definition[T], settings *setting.Value, env *connector.Env, shared []setting.Field) (T, fault.List) {
	screen := func(field *setting.Field, text string) *fault.Error {
		if field.Role == setting.RolePath && env.Screen != nil {
			if _, err := env.Path(text); err != nil {
				return fault.From(err, fault.TrustPath)
			}
		}
		return l.noteSecret(field, text)
	}
	eachSecret(definition.Settings(), settings, "", l.noteSecretsWithin)
	refusals := l.guard(definition.Settings(), settings, "", env)
	built, findings := definition.Build(setting.Decoder{Beside: shared, Visit: screen}, settings, env)
	return built, slices.DeleteFunc(append(refusals, findings...), func(finding *fault.Error) bool {
		picks := func(field setting.Field) bool { return field.Plain && finding.ConfigPath == fault.Pointer(field.Name) }
		return l.Browsing && finding.Code == fault.FieldRequired && slices.ContainsFunc(definition.Settings().Fields, picks)
	})
}

// noteSecret refuses nothing. It has the shape of a Decoder's Visit.
func (l *loader) noteSecret(field *setting.Field, text string) *fault.Error {
	if field.Secret {
		l.secretTexts = append(l.secretTexts, text)
	}
	if field.Secret && (l.resolving() || !dialect.HasDirective(text)) {
		l.secrets.Add(text)
	}
	return nil
}

// noteSecretsWithin is for those that are only a part of a setting. A variable's value is a secret anyway.
func (l *loader) noteSecretsWithin(_ string, secrets []string) {
	for _, secret := range secrets {
		if l.secretTexts = append(l.secretTexts, secret); isLiteral(secret) {
			// A header may have a scheme before its token.
			l.secrets.Add(secret)
			l.secrets.Add(secret[strings.LastIndexByte(secret, ' ')+1:])
		}
		for _, name := range paramsIn(&setting.Value{Text: secret}) {
			l.secrets.AddReadable(l.params[name].text)
		}
	}
}

// keyMeaning returns the key of a block that surely stands for name, and reports it if it is misspelt.
func (l *loader) keyMeaning(block *setting.Value, name, path string, formerly ...string) string {
	for _, entry := range block.Entries {
		if block.Get(name) == nil && (fault.Nearest(entry.Key, []string{name}) != "" || slices.Contains(formerly, entry.Key)) && (name == "type" || block.Get("type") == nil) {
			l.report(entry.Mark(fault.New(fault.FieldUnknown, "unknown key %s", fault.Quote(entry.Key)).
				Suggest("Did you mean %q?", name).At(entry.Key).WithFix(fault.FixRename, name).Under(path)))
			return entry.Key
		}
	}
	return name
}

// typeOf returns the type that is surely meant, even if it or its key is misspelt, so that its settings get checked too.
func (l *loader) typeOf(kind string, names []string, value *setting.Value, path string) (name, key string) {
	key = l.keyMeaning(value, "type", path, "plugin")
	given := value.Get(key)
	if given == nil || given.Shape == setting.Null {
		l.report(fault.New(fault.FieldRequired, "the %s has no type", kind).At("type").Under(path).Suggest("Add type. %s", fault.Choose("", names)))
		return "", key
	}
	if slices.Contains(names, given.Text) {
		return given.Text, key
	}
	err := fault.New(fault.FieldInvalid, "there is no %s of type %s", kind, fault.Quote(given.Text)).At(key).Suggest("%s", fault.Choose(given.Text, names))
	if name = fault.Nearest(given.Text, names); name != "" {
		err.WithFix(fault.FixSet, name)
	} else if kind != "transform" && l.Operator.Connection(given.Text) != nil {
		err.Suggest("That is a connection: write connection in place of type.").WithFix(fault.FixRename, connectionKey)
	}
	l.report(err.Under(path))
	return name, key
}
