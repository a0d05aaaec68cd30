package format

import (
	"context"
	"io"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/record"
)

// TextEncoder is the Encoder of a format whose rows are encoded apart from each other, and so on every core.
type TextEncoder struct {
	w       io.Writer
	rows    func(dst []byte, batch *record.Batch, first bool) []byte
	end     []byte
	started bool
	pipe    *ordered.Pipe[*[]byte]
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// NewTextEncoder writes start, then what rows appends for each batch that has
// any, then end. first is true for the batch with the file's first row.
func NewTextEncoder(ctx context.Context, w io.Writer, start, end []byte, rows func(dst []byte, batch *record.Batch, first bool) []byte) (Encoder, error) {
	if _, err := w.Write(start); err != nil {
		return nil, err
	}
	return &TextEncoder{w: w, rows: rows, end: end, pipe: ordered.New(ctx, func(buffer *[]byte) error {
		defer buffers.Put(buffer)
		_, err := w.Write(*buffer)
		return err
	})}, nil
}

// Encode queues the batch. Text can spell every value, so it rejects no row.
func (e *TextEncoder) Encode(batch *record.Batch, _ connector.Reject) error {
	if batch.Rows == 0 {
		return nil
	}
	first := !e.started
	e.started = true
	return e.pipe.Submit(2*batch.Size(), func() (*[]byte, error) {
		buffer := buffers.Get().(*[]byte)
		*buffer = e.rows((*buffer)[:0], batch, first)
		return buffer, nil
	})
}

// Finish writes all that is left.
func (e *TextEncoder) Finish() error {
	if err := e.pipe.Wait(); err != nil {
		return err
	}
	_, err := e.w.Write(e.end)
	return err
}

// Abort writes no more.
func (e *TextEncoder) Abort() { e.pipe.Abort() }
