package mysql

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

func TestMain(m *testing.M) {
	status := mysqltest.StopShared(m.Run())
	if err := goleak.Find(); err != nil && status == 0 {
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

type testDatabase struct {
	*sqltest.Database
	server *mysqltest.Database
	maria  bool
}

// each runs a test on an empty database of each server.
func each(t *testing.T, test func(*testing.T, testDatabase)) {
	mysqltest.Each(t, func(t *testing.T, f mysqltest.Flavor) { test(t, wrap(t, mysqltest.New(t, f))) })
}

func wrap(t testing.TB, server *mysqltest.Database) testDatabase {
	d := &sqltest.Database{TB: t, Env: connectortest.NewEnv(t), Source: Source(), Sink: Sink(), Query: server.Query,
		LastingDDL: true, QuotesText: true, Lacks: []string{"(v) where"}}
	d.Definitions = func() string {
		return server.Query(`select table_name, column_name, column_type, is_nullable, column_default, column_key, collation_name, column_comment
			from information_schema.columns where table_schema = database() order by 1, ordinal_position`)
	}
	// Every committed write is logged.
	d.State = func() string { return d.Definitions() + server.Query("show binary logs") }
	return testDatabase{d, server, server.Flavor == mysqltest.MariaDB}.at(server.URL)
}

// at returns the database as the connector reaches it by another URL.
func (d testDatabase) at(url string) testDatabase {
	reached := *d.Database
	reached.Address, d.Database = sqltest.Member("url", url), &reached
	return d
}

// as makes a user with these rights in the database, and returns the database as that user reaches it.
func (d testDatabase) as(rights string) testDatabase {
	user := "u" + d.server.Name
	d.Query(fmt.Sprintf("drop user if exists %s; create user %[1]s identified by 'pa$$w@rd'; grant %s on %s.* to %[1]s", user, rights, d.server.Name))
	return d.at(strings.Replace(d.server.URL, "root@", user+":pa$$w%40rd@", 1))
}

// through returns the database as it is reached over a cable that can be cut.
func (d testDatabase) through() testDatabase {
	address, sabotage := sqltest.Cable(d, d.server.URL, func([]byte) bool { return true })
	d = d.at(address)
	d.Sabotage = sabotage
	return d
}

// dialectRules turn the shared checks' SQL into MySQL's.
var dialectRules = [][2]string{
	{`text unique`, `varchar(20) unique`},
	{`(create index by_name on t \(name)`, `$1(9)`},
	{`(\w+) int references (\w+)((?: on \w+ (?:cascade|set null|no action))*)(?: deferrable initially deferred)?`, `$1 int, foreign key ($1) references $2 (id)$3`},
	{`ok boolean`, `ok bit`},
	{`k numeric`, `k decimal(9,2)`},
	{`as int\)`, `as signed)`},
	{`text (not null )?default ('\w+')`, `text ${1}default ($2)`},
	{`^vacuum$`, `optimize table t`},
	{`(?s)(with recursive .*?\)) (insert into t) `, `$2 $1 `},
	{`filler text\)`, `filler text, key (id))`},
	{`unique index few on loose \(a\) where b > 0`, `index few on loose (a)`},
}

// standard has Query take the SQL of the shared checks.
func (d testDatabase) standard() *sqltest.Database {
	d.Query = func(sql string) string {
		for _, rule := range dialectRules {
			sql = regexp.MustCompile(rule[0]).ReplaceAllString(sql, rule[1])
		}
		depth := pick(d.maria, "max_recursive_iterations", "cte_max_recursion_depth")
		return d.server.Query("set sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES', " + depth + " = 100000; " + strings.TrimLeft(sql, "; \n"))
	}
	return d.Database
}

func TestSuite(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, f mysqltest.Flavor) {
		open := func(t testing.TB) *sqltest.Database { return wrap(t, mysqltest.New(t, f)).through().standard() }
		sqltest.Run(t, open)
		sqltest.RunIncremental(t, open)
	})
}
