package mcp

import (
	"context"
	"strings"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

// visit is one HTTP request, as the handlers of its calls see it.
type visit struct {
	// request ends when the client goes away or the server stops, which the SDK does not pass on.
	request context.Context
	caller  op.Caller
	auditor op.Auditor
	// audited says that the audit trail has heard of the request.
	audited atomic.Bool
}

type (
	visitKey   struct{}
	invokedKey struct{}
)

// visitOf returns nil on stdio.
func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

// through returns an Invoker whose calls end with the request.
func (v *visit) through(invoke op.Invoker) op.Invoker {
	return func(ctx context.Context, operation *op.Operation, caller op.Caller, arguments *setting.Value) *op.Envelope {
		*ctx.Value(invokedKey{}).(*bool) = true
		return invoke(v.request, operation, caller, arguments)
	}
}

// record takes no code for what went well.
func (v *visit) record(action string, code fault.Code) {
	entry := v.caller.Entry(action, access.OK)
	if entry.Code = code; op.IsRefusal(code) {
		entry.Outcome = access.Denied
	} else if code != "" {
		entry.Outcome = access.Failed
	}
	op.Record(v.auditor, entry)
}

// auditRequests records the calls over HTTP that reach no operation. Invoke's own auditing has the others.
func auditRequests(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		v := visitOf(ctx)
		if v == nil || strings.HasPrefix(method, "notifications/") {
			return next(ctx, method, request)
		}
		v.audited.Store(true)
		invoked := false
		result, err := next(context.WithValue(ctx, invokedKey{}, &invoked), method, request)
		switch {
		case invoked:
		case err != nil || method == "tools/call":
			v.record(method, fault.InvalidArgument)
		default:
			v.record(method, "")
		}
		return result, err
	}
}
