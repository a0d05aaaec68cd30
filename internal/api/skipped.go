package api

import (
	"cmp"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// skipped is a part of a rehearsal that could not be done, and why.
type skipped struct {
	Part       string     `json:"part"`
	Code       fault.Code `json:"code"`
	Message    string     `json:"message"`
	Suggestion string     `json:"suggestion,omitempty"`
	ConfigPath string     `json:"configPath,omitempty"`
}

func skippedFor(part string, problem *fault.Error) skipped {
	return skipped{part, problem.Code, problem.Message, cmp.Or(problem.Suggestion, problem.Code.Describe().Remedy), problem.ConfigPath}
}

func (s skipped) problem() *fault.Error {
	return &fault.Error{Code: s.Code, Message: s.Message, Suggestion: s.Suggestion, ConfigPath: s.ConfigPath}
}

func showSkipped(screen *op.Screen, parts []skipped) {
	for _, part := range parts {
		screen.Line("Not checked (%s): %s [%s]", part.Part, part.Message, part.Code)
	}
}
