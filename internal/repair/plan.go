// Package repair gathers a config's sure fixes into a plan, and says how far each one reaches.
package repair

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/edit"
)

// Each edit parses the text again, so a plan is bounded in fixes, and in fixes times the config's bytes.
const (
	mostFixes = 64
	mostWork  = 8 << 20
)

// Step is a fix, with the finding that it mends. Its path is spelt as in the config that was given.
type Step struct {
	fault.Fix
	Class   Class      `json:"class"`
	Code    fault.Code `json:"code"`
	Message string     `json:"message"`
	Line    int64      `json:"line"`
}

// Plan is what can be mended in one config.
type Plan struct {
	Steps []Step
	// Hash stands for the config and the steps.
	Hash string
	// Unmended has the config's errors that no step mends, and Remaining counts those left after all steps.
	Unmended  fault.List
	Remaining int
	// Truncated says that a further plan would have more steps.
	Truncated bool
}

// NewPlan checks the config again after each round of fixes, since one can uncover another. Of the warnings it mends only old names.
func NewPlan(config string, check func(config string) fault.List) *Plan {
	p := &Plan{}
	findings := check(config)
	p.Unmended = findings.Errors()
	tried, limit := map[fault.Fix]bool{}, min(mostFixes, mostWork/(len(config)+1))
	for text := config; ; findings = check(text) {
		var steps []Step
		var fixes []fault.Fix
		for _, finding := range findings {
			if finding.Fix == nil || (finding.Severity == fault.SeverityWarning && finding.Code != fault.FieldRenamed) {
				continue
			}
			step := Step{Fix: *finding.Fix, Code: finding.Code, Message: finding.Message, Line: finding.Line}
			switch step.ConfigPath = p.asGiven(step.ConfigPath); {
			case tried[step.Fix]:
			case len(tried) == limit:
				p.Truncated = true
			default:
				tried[step.Fix], steps, fixes = true, append(steps, step), append(fixes, *finding.Fix)
			}
		}
		if len(fixes) == 0 {
			break
		}
		var refusals []*fault.Error
		text, refusals = edit.Apply(text, fixes...)
		for i, step := range steps {
			if refusals[i] == nil {
				p.Steps = append(p.Steps, step)
			}
		}
	}
	p.Remaining = len(findings.Errors())
	p.Unmended = slices.DeleteFunc(p.Unmended, func(finding *fault.Error) bool {
		return finding.Fix != nil && slices.ContainsFunc(p.Steps, func(step Step) bool { return step.Fix == *finding.Fix })
	})
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", config)
	for i := range p.Steps {
		step := &p.Steps[i]
		step.Class = classOf(step.Fix, p.asMeant(step.ConfigPath))
		fmt.Fprintf(hash, "%q", step.Fix)
	}
	p.Hash = fmt.Sprintf("%x", hash.Sum(nil))
	return p
}

// asGiven undoes the plan's renames in a path of the mended text.
func (p *Plan) asGiven(path string) (given string) {
	for _, key := range strings.Split(path, "/")[1:] {
		parent := given
		given += "/" + key
		for _, step := range p.Steps {
			if step.Op == fault.FixRename && parentOf(step.ConfigPath)+fault.Pointer(step.Value) == parent+"/"+key {
				given = step.ConfigPath
			}
		}
	}
	return given
}

// asMeant returns a path's keys under their right names.
func (p *Plan) asMeant(path string) (keys []string) {
	for ; path != ""; path = parentOf(path) {
		key := path[len(parentOf(path))+1:]
		for _, step := range p.Steps {
			if step.Op == fault.FixRename && step.ConfigPath == path {
				key = step.Value
			}
		}
		keys = slices.Insert(keys, 0, key)
	}
	return keys
}

func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }
