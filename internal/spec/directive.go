package spec

import (
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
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
			part, err = l.directive(directive)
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
		Suggest("The directives are ${env:NAME}, ${secret:NAME}, ${file:PATH}, ${param.NAME}, ${stream} and ${now.date}. Write $${ for the text ${.")
}

// directive returns a Pending part when there is no value, with or without an error.
func (l *loader) directive(text string) (setting.Part, *fault.Error) {
	pending := setting.Part{Kind: setting.Pending}
	if name, ok := strings.CutPrefix(text, "param."); ok {
		return l.param(name)
	}
	kind, argument, _ := strings.Cut(text, ":")
	switch {
	case text == "stream":
		return setting.Part{Kind: setting.Stream}, nil
	case text == "now.date":
		return setting.Part{Kind: setting.Bound, Text: l.now.UTC().Format(time.DateOnly)}, nil
	case kind != "env" && kind != "secret" && kind != "file":
		return pending, notADirective("this is not a known directive")
	case argument == "" || (kind != "file" && !identifier().MatchString(argument)):
		return pending, notADirective("${" + kind + ":…} needs a name and nothing else")
	case !l.Resolve:
		return pending, nil
	case !l.Env.Trusted:
		return pending, fault.New(fault.TrustDirective, "a read-only server does not resolve ${%s:…}", kind).
			Suggest("Ask the operator to start it with --allow-mutations. validate still checks the text.")
	}
	lookUp := variable
	if kind == "file" {
		lookUp = l.fileText
	}
	value, err := lookUp(argument)
	if err != nil {
		return pending, err
	}
	l.secrets.Add(value)
	return setting.Part{Kind: setting.Bound, Text: value}, nil
}

func (l *loader) param(name string) (setting.Part, *fault.Error) {
	b, declared := l.params[name]
	pending := setting.Part{Kind: setting.Pending, Type: b.kind}
	switch {
	case !declared:
		return pending, fault.New(fault.FieldInvalid, "the param %s is not declared", fault.Quote(name)).
			Suggest("Declare it under params. %s", fault.Choose(name, l.paramNames))
	case !l.Resolve || b.faulty:
		return pending, nil
	case !b.given:
		return pending, missingParam(name)
	}
	return setting.Part{Kind: setting.Bound, Text: b.text, Type: b.kind}, nil
}

func variable(name string) (string, *fault.Error) {
	if value, set := os.LookupEnv(name); set {
		return value, nil
	}
	return "", fault.New(fault.ConfigUnresolved, "the environment variable %s is not set", name).
		Suggest("Set %s where Penstock is started.", name)
}

// fileText drops the line end that editors and echo add.
func (l *loader) fileText(name string) (string, *fault.Error) {
	path, err := l.Env.Path(name)
	if err != nil {
		return "", fault.From(err, fault.TrustPath)
	}
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(file, MaxBytes+1))
		_ = file.Close()
	}
	if err != nil {
		return "", fault.New(fault.ConfigUnresolved, "cannot read ${file:%s}: %w", name, err).Suggest("Check the path; a relative one starts at the workspace.")
	}
	if len(text) > MaxBytes {
		return "", fault.New(fault.ConfigTooLarge, "${file:%s} is longer than %d bytes", name, MaxBytes).Suggest("Name a file that holds one value.")
	}
	return strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n"), nil
}
