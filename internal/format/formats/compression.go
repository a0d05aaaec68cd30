package formats

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/penstock-io/penstock/fault"
)

// Compression is how a whole file is compressed. As a setting, "" means by extension.
type Compression string

// The compressions.
const (
	None Compression = "none"
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)

// Choices lists the compressions.
func (Compression) Choices() []string { return []string{string(None), string(Gzip), string(Zstd)} }

// For returns c or, if that is not set, what the path's extension stands for.
func (c Compression) For(path string) Compression {
	if c != "" {
		return c
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gz", ".gzip":
		return Gzip
	case ".zst", ".zstd":
		return Zstd
	}
	return None
}

// Extension is what a compressed file's name ends with.
func (c Compression) Extension() string { return map[Compression]string{Gzip: ".gz", Zstd: ".zst"}[c] }

func withoutCompression(path string) string {
	if Compression("").For(path) == None {
		return path
	}
	return strings.TrimSuffix(path, filepath.Ext(path))
}

// Reader decompresses r. Closing it does not close r.
func (c Compression) Reader(r io.Reader) (io.ReadCloser, error) {
	switch c {
	case Gzip:
		decoder, err := gzip.NewReader(r)
		if err != nil {
			return nil, c.damaged(err)
		}
		return decompressor{decoder, c}, nil
	case Zstd:
		decoder, err := zstd.NewReader(r, zstd.WithDecoderLowmem(true))
		if err != nil {
			return nil, err
		}
		return decompressor{decoder.IOReadCloser(), c}, nil
	default:
		return io.NopCloser(r), nil
	}
}

type decompressor struct {
	io.ReadCloser
	compression Compression
}

func (d decompressor) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.compression.damaged(err)
	}
	return n, err
}

func (c Compression) damaged(err error) error {
	if _, fromDisk := errors.AsType[*fs.PathError](err); fromDisk {
		return err
	}
	return fault.New(fault.DataMalformed, "the file is cut short, damaged or not %s: %v", c, err).
		Suggest("Check that it is complete. If its name misleads, set compression.")
}

// Writer compresses into w. Closing it ends the stream but does not close w.
// Both compressions allow one stream to follow another in a file.
func (c Compression) Writer(w io.Writer) (io.WriteCloser, error) {
	switch c {
	case Gzip:
		return gzip.NewWriter(w), nil
	case Zstd:
		return zstd.NewWriter(w, zstd.WithWindowSize(2<<20), zstd.WithZeroFrames(true))
	default:
		return plainWriter{w}, nil
	}
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }
