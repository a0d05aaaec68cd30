package op

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
)

// Auditor keeps the audit trail.
type Auditor interface {
	// SubjectOf tells from a call's arguments what it is about.
	SubjectOf(ctx context.Context, arguments *setting.Value) access.Subject
	// Audit returns once the entry is durable.
	Audit(entry access.Entry) error
	// Count hears how each call has ended, and of each refused request, whether or not that is audited.
	Count(entry access.Entry)
}

// Entry starts one for something that the caller does.
func (c *Caller) Entry(action string, outcome access.Outcome) access.Entry {
	return access.Entry{Principal: c.Name, For: c.For, Tenant: c.Tenant, Address: c.Address, Door: c.Door, Action: action, Outcome: outcome, ChangeID: c.Change}
}

// Record adds an entry about something that cannot be taken back, so a failure can only be logged.
func Record(auditor Auditor, entry access.Entry) {
	if err := auditor.Audit(entry); err != nil {
		slog.Error("cannot store an audit entry", "action", entry.Action, "principal", entry.Principal, "outcome", entry.Outcome, "error", err)
	}
}

// Announce adds the entry without which a write must not begin.
func Announce(auditor Auditor, entry access.Entry) error {
	err := auditor.Audit(entry)
	if err == nil {
		return nil
	}
	cause := *fault.From(err, fault.StoreFailed) // the others of its batch have the same one
	if cause.Code == fault.StoreFailed {
		cause.Message = "nothing was changed, because the audit entry could not be stored: " + cause.Message
	}
	return &cause
}

// Audited records every write to the store and, of what comes over the network, also every write, denial and MCP call.
// A local read is not recorded, since it must not make a store.
func Audited(auditor Auditor, invoke Invoker) Invoker {
	return func(ctx context.Context, o *Operation, caller Caller, arguments *setting.Value) *Envelope {
		entry, subject := caller.Entry(o.Name, access.Started), sync.OnceValue(func() access.Subject { return auditor.SubjectOf(ctx, arguments) })
		writes := o.Writes && o.Authorize(caller) == nil && (caller.Remote || (!o.Storeless && !rehearses(arguments)))
		if writes {
			entry.Subject = subject()
			if err := Announce(auditor, entry); err != nil {
				auditor.Count(caller.Entry(o.Name, access.Failed))
				return Failure(err)
			}
		}
		envelope := invoke(ctx, o, caller, arguments)
		entry.Outcome = o.outcomeOf(envelope)
		if auditor.Count(entry); writes || caller.Door == access.MCP || (caller.Remote && entry.Outcome == access.Denied) {
			entry.Subject = access.Subject{Target: cmp.Or(subject().Target, envelope.subject.Target), ConfigHash: cmp.Or(subject().ConfigHash, envelope.subject.ConfigHash)}
			Record(auditor, concluded(entry, envelope))
		}
		return envelope
	}
}

func rehearses(arguments *setting.Value) bool {
	dryRun := arguments.Get("dry_run")
	return dryRun != nil && dryRun.Text == "true"
}

func (o *Operation) outcomeOf(envelope *Envelope) access.Outcome {
	switch {
	case envelope.OK && o.heldIn(envelope) != nil:
		return access.Held
	case envelope.OK:
		return access.OK
	case envelope.denied || IsRefusal(envelope.Error.Code):
		return access.Denied
	}
	return access.Failed
}

// IsRefusal reports whether a code says that something is not permitted.
func IsRefusal(code fault.Code) bool {
	return strings.HasPrefix(string(code), "trust.") || strings.HasPrefix(string(code), "policy.")
}

func concluded(entry access.Entry, envelope *Envelope) access.Entry {
	var named struct {
		RunID    string `json:"run_id"`
		ChangeID string `json:"change_id"`
	}
	_ = json.Unmarshal(envelope.Result, &named) // a result is an object
	if entry.RunID, entry.ChangeID = named.RunID, cmp.Or(entry.ChangeID, named.ChangeID); envelope.Error != nil {
		entry.Code = envelope.Error.Code
	}
	return entry
}
