package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

// largeText is too long and too random to be stored in its row, so an update that leaves it alone does not log it.
const largeText = "(select string_agg(md5(g::text), '') from generate_series(1, 600) g)"

func capturing(source *pgtest.Database, transforms, sink string) string {
	return fmt.Sprintf("name: p\nsource: {type: postgres, url: '%s', table: t, read: cdc}\nsink: {%s}\ntransforms:%s", source.URL, sink, transforms)
}

func TestTransformedChangesKeepACopyEqual(t *testing.T) {
	for _, deletes := range []string{"hard", "soft"} {
		t.Run(deletes, func(t *testing.T) {
			w := newWorkspace(t)
			source, sink := pgtest.New(t), pgtest.New(t)
			source.Exec(`create table t (id int primary key, n int, body text, j jsonb);
				insert into t select id, id % 2, ` + largeText + `, jsonb_build_object('a', id) from generate_series(1, 7) id`)
			config := capturing(source, `
  - {type: filter, where: n > 0}
  - {type: set, columns: {share: 2 / n}}
  - {type: cast, columns: {id: string}}
  - {type: rename, columns: {id: k}}
  - {type: flatten}`, "type: postgres, url: '"+sink.URL+"', deletes: "+deletes)
			w.contains(w.ask(config, "run", "-").text, `"ok":false`, "REPLICA IDENTITY FULL")
			source.Exec("alter table t replica identity full")
			w.good(w.ask(config, "run", "-"))
			live := map[string]string{"hard": "true", "soft": "_deleted_at is null"}[deletes]
			for _, changes := range []string{
				`update t set j = '{"b": 1}' where id = 1`,
				"update t set n = 1 where id = 2; update t set n = 0 where id = 3",
				"update t set id = 15 where id = 5; update t set id = 17, n = 0 where id = 7; update t set id = 14, n = 2 where id = 4",
				"delete from t where id in (2, 6); update t set n = 1, j = '{}' where id = 3",
				`truncate t; insert into t values (1, 1, 'new', '{"a": 9}')`,
			} {
				source.Exec(changes)
				w.good(w.ask(config, "run", "-"))
				w.equal(sink.Query("select k, share::int, md5(body), j_a, to_jsonb(t)->>'j_b' from t where "+live+" order by k::int"),
					source.Query("select id, 2 / n, md5(body), j->>'a', j->>'b' from t where n > 0 order by id"))
			}
		})
	}
}

func TestCellWiseTransformsNeedNoWholeRows(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	source.Exec("create table t (id int primary key, n int, body text); insert into t select id, 0, " + largeText + " from generate_series(1, 3) id")
	into := "type: postgres, url: '" + sink.URL + "'"
	w.refused(w.ask(capturing(source, " [{type: mask, columns: [id]}]", into), "run", "-"), fault.SinkKey)
	w.equal(source.Query("select count(*) from pg_replication_slots where database = current_database()"), 0)

	config := capturing(source, " [{type: mask, columns: [id, body], method: hash, key: secret-key}, {type: keys_case, case: screaming_snake}]", into)
	w.good(w.ask(config, "run", "-"))
	hash := sink.Query(`select distinct "BODY" from t`)
	source.Exec("update t set n = 1 where id = 1; update t set id = 12, n = 2 where id = 2; delete from t where id = 3")
	w.good(w.ask(config, "run", "-"))
	w.equal(sink.Query(`select length("ID"), "N", "BODY" from t order by 2`), "64|1|"+hash+"\n64|2|"+hash)
}

func TestAFilteredKeyMayBeNull(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	source.Exec("create table t (id int primary key, code int, n int); alter table t replica identity full; insert into t values (1, null, 0), (2, null, 0), (3, 30, 0), (4, null, 0)")
	config := capturing(source, " [{type: filter, where: code != nil}]", "type: postgres, url: '"+sink.URL+"', key: [code]")
	w.good(w.ask(config, "run", "-"))
	source.Exec("update t set n = 1; update t set code = 10 where id = 1; delete from t where id = 2; update t set code = null where id = 3")
	w.good(w.ask(config, "run", "-"))
	w.equal(sink.Query("select id, code, n from t"), "1|10|1")
}

func TestAppendedChangesShowNothingThatIsHidden(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	source.Exec("create table t (id int primary key, n int, note text, body text); insert into t values (1, 1, 'shown', " + largeText + "), (2, 0, 'hidden', '')")
	config := capturing(source, " [{type: filter, where: n > 0}, {type: mask, columns: [body]}]", "type: postgres, url: '"+sink.URL+"', write: append")
	w.good(w.ask(config, "run", "-"))
	source.Exec("update t set n = 2 where id = 1")
	source.Exec("alter table t replica identity full")
	source.Exec("update t set note = 'hidden too' where id = 2")
	source.Exec("delete from t where id = 2")
	source.Exec("delete from t where id = 1")
	w.good(w.ask(config, "run", "-"))
	w.equal(strings.Split(sink.Query("select _op, id, n, note, body, _absent from t order by _op <> 'snapshot', _position::pg_lsn"), "\n"),
		[]string{"snapshot|1|1|shown|***|", `update|1|2|shown||["body"]`, "delete|2||||", "delete|2||||", "delete|1|2|shown|***|"})
}

func TestARefusedChangeIsNamedByItsMaskedKey(t *testing.T) {
	const table = "create table t (shop int, email text, n int%s, primary key (shop, email))"
	w := newWorkspace(t)
	for sink, exec := range w.sqlSinks(t) {
		source := pgtest.New(t)
		source.Exec(fmt.Sprintf(table, ""))
		exec(fmt.Sprintf(table, " check (n <> 13)"))
		config := pipeline(tableOf(source, "t, read: cdc"), sink) +
			"transforms: [{type: mask, columns: [email], method: hash, key: a-key-of-sixteen-letters}]\n"
		w.good(w.ask(config, "run", "-"))
		source.Exec("insert into t values (6, 'al@example.com', 1), (7, 'bo@example.com', 13), (8, 'cy@example.com', 2)")
		failed := w.ask(config, "run", "-")
		w.refused(failed, fault.SinkRejected)
		w.contains(failed.text, `t, shop \"7\", email \"`)
		w.equal(strings.Contains(failed.text, "example.com"), false)
	}
}

func TestARefusedMoveIsNamedByBothItsKeys(t *testing.T) {
	w, source := newWorkspace(t), pgtest.New(t)
	source.Exec("create table t (id int primary key); insert into t values (1)")
	w.alterSQLite("out.db", "create table t (id int primary key check (id <> 13))")
	config := pipeline(tableOf(source, "t, read: cdc"), "type: sqlite, path: out.db, table: t")
	w.good(w.ask(config, "run", "-"))
	source.Exec("update t set id = 13")
	w.contains(w.refused(w.ask(config, "run", "-"), fault.SinkRejected).Message, `id "1" changed to "13"`)
}
