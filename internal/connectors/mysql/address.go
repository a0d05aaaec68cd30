package mysql

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// The values of ssl-mode, as MySQL's own clients have them.
const (
	tlsDisabled  = "disabled"
	tlsPreferred = "preferred"
	tlsRequired  = "required"
	tlsAuthority = "verify_ca"
	tlsIdentity  = "verify_identity"
)

// address is a connection URL. Nothing completes it: no variable and no option file is read.
type address struct {
	env                              *connector.Env
	user, password, host, port, name string
	socket                           string
	tlsMode                          string
	// authority, certificate and key are files.
	authority, certificate, key string
}

// parseAddress also refuses what the Env surely would. It never quotes the URL: in a malformed one, any part could be the password.
func parseAddress(text string, env *connector.Env) (*address, error) {
	a := &address{env: env}
	if problem := a.read(text); problem != "" {
		return a, fault.New(fault.FieldInvalid, "url %s", problem).At("url").
			Suggest("Write mysql://user:password@host:3306/database, with special characters percent-encoded (@ is %%40, / is %%2F, # is %%23).")
	}
	if env.Screen == nil {
		return a, nil
	}
	var refusals fault.List
	for _, file := range []string{a.authority, a.certificate, a.key} {
		if _, err := env.Path(file); file != "" && err != nil {
			refusals = append(refusals, aboutURL("the url names a local file", fault.From(err, fault.TrustPath)))
		}
	}
	if a.socket != "" {
		if refusal := env.Permit(connector.OwnCredentials); refusal != nil {
			refusals = append(refusals, aboutURL("the url names a socket", refusal))
		}
	} else if refusal := env.CheckPeer(connector.Peer{Host: a.host, Port: a.port, Unverified: a.tlsMode != tlsIdentity}); refusal != nil {
		refusals = append(refusals, aboutURL(sqltable.URLsServer, refusal))
	}
	return a, refusals.Err()
}

func aboutURL(what string, refusal *fault.Error) *fault.Error {
	return sqltable.AboutURL(what, refusal, "ssl-mode="+tlsIdentity)
}

// read returns a problem that completes "url", or "".
func (a *address) read(text string) string {
	if !strings.HasPrefix(text, "mysql://") && !strings.HasPrefix(text, "mariadb://") {
		return "does not start with mysql:// or mariadb://"
	}
	parsed, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") || strings.Contains(text, "%00") || strings.Contains(parsed.EscapedPath()+parsed.RawQuery, "@") {
		return "is malformed, or has a special character that is not percent-encoded"
	}
	a.user, a.host, a.port, a.name = parsed.User.Username(), parsed.Hostname(), cmp.Or(parsed.Port(), "3306"), strings.TrimPrefix(parsed.Path, "/")
	a.password, _ = parsed.User.Password()
	places := map[string]*string{"ssl-mode": &a.tlsMode, "ssl-ca": &a.authority, "ssl-cert": &a.certificate, "ssl-key": &a.key, "socket": &a.socket}
	parameters, err := url.ParseQuery(parsed.RawQuery)
	for key, values := range parameters {
		if place := places[key]; place != nil && len(values) == 1 {
			*place = values[0]
			delete(parameters, key)
		}
	}
	if a.tlsMode = strings.ToLower(a.tlsMode); a.tlsMode == "" && a.authority != "" {
		a.tlsMode = tlsAuthority
	}
	modes := []string{tlsDisabled, tlsPreferred, tlsRequired, tlsAuthority, tlsIdentity}
	switch a.tlsMode = cmp.Or(a.tlsMode, tlsPreferred); {
	case err != nil || len(parameters) > 0:
		return "may have each of these parameters once, and no other: " + strings.Join(slices.Sorted(maps.Keys(places)), ", ")
	case !slices.Contains(modes, a.tlsMode):
		return "has an ssl-mode that is none of " + strings.Join(modes, ", ")
	case (a.certificate == "") != (a.key == ""):
		return "needs ssl-cert and ssl-key together"
	case a.user == "":
		return "names no user"
	case a.host == "" && a.socket == "":
		return "names no host"
	}
	return ""
}

// place is the same for addresses of one database.
func (a *address) place() string {
	return system + ":" + cmp.Or(a.socket, net.JoinHostPort(a.host, a.port)) + "/" + a.name
}

// withhold takes the address out of what a server or driver said, since the URL may be an operator's.
func (a *address) withhold(text string) string {
	return sqltable.Withhold(text, a.password, a.user, a.host, a.name, a.socket)
}

func (a *address) dial(ctx context.Context) (net.Conn, error) {
	switch {
	case a.socket != "":
		return a.env.Dial(ctx, "unix", a.socket)
	case a.tlsMode == tlsIdentity:
		return a.env.Dial(ctx, "tcp", net.JoinHostPort(a.host, a.port))
	}
	return a.env.DialUnverified(ctx, "tcp", net.JoinHostPort(a.host, a.port))
}

// tlsConfig is nil if there is to be no TLS.
func (a *address) tlsConfig() (*tls.Config, error) {
	if a.tlsMode == tlsDisabled || (a.tlsMode == tlsPreferred && a.socket != "") {
		return nil, nil
	}
	config := &tls.Config{ServerName: a.host, InsecureSkipVerify: a.tlsMode != tlsIdentity}
	unusable := func(parameter, cause string) error {
		return fault.New(fault.FieldInvalid, "the url's %s is not usable: %s", parameter, cause).At("url").Suggest("Name a file in PEM form that can be read.")
	}
	files := map[string][]byte{}
	for parameter, name := range map[string]string{"ssl-ca": a.authority, "ssl-cert": a.certificate, "ssl-key": a.key} {
		if name == "" {
			continue
		}
		var err error
		if files[parameter], err = a.readFile(name); err != nil {
			return nil, unusable(parameter, "the file cannot be read")
		}
	}
	if a.authority != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(files["ssl-ca"]) {
			return nil, unusable("ssl-ca", "it holds no certificate")
		}
	}
	if a.certificate != "" {
		own, err := tls.X509KeyPair(files["ssl-cert"], files["ssl-key"])
		if err != nil {
			return nil, unusable("ssl-cert or ssl-key", err.Error())
		}
		config.Certificates = []tls.Certificate{own}
	}
	if a.tlsMode == tlsAuthority {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			chain := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				chain.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(chain)
			return err
		}
	}
	return config, nil
}

func (a *address) readFile(name string) ([]byte, error) {
	const longest = 4 << 20
	path, err := a.env.Path(name)
	if err != nil {
		return nil, err
	}
	file, err := path.Open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return io.ReadAll(io.LimitReader(file, longest))
}
