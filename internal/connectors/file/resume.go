package file

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// Resumes holds unless the path is that of stdout or a device.
func (s *sink) Resumes() bool {
	name := s.Path.For("stream")
	return name != standardStream && name != os.DevNull && !slices.Contains([]string{"/dev", "/dev/fd", "/dev/pts", "/proc/self/fd"}, path.Dir(name))
}

func (s *sink) Target(stream record.Object) string { return s.nameFor(stream.Name) }

// Place is where its relative paths start.
func (s *sink) Place() string { return "file:" + s.env.Workspace }

func (*sink) Contended() bool { return false }

func (*sink) Key() []string { return nil }

// home is the innermost folder that holds every stream's file.
func (s *sink) home() string { return filepath.Dir(files.FixedPart(s.Path) + "x") }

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
	held connector.Positions
	// tenancy is nil in a rehearsal. own holds the manifest's entries that are this writer's to store.
	tenancy *tenancy
	own     map[string]*committed
	// overtaken tells a rehearsal that a run has committed since it began.
	overtaken func() bool
}

func (w *writer) resume(ctx context.Context) (connector.Writer, error) {
	sum := sha256.Sum256([]byte(w.Pipeline))
	r := &resumingWriter{writer: w, id: fmt.Sprintf("%x", sum[:8]), held: connector.Positions{}, own: map[string]*committed{}}
	w.resuming = r
	if err := r.begin(ctx); err != nil {
		return nil, errors.Join(writeFailure(w.nameFor("*"), err), r.Close())
	}
	return r, nil
}

func (w *resumingWriter) manifestName() string { return ".penstock-" + w.id + ".manifest" }

func (w *resumingWriter) begin(ctx context.Context) (err error) {
	if !w.perStream() {
		if _, err := w.locate(w.nameFor("")); err != nil {
			return err
		}
	}
	path, err := w.env.Path(filepath.Join(w.home(), w.manifestName()))
	if err != nil {
		return err
	}
	if w.report != nil {
		stored, err := readManifest(path)
		if err != nil {
			return err
		}
		w.overtaken = func() bool {
			now, err := readManifest(path)
			return err != nil || !bytes.Equal(now, stored)
		}
		return w.load(stored)
	}
	if w.tenancy, err = enter(path, w.Run); err != nil {
		return err
	} else if w.tenancy == nil {
		return fault.New(fault.SinkBusy, "another run of this pipeline is writing %s", w.nameFor("*")).At("path")
	}
	stored := w.tenancy.text()
	if err := w.load(stored); err != nil {
		return err
	}
	for stream := range w.held {
		if w.Run == "" || slices.Contains(w.Streams, stream) {
			_, _ = w.target(ctx, stream) // this finishes a commit; a failure comes again with the stream's Write, and is its alone
		}
	}
	if stored == nil {
		// A run that commits nothing leaves nothing.
		return nil
	}
	return w.tenancy.store(func(m *manifest) { m.Epoch++ })
}

func (w *resumingWriter) load(stored []byte) (err error) {
	if w.manifest, err = parseManifest(filepath.Join(w.home(), w.manifestName()), stored); err != nil {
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
	w.resuming.own[key] = w.manifest.Files[key]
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
		return w.tenancy.store(func(m *manifest) {
			m.Pipeline, m.Epoch = w.Pipeline, max(m.Epoch, 1)
			maps.Copy(m.Files, w.own)
		})
	}
	check := func() error { return w.tenancy.check(w.nameFor("*")) }
	steps := slices.Concat([]func() error{check}, w.each(target.prepare), []func() error{record}, w.each(target.publish))
	return writeFailure(w.nameFor("*"), inOrder(steps))
}

func removeIfThere(path connector.Path) error {
	if err := path.Remove(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (w *resumingWriter) Close() error {
	err := w.writer.Close()
	if w.tenancy != nil {
		err, w.tenancy = errors.Join(err, w.tenancy.leave()), nil
	}
	return err
}
