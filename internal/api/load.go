package api

import (
	"context"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/trust"
)

// configArgument is the pipeline that most operations take.
type configArgument struct {
	Config string `json:"config" required:"true" doc:"The pipeline file's text, YAML or JSON."`
}

type paramsArgument struct {
	Params setting.Pairs[*setting.Value] `json:"params" doc:"Values for its params, by name."`
}

// resolvedArguments is a pipeline with what it takes to resolve it.
type resolvedArguments struct {
	configArgument
	paramsArgument
}

// checkText gives the same verdict to every caller, since it resolves nothing and screens nothing.
func (s *Service) checkText(ctx context.Context, call *op.Call, config string) (*spec.Pipeline, fault.List) {
	operator, _ := s.operator(call) // without it, a connection's settings go unchecked, with a warning
	pipeline, findings := spec.Load(ctx, config, spec.Options{Catalog: s.catalog, Operator: operator})
	call.ConcealInExcerpts(pipeline.Secrets.Redact)
	return pipeline, findings
}

// purpose is what a config is resolved for.
type purpose uint8

const (
	// toRead changes nothing, and neither does toBrowse, for which no stream has to be picked.
	toRead purpose = iota
	toBrowse
	toRun
)

// load resolves a config with the caller's trust, and keeps its secrets out of the call's answer. The pipeline is never nil.
func (s *Service) load(ctx context.Context, call *op.Call, in resolvedArguments, why purpose) (*spec.Pipeline, fault.List) {
	operator, invalid := s.operator(call)
	_, records, err := s.runs(call)
	if invalid != nil {
		err = invalid
	}
	if err != nil {
		failure := fault.From(err, fault.StoreFailed)
		failure.Severity = fault.SeverityError
		return &spec.Pipeline{Secrets: &trust.Secrets{}}, fault.List{failure}
	}
	pipeline, findings := spec.Load(ctx, in.Config, spec.Options{
		Catalog: s.catalog, Workspace: s.workspace.Dir, Operator: operator, Policy: s.policy(call, operator, records), Params: in.Params,
		Browsing: why == toBrowse, Stdin: call.Stdin, Stdout: call.Stdout, Log: s.log,
		Memory: func(connection string) connector.Notes {
			// No pipeline's name has a colon.
			return maskMemory{connection, &s.masksSeen, records.Notes("connection:" + connection), why == toRun}
		},
	})
	call.Conceal(pipeline.Secrets.Redact)
	return pipeline, findings
}

// maskMemory keeps what masks have hidden. A run leaves it in the store; a read may not, and leaves it with the process.
type maskMemory struct {
	connection string
	seen       *sync.Map
	stored     store.Notes
	durable    bool
}

func (m maskMemory) Get(ctx context.Context, key string) (string, error) {
	if value, seen := m.seen.Load([2]string{m.connection, key}); seen {
		return value.(string), nil
	}
	return m.stored.Get(ctx, key)
}

func (m maskMemory) Put(ctx context.Context, key, value string) error {
	if m.seen.Store([2]string{m.connection, key}, value); !m.durable {
		return nil
	}
	return m.stored.Put(ctx, key, value)
}
