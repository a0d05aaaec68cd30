package test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/internal/api"
	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/op"
)

// A marker is a secret whose two ends no percent-encoding, escaping or quoting changes.
const (
	markerHead, markerTail = "mK7qZx9", "wV4Lr8Tn"
	marker                 = markerHead + `@/ '"\%` + markerTail
)

// markerIn returns the trace of the marker that text has, or "".
func markerIn(text string) string {
	text = strings.ToLower(text)
	for _, end := range []string{markerHead, markerTail} {
		traces := []string{end, hex.EncodeToString([]byte(end))}
		for skipped := range 3 {
			whole := end[skipped:]
			traces = append(traces, base64.StdEncoding.EncodeToString([]byte(whole))[:len(whole)*4/3])
		}
		for _, trace := range traces {
			if trace = strings.ToLower(trace); strings.Contains(text, trace) {
				return trace
			}
		}
	}
	return ""
}

// leakWatch calls whatever the binary offers, and fails where the marker comes out.
type leakWatch struct {
	*workspace
	// with has a value for each argument that is required, or that brings a config or connection in.
	with     arguments
	catalogs map[agent][]offeredTool
}

// watchForLeaks looks at the servers' log and the workspace when the test ends. Planted names the files that the test puts the marker in.
func (w *workspace) watchForLeaks(planted ...string) leakWatch {
	log, err := os.Create(filepath.Join(w.TempDir(), "stderr"))
	w.must(err)
	w.log = log
	watch := leakWatch{w, arguments{"kind": "source", "name": "file", "source": "file", "sink": "log", "pipeline": "p", "id": "p", "action": "launch", "run_id": "none", "hash": "none"}, map[agent][]offeredTool{}}
	w.Cleanup(func() {
		w.must(log.Close())
		for _, folder := range []string{filepath.Dir(log.Name()), w.dir} {
			w.must(filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() || slices.Contains(planted, entry.Name()) {
					return err
				}
				text, err := os.ReadFile(path)
				watch.clean(path, path+string(text))
				return err
			}))
		}
	})
	return watch
}

func (w leakWatch) clean(what, text string) {
	w.Helper()
	if trace := markerIn(text); trace != "" {
		at := strings.Index(strings.ToLower(text), trace)
		w.Errorf("%s shows the secret: %q\nof: %v", what, text[max(min(at, len(text))-200, 0):min(at+100, len(text))], w.with["config"])
	}
}

// calls returns the ways to call an operation: with a config if it takes one, and with a connection if it takes that.
func (w leakWatch) calls(takes, requires []string) (calls []arguments) {
	for _, optional := range [][]string{{"config", "params"}, {"connection"}, nil} {
		call := arguments{}
		for _, name := range takes {
			if value, known := w.with[name]; known && (slices.Contains(requires, name) || slices.Contains(optional, name)) {
				call[name] = value
			} else if slices.Contains(requires, name) {
				w.Fatalf("give this test a value for the argument %s", name)
			}
		}
		if optional == nil && slices.Contains(takes, "config") && slices.Contains(takes, "pipeline") && !slices.Contains(requires, "pipeline") || optional != nil && call[optional[0]] == nil {
			continue
		}
		calls = append(calls, call)
	}
	return calls
}

// offeredTool is an entry of a server's own catalog.
type offeredTool struct {
	Name        string
	InputSchema struct {
		Properties map[string]json.RawMessage
		Required   []string
	}
}

func (w leakWatch) toolsOf(server agent) []offeredTool {
	w.Helper()
	tools, listed := w.catalogs[server]
	if !listed {
		catalog, err := server.ListTools(w.Context(), nil)
		w.must(err)
		w.must(json.Unmarshal(op.Marshal(catalog.Tools), &tools))
		w.catalogs[server] = tools
	}
	return tools
}

// everyTool calls the server's tools, and returns the first answer of each.
func (w leakWatch) everyTool(server agent) map[string]answer {
	w.Helper()
	answers := map[string]answer{}
	for _, tool := range w.toolsOf(server) {
		for i, call := range w.calls(slices.Collect(maps.Keys(tool.InputSchema.Properties)), tool.InputSchema.Required) {
			a := server.call(tool.Name, call)
			if i == 0 {
				answers[tool.Name] = a
			}
			var plan struct{ Result struct{ Hash string } }
			switch w.must(json.Unmarshal([]byte(a.text), &plan)); {
			case plan.Result.Hash != "":
				w.with["hash"] = plan.Result.Hash
			case a.Result.RunID != "":
				w.with["run_id"] = a.Result.RunID
			case tool.Name == "repair_apply" && a.OK:
				// Its config takes the place of the caller's own.
				if given := call["config"].(string); strings.Count(a.Result.Config, markerHead) != strings.Count(given, markerHead) {
					w.Errorf("repair_apply did not hand back the secret: %s\nof: %s", a.text, given)
				}
				a.text = strings.Replace(a.text, string(op.Marshal(a.Result.Config)), "", 1)
			}
			w.clean(tool.Name, a.text)
		}
	}
	return answers
}

// everyCommand runs, as a person would, each command that takes a config or looks at connections or runs.
// Starting a process takes time, so takesPart may pick some by their place in the registry.
func (w leakWatch) everyCommand(takesPart func(place int) bool) {
	w.Helper()
	config, _ := w.with["config"].(string)
	for place, operation := range api.New(connectors.Catalog(), nil).Registry().Operations {
		words := strings.Fields(operation.Command)
		switch takesConfig := operation.Arguments().Member("config") != nil; {
		// convert and the forms of repair --apply print the caller's own config.
		case !takesPart(place) || operation.Name == "convert" || strings.HasPrefix(operation.Name, "repair_"):
			continue
		case takesConfig:
			words = append(words, "--config", "-")
		case operation.Writes || (words[0] != "connections" && words[0] != "runs"):
			continue
		case operation.Arguments().Member("run_id") != nil:
			words = append(words, w.with["run_id"].(string))
		}
		w.cleanCommand(config, words...)
	}
}

func (w leakWatch) cleanCommand(stdin string, words ...string) (output string) {
	w.Helper()
	p := w.start(stdin, words...)
	p.exit()
	output = p.stdout.String() + p.stderr.String()
	w.clean("penstock "+words[0], output)
	return output
}
