package file

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// target is one place that rows go. Every target is prepared before any is published.
type target interface {
	write(batch *record.Batch, reject connector.Reject) error
	prepare() error
	publish() error
	close() error
}

type writer struct {
	*sink
	connector.OpenRequest
	report func(connector.Effect)
	byName map[string]target
	names  []string
	// These are nil unless positions are kept.
	resuming *resumingWriter
	manifest *manifest
}

func (w *writer) target(ctx context.Context, stream string) (target, error) {
	name := w.nameFor(stream)
	if t, open := w.byName[name]; open {
		return t, nil
	}
	t, err := w.open(ctx, name, stream)
	if err != nil {
		return nil, writeFailure(name, err)
	}
	w.byName[name], w.names = t, append(w.names, name)
	return t, nil
}

func (w *writer) open(ctx context.Context, name, stream string) (target, error) {
	encoding := encoding{ctx: ctx, name: name, format: w.format, compression: w.Compression.For(name),
		request: format.WriteRequest{WriteSettings: w.WriteSettings, Warn: w.Warn}}
	to, err := w.locate(name)
	switch {
	case err != nil:
		return nil, err
	case to.device && w.resuming != nil:
		return nil, fault.New(fault.FieldInvalid, "%s is a pipe or device, which cannot keep a position", name).At("path").Suggest("Set path to -, and redirect stdout.")
	}
	if w.Read.Resumes() && w.resuming == nil {
		if to.device = true; w.format.Continue == nil && name != os.DevNull {
			return nil, fault.New(fault.FieldInvalid, "%s is whole only at its end, so it cannot be sent commit by commit", w.format.Name).At("format").
				Suggest("Set format to jsonl or csv, or write to a file.")
		}
	}
	switch {
	case w.report != nil:
		return w.newRehearsal(encoding, to, stream)
	case w.resuming != nil:
		return w.newGrowing(encoding, to.path, stream)
	case !to.device:
		return w.newReplacement(encoding, to.path, stream)
	case name == standardStream:
		return newPipe(encoding, w.env.Stdout, nil)
	}
	device, err := to.path.OpenFile(os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	return newPipe(encoding, device, device)
}

func (w *writer) Write(ctx context.Context, batch *record.Batch, reject connector.Reject) error {
	t, err := w.target(ctx, batch.Stream)
	if err != nil {
		return err
	}
	return writeFailure(w.nameFor(batch.Stream), t.write(batch, reject))
}

func (w *writer) Commit(context.Context) error {
	return inOrder(slices.Concat(w.each(target.prepare), w.each(target.publish)))
}

// each returns a step for every target.
func (w *writer) each(step func(target) error) (steps []func() error) {
	for _, name := range w.names {
		steps = append(steps, func() error { return writeFailure(name, step(w.byName[name])) })
	}
	return steps
}

func (w *writer) Close() (err error) {
	// In reverse, so that a folder is empty when the target that made it is closed.
	for _, name := range slices.Backward(w.names) {
		err = errors.Join(err, writeFailure(name, w.byName[name].close()))
	}
	return err
}

func writeFailure(name string, err error) error {
	if _, coded := errors.AsType[*fault.Error](err); err == nil || coded || errors.Is(err, context.Canceled) {
		return err
	}
	code := fault.SinkFailed
	if errors.Is(err, fs.ErrPermission) {
		code = fault.SinkDenied
	}
	return fault.New(code, "cannot write %s: %w", name, withoutPath(err)).At("path").
		Suggest("Check that the folder can be written to and its disk has room.")
}

// betweenSteps lets a test stop a commit as a crash would.
var betweenSteps = func() error { return nil }

// inOrder stops at the first step that fails.
func inOrder(steps []func() error) error {
	for _, step := range steps {
		if err := betweenSteps(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
