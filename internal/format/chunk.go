package format

import (
	"bytes"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/simd"
	"github.com/penstock-io/penstock/record"
)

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
