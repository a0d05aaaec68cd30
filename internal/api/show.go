package api

import (
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// reported is the findings in a result.
type reported struct {
	Findings fault.List `json:"findings"`
	// Truncated says that something in the result was cut or left out to keep it small.
	Truncated bool `json:"truncated,omitempty"`
}

func report(findings fault.List, budget int) reported {
	// The envelope repeats the first error, whose fix can hold a whole description.
	if errors := findings.Errors(); len(errors) > 0 {
		budget -= len(op.Marshal(errors[0].Fix))
	}
	kept, truncated := op.Fit(findings, budget)
	return reported{kept, truncated}
}

func (r reported) show(screen *op.Screen) {
	for _, finding := range r.Findings {
		screen.Problem(finding)
	}
}

// plural writes a count with its noun.
func plural(count int64, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return op.Number(count) + " " + noun
}

// labelOf names a stream for a person, with its sink if the pipeline lists them.
func labelOf(stream, sink string) string {
	if sink == "" {
		return stream
	}
	return stream + " → " + sink
}
