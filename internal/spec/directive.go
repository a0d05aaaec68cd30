package spec

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/trust"
)

// expand gives every text under v its parts. A value is never scanned again.
func (l *loader) expand(v *setting.Value, path string) {
	for i, item := range v.Items {
		l.expand(item, path+"/"+strconv.Itoa(i))
	}
	for _, entry := range v.Entries {
		l.expand(entry.Value, path+fault.Pointer(entry.Key))
	}
	if v.Shape != setting.Text || !strings.Contains(v.Text, "${") {
		return
	}
	author := l
	if v.Parts = nil; v.Inherited && l.resolving() {
		author = new(*l)
		author.Policy, author.forOperator = &trust.Policy{Trusted: true}, true
	}
	literal := func(text string) {
		if last := len(v.Parts) - 1; last >= 0 && v.Parts[last].Kind == setting.Literal {
			v.Parts[last].Text += text
		} else if text != "" {
			v.Parts = append(v.Parts, setting.Part{Text: text})
		}
	}
	for rest := v.Text; ; {
		before, after, found := strings.Cut(rest, "${")
		if escaped, ok := strings.CutSuffix(before, "$"); found && ok {
			literal(escaped + "${")
			rest = after
			continue
		}
		if literal(before); !found {
			return
		}
		directive, after, closed := strings.Cut(after, "}")
		part, err := setting.Part{Kind: setting.Pending}, notADirective("a ${ is never closed")
		if closed {
			part, err = author.directive(directive)
		}
		if part.Kind == setting.Pending {
			part.Text = "${" + directive + "}"
		}
		if err != nil {
			l.report(v.Mark(err.Under(path)))
		}
		v.Parts, rest = append(v.Parts, part), after
	}
}

// notADirective does not quote the text, which could be part of a password.
func notADirective(problem string) *fault.Error {
	return fault.New(fault.FieldInvalid, "%s", problem).
		Suggest("The directives are ${env:NAME}, ${secret:NAME}, ${file:PATH}, ${vault:PATH#FIELD}, ${param.NAME}, ${stream}, ${parent.FIELD}, ${pipeline}, ${tenant} and ${now.date}. Write $${ for the text ${.")
}

func clockLayout(directive string) string {
	return map[string]string{"now.date": time.DateOnly, "now.datetime": "2006-01-02T15:04:05-07:00",
		"now.year": "2006", "now.month": "01", "now.day": "02", "now.hour": "15", "now.minute": "04", "now.second": "05"}[directive]
}

// directive returns a Pending part when there is no value, with or without an error.
func (l *loader) directive(text string) (setting.Part, *fault.Error) {
	pending := setting.Part{Kind: setting.Pending}
	if name, ok := strings.CutPrefix(text, "param."); ok {
		return l.param(name)
	} else if field, ok := strings.CutPrefix(text, "parent."); ok {
		return l.parentField(field)
	}
	var lookUp func(string) (string, *fault.Error)
	var wellFormed bool
	kind, argument, _ := strings.Cut(text, ":")
	switch {
	case text == "stream" && l.scope.stream != "":
		return setting.Part{Kind: setting.Bound, Text: l.scope.stream}, nil
	case text == "stream":
		return setting.Part{Kind: setting.Stream}, nil
	case text == "tenant" && l.Tenant != "":
		return setting.Part{Kind: setting.Bound, Text: l.Tenant}, nil
	case text == "tenant" && l.resolving():
		return pending, fault.New(fault.ConfigUnresolved, "${tenant} has no value").Suggest("Only a template that a tenant's principal runs has one.")
	case text == "tenant":
		return pending, nil
	case text == "pipeline" && l.root.Get("name") != nil:
		return setting.Part{Kind: setting.Bound, Text: l.root.Get("name").Text}, nil
	case text == "now.unix":
		return setting.Part{Kind: setting.Bound, Text: strconv.FormatInt(l.now.Unix(), 10), Today: true}, nil
	case clockLayout(text) != "":
		return setting.Part{Kind: setting.Bound, Text: l.now.UTC().Format(clockLayout(text)), Today: true}, nil
	case kind == "env" || kind == "secret":
		lookUp, wellFormed = l.variable, identifier().MatchString(argument)
	case kind == "file":
		lookUp, wellFormed = l.fileText, argument != ""
	case kind == "vault":
		path, field, _ := strings.Cut(argument, "#")
		lookUp, wellFormed = l.vaultField, path != "" && field != ""
	default:
		return pending, notADirective("this is not a known directive")
	}
	if !wellFormed {
		return pending, notADirective("${" + kind + ":…} is not written as it must be")
	}
	if !l.resolving() {
		return pending, nil
	}
	value, err := lookUp(argument)
	if err != nil {
		return pending, err
	}
	if l.forOperator {
		l.secrets.Add(value)
	} else {
		l.secrets.AddReadable(value)
	}
	_, overridden := l.override(argument)
	return setting.Part{Kind: setting.Bound, Text: value, Foreign: overridden && kind != "file" && kind != "vault"}, nil
}

func (l *loader) param(name string) (setting.Part, *fault.Error) {
	b, declared := l.params[name]
	pending := setting.Part{Kind: setting.Pending, Type: b.kind}
	switch {
	case !declared:
		return pending, fault.New(fault.FieldInvalid, "the param %s is not declared", fault.Quote(name)).
			Suggest("Declare it under params. %s", fault.Choose(name, l.paramNames))
	case !l.resolving() || b.faulty:
		return pending, nil
	case !b.given:
		return pending, missingParam(name)
	}
	return setting.Part{Kind: setting.Bound, Text: b.text, Type: b.kind, Foreign: b.foreign}, nil
}

// override never holds for a connection's variables.
func (l *loader) override(name string) (value string, overridden bool) {
	if l.forOperator {
		return "", false
	}
	return l.Env.Get(name)
}

func (l *loader) variable(name string) (string, *fault.Error) {
	if refusal := l.Policy.Variable(name); refusal != nil {
		return "", refusal
	}
	if value, overridden := l.override(name); overridden {
		return value, nil
	}
	if value, set := os.LookupEnv(name); set {
		return value, nil
	}
	return "", fault.New(fault.ConfigUnresolved, "the environment variable %s is not set", name).
		Suggest("Set %s where Penstock is started.", name)
}

// fileText drops the line end that editors and echo add. PowerShell's echo writes UTF-16.
func (l *loader) fileText(name string) (string, *fault.Error) {
	path, err := l.env().Path(name)
	if err != nil {
		return "", fault.New(fault.TrustDirective, "${file:%s} is refused: %v", name, err).Suggest("%s", fault.From(err, fault.TrustPath).Suggestion)
	}
	var text []byte
	file, err := path.Open()
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
		_ = file.Close()
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return "", fault.New(fault.ConfigUnresolved, "cannot read ${file:%s}: %w", name, err).Suggest("Check the path; a relative one starts at the workspace.")
	}
	if len(text) > MaxBytes {
		return "", fault.New(fault.ConfigTooLarge, "${file:%s} is longer than %d bytes", name, MaxBytes).Suggest("Name a file that holds one value.")
	}
	return strings.TrimRight(string(text), "\r\n"), nil
}

func (l *loader) vaultField(argument string) (string, *fault.Error) {
	if refusal := l.Policy.Vault(); refusal != nil {
		return "", refusal
	}
	path, field, _ := strings.Cut(argument, "#")
	return l.vault.Field(l.ctx, path, field)
}

// textOf returns a scalar with its directives' values in place.
func textOf(v *setting.Value) string {
	if v.Parts == nil {
		return v.Text
	}
	return setting.Template{Parts: v.Parts}.For("${stream}")
}

// directivesIn lists what stands between ${ and } in every text under the values, which may be nil.
func directivesIn(values ...*setting.Value) (directives []string) {
	for _, value := range values {
		dialect.Walk(cmp.Or(value, &setting.Value{}), func(v *setting.Value, _ string) {
			for _, rest := range strings.Split(strings.ReplaceAll(v.Text, "$${", ""), "${")[1:] {
				directive, _, _ := strings.Cut(rest, "}")
				directives = append(directives, directive)
			}
		})
	}
	return directives
}

// argumentsOf lists, each once, what follows the prefix in those of the directives that have it.
func argumentsOf(prefix string, values ...*setting.Value) (arguments []string) {
	for _, directive := range directivesIn(values...) {
		if argument, has := strings.CutPrefix(directive, prefix); has && !slices.Contains(arguments, argument) {
			arguments = append(arguments, argument)
		}
	}
	return arguments
}

func paramsIn(values ...*setting.Value) []string { return argumentsOf("param.", values...) }

func usesParent(v *setting.Value) bool { return argumentsOf("parent.", v) != nil }

func usesVault(v *setting.Value) bool { return argumentsOf("vault:", v) != nil }
