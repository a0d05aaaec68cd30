package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const (
	pageBytes = 256 << 10
	// Past these a chunk is written without a dictionary.
	dictionaryEntries = 8192
	dictionaryBytes   = 1 << 20
)

// chunkWriter gathers a column's values for one row group, then encodes them. It is used again and again.
type chunkWriter struct {
	*storage
	levels []byte // for each row: 1 if it has a value
	plain  []byte
	values int
	ends   []position // of the pages

	// The result, whose offsets count from the start of encoded.
	encoded []byte
	info    meta.ColumnMetaData

	indexes                   []int32
	dictionary                []byte
	body, section, compressed []byte
}

// position is a place in a chunk, counted three ways.
type position struct{ rows, values, bytes int }

func (c *chunkWriter) reset() {
	c.levels, c.plain, c.values, c.ends = c.levels[:0], c.plain[:0], 0, c.ends[:0]
}

func (c *chunkWriter) size() int { return len(c.levels) + len(c.plain) }

func (c *chunkWriter) add(column *record.Column, rows int) *fault.Error {
	pageStart := 0
	if len(c.ends) > 0 {
		pageStart = c.ends[len(c.ends)-1].bytes
	}
	for row := range rows {
		if len(c.plain)-pageStart >= pageBytes {
			pageStart = len(c.plain)
			c.endPage()
		}
		if column.IsNull(row) {
			c.levels = append(c.levels, 0)
			continue
		}
		var fits bool
		if c.plain, fits = c.appendPlain(c.plain, column, row); !fits {
			return fault.New(fault.Internal, "%s does not fit the layout of %s", column.Text(row), fault.Quote(c.field.Name))
		}
		c.levels, c.values = append(c.levels, 1), c.values+1
	}
	return nil
}

func (c *chunkWriter) endPage() {
	c.ends = append(c.ends, position{len(c.levels), c.values, len(c.plain)})
}

func (c *chunkWriter) encode() error {
	c.endPage()
	c.encoded = c.encoded[:0]
	c.info = meta.ColumnMetaData{
		Type: c.element.Type.V, PathInSchema: []string{c.field.Name}, Codec: meta.Snappy,
		Encoding: []meta.Encoding{meta.Plain, meta.RLE}, NumValues: int64(len(c.levels)),
	}
	encoding, distinct := meta.Plain, c.plain
	if entries, worthIt := c.buildDictionary(); worthIt {
		encoding, distinct = meta.RLEDictionary, c.dictionary
		c.info.Encoding = append(c.info.Encoding, encoding)
		header := meta.PageHeader{Type: meta.DictionaryPage}
		header.DictionaryPageHeader.Set(meta.DictionaryPageHeader{NumValues: int32(entries), Encoding: meta.Plain})
		if err := c.appendPage(header, c.dictionary); err != nil {
			return err
		}
	}
	c.info.DataPageOffset = int64(len(c.encoded))
	c.info.Statistics.NullCount = int64(len(c.levels) - c.values)
	c.info.Statistics.MinValue, c.info.Statistics.MaxValue = c.bounds(distinct)
	var start position
	for _, end := range c.ends {
		if err := c.appendDataPage(encoding, start, end); err != nil {
			return err
		}
		start = end
	}
	c.info.TotalCompressedSize = int64(len(c.encoded))
	return nil
}

// buildDictionary gives up as soon as the values turn out to be mostly distinct.
func (c *chunkWriter) buildDictionary() (entries int, worthIt bool) {
	if c.values == 0 || c.field.Type == record.Bool {
		return 0, false
	}
	c.indexes, c.dictionary = c.indexes[:0], c.dictionary[:0]
	known := map[string]int32{}
	for values := (plain{c.plain, c.width}); len(values.data) > 0; {
		from := values.data
		value, _ := values.next()
		index, ok := known[string(value)]
		if !ok {
			if len(known) >= min(dictionaryEntries, c.values/2) || len(c.dictionary)+len(value) > dictionaryBytes {
				return 0, false
			}
			index = int32(len(known))
			known[string(value)] = index
			c.dictionary = append(c.dictionary, from[:len(from)-len(values.data)]...)
		}
		c.indexes = append(c.indexes, index)
	}
	return len(known), true
}

// bounds returns the least and greatest value, by which a query skips row groups.
// Only integers and short texts get them: readers disagree on the order of the rest.
func (c *chunkWriter) bounds(data []byte) (least, greatest []byte) {
	const longest = 128
	integer := c.element.Type.V == meta.Int32 || c.element.Type.V == meta.Int64
	if !integer && c.field.Type != record.String {
		return nil, nil
	}
	less := func(a, b []byte) bool {
		if integer {
			return signed(a) < signed(b)
		}
		return bytes.Compare(a, b) < 0
	}
	values := plain{data, c.width}
	least, _ = values.next()
	for greatest = least; len(values.data) > 0; {
		if value, _ := values.next(); less(value, least) {
			least = value
		} else if less(greatest, value) {
			greatest = value
		}
	}
	if max(len(least), len(greatest)) > longest {
		return nil, nil
	}
	return slices.Clone(least), slices.Clone(greatest)
}

func (c *chunkWriter) appendDataPage(encoding meta.Encoding, start, end position) (err error) {
	if c.section, err = (&rle.Encoding{BitWidth: 1}).EncodeLevels(c.section, c.levels[start.rows:end.rows]); err != nil {
		return err
	}
	c.body = append(binary.LittleEndian.AppendUint32(c.body[:0], uint32(len(c.section))), c.section...)
	switch values := c.plain[start.bytes:end.bytes]; {
	case encoding == meta.RLEDictionary:
		if c.section, err = new(rle.DictionaryEncoding).EncodeInt32(c.section, c.indexes[start.values:end.values]); err != nil {
			return err
		}
		c.body = append(c.body, c.section...)
	case c.field.Type == record.Bool:
		for i, bit := range values {
			if i%8 == 0 {
				c.body = append(c.body, 0)
			}
			c.body[len(c.body)-1] |= bit << (i % 8)
		}
	default:
		c.body = append(c.body, values...)
	}
	rows := end.rows - start.rows
	return c.appendPage(meta.PageHeader{Type: meta.DataPage, DataPageHeader: thrift.New(meta.DataPageHeader{
		NumValues: int32(rows), Encoding: encoding, DefinitionLevelEncoding: meta.RLE, RepetitionLevelEncoding: meta.RLE,
		Statistics: meta.Statistics{NullCount: int64(rows - (end.values - start.values))},
	})}, c.body)
}

func (c *chunkWriter) appendPage(header meta.PageHeader, body []byte) (err error) {
	c.compressed = s2.EncodeSnappy(c.compressed[:cap(c.compressed)], body)
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(body)), int32(len(c.compressed))
	header.CRC = int32(crc32.ChecksumIEEE(c.compressed))
	start := len(c.encoded)
	c.encoded, err = appendThrift(c.encoded, &header)
	c.info.TotalUncompressedSize += int64(len(c.encoded) - start + len(body))
	c.encoded = append(c.encoded, c.compressed...)
	return err
}
