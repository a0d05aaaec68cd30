package test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

type verifiedStream struct {
	Name       string
	SharedWith []string `json:"shared_with"`
	Match      bool
	SourceRows int64 `json:"source_rows"`
	SinkRows   int64 `json:"sink_rows"`
	Counts     struct {
		Missing, Extra, Different, Lagging, Doubled, Rejected int64
		OldVersions                                           int64 `json:"old_versions"`
	}
	Missing, Extra, Different, Doubled, Lagging json.RawMessage
	MissingTarget                               bool     `json:"missing_target"`
	MissingColumns                              []string `json:"missing_columns"`
	IgnoredColumns                              []string `json:"ignored_columns"`
	Notes                                       []string
	Truncated                                   bool
}

func (s verifiedStream) lists() string {
	return fmt.Sprintf("%s %s %s", s.Missing, s.Extra, s.Different)
}

func (w *workspace) verified(a answer) []verifiedStream {
	w.Helper()
	return resultAs[struct{ Streams []verifiedStream }](w, a).Streams
}

func (w *workspace) matching(config string) verifiedStream {
	w.Helper()
	return w.verified(w.good(w.ask(config, "verify", "-")))[0]
}

func (w *workspace) mismatching(config string) verifiedStream {
	w.Helper()
	a := w.ask(config, "verify", "-")
	w.refused(a, fault.VerifyMismatch)
	return w.verified(a)[0]
}

// copied runs the pipeline, and verifies it.
func (w *workspace) copied(config string) verifiedStream {
	w.Helper()
	w.good(w.ask(config, "run", "-"))
	return w.matching(config)
}

func (w *workspace) alterSQLite(name, statements string) {
	w.Helper()
	db, err := sql.Open("sqlite", filepath.Join(w.dir, name))
	w.must(err)
	_, err = db.ExecContext(w.Context(), statements)
	w.must(err)
	w.must(db.Close())
}

func tableOf(db *pgtest.Database, table string) string {
	return "type: postgres, url: '" + db.URL + "', table: " + table
}

func TestVerifyNamesTheKeysAndColumnsThatDiffer(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec(`create table t (id bigint primary key, a text, b int); insert into t select g, 'x' || g, g from generate_series(1, 5000) g;
		insert into t values (9007199254740993, '', null)`)
	config := pipeline(tableOf(db, "t"), tableOf(db, "c, write: append")) + "transforms: [{type: filter, where: id != 7}]"
	w.equal(w.mismatching(config).MissingTarget, true)
	w.equal(w.copied(config).SinkRows, 5000)

	db.Exec(`alter table c drop constraint c_pkey, add note text default 'ours'; delete from c where id = 3; insert into c values (7, 'x7', 7);
		insert into c select * from c where id = 9; update c set b = 21 - b where id in (10, 11); update c set a = null, b = 0 where id > 5000`)
	got := w.mismatching(config)
	w.equal(got.lists(), `[{"id":3}] [{"id":7},{"id":9}] `+
		`[{"key":{"id":10},"columns":["b"]},{"key":{"id":11},"columns":["b"]},{"key":{"id":"9007199254740993"},"columns":["a","b"]}]`)
	w.equal(fmt.Sprintf("%s %v %d %d", got.Doubled, got.IgnoredColumns, got.SourceRows, got.SinkRows), `[{"id":9}] [note] 5000 5001`)
	shown, _ := w.run(1, config, "verify", "-")
	w.contains(shown, "DIFFERENT", `{"id":3}`, "not compared: note")

	db.Exec("update c set a = a || '!'")
	got = w.mismatching(config)
	w.equal(fmt.Sprint(got.Counts.Different, got.Truncated), "4999 true")
	db.Exec("alter table c drop a")
	got = w.mismatching(config)
	w.equal(fmt.Sprint(got.MissingColumns, got.Counts.Different), "[a] 3")
}

// everyType has a column of each type, with the values that are hardest to carry.
const everyType = `
create table t (id int primary key, b bool, i bigint, f float8, r float4, n numeric, p numeric(12,3), s text, c char(6), y bytea, d date, tm time,
	ts timestamp, tz timestamptz, u uuid, j json, jb jsonb, a int[], v interval);
insert into t values
	(1, true, -9223372036854775808, 0.1, 0.1, 1.50, 1.5, '00417', 'ab', '\x00ff', '2024-02-29', '23:59:59.999999', '2024-01-01 00:00:00.000001',
		'2024-01-01 12:00:00.123456+05:30', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": 2,  "a": [1e2, "\u00e9"]}', '{"z": null}', '{1,NULL}', '1 day 2 hours'),
	(2, false, 9007199254740993, 'NaN', 'Infinity', 'NaN', 0, '', '', '', 'infinity', '24:00', '-infinity', 'infinity', null, 'null', '"text"', '{}', null),
	(3, null, 0, '-Infinity', 3.4e38, 123456789012345678901234567890.123456789012, -0.001, E'=a,"b"\n é ', null, null, '0001-01-01 BC', '00:00', '2024-01-01',
		null, null, '"417"', '417', null, '-1 mons'),
	(4, null, null, 1e300, '-0', 1e25, null, 'null', null, null, null, null, null, null, null, null, null, null, null)`

func TestVerifyHoldsForEveryTypeInEverySink(t *testing.T) {
	db := pgtest.New(t)
	db.Exec(everyType + `;
		create table texts (id text, b text, i text, f text, r text, n text, p text, s text, c text, y text, d text, tm text, ts text, tz text, u text, j text, jb text, a text, v text);
		create table unlike (id numeric, b bool, i numeric(30,2), f float8, r float8, n numeric(50,15), p float4, s jsonb, c char(9), y text, d timestamp, tm time,
			ts timestamp, tz timestamptz, u varchar(40), j jsonb, jb json, a bigint[], v interval(3))`)
	sinks := []string{tableOf(db, "same, write: overwrite"), tableOf(db, "texts, write: overwrite"), tableOf(db, "unlike, write: overwrite"),
		"type: sqlite, path: out.db", "type: sqlite, path: strict.db", "type: file, path: out.csv", "type: file, path: out.tsv.gz, header: false, formulas: escape",
		"type: file, path: out.jsonl", "type: file, path: out.json", "type: file, path: out.parquet"}
	w := newWorkspace(t)
	w.alterSQLite("strict.db", "create table t (id integer primary key) strict")
	for _, sink := range sinks {
		w.equal(w.copied(pipeline(tableOf(db, "t"), sink)).SinkRows, 4)
	}
	db.Exec(`update t set n = 1.5000, j = '{"a":[100,"é"],"b":2.0}' where id = 1`)
	for _, sink := range sinks {
		w.matching(pipeline(tableOf(db, "t"), sink))
	}
	db.Exec(`update t set b = false, i = i + 1, f = 0.10000000000000002, r = 0.10000001, n = 1.5000001, p = -1.5, s = '417', c = 'a b', y = '\x00fe', d = d + 1,
			tm = tm - interval '1 us', ts = ts - interval '1 us', tz = tz + interval '1 us', u = gen_random_uuid(), j = '{"a":["é",100],"b":2}', jb = '{}', a = '{1}', v = '26 hours' where id = 1;
		update t set f = 'Infinity', s = null, y = null, d = '-infinity' where id = 2;
		update t set n = round(n, 11), j = '417', jb = '"417"' where id = 3;
		update t set i = 0, s = null where id = 4`)
	for _, sink := range sinks {
		w.equal(sink+string(w.mismatching(pipeline(tableOf(db, "t"), sink)).Different), sink+
			`[{"key":{"id":1},"columns":["b","i","f","r","n","p","s","c","y","d","tm","ts","tz","u","j","jb","a","v"]},`+
			`{"key":{"id":2},"columns":["f","s","y","d"]},{"key":{"id":3},"columns":["n","j","jb"]},{"key":{"id":4},"columns":["i","s"]}]`)
	}
}

func TestVerifyKnowsHowATableRespellsAFilesValues(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec(`create table t (id int primary key, ok bool, u uuid, at timestamptz, day timestamp, r float4, doc jsonb, span interval, net inet, a timestamptz[], zip char(7), tier int default 6)`)
	const header = "id,ok,u,at,day,r,doc,span,net,a,zip\n"
	row := `1,yes,A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11,2024-01-01 12:00:00+02,2024-01-01,0.10000000149011612,"{""b"":1, ""a"":2}",PT90M,10.0.0.1/32,"[""2024-01-01T00:00:00Z""]",00417` + "\n"
	w.put("in.csv", header+row)
	fromCSV := pipeline("type: file, path: in.csv", tableOf(db, "t, write: upsert"))
	w.equal(fmt.Sprint(w.copied(fromCSV).IgnoredColumns), "[tier]")
	w.put("in.csv", header+strings.Replace(row, "PT90M", "PT91M", 1)+strings.NewReplacer("1,yes", "2,yes", "PT90M", "soon").Replace(row))
	w.equal(w.mismatching(fromCSV).lists(), `[{"id":2}] [] [{"key":{"id":1},"columns":["span"]}]`)

	// An upsert lets the last row of a key win, and leaves an absent cell to an earlier row or the default.
	db.Exec("truncate t")
	w.put("in.jsonl", `{"id":1,"zip":"a","doc":"4"}`+"\n"+`{"id":2,"tier":null,"doc":4}`+"\n"+`{"id":1,"ok":true}`+"\n"+`{"id":2,"zip":"c"}`+"\n")
	fromJSON := pipeline("type: file, path: in.jsonl", tableOf(db, "t, write: upsert"))
	w.copied(fromJSON)
	db.Exec("update t set zip = null, ok = true")
	w.equal(w.mismatching(fromJSON).lists(), `[] [] [{"key":{"id":1},"columns":["zip"]},{"key":{"id":2},"columns":["zip","ok"]}]`)
}

func TestVerifyListsRowsWhereThereIsNoKey(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "zip,amount\n00417,0.10\n00417,0.10\n9,\n")
	w.copied(csvToJSONL)
	w.put("out.jsonl", `{"amount":0.1,"zip":"00417"}`+"\n"+`{"zip":"9"}`+"\n"+`{"zip":"00417","amount":1e-1}`+"\n")
	w.matching(csvToJSONL)
	w.put("out.jsonl", `{"zip":"00417","amount":0.10}`+"\n"+`{"zip":9}`+"\n")
	w.equal(w.mismatching(csvToJSONL).lists(), `[{"zip":"00417","amount":"0.10"},{"zip":"9","amount":null}] [{"zip":9}] []`)

	twice := pipeline("type: file, path: in.csv", "type: sqlite, path: out.db, write: append")
	w.copied(twice)
	w.good(w.ask(twice, "run", "-"))
	w.equal(w.mismatching(twice).Counts.Doubled, 3)
}

func TestVerifyFollowsTheSinksSettings(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id,Mail,n,new\n1,a,5,x\n2,b,six,y\n3,c,7,z\n")
	w.alterSQLite("out.db", "create table t (ID integer, email text, n integer, twice as (n * 2)); insert into t values (1, 'a', 5), (3, 'c', 7)")
	into := func(more string) string {
		return pipeline("type: file, path: in.csv", "type: sqlite, path: out.db, table: t, key: [id], renames: {Mail: email}, "+more) +
			"transforms: [{type: cast, columns: {n: int}}]"
	}
	got := w.matching(into("write: upsert, on_drift: ignore"))
	w.equal(fmt.Sprint(got.IgnoredColumns, got.Counts.Rejected, got.SourceRows), "[new twice] 1 2")
	w.equal(fmt.Sprint(w.mismatching(into("write: upsert")).MissingColumns), "[new]")
	w.equal(w.mismatching(into("write: delete")).lists(), `[] [{"ID":1},{"ID":3}] []`)
	w.alterSQLite("out.db", "update t set id = id + 10")
	w.matching(into("write: delete"))
	w.refused(w.ask(pipeline("type: generator", toLog), "verify", "-"), fault.VerifyUnsupported)
	w.refused(w.ask(pipeline("type: generator", "type: file, path: '-'"), "verify", "-"), fault.VerifyUnsupported)
}

func TestVerifyPointsAtDeadLetters(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id\n12\n13\n")
	w.alterSQLite("out.db", "create table t (id integer primary key check (id <> 13))")
	config := pipeline("type: file, path: in.csv", "type: sqlite, path: out.db, table: t, write: upsert") + "dlq: {max: 1}"
	w.good(w.ask(config, "run", "-"))
	a := w.ask(config, "verify", "-")
	w.contains(w.refused(a, fault.VerifyMismatch).Suggestion, "1 dead letter")
	w.contains(a.text, `"missing":[{"id":13}]`, `"dead_letters":1`)
}

func TestVerifyComparesStreamsThatShareATargetTogether(t *testing.T) {
	w := newWorkspace(t)
	w.alterSQLite("in.db", "create table a (id integer primary key, x); create table b (id integer primary key, y); insert into a values (1, 'a'), (2, 2.5); insert into b values (1, x'00')")
	shared, apart := pipeline("type: sqlite, path: in.db, tables: ['*']", "type: file, path: all.csv"), pipeline("type: sqlite, path: in.db, tables: ['*']", "type: sqlite, path: out.db")
	w.copied(shared)
	got := w.verified(w.good(w.ask(shared, "verify", "-", "--stream", "b")))
	w.equal(fmt.Sprint(len(got), got[0].SharedWith, got[0].SourceRows), "1 [b] 3")

	w.copied(apart)
	w.alterSQLite("out.db", "drop table a")
	both := w.ask(apart, "verify", "-")
	w.equal(w.refused(both, fault.VerifyMismatch).Stream, "a")
	w.equal(w.verified(both)[1].Match, true)
	w.good(w.ask(apart, "verify", "-", "--stream", "b"))
	w.refused(w.ask(apart, "verify", "-", "--stream", "c"), fault.NotFound)
}

func TestVerifyRevealsNothingThatTheCallerMayNotRead(t *testing.T) {
	w := newWorkspace(t)
	w.alterSQLite("in.db", "create table t (id integer primary key, email text); insert into t values (1, 'ann@example.com')")
	w.alterSQLite("out.db", "create table other (id)")
	w.put("penstock.yaml", `connections:
  masked: {type: sqlite, path: in.db, access: read-write, mask: {email: redact}}
  drop: {type: sqlite, path: out.db, access: write}
  copy: {type: sqlite, path: out.db, access: read-write, streams: [t]}`)
	a, from := w.agent(), "connection: masked, table: t"
	verify := func(source, sink string) answer { return a.call("verify", arguments{"config": pipeline(source, sink)}) }
	w.refused(verify(from, "connection: drop"), fault.TrustAccess)
	w.refused(verify("type: generator", "connection: masked, table: t"), fault.TrustAccess)
	w.refused(verify(from, "connection: copy, table: other"), fault.TrustStream)
	w.refused(verify(from, "type: sqlite, path: out.db"), fault.TrustPath)
	byEmail := verify(from, "connection: copy, key: [email]")
	if w.refused(byEmail, fault.VerifyMismatch); strings.Contains(byEmail.text, "ann@") || !strings.Contains(byEmail.text, `{"email":`) {
		t.Error(byEmail.text)
	}
	w.good(w.ask(pipeline(from, "connection: copy"), "run", "-"))
	w.good(verify(from, "connection: copy"))

	const secret = "hunter2-hunter2"
	w.put("in.csv", "note\n"+strings.Repeat("x", 190)+secret+"\n")
	hidden := w.ask(csvToJSONL+"params: {s: {secret: true}}", "verify", "-", "--param", "s="+secret)
	if w.refused(hidden, fault.VerifyMismatch); strings.Contains(hidden.text, "hunt") {
		t.Error(hidden.text)
	}
}

func TestVerifyOfManyDifferencesIsSmallAndLeavesNoFile(t *testing.T) {
	w := newWorkspace(t)
	spill := t.TempDir()
	w.put("out.jsonl", "{\"id\":-1}\n")
	command := w.command("verify", "-", "--json")
	command.Stdin, command.Env = strings.NewReader(pipeline("type: generator, rows: 150000", "type: file, path: out.jsonl")), append(command.Environ(), "TMPDIR="+spill)
	text, _ := command.Output() // its status is that of a mismatch
	got := w.verified(w.parse(string(text)))[0]
	w.equal(fmt.Sprint(got.Counts.Missing, got.Counts.Extra, got.Truncated), "150000 1 true")
	left, err := os.ReadDir(spill)
	w.must(err)
	w.equal(len(left), 0)
}

func TestVerifyOfManyStreamsShowsThoseThatDifferFirst(t *testing.T) {
	w := newWorkspace(t)
	var tables strings.Builder
	for i := range 150 {
		fmt.Fprintf(&tables, "create table t%03[1]d (id integer primary key); insert into t%03[1]d values (1);", i)
	}
	w.alterSQLite("in.db", "begin;"+tables.String()+"commit")
	w.put("out.db", w.get("in.db"))
	w.alterSQLite("out.db", "delete from t149")
	a := w.ask(pipeline("type: sqlite, path: in.db, tables: ['*']", "type: sqlite, path: out.db"), "verify", "-")
	w.equal(w.refused(a, fault.VerifyMismatch).Stream, "t149")
	w.equal(fmt.Sprint(w.verified(a)[0].lists(), a.Result.Truncated), `[{"id":1}] [] []true`)
	w.contains(a.text, `"streams":150,"mismatched":1`)
}

func TestVerifyTellsBytesFromTextInABlobColumn(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec(`create table t (id int primary key, b bytea); insert into t values (1, 'hi'), (2, 'hi'), (3, 'hi')`)
	w.alterSQLite("out.db", "create table t (id integer primary key, b blob)")
	config := pipeline(tableOf(db, "t"), "type: sqlite, path: out.db, write: upsert")
	w.copied(config)
	w.alterSQLite("out.db", "update t set b = 'aGk=' where id = 1; update t set b = 'hi' where id = 2")
	w.equal(w.mismatching(config).lists(), `[] [] [{"key":{"id":1},"columns":["b"]},{"key":{"id":2},"columns":["b"]}]`)
}

func TestVerifyMissesNoRowWhoseKeyBecameAnothers(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec(`create table t (id text primary key, v int); insert into t values ('1.0', 7), ('1.00', 7), ('2', 8); create table c (id numeric primary key, v int)`)
	config := pipeline(tableOf(db, "t"), tableOf(db, "c, write: upsert"))
	w.good(w.ask(config, "run", "-"))
	w.equal(w.mismatching(config).lists(), `[{"id":"1.00"}] [] []`)
	// A key that the user has chosen may well repeat.
	w.copied(pipeline(tableOf(db, "t"), tableOf(db, "by_v, write: upsert, key: [v]")))
}
