package test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

type rehearsal struct {
	Effects []connector.Effect
	Streams []struct {
		Name, Guarantee, Reason string
		Sampled                 int64
		Whole                   bool
	}
	Skipped []struct {
		Part string
		Code fault.Code
	}
}

func (w *workspace) effect(a answer, action connector.Action) connector.Effect {
	w.Helper()
	effects := resultAs[rehearsal](w, a).Effects
	i := slices.IndexFunc(effects, func(effect connector.Effect) bool { return effect.Action == action })
	if i < 0 {
		w.Fatalf("no %s in %s", action, a.text)
	}
	return effects[i]
}

// closedAddress is a loopback port that was ours a moment ago.
func (w *workspace) closedAddress() string {
	listener, err := (&net.ListenConfig{}).Listen(w.Context(), "tcp", "127.0.0.1:0")
	w.must(err)
	w.must(listener.Close())
	return listener.Addr().String()
}

func TestADryRunTellsWhatWouldHappenToATable(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec("create table t (id int, n smallint); insert into t select generate_series(1, 3)")
	w.put("in.csv", "id,n,extra\n1,70000,x\n2,5,y\n3,80000,z\n")
	into := func(more string) string {
		return pipeline("type: file, path: in.csv", "type: postgres, url: '"+db.URL+"', table: t"+more)
	}
	evolving := w.good(w.ask(into(", write: overwrite"), "pipelines", "dry-run", "-"))
	widened := w.effect(evolving, connector.WidenColumn)
	w.equal(widened.Column+" "+widened.OldType, "n smallint")
	w.contains(strings.Join(widened.DDL, ";"), "ALTER TABLE", widened.NewType)
	w.equal(w.effect(evolving, connector.AddColumn).Column, "extra")
	w.equal(*w.effect(evolving, connector.RemoveRows).Rows, 3)
	w.contains(evolving.text, `"guarantee":"exactly_once"`, `"reason":"The rows`)

	ignoring := w.ask(into(", write: append, on_drift: ignore"), "run", "-", "--dry-run")
	if refused := w.effect(ignoring, connector.RejectRows); ignoring.OK || *refused.Rows != 2 || !slices.Equal(refused.Values, []string{"70000", "80000"}) {
		t.Errorf("got %s", ignoring.text)
	}
	unsaid := w.ask(into(""), "pipelines", "dry-run", "-")
	w.refused(unsaid, fault.SinkNotEmpty)
	w.contains(string(unsaid.Result.Records), "70000")
	w.contains(w.refused(w.ask("", "run", "--from", "in.csv", "--to", db.URL, "--table", "t", "--dry-run"), fault.SinkNotEmpty).Suggestion, "--write")
	w.equal(*w.effect(w.good(w.ask("", "run", "--from", "in.csv", "--to", db.URL, "--table", "t", "--write", "overwrite", "--dry-run")), connector.RemoveRows).Rows, 3)
	w.equal(db.Query("select count(*), count(n) from t"), "3|0")
}

func TestADryRunEstimatesFromItsSample(t *testing.T) {
	w := newWorkspace(t)
	w.put("out.jsonl", "{\"a\":1}\n")
	config := pipeline("type: generator, rows: 1000000000", "type: file, path: out.jsonl, write: overwrite")
	halved := w.good(w.ask(config+"transforms: [{type: filter, where: id % 2 == 0}]", "pipelines", "dry-run", "-"))
	if written := w.effect(halved, connector.WriteRows); *written.Rows != 500_000_000 || !written.Estimated {
		t.Errorf("got %s", halved.text)
	}
	w.equal(resultAs[rehearsal](w, halved).Streams[0].Sampled, 10_000)
	// Whether a later row passes is not known, so this is no error.
	late := w.good(w.ask(config+"transforms: [{type: filter, where: id > 50000}]", "pipelines", "dry-run", "-"))
	w.equal(late.Result.Findings[0].Code, fault.SinkEmpty)
	w.refused(w.ask(strings.Replace(config, "1000000000", "0", 1), "pipelines", "dry-run", "-"), fault.SinkEmpty)
}

func TestADryRunListsWhatItCouldNotReach(t *testing.T) {
	w := newWorkspace(t)
	a, down := w.agent(), "type: postgres, table: t, url: 'postgres://u:pass-word@"+w.closedAddress()+"/d'"
	for config, want := range map[string]string{
		csvToJSONL: "[{source trust.path_refused} {sink trust.path_refused}] 0",
		pipeline("type: generator", "type: file, path: out.jsonl"): "[{sink trust.path_refused}] 10",
		pipeline("type: generator", down):                          "[{sink sink.unreachable}] 10",
		pipeline(down, toLog):                                      "[{source source.unreachable}] 0",
	} {
		got := resultAs[rehearsal](w, w.good(a.call("dry_run", arguments{"config": config})))
		w.equal(fmt.Sprint(got.Skipped, got.Streams[0].Sampled), want)
		w.equal(len(got.Effects), 0)
	}
	w.refused(a.call("dry_run", arguments{"config": csvToJSONL + "transfroms: []"}), fault.FieldUnknown)
}

func TestDoctorReportsBothEndsWithTheSQLThatMendsThem(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	role := "r" + strings.ToLower(fmt.Sprintf("%x", sha256.Sum256([]byte(db.URL))))[:12]
	db.Exec("create table a (id int); create table b (id int); create role " + role + " login password 'pass-word'")
	_, place, _ := strings.Cut(db.URL, "@")
	end := "type: postgres, url: 'postgres://" + role + ":pass-word@" + place + "', table: "
	config := pipeline(end+"a", end+"b, write: append, on_drift: fail")
	sick := w.ask(config, "doctor", "-")
	w.refused(sick, fault.SourceDenied)
	for _, check := range resultAs[struct {
		Checks []struct{ Status, Suggestion string }
	}](w, sick).Checks {
		if _, grant, found := strings.Cut(check.Suggestion, "GRANT "); found && check.Status == "fail" {
			statement, _, _ := strings.Cut(grant, ";")
			db.Exec("GRANT " + statement)
		}
	}
	w.good(w.ask(config, "doctor", "-"))
	w.good(w.ask(config, "run", "-"))

	w.put(".penstock/store.db", strings.Repeat("not a database", 100))
	w.refused(w.ask("", "doctor"), fault.StoreFailed)
}

func TestDoctorFindsAColumnThatWasRenamed(t *testing.T) {
	w := newWorkspace(t)
	db := pgtest.New(t)
	db.Exec("create table a (id int, amount int); insert into a select i, i from generate_series(1, 5000) i; create table b (like a)")
	end := "type: postgres, url: '" + db.URL + "', table: "
	strict := pipeline(end+"a", end+"b, write: append, on_drift: fail")
	filtered := pipeline(end+"a", "type: file, path: out.jsonl") + "transforms: [{type: filter, where: amount > 0}]\n"
	w.good(w.ask(strict, "doctor", "-"))
	w.good(w.ask(filtered, "doctor", "-"))
	db.Exec("alter table a rename amount to total")
	w.refused(w.ask(strict, "doctor", "-"), fault.SinkDrift)
	w.contains(w.good(w.ask(filtered, "doctor", "-")).text, `"status":"warn"`, string(fault.ColumnUnknown), `no column \"amount\"`)
	w.equal(db.Query("select count(*) from b"), "0")
}

// fingerprint covers the name, time and content of everything in the workspace.
func (w *workspace) fingerprint() string {
	var all strings.Builder
	w.must(filepath.WalkDir(w.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			fmt.Fprintln(&all, path)
			return err
		}
		info, err := entry.Info()
		w.must(err)
		content, err := os.ReadFile(path)
		fmt.Fprintf(&all, "%s %v %x\n", path, info.ModTime(), sha256.Sum256(content))
		return err
	}))
	return all.String()
}

func TestNoReadOperationChangesAnything(t *testing.T) {
	w := newWorkspace(t)
	db := w.shop("{email: hash}")
	db.Exec("create table counted (id serial primary key, total numeric(3,0)); create sequence s")
	w.put("in.csv", "id,total,extra\n5,123456789.125,x\n")
	postgres := "type: postgres, url: '${env:SHOP_URL}', "
	sources := []string{"type: file, path: in.csv", "connection: shop, table: orders", "type: sqlite, path: copy.db, table: t",
		postgres + `query: "select nextval('s') id"`, postgres + "query: 'with d as (delete from orders returning *) select * from d'"}
	sinks := []string{"type: file, path: new/out.parquet", "type: file, path: in.csv, write: append", "type: sqlite, path: new/new.db",
		"type: sqlite, path: copy.db, table: t, write: upsert, key: [id]", postgres + "table: other.fresh", postgres + "table: counted, write: overwrite",
		"connection: shop, table: orders, write: upsert"}
	// Rows' xmin shows an update that changed no value, and the catalogs' any DDL.
	const state = `select md5(string_agg(x, ',' order by x)) from (select c.xmin::text || relname from pg_class c union all select xmin::text from pg_attribute
		union all select nspname::text from pg_namespace union all select o.xmin::text || o::text from orders o union all select c::text from counted c
		union all select s::text from pg_sequences s) all_of(x)`
	w.good(w.ask("", "run", "--from", "in.csv", "--to", "copy.db", "--table", "t"))

	askAll := func(run string) {
		files, tables := w.fingerprint(), db.Query(state)
		a := w.librarian()
		for tool, err := range a.Tools(t.Context(), nil) {
			w.must(err)
			calls := map[string][]arguments{
				"list_templates": {nil}, "get_template": {{"id": "p"}}, "list_template_rows": {{"id": "p"}}, "run_template": {{"id": "p", "dry_run": true}},
				"list_connectors": {nil}, "list_runs": {nil}, "get_run": {{"run_id": run}}, "get_connector_schema": {{"kind": "sink", "name": "file"}},
				"scaffold_config": {{"source": "shop", "sink": "sqlite"}}, "list_dead_letters": {{"pipeline": "p"}},
			}[tool.Name]
			// Without a server, inspect reaches nothing.
			if (!tool.Annotations.ReadOnlyHint && !strings.HasPrefix(tool.Name, "run_")) || tool.Name == "inspect" {
				continue
			}
			for i := 0; i < 2*len(sinks) && (len(calls) == 0 || calls[0]["config"] != nil); i++ {
				if calls = append(calls, arguments{"config": pipeline(sources[i%len(sources)], sinks[i%len(sinks)])}); tool.Name == "run_pipeline" {
					calls[i]["dry_run"] = true
				}
			}
			if tool.Name == "verify" {
				calls = append(calls, arguments{"config": pipeline(sources[0], sinks[3])})
			}
			if !slices.ContainsFunc(calls, func(with arguments) bool { return a.call(tool.Name, with).OK }) && run != "" {
				t.Errorf("no call of %s worked", tool.Name)
			}
			for _, with := range calls {
				a.call(tool.Name, with)
			}
		}
		w.must(a.Close())
		w.equal(w.fingerprint(), files)
		w.equal(db.Query(state), tables)
	}
	askAll("")
	w.good(w.ask(pipeline(sources[1], sinks[4]), "templates", "register", "-", "--launch", "--template-store", "sqlite:templates.db"))
	askAll(w.good(w.ask(csvToJSONL, "run", "-")).Result.RunID)
}

func TestAPipeWithoutAWriterHoldsUpNeitherDoctorNorASignal(t *testing.T) {
	w := newWorkspace(t)
	w.must(syscall.Mkfifo(filepath.Join(w.dir, "in.csv"), 0o600))
	w.put("p.yaml", pipeline("type: file, path: in.csv", "type: file, path: out.jsonl"))
	w.contains(w.good(w.ask("", "doctor", "p.yaml")).text, "a pipe can be read only once")
	waiting := w.start("", "run", "p.yaml")
	w.until("the run has begun", func() bool { return strings.Contains(w.ask("", "runs", "list").text, `"state":"running"`) })
	w.must(waiting.Process.Signal(os.Interrupt))
	w.equal(waiting.exit() != 0, true)
	w.contains(w.good(w.ask("", "runs", "list")).text, `"state":"cancelled"`)
}
