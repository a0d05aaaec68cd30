package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

// HTTP answers MCP's streamable HTTP. It keeps no sessions, so each request is judged by its own token, any server of a
// cluster can take it, and a client that goes away leaves nothing behind.
type HTTP struct {
	Registry *op.Registry
	Invoke   op.Invoker
	Auditor  op.Auditor
	Version  string
	// AllowMutations lets those callers write whose role does. Patience is every caller's.
	AllowMutations bool
	Patience       time.Duration

	// servers holds a func() *sdk.Server for each kind of catalog.
	servers sync.Map
}

type catalogKind struct{ writes, tenant bool }

func (h *HTTP) serverFor(caller op.Caller) *sdk.Server {
	// Each call brings its own caller, so the server must not be left with this one's name.
	rights := op.Caller{Principal: access.Principal{Grant: access.Grant{Role: caller.Role, Tenant: caller.Tenant}}, Remote: true}
	server, _ := h.servers.LoadOrStore(catalogKind{caller.MayWrite(), caller.Tenant != ""}, sync.OnceValue(func() *sdk.Server {
		return NewServer(h.Registry, h.Invoke, rights, h.Version)
	}))
	return server.(func() *sdk.Server)()
}

// Serve is a server.MCPHandler.
func (h *HTTP) Serve(w http.ResponseWriter, r *http.Request, body []byte, caller op.Caller, more func() bool) {
	if caller.Patience = h.Patience; !h.AllowMutations {
		caller.Grant = caller.Within(access.Grant{Role: access.Viewer})
	}
	v := &visit{request: r.Context(), caller: caller, auditor: h.Auditor}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "Send each JSON-RPC message in a POST.", http.StatusMethodNotAllowed)
		return
	}
	messages := readMessages(body)
	if status, refusal := messages.refusal(more); refusal != nil {
		code := fault.InvalidArgument
		if status == http.StatusTooManyRequests {
			code = fault.TrustRate
		}
		v.record(access.Request, code)
		answerError(w, status, body, refusal)
		return
	}
	streams := messages.streams && strings.Contains(strings.Join(r.Header.Values("Accept"), ","), "text/event-stream")
	answering, giveUp := context.WithCancel(context.WithoutCancel(r.Context()))
	defer giveUp()
	// A call that a stopping server ends still has its answer to give.
	defer context.AfterFunc(v.request, func() {
		if !errors.Is(context.Cause(v.request), op.ErrStopping) {
			giveUp()
		}
	})()
	r = r.Clone(context.WithValue(answering, visitKey{}, v))
	r.Body = io.NopCloser(bytes.NewReader(messages.body))
	r.Header.Set("Accept", "application/json, text/event-stream")
	// curl -d calls its body a form. A page's form has an Origin, and is left to be refused.
	if r.Header.Get("Origin") == "" {
		r.Header.Set("Content-Type", "application/json")
	}
	// The server's guard has judged the Host, and knows of proxies.
	options := &sdk.StreamableHTTPOptions{Stateless: true, JSONResponse: !streams, DisableLocalhostProtection: true}
	sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return h.serverFor(caller) }, options).ServeHTTP(&rpcErrors{ResponseWriter: w, request: messages.body}, r)
	if messages.calls > 0 && !v.audited.Load() {
		v.record(access.Request, fault.InvalidArgument)
	}
}
