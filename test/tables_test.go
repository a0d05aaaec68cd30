package test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestStringsStayStringsInAJSONColumnAndCSVCellsAreParsed(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec("create table t (id serial, v jsonb)")
	for _, c := range []struct{ file, text, settings, want string }{
		{"strings.jsonl", `{"v":"123"} {"v":"null"} {"v":"hello"} {"v":""} {"v":"[1]"}`, "", `"123" "null" "hello" "" "[1]"`},
		{"scalars.jsonl", `{"v":"123"} {"v":123} {"v":true} {"v":"true"}`, "", `"123" 123 true "true"`},
		{"nested.jsonl", `{"v":"123"} {"v":[1]}`, "", `"123" [1]`},
		{"cells.csv", "v\n\"{\"\"a\"\":1}\"\n123\n\"\"\"hello\"\"\"\n", "", `{"a": 1} 123 "hello"`},
		{"declared.csv", "v\nhello\n123\n", ", columns: {v: string}", `"hello" "123"`},
	} {
		w.put(c.file, strings.ReplaceAll(c.text, "} {", "}\n{"))
		got := w.good(w.ask(pipeline("type: file, path: "+c.file+c.settings, "type: postgres, url: '"+db.URL+"', table: t, write: overwrite"), "run", "-"))
		w.equal(db.Query("select string_agg(v::text, ' ' order by id) from t"), c.want)
		if c.file == "strings.jsonl" {
			w.contains(got.text, "json_parse")
		}
	}
	got := w.ask("", "run", "--from", "declared.csv", "--to", db.URL, "--table", "t", "--write", "append")
	w.contains(w.refused(got, fault.SinkRejected).Suggestion, `columns: {"v": string}`)
}

func TestDotsInAFileNameMakeNoSchema(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	w.put("orders.v2.csv", "id\n1\n")
	for _, table := range []string{"${stream}", "staging.raw_${stream}"} {
		w.good(w.ask(pipeline("type: file, path: orders.v2.csv", "type: postgres, url: '"+db.URL+"', table: '"+table+"'"), "run", "-"))
	}
	w.contains(w.ask(pipeline("type: file, path: orders.v2.csv", "type: postgres, url: '"+db.URL+"'"), "doctor", "-").text, string(fault.SinkNotEmpty))
	db.Exec("create table staging.t (id int)")
	w.good(w.ask(pipeline("type: postgres, url: '"+db.URL+"', table: staging.t", "type: postgres, url: '"+db.URL+"', table: 'copy_${stream}'"), "run", "-"))
	w.equal(db.Query("select count(*) from copy_staging.t; drop schema copy_staging cascade; drop table staging.t"), "0")
	w.equal(db.Query("select schemaname, relname from pg_stat_user_tables order by 1"), "public|orders.v2\nstaging|raw_orders.v2")
}

func TestExportedBytesAreRefusedWithTheSettingThatLoadsThem(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec(`create table t as select '\x00ff5c80'::bytea b; create table back (like t)`)
	table := "type: postgres, url: '" + db.URL + "', write: append, table: back"
	const advice = `columns: {"b": bytes}`
	for _, file := range []string{"out.csv", "out.jsonl"} {
		w.good(w.ask("", "run", "--from", db.URL, "--table", "t", "--to", file))
		w.contains(w.refused(w.ask(pipeline("type: file, path: "+file, table), "run", "-"), fault.SinkRejected).Suggestion, advice)
		w.good(w.ask(pipeline("type: file, path: "+file+", "+advice, table), "run", "-"))
	}
	w.equal(db.Query("table back"), db.Query("table t union all table t"))
}

func TestLinkedTablesAreCopiedWhateverTheirOrder(t *testing.T) {
	w := newWorkspace(t)
	from, to := pgtest.New(t), pgtest.New(t)
	// The names put each child before its parent, and teams and users refer to each other.
	const tables = `create table teams (id int primary key, lead int); create table users (id int primary key, team int not null references teams);
		alter table teams add foreign key (lead) references users;
		create table orders (id int primary key, buyer int references users on delete cascade); create table lines (id int primary key, of int references orders on delete restrict)`
	const dump = "table teams; table users; table orders; table lines"
	from.Exec(tables + `; insert into teams values (1, null); insert into users values (2, 1); update teams set lead = 2; insert into orders values (3, 2); insert into lines values (4, 3)`)
	to.Exec(tables)
	for _, mode := range []string{"append", "overwrite", "upsert"} {
		config := pipeline("type: postgres, url: '"+from.URL+"', tables: ['*']", "type: postgres, url: '"+to.URL+"', write: "+mode)
		w.good(w.ask(config, "pipelines", "dry-run", "-"))
		w.good(w.ask(config, "run", "-"))
		w.equal(to.Query(dump), from.Query(dump))
		from.Exec("insert into orders select max(id) + 1, 2 from orders; update lines set of = of + 1")
	}
}

// sqlSinks returns the settings of a sink in each database, with a way to run statements there.
func (w *workspace) sqlSinks(t *testing.T) map[string]func(statements string) {
	db := pgtest.New(t)
	return map[string]func(string){
		"type: postgres, url: '" + db.URL + "'": db.Exec,
		"type: sqlite, path: out.db":            func(statements string) { w.alterSQLite("out.db", statements) },
	}
}

func TestAnIncrementalAppendKeepsVersionsAndCanBecomeAnUpsert(t *testing.T) {
	w := newWorkspace(t)
	for sink := range w.sqlSinks(t) {
		db := pgtest.New(t)
		db.Exec("create table t (id int primary key, at int); insert into t values (1, 1), (2, 2)")
		from := tableOf(db, "t, read: incremental, cursor: at")
		appended, upserted := pipeline(from, sink), pipeline(from, sink+", write: upsert")
		w.copied(appended)
		w.good(w.ask(appended, "doctor", "-"))
		db.Exec("update t set at = 3 where id = 1")
		w.equal(w.copied(appended).Counts.OldVersions, 1)

		advice := w.refused(w.ask(strings.Replace(appended, "name: p", "name: other", 1), "run", "-"), fault.SinkNotEmpty).Suggestion
		w.contains(advice, "append", "upsert", "resync")
		w.equal(strings.Contains(advice, "overwrite"), false)

		db.Exec("update t set at = 4 where id = 2")
		w.good(w.ask(upserted, "run", "-"))
		w.equal(w.mismatching(upserted).SinkRows, 3)
		w.good(w.ask(upserted, "run", "-", "--resync"))
		w.equal(w.matching(upserted).SinkRows, 2)

		keyed := pipeline(from, sink+", table: keyed, key: [id]")
		w.copied(keyed)
		db.Exec("update t set at = 5 where id = 1")
		w.refused(w.ask(keyed, "run", "-"), fault.SinkRejected)
	}
}

func TestAResyncOnAnOutdatedTableGivesTheStatementThatMendsIt(t *testing.T) {
	w := newWorkspace(t)
	drop := regexp.MustCompile(`DROP TABLE [^;]+`)
	for sink, exec := range w.sqlSinks(t) {
		db := pgtest.New(t)
		db.Exec("create table t (id int primary key, n int, at timestamp); insert into t values (1, 1, '2020-01-01')")
		config := pipeline(tableOf(db, "t, read: incremental, cursor: n"), sink+", write: upsert")
		w.copied(config)
		changes := []string{"alter table t drop constraint t_pkey, add primary key (id, n); insert into t values (1, 2, null)"}
		if strings.HasPrefix(sink, "type: postgres") {
			// SQLite widens the column to text instead.
			changes = append(changes, "alter table t alter at type timestamptz")
		}
		for _, change := range changes {
			db.Exec(change)
			advice := w.refused(w.ask(config, "run", "-", "--resync"), fault.SinkRejected).Suggestion
			w.contains(advice, "DROP TABLE", "resync")
			exec(drop.FindString(advice))
			w.good(w.ask(config, "run", "-", "--resync"))
			w.equal(w.matching(config).SinkRows, 2)
		}
	}
}
