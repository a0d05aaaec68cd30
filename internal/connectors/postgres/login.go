package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// connectError is a failed attempt to connect. The URL may be an operator's, so no part of it is ever shown.
type connectError struct {
	cause  error
	config *pgconn.Config
}

func (e *connectError) Error() string { return reading.connecting(e).Message }

// connecting puts the failure in words of its own, because the driver's and the server's name the host, user and database.
func (e end) connecting(failure *connectError) *fault.Error {
	err := failure.cause
	say := func(code fault.Code, problem, remedy string) *fault.Error {
		return fault.New(code, "could not connect to PostgreSQL: %s", problem).At("url").Suggest("%s", remedy)
	}
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return aboutURL(sqltable.URLsServer, refusal)
	}
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, uncertified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case serverError(err, statePassword) != nil && failure.config.Password == "":
		return say(e.Denied, "the server wants a password, and the url has none", "Write the url as postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded.")
	case serverError(err, statePassword) != nil:
		return say(e.Denied, "password authentication failed", "Check the user and password in the url. An administrator sets a new one with: ALTER ROLE <user> PASSWORD '<password>';")
	case serverError(err, classLogin) != nil && strings.Contains(err.Error(), "pg_hba.conf"):
		return say(e.Denied, "pg_hba.conf does not let this user into this database from here",
			"If the server wants TLS, add sslmode=verify-full to the url. Otherwise add the line \"host <database> <user> <client address>/32 scram-sha-256\" to pg_hba.conf, and run: SELECT pg_reload_conf();")
	case serverError(err, classLogin) != nil:
		return say(e.Denied, "the server refused the login: "+failure.detail(), "Check the user in the url. An administrator makes one with: CREATE ROLE <user> LOGIN PASSWORD '<password>'; or lets one in with: ALTER ROLE <user> LOGIN;")
	case serverError(err, statePrivilege) != nil:
		return say(e.Denied, failure.detail(), "As the database's owner, run: GRANT CONNECT ON DATABASE <database> TO <user>;")
	case serverError(err, stateNoDatabase) != nil:
		return say(e.Missing, "the database does not exist", "Check the database's name in the url (psql -l lists them), or run: CREATE DATABASE <database>;")
	case serverError(err, stateTooMany) != nil:
		return say(e.Unreachable, failure.detail(), "Close idle connections, which this lists: SELECT * FROM pg_stat_activity; or raise max_connections or the role's CONNECTION LIMIT.")
	case serverError(err, stateNotReady) != nil:
		return say(e.Unreachable, failure.detail(), "If it is not closed on purpose, run: ALTER DATABASE <database> ALLOW_CONNECTIONS true;")
	case serverError(err, classConnection, classShutdown) != nil:
		return say(e.Unreachable, failure.detail(), pingServer)
	case serverError(err, "") != nil:
		return say(e.Failed, failure.detail(), "Check the url's parameters: those that libpq does not know are sent to the server as settings.")
	case unresolved:
		return say(e.Unreachable, "the host's name cannot be resolved", "Check the host in the url, with: nslookup <host>")
	case uncertified || strings.Contains(err.Error(), "x509: "):
		return say(e.Unreachable, "the server's certificate has expired, is for another name, or is not from a trusted authority",
			"Give the authority's certificate as sslrootcert=FILE in the url, and the host as the certificate names it. This shows it: openssl s_client -starttls postgres -connect <host>:<port>")
	case strings.HasSuffix(err.Error(), "server refused TLS connection"):
		return say(e.Unreachable, "the url asks for TLS, and the server offers none", "Give the server a certificate and run: ALTER SYSTEM SET ssl = on; SELECT pg_reload_conf(); On a safe network, sslmode=disable in the url does without.")
	case errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err):
		return say(e.Unreachable, "the server did not answer in time", pingServer+" A firewall may be dropping the connection.")
	}
	return say(e.Unreachable, failure.detail(), pingServer)
}

const pingServer = "Check the host and port in the url, and that the server is up: pg_isready -h <host> -p <port>."

// detail is the innermost cause of the last attempt, without any part of the address.
func (e *connectError) detail() string {
	text := sqltable.Innermost(e.cause).Error()
	if refusal := serverError(e.cause, ""); refusal != nil {
		text = refusal.Message
	}
	parts := []string{e.config.Password, e.config.User, e.config.Database}
	for _, attempt := range attempts(e.config) {
		parts = append(parts, attempt.Host)
	}
	return sqltable.Withhold(text, parts...)
}

// checkConnection tests that the server is reachable and takes the login, with the codes of one end.
// The connection is nil if either fails; otherwise the caller closes it.
func checkConnection(ctx context.Context, address *address, e end) (*conn, []connector.Check) {
	c, err := connect(ctx, address)
	if err == nil {
		version, _, _ := strings.Cut(c.pg.ParameterStatus("server_version"), " ")
		return c, sqltable.LoggedIn("PostgreSQL " + version)
	}
	failure, ok := errors.AsType[*connectError](err)
	return nil, e.NotLoggedIn(e.explain(ctx, "connect to PostgreSQL", err), ok && serverError(failure.cause, "") != nil)
}
