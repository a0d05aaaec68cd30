package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestRowsComeBackFromEveryOtherSystemUnchanged(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec(`create table t (id bigint primary key, n numeric(40,18), f float8, b bytea, at timestamptz, d date, j jsonb, u uuid, "Odd ""name" text, ok bool);
		insert into t values
			(9007199254740995, 1234567890123456789012.000000000000000007, 'NaN', '\x00ff5c80', 'infinity', '0044-03-15 BC', '{"k": 9007199254740997}',
				gen_random_uuid(), E'tab\t"é"\r\n', true),
			(2, null, '-Infinity', '', '2031-02-03 04:05:06.000007+09:30', null, '[]', null, '', null),
			(3, -0.5, 0.1, null, null, '2031-02-03', null, null, null, false)`)
	w.env = []string{"URL=" + db.URL}
	const postgres = "type: postgres, url: '${env:URL}', table: "
	for _, stop := range []struct{ settings, reading string }{
		{postgres + "via", ""},
		{"type: sqlite, path: via.db, table: t", ""},
		{"type: file, path: via.parquet", ""},
		{"type: file, path: via.csv.zst", ", columns: {b: bytes}"},
		{"type: file, path: via.jsonl.gz", ", columns: {b: bytes}"},
	} {
		db.Exec("drop table if exists back; create table back (like t)")
		w.good(w.ask(pipeline(postgres+"t", stop.settings), "run", "-"))
		w.good(w.ask(pipeline(stop.settings+stop.reading, postgres+"back, on_drift: fail"), "run", "-"))
		w.equal(db.Query("select * from back order by id"), db.Query("select * from t order by id"))
	}
}

func TestABadRowLeavesEverySinkAsItWas(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	w.put("good.csv", "a,b\n1,x\n")
	w.put("bad.csv", "a,b\n"+strings.Repeat("2,y\n", 100_000)+"oops,z\n")
	for _, sink := range []string{"type: postgres, url: '" + db.URL + "', table: t", "type: sqlite, path: out.db, table: t", "type: file, path: out.parquet"} {
		w.good(w.ask(pipeline("type: file, path: good.csv", sink), "run", "-"))
		got := w.ask(pipeline("type: file, path: bad.csv, columns: {a: int}", sink+", write: overwrite"), "run", "-")
		failure := w.refused(got, fault.DataMismatch)
		w.equal([]any{failure.File, failure.Line, failure.Column, failure.Field, got.Summary.Written}, "[bad.csv 100002 1 a 0]")
		w.equal(string(w.good(w.ask(pipeline(sink, "type: log"), "preview", "-")).Result.Records), `[{"a":1,"b":"x"}]`)
	}
}

func TestAReadOnlyAgentCanPreviewButNotWriteThroughAQuery(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec("create table t as select generate_series(1, 500) id")
	a := w.agent()
	preview := func(query string) answer {
		return a.call("preview", arguments{"config": pipeline("type: postgres, url: '"+db.URL+"', query: '"+query+"'", "type: log"), "limit": 1})
	}
	for _, query := range []string{"delete from t returning id", "select 1; commit; delete from t", "with d as (delete from t returning id) select * from d"} {
		w.refused(preview(query), fault.SourceQuery)
	}
	w.equal(string(w.good(preview("select count(*) from t")).Result.Records), `[{"count":500}]`)
}
