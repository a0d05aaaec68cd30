package format

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/simd"
	"github.com/penstock-io/penstock/record"
)

// textDecoder leaves UTF-8 untouched, so that invalid bytes are reported rather than replaced.
func textDecoder(name string) (transform.Transformer, error) {
	encoding, err := htmlindex.Get(cmp.Or(name, "utf-8"))
	if err != nil || encoding == unicode.UTF8 {
		return transform.Nop, err
	}
	return encoding.NewDecoder(), nil
}

// WithText calls use with the input's text in UTF-8, without a byte order mark.
func WithText(input Input, encoding string, use func(text io.Reader) error) error {
	decoder, err := textDecoder(encoding)
	if err != nil {
		return err
	}
	file, err := input.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	text := bufio.NewReader(file)
	first, err := text.Peek(len(ByteOrderMark))
	if err != nil && !errors.Is(err, io.EOF) {
		return ReadFailure(input.Name(), err)
	}
	// Even a decoder that changes nothing copies every byte twice. No byte order mark starts with ASCII.
	if string(first) == ByteOrderMark {
		_, _ = text.Discard(len(first)) // they are in the buffer
	} else if decoder != transform.Nop || len(first) == 0 || first[0] >= utf8.RuneSelf {
		return use(transform.NewReader(text, unicode.BOMOverride(decoder)))
	}
	if seekable, able := file.(io.ReadSeeker); able {
		return use(seekingText{text, seekable})
	}
	return use(text)
}

type seekingText struct {
	*bufio.Reader
	file io.ReadSeeker
}

func (s seekingText) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekCurrent {
		offset -= int64(s.Buffered())
	}
	s.Reset(s.file)
	return s.file.Seek(offset, whence)
}

// Chunk is whole rows of a text file, which can be parsed apart from the rest.
type Chunk struct {
	Data []byte
	File string
	// Line and Column are where Data starts, counted from 1.
	Line   int64
	Column int
	// First and Last mark the ends of the file's rows. The last chunk may be empty.
	First, Last bool
	// Surveyed says that only the types of the values are wanted.
	Surveyed bool
	// lent says that nothing keeps the text or the cells, so the next chunk may have their memory.
	lent bool

	// after and rest are set in a read that resumes.
	after Place
	rest  Rest

	buffer *[record.BatchBytes]byte
	spans  *[]record.Span
}

// Blame places err at an offset into Data, which must be unchanged up to there.
func (c *Chunk) Blame(offset int, err *fault.Error) *fault.Error {
	line, column := c.position(offset)
	return err.InFile(c.File, line, column)
}

func (c *Chunk) position(offset int) (line int64, column int) {
	before, lineEnd := c.Data[:offset], byte('\n')
	lines := bytes.Count(before, []byte{lineEnd})
	if lines == 0 && bytes.IndexByte(c.Data, lineEnd) < 0 {
		lineEnd = '\r'
		lines = bytes.Count(before, []byte{lineEnd})
	}
	if lines == 0 {
		return c.Line, c.Column + utf8.RuneCount(before)
	}
	return c.Line + int64(lines), 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, lineEnd)+1:])
}

// CheckText refuses bytes that are not text in the encoding.
func (c *Chunk) CheckText(encoding string) error {
	// A decoder of another encoding marks what it cannot read with U+FFFD.
	if named, _ := htmlindex.Get(encoding); named != nil && named != unicode.UTF8 {
		if at := bytes.Index(c.Data, []byte("\uFFFD")); at >= 0 {
			return c.Blame(at, fault.New(fault.DataEncoding, "these bytes are not %s text", encoding).Suggest("Set encoding to the one that the file was saved in."))
		}
	}
	if simd.ValidUTF8(c.Data) {
		return nil
	}
	at := 0
	for {
		r, size := utf8.DecodeRune(c.Data[at:])
		if r == utf8.RuneError && size == 1 {
			return c.Blame(at, fault.New(fault.DataEncoding, "the byte 0x%02X is not valid UTF-8", c.Data[at]).
				Suggest("Set encoding on the source to the file's own, such as windows-1252. It holds for every file of the stream and would garble those in UTF-8, "+
					"so among others give this one a stream of its own. If it is not text, set format or compression."))
		}
		at += size
	}
}

// These pass from one lent chunk to the next. They are apart so that a chunk holds no spans while it waits.
var (
	lentBuffers = sync.Pool{New: func() any { return new([record.BatchBytes]byte) }}
	lentSpans   = sync.Pool{New: func() any { return new([]record.Span) }}
)

func (c *Chunk) room(size int) []byte {
	if (!c.lent && !c.First) || size > record.BatchBytes {
		return make([]byte, size)
	}
	c.buffer = lentBuffers.Get().(*[record.BatchBytes]byte)
	return c.buffer[:size:size]
}

// Spans returns room for so many cells, which is not cleared.
func (c *Chunk) Spans(count int) []record.Span {
	if !c.lent {
		return make([]record.Span, count)
	}
	if c.spans == nil {
		c.spans = lentSpans.Get().(*[]record.Span)
		*c.spans = (*c.spans)[:0]
	}
	given := len(*c.spans)
	*c.spans = slices.Grow(*c.spans, count)[:given+count]
	return slices.Clip((*c.spans)[given:])
}

// release is for when the chunk has been parsed and looked at.
func (c *Chunk) release() {
	if c.buffer != nil {
		lentBuffers.Put(c.buffer)
	}
	if c.spans != nil {
		lentSpans.Put(c.spans)
	}
	c.buffer, c.spans = nil, nil
}

// chunker cuts text into chunks at row ends.
type chunker struct {
	text   io.Reader
	parser Parser
	size   int
	maxRow int
	// next holds the bytes that were read but belong to the next chunk, and its position.
	next Chunk
	// These serve a read that resumes.
	passed           marker
	growing, unended bool
}

// skip passes over what stands above the rows.
func (c *chunker) skip(length int) error {
	c.next.Data = make([]byte, length)
	if _, err := io.ReadFull(c.text, c.next.Data); err != nil {
		return ReadFailure(c.next.File, err)
	}
	_, _ = c.passed.Write(c.next.Data)
	c.next.Line, c.next.Column = c.next.position(length)
	c.next.Data = nil
	return nil
}

func (c *chunker) read() (*Chunk, error) {
	chunk := c.next
	// Two bytes over the limit leave room for the row's line end.
	limit := c.maxRow + 2
	for size := min(max(c.size, 2*len(chunk.Data)), limit); ; size = min(2*size, limit) {
		buffer := chunk.room(size)
		held := copy(buffer, chunk.Data)
		n, err := fill(c.text, buffer[held:])
		chunk.Data = buffer[:held+n]
		// A file's first chunk is read into lent memory, so that a small file keeps no more than its size.
		if !chunk.lent && chunk.buffer != nil {
			chunk.Data = bytes.Clone(chunk.Data)
			chunk.release()
		}
		if errors.Is(err, io.EOF) {
			chunk.Last = true
			return &chunk, nil
		}
		if err != nil {
			return nil, ReadFailure(chunk.File, err)
		}
		if end := c.parser.Cut(chunk.Data); end > 0 {
			c.next = Chunk{File: chunk.File, Surveyed: chunk.Surveyed, lent: chunk.lent, Data: append(c.next.Data[:0], chunk.Data[end:]...)}
			c.next.Line, c.next.Column = chunk.position(end)
			chunk.Data = chunk.Data[:end:end]
			return &chunk, nil
		}
		if size == limit {
			return nil, chunk.Blame(0, RowTooLong(c.maxRow))
		}
	}
}

// fill reads until buffer is full. Unlike io.ReadFull it returns io.EOF at the
// end, so that a decompressor's io.ErrUnexpectedEOF is not taken for it.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}

// RowTooLong is the error for a row past max_row_bytes.
func RowTooLong(limit int) *fault.Error {
	return fault.New(fault.DataTooLarge, "the row is longer than %d bytes", limit).
		Suggest("Look for a quote or bracket that is never closed. If the row is really that long, raise max_row_bytes.")
}

// ReadFailure is the error for a file whose bytes cannot be read.
func ReadFailure(file string, err error) error {
	coded := fault.From(err, fault.SourceFailed)
	if coded.File == "" {
		coded.InFile(file, 0, 0)
	}
	return coded
}
