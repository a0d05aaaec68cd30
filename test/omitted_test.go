package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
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
		"{type: flatten}, {type: mask, columns: [o_a]}",
		"{type: flatten}, {type: keys_case, case: camel}, {type: filter, where: oA > 0}",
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

// appendAndRun adds rows to in.jsonl, one for each run.
func (w *workspace) appendAndRun(config string, rows ...string) {
	w.Helper()
	for i := range rows {
		w.put("in.jsonl", strings.Join(rows[:i+1], "\n")+"\n")
		w.good(w.ask(config, "run", "-"))
	}
}

func TestALaterReadRefusesAMemberThatNoRowHasHad(t *testing.T) {
	const row = `{"id":1,"u":{"email":"a@example.com"}}`
	for name, earlier := range map[string]string{"after no row": "", "after a row": row + "\n"} {
		for _, transforms := range []string{
			"{type: mask, columns: [u_emial]}",
			"{type: filter, where: idd > 0}",
			"{type: rename, columns: {u_email: mail}}, {type: mask, columns: [u_email]}",
		} {
			t.Run(name+" "+transforms, func(t *testing.T) {
				w := newWorkspace(t)
				config := pipeline(sparseSource, "type: file, path: out.jsonl") + "transforms: [{type: flatten}"
				w.put("in.jsonl", earlier)
				w.good(w.ask(config+"]", "run", "-"))
				written := w.get("out.jsonl")
				w.put("in.jsonl", earlier+row+"\n")
				w.refused(w.ask(config+", "+transforms+"]", "pipelines", "dry-run", "-"), fault.ColumnUnknown)
				w.refused(w.ask(config+", "+transforms+"]", "run", "-"), fault.ColumnUnknown)
				w.equal(w.get("out.jsonl"), written)
			})
		}
	}
}

func TestAnEditThatGivesAMemberAnotherNameStopsItsMask(t *testing.T) {
	const row, mask = `{"u":{"email":"a@example.com"}}`, ", {type: mask, columns: [u_email]}]"
	for _, edited := range []string{"{type: flatten, separator: .}", "{type: rename, columns: {u: v}}, {type: flatten}"} {
		t.Run(edited, func(t *testing.T) {
			w := newWorkspace(t)
			config := pipeline(sparseSource, "type: file, path: out.jsonl") + "transforms: ["
			w.appendAndRun(config+"{type: flatten}"+mask, row)
			w.put("in.jsonl", row+"\n"+row+"\n")
			w.refused(w.ask(config+edited+mask, "run", "-"), fault.ColumnUnknown)
			w.equal(w.get("out.jsonl"), `{"u_email":"***"}`+"\n")
		})
	}
}

func TestMembersMaySwapTheirNamesWhileOneIsAway(t *testing.T) {
	w := newWorkspace(t)
	w.appendAndRun(pipeline(sparseSource, "type: file, path: out.jsonl")+"transforms: [{type: flatten}, {type: rename, columns: {u_a: u_b, u_b: u_a}}, {type: mask, columns: [u_b]}]",
		`{"u":{"a":"x","b":"y"}}`, `{"u":{"b":"z"}}`)
	w.equal(w.get("out.jsonl"), `{"u_b":"***","u_a":"y"}`+"\n"+`{"u_a":"z"}`+"\n")
}

func TestATruncateSaysNothingOfAMember(t *testing.T) {
	w, db := newWorkspace(t), pgtest.New(t)
	db.Exec("create table t (id int primary key, u jsonb); alter table t replica identity full")
	const table = "type: sqlite, path: out.db, table: t"
	config := pipeline(tableOf(db, "t")+", read: cdc", table) + "transforms: [{type: flatten}, {type: mask, columns: [u_email]}]"
	for _, change := range []string{"select", "truncate t", `insert into t values (1, '{"email":"a"}')`} {
		db.Exec(change)
		w.good(w.ask(config, "run", "-"))
	}
	w.contains(w.rowsOf(table), `"u_email":"***"`)
}

func TestATransformThatIsAddedLaterMayNameAMemberOfEarlierRows(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline(sparseSource, "type: file, path: out.jsonl") + "transforms: [{type: flatten}"
	const first = `{"u":{"email":"a"}}`
	w.appendAndRun(config+"]", first)
	w.put("in.jsonl", first+"\n"+`{"u":{"n":2}}`+"\n")
	config += ", {type: filter, where: 1 < 2}, {type: mask, columns: [u_email]}]"
	for _, command := range [][]string{{"pipelines", "dry-run", "-"}, {"run", "-"}} {
		w.equal(strings.Contains(w.good(w.ask(config, command...)).text, "no column"), false)
	}
	w.equal(w.get("out.jsonl"), `{"u_email":"a"}`+"\n"+`{"u_n":2}`+"\n")
}

func TestAMemberThatTheStoreCannotVouchForIsAWarning(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline(sparseSource, "type: sqlite, path: out.db, table: t") + "transforms: [{type: flatten}, {type: mask, columns: [u_email]}]"
	const first = `{"u":{"email":"a"}}`
	w.appendAndRun(config, first)
	w.put("in.jsonl", first+"\n"+`{"u":{"n":2}}`+"\n")
	later := w.good(w.ask(config, "run", "-", "--store", "sqlite:another.db"))
	w.equal(strings.Contains(later.text, "no column"), true)
	w.equal(w.rowsOf("type: sqlite, path: out.db, table: t"), `[{"u_email":"***","u_n":null},{"u_email":null,"u_n":2}]`)
}

func TestNamesOfDifferentRunsDoNotMerge(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline(sparseSource, "type: file, path: out.jsonl") + "transforms: ["
	const first, toSnake = `{"userId":"a"}`, "{type: keys_case, case: snake}]"
	w.appendAndRun(config+toSnake, first)
	w.put("in.jsonl", first+"\n"+`{"user_id":"b"}`+"\n")
	w.refused(w.ask(config+toSnake, "run", "-"), fault.ColumnConflict)
	w.good(w.ask(config+"{type: drop, columns: [userId]}, "+toSnake, "run", "-"))
	w.equal(w.get("out.jsonl"), `{"user_id":"a"}`+"\n"+`{"user_id":"b"}`+"\n")
}

func TestALoneRowWithoutAnyKeyReachesATable(t *testing.T) {
	w := newWorkspace(t)
	const table = "type: sqlite, path: out.db, table: t"
	w.appendAndRun(pipeline(sparseSource, table), `{"id":1}`, `{}`)
	w.equal(w.rowsOf(table), `[{"id":1},{"id":null}]`)
}

func TestAFileOfBlankLinesMayGetItsHeaderLater(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline("type: file, path: in.csv, read: incremental, settle: 0s", "type: file, path: out.jsonl")
	for _, text := range []string{"\n", "\n\n", "\n\nid,k\n1,a\n", "\n\nid,k\n1,a\n\n", "\n\nid,k\n1,a\n\n2,b\n"} {
		w.put("in.csv", text)
		w.good(w.ask(config, "run", "-"))
	}
	w.equal(w.get("out.jsonl"), `{"id":1,"k":"a"}`+"\n"+`{"id":2,"k":"b"}`+"\n")
}

func TestADryRunOnlyWarnsOfAKeyThatMayComeAfterWhatItHasLookedAt(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.jsonl", strings.Repeat(`{"text":"`+strings.Repeat("x", 1<<10)+`"}`+"\n", 36<<10)+`{"late":1}`+"\n")
	config := pipeline("type: file, path: in.jsonl", "type: file, path: out.csv") + "transforms: [{type: cast, columns: {late: string}}]"
	for _, command := range [][]string{{"preview", "-"}, {"pipelines", "dry-run", "-"}} {
		w.contains(w.good(w.ask(config, command...)).text, string(fault.ColumnUnknown))
	}
	w.good(w.ask(config, "run", "-"))
}

func TestADeclaredKeyThatOnlyABadRowHasIsNoUnknownColumn(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.jsonl", `{"id":1}`+"\n"+`{"id":2,"n":"x"}`+"\n")
	w.good(w.ask(pipeline("type: file, path: in.jsonl, columns: {n: int}", "type: file, path: out.jsonl")+"dlq: {}", "run", "-"))
	w.equal(w.get("out.jsonl"), `{"id":1}`+"\n")
	w.equal(len(w.letters()), 1)
}

func TestAKeyIsRememberedFromRowsThatHadNothingToFlatten(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline(sparseSource, "type: file, path: out.jsonl") + "transforms: [{type: flatten}, {type: mask, columns: [email]}]"
	const first = `{"id":1,"email":"a"}`
	w.appendAndRun(config, first)
	w.put("in.jsonl", first+"\n"+`{"id":2,"u":{"a":1}}`+"\n")
	w.lacks(w.good(w.ask(config, "run", "-")).text, "no column")
	w.equal(w.get("out.jsonl"), `{"id":1,"email":"***"}`+"\n"+`{"id":2,"u_a":1}`+"\n")
}
