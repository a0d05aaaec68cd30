package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

const (
	toLog       = "type: log"
	maskedValue = "ann@example.org"
)

// resultAs decodes an answer's result.
func resultAs[T any](w *workspace, a answer) T {
	w.Helper()
	var envelope struct{ Result T }
	w.must(json.Unmarshal([]byte(a.text), &envelope))
	return envelope.Result
}

func (w *workspace) lacks(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			w.Errorf("%q is in:\n%.2000s", part, text)
		}
	}
}

// shop is a database behind a connection with streams and a mask.
func (w *workspace) shop(mask string) *pgtest.Database {
	db := pgtest.New(w.T)
	db.Exec(`create table people (id int primary key, email text unique, joined timestamptz not null default now());
		insert into people values (1, '` + maskedValue + `'); create table pay (n int); create view mail as select email as m from people;
		create table orders (id bigint primary key, total numeric(8,2)); insert into orders values (1, 0.10)`)
	w.env = append(w.env, "SHOP_URL="+db.URL)
	w.put("penstock.yaml", `connections: {shop: {type: postgres, url: "${env:SHOP_URL}", access: read-write, streams: ["pe*", orders, "m*"], mask: `+mask+`, mask_key: `+strings.Repeat("k", 32)+`}}`)
	return db
}

func TestNoTransformOrErrorRevealsAMaskedValue(t *testing.T) {
	w := newWorkspace(t)
	w.shop(`{"*email*": hash}`)
	a := w.agent()
	people := pipeline("connection: shop, table: people", toLog)
	w.equal(string(w.good(a.call("preview", arguments{"config": people + `transforms: [{type: filter, where: 'email startsWith "ann"'}]`})).Result.Records), "[]")
	for _, transforms := range []string{"", "{type: set, columns: {copy: email}}", "{type: cast, columns: {email: int}}", "{type: rename, columns: {email: e}}"} {
		for _, tool := range []string{"preview", "dry_run", "doctor"} {
			w.lacks(a.call(tool, arguments{"config": people + "transforms: [" + transforms + "]"}).text, maskedValue)
		}
	}
	w.good(w.ask(pipeline("connection: shop, table: people", "type: file, path: out.csv"), "run", "-"))
	w.lacks(w.get("out.csv"), maskedValue)

	for source, code := range map[string]fault.Code{
		"table: pay": fault.TrustStream, "table: absent": fault.TrustStream, "table: mail": fault.TrustStream, "table: pg_catalog.pg_stats": fault.TrustStream,
		"query: select email from people": fault.TrustQuery, "table: people, url: 'postgres://other'": fault.TrustOverride, "table: people, mask: {}": fault.TrustOverride,
	} {
		w.refused(a.call("preview", arguments{"config": pipeline("connection: shop, "+source, toLog)}), code)
	}
}

func TestARehearsalDoesNotConfirmAGuessAtAMaskedValue(t *testing.T) {
	w := newWorkspace(t)
	w.shop("{people.email: redact}")
	a := w.agent()
	for _, write := range []string{"upsert, key: [email]", "delete, key: [email]", "append"} {
		answers := map[string]bool{}
		for _, guess := range []string{maskedValue, "bob@example.org"} {
			config := pipeline("type: generator, rows: 1, columns: {id: int}", "connection: shop, table: people, write: "+write) +
				`transforms: [{type: set, columns: {id: "7", email: '"` + guess + `"'}}]`
			answers[strings.ReplaceAll(a.call("dry_run", arguments{"config": config}).text, guess, "")] = true
		}
		if len(answers) != 1 {
			t.Errorf("%s tells the guesses apart: %v", write, answers)
		}
	}
}

func TestAMaskedColumnThatIsRenamedStopsItsStream(t *testing.T) {
	for _, mask := range []string{"{people.email: redact}", "{email: redact}", `{"*mail*": partial}`} {
		t.Run(mask, func(t *testing.T) {
			w := newWorkspace(t)
			w.shop(mask).Exec("alter table people rename email to contact")
			a, people := w.agent(), arguments{"config": pipeline("connection: shop, table: people", toLog)}
			for _, tool := range []string{"preview", "dry_run", "doctor"} {
				answer := a.call(tool, people)
				w.refused(answer, fault.TrustMask)
				w.lacks(answer.text, maskedValue)
			}
			w.contains(w.good(a.call("discover", arguments{"connection": "shop"})).text, string(fault.TrustMask))
			w.put("penstock.yaml", strings.Replace(w.get("penstock.yaml"), mask, "{contact: redact}", 1))
			w.contains(w.good(a.call("preview", people)).text, `"contact":"***"`)
		})
	}
}

func TestAFileConnectionKeepsToItsRootStreamsAndMasks(t *testing.T) {
	w := newWorkspace(t)
	rows := "id,email\n1," + maskedValue + "\n"
	w.put("in/people.csv", rows)
	w.put("in/old/people.csv", strings.Replace(rows, "email", "contact", 1))
	w.put("in/broken/people.csv", rows+"2,"+maskedValue+",3\n")
	w.put("in/peoples.csv", "salary\n1\n")
	w.put("outside.csv", "a\n1\n")
	w.must(os.Symlink("../../outside.csv", filepath.Join(w.dir, "in/old/link.csv")))
	w.must(os.Symlink("../peoples.csv", filepath.Join(w.dir, "in/old/alias.csv")))
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, streams: [people, old, broken], mask: {people.email: redact}}}")
	a := w.agent("--allow-path", ".")
	preview := func(source string) answer { return a.call("preview", arguments{"config": pipeline(source, toLog)}) }
	for _, path := range []string{"people.csv", "'pe*.csv'", "old/../people.csv"} {
		w.equal(string(w.good(preview("connection: drop, path: "+path)).Result.Records), `[{"id":1,"email":"***"}]`)
	}
	for source, code := range map[string]fault.Code{
		"connection: drop, path: ../outside.csv": fault.TrustPath, "connection: drop, path: old/link.csv": fault.TrustPath, "connection: drop, path: old": fault.TrustPath,
		"connection: drop, path: peoples.csv": fault.TrustStream, "connection: drop, path: absent.csv": fault.TrustStream, "connection: drop, path: old/alias.csv": fault.TrustStream,
		"connection: drop, path: old/people.csv": fault.TrustMask, "connection: drop, path: broken/people.csv": fault.DataMalformed,
		"connection: drop, path: people.csv, header: false": fault.TrustOverride,
		"type: file, path: in/people.csv":                   fault.TrustPath, "type: file, path: '**/people.csv'": fault.TrustPath, "type: file, path: penstock.yaml, format: csv": fault.TrustPath,
	} {
		answer := preview(source)
		w.refused(answer, code)
		w.lacks(answer.text, maskedValue, w.dir)
	}
	listed := w.good(a.call("discover", arguments{"connection": "drop"})).text
	w.contains(listed, `"name":"people"`, `"masked":["email"]`)
	w.lacks(listed, maskedValue, "peoples", "salary", "old/link")
	w.refused(a.call("dry_run", arguments{"config": pipeline("type: generator", "connection: drop, path: people.csv")}), fault.TrustAccess)
}

func TestAMaskForOneFileIsJudgedByTheWholeRoot(t *testing.T) {
	w := newWorkspace(t)
	w.put("in/a/x.csv", "id,email\n1,"+maskedValue+"\n")
	w.put("in/b/y.csv", "id,email\n2,open@x.org\n")
	w.must(os.Symlink("a/x.csv", filepath.Join(w.dir, "in/current.csv")))
	a := w.agent()
	preview := func(rule, path string) answer {
		w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {"+rule+": redact}}}")
		answer := a.call("preview", arguments{"config": pipeline("connection: drop, path: "+path, toLog)})
		w.lacks(answer.text, maskedValue)
		return answer
	}
	for _, path := range []string{"b", "b/y.csv", "'b/*.csv'"} {
		w.contains(w.good(preview("x.email", path)).text, "open@x.org")
		w.refused(preview("renamed.email", path), fault.TrustMask)
	}
	w.contains(w.good(preview("x.email", "current.csv")).text, "***")
	w.contains(w.good(preview("x.csv.email", "current.csv")).text, "***")
	w.refused(preview("current.email", "current.csv"), fault.TrustMask)
}

func TestAMaskThatNamesALinkOpensNoFile(t *testing.T) {
	w := newWorkspace(t)
	w.put("in/a/x.csv", "id,email\n1,"+maskedValue+"\n")
	w.put("in/b/newer.csv", "id,email\n3,"+maskedValue+"\n")
	w.put("away.csv", "id,email\n4,"+maskedValue+"\n")
	w.put("in/.links/other.txt", "")
	// This file makes the rule seem to be about something else.
	w.put("in/b/current.csv", "id,email\n2,other@x.org\n")
	a := w.agent()
	const root = "root: in"
	for _, c := range []struct{ link, target, place, rule string }{
		{"current.csv", "a/x.csv", root, "current.email"},
		{"current.csv", "a/x.csv", root, "'curr*.email'"},
		{"current.csv", "a/x.csv", root + ", streams: [a, b]", "current.email"},
		{"current.csv", "b/newer.csv", root, "current.email"},
		{"current", "a", root, "current.email"},
		{"a/current", "x.csv", root, "current.email"},
		{"a/current.csv", "x.csv", root, "current.csv.email"},
		{"a/current.csv", "x.csv", "path: in", "current.email"},
		{"a/current.csv", "../../away.csv", "path: in", "current.email"},
		{".links/current.csv", "../a/x.csv", root, "current.email"},
	} {
		w.must(os.Symlink(c.target, filepath.Join(w.dir, "in", c.link)))
		w.put("penstock.yaml", "connections: {drop: {type: file, "+c.place+", mask: {"+c.rule+": redact}}}")
		paths := []string{""}
		if strings.HasPrefix(c.place, root) {
			paths = []string{", path: a/x.csv", ", path: a", ", path: ."}
		}
		for _, path := range paths {
			answer := a.call("preview", arguments{"config": pipeline("connection: drop"+path, toLog)})
			w.refused(answer, fault.TrustMask)
			w.contains(answer.text, "covers a link")
			w.lacks(answer.text, maskedValue)
		}
		w.must(os.Remove(filepath.Join(w.dir, "in", c.link)))
	}
	// A link of its target's name leaves the rule as it was.
	w.must(os.Symlink("b/current.csv", filepath.Join(w.dir, "in/current.csv")))
	w.contains(w.good(a.call("preview", arguments{"config": pipeline("connection: drop, path: a", toLog)})).text, maskedValue)
}

func TestWithoutARootALinkHasItsTargetsMasks(t *testing.T) {
	w := newWorkspace(t)
	w.put("away/x.csv", "id,email\n1,"+maskedValue+"\n")
	w.put("in/x.csv", "id,email\n2,"+maskedValue+"\n")
	w.must(os.Symlink("../away/x.csv", filepath.Join(w.dir, "in/current.csv")))
	for _, path := range []string{"in", "in/current.csv"} {
		w.put("penstock.yaml", "connections: {drop: {type: file, path: "+path+", mask: {x.email: redact}}}")
		rows, _ := w.run(0, "", "run", "--from", "drop", "--to", "-")
		w.contains(rows, `{"id":1,"email":"***"}`)
		w.lacks(rows, maskedValue)
		w.run(0, "", "connections", "test", "drop")
	}
}

func TestAFollowingRunSeesANewLinkThatAMaskCovers(t *testing.T) {
	w := newWorkspace(t)
	w.put("in/b/current.csv", "id,email\n1,other@x.org\n")
	w.put("in/first.csv", "id,email\n2,open@x.org\n")
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in, mask: {current.email: redact}}}")
	w.put("p.yaml", pipeline("connection: drop, path: ., read: incremental, poll: 100ms", "type: file, path: out.jsonl"))
	run := w.start("", "run", "p.yaml", "--follow")
	written := func() string {
		text, _ := os.ReadFile(filepath.Join(w.dir, "out.jsonl"))
		return string(text)
	}
	w.until("the first files are read", func() bool { return strings.Contains(written(), "open@x.org") })
	w.put("in/.new", "id,email\n3,"+maskedValue+"\n")
	w.must(os.Symlink(".new", filepath.Join(w.dir, "in/current.csv")))
	var ended atomic.Bool
	go func() { run.exit(); ended.Store(true) }()
	w.until("the run stops or takes the row", func() bool { return ended.Load() || strings.Contains(written(), `"id":3`) })
	w.lacks(written(), maskedValue)
	w.contains(run.stderr.String(), "covers a link")
}

func TestABrokenEntryDisablesOnlyItsConnection(t *testing.T) {
	w := newWorkspace(t)
	w.put("in/a.csv", "a\n1\n")
	w.put("penstock.yaml", "connections:\n  good: {type: file, root: in}\n  bad: {type: postgres, url: 'postgres://u:hunter22@h/d', masks: {a: redact}}\n")
	a := w.agent()
	w.good(a.call("discover", arguments{"connection": "good"}))
	for _, answer := range []answer{a.call("discover", arguments{"connection": "bad"}), a.call("doctor", nil)} {
		w.refused(answer, fault.FieldUnknown)
		w.lacks(answer.text, "hunter22")
	}
	w.contains(w.good(a.call("list_connectors", nil)).text, `"broken":true`)
	w.contains(w.refused(w.ask("", "connections", "test", "bad"), fault.FieldUnknown).Suggestion, `"mask"`)
	w.contains(w.good(w.ask("", "connections", "test", "good")).text, "files on offer: 1")
}

func TestAMaskHoldsThroughCommonSlips(t *testing.T) {
	w := newWorkspace(t)
	w.put("in/twice.csv", "id,email,email\n1,a@x.org,"+maskedValue+"\n")
	w.put("in/bare.csv", "2,"+maskedValue+"\n3,b@x.org\n")
	w.put("in/moved.csv", "id,email\n1,"+maskedValue+"\n")
	const entry = "connections:\n  drop:\n    type: file\n    root: in\n"
	a := w.agent()
	preview := func(path string) answer {
		answer := a.call("preview", arguments{"config": pipeline("connection: drop, path: "+path, toLog)})
		w.lacks(answer.text, maskedValue)
		return answer
	}
	w.put("penstock.yaml", entry+"  mask: {email: redact}\n")
	w.refused(preview("moved.csv"), fault.FieldInvalid)
	w.contains(w.refused(w.ask("", "connections", "test", "drop"), fault.FieldInvalid).Suggestion, "Indent it under drop")

	w.put("penstock.yaml", entry+"    mask: {email: redact}\n    streams: [twice, bare, moved, custmers]\n")
	w.good(preview("twice.csv"))
	w.refused(preview("bare.csv"), fault.TrustMask)
	w.lacks(w.good(a.call("discover", arguments{"connection": "drop"})).text, maskedValue)
	w.put("in/moved.csv", "id,contact\n1,"+maskedValue+"\n")
	w.refused(preview("moved.csv"), fault.TrustMask)
	w.contains(w.ask("", "connections", "test", "drop").text, `\"custmers\" in its streams matches nothing`)
	w.refused(w.ask(pipeline("connection: drop, path: twice.csv", "type: sqlite, path: t.db, write: upsert"), "doctor", "-"), fault.SinkKey)
}

func TestAPipelineMayNotReadItsOwnOutput(t *testing.T) {
	w := newWorkspace(t)
	w.put("in/a.csv", "a\n1\n")
	for _, source := range []string{"in", "'in/*.csv'", "'**/*.csv'"} {
		w.equal(w.refused(w.ask(pipeline("type: file, path: "+source, "type: file, path: in/all.csv"), "run", "-"), fault.FieldInvalid).ConfigPath, "/sink/path")
	}
	w.good(w.ask(pipeline("type: file, path: 'in/*.csv'", "type: file, path: in/all.jsonl"), "run", "-"))
}
