package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/trust"
)

type scaffoldArguments struct {
	Source string `json:"source" required:"true" doc:"A source's type, or a connection."`
	Sink   string `json:"sink" required:"true" doc:"A sink's type, or a connection."`
	Name   string `json:"name" doc:"The pipeline's name."`
	Match  string `json:"match" doc:"Which of the connection's streams, as in discover."`
}

type drafted struct {
	Name   string `json:"name"`
	Config string `json:"config"`
	reported
}

func (s *Service) scaffoldConfig() *op.Operation {
	return op.New(op.About{
		Name: "scaffold_config", Command: "init", Title: "Draft a pipeline", Reaches: true,
		Scope:       access.DataRead,
		Route:       "POST /v1/scaffold",
		Description: "Drafts a valid pipeline file, with every setting explained in a comment. From a connection it fills in real streams and keys.",
		Positional:  []string{"source", "sink"}, Example: "penstock init file postgres > orders.yaml",
		Complete: func(words []string) []string { return s.names([]string{"source", "sink"}[len(words)]) },
	}, func(ctx context.Context, call *op.Call, in scaffoldArguments) (*drafted, error) {
		operator, invalid := s.operator(call)
		if invalid != nil {
			return nil, invalid
		}
		draft := spec.Draft{Name: cmp.Or(in.Name, in.Source+"-to-"+in.Sink)}
		var err error
		catalog := s.plugins.Catalog(s.builtIn, in.Source, in.Sink)
		if draft.Source, err = draftEnd("source", catalog.Sources, operator, in.Source); err != nil {
			return nil, err
		}
		if draft.Sink, err = draftEnd("sink", catalog.Sinks, operator, in.Sink); err != nil {
			return nil, err
		}
		var warnings fault.List
		if c := draft.Source.Connection; c != nil && c.Access.Includes(trust.Read) {
			if err := s.fillIn(ctx, call, &draft, in.Match); err != nil {
				warning := fault.From(err, fault.SourceFailed)
				warning.Severity, warning.Message = fault.SeverityWarning, "the draft has examples in place of real streams: "+warning.Message
				warnings = append(warnings, warning)
			}
		}
		result := &drafted{Name: draft.Name, Config: draft.Text(), reported: report(warnings, op.ResultBytes/4)}
		result.Truncated = draft.Offered > len(draft.Streams)
		if _, findings := s.checkText(ctx, call, result.Config); findings.Err() != nil {
			first := unplaced(findings.Errors()[0])
			if first.Code != fault.TrustAccess {
				first.Code = fault.InvalidArgument
			}
			return nil, first
		}
		return result, nil
	})
}

// draftEnd takes a name for a connection's before a connector's.
func draftEnd[T any](kind string, definitions []connector.Definition[T], operator *spec.Operator, name string) (spec.DraftEnd, error) {
	c := operator.Connection(name)
	if c != nil {
		name = c.Type
	}
	definition, known := connector.Find(definitions, name)
	if !known {
		return spec.DraftEnd{}, fault.New(fault.NotFound, "there is no %s %s", kind, fault.Quote(name)).
			Suggest("%s", fault.Choose(name, slices.Concat(connector.Names(definitions), operator.Names())))
	} else if problem := definition.Problem(); problem != nil {
		return spec.DraftEnd{}, problem
	}
	return spec.NewDraftEnd(definition, c), nil
}

func (s *Service) fillIn(ctx context.Context, call *op.Call, draft *spec.Draft, match string) error {
	const mostStreams = 40
	ctx, cancel := context.WithTimeout(ctx, readingTime)
	defer cancel()
	pipeline, findings := s.loadConnection(ctx, call, draft.Source.Connection, trust.Read)
	if len(findings) > 0 {
		return findings
	}
	look := explorer{Pipeline: pipeline, reader: pipeline.Readers()[0]}
	objects, err := look.matching(ctx, match)
	if err != nil {
		return err
	}
	described, err := look.describe(ctx, objects[:min(len(objects), mostStreams)])
	if err != nil {
		return err
	}
	draft.Offered = len(objects)
	for _, stream := range described {
		if stream.Problem == nil {
			draft.Streams = append(draft.Streams, stream.Stream)
		}
	}
	if len(draft.Streams) == 0 {
		return fault.New(fault.NotFound, "the connection offers no stream that matches and can be read").Suggest("discover says what it has.")
	}
	return nil
}

func (d *drafted) Summary() any {
	return struct {
		Name string `json:"name"`
	}{d.Name}
}

func (d *drafted) Show(screen *op.Screen) {
	d.show(screen)
	screen.Document(d.Config)
}
