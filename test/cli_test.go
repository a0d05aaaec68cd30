package test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-io/penstock/fault"
)

func TestAFindingShowsItsLine(t *testing.T) {
	w := newWorkspace(t)
	w.put("p.yaml", "name: p\nsource:\n  type: file\n  pth: in.csv\nsink: {type: postgres, url: 'postgres://u:hunter2@h/db', write: upsrt}\n")
	stdout, stderr := w.run(2, "", "pipelines", "validate", "p.yaml")
	w.equal(stdout, "")
	w.contains(stderr, "error: unknown key \"pth\" [config.field_unknown]\n  --> p.yaml:4:3\n 4 |   pth: in.csv\n   |   ^\n  Did you mean \"path\"?\n", "url: '***', write: upsrt}\n   | "+strings.Repeat(" ", 42)+"^")
	w.equal(strings.Count(stderr, "error:"), 2)
}

func TestDataCannotActOnTheTerminal(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "id,\x1b[2Jv\n1,\"a\x1b]0;x\a\nb\"\n2,\n")
	stdout, _ := w.run(0, csvToJSONL, "preview", "-")
	w.equal(stdout, "id     \\x1b[2Jv\n(int)  (string)\n1      a\\x1b]0;x\\a\\nb\n2      NULL\n2 rows\n")
}

func TestCopyingWithoutAPipelineFile(t *testing.T) {
	w := newWorkspace(t)
	const rows = "id,zip,amount\n1,00417,0.10\n2,,7\n"
	w.run(0, rows, "run", "--from", "-", "--to", "shop.db", "--table", "orders")
	w.contains(w.refused(w.ask(rows, "run", "--from", "-", "--to", "shop.db", "--table", "orders"), fault.SinkNotEmpty).Suggestion, "--write")
	w.run(0, rows, "run", "--from", "-", "--to", "shop.db", "--table", "orders", "--write", "overwrite")
	w.run(0, "", "run", "--from", "shop.db", "--table", "*", "--to", "dump/", "--to-format", "parquet")
	stdout, stderr := w.run(0, "", "run", "--from", "dump/*.parquet", "--to", "-", "--to-format", "csv", "--json")
	w.equal(stdout, "id,zip,amount\n1,00417,0.10\n2,,7.00\n")
	w.equal(w.parse(stderr).Summary.Written, 2)
	w.equal(w.files(), "dump shop.db")
}

func TestAWrongCommandLineIsExplained(t *testing.T) {
	w := newWorkspace(t)
	for line, advice := range map[string]string{
		"preveiw": `"preview"`, "runs lst": `"list"`, "preview --limt 3": `"--limit"`, "preview": "penstock preview", "runs get a b": "Usage",
		"run p.yaml --from a.csv": "--from", "run --from a.db --to b.csv": "--table", "runs list --store nowhere": "sqlite:", "runs list --dir missing": "--dir",
	} {
		w.contains(w.refused(w.ask("", strings.Fields(line)...), fault.InvalidArgument).Suggestion, advice)
	}
	w.refused(w.ask("", "run", "missing.yaml"), fault.NotFound)
	w.equal(w.refused(w.ask(csvToJSONL, "run", "-"), fault.SourceNotFound).Line, 2)
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	w := newWorkspace(t)
	settings, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("store: sqlite:file/s.db\r\n")
	w.put("penstock.yaml", settings)
	config := pipeline("type: generator, rows: 0", "type: log")
	w.run(0, config, "run", "-")
	w.equal(w.files(), "file penstock.yaml")
	w.env = []string{"PENSTOCK_STORE=sqlite:variable/s.db"}
	w.run(0, config, "run", "-", "--store", "sqlite:flag/s.db")
	w.equal(w.files(), "file flag penstock.yaml")
	w.run(0, config, "run", "-")
	w.equal(w.files(), "file flag penstock.yaml variable")

	w.put("penstock.yaml", "stor: memory\n")
	w.equal(w.refused(w.ask("", "runs", "list"), fault.FieldUnknown).File, "penstock.yaml")
}

func TestShellCompletion(t *testing.T) {
	w := newWorkspace(t)
	script, _ := w.run(0, "", "completion", "bash")
	w.contains(script, "__complete")
	for line, offered := range map[string]string{"connectors schema transform": "keys_case\n", "init file": "log\n", "runs list --state": "failed\n", "run": "yaml\n"} {
		choices, _ := w.run(0, "", append(append([]string{"__complete"}, strings.Fields(line)...), "")...)
		w.contains(choices, offered)
	}
}

func TestTheLogSinkWritesToStderr(t *testing.T) {
	w := newWorkspace(t)
	stdout, stderr := w.run(0, pipeline("type: generator, rows: 5, columns: {id: int}", "type: log, limit: 2"), "run", "-", "--json")
	w.equal(stderr, "\"generator\" {\"id\":1}\n\"generator\" {\"id\":2}\n")
	w.equal(w.parse(stdout).Summary.Written, 5)
}
