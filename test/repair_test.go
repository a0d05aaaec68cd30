package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-io/penstock/fault"
)

// repairResult is the result of repair or repair_apply.
type repairResult struct {
	Hash, Config   string
	Fixes, Applied []struct{ Op, ConfigPath, Class string }
	Skipped        []struct{ ConfigPath, Code string }
	Findings       fault.List
	Truncated      bool
}

func (w *workspace) repairOf(a answer) repairResult {
	w.Helper()
	var envelope struct{ Result repairResult }
	w.must(json.Unmarshal([]byte(w.good(a).text), &envelope))
	return envelope.Result
}

func (a agent) repair(config string, paths ...string) (plan, done repairResult) {
	a.Helper()
	plan = a.repairOf(a.call("repair", arguments{"config": config}))
	return plan, a.repairOf(a.call("repair_apply", arguments{"config": config, "hash": plan.Hash, "select": paths}))
}

const worn = `# Orders, é
name: p
status:   Stop  # for now
source: {tpye: postgres, url: 'postgres://u:hunter2@h/db', tabel: t}
processors:
  - type: drop
    columns: [a]
    wrokers: -1
destination:
  type: file
  path: out.csv
  write: "overwirte"
`

func TestAToolAppliesOnlyWhatIsSafeOrSelected(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent("--allow-mutations")
	plan, done := a.repair(worn)
	w.equal(plan.Fixes, "[{set /status safe} {rename /source/tpye safe} {rename /source/tabel data_path} {rename /processors safe} {rename /processors/0/wrokers restart} "+
		"{rename /destination safe} {set /destination/write data_path} {set /processors/0/wrokers restart}]")
	w.equal(done.Config, strings.NewReplacer("Stop", "stopped", "tpye", "type", "processors", "transforms", "destination", "sink").Replace(worn))
	w.equal(done.Skipped, "[{/source/tabel repair.data_path_fix_refused} {/processors/0/wrokers repair.not_selected} "+
		"{/destination/write repair.data_path_fix_refused} {/processors/0/wrokers repair.not_selected}]")

	_, done = a.repair(worn, "/processors/0/wrokers", "/source/tabel", "/sink")
	w.equal(done.Config, strings.Replace(worn, "wrokers: -1", "workers: 1", 1))
	w.equal(done.Skipped, "[{/source/tabel repair.data_path_fix_refused} {/sink common.not_found}]")

	w.refused(a.call("repair_apply", arguments{"config": worn, "hash": plan.Hash, "escalate": true}), fault.InvalidArgument)
	w.refused(a.call("repair_apply", arguments{"config": worn + "#", "hash": plan.Hash}), fault.RepairStale)
	w.refused(a.call("repair_apply", arguments{"config": worn, "hash": ""}), fault.RepairStale)
	w.equal(w.files(), "")
}

func TestWhatIsNotSureIsLeftAsAFinding(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent("--allow-mutations")
	w.refused(a.call("repair", arguments{"config": "name: ["}), fault.ConfigParse)
	for config, findings := range map[string]int{
		csvToJSONL:                                 0,
		csvToJSONL + "status: paused\n":            1,
		csvToJSONL + "status: started\n":           1,
		csvToJSONL + "destination: {}\n":           1,
		csvToJSONL + "processors: []\nsteps: []\n": 2,
		// Only the source would take the key, and the sink has it from there.
		"name: p\nsource: &f {type: file, path: a.csv, encodng: gbk}\nsink: {<<: *f, path: b.csv}\n": 2,
	} {
		plan, done := a.repair(config)
		if len(plan.Fixes) > 0 || len(plan.Findings) != findings || done.Config != config {
			t.Errorf("%s: %+v", config, plan)
		}
	}
}

func TestALongDescriptionIsCutBetweenCharacters(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent("--allow-mutations")
	config := func(count int) string {
		return "description: x" + strings.Repeat("é", count) + "  # kept\n" + csvToJSONL + "params: {a: {description: " + strings.Repeat("y", 8192) + "}}\n"
	}
	_, done := a.repair(config(5000))
	w.equal(done.Config, config(4095))
	w.refused(a.call("validate", arguments{"config": strings.Replace(config(5000), "yy", "yyy", 1)}), fault.FieldTooLong)
}

func TestALongPlanIsMadeInParts(t *testing.T) {
	w := newWorkspace(t)
	var columns []string
	for i := range 100 {
		columns = append(columns, fmt.Sprintf("c%d: itn", i))
	}
	w.put("p.yaml", pipeline("type: file, path: in.csv, columns: {"+strings.Join(columns, ", ")+"}", "type: log"))
	for _, more := range []bool{true, false} {
		w.equal(w.repairOf(w.ask("", "pipelines", "repair", "p.yaml", "--apply", "--escalate")).Truncated, more)
	}
	w.run(0, "", "pipelines", "validate", "p.yaml")
}

func TestTheCommandRewritesTheFileAsItWasSaved(t *testing.T) {
	w := newWorkspace(t)
	saved := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return encoded
	}
	w.put("real/p.yaml", saved(worn))
	w.must(os.Symlink("real/p.yaml", filepath.Join(w.dir, "p.yaml")))
	plan, _ := w.run(0, "", "pipelines", "repair", "p.yaml")
	w.contains(plan, `rename to "transforms"`, "data_path")
	w.refused(w.ask("", "pipelines", "repair", "p.yaml", "--escalate"), fault.InvalidArgument)
	w.refused(w.ask("", "pipelines", "repair", "p.yaml", "--apply", "--hash", "0"), fault.RepairStale)
	w.equal(w.get("real/p.yaml"), saved(worn))

	shown, _ := w.run(0, "", "pipelines", "repair", "p.yaml", "--apply")
	w.contains(shown, "Skipped /source/tabel", "--escalate", "still has 3 errors")
	w.run(0, "", "pipelines", "repair", "p.yaml", "--apply", "--escalate")
	mended := strings.NewReplacer("Stop", "stopped", "tpye", "type", "processors", "transforms", "destination", "sink",
		"tabel", "table", "wrokers: -1", "workers: 1", "overwirte", "overwrite").Replace(worn)
	w.equal(w.get("real/p.yaml"), saved(mended))

	stdout, stderr := w.run(0, worn, "pipelines", "repair", "-", "--apply", "--escalate")
	w.equal(stdout, mended)
	w.contains(stderr, "The pipeline is valid.")
}

func TestAFixThatNamesAConnectionUncoversItsSettings(t *testing.T) {
	w := newWorkspace(t)
	w.put("penstock.yaml", "connections: {drop: {type: file, root: .}}\n")
	stdout, _ := w.run(0, pipeline("type: drop, pth: in.csv", "type: log"), "pipelines", "repair", "-", "--apply", "--escalate")
	w.equal(stdout, pipeline("connection: drop, path: in.csv", "type: log"))
}

func TestAnotherToolsNameForAStepKeyIsRenamed(t *testing.T) {
	w := newWorkspace(t)
	steps := func(when, where string) string {
		return csvToJSONL + "transforms: [{type: drop, columns: a, " + when + ": b}, {type: filter, " + where + ": b}]"
	}
	stdout, _ := w.run(0, steps("condition", "condition"), "pipelines", "repair", "-", "--apply", "--escalate")
	w.equal(stdout, steps("when", "where"))
}
