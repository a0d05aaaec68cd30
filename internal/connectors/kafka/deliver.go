package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/record"
)

// move decodes on every core, and delivers in order.
func (r *reading) move(ctx context.Context) error {
	// A failed delivery must end a fetch that is waiting.
	fetching, stop := context.WithCancel(ctx)
	defer stop()
	pipe := ordered.New(ctx, func(deliver func() error) error {
		err := deliver()
		if err != nil {
			stop()
		}
		return err
	})
	defer pipe.Abort()
	f := r.cluster.newFetcher(fetching, r.cursors())
	defer f.stop()
	err := r.fetchAll(f, pipe)
	if earlier := pipe.Wait(); earlier != nil {
		return earlier
	}
	return err
}

// deliveries takes work whose result is to be called in its turn.
type deliveries = *ordered.Pipe[func() error]

func (r *reading) fetchAll(f *fetcher, pipe deliveries) error {
	// A start that is not kept at once would move with the next try.
	settles := r.Sync != nil && slices.ContainsFunc(r.feeds, func(f *feed) bool { return f.unrecorded })
	moved := slices.DeleteFunc(slices.Clone(r.feeds), func(f *feed) bool { return !settles && waiting(f.cursors) > 0 })
	err := r.checkpoint(pipe, moved, settles)
	for looked := time.Now(); err == nil && !f.done(); {
		moved = nil
		err = f.poll(func(c *cursor, messages []*kgo.Record) error {
			from := r.feeds[slices.IndexFunc(r.feeds, func(f *feed) bool { return f.topic == c.topic })]
			if !slices.Contains(moved, from) {
				moved = append(moved, from)
			}
			return r.submit(f.ctx, pipe, from, messages)
		})
		if err == nil {
			err = r.checkpoint(pipe, moved, false)
		}
		if err == nil && r.follows() && time.Since(looked) >= r.source.poll {
			err = r.lookAround(f.ctx)
			f.cursors, looked = r.cursors(), time.Now()
		}
	}
	if err != nil {
		return err
	}
	var hollow []*feed
	for _, from := range r.feeds {
		if i := slices.IndexFunc(from.cursors, func(c *cursor) bool { return c.hollow }); i >= 0 {
			c := from.cursors[i]
			r.out.Warn(fault.New(fault.DataSkipped, "the broker gives no messages for offsets %d to %d of partition %d of %s, which is compacted", c.next, c.end-1, i, from.name).
				Suggest("Nothing: the position stays before them, so the next run asks again."))
			hollow = append(hollow, from)
		}
	}
	return r.checkpoint(pipe, hollow, false)
}

func (r *reading) submit(ctx context.Context, pipe deliveries, f *feed, messages []*kgo.Record) error {
	const perMessage = 32
	partitions := len(f.cursors)
	for len(messages) > 0 {
		count, bytes := 0, 0
		for ; count < len(messages) && (bytes < record.BatchBytes || followsItsDelete(messages, count)); count++ {
			bytes += perMessage + len(messages[count].Key) + len(messages[count].Value)
		}
		chunk := messages[:count]
		messages = messages[count:]
		err := pipe.Submit(bytes, func() (func() error, error) {
			pieces, err := r.source.decoder.sift(ctx, origin{f.object, partitions}, chunk, nil)
			return func() error { return r.deliver(f, pieces, err) }, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) deliver(f *feed, pieces []piece, failure error) error {
	for _, p := range pieces {
		var err error
		if p.batch != nil {
			err = r.emit(f, p.batch)
		} else if r.Reject == nil {
			err = p.bad.Cause
		} else if err = r.introduce(f); err == nil {
			err = r.Reject(*p.bad)
		}
		if err != nil {
			return err
		}
	}
	return ofStream(failure, f.name)
}

func (r *reading) emit(f *feed, batch *record.Batch) (err error) {
	if batch.Rows == 0 {
		return nil
	}
	if d := r.source.decoder; !f.warned && d.lacksTypes(batch) {
		f.warned = true
		r.out.Warn(fault.New(fault.DataAmbiguous, "the messages of %s have no schema, so dates and times stay numbers, and decimals and bytes stay base64", f.name).At("connect_types").
			Suggest("Name such columns in connect_types, or set value.converter.schemas.enable to true in Debezium."))
	}
	if f.sent = true; r.source.ReadMode() == connector.CDC {
		if batch, err = f.memory.keyed(batch); err != nil {
			return err
		}
	}
	if err := r.checkKey(f, batch); err != nil {
		return ofStream(err, f.name)
	}
	if r.source.env.Masks() {
		if batch, err = f.memory.forMasks(r.source.decoder, batch, f.masked); err != nil {
			return err
		}
	}
	return r.out.Emit(batch)
}

// introduce sends the batch that a stream must have, if it has had none.
func (r *reading) introduce(f *feed) error {
	if f.sent {
		return nil
	}
	f.sent = true
	schema, _ := record.NewSchema(nil) // no names can clash
	schema.Open = true
	return r.out.Emit(&record.Batch{Stream: f.name, Schema: schema, Origin: record.Origin{Object: f.object}})
}

// checkpoint takes the feeds' offsets now, and their memory when the rows before it have been delivered.
func (r *reading) checkpoint(pipe deliveries, feeds []*feed, settle bool) error {
	reached := make([]position, len(feeds))
	for i, f := range feeds {
		reached[i] = position{Version: positionVersion, Cluster: f.cluster, Topic: f.name, ID: f.identity()}
		for _, c := range f.cursors {
			reached[i].Offsets, reached[i].Epochs = append(reached[i].Offsets, c.next), append(reached[i].Epochs, c.epoch)
		}
	}
	left, all := waiting(r.cursors()), r.offsets
	deliver := func() error {
		positions := connector.Positions{}
		for i, f := range feeds {
			if err := r.introduce(f); err != nil {
				return err
			}
			reached[i].memory = f.memory
			positions[f.name] = reached[i].text()
		}
		if !r.follows() && all > 0 {
			r.out.Progress(1 - float64(left)/float64(all))
		}
		if r.Sync == nil {
			return nil
		} else if err := r.Sync.Checkpoint(positions, left == 0); err != nil || !settle {
			return err
		}
		return r.Sync.Settle()
	}
	return pipe.Submit(0, func() (func() error, error) { return deliver, nil })
}
