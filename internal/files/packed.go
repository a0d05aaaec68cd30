package files

import (
	"bufio"
	"errors"
	"io"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

// Packed is a file as it is stored, compressed or not.
type Packed interface {
	Name() string
	Compression() formats.Compression
	StoredSize() int64
	OpenStored() (io.ReadCloser, error)
}

// Unpack is a format.Input's Open.
func Unpack(file Packed) (io.ReadCloser, error) {
	raw, err := file.OpenStored()
	if err != nil || file.Compression() == formats.None {
		return raw, err
	}
	text, err := file.Compression().Reader(bufio.NewReaderSize(raw, 64<<10))
	if err != nil {
		_ = raw.Close()
		return nil, format.ReadFailure(file.Name(), err)
	}
	return layered{text, raw}, nil
}

// UnpackAt is a format.Input's OpenAt for a compressed file, of which it makes a temporary copy.
func UnpackAt(file Packed) (format.RandomAccess, error) {
	text, err := Unpack(file)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	scratch, err := NewScratch()
	if err != nil {
		return nil, fault.New(fault.SourceFailed, "cannot keep a copy of %s: %w", file.Name(), err).Suggest("Point TMPDIR at a folder with room for it.")
	}
	size, err := io.Copy(scratch, text)
	if err != nil {
		_ = scratch.Close()
		return nil, format.ReadFailure(file.Name(), err)
	}
	return format.Section{SectionReader: io.NewSectionReader(scratch, 0, size), Closer: scratch}, nil
}

type layered struct {
	io.ReadCloser
	under io.Closer
}

func (l layered) Close() error { return errors.Join(l.ReadCloser.Close(), l.under.Close()) }
