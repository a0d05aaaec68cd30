package mysql

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

var (
	errForeign = errors.New("what answers there does not speak MySQL's classic protocol")
	errNoTLS   = errors.New("the url asks for TLS, and the server offers none")
)

// connectError is a failed attempt to connect.
type connectError struct{ cause error }

func (connectError) Error() string { return "could not connect to MySQL" }

// logIn gives the connection its client.
func (c *conn) logIn(ctx context.Context, capabilities []uint32) (err error) {
	const patience = 20 * time.Second
	secure, err := c.tlsConfig()
	if err != nil {
		return err
	}
	if c.socket, err = c.dial(ctx); err != nil {
		return connectError{err}
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err = c.watching(limited, func() error { return c.handshake(limited, secure, capabilities) }); err != nil {
		_ = c.socket.Close() // the first error is the one to tell
		return connectError{err}
	}
	return nil
}

func (c *conn) handshake(ctx context.Context, secure *tls.Config, capabilities []uint32) (err error) {
	defer func() {
		// The library trusts the lengths in a greeting.
		if recover() != nil {
			err = errForeign
		}
	}()
	greeting, offersTLS, err := readGreeting(c.socket)
	switch {
	case err != nil:
		return err
	case !offersTLS && c.tlsMode == tlsPreferred:
		secure = nil
	case !offersTLS && secure != nil:
		return errNoTLS
	}
	greeted := func(context.Context, string, string) (net.Conn, error) {
		return replayed{c.socket, io.MultiReader(bytes.NewReader(greeting), c.socket)}, nil
	}
	c.client, err = client.ConnectWithDialer(ctx, c.socket.LocalAddr().Network(), "", c.user, c.password, c.name, greeted, func(client *client.Conn) error {
		client.SetTLSConfig(secure)
		client.SetAttributes(map[string]string{"program_name": "penstock"})
		// Each would change the packets that are read and written here.
		client.UnsetCapability(my.CLIENT_QUERY_ATTRIBUTES)
		client.UnsetCapability(my.CLIENT_DEPRECATE_EOF)
		for _, capability := range capabilities {
			if err := client.SetCapability(capability); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		c.client.MaxAllowedPacket = record.MaxRowBytes + 1<<20
	}
	return err
}

// readGreeting looks at the server's first packet ahead of the library, which cannot use TLS only where it is offered.
func readGreeting(socket net.Conn) (packet []byte, offersTLS bool, err error) {
	const longest, beforeFlags = 4096, 4 + 8 + 1
	packet = make([]byte, packetHeader)
	if _, err := io.ReadFull(socket, packet); err != nil {
		return nil, false, err
	}
	size := int(my.FixedLengthInt(packet[:3]))
	if size < 3 || size > longest {
		return nil, false, errForeign
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(socket, body); err != nil {
		return nil, false, err
	}
	if body[0] == my.ERR_HEADER {
		return nil, false, &my.MyError{Code: uint16(my.FixedLengthInt(body[1:3])), Message: string(body[3:])}
	}
	_, rest, _ := bytes.Cut(body, []byte{0})
	if body[0] != my.ClassicProtocolVersion || len(rest) < beforeFlags+2 {
		return nil, false, errForeign
	}
	return append(packet, body...), uint32(my.FixedLengthInt(rest[beforeFlags:][:2]))&my.CLIENT_SSL != 0, nil
}

// replayed is a connection whose first bytes are read again.
type replayed struct {
	net.Conn
	reader io.Reader
}

func (r replayed) Read(into []byte) (int, error) { return r.reader.Read(into) }

const pingServer = "Check the host and port in the url, and that the server is up: mysqladmin ping -h <host> -P <port>."

// connecting puts the failure in words of its own, because the driver's and the server's name the host, user and database.
func (e end) connecting(err error) *fault.Error {
	const loginWithoutPassword, needsTLS = 1698, 3159
	say := func(code fault.Code, problem, remedy string) *fault.Error {
		return fault.New(code, "could not connect to MySQL: %s", problem).At("url").Suggest("%s", remedy)
	}
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return aboutURL(sqltable.URLsServer, refusal)
	}
	_, unresolved := errors.AsType[*net.DNSError](err)
	detail := e.withhold(sqltable.Innermost(err).Error())
	switch {
	case serverError(err, my.ER_ACCESS_DENIED_ERROR, loginWithoutPassword) != nil:
		return say(e.Denied, "the server refused the user or the password",
			"Check both in the url, and whether the account needs TLS. An administrator makes one with: CREATE USER '<user>'@'%' IDENTIFIED BY '<password>';")
	case serverError(err, my.ER_HOST_NOT_PRIVILEGED, my.ER_HOST_IS_BLOCKED) != nil:
		return say(e.Denied, "the server lets no one in from this host", "An administrator makes an account for it with: CREATE USER '<user>'@'%' IDENTIFIED BY '<password>';")
	case serverError(err, needsTLS) != nil:
		return say(e.Denied, "the server wants TLS", "Add ssl-mode=verify_identity to the url.")
	case serverError(err, my.ER_DBACCESS_DENIED_ERROR) != nil:
		return say(e.Denied, "the user has no right in the database, if there is one of that name", "As an administrator, run: GRANT SELECT ON <database>.* TO '<user>'@'%';")
	case serverError(err, my.ER_BAD_DB_ERROR) != nil:
		return say(e.Missing, "the database does not exist", "Check the database's name in the url (SHOW DATABASES lists them), or run: CREATE DATABASE <database>;")
	case serverError(err, my.ER_CON_COUNT_ERROR, my.ER_TOO_MANY_USER_CONNECTIONS, my.ER_USER_LIMIT_REACHED, my.ER_SERVER_SHUTDOWN) != nil:
		return say(e.Unreachable, detail, "Close idle connections, which SHOW PROCESSLIST lists, or raise max_connections or the account's limit.")
	case serverError(err) != nil:
		return say(e.Denied, "the server refused the login: "+detail, "Check the account that the url names.")
	case unresolved:
		return say(e.Unreachable, "the host's name cannot be resolved", "Check the host in the url, with: nslookup <host>")
	case strings.Contains(err.Error(), "x509: "):
		return say(e.Unreachable, "the server's certificate has expired, is for another name, or is not from a trusted authority",
			"Give the authority's certificate as ssl-ca=FILE in the url, and the host as the certificate names it. This shows it: openssl s_client -starttls mysql -connect <host>:<port>")
	case errors.Is(err, errNoTLS):
		return say(e.Unreachable, detail, "Set ssl_cert and ssl_key in the server's option file. On a safe network, ssl-mode=disabled in the url does without.")
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return say(e.Unreachable, "the server did not answer in time", pingServer+" A firewall may be dropping the connection.")
	case errors.Is(err, my.ErrBadConn):
		return say(e.Unreachable, "the server closed the connection", pingServer)
	}
	return say(e.Unreachable, detail, pingServer)
}

// checkConnection is the first checks of an end, after an attempt to connect.
func (e end) checkConnection(ctx context.Context, c *conn, err error) []connector.Check {
	if err == nil {
		return sqltable.LoggedIn(c.product())
	}
	failure, ok := errors.AsType[connectError](err)
	return e.NotLoggedIn(e.explain(ctx, connecting, err), ok && serverError(failure.cause) != nil)
}
