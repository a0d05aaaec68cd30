package plugin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

type sink struct {
	*end
	destination string
}

// The engine tells by a sink's type whether it has these sides.
type (
	rehearser  struct{ sink sink }
	readBacker struct{ sink sink }
)

func (p *plugin) newSink(settings *setting.Value, env *connector.Env) (connector.Sink, error) {
	mode := connector.WriteMode(p.written(wire.Sink, settings, "write"))
	e, err := p.newEnd(wire.Sink, settings, env, wire.Traits{Modes: map[connector.ReadMode]connector.WriteMode{connector.Full: mode, connector.Incremental: mode, connector.CDC: mode}})
	fields, _ := p.settings(wire.Sink) // it has been described
	switch s := (sink{e, destinationOf(fields, settings)}); {
	case e.traits.Rehearses && e.traits.ReadsBack:
		return struct {
			sink
			rehearser
			readBacker
		}{s, rehearser{s}, readBacker{s}}, err
	case e.traits.Rehearses:
		return struct {
			sink
			rehearser
		}{s, rehearser{s}}, err
	case e.traits.ReadsBack:
		return struct {
			sink
			readBacker
		}{s, readBacker{s}}, err
	default:
		return s, err
	}
}

func (s sink) Mode(read connector.ReadMode) connector.WriteMode {
	return cmp.Or(s.traits.Modes[cmp.Or(read, connector.Full)], connector.Append)
}

// Destination keeps the position of one that does not resume apart from those of its other targets.
func (s sink) Destination() string { return s.destination }

// destinationOf digests the settings that say where a sink writes, but for their logins and today's date.
func destinationOf(fields *setting.Field, settings *setting.Value) string {
	sum := sha256.New()
	for _, key := range slices.Sorted(slices.Values(fields.Names())) {
		field, value := fields.Member(key), settings.Get(key)
		places := field.Locates() || field.Role == setting.RolePath || slices.Contains([]string{"table", "topic", "database", "bucket", "prefix"}, key)
		if value == nil || !places || (field.Secret && field.Role != setting.RoleURL) || field.Kind == setting.KindObject {
			continue
		}
		undated := *value
		undated.Parts = slices.DeleteFunc(slices.Clone(value.Parts), func(part setting.Part) bool { return part.Today })
		text := cmp.Or(undated.Resolved(wire.AnyStream).Text, string(undated.Resolved(wire.AnyStream).JSON()))
		if address, err := url.Parse(text); err == nil && field.Role == setting.RoleURL {
			text = address.Host + address.Path
		}
		if text != field.Default {
			fmt.Fprintf(sum, "%q%q", key, text)
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

func (s sink) Resumes() bool { return s.traits.Resumes }
func (s sink) Key() []string { return s.traits.Key }

func (s sink) Target(stream record.Object) string {
	return strings.ReplaceAll(s.traits.Target, wire.AnyStream, stream.Name)
}

func (s sink) Check(ctx context.Context, streams []record.Object) []connector.Check {
	return s.check(ctx, wire.Checking{}, streams)
}

func (s sink) CheckerFor(pipeline string, read connector.ReadMode) connector.Checker {
	return runChecker{s.end, wire.Checking{Pipeline: pipeline, Read: read}}
}

type runChecker struct {
	*end
	run wire.Checking
}

func (c runChecker) Check(ctx context.Context, streams []record.Object) []connector.Check {
	return c.check(ctx, c.run, streams)
}

func (s sink) Open(ctx context.Context, request connector.OpenRequest) (connector.Writer, error) {
	return s.openWriter(ctx, request, nil)
}

func (r rehearser) Rehearse(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (connector.Writer, error) {
	return r.sink.openWriter(ctx, request, report)
}

func openingOf(r connector.OpenRequest) wire.Opening {
	return wire.Opening{Pipeline: r.Pipeline, Read: r.Read, Part: r.Part, Run: r.Run, Keys: r.Keys, Resync: r.Resync, Streams: r.Streams,
		Adding: r.Adding, Tolerant: r.Tolerant, TakesOver: r.TakesOver, Blind: r.Blind, Removing: r.Removing != nil, Surplus: r.Surplus != nil}
}

// beginFor lends a process what the request has. Report is nil but for a rehearsal.
func (s sink) beginFor(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (*session, error) {
	session, _, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	// A writer is closed after its run's ctx has ended, and may keep a note then.
	ctx = context.WithoutCancel(ctx)
	session.anyTime = func(frame wire.Frame) (none wire.Frame, _ error) {
		switch kind := frame.Type; {
		case kind == wire.Warn:
			return warn(frame, request.Warn)
		case kind == wire.GetNote || (kind == wire.PutNote && report == nil):
			return s.note(ctx, frame, request.Notes)
		case kind == wire.Removing && request.Removing != nil:
			return on(frame, func(rows int64) (wire.Frame, error) { return reply(nil), request.Removing(rows) })
		case kind == wire.Surplus && request.Surplus != nil:
			return on(frame, func(rows [2]int64) (wire.Frame, error) { return reply(nil), request.Surplus(rows[0], rows[1]) })
		case kind == wire.Effect && report != nil:
			return on(frame, func(effect connector.Effect) (wire.Frame, error) {
				report(effect)
				return none, nil
			})
		}
		return s.lend(ctx, frame)
	}
	return session, nil
}

func (s sink) openWriter(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (connector.Writer, error) {
	session, err := s.beginFor(ctx, request, report)
	if err != nil {
		return nil, err
	}
	w, opening := &writer{sink: s, session: session}, openingOf(request)
	opening.Rehearse = report != nil
	if _, err := session.ask(ctx, s.patience, wire.New(wire.Open, opening), &w.written, nil); err != nil {
		return nil, session.fail(err)
	}
	if w.held = w.written.Held; w.held == nil {
		w.held = connector.Positions{}
	}
	return w, nil
}

type writer struct {
	sink    sink
	session *session
	held    connector.Positions
	written wire.Written
}

func (w *writer) Held() connector.Positions { return w.held }
func (w *writer) Patience() time.Duration {
	return time.Duration(w.written.PatienceMS) * time.Millisecond
}

func (w *writer) Write(ctx context.Context, batch *record.Batch, reject connector.Reject) error {
	var rejected record.Bitmap
	_, err := w.session.ask(ctx, w.sink.patience, wire.New(wire.Write, nil).With(batch), nil, func(frame wire.Frame) (wire.Frame, error) {
		if frame.Type != wire.Reject {
			return wire.Frame{}, errElsewhere
		}
		return on(frame, func(row int) (wire.Frame, error) {
			cause, err := causeOf(frame)
			if row < 0 || row >= batch.Rows {
				err = wire.Violate("a rejection of row %d of %d", row+1, batch.Rows)
			}
			if err != nil || rejected.Has(row) {
				return reply(nil), err
			}
			rejected.Set(row)
			return reply(nil), reject(row, cause)
		})
	})
	return err
}

func (w *writer) Commit(ctx context.Context) error { return w.commit(ctx, nil) }

func (w *writer) CommitAt(ctx context.Context, positions connector.Positions) error {
	if positions == nil {
		positions = connector.Positions{}
	}
	return w.commit(ctx, positions)
}

func (w *writer) commit(ctx context.Context, positions connector.Positions) error {
	_, err := w.session.ask(ctx, w.sink.patience, wire.New(wire.Commit, wire.Checkpointed{Positions: positions}), &w.written, nil)
	if failure, coded := errors.AsType[*fault.Error](err); coded && positions == nil && strings.HasPrefix(string(failure.Code), "plugin.") {
		failure.Suggest("The commit may have taken place. Look at the target before you run an append again.")
	}
	return err
}

// Close says nothing of a session that has failed, since a call has said that.
func (w *writer) Close() (err error) {
	if w.session.broken == nil {
		_, err = w.session.ask(context.Background(), w.sink.patience, wire.New(wire.Close, nil), nil, nil)
		_ = w.session.fail(fault.New(fault.Internal, "the writer is closed"))
	}
	return err
}
