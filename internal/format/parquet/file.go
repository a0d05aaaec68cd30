package parquet

import (
	"encoding/binary"
	"strings"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// footer is the part of meta.FileMetaData that reading needs, which takes a fraction of the memory.
type footer struct {
	Schema     []meta.SchemaElement     `thrift:"2,required"`
	Rows       int64                    `thrift:"3,required"`
	Groups     []rowGroup               `thrift:"4,required"`
	CreatedBy  string                   `thrift:"6,optional"`
	Encryption meta.EncryptionAlgorithm `thrift:"8,optional"`
}

type rowGroup struct {
	Chunks []chunk `thrift:"1,required"`
	Rows   int64   `thrift:"3,required"`
}

type chunk struct {
	OtherFile string    `thrift:"1,optional"`
	Info      chunkInfo `thrift:"3,required"`
}

type chunkInfo struct {
	Type             meta.Type             `thrift:"1,required"`
	Codec            meta.CompressionCodec `thrift:"4,required"`
	Values           int64                 `thrift:"5,required"`
	DataOffset       int64                 `thrift:"9,required"`
	DictionaryOffset int64                 `thrift:"11,optional"`
}

// file is an open Parquet file. Its columns keep their place in it, so it is read by one goroutine.
type file struct {
	footer
	source   format.RandomAccess
	pagesEnd int64
	columns  []*node
	leaves   []*leaf
	inflater inflater
	// scratch holds a page's header, then its compressed bytes.
	scratch []byte
}

// withFile opens the input for the length of a call.
func withFile(input format.Input, use func(*file) error) error {
	source, err := input.OpenAt()
	if err != nil {
		return err
	}
	defer source.Close()
	f := &file{source: source}
	defer f.inflater.close()
	if err := f.open(); err != nil {
		return err.InFile(input.Name(), 0, 0)
	}
	return use(f)
}

func (f *file) open() *fault.Error {
	if err := f.readFooter(); err != nil {
		return err
	}
	if err := f.buildColumns(); err != nil {
		return err
	}
	return f.checkGroups()
}

func (f *file) readFooter() *fault.Error {
	const trailerBytes = 8 // the footer's length, then the magic
	size := f.source.Size()
	var head [len(magic)]byte
	var trailer [trailerBytes]byte
	if size >= trailerBytes {
		if err := f.readAt(head[:], 0); err != nil {
			return err
		}
		if err := f.readAt(trailer[:], size-trailerBytes); err != nil {
			return err
		}
	}
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	f.pagesEnd = size - trailerBytes - length
	switch {
	case string(head[:]) == "PARE":
		return unsupported("encryption")
	case string(head[:]) != magic:
		return fault.New(fault.DataMalformed, "this is not a Parquet file: it does not start with %s", magic).Suggest("Set format to what the file holds.")
	case string(trailer[4:]) != magic:
		return damaged("its end is missing").Suggest("Wait until it is fully written, or copy it again.")
	case f.pagesEnd < int64(len(magic)):
		return damaged("its footer is longer than the file")
	case length > maxFooterBytes:
		return tooLarge("the footer", maxFooterBytes).Suggest("Export the data as several files, or with larger row groups.")
	}
	data := make([]byte, length)
	if err := f.readAt(data, f.pagesEnd); err != nil {
		return err
	}
	if _, err := decodeThrift(data, &f.footer); err != nil {
		return damaged("its footer cannot be decoded: %v", err)
	}
	if f.Encryption.Value != nil {
		return unsupported("encryption")
	}
	return nil
}

func (f *file) checkGroups() *fault.Error {
	// Rows without columns take no space, so nothing else bounds their number.
	const mostEmptyRows = 1 << 32
	var rows int64
	for _, group := range f.Groups {
		if rows += group.Rows; group.Rows < 0 || rows < 0 || (len(f.leaves) == 0 && rows > mostEmptyRows) {
			return damaged("a row group has %d rows", group.Rows)
		}
		if len(group.Chunks) != len(f.leaves) {
			return damaged("a row group has %d columns, and the schema %d", len(group.Chunks), len(f.leaves))
		}
		for i, chunk := range group.Chunks {
			if chunk.OtherFile != "" {
				return unsupported("a column kept in another file, %s,", fault.Quote(chunk.OtherFile)).Suggest("Read the data files, not their summary.")
			}
			if chunk.Info.Type != f.leaves[i].physical {
				return damaged("a row group and the schema disagree on a column's type")
			}
		}
	}
	// Some writers leave the total at 0.
	if f.Rows != 0 && f.Rows != rows {
		return damaged("its row groups hold %d rows of %d", rows, f.Rows)
	}
	f.Rows = rows
	return nil
}

func (f *file) readAt(into []byte, offset int64) *fault.Error {
	if n, err := f.source.ReadAt(into, offset); n < len(into) {
		return fault.From(err, fault.SourceFailed)
	}
	return nil
}

func (f *file) writtenByDuckDB() bool { return strings.HasPrefix(f.CreatedBy, "DuckDB") }
