//go:build linux

package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/s3test"
	"github.com/penstock-io/penstock/internal/testtool"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses the rows, the formats and the moments")
	whole = flag.Bool("whole", false, "run the whole campaign, not its short form")
	soak  = flag.Duration("soak", 0, "how long to follow live sources")

	binary string
)

func TestMain(m *testing.M) {
	flag.Parse()
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it fails only for nil
	status := testtool.WithPenstock(&binary, m.Run)
	fmt.Print(totals.String())
	os.Exit(status)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// system is a certified connector, or one of the servers that it is certified for.
type system string

const (
	file     system = "file"
	s3       system = "s3"
	sqlite   system = "sqlite"
	postgres system = "postgres"
	mariaDB  system = "mariadb"
	mySQL    system = "mysql"
)

var systems = []system{file, s3, sqlite, postgres, mariaDB, mySQL}

func (s system) hasTables() bool { return s != file && s != s3 }
func (s system) isLocal() bool   { return s == file || s == sqlite }
func (s system) hasLog() bool    { return s.hasTables() && !s.isLocal() }

// lab starts each server when a trial first needs it, and stops them with the test.
type lab struct {
	postgres func() (*pgtest.Server, error)
	mysql    map[system]func() (*mysqltest.Server, error)
	minio    func() (*s3test.Server, error)
}

func lazily[S interface{ Stop() error }](t *testing.T, start func() (S, error)) func() (S, error) {
	return sync.OnceValues(func() (S, error) {
		server, err := start()
		if err == nil {
			t.Cleanup(func() { must(t, server.Stop()) })
		}
		return server, err
	})
}

func newLab(t *testing.T) *lab {
	testtool.Need(t, "duckdb")
	testtool.Need(t, "minio")
	l := &lab{minio: lazily(t, s3test.Start), mysql: map[system]func() (*mysqltest.Server, error){}}
	l.postgres = lazily(t, func() (*pgtest.Server, error) {
		return pgtest.Start(pgtest.Setting("wal_level", "logical"), pgtest.Setting("fsync", "off"), pgtest.Setting("max_connections", "300"),
			pgtest.Setting("max_replication_slots", "100"), pgtest.Setting("max_wal_senders", "40"))
	})
	for name, flavor := range map[system]mysqltest.Flavor{mariaDB: mysqltest.MariaDB, mySQL: mysqltest.MySQL} {
		// With these a killed server's log and tables agree.
		options := append(mysqltest.Logged(flavor), "--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1")
		l.mysql[name] = lazily(t, func() (*mysqltest.Server, error) { return mysqltest.Start(flavor, options...) })
	}
	return l
}

// restart crashes a database server or, for PostgreSQL, sometimes shuts it down.
func (l *lab) restart(t *testing.T, s system, dice *rand.Rand) {
	if s == postgres {
		server, _ := l.postgres() // a trial has started it
		must(t, server.Restart(pick(dice, "immediate", "immediate", "fast")))
		return
	}
	server, _ := l.mysql[s]()
	must(t, server.Crash())
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }
