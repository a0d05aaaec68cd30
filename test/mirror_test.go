package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestGrowingJSONKeepsEveryValueInATable(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	config := pipeline("type: file, path: in.jsonl, read: incremental", "type: postgres, url: '"+db.URL+"', table: t, write: upsert, key: [id, part]")
	lines := ""
	grow := func(more string) answer {
		lines += strings.ReplaceAll(more, "{", `{"part":1,`)
		w.put("in.jsonl", lines)
		return w.ask(config, "run", "-")
	}
	w.good(grow("{\"id\":1,\"v\":3}\n{\"id\":1,\"v\":4}\n{\"id\":2,\"v\":null}\n"))
	w.good(grow("{\"id\":3,\"v\":\"4b\"}\n{\"id\":4,\"v\":4.5}\n"))
	w.equal(db.Query("select string_agg(coalesce(v::text, 'NULL'), ' ' order by id) from t"), "4 NULL 4b 4.5")

	w.good(grow(`{"id":5,"unit price":1,"unit-price":2,"UnitPrice":3}` + "\n"))
	w.equal(db.Query(`select "unit price", "unit-price", "UnitPrice" from t where id = 5`), "1|2|3")

	w.good(grow(strings.Repeat("{\"id\":6}\n", 19_999) + "{\"id\":6,\"late\":true}\n"))
	w.equal(db.Query("select count(*), bool_and(late) from t where id = 6"), "1|t")

	for _, more := range []string{"{\"id\":null}\n", ""} {
		w.refused(grow(more), fault.SinkRejected)
	}
	w.equal(db.Query("select count(*) from t"), 6)
}

func TestOneKeysChangesApplyInOrderHoweverTheyAreCommitted(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	source.Exec("create table t (id int primary key, v text)")
	config := pipeline("type: postgres, url: '"+source.URL+"', table: t, read: cdc", "type: postgres, url: '"+sink.URL+"'")
	changes := []string{"insert into t values (1, 'a')", "insert into t values (2, 'c')", "delete from t where id = 1", "insert into t values (1, 'b')", "delete from t where id = 2"}
	w.good(w.ask(config, "run", "-"))
	for _, each := range []int{2, len(changes)} {
		source.Exec("truncate t")
		for i, change := range changes {
			if source.Exec(change); (i+1)%each == 0 || i+1 == len(changes) {
				w.good(w.ask(config, "run", "-"))
			}
		}
		w.equal(sink.Query("select id, v from t"), "1|b")
	}
}

func TestLookingAndFailingLeaveThePositionAndTheRows(t *testing.T) {
	for _, read := range []string{"cdc", "incremental, cursor: id"} {
		t.Run(read, func(t *testing.T) {
			w := newWorkspace(t)
			source, sink := pgtest.New(t), pgtest.New(t)
			source.Exec("create table t (id int primary key); insert into t select generate_series(1, 5)")
			from, to := "type: postgres, url: '"+source.URL+"', ", "type: postgres, url: '"+sink.URL+"', table: t"
			config := pipeline(from+"table: t, read: "+read, to)
			w.good(w.ask(config, "run", "-"))
			const held = "select position, (select count(*) from t) from _penstock_positions where stream = 't'"
			before := sink.Query(held)
			source.Exec("insert into t values (6)")

			w.contains(string(w.good(w.ask(config, "pipelines", "dry-run", "-")).Result.Records), `"id":6`)
			w.good(w.ask(config, "preview", "-"))
			w.good(w.ask(config, "verify", "-"))
			sink.Exec("alter table t add constraint small check (id < 6)")
			w.refused(w.ask(config, "run", "-", "--resync"), fault.SinkRejected)
			failing := pipeline(from+"query: 'select id, 1 / (3 - id) n from t order by id'", to+", write: overwrite")
			w.refused(w.ask(failing, "run", "-"), fault.SourceFailed)
			w.equal(sink.Query(held), before)

			sink.Exec("alter table t drop constraint small")
			w.equal(w.good(w.ask(config, "run", "-")).Summary.Written, 1)
		})
	}
}
