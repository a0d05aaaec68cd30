// Package mysqltest runs throwaway MariaDB and MySQL servers for tests and benchmarks.
package mysqltest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/penstock-io/penstock/internal/testtool/daemon"
)

// Flavor is one of the two servers.
type Flavor string

// The flavors.
const (
	MariaDB Flavor = "MariaDB"
	MySQL   Flavor = "MySQL"
)

// ErrMissing says that a flavor is not installed.
var ErrMissing = errors.New("is not installed; make test installs it")

// Program finds a flavor's server. MariaDB's may go by MySQL's name.
func (f Flavor) Program() (string, error) {
	name := map[Flavor]string{MariaDB: "mariadbd", MySQL: "mysqld"}[f]
	for _, folder := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin") {
		path := filepath.Join(folder, name)
		if version, err := exec.Command(path, "--version").Output(); err == nil && strings.Contains(string(version), "MariaDB") == (f == MariaDB) {
			return filepath.EvalSymlinks(path)
		}
	}
	return "", fmt.Errorf("%s %w", f, ErrMissing)
}

// Server is running on a loopback port. The user root needs no password.
type Server struct {
	Flavor Flavor
	Port   int
	// Home is the folder of its files.
	Home string

	command   []string
	daemon    *daemon.Daemon
	databases atomic.Int64
}

// Logged returns the options that a read of changes needs, and those that spare the disk.
func Logged(f Flavor) []string {
	options := []string{"--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-metadata=FULL", "--local-infile=1", "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0"}
	if f == MySQL {
		return append(options, "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--innodb-flush-method=nosync")
	}
	return append(options, "--log-slave-updates", "--debug-no-sync")
}

// Start makes a new server and starts it. Later options beat earlier ones.
func Start(f Flavor, options ...string) (_ *Server, err error) {
	program, err := f.Program()
	if err != nil {
		return nil, err
	}
	s := &Server{Flavor: f}
	if s.daemon, err = daemon.New("mysql", "KILL"); err != nil {
		return nil, err
	}
	s.Home = s.daemon.Home
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop())
		}
	}()
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(s.Home, "data"), "--tmpdir=" + s.Home, "--performance-schema=OFF"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	setup := exec.Command(program, append(common, "--initialize-insecure", "--innodb-flush-method=nosync")...)
	if f == MariaDB {
		setup = exec.Command("mariadb-install-db", append(common, "--auth-root-authentication-method=normal", "--skip-test-db")...)
	} else {
		common = append(common, "--mysqlx=OFF")
	}
	if output, err := setup.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", setup.Path, err, output)
	}
	if s.Port, err = daemon.FreePort(); err != nil {
		return nil, err
	}
	port := strconv.Itoa(s.Port)
	s.command = slices.Concat([]string{program}, common, []string{"--bind-address=127.0.0.1", "--port=" + port, "--server-id=" + port, "--socket=" + filepath.Join(s.Home, "socket"), "--max-connections=500"}, options)
	return s, s.launch()
}

// Crash kills the server, and starts it again.
func (s *Server) Crash() error {
	kill := exec.Command("sh", "-c", "kill -KILL $(cat pid)")
	kill.Dir = s.Home
	if err := kill.Run(); err != nil {
		return err
	}
	s.daemon.Wait()
	return s.launch()
}

func (s *Server) launch() error {
	return s.daemon.Launch(s.command, func(ctx context.Context) error {
		_, err := s.Run(ctx, "", "do 0")
		return err
	})
}

// URL is the address of one of the server's databases, for the user root.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("mysql://root@127.0.0.1:%d/%s?ssl-mode=disabled", s.Port, database)
}

// CreateDatabase makes an empty database and returns its name.
func (s *Server) CreateDatabase(ctx context.Context) (string, error) {
	name := "d" + strconv.FormatInt(s.databases.Add(1), 10)
	_, err := s.Run(ctx, "", "create database "+name+" character set utf8mb4")
	return name, err
}

// Stop ends the server and removes its files.
func (s *Server) Stop() error { return s.daemon.Stop() }
