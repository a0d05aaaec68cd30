package test

import (
	"os"
	"path/filepath"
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
			w.put("in/2.jsonl", `{"id":2,"email":"`+maskedValue+`"}`+"\n"+`{"note":"b"}`+"\n")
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
	w.refused(w.ask(config, "run", "-"), fault.TrustMask)
	add(`{"email":"d","note":"e"}`)
	w.good(w.ask(config, "run", "-"))
	w.equal(len(w.linesOf("out.jsonl")), 4)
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
