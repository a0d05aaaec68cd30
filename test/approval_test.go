package test

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/api"
	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/pgtest"
)

// held returns the ID of the change request that a call has become.
func (w *workspace) held(a answer) string {
	w.Helper()
	id := resultAs[struct {
		ID string `json:"change_id"`
	}](w, w.good(a)).ID
	if a.Result.State != "pending_approval" || id == "" {
		w.Fatalf("not held: %s", a.text)
	}
	return id
}

func (m member) approve(id string) answer {
	m.Helper()
	return m.route("approve_change", arguments{"change_id": id})
}

func (m member) follow(id string) answer {
	m.Helper()
	return m.call("get_run", arguments{"run_id": id, "wait": 60})
}

func TestEveryWriteWaitsForApprovalAndIsThenMade(t *testing.T) {
	w := newWorkspace(t)
	w.folders("inbox", "outbox")
	w.put("inbox/in.csv", "id\n1\nx\ny\n")
	lettered := named("lettered", pipeline("connection: inbox, path: in.csv", "connection: outbox, path: out.jsonl")) + "dlq: {}\n"
	w.good(w.ask(lettered+"transforms: [{type: cast, columns: {id: int}}]", "run", "-"))
	s := w.team("--require-approval", "--rate-limit", "0")
	operator, admin := s.as("operator"), s.as("admin")
	state := func() string {
		text := operator.call("list_templates", nil).text + operator.call("list_dead_letters", arguments{"pipeline": "lettered"}).text
		for _, run := range operator.call("list_runs", nil).Result.Runs {
			text += run.RunID + strconv.FormatBool(run.State == "cancelled")
		}
		return text + fmt.Sprint(w.has("penstock-connector-a"), w.has("penstock-processor-a"), w.deployedIn(operator.call("inspect", nil)).Pipelines)
	}
	var made []string
	write := func(operation string, with arguments) (id string) {
		t.Helper()
		before := state()
		id = w.held(operator.route(operation, with))
		w.equal([]any{operation, state() == before, w.held(operator.route(operation, with)), operator.call("get_run", arguments{"run_id": id}).Result.State}, []any{operation, true, id, "pending_approval"})
		w.good(admin.approve(id))
		if made = append(made, operation); with["config"] != nil && operation != "run_pipeline" || with["id"] != nil || with["name"] != nil {
			w.equal(w.good(operator.follow(id)).Result.State, "completed")
		}
		w.equal([]any{operation, state() == before}, []any{operation, false})
		return id
	}
	forever := write("run_pipeline", arguments{"config": named("endless", pipeline("type: generator, rows: 100000, rate: 5000", "type: log, limit: 0"))})
	write("cancel_run", arguments{"run_id": operator.call("get_run", arguments{"run_id": forever}).Result.RunID})
	write("register_template", arguments{"config": named("t", harmless)})
	write("release_template", arguments{"id": "t", "action": "launch"})
	write("run_template", arguments{"id": "t"})
	write("apply", operator.planned(arguments{"config": harmless + "schedule: '0 0 1 1 *'"}))
	write("stop", arguments{"pipeline": "p"})
	write("start", arguments{"pipeline": "p"})
	write("apply", operator.planned(arguments{"pipeline": "p", "remove": true}))
	write("replay_dead_letters", arguments{"pipeline": "lettered", "config": lettered, "ids": []string{"dl_1"}})
	write("discard_dead_letters", arguments{"pipeline": "lettered", "all": true})
	write("scaffold_connector", arguments{"name": "a"})
	write("scaffold_processor", arguments{"name": "a"})
	for _, o := range api.New(connectors.Catalog(), io.Discard).Registry().Operations {
		if o.Scope == access.RunWrite && o.Name != "repair_apply" && !slices.Contains(made, o.Name) {
			t.Errorf("%s is not tried", o.Name)
		}
	}
	w.contains(w.good(operator.call("run_pipeline", arguments{"config": harmless, "dry_run": true})).text, `"dry_run":true`)
	w.refused(operator.call("run_pipeline", arguments{"config": csvToJSONL}), fault.TrustPath)
	w.equal(w.trail("--action", "stop"), "[operator rest stop p started operator rest stop p pending_approval operator rest stop p started operator rest stop p pending_approval operator approval stop p started operator approval stop p ok]")
}

func TestOnlyAnotherAdminDecidesAndOnlyOnce(t *testing.T) {
	w := newWorkspace(t)
	w.alterSQLite("out.db", "create table t (id integer); insert into t values (7), (8), (9)")
	s := w.team("--require-approval", "--allow-path", ".")
	admin, second := s.as("admin"), s.as("second")
	const key = "mask-k3y-9f2"
	request := arguments{"idempotency_key": "k", "params": arguments{"salt": key + "2"}, "config": pipeline("type: generator, rows: 2, columns: {id: int, a: string, b: string}", "type: sqlite, path: out.db, table: t, write: overwrite") +
		"params: {salt: {secret: true}}\ntransforms: [{type: mask, columns: [a], method: hash, key: " + key + "}, {type: mask, columns: [b], method: hash, key: '${param.salt}'}]"}
	id := w.held(admin.call("run_pipeline", request))
	shown, _ := w.run(0, "", "changes", "get", id)
	w.contains(shown, "admin asks for run_pipeline of p", "remove every row that t holds (3)", "ALTER TABLE", "write: overwrite")
	w.refused(admin.approve(id), fault.TrustOwnChange)
	w.refused(admin.route("reject_change", arguments{"change_id": id}), fault.TrustOwnChange)
	w.refused(second.approve("chg_absent"), fault.NotFound)

	// The command works in the workspace, without the server's address.
	w.good(w.ask("", "changes", "approve", id))
	w.refused(second.approve(id), fault.ChangeDecided)
	w.equal(w.good(admin.follow(id)).Summary.Written, 2)
	w.contains(w.good(admin.call("run_pipeline", request)).text, id)
	w.equal(len(admin.call("list_runs", nil).Result.Runs), 1)

	rejected := w.held(admin.call("run_pipeline", arguments{"config": harmless}))
	w.good(second.route("reject_change", arguments{"change_id": rejected, "reason": "not today"}))
	w.contains(w.refused(admin.follow(rejected), fault.ChangeRejected).Message, "second has rejected", "not today")
	w.refused(second.approve(rejected), fault.ChangeDecided)
	listed, _ := w.run(0, "", "changes", "list")
	w.contains(listed, "completed", "rejected")
	w.equal(s.end(syscall.SIGTERM), 0)
	w.lacks(shown+w.get(".penstock/store.db"), key)
}

func TestADifferentPlanInvalidatesTheRequest(t *testing.T) {
	w := newWorkspace(t)
	w.folders("inbox", "outbox")
	w.put("inbox/in.csv", "id\n1\n")
	w.put("outbox/out.jsonl", `{"id":0}`+"\n")
	w.publishLocally(named("t", harmless))
	s := w.team("--require-approval")
	operator, admin := s.as("operator"), s.as("admin")
	copied := arguments{"config": pipeline("connection: inbox, path: in.csv", "connection: outbox, path: out.jsonl, write: overwrite")}
	invalidated := func(tool string, with arguments, code fault.Code, cause string, meanwhile func()) {
		t.Helper()
		id := w.held(operator.call(tool, with))
		meanwhile()
		w.contains(w.refused(admin.approve(id), code).Message, cause)
		w.equal([]any{admin.follow(id).Result.State, admin.call("list_runs", nil).Result.Runs}, "[invalidated []]")
	}
	invalidated("run_template", arguments{"id": "t"}, fault.PlanStale, "config", func() { w.publishLocally(named("t", harmless) + "description: other") })
	invalidated("release_template", arguments{"id": "t", "action": "promote", "channel": "qa"}, fault.PlanStale, "template", func() { w.publishLocally(named("t", harmless)) })
	invalidated("run_pipeline", copied, fault.PlanStale, "effects", func() { w.put("outbox/out.jsonl", `{"id":0}`+"\n"+`{"id":-1}`+"\n") })
	invalidated("run_pipeline", copied, fault.PlanStale, "connections", func() {
		w.put("penstock.yaml", strings.Replace(w.get("penstock.yaml"), "root: inbox", "root: ./inbox", 1))
	})
	invalidated("apply", operator.planned(arguments{"config": named("d", harmless)}), fault.PlanStale, "hash", func() {
		w.good(w.ask(named("d", harmless)+"status: stopped", "pipelines", "deploy", "-", "--apply", "--yes"))
	})
	edit := func(text string) func() {
		return func() { s.reloads("reloaded the auth config", func() { w.put("auth.yaml", text) }) }
	}
	invalidated("run_pipeline", copied, fault.TrustReadOnly, "may only read", edit(strings.Replace(teamConfig, "operator, role: operator", "operator, role: viewer", 1)))
	edit(teamConfig)()
	invalidated("run_pipeline", copied, fault.TrustScope, "no longer has a valid token", edit(strings.Replace(teamConfig, "name: operator", "name: renamed", 1)))

	// More rows in the source are no difference.
	id := w.held(operator.call("run_pipeline", copied))
	w.put("inbox/in.csv", "id\n1\n2\n")
	w.good(admin.approve(id))
	w.equal(w.good(operator.follow(id)).Summary.Written, 2)
}

func TestARequestExpires(t *testing.T) {
	w := newWorkspace(t)
	s := w.team("--require-approval=run_pipeline", "--approval-ttl", "300ms")
	w.good(s.as("operator").call("register_template", arguments{"config": harmless, "launch": true}))
	id := w.held(s.as("operator").call("run_pipeline", arguments{"config": harmless}))
	w.refused(s.as("operator").follow(id), fault.ChangeExpired)
	w.refused(s.as("admin").approve(id), fault.ChangeExpired)
	w.equal(s.as("operator").call("list_runs", nil).Result.Runs, "[]")
	w.contains(w.refused(w.ask("", "serve", "--listen", "127.0.0.1:0", "--require-approval=aply"), fault.InvalidArgument).Message, "apply")
}

func TestAnApprovedChangeIsMadeOnceThoughServersDie(t *testing.T) {
	w := newWorkspace(t)
	w.env = []string{"PENSTOCK_STORE=" + pgtest.New(t).URL}
	start := func() *served { return w.team("--require-approval") }
	const requests = 8
	victim, ids := start(), []string{}
	for i := range requests {
		ids = append(ids, w.held(victim.as("operator").call("run_pipeline", arguments{"config": named(fmt.Sprint("p", i), harmless)})))
	}
	// The first are approved while no server runs, and two servers then find them at once.
	victim.end(syscall.SIGKILL)
	for _, id := range ids[:requests/2] {
		w.equal(w.good(w.ask("", "changes", "approve", id)).Result.State, "approved")
	}
	victim = start()
	survivor := start()
	for i, id := range ids[requests/2:] {
		w.put("token", tokenOf("admin"))
		approving := w.start("", "changes", "approve", id, "--api-address", victim.address, "--api-token-file", "token")
		w.until("it is approved", func() bool {
			return survivor.as("admin").call("get_run", arguments{"run_id": id}).Result.State != "pending_approval"
		})
		time.Sleep(time.Duration(i) * 5 * time.Millisecond)
		victim.end(syscall.SIGKILL)
		approving.exit()
		victim = start()
	}
	for _, id := range ids {
		w.equal(w.good(survivor.as("operator").follow(id)).Result.State, "completed")
	}
	w.until("all requests have ended", func() bool {
		return strings.Count(survivor.as("admin").route("list_changes", nil).text, `"state":"completed"`) == requests
	})
	w.equal(len(survivor.as("operator").call("list_runs", nil).Result.Runs), requests)
	w.good(w.ask("", "audit", "verify"))
}

func TestARequestHidesRowsButNotItsPlanAndCanBeWithdrawn(t *testing.T) {
	w := newWorkspace(t)
	w.folders("inbox", "outbox")
	w.put("inbox/in.csv", "id\n1\nprivate-cell\n")
	s := w.team("--require-approval")
	operator := s.as("operator")
	config := pipeline("connection: inbox, path: in.csv", "connection: outbox, path: out.jsonl, write: overwrite") + "transforms: [{type: cast, columns: {id: int}}]\nparams: {key: {secret: true}}"
	asking := func(secret string) answer {
		return operator.call("run_pipeline", arguments{"config": config, "params": arguments{"key": secret}})
	}
	w.refused(asking("out.jsonl"), fault.InvalidArgument)
	w.refused(asking("refuses rows"), fault.InvalidArgument)
	id := w.held(asking("k-93ha71"))
	shown := w.good(s.as("viewer").route("get_change", arguments{"change_id": id})).text
	w.contains(shown, "reject_rows")
	w.lacks(shown, "private-cell", "k-93ha71")

	w.refused(s.as("admin").call("cancel_run", arguments{"run_id": id}), fault.TrustScope)
	w.equal(w.good(operator.call("cancel_run", arguments{"run_id": id})).Result.State, "rejected")
	w.refused(s.as("admin").approve(id), fault.ChangeDecided)
}

func TestAnApprovedRunThatWaitsIsHeldToItsConnections(t *testing.T) {
	w := newWorkspace(t)
	w.folders("outbox", "elsewhere")
	s := w.team("--require-approval=run_pipeline", "--max-runs", "1")
	operator := s.as("operator")
	approved := func(config string) string {
		id := w.held(operator.call("run_pipeline", arguments{"config": config}))
		w.good(s.as("admin").approve(id))
		return id
	}
	w.publishLocally(named("slow", pipeline("type: generator, rows: 1000, rate: 1", "type: log")))
	slow := w.good(operator.call("run_template", arguments{"id": "slow"})).Result.RunID
	waiting := approved(pipeline("type: generator, rows: 2", "connection: outbox, path: out.jsonl"))
	w.put("penstock.yaml", strings.Replace(w.get("penstock.yaml"), "root: outbox", "root: elsewhere", 1))
	w.good(operator.call("cancel_run", arguments{"run_id": slow}))
	w.refused(operator.follow(waiting), fault.PlanStale)
}
