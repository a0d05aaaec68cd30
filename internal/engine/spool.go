package engine

import (
	"cmp"
	"context"
	"encoding/gob"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// spoolMemory is how much of a spool's backlog stays in memory. The rest is in a temporary file that has no name.
const spoolMemory = 4 << 20

// spool is a queue that never makes its writer wait, for a reader that may be waiting for something of the writer's.
type spool struct {
	mu      sync.Mutex
	queue   []spooled
	backlog int
	// ended says that no more is put, and failure why no more is taken.
	ended   bool
	failure error
	// changed is closed, and replaced, whenever any of those changes.
	changed chan struct{}
	file    *os.File
	// end is where the file is written next, and onDisk counts the batches in it.
	end    int64
	onDisk int
}

type spooled struct {
	// batch is nil for what is no batch. It lacks its cells while they are in the file, at offset.
	batch          *record.Batch
	pass           func(*record.Batch) error
	size           int
	offset, length int64
}

// cells is the bulk of a batch. Its columns' buffers stand apart, since they often share one.
type cells struct {
	Columns  []record.Column
	Buffers  [][]byte
	BufferOf []int
	Changes  []record.Change
	Steps    []int32
}

func newSpool() *spool { return &spool{changed: make(chan struct{})} }

// between lets fill put while this goroutine passes on what it has put. It returns when both have ended.
func (s *spool) between(ctx context.Context, fill func(context.Context) error) error {
	filling, stop := context.WithCancel(ctx)
	defer stop()
	filled := make(chan error)
	go func() {
		err := fault.Guard(func() error { return fill(filling) })
		s.change(func() { s.ended = true })
		filled <- err
	}()
	err := fault.Guard(func() error { return s.drain(ctx) })
	if err != nil {
		s.change(func() { s.failure = err })
		stop()
	}
	if err = cmp.Or(err, <-filled); s.file != nil {
		_, _ = s.file.Close(), os.Remove(s.file.Name()) // nothing in it is needed
	}
	return err
}

func (s *spool) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *spool) await(ctx context.Context, holds func() bool) error {
	for {
		s.mu.Lock()
		done, changed := holds(), s.changed
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// ease waits until the backlog is small.
func (s *spool) ease(ctx context.Context) error {
	return s.await(ctx, func() bool { return s.backlog < spoolMemory/2 })
}

func (s *spool) put(batch *record.Batch, pass func(*record.Batch) error) (err error) {
	item := spooled{batch: batch, pass: pass}
	if batch != nil {
		item.size = batch.Size()
	}
	s.change(func() {
		if err = s.failure; err == nil && batch != nil && batch.Rows > 0 && s.backlog+item.size > spoolMemory {
			err = spoolFailure(s.unload(&item))
		}
		if err == nil {
			s.queue, s.backlog = append(s.queue, item), s.backlog+item.size
		}
	})
	return err
}

func (s *spool) drain(ctx context.Context) error {
	for {
		if err := s.await(ctx, func() bool { return len(s.queue) > 0 || s.ended }); err != nil {
			return err
		}
		var item spooled
		var err error
		s.change(func() {
			if len(s.queue) > 0 {
				item, s.queue[0], s.queue = s.queue[0], spooled{}, s.queue[1:]
				s.backlog, err = s.backlog-item.size, spoolFailure(s.reload(&item))
			}
		})
		if item.pass == nil || err != nil {
			return err
		}
		if err := item.pass(item.batch); err != nil {
			return err
		}
	}
}

func spoolFailure(err error) error {
	if err == nil {
		return nil
	}
	return explained{fault.New(fault.SinkFailed, "cannot keep waiting rows in a temporary file: %w", err).Suggest("Make room in the folder that TMPDIR names, or name another.")}
}

func (s *spool) unload(item *spooled) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "penstock-spool-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // where an open file cannot be removed, it is at the end
	}
	bulk := cells{Columns: slices.Clone(item.batch.Columns), Changes: item.batch.Changes, Steps: item.batch.Origin.Steps}
	for i := range bulk.Columns {
		data, last := bulk.Columns[i].Data, len(bulk.Buffers)-1
		if len(data) > 0 && (last < 0 || len(bulk.Buffers[last]) != len(data) || &bulk.Buffers[last][0] != &data[0]) {
			bulk.Buffers = append(bulk.Buffers, data)
		}
		bulk.BufferOf, bulk.Columns[i].Data = append(bulk.BufferOf, len(bulk.Buffers)*min(len(data), 1)), nil
	}
	to := io.NewOffsetWriter(s.file, s.end)
	if err := gob.NewEncoder(to).Encode(bulk); err != nil {
		return err
	}
	item.batch = item.batch.With(item.batch.Schema, nil)
	item.batch.Changes, item.batch.Origin.Steps, item.offset = nil, nil, s.end
	item.length, err = to.Seek(0, io.SeekCurrent)
	s.end, s.onDisk = s.end+item.length, s.onDisk+1
	return err
}

func (s *spool) reload(item *spooled) error {
	if item.length == 0 {
		return nil
	}
	var bulk cells
	if err := gob.NewDecoder(io.NewSectionReader(s.file, item.offset, item.length)).Decode(&bulk); err != nil {
		return err
	}
	for i, buffer := range bulk.BufferOf {
		if buffer > 0 {
			bulk.Columns[i].Data = slices.Clip(bulk.Buffers[buffer-1])
		}
	}
	item.batch.Columns, item.batch.Changes, item.batch.Origin.Steps = bulk.Columns, bulk.Changes, bulk.Steps
	if s.onDisk--; s.onDisk == 0 {
		s.end = 0
	}
	return nil
}
