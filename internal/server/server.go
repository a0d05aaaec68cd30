// Package server offers the registry's operations on one port, as REST, gRPC and MCP, and has the client for gRPC.
package server

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/console"
	"github.com/penstock-io/penstock/internal/op"
)

// mostBodyBytes bounds a request.
const mostBodyBytes = 4 << 20

// Site is what a port offers.
type Site struct {
	Service op.Service
	Invoke  op.Invoker
	Version string
	// Identify returns whose token this is.
	Identify func(token string) (access.Principal, bool)
	// API says that it has the routes, gRPC, the console, metrics and its health. MCP, if set, answers at /mcp.
	API bool
	MCP MCPHandler
}

// MCPHandler answers a request whose caller is known. More counts a further call against the caller's rate limit.
type MCPHandler func(w http.ResponseWriter, r *http.Request, body []byte, caller op.Caller, more func() bool)

const mcpPath = "/mcp"

// Handler answers all of a site's routes. Only those for its health and the console's files need no token.
func (l *Listener) Handler(site Site) http.Handler {
	guarded, open := http.NewServeMux(), http.NewServeMux()
	g := newGuard(l, site, guarded)
	open.Handle("/", g)
	if site.MCP != nil {
		guarded.HandleFunc(mcpPath, g.serveMCP)
	}
	guarded.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		advice := "MCP is at /mcp."
		if site.API {
			advice = "/openapi.json lists the routes, and /mcp is there with --mcp."
		}
		refuse(w, r, fault.New(fault.NotFound, "there is no route %s %s", r.Method, fault.Quote(r.URL.Path)).Suggest("%s", advice))
	})
	if !site.API {
		return open
	}
	registry := site.Service.Registry()
	for _, operation := range registry.Operations {
		if operation.Route != "" {
			addRoutes(guarded, site.Invoke, operation)
			guarded.Handle(grpcMethod(site.Invoke, operation))
		}
	}
	description := op.Marshal(describe(registry, site.Version))
	guarded.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, description) })
	guarded.Handle("GET /metrics", forWholeServer(site.Service.Metrics()))
	g.addSessions(registry)
	console.Mount(open)
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, []byte(`{"ok":true}`)) })
	open.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		// Anyone may ask, so the cause is not told.
		if site.Service.Ready(r.Context()) != nil {
			writeJSON(w, http.StatusServiceUnavailable, []byte(`{"ok":false}`))
			return
		}
		writeJSON(w, http.StatusOK, []byte(`{"ok":true}`))
	})
	return open
}

// forWholeServer keeps every pipeline's name from a caller who sees only some.
func forWholeServer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if caller := callerOf(r.Context()); caller.Tenant != "" || caller.Limited() || !caller.Holds(access.RunRead) {
			answer(w, op.Failure(fault.New(fault.TrustScope, "the metrics are of every pipeline, and this caller sees only some").Suggest("Use a viewer's token without a tenant or connections.")))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (g *guard) serveMCP(w http.ResponseWriter, r *http.Request) {
	caller := callerOf(r.Context())
	body, err := readBody(w, r)
	if err != nil {
		entry := caller.Entry(access.Request, access.Failed)
		entry.Code = err.Code
		op.Record(g.Service, entry)
		answer(w, op.Failure(err))
		return
	}
	g.MCP(w, r, body, caller, func() bool { return g.rates.wait(caller.Name, time.Now()) == 0 })
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *fault.Error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, mostBodyBytes))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, tooLarge()
	} else if err != nil {
		return nil, fault.New(fault.InvalidArgument, "the request's body cannot be read: %w", err)
	}
	return body, nil
}

func tooLarge() *fault.Error {
	return fault.New(fault.ConfigTooLarge, "the request is longer than %d bytes", mostBodyBytes)
}
