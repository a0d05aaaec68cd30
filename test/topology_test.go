package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestRowsPassTheirSourcesTransformsThePipelinesAndTheirSinks(t *testing.T) {
	w := newWorkspace(t)
	w.put("a.csv", "v\na\n")
	w.put("b.csv", "v\nb\n")
	config := `name: p
sources:
  - {id: a, type: file, path: a.csv, transforms: [{type: set, columns: {v: v + "1"}}]}
  - {id: b, type: file, path: b.csv}
transforms: [{type: set, columns: {v: v + "2"}}]
sinks:
  - {id: all, type: file, path: all.csv, transforms: [{type: set, columns: {v: v + "3"}}]}
  - {id: one, type: sqlite, path: one.db, table: t, from: [b], write: append}
`
	done := w.good(w.ask(config, "run", "-"))
	w.equal(done.Summary, "{2 3 0}")
	w.equal(w.outcome(done), "a/a>all completed 1 exactly_once; b/b>all completed 1 exactly_once; b/b>one completed 1 at_least_once")
	w.equal(w.get("all.csv")+w.values(inSQLite("one.db", "select v from t")), "v\na123\nb23\nb2")
	w.equal(string(w.good(w.ask(config, "preview", "-", "--sink", "one")).Result.Records), `[{"v":"b2"}]`)
	w.contains(w.good(w.ask(config, "pipelines", "explain", "-")).text, `"mode":"topology"`)
	w.contains(w.good(w.ask(config, "pipelines", "dry-run", "-")).text, `"sink":"one"`)
	w.good(w.ask(config, "verify", "-"))
	w.good(w.ask(config, "run", "-"))
	w.contains(w.refused(w.ask(config, "verify", "-"), fault.VerifyMismatch).Message, "the sink one")
}

func TestASourceIsReadOnceForAllItsSinks(t *testing.T) {
	w := newWorkspace(t)
	w.put("p.yaml", "name: p\nsource: {type: file, path: '-', format: csv}\nsinks: [{id: a, type: sqlite, path: one.db, table: a}, {id: b, type: sqlite, path: one.db, table: b}, {id: c, type: file, path: c.csv}]")
	rows := "id,text\n" + strings.Repeat("1,"+strings.Repeat("x", 200)+"\n", 60_000)
	w.equal(w.good(w.ask(rows, "run", "p.yaml")).Summary, "{60000 180000 0}")
	w.equal(w.values(inSQLite("one.db", "select (select count(*) from a), (select count(*) from b) n")), "60000,60000")
	w.equal(w.get("c.csv") == rows, true)
}

func TestJoinsAreInnerOrLeftAndBounded(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id,k\n1,7\n2,8\n3,\n")
	w.put("names.csv", "key,name\n7,seven\n9,nine\n,none\n")
	config := func(more string) string {
		return pipeline("type: file, path: in.csv", "type: file, path: out.csv") + "transforms: [{type: join, source: {type: file, path: names.csv}, on: {k: key}" + more + "}]"
	}
	w.equal(w.good(w.ask(config(""), "run", "-")).Summary, "{3 1 2}")
	w.equal(w.get("out.csv"), "id,k,name\n1,7,seven\n")
	w.good(w.ask(config(", mode: left"), "run", "-"))
	w.contains(w.refused(w.ask(config(", max_rows: 1"), "run", "-"), fault.DataTooLarge).ConfigPath, "max_rows")
	w.equal(w.get("out.csv"), "id,k,name\n1,7,seven\n2,8,\n3,,\n")
	w.refused(w.agent().call("preview", arguments{"config": strings.Replace(config(""), "type: file, path: in.csv", "type: generator", 1)}), fault.TrustPath)

	for _, failedExport := range []string{"", "key,name\n"} {
		w.put("names.csv", failedExport)
		w.refused(w.ask(config(", mode: left"), "run", "-"), fault.LookupEmpty)
		w.equal(w.get("out.csv"), "id,k,name\n1,7,seven\n2,8,\n3,,\n")
	}
	w.good(w.ask(config(", mode: left, allow_empty: true"), "run", "-"))
	w.equal(w.get("out.csv"), "id,k,name\n1,7,\n2,8,\n3,,\n")
}

func TestASinksOwnMaskHoldsForItsRowsAndLettersAndAReplayHashesOnce(t *testing.T) {
	w := newWorkspace(t)
	w.env = []string{"KEY=a long and random key"}
	w.put("in.csv", "id,email,n\n1,same@example.org,1\n2,same@example.org,-1\n3,same@example.org,13\n")
	config := func(before, after string) string {
		return `name: p
source: {type: file, path: in.csv}
dlq: {max: 10, sink: {type: file, path: dead.jsonl}}
sinks:
  - {id: open, type: sqlite, path: open.db, table: t, write: upsert, key: [id]}
  - id: masked
    type: sqlite
    path: masked.db
    table: t
    write: upsert
    key: [id]
    transforms:
      - {type: check, id: before, that: ` + before + `}
      - {type: mask, columns: [email], method: hash, key: "${env:KEY}"}
      - {type: check, id: after, that: ` + after + "}\n"
	}
	w.equal(w.outcome(w.good(w.ask(config("n > 0", "n != 13"), "run", "-"))), "in>open completed 3 converging; in>masked completed 1 converging")
	listed := w.ask("", "dlq", "list", "p")
	w.equal(len(w.lettersIn(listed)), 2)
	w.equal(w.outcome(w.good(w.ask(config("n > -5", "n != 14"), "dlq", "replay", "p", "-"))), "in>masked completed 2 converging")
	w.equal(w.values(inSQLite("masked.db", "select count(*), count(distinct email) kinds, max(length(email)) from t")), "3,1,64")
	w.equal(w.values(inSQLite("open.db", "select count(*), min(email), max(email) from t")), "3,same@example.org,same@example.org")
	w.contains(w.get("dead.jsonl"), `"sink":"masked"`)
	for what, text := range map[string]string{"the list": listed.text, "the copies": w.get("dead.jsonl"), "the sink": w.get("masked.db"), "the store": w.get(".penstock/store.db")} {
		if strings.Contains(text, "same@") {
			t.Errorf("%s has the address", what)
		}
	}
}

func TestALetterOfASinkThatHasGoneGoesToNoOther(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id\n1\n")
	const head, kept = "name: p\nsource: {type: file, path: in.csv}\ndlq: {max: 1}\nsinks: ", "{id: a, type: file, path: a.csv}"
	w.good(w.ask(head+"["+kept+", {id: b, type: file, path: b.csv, transforms: [{type: check, that: id > 1}]}]", "run", "-"))
	w.equal(w.good(w.ask(head+"["+kept+"]", "dlq", "replay", "p", "-")).Summary.Written, 0)
	w.good(w.ask(head+"["+kept+"]", "run", "-"))
	w.contains(w.letters()[0].NotReplayed, "the sink b")
	w.equal(w.get("a.csv"), "id\n1\n")
}

func TestASinkThatFailsHoldsTheSourceBackAndCatchesUpExactly(t *testing.T) {
	for _, read := range []string{"cdc", "incremental, cursor: id"} {
		t.Run(read, func(t *testing.T) {
			w := newWorkspace(t)
			source, sink := pgtest.New(t), pgtest.New(t)
			source.Exec("create table t (id int primary key); insert into t values (1)")
			head := "name: p\nsource: {type: postgres, url: '" + source.URL + "', table: t, read: " + read + "}\n"
			config := head + "sinks:\n- {id: file, type: file, path: log.jsonl}\n- {id: table, type: postgres, url: '" + sink.URL + "', write: append}\n"
			w.good(w.ask(head+"sink: {type: file, path: log.jsonl}", "run", "-"))
			source.Exec("insert into t values (2)")
			w.equal(w.outcome(w.good(w.ask(config, "run", "-"))), "t>file completed 1 exactly_once; t>table completed 2 exactly_once")
			sink.Exec("alter table t add constraint small check (id < 3)")
			for id := 3; id < 5; id++ {
				source.Exec(fmt.Sprint("insert into t values (", id, ")"))
				w.equal(w.outcome(w.ask(config, "run", "-")), "t>file completed 1 exactly_once; t>table failed 0 exactly_once")
			}
			sink.Exec("alter table t drop constraint small")
			source.Exec("insert into t values (5)")
			w.equal(w.outcome(w.good(w.ask(config+"- {id: log, type: log}\n", "run", "-"))), "t>file completed 1 exactly_once; t>table completed 3 exactly_once; t>log completed 5 at_least_once")
			w.equal(sink.Query("select string_agg(id::text, '' order by id) from t"), "12345")
			w.equal(strings.Count(w.get("log.jsonl"), "\n"), 5)
		})
	}
}

func TestAKillBetweenTwoSinksCommitsLosesAndRepeatsNothing(t *testing.T) {
	for _, read := range []string{"cdc", "incremental, cursor: id"} {
		t.Run(read, func(t *testing.T) {
			w := newWorkspace(t)
			source, fast, slow := pgtest.New(t), pgtest.New(t), pgtest.New(t)
			source.Exec("create table t (id int primary key); insert into t values (1)")
			w.put("p.yaml", "name: p\nsource: {type: postgres, url: '"+source.URL+"', table: t, read: "+read+"}\nsinks:\n"+
				"- {id: fast, type: postgres, url: '"+fast.URL+"', write: append}\n- {id: slow, type: postgres, url: '"+slow.URL+"', write: append}\n")
			w.good(w.ask("", "run", "p.yaml"))
			slow.Exec(`create function stall() returns trigger language plpgsql as 'begin perform pg_sleep(600); return null; end';
				create constraint trigger stall after insert on t initially deferred for each row execute function stall()`)
			source.Exec("insert into t values (2), (3)")
			const rows, stalled = "select string_agg(id::text, '' order by id) from t", "from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
			p := w.start("", "run", "p.yaml", "--follow")
			w.until("one sink has committed and the other is about to", func() bool { return fast.Query(rows) == "123" && slow.Query("select count(*) "+stalled) == "1" })
			w.must(p.Process.Kill())
			p.exit()
			slow.Exec("select pg_terminate_backend(pid) " + stalled + "; drop trigger stall on t")
			w.equal(slow.Query(rows), "1")
			source.Exec("insert into t values (4)")
			w.equal(w.outcome(w.good(w.ask("", "run", "p.yaml"))), "t>fast completed 1 exactly_once; t>slow completed 3 exactly_once")
			w.equal(fast.Query(rows)+" "+slow.Query(rows), "1234 1234")
		})
	}
}

func TestADeployedTopologyFollowsItsSourcesAndRepeatsNoFullRead(t *testing.T) {
	w := newWorkspace(t)
	eu, us, sink := pgtest.New(t), pgtest.New(t), pgtest.New(t)
	eu.Exec("create table t (id int primary key); insert into t values (1)")
	us.Exec("create table t (id int primary key); insert into t values (2)")
	w.put("once.csv", "id\n1\n-1\n")
	entry := func(id string, db *pgtest.Database) string {
		return "- {id: " + id + ", type: postgres, url: '" + db.URL + "', table: t, read: cdc}\n"
	}
	config := func(sources string) string {
		return "name: p\ndlq: {max: 5}\nsources:\n" + sources + "- {id: once, type: file, path: once.csv}\nsinks:\n- {id: copy, type: postgres, url: '" + sink.URL + "'}\n"
	}
	sink.Exec("create table once (id bigint constraint positive check (id > 0))")
	server := w.serve()
	server.operator().install(config(entry("eu", eu) + entry("us", us)))
	holds := func(want string) {
		w.Helper()
		w.until("the sink has "+want, func() bool {
			got, _ := pgtest.Run(t.Context(), sink.URL, "select string_agg(id::text, '' order by id), (select count(*) from once) from t")
			return got == want
		})
	}
	holds("12|1")
	w.until("the full read has ended", func() bool {
		return strings.Contains(w.outcome(server.operator().call("inspect", arguments{"pipeline": "p"})), "once/once>copy completed")
	})
	sink.Exec("alter table once drop constraint positive")
	w.good(server.operator().call("replay_dead_letters", arguments{"pipeline": "p"}))
	w.equal(server.end(syscall.SIGTERM), 0)
	eu.Exec("insert into t values (3)")
	us.Exec("delete from t")
	server = w.serve()
	holds("13|2")
	w.equal(server.becomes("running").Healthy, true)
	without := arguments{"config": strings.Replace(config(entry("eu", eu)), "- {id: once, type: file, path: once.csv}\n", "", 1)}
	w.contains(server.operator().call("deploy", without).text, "drop_slot")
	w.good(server.operator().apply(without))
	eu.Exec("insert into t values (4)")
	holds("134|2")
	const slots = "select count(*) from pg_replication_slots where database = current_database() and not temporary"
	w.equal(eu.Query(slots)+us.Query(slots), "10")
}
