package api

import (
	"context"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/metrics"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
)

type flow struct {
	Description string     `json:"description,omitempty"`
	Boxes       []spec.Box `json:"boxes"`
	// History is of what this server has done, in the last ten minutes.
	History   []metrics.Point `json:"history"`
	Truncated bool            `json:"truncated,omitempty"`
}

func (s *Service) getFlow() *op.Operation {
	return op.New(op.About{
		Name: "get_flow", Command: "pipelines flow", Title: "Show a deployed pipeline's flow", CommandOnly: true,
		Scope: access.RunRead, ForTenants: true, Route: "GET /v1/pipelines/{pipeline}/flow",
		Description: "Gives its sources, transforms and sinks, and its recent throughput and lag. Needs a server.",
		Positional:  []string{"pipeline"}, Example: "penstock pipelines flow orders --api-address 127.0.0.1:8080",
	}, func(ctx context.Context, call *op.Call, in pipelineArgument) (*flow, error) {
		const mostLines = 12
		if _, _, err := s.served(call); err != nil {
			return nil, err
		}
		stored := resolvedArguments{configArgument: configArgument{Pipeline: in.Pipeline}}
		if err := s.recallDeployed(ctx, call, &stored); err != nil {
			return nil, err
		}
		text, _ := s.describe(ctx, call, stored) // inspect says what is wrong with it
		result := &flow{Description: fault.Cut(text.Description, 500), History: s.metrics.Recent(in.Pipeline)}
		boxes, cut := text.Drawing(), false
		for i := range boxes {
			if len(boxes[i].Lines) > mostLines {
				boxes[i].Lines, cut = append(boxes[i].Lines[:mostLines-1], spec.BoxLine{Type: "…"}), true
			}
		}
		result.Boxes, result.Truncated = op.Fit(boxes, op.ResultBytes-len(op.Marshal(result)))
		result.Truncated = result.Truncated || cut
		return result, nil
	})
}

func (f *flow) Summary() any {
	return struct {
		Boxes int `json:"boxes"`
	}{len(f.Boxes)}
}

func (f *flow) Show(screen *op.Screen) {
	rows := [][]string{{"KIND", "ID", "WHAT"}}
	for _, box := range f.Boxes {
		for _, line := range box.Lines {
			rows = append(rows, []string{box.Kind, box.ID, strings.TrimSpace(line.Type + " " + line.Detail)})
		}
	}
	if screen.Table(rows); len(f.History) > 0 {
		screen.Line("%s rows a second, as of %s.", op.Number(int64(f.History[len(f.History)-1].Rate)), clockText(f.History[len(f.History)-1].At))
	}
}
