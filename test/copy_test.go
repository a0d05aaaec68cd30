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
