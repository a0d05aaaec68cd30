package test

import (
	"fmt"
	"testing"

	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestAnUpsertClearsTheMembersThatAreGone(t *testing.T) {
	for _, c := range []struct{ read, after, a, b string }{
		{"read: full", "", "j_a", "j_b"},
		{"read: incremental, cursor: u", "", "j_a", "j_b"},
		{"read: full", ", {type: keys_case, case: camel}", "jA", "jB"},
		{"read: full", ", {type: rename, columns: {j_b: b}, ignore_missing: true}", "j_a", "b"},
	} {
		t.Run(c.read+c.after, func(t *testing.T) {
			w := newWorkspace(t)
			db := pgtest.New(t)
			db.Exec(`create table t (id int primary key, u int, j jsonb); insert into t select g, 1, '{"a":1,"b":2}' from generate_series(1, 2) g`)
			config := pipeline(tableOf(db, "t, "+c.read), tableOf(db, "c, write: upsert")) + "transforms: [{type: flatten}" + c.after + "]"
			stored := fmt.Sprintf(`select string_agg(format('%%s/%%s/%%s', %q, %q, job), ' ' order by id) from c`, c.a, c.b)
			w.copied(config)
			db.Exec(`alter table c add job text; update c set job = 'ours'; update t set u = 2, j = case id when 1 then '{"a":3}'::jsonb end`)
			w.equal(fmt.Sprint(w.copied(config).IgnoredColumns), "[job]")
			w.equal(db.Query(stored), "3//ours //ours")

			db.Exec(fmt.Sprintf(`update c set %q = 2 where id = 1`, c.b))
			w.equal(w.mismatching(config).lists(), fmt.Sprintf(`[] [] [{"key":{"id":1},"columns":[%q]}]`, c.b))
		})
	}
}

func TestOnlyARowThatHasTheValueClearsItsMembers(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec(`create table c (id int primary key, j_a int constraint lucky check (j_a <> 13), j_b int, j_top int, j_ours int);
		insert into c select g, 1, 2, 3, 4 from generate_series(1, 4) g`)
	w.put("in.jsonl", `{"id":0}`+"\n"+`{"id":1,"j":{"a":5}}`+"\n"+`{"id":2,"j_top":6}`+"\n"+`{"id":3,"j":{"b":7}}`+"\n"+`{"id":4,"j":{"a":13}}`+"\n")
	config := pipeline("type: file, path: in.jsonl", tableOf(db, "c, write: upsert, key: [id]")) + `dlq: {max: 1}
transforms: [{type: flatten}, {type: filter, where: id > 0}, {type: drop, columns: [j_ours], ignore_missing: true}]`
	w.put("p.yaml", config)
	w.good(w.ask("", "run", "p.yaml"))
	db.Exec("alter table c drop constraint lucky")
	w.good(w.ask("", "dlq", "replay", "p", "p.yaml"))
	w.equal(db.Query("select string_agg(c::text, ' ' order by id) from c"), "(1,5,,3,4) (2,1,2,6,4) (3,,7,3,4) (4,13,,3,4)")
}
