package engine

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// Children is the source of a child stream. It reads the parent's rows again, and then a source for each of them.
type Children struct {
	Name   string
	Parent *Feed
	// Fields names what the child's settings use of a parent row, and Picking, in order, what its source does.
	Fields, Picking []string
	// Concurrency is how many are read at once. Their rows still come in the order of the parent's.
	Concurrency int
	// Like has the settings without a parent's values, and For makes a source with them. Its errors are placed.
	Like connector.Source
	For  func([]record.ParentValue) (connector.Source, error)
	// Barred holds the Policy's labels that none of the Fields may carry, since nothing follows them into the child.
	Policy *governance.Policy
	Barred governance.Labels
}

// Streams names the one stream.
func (c *Children) Streams() []string { return []string{c.Name} }

// ReadMode is that of each child.
func (c *Children) ReadMode() connector.ReadMode { return connector.ReadModeOf(c.Like) }

// PollEvery is the pause before the parent is read again, in a run that follows.
func (c *Children) PollEvery() time.Duration {
	if source, polls := c.Like.(connector.Poller); polls {
		return source.PollEvery()
	}
	return time.Second
}

// Repeats is that of each child, or "".
func (c *Children) Repeats() string {
	if source, repeats := c.Like.(connector.Repeater); repeats {
		return source.Repeats()
	}
	return ""
}

// Read is a connector.Source's.
func (c *Children) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	b := &brood{Children: c, ReadRequest: request, out: out, checkpointedAt: time.Now()}
	if request.From != nil && c.ReadMode().Resumes() {
		var err error
		if b.places, err = parsePlaces(request.From[c.Name], c.Picking); err != nil {
			return err
		}
	}
	for {
		if err := b.pass(ctx); err != nil || request.Sync == nil || !request.Sync.Follow {
			return err
		}
		select {
		case <-time.After(c.PollEvery()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// brood is one read of Children.
type brood struct {
	*Children
	connector.ReadRequest
	out connector.Output
	// places is nil unless the read goes on from a position. moved says that they have, or rows came, since checkpointedAt.
	places         *places
	moved, begun   bool
	checkpointedAt time.Time
	// reading holds the children that are being read, oldest first.
	reading []*child
	running sync.WaitGroup
}

// child is the Output of one parent row's source. Its calls wait for their turn.
type child struct {
	*brood
	ctx    context.Context
	values []record.ParentValue
	calls  chan func() error
	// err is set when calls is closed.
	err error
}

func (b *brood) pass(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer b.running.Wait()
	defer stop()
	seen, parents := map[string]string{}, newSpool()
	each := func(batch *record.Batch) error {
		for row := range batch.Rows {
			values, err := parentValues(batch, row, b.Fields)
			if err != nil {
				return explained{err}
			}
			if repeat, err := b.repeats(seen, values); err != nil {
				return explained{batch.Blame(row, err)}
			} else if repeat {
				continue
			}
			if err := b.start(ctx, values); err != nil {
				return err
			}
		}
		return nil
	}
	// The spool lets the parent's read end, however long its children take.
	err := parents.between(ctx, func(ctx context.Context) error {
		err := b.Parent.rows(ctx, b.Policy, b.Reject != nil, func(batch *record.Batch, marks governance.Marks) error {
			if refusal := b.Policy.Refuse(marks, b.Barred, b.Fields); refusal != nil {
				refusal.Message = "the parent's " + refusal.Message
				return refusal
			}
			return parents.put(narrowed(batch, b.Fields), each)
		})
		if err != nil {
			return explained{err}
		}
		return nil
	})
	for err == nil && len(b.reading) > 0 {
		err = b.finishOldest()
	}
	if err == nil && !b.begun {
		none, _ := record.NewSchema(nil) // it has no names to clash
		none.Open, b.begun, b.moved = true, true, true
		err = b.out.Emit(record.NewBatch(b.Name, none, 0))
	}
	if err != nil {
		return err
	}
	return b.checkpoint(true)
}

// repeats reports whether an incremental child has been read with these values. Two reads from one position would send the same rows twice.
func (b *brood) repeats(seen map[string]string, values []record.ParentValue) (bool, *fault.Error) {
	if !b.ReadMode().Resumes() {
		return false, nil
	}
	place, all := placeKey(values, b.Picking), placeKey(values, b.Fields)
	earlier, repeat := seen[place]
	if seen[place] = all; repeat && earlier != all {
		return false, fault.New(fault.DataMismatch, "two parent rows give an incremental child the same source, but other values for its transforms").
			Suggest("Use a field in its source that tells them apart, or read it in full.")
	}
	return repeat, nil
}

func (b *brood) start(ctx context.Context, values []record.ParentValue) error {
	if len(b.reading) >= b.Concurrency {
		if err := b.finishOldest(); err != nil {
			return err
		}
	}
	c := &child{brood: b, ctx: ctx, values: values, calls: make(chan func() error, 2)}
	source, err := b.For(values)
	if err != nil {
		return explained{c.blame(err)}
	}
	request, err := c.request()
	if err != nil {
		return err
	}
	b.reading = append(b.reading, c)
	b.running.Go(func() {
		defer close(c.calls)
		c.err = fault.Guard(func() error { return source.Read(ctx, request, c) })
	})
	return nil
}

func (b *brood) finishOldest() error {
	c := b.reading[0]
	b.reading = b.reading[1:]
	for call := range c.calls {
		if err := call(); err != nil {
			return err
		}
	}
	if c.err != nil {
		return c.blame(c.err)
	}
	return nil
}

// checkpoint spares the sink most of them, since each holds the places of all the children.
func (b *brood) checkpoint(caughtUp bool) error {
	if b.Sync == nil || (!caughtUp && time.Since(b.checkpointedAt) < time.Second) {
		return nil
	}
	positions := connector.Positions{}
	if b.moved {
		positions[b.Name] = b.places.text()
	}
	b.moved, b.checkpointedAt = false, time.Now()
	return b.Sync.Checkpoint(positions, caughtUp)
}

func (c *child) request() (connector.ReadRequest, error) {
	request := connector.ReadRequest{Preview: c.Preview}
	if c.Reject != nil {
		request.Reject = func(row connector.Unreadable) error {
			row.Stream, row.Text, row.Context = c.Name, bytes.Clone(row.Text), bytes.Clone(row.Context)
			return c.queue(func() error {
				c.moved = true
				return c.Reject(row)
			})
		}
	}
	if c.Survey != nil {
		request.Survey = func() func(record.Outline) {
			show := c.Survey()
			return func(rows record.Outline) {
				rows.Stream = c.Name
				show(rows)
			}
		}
	}
	if c.places == nil {
		return request, nil
	}
	place, err := c.places.of(c.values)
	if request.From = maps.Clone(place); err != nil || c.Sync == nil {
		return request, err
	}
	request.Sync = &connector.Sync{Notes: c.Sync.Notes, Settle: func() error { return nil }, Durable: func() connector.Positions { return request.From }}
	request.Sync.Checkpoint = func(positions connector.Positions, _ bool) error {
		positions = maps.Clone(positions)
		return c.queue(func() error {
			for stream, position := range positions {
				c.moved, place[stream] = c.moved || place[stream] != position, position
			}
			return c.checkpoint(false)
		})
	}
	return request, nil
}

func (c *child) queue(call func() error) error {
	select {
	case c.calls <- call:
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

func (c *child) Emit(batch *record.Batch) error {
	batch = new(*batch)
	batch.Stream, batch.Origin.Parent = c.Name, c.values
	return c.queue(func() error {
		if batch.Rows == 0 && c.begun && c.places != nil {
			return nil // a look that finds nothing is worth no commit
		}
		c.begun, c.moved = true, true
		return c.out.Emit(batch)
	})
}

func (*child) Progress(float64) {}

func (c *child) Warn(warning *fault.Error) { c.out.Warn(warning) }

func (c *child) blame(err error) *fault.Error {
	blamed := *fault.From(err, fault.SourceFailed)
	for _, value := range slices.Backward(c.values) {
		blamed.Message = fmt.Sprintf("for the parent's %s %s: %s", value.Field, fault.Quote(value.Text), blamed.Message)
	}
	return &blamed
}
