package kafka

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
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
