package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

const sparseSource = "type: file, path: in.jsonl, read: incremental"

func TestRowsThatLackAKeyFareAloneAsAmongTheOthers(t *testing.T) {
	rows := []string{`{"id":1,"N":5,"o":{"a":1},"day":"2026-01-02"}`, `{"id":2}`, `{}`, `{"id":4,"N":6}`}
	for _, transforms := range []string{
		"{type: check, that: N == nil || N > 0}",
		"{type: filter, where: N > 0}",
		"{type: set, columns: {d: N * 2}}",
		"{type: set, columns: {d: 1}, when: N > 5}",
		"{type: select, columns: [N, day]}",
		"{type: drop, columns: [N]}, {type: rename, columns: {o: p}}",
		"{type: keys_case, case: snake}, {type: cast, columns: {n: string}}",
		"{type: mask, columns: [N]}",
		"{type: flatten, columns: [o]}",
		"{type: set, columns: {late: 'day > date(\"2026-01-01\")'}}",
	} {
		t.Run(transforms, func(t *testing.T) {
			w := newWorkspace(t)
			config := func(read, out string) string {
				return pipeline("type: file, path: in.jsonl, columns: {day: date}, read: "+read, "type: file, path: "+out) + "transforms: [" + transforms + "]\n"
			}
			for i := range rows {
				w.put("in.jsonl", strings.Join(rows[:i+1], "\n")+"\n")
				w.good(w.ask(config("incremental", "by-row.jsonl"), "run", "-"))
			}
			w.good(w.ask(config("full", "at-once.jsonl"), "run", "-"))
			w.equal(w.get("by-row.jsonl"), w.get("at-once.jsonl"))
		})
	}
}

func TestALaterReadStillRefusesAColumnThatNoRowHasHad(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline(sparseSource, "type: file, path: out.jsonl")
	w.put("in.jsonl", `{"total":1}`+"\n")
	w.good(w.ask(config, "run", "-"))
	w.put("in.jsonl", `{"total":1}`+"\n"+`{"m":1}`+"\n")
	for _, transforms := range []string{"{type: filter, where: totl > 0}", "{type: select, columns: [m]}, {type: filter, where: total > 0}"} {
		w.refused(w.ask(config+"transforms: ["+transforms+"]", "run", "-"), fault.ColumnUnknown)
	}
	w.equal(w.get("out.jsonl"), `{"total":1}`+"\n")
}

func TestALaterReadBringsBackNoColumnThatThePipelineDoesNotName(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline(sparseSource, "type: sqlite, path: out.db, table: t") + "transforms: [{type: set, columns: {d: n * 2}}]\n"
	first := `{"id":1,"n":1,"old":"x"}` + "\n"
	w.put("in.jsonl", first)
	w.good(w.ask(config, "run", "-"))
	w.alterSQLite("out.db", "alter table t drop column old")
	w.put("in.jsonl", first+`{"id":2}`+"\n")
	w.good(w.ask(config, "run", "-"))
	w.equal(w.rowsOf("type: sqlite, path: out.db, table: t"), `[{"id":1,"n":1,"d":2},{"id":2,"n":null,"d":null}]`)
}

func TestALoneRowWithoutTheKeyBecomesALetter(t *testing.T) {
	for _, key := range []string{", key: [id]", ""} {
		t.Run("upsert"+key, func(t *testing.T) {
			w := newWorkspace(t)
			w.alterSQLite("out.db", "create table t (id bigint not null primary key, n bigint)")
			config := pipeline(sparseSource, "type: sqlite, path: out.db, table: t, write: upsert"+key) + "dlq: {}\n"
			first := `{"id":1,"n":1}` + "\n"
			w.put("in.jsonl", first)
			w.good(w.ask(config, "run", "-"))
			w.put("in.jsonl", first+`{"n":2}`+"\n")
			w.good(w.ask(config, "run", "-"))
			w.equal(len(w.letters()), 1)
		})
	}
}
