package deadletter

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/record"
)

// Written keeps the batch's rejected rows, and brings the letters of its keys up to date.
func (k *Keeper) Written(_ context.Context, trail *engine.Trail) error {
	if k.replaying != nil {
		return k.replayed(trail)
	}
	source := trail.At(0)
	target := k.targetOf(source.Stream, source.Origin.Object)
	k.startOver(source.Stream, target)
	first := k.recent.enter(source.Rows)
	truncates := slices.ContainsFunc(source.Changes, func(c record.Change) bool { return c.Op == record.Truncate })
	watched := slices.ContainsFunc(k.probes, func(p *probe) bool { return p.watches(source.Stream, target) })
	if len(trail.Rejected) == 0 && !watched && (!truncates || len(k.letters) == 0) {
		return nil
	}
	return eachPassage(trail, target, func(p *passage) error {
		if opAt(source, p.span(0).start) == record.Truncate {
			return k.truncate(p)
		}
		k.supersedeAll(k.hits(p), p)
		for i, r := range p.rejected {
			l := k.compose(p, r, nil)
			if i == 0 {
				if err := k.recent.refuse(first+int64(p.span(0).start), l); err != nil {
					return err
				}
			}
			if !p.merged && !k.overtaken(l, p, r) {
				if err := k.add(l); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// truncate cannot wait as a letter: replayed, it would remove the rows that came after it.
func (k *Keeper) truncate(p *passage) error {
	if len(p.rejected) > 0 {
		return p.rejected[0].Cause
	}
	if k.keyed() {
		k.removeAll(func(l *Letter) bool { return l.Stream == p.Out.Stream && !l.elsewhere })
	}
	return nil
}

// overtaken reports whether a row that the sink refused is followed by one of the same key from the same source row.
// One that lacks some of its values is merged into its letter instead, and one that is only alike puts that in doubt.
func (k *Keeper) overtaken(l *Letter, p *passage, r engine.Rejection) bool {
	places := placesOf(p.Out.Schema, k.sinkKey(p.Out.Stream, p.Out.Schema))
	if r.Stage != p.sink() || !k.keyed() || p.Out.Changes != nil {
		return false
	}
	value := keyValue(nil, p.Out, places, r.Row)
	for at := r.Row + 1; at < p.span(r.Stage).end && len(value) > 0; at++ {
		switch later := keyValue(nil, p.Out, places, at); {
		case bytes.Equal(value, later):
			merged, took := rowOf(p.Out, at).upserted(l.last())
			if !took || !k.upserts() {
				return true
			}
			l.Rows = []row{merged}
			k.conceal(l, r.Cause, nil)
		case bytes.Equal(looseKey(nil, value), looseKey(nil, later)):
			l.doubt()
		}
	}
	return false
}

// compose makes the letter for a rejected row. earlier is the letter that it continues, if any.
func (k *Keeper) compose(p *passage, r engine.Rejection, earlier *Letter) *Letter {
	batch := p.At(r.Stage)
	unit := unitAt(batch, r.Row)
	l := k.blank(batch.Stream, p.target, r.Stage)
	l.Origin = originOf(batch, r.Row)
	for row := unit.start; row < unit.end; row++ {
		l.Rows = append(l.Rows, rowOf(batch, row))
	}
	if earlier != nil {
		// Its values came through that view, whatever the config names now.
		if l.View, l.Sink, l.stray = earlier.View, earlier.Sink, earlier.stray; earlier.Doubtful {
			l.doubt()
		}
	}
	if k.mark(l, p.MarksAt(r.Stage), earlier); k.keyed() {
		k.identify(l, p, unit)
		if p.First == 0 {
			l.Given = rowOf(p.At(0), p.span(0).end-1).given()
		}
		if earlier != nil {
			l.Given = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Given, earlier.Given))))
		}
	}
	if p.First > 0 {
		// A replayed row does not pass the source again.
		for _, by := range earlier.Keys {
			if !by.AtSink {
				l.Keys = append(l.Keys, by)
			}
		}
	}
	k.conceal(l, r.Cause, earlier)
	return l
}

func (k *Keeper) blank(stream, target string, stage int) *Letter {
	passage := k.pipeline.Passage(k.feed(stream))
	return &Letter{Version: version, At: time.Now().UTC().Truncate(time.Microsecond), Stream: stream, Source: k.feed(stream).ID, Unprefixed: unprefixed(k.feed(stream)), Sink: k.lane.SinkID,
		Target: target, View: passage.View, Destination: passage.Destination, Params: passage.Params, Stages: passage.Stages, Stage: stage}
}

// identify gives the letter the source's key, and the sink's or, before the sink, the source's columns that make it.
func (k *Keeper) identify(l *Letter, p *passage, unit span) {
	source := p.At(p.First)
	note := func(by key, stage int) (known bool) {
		for row := unit.start; row < unit.end; row++ {
			batch, at := p.Out, row
			if !by.AtSink {
				batch, at = source, p.origins[stage-p.First][row]
			}
			by.Value, by.Old = keyValue(nil, batch, placesOf(batch.Schema, by.Columns), at), opAt(p.At(stage), row) == record.MoveFrom
			if known = len(by.Value) > 0; known {
				l.Keys = append(l.Keys, by)
			}
		}
		return known
	}
	bySource := p.First == 0 && note(key{Columns: source.Schema.Key}, l.Stage)
	if l.Stage == p.sink() {
		l.Unsure = !note(key{AtSink: true, Columns: k.sinkKey(p.Out.Stream, p.Out.Schema), Shared: true}, l.Stage)
	} else if p.First == 0 {
		columns, exact := k.keyFeeders(source)
		l.Unsure = !note(key{Columns: columns, Shared: true}, l.Stage) || !exact
	}
	l.Unsure = l.Unsure && !bySource
}

// keyed reports whether a row replaces earlier ones of its key. In a log every version counts.
func (k *Keeper) keyed() bool {
	write := k.lane.Write()
	return write == connector.Upsert || write == connector.Delete
}

func (k *Keeper) upserts() bool { return k.lane.Write() == connector.Upsert }

// Unreadable keeps a row that the source could not read.
func (k *Keeper) Unreadable(_ context.Context, row connector.Unreadable) error {
	target := k.targetOf(row.Stream, nil)
	k.startOver(row.Stream, target)
	l := k.blank(row.Stream, target, atSource)
	l.Text, l.Context, l.Unsure = bytes.Clone(row.Text), bytes.Clone(row.Context), true
	if row.Key != nil && k.keyed() {
		by := key{Columns: row.Key.Schema.Names()}
		if by.Value = keyValue(nil, row.Key, placesOf(row.Key.Schema, by.Columns), 0); len(by.Value) > 0 {
			l.Keys = []key{by}
		}
	}
	if row.Cause.File != "" {
		l.Origin = origin{File: row.Cause.File, Lines: true, Position: row.Cause.Line}
	}
	k.conceal(l, row.Cause, nil)
	return k.add(l)
}

func (k *Keeper) full(last *Letter) error {
	err := fault.New(fault.DLQFull, "more than %d dead letters would be waiting; the latest: %s [%s]", k.pipeline.DLQ.Max, last.Cause.Message, last.Cause.Code).At("dlq", "max")
	err.Stream = last.Stream
	return err
}
