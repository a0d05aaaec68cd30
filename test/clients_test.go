package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/penstock-io/penstock/internal/testtool"
)

// node runs a script from the clients folder, and returns what it prints.
func (w *workspace) node(script string, args ...string) string {
	w.Helper()
	command := exec.CommandContext(w.Context(), testtool.Need(w, "node"), append([]string{filepath.Join("clients", script)}, args...)...)
	if _, err := os.Stat("clients/node_modules"); err != nil {
		testtool.Lacking(w, "clients/node_modules")
	}
	command.Env, command.Stderr = append(os.Environ(), "HOME="+w.TempDir()), w.Output()
	output, err := command.Output()
	if err != nil {
		w.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func TestTheTypeScriptClient(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id,amount\n9007199254740993,0.10\n")
	w.node("agent.js", binary, w.dir)
	w.equal(w.get("out.jsonl"), `{"id":9007199254740993,"amount":0.10}`+"\n")
}

func TestTheInspectorInStrictMode(t *testing.T) {
	w := newWorkspace(t)
	inspect := func(args ...string) string {
		return w.node("node_modules/.bin/mcp-inspector", append([]string{"--cli", binary, "mcp", "--cwd", w.dir, "-e", "PENSTOCK_ALLOW_MUTATIONS=true"}, args...)...)
	}
	w.contains(inspect("--strict", "--method", "tools/list"), `"run_pipeline"`)
	w.contains(inspect("--method", "tools/call", "--tool-name", "run_pipeline", "--tool-arg", "config="+pipeline("type: generator", "type: file, path: out.csv")), `"completed"`)
}
