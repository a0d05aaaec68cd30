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

// reading is one call of Read.
type reading struct {
	source  *source
	cluster *cluster
	connector.ReadRequest
	out   connector.Output
	feeds []*feed
	// offsets is how many were waiting at the start.
	offsets int64
}

// feed is a topic that is being read.
type feed struct {
	*topic
	object  *record.Object
	cursors []*cursor
	// unrecorded says that it starts at a place which only this read knows.
	unrecorded bool
	// masked names the masked columns of its newest messages.
	masked []string

	// These are the deliverer's.
	memory       memory
	sent, warned bool
	// checked is the last schema whose key has suited the sink.
	checked *record.Schema
}

func (r *reading) skips(name string) bool {
	return slices.Contains(r.Skip, name) || (r.Stream != "" && r.Stream != name)
}

func (r *reading) follows() bool { return r.Sync != nil && r.Sync.Follow }

// sync reads all the topics at once, and tells the group how far the sink has got.
func (r *reading) sync(ctx context.Context, topics []*topic) error {
	for name := range r.From {
		if r.source.matches(name) && !r.skips(name) && !slices.ContainsFunc(topics, func(t *topic) bool { return t.name == name }) {
			r.out.Warn(fault.New(fault.SourceNotFound, "the topic %s has a position and is gone, with any messages that had not been read", name).Suggest("Nothing, if that was meant."))
		}
	}
	for _, t := range topics {
		// What a glob has matched since an earlier run is as new as what it matches during one.
		if err := r.open(ctx, t, len(r.From) > 0 && !slices.Contains(r.source.Streams(), t.name)); err != nil {
			return err
		}
	}
	defer r.tellGroup(ctx)()
	if err := r.move(ctx); err != nil {
		return err
	}
	return r.Sync.Settle()
}

// open adds a topic, at its position. One that is new since the read began has nothing that start could be meant to skip.
func (r *reading) open(ctx context.Context, t *topic, newcomer bool) error {
	extents, err := r.cluster.extents(ctx, t)
	if err != nil {
		return ofStream(err, t.name)
	}
	f := &feed{topic: t, object: objectOf(t.name)}
	var from position
	if text := r.From[t.name]; text != "" {
		from, err = positionIn(t, text)
	} else {
		f.unrecorded = r.From != nil && !newcomer && r.source.settings.Start != "earliest"
		from.Offsets, err = r.startOf(ctx, f, extents)
	}
	if r.From == nil && !r.Preview && slices.ContainsFunc(extents, func(e extent) bool { return e.start > 0 }) {
		r.out.Warn(fault.New(fault.DataSkipped, "%s no longer has its oldest messages", t.name).Suggest("A copy may have rows that the topic has lost to retention, and a resync would remove them."))
	}
	if f.memory = from.memory; err == nil {
		r.feeds, err = append(r.feeds, f), r.addCursors(f, from, extents)
	}
	if err == nil && r.source.env.Masks() {
		var seen sample
		if err = r.source.sample(ctx, r.cluster, t, extents, newest, &seen); seen.schema != nil {
			f.masked = slices.DeleteFunc(seen.schema.Names(), func(name string) bool { return !r.source.decoder.masks(f.object, name) })
		}
	}
	return ofStream(err, t.name)
}

func (r *reading) startOf(ctx context.Context, f *feed, extents []extent) (offsets []int64, err error) {
	if offsets = slices.Repeat([]int64{-1}, len(extents)); f.unrecorded && r.source.startsAtGroup() {
		if offsets, err = r.cluster.committed(ctx, r.source.settings.Group, f.name, len(extents)); err != nil {
			return nil, r.source.failure(ctx, "read the group's offsets", err)
		} else if slices.Max(offsets) < 0 && r.source.settings.Start == "group" {
			r.out.Warn(fault.New(fault.SourceNotFound, "the group has no offsets in %s, which is read from its beginning", f.name).At("group").Suggest("Check the group's name."))
		}
	}
	for i, e := range extents {
		if start := r.source.settings.Start; offsets[i] < 0 && f.unrecorded && (start == "latest" || start == "group_or_latest") {
			offsets[i] = e.stable
		} else if offsets[i] < 0 {
			offsets[i] = e.start
		}
	}
	return offsets, nil
}

// addCursors gives one to each partition that has none. A partition that the position does not know is owed from offset 0.
func (r *reading) addCursors(f *feed, from position, extents []extent) error {
	for i := len(f.cursors); i < len(extents); i++ {
		c := newCursor(f.topic, i, 0, extents[i].stable)
		if i < len(from.Offsets) {
			c.next = from.Offsets[i]
		}
		if i < len(from.Epochs) {
			c.epoch = from.Epochs[i]
		}
		if r.follows() {
			c.end = endless
		}
		if c.next < extents[i].start {
			return c.gap("its log now starts at %d: retention or a deletion has removed messages that were not read", extents[i].start)
		} else if c.next > extents[i].end {
			return c.gap("its log ends at %d: it has been cut back", extents[i].end)
		}
		f.cursors, r.offsets = append(f.cursors, c), r.offsets+max(c.stable-c.next, 0)
	}
	return nil
}

func (r *reading) cursors() (cursors []*cursor) {
	for _, f := range r.feeds {
		cursors = append(cursors, f.cursors...)
	}
	return cursors
}

func waiting(cursors []*cursor) (offsets int64) {
	for _, c := range cursors {
		offsets += max(min(c.stable, c.end)-c.next, 0)
	}
	return offsets
}

// lookAround finds new topics and partitions.
func (r *reading) lookAround(ctx context.Context) error {
	topics, err := r.source.selected(ctx, r.cluster, r.skips)
	if err != nil && fault.From(err, fault.Internal).Code == fault.SourceNotFound {
		return nil // its cursors will tell whether it is really gone
	}
	for i := 0; i < len(topics) && err == nil; i++ {
		t := topics[i]
		known := slices.IndexFunc(r.feeds, func(f *feed) bool { return f.name == t.name })
		if known < 0 {
			err = r.open(ctx, t, true)
		} else if f := r.feeds[known]; t.is(f.identity()) && len(t.leaders) > len(f.cursors) {
			var extents []extent
			if extents, err = r.cluster.extents(ctx, t); err == nil {
				f.leaders = t.leaders
				err = r.addCursors(f, position{}, extents)
			}
		}
	}
	return err
}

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
