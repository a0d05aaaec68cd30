package postgres

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

const defaultPort = "5432"

// fileParameters are all that pgconn opens.
var fileParameters = []string{"sslrootcert", "sslcert", "sslkey", "passfile", "servicefile"}

// neutralParameters has libpq's default for whatever pgconn would take from a PG* variable or the home folder.
var neutralParameters = map[string]string{
	"port": defaultPort, "dbname": "", "password": "", "passfile": "", "connect_timeout": "0", "target_session_attrs": "any",
	"sslmode": "prefer", "sslrootcert": "", "sslcert": "", "sslkey": "", "sslcertmode": "allow", "sslpassword": "", "sslsni": "1",
	"sslnegotiation": "postgres", "min_protocol_version": "", "max_protocol_version": "", "channel_binding": "", "require_auth": "",
}

func (a *address) lent() bool { return a.env.Permit(connector.OwnCredentials) == nil }

// screened returns the parameters as the driver may have them, and all that the Env refuses. It opens nothing.
func (a *address) screened() (parameters map[string]string, refusals fault.List) {
	refuse := func(what string, refusal *fault.Error) {
		if refusal != nil {
			refusals = append(refusals, aboutURL(what, refusal))
		}
	}
	parameters = map[string]string{}
	if !a.lent() {
		maps.Copy(parameters, neutralParameters)
	}
	maps.Copy(parameters, a.parameters)
	for _, key := range fileParameters {
		if file := parameters[key]; file != "" && (key != "sslrootcert" || file != "system") {
			path, err := a.env.Path(file)
			if parameters[key] = path.Real(); err != nil {
				refuse("the url's "+key+" is a local file", fault.From(err, fault.TrustPath))
			}
		}
	}
	if _, named := parameters["service"]; named {
		refuse("the url names a service", a.env.Permit(connector.OwnCredentials))
	}
	if parameters["user"] == "" {
		refuse("the url names no user", a.env.Permit(connector.OwnCredentials))
	}
	// A mode that is still unset comes from the process, and is judged when dialing.
	unverified := !slices.Contains([]string{"", "verify-full"}, parameters["sslmode"]) && parameters["sslrootcert"] != "system"
	ports := strings.Split(parameters["port"], ",")
	for i, host := range strings.Split(parameters["host"], ",") {
		if network, _ := pgconn.NetworkAddress(host, 0); host == "" || network == "unix" {
			refuse("the url names no host on the network", a.env.Permit(connector.OwnCredentials))
		} else {
			refuse(sqltable.URLsServer, a.env.CheckPeer(connector.Peer{Host: host, Port: cmp.Or(ports[min(i, len(ports)-1)], defaultPort), Unverified: unverified}))
		}
	}
	return parameters, slices.CompactFunc(refusals, func(a, b *fault.Error) bool { return a.Message == b.Message })
}

func aboutURL(what string, refusal *fault.Error) *fault.Error {
	return sqltable.AboutURL(what, refusal, "sslmode=verify-full")
}

func (a *address) config() (*pgconn.Config, error) {
	parameters, refusals := a.screened()
	if len(refusals) > 0 {
		return nil, refusals[0]
	}
	if !a.lent() && os.Getenv("PGSERVICE") != "" {
		// No parameter turns that variable off, so it is overridden by a service that says nothing.
		file, err := os.CreateTemp("", "penstock-service-")
		if err == nil {
			defer func() { _ = os.Remove(file.Name()) }() // it holds nothing
			_, err = file.WriteString("[none]\n")
			err = errors.Join(err, file.Close())
		}
		if err != nil {
			return nil, fault.New(fault.Unavailable, "could not write a temporary file: %v", sqltable.Innermost(err))
		}
		parameters["service"], parameters["servicefile"] = "none", file.Name()
	}
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	var pairs []string
	for key, value := range parameters {
		pairs = append(pairs, escape(key)+"="+escape(value))
	}
	config, err := pgconn.ParseConfig("postgres:///?" + strings.Join(pairs, "&"))
	if err != nil {
		return nil, unusable(err)
	}
	if !a.lent() {
		maps.DeleteFunc(config.RuntimeParams, func(key, _ string) bool { return a.parameters[key] == "" })
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "penstock")
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 20*time.Second)
	// The Env judges a host by its name as well as its address, so it does the lookup.
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = a.dialer(config)
	return config, nil
}

// unusable words the driver's complaint without the URL, or the path of a file.
func unusable(err error) *fault.Error {
	problem := "it cannot be parsed"
	if unparsed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		unparsed.ConnString = ""
		_, problem, _ = strings.Cut(unparsed.Error(), ": ")
	}
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		problem = strings.Replace(problem, unread.Error(), unread.Err.Error(), 1)
	}
	if strings.HasPrefix(problem, "failed to read service") {
		problem = "its service is not in a service file that can be read"
	}
	return fault.New(fault.FieldInvalid, "url is not usable: %s", problem).At("url").Suggest("Mend the url, or the PG* variable that completes it.")
}

// attempts lists each way in which the driver will try to connect.
func attempts(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

// dialer serves one connection: each of its attempts, and its cancel requests.
func (a *address) dialer(config *pgconn.Config) pgconn.DialFunc {
	dial := a.env.Dial
	for _, attempt := range attempts(config) {
		if network, _ := pgconn.NetworkAddress(attempt.Host, attempt.Port); network != "unix" && (attempt.TLSConfig == nil || attempt.TLSConfig.InsecureSkipVerify) {
			dial = a.env.DialUnverified
		}
	}
	type route struct{ named, resolved string }
	var last atomic.Pointer[route]
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if _, refused := errors.AsType[*fault.Error](err); refused {
			// A cancel request goes to the server's address, where only its name may have been allowed.
			if known := last.Load(); known != nil && known.resolved == address {
				return dial(ctx, network, known.named)
			}
		}
		if err == nil {
			last.Store(&route{address, socket.RemoteAddr().String()})
		}
		return socket, err
	}
}
