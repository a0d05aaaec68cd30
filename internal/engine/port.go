package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// port is an inlet at work: the Output of its source, which it gives the lane's names.
type port struct {
	*intake
	*inlet
	// listening ends when its rows are no longer wanted.
	listening context.Context
	// unfit is the last refusal of Needs, which is not the source's own.
	unfit error
	// caughtUpAt is when the source said that it had no more, or zero if it has had more since.
	caughtUpAt time.Time
	share      float64
}

func (o *port) read(ctx context.Context) error {
	o.listening = ctx
	request, err := o.request(ctx)
	if err != nil {
		return err
	}
	if shared := o.hubs[o.Reader]; shared != nil {
		err = shared.read(ctx, &tap{lane: o.plan, ReadRequest: request, out: o, ease: o.ease})
	} else {
		err = o.Source.Read(ctx, request, o)
	}
	_, bystander := errors.AsType[interrupted](err)
	switch {
	case err == nil:
		o.note(func() { o.share, o.caughtUpAt = 1, cmp.Or(o.caughtUpAt, time.Now()) })
		return nil
	case errors.Is(err, o.unfit):
		return o.unfit
	case errors.Is(err, ErrDrained):
		return ErrDrained
	case bystander:
		return interrupted{o.explain(err)}
	}
	return o.explain(err)
}

func (o *port) request(ctx context.Context) (connector.ReadRequest, error) {
	request, err := o.translate(ctx, o.ReadRequest)
	if o.chain.tolerant {
		request.Reject = o.reject
	}
	if o.Veil.Masks() {
		request.Survey = o.Veil.Survey
	}
	if lent := request.Sync; lent != nil {
		request.Sync = new(*lent)
		request.Sync.Notes, request.Sync.Durable = o.Notes(lent.Notes), func() connector.Positions { return o.inward(lent.Durable()) }
		request.Sync.Checkpoint, request.Sync.Settle, request.Sync.Needs = o.checkpoint, o.settle, o.needs
	} else if request.Preview && request.From != nil {
		request.Needs = o.needs
	}
	return request, err
}

func (o *port) note(change func()) {
	o.noting.Lock()
	defer o.noting.Unlock()
	change()
}

// streamOf fails for a stream that was not asked for, rather than lose its rows.
func (o *port) streamOf(own string) (*Feed, string, error) {
	feed := o.feedOf(own)
	if feed == nil {
		return nil, "", fault.New(fault.FieldInvalid, "the source has sent %s, which is none of the streams' tables", fault.Quote(own)).Suggest("Give each stream one table, by its exact name.")
	}
	return feed, feed.stream(own), nil
}

func (o *port) Emit(batch *record.Batch) error {
	feed, stream, err := o.streamOf(batch.Stream)
	if err != nil {
		return err
	}
	// Outside a change log, a truncate is only for a sink that mirrors its source.
	if len(batch.Changes) > 0 && batch.Changes[0].Op == record.Truncate && feed.Read() != connector.CDC && o.plan.Write() != connector.Upsert {
		o.Warn(ofStream(fault.New(fault.SourceStale, "the source has replaced all of %s, and a sink that appends keeps the earlier rows too", stream), batch.Stream).
			Suggest("Set write to upsert, or read it in full and overwrite."))
		return nil
	}
	if batch, err = o.plan.withTombstones(batch); err != nil {
		return err
	}
	return o.admit(batch, func(batch *record.Batch) error { return o.submit(feed, stream, batch) })
}

func (o *port) needs(object *record.Object, schema *record.Schema) (needs connector.Needs, _ error) {
	_, stream, err := o.streamOf(object.Name)
	if err != nil {
		return needs, err
	}
	needs, o.unfit = o.chain.needs(stream, object, schema)
	return needs, o.unfit
}

func (o *port) reject(row connector.Unreadable) error {
	feed, stream, err := o.streamOf(row.Stream)
	if err != nil {
		return err
	}
	row.Stream, row.Cause = stream, feed.Error(row.Cause)
	if row.Cause.Stream = stream; feed.Veil.Masks() {
		row.Text, row.Context, row.Key = nil, nil, nil // nobody knows which part of it is masked
	}
	o.meter.read(stream, 1)
	o.meter.tellRead(feed, 1, len(row.Text))
	return o.send(len(row.Text), event{unreadable: &row})
}

// checkpoint says that the lane has caught up only when all its sources have, and as of the earliest.
func (o *port) checkpoint(positions connector.Positions, caughtUp bool) error {
	reached := &checkpoint{positions: o.outward(positions), at: time.Now()}
	for stream := range reached.positions {
		if o.hubs != nil {
			o.meter.read(stream, 0) // a lane that is ahead of the others may get no batch
		}
	}
	o.note(func() {
		if o.caughtUpAt = (time.Time{}); caughtUp {
			o.caughtUpAt = reached.at
		}
		reached.at = slices.MinFunc(o.ports, func(a, b *port) int { return a.caughtUpAt.Compare(b.caughtUpAt) }).caughtUpAt
	})
	reached.caughtUp = !reached.at.IsZero()
	return o.send(0, event{checkpoint: reached})
}

func (o *port) settle() error {
	settled := make(chan struct{})
	if err := o.send(0, event{settled: settled}); err != nil {
		return err
	}
	select {
	case <-settled:
		return nil
	case <-o.listening.Done():
		return context.Cause(o.listening)
	}
}

// ease lets a lane that is far behind set the pace.
func (o *port) ease() error {
	if o.spool == nil {
		return nil
	}
	return o.spool.ease(o.listening)
}

func (o *port) Progress(share float64) {
	sum := 0.0
	o.note(func() {
		o.share = share
		for _, port := range o.ports {
			sum += port.share
		}
	})
	o.meter.progress(sum / float64(len(o.ports)))
}

func (o *port) Warn(warning *fault.Error) { o.meter.Warn(o.explain(warning)) }
