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

	"github.com/penstock-io/penstock/internal/pgtest"
)

const bank = `
create table accounts (id int primary key, balance bigint not null, notes text);
create table entries (id bigserial primary key, account int not null, amount int not null);
insert into accounts select g, 0, case when g % 50 = 0 then (select string_agg(md5(g::text || n), '') from generate_series(1, 300) n) end from generate_series(1, 20000) g`

// churn commits random transactions until ctx ends. Those that meet a restart are lost, as an application's would be.
func churn(ctx context.Context, url string, dice *rand.Rand) {
	for fresh := 100_000; ctx.Err() == nil; fresh++ {
		id := 50 * (1 + dice.IntN(400))
		change := []string{
			"update accounts set balance = balance + 1 where id between %[1]d and %[1]d + 200",
			"update accounts set id = %[2]d where id = %[1]d",
			"delete from accounts where id = %[1]d + 1; insert into accounts values (%[2]d, %[1]d)",
		}[dice.IntN(3)]
		_, _ = pgtest.Run(context.WithoutCancel(ctx), url, fmt.Sprintf(change+"; insert into entries (account, amount) values (%[1]d, %[2]d)", id, fresh))
		time.Sleep(10 * time.Millisecond)
	}
}

func TestCopiesStayExactThroughKillsAndRestartsUnderLiveWrites(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a PostgreSQL server")
	}
	w := newWorkspace(t)
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64)
	dice := rand.New(rand.NewPCG(seed, 0))
	server, err := pgtest.Start(pgtest.Setting("wal_level", "logical"), pgtest.Setting("fsync", "off"), pgtest.Setting("max_replication_slots", "30"), pgtest.Setting("max_wal_senders", "30"))
	w.must(err)
	t.Cleanup(func() { w.must(server.Stop()) })
	database := func() string {
		url, err := server.CreateDatabase(t.Context())
		w.must(err)
		return url
	}
	ask := func(url, sql string) string {
		answer, err := pgtest.Run(t.Context(), url, sql)
		w.must(err)
		return answer
	}
	source, mirror := database(), database()
	ask(source, bank)
	from := "type: postgres, url: '" + source + "', "
	pipelines := []struct{ name, source, sink string }{
		{"mirror", from + "tables: [accounts, entries], read: cdc", "type: postgres, url: '" + mirror + "'"},
		{"local", from + "tables: [accounts, entries], read: cdc", "type: sqlite, path: local.db"},
		{"log", from + "table: entries, read: cdc", "type: file, path: log.jsonl"},
		{"cursor", from + "table: entries, read: incremental, cursor: id", "type: file, path: entries.csv"},
	}
	for _, p := range pipelines {
		w.put(p.name+".yaml", strings.Replace(pipeline(p.source, p.sink), "name: p", "name: "+p.name, 1))
	}

	fanned, twoLogs := database(), database()
	w.put("fan.yaml", "name: fan\nsource: {"+from+"tables: [accounts, entries], read: cdc}\nsinks:\n- {id: pg, type: postgres, url: '"+fanned+"'}\n"+
		"- {id: lite, type: sqlite, path: fan.db}\n- {id: log, type: sqlite, path: fan.db, table: '${stream}_log', write: append}\n")
	w.put("both.yaml", "name: both\nsources:\n- {id: a, "+from+"table: accounts, read: cdc}\n- {id: b, "+from+"table: entries, read: cdc}\n"+
		"sinks:\n- {id: pg, type: postgres, url: '"+twoLogs+"'}\n- {id: file, type: file, path: both.jsonl, from: [b]}\n")
	pipelines = append(pipelines, []struct{ name, source, sink string }{{name: "fan"}, {name: "both"}}...)
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() { churn(writing, source, rand.New(rand.NewPCG(seed, 1))) })
	defer writer.Wait()
	defer stop()
	pause := func() { time.Sleep(time.Duration(dice.IntN(1200)) * time.Millisecond) }
	for _, restart := range []string{"", "", "", "immediate", "", "fast", "", "immediate", ""} {
		var followers []*process
		for _, p := range pipelines {
			followers = append(followers, w.start("", "run", p.name+".yaml", "--follow"))
		}
		if pause(); restart != "" {
			w.must(server.Restart(restart))
			pause()
		}
		for _, follower := range followers {
			w.must(follower.Process.Kill())
			if status := follower.exit(); status >= 0 {
				t.Fatalf("%v ended by itself, with status %d:\n%s", follower.Args[1:], status, &follower.stderr)
			}
		}
	}
	stop()
	writer.Wait()

	for _, p := range pipelines {
		w.good(w.ask("", "run", p.name+".yaml"))
	}
	for _, table := range []string{"accounts", "entries"} {
		digest := "select count(*), sum(hashtextextended(t::text, 0)) from " + table + " t"
		for _, copied := range []string{mirror, fanned, twoLogs} {
			w.equal(ask(copied, digest), ask(source, digest))
		}
		exported := func(from string) string {
			rows, _ := w.run(0, "", "run", "--from", from, "--query", "select * from "+table+" order by id", "--to", "-")
			return rows
		}
		w.equal(exported("local.db"), exported(source))
		w.equal(exported("fan.db"), exported(source))
	}
	entries, _ := w.run(0, "", "run", "--from", source, "--query", "select * from entries order by id", "--to", "-", "--to-format", "csv")
	w.equal(w.get("entries.csv"), entries)
	count := ask(source, "select count(*) from entries")
	w.equal([]any{strings.Count(w.get("log.jsonl"), "\n"), strings.Count(w.get("both.jsonl"), "\n"), w.values(inSQLite("fan.db", "select count(*) from entries_log"))}, []string{count, count, count})
	w.equal(ask(source, "select count(*) from pg_replication_slots where not temporary"), 6)
}
