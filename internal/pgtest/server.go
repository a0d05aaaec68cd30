// Package pgtest runs a throwaway PostgreSQL server for tests and benchmarks.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/internal/testtool/daemon"
)

// Server is a running server on a loopback port. The user postgres needs no password; others do.
type Server struct {
	// Bin is the folder of the server's programs.
	Bin  string
	Port int

	daemon    *daemon.Daemon
	options   []Option
	databases atomic.Int64
}

// Option is a server setting, as "name=value".
type Option string

// Setting returns the option that sets a server parameter.
func Setting(name, value string) Option { return Option(name + "=" + value) }

const hostRules = "host all postgres 127.0.0.1/32 trust\nhost replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"

// Start makes a new cluster and starts it.
func Start(options ...Option) (_ *Server, err error) {
	s := &Server{options: options}
	if s.Bin, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.daemon, err = daemon.New("pg", "QUIT"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop())
		}
	}()
	if s.daemon.Attributes, err = unprivileged(s.daemon.Home); err != nil {
		return nil, err
	}
	initdb := exec.Command(filepath.Join(s.Bin, "initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	initdb.Dir, initdb.SysProcAttr = s.daemon.Home, s.daemon.Attributes
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	if err := os.WriteFile(filepath.Join(s.daemon.Home, "data", "pg_hba.conf"), []byte(hostRules), 0o600); err != nil {
		return nil, err
	}
	if s.Port, err = daemon.FreePort(); err != nil {
		return nil, err
	}
	return s, s.launch()
}

// Restart stops the server in one of pg_ctl's modes, of which immediate is a crash, and starts it again.
func (s *Server) Restart(mode string) error {
	stop := exec.Command(filepath.Join(s.Bin, "pg_ctl"), "stop", "-D", "data", "-m", mode)
	stop.Dir, stop.SysProcAttr = s.daemon.Home, s.daemon.Attributes
	if output, err := stop.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_ctl: %w\n%s", err, output)
	}
	s.daemon.Wait()
	return s.launch()
}

func (s *Server) launch() error {
	args := []string{filepath.Join(s.Bin, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
	for _, option := range s.options {
		args = append(args, "-c", string(option))
	}
	return s.daemon.Launch(args, func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, s.URL("postgres"))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
}

// URL is the address of one of the server's databases, for the user postgres.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", s.Port, database)
}

// CreateDatabase makes an empty database and returns its URL.
func (s *Server) CreateDatabase(ctx context.Context) (string, error) {
	name := "d" + strconv.FormatInt(s.databases.Add(1), 10)
	_, err := Run(ctx, s.URL("postgres"), "create database "+name)
	return s.URL(name), err
}

// Stop ends the server and removes its files.
func (s *Server) Stop() error { return s.daemon.Stop() }
