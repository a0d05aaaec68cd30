package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

// input is a file as it was when the run found it. What is appended later is left for the next run.
type input struct {
	name        string
	path        connector.Path
	info        fs.FileInfo
	object      record.Object
	compression formats.Compression
	// temporary marks our copy of what a pipe has sent.
	temporary bool
}

func newInput(name string, path connector.Path, info fs.FileInfo, compression formats.Compression) *input {
	return &input{name: name, path: path, info: info, compression: compression.For(name)}
}

func (in *input) Name() string { return in.name }

// openRaw cuts the file to its size when it was found.
func (in *input) openRaw() (format.Section, error) {
	file, err := in.path.Open()
	if err != nil {
		return format.Section{}, readFailure(in.name, err)
	}
	if now, err := file.Stat(); err != nil || !os.SameFile(now, in.info) || now.Size() < in.info.Size() {
		_ = file.Close()
		return format.Section{}, format.Changed(in.name)
	}
	return format.Section{SectionReader: io.NewSectionReader(whole{file, in}, 0, in.info.Size()), Closer: file}, nil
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

func (in *input) Compression() formats.Compression { return in.compression }

func (in *input) StoredSize() int64 { return in.info.Size() }

func (in *input) OpenStored() (io.ReadCloser, error) { return in.openRaw() }

func (in *input) Open() (io.ReadCloser, error) { return files.Unpack(in) }

func (in *input) OpenAt() (format.RandomAccess, error) {
	if in.compression == formats.None {
		return in.openRaw()
	}
	return files.UnpackAt(in)
}

// discard removes a temporary one.
func (in *input) discard() {
	if in.temporary {
		_ = in.path.Remove()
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
