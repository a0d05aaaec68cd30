package postgres

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// address is a connection URL, cut where libpq cuts it. Package url differs on host lists and on ? in a password.
type address struct {
	env *connector.Env
	// parameters holds all that the URL says, under libpq's keywords. The driver is given these and never
	// the URL, so it cannot read one differently from what was screened.
	parameters map[string]string
}

// parseAddress also refuses what the Env surely would. It never quotes the URL: in a malformed one, any part could be the password.
func parseAddress(text string, env *connector.Env) (*address, error) {
	parameters, problem := cutURL(text)
	if problem != "" {
		return nil, fault.New(fault.FieldInvalid, "url %s", problem).At("url").
			Suggest("Write postgres://user:password@host:5432/database, with special characters percent-encoded (@ is %%40, / is %%2F).")
	}
	a := &address{env, parameters}
	if env.Screen == nil {
		return a, nil
	}
	_, refusals := a.screened()
	return a, refusals.Err()
}

var hostAndPort = regexp.MustCompile(`^(?:\[([^\]]+)\]|([^\[:][^:]*)?)(?::(.*))?$`)

// cutURL returns the parameters, or a problem that completes "url".
func cutURL(text string) (parameters map[string]string, problem string) {
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, "does not start with postgres://"
	}
	var login string
	if i := strings.IndexAny(rest, "@/"); i >= 0 && rest[i] == '@' {
		login, rest = rest[:i], rest[i+1:]
	}
	place, query, _ := strings.Cut(rest, "?")
	if strings.Contains(place, "@") {
		return nil, "has an @ or / in its login that is not percent-encoded"
	}
	if decoded, err := url.PathUnescape(text); err != nil || strings.Contains(decoded, "\x00") {
		return nil, "has a NUL, or a % that starts no percent-encoding"
	}
	decode := func(part string) string {
		part, _ = url.PathUnescape(strings.Trim(part, " ")) // checked above
		return part
	}
	user, password, _ := strings.Cut(login, ":")
	servers, database, _ := strings.Cut(place, "/")
	if strings.Contains(strings.Trim(login+place, " "), " ") {
		return nil, "has a space that is not written as %20"
	}
	var hosts, ports []string
	for server := range strings.SplitSeq(servers, ",") {
		parts := hostAndPort.FindStringSubmatch(server)
		if parts == nil {
			return nil, "has an IPv6 address that is not written as [address]:port"
		}
		hosts, ports = append(hosts, parts[1]+parts[2]), append(ports, parts[3])
	}
	parameters = map[string]string{}
	for key, value := range map[string]string{"user": user, "password": password, "host": strings.Join(hosts, ","), "port": strings.Join(ports, ","), "dbname": database} {
		if value != "" {
			parameters[key] = decode(value)
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		key, value, paired := strings.Cut(pair, "=")
		switch key, value = decode(key), decode(value); {
		case pair == "":
		case !paired:
			return nil, "has a parameter without a value"
		case key == "database":
			parameters["dbname"] = value
		case key == "ssl" && value == "true":
			parameters["sslmode"] = "require"
		default:
			parameters[key] = value
		}
	}
	return parameters, ""
}
