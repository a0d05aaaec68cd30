//go:build unix

package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

// running waits until another process's run has read rows.
func (w *workspace) running() (id string) {
	w.until("a run has read rows", func() bool {
		runs := w.good(w.ask("", "runs", "list", "--state", "running")).Result.Runs
		if len(runs) > 0 && runs[0].Summary.Read > 0 {
			id = runs[0].RunID
		}
		return id != ""
	})
	return id
}

func TestEveryWayToStopLeavesTheOldRows(t *testing.T) {
	for name, stop := range map[string]func(w *workspace, p *process, id string){
		"Ctrl-C":  func(w *workspace, p *process, _ string) { w.must(p.Process.Signal(os.Interrupt)) },
		"SIGTERM": func(w *workspace, p *process, _ string) { w.must(p.Process.Signal(syscall.SIGTERM)) },
		"another process": func(w *workspace, _ *process, id string) {
			w.equal(w.good(w.ask("", "runs", "cancel", id)).Result.State, "cancelled")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.put("out.jsonl", "{\"old\":1}\n")
			p := w.start(endless, "run", "-", "--json")
			id := w.running()
			stop(w, p, id)
			w.equal(p.exit(), 1)
			got := w.parse(p.stdout.String())
			w.refused(got, fault.Cancelled)
			w.equal(got.Summary.Written, 0)
			w.equal(w.good(w.ask("", "runs", "get", id)).Result.State, "cancelled")
			w.equal(w.get("out.jsonl"), "{\"old\":1}\n")
			w.equal(w.files(), ".penstock out.jsonl")
		})
	}
}

func TestAKilledRunIsShownAsFailedAndBlocksNothing(t *testing.T) {
	w := newWorkspace(t)
	p := w.start(endless, "run", "-")
	id := w.running()
	short := pipeline("type: generator, rows: 2", "type: file, path: out.jsonl")
	w.refused(w.ask(short, "run", "-"), fault.SinkBusy)
	w.must(p.Process.Kill())
	p.exit()
	w.refused(w.ask("", "runs", "get", id), fault.RunInterrupted)
	w.good(w.ask(short, "run", "-"))
	w.equal(w.files(), ".penstock out.jsonl")
}

func TestARunOutlivesItsCallButNotItsServer(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent("--allow-mutations")
	start := func() string {
		got := w.good(a.call("run_pipeline", arguments{"config": endless, "wait": 0}))
		w.equal(got.Result.State, "running")
		return got.Result.RunID
	}
	first := start()
	w.equal(w.good(a.call("get_run", arguments{"run_id": first, "wait": 0.1})).Result.State, "running")
	w.equal(w.good(a.call("cancel_run", arguments{"run_id": first})).Result.State, "cancelled")
	second := start()
	w.must(a.Close())
	w.equal(w.good(w.ask("", "runs", "get", second)).Result.State, "cancelled")
	w.equal(w.files(), ".penstock")
}

func TestAnIdempotencyKeyRunsOnce(t *testing.T) {
	w := newWorkspace(t)
	config := pipeline("type: generator, rows: 2", "type: file, path: out.jsonl, write: append")
	first := w.good(w.ask(config, "run", "-", "--idempotency-key", "k"))
	again := w.good(w.agent("--allow-mutations").call("run_pipeline", arguments{"config": config, "idempotency_key": "k"}))
	w.equal(again.text, first.text)
	w.refused(w.ask(csvToJSONL, "run", "-", "--idempotency-key", "k"), fault.InvalidArgument)
	w.equal(strings.Count(w.get("out.jsonl"), "\n"), 2)
}

func TestPagesOfRunsMissNone(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent("--allow-mutations", "--store", "memory")
	const runs = 70
	for range runs {
		w.good(a.call("run_pipeline", arguments{"config": pipeline("type: generator, rows: 0", "type: log")}))
	}
	seen, pages := map[string]bool{}, 0
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page := w.good(a.call("list_runs", arguments{"cursor": cursor})).Result
		for _, run := range page.Runs {
			seen[run.RunID] = true
		}
		cursor = page.Cursor
	}
	if len(seen) != runs || pages < 2 || w.files() != "" {
		t.Errorf("%d runs in %d pages, and the files %q", len(seen), pages, w.files())
	}
}

func TestResolvedValuesReachNoAnswerAndNoStore(t *testing.T) {
	w := newWorkspace(t)
	const marker = "marker-of-a-secret"
	w.env = []string{"HIDDEN=" + marker}
	for _, config := range []string{
		pipeline("type: file, path: '${env:HIDDEN}.csv'", "type: log"),
		pipeline("type: postgres, url: 'postgres://u:${env:HIDDEN}@127.0.0.1:bad/db', table: t", "type: log"),
		pipeline("type: generator", "type: file, path: a.csv") + "transforms: [{type: set, columns: {v: '\"<${env:HIDDEN}>\"'}}, {type: cast, columns: {v: int}}]",
		pipeline("type: generator", "type: file, path: a.csv") + "transforms: [{type: set, columns: {v: '\"<${env:HIDDEN}>\"'}}]",
	} {
		for _, command := range [][]string{{"pipelines", "explain", "-"}, {"preview", "-"}, {"run", "-"}, {"runs", "list"}} {
			if got := w.ask(config, command...); strings.Contains(got.text, marker) {
				t.Errorf("%v: %s", command, got.text)
			}
		}
	}
	w.contains(w.get("a.csv"), marker)
	w.must(fs.WalkDir(os.DirFS(w.dir), ".penstock", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(w.get(filepath.FromSlash(path)), marker) {
			t.Errorf("the value is in %s", path)
		}
		return err
	}))
}
