package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.yaml.in/yaml/v4"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/mcp"
)

func TestAnAgentGetsFromNothingToMovedRows(t *testing.T) {
	w := newWorkspace(t)
	w.put("data/orders.csv", "id,zip,amount\n9007199254740993,00417,0.10\n")
	a := w.agent("--allow-mutations")
	draft := w.good(a.call("scaffold_config", arguments{"source": "file", "sink": "file"})).Result.Config

	misspelt := strings.Replace(draft, "# delimiter", "delimeter", 1)
	fix := w.refused(a.call("validate", arguments{"config": misspelt}), fault.FieldUnknown).Fix
	w.equal(fix, &fault.Fix{Op: fault.FixRename, ConfigPath: "/source/delimeter", Value: "delimiter"})

	w.equal(string(w.good(a.call("preview", arguments{"config": draft})).Result.Records), `[{"id":"9007199254740993","zip":"00417","amount":"0.10"}]`)
	w.good(a.call("list_runs", nil))
	w.equal(w.files(), "data")
	for range 2 {
		w.equal(w.good(a.call("run_pipeline", arguments{"config": draft})).Summary.Written, 1)
	}
	w.equal(w.get("out/orders.jsonl"), `{"id":9007199254740993,"zip":"00417","amount":0.10}`+"\n")
}

func TestAReadOnlyServerReachesNothingLocal(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "a\n1\n")
	a := w.agent()
	for tool, err := range a.Tools(t.Context(), nil) {
		if w.must(err); !tool.Annotations.ReadOnlyHint {
			t.Errorf("%s is offered", tool.Name)
		}
	}
	if _, err := a.CallTool(t.Context(), &sdk.CallToolParams{Name: "run_pipeline", Arguments: arguments{"config": csvToJSONL}}); err == nil {
		t.Error("run_pipeline can be called")
	}
	for source, code := range map[string]fault.Code{
		"type: file, path: in.csv":                 fault.TrustPath,
		"type: sqlite, path: in.db, table: t":      fault.TrustPath,
		"type: generator, rows: '${env:HOME}'":     fault.TrustDirective,
		"type: generator, rows: '${file:in.csv}'":  fault.TrustDirective,
		"type: generator, rows: '${secret:UNSET}'": fault.TrustDirective,
	} {
		with := arguments{"config": pipeline(source, "type: log")}
		w.good(a.call("validate", with))
		w.contains(w.refused(a.call("preview", with), code).Suggestion, "--allow-")
		w.refused(a.call("validate_config", with), code)
	}
	w.good(a.call("preview", arguments{"config": pipeline("type: generator", "type: log")}))
	w.equal(w.files(), "in.csv")
}

func TestWrongArgumentsGetAnEnvelope(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent("--allow-mutations")
	for _, with := range []arguments{nil, {"config": 7}, {"config": csvToJSONL, "limit": "3"}, {"config": csvToJSONL, "limit": 1.5}, {"config": csvToJSONL, "allow": true}} {
		w.refused(a.call("preview", with), fault.InvalidArgument)
	}
	// Stdin and stdout are the protocol's.
	w.refused(a.call("preview", arguments{"config": pipeline("type: file, path: '-'", "type: log")}), fault.FieldInvalid)
	w.refused(a.call("preview", arguments{"config": pipeline("type: file, path: /dev/stdin", "type: log")}), fault.FieldInvalid)
	w.refused(a.call("run_pipeline", arguments{"config": pipeline("type: generator", "type: file, path: /dev/stdout, format: csv")}), fault.FieldInvalid)
}

func TestRoughInputOnStdio(t *testing.T) {
	w := newWorkspace(t)
	slow, _ := json.Marshal(pipeline("type: generator, rows: 3, rate: 5", "type: file, path: out.jsonl"))
	stdout, _ := w.run(0, strings.Join([]string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`, `{oops`, ``, `{"id":2}`, `[]`, strings.Repeat("x", mcp.MaxLineBytes+1),
		`[{"jsonrpc":"2.0","id":3,"method":"ping"},{"jsonrpc":"2.0","method":"notifications/initialized"}]` + "\r",
		`{"jsonrpc":"2.0","id":4,"method":"nonsense"}`,
		`{"jsonrpc":"2.0","id":"last","method":"tools/call","params":{"name":"run_pipeline","arguments":{"config":` + string(slow) + `}}}`,
	}, "\n"), "mcp", "--allow-mutations")
	w.contains(stdout, `"protocolVersion":"2024-11-05"`, `"id":null,"error":{"code":-32700`, `"id":2,"error":{"code":-32600`, "longer than",
		`[{"jsonrpc":"2.0","id":3,"result":{}}]`, `"id":4,"error":{"code":-32601`, `"state":"completed"`)
	w.equal(strings.Count(stdout, "\n"), 8)
	w.equal(strings.Count(w.get("out.jsonl"), "\n"), 3)
}

func TestTheCatalogLeavesRoomForAllItsTools(t *testing.T) {
	w := newWorkspace(t)
	listed, err := w.librarian().ListTools(t.Context(), nil)
	w.must(err)
	text, _ := json.Marshal(listed.Tools)
	if each := len(text) / len(listed.Tools); each*32 > 28_000 || listed.CacheScope == "public" {
		t.Errorf("a tool takes %d bytes, and the list may be cached as %q", each, listed.CacheScope)
	}
}

func TestTheSchemaResourceJudgesFilesAsValidateDoes(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent()
	resource := func(name string) string {
		read, err := a.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "penstock://" + name})
		w.must(err)
		return read.Contents[0].Text
	}
	var schema jsonschema.Schema
	w.must(json.Unmarshal([]byte(resource("pipeline.schema.json")), &schema))
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	w.must(err)
	for config, valid := range map[string]bool{
		codeBlocks(resource("llms.txt"), "yaml")[0]:                                              true,
		pipeline("type: generator, rows: '${env:N}'", "type: sqlite, path: a.db, key: id"):       true,
		pipeline("type: generator, row: 1", "type: log"):                                         false,
		pipeline("type: file", "type: log"):                                                      false,
		pipeline("type: generator", "type: log") + "transforms: [{type: filter, when: 'a > 1'}]": false,
	} {
		var document any
		w.must(yaml.Load([]byte(config), &document))
		if err := resolved.Validate(document); (err == nil) != valid || a.call("validate", arguments{"config": config}).OK != valid {
			t.Errorf("%s: want valid %t; the schema says %v", config, valid, err)
		}
	}
	w.contains(resource("errors.json"), string(fault.FieldUnknown))
}

func TestResultsStaySmallAndSaySo(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent("--allow-mutations")
	var names, keys []string
	for i := range 3000 {
		names, keys = append(names, fmt.Sprint("column", i)), append(keys, fmt.Sprintf("key%d: 1", i))
	}
	w.put("wide.csv", strings.Join(slices.Repeat([]string{strings.Join(names, ",")}, 50), "\n"))
	w.put("long.csv", "v\n"+strings.Repeat(strings.Repeat("\x01é", 20_000)+"\n", 150))
	for _, got := range []answer{
		a.call("preview", arguments{"config": pipeline("type: file, path: wide.csv", "type: log"), "limit": 100}),
		a.call("preview", arguments{"config": pipeline("type: file, path: long.csv", "type: log"), "limit": 100}),
		a.call("preview", arguments{"config": pipeline("type: generator, rows: 500", "type: log"), "limit": 5000}),
		a.call("validate", arguments{"config": csvToJSONL + strings.Join(keys, "\n")}),
	} {
		if !got.Result.Truncated || (got.OK && len(got.Result.Records) < 100) {
			t.Errorf("got %.300s", got.text)
		}
	}
}

func TestNumbersInRecordsSurviveAJavaScriptClient(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.jsonl", `{"id":9007199254740995,"n":9007199254740992,"in":{"id":-9007199254740997,"x":[0.5,0.12345678901234567890,1e999,"7\""]}}`)
	got := w.good(w.ask(pipeline("type: file, path: in.jsonl", "type: log"), "preview", "-"))
	w.equal(string(got.Result.Records), `[{"id":"9007199254740995","n":9007199254740992,"in":{"id":"-9007199254740997","x":[0.5,"0.12345678901234567890","1e999","7\""]}}]`)
}
