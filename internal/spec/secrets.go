package spec

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/trust"
)

var (
	// secretLooking ends where the value of a key such as password starts. The key may have a letter too many, or lack its colon.
	secretLooking = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(?:^|[{,-])\s*["']?[\w-]*(?:key|salt|secret|token|password|passwd|pwd|credential|authorization|cookie|signature|value|default)\w?["']?(?:\s*[:=]\s*|\s+)`)
	})
	harmlessValue = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:[\[{]|$|["']?\$\{|(?:true|false)\b)`) })
	endOfValue    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[}\]]*,\s*["']?\w+["']?\s*:|[\s}\]]*$`) })
)

// parseHiding is Parse that also notes the secrets which findings about the text could quote.
func parseHiding(text string, secrets *trust.Secrets) (*setting.Value, *fault.Error) {
	documents, err := parseAllHiding(text, secrets)
	if err != nil {
		return nil, err
	}
	return only(documents)
}

func parseAllHiding(text string, secrets *trust.Secrets) ([]*setting.Value, *fault.Error) {
	if len(text) <= MaxBytes {
		secrets.AddPasswordsIn(text)
	}
	documents, err := parseAll(text)
	for i := 0; err == nil && i < len(documents); i++ {
		hideValuesInKeys(documents[i], secrets)
	}
	return documents, err
}

// hideNamed notes the values that their keys show to be secrets, for a dialect: its native form need not have them all.
func hideNamed(document *setting.Value, secrets *trust.Secrets) {
	followed := map[*setting.Value]bool{}
	var visit func(v *setting.Value, keys []string, secret bool)
	visit = func(v *setting.Value, keys []string, secret bool) {
		for _, item := range v.Items {
			visit(item, keys, false)
		}
		for _, entry := range v.Entries {
			named := entry.Value.Shape == setting.Text && entry.Key != "key" && setting.NamesSecret(entry.Key)
			visit(entry.Value, append(keys, entry.Key), named || secretBelow(keys, entry.Key))
		}
		if !secret || (v.Shape != setting.Text && v.Shape != setting.Number) {
			return
		}
		if !strings.HasPrefix(v.Text, "$") && !dialect.HasDirective(v.Text) {
			secrets.AddReadable(v.Text)
		}
		for _, directive := range directivesIn(v) {
			if given := givenIn(document, directive); given != nil && !followed[given] {
				followed[given] = true
				visit(given, nil, true)
			}
		}
	}
	visit(document, nil, false)
}

// secretBelow knows faucet's keys whose names say nothing, but which hold a secret in some block. A webhook's address is its password.
func secretBelow(outer []string, key string) bool {
	in := func(blocks ...string) bool {
		return slices.ContainsFunc(blocks, func(block string) bool { return slices.Contains(outer, block) })
	}
	switch {
	case len(outer) > 0 && outer[len(outer)-1] == "headers":
		return in("auth", "notifications", "notify", "lineage", "observability")
	case key == "url" || key == "webhook_url" || key == "routing_key":
		return in("notifications", "notify")
	case key == "value" || key == "json":
		return in("auth")
	case key == "key":
		return in("masking", "encryption")
	}
	return (key == "salt" && in("transforms")) || (key == "client_key" && in("tls"))
}

// givenIn returns the value that a file gives a var, or as a param's default.
func givenIn(document *setting.Value, directive string) *setting.Value {
	if name, isParam := strings.CutPrefix(directive, "param."); isParam {
		return document.Get("params").Get(name).Get("default")
	}
	if given, exact := document.Find(fault.Pointer(strings.Split(directive, ".")...)); exact && strings.HasPrefix(directive, "vars.") {
		return given
	}
	return nil
}

// hideValuesInKeys is for {key:value}, which for want of a space is one key without a value.
func hideValuesInKeys(v *setting.Value, secrets *trust.Secrets) {
	for _, item := range v.Items {
		hideValuesInKeys(item, secrets)
	}
	for _, entry := range v.Entries {
		if entry.Value.Shape != setting.Null {
			hideValuesInKeys(entry.Value, secrets)
		} else if name := secretLooking().FindStringIndex(entry.Key); name != nil {
			secrets.AddReadable(entry.Key[name[1]:])
		} else {
			secrets.AddPasswordsIn(entry.Key)
		}
	}
}

// HideInLine takes the secrets out of a line of the file. In a file with errors, a secret may not have been
// known for one, so there it also hides the value of each key that is named like one.
func (p *Pipeline) HideInLine(line string) string {
	line = p.Secrets.Redact(line)
	var shown strings.Builder
	for p.faulty {
		key := secretLooking().FindStringIndex(line)
		if key == nil {
			break
		}
		shown.WriteString(line[:key[1]])
		if line = line[key[1]:]; !harmlessValue().MatchString(line) {
			shown.WriteString(trust.Mask)
			line = line[endOfValue().FindStringIndex(line)[0]:]
		}
	}
	return shown.String() + line
}
