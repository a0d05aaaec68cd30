package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func eachMySQL(t *testing.T, test func(*workspace, mysqltest.Flavor)) {
	t.Parallel()
	for _, f := range []mysqltest.Flavor{mysqltest.MariaDB, mysqltest.MySQL} {
		t.Run(string(f), func(t *testing.T) { test(newWorkspace(t), f) })
	}
}

const mysqlBank = `
create table accounts (id int primary key, balance bigint unsigned not null, notes text character set latin1, kind enum('plain','gold') not null default 'plain');
create table entries (id bigint auto_increment primary key, account int not null, amount decimal(12,2) not null, at timestamp(6) not null default now(6));
create table digits (d int); insert into digits values (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
insert into accounts (id, balance, notes) select 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d, 18000000000000000000, if(a.d = 9, repeat('crème € ', 100), null) from digits a, digits b, digits c, digits e`

func TestMySQLCopiesStayExactThroughKillsAndCrashesUnderLiveWrites(t *testing.T) {
	eachMySQL(t, func(w *workspace, f mysqltest.Flavor) {
		seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64)
		dice := rand.New(rand.NewPCG(seed, 0))
		server := mysqltest.Own(w, f, mysqltest.Logged(f)...)
		source, mirror, pg := server.New(w), server.New(w), pgtest.New(w)
		source.Query(mysqlBank)
		from := "type: mysql, url: '" + source.URL + "', tables: [accounts, entries], read: cdc"
		w.put("pg.yaml", "name: pg\nsource: {"+from+"}\nsink: {type: postgres, url: '"+pg.URL+"'}\n")
		w.put("fan.yaml", "name: fan\nsource: {"+from+"}\nsinks:\n- {id: my, type: mysql, url: '"+mirror.URL+"'}\n"+
			"- {id: log, type: mysql, url: '"+mirror.URL+"', table: '${stream}_log', write: append}\n- {id: lite, type: sqlite, path: fan.db}\n")

		writing, stop := context.WithCancel(w.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			for dice, fresh := rand.New(rand.NewPCG(seed, 1)), 100_000; writing.Err() == nil; fresh++ {
				change := []string{
					"update accounts set balance = balance + 1, kind = 'gold' where id between %[1]d and %[1]d + 100",
					"update accounts set id = %[2]d where id = %[1]d",
					"delete from accounts where id = %[1]d + 1; insert into accounts (id, balance) values (%[2]d, %[1]d)",
				}[dice.IntN(3)]
				// A transaction that meets a crash is lost, as an application's would be.
				_, _ = server.Run(w.Context(), source.Name, fmt.Sprintf("begin;"+change+"; insert into entries (account, amount) values (%[1]d, %[2]d / 100); commit", 1+dice.IntN(10_000), fresh))
				time.Sleep(10 * time.Millisecond)
			}
		})
		pause := func() { time.Sleep(time.Duration(dice.IntN(1200)) * time.Millisecond) }
		for _, event := range []string{"", "", "flush binary logs", "", "crash", "alter table entries add note varchar(9) first", "", ""} {
			followers := []*process{w.start("", "run", "pg.yaml", "--follow"), w.start("", "run", "fan.yaml", "--follow")}
			if pause(); event == "crash" {
				w.must(server.Crash())
				pause()
			} else if event != "" {
				source.Query(event)
				pause()
			}
			for _, follower := range followers {
				w.must(follower.Process.Kill())
				if status := follower.exit(); status >= 0 {
					w.Fatalf("%v ended by itself, with status %d:\n%s", follower.Args[1:], status, &follower.stderr)
				}
			}
		}
		stop()
		writer.Wait()

		for _, name := range []string{"pg.yaml", "fan.yaml"} {
			w.good(w.ask("", "run", name))
		}
		w.good(w.ask("", "verify", "pg.yaml"))
		const accounts, entries = "select id, balance, notes, kind from accounts order by id", "select id, account, amount, %s from entries order by id"
		inMySQL, inPostgres := fmt.Sprintf(entries, "unix_timestamp(at)"), fmt.Sprintf(entries, "extract(epoch from at)")
		w.equal(pg.Query(accounts), source.Query(accounts))
		w.equal(pg.Query(inPostgres), source.Query(inMySQL))
		w.equal(mirror.Query(accounts+";"+inMySQL), source.Query(accounts+";"+inMySQL))
		w.equal(mirror.Query("select count(*), count(distinct id) from entries_log"), source.Query("select count(*), count(*) from entries"))
		local, _ := w.run(0, "", "run", "--from", "fan.db", "--query", "select id, cast(balance as text) from accounts order by id", "--to", "-", "--to-format", "csv")
		_, local, _ = strings.Cut(local, "\n")
		w.equal(strings.ReplaceAll(strings.TrimSpace(local), ",", "|"), source.Query("select id, balance from accounts order by id"))
	})
}

func TestT9TimesAreTheSameUnderAThirdZone(t *testing.T) {
	eachMySQL(t, func(w *workspace, f mysqltest.Flavor) {
		w.env = []string{"TZ=America/St_Johns"}
		source, pg := mysqltest.New(w, f), pgtest.New(w)
		source.Query("set sql_mode = ''; create table t (id int primary key, ts timestamp null, dt datetime, zero date not null, flag tinyint(1), big bigint unsigned)")
		config := pipeline("type: mysql, url: '"+source.URL+"', table: t, read: cdc", "type: postgres, url: '"+pg.URL+"'")
		for id := range 2 {
			source.Query(fmt.Sprintf("set sql_mode = ''; insert into t values (%d, '2031-02-03 04:05:06', '2031-02-03 04:05:06', '2030-00-09', 5, 18000000000000000001)", id))
			w.contains(w.good(w.ask(config, "run", "-")).text, `were read as NULL in the column \"zero\" of t: 1`)
		}
		w.equal(pg.Query("set timezone = 'UTC'; select count(*), ts, dt, zero, flag, big from t group by 2, 3, 4, 5, 6"), "2|2031-02-02 18:35:06+00|2031-02-03 04:05:06||5|18000000000000000001")
		w.good(w.ask(config, "verify", "-"))

		// T8: a boolean is asked for with a cast.
		source.Query("update t set flag = id")
		cast := pipeline("type: mysql, url: '"+source.URL+"', query: select flag from t", "type: log") + "transforms: [{type: cast, columns: {flag: bool}}]\n"
		w.equal(string(w.good(w.ask(cast, "preview", "-")).Result.Records), `[{"flag":false},{"flag":true}]`)
	})
}

func TestM7VerifyFindsWhatACascadeLeftBehind(t *testing.T) {
	w := newWorkspace(t)
	source := mysqltest.New(t, mysqltest.MariaDB)
	source.Query(`create table p (id int primary key); create table c (id int primary key, p int, foreign key (p) references p (id) on delete cascade);
		insert into p values (1), (2); insert into c values (10, 1), (20, 2)`)
	config := pipeline("type: mysql, url: '"+source.URL+"', tables: [p, c], read: cdc", "type: sqlite, path: copy.db")
	w.contains(w.good(w.ask(config, "doctor", "-")).text, "rows of c that a foreign key deletes")
	w.good(w.ask(config, "run", "-"))
	source.Query("delete from p where id = 1")
	w.good(w.ask(config, "run", "-"))
	verified := w.ask(config, "verify", "-")
	w.refused(verified, fault.VerifyMismatch)
	w.contains(verified.text, `"extra":[{"id":10}]`)
	w.good(w.ask(config, "run", "-", "--resync"))
	w.good(w.ask(config, "verify", "-"))
}

func TestPostgresIsMirroredInMySQLAndVerified(t *testing.T) {
	eachMySQL(t, func(w *workspace, f mysqltest.Flavor) {
		source, sink := pgtest.New(w), mysqltest.New(w, f)
		source.Exec(`create table t (id uuid primary key, b bool, n numeric, r float8, s text, y bytea, d date, c time, at timestamptz, j jsonb, a int[]);
			insert into t select gen_random_uuid(), g % 2 = 0, g / 7.0, g / 7.0, E'a\\\t😀' || g, '\x00ff', '2031-02-03', '04:05:06.5', '1960-01-01Z', '{"b": 1.50, "a": [1]}', '{1,2}' from generate_series(1, 500) g`)
		config := pipeline("type: postgres, url: '"+source.URL+"', table: t, read: cdc", "type: mysql, url: '"+sink.URL+"'") + "dlq: {max: 5}\n"
		w.contains(w.good(w.ask(config, "pipelines", "dry-run", "-")).text, "CREATE TABLE `t`")
		w.equal(sink.Query("show tables"), "")
		w.good(w.ask(config, "run", "-"))
		source.Exec(`alter table t add extra text; update t set extra = s, id = gen_random_uuid() where n < 3; delete from t where n > 60; update t set r = 'NaN' where n = 10`)
		w.good(w.ask(config, "run", "-"))
		w.good(w.ask(config, "verify", "-"))
		w.equal(sink.Query("select count(*), count(extra) from t"), "420|20")
		sink.Query("update t set at = at + interval 1 microsecond limit 1")
		w.refused(w.ask(config, "verify", "-"), fault.VerifyMismatch)
	})
}

func TestAnAgentReadsMySQLThroughAMaskedConnection(t *testing.T) {
	w := newWorkspace(t)
	source := mysqltest.New(t, mysqltest.MariaDB)
	source.Query(`create table people (id int primary key, email text); create table pay (id int); create view people_view as select email as e from people;
		insert into people values (1, 'ann@example.com')`)
	w.put("penstock.yaml", "connections:\n  shop: {type: mysql, url: '"+source.URL+"', streams: ['people*'], mask: {email: redact}}\n")
	a := w.agent()
	listed := w.good(a.call("discover", arguments{"connection": "shop"})).text
	previewed := w.good(a.call("preview", arguments{"config": pipeline("connection: shop, table: people, read: cdc", "type: log")})).text
	w.contains(listed, `"people"`, `"cdc"`)
	if said := listed + previewed; strings.Contains(said, "ann@") || strings.Contains(said, "pay") || strings.Contains(said, `"`+source.Name) {
		t.Errorf("it said %s", said)
	}
	for _, table := range []string{"pay", source.Name + ".pay", "people_view", "mysql.user"} {
		w.refused(a.call("preview", arguments{"config": pipeline("connection: shop, table: "+table, "type: log")}), fault.TrustStream)
	}
	copied, _ := w.run(0, "", "run", "--from", source.URL, "--table", "people", "--to", "-")
	w.contains(copied, "ann@example.com")
}

func TestAMySQLPipelineLeavesNoSlotToDrop(t *testing.T) {
	w := newWorkspace(t)
	source := mysqltest.New(t, mysqltest.MariaDB)
	source.Query("create table a (id int primary key); create table b like a; insert into a values (1); insert into b values (2)")
	config := pipeline("type: mysql, url: '"+source.URL+"', read: cdc", "type: sqlite, path: copy.db") + "streams: [{name: a, source: {table: a}}, {name: b, source: {table: b}}]\n"
	w.equal(w.good(w.ask(config, "run", "-")).Summary.Written, 2)
	source.Query("insert into a values (3); insert into b values (4)")
	partial := w.good(w.ask(config, "run", "-", "--select", "a"))
	w.equal(partial.Summary.Written, 1)
	w.equal(w.good(w.ask(config, "run", "-")).Summary.Written, 1)
	w.good(w.ask(config, "pipelines", "deploy", "-", "--apply"))
	w.lacks(partial.text+w.good(w.ask("", "pipelines", "deploy", "--pipeline", "p", "--remove")).text, "slot", "its log", "no longer kept")
}
