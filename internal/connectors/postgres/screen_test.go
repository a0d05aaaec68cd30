package postgres

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
)

// watchful is an untrusted caller's screen with its own rule for peers.
type watchful struct {
	trust.Policy
	refuses func(connector.Peer) bool

	mu     sync.Mutex
	dialed []connector.Peer
}

func (w *watchful) Peer(peer connector.Peer) *fault.Error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if peer.IP.IsValid() {
		w.dialed = append(w.dialed, peer)
	}
	if w.refuses(peer) {
		return fault.New(fault.TrustHost, "not that one")
	}
	return nil
}

// server is the database's host and port.
func (d database) server() string {
	_, rest, _ := strings.Cut(d.url, "@")
	server, _, _ := strings.Cut(rest, "/")
	return server
}

func (d database) replacing(old, with string) database {
	return d.at(strings.Replace(d.url, old, with, 1))
}

func TestAURLMeansWhatItDoesToTheDriver(t *testing.T) {
	shape := func(config *pgconn.Config) string {
		delete(config.RuntimeParams, "client_encoding")
		delete(config.RuntimeParams, "application_name")
		text := fmt.Sprintf("%q %q %q %q", config.User, config.Password, config.Database, slices.Sorted(maps.Values(config.RuntimeParams)))
		for _, attempt := range attempts(config) {
			text += fmt.Sprint(" ", attempt.Host, attempt.Port, attempt.TLSConfig != nil)
		}
		return text
	}
	for _, url := range []string{
		"postgres://u:p%40+?:$$@h/d%2Fb", "postgresql://u@a:1,[::1]:2,c/d?ssl=true", "postgres://u@[::1]/d?sslmode=disable&ssl=true", "postgres://", "postgres://:5433",
		"postgres://u@a,b?port=7", "postgres://u@%2Frun%2Fdb:6/d", "postgres://u@h/d?host=other&database=e&user=v&options=-c%20a%3Db+c&",
	} {
		want, err := pgconn.ParseConfig(url)
		if err != nil {
			t.Fatal(err)
		}
		a, err := parseAddress(url, connectortest.NewEnv(t))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := a.config(); err != nil || shape(got) != shape(want) {
			t.Errorf("%s gave %s (%v), want %s", url, shape(got), err, shape(want))
		}
	}
}

// These only build the connectors, so nothing is dialed or opened.
func TestARefusedAddressIsAFinding(t *testing.T) {
	env := connectortest.NewEnv(t)
	env.Screen = &trust.Policy{Remote: true}
	for url, want := range map[string][]fault.Code{
		"u@db.example/d?sslmode=verify-full":                  nil,
		"u@db.example/d?sslrootcert=system":                   nil,
		"u@db.example/d":                                      {fault.TrustTLS},
		"u@db.example/d?sslmode=verify-ca":                    {fault.TrustTLS},
		"u@db.example/d?sslmode=verify-full&ssl=true":         {fault.TrustTLS},
		"u@db.example,localhost/d?sslmode=verify-full":        {fault.TrustHost},
		"u@db.example/d?sslmode=verify-full&host=127.0.0.1":   {fault.TrustHost},
		"u@db.example,/d?sslmode=verify-full":                 {fault.TrustCredentials},
		"u@/d?host=/nowhere":                                  {fault.TrustCredentials},
		"u@%2Fnowhere/d":                                      {fault.TrustCredentials},
		"[::1]/d?sslkey=key&sslcert=cert&sslmode=verify-full": {fault.TrustPath, fault.TrustPath, fault.TrustCredentials, fault.TrustHost},
	} {
		settings := "{" + sqltest.Member("url", "postgres://"+url) + "," + tableT + "}"
		_, ofSource := connectortest.Try(t, Source(), env, settings)
		_, ofSink := connectortest.Try(t, Sink(), env, settings)
		for _, findings := range []fault.List{ofSource, ofSink} {
			if !slices.EqualFunc(findings, want, func(f *fault.Error, code fault.Code) bool { return f.Code == code && f.ConfigPath == "/url" }) {
				t.Errorf("%s gave %v, want %v", url, findings, want)
			}
		}
	}
}

func TestEveryDialIsScreenedByNameAndAddress(t *testing.T) {
	d := newDatabase(t, "create table t ()")
	closed := closedPort(t)
	named := d.replacing(d.server(), closed+","+strings.Replace(d.server(), "127.0.0.1", "localhost", 1))
	screen := &watchful{refuses: func(peer connector.Peer) bool { return peer.Host == "localhost" && peer.IP.IsValid() }}
	d.Env.Screen = screen
	_, err := named.TryRead(tableT)
	sqltest.WantError(t, err, fault.TrustHost)
	sqltest.WantError(t, named.TryWrite(appending), fault.TrustHost)
	named.WantSourceChecks(tableT, "reachable: fail trust.host_refused *")

	// The cancel request must get through too, or the sleep goes on.
	d.Env.Screen = &watchful{refuses: func(peer connector.Peer) bool { return peer.Host != "localhost" }}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out := &hook{call: func() error {
		d.await("exists (select " + ownSessions + " and wait_event = 'PgSleep')")
		cancel()
		return nil
	}}
	source := d.replacing("127.0.0.1", "localhost").NewSource(sqltest.Member("query", "select pg_sleep(i * 600) from generate_series(0, 1) i"))
	if err := source.Read(ctx, connector.ReadRequest{Preview: true}, out); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	d.await("not exists (select " + ownSessions + ")")
}

func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// behindTLS puts a proxy that speaks TLS before the database, and its certificate in the workspace as root.pem.
func (d database) behindTLS() database {
	certified := httptest.NewUnstartedServer(nil)
	certified.StartTLS()
	certified.Close()
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, os.WriteFile(filepath.Join(d.Env.Workspace, "root.pem"), root, 0o600)); err != nil {
		d.Fatal(err)
	}
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", d.server())
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		_, _ = io.CopyN(io.Discard, client, 8) // the request for TLS
		_, _ = client.Write([]byte("S"))
		secure := tls.Server(client, &tls.Config{Certificates: certified.TLS.Certificates})
		go func() { _, _ = io.Copy(secure, server) }()
		_, _ = io.Copy(server, secure)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	d.Cleanup(func() { _ = listener.Close() })
	return d.replacing(d.server(), listener.Addr().String()).replacing("sslmode=disable", "sslmode=verify-full")
}

func TestOnlyVerifyFullCountsAsVerified(t *testing.T) {
	d := newDatabase(t, "create table t ()").behindTLS()
	for mode, unverified := range map[string]bool{"verify-full": false, "verify-ca": true, "require": true, "prefer": true} {
		screen := &watchful{refuses: func(connector.Peer) bool { return false }}
		screen.Allow.Folders = []trust.Place{trust.PlaceAt(d.Env.Workspace, ".")}
		d.Env.Screen = screen
		d.replacing("verify-full", mode+"&sslrootcert=root.pem").Read(tableT)
		if len(screen.dialed) == 0 || slices.ContainsFunc(screen.dialed, func(peer connector.Peer) bool { return peer.Unverified != unverified }) {
			t.Errorf("%s dialed %+v", mode, screen.dialed)
		}
	}
}

func TestAnUntrustedConfigIsLentNoServiceOrCertificate(t *testing.T) {
	d := newDatabase(t, "create table t ()")
	secured := d.behindTLS()
	home := d.Env.Workspace
	err := errors.Join(os.Mkdir(filepath.Join(home, ".postgresql"), 0o700), os.Link(filepath.Join(home, "root.pem"), filepath.Join(home, ".postgresql", "root.crt")))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	secured.Read(tableT)
	d.Env.Screen = &trust.Policy{}
	secured.WantSourceChecks(tableT, "reachable: fail source.unreachable *sslrootcert=FILE*")

	t.Setenv("PGSERVICE", "absent")
	d.Read(tableT)
	d.Env.Screen = nil
	_, err = d.TryRead(tableT)
	sqltest.WantError(t, err, fault.FieldInvalid, "service")
}

func TestAFailureToConnectSaysWhatMendsItAndNothingOfTheAddress(t *testing.T) {
	d := newDatabase(t, "")
	name := d.Query("select current_database()")
	user, barred, full := d.as("discreet"), d.as("discreet_barred"), d.as("discreet_full")
	d.Query("alter role discreet_barred nologin; alter role discreet_full connection limit 0")
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	want := func(d database, check string) {
		t.Helper()
		d.WantSourceChecks(tableT, check)
		_, err := d.TryRead(tableT)
		for _, err := range []error{err, d.TryWrite(appending)} {
			_, port, _ := strings.Cut(d.server(), ":")
			coded := fault.From(err, "")
			for _, part := range []string{"s3cret", "discreet", "127.0.0.1", "localhost", port, name, d.Env.Workspace} {
				if strings.Contains(coded.Message+coded.Suggestion, part) {
					t.Errorf("%q shows %s", err, part)
				}
			}
		}
	}
	want(user.replacing("s3cret", "s3cret2"), "login: fail source.denied *ALTER ROLE <user> PASSWORD*")
	want(user.replacing(":s3cret", ""), "login: fail source.denied *USER:PASSWORD@*")
	want(barred, "login: fail source.denied *ALTER ROLE <user> LOGIN;")
	want(full, "login: fail source.unreachable *CONNECTION LIMIT*")
	want(user.replacing("?", "x?"), "login: fail source.not_found *CREATE DATABASE*")
	want(user.replacing("?", "?replication=true&"), "login: fail source.denied *pg_hba.conf*")
	want(user.replacing("?", "?colour=red&"), "login: fail source.failed *parameters*")
	want(user.replacing("disable", "require"), "reachable: fail source.unreachable *ssl = on*")
	want(user.replacing("disable", "require&sslrootcert=absent.pem"), "reachable: fail config.field_invalid *")
	want(user.replacing(d.server(), closedPort(t)), "reachable: fail source.unreachable *pg_isready*")
	want(user.behindTLS().replacing("127.0.0.1", "localhost").replacing("?", "?sslrootcert=root.pem&"), "reachable: fail source.unreachable *openssl*")
	user.replacing(d.server(), silent.Addr().String()).replacing("?", "?connect_timeout=1&").WantSourceChecks(tableT, "reachable: fail source.unreachable *firewall*")
	d.Query("revoke connect on database " + name + " from public")
	want(user, "login: fail source.denied *GRANT CONNECT*")
}
