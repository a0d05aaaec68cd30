package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// counting is a stand-in source whose streams count up to rows, with a checkpoint after each row.
type counting struct {
	t       *testing.T
	mode    connector.ReadMode
	streams []string
	rows    int
	// before may fail the read ahead of a row.
	before func(stream string, row int, sync *connector.Sync) error
}

func (c *counting) Streams() []string            { return c.streams }
func (c *counting) ReadMode() connector.ReadMode { return c.mode }

func (c *counting) Read(_ context.Context, request connector.ReadRequest, out connector.Output) error {
	for _, stream := range c.streams {
		row, _ := strconv.Atoi(string(request.From[stream]))
		for ; row < c.rows && !slices.Contains(request.Skip, stream); row++ {
			if c.before != nil {
				if err := c.before(stream, row, request.Sync); err != nil {
					return err
				}
			}
			batch := connectortest.Batch(c.t, "id:int", []any{row})
			batch.Stream = stream
			err := out.Emit(batch)
			if err == nil && request.Sync != nil {
				err = request.Sync.Checkpoint(connector.Positions{stream: connector.Position(strconv.Itoa(row + 1))}, false)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// ledger is a stand-in sink that resumes, and whose calls fail where fail says so.
type ledger struct {
	mu        sync.Mutex
	rows      map[string][]int64
	positions connector.Positions
	shared    bool
	opened    int
	fail      func(call string) error
}

func newLedger(fail func(call string) error) *ledger {
	return &ledger{rows: map[string][]int64{}, positions: connector.Positions{}, fail: fail}
}

func (*ledger) Mode(connector.ReadMode) connector.WriteMode { return connector.Append }
func (*ledger) Resumes() bool                               { return true }
func (*ledger) Key() []string                               { return nil }

func (l *ledger) Target(stream record.Object) string {
	return map[bool]string{false: stream.Name}[l.shared]
}

func (l *ledger) Open(_ context.Context, request connector.OpenRequest) (connector.Writer, error) {
	l.opened++
	return &entry{l, request, map[string][]int64{}}, l.fail("open")
}

type entry struct {
	*ledger
	request connector.OpenRequest
	staged  map[string][]int64
}

func (e *entry) Held() connector.Positions        { return maps.Clone(e.positions) }
func (*entry) Close() error                       { return nil }
func (e *entry) Commit(ctx context.Context) error { return e.CommitAt(ctx, nil) }

func (e *entry) Write(_ context.Context, batch *record.Batch, _ connector.Reject) error {
	e.staged[batch.Stream] = append(e.staged[batch.Stream], batch.Columns[0].Ints...)
	return e.fail("write " + batch.Stream)
}

func (e *entry) CommitAt(_ context.Context, positions connector.Positions) error {
	if err := e.fail("commit"); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for stream, rows := range e.staged {
		if e.request.Resyncs(stream) {
			e.rows[stream], e.request.Resync = nil, slices.DeleteFunc(slices.Clone(e.request.Resync), func(name string) bool { return name == stream })
		}
		e.rows[stream] = append(e.rows[stream], rows...)
	}
	maps.Copy(e.positions, positions)
	clear(e.staged)
	return e.fail("reply")
}

func never(string) error { return nil }

func (l *ledger) want(t *testing.T, want string) {
	t.Helper()
	if got := fmt.Sprint(l.rows); got != want {
		t.Errorf("the sink has %s, want %s", got, want)
	}
}

func TestEachRowArrivesOnceWhateverFailsAndNothingIsAcknowledgedEarly(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			sinkDice, sourceDice := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			sink := newLedger(func(string) error {
				return map[bool]error{true: fault.New(fault.SinkUnreachable, "gone")}[sinkDice.IntN(9) == 0]
			})
			source := &counting{t: t, mode: connector.CDC, streams: []string{"a", "b"}, rows: 6, before: func(stream string, _ int, sync *connector.Sync) error {
				time.Sleep(time.Duration(sourceDice.IntN(400)) * time.Millisecond)
				durable := sync.Durable()[stream]
				sink.mu.Lock()
				defer sink.mu.Unlock()
				if durable > sink.positions[stream] {
					t.Errorf("%s is said to be durable at %s, but the sink is at %s", stream, durable, sink.positions[stream])
				}
				return map[bool]error{true: fault.New(fault.SourceUnreachable, "gone")}[sourceDice.IntN(9) == 0]
			}}
			plan, meter := Lane{Feeds: feedOf(source), Sink: sink, Retry: Retry{new(100)}}, &Meter{}
			if err := plan.Run(t.Context(), RunRequest{Notes: connectortest.Notes{}}, meter); err != nil {
				t.Fatal(err)
			}
			sink.want(t, "map[a:[0 1 2 3 4 5] b:[0 1 2 3 4 5]]")
			for _, stream := range meter.Reading().Streams {
				if stream.Counts != (Counts{Read: 6, Written: 6}) {
					t.Errorf("seed %d: got %+v", seed, stream)
				}
			}
		})
	}
}

func TestOnlyPassingFailuresAreRetriedAndNotForEver(t *testing.T) {
	for code, opens := range map[fault.Code]int{fault.SinkUnreachable: 3, fault.SinkDenied: 1, fault.SinkFenced: 1} {
		synctest.Test(t, func(t *testing.T) {
			sink := newLedger(func(string) error { return fault.New(code, "no") })
			plan := Lane{Feeds: feedOf(&counting{t: t, mode: connector.Incremental, streams: []string{"a"}}), Sink: sink}
			if connectortest.WantCode(t, plan.Run(t.Context(), RunRequest{Notes: connectortest.Notes{}}, &Meter{}), code); sink.opened != opens {
				t.Errorf("%s: opened %d times", code, sink.opened)
			}
		})
	}
}

func TestAFollowerOutlastsAnyOutageButStopsWhenCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Hour, cancel)
		began, sink := time.Now(), newLedger(func(string) error { return fault.New(fault.SinkUnreachable, "gone") })
		plan := Lane{Feeds: feedOf(&counting{t: t, mode: connector.CDC}), Sink: sink}
		if connectortest.WantCode(t, plan.Run(ctx, RunRequest{Follow: true, Notes: connectortest.Notes{}}, &Meter{}), fault.Cancelled); time.Since(began) != time.Hour || sink.opened < 200 {
			t.Errorf("opened %d times in %s", sink.opened, time.Since(began))
		}
	})
}

func TestAStreamFailsAloneUnlessItSharesOneReadsTarget(t *testing.T) {
	for _, c := range []struct {
		mode   connector.ReadMode
		shared bool
		want   string
	}{
		{connector.Full, false, "map[a:[0 1] c:[0 1]]"}, {connector.Full, true, "map[]"}, {connector.Incremental, true, "map[a:[0 1] c:[0 1]]"},
	} {
		sink := newLedger(func(call string) error {
			return map[bool]error{true: fault.New(fault.SinkDrift, "no such column")}[call == "write b"]
		})
		sink.shared = c.shared
		plan, meter := Lane{Feeds: feedOf(&counting{t: t, mode: c.mode, streams: []string{"a", "b", "c"}, rows: 2}), Sink: sink}, &Meter{}
		failure := connectortest.WantCode(t, plan.Run(t.Context(), RunRequest{Notes: connectortest.Notes{}}, meter), fault.SinkDrift)
		sink.want(t, c.want)
		for _, stream := range meter.Reading().Streams {
			if done := len(sink.rows[stream.Name]) > 0; failure.Stream != "b" || stream.Done != done || (stream.Error == nil) != done || stream.Written != int64(len(sink.rows[stream.Name])) {
				t.Errorf("%+v: got %+v", c, stream)
			}
		}
	}
}

func TestRowsThatCannotBeTakenBackAreNotSentTwiceByAFullRead(t *testing.T) {
	sink := &witness{}
	plan := Lane{Sink: sink, Feeds: feedOf(script{numbered(t, 2), func(context.Context) error { return fault.New(fault.SourceUnreachable, "gone") }})}
	if connectortest.WantCode(t, plan.Run(t.Context(), RunRequest{Notes: connectortest.Notes{}}, &Meter{}), fault.SourceUnreachable); len(sink.rows) != 2 {
		t.Errorf("got %v", sink.rows)
	}
}

func TestASinkThatCannotResumeHasItsPositionsKeptForIt(t *testing.T) {
	sink, source, request := &witness{}, &counting{t: t, mode: connector.Incremental, streams: []string{"a"}}, RunRequest{Notes: connectortest.Notes{}}
	plan := Lane{Feeds: feedOf(source), Sink: sink}
	for _, source.rows = range []int{2, 3} {
		if err := plan.Run(t.Context(), request, &Meter{}); err != nil || len(sink.rows) != source.rows || plan.Guarantee() != AtLeastOnce {
			t.Errorf("got %v, %v", sink.rows, err)
		}
	}
}

func TestAResyncStartsOnlyItsStreamsAgain(t *testing.T) {
	sink, source := newLedger(never), &counting{t: t, mode: connector.Incremental, streams: []string{"a", "b"}, rows: 3}
	plan := Lane{Feeds: feedOf(source), Sink: sink}
	resync := func(streams ...string) error {
		return plan.Run(t.Context(), RunRequest{Resync: streams, Notes: connectortest.Notes{}}, &Meter{})
	}
	err := resync()
	source.rows = 1
	if err = errors.Join(err, resync("b")); err != nil {
		t.Fatal(err)
	}
	sink.want(t, "map[a:[0 1 2] b:[0]]")
	connectortest.WantCode(t, resync("c"), fault.NotFound)
	sink.shared = true
	connectortest.WantCode(t, resync("a"), fault.InvalidArgument)
	// Had a been committed alone, the target would have lost b's rows and kept its position.
	source.before = func(stream string, _ int, _ *connector.Sync) error {
		return map[bool]error{true: ofStream(fault.New(fault.SourceDenied, "no"), "b")}[stream == "b"]
	}
	connectortest.WantCode(t, resync(connector.EveryStream), fault.SourceDenied)
	sink.want(t, "map[a:[0 1 2] b:[0]]")
}
