package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

type deadLetter struct {
	ID, Code, Message, Stage, Text string
	Line                           int
	Row                            json.RawMessage
	NotReplayed                    string `json:"not_replayed"`
}

func (w *workspace) lettersIn(a answer) []deadLetter {
	w.Helper()
	var envelope struct {
		Result struct {
			Letters []deadLetter `json:"dead_letters"`
		}
	}
	w.must(json.Unmarshal([]byte(w.good(a).text), &envelope))
	return envelope.Result.Letters
}

func (w *workspace) letters() []deadLetter {
	w.Helper()
	return w.lettersIn(w.ask("", "dlq", "list", "p"))
}

func (w *workspace) rowsOf(end string) string {
	w.Helper()
	return string(w.good(w.ask(pipeline(end, "type: log"), "preview", "-")).Result.Records)
}

func TestLettersOfEachStageAreKeptOnceAndReplayedWhereTheyFailed(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec("create table t (id bigint primary key, n numeric constraint unlucky check (n <> 26))")
	w.put("in.csv", "id,n\n1,1\n2,x\n3,-4\n9007199254740993,13\n5,5.5\n6,6.5\n6,7\n")
	config := func(kind, check string) string {
		return pipeline("type: file, path: in.csv, columns: {id: int, n: "+kind+"}", "type: postgres, url: '"+db.URL+"', table: t, write: upsert, key: [id]") +
			"transforms: [{type: set, columns: {n: n * 2}}, {type: check, that: " + check + "}]\ndlq: {max: 5}\n"
	}
	describe := func() (all []string) {
		for _, l := range w.letters() {
			all = append(all, fmt.Sprint(l.Stage, " ", l.Line, " ", string(l.Row), l.Text))
		}
		return all
	}
	w.refused(w.ask(strings.Replace(config("int", "n > 0"), "max: 5", "max: 4", 1), "run", "-"), fault.DLQFull)
	w.equal([]any{db.Query("select count(*) from t"), len(w.letters())}, "[0 0]")
	for range 2 {
		w.contains(w.good(w.ask(config("int", "n > 0"), "run", "-")).text, `"read":7,"written":2,"filtered":0,"dead_lettered":5`)
		w.equal(len(w.letters()), 5)
		w.contains(fmt.Sprint(describe()), "source 3 2,x", `transform 4 {"id":3,"n":-8}`, `sink 5 {"id":"9007199254740993","n":26}`)
	}
	w.contains(w.good(w.ask(config("int", "n > 0"), "dlq", "replay", "p", "-")).text, "refused again, with sink.row_rejected", `"code":"dlq.refused_again"`)
	db.Exec("alter table t drop constraint unlucky")
	w.contains(w.good(w.ask(config("decimal", "n != 0"), "dlq", "replay", "p", "-")).text, `"read":5,"written":3,"filtered":0,"dead_lettered":2`, "refused again, with data.")
	w.equal(db.Query("select string_agg(id || ':' || n::float, ' ' order by id) from t"), "1:2 3:-8 5:11 6:14 9007199254740993:26")
	left := w.letters()
	w.equal(len(left), 2)
	w.contains(left[1].NotReplayed, "may be newer")

	w.refused(w.ask("", "dlq", "discard", "p"), fault.InvalidArgument)
	w.refused(w.ask("", "dlq", "discard", "other", "--ids", left[0].ID), fault.NotFound)
	w.good(w.ask("", "dlq", "discard", "p", "--ids", left[0].ID))
	w.equal(w.letters()[0].ID, left[1].ID)
}

func TestARunWithoutDLQSupersedesALetterEvenFromAnotherFile(t *testing.T) {
	w := newWorkspace(t)
	const table = "type: sqlite, path: out.db, table: t"
	config := func(file string) string {
		return pipeline("type: file, path: "+file, table+", write: upsert, key: [key]")
	}
	const renamed = "transforms: [{type: rename, columns: {id: key}}"
	w.put("monday.csv", "id,n\n1,-1\n2,-2\n3,3\n")
	w.put("tuesday.csv", "id,n\n1,10\n")
	w.good(w.ask(config("monday.csv")+renamed+", {type: check, that: n > 0}]\ndlq: {}", "run", "-"))
	w.good(w.ask(config("tuesday.csv")+renamed+"]", "run", "-"))
	w.contains(w.good(w.ask(config("monday.csv")+renamed+"]", "dlq", "replay", "p", "-")).text, `"read":1,"written":1`)
	w.equal(w.rowsOf("type: sqlite, path: out.db, query: select * from t order by 1"), `[{"key":1,"n":10},{"key":2,"n":-2},{"key":3,"n":3}]`)
}

func TestAnOverwriteReplacesItsLettersAndAReplayAddsToIt(t *testing.T) {
	w := newWorkspace(t)
	const checked = "transforms: [{type: check, that: n > 0}]\ndlq: {sink: {type: file, path: dead.jsonl}}"
	for _, rows := range []string{"n\n1\n-1\n-2\n", "n\n2\n-2\n"} {
		w.put("in.csv", rows)
		w.good(w.ask(csvToJSONL+checked, "run", "-"))
	}
	w.contains(w.good(w.ask(csvToJSONL+checked, "pipelines", "dry-run", "-")).text, "would become dead letters")
	w.equal(strings.Count(w.get("dead.jsonl"), "\n"), 2)
	for range 2 {
		w.good(w.ask(csvToJSONL, "dlq", "replay", "p", "-"))
		w.equal(w.get("out.jsonl"), "{\"n\":2}\n{\"n\":-2}\n")
	}
}

func TestALetterShowsNoSecretAndNothingThatAMaskWouldHide(t *testing.T) {
	w := newWorkspace(t)
	w.env = []string{"TOKEN=tok-4b1d9e77"}
	w.put("in.csv", "id,mail\n1,ada@example.com\n2,bob@example.com,extra\n")
	config := func(first string) string {
		return csvToJSONL + "transforms: [{type: set, columns: {token: '\"${env:TOKEN}\"'}}, " + first + "{type: rename, columns: {mail: email}}, {type: mask, columns: [email], method: partial}]\n" +
			"dlq: {sink: {type: file, path: dead.jsonl}}\n"
	}
	shown := w.good(w.ask(config("{type: cast, columns: {mail: int}}, "), "run", "-")).text + w.ask("", "dlq", "list", "p").text + w.get("dead.jsonl")
	w.contains(shown, `"row":{"id":1,"mail":"***","token":"***"}`, `"record":{"id":1,"mail":"***","token":"***"}`, `"text":"***"`)
	files, err := filepath.Glob(filepath.Join(w.dir, ".penstock", "store.db*"))
	w.must(err)
	for _, file := range files {
		text, _ := os.ReadFile(file) // one is a folder
		shown += string(text)
	}
	for _, hidden := range []string{"tok-4b1d9e77", "ada@", "bob@"} {
		if strings.Contains(shown, hidden) {
			t.Errorf("%s was shown or stored", hidden)
		}
	}
	early := strings.Replace(config(""), "transforms: [", "transforms: [{type: mask, columns: [id]}, ", 1)
	w.contains(w.good(w.ask(early, "dlq", "replay", "p", "-")).text, "would skip a mask")
	w.good(w.ask(config(""), "dlq", "replay", "p", "-"))
	w.equal(w.get("out.jsonl"), `{"id":1,"email":"***.com","token":"tok-4b1d9e77"}`+"\n")
}

func TestAReadOnlyAgentSeesOnlyRowsThatItCouldReadItself(t *testing.T) {
	w := newWorkspace(t)
	w.put("drop/in.csv", "id,mail\n-1,ada@example.com\n")
	w.put("penstock.yaml", "connections: {drop: {type: file, root: drop}}")
	const checked = "transforms: [{type: check, that: id > 0}]\ndlq: {}"
	through := pipeline("connection: drop, path: in.csv", "type: log")
	w.good(w.ask(pipeline("type: file, path: drop/in.csv", "type: log")+checked, "run", "-"))
	w.good(w.ask(through+checked, "run", "-"))
	a := w.agent()
	seen := func() string {
		letters := w.lettersIn(a.call("list_dead_letters", arguments{"pipeline": "p"}))
		return string(letters[0].Row) + "|" + string(letters[1].Row)
	}
	w.equal(seen(), `|{"id":-1,"mail":"ada@example.com"}`)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: drop, mask: {mail: redact}}}")
	w.equal([]any{seen(), len(w.letters()[1].Row)}, "[| 0]")
	w.contains(w.good(w.ask(through, "dlq", "replay", "p", "-")).text, `"written":0`, "masks have changed")
	w.refused(a.call("validate_config", arguments{"config": through + "dlq: {sink: {type: file, path: dead.jsonl}}"}), fault.TrustPath)
}

func TestManyLargeLettersArePaged(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "n,text\n"+strings.Repeat("-1,"+strings.Repeat("\x01é", 9000)+"\n", 25))
	w.good(w.ask(pipeline("type: file, path: in.csv", "type: log")+"transforms: [{type: check, that: n > 0}]\ndlq: {}", "run", "-"))
	a, ids := w.agent("--allow-mutations"), map[string]bool{}
	for cursor, more := "", true; more; more = cursor != "" {
		page := a.call("list_dead_letters", arguments{"pipeline": "p", "cursor": cursor})
		w.contains(page.text, `"counts":{"transform.check_failed":25}`, `"truncated":true`)
		for _, l := range w.lettersIn(page) {
			ids[l.ID] = true
		}
		cursor = page.Result.Cursor
	}
	w.equal(len(ids), 25)
}

func TestAReplayGoesThroughARunThatFollowsInAnotherProcess(t *testing.T) {
	w := newWorkspace(t)
	source, sink := pgtest.New(t), pgtest.New(t)
	const table = "create table t (id int primary key, n int, big text);"
	source.Exec(table + "alter table t alter big set storage external; insert into t values (1, 1, repeat('a', 9000)), (2, 2, repeat('b', 9000))")
	sink.Exec(table + "alter table t add constraint unlucky check (n <> 13)")
	config := pipeline("type: postgres, url: '"+source.URL+"', table: t, read: cdc", "type: postgres, url: '"+sink.URL+"', table: t") + "dlq: {}"
	const rows = "select string_agg(concat_ws(':', id, n, md5(big)), ' ' order by id) from t"
	follow := w.start(config, "run", "-", "--follow")
	w.until("the snapshot is there", func() bool { return sink.Query(rows) == source.Query(rows) })
	for i, change := range []string{
		"insert into t values (3, 13, repeat('c', 9000))", "update t set n = 3 where id = 3", // the letter has the only copy of big
		"update t set n = 13, id = 4 where id = 1", "update t set n = 4 where id = 4", // and this one the only word that 1 is gone
		"update t set n = 13 where id = 2", "update t set n = 5 where id = 2", "insert into t values (9, 9, 'last')",
	} {
		// Changes that share a batch are collapsed, and the sink would never see the 13.
		source.Exec(change + fmt.Sprintf("; insert into t values (%d, 0, '')", 100+i))
		w.until("the change is there", func() bool { return sink.Query(fmt.Sprint("select count(*) from t where id = ", 100+i)) == "1" })
	}
	w.must(follow.Process.Kill())
	follow.exit()

	follow = w.start(config, "run", "-", "--follow")
	source.Exec("delete from t where id = 9")
	w.until("the run follows again", func() bool { return sink.Query("select count(*) from t where id = 9") == "0" })
	w.equal(len(w.letters()), 2)
	w.contains(w.good(w.ask(config, "dlq", "replay", "p", "-")).text, `"read":2,"written":2`, "the run that is under way")
	w.equal([]any{sink.Query(rows), len(w.letters())}, []any{source.Query(rows), 0})
	w.must(follow.Process.Kill())
	follow.exit()
}

func TestALetterWhoseKeyCameAgainInAnotherSpellingIsReplayedOnlyByID(t *testing.T) {
	db := pgtest.New(t)
	const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	for _, c := range []struct{ name, column, first, later, transforms string }{
		{"cast", "int", "01", "1", "transforms: [{type: check, that: n != 13}, {type: cast, columns: {id: int}}]\n"},
		{"uuid", "uuid", strings.ToUpper(uuid), uuid, ""},
		{"zone", "timestamptz", "2020-01-01T00:00:00Z", "2020-01-01T01:00:00+01:00", ""},
		{"scale", "numeric", "1.50", "15e-1", ""},
		{"nocase", "", "Ann@x", "ann@x", "transforms: [{type: check, that: n != 13}]\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkspace(t)
			end := "type: postgres, url: '" + db.URL + "'"
			if c.column == "" {
				end = "type: sqlite, path: out.db"
				w.alterSQLite("out.db", "create table nocase (id text collate nocase primary key, n int)")
			} else {
				db.Exec(`create table "` + c.name + `" (id ` + c.column + " primary key, n int constraint unlucky check (n <> 13))")
			}
			config := pipeline("type: file, path: in.jsonl, read: incremental", end+", table: "+c.name+", write: upsert, key: [id]") + c.transforms + "dlq: {}"
			lines := ""
			for i, id := range []string{c.first, c.later} {
				lines += fmt.Sprintf("{\"id\":%q,\"n\":%d}\n", id, 13+i)
				w.put("in.jsonl", lines)
				w.good(w.ask(config, "run", "-"))
			}
			w.contains(w.letters()[0].NotReplayed, "another spelling")
			if config = strings.Replace(config, "!= 13", "!= 0", 1); c.column != "" {
				db.Exec(`alter table "` + c.name + `" drop constraint unlucky`)
			}
			stored := end + `, query: 'select n from "` + c.name + `"'`
			w.contains(w.good(w.ask(config, "dlq", "replay", "p", "-")).text, `"written":0`, "another spelling")
			w.equal(w.rowsOf(stored), `[{"n":14}]`)
			w.good(w.ask(config, "dlq", "replay", "p", "-", "--ids", w.letters()[0].ID))
			w.equal(w.rowsOf(stored), `[{"n":13}]`)
		})
	}
}

func TestALetterKeepsWhatALaterRowLeavesOut(t *testing.T) {
	const (
		first   = `{"id":1,"n":13,"email":"a@x"}` + "\n"
		later   = `{"id":1,"n":14}` + "\n"
		unlucky = "{type: check, id: c, that: n != 13}"
		whole   = `[{"n":14,"email":"a@x"}]`
	)
	for _, c := range []struct {
		name, transforms string
		runs             []string
		letters          int
		want             string
	}{
		{"in one run", unlucky, []string{first + later}, 1, whole},
		{"in the next run", unlucky, []string{first, later}, 1, whole},
		{"refused by the sink", "", []string{first, later}, 1, whole},
		{"refused too", unlucky, []string{first + `{"id":1,"n":13}` + "\n" + later}, 1, whole},
		{"refused earlier", "{type: check, id: b, that: n != 14}, " + unlucky, []string{first, later}, 2, whole},
		{"filtered", unlucky + ", {type: filter, where: n != 14 || id > 1}", []string{first, later}, 1, `[{"n":13,"email":"a@x"}]`},
		{"but not a null", unlucky, []string{first, `{"id":1,"n":14,"email":null}` + "\n"}, 0, `[{"n":14,"email":null}]`},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkspace(t)
			w.alterSQLite("out.db", "create table t (id int primary key, n int, email text)")
			if c.transforms == "" {
				w.alterSQLite("out.db", "create trigger unlucky before insert on t when new.n = 13 begin select raise(abort, 'unlucky'); end")
			}
			config := pipeline("type: file, path: in.jsonl, read: incremental", "type: sqlite, path: out.db, table: t, write: upsert, key: [id]") +
				"transforms: [" + c.transforms + "]\ndlq: {}"
			for i := range c.runs {
				w.put("in.jsonl", strings.Join(c.runs[:i+1], ""))
				w.good(w.ask(config, "run", "-"))
			}
			letters := w.letters()
			w.equal(len(letters), c.letters)
			config = strings.NewReplacer("!= 13}", "!= 0}", "!= 14}", "!= 1}").Replace(config)
			if len(letters) > 1 {
				w.contains(w.good(w.ask(config, "dlq", "replay", "p", "-", "--ids", letters[1].ID)).text, "it follows "+letters[0].ID)
			}
			w.good(w.ask(config, "dlq", "replay", "p", "-"))
			w.equal([]any{w.rowsOf("type: sqlite, path: out.db, query: 'select n, email from t'"), len(w.letters())}, []any{c.want, 0})
		})
	}
}

func TestALetterWithMembersThatALaterObjectLacksStays(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.jsonl", `{"id":1,"n":13,"home":{"city":"Oslo"}}
{"id":1,"n":14,"home":{"zip":"N1"}}
{"id":2,"n":13,"home":{"city":"Rome"}}
{"id":2,"n":14,"home":{"city":"Bern"}}
`)
	config := pipeline("type: file, path: in.jsonl", "type: sqlite, path: out.db, table: t, write: upsert, key: [id]") +
		"transforms: [{type: check, that: n != 13}, {type: flatten}]\ndlq: {}"
	w.good(w.ask(config, "run", "-"))
	w.contains(w.good(w.ask(strings.Replace(config, "13", "0", 1), "dlq", "replay", "p", "-")).text, `"read":1,"written":0`, "could not be merged")
	w.contains(string(w.letters()[0].Row), "Oslo")
}

func TestALetterOfAStreamThatStartsLikeItsSourceIsReplayedIntoIt(t *testing.T) {
	w, from, to := newWorkspace(t), pgtest.New(t), pgtest.New(t)
	from.Exec(`create table "shop/x" (id int primary key); create table x (id int primary key); insert into "shop/x" values (1), (2)`)
	to.Exec(`create table "shop/x" (id int primary key constraint small check (id < 2)); create table x (id int primary key)`)
	config := "name: p\nsources: [{id: shop, type: postgres, url: '" + from.URL + "', tables: ['*']}]\nsink: {type: postgres, url: '" + to.URL + "', write: upsert}\ndlq: {}\n"
	w.good(w.ask(config, "run", "-"))
	to.Exec(`alter table "shop/x" drop constraint small`)
	w.good(w.ask(config, "dlq", "replay", "p", "-"))
	w.equal(to.Query(`select (select count(*) from "shop/x"), (select count(*) from x)`), "2|0")
}
