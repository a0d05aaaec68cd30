package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

func TestCopyingThroughConnections(t *testing.T) {
	w := newWorkspace(t)
	w.put("incoming/people.csv", "id,email\n1,a@example.org\n")
	w.put("penstock.yaml", `connections:
  drop: {type: file, root: incoming, mask: {email: redact}}
  shop: {type: sqlite, path: shop.db, access: read-write}
  people: {type: sqlite, path: shop.db, table: people}
`)
	w.run(0, "", "run", "--from", "drop:people.csv", "--to", "shop")
	for _, from := range []string{"shop --table people", "people"} {
		stdout, _ := w.run(0, "", strings.Fields("run --to - --from "+from)...)
		w.equal(stdout, `{"id":1,"email":"***"}`+"\n")
	}
	for line, code := range map[string]fault.Code{
		"--from shop --table people --to drop:out.csv": fault.TrustAccess,
		"--from drop:../penstock.yaml --to -":          fault.TrustPath,
		"--from shop:other.db --table t --to -":        fault.TrustOverride,
		"--from shop --to -":                           fault.InvalidArgument,
	} {
		w.refused(w.ask("", strings.Fields("run "+line)...), code)
	}
	w.contains(w.refused(w.ask("", "run", "--from", "drop", "--to", "-"), fault.InvalidArgument).Suggestion, "--from NAME:PATH")
	w.equal(w.files(), "incoming penstock.yaml shop.db")
}

func TestACopyIsExplainedInItsOwnFlags(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "a\n1\n")
	for flags, problem := range map[string]string{
		"--to o.csv --table t": "--table names a table", "--to o.db --query x": "--query needs a database", "--to o.csv --to-table t": "--to-table",
		"--to o.csv --key a": "--key", "--to o.db --to-format csv": "--to-format",
	} {
		w.contains(w.refused(w.ask("", strings.Fields("run --from in.csv "+flags)...), fault.InvalidArgument).Message, problem)
	}
	w.contains(w.refused(w.ask("", "run", "--from", "in.csv", "--to", "out"), fault.FieldInvalid).Suggestion, "add --to-format")
	w.put("out/kept", "")
	w.run(0, "", "run", "--from", "in.csv", "--to", "out")
	w.equal(w.get("out/in.jsonl"), `{"a":1}`+"\n")
}

func TestAMessyFolderGoesIntoOneTableByFollowingTheSuggestions(t *testing.T) {
	w := newWorkspace(t)
	w.put("in/jan.csv", "Id,Name,Zip\n1,Zoë,00417\n2,Bo,00418\n")
	w.put("in/feb.csv", "\"ID\";zip;NAME\n3;00419;Cy\n4;00420\n5;00421;Di\n")
	run := func(settings string) answer {
		return w.ask(pipeline("type: file, path: in"+settings, "type: sqlite, path: all.db, table: t"), "run", "-")
	}
	w.contains(w.refused(run(""), fault.DataMalformed).Suggestion, "pad_rows", "dlq")
	w.contains(w.refused(run(", pad_rows: true"), fault.ColumnConflict).Suggestion, "lower_names")
	w.good(run(", pad_rows: true, lower_names: true"))
	w.equal(w.values(inSQLite("all.db", "select id || zip || coalesce(name, '?') from t order by id")), "100417Zoë 200418Bo 300419Cy 400420? 500421Di")
	w.put("in/mar.csv", "id,name,zip\n6,Ed,00422\n7,Flo,00423,more\n8,Gus,00424\n")
	w.refused(run(", pad_rows: true, lower_names: true"), fault.DataMalformed)
}

func TestAShortRowThatWasADeadLetterIsPaddedOnReplay(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id,v\n1,a\n2\n3,c\n")
	config := func(settings string) string {
		return pipeline("type: file, path: in.csv, read: incremental"+settings, "type: sqlite, path: all.db, table: t") + "dlq: {}\n"
	}
	shown := w.good(w.ask(config(""), "preview", "-"))
	w.equal([]any{string(shown.Result.Records), len(shown.Result.Findings)}, []any{`[{"id":1,"v":"a"},{"id":3,"v":"c"}]`, 1})
	w.good(w.ask(config(""), "run", "-"))
	w.equal(w.good(w.ask(config(", pad_rows: true"), "dlq", "replay", "p", "-")).Summary.Written, 1)
	w.equal(w.values(inSQLite("all.db", "select id || coalesce(v, '?') from t order by id")), "1a 2? 3c")
}
