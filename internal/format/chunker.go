package format

import (
	"bytes"
	"errors"
	"io"
)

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
