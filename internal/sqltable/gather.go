package sqltable

import (
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

const (
	// changeBatchBytes is large, since a sink writes a row that is inserted and changed in one batch only once.
	changeBatchBytes = 4 * record.BatchBytes
	// mostGathered bounds the bytes that wait in all tables' batches together.
	mostGathered = 8 << 20
)

// Gatherer collects the changes of a log into a batch for each table.
type Gatherer struct {
	Pace
	out   connector.Output
	feeds []*Feed
	turns map[string]*turn
	// gathered counts the bytes not yet emitted.
	gathered int
}

// NewGatherer emits to out.
func NewGatherer(out connector.Output) Gatherer {
	return Gatherer{Pace: Pace{advancedAt: time.Now(), pause: shortestPause}, out: out, turns: map[string]*turn{}}
}

// Feed is one table's part of a Gatherer.
type Feed struct {
	// Batch takes the next row, after Ready.
	Batch *record.Batch
	// Ahead says that a batch has been emitted since the last checkpoint.
	Ahead bool

	object  *record.Object
	bytes   int
	emitted *record.Schema
	turn    *turn
}

// turn is shared by the feeds of one target, whose changes must stay in order. Only the last to have had one holds a batch.
type turn struct{ last *Feed }

// Add makes a table's feed.
func (g *Gatherer) Add(object *record.Object, needs connector.Needs) *Feed {
	if needs.Target == "" || g.turns[needs.Target] == nil {
		g.turns[needs.Target] = &turn{}
	}
	feed := &Feed{object: object, turn: g.turns[needs.Target]}
	g.feeds = append(g.feeds, feed)
	return feed
}

// Ready gives the feed a Batch of this schema.
func (g *Gatherer) Ready(t *Feed, schema *record.Schema) error {
	if last := t.turn.last; last != t {
		if t.turn.last = t; last != nil {
			if err := g.emit(last); err != nil {
				return err
			}
		}
	}
	if t.Batch != nil && !t.Batch.Schema.Equal(schema) {
		if err := g.emit(t); err != nil {
			return err
		}
	}
	if t.Batch == nil {
		t.start(schema)
	}
	if g.gatheredAt.IsZero() {
		g.gatheredAt = time.Now()
	}
	return nil
}

func (t *Feed) start(schema *record.Schema) {
	t.Batch = record.NewBatch(t.object.Name, schema, 0)
	t.Batch.Origin.Object, t.Batch.Changes = t.object, []record.Change{}
}

// EndRow follows the cells of a change.
func EndRow(batch *record.Batch, change record.Change, op record.Op) {
	change.Op = op
	batch.Changes, batch.Rows = append(batch.Changes, change), batch.Rows+1
}

// Grown follows a whole change of about so many bytes. It emits what has become large enough, inside a transaction too.
func (g *Gatherer) Grown(t *Feed, bytes int) error {
	bytes += 8 * len(t.Batch.Columns)
	switch t.bytes, g.gathered = t.bytes+bytes, g.gathered+bytes; {
	case t.bytes >= changeBatchBytes:
		return g.emit(t)
	case g.gathered >= mostGathered:
		return g.EmitAll()
	}
	return nil
}

// Truncate adds that change to a feed that is Ready.
func (g *Gatherer) Truncate(t *Feed, change record.Change) error {
	for i := range t.Batch.Columns {
		t.Batch.Columns[i].AppendAbsent()
	}
	EndRow(t.Batch, change, record.Truncate)
	return g.Grown(t, 0)
}

func (g *Gatherer) emit(t *Feed) error {
	batch := t.Batch
	if batch == nil {
		return nil
	}
	g.gathered -= t.bytes
	t.Batch, t.bytes, t.emitted, t.Ahead = nil, 0, batch.Schema, true
	return g.out.Emit(batch)
}

// EmitAll emits all that is gathered.
func (g *Gatherer) EmitAll() error {
	for _, t := range g.feeds {
		if err := g.emit(t); err != nil {
			return err
		}
	}
	return nil
}

// Announce makes a table's present columns known, unless its last batch had them.
func (g *Gatherer) Announce(t *Feed, schema *record.Schema) error {
	if err := g.emit(t); err != nil || t.emitted.Equal(schema) {
		return err
	}
	t.start(schema)
	return g.emit(t)
}
