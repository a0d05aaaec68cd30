package test

import (
	"cmp"
	"crypto/rand"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/api"
	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestEveryOperationForEveryRoleAndATenantThroughEveryDoor(t *testing.T) {
	w := newWorkspace(t)
	w.folders("inbox", "outbox")
	w.put("inbox/in.csv", "id\n1\n")
	copied := pipeline("connection: inbox, path: in.csv", "connection: outbox, path: out.jsonl")
	parked := named("parked", harmless) + "schedule: '0 0 1 1 *'"
	w.publishLocally(named("t", harmless))
	s := w.team("--require-approval=discard_dead_letters", "--rate-limit", "0")
	boss := s.as("second")
	done := w.good(boss.finish("run_pipeline", arguments{"config": copied})).Result.RunID
	w.good(boss.call("apply", boss.planned(arguments{"config": parked})))
	aChange := func() arguments {
		return arguments{"change_id": w.held(boss.route("discard_dead_letters", arguments{"pipeline": rand.Text(), "all": true}))}
	}
	aPlugin := func() arguments { return arguments{"name": "p" + rand.Text()} }
	fixed := func(with arguments) func() arguments { return func() arguments { return with } }
	config, byName := fixed(arguments{"config": copied}), fixed(arguments{"pipeline": "parked"})

	const allowed, hidden, refused = fault.Code(""), fault.NotFound, fault.TrustTenant
	rights := map[string]struct {
		least access.Role
		// tenant is what an operator with a tenant gets.
		tenant fault.Code
		tool   bool
		with   func() arguments
	}{
		"list_connectors":      {access.Viewer, allowed, true, fixed(nil)},
		"get_connector_schema": {access.Viewer, allowed, true, fixed(arguments{"kind": "sink", "name": "log"})},
		"discover":             {access.Viewer, refused, true, fixed(arguments{"connection": "inbox"})},
		"scaffold_config":      {access.Viewer, refused, true, fixed(arguments{"source": "inbox", "sink": "log"})},
		"validate":             {access.Viewer, refused, true, config},
		"lint":                 {access.Viewer, refused, true, config},
		"repair":               {access.Viewer, refused, true, config},
		"validate_config":      {access.Viewer, refused, true, config},
		"preview":              {access.Viewer, hidden, true, byName},
		"dry_run":              {access.Viewer, refused, true, config},
		"doctor":               {access.Viewer, refused, true, fixed(nil)},
		"verify":               {access.Viewer, refused, true, config},
		"deploy":               {access.Viewer, refused, true, config},
		"inspect":              {access.Viewer, hidden, true, byName},
		"get_flow":             {access.Viewer, hidden, false, byName},
		"get_run":              {access.Viewer, hidden, true, fixed(arguments{"run_id": done})},
		"list_runs":            {access.Viewer, allowed, true, fixed(nil)},
		"count_dead_letters":   {access.Viewer, allowed, false, fixed(nil)},
		"list_dead_letters":    {access.Viewer, hidden, true, byName},
		"list_templates":       {access.Viewer, allowed, true, fixed(nil)},
		"get_template":         {access.Viewer, allowed, true, fixed(arguments{"id": "t"})},
		"list_template_rows":   {access.Viewer, allowed, true, fixed(arguments{"id": "t"})},
		"list_changes":         {access.Viewer, allowed, false, fixed(nil)},
		"get_change":           {access.Viewer, hidden, false, aChange},
		"repair_apply":         {access.Operator, refused, true, fixed(arguments{"config": copied, "hash": w.repairOf(boss.call("repair", config())).Hash})},
		"run_pipeline":         {access.Operator, refused, true, fixed(arguments{"config": named("once", harmless)})},
		"cancel_run":           {access.Operator, hidden, true, fixed(arguments{"run_id": done})},
		"replay_dead_letters":  {access.Operator, hidden, true, fixed(arguments{"pipeline": "other", "config": named("other", harmless)})},
		"discard_dead_letters": {access.Operator, hidden, false, fixed(arguments{"pipeline": "parked", "all": true})},
		"register_template":    {access.Operator, refused, true, fixed(arguments{"config": named("u", harmless)})},
		"release_template":     {access.Operator, refused, true, fixed(arguments{"id": "t", "action": "launch"})},
		"run_template":         {access.Operator, allowed, true, fixed(arguments{"id": "t"})},
		"apply":                {access.Operator, refused, true, func() arguments { return boss.planned(arguments{"config": parked}) }},
		"scaffold_connector":   {access.Operator, refused, true, aPlugin},
		"scaffold_processor":   {access.Operator, refused, true, aPlugin},
		"start":                {access.Operator, hidden, true, byName},
		"stop":                 {access.Operator, hidden, true, byName},
		"approve_change":       {access.Admin, fault.TrustScope, false, aChange},
		"reject_change":        {access.Admin, fault.TrustScope, false, aChange},
		"list_audit":           {access.Admin, fault.TrustScope, false, fixed(nil)},
		"verify_audit":         {access.Admin, fault.TrustScope, false, fixed(nil)},
	}
	outcome := func(envelope string) fault.Code {
		if envelope == "" {
			return "no such tool"
		}
		return cmp.Or(w.parse(envelope).Error, &fault.Error{}).Code
	}
	for rank, principal := range []string{"viewer", "operator", "admin", "eu"} {
		token := tokenOf(principal)
		catalog := s.catalog(token)
		for _, o := range api.New(connectors.Catalog(), io.Discard).Registry().Operations {
			row, listed := rights[o.Name]
			if !listed {
				// It is for the workspace alone.
				_, err := s.grpc(token, o.Name, nil)
				w.equal([]any{o.Name, o.Route, status.Code(err), s.tool(token, o.Name, nil)}, []any{o.Name, "", grpccodes.Unimplemented, ""})
				continue
			}
			want := allowed
			if principal == "eu" {
				want = row.tenant
			} else if rank < slices.Index(row.least.Choices(), string(row.least)) {
				want = map[access.Role]fault.Code{access.Operator: fault.TrustReadOnly, access.Admin: fault.TrustScope}[row.least]
			}
			overMCP := want
			if !row.tool || want == fault.TrustReadOnly {
				overMCP = outcome("")
			}
			byGRPC, err := s.grpc(token, o.Name, row.with())
			w.must(err)
			w.equal([]any{principal, o.Name, outcome(s.tool(token, o.Name, row.with())), outcome(s.restAs(token, o.Name, row.with()).text), outcome(byGRPC)}, []any{principal, o.Name, overMCP, want, want})
			if overMCP != hidden {
				w.equal([]any{principal, o.Name, slices.Contains(catalog, o.Name)}, []any{principal, o.Name, overMCP == allowed})
			}
		}
	}
}

func TestOnlyAnAdminVouchesForATemplate(t *testing.T) {
	w := newWorkspace(t)
	w.folders("inbox", "outbox")
	w.put("in.csv", "id\n1\n")
	w.put("inbox/in.csv", "id\n2\n")
	db := pgtest.New(t)
	s := w.team()
	admin, operator := s.as("admin"), s.as("operator")
	for config, code := range map[string]fault.Code{
		csvToJSONL: fault.TrustPath,
		pipeline("type: file, path: '${param.from}', format: csv", "type: log") + "params: {from: {required: true}}": fault.TrustPath,
		pipeline("type: postgres, url: '${env:HOME}', table: t", "type: log"):                                        fault.TrustDirective,
		pipeline("type: postgres, url: '"+db.URL+"', table: t", "type: log"):                                         fault.TrustHost,
		"{kind: sink-template, name: k, sink: {type: sqlite, path: out.db}}":                                         fault.TrustPath,
		"{kind: deployment, name: d, dlq: {sink: {type: file, path: dead.jsonl}}}":                                   fault.TrustPath,
		harmless + "transforms: [{type: join, on: {id: id}, source: {type: file, path: in.csv}}]":                    fault.TrustPath,
	} {
		w.contains(w.refused(operator.call("register_template", arguments{"config": config}), code).Message, "only an admin")
	}
	w.good(admin.call("register_template", arguments{"config": csvToJSONL}))
	w.refused(operator.call("release_template", arguments{"id": "p", "action": "launch"}), fault.TrustPath)
	w.refused(operator.call("release_template", arguments{"id": "p", "action": "promote", "channel": "qa"}), fault.TrustPath)
	w.good(admin.call("release_template", arguments{"id": "p", "action": "launch"}))
	w.good(operator.finish("run_template", arguments{"id": "p"}))
	w.good(operator.call("register_template", arguments{"config": pipeline("connection: inbox, path: in.csv", "connection: outbox, path: out.jsonl"), "launch": true}))
	w.good(operator.finish("run_template", arguments{"id": "p"}))
	w.equal(w.get("out.jsonl")+w.get("outbox/out.jsonl"), `{"id":1}`+"\n"+`{"id":2}`+"\n")
	w.refused(operator.call("release_template", arguments{"id": "p", "action": "rollback"}), fault.TrustPath)

	// What passed where it was registered is screened again where it runs.
	w.good(w.serve("--auth-config", "auth.yaml", "--store", "sqlite:other.db").as("operator").route("register_template", arguments{"launch": true, "config": csvToJSONL}))
	w.refused(w.team("--store", "sqlite:other.db").as("admin").call("run_template", arguments{"id": "p"}), fault.TrustPath)
}

func TestATenantHasItsOwnPositionsAndSeesNothingElse(t *testing.T) {
	w := newWorkspace(t)
	w.folders("inbox")
	w.alterSQLite("shop.db", "create table t (id integer primary key, region text, n text); insert into t values (1, 'eu', '1'), (2, 'us', '2'), (3, 'eu', 'not-a-number')")
	source := "type: sqlite, path: shop.db, table: t, read: incremental, cursor: id"
	w.publishLocally(pipeline(source, "type: file, path: '${tenant}.jsonl'")+"dlq: {}\ntransforms: [{type: filter, where: 'region == ${tenant}'}, {type: cast, columns: {n: int}}]",
		named("shared", pipeline(source, "type: sqlite, path: all.db, write: append")), "{kind: deployment, name: patient, retry: {attempts: 1}}")
	s := w.team()
	eu, us, operator := s.as("eu"), s.as("us"), s.as("operator")
	w.good(operator.call("apply", operator.planned(arguments{"config": named("secret-plans", harmless) + "status: stopped"})))

	run := arguments{"id": "p", "idempotency_key": "k", "overlay": "patient"}
	theirs, ours := w.good(us.finish("run_template", run)).Result.RunID, w.good(eu.finish("run_template", run)).Result.RunID
	w.equal(w.get("eu.jsonl")+w.get("us.jsonl"), `{"id":1,"region":"eu","n":1}`+"\n"+`{"id":2,"region":"us","n":2}`+"\n")
	w.refused(operator.call("run_template", arguments{"id": "p"}), fault.ConfigUnresolved)
	for _, c := range []struct {
		who  member
		rows int
	}{{operator, 3}, {eu, 3}, {eu, 0}, {us, 3}, {operator, 0}} {
		w.equal(w.good(c.who.finish("run_template", arguments{"id": "shared"})).Summary.Written, c.rows)
	}
	for _, more := range []arguments{{"env": arguments{"A": "b"}}, {"overlay": arguments{"dlq": arguments{}}}, {"overlay": "dlq: {}"}, {"id": "shared", "resync": []string{"*"}}} {
		with := arguments{"id": "p"}
		maps.Copy(with, more)
		w.refused(eu.call("run_template", with), fault.TrustTenant)
	}
	w.equal(w.good(us.finish("run_template", arguments{"id": "p", "resync": []string{"*"}})).Summary.Written, 1)

	absent := eu.call("get_run", arguments{"run_id": "run_absent"}).text
	w.equal(strings.Replace(eu.call("get_run", arguments{"run_id": theirs}).text, theirs, "run_absent", 1), absent)
	w.refused(eu.call("list_dead_letters", arguments{"pipeline": "p@us"}), fault.NotFound)
	w.refused(eu.call("replay_dead_letters", arguments{"pipeline": "p", "config": harmless}), fault.TrustTenant)
	letters := eu.call("list_dead_letters", arguments{"pipeline": "p"})
	w.equal(len(w.lettersIn(letters)), 1)
	seen := letters.text + eu.call("list_runs", nil).text + eu.call("inspect", nil).text + eu.call("inspect", arguments{"pipeline": "p@eu"}).text +
		eu.call("list_connectors", nil).text + eu.call("list_template_rows", arguments{"id": "p"}).text
	w.contains(seen, ours)
	w.lacks(seen, theirs, "@us", `"pipeline":"shared"`, "secret-plans", "inbox", "not-a-number")
	w.contains(w.good(eu.call("replay_dead_letters", arguments{"pipeline": "p"})).text, `"pipeline":"p@eu"`)
	w.contains(operator.call("list_runs", nil).text, theirs, ours)
}

func TestAPrincipalIsKeptToItsConnections(t *testing.T) {
	w := newWorkspace(t)
	w.folders("inbox", "outbox", "payroll")
	w.put("inbox/in.csv", "id\n1\n")
	w.put("payroll/in.csv", "id\n9\n")
	own, theirs := pipeline("connection: inbox, path: in.csv", "connection: outbox, path: out.jsonl"), named("pay", pipeline("connection: payroll, path: in.csv", "type: log"))
	w.publishLocally(named("t", own), strings.Replace(theirs, "name: pay", "name: pay-template", 1))
	s := w.team("--allow-path", ".")
	narrow, operator := s.as("narrow"), s.as("operator")
	w.good(operator.call("apply", operator.planned(arguments{"config": theirs + "status: stopped"})))
	w.good(operator.call("apply", operator.planned(arguments{"config": named("open", own) + "status: stopped"})))
	foreign := w.good(operator.finish("run_pipeline", arguments{"pipeline": "pay"})).Result.RunID
	w.good(operator.finish("run_pipeline", arguments{"config": strings.Replace(theirs, "name: pay", "name: once", 1)}))

	mine := w.good(narrow.finish("run_pipeline", arguments{"config": own})).Result.RunID
	w.good(narrow.call("run_template", arguments{"id": "t", "dry_run": true}))
	w.good(narrow.call("inspect", arguments{"pipeline": "open"}))
	for _, config := range []string{
		theirs, pipeline("connection: absent", "type: log"), pipeline("type: file, path: payroll/in.csv", "type: log"),
		pipeline("connection: '${param.c}', path: in.csv", "type: log") + "params: {c: {default: payroll}}",
		own + "transforms: [{type: join, on: {id: id}, source: {connection: payroll, path: in.csv}}]",
		own + "dlq: {sink: {connection: payroll, path: dead.jsonl}}",
		named("once", own),
	} {
		w.refused(narrow.call("run_pipeline", arguments{"config": config}), fault.TrustConnection)
	}
	w.refused(narrow.call("run_template", arguments{"id": "pay-template"}), fault.TrustConnection)
	w.refused(narrow.call("deploy", arguments{"config": named("pay", own)}), fault.TrustConnection)
	w.refused(narrow.call("discover", arguments{"connection": "payroll"}), fault.NotFound)
	w.refused(narrow.call("get_run", arguments{"run_id": foreign}), fault.NotFound)
	w.contains(s.as("admin").route("list_audit", arguments{"principal": "narrow", "action": "discover"}).text, `"outcome":"denied"`)
	w.good(narrow.call("register_template", arguments{"config": named("t", own), "launch": true}))
	for _, config := range []string{named("pay-template", own), "kind: deployment\nname: o\ndlq: {sink: {connection: outbox, path: dead.jsonl}}"} {
		w.refused(narrow.call("register_template", arguments{"config": config}), fault.TrustConnection)
	}
	w.refused(narrow.call("release_template", arguments{"id": "pay-template", "action": "deprecate"}), fault.TrustConnection)
	for _, caller := range []member{operator, narrow} {
		w.good(caller.finish("run_pipeline", arguments{"config": named(caller.name, harmless), "idempotency_key": "k"}))
	}
	for _, tool := range []string{"inspect", "preview", "verify", "start", "stop", "list_dead_letters", "run_pipeline", "deploy", "validate"} {
		w.refused(narrow.call(tool, arguments{"pipeline": "pay"}), fault.NotFound)
	}
	seen := narrow.call("list_runs", nil).text + narrow.call("inspect", nil).text + narrow.call("list_connectors", nil).text + narrow.call("doctor", nil).text + narrow.call("inspect", arguments{"pipeline": "pai"}).text
	w.contains(seen, mine, `"pipeline":"open"`, "outbox")
	w.lacks(seen, "pay", `"once"`)
}

func TestATenantsDryRunShowsNoRowsAndWarnsOfASharedTarget(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id,note\n1,theirs-a\ntheirs-b,x\n")
	w.publishLocally(pipeline("type: file, path: in.csv", "type: file, path: out.jsonl, write: overwrite") + "transforms: [{type: cast, columns: {id: int}}]\ndlq: {}")
	s, dry := w.team(), arguments{"id": "p", "dry_run": true}
	w.contains(w.good(s.as("operator").call("run_template", dry)).text, "theirs-a", "theirs-b")
	seen := w.good(s.as("eu").call("run_template", dry)).text
	w.lacks(seen, "theirs-")
	w.contains(seen, "reject_rows", "what other tenants have written")
}
