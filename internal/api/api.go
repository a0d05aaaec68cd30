// Package api holds the operations, a file for each noun.
package api

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/metrics"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/plugin"
	"github.com/penstock-io/penstock/internal/reload"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
	"github.com/penstock-io/penstock/internal/trust"
)

// Service is the operations, over one workspace.
type Service struct {
	builtIn   *connector.Catalog
	plugins   plugin.Shelf
	log       io.Writer
	workspace op.Workspace
	allow     trust.Allowances
	masksSeen sync.Map
	// governance is nil without a policy, and defaults "" without a default config.
	governance *reload.Value[governance.Policy]
	defaults   string
	approvals  approvals
	// serving is set before any call. unready is set until the folder of pipelines has had its first look.
	serving bool
	// metrics is nil unless it serves.
	metrics *metrics.Set
	unready atomic.Bool
	// unapplied holds, by pipeline, why its file in that folder was refused.
	unapplied sync.Map
	// open ends with Close, which then waits for the work in the background.
	open       context.Context
	close      context.CancelFunc
	background sync.WaitGroup

	mu         sync.Mutex
	supervisor *supervisor.Supervisor
	store      *store.Store
	// templateStore is nil unless the templates have a store of their own.
	templateStore *store.Store
}

// New returns a service that can describe its operations. Open it before calling one.
func New(catalog *connector.Catalog, log io.Writer) *Service {
	s := &Service{builtIn: catalog, log: log}
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

// describedCatalog starts every plugin that has not said what it is.
func (s *Service) describedCatalog() *connector.Catalog {
	catalog, _ := s.plugins.Described(s.builtIn) // list_connectors and doctor say what is left out
	return catalog
}

func (s *Service) catalog() *connector.Catalog { return s.plugins.Catalog(s.builtIn) }

// Registry lists the operations, in the order of their use.
func (s *Service) Registry() *op.Registry {
	registry := &op.Registry{
		Operations: []*op.Operation{
			s.listConnectors(), s.getConnectorSchema(), s.discover(), s.scaffoldConfig(),
			s.validate(), s.lint(), s.repair(), s.repairApply(), s.repairFile(), s.convert(), s.validateConfig(), s.preview(),
			s.dryRun(), s.doctor(), s.verify(), s.addConnection(), s.listConnections(), s.testConnections(),
			s.runPipeline(), s.copyOnce(), s.getRun(), s.listRuns(), s.cancelRun(),
			s.countDeadLetters(), s.listDeadLetters(), s.replayDeadLetters(), s.discardDeadLetters(),
			s.listTemplates(), s.getTemplate(), s.listTemplateRows(), s.registerTemplate(), s.releaseTemplate(), s.runTemplate(),
			s.deploy(), s.apply(), s.inspect(), s.getFlow(), s.start(), s.stop(),
			s.listChanges(), s.getChange(), s.approveChange(), s.rejectChange(),
			s.scaffoldConnector(), s.scaffoldProcessor(),
			s.listAudit(), s.verifyAudit(), s.pruneAudit(), s.createToken(), s.listTokens(), s.revokeToken(),
		},
		Groups: map[string]string{
			"audit":       "Read and check the audit trail",
			"changes":     "Approve or reject the writes that wait",
			"tokens":      "Give each agent a token of its own",
			"connections": "Name systems for agents to use",
			"connectors":  "Look up sources, transforms and sinks",
			"connector":   "Start a connector plugin",
			"processor":   "Start a processor plugin",
			"dlq":         "List, replay and discard dead letters",
			"pipelines":   "Check, deploy and operate pipelines",
			"templates":   "Publish and run versioned templates",
			"runs":        "Watch and cancel runs",
		},
		Resources:    s.resources(),
		Instructions: instructions,
	}
	for _, operation := range registry.Operations {
		operation.Confine = s.confine
	}
	return registry
}
