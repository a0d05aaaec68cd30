package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	meta "github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/penstock-io/penstock/fault"
)

// inflater decompresses pages, without taking a page's word for how much memory it needs.
type inflater struct {
	zstd *zstd.Decoder
	gzip gzip.Reader
}

var errWrongSize = errors.New("it is not of the stated size")

// inflate appends the size bytes that stored expands to.
func (z *inflater) inflate(dst []byte, codec meta.CompressionCodec, stored []byte, size int) ([]byte, *fault.Error) {
	if size == 0 {
		return dst, nil
	}
	want := len(dst) + size
	var err error
	switch codec {
	case meta.Uncompressed:
		dst = append(dst, stored...)
	case meta.Snappy:
		dst, err = inflateBlock(dst, stored, size, unsnappy)
	case meta.Lz4Raw:
		dst, err = inflateBlock(dst, stored, size, lz4.UncompressBlock)
	case meta.Lz4:
		dst, err = inflateBlock(dst, stored, size, unHadoopLZ4)
	case meta.Brotli:
		dst, err = inflateStream(dst, brotli.NewReader(bytes.NewReader(stored)), size)
	case meta.Gzip:
		if err = z.gzip.Reset(bytes.NewReader(stored)); err == nil {
			dst, err = inflateStream(dst, &z.gzip, size)
		}
	case meta.Zstd:
		dst, err = z.unzstd(dst, stored, size)
	default:
		return nil, unsupported("%s compression", codec).Suggest("Export the file again with snappy or zstd.")
	}
	if err == nil && len(dst) != want {
		err = errWrongSize
	}
	if err != nil {
		return nil, damaged("a page cannot be decompressed: %v", err)
	}
	return dst, nil
}

func (z *inflater) unzstd(dst, stored []byte, size int) (_ []byte, err error) {
	if z.zstd == nil {
		if z.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPageBytes)); err != nil {
			return nil, err
		}
	}
	// The decoder allocates what the frame states.
	var frame zstd.Header
	if frame.Decode(stored) == nil && frame.FrameContentSize > uint64(size) {
		return nil, errWrongSize
	}
	return z.zstd.DecodeAll(stored, dst)
}

func (z *inflater) close() {
	if z.zstd != nil {
		z.zstd.Close()
	}
}

func inflateStream(dst []byte, stream io.Reader, size int) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	_, err := buffer.ReadFrom(io.LimitReader(stream, int64(size)+1))
	return buffer.Bytes(), err
}

func inflateBlock(dst, stored []byte, size int, decode func(stored, into []byte) (int, error)) ([]byte, error) {
	const bestRatio = 256 // neither LZ4 nor Snappy can do better
	if size/bestRatio > len(stored) {
		return nil, errWrongSize
	}
	dst = slices.Grow(dst, size)
	n, err := decode(stored, dst[len(dst):len(dst)+size])
	if err != nil {
		return nil, err
	}
	return dst[:len(dst)+n], nil
}

func unsnappy(stored, into []byte) (int, error) {
	if size, err := snappy.DecodedLen(stored); err != nil || size != len(into) {
		return 0, errWrongSize
	}
	_, err := snappy.Decode(into, stored)
	return len(into), err
}

// unHadoopLZ4 reads blocks that each follow their two sizes. Some writers put a bare block under the same codec.
func unHadoopLZ4(stored, into []byte) (int, error) {
	const sizesBytes = 8
	filled, rest := 0, stored
	for len(rest) >= sizesBytes {
		block, after, ok := cut(rest[sizesBytes:], int64(binary.BigEndian.Uint32(rest[4:])))
		n, err := lz4.UncompressBlock(block, into[filled:])
		if !ok || err != nil || n != int(binary.BigEndian.Uint32(rest)) {
			break
		}
		filled, rest = filled+n, after
	}
	if len(rest) == 0 && filled == len(into) {
		return filled, nil
	}
	return lz4.UncompressBlock(stored, into)
}
