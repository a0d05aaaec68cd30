package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

const byDay = "read: incremental, cursor: day, table: t"

func TestAnIncrementalCopyGetsEachRowOnceAndOnlyARunMovesIt(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	source.Exec("create table t (id int primary key, day int); insert into t values (5, 10)")
	// The rows pass through SQLite, so that both sources are read.
	first := pipeline("type: postgres, url: '"+source.URL+"', lookback: 2, "+byDay, "type: sqlite, path: via.db")
	second := strings.Replace(pipeline("type: sqlite, path: via.db, lookback: 2, "+byDay, "type: postgres, url: '"+sink.URL+"'"), "name: p", "name: q", 1)
	moves := func(rows int, flags ...string) (said string) {
		w.Helper()
		for _, config := range []string{first, second} {
			w.good(w.ask(config, "preview", "-"))
			w.good(w.ask(config, append([]string{"run", "-", "--dry-run"}, flags...)...))
			got := w.good(w.ask(config, append([]string{"run", "-"}, flags...)...))
			w.equal(got.Summary.Written, rows)
			said += got.text
		}
		return said
	}
	moves(1)
	source.Exec("insert into t values (2, 10), (3, 9), (4, null)")
	w.contains(moves(3), "NULL in 1 of")
	source.Exec("alter table t add tier int default 6; insert into t values (6, 11)")
	w.contains(moves(1), string(fault.SourceStale))
	w.contains(moves(0), string(fault.SourceStale))
	w.lacks(moves(5, "--resync"), string(fault.SourceStale))
	w.equal(sink.Query("select * from t order by id"), source.Query("select * from t order by id"))
	w.refused(w.ask(strings.Replace(first, "cursor: day", "cursor: id", 1), "run", "-"), fault.SourceReplaced)
}

func TestAFollowerOutlivesItsConnectionAndRestsOutsideATransaction(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	source.Exec("create table t (id int, day int); insert into t values (1, 1)")
	sink.Exec("create table t (id int, day int)")
	config := pipeline("type: postgres, url: '"+source.URL+"', poll: 100ms, "+byDay, "type: postgres, url: '"+sink.URL+"'")
	follower := w.start(config, "run", "-", "--follow")
	arrived := func(ids string) {
		w.Helper()
		w.until(ids+" arrived", func() bool { return sink.Query("select string_agg(id::text, ' ' order by id) from t") == ids })
	}
	arrived("1")
	const ofFollower = " from pg_stat_activity where datname = current_database() and application_name = 'penstock'"
	w.until("it rests", func() bool { return source.Query("select state, query"+ofFollower) == "idle|ROLLBACK" })
	source.Exec("select pg_terminate_backend(pid)" + ofFollower + "; insert into t values (2, 1)")
	arrived("1 2")
	w.must(follower.Process.Kill())
	follower.exit()
	source.Exec("insert into t values (3, 1)")
	w.equal(w.good(w.ask(config, "run", "-")).Summary.Written, 1)
	arrived("1 2 3")
}

func TestAPositionTellsNothingThatAMaskHides(t *testing.T) {
	for method, resent := range map[string]int{"redact": 0, "hash": 1} {
		t.Run(method, func(t *testing.T) {
			w := newWorkspace(t)
			db := w.shop("{email: " + method + "}")
			by := func(cursor string) string {
				return pipeline("connection: shop, table: people, read: incremental, cursor: "+cursor, "type: file, path: out.jsonl")
			}
			w.refused(w.ask(by("email"), "run", "-"), fault.TrustOverride)
			w.equal(w.good(w.ask(by("joined"), "run", "-")).Summary.Written, 1)
			// A row is sent again exactly if its hash differs.
			db.Exec("update people set email = 'bob@example.org'")
			w.equal(w.good(w.ask(by("joined"), "run", "-")).Summary.Written, resent)
		})
	}
}
