package api

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
)

type validation struct {
	reported
	errors int
}

type findingsSummary struct {
	Valid  bool `json:"valid"`
	Errors int  `json:"errors"`
}

func validationOf(findings fault.List) validation {
	return validation{report(findings, op.ResultBytes), len(findings.Errors())}
}

func (s *Service) validate() *op.Operation {
	return withConfig(s, op.About{
		Name: "validate", Command: "pipelines validate", Title: "Check a pipeline's text",
		Route: "POST /v1/validate", Offline: true,
		Description: "Checks every key, setting and expression, and gives all findings with line, suggestion and, where sure, a fix. Resolves and opens nothing.",
		Positional:  []string{"config"}, Example: "penstock pipelines validate orders.yaml",
	}, func(ctx context.Context, call *op.Call, in configArgument) (*validation, error) {
		_, findings := s.checkText(ctx, call, in.Config)
		return new(validationOf(findings)), findings.Err()
	})
}

func (v *validation) Summary() any { return findingsSummary{v.errors == 0, v.errors} }

func (v *validation) Show(screen *op.Screen) {
	if v.show(screen); v.Findings.Err() == nil {
		screen.Line("The pipeline is valid.")
	}
}

type explanation struct {
	Name       string            `json:"name,omitempty"`
	Mode       string            `json:"mode,omitempty"`
	Source     string            `json:"source,omitempty"`
	Transforms []string          `json:"transforms,omitempty"`
	Sink       string            `json:"sink,omitempty"`
	Streams    []explainedStream `json:"streams,omitempty"`
	validation
}

type explainedStream struct {
	Name      string              `json:"name"`
	Write     connector.WriteMode `json:"write"`
	Guarantee engine.Guarantee    `json:"guarantee"`
}

func (s *Service) validateConfig() *op.Operation {
	return withConfig(s, op.About{
		Name: "validate_config", Command: "pipelines explain", Title: "Explain a pipeline",
		Route:       "POST /v1/explain",
		Description: "Like validate, but also resolves params and directives, and gives each stream's write mode and delivery guarantee. Connects to nothing.",
		Positional:  []string{"config"}, Example: "penstock pipelines explain orders.yaml --param floor=100",
	}, func(ctx context.Context, call *op.Call, in resolvedArguments) (*explanation, error) {
		pipeline, findings := s.load(ctx, call, in, toRead)
		e := &explanation{validation: validationOf(findings)}
		if len(findings) > 0 {
			return e, findings
		}
		plan := &pipeline.Plan
		e.Name, e.Mode, e.Source, e.Sink = pipeline.Name, "matrix", pipeline.Source.Type, pipeline.Sink.Type
		for _, step := range plan.Steps {
			e.Transforms = append(e.Transforms, step.Type)
		}
		for _, name := range plan.Source.Streams() {
			e.Streams = append(e.Streams, explainedStream{name, plan.Write(), plan.Guarantee()})
		}
		var manyTransforms, manyStreams bool
		e.Transforms, manyTransforms = op.Fit(e.Transforms, op.ResultBytes/4)
		e.Streams, manyStreams = op.Fit(e.Streams, op.ResultBytes*3/4)
		e.Truncated = manyTransforms || manyStreams
		return e, nil
	})
}

func (e *explanation) Show(screen *op.Screen) {
	if e.show(screen); e.Name == "" {
		return
	}
	screen.Line("%s: %s", e.Name, strings.Join(slices.Concat([]string{e.Source}, e.Transforms, []string{e.Sink}), " → "))
	rows := [][]string{{"STREAM", "WRITE", "GUARANTEE"}}
	for _, stream := range e.Streams {
		rows = append(rows, []string{stream.Name, string(stream.Write), string(stream.Guarantee)})
	}
	screen.Table(rows)
}
