package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// secrets warns of each secret that the file gives away. No warning or fix quotes any part of the value.
func (l *linter) secrets(blocks []block) {
	for _, b := range blocks {
		eachSecret(b.fields, b.Value, "", func(path string, secrets []string) {
			path = b.site.Pointer(path)
			if slices.ContainsFunc(secrets, isLiteral) {
				l.warn(literalSecret(path, path))
			}
			for _, secret := range secrets {
				for _, name := range paramsIn(&setting.Value{Text: secret}) {
					l.openParam(name)
				}
			}
		})
	}
	for _, param := range l.params() {
		if value := param.Value.Get("default"); value != nil && value.Shape != setting.Null && value.Text != "" && isSecret(param.Value) {
			l.warn(fault.New(fault.LintSecret, "the secret param %s has its default written in the file", fault.Quote(param.Key)).At("params", param.Key, "default").
				Suggest("Remove the default, and supply the value with each run.").WithFix(fault.FixRemove, ""))
		}
	}
}

func isSecret(param *setting.Value) bool {
	return param.Get("secret") != nil && strings.EqualFold(param.Get("secret").Text, "true")
}

// openParam warns once of a param that holds a secret without saying so.
func (l *linter) openParam(name string) {
	param, path := l.root.Get("params").Get(name), fault.Pointer("params", name, "secret")
	if param != nil && !isSecret(param) && !slices.ContainsFunc(l.warnings, func(e *fault.Error) bool { return e.ConfigPath == path }) {
		l.warn(fault.New(fault.LintSecret, "the param %s holds a password or key, but is not marked secret", fault.Quote(name)).Under(path).
			Suggest("Add secret: true, so that its value is never shown or stored.").WithFix(fault.FixSet, "true"))
	}
}

// LiteralSecrets warns of each secret that is written out in the connection's entry.
func (c *Connection) LiteralSecrets(catalog *connector.Catalog) (warnings fault.List) {
	fields := &setting.Field{Fields: TermsFields().Fields}
	if settings := settingsOf(catalog, c.Type); settings != nil {
		fields.Fields = slices.Concat(fields.Fields, settings.Fields)
	}
	eachSecret(fields, c.block, "", func(path string, secrets []string) {
		if slices.ContainsFunc(secrets, isLiteral) {
			warning := c.block.Locate(literalSecret(path, "/"+c.Name+path))
			warning.Severity = fault.SeverityWarning
			warnings = append(warnings, inOperatorFile(warning))
		}
	})
	return warnings
}

// literalSecret names a variable after the words in nameFrom.
func literalSecret(path, nameFrom string) *fault.Error {
	words := strings.FieldsFunc(strings.ToUpper(nameFrom), func(r rune) bool { return (r < 'A' || r > 'Z') && (r < '0' || r > '9') })
	variable := strings.Join(words, "_")
	return fault.New(fault.LintSecret, "%s holds a secret that anyone who reads the file can see", path[strings.LastIndexByte(path, '/')+1:]).Under(path).
		Suggest("Put the whole value in the environment variable %s, and write ${secret:%[1]s}.", variable).WithFix(fault.FixSet, "${secret:"+variable+"}")
}

// Credentials returns an error for each secret that is written out in a text which has been loaded.
func (p *Pipeline) Credentials(catalog *connector.Catalog, text string) (findings fault.List) {
	l := &linter{root: p.root}
	l.secrets(p.blocks(catalog))
	for _, warning := range distinct(l.warnings) {
		if !strings.HasPrefix(warning.ConfigPath, "/params/") || strings.HasSuffix(warning.ConfigPath, "/default") {
			findings = append(findings, warning)
		}
	}
	for _, param := range p.Params {
		inSecret := slices.ContainsFunc(l.warnings, func(e *fault.Error) bool { return e.ConfigPath == fault.Pointer("params", param.Name, "secret") })
		for _, value := range append([]string{cmp.Or(param.Default, &setting.Value{}).Text}, param.Values...) {
			if (value != "" && (inSecret || (param.Secret && param.Values != nil))) || slices.ContainsFunc(credentials(value), isLiteral) {
				findings = append(findings, p.root.Locate(fault.New(fault.LintSecret, "the param %s has a secret among its default and values", fault.Quote(param.Name)).At("params", param.Name).
					Suggest("Remove it, and supply the value with each run.")))
			}
		}
	}
	// A comment or a description is stored and shown too.
	for i, line := range strings.Split(text, "\n") {
		if password := urlPassword().FindStringSubmatch(line); findings == nil && password != nil && isLiteral(password[1]) && !strings.ContainsAny(password[1], " \"'") {
			findings = append(findings, setting.Position{Line: i + 1, Column: 1}.Mark(fault.New(fault.LintSecret, "a URL in the text has a password in it").Suggest("Remove it, or write ${secret:NAME}.")))
		}
	}
	for i, finding := range findings {
		finding.Severity = fault.SeverityError
		findings[i] = p.Secrets.RedactError(p.origins.trace(finding))
	}
	return distinct(findings)
}
