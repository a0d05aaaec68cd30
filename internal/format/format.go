// Package format holds the contracts for turning files into batches and back,
// and what the formats share. It knows nothing of where the bytes are kept.
package format

import (
	"context"
	"io"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Format is a file format.
type Format struct {
	Name       string
	Extensions []string
	// Sparse says that each row has its own columns.
	Sparse bool
	// Textual says that Read heeds a request's Resume and Reject.
	Textual bool
	// Read sends the rows of all the inputs, in order, as one stream. All batches
	// have the same schema: the inputs' columns, merged. Each batch's Origin names
	// its input. At least one batch is sent, even if empty.
	Read func(ctx context.Context, inputs []Input, request ReadRequest, out connector.Output) error
	// NewEncoder starts a file. It is nil for a format that is only read.
	NewEncoder func(ctx context.Context, w io.Writer, request WriteRequest) (Encoder, error)
	// Layout is set if a file has one schema for all its rows. It returns the schema
	// that a file needs for its rows so far (have; nil at first) and this batch:
	// have itself if the batch fits. Read must give back exactly what was encoded in
	// a layout, because rows are encoded again when it changes.
	Layout func(have *record.Schema, batch *record.Batch) (*record.Schema, error)
	// Accept is set if an Encoder may reject rows. It rejects the same ones of a conformed batch, and returns the rest.
	Accept func(batch *record.Batch, reject connector.Reject) (*record.Batch, error)
	// Continue is set if rows can be added to the end of a file. It returns the
	// request that encodes more rows in the manner of the existing ones.
	Continue func(existing Input, request WriteRequest) (WriteRequest, error)
	// CheckRewrite, if set, refuses a file that would lose something if its rows were read and encoded again.
	CheckRewrite func(existing Input) error
}

// Extension is the one for a name that Penstock chooses.
func (f Format) Extension() string {
	if f.Extensions == nil {
		return "." + f.Name
	}
	return f.Extensions[0]
}

// Input is one file, already decompressed. It can be opened any number of times.
type Input interface {
	// Name is how the user knows the file.
	Name() string
	// Open reads it from the start.
	Open() (io.ReadCloser, error)
	// OpenAt gives random access.
	OpenAt() (RandomAccess, error)
}

// RandomAccess is an open file of a known size.
type RandomAccess interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Section is a RandomAccess that can also be read from its start.
type Section struct {
	*io.SectionReader
	io.Closer
}

// Inputs lists files of one kind for a Format's Read.
func Inputs[F Input](files []F) []Input {
	inputs := make([]Input, len(files))
	for i, file := range files {
		inputs[i] = file
	}
	return inputs
}

// ReadRequest says how to read.
type ReadRequest struct {
	Stream string
	// Preview says that only the first rows are wanted, so types may be inferred from those alone.
	Preview bool
	// Written is set when a sink reads back its own file, which needs no guessing.
	Written *WriteRequest
	Resume  *Resume
	// FirstLine is the number of an input's first line, if that is not 1.
	FirstLine int64
	// Reject, if set, takes the rows that cannot be parsed or miss a declared type, and is called as Emit is.
	Reject func(*BadRow) error
	// Survey, if set, is a connector.ReadRequest's.
	Survey func() func(record.Outline)
	ReadSettings
}

// WriteRequest says how to write.
type WriteRequest struct {
	// Layout is the file's schema, if the format has a Layout. Every batch is conformed to it.
	Layout *record.Schema
	// Continues says that the file has been started, and Preamble how many of its bytes stand above the rows.
	Continues bool
	Preamble  int
	// Manner is that of the file that is added to. It outlasts Continues if the file is encoded again.
	Manner Manner
	// Copies says that the rows have been in the file before, and so are written as they are.
	Copies bool
	// Warn, if set, tells the user of something that does not stop the run.
	Warn func(*fault.Error)
	WriteSettings
}

// ByteOrderMark is what some programs start UTF-8 text with.
const ByteOrderMark = "\uFEFF"

// Manner is how a text file spells its rows. The zero value is how a new file does.
type Manner struct {
	// LineEnd is CRLF or CR, if it is not LF.
	LineEnd string `json:"line_end,omitempty"`
	// Above is what stands before the header: a byte order mark, a title.
	Above string `json:"above,omitempty"`
	// Spaced says that a space follows each delimiter.
	Spaced bool `json:"spaced,omitempty"`
	// Width is how many cells the rows have, the empty ones after a trailing delimiter too.
	Width int `json:"width,omitempty"`
}

// Encoder writes one file. One goroutine calls Encode any number of times, then Finish or Abort.
type Encoder interface {
	// Encode adds the batch's rows. It may keep the batch and write later.
	Encode(batch *record.Batch, reject connector.Reject) error
	// Finish writes all that is left. It does not close the underlying writer.
	Finish() error
	// Abort frees everything and writes no more. After Finish it does nothing.
	Abort()
}
