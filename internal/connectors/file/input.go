package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

// input is a file as it was when the run found it. What is appended later is left for the next run.
// It is kept small, because a run holds one for each file of a folder.
type input struct {
	name string
	*site
	identity identity
	// modified counts nanoseconds from 1970.
	size, modified int64
	// beside says that the site's path is that of another file in its folder.
	beside bool
	// linked marks one of a folder's or glob's files that is reached through a link.
	linked bool
}

// site is what the inputs of one folder can share.
type site struct {
	first connector.Path
	// compression is the setting, which may leave it to the name.
	compression formats.Compression
	// member marks one of a folder's or glob's files, and temporary our copy of what a pipe has sent.
	member, temporary bool
}

func newInput(name string, path connector.Path, info fs.FileInfo, compression formats.Compression) *input {
	return &input{name: name, site: &site{first: path, compression: compression}, identity: identityOf(info), size: info.Size(), modified: info.ModTime().UnixNano()}
}

// share takes the other's site, if that leads to the same path.
func (in *input) share(other *input) {
	if other.first.Beside(filepath.Base(in.name)) == in.path().Target() {
		in.site, in.beside = other.site, true
	}
}

func (in *input) path() connector.Path {
	if in.beside {
		return in.first.Beside(filepath.Base(in.name))
	}
	return in.first
}

func (in *input) Name() string { return in.name }

// openRaw cuts the file to its size when it was found.
func (in *input) openRaw() (format.Section, error) {
	file, err := in.path().Open()
	if err != nil {
		return format.Section{}, readFailure(in.name, err)
	}
	if now, err := file.Stat(); err != nil || !in.identity.is(now) || now.Size() < in.size {
		_ = file.Close()
		return format.Section{}, format.Changed(in.name)
	}
	return format.Section{SectionReader: io.NewSectionReader(whole{file, in}, 0, in.size), Closer: file}, nil
}

// whole makes a file that shrinks an error instead of an early end.
type whole struct {
	file *os.File
	in   *input
}

func (w whole) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		err = format.Changed(w.in.name)
	}
	return n, err
}

func (in *input) Compression() formats.Compression { return in.compression.For(in.name) }

func (in *input) StoredSize() int64 { return in.size }

func (in *input) OpenStored() (io.ReadCloser, error) { return in.openRaw() }

func (in *input) Open() (io.ReadCloser, error) { return files.Unpack(in) }

func (in *input) OpenAt() (format.RandomAccess, error) {
	if in.Compression() == formats.None {
		return in.openRaw()
	}
	return files.UnpackAt(in)
}

// discard removes a temporary one.
func (in *input) discard() {
	if in.temporary {
		_ = in.path().Remove()
	}
}

// spool copies a stream into a temporary file.
func spool(ctx context.Context, name string, from io.Reader, compression formats.Compression) (*input, error) {
	file, err := os.CreateTemp("", "penstock-*")
	if err != nil {
		return nil, fault.New(fault.SourceFailed, "cannot keep a copy of %s: %w", name, err).Suggest("Point TMPDIR at a folder with room for it.")
	}
	// A read from a pipe cannot be interrupted, so it is left behind when ctx ends.
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(file, from)
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	info, statErr := file.Stat()
	if err = errors.Join(err, statErr, file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return nil, format.ReadFailure(name, err)
	}
	in := newInput(name, connector.OwnPath(file.Name()), info, compression)
	in.temporary = true
	return in, nil
}

func readFailure(name string, err error) error {
	code := fault.SourceFailed
	switch {
	case errors.Is(err, fs.ErrNotExist):
		code = fault.SourceNotFound
	case errors.Is(err, fs.ErrPermission):
		code = fault.SourceDenied
	}
	return fault.New(code, "cannot read %s: %w", name, withoutPath(err)).At("path")
}

// withoutPath drops the absolute path, which the user did not write, from a system error.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
