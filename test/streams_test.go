package test

import (
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestADroppedTableFailsOnlyItsOwnStream(t *testing.T) {
	for _, read := range []string{"cdc", "incremental, cursor: id"} {
		t.Run(read, func(t *testing.T) {
			w := newWorkspace(t)
			source, sink := pgtest.New(t), pgtest.New(t)
			source.Exec("create table a (id int primary key); create table b (like a including all); create table c (like a including all)")
			config := pipeline("type: postgres, url: '"+source.URL+"', tables: [a, b, c], read: "+read, "type: postgres, url: '"+sink.URL+"'")
			w.good(w.ask(config, "run", "-"))
			source.Exec("drop table a, c; insert into b values (1)")
			run := w.ask(config, "run", "-")
			w.refused(run, fault.SourceNotFound)
			w.equal(resultAs[struct {
				Streams []struct{ Name, State string }
			}](w, run).Streams, "[{a failed} {c failed} {b completed}]")
			w.equal(sink.Query("select id from b"), "1")
		})
	}
}

func TestTheLaterOfTwoFollowersTakesOverForGood(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	source.Exec("create table t (id int primary key); insert into t values (1)")
	config := pipeline("type: postgres, url: '"+source.URL+"', table: t, read: cdc", "type: postgres, url: '"+sink.URL+"', write: append")
	holds := func(rows string) func() bool {
		return func() bool {
			count, _ := pgtest.Run(t.Context(), sink.URL, "select count(*) from t") // the table comes with the first commit
			return count == rows
		}
	}
	first := w.start(config, "run", "-", "--follow", "--json")
	w.until("the snapshot is in", holds("1"))
	w.refused(w.ask(config, "run", "-"), fault.RunActive)
	second := w.start(config, "run", "-", "--follow", "--dir", t.TempDir())
	first.exit()
	w.refused(w.parse(first.stdout.String()), fault.SinkFenced)
	source.Exec("insert into t values (2)")
	w.until("the second follower has written", holds("2"))
	w.must(second.Process.Kill())
	second.exit()

	source.Exec("delete from t where id = 1")
	w.equal(w.good(w.ask(config, "run", "-", "--resync", "t")).Summary.Written, 1)
	w.equal(sink.Query("select id, _op from t"), "2|snapshot")
	w.equal(w.good(w.agent("--allow-mutations").call("run_pipeline", arguments{"config": config, "resync": true})).Summary.Written, 1)
}
