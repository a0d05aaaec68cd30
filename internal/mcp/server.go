// Package mcp offers the registry's operations as Model Context Protocol tools.
package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// Patience is how long a tool waits for a run by default. Clients give up near 60 seconds.
const Patience = 45 * time.Second

// NewServer offers what callers with these rights may use; the other tools are absent.
// A call is this caller's, unless it is part of an HTTP request, which has its own.
func NewServer(registry *op.Registry, invoke op.Invoker, caller op.Caller, version string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "penstock", Title: "Penstock", Version: version}, &sdk.ServerOptions{
		Instructions: registry.Instructions(&caller),
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}, Resources: &sdk.ResourceCapabilities{}},
		// What is listed depends on who asks.
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
	})
	server.AddReceivingMiddleware(auditRequests, guard, assumeFirstVersion, answerForAbsent(registry, invoke, caller))
	for _, operation := range registry.Operations {
		if operation.OfferedTo(caller) {
			server.AddTool(tool(operation), handler(invoke, operation, caller))
		}
	}
	for _, resource := range registry.Resources {
		server.AddResource(&sdk.Resource{URI: resource.URI, Name: resource.Name, Description: resource.Description, MIMEType: resource.MediaType},
			func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
				return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: resource.URI, MIMEType: resource.MediaType, Text: resource.Text()}}}, nil
			})
	}
	return server
}

// guard keeps a panic in any handler from ending the process.
func guard(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		err = fault.Guard(func() (err error) {
			result, err = next(ctx, method, request)
			return err
		})
		return result, err
	}
}

// assumeFirstVersion is for a client that names no version of the protocol.
func assumeFirstVersion(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if params, ok := request.GetParams().(*sdk.InitializeParams); ok && params != nil && params.ProtocolVersion == "" {
			params.ProtocolVersion = "2024-11-05"
		}
		return next(ctx, method, request)
	}
}

// answerForAbsent takes a call to a tool that the caller is not offered through Invoke, which refuses it and has that audited.
// One that the caller's role lacks is still answered as an unknown tool.
func answerForAbsent(registry *op.Registry, invoke op.Invoker, caller op.Caller) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			call, _ := request.(*sdk.CallToolRequest)
			if call == nil || call.Params == nil {
				return next(ctx, method, request)
			}
			operation := registry.Find(call.Params.Name)
			if operation == nil || operation.OfferedTo(caller) {
				return next(ctx, method, request)
			}
			refusal, err := handler(invoke, operation, caller)(ctx, call)
			if caller.Holds(operation.Scope) {
				return refusal, err
			}
			message := fmt.Sprintf("unknown tool %q: it writes, and this caller is read-only. %s", operation.Name, fault.TrustReadOnly.Describe().Remedy)
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: message}
		}
	}
}

// tool has no output schema: clients check failures against it too, and it would double the catalog.
func tool(operation *op.Operation) *sdk.Tool {
	annotations := &sdk.ToolAnnotations{
		Title: operation.Title, ReadOnlyHint: !operation.Writes, IdempotentHint: operation.Idempotent || !operation.Writes, OpenWorldHint: &operation.Reaches,
	}
	if operation.Writes {
		annotations.DestructiveHint = &operation.Destroys
	}
	return &sdk.Tool{Name: operation.Name, Description: operation.Description, InputSchema: op.Marshal(operation.Arguments().Schema()), Annotations: annotations}
}

func handler(invoke op.Invoker, operation *op.Operation, caller op.Caller) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		caller, invoke := caller, invoke
		if v := visitOf(ctx); v != nil {
			caller, invoke = v.caller, v.through(invoke)
		}
		if token := request.Params.GetProgressToken(); token != nil {
			caller.Progress = notifier(ctx, request.Session, token)
		}
		envelope := invoke.WithJSON(ctx, operation, caller, request.Params.Arguments)
		text := envelope.JSON()
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: string(text)}}, StructuredContent: json.RawMessage(text), IsError: !envelope.OK}, nil
	}
}

// notifier sends a few notifications a second. The protocol wants each figure above the last, so
// while no rows come it creeps up by a fraction, which also keeps the client from timing out.
func notifier(ctx context.Context, session *sdk.ServerSession, token any) func(op.Progress) {
	const often, whenIdle, creep = 250 * time.Millisecond, 5 * time.Second, 0.001
	var mu sync.Mutex
	var sent time.Time
	last := -1.0
	return func(p op.Progress) {
		mu.Lock()
		defer mu.Unlock()
		if since := time.Since(sent); since < often || (float64(p.Rows) <= last && since < whenIdle) {
			return
		}
		sent, last = time.Now(), max(float64(p.Rows), last+creep)
		params := &sdk.ProgressNotificationParams{ProgressToken: token, Progress: last, Message: fmt.Sprintf("%d rows read", p.Rows)}
		if p.Share > 0 {
			params.Total = max(last, float64(int64(last/p.Share)))
		}
		_ = session.NotifyProgress(ctx, params) // if the client has gone, the reply fails too
	}
}
