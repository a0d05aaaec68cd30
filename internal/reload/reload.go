// Package reload keeps what was read from an operator's files up to date.
package reload

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// every is how often the files are read. Comparing their content also sees a link that is swapped.
const every = 500 * time.Millisecond

// Value is the last good reading of some files.
type Value[T any] struct{ last atomic.Pointer[T] }

// Get returns nil for a nil Value.
func (v *Value[T]) Get() *T {
	if v == nil {
		return nil
	}
	return v.last.Load()
}

// Files parses them now, and again whenever they change, until ctx ends. Only the first failure is returned:
// a later one keeps the last good value, and is logged under what they are.
func Files[T any](ctx context.Context, what string, parse func(texts []string) (*T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{}
	var known []string
	look := func() (changed bool, _ error) {
		texts, err := read(what, paths)
		if err != nil {
			known = nil
			return false, err
		} else if slices.Equal(texts, known) {
			return false, nil
		}
		parsed, err := parse(texts)
		if known = nil; err == nil {
			v.last.Store(parsed)
			known = texts
		}
		return err == nil, err
	}
	if _, err := look(); err != nil {
		return nil, err
	}
	go Repeat(ctx, what, look)
	return v, nil
}

// Repeat calls look until ctx ends. It logs each change, and each failure when it begins.
func Repeat(ctx context.Context, what string, look func() (changed bool, _ error)) {
	for complaint := ""; ; {
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return
		}
		var changed bool
		err := fault.Guard(func() (err error) {
			changed, err = look()
			return err
		})
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if complaint = ""; changed {
				slog.Info("reloaded " + what)
			}
		case err.Error() != complaint:
			complaint = err.Error()
			slog.Error("cannot reload "+what+", so the last good one is kept", "error", complaint)
		}
	}
}

func read(what string, paths []string) (texts []string, _ error) {
	for _, path := range paths {
		text, err := Read(what, path)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

// Read returns the text of a file that a flag names.
func Read(what, path string) (string, error) {
	text, err := op.ReadConfigFile(path)
	if err != nil {
		return "", fault.New(fault.InvalidArgument, "cannot read %s: %w", what, err).Suggest("Check the path, which starts at the current folder, and its permissions.")
	}
	return text, nil
}
