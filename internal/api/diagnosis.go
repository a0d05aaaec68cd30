package api

import (
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// diagnosis is the result of doctor, and of testing connections.
type diagnosis struct {
	Checks    []checkResult `json:"checks"`
	Truncated bool          `json:"truncated,omitempty"`

	summary diagnosisSummary
}

type diagnosisSummary struct {
	Passed int `json:"passed"`
	Warned int `json:"warned"`
	Failed int `json:"failed"`
}

type checkStatus string

const (
	pass checkStatus = "pass"
	warn checkStatus = "warn"
	fail checkStatus = "fail"
)

type checkResult struct {
	Name       string      `json:"name"`
	Status     checkStatus `json:"status"`
	Code       fault.Code  `json:"code,omitempty"`
	Message    string      `json:"message"`
	Suggestion string      `json:"suggestion,omitempty"`
	ConfigPath string      `json:"configPath,omitempty"`
}

// diagnose fails if a check did. Of too many checks it leaves out those that passed first.
func diagnose(checks []connector.Check) (*diagnosis, error) {
	const longest = 2000
	var d diagnosis
	var failures fault.List
	for _, check := range checks {
		result, count := checkResult{Name: check.Name, Status: pass, Message: check.Passed}, &d.summary.Passed
		if problem := check.Problem; problem != nil {
			result = checkResult{check.Name, warn, problem.Code, fault.Cut(problem.Message, longest),
				fault.Cut(cmp.Or(problem.Suggestion, problem.Code.Describe().Remedy), longest), problem.ConfigPath}
			if count = &d.summary.Warned; problem.Severity != fault.SeverityWarning {
				result.Status, count, failures = fail, &d.summary.Failed, append(failures, problem)
			}
		}
		*count++
		d.Checks = append(d.Checks, result)
	}
	if _, d.Truncated = op.Fit(d.Checks, op.ResultBytes); d.Truncated {
		rank := func(check checkResult) int { return slices.Index([]checkStatus{fail, warn, pass}, check.Status) }
		slices.SortStableFunc(d.Checks, func(a, b checkResult) int { return cmp.Compare(rank(a), rank(b)) })
	}
	d.Checks, _ = op.Fit(d.Checks, op.ResultBytes)
	return &d, failures.Err()
}

func (d *diagnosis) Summary() any { return d.summary }

func (d *diagnosis) Show(screen *op.Screen) {
	for _, check := range d.Checks {
		if check.Status == pass {
			screen.Line("%s  %s: %s", check.Status, check.Name, check.Message)
			continue
		}
		screen.Line("%s  %s: %s [%s]", check.Status, check.Name, check.Message, check.Code)
		screen.Line("      %s", screen.Registry.InCommandWords(check.Suggestion))
	}
	if d.Truncated {
		screen.Line("More checks were left out.")
	}
}
