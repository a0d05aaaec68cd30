package op

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
)

// Envelope is every operation's answer, the same through every front door.
type Envelope struct {
	OK      bool            `json:"ok"`
	Summary json.RawMessage `json:"summary"`
	Result  json.RawMessage `json:"result"`
	Error   *fault.Error    `json:"error"`
	// Hide, if set, takes the secrets out of a line of the config.
	Hide func(line string) string `json:"-"`

	subject access.Subject
	denied  bool
}

var nothing = json.RawMessage("{}")

// Failure is the envelope of a call that got no further than err.
func Failure(err error) *Envelope {
	first := *fault.From(err, fault.Internal)
	first.Severity = ""
	return &Envelope{Summary: nothing, Result: nothing, Error: &first}
}

// JSON returns the envelope on one line.
func (e *Envelope) JSON() []byte { return Marshal(e) }

// Marshal is JSON without HTML's escapes. It is for values that cannot fail to marshal.
func Marshal(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(text.Bytes())
}

// Invoker calls an operation: in this process if it is Invoke, or else on a server.
type Invoker func(ctx context.Context, operation *Operation, caller Caller, arguments *setting.Value) *Envelope

// ParseArguments takes no text for no arguments.
func ParseArguments(text []byte) (*setting.Value, *fault.Error) {
	if len(text) == 0 {
		return &setting.Value{}, nil
	}
	if !utf8.Valid(text) {
		return nil, fault.New(fault.InvalidArgument, "the arguments are not UTF-8")
	}
	arguments, err := setting.ParseJSON(text)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "the arguments cannot be read: %s", err.Message)
	}
	// Conduit's tools call it that.
	if i := slices.IndexFunc(arguments.Entries, func(e setting.Entry) bool { return e.Key == "pipelineId" }); i >= 0 && arguments.Get("pipeline") == nil {
		arguments.Entries[i].Key = "pipeline"
	}
	return arguments, nil
}

// Word makes an argument of a word from a flag or a URL, which Invoke then checks as it checks any other. The field may be nil.
func Word(field *setting.Field, text string) *setting.Value {
	value := &setting.Value{Shape: setting.Text, Text: text}
	if field != nil && field.Kind == setting.KindBool {
		value.Shape = setting.Bool
	} else if field != nil && (field.Kind == setting.KindInt || field.Kind == setting.KindFloat) {
		value.Shape = setting.Number
	}
	return value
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

// refuseBinary finds an argument that a store could not look up. A config has a parser, which says where the fault is.
func refuseBinary(arguments *setting.Value) *fault.Error {
	for _, entry := range arguments.Entries {
		if entry.Key != "config" && (strings.ContainsRune(entry.Value.Text, 0) || !utf8.ValidString(entry.Value.Text)) {
			return fault.New(fault.InvalidArgument, "the argument %s has a NUL, or is not UTF-8", fault.Quote(entry.Key))
		}
	}
	return nil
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

// Show writes an envelope's result for a person.
func (o *Operation) Show(screen *Screen, envelope *Envelope) error {
	if bytes.Equal(envelope.Result, nothing) {
		return nil
	}
	if held := o.heldIn(envelope); held != nil {
		held.Show(screen)
		return nil
	}
	return o.show(screen, envelope.Result)
}

func invalidArguments(findings fault.List) error {
	err := fault.New(fault.InvalidArgument, "%s", strings.ReplaceAll(findings.Error(), "unknown key", "unknown argument"))
	err.Suggestion = findings[0].Suggestion
	return err
}
