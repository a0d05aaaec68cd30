package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/selection"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/trust"
)

// checkText gives the same verdict to every caller, since it resolves nothing and screens nothing.
func (s *Service) checkText(ctx context.Context, call *op.Call, config string) (*spec.Pipeline, fault.List) {
	pipeline, findings := spec.Load(ctx, config, s.textOptions(call))
	call.ConcealInExcerpts(pipeline.HideInLine)
	return pipeline, findings
}

func (s *Service) textOptions(call *op.Call) spec.Options {
	operator, _ := s.operator(call) // without it, a connection's settings go unchecked, with a warning
	return spec.Options{Catalog: s.catalog(), Operator: operator, Defaults: s.defaults}
}

// purpose is what a config is resolved for.
type purpose uint8

const (
	// toRead changes nothing, and neither does toBrowse, for which no stream has to be picked.
	toRead purpose = iota
	toBrowse
	toRun
)

// load resolves a config with its author's trust, and keeps its secrets out of the call's answer. The pipeline is never nil.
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
	definition := s.definition(call, in)
	policy := s.policy(definition, operator, records)
	pipeline, findings := spec.Load(ctx, in.Config, spec.Options{
		Catalog: s.catalog(), Workspace: s.workspace.Dir, Operator: operator, Policy: policy, Params: in.Params,
		Selection: in.selection, Templated: templated(definition, policy),
		Governance: s.governance.Get(), Defaults: definition.Defaults, Only: call.Connections,
		Credentials: records.Credentials(), Browsing: why == toBrowse, Stdin: call.Stdin, Stdout: call.Stdout, Log: s.log,
		Memory: func(connection string) connector.Notes {
			// No pipeline's name has a colon.
			return maskMemory{connection, &s.masksSeen, records.Notes("connection:" + connection), why == toRun}
		},
	})
	if call.Subject.ConfigHash == "" && in.stored != nil {
		call.Subject = subjectOf(pipeline, in.Config)
	}
	call.Conceal(pipeline.Secrets.Redact)
	call.ConcealInExcerpts(pipeline.HideInLine)
	return pipeline, findings
}

// loadFor is load to look at one stream, or at the usual ones. A stream that a run would leave out can be looked at too, as can one beside others that have faults.
func (s *Service) loadFor(ctx context.Context, call *op.Call, in resolvedArguments, stream string) (*spec.Pipeline, fault.List) {
	pipeline, findings := s.load(ctx, call, in, toRead)
	row := pipeline.Row(stream)
	if row == nil || row.Feed.Name == "" || (!row.Feed.Idle && len(findings) == 0) || !in.selection.Empty() {
		return pipeline, findings
	}
	in.selection = selection.Selection{Select: []string{stream}, IncludeParents: "all"}
	if row.Lane != nil {
		in.selection.Select = append(in.selection.Select, row.Lane.Picked()...) // they may share its target
	}
	return s.load(ctx, call, in, toRead)
}

// templated returns what a template's run adds to its text. Without the text's policy nothing is resolved.
func templated(d *store.Definition, policy *trust.Policy) (t spec.Templated) {
	instance := d.Template
	if instance == nil {
		return t
	}
	layer := func(text string, trusted, remote bool) *spec.Layer {
		laid := &spec.Layer{Text: text}
		if policy != nil {
			laid.Policy = new(*policy)
			laid.Policy.Trusted, laid.Policy.Remote = trusted, remote
		}
		return laid
	}
	if t.FromRegistry, t.RemoteCaller, t.Tenant = true, instance.Remote, instance.Tenant; instance.Sink != "" {
		t.Sink = layer(instance.Sink, !instance.SinkScreened, instance.SinkScreened)
	}
	if instance.Inline {
		t.Overlay = layer(instance.Overlay, false, instance.Remote)
	} else if instance.Overlay != "" {
		t.Overlay = layer(instance.Overlay, !instance.OverlayScreened, instance.OverlayScreened)
	}
	for _, variable := range instance.Env {
		t.Env = append(t.Env, setting.Pair[string]{Key: variable.Name, Value: variable.Value})
	}
	return t
}

// named returns the operator's connection of that name.
func (s *Service) named(call *op.Call, name string) (*spec.Connection, error) {
	operator, invalid := s.operator(call)
	switch {
	case invalid != nil:
		return nil, invalid
	case operator.Connection(name) != nil:
		return operator.Connection(name), nil
	case len(operator.Connections) == 0:
		return nil, fault.New(fault.NotFound, "there is no connection %s: %s names none", fault.Quote(name), spec.OperatorFile).
			Suggest("The operator adds one with penstock connections add.")
	}
	return nil, fault.New(fault.NotFound, "there is no connection %s", fault.Quote(name)).Suggest("%s", fault.Choose(name, operator.Names()))
}

// loadConnection loads a pipeline that has the connection at one end, and nothing that matters at the other.
func (s *Service) loadConnection(ctx context.Context, call *op.Call, c *spec.Connection, direction trust.Access) (*spec.Pipeline, fault.List) {
	ends := `"source": {"connection": %q}, "sink": {"type": "log"}`
	if direction == trust.Write {
		ends = `"source": {"type": "generator"}, "sink": {"connection": %q}`
	}
	in := resolvedArguments{bare: true}
	in.Config = fmt.Sprintf(`{"name": "connection", `+ends+`}`, c.Name)
	pipeline, findings := s.load(ctx, call, in, toBrowse)
	for _, finding := range findings {
		*finding = *unplaced(finding)
	}
	return pipeline, findings
}

// unplaced is for an error in a config that the caller never saw.
func unplaced(err *fault.Error) *fault.Error {
	plain := *err
	if plain.ConfigPath, plain.Fix = "", nil; plain.File == "" {
		plain.Line, plain.Column = 0, 0
	}
	return &plain
}

// concerns also holds for a param that has no value, since the end may use it.
func concerns(end *spec.End, finding *fault.Error) bool {
	return end.Owns(finding) || finding.ConfigPath == "" || strings.HasPrefix(finding.ConfigPath, "/params")
}

// usable reports whether an end can be used, whatever is wrong with the rest of its pipeline.
func usable(end *spec.End, built bool, findings fault.List) bool {
	return built && !slices.ContainsFunc(findings, func(finding *fault.Error) bool { return concerns(end, finding) })
}

// ofSink reports whether a finding is about the settings of one of the sinks.
func ofSink(pipeline *spec.Pipeline, finding *fault.Error) bool {
	return slices.ContainsFunc(pipeline.Graph.Lanes, func(lane *engine.Lane) bool { return pipeline.Sink(lane).Owns(finding) })
}

// sinkIsScreened reports whether all that is wrong is that this caller may not reach a sink.
func sinkIsScreened(pipeline *spec.Pipeline, findings fault.List) bool {
	return len(findings) > 0 && !slices.ContainsFunc(findings, func(finding *fault.Error) bool {
		return (!ofSink(pipeline, finding) && !pipeline.DLQ.End.Owns(finding)) || !trust.DependsOnCaller(finding)
	})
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
