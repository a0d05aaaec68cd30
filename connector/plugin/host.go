package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

// host is Penstock, as a connector.Output. Its ctx ends when it has gone.
type host struct {
	conn    *wire.Conn
	ctx     context.Context
	cancel  context.CancelFunc
	asking  sync.Mutex
	replies chan wire.Frame
}

func newHost(in io.Reader, out io.Writer) *host {
	h := &host{conn: wire.NewConn(in, out), replies: make(chan wire.Frame, 1)}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

// tell ends the plugin for a frame that cannot be sent, since to go on could pass for having sent it.
func (h *host) tell(frame wire.Frame) error {
	err := h.conn.Send(frame)
	if violation, is := errors.AsType[wire.Violation](err); is {
		fmt.Fprintln(os.Stderr, "cannot send", violation)
		os.Exit(2)
	} else if err != nil {
		h.cancel()
	}
	return h.ctx.Err()
}

// ask fills in answer, which may be nil.
func (h *host) ask(question wire.Frame, answer any) (wire.Frame, error) {
	h.asking.Lock()
	defer h.asking.Unlock()
	if err := h.tell(question); err != nil {
		return wire.Frame{}, err
	}
	select {
	case reply := <-h.replies:
		return reply, reply.Read(answer)
	case <-h.ctx.Done():
		return wire.Frame{}, h.ctx.Err()
	}
}

func (h *host) call(question wire.Frame, answer any) error {
	_, err := h.ask(question, answer)
	return err
}

// note is for what a connector does not wait on. If the host has gone, its ctx says so.
func (h *host) note(frame wire.Frame) { _ = h.tell(frame) }

func (h *host) Emit(batch *record.Batch) error { return h.tell(wire.New(wire.Emit, nil).With(batch)) }

func (h *host) Progress(share float64) {
	if !math.IsNaN(share) {
		h.note(wire.New(wire.Progress, min(max(share, 0), 1)))
	}
}

func (h *host) Warn(warning *fault.Error) {
	h.note(wire.Frame{Type: wire.Warn, Errors: fault.List{warning}})
}

// Write is the Env's Log.
func (h *host) Write(text []byte) (int, error) {
	return len(text), h.tell(wire.New(wire.Log, string(text)))
}

func (h *host) env(setup wire.Setup) *connector.Env {
	env := &connector.Env{
		Workspace: setup.Workspace, Offered: setup.Offered, Log: h, Shared: &sync.Map{},
		Screen: screen{h, false, setup.Masks}, Beyond: screen{h, true, false},
		Conceal: func(secret string) { h.note(wire.New(wire.Conceal, secret)) },
	}
	if setup.Credentials {
		env.Credentials = notes{h, true}
	}
	return env
}

type notes struct {
	*host
	credentials bool
}

func (n notes) Get(_ context.Context, key string) (value string, err error) {
	err = n.call(wire.New(wire.GetNote, wire.Note{Credential: n.credentials, Key: key}), &value)
	return value, err
}

func (n notes) Put(_ context.Context, key, value string) error {
	if !utf8.ValidString(value) {
		return fault.New(fault.PluginProtocol, "a note must be UTF-8")
	}
	return n.call(wire.New(wire.PutNote, wire.Note{Credential: n.credentials, Key: key, Value: value}), nil)
}

// screen leaves each decision to the host's, and refuses if that has gone.
type screen struct {
	*host
	beyond, masks bool
}

func (s screen) judge(question wire.Screening) (answer wire.Screened) {
	question.Beyond = s.beyond
	if err := s.call(wire.New(wire.Screen, question), &answer); err != nil {
		answer.Refusal = fault.From(err, fault.PluginProtocol)
	}
	return answer
}

func (s screen) Path(path string) (string, *fault.Error) {
	answer := s.judge(wire.Screening{Path: &path})
	return answer.Root, answer.Refusal
}

func (s screen) Peer(peer connector.Peer) *fault.Error {
	return s.judge(wire.Screening{Peer: new(wire.Peer(peer))}).Refusal
}

func (s screen) Privilege(privilege connector.Privilege) *fault.Error {
	return s.judge(wire.Screening{Privilege: &privilege}).Refusal
}

func (s screen) Object(object record.Object) *fault.Error {
	return s.judge(wire.Screening{Object: wire.Object(object)}).Refusal
}

func (s screen) Cursor(object record.Object, column string) *fault.Error {
	return s.judge(wire.Screening{Object: wire.Object(object), Cursor: &column}).Refusal
}

func (s screen) Masks() bool { return s.masks }

func (s screen) Masked(object record.Object, column string, values *record.Column) record.Column {
	if !s.masks {
		return *values
	}
	batch := &record.Batch{Schema: &record.Schema{Fields: []record.Field{{Name: column, Type: values.Type}}}, Columns: []record.Column{*values}, Rows: values.Len()}
	reply, err := s.ask(wire.New(wire.Screen, wire.Screening{Object: wire.Object(object)}).With(batch), nil)
	if err != nil {
		return record.AbsentColumn(record.String, batch.Rows)
	}
	return reply.Batch.Columns[0]
}
