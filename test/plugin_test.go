package test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// unrulyPlugins returns their folder.
var unrulyPlugins = sync.OnceValues(func() (string, error) {
	folder := filepath.Join(filepath.Dir(binary), "plugins")
	for name, env := range map[string][]string{"unruly": nil, "unruly.wasm": {"GOOS=wasip1", "GOARCH=wasm"}} {
		command := exec.Command("go", "build", "-o", filepath.Join(folder, name), "./unruly")
		command.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w\n%s", err, output)
		}
	}
	return folder, nil
})

func withPlugins(t *testing.T) *workspace {
	w := newWorkspace(t)
	folder, err := unrulyPlugins()
	w.must(err)
	w.env = append(w.env, "PENSTOCK_CONNECTORS_PATH="+folder, "XDG_CACHE_HOME="+filepath.Dir(binary))
	return w
}

func (w *workspace) has(name string) bool {
	_, err := os.Stat(filepath.Join(w.dir, name))
	return err == nil
}

func anns(last int) (lines string) {
	for id := 1; id <= last; id++ {
		lines += fmt.Sprintf(`{"id":%d,"email":"ann%[1]d@example.org"}`+"\n", id)
	}
	return lines
}

func TestScaffoldedPluginsAreBuiltInstalledAndRunByTheirNextSteps(t *testing.T) {
	w := newWorkspace(t)
	w.dir = filepath.Join(w.dir, "it's here")
	w.put("penstock.yaml", "")
	cache := t.TempDir()
	w.env = append(w.env, "XDG_CACHE_HOME="+cache)
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	w.must(err)
	a := w.agent("--allow-mutations", "--connectors.path", "plugins")
	for tool, name := range map[string]string{"scaffold_connector": "acme", "scaffold_processor": "shout"} {
		var made struct {
			Result struct {
				NextSteps []string `json:"next_steps"`
			}
		}
		w.must(json.Unmarshal([]byte(w.good(a.call(tool, arguments{"name": name})).text), &made))
		steps := exec.Command("sh", "-ec", strings.Join(made.Result.NextSteps, "\n"))
		steps.Dir, steps.Env = t.TempDir(), w.command().Env
		steps.Env = append(steps.Env, "GOPROXY=off", "GOFLAGS=-trimpath", "GOMODCACHE="+t.TempDir(), "GOCACHE="+strings.TrimSpace(string(goCache)))
		output, err := steps.CombinedOutput()
		if w.contains(string(output), "ok  ", name+"  "); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}

	var listed struct {
		Result struct{ Sources, Sinks, Transforms []connector.Info }
	}
	w.must(json.Unmarshal([]byte(a.call("list_connectors", nil).text), &listed))
	w.equal(listed.Result.Sources[len(listed.Result.Sources)-1], connector.Info{Name: "acme", Description: "Reads numbered greetings.", Tier: connector.Experimental, Plugin: true})
	w.contains(a.call("get_connector_schema", arguments{"kind": "transform", "name": "shout"}).text, "The column of text to read.", "plugin_memory_mib")
	w.good(a.call("preview", arguments{"config": w.good(a.call("scaffold_config", arguments{"source": "acme", "sink": "acme"})).Result.Config}))

	config := pipeline("type: acme, rows: 2, read: incremental", "type: acme, path: out.jsonl") + "transforms: [{type: shout, column: message}]\n"
	typo := w.refused(a.call("validate", arguments{"config": strings.Replace(config, "rows", "rowz", 1)}), fault.FieldUnknown)
	w.equal([]any{typo.Line, typo.Fix.Value}, []any{2, "rows"})
	w.contains(string(w.good(a.call("preview", arguments{"config": config})).Result.Records), "HELLO 2")
	w.good(a.call("dry_run", arguments{"config": config}))
	w.equal(w.has("out.jsonl"), false)
	w.good(a.call("run_pipeline", arguments{"config": config}))
	w.equal(w.good(a.call("run_pipeline", arguments{"config": strings.Replace(config, "rows: 2", "rows: 3", 1)})).Summary.Written, 1)
	w.equal(w.get("out.jsonl"), `{"id":1,"message":"hello 1","upper":"HELLO 1"}
{"id":2,"message":"hello 2","upper":"HELLO 2"}
{"id":3,"message":"hello 3","upper":"HELLO 3"}
`)
	w.refused(a.call("run_pipeline", arguments{"config": config, "resync": true}), fault.SinkNotEmpty)
	w.equal(w.good(a.call("run_pipeline", arguments{"config": strings.Replace(config, "out.jsonl", "other.jsonl", 1)})).Summary.Written, 2)
	compiled, err := filepath.Glob(filepath.Join(cache, "penstock/wasm/*/*"))
	w.equal([]any{len(compiled), err}, []any{1, nil})
}

func TestAScaffoldStaysInsideAndReplacesNothing(t *testing.T) {
	w, outside, allowed := newWorkspace(t), t.TempDir(), t.TempDir()
	w.put("taken/notes.txt", "mine")
	w.must(os.Symlink(outside, filepath.Join(w.dir, "link")))
	a := w.agent("--allow-mutations", "--allow-path", allowed)
	for path, code := range map[string]fault.Code{"taken": fault.InvalidArgument, "taken/notes.txt": fault.InvalidArgument, ".": fault.InvalidArgument,
		"../out": fault.TrustPath, "link/in": fault.TrustPath, outside: fault.TrustPath, ".penstock/in": fault.TrustPath} {
		w.refused(a.call("scaffold_connector", arguments{"name": "acme", "path": path}), code)
	}
	for _, with := range []arguments{{"name": `a"b`}, {"name": "../a"}, {"name": "postgres"}, {"name": "a", "module": "a\nreplace b"}, {"name": "a", "module": "fmt"}} {
		w.refused(a.call("scaffold_connector", with), fault.InvalidArgument)
	}
	left, err := os.ReadDir(outside)
	w.equal([]any{left, err, w.get("taken/notes.txt"), w.has("taken/go.mod")}, []any{[]any{}, nil, "mine", false})
	w.good(a.call("scaffold_processor", arguments{"name": "acme", "path": allowed}))
}

func TestAPluginThatGoesWrongLosesNoRowAndLeavesTheServerUp(t *testing.T) {
	w := withPlugins(t)
	w.put("penstock.yaml", `connections:
  in: {type: unruly, api_key: hunter2hunter2, plugin_timeout: 2s}
  out: {type: unruly, access: write, root: ., plugin_timeout: 2s}`)
	s := w.serve()
	for i, c := range []struct {
		where, what string
		code        fault.Code
		said        string
	}{
		{"in-source", "crash", fault.PluginCrashed, "panic: out of cheese"},
		{"in-source", "quit", fault.PluginCrashed, "about to quit ***"},
		{"in-source", "hang", fault.PluginHung, "about to hang"},
		{"in-source", "babble", fault.PluginProtocol, `"all work and no play" where a message should start; its stderr ends: about to babble`},
		{"in-source", "garble", fault.PluginProtocol, "no valid string"},
		{"in-source", "forget", fault.PluginProtocol, "without a checkpoint"},
		{"before-commit", "crash", fault.PluginCrashed, "during commit"},
		{"after-commit", "quit", fault.PluginCrashed, "about to quit"},
		{"after-commit", "babble", fault.PluginProtocol, "about to babble"},
	} {
		out := fmt.Sprint("out", i, ".jsonl")
		run := arguments{"wait": 60, "config": strings.Replace(pipeline("connection: in, read: incremental", "connection: out, path: "+out), "name: p", fmt.Sprint("name: p", i), 1)}
		w.put(c.where, c.what)
		w.contains(w.refused(s.post("/v1/runs", run), c.code).Message, c.said)
		w.contains(w.good(s.post("/v1/runs", run)).text, "exactly_once")
		w.equal(w.get(out), anns(6))
	}
	if strings.Contains(s.logged(), "hunter2") {
		t.Error("the log has the secret")
	}
}

func TestAPluginThatEndsEarlyOverwritesNothingAndItsCopyIsVerified(t *testing.T) {
	w := withPlugins(t)
	config := pipeline("type: unruly", "type: unruly, path: out.jsonl, write: overwrite")
	w.copied(config)
	w.put("in-source", "quit")
	w.refused(w.ask(config, "run", "-"), fault.PluginCrashed)
	w.equal(w.get("out.jsonl"), anns(6))
	w.put("out.jsonl", anns(5))
	w.mismatching(config)
}

func TestAnUntrustedConfigReachesAPluginOnlyThroughAConnection(t *testing.T) {
	w := withPlugins(t)
	w.put("penstock.yaml", `connections:
  masked: {type: unruly, mask: {email: redact}}
  narrow: {type: unruly, streams: [pets]}`)
	a, direct := w.agent("--allow-path", "."), arguments{"config": pipeline("type: unruly", "type: log")}
	w.good(a.call("validate", direct))
	w.good(a.call("deploy", direct))
	for _, tool := range []string{"preview", "validate_config", "discover", "verify"} {
		w.refused(a.call(tool, direct), fault.TrustCommand)
	}
	w.equal(w.has("built"), false)

	through := func(settings string) answer {
		return a.call("preview", arguments{"config": pipeline("connection: "+settings, "type: log")})
	}
	w.contains(string(w.good(through("masked")).Result.Records), `{"id":1,"email":"***"}`)
	w.refused(through("masked, api_key: mine"), fault.TrustOverride)
	w.refused(through("narrow"), fault.TrustStream)
	odd := w.refused(through("narrow, rows: 3"), fault.FieldInvalid)
	w.equal([]any{odd.ConfigPath, odd.Line, odd.Message}, []any{"/source/rows", 2, "rows must be even"})
	w.put("in-source", "crash")
	if crashed := through("masked"); w.refused(crashed, fault.PluginCrashed) != nil && strings.Contains(crashed.text, "ann4") {
		t.Errorf("its stderr shows a masked value: %s", crashed.text)
	}
}

func TestAProcessorIsHeldToItsLimitsAndAccountsForEachRow(t *testing.T) {
	w := withPlugins(t)
	w.put("in.csv", "id\n1\n2\n3\n")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	defer func() { w.must(listener.Close()) }()
	a := w.agent("--allow-mutations")
	run := func(settings, more string) answer {
		return a.call("run_pipeline", arguments{"config": csvToJSONL + "transforms: [{type: unruly, do: " + settings + "}]\n" + more})
	}
	w.refused(run("spin, plugin_timeout: 500ms", ""), fault.PluginHung)
	w.refused(run("sleep, plugin_timeout: 500ms", ""), fault.PluginHung)
	w.refused(run("hoard, plugin_memory_mib: 64", ""), fault.PluginLimit)
	w.contains(w.refused(run("crash", ""), fault.PluginCrashed).Message, "panic: out of cheese")
	w.contains(w.refused(run("pry, at: '"+listener.Addr().String()+"'", ""), fault.TransformFailed).Message, "read: false, wrote: false, dialed: false, variables: 1")
	w.contains(w.refused(run("lose", ""), fault.PluginProtocol).Message, "no Drops")
	w.equal([]any{w.refused(run("reject", ""), fault.CheckFailed).Line, w.has("out.jsonl")}, []any{3, false})
	w.contains(w.refused(run("empty", ""), fault.PluginProtocol).Message, "no Drops")
	w.contains(w.good(run("reject", "dlq: {}")).text, `"dead_lettered":1`)
	w.equal(w.get("out.jsonl"), "{\"id\":1}\n{\"id\":3}\n")
}

func TestWhatIsNoPluginIsNamedAndStartedOnlyWhenAskedFor(t *testing.T) {
	w := newWorkspace(t)
	for name, script := range map[string]string{"talker": "touch started; echo hello; echo oops >&2", "future.sh": "printf PSK2............", "postgres": "", "twice.py": "", "twice.bak": ""} {
		w.put("plugins/"+name, "#!/bin/sh\n"+script+"\n")
		w.must(os.Chmod(filepath.Join(w.dir, "plugins", name), 0o755))
	}
	w.put("plugins/README.md", "")
	w.put("plugins/empty.wasm", "")
	w.put("plugins/unready", "")
	w.put("in.csv", "id\n1\n")
	a := w.agent("--allow-mutations", "--connectors.path", "plugins")
	w.good(a.call("run_pipeline", arguments{"config": csvToJSONL}))
	w.equal(w.has("started"), false)

	listed := w.good(a.call("list_connectors", nil))
	w.equal(len(listed.Result.Findings), 6)
	w.contains(listed.text, `talker sent \"hello\"`, "version 2", "chmod +x", "The name postgres is taken", "empty cannot be started", "two files have that name")
	w.refused(a.call("validate", arguments{"config": pipeline("type: talker, any: thing", "type: log")}), fault.PluginProtocol)
	w.refused(a.call("get_connector_schema", arguments{"kind": "sink", "name": "future"}), fault.PluginUnusable)
	reader := w.agent("--allow-path", ".", "--connectors.path", "plugins")
	w.refused(reader.call("validate_config", arguments{"config": pipeline("type: file, path: in.csv", "type: file, path: plugins/talker, format: csv")}), fault.TrustPath)
}

func TestAStoredSecretStaysOneWhenItsPluginHasGone(t *testing.T) {
	w := withPlugins(t)
	config := pipeline("type: unruly, login: hunter2hunter2", "type: log") + "status: stopped\n"
	w.good(w.ask(config, "pipelines", "deploy", "-", "--apply", "--yes"))
	w.env = nil
	if shown := w.serve().operator().call("inspect", arguments{"pipelineId": "p"}); strings.Contains(w.good(shown).text, "hunter2") || !strings.Contains(shown.Result.Config, "login") {
		t.Error(shown.text)
	}
}
