package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/child"
	"github.com/penstock-io/penstock/internal/wire"
)

// promptly is how long a plugin may take over what does no I/O.
const promptly = 10 * time.Second

// running is a process, or an instance of a module.
type running struct {
	stdin  io.WriteCloser
	stdout io.ReadCloser
	stderr *child.Tail
	kill   func()
	// await returns how it has ended, and kills it if it does not soon.
	await func() error
}

// session is a conversation with a plugin, for one goroutine at a time. It must be ended.
type session struct {
	running
	name string
	conn *wire.Conn
	// anyTime takes what the plugin may tell or ask during any request.
	anyTime handler
	hung    atomic.Bool
	end     func() error
	// broken is why no more can be asked.
	broken error
}

func newSession(name string, r running) *session {
	s := &session{running: r, name: name, conn: wire.NewConn(r.stdout, r.stdin), anyTime: unexpected}
	s.end = sync.OnceValue(func() error {
		s.hangUp()
		return s.await()
	})
	return s
}

// hangUp tells the plugin to discard its work and exit.
func (s *session) hangUp() {
	_ = s.stdin.Close()
	_ = s.stdout.Close()
}

// handler takes a frame that is not the answer. It returns a reply for a question, and the zero Frame otherwise.
// An error ends the session, and is what the request returns.
type handler func(wire.Frame) (wire.Frame, error)

// errElsewhere leaves a frame to the session's own handler.
var errElsewhere = errors.New("not for this request")

func unexpected(frame wire.Frame) (wire.Frame, error) {
	return wire.Frame{}, wire.Violate("a message of type %s out of its turn", fault.Quote(string(frame.Type)))
}

func reply(value any) wire.Frame { return wire.New(wire.Reply, value) }

// ask fills in answer, which may be nil, and returns the frame that had it. Handle may be nil too.
// Patience bounds each silence of the plugin's, but not the time that a handler takes.
func (s *session) ask(ctx context.Context, patience time.Duration, request wire.Frame, answer any, handle handler) (wire.Frame, error) {
	if s.broken == nil && ctx.Err() != nil {
		return wire.Frame{}, ctx.Err()
	} else if s.broken != nil {
		return wire.Frame{}, s.broken
	}
	defer context.AfterFunc(ctx, s.hangUp)()
	watchdog := time.AfterFunc(patience, func() {
		s.hung.Store(true)
		s.kill()
		s.hangUp()
	})
	defer watchdog.Stop()
	for outgoing := request; ; watchdog.Reset(patience) {
		frame, err := s.exchange(outgoing)
		if watchdog.Stop(); err != nil {
			return wire.Frame{}, s.fail(s.explain(ctx, err, request.Type, patience))
		}
		if frame.Type == wire.Done {
			if err := frame.Read(answer); err != nil {
				return wire.Frame{}, s.fail(err)
			}
			return frame, frame.Err()
		}
		if err = errElsewhere; handle != nil {
			outgoing, err = handle(frame)
		}
		if errors.Is(err, errElsewhere) {
			outgoing, err = s.anyTime(frame)
		}
		if err != nil {
			return wire.Frame{}, s.fail(err)
		}
	}
}

// exchange listens while it sends, since a plugin that babbles may never read.
func (s *session) exchange(outgoing wire.Frame) (wire.Frame, error) {
	if outgoing.Type == "" {
		return s.conn.Receive()
	}
	sent := make(chan error, 1)
	go func() {
		err := s.conn.Send(outgoing)
		if _, unspeakable := errors.AsType[wire.Violation](err); unspeakable {
			s.hangUp()
			sent <- fault.New(fault.DataTooLarge, "the plugin %s cannot be sent %v", s.name, err)
		}
		close(sent) // a closed pipe shows on the way back
	}()
	frame, err := s.conn.Receive()
	if err != nil {
		s.hangUp()
	}
	return frame, cmp.Or(<-sent, err)
}

// explain is for an error in talking to the plugin.
func (s *session) explain(ctx context.Context, err error, during wire.Type, patience time.Duration) error {
	_, violation := errors.AsType[wire.Violation](err)
	_, coded := errors.AsType[*fault.Error](err)
	switch version, other := errors.AsType[wire.OtherVersion](err); {
	case violation || coded:
		return err
	case other:
		return fault.New(fault.PluginUnusable, "the plugin %s cannot be used: %w", s.name, version)
	case ctx.Err() != nil:
		return ctx.Err()
	case s.hung.Load():
		return s.failure(fault.PluginHung, "gave no answer for %s during %s", patience, during)
	}
	outcome := s.end()
	if errors.Is(outcome, errOutOfMemory) {
		return fault.New(fault.PluginLimit, "the plugin %s has reached its limit on memory", s.name)
	} else if outcome == nil {
		outcome = errors.New("exit status 0")
	}
	return s.failure(fault.PluginCrashed, "ended during %s, with %v", during, outcome)
}

// fail ends the session.
func (s *session) fail(err error) error {
	if violation, is := errors.AsType[wire.Violation](err); is {
		s.kill()
		err = s.failure(fault.PluginProtocol, "sent %s", violation)
	}
	_ = s.end() // err says more
	s.broken = err
	return err
}

func (s *session) failure(code fault.Code, format string, args ...any) *fault.Error {
	_ = s.end() // so that its stderr is whole
	return fault.New(code, "the plugin %s %s%s", s.name, fmt.Sprintf(format, args...), saying(s.stderr))
}

func saying(stderr *child.Tail) string {
	if said := stderr.String(); said != "" {
		return "; its stderr ends: " + said
	}
	return ", and wrote nothing to stderr"
}

// on calls work with the frame's value.
func on[T any](frame wire.Frame, work func(T) (wire.Frame, error)) (wire.Frame, error) {
	var value T
	if err := frame.Read(&value); err != nil {
		return wire.Frame{}, err
	}
	return work(value)
}

// causeOf returns the error that a frame must have.
func causeOf(frame wire.Frame) (*fault.Error, error) {
	if len(frame.Errors) == 0 {
		return nil, wire.Violate("a message of type %s without its error", frame.Type)
	}
	return frame.Errors[0], nil
}
