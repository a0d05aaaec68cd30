package files

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Increments is the Output of one stream's incremental read, and makes its checkpoints.
type Increments struct {
	connector.Output
	Request  connector.ReadRequest
	Stream   string
	Position func() connector.Position
	// Sent says that the stream has had a batch, and Moved that the position has changed since the last checkpoint.
	Sent, Moved bool
	// Blocked says that the latest look could not read the files that there are, and so has not caught up.
	Blocked bool

	// rowBytes counts what was sent since that checkpoint, whose position had positionBytes.
	rowBytes, positionBytes int
	mutex                   sync.Mutex
	warned                  map[string]bool
}

// Emit notes what is sent.
func (c *Increments) Emit(batch *record.Batch) error {
	const perBatch = 4 << 10
	c.Sent, c.rowBytes = true, c.rowBytes+perBatch+batch.Size()
	return c.Output.Emit(batch)
}

// Warn passes a warning on once, however often the files are looked at.
func (c *Increments) Warn(warning *fault.Error) {
	const mostRemembered = 1000
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.warned == nil || len(c.warned) == mostRemembered {
		c.warned = map[string]bool{}
	}
	if !c.warned[warning.Message] {
		c.warned[warning.Message] = true
		c.Output.Warn(warning)
	}
}

// Follows reports whether the read waits for more.
func (c *Increments) Follows() bool { return c.Request.Sync != nil && c.Request.Sync.Follow }

// Run calls look, which sends what is new: once or, if the read follows, again after each pause.
func (c *Increments) Run(ctx context.Context, pause time.Duration, look func() error) error {
	// A stream is named after its path, so an edit of that can leave its position behind.
	if others := slices.Sorted(maps.Keys(c.Request.From)); len(others) > 0 && c.Request.From[c.Stream] == "" && c.Request.From[others[0]] != "" {
		c.Warn(fault.New(fault.SourceReplaced, "the path names a new stream, %s, which is read from its start: rows that were copied as %s may be repeated", c.Stream, others[0]).
			Suggest("If it has some of the same files, run with resync. A stream that is named under streams keeps its position when its path changes."))
	}
	for {
		c.Blocked = false
		if err := look(); err != nil {
			return err
		}
		if !c.Sent && !c.Follows() {
			if err := c.Emit(record.NewBatch(c.Stream, &record.Schema{Open: true}, 0)); err != nil {
				return err
			}
		}
		if err := c.checkpoint(!c.Blocked); err != nil || !c.Follows() {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Increments) checkpoint(caughtUp bool) error {
	if idle := !c.Sent || (!c.Moved && c.rowBytes == 0); idle && caughtUp && c.Follows() {
		return c.Request.Sync.Checkpoint(connector.Positions{}, true)
	} else if idle || c.Request.Sync == nil {
		return nil
	}
	text := c.Position()
	c.Moved, c.positionBytes, c.rowBytes = false, len(text), 0
	return c.Request.Sync.Checkpoint(connector.Positions{c.Stream: text}, caughtUp)
}

// Advanced makes a checkpoint often enough for a kill to cost little, and seldom enough for a long position to.
func (c *Increments) Advanced() error {
	const least, rowBytesPerPositionByte = 1 << 20, 16
	if c.Moved = true; c.rowBytes < max(least, rowBytesPerPositionByte*c.positionBytes) {
		return nil
	}
	return c.checkpoint(false)
}

// SendColumns emits one batch with the input's columns and no rows.
func (f *Reading) SendColumns(input format.Input) error {
	err := f.format.Read(f.ctx, []format.Input{input}, f.Request, Emitter(func(batch *record.Batch) error {
		return cmp.Or(f.Emit(batch.Slice(0, 0)), ErrEnough)
	}))
	if errors.Is(err, ErrEnough) {
		return nil
	}
	return err
}

// RowCounts keeps the place in files that can only be read from their start.
type RowCounts interface {
	// RowsSent is how many of the file's rows to pass over.
	RowsSent(name string) int64
	// ReachedRow is called as Emit is, with the count so far.
	ReachedRow(name string, rows int64) error
	Finished(name string)
}

// SendByRow emits the rows that have not been sent before.
func (f *Reading) SendByRow(inputs []format.Input, counts RowCounts) error {
	left, passed := inputs, int64(0)
	finishUpTo := func(name string) {
		for ; len(left) > 0 && left[0].Name() != name; left, passed = left[1:], 0 {
			counts.Finished(left[0].Name())
		}
	}
	err := f.format.Read(f.ctx, inputs, f.Request, through{Output: f, Emitter: func(batch *record.Batch) error {
		if batch.Rows == 0 {
			return f.Emit(batch)
		}
		finishUpTo(batch.Origin.File)
		old := max(counts.RowsSent(batch.Origin.File)-passed, 0)
		if passed += int64(batch.Rows); old >= int64(batch.Rows) {
			return nil
		}
		if err := f.Emit(batch.Slice(int(old), batch.Rows)); err != nil {
			return err
		}
		return counts.ReachedRow(batch.Origin.File, passed)
	}})
	if err == nil {
		finishUpTo("")
	}
	return err
}
