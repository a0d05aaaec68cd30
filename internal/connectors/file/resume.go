package file

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Resumes holds unless the path is that of stdout or a device.
func (s *sink) Resumes() bool {
	name := s.Path.For("stream")
	return name != standardStream && name != os.DevNull && !slices.Contains([]string{"/dev", "/dev/fd", "/dev/pts", "/proc/self/fd"}, path.Dir(name))
}

func (s *sink) Target(stream record.Object) string { return s.nameFor(stream.Name) }

func (*sink) Key() []string { return nil }

// home is the innermost folder that holds every stream's file.
func (s *sink) home() string {
	const anyStream = "\x00"
	fixed, _, _ := strings.Cut(s.Path.For(anyStream), anyStream)
	return filepath.Dir(fixed + "x")
}

// keyOf is a file's name in the manifest.
func (s *sink) keyOf(name string) string {
	inside, _ := filepath.Rel(s.home(), name) // both come from one path
	return filepath.ToSlash(inside)
}

// resumingWriter commits in three steps: the new bytes are made durable out of sight, the manifest is replaced, and
// the bytes are published. A reader therefore never sees a row that is not committed.
type resumingWriter struct {
	*writer
	// id tells this pipeline's hidden files from another's.
	id   string
	path connector.Path
	// stored is the manifest's text as this writer last saw it.
	stored     []byte
	held       connector.Positions
	lock       *flock.Flock
	newFolders []connector.Path
}

// betweenSteps lets a test stop a commit as a crash would.
var betweenSteps = func() error { return nil }

func (w *writer) resume(ctx context.Context) (connector.Writer, error) {
	sum := sha256.Sum256([]byte(w.Pipeline))
	r := &resumingWriter{writer: w, id: fmt.Sprintf("%x", sum[:8]), held: connector.Positions{}}
	w.resuming = r
	if err := r.begin(ctx); err != nil {
		return nil, errors.Join(writeFailure(w.nameFor("*"), err), r.Close())
	}
	return r, nil
}

func (w *resumingWriter) manifestName() string { return ".penstock-" + w.id + ".manifest" }

func (w *resumingWriter) lockPath() connector.Path { return w.path.Beside(w.manifestName() + ".lock") }

func (w *resumingWriter) begin(ctx context.Context) (err error) {
	if !w.perStream() {
		if _, err := w.locate(w.nameFor("")); err != nil {
			return err
		}
	}
	if w.path, err = w.env.Path(filepath.Join(w.home(), w.manifestName())); err != nil {
		return err
	}
	if w.report != nil {
		return w.load()
	}
	if w.newFolders, err = makeFolders(w.path.Folder()); err != nil {
		return err
	}
	if w.lock, err = tryLock(w.lockPath()); err != nil {
		return err
	} else if w.lock == nil {
		return fault.New(fault.SinkBusy, "another run of this pipeline is writing %s", w.nameFor("*")).At("path")
	}
	if err := w.load(); err != nil {
		return err
	}
	for stream := range w.held {
		_, _ = w.target(ctx, stream) // this finishes a commit; a failure comes again with the stream's Write, and is its alone
	}
	w.manifest.Pipeline = w.Pipeline
	if w.manifest.Epoch++; w.stored == nil {
		// A run that commits nothing leaves nothing.
		return nil
	}
	return run(w.storing())
}

func (w *resumingWriter) load() (err error) {
	if w.stored, err = readManifest(w.path); err != nil {
		return err
	}
	if w.manifest, err = parseManifest(filepath.Join(w.home(), w.manifestName()), w.stored); err != nil {
		return err
	}
	for key, file := range w.manifest.Files {
		for stream, position := range file.Positions {
			if w.keyOf(w.nameFor(stream)) == key {
				w.held[stream] = position
			}
		}
	}
	return nil
}

func (w *resumingWriter) Held() connector.Positions { return w.held }

// committed returns the manifest's entry for a file, a new one if it has none.
func (w *writer) committed(name string) *committed {
	if w.manifest == nil {
		return &committed{}
	}
	key := w.keyOf(name)
	if w.manifest.Files[key] == nil {
		w.manifest.Files[key] = &committed{Positions: connector.Positions{}}
	}
	return w.manifest.Files[key]
}

func (w *resumingWriter) Commit(ctx context.Context) error { return w.CommitAt(ctx, nil) }

func (w *resumingWriter) CommitAt(ctx context.Context, positions connector.Positions) error {
	if w.report != nil {
		return w.writer.Commit(ctx)
	}
	record := func() error {
		for stream, position := range positions {
			w.committed(w.nameFor(stream)).Positions[stream] = position
		}
		return nil
	}
	steps := slices.Concat([]func() error{w.checkEpoch}, w.each(target.prepare), []func() error{record}, w.storing(), w.each(target.publish))
	return writeFailure(w.nameFor("*"), run(steps))
}

func run(steps []func() error) error {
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

// checkEpoch matters only if the lock has failed, as when its file was removed.
func (w *resumingWriter) checkEpoch() error {
	switch now, err := readManifest(w.path); {
	case err != nil || bytes.Equal(now, w.stored):
		return err
	case now == nil:
		return fault.New(fault.SinkReplaced, "%s, which holds the pipeline's positions, has been removed", w.manifestName()).At("path")
	}
	return fault.New(fault.SinkFenced, "a later run of this pipeline is writing %s", w.nameFor("*"))
}

// storing returns the steps that replace the manifest.
func (w *resumingWriter) storing() []func() error {
	draft := w.path.Beside(w.manifestName() + ".tmp")
	write := func() error {
		if err := removeIfThere(draft); err != nil {
			return err
		}
		file, err := createSyncing(draft, 0)
		if err != nil {
			return err
		}
		w.stored, _ = json.Marshal(w.manifest) // it holds only text and numbers
		_, err = file.Write(w.stored)
		return errors.Join(err, file.Close())
	}
	sync := func() error { return syncEntries(w.path, w.newFolders) }
	return []func() error{write, func() error { return draft.Rename(w.path) }, sync}
}

func removeIfThere(path connector.Path) error {
	if err := path.Remove(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (w *resumingWriter) Close() error {
	err := w.writer.Close()
	if w.lock != nil {
		err, w.lock = errors.Join(err, unlock(w.lockPath(), w.lock)), nil
	}
	removeEmpty(w.newFolders)
	return err
}
