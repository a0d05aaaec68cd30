// Package pgtest runs a throwaway PostgreSQL server for tests and benchmarks.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Server is a running server on a loopback port. The user postgres needs no password; others do.
type Server struct {
	// Bin is the folder of the server's programs.
	Bin  string
	Port int

	home    string
	owner   *syscall.SysProcAttr
	options []Option
	// lifelines has one for each launch. Closing any removes the files, so all stay open until Stop.
	lifelines []io.Closer
	ended     chan struct{}
	databases atomic.Int64
}

// Option is a server setting, as "name=value".
type Option string

// Setting returns the option that sets a server parameter.
func Setting(name, value string) Option { return Option(name + "=" + value) }

// supervisor stops the server when its own input closes, which happens even if
// the process that started it is killed. It ends when the server does.
const supervisor = `exec 3<&0
"$@" 2>log & server=$!
(read _ <&3; kill -QUIT $server && while kill -0 $server; do sleep 1; done; rm -rf "$PWD") 2>/dev/null &
wait $server`

const hostRules = "host all postgres 127.0.0.1/32 trust\nhost replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"

// Start makes a new cluster and starts it.
func Start(options ...Option) (_ *Server, err error) {
	s := &Server{options: options}
	if s.Bin, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.home, err = os.MkdirTemp("", "penstock-pg-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop())
		}
	}()
	if s.owner, err = unprivileged(s.home); err != nil {
		return nil, err
	}
	initdb := exec.Command(filepath.Join(s.Bin, "initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	initdb.Dir, initdb.SysProcAttr = s.home, s.owner
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	if err := os.WriteFile(filepath.Join(s.home, "data", "pg_hba.conf"), []byte(hostRules), 0o600); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.Port = listener.Addr().(*net.TCPAddr).Port
	if err := listener.Close(); err != nil {
		return nil, err
	}
	return s, s.launch()
}

// Restart stops the server in one of pg_ctl's modes, of which immediate is a crash, and starts it again.
func (s *Server) Restart(mode string) error {
	stop := exec.Command(filepath.Join(s.Bin, "pg_ctl"), "stop", "-D", "data", "-m", mode)
	stop.Dir, stop.SysProcAttr = s.home, s.owner
	if output, err := stop.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_ctl: %w\n%s", err, output)
	}
	<-s.ended
	return s.launch()
}

func (s *Server) launch() error {
	args := []string{"-c", supervisor, "sh", filepath.Join(s.Bin, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
	for _, option := range s.options {
		args = append(args, "-c", string(option))
	}
	command := exec.Command("sh", args...)
	command.Dir, command.SysProcAttr = s.home, s.owner
	lifeline, err := command.StdinPipe()
	if err != nil {
		return err
	}
	s.lifelines = append(s.lifelines, lifeline)
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	s.ended = ended
	go func() {
		defer close(ended)
		_, _ = command.Process.Wait() // not command.Wait, which would close the lifeline and so remove the log
	}()
	return s.await()
}

func (s *Server) await() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, s.URL("postgres"))
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-s.ended:
		case <-ctx.Done():
		}
		log, _ := os.ReadFile(filepath.Join(s.home, "log"))
		return fmt.Errorf("postgres did not start: %w\n%s", err, log)
	}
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
func (s *Server) Stop() error {
	if s.ended != nil {
		_ = s.lifelines[len(s.lifelines)-1].Close() // closing is the signal; nothing was written
		<-s.ended
	}
	for _, lifeline := range s.lifelines {
		_ = lifeline.Close()
	}
	return os.RemoveAll(s.home)
}
