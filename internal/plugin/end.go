package plugin

import (
	"context"
	"io"
	"math"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

// end is a plugin's source or sink, with its settings.
type end struct {
	*plugin
	env      *connector.Env
	setup    wire.Setup
	traits   wire.Traits
	patience time.Duration
}

// newEnd runs the plugin's constructor, unless only the text is being checked: nobody has screened that.
func (p *plugin) newEnd(kind wire.Kind, settings *setting.Value, env *connector.Env, guess wire.Traits) (*end, error) {
	var limits connectorLimits
	var findings fault.List
	e := &end{plugin: p, env: env, setup: p.part(kind, settings, &limits), traits: guess}
	e.setup.Workspace, e.setup.Offered, e.setup.Masks, e.setup.Credentials = env.Workspace, env.Offered, env.Masks(), env.Credentials != nil
	if e.patience = timeout(limits.Timeout, math.MaxInt64, &findings); env.Screen == nil {
		return e, findings.Err()
	}
	s, traits, err := e.begin(context.Background())
	if findings.Add(err, fault.FieldInvalid); err == nil {
		e.traits, _ = traits, s.end() // it has done nothing yet
	}
	return e, findings.Err()
}

// begin starts a process, and builds the connector in it.
func (e *end) begin(ctx context.Context) (_ *session, traits wire.Traits, _ error) {
	if refusal := e.env.Permit(connector.Subprocess); refusal != nil {
		return nil, traits, refusal.At("type")
	}
	s, err := e.open(0)
	if err != nil {
		return nil, traits, err
	}
	s.anyTime = func(frame wire.Frame) (wire.Frame, error) { return e.lend(ctx, frame) }
	if _, err := s.ask(ctx, promptly, wire.New(wire.Build, e.setup), &traits, nil); err != nil {
		return nil, traits, s.fail(err)
	}
	return s, traits, nil
}

// once is for a request that has a process to itself.
func (e *end) once(ctx context.Context, request wire.Frame, answer any, handle handler) (wire.Frame, error) {
	s, _, err := e.begin(ctx)
	if err != nil {
		return wire.Frame{}, err
	}
	defer func() { _ = s.end() }() // it has answered, or failed to
	return s.ask(ctx, e.patience+time.Duration(e.traits.PollMS)*time.Millisecond, request, answer, handle)
}

// lend is the plugin's Env.
func (e *end) lend(ctx context.Context, frame wire.Frame) (none wire.Frame, _ error) {
	switch frame.Type {
	case wire.Log:
		return on(frame, func(text string) (wire.Frame, error) {
			_, _ = io.WriteString(e.env.Log, strings.TrimSuffix(text, "\n")+"\n") // a log that fails stops no run
			return none, nil
		})
	case wire.Conceal:
		return on(frame, func(secret string) (wire.Frame, error) {
			e.env.Hide(secret)
			return none, nil
		})
	case wire.Screen:
		return on(frame, func(question wire.Screening) (wire.Frame, error) { return e.screen(question, frame.Batch) })
	case wire.GetNote, wire.PutNote:
		return e.note(ctx, frame, nil)
	}
	return unexpected(frame)
}

// note takes the run's notes, or nil.
func (e *end) note(ctx context.Context, frame wire.Frame, notes connector.Notes) (wire.Frame, error) {
	return on(frame, func(note wire.Note) (wire.Frame, error) {
		if note.Credential {
			// So that it cannot name a built-in connector's.
			notes, note.Key = e.env.Credentials, "plugin/"+e.name+"/"+note.Key
		}
		switch {
		case notes == nil:
			return unexpected(frame)
		case frame.Type == wire.PutNote:
			return reply(nil), notes.Put(ctx, note.Key, note.Value)
		}
		value, err := notes.Get(ctx, note.Key)
		return reply(value), err
	})
}

func (e *end) screen(question wire.Screening, values *record.Batch) (wire.Frame, error) {
	env, object := e.env, record.Object(question.Object)
	if question.Beyond {
		env = env.Elsewhere()
	}
	var answer wire.Screened
	switch {
	case values != nil && len(values.Columns) == 1:
		name := values.Schema.Fields[0].Name
		masked := env.Masked(object, name, &values.Columns[0])
		return reply(nil).With(values.With(&record.Schema{Fields: []record.Field{{Name: name, Type: masked.Type}}}, []record.Column{masked})), nil
	case env.Screen == nil:
	case question.Path != nil:
		answer.Root, answer.Refusal = env.Screen.Path(*question.Path)
	case question.Peer != nil:
		answer.Refusal = env.CheckPeer(connector.Peer(*question.Peer))
	case question.Privilege != nil:
		answer.Refusal = env.Permit(*question.Privilege)
	case question.Cursor != nil:
		answer.Refusal = env.AdmitCursor(object, *question.Cursor)
	default:
		answer.Refusal = env.Admit(object)
	}
	return reply(answer), nil
}

func (e *end) check(ctx context.Context, checking wire.Checking, streams []record.Object) []connector.Check {
	for _, object := range streams {
		checking.Streams = append(checking.Streams, wire.Object(object))
	}
	var checked []wire.Checked
	if _, err := e.once(ctx, wire.New(wire.Check, checking), &checked, nil); err != nil {
		return []connector.Check{{Name: "plugin", Problem: fault.From(err, fault.PluginCrashed)}}
	}
	checks := []connector.Check{{Name: "plugin", Passed: e.name + " starts, and takes its settings"}}
	for _, outcome := range checked {
		checks = append(checks, connector.Check(outcome))
	}
	return checks
}

// output takes what a read tells.
func output(frame wire.Frame, out connector.Output) (none wire.Frame, _ error) {
	switch frame.Type {
	case wire.Emit:
		if err := checkBatch(frame.Batch); err != nil {
			return none, err
		}
		return none, out.Emit(frame.Batch)
	case wire.Progress:
		return on(frame, func(share float64) (wire.Frame, error) {
			out.Progress(min(max(share, 0), 1))
			return none, nil
		})
	case wire.Warn:
		return warn(frame, out.Warn)
	}
	return none, errElsewhere
}

func warn(frame wire.Frame, tell func(*fault.Error)) (wire.Frame, error) {
	warning, err := causeOf(frame)
	if err == nil && tell != nil {
		tell(warning)
	}
	return wire.Frame{}, err
}
