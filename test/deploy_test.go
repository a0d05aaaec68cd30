package test

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

// mirror is a table t in one database, and a pipeline p that captures its changes into another.
type mirror struct {
	*workspace
	source, sink *pgtest.Database
	config       string
}

func newMirror(t *testing.T, sinkSettings string) mirror {
	m := mirror{workspace: newWorkspace(t), source: pgtest.New(t), sink: pgtest.New(t)}
	m.source.Exec("create table t (id serial primary key, v text); alter table t replica identity full; insert into t (v) values ('a')")
	m.config = pipeline(tableOf(m.source, "t")+", read: cdc", "type: postgres, url: '"+m.sink.URL+"'"+sinkSettings)
	return m
}

// keepsUp adds a row, and waits until the sink has each row once.
func (m mirror) keepsUp() {
	m.Helper()
	const ids = "select string_agg(id::text, ' ' order by id) from t"
	want := m.source.Query("insert into t (v) values ('b'); " + ids)
	m.until("the sink has "+want, func() bool {
		got, _ := pgtest.Run(m.Context(), m.sink.URL, ids) // there may be no table yet
		return got == want
	})
}

func (m mirror) slots() string {
	return m.source.Query("select (select count(*) from pg_replication_slots where database = current_database() and not temporary), (select count(*) from pg_publication)")
}

func TestAPipelineAndItsPositionOutlastTheirServer(t *testing.T) {
	m := newMirror(t, ", write: append")
	server := m.serve()
	applied := server.operator().install(m.config)
	m.equal([]any{applied.Revision, applied.State, applied.Served}, "[1 running true]")
	for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		m.keepsUp()
		m.equal(server.end(signal), status)
		m.source.Exec("insert into t (v) values ('meanwhile')")
		server = m.serve()
		m.keepsUp()
		m.equal(server.becomes("running").RunID, applied.RunID)
	}
}

func TestAnUnchangedConfigChangesNothing(t *testing.T) {
	w := newWorkspace(t)
	const config = "name: p\nschedule: '@daily'\nsource: {type: generator, rows: 3}\nsink: {type: log}\n"
	const respelt = `{"sink": {"type": "log"}, "status": "running", "source": {"rows": 3, "type": "generator"}, "schedule": "@daily", "name": "p"}`
	offline := w.agent("--allow-mutations")
	w.equal(offline.plan(arguments{"config": config}).outline(), "create pipeline p restart\ncreate connector source restart\ncreate connector sink restart\ncreate stream generator restart")
	w.equal(w.files(), "")
	first := offline.install(config)
	w.equal([]any{first.Served, first.State, first.NextRun.Format("15:04")}, "[false scheduled 00:00]")
	for _, tool := range []string{"inspect", "start", "stop"} {
		w.refused(offline.call(tool, arguments{"pipeline": "p"}), fault.Unavailable)
	}
	for _, a := range []agent{offline, w.serve().operator()} {
		for _, text := range []string{config + "# a comment", respelt} {
			w.equal(a.plan(arguments{"config": text}).outline(), "")
			w.equal(a.install(text).Revision, 1)
		}
	}
}

func TestAStalePlanChangesNothingAndOneOfTwoRacersWins(t *testing.T) {
	w := newWorkspace(t)
	rows := func(n int) arguments {
		return arguments{"config": pipeline(fmt.Sprint("type: generator, rows: ", n), "type: log") + "status: stopped"}
	}
	server := w.serve()
	agents := []agent{w.agent("--allow-mutations"), server.operator()}
	w.good(agents[0].apply(rows(1)))
	for _, a := range agents {
		stale := a.plan(rows(2)).Hash
		w.refused(a.applyAs(rows(3), stale), fault.PlanStale)
		w.good(a.apply(rows(3)))
		w.refused(a.applyAs(rows(2), stale), fault.PlanStale)
		// Going back to the same config does not make it fresh.
		w.good(a.apply(rows(1)))
		w.refused(a.applyAs(rows(2), stale), fault.PlanStale)
		w.equal(a.plan(rows(1)).outline(), "")
	}
	var answers [6]answer
	var hashes [6]string
	var racers sync.WaitGroup
	for i := range hashes {
		hashes[i] = agents[0].plan(rows(10 + i)).Hash
	}
	for i := range answers {
		racers.Go(func() { answers[i] = agents[i%2].applyAs(rows(10+i), hashes[i]) })
	}
	racers.Wait()
	for i, a := range answers {
		if a.OK {
			w.contains(server.inspect().Config, fmt.Sprint("rows: ", 10+i))
		} else {
			w.refused(a, fault.PlanStale)
		}
	}
	w.equal(server.inspect().Revision, 6)
}

func TestARevisionThatCannotStartGivesWayToTheOldOne(t *testing.T) {
	m := newMirror(t, "")
	server := m.serve()
	a := server.operator()
	a.install(m.config)
	unreachable := arguments{"config": strings.Replace(m.config, m.sink.URL, "postgres://nobody@127.0.0.1:1/none", 1)}
	m.equal(a.plan(unreachable).Skipped[0].Code, fault.SinkUnreachable)
	m.refused(a.apply(unreachable), fault.SinkUnreachable)
	m.keepsUp()

	// No rehearsal runs a trigger, so this one is swapped in and fails at its start.
	m.sink.Exec(`create table other (id int primary key, v text); create function no() returns trigger language plpgsql as $$ begin raise 'not today'; end $$;
		create trigger no before insert on other for each row execute function no()`)
	failed := a.apply(arguments{"config": strings.Replace(m.config, m.sink.URL+"'", m.sink.URL+"', table: other", 1)})
	m.contains(m.refused(failed, fault.SinkRejected).Message, "not today")
	m.equal([]any{m.deployedIn(failed).Revision, m.deployedIn(failed).State, server.inspect().Revisions}, "[1 running [{sink.row_rejected} {}]]")
	m.keepsUp()
	m.equal([]any{a.plan(arguments{"config": m.config}).outline(), m.slots()}, "[ 1|1]")
}

func TestACompletedPipelineRunsAgainOnlyWhenItIsStarted(t *testing.T) {
	w, db := newWorkspace(t), pgtest.New(t)
	db.Exec(`create table u (id int); create function no() returns trigger language plpgsql as $$ begin raise 'no'; end $$; create trigger no before insert on u for each row execute function no()`)
	w.put("in.csv", "id\n1\n")
	into := func(table string) string {
		return pipeline("type: file, path: in.csv", tableOf(db, table)+", write: append")
	}
	server := w.serve()
	a := server.operator()
	a.install(into("t"))
	server.becomes("completed")
	w.equal(w.deployedIn(a.apply(arguments{"config": into("u")})).State, "completed")
	a.control("stop", false)
	w.equal([]any{a.install(into("t") + "description: more").State, db.Query("select count(*) from t")}, "[completed 1]")
	a.control("start", false)
	server.becomes("completed")
	w.equal(db.Query("select count(*) from t"), 2)
}

func TestAPlanSaysWhatItDoesToTheData(t *testing.T) {
	m := newMirror(t, "")
	m.source.Exec("create table u (id int primary key)")
	a := m.agent("--allow-mutations")
	base := m.config + "transforms: [{type: filter, where: 'id > ${param.floor}'}, {id: keep, type: select, columns: [id, v]}]\nparams: {floor: {type: int, default: 0}}\n"
	a.install(base)
	m.good(a.call("run_pipeline", arguments{"pipeline": "p"}))
	edited := func(old, with string) arguments { return arguments{"config": strings.Replace(base, old, with, 1)} }
	for _, c := range []struct {
		change arguments
		want   string
	}{
		{edited("name: p", "name: p\ndescription: mine"), "update pipeline p in_place description:>mine"},
		{edited("name: p", "name: p\nschedule: '@hourly'"), "update pipeline p restart schedule:>@hourly"},
		{edited("[id, v]", "[id]"), `update transform keep restart columns:["id","v"]>["id"]`},
		{edited("table: t", "tables: [u]"), "update connector source restart tables:>[\"u\"] table:t>\ncreate stream u new_snapshot\ndelete stream t restart"},
		{edited("read: cdc", "read: incremental, cursor: id"), "update connector source position_reset! read:cdc>incremental cursor:>id\nupdate stream t position_reset!"},
		{edited(", read: cdc", ""), "update connector source drop_slot! read:cdc>"},
		{edited(m.sink.URL+"'", m.sink.URL+"?application_name=x', table: x"), "update connector sink new_snapshot url:***>*** table:>x"},
		{arguments{"pipeline": "p", "resync": []string{"t"}}, "update stream t position_reset!"},
		{arguments{"pipeline": "p", "params": arguments{"floor": 5}}, "update pipeline p in_place param.floor:>5\n" +
			"update transform filter#1 restart where:id > ${param.floor} (floor: 0)>id > ${param.floor} (floor: 5)"},
	} {
		m.equal(a.plan(c.change).outline(), c.want)
	}
	m.contains(fmt.Sprint(a.plan(edited(", read: cdc", "")).Effects), "drops the replication slot")
	m.contains(fmt.Sprint(a.plan(arguments{"pipeline": "p", "resync": []string{"*"}}).Effects), "remove_rows")
	m.contains(fmt.Sprint(a.plan(edited(m.sink.URL+"'", m.sink.URL+"', table: x")).Effects), "CREATE TABLE")
	m.refused(a.call("deploy", arguments{"pipeline": "p", "resync": []string{"x"}}), fault.NotFound)
	m.refused(a.call("deploy", arguments{"pipeline": "p", "revision": 2}), fault.NotFound)
	m.refused(a.call("deploy", edited("name: p", "name: p\nschedule: often")), fault.FieldInvalid)
	m.refused(a.call("run_pipeline", arguments{"config": base}), fault.PlanDeployed)
	m.equal(m.slots(), "1|1")
}

func TestRollbackResyncAndRemovalTakeTheSameTwoSteps(t *testing.T) {
	m := newMirror(t, "")
	server := m.serve()
	a := server.operator()
	holds := func(want string) {
		m.Helper()
		m.until("the sink has "+want, func() bool { return m.sink.Query("select string_agg(v, '' order by id) from t") == want })
	}
	a.install(m.config)
	a.install(m.config + "transforms: [{type: set, columns: {v: upper(v)}}]")
	m.keepsUp()
	holds("aB")
	m.good(a.apply(arguments{"pipeline": "p", "resync": []string{"t"}}))
	holds("AB")
	m.equal(m.deployedIn(m.good(a.apply(arguments{"pipeline": "p", "revision": 1}))).Revision, 3)
	m.keepsUp()
	holds("ABb")

	// Another read mode has no use for the slot, and going back needs a new one.
	a.install(strings.Replace(m.config, "read: cdc", "read: incremental, cursor: id, poll: 100ms", 1))
	m.keepsUp()
	m.equal(m.slots(), "0|0")
	m.good(a.apply(arguments{"pipeline": "p", "revision": 3}))
	m.keepsUp()
	m.equal(m.slots(), "1|1")

	removal := arguments{"pipeline": "p", "remove": true}
	m.contains(fmt.Sprint(a.plan(removal).Effects), "drop_slot")
	m.good(a.apply(removal))
	m.equal(m.slots(), "0|0")
	holds("abbbb")
	m.refused(a.call("inspect", arguments{"pipeline": "p"}), fault.NotFound)
	m.refused(a.call("deploy", removal), fault.NotFound)
}

func TestAPipelineThatWasOnlyRunCanBeResyncedAndRemoved(t *testing.T) {
	m := newMirror(t, "")
	m.env = []string{"FROM=" + m.source.URL}
	m.good(m.ask(strings.Replace(m.config, m.source.URL, "${env:FROM}", 1), "run", "-"))
	m.sink.Exec("update t set v = 'damaged'")
	a, resync := m.agent("--allow-mutations"), arguments{"pipeline": "p", "resync": []string{"*"}}
	hash := a.plan(resync).Hash
	m.good(a.applyAs(resync, hash))
	m.refused(a.applyAs(resync, hash), fault.PlanStale)
	m.equal(m.sink.Query("select v from t"), "a")

	m.env = []string{"FROM=postgres://nobody@127.0.0.1:1/none"}
	m.refused(m.ask("", "pipelines", "deploy", "--pipeline", "p", "--remove", "--apply"), fault.SourceUnreachable)
	m.equal(m.slots(), "1|1")
	m.good(a.apply(arguments{"pipeline": "p", "remove": true}))
	m.equal(m.slots(), "0|0")

	m.good(m.ask(m.config, "run", "-", "--resync"))
	m.good(m.ask(strings.Replace(m.config, m.source.URL, "${env:FROM}", 1), "pipelines", "deploy", "-", "--apply"))
	m.refused(m.ask("", "pipelines", "deploy", "--pipeline", "p", "--remove", "--apply"), fault.SourceUnreachable)
	m.contains(m.good(m.ask("", "pipelines", "deploy", "--pipeline", "p", "--remove", "--force", "--apply")).text, `"state":"removed"`)
	m.equal(m.slots(), "0|0") // the config that it last ran with still reached it
}

func TestARevisionKeepsItsAuthorsTrustAndItsSecrets(t *testing.T) {
	w := newWorkspace(t)
	watch := w.watchForLeaks()
	w.env = []string{"NAME=" + marker}
	w.put("in.csv", "id,mail\n1,a@b\n")
	const literal, supplied = markerHead + "-literal", markerTail + "-param"
	config := "# mine\n" + csvToJSONL + "params: {salt: {secret: true}}\ntransforms:\n" + "  - type: mask\n    columns: [mail]\n    method: hash\n    key: " + literal + "\n" +
		"  - {type: filter, where: 'mail != ${env:NAME} && mail != ${param.salt}'}\n"
	watch.cleanCommand(config, "pipelines", "deploy", "-", "--param", "salt="+supplied, "--apply")

	server := w.serveStrictly()
	w.contains(server.becomes("completed").Config, "# mine", `key: "***"`, "${env:NAME}")
	a := server.operator()
	w.equal(len(w.get("out.jsonl")) > 0, true)
	for tool, err := range a.Tools(t.Context(), nil) {
		w.must(err)
		with := arguments{"pipeline": "p"}
		if tool.Name == "repair_apply" {
			with["hash"] = w.deployedIn(a.call("repair", with)).Hash
		}
		got := a.call(tool.Name, with)
		if watch.clean(tool.Name, got.text); !got.OK && got.Error.Code != fault.InvalidArgument {
			t.Errorf("%s: %s", tool.Name, got.text)
		}
	}
	watch.clean("deploy", a.call("deploy", arguments{"config": strings.Replace(csvToJSONL, "out.", "other.", 1)}).text)
	watch.clean("deploy", w.good(a.call("deploy", arguments{"pipeline": "p", "remove": true})).text)
	watch.clean("the log", server.logged())

	// What comes over the network reaches nothing local, whether it runs now or after a restart.
	w.refused(a.call("preview", arguments{"pipeline": "p", "params": arguments{"salt": "mine"}}), fault.TrustOverride)
	other := arguments{"config": strings.Replace(csvToJSONL, "name: p", "name: q", 1) + "status: stopped"}
	w.equal(a.plan(other).Skipped[0].Code, fault.TrustPath)
	w.refused(a.apply(other), fault.TrustPath)
	w.refused(a.call("preview", arguments{"config": pipeline("type: postgres, url: 'postgres://u:p@"+server.address+"/d', table: t", "type: log")}), fault.TrustHost)
	server.end(syscall.SIGTERM)
	lenient := w.serve()
	w.good(lenient.operator().apply(other))
	lenient.end(syscall.SIGTERM)
	w.refused(w.serveStrictly().operator().call("start", arguments{"pipeline": "q"}), fault.TrustPath)
}

// refuseRow has the sink's table refuse an id, in a way that no rehearsal foresees.
func (m mirror) refuseRow(table string, id int) {
	m.sink.Exec(fmt.Sprintf(`create table if not exists %s (id int primary key, v text);
		create function no() returns trigger language plpgsql as $$ begin raise 'not that one'; end $$;
		create trigger no before insert on %[1]s for each row when (new.id = %d) execute function no()`, table, id))
}

func TestATableThatAFailedRevisionLeftOutGoesOn(t *testing.T) {
	m := newMirror(t, "")
	m.source.Exec("create table u (id int primary key); create table w (id int primary key); insert into w values (7)")
	m.refuseRow("w", 7)
	tables := func(list string) arguments {
		return arguments{"config": strings.Replace(m.config, "table: t", "tables: "+list, 1)}
	}
	server := m.serve()
	a := server.operator()
	m.good(a.apply(tables("[t, u]")))
	m.refused(a.apply(tables("[u, w]")), fault.SinkRejected)
	m.keepsUp()
	m.equal([]any{server.inspect().State, server.inspect().Revision}, "[running 1]")
	m.good(a.apply(tables("[u]")))
	m.until("t has left the publication", func() bool { return m.source.Query("select tablename from pg_publication_tables") == "u" })
}

func TestARevisionThatHasCommittedDoesNotGiveWay(t *testing.T) {
	m := newMirror(t, "")
	m.source.Exec("insert into t (v) select 'x' from generate_series(2, 60000)")
	config := strings.Replace(m.config, "read: cdc", "read: incremental, cursor: id", 1)
	server := m.serve()
	a := server.operator()
	a.install(config)
	m.until("all is copied", func() bool { return m.sink.Query("select count(*) from t") == "60000" })
	// What comes before a failing row is committed, and here that is a resync with only some of the rows.
	got := a.apply(arguments{"config": config + "transforms: [{type: filter, where: id % 2 == 0}, {type: check, that: id < 59000}]", "resync": []string{"*"}})
	m.until("it is settled", func() bool { return server.inspect().State == "failed" || server.inspect().Revision == 1 })
	if whole := m.sink.Query("select count(*) from t") == "60000"; whole != (server.inspect().Revision == 1) {
		t.Errorf("the sink is whole: %t, after %s", whole, got.text)
	}
}

func TestARunningPipelinesChangeIsRehearsed(t *testing.T) {
	m := newMirror(t, "")
	m.source.Exec("create table u (id int primary key, long text); insert into u values (1)")
	a := m.serve().operator()
	running := a.install(m.config)
	misspelt := arguments{"config": m.config + "transforms: [{type: filter, where: idd > 1}]"}
	m.equal(a.plan(misspelt).Findings[0].ConfigPath, "/transforms/0/where")
	m.refused(a.apply(misspelt), fault.ColumnUnknown)
	m.contains(fmt.Sprint(a.plan(arguments{"config": m.config + "transforms: [{type: set, columns: {twice: id * 2}}]"}).Effects), "add_column")
	more := strings.Replace(m.config, "table: t", "tables: [t, u]", 1)
	m.contains(fmt.Sprint(a.plan(arguments{"config": more}).Effects), "CREATE TABLE")
	m.equal(a.plan(arguments{"config": more + "transforms: [{type: filter, where: id > 1}]"}).Findings[0].Code, fault.SourceUnprepared)
	m.equal(m.deployedIn(a.call("inspect", arguments{"pipeline": "p"})).RunID, running.RunID)
}

func TestAWaitingResyncShowsInThePlanThatSetsItOffAndStaysWithItsTarget(t *testing.T) {
	m := newMirror(t, ", table: t")
	a := m.agent("--allow-mutations")
	m.good(a.apply(arguments{"config": m.config + "status: stopped", "resync": []string{"t"}}))
	m.equal(a.plan(arguments{"config": m.config + "status: stopped"}).outline(), "")
	m.contains(a.plan(arguments{"config": m.config}).outline(), "update stream t position_reset!")
	m.sink.Exec("create table other (id int primary key, v text); insert into other values (99)")
	a.install(strings.Replace(m.config, "', table: t}", "', table: other}", 1))
	m.good(a.call("run_pipeline", arguments{"pipeline": "p"}))
	m.equal(m.sink.Query("select count(*) from other"), 2)
}

func TestASlotThatCannotBeFoundIsNamedAtRemoval(t *testing.T) {
	m := newMirror(t, "")
	m.env = []string{"FROM=" + m.source.URL}
	m.good(m.ask(strings.Replace(m.config, m.source.URL, "${env:FROM}", 1), "run", "-"))
	m.env = []string{"FROM=" + m.sink.URL}
	slot := m.source.Query("select pubname from pg_publication")
	for _, flag := range []string{"--yes", "--apply"} {
		m.contains(m.good(m.ask("", "pipelines", "deploy", "--pipeline", "p", "--remove", flag)).text, slot+" is in no source")
	}
}
