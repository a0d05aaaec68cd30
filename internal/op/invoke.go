package op

import (
	"context"
	"errors"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
)

// Invoker calls an operation: in this process if it is Invoke, or else on a server.
type Invoker func(ctx context.Context, operation *Operation, caller Caller, arguments *setting.Value) *Envelope

// WithJSON calls an operation with arguments that are yet to be parsed.
func (invoke Invoker) WithJSON(ctx context.Context, operation *Operation, caller Caller, text []byte) *Envelope {
	arguments, err := ParseArguments(text)
	if err != nil {
		return Failure(err)
	}
	return invoke(ctx, operation, caller, arguments)
}

// Authorize returns nil if the caller's role lets it call the operation.
func (o *Operation) Authorize(caller Caller) *fault.Error {
	switch {
	case caller.Holds(o.Scope):
		return nil
	case o.Scope == access.RunWrite:
		return fault.New(fault.TrustReadOnly, "%s writes, and this caller may only read", o.Name)
	}
	return fault.New(fault.TrustScope, "%s needs the scope %s, which the role %s holds", o.Name, o.Scope, o.Scope.LeastRole())
}

// OfferedTo reports whether the caller's role and tenant let it call the operation.
func (o *Operation) OfferedTo(caller Caller) bool {
	return caller.Holds(o.Scope) && (caller.Tenant == "" || o.ForTenants)
}

// Invoke authorizes, decodes strictly, runs and redacts. It never panics.
func Invoke(ctx context.Context, o *Operation, caller Caller, arguments *setting.Value) *Envelope {
	if refusal := o.Authorize(caller); refusal != nil {
		return Failure(refusal)
	}
	if refusal := refuseBinary(arguments); refusal != nil && caller.Remote {
		return Failure(refusal)
	}
	call := &Call{Caller: caller, Operation: o, Arguments: arguments}
	envelope := &Envelope{OK: true, Summary: nothing, Result: nothing}
	err := fault.Guard(func() error {
		result, err := o.admitAndCall(ctx, call)
		if result != nil {
			envelope.Summary, envelope.Result = Marshal(result.Summary()), Marshal(result)
		}
		return err
	})
	if err != nil {
		envelope.OK, envelope.Error = false, WithoutPasswords(Failure(err).Error.Redacted(call.redact.apply), wordsOf(arguments))
	}
	if envelope.Hide = call.redactExcerpts.apply; call.redact != nil {
		envelope.Summary, envelope.Result = redactJSON(envelope.Summary, call.redact.apply), redactJSON(envelope.Result, call.redact.apply)
	}
	envelope.subject, envelope.denied = call.Subject, call.denied
	return envelope
}

func (o *Operation) admitAndCall(ctx context.Context, call *Call) (result Result, err error) {
	proceed := func() (err error) {
		if call.Tenant != "" && !o.ForTenants {
			return fault.New(fault.TrustTenant, "%s is not for a tenant, who runs registered templates only", o.Name)
		}
		result, err = o.call(ctx, call, call.Arguments)
		return err
	}
	if o.Confine == nil {
		err = proceed()
	} else {
		err = o.Confine(ctx, call, proceed)
	}
	if held, waits := errors.AsType[*Held](err); waits {
		return held, nil
	}
	return result, err
}
