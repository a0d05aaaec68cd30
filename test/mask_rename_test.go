package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

func TestAMaskedKeyThatALaterJSONFileRenamesStopsItsStream(t *testing.T) {
	const old, renamed = `{"id":1,"email":"` + maskedValue + `"}` + "\n", `{"id":2,"contact":"` + maskedValue + `"}` + "\n"
	for _, read := range []string{"full", "incremental"} {
		for _, later := range []string{"a.jsonl", "z.jsonl"} {
			t.Run(read+" "+later, func(t *testing.T) {
				w := newWorkspace(t)
				connect := func(mask string) {
					w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: "+mask+"}}")
				}
				connect("{email: redact}")
				config := pipeline("connection: drop, path: '*.jsonl', read: "+read, "type: file, path: out.jsonl")
				w.put("in/m.jsonl", old)
				w.good(w.ask(config, "run", "-"))
				w.put("in/"+later, renamed)
				for _, command := range [][]string{{"preview", "-"}, {"doctor", "-"}, {"pipelines", "dry-run", "-"}, {"run", "-"}} {
					answer := w.ask(config, command...)
					w.refused(answer, fault.TrustMask)
					w.lacks(answer.text+w.get("out.jsonl"), maskedValue)
					w.contains(answer.text, later[:1]+" is not read")
					w.lacks(answer.text, `\"contact\"`)
				}
				connect("{email: redact, contact: redact}")
				w.good(w.ask(config, "run", "-"))
				w.contains(w.get("out.jsonl"), `{"id":2,"contact":"***"}`)
			})
		}
	}
}

func TestAJSONFileMayLackAMaskedKeyIfItHasNoneInItsPlace(t *testing.T) {
	for _, read := range []string{"full", "incremental"} {
		t.Run(read, func(t *testing.T) {
			w := newWorkspace(t)
			w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {'*mail*': redact}}}")
			config := pipeline("connection: drop, path: '*.jsonl', read: "+read, "type: file, path: out.jsonl")
			w.put("in/1.jsonl", `{"id":1,"note":"a"}`+"\n")
			w.put("in/2.jsonl", `{"id":2,"email":"`+maskedValue+`"}`+"\n"+`{"note":"b"}`+"\n"+`{"email":null}`+"\n")
			w.good(w.ask(config, "run", "-"))
			w.put("in/3.jsonl", `{"id":3,"note":"c"}`+"\n")
			w.put("in/4.jsonl", `{"id":4,"mail":"`+maskedValue+`","new":1}`+"\n")
			w.good(w.ask(config, "run", "-"))
			w.contains(w.get("out.jsonl"), `{"id":3,"note":"c"}`, `{"id":4,"mail":"***","new":1}`)
		})
	}
}

func TestAMaskedColumnThatALaterRunsFileRenamesStopsItsStream(t *testing.T) {
	for _, extension := range []string{"csv", "parquet"} {
		for _, mask := range []string{"{user.email: redact}", "{'*.user.email': redact}", "{'*e': redact}"} {
			t.Run(extension+" "+mask, func(t *testing.T) {
				w := newWorkspace(t)
				deliver := func(name, header string) {
					w.put("rows.csv", "id,phone,"+header+"\n1,2,"+maskedValue+"\n")
					w.good(w.ask(pipeline("type: file, path: rows.csv", "type: file, path: made."+extension), "run", "-", "--store", "sqlite:maker.db"))
					w.put("in/"+name+"."+extension, w.get("made."+extension))
				}
				column := "user.email"
				if mask == "{'*e': redact}" {
					column = "name"
				}
				deliver("a", column)
				w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: "+mask+"}}")
				config := pipeline("connection: drop, path: '*', read: incremental, settle: 0s", "type: file, path: out.jsonl")
				w.good(w.ask(config, "run", "-"))
				deliver("b", "contact")
				for _, command := range [][]string{{"pipelines", "dry-run", "-"}, {"run", "-"}} {
					answer := w.ask(config, command...)
					w.refused(answer, fault.TrustMask)
					w.lacks(answer.text+w.get("out.jsonl"), maskedValue)
				}
				rules := "contact|" + column + ": redact"
				if column == "name" {
					rules += ", phone: redact"
				}
				w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {"+rules+"}}}")
				w.good(w.ask(config, "run", "-"))
				w.contains(w.get("out.jsonl"), `"contact":"***"`)
				w.matching(config)
				deliver("c", "third")
				w.refused(w.ask(config, "run", "-", "--resync"), fault.TrustMask)
			})
		}
	}
}

func TestAnotherRuleOrPathDoesNotLetARenamedColumnOut(t *testing.T) {
	w := newWorkspace(t)
	config := func(path string) string {
		return pipeline("connection: drop, path: '"+path+"', read: incremental, settle: 0s", "type: file, path: out.jsonl")
	}
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {email: redact}}}")
	w.put("in/a.csv", "id,email\n1,"+maskedValue+"\n")
	w.good(w.ask(config("*.csv"), "run", "-"))
	w.put("in/b.csv", "id,contact\n2,"+maskedValue+"\n")
	w.refused(w.ask(config("?.csv"), "run", "-"), fault.TrustMask)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {email: redact, id: redact}}}")
	w.refused(w.ask(config("*.csv"), "run", "-"), fault.TrustMask)
}

func TestAConnectionsTestWarnsOfALinkThatARunWouldRefuse(t *testing.T) {
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in}}")
	w.put("in/a.csv", "id\n1\n")
	w.must(os.Symlink("gone.csv", filepath.Join(w.dir, "in/latest.csv")))
	w.contains(w.good(w.ask("", "connections", "test", "drop")).text, "latest.csv", string(fault.SourceNotFound))
}

func TestARuleWithTwoNamesKeepsToItsTable(t *testing.T) {
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {people.email|mail: redact}}}")
	w.put("in/people/a.csv", "email\n"+maskedValue+"\n")
	w.put("in/people/b.csv", "mail\n"+maskedValue+"\n")
	w.put("in/shops.csv", "mail\nopen\n")
	w.equal(w.rowsOf("connection: drop, path: people"), `[{"email":"***"},{"mail":"***"}]`)
	w.equal(w.rowsOf("connection: drop, path: shops.csv"), `[{"mail":"open"}]`)
}

func TestAKeyThatWasTakenForAMaskedOneStaysRefusedUntilARowHasBoth(t *testing.T) {
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {email: redact}}}")
	config := pipeline("connection: drop, path: a.jsonl, read: incremental", "type: file, path: out.jsonl")
	add := func(row string) { w.put("in/a.jsonl", w.get("in/a.jsonl")+row+"\n") }
	w.put("in/a.jsonl", `{"email":"a"}`+"\n")
	w.good(w.ask(config, "run", "-"))
	add(`{"note":"b"}`)
	w.refused(w.ask(config, "run", "-"), fault.TrustMask)
	w.refused(w.ask(config, "run", "-", "--resync"), fault.TrustMask)
	add(`{"email":"c"}`)
	add(`{"note":"b"}`)
	for _, path := range []string{"a.jsonl", "./a.jsonl"} {
		w.refused(w.ask(strings.Replace(config, "a.jsonl", path, 1), "run", "-", "--resync"), fault.TrustMask)
	}
	add(`{"email":"d","note":"e"}`)
	w.good(w.ask(config, "run", "-"))
	w.equal(len(w.linesOf("out.jsonl")), 5)
}

func TestAnOperatorCanSayThatAKeyIsNoMaskedOne(t *testing.T) {
	w := newWorkspace(t)
	connect := func(terms string) {
		w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {email|mail: redact}"+terms+"}}")
	}
	config := pipeline("connection: drop, path: '*.jsonl'", "type: file, path: out.jsonl")
	w.put("in/a.jsonl", `{"email":"a","mail":"b"}`+"\n")
	w.put("in/b.jsonl", `{"mail":"c","n":1}`+"\n")
	connect("")
	w.good(w.ask(config, "run", "-"))
	w.put("in/c.jsonl", `{"plan":1}`+"\n")
	w.contains(w.refused(w.ask(config, "run", "-"), fault.TrustMask).Suggestion, "mask_unrelated")
	connect(", mask_unrelated: [plan, mail]")
	w.good(w.ask(config, "run", "-"))
	w.equal(w.get("out.jsonl"), `{"email":"***","mail":"***"}`+"\n"+`{"mail":"***","n":1}`+"\n"+`{"plan":1}`+"\n")
}

func TestAGlobAmongARulesNamesExcusesNoColumn(t *testing.T) {
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {'*email*|mail': redact}}}")
	w.put("in/a.csv", "email,work_email\na,b\n")
	w.put("in/b.csv", "email,work\na,"+maskedValue+"\n")
	w.refused(w.ask(pipeline("connection: drop, path: '*.csv'", "type: log"), "preview", "-"), fault.TrustMask)
}

func TestALaterFileThatHasBothKeysLetsARefusedOneBeRead(t *testing.T) {
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {email: redact}}}")
	config := pipeline("connection: drop, path: '*.jsonl'", "type: log")
	w.put("in/a.jsonl", `{"email":"a"}`+"\n")
	w.put("in/b.jsonl", `{"note":"b"}`+"\n")
	w.refused(w.ask(config, "run", "-"), fault.TrustMask)
	w.put("in/c.jsonl", `{"email":"c","note":"d"}`+"\n")
	// A preview reads no file ahead.
	w.equal(w.rowsOf("connection: drop, path: '*.jsonl'"), `[{"email":"***"},{"note":"b"},{"email":"***","note":"d"}]`)
}

func TestAMaskedKeyThatIsRenamedWithinAFileStopsItsStream(t *testing.T) {
	const old, renamed = `{"id":1,"email":"a"}` + "\n", `{"id":2,"mail":"` + maskedValue + `"}` + "\n"
	many := strings.Repeat(old, 30_000)
	for name, c := range map[string]struct {
		file, text, mask string
		line             int
	}{
		"next row":       {"a.jsonl", old + renamed, "email", 2},
		"a later batch":  {"a.jsonl", many + renamed, "email", 30_001},
		"the older name": {"a.jsonl", renamed + many, "email", 1},
		"an array":       {"a.json", "[" + old + "," + renamed + "]", "email", 2},
		"one of a glob":  {"a.jsonl", `{"id":1,"email":"a","work_email":"b"}` + "\n" + strings.Replace(renamed, "{", `{"email":"a",`, 1), "'*email'", 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {"+c.mask+": redact}}}")
			w.put("in/"+c.file, c.text)
			answer := w.ask(pipeline("connection: drop, path: "+c.file, toLines), "run", "-")
			w.equal(w.refused(answer, fault.TrustMask).Line, c.line)
			w.lacks(answer.text, maskedValue, `\"mail\"`)
		})
	}
}

func TestKindsOfRowMayTakeTurnsUnderAMask(t *testing.T) {
	const signup = `{"email":"` + maskedValue + `"}` + "\n"
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {email: redact}}}")
	w.put("in/a.jsonl", signup+strings.Repeat(`{"page":"/home"}`+"\n", 40_000)+signup)
	// Two sinks share one read.
	config := "name: p\nsource: {connection: drop, path: a.jsonl}\nsinks: [{id: a, type: file, path: out.jsonl}, {id: b, type: file, path: out.csv}]"
	w.good(w.ask(config, "run", "-"))
	w.equal(len(w.linesOf("out.jsonl")), 40_002)
	w.lacks(w.get("out.jsonl")+w.get("out.csv"), maskedValue)

	// A key that has been shown needs no more proof.
	w.put("in/a.jsonl", signup+`{"page":"/last"}`+"\n")
	w.good(w.ask(config, "run", "-"))
	w.equal(w.get("out.jsonl"), `{"email":"***"}`+"\n"+`{"page":"/last"}`+"\n")
}

func TestAnEditOfTheRulesLetsNoRefusedKeyOut(t *testing.T) {
	w := newWorkspace(t)
	connect := func(mask string) {
		w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {"+mask+": redact}}}")
	}
	config := pipeline("connection: drop, path: '*.jsonl', read: incremental", toLines)
	connect("email")
	// Enough for a checkpoint, whose position knows the keys of all the files.
	w.put("in/a.jsonl", strings.Repeat(`{"id":1,"email":"a"}`+"\n", 120_000))
	w.put("in/b.jsonl", `{"id":2,"mail":"`+maskedValue+`"}`+"\n")
	w.put("in/c.jsonl", `{"id":3,"contact":"`+maskedValue+`"}`+"\n")
	w.contains(w.refused(w.ask(config, "run", "-"), fault.TrustMask).Message, "b is not read")
	connect("email|mail")
	w.contains(w.refused(w.ask(config, "run", "-"), fault.TrustMask).Message, "c is not read")
	connect("email|mail|contact")
	w.good(w.ask(config, "run", "-"))
	w.lacks(w.get("out.jsonl"), maskedValue)
	w.equal(len(w.linesOf("out.jsonl")), 120_002)
}

func TestAMaskedKeyThatAnAPIOrATapRenamesStopsItsStream(t *testing.T) {
	const old, renamed = `{"id":1,"email":"a"}`, `{"id":2,"mail":"` + maskedValue + `"}`
	w := newWorkspace(t)
	api := w.webAPI(func(http.ResponseWriter, *http.Request) string { return "[" + renamed + "," + old + "]" })
	w.put("penstock.yaml", "connections:\n  api: {type: rest, url: '"+api.URL+"', mask: {email: redact}}\n  tap: {type: singer, command: [sh, tap.sh], mask: {email: redact}}")
	tapDeclares := func(before, after string) {
		w.put("tap.sh", `[ "$3" != --discover ] || exit 2
echo '{"type":"SCHEMA","stream":"a","schema":{"properties":{`+before+`}},"key_properties":[]}'
echo '{"type":"RECORD","stream":"a","record":`+old+`}'
echo '{"type":"STATE","value":{}}'
echo '{"type":"SCHEMA","stream":"a","schema":{"properties":{`+after+`}},"key_properties":[]}'
echo '{"type":"RECORD","stream":"a","record":`+renamed+`}'`)
	}
	tapDeclares(`"id":{},"email":{}`, `"id":{},"mail":{}`)
	for _, source := range []string{"connection: api, path: people", "connection: tap"} {
		answer := w.ask(pipeline(source, toLog), "preview", "-")
		w.refused(answer, fault.TrustMask)
		w.lacks(answer.text, maskedValue)
	}
	// A schema that has both says that they are two columns.
	tapDeclares(`"id":{},"email":{}`, `"id":{},"email":{},"mail":{}`)
	w.contains(w.rowsOf("connection: tap"), `"email":"***"`, maskedValue)
}

func TestAMaskedKeyIsRememberedWhenItsFileIsGone(t *testing.T) {
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {'*email': redact}}}")
	config := pipeline("connection: drop, path: d", toLines)
	w.put("in/d/a.jsonl", `{"email":"a","work_email":"b"}`+"\n")
	w.good(w.ask(config, "run", "-"))
	w.must(os.Remove(filepath.Join(w.dir, "in/d/a.jsonl")))
	w.put("in/d/b.jsonl", `{"email":"a","work":"`+maskedValue+`"}`+"\n")
	for _, command := range []string{"preview", "run"} {
		w.refused(w.ask(config, command, "-"), fault.TrustMask)
	}
}

func TestTheRowsThatARunAddsMayLackAMaskedKey(t *testing.T) {
	for _, rule := range []string{"email", "d.email"} {
		t.Run(rule, func(t *testing.T) {
			w := newWorkspace(t)
			connect := func(terms string) {
				w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {"+rule+": redact}"+terms+"}}")
			}
			config := pipeline("connection: drop, path: d, read: incremental", toLines)
			add := func(row string) answer {
				w.put("in/d/a.jsonl", w.get("in/d/a.jsonl")+row+"\n")
				return w.ask(config, "run", "-")
			}
			connect("")
			w.put("in/d/a.jsonl", "")
			w.good(add(`{"id":1,"email":"a"}`))
			w.good(add(`{"id":2}`))
			w.refused(add(`{"id":3,"plan":1}`), fault.TrustMask)
			connect(", mask_unrelated: [plan]")
			w.put("in/d/b.jsonl", `{"id":4}`+"\n")
			w.good(w.ask(config, "run", "-"))
			w.equal(w.get("out.jsonl"), `{"id":1,"email":"***"}`+"\n"+`{"id":2}`+"\n"+`{"id":3,"plan":1}`+"\n"+`{"id":4}`+"\n")
		})
	}
}

func TestAnAPIsFirstPageMayLackAMaskedKeyThatIsDeclared(t *testing.T) {
	w := newWorkspace(t)
	api := w.webAPI(func(http.ResponseWriter, *http.Request) string { return `[{"id":1}]` })
	connect := func(terms string) {
		w.put("penstock.yaml", "connections: {api: {type: rest, url: '"+api.URL+"', mask: {email: redact}"+terms+"}}")
	}
	config := pipeline("connection: api, path: people", toLines)
	connect("")
	w.contains(w.refused(w.ask(config, "run", "-"), fault.TrustMask).Suggestion, "under columns")
	connect(", columns: {id: int, email: string}")
	w.good(w.ask(config, "run", "-"))
	w.equal(w.get("out.jsonl"), `{"id":1}`+"\n")
}
