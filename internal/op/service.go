package op

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/penstock-io/penstock/internal/access"
)

// Workspace is where a process works, as its flags and variables say.
type Workspace struct {
	// Dir is absolute. Store is a URL, or "" for the workspace's own choice.
	Dir, Store string
	// TemplateStore is a URL, or "" for templates to be kept in the Store.
	TemplateStore string
	// AllowPaths, AllowHosts and AllowVariables widen what untrusted configs may use.
	AllowPaths, AllowHosts, AllowVariables []string
	// Private lists the process's token and key files, which no config may reach.
	Private []string
	// PluginFolders hold connector and processor plugins. A relative one starts at the workspace.
	PluginFolders []string
	// Pipelines is a folder of files for a server to keep applied, or "".
	Pipelines string
	// Policy and DefaultConfig name files, or are "".
	Policy, DefaultConfig string
}

// Serving is what flags say of a server's work. What is zero is left to the workspace's own settings.
type Serving struct {
	MaxRuns, MaxQueued         int
	DrainTimeout, RunRetention time.Duration
	// Gated names the operations that need approval, or has only EveryWrite. A request waits for ApprovalTTL.
	Gated       []string
	ApprovalTTL time.Duration
	// Grant returns what a principal has been given as of now, or false if it has no valid token.
	Grant func(name string) (access.Grant, bool)
}

// EveryWrite stands for all the operations that can need approval.
const EveryWrite = "*"

// ErrStopping is the cause with which a server that is shutting down ends its calls.
var ErrStopping = errors.New("the server is stopping")

// Service is a registry with the state behind it.
type Service interface {
	Registry() *Registry
	// Open comes before any call, and Close after the last.
	Open(workspace Workspace) error
	Close() error
	// Serve, right after Open, has the process run what is deployed or queued, until Close.
	Serve(ctx context.Context, serving Serving) error
	// Ready says why a process that serves cannot take calls now, if it cannot.
	Ready(ctx context.Context) error
	// Metrics answers Prometheus, in a process that serves.
	Metrics() http.Handler
	// Tokens lists those in the store.
	Tokens(ctx context.Context) ([]*access.Token, error)
	Auditor
}
