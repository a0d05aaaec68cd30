package postgres

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// origins remembers where rows came from after their batches are gone, but only so many.
type origins struct {
	batches []record.Batch // without columns
	rows    int
}

func (o *origins) add(batch *record.Batch) {
	if o.rows += batch.Rows; len(o.batches) < batchesPerMerge {
		o.batches = append(o.batches, record.Batch{Stream: batch.Stream, Rows: batch.Rows, Origin: batch.Origin})
	}
}

// blame says in err which row it is about, by its count from 0.
func (o *origins) blame(row int, err *fault.Error) *fault.Error {
	for i := range o.batches {
		if row < o.batches[i].Rows {
			return o.batches[i].Blame(row, err)
		}
		row -= o.batches[i].Rows
	}
	return err
}

// batchesPerCopy bounds the origins that are kept. Ending a COPY makes the server idle for a moment.
const batchesPerCopy = 512

// destination is where a COPY puts rows.
type destination struct {
	// target is where they are going in the end.
	target  *target
	into    tableName
	columns string
}

// copyIn is a COPY FROM STDIN that stays open from one batch to the next.
type copyIn struct {
	origins
	destination
	binary bool

	input  *io.PipeWriter
	ctx    context.Context
	cancel context.CancelFunc
	// Once ended is closed, stored and err hold the outcome.
	ended  chan struct{}
	stored int
	err    error
}

func (s *session) copyRows(ctx context.Context, to destination, types []*columnType, rows *record.Batch) error {
	binary := !slices.ContainsFunc(types, func(t *columnType) bool {
		_, binary := t.holds()
		return !binary
	})
	if c := s.copying; c != nil && (c.destination != to || (len(c.batches) >= batchesPerCopy && !to.target.refersToItself())) {
		if err := s.endCopy(); err != nil {
			return err
		}
	}
	s.buffer = s.buffer[:0]
	if s.copying == nil {
		s.copying = &copyIn{destination: to, binary: binary}
		if s.copying.start(ctx, s.conn); binary {
			s.buffer = append(s.buffer, binaryHeader...)
		}
	}
	// One backend takes rows in far more slowly than one core encodes them, so more cores would not help.
	if binary {
		s.buffer = appendBinaryRows(s.buffer, types, rows.Columns, rows.Rows)
	} else {
		s.buffer = appendTextRows(s.buffer, types, rows.Columns, rows.Rows)
	}
	s.copying.add(rows)
	if _, err := s.copying.input.Write(s.buffer); err != nil {
		return s.endCopy()
	}
	return nil
}

func (c *copyIn) start(ctx context.Context, conn *conn) {
	statement := "COPY " + c.into.sql() + " (" + c.columns + ") FROM STDIN"
	if c.binary {
		statement += " (FORMAT binary)"
	}
	output, input := io.Pipe()
	c.input, c.ended = input, make(chan struct{})
	c.ctx = ctx
	ctx, c.cancel = context.WithCancel(ctx)
	go func() {
		defer close(c.ended)
		tag, err := conn.pg.CopyFrom(ctx, output, statement)
		c.stored, c.err = int(tag.RowsAffected()), err
		_ = output.Close() // never fails
	}()
}

// endCopy waits until the server has stored every row that was sent.
func (s *session) endCopy() error {
	c := s.copying
	if c == nil {
		return nil
	}
	s.copying = nil
	defer c.cancel()
	if c.binary {
		_, _ = io.WriteString(c.input, binaryTrailer) // fails only if the COPY has, which err then tells
	}
	_ = c.input.Close()
	<-c.ended
	if refused := s.refusedDiscreetly(c.target.title, c.err); refused != nil {
		// The context names the table, then the line, in the server's language.
		if line := regexp.MustCompile(`COPY ` + regexp.QuoteMeta(c.into.table) + `\D+(\d+)`).FindStringSubmatch(serverError(c.err, "").Where); line != nil {
			number, _ := strconv.Atoi(line[1]) // digits
			refused = c.blame(max(number-1, 0), refused)
		}
		return s.about(c.ctx, c.target, refused)
	}
	if c.err == nil {
		s.countStored(c.target, c.stored, c.rows)
	}
	return s.about(c.ctx, c.target, c.err)
}

// countStored warns if a table took fewer rows than it was given.
func (s *session) countStored(t *target, stored, given int) {
	if stored != given {
		s.run.Warn(fault.New(fault.DataSkipped, "a trigger on %s kept %d of %d rows out of it", t.title, given-stored, given).
			Suggest("Nothing, if the trigger is meant to drop them or put them elsewhere."))
	}
}

func (c *copyIn) abort() {
	c.cancel()
	c.input.CloseWithError(context.Canceled)
	<-c.ended
}
