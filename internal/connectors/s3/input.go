package s3

import (
	"context"
	"io"

	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

// input is an object for a format to read.
type input struct {
	object
	blocks      *blocks
	compression formats.Compression
	// following holds the inputs that will be read after it.
	following []*input
}

// withInputs lends the objects for reading, in this order.
func (b *bucket) withInputs(ctx context.Context, objects []object, compression formats.Compression, use func([]*input) error) error {
	cache := newBlocks(ctx, b)
	defer cache.close()
	inputs := make([]*input, len(objects))
	for i, o := range objects {
		inputs[i] = &input{object: o, blocks: cache, compression: compression.For(o.name), following: inputs[i+1:]}
	}
	return cache.blame(use(inputs))
}

func (in *input) Name() string                     { return in.name }
func (in *input) Compression() formats.Compression { return in.compression }
func (in *input) StoredSize() int64                { return in.size }
func (in *input) Open() (io.ReadCloser, error)     { return files.Unpack(in) }

func (in *input) OpenStored() (io.ReadCloser, error) { return in.open(mostRequests / 2), nil }

func (in *input) OpenAt() (format.RandomAccess, error) {
	if in.compression != formats.None {
		return files.UnpackAt(in)
	}
	// Each column is read in order, but all of them at once.
	return in.open(1), nil
}

// open also sends for the small objects that come next, whose time is all in the round trip.
func (in *input) open(ahead int64) format.Section {
	for _, next := range in.following[:min(len(in.following), mostRequests-1)] {
		if next.size > blockBytes {
			break
		} else if next.size > 0 {
			in.blocks.want(blockID{next, 0})
		}
	}
	return format.Section{SectionReader: io.NewSectionReader(blockReader{in, ahead}, 0, in.size), Closer: io.NopCloser(nil)}
}

// blockReader fetches so many blocks ahead, once its reader has gone from one block to the next.
type blockReader struct {
	*input
	ahead int64
}

func (r blockReader) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		index, within := (offset+int64(n))/blockBytes, (offset+int64(n))%blockBytes
		wanted := r.blocks.want(blockID{r.input, index})
		if r.blocks.has(blockID{r.input, index - 1}) {
			for next := index + 1; next <= index+r.ahead && next*blockBytes < r.size; next++ {
				r.blocks.want(blockID{r.input, next})
			}
		}
		data, err := r.blocks.await(wanted)
		if err != nil {
			return n, err
		}
		n += copy(p[n:], data[within:])
	}
	return n, nil
}
