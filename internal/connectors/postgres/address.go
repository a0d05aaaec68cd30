package postgres

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// address is a connection URL, cut where libpq cuts it. Package url differs on host lists and on ? in a password.
type address struct {
	env *connector.Env
	// base is the URL without its parameters.
	base       string
	parameters map[string]string
	// given marks the settings that base holds.
	given map[string]bool
}

// parseAddress never quotes the URL: in a malformed one, any part could be the password.
func parseAddress(text string, env *connector.Env) (*address, error) {
	invalid := func(problem string) error {
		return fault.New(fault.FieldInvalid, "url %s", problem).At("url").
			Suggest("Write postgres://user:password@host:5432/database, with special characters percent-encoded (@ is %%40, / is %%2F).")
	}
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, invalid("does not start with postgres://")
	}
	var login string
	if i := strings.IndexAny(rest, "@/"); i >= 0 && rest[i] == '@' {
		login, rest = rest[:i+1], rest[i+1:]
	}
	place, query, _ := strings.Cut(rest, "?")
	if strings.Contains(place, "@") {
		return nil, invalid("has an @ or / in its login that is not percent-encoded")
	}
	if _, err := url.PathUnescape(text); err != nil {
		return nil, invalid("has a % that starts no percent-encoding")
	}
	user, password, _ := strings.Cut(strings.TrimSuffix(login, "@"), ":")
	hosts, database, _ := strings.Cut(place, "/")
	a := &address{env: env, base: scheme + "://" + login + place, parameters: map[string]string{}, given: map[string]bool{
		"user": user != "", "password": password != "", "host": hosts != "" && hosts[0] != ':', "dbname": database != "",
		"port": strings.Contains(hosts, ",") || strings.LastIndex(strings.TrimSuffix(hosts, ":"), ":") > strings.LastIndex(hosts, "]"),
	}}
	for pair := range strings.SplitSeq(query, "&") {
		key, value, paired := strings.Cut(pair, "=")
		if pair == "" {
			continue
		}
		if !paired {
			return nil, invalid("has a parameter without a value")
		}
		key, _ = url.PathUnescape(strings.TrimSpace(key)) // checked above
		if key == "database" {
			key = "dbname"
		}
		a.parameters[key], _ = url.PathUnescape(strings.TrimSpace(value))
	}
	return a, nil
}

// screened returns the parameters with their files placed by the Env, which may refuse them.
func (a *address) screened() (map[string]string, error) {
	parameters := maps.Clone(a.parameters)
	for _, key := range []string{"sslrootcert", "sslcert", "sslkey", "passfile", "servicefile"} {
		if file := parameters[key]; file != "" && (key != "sslrootcert" || file != "system") {
			path, err := a.env.Path(file)
			if err != nil {
				return nil, fault.New(fault.TrustPath, "the url's parameter %s names a local file: %v", key, err).At("url").Suggest("%s", fault.From(err, fault.TrustPath).Suggestion)
			}
			parameters[key] = path.Real()
		}
	}
	if a.env.Permit(connector.OwnCredentials) == nil {
		return parameters, nil
	}
	if _, named := parameters["service"]; named {
		return nil, fault.New(fault.TrustPath, "the url's parameter service is looked up in a local file, which a read-only server does not open").
			At("url").Suggest("Write the host, user and database in the url.")
	}
	for _, key := range []string{"host", "user"} {
		if value, set := parameters[key]; value == "" && (set || !a.given[key]) {
			return nil, fault.New(fault.TrustPath, "the url names no %s, and a read-only server does not lend its own", key).At("url").Suggest("Write the %s in the url.", key)
		}
	}
	// pgconn takes whatever the URL leaves out from PG* variables and from files in the home folder, so leave nothing out.
	for key, neutral := range map[string]string{
		"port": "5432", "dbname": "", "password": "", "passfile": "", "connect_timeout": "0", "target_session_attrs": "any",
		"sslmode": "prefer", "sslrootcert": "", "sslcert": "", "sslkey": "", "sslcertmode": "disable", "sslpassword": "", "sslsni": "1",
		"sslnegotiation": "postgres", "min_protocol_version": "", "max_protocol_version": "", "channel_binding": "", "require_auth": "",
	} {
		if _, set := parameters[key]; !set && !a.given[key] && (key != "sslmode" || parameters["ssl"] != "true") {
			parameters[key] = neutral
		}
	}
	return parameters, nil
}

func (a *address) config() (*pgconn.Config, error) {
	parameters, err := a.screened()
	if err != nil {
		return nil, err
	}
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		pairs = append(pairs, escape(key)+"="+escape(parameters[key]))
	}
	config, err := pgconn.ParseConfig(a.base + "?" + strings.Join(pairs, "&"))
	if err != nil {
		problem := "it cannot be parsed"
		if unparsed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			unparsed.ConnString = ""
			_, problem, _ = strings.Cut(unparsed.Error(), ": ")
		}
		return nil, fault.New(fault.FieldInvalid, "url is not usable: %s", problem).At("url").Suggest("Mend the url, or the PG* variable that completes it.")
	}
	if a.env.Permit(connector.OwnCredentials) != nil {
		maps.DeleteFunc(config.RuntimeParams, func(key, _ string) bool { return a.parameters[key] == "" })
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "penstock"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 20 * time.Second
	}
	// The Env judges a host by its name as well as its address, so it does the lookup.
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = a.env.Dial
	return config, nil
}
