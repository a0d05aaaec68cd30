// Package api holds the operations, a file for each noun.
package api

import (
	"io"
	"os"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

// Service is the operations, over one workspace.
type Service struct {
	catalog   *connector.Catalog
	log       io.Writer
	workspace string
	runs      *supervisor.Supervisor
}

// New returns a service that can describe its operations. Open it before calling one.
func New(catalog *connector.Catalog, log io.Writer) *Service {
	return &Service{catalog: catalog, log: log}
}

// Open settles the workspace and the store, and creates neither.
func (s *Service) Open(workspace op.Workspace) error {
	if info, err := os.Stat(workspace.Dir); err != nil || !info.IsDir() {
		return fault.New(fault.InvalidArgument, "the workspace %s is not a folder", workspace.Dir).Suggest("Give --dir a folder that exists.")
	}
	settings, err := readOperatorSettings(workspace.Dir)
	if err != nil {
		return err
	}
	if workspace.Store != "" {
		settings.Store = workspace.Store
	}
	records, err := store.New(workspace.Dir, settings.Store)
	if err != nil {
		return err
	}
	s.workspace, s.runs = workspace.Dir, supervisor.New(records)
	return nil
}

// Close cancels the runs that are still going, and waits for them.
func (s *Service) Close() error {
	if s.runs == nil {
		return nil
	}
	return s.runs.Close()
}

// Registry lists the operations, in the order of their use.
func (s *Service) Registry() *op.Registry {
	return &op.Registry{
		Operations: []*op.Operation{
			s.listConnectors(), s.getConnectorSchema(), s.scaffoldConfig(),
			s.validate(), s.validateConfig(), s.preview(),
			s.runPipeline(), s.copyOnce(), s.getRun(), s.listRuns(), s.cancelRun(),
		},
		Groups: map[string]string{
			"connectors": "Look up sources, transforms and sinks",
			"pipelines":  "Check pipeline files",
			"runs":       "Watch and cancel runs",
		},
		Resources:    s.resources(),
		Instructions: instructions,
	}
}

// configArgument is the pipeline that most operations take.
type configArgument struct {
	Config string `json:"config" required:"true" doc:"The pipeline file's text, YAML or JSON."`
}

// resolvedArguments is a pipeline with what it takes to resolve it.
type resolvedArguments struct {
	configArgument
	Params setting.Pairs[*setting.Value] `json:"params" doc:"Values for its params, by name."`
}

// load resolves a config with the caller's trust, and keeps its secrets out of the call's answer.
func (s *Service) load(call *op.Call, in resolvedArguments) (*spec.Pipeline, fault.List) {
	env := &connector.Env{Workspace: s.workspace, Trusted: call.Trusted, Stdin: call.Stdin, Stdout: call.Stdout, Log: s.log}
	pipeline, findings := spec.Load(in.Config, spec.Options{Catalog: s.catalog, Env: env, Resolve: true, Params: in.Params})
	call.Conceal(pipeline.Secrets.Redact)
	return pipeline, findings
}

// reported is the findings in a result.
type reported struct {
	Findings fault.List `json:"findings"`
	// Truncated says that something in the result was cut or left out to keep it small.
	Truncated bool `json:"truncated,omitempty"`
}

func report(findings fault.List, budget int) reported {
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
