package test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

// varying is what differs between two runs of one pipeline.
var varying = regexp.MustCompile(`run_[a-z2-7]{16}|"(started|finished)_at":"[^"]*"`)

func TestEveryOperationAnswersTheSameThroughEveryDoor(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id,zip,amount\n9007199254740993,00417,0.10\n2,<b>,7.25\n")
	w.put("ragged.csv", "a,b\n1\n")
	w.put("penstock.yaml", "connections: {here: {type: file, root: .}}")
	tools := w.agent("--allow-mutations", "--template-store", "sqlite:.penstock/store.db")
	server := w.serve()
	remote := server.operator()
	parked := strings.Replace(csvToJSONL, "name: p", "name: parked", 1) + "schedule: '0 0 1 1 *'"
	parked = strings.Replace(parked, "out.", "parked.", 1)
	tools.install(parked)
	plan := tools.plan(arguments{"config": parked}).Hash
	filtered := csvToJSONL + "params: {floor: {type: float}}\ntransforms: [{type: filter, where: 'amount > ${param.floor}'}]\n"
	broken := pipeline("type: file, pth: in.csv", "type: flie")
	failing := pipeline("type: file, path: ragged.csv", "type: log")
	done := w.good(w.ask(csvToJSONL, "run", "-")).Result.RunID
	failed := w.ask(failing, "run", "-").Result.RunID
	hash := w.repairOf(tools.call("repair", arguments{"config": broken})).Hash

	template := strings.NewReplacer("name: p", "name: t", "out.", "t.").Replace(filtered)
	tools.publish(template)
	covered := map[string]bool{}
	for _, c := range []struct {
		ok      bool
		tool    string
		with    arguments
		command []string
	}{
		{true, "list_connectors", nil, []string{"connectors", "list"}},
		{false, "list_connectors", arguments{"kind": "sinks"}, []string{"connectors", "list", "--kind", "sinks"}},
		{true, "get_connector_schema", arguments{"kind": "sink", "name": "postgres"}, []string{"connectors", "schema", "sink", "postgres"}},
		{false, "get_connector_schema", arguments{"kind": "sink", "name": "generator"}, []string{"connectors", "schema", "--kind", "sink", "generator"}},
		{true, "scaffold_config", arguments{"source": "file", "sink": "sqlite", "name": "my load"}, []string{"init", "file", "sqlite", "--name", "my load"}},
		{true, "validate", arguments{"config": filtered}, []string{"pipelines", "validate", "-"}},
		{false, "validate", arguments{"config": broken}, []string{"pipelines", "validate", "-"}},
		{true, "lint", arguments{"config": csvToJSONL + "params: {a: {}}"}, []string{"pipelines", "lint", "-"}},
		{false, "lint", arguments{"config": csvToJSONL + "params: {a: {}}", "strict": true}, []string{"pipelines", "lint", "-", "--strict"}},
		{true, "repair", arguments{"config": broken}, []string{"pipelines", "repair", "-"}},
		{true, "repair_apply", arguments{"config": broken, "hash": hash}, []string{"pipelines", "repair", "-", "--apply"}},
		{false, "repair_apply", arguments{"config": filtered, "hash": hash}, []string{"pipelines", "repair", "-", "--apply", "--hash", hash}},
		{true, "validate_config", arguments{"config": filtered, "params": arguments{"floor": 1}}, []string{"pipelines", "explain", "-", "--param", "floor=1"}},
		{false, "validate_config", arguments{"config": filtered}, []string{"pipelines", "explain", "-"}},
		{true, "preview", arguments{"config": csvToJSONL, "limit": 2}, []string{"preview", "-", "--limit", "2"}},
		{false, "preview", arguments{"config": csvToJSONL, "limit": 0}, []string{"preview", "-", "--limit", "0"}},
		{false, "preview", arguments{"config": failing}, []string{"preview", "-"}},
		{true, "discover", arguments{"connection": "here", "match": "in"}, []string{"discover", "here", "--match", "in"}},
		{true, "discover", arguments{"config": csvToJSONL}, []string{"discover", "--config", "-"}},
		{false, "discover", arguments{"connection": "there"}, []string{"discover", "there"}},
		{true, "scaffold_config", arguments{"source": "here", "sink": "sqlite"}, []string{"init", "here", "sqlite"}},
		{true, "dry_run", arguments{"config": csvToJSONL, "sample": 1}, []string{"pipelines", "dry-run", "-", "--sample", "1"}},
		{false, "dry_run", arguments{"config": failing}, []string{"pipelines", "dry-run", "-"}},
		{true, "verify", arguments{"config": csvToJSONL}, []string{"verify", "-"}},
		{false, "verify", arguments{"config": filtered, "params": arguments{"floor": 1}}, []string{"verify", "-", "--param", "floor=1"}},
		{true, "doctor", nil, []string{"doctor"}},
		{false, "doctor", arguments{"config": failing}, []string{"doctor", "-"}},
		{true, "run_pipeline", arguments{"config": csvToJSONL, "dry_run": true}, []string{"run", "-", "--dry-run"}},
		{true, "run_pipeline", arguments{"config": filtered, "params": arguments{"floor": 0.1}}, []string{"run", "-", "--param", "floor=0.1"}},
		{false, "run_pipeline", arguments{"config": failing}, []string{"run", "-"}},
		{false, "run_pipeline", arguments{"config": broken}, []string{"run", "-"}},
		{true, "get_run", arguments{"run_id": done}, []string{"runs", "get", done}},
		{false, "get_run", arguments{"run_id": failed}, []string{"runs", "get", failed}},
		{false, "get_run", arguments{"run_id": "none"}, []string{"runs", "get", "none"}},
		{true, "list_runs", arguments{"pipeline": "p", "state": "failed"}, []string{"runs", "list", "p", "--state", "failed"}},
		{true, "list_dead_letters", arguments{"pipeline": "p"}, []string{"dlq", "list", "p"}},
		{true, "replay_dead_letters", arguments{"pipeline": "p", "config": csvToJSONL}, []string{"dlq", "replay", "p", "-"}},
		{false, "replay_dead_letters", arguments{"pipeline": "p", "config": csvToJSONL, "ids": []string{"dl_9"}}, []string{"dlq", "replay", "p", "-", "--ids", "dl_9"}},
		{true, "cancel_run", arguments{"run_id": done}, []string{"runs", "cancel", done}},
		{true, "preview", arguments{"pipeline": "parked"}, []string{"preview", "--pipeline", "parked"}},
		{false, "validate", arguments{"pipeline": "none"}, []string{"pipelines", "validate", "--pipeline", "none"}},
		{true, "deploy", arguments{"config": csvToJSONL}, []string{"pipelines", "deploy", "-"}},
		{true, "deploy", arguments{"pipeline": "parked", "remove": true}, []string{"pipelines", "deploy", "--pipeline", "parked", "--remove"}},
		{false, "deploy", arguments{"config": broken}, []string{"pipelines", "deploy", "-"}},
		{true, "apply", arguments{"config": parked, "hash": plan}, []string{"pipelines", "apply", "-", "--plan-hash", plan}},
		{false, "apply", arguments{"config": parked, "hash": hash}, []string{"pipelines", "apply", "-", "--plan-hash", hash}},
		{true, "inspect", nil, []string{"pipelines", "list"}},
		{true, "inspect", arguments{"pipeline": "parked"}, []string{"pipelines", "inspect", "parked"}},
		{true, "stop", arguments{"pipeline": "parked", "force": true}, []string{"pipelines", "stop", "parked", "--force"}},
		{true, "start", arguments{"pipeline": "parked"}, []string{"pipelines", "start", "parked"}},
		{true, "list_templates", nil, []string{"templates", "list"}},
		{true, "get_template", arguments{"id": "t", "version": "newest"}, []string{"templates", "get", "t", "--version", "newest"}},
		{true, "list_template_rows", arguments{"id": "t", "selection": arguments{"only": []string{"i*"}}}, []string{"templates", "rows", "t", "--only", "i*"}},
		{false, "register_template", arguments{"config": broken}, []string{"templates", "register", "-"}},
		{true, "release_template", arguments{"id": "t", "action": "promote", "channel": "qa", "version": 1}, []string{"templates", "promote", "t", "--channel", "qa", "--version", "1"}},
		{false, "release_template", arguments{"id": "t", "action": "rollback"}, []string{"templates", "rollback", "t"}},
		{true, "run_template", arguments{"id": "t", "params": arguments{"floor": 1}}, []string{"templates", "run", "t", "--param", "floor=1"}},
		{true, "run_template", arguments{"id": "t", "params": arguments{"floor": 1}, "dry_run": true}, []string{"templates", "run", "t", "--param", "floor=1", "--dry-run"}},
		{false, "run_template", arguments{"id": "t"}, []string{"templates", "run", "t"}},
		{false, "scaffold_connector", arguments{"name": "acme", "path": "in.csv"}, []string{"connector", "new", "acme", "--path", "in.csv"}},
		{false, "scaffold_processor", arguments{"name": "filter"}, []string{"processor", "new", "filter"}},
		{false, "start", arguments{"pipeline": "none"}, []string{"pipelines", "start", "none"}},
	} {
		config, _ := c.with["config"].(string)
		tool, command := tools.call(c.tool, c.with), w.ask(config, c.command...)
		same := func(door, got, want string) {
			if got, want = varying.ReplaceAllString(strings.TrimSpace(got), ""), varying.ReplaceAllString(want, ""); got != want {
				t.Errorf("%v by %s:\ngot  %s\nwant %s", c.command, door, got, want)
			}
		}
		same("command", command.text, tool.text)
		if !tool.OK && tool.Error.Code == fault.Unavailable {
			tool, c.command = remote.call(c.tool, c.with), append(c.command, "--api-address", server.address)
			same("command", w.ask(config, c.command...).text, tool.text)
		} else {
			same("a tool with --api-address", remote.call(c.tool, c.with).text, tool.text)
		}
		byGRPC, err := server.grpc(server.token(), c.tool, c.with)
		w.must(err)
		same("gRPC", byGRPC, tool.text)
		if c.tool == "run_pipeline" || c.tool == "run_template" {
			c.with["wait"] = 60
		}
		// A route never waits for a replay.
		if byREST := server.rest(c.tool, c.with); c.tool != "replay_dead_letters" || !c.ok {
			same("REST", byREST.text, tool.text)
			w.equal(byREST.status == http.StatusOK, c.ok)
		} else {
			w.equal(w.parse(server.rest("get_run", arguments{"run_id": w.parse(byREST.text).Result.RunID, "wait": 60}).text).Result.State, "completed")
		}
		if covered[c.tool] = true; tool.OK != c.ok {
			t.Errorf("%s: %s", c.tool, tool.text)
		}
		// Without --json the same call shows a person something.
		p := w.start(config, c.command...)
		if status := p.exit(); (status == 0) != c.ok || (c.ok && p.stdout.Len() == 0) || (!c.ok && p.stderr.Len() == 0) {
			t.Errorf("%v: status %d\n%s%s", c.command, status, &p.stdout, &p.stderr)
		}
	}
	for tool, err := range tools.Tools(t.Context(), nil) {
		if w.must(err); !covered[tool.Name] {
			t.Errorf("%s is not compared", tool.Name)
		}
	}
}
