package spec

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// eachSecret visits the secret settings under v, each with the pieces of its text that must not be known.
func eachSecret(field *setting.Field, v *setting.Value, path string, visit func(path string, secrets []string)) {
	if field == nil || v.Shape == setting.Null {
		return
	}
	within := func(declared *setting.Field, name string) *setting.Field {
		if field.HoldsSecrets {
			return &setting.Field{HoldsSecrets: true, Secret: field.Secret || setting.NamesSecret(name)}
		}
		return declared
	}
	for i, item := range v.Items {
		eachSecret(within(field.Item, ""), item, path+"/"+strconv.Itoa(i), visit)
	}
	for _, entry := range v.Entries {
		eachSecret(within(cmp.Or(field.Item, field.Member(entry.Key)), entry.Key), entry.Value, path+fault.Pointer(entry.Key), visit)
	}
	switch {
	case v.Text == "" || (field.HoldsSecrets && v.Shape == setting.Bool):
	case field.Role == setting.RoleURL || (field.HoldsSecrets && !field.Secret):
		visit(path, credentials(v.Text))
	case field.Secret:
		visit(path, []string{v.Text})
	}
}

func isLiteral(secret string) bool { return secret != "" && !dialect.HasDirective(secret) }

var (
	// A login is a user and a password, either of which may be a directive with a colon or slash of its own.
	urlPassword = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`://(?:\$\{[^}]*\}|[^:/$]|\$[^{:/])*\$?:((?:\$\{[^}]*\}|[^/])*)@`)
	})
	urlParameter = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[?&]([\w-]+)=([^&]*)`) })
)

// credentials returns a URL's password, and the parameters that are named as secrets are. Package url cannot parse one with directives.
func credentials(url string) (secrets []string) {
	for _, match := range urlPassword().FindAllStringSubmatch(url, 1) {
		secrets = append(secrets, match[1])
	}
	for _, match := range urlParameter().FindAllStringSubmatch(url, -1) {
		if setting.NamesSecret(match[1]) {
			secrets = append(secrets, match[2])
		}
	}
	return secrets
}

// withoutLogin lets a password change.
func withoutLogin(url string) string {
	return urlParameter().ReplaceAllStringFunc(urlPassword().ReplaceAllString(url, "://"), func(parameter string) string {
		if name, _, _ := strings.Cut(parameter[1:], "="); setting.NamesSecret(name) {
			return ""
		}
		return parameter
	})
}
