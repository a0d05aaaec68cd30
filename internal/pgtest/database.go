package pgtest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// shared is the one server of a test binary.
var shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Main runs a package's tests, then stops the server if one of them started it.
func Main(m *testing.M) int {
	status := m.Run()
	if shared.server != nil {
		if err := shared.server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return status
}

// Database is one test's own database.
type Database struct {
	URL string

	t testing.TB
}

// New returns an empty database, or skips the test under -short.
func New(t testing.TB) *Database {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a PostgreSQL server")
	}
	shared.once.Do(func() {
		shared.server, shared.err = Start(Setting("fsync", "off"), Setting("wal_level", "logical"), Setting("autovacuum", "off"),
			Setting("max_replication_slots", "200"), Setting("max_wal_senders", "40"))
	})
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.server.databaseFor(t)
}

// Apart is New on a server of the test's own. A transaction that stays open for long would hold up every new replication slot on the shared one.
func Apart(t testing.TB) *Database {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a PostgreSQL server")
	}
	server, err := Start(Setting("fsync", "off"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Stop() }) // a failure to remove its files is no finding
	return server.databaseFor(t)
}

func (s *Server) databaseFor(t testing.TB) *Database {
	t.Helper()
	url, err := s.CreateDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &Database{URL: url, t: t}
}

// Exec runs a script in a session of its own, as one transaction unless the script says otherwise.
func (d *Database) Exec(sql string) {
	d.t.Helper()
	d.Query(sql)
}

// Query is Exec that returns the rows, as Run does.
func (d *Database) Query(sql string) string {
	d.t.Helper()
	rows, err := Run(context.WithoutCancel(d.t.Context()), d.URL, sql)
	if err != nil {
		d.t.Fatalf("%v\nin: %s", err, sql)
	}
	return rows
}

// Run runs a script and returns its rows as psql -At prints them: one a line,
// with | between cells and nothing for NULL. There is no last line end.
func Run(ctx context.Context, url, sql string) (string, error) {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }() // the script's outcome is already known
	results, err := conn.Exec(ctx, sql).ReadAll()
	var lines []string
	for _, result := range results {
		for _, row := range result.Rows {
			lines = append(lines, string(bytes.Join(row, []byte{'|'})))
		}
	}
	return strings.Join(lines, "\n"), err
}
