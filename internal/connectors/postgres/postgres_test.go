package postgres

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

func TestMain(m *testing.M) {
	status := pgtest.Main(m)
	// Fuzzing leaves the standard library's signal loop running.
	if err := goleak.Find(goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1")); err != nil && status == 0 {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

const (
	tableT    = `"table":"t"`
	appending = tableT + `,"write":"append"`
	upserting = tableT + `,"write":"upsert"`
)

type database struct {
	*sqltest.Database
	url string
}

func newDatabase(t testing.TB, setup string) database {
	t.Helper()
	server := pgtest.New(t)
	server.Exec(setup)
	d := &sqltest.Database{TB: t, Env: connectortest.NewEnv(t), Source: Source(), Sink: Sink(), Query: server.Query}
	d.Definitions = func() string {
		return d.Query(`select attrelid::regclass::text, attnum, attname, format_type(atttypid, atttypmod), attnotnull from pg_attribute
			where attrelid >= 16384 and attnum > 0 and attrelid::regclass::text !~ '^pg_t' order by 1, 2`)
	}
	// Every write takes a transaction id, even one that is rolled back, but advancing a sequence need not.
	d.State = func() string {
		return d.Definitions() + d.Query(`select pg_snapshot_xmax(pg_current_snapshot()); select sequencename, last_value from pg_sequences order by 1`)
	}
	return database{Database: d}.at(server.URL)
}

// at returns the database as the connector reaches it by another URL.
func (d database) at(url string) database {
	reached := *d.Database
	reached.Address = sqltest.Member("url", url)
	return database{&reached, url}
}

// as makes a user, and returns the database as that user reaches it.
func (d database) as(user string) database {
	d.Query("drop role if exists " + user + "; create role " + user + " login password 's3cret'")
	return d.at(strings.Replace(d.url, "postgres@", user+":s3cret@", 1))
}

func TestSuite(t *testing.T) {
	sqltest.Run(t, func(t testing.TB) *sqltest.Database { return newDatabase(t, "").through().Database })
}
