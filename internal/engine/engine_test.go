package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// script is a stand-in source that sends its batches and then does what end does.
type script struct {
	batches []*record.Batch
	end     func(context.Context) error
}

func (script) Streams() []string { return nil }

func (s script) Read(ctx context.Context, _ connector.ReadRequest, out connector.Output) error {
	for _, batch := range s.batches {
		if err := out.Emit(batch); err != nil {
			return err
		}
	}
	if s.end == nil {
		return nil
	}
	return s.end(ctx)
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return io.ErrUnexpectedEOF
}

// witness is a stand-in sink that notes its calls, and fails the one it is told to.
type witness struct {
	failing string
	calls   []string
	rows    []string
}

func (w *witness) note(call string) error {
	if w.calls = slices.Compact(append(w.calls, call)); call == w.failing {
		return io.ErrShortWrite
	}
	return nil
}

func (*witness) Mode(connector.ReadMode) connector.WriteMode { return connector.Append }
func (w *witness) Commit(context.Context) error              { return w.note("commit") }
func (w *witness) Close() error                              { return w.note("close") }

func (w *witness) Open(context.Context, connector.OpenRequest) (connector.Writer, error) {
	return w, w.note("open")
}

func (w *witness) Write(_ context.Context, batch *record.Batch, _ connector.Reject) error {
	w.rows = append(w.rows, connectortest.Lines(batch)...)
	return w.note("write")
}

func step(t *testing.T, name, settings string) Step {
	definition, _ := connector.Find(transform.All(), name)
	return Step{Transform: connectortest.Build(t, definition, nil, settings), Type: name, Naming: name, Path: "/transforms/0"}
}

func numbered(t *testing.T, count int) (batches []*record.Batch) {
	for id := range count {
		batches = append(batches, connectortest.Batch(t, "id:int tags:json", []any{id, `[1,2]`}))
	}
	return batches
}

func TestRowsKeepTheirOrderAndAreAllCounted(t *testing.T) {
	sink, meter := &witness{}, &Meter{}
	plan := Lane{Feeds: feedOf(script{batches: numbered(t, 300)},
		step(t, "filter", `{"where":"id % 3 == 0"}`), step(t, "explode", `{"column":"tags"}`), step(t, "select", `{"columns":["id"]}`)), Sink: sink}
	plan.Feeds[0].Steps[1].Workers = 1
	if err := plan.Run(t.Context(), RunRequest{}, meter); err != nil {
		t.Fatal(err)
	}
	var want []string
	for id := 0; id < 300; id += 3 {
		want = append(want, connectortest.Lines(connectortest.Batch(t, "id:int", []any{id}, []any{id}))...)
	}
	if got := meter.Reading().Streams[0].Counts; !slices.Equal(sink.rows, want) || got != (Counts{Read: 300, Written: 200, Filtered: 200}) {
		t.Errorf("got %+v and %v", got, sink.rows)
	}
}

func TestNothingIsCommittedAfterAnyFailure(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(context.Context) error
		steps   []Step
		failing string
		code    fault.Code
		path    string
	}{
		"the source fails":          {end: func(context.Context) error { return io.ErrUnexpectedEOF }, code: fault.SourceFailed, path: "/source"},
		"the source panics":         {end: func(context.Context) error { panic("boom") }, code: fault.Internal},
		"the sink fails while idle": {end: hang, failing: "write", code: fault.SinkFailed, path: "/sink"},
		"a row fails a transform":   {end: hang, steps: []Step{step(t, "filter", `{"where":"1 / (id - 2) > 0"}`)}, code: fault.TransformFailed, path: "/transforms/0"},
		"a column never comes":      {steps: []Step{step(t, "flatten", `{}`), step(t, "drop", `{"columns":["emial"]}`)}, code: fault.ColumnUnknown, path: "/transforms/0/columns/0"},
	} {
		t.Run(name, func(t *testing.T) {
			sink, meter := &witness{failing: c.failing}, &Meter{}
			plan := Lane{Feeds: feedOf(script{numbered(t, 3), c.end}, c.steps...), Sink: sink, SinkSite: Site{Path: "/sink"}}
			err := connectortest.WantCode(t, plan.Run(t.Context(), RunRequest{}, meter), c.code)
			if slices.Contains(sink.calls, "commit") || !slices.Contains(sink.calls, "close") || meter.Reading().Streams[0].Written != 0 || err.ConfigPath != c.path {
				t.Errorf("calls %v, error at %q", sink.calls, err.ConfigPath)
			}
		})
	}
}

func TestACancelledRunIsNotCommittedEvenIfItsSourceEndsCleanly(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	sink := &witness{}
	plan := Lane{Sink: sink, Feeds: feedOf(script{numbered(t, 3), func(context.Context) error {
		cancel()
		return nil
	}})}
	if connectortest.WantCode(t, plan.Run(ctx, RunRequest{}, &Meter{}), fault.Cancelled); slices.Contains(sink.calls, "commit") {
		t.Errorf("calls %v", sink.calls)
	}
}

func TestPreviewStopsAtItsLimitOrItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := Lane{Feeds: feedOf(script{numbered(t, 3), hang})}
		for limit, want := range map[int]int{2: 2, 10: 3} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			sample, err := plan.Preview(ctx, "", limit, &Meter{})
			if cancel(); err != nil || len(connectortest.Lines(sample.Batches...)) != want || sample.TimedOut != (limit > want) {
				t.Errorf("limit %d: got %+v, %v", limit, sample, err)
			}
		}
		_, err := plan.Preview(t.Context(), "other", 1, &Meter{})
		if coded, _ := errors.AsType[*fault.Error](err); coded == nil || coded.Code != fault.NotFound {
			t.Errorf("got %v", err)
		}
	})
}

func feedOf(source connector.Source, steps ...Step) []*Feed {
	return []*Feed{{Reader: &Reader{Source: source, Site: Site{Path: "/source"}}, Steps: steps}}
}
