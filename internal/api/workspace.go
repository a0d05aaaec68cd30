package api

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/plugin"
	"github.com/penstock-io/penstock/internal/reload"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
	"github.com/penstock-io/penstock/internal/trust"
)

// Open settles the workspace and what it allows. It creates nothing.
func (s *Service) Open(workspace op.Workspace) error {
	if info, err := os.Stat(workspace.Dir); err != nil || !info.IsDir() {
		return fault.New(fault.InvalidArgument, "the workspace %s is not a folder", workspace.Dir).Suggest("Give --dir a folder that exists.")
	}
	if _, err := store.New(workspace.Dir, workspace.Store); err != nil {
		return err
	}
	if workspace.TemplateStore != "" {
		var err error
		if s.templateStore, err = store.New(workspace.Dir, workspace.TemplateStore); err != nil {
			return err
		}
	}
	s.workspace, s.allow = workspace, trust.Allowances{Variables: workspace.AllowVariables}
	for _, path := range workspace.AllowPaths {
		folder := trust.PlaceAt(workspace.Dir, path)
		if path == "" || !folder.IsFolder() {
			return fault.New(fault.InvalidArgument, "--allow-path %s is not a folder", fault.Quote(path)).Suggest("Give a folder that exists; a relative one starts at the workspace.")
		}
		s.allow.Folders = append(s.allow.Folders, folder)
	}
	s.plugins.Workspace = workspace.Dir
	for _, path := range workspace.PluginFolders {
		s.plugins.Folders = append(s.plugins.Folders, trust.PlaceAt(workspace.Dir, path).Path())
	}
	for _, host := range workspace.AllowHosts {
		rule, valid := trust.ParseHostRule(host)
		if !valid {
			return fault.New(fault.InvalidArgument, "--allow-host takes no URL or glob").Suggest("Give HOST, HOST:PORT or a range such as 10.1.0.0/16.")
		}
		s.allow.Hosts = append(s.allow.Hosts, rule)
	}
	if err := s.readDefaults(); err != nil {
		return err
	}
	return s.watchPolicy()
}

// Close drains a server's runs, cancels any others that are still going, and waits for them. A second call does nothing.
func (s *Service) Close() error {
	select {
	case <-s.open.Done():
		return nil
	default:
	}
	s.close()
	s.background.Wait()
	s.mu.Lock()
	runs := s.supervisor
	s.mu.Unlock()
	var err error
	if runs != nil {
		err = runs.Close()
	}
	if s.templateStore != nil {
		err = errors.Join(err, s.templateStore.Close())
	}
	return err
}

func (s *Service) operatorPath() string { return filepath.Join(s.workspace.Dir, spec.OperatorFile) }

// operatorText returns "" if the workspace has no penstock.yaml.
func (s *Service) operatorText() (string, *fault.Error) {
	text, err := op.ReadConfigFile(s.operatorPath())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", fault.New(fault.Unavailable, "cannot read %s: %w", spec.OperatorFile, err).Suggest("Check its permissions.")
	}
	return text, nil
}

// operator reads penstock.yaml anew for each call, so an edit holds from the next one. A broken
// edit is an error rather than a reason to go on with the last settings: it may have added a mask.
func (s *Service) operator(call *op.Call) (*spec.Operator, *fault.Error) {
	text, err := s.operatorText()
	if err != nil {
		return nil, err
	}
	operator, err := spec.ParseOperator(text, s.catalog())
	if err != nil && !call.Trusted {
		// The message could quote a piece of a password.
		err = fault.New(err.Code, "the operator's settings have a fault").InFile(err.File, err.Line, 0).Suggest("The operator sees it with: penstock doctor")
	} else if err == nil && call.Limited() {
		operator.Limit(call.Connections)
	}
	return operator, err
}

// runs returns the supervisor. The store that the first call finds named stays for the life of the process.
func (s *Service) runs(call *op.Call) (*supervisor.Supervisor, *store.Store, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.supervisor == nil {
		operator, invalid := s.operator(call)
		if invalid != nil {
			return nil, nil, invalid
		}
		records, err := store.New(s.workspace.Dir, cmp.Or(s.workspace.Store, operator.Store))
		if err != nil {
			return nil, nil, err
		}
		s.supervisor, s.store = supervisor.New(records), records
	}
	return s.supervisor, s.store, nil
}

func (s *Service) policy(author *store.Definition, operator *spec.Operator, records *store.Store) *trust.Policy {
	policy := &trust.Policy{Trusted: author.Trusted, Remote: author.Remote, Allow: s.allow, Reserved: operator.Reserved(s.catalog(), s.workspace.Dir)}
	for _, name := range slices.Concat(records.Files(), cmp.Or(s.templateStore, records).Files(), s.workspace.Private, []string{spec.OperatorFile, store.Folder}) {
		policy.Private = append(policy.Private, trust.PlaceAt(s.workspace.Dir, name))
	}
	// Whoever could write there could run code.
	for _, folder := range append([]string{plugin.CacheFolder()}, s.plugins.Folders...) {
		if folder != "" {
			policy.Reserved = append(policy.Reserved, trust.PlaceAt(s.workspace.Dir, folder))
		}
	}
	return policy
}

func (s *Service) readDefaults() error {
	path := s.workspace.DefaultConfig
	if path == "" {
		return nil
	}
	text, err := reload.Read("the default config", path)
	if err != nil {
		return err
	}
	operator, _ := s.operator(&op.Call{}) // as in checkText
	s.defaults = text
	return spec.CheckDefaults(s.open, path, text, spec.Options{Catalog: s.catalog(), Operator: operator})
}

func (s *Service) watchPolicy() (err error) {
	path := s.workspace.Policy
	if path == "" {
		return nil
	}
	s.governance, err = reload.Files(s.open, "the policy", func(texts []string) (*governance.Policy, error) {
		operator, invalid := s.operator(&op.Call{Caller: op.Caller{Trusted: true}})
		if invalid != nil {
			return nil, invalid
		}
		var policy governance.Policy
		return &policy, spec.ReadSettings(path, texts[0], governance.Fields(), &policy, func() *fault.Error { return policy.Check(operator.Names(), s.types()) })
	}, path)
	return err
}

// types lists the connectors that are a source, a sink or both.
func (s *Service) types() []string {
	return slices.Compact(slices.Sorted(slices.Values(append(s.names("source"), s.names("sink")...))))
}
