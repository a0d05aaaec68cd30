package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// flowRequest is one read of the source.
type flowRequest struct {
	// ReadRequest's Reject and Needs, and its Sync's Checkpoint, Settle and Needs, are filled in by flow.
	connector.ReadRequest
	chain *chain
	// limit, unless it is 0, ends the read with errEnough when a row past so many comes.
	limit int64
	// deliver gets the events in the order of the sources' calls.
	deliver func(event) error
	// hubs holds those of the readers that a run shares. spooled keeps them from waiting for this lane's sink.
	hubs    map[*Reader]*hub
	spooled bool
}

// event is one thing that the source did. It has one of its fields.
type event struct {
	trail      *Trail
	unreadable *connector.Unreadable
	checkpoint *checkpoint
	// settled is closed once the last checkpoint is durable.
	settled chan struct{}
	// passed is closed when all that came before has been delivered.
	passed chan struct{}
	err    error
}

type checkpoint struct {
	positions connector.Positions
	caughtUp  bool
	at        time.Time
}

// flow reads the sources and transforms on every core.
func (l *Lane) flow(ctx context.Context, request flowRequest, meter *Meter) error {
	// A source that is waiting for more rows must learn that they are no longer wanted.
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	request.Skip = slices.Concat(l.left(), request.Skip)
	if err := l.LookUp(ctx, request.Skip...); err != nil {
		return err
	}
	in := &intake{ctx: reading, plan: l, meter: meter, flowRequest: request}
	in.pipe = ordered.New(ctx, func(e event) error {
		if e.passed != nil {
			close(e.passed)
		} else if e.err == nil {
			e.err = request.deliver(e)
		}
		if e.err != nil {
			stop(e.err)
		}
		return e.err
	})
	defer in.pipe.Abort()
	for _, n := range l.inlets(request.ReadRequest) {
		in.ports = append(in.ports, &port{intake: in, inlet: n})
	}
	err := in.readAll()
	// Whatever went wrong with an earlier batch comes first, and is often why the source stopped.
	switch earlier := in.pipe.Wait(); {
	case earlier != nil:
		return earlier
	case in.cut:
		return errEnough
	}
	return err
}

// intake takes what a lane's sources send, in one order.
type intake struct {
	flowRequest
	ctx   context.Context
	plan  *Lane
	meter *Meter
	ports []*port
	spool *spool

	// noting guards what the ports know of each other, and entrance the rest.
	noting, entrance sync.Mutex
	pipe             *ordered.Pipe[event]
	taken            int64
	cut              bool
}

func (in *intake) readAll() error {
	if !in.spooled {
		return in.readEach(in.ctx)
	}
	in.spool = newSpool()
	return in.spool.between(in.ctx, in.readEach)
}

// readEach reads in turn, unless a source may never end, or may wait for a commit that needs another's rows.
func (in *intake) readEach(ctx context.Context) error {
	reads, ctx := errgroup.WithContext(ctx)
	if in.Sync == nil || (!in.Sync.Follow && len(in.plan.Sources) < 2) {
		reads.SetLimit(1)
	}
	for _, port := range in.ports {
		reads.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return fault.Guard(func() error { return port.read(ctx) })
		})
	}
	return reads.Wait()
}

// admit calls pass, at once or when the spool comes to it. The batch may be nil.
func (in *intake) admit(batch *record.Batch, pass func(*record.Batch) error) error {
	if in.spool != nil {
		return in.spool.put(batch, pass)
	}
	in.entrance.Lock()
	defer in.entrance.Unlock()
	return pass(batch)
}

func (in *intake) send(bytes int, e event) error {
	return in.admit(nil, func(*record.Batch) error { return in.pipe.Submit(bytes, func() (event, error) { return e, nil }) })
}

func (in *intake) submit(feed *Feed, stream string, batch *record.Batch) error {
	// The operator's rules go by the name that the source gave the stream.
	masking, err := feed.Veil.Admit(in.ctx, batch, in.Preview)
	if err != nil {
		refusal := feed.Site.Place(fault.From(err, fault.SourceFailed))
		refusal.Stream = stream
		return in.pipe.Submit(0, func() (event, error) { return event{err: refusal}, nil })
	}
	if room := in.limit - in.taken; in.limit > 0 && int64(batch.Rows) > room {
		if room > 0 && batch.Changes != nil && batch.Changes[room].Op == record.MoveTo {
			room--
		}
		batch, in.cut = batch.Slice(0, int(room)), true
	}
	in.taken += int64(batch.Rows)
	in.chain.expect(stream, batch, 0)
	in.meter.read(stream, batch.Rows)
	in.meter.tellRead(feed, batch.Rows, batch.Size())
	if err := in.pipe.Submit(batch.Size(), func() (event, error) { return in.transform(feed, stream, masking, batch), nil }); err != nil {
		return err
	} else if in.cut {
		return errEnough
	} else if in.Preview && in.limit == 0 {
		return in.awaitDelivery()
	}
	return nil
}

// awaitDelivery keeps a source from reading ahead of a preview, where each further page may be paid for.
func (in *intake) awaitDelivery() error {
	passed := make(chan struct{})
	if err := in.pipe.Submit(0, func() (event, error) { return event{passed: passed}, nil }); err != nil {
		return err
	}
	select {
	case <-passed:
		return nil
	case <-in.ctx.Done():
		return context.Cause(in.ctx)
	}
}

func (in *intake) transform(feed *Feed, stream string, masking *trust.Masking, batch *record.Batch) (e event) {
	if refusal := in.plan.refuseBlurredKey(stream, batch); refusal != nil {
		return event{err: refusal}
	}
	masked := masking.Apply(batch)
	e.trail, e.err = in.chain.pass(renamed(masked, stream), 0, in.plan.Marks(feed, masked))
	return e
}

func renamed(batch *record.Batch, stream string) *record.Batch {
	if batch.Stream != stream {
		batch = new(*batch)
		batch.Stream = stream
	}
	return batch
}

// refuseBlurredKey keeps rows from overwriting each other because a mask has made their keys the same.
func (l *Lane) refuseBlurredKey(stream string, batch *record.Batch) *fault.Error {
	if !l.feed(stream).Veil.Masks() || l.resumer() == nil || l.Write() == connector.Append || l.Write() == connector.Overwrite {
		return nil
	}
	key := l.Key(stream)
	if len(key) == 0 {
		key = batch.Schema.Key
	}
	return l.refuseBlurred(stream, batch.Origin.Object, among(batch.Schema, key))
}

func (l *Lane) refuseBlurred(stream string, object *record.Object, key []string) *fault.Error {
	for _, column := range key {
		if l.feed(stream).Veil.Blurs(object, column) {
			return ofStream(l.SinkSite.Place(fault.New(fault.SinkKey, "rows cannot be matched by %s: its mask gives different values the same text", fault.Quote(column)).At("key").
				Suggest("Set key to other columns, or ask the operator to mask it with hash.")), stream)
		}
	}
	return nil
}

// ofStream blames the stream, unless the error names one already.
func ofStream(err *fault.Error, stream string) *fault.Error {
	if err.Stream == "" {
		err.Stream = stream
	}
	return err
}
