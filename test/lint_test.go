package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/edit"
)

const harmful = `name: p
params:
  floor: {type: int, default: 0}
source: {type: file, path: in.csv}
transforms:
  - type: filter
    where: '"email" != "a@example.org"'
  - {type: mask, columns: [email], method: hash, key: hunter2}
sink: {type: file, path: out.csv, write: append}
`

func codes(findings fault.List) (codes []fault.Code) {
	for _, finding := range findings {
		codes = append(codes, finding.Code)
	}
	return codes
}

func TestLintWarnsAndItsFixesMendTheFile(t *testing.T) {
	w := newWorkspace(t)
	a := w.agent()
	warnings := w.good(a.call("lint", arguments{"config": harmful})).Result.Findings
	w.equal(codes(warnings), []fault.Code{fault.LintParam, fault.LintConstant, fault.LintSecret, fault.LintAppend})
	w.refused(a.call("lint", arguments{"config": harmful, "strict": true}), fault.LintParam)
	w.refused(a.call("lint", arguments{"config": harmful + "status: x\n", "strict": true}), fault.FieldInvalid)
	w.equal(len(w.good(a.call("validate", arguments{"config": harmful})).Result.Findings), 0)
	w.equal(len(w.repairOf(a.call("repair", arguments{"config": harmful})).Fixes), 0)

	mended := harmful
	for _, warning := range warnings {
		mended, _ = edit.Apply(mended, *warning.Fix)
	}
	w.run(0, mended, "pipelines", "lint", "-", "--strict")
}

func TestARunCarriesLintWarningsAndNeitherShowsTheSecret(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "email\nb@example.org\n")
	w.put("p.yaml", strings.Replace(harmful, "hunter2", "zq7", 1))
	w.equal(len(w.good(w.ask("", "run", "p.yaml")).Result.Findings), 4)
	for _, line := range []string{"pipelines lint p.yaml", "pipelines lint p.yaml --json", "run p.yaml", "run p.yaml --json"} {
		stdout, stderr := w.run(0, "", strings.Fields(line)...)
		if shown := stdout + stderr; strings.Contains(shown, "zq7}") || strings.Contains(shown, `"zq7`) || !strings.Contains(shown, string(fault.LintSecret)) {
			t.Errorf("%s:\n%s", line, shown)
		}
	}
}
