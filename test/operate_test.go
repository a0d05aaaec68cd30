package test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func (a agent) control(tool string, force bool) string {
	a.Helper()
	with := arguments{"pipeline": "p"}
	if force {
		with["force"] = true
	}
	return a.deployedIn(a.good(a.call(tool, with))).State
}

func TestAPipelineThatIsRetryingSaysWhyAndCanBeStopped(t *testing.T) {
	m := newMirror(t, "")
	// Were a stop to wait for this, the call would time out first.
	server := m.serve("--drain-timeout", "5m")
	a := server.operator()
	a.install(m.config)
	name := m.sink.Query("select current_database()")
	// Renaming waits a while for the connections to end.
	rename := func(from, to string) {
		m.source.Exec("select pg_terminate_backend(pid) from pg_stat_activity where datname = '" + from + "'")
		m.source.Exec("alter database " + from + " rename to " + to)
	}
	for _, force := range []bool{false, true} {
		rename(name, name+"_away")
		m.source.Exec("insert into t (v) values ('waiting')")
		seen := server.becomes("retrying")
		if seen.Healthy || seen.LastError.Code != fault.SinkUnreachable || seen.LastError.Suggestion == "" || seen.NextRetry.IsZero() || seen.Streams[0].Retained == 0 {
			t.Errorf("got %+v", seen)
		}
		m.equal([]any{a.control("stop", force), a.control("stop", force)}, "[stopped stopped]")
		m.contains(fmt.Sprint(a.plan(arguments{"config": m.config}).Effects), "is started")
		refusal := a.call("start", arguments{"pipeline": "p"})
		m.refused(refusal, fault.SinkUnreachable)
		m.equal(m.deployedIn(refusal).State, "retrying")
		rename(name+"_away", name)
		m.equal([]any{a.control("start", false), a.control("start", false)}, "[running running]")
		m.keepsUp()
		m.equal(server.inspect().LastError, "<nil>")
	}
}

func TestStoppingUnderLiveWritesLosesAndDoublesNothing(t *testing.T) {
	m := newMirror(t, ", write: append")
	server := m.serve()
	a := server.operator()
	a.install(m.config)
	finish := m.keepWriting()
	for _, force := range []bool{false, true, false, true} {
		m.equal(a.control("stop", force), "stopped")
		run := a.call("get_run", arguments{"run_id": server.inspect().RunID})
		m.equal(run.Result.State, map[bool]string{false: "completed", true: "cancelled"}[force])
		m.contains(fmt.Sprint(m.deployedIn(run).Log), "started on node_")
		m.equal(a.control("start", false), "running")
	}
	m.until("it has a rate", func() bool { return server.inspect().Streams[0].Rate > 0 })
	finish()
	m.keepsUp()
	// Cancelling the run that follows is a forced stop, or it would only start again.
	m.good(a.call("cancel_run", arguments{"run_id": server.inspect().RunID}))
	m.equal(server.inspect().State, "stopped")
}

// keepWriting adds rows to the source until finish is called.
func (m mirror) keepWriting() (finish func()) {
	writing, stop := context.WithCancel(m.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ; writing.Err() == nil; time.Sleep(30 * time.Millisecond) {
			if _, err := pgtest.Run(context.WithoutCancel(writing), m.source.URL, "insert into t (v) select 'w' from generate_series(1, 3)"); err != nil {
				m.Error(err)
			}
		}
	}()
	finish = func() {
		stop()
		<-done
	}
	m.Cleanup(finish)
	return finish
}

func TestAFullReadThatCannotEndInTimeIsDiscardedByAStop(t *testing.T) {
	w := newWorkspace(t)
	w.put("out.jsonl", "old\n")
	a := w.serve("--drain-timeout", "200ms").operator()
	w.equal([]any{a.install(endless).State, a.control("stop", false), w.get("out.jsonl")}, "[running stopped old\n]")
}

func TestInspectShowsEachStreamsTrouble(t *testing.T) {
	m := newMirror(t, "")
	m.source.Exec("create table u (id int primary key)")
	server := m.serve()
	a := server.operator()
	a.install(strings.Replace(m.config, "table: t", "tables: [t, u]", 1) + "dlq: {max: 1}")
	m.keepsUp()
	m.sink.Exec("alter table u add constraint small check (id < 10)")
	m.source.Exec("alter table t add extra int; insert into t (extra) values (1); insert into u values (10)")
	var seen deployed
	m.until("it shows", func() bool {
		seen = server.inspect()
		return seen.Streams[1].DeadLetters == 1 && len(seen.Streams[0].Drift) > 0 && seen.Streams[0].Written == 3 && seen.Lag != nil
	})
	m.equal([]any{seen.State, seen.Healthy, seen.Streams[0].DeadLetters}, "[running true 0]")
	m.contains(seen.Streams[0].Drift[0].Message, "extra")
	m.equal(string(m.lettersIn(a.call("list_dead_letters", arguments{"pipeline": "p"}))[0].Row), `{"id":10}`)

	// One stream fails and the other goes on, which is not running.
	m.source.Exec("insert into u values (11)")
	seen = server.becomes("failed")
	m.equal([]any{seen.LastError.Code, seen.Streams[0].State, seen.Streams[1].State}, "[dlq.full running failed]")
	m.keepsUp()
	m.sink.Exec("alter table u drop constraint small")
	m.equal(a.control("start", false), "running")
	m.equal(m.good(a.call("replay_dead_letters", arguments{"pipeline": "p"})).Summary.Written, 1)
	m.until("u has both rows", func() bool { return m.sink.Query("select count(*) from u") == "2" })
	m.equal(m.deployedIn(a.call("inspect", nil)).Pipelines, "[{p running}]")
}

type timedRun struct {
	Started  time.Time `json:"started_at"`
	Finished time.Time `json:"finished_at"`
}

func (s *served) completedRuns(pipeline string) []timedRun {
	s.Helper()
	var envelope struct{ Result struct{ Runs []timedRun } }
	s.must(json.Unmarshal([]byte(s.request("GET", "/v1/runs?state=completed&pipeline="+pipeline, s.token(), "").text), &envelope))
	return envelope.Result.Runs
}

func TestScheduledRunsNeverOverlapAndGoOnAfterAFailure(t *testing.T) {
	w := newWorkspace(t)
	server := w.serve()
	a := server.operator()
	slow := strings.Replace(pipeline("type: generator, rows: 15, rate: 10", "type: file, path: slow.jsonl"), "name: p", "name: slow", 1)
	w.equal(a.install(slow+"schedule: {cron: '* * * * * *', timezone: Asia/Kolkata}").NextRun.IsZero(), false)
	a.install(csvToJSONL + "schedule: '@every 1s'")
	seen := server.becomes("failed")
	w.equal([]any{seen.LastError.Code, seen.NextRun.IsZero()}, "[source.not_found false]")
	w.put("in.csv", "id\n1\n")
	w.equal(server.becomes("scheduled").LastError, "<nil>")

	w.until("three have run", func() bool { return len(server.completedRuns("slow")) >= 3 })
	runs := server.completedRuns("slow")
	for i := 1; i < len(runs); i++ {
		if runs[i].Finished.After(runs[i-1].Started) {
			t.Errorf("two overlap: %v", runs)
		}
	}
	a.install(csvToJSONL + "schedule: {cron: '30 5 1 1 *', timezone: Asia/Kolkata}")
	w.equal(server.becomes("scheduled").NextRun.Format("01-02 15:04"), "01-01 00:00")
	w.equal(w.good(a.call("run_pipeline", arguments{"pipeline": "p"})).Summary.Written, 1)
	w.equal([]any{a.control("stop", false), server.inspect().NextRun.IsZero(), a.control("start", false)}, "[stopped true scheduled]")
}

func TestQueuedRunsAreBoundedDurableAndKeptForATime(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id\n1\n")
	w.put("penstock.yaml", "max_runs: 1\nmax_queued: 50\ndrain_timeout: 100ms")
	server := w.serve("--max-queued", "2")
	state := func(id string) string {
		return w.parse(server.request("GET", "/v1/runs/"+id, server.token(), "").text).Result.State
	}
	submit := func(key string) reply {
		return server.request("POST", "/v1/runs", server.token(), string(op.Marshal(arguments{"config": csvToJSONL})), "Idempotency-Key", key)
	}
	busy := w.good(server.post("/v1/runs", arguments{"config": strings.Replace(endless, "out.", "busy.", 1)})).Result.RunID
	w.until("it runs", func() bool { return state(busy) == "running" })
	first, second := w.parse(submit("a").text).Result.RunID, w.parse(submit("b").text).Result.RunID
	full := submit("c")
	w.refused(w.parse(full.text), fault.RunQueueFull)
	w.equal([]any{full.status, full.header.Get("Retry-After"), w.parse(submit("a").text).Result.RunID}, []any{http.StatusTooManyRequests, 5, first})
	w.equal(w.good(server.post("/v1/runs/"+second+"/cancel", nil)).Result.State, "cancelled")

	server.end(syscall.SIGKILL)
	server = w.serve()
	w.until("the one that was running runs again", func() bool {
		return strings.Count(server.request("GET", "/v1/runs/"+busy, server.token(), "").text, "started on") == 2
	})
	w.equal(w.good(server.post("/v1/runs/"+busy+"/cancel", nil)).Result.State, "cancelled")
	w.until("the one that waited has run", func() bool { return state(first) == "completed" })
	w.equal([]any{w.get("out.jsonl"), state(second)}, "[{\"id\":1}\n cancelled]")

	kept := server.operator().install(csvToJSONL).RunID
	server.becomes("completed")
	server.end(syscall.SIGTERM)
	server = w.serve("--run-retention", "100ms")
	w.until("they are forgotten", func() bool { return state(first)+state(second)+state(busy) == "" })
	w.equal(state(kept), "completed")
}

func TestAFolderOfPipelinesIsKeptApplied(t *testing.T) {
	w := newWorkspace(t)
	tail := pipeline("type: file, path: in.csv, read: incremental, poll: 50ms", "type: sqlite, path: out.db, table: t")
	w.put("in.csv", "id\n1\n")
	w.put("pipelines/p.yaml", "\uFEFF"+strings.ReplaceAll(tail, "\n", "\r\n"))
	w.put("pipelines/broken.yml", "name: [")
	w.put("pipelines/.p.yaml.swp", "name: [")
	server := w.serveStrictly("--pipelines.path", "pipelines")
	logs := func(text string) {
		w.Helper()
		w.until("the log has "+text, func() bool { return strings.Contains(server.logged(), text) })
	}
	w.equal(server.becomes("running").Revision, 1)
	logs("file=broken.yml line=")

	w.put("pipelines/p.yaml", tail+"transfroms: []")
	logs(string(fault.FieldUnknown))
	w.until("inspect tells", func() bool {
		return strings.Contains(fmt.Sprint(server.inspect().Findings), "p.yaml has not been applied")
	})
	w.put("pipelines/p.yaml", pipeline("type: sqlite, path: out.db, table: t, read: incremental, cursor: id", "type: log"))
	logs(string(fault.PlanUnconfirmed))
	w.put("pipelines/p.yaml", tail+"transforms: [{type: set, columns: {id: id * 10}}]")
	w.until("it is applied", func() bool { return strings.Count(server.logged(), "msg=applied") == 2 })
	w.put("pipelines/twin.yaml", tail)
	logs("has the name")
	w.must(os.Remove(filepath.Join(w.dir, "pipelines/twin.yaml")))
	w.put("in.csv", "id\n1\n2\n")
	w.until("the row is there", func() bool { return server.inspect().Streams[0].Written == 1 })
	w.equal(w.rowsOf("type: sqlite, path: out.db, table: t"), `[{"id":1},{"id":20}]`)

	w.must(os.Rename(filepath.Join(w.dir, "pipelines/p.yaml"), filepath.Join(w.dir, "p.yaml")))
	logs("since its file has gone")
	server.becomes("stopped")
	w.must(os.Rename(filepath.Join(w.dir, "p.yaml"), filepath.Join(w.dir, "pipelines/back.yaml")))
	w.equal(server.becomes("running").Revision, 2)
}

func TestLagGrowsWhileTheSinkDoesNotAnswer(t *testing.T) {
	m := newMirror(t, "")
	server := m.serve()
	server.operator().install(m.config)
	m.keepsUp()
	m.sink.Exec("create function slow() returns trigger language plpgsql as $$ begin perform pg_sleep(600); end $$; create trigger slow before insert on t execute function slow()")
	m.source.Exec("insert into t (v) values ('stuck')")
	m.until("it lags", func() bool {
		lag := server.inspect().Lag
		return lag != nil && *lag > 2
	})
	a := server.operator()
	m.equal(a.control("stop", true), "stopped")
	m.sink.Exec("select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid(); drop trigger slow on t")
	a.control("start", false)
	m.keepsUp()
}

func TestAnAppendWhoseServerDiesAtItsCommitIsNotRepeated(t *testing.T) {
	w, db := newWorkspace(t), pgtest.New(t)
	db.Exec(`create table t (id int); create function slow() returns trigger language plpgsql as $$ begin perform pg_sleep(600); end $$;
		create constraint trigger slow after insert on t initially deferred for each row execute function slow()`)
	w.put("in.csv", "id\n1\n")
	server := w.serve()
	id := w.good(server.post("/v1/runs", arguments{"config": pipeline("type: file, path: in.csv", tableOf(db, "t")+", write: append")})).Result.RunID
	const sleepers = " from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
	w.until("it commits", func() bool { return db.Query("select count(*)"+sleepers) == "1" })
	server.end(syscall.SIGKILL)
	db.Exec("select pg_terminate_backend(pid)" + sleepers)
	w.refused(w.parse(w.serve().rest("get_run", arguments{"run_id": id, "wait": 60}).text), fault.SinkUnsettled)
}

func TestTheListShowsACopyThatNeedsAResyncAndNoOneIsToldToDropASlotInUse(t *testing.T) {
	m := newMirror(t, "")
	server := m.serve()
	a := server.operator()
	a.install(m.config)
	m.keepsUp()
	m.lacks(a.call("inspect", nil).text, "resync")
	m.source.Exec("alter table t add tier int default 6")
	m.keepsUp()
	m.until("the list has it", func() bool { return strings.Contains(a.call("inspect", nil).text, `"need_resync":1`) })
	m.contains(a.call("inspect", nil).text, `"needs_resync":{"code":"source.needs_resync"`)
	m.sink.Exec("alter table t add check (v <> 'bad')")
	m.source.Exec("insert into t (v) values ('bad')")
	server.becomes("failed")
	m.lacks(a.call("inspect", arguments{"pipeline": "p"}).text, "pg_drop_replication_slot")
}
