package test

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
)

const (
	upsertedTable = "type: sqlite, path: out.db, table: t"
	upsertByID    = upsertedTable + ", write: upsert, key: [id]"
)

// growingSource makes a source to which add gives one more row, in a page, message or file of its own.
type growingSource func(t *testing.T, w *workspace) (source string, add func(row string))

var growingSources = map[string]growingSource{
	"files": func(_ *testing.T, w *workspace) (string, func(string)) {
		count := 0
		return "type: file, path: in, read: incremental", func(row string) {
			count++
			w.put(fmt.Sprintf("in/%d.jsonl", count), row+"\n")
		}
	},
	"rest": func(_ *testing.T, w *workspace) (string, func(string)) {
		api := w.webAPI(func(_ http.ResponseWriter, r *http.Request) string {
			since, _ := strconv.Atoi(r.URL.Query().Get("since"))
			page, _ := strconv.Atoi(r.URL.Query().Get("page"))
			row, _ := os.ReadFile(fmt.Sprintf("%s/pages/%d", w.dir, since+page))
			return "[" + string(row) + "]"
		})
		count := 0
		return "type: rest, url: '" + api.URL + "', pagination: {type: page, param: page}, read: incremental, cursor: v, cursor_param: since", func(row string) {
			count++
			w.put(fmt.Sprint("pages/", count), row)
		}
	},
	"kafka": func(t *testing.T, _ *workspace) (string, func(string)) {
		k := kafkatest.New(t)
		topic := k.Topic(1)
		return topicOf(k, topic) + ", read: incremental", func(row string) { k.Send(topic, kafkatest.Values(0, row)...) }
	},
}

func TestAnUpsertKeepsAColumnThatIsOnlyNamedLikeAMember(t *testing.T) {
	for kind, grow := range growingSources {
		for _, c := range []struct{ cell, transforms, stored string }{
			{`"user_id":7`, "{type: flatten}", "user_id"},
			{`"userId":7`, "{type: keys_case, case: snake}, {type: flatten}", "user_id"},
			{`"user_meta":{"n":7}`, "{type: flatten}", "user_meta_n"},
			{`"user_id":7`, "{type: flatten}, {type: keys_case, case: camel}", "userId"},
			{`"userId":7`, "{type: flatten}, {type: keys_case, case: snake}", "user_id"},
			{`"User_ID":7`, "{type: flatten}", "User_ID"},
			{`"user_meta":{"n":7}`, "{type: flatten, columns: [user]}, {type: flatten}", "user_meta_n"},
			{`"user_meta":{"n":7}`, "{type: flatten, columns: [user_meta]}, {type: flatten}", "user_meta_n"},
			{`"own":7`, "{type: flatten}, {type: set, columns: {own: user_age}, when: user_age > 5}", "own"},
			{`"own":4`, "{type: flatten}, {type: set, columns: {sum: own + user_age}, when: own > 0}", "sum"},
			{`"n":7`, "{type: flatten}, {type: set, columns: {user_n: n}, when: v == 1}", "user_n"},
		} {
			for _, apart := range []bool{true, false} {
				// The transforms do not depend on the source.
				if (kind != "rest" || !apart) && (c.cell != `"user_id":7` || c.transforms != "{type: flatten}") {
					continue
				}
				t.Run(fmt.Sprint(kind, c, apart), func(t *testing.T) {
					w := newWorkspace(t)
					source, add := grow(t, w)
					config := pipeline(source, upsertByID) + "transforms: [" + c.transforms + "]"
					if add(`{"id":1,"v":1,"user":{"name":"a","age":3},` + c.cell + `}`); apart {
						w.good(w.ask(config, "run", "-"))
					}
					add(`{"id":1,"v":2,"user":{"name":"b"}}`)
					w.good(w.ask(config, "run", "-"))
					stored := w.rowsOf(upsertedTable)
					w.contains(stored, `"`+c.stored+`":7`, `ame":"b"`, `ge":null`)
				})
			}
		}
	}
}

func TestAnUpsertKeepsALookalikeThatALaterCSVFileLacks(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline("type: file, path: in, read: incremental, settle: 0s", upsertByID)
	w.put("in/1.csv", "id,user_name,user_id\n1,a,7\n")
	w.good(w.ask(config, "run", "-"))
	w.put("in/2.csv", "id,user\n"+`1,"{""age"":3}"`+"\n")
	w.good(w.ask(strings.Replace(config, "key: [id]", "key: [id], on_drift: evolve", 1)+"transforms: [{type: json_parse, columns: [user]}, {type: flatten}]", "run", "-"))
	w.equal(w.rowsOf(upsertedTable), `[{"id":1,"user_name":"a","user_id":7,"user_age":3}]`)
}

func TestAMemberTakesAnEarlierColumnsNameOnlyAfterAResync(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline("type: file, path: in, read: incremental", upsertByID) + "transforms: [{type: flatten}]"
	w.put("in/1.jsonl", `{"id":1,"user_id":7}`+"\n")
	w.good(w.ask(config, "run", "-"))
	w.put("in/2.jsonl", `{"id":1,"user":{"id":8}}`+"\n")
	w.refused(w.ask(config, "run", "-"), fault.ColumnConflict)
	w.must(os.Remove(w.dir + "/in/1.jsonl"))
	w.good(w.ask(config, "run", "-", "--resync"))
	w.put("in/3.jsonl", `{"id":2,"user":{"id":9}}`+"\n")
	w.good(w.ask(config, "run", "-"))
	w.equal(w.rowsOf(upsertedTable), `[{"id":1,"user_id":8},{"id":2,"user_id":9}]`)
}

func TestAnUpsertKeepsWhatWasLookedUpForAKeyThatARowLacks(t *testing.T) {
	const join = "{type: join, source: {type: file, path: names.csv}, on: {c_id: id}, mode: left, prefix: u_"
	for _, kind := range []string{"files", "rest"} {
		grow := growingSources[kind]
		for _, c := range []struct{ first, later, transforms, want string }{
			{`"c_id":7`, `"x":1`, join + "}", "Ann"},
			{`"c_id":7`, `"x":1`, join + ", when: v > 0}", "Ann"},
			{`"c_id":7,"o":{"n":1}`, `"o":{"n":2}`, "{type: flatten}, " + join + ", when: o_n > 0}", "Ann"},
			{`"c_id":7`, `"c_id":null`, join + "}", "none"},
			{`"c_id":7`, `"u":{"x":1}`, "{type: flatten}, " + join + "}", "Ann"},
			{`"c":{"id":7}`, `"x":1`, "{type: flatten}, " + join + "}", "Ann"},
			{`"c":{"id":7}`, `"c":{}`, "{type: flatten}, " + join + "}", "none"},
		} {
			t.Run(fmt.Sprint(kind, c), func(t *testing.T) {
				w := newWorkspace(t)
				source, add := grow(t, w)
				w.put("names.csv", "id,name\n7,Ann\n")
				config := pipeline(source, upsertByID+", on_drift: evolve") + "transforms: [" + c.transforms + "]"
				for i, cell := range []string{c.first, c.later} {
					add(fmt.Sprintf(`{"id":1,"v":%d,%s}`, i+1, cell))
					w.good(w.ask(config, "run", "-"))
				}
				w.equal(w.values(inSQLite("out.db", "select coalesce(u_name, 'none') from t")), c.want)
				w.matching(config)
			})
		}
	}
}

func TestAnUpsertKeepsAColumnThatTheSinkRenamesToLookLikeAMember(t *testing.T) {
	w := newWorkspace(t)
	w.appendAndRun(pipeline(sparseSource, upsertByID+", renames: {uid: user_id}")+"transforms: [{type: flatten}]",
		`{"id":1,"uid":7,"user":{"name":"a"}}`, `{"id":1,"user":{"name":"b"}}`)
	w.equal(w.rowsOf(upsertedTable), `[{"id":1,"user_id":7,"user_name":"b"}]`)
}

func TestAReplayClearsTheMembersThatAreGoneAndNoOthers(t *testing.T) {
	const first = `{"id":1,"v":1,"user_id":7,"user":{"name":"a","age":3}}`
	const flatten, check = "{type: flatten}", "{type: check, that: v != 2}"
	for _, c := range []struct{ read, transforms, refused, later, want string }{
		{"incremental", flatten + ", " + check, `"user":{"name":"b","age":4},"x":1`, `"user":{"name":"c"}`, "7,c,none"},
		{"incremental", flatten + ", " + check, `"user":{"name":"b"}`, `"x":1`, "7,b,none"},
		{"full", check + ", " + flatten, `"user":{"name":"b"}`, "", "7,b,none"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorkspace(t)
			source, add := growingSources["rest"](t, w)
			if c.read == "full" {
				source, _, _ = strings.Cut(source, ", read:")
			}
			config := pipeline(source, upsertByID) + "dlq: {}\ntransforms: [" + c.transforms + "]"
			add(first)
			if add(`{"id":1,"v":2,` + c.refused + "}"); c.later != "" {
				add(`{"id":1,"v":3,` + c.later + "}")
			}
			w.good(w.ask(config, "run", "-"))
			w.good(w.ask(strings.Replace(strings.Replace(config, "v != 2", "v > 0", 1), "key: [id]", "key: [id], on_drift: evolve", 1), "dlq", "replay", "p", "-"))
			w.equal(len(w.letters()), 0)
			w.equal(w.values(inSQLite("out.db", "select user_id, user_name, coalesce(user_age, 'none') from t")), c.want)
		})
	}
}

func TestAnUpsertClearsWhatWasSetOfAMemberThatIsGone(t *testing.T) {
	for set, column := range map[string]string{
		"{user_age: 0}, when: user_age < 0":                "user_age",
		"{user_age: 0}, when: v == 1":                      "user_age",
		"{user_adult: true}, when: user_age > 2":           "user_adult",
		"{adult: true}, when: user_age > 2":                "adult",
		"{years: '$env?.user_age', n: '$env?.n'}":          "years",
		"{adult: true}, when: '($env?.user_age ?? 0) > 2'": "adult",
		"{years: user_age}":                                "years",
	} {
		t.Run(set, func(t *testing.T) {
			w := newWorkspace(t)
			w.appendAndRun(pipeline(sparseSource, upsertByID)+"transforms: [{type: flatten}, {type: set, columns: "+set+"}, {type: keys_case, case: snake}]",
				`{"id":1,"v":1,"user":{"name":"a","age":3}}`, `{"id":1,"v":2,"user":{"name":"b"}}`)
			w.contains(w.rowsOf(upsertedTable), `"`+column+`":null`)
		})
	}
}

func TestAColumnDoesNotTakeAnEarlierMembersName(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline(sparseSource, upsertByID) + "transforms: [{type: flatten}]"
	const first = `{"id":1,"user":{"id":5}}`
	w.appendAndRun(config, first)
	w.put("in.jsonl", first+"\n"+`{"id":2,"user_id":6}`+"\n")
	w.refused(w.ask(config, "run", "-"), fault.ColumnConflict)
	w.good(w.ask(strings.Replace(config, "[{type: flatten}", "[{type: drop, columns: [user_id]}, {type: flatten}", 1), "run", "-"))
	w.equal(w.rowsOf(upsertedTable), `[{"id":1,"user_id":5},{"id":2,"user_id":null}]`)
}

func TestAnUpsertKeepsALookalikeThatOnlyAReplayHasBrought(t *testing.T) {
	w := newWorkspace(t)
	config := func(columns string) string {
		return pipeline(sparseSource+columns, upsertByID+", on_drift: evolve") + "dlq: {}\ntransforms: [{type: flatten}]"
	}
	const rows = `{"id":1,"z":1,"user":{"n":1}}` + "\n" + `{"id":2,"z":1.5,"user_id":5,"user":{"n":1}}`
	w.appendAndRun(config(", columns: {z: int}"), rows)
	w.good(w.ask(config(""), "dlq", "replay", "p", "-"))
	w.put("in.jsonl", rows+"\n"+`{"id":2,"user":{"n":2}}`+"\n")
	w.good(w.ask(config(""), "run", "-"))
	w.equal(w.values(inSQLite("out.db", "select user_n, user_id from t where id = 2")), "2,5")
}

func TestALaterCSVFileMaySpellAColumnThatIsRenamedDifferently(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline("type: file, path: in, read: incremental, settle: 0s", upsertByID) + "transforms: [{type: keys_case, case: snake}, {type: json_parse, columns: [u]}, {type: flatten}]"
	for i, text := range []string{"id,Name,uId,u\n1,a,7,", "id,name,u\n1,b,"} {
		w.put(fmt.Sprintf("in/%d.csv", i), text+`"{""n"":1}"`+"\n")
		w.good(w.ask(config, "run", "-"))
	}
	w.equal(w.rowsOf(upsertedTable), `[{"id":1,"name":"b","u_id":7,"u_n":1}]`)
}
