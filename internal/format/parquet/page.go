package parquet

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
)

// readPage reads the chunk's next page. After a data page, l.left counts its entries.
func (l *leaf) readPage() *fault.Error {
	header, stored, err := l.file.pageAt(&l.offset)
	if err != nil {
		return err
	}
	size := int(header.UncompressedPageSize)
	switch {
	case header.Type == meta.DataPage && header.DataPageHeader.Valid:
		return l.openPage(&header.DataPageHeader.V, stored, size)
	case header.Type == meta.DataPageV2 && header.DataPageHeaderV2.Valid:
		return l.openPageV2(&header.DataPageHeaderV2.V, stored, size)
	case header.Type == meta.DictionaryPage && header.DictionaryPageHeader.Valid:
		if l.dictionary.data, err = l.file.inflater.inflate(l.dictionary.data[:0], l.chunk.Codec, stored, size); err != nil {
			return err
		}
		return l.dictionary.index(int(header.DictionaryPageHeader.V.NumValues), l.width)
	case header.Type == meta.IndexPage:
		return nil
	}
	return damaged("a page is of an unknown kind")
}

// pageAt returns the page at offset, which it moves past it. The bytes last until the next call.
func (f *file) pageAt(offset *int64) (header meta.PageHeader, stored []byte, err *fault.Error) {
	const firstGuess, longestHeader = 512, 32 << 20
	if *offset < int64(len(magic)) || *offset >= f.pagesEnd {
		return header, nil, damaged("a page lies outside the file")
	}
	// A header does not state its length, and may hold statistics of any size.
	for guess := int64(firstGuess); ; guess *= 16 {
		window, err := f.load(*offset, min(guess, f.pagesEnd-*offset))
		if err != nil {
			return header, nil, err
		}
		length, cause := decodeThrift(window, &header)
		if cause == nil {
			*offset += int64(length)
			break
		}
		if short := errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF); !short || int64(len(window)) < guess || guess >= longestHeader {
			return header, nil, damaged("a page's header cannot be decoded: %v", cause)
		}
	}
	size := int64(header.CompressedPageSize)
	if size < 0 || size > f.pagesEnd-*offset || header.UncompressedPageSize < 0 {
		return header, nil, damaged("a page has an impossible size")
	}
	if max(header.CompressedPageSize, header.UncompressedPageSize) > maxPageBytes {
		return header, nil, tooLarge("a page", maxPageBytes).Suggest("Export the file again with smaller pages or row groups.")
	}
	if stored, err = f.load(*offset, size); err != nil {
		return header, nil, err
	}
	if header.CRC != 0 && crc32.ChecksumIEEE(stored) != uint32(header.CRC) {
		return header, nil, damaged("a page does not match its checksum")
	}
	*offset += size
	return header, stored, nil
}

func (f *file) load(offset, size int64) ([]byte, *fault.Error) {
	f.scratch = slices.Grow(f.scratch[:0], int(size))[:size]
	return f.scratch, f.readAt(f.scratch, offset)
}

// openPage reads the first kind of data page, where the levels have lengths before them and are compressed too.
func (l *leaf) openPage(header *meta.DataPageHeader, stored []byte, size int) (err *fault.Error) {
	if (l.maxRepeats > 0 && header.RepetitionLevelEncoding != meta.RLE) || (l.maxDefined > 0 && header.DefinitionLevelEncoding != meta.RLE) {
		return unsupported("the obsolete BIT_PACKED encoding")
	}
	if l.page, err = l.file.inflater.inflate(l.page[:0], l.chunk.Codec, stored, size); err != nil {
		return err
	}
	var repeats, defined []byte
	rest, ok := l.page, true
	if l.maxRepeats > 0 {
		repeats, rest, ok = cutPrefixed(rest)
	}
	if ok && l.maxDefined > 0 {
		defined, rest, ok = cutPrefixed(rest)
	}
	if !ok {
		return damaged("a page's levels are cut short")
	}
	return l.openEntries(header.NumValues, repeats, defined, header.Encoding, rest)
}

func (l *leaf) openPageV2(header *meta.DataPageHeaderV2, stored []byte, size int) (err *fault.Error) {
	repeats, defined := int(header.RepetitionLevelsByteLength), int(header.DefinitionLevelsByteLength)
	levels := repeats + defined
	if repeats < 0 || defined < 0 || levels > min(len(stored), size) {
		return damaged("a page's levels are cut short")
	}
	codec := l.chunk.Codec
	if header.IsCompressed.Valid && !header.IsCompressed.V {
		codec = meta.Uncompressed
	}
	if l.page, err = l.file.inflater.inflate(append(l.page[:0], stored[:levels]...), codec, stored[levels:], size-levels); err != nil {
		return err
	}
	return l.openEntries(header.NumValues, l.page[:repeats], l.page[repeats:levels], header.Encoding, l.page[levels:])
}

func (l *leaf) openEntries(count int32, repeats, defined []byte, encoding meta.Encoding, values []byte) (err *fault.Error) {
	if count < 0 || int64(count) > l.chunk.Values {
		return damaged("a page has more values than its column")
	}
	l.left, l.chunk.Values = int(count), l.chunk.Values-int64(count)
	l.repeatedLevels = hybrid{data: repeats, width: uint(bits.Len32(l.maxRepeats))}
	l.definedLevels = hybrid{data: defined, width: uint(bits.Len32(l.maxDefined))}
	l.values, err = l.newDecoder(encoding, values)
	return err
}

// cutPrefixed takes from the front of data a length of four bytes and so many bytes.
func cutPrefixed(data []byte) (value, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	return cut(data[4:], int64(binary.LittleEndian.Uint32(data)))
}

func cut(data []byte, length int64) (value, rest []byte, ok bool) {
	if length < 0 || length > int64(len(data)) {
		return nil, nil, false
	}
	return data[:length], data[length:], true
}
