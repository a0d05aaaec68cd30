package spec

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/trust"
)

// secretParam also holds for one that is not declared so, but is part of a secret setting.
func (p *Pipeline) secretParam(name string) bool {
	declared, _ := p.params.Get(name)
	return declared.Secret || slices.ContainsFunc(p.secretTexts, func(text string) bool { return strings.Contains(text, "${param."+name+"}") })
}

func (p *Pipeline) shownParam(name, text string) string {
	if p.secretParam(name) {
		return trust.Mask
	}
	p.Secrets.AddPasswordsIn(text)
	return p.Secrets.Redact(text)
}

// hidden returns a copy without secrets, however short they are.
func (p *Pipeline) hidden(v *setting.Value) *setting.Value {
	shown := &setting.Value{Shape: v.Shape, Text: p.Secrets.Redact(v.Text)}
	secretDefault := func(declared setting.Pair[param]) bool {
		return declared.Value.Default == v && p.secretParam(declared.Key)
	}
	if v.Text != "" && ((slices.Contains(p.secretTexts, v.Text) && !dialect.HasDirective(v.Text)) || slices.ContainsFunc(p.params, secretDefault)) {
		shown.Text = trust.Mask
	}
	if shown.Text != v.Text {
		shown.Shape = setting.Text
	}
	for _, item := range v.Items {
		shown.Items = append(shown.Items, p.hidden(item))
	}
	for _, entry := range v.Entries {
		shown.Entries = append(shown.Entries, setting.Entry{Key: entry.Key, Value: p.hidden(entry.Value)})
	}
	return shown
}

// Shown returns the text that the pipeline was loaded from, without its secrets. Where a secret cannot be cut out of
// the text as it is written, it returns the same settings as JSON.
func (p *Pipeline) Shown(text string) string {
	if p.root == nil {
		return ""
	}
	redacted := p.Secrets.Redact(text)
	// To YAML a bare mask is an alias.
	return textFor(p.hidden(p.written), redacted, bareMask().ReplaceAllString(redacted, `$1"`+trust.Mask+`"`))
}

var bareMask = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(:\s+)` + regexp.QuoteMeta(trust.Mask)) })

// Obscured reports whether one of its secrets also stands where Shown should leave the text alone.
func (p *Pipeline) Obscured() bool { return p.written != nil && p.obscured(p.written) }

func (p *Pipeline) obscured(v *setting.Value) bool {
	hidden := func(text string) bool { return p.Secrets.Redact(withoutLogin(text)) != withoutLogin(text) }
	if slices.Contains(p.secretTexts, v.Text) || slices.ContainsFunc(p.params, func(declared setting.Pair[param]) bool { return declared.Value.Default == v }) {
		return false
	}
	return hidden(v.Text) || slices.ContainsFunc(v.Items, p.obscured) || slices.ContainsFunc(v.Entries, func(e setting.Entry) bool { return hidden(e.Key) || p.obscured(e.Value) })
}
