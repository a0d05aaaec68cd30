package spec

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// A value that the config's author did not choose must stay inside the path or URL where it lands. SQL and expressions
// bind their values, and need no guard.

// guard judges such values, and takes the author's trust from a connector whose address they pick.
func (l *loader) guard(field *setting.Field, v *setting.Value, path string, env *connector.Env) (findings fault.List) {
	if field == nil {
		return nil
	}
	for i, item := range v.Items {
		findings = append(findings, l.guard(field.Item, item, path+"/"+strconv.Itoa(i), env)...)
	}
	for _, entry := range v.Entries {
		findings = append(findings, l.guard(cmp.Or(field.Item, field.Member(entry.Key)), entry.Value, path+fault.Pointer(entry.Key), env)...)
	}
	role := field.Role
	if strings.HasPrefix(path, "/brokers") {
		role = setting.RoleURL // each is a host without a scheme
	}
	// Where the author also supplies the params, one that comes first is simply the path or the address.
	first := slices.IndexFunc(v.Parts, func(part setting.Part) bool { return part.Foreign })
	if first < 0 || (!l.strangers() && (first == 0 || role == setting.RoleURL)) {
		return findings
	}
	var refusal *fault.Error
	switch role {
	case setting.RolePath:
		refusal = l.guardPath(v.Parts, first, env)
	case setting.RoleCommand:
		if l.strangers() {
			refusal = fault.New(fault.TrustValue, "would choose what is run").Suggest("Give the param a list of values, or pass it in the program's config.")
		}
	case setting.RoleURL:
		refusal = l.guardURL(v.Parts, env)
	case setting.RoleRoute:
	default:
		if (strings.HasPrefix(path, "/tables") || strings.HasPrefix(path, "/topics") || path == "/path") && l.strangers() && slices.ContainsFunc(v.Parts, func(part setting.Part) bool { return part.Foreign && isPattern(part.Text) }) {
			refusal = fault.New(fault.TrustValue, "is a glob").Suggest("Give a plain name.")
		}
	}
	if refusal != nil {
		refusal.Message = fmt.Sprintf("a value in %s %s", fault.Quote(v.Text), refusal.Message)
		findings = append(findings, v.Mark(refusal.Under(path)))
	}
	return findings
}

func (l *loader) guardPath(parts []setting.Part, first int, env *connector.Env) *fault.Error {
	refuse := func(problem string) *fault.Error {
		return fault.New(fault.TrustValue, "%s", problem).Suggest("Give a plain name. Only the config's own text can lead to another folder.")
	}
	whole, fixed := setting.Template{Parts: parts}.For("stream"), setting.Template{Parts: parts[:first]}.For("stream")
	for _, part := range parts {
		switch {
		case !part.Foreign:
		case slices.Contains(strings.FieldsFunc(part.Text, func(r rune) bool { return r == '/' || r == '\\' }), ".."):
			return refuse("would climb out of its folder")
		case whole == "-" || strings.ContainsFunc(part.Text, unicode.IsControl) || (strings.ContainsAny(part.Text, globs+"{") && l.strangers()):
			return refuse("is a glob, or otherwise no file's name")
		}
	}
	confined := trust.Policy{Allow: trust.Allowances{Folders: []trust.Place{trust.PlaceAt(env.Workspace, filepath.Dir(fixed+"name"))}}}
	if policy, own := env.Screen.(*trust.Policy); own && l.strangers() {
		if confined.Reserved = policy.Reserved; fixed == "" {
			confined.Allow.Folders = append(confined.Allow.Folders, policy.Allow.Folders...)
		}
	}
	if _, refusal := confined.Path(trust.PlaceAt(env.Workspace, whole).Path()); refusal != nil {
		return refuse("leads out of its folder, or to a place that is open only through a connection")
	}
	return nil
}

func (l *loader) guardURL(parts []setting.Part, env *connector.Env) *fault.Error {
	for i, part := range parts {
		if !part.Foreign {
			continue
		}
		if part.Text == "." || part.Text == ".." {
			return fault.New(fault.TrustValue, "would climb out of its place in the URL").Suggest("Give a plain name.")
		}
		// A server splits its options at spaces, after the URL has been decoded.
		if key, _ := (setting.Template{Parts: parts}).QueryKey(i); key == "options" && strings.ContainsFunc(part.Text, func(r rune) bool { return unicode.IsSpace(r) || r == '\\' }) {
			return fault.New(fault.TrustValue, "would add options of its own").Suggest("Give a value without spaces.")
		}
		if policy, own := env.Screen.(*trust.Policy); own && (setting.Template{Parts: parts}).PicksHost(i) {
			screened := *policy
			screened.Trusted, screened.Remote = false, policy.Remote || l.RemoteCaller
			env.Screen = &screened
		}
	}
	return nil
}

// strangers reports whether the values come from someone other than the config's author: a template's caller, or a row.
func (l *loader) strangers() bool { return l.FromRegistry || l.scope.values != nil }
