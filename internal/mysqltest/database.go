package mysqltest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/penstock-io/penstock/internal/testtool"
)

// shared has a test binary's one server of each flavor.
var shared struct {
	sync.Mutex
	servers map[Flavor]*Server
}

// StopShared stops the servers that tests have started, and returns the status with which to exit.
func StopShared(status int) int {
	for _, server := range shared.servers {
		if err := server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	return status
}

// Each runs a test for both flavors at once.
func Each(t *testing.T, test func(*testing.T, Flavor)) {
	for _, f := range []Flavor{MariaDB, MySQL} {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

func start(t testing.TB, f Flavor, options ...string) *Server {
	t.Helper()
	if testing.Short() {
		t.Skipf("needs a %s server", f)
	}
	server, err := Start(f, options...)
	if errors.Is(err, ErrMissing) {
		testtool.Lacking(t, string(f))
	} else if err != nil {
		t.Fatal(err)
	}
	return server
}

// Own starts a server for one test.
func Own(t testing.TB, f Flavor, options ...string) *Server {
	t.Helper()
	server := start(t, f, options...)
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// Database is one test's own database.
type Database struct {
	*Server
	Name, URL string

	t testing.TB
}

// New returns an empty database on the shared server, whose zone is far from UTC.
func New(t testing.TB, f Flavor) *Database {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		shared.servers = map[Flavor]*Server{}
	}
	if shared.servers[f] == nil {
		shared.servers[f] = start(t, f, append(Logged(f), "--default-time-zone=+09:30")...)
	}
	return shared.servers[f].New(t)
}

// New returns an empty database.
func (s *Server) New(t testing.TB) *Database {
	t.Helper()
	name, err := s.CreateDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s.Existing(t, name)
}

// Existing returns a database that the server has.
func (s *Server) Existing(t testing.TB, name string) *Database {
	return &Database{s, name, s.URL(name), t}
}

// Query runs a script in a session of its own, and returns its rows as Run does.
func (d *Database) Query(script string) string {
	d.t.Helper()
	rows, err := d.Run(context.WithoutCancel(d.t.Context()), d.Name, script)
	if err != nil {
		d.t.Fatalf("%v\nin: %.2000s", err, script)
	}
	return rows
}

// Session returns a connection that lasts until the test ends.
func (d *Database) Session() (exec func(script string)) {
	pool := d.open(d.Name)
	d.t.Cleanup(func() { _ = pool.Close() }) // it rolls back either way
	return func(script string) {
		d.t.Helper()
		if _, err := pool.ExecContext(d.t.Context(), script); err != nil {
			d.t.Fatalf("%v\nin: %s", err, script)
		}
	}
}

// open uses another driver than the connector does.
func (s *Server) open(database string) *sql.DB {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = "root", "tcp", fmt.Sprintf("127.0.0.1:%d", s.Port), database
	config.MultiStatements, config.Logger = true, &mysql.NopLogger{}
	connector, _ := mysql.NewConnector(config) // it is complete
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(1)
	return pool
}

// Run runs a script and returns its rows: one a line, with | between cells and nothing for NULL.
func (s *Server) Run(ctx context.Context, database, script string) (_ string, err error) {
	pool := s.open(database)
	defer func() { _ = pool.Close() }() // the script's outcome is already known
	rows, err := pool.QueryContext(ctx, "do 0; "+script)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	var lines []string
	for more := true; more; more = rows.NextResultSet() {
		for rows.Next() {
			names, _ := rows.Columns() // Scan fails too
			cells, places := make([]string, len(names)), make([]any, len(names))
			for i := range places {
				places[i] = &sql.NullString{}
			}
			if err := rows.Scan(places...); err != nil {
				return "", err
			}
			for i, place := range places {
				cells[i] = place.(*sql.NullString).String
			}
			lines = append(lines, strings.Join(cells, "|"))
		}
	}
	return strings.Join(lines, "\n"), rows.Err()
}
