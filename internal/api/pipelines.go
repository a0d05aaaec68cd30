package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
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
		Scope: access.CatalogRead,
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
	Name string `json:"name"`
	// Source and Sink are IDs, in a pipeline that lists them.
	Source string              `json:"source,omitempty"`
	Sink   string              `json:"sink,omitempty"`
	Write  connector.WriteMode `json:"write"`
	// Satisfies is the mode that the stream asked for, if Write serves for it by an alias.
	Satisfies connector.WriteMode `json:"satisfies,omitempty"`
	Guarantee engine.Guarantee    `json:"guarantee"`
}

func explain(pipeline *spec.Pipeline, lane *engine.Lane, stream string) explainedStream {
	feed, _ := lane.FeedOf(stream)
	return explainedStream{stream, feed.ID, lane.SinkID, lane.Write(), cmp.Or(pipeline.Row(stream), &spec.Row{}).Satisfies, lane.Guarantee()}
}

func (s *explainedStream) writeText() string {
	if s.Satisfies != "" {
		return fmt.Sprintf("%s (for %s)", s.Write, s.Satisfies)
	}
	return string(s.Write)
}

// inFileOrder undoes the order of the lanes, where the file names its streams.
func inFileOrder[T any](pipeline *spec.Pipeline, streams []T, name func(T) string) {
	places := map[string]int{}
	for i, row := range pipeline.Rows {
		if row.Feed.Name != "" {
			places[row.Name] = i
		}
	}
	slices.SortStableFunc(streams, func(a, b T) int { return places[name(a)] - places[name(b)] })
}

func (s *Service) validateConfig() *op.Operation {
	return withConfig(s, op.About{
		Name: "validate_config", Command: "pipelines explain", Title: "Explain a pipeline",
		Scope:       access.DataRead,
		Route:       "POST /v1/explain",
		Description: "Like validate, but also resolves params and directives, and gives each stream's write mode and delivery guarantee. Connects only to check a policy's labels and budgets.",
		Positional:  []string{"config"}, Example: "penstock pipelines explain orders.yaml --param floor=100",
	}, func(ctx context.Context, call *op.Call, in resolvedArguments) (*explanation, error) {
		pipeline, findings := s.load(ctx, call, in, toRead)
		_, records, err := s.runs(call)
		if len(findings) == 0 && err == nil {
			if findings, err = violations(ctx, pipeline, records, nil); err != nil {
				return nil, err
			}
		}
		e := &explanation{validation: validationOf(findings)}
		if findings.Err() != nil {
			return e, findings.Err()
		}
		e.describe(pipeline)
		var manyTransforms, manyStreams bool
		e.Transforms, manyTransforms = op.Fit(e.Transforms, op.ResultBytes/4)
		e.Streams, manyStreams = op.Fit(e.Streams, op.ResultBytes*3/4)
		e.Truncated = manyTransforms || manyStreams
		return e, nil
	})
}

func (e *explanation) describe(pipeline *spec.Pipeline) {
	if e.Name, e.Mode = pipeline.Name, "matrix"; pipeline.Topology {
		e.Mode = "topology"
	}
	var sources, sinks, steps []string
	for _, reader := range pipeline.Readers() {
		sources = append(sources, pipeline.Source(reader).Type)
	}
	for _, lane := range pipeline.Graph.Active() {
		sinks = append(sinks, lane.SinkType)
		for _, stream := range lane.Picked() {
			e.Streams = append(e.Streams, explain(pipeline, lane, stream))
		}
		for _, feed := range lane.Feeds {
			for _, step := range feed.Steps {
				if !feed.Idle && !slices.Contains(steps, step.Path) {
					steps, e.Transforms = append(steps, step.Path), append(e.Transforms, step.Type)
				}
			}
		}
	}
	inFileOrder(pipeline, e.Streams, func(s explainedStream) string { return s.Name })
	types := func(all []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(all))), ", ")
	}
	e.Source, e.Sink = types(sources), types(sinks)
}

func (e *explanation) Show(screen *op.Screen) {
	if e.show(screen); e.Name == "" {
		return
	}
	screen.Line("%s: %s", e.Name, strings.Join(slices.Concat([]string{e.Source}, e.Transforms, []string{e.Sink}), " → "))
	rows := [][]string{{"STREAM", "WRITE", "GUARANTEE"}}
	for _, stream := range e.Streams {
		rows = append(rows, []string{labelOf(stream.Name, stream.Sink), stream.writeText(), string(stream.Guarantee)})
	}
	screen.Table(rows)
}
