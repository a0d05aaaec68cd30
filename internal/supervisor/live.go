package supervisor

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/metrics"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// liveRun is a run that this process is carrying out.
type liveRun struct {
	cancel context.CancelCauseFunc
	// logger, if set, hears what the run's own log does.
	logger *slog.Logger
	// series is nil unless a server carries it out.
	series *metrics.Pipeline
	// ended is closed once final is set.
	ended chan struct{}
	final *store.Run

	mu     sync.Mutex
	record store.Run
	// pipeline and panel are nil until it has been loaded.
	pipeline *spec.Pipeline
	panel    *engine.Panel
	// logged holds the messages of the warnings that are in the log.
	logged map[string]bool
	// samples holds recent readings, oldest first, from which rates come.
	samples []sample
}

type sample struct {
	at   time.Time
	read map[streamInLane]int64
}

type streamInLane struct {
	lane *engine.Lane
	name string
}

func newLiveRun(ctx context.Context, record *store.Run) (context.Context, *liveRun) {
	run := &liveRun{record: *record, ended: make(chan struct{}), logged: map[string]bool{}}
	ctx, run.cancel = context.WithCancelCause(ctx)
	return ctx, run
}

// mount goes on from the counts that an earlier owner recorded as committed.
func (r *liveRun) mount(pipeline *spec.Pipeline, done map[*engine.Lane]bool) (deployed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pipeline, r.panel = pipeline, engine.NewPanel(&pipeline.Graph)
	if r.series != nil {
		r.panel.Report(r.series)
	}
	pipeline.Graph.Purses.Restore(r.record.Spent)
	for _, lane := range pipeline.Graph.Lanes {
		for _, stream := range r.record.Streams {
			_, own := lane.FeedOf(stream.Name)
			if settled := stream.Written + stream.DeadLettered; own && stream.Sink == lane.SinkID && (settled > 0 || done[lane]) {
				stream.Read = settled + stream.Filtered
				r.panel.Of(lane).Credit(stream.Name, stream.Counts)
			}
		}
		if done[lane] {
			r.panel.Of(lane).Finish()
		}
	}
	return r.record.Revision > 0
}

// execute runs the graph. It keeps a second run of a pipeline with state from starting on this store. Elsewhere, the sink's epoch settles it.
func (r *liveRun) execute(ctx context.Context, records *store.Store, pipeline *spec.Pipeline, replay *deadletter.Selection, request engine.GraphRequest) error {
	deployed := r.mount(pipeline, request.Done)
	office := deadletter.New(pipeline, records, r.panel, replay)
	hasLetters, err := office.Needed(ctx)
	if err != nil {
		return err
	}
	if request.ReplayOnly = replay != nil; request.Prepare == nil {
		request.Prepare = func(*engine.Lane, *engine.RunRequest) {}
	}
	if pipeline.Graph.Resumes() || hasLetters || deployed {
		release, err := records.Claim(ctx, pipeline.Name)
		if replay != nil && isActive(err) {
			release, err = delegate(ctx, office, records, pipeline.Name)
		}
		if release == nil {
			return err
		}
		defer release()
		if err := arrangeLetters(ctx, office, &request); err != nil {
			return err
		}
	}
	request.Notes, request.Log = records.Notes(pipeline.Name), func(err *fault.Error) {
		shown := pipeline.Explain(err)
		r.note(shown.Code, shown.Message)
	}
	return pipeline.Graph.Run(ctx, request, r.panel)
}

// note takes no code for what is no problem.
func (r *liveRun) note(code fault.Code, message string) {
	r.mu.Lock()
	r.record.Note(code, message)
	r.mu.Unlock()
	if r.logger != nil && code != "" {
		r.logger.Warn(message, "code", code)
	} else if r.logger != nil {
		r.logger.Info(message)
	}
}

func (r *liveRun) snapshot() *store.Run {
	select {
	case <-r.ended:
		return r.final
	default:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.record.UpdatedAt = now(); r.pipeline == nil {
		return new(r.record)
	}
	reading := r.panel.Reading()
	var findings fault.List
	for i, warning := range reading.Warnings {
		if findings = append(findings, r.pipeline.Explain(warning)); !r.logged[warning.Message] && warning.Code != fault.RunRetried {
			r.record.Note(warning.Code, findings[i].Message)
		}
		r.logged[warning.Message] = true
	}
	run := r.record
	run.Spent = r.pipeline.Graph.Purses.Spent()
	if run.Streams, run.Findings, run.Share, run.Health = nil, findings, reading.Share, reading.Health; run.Trouble != nil {
		run.Trouble = r.pipeline.Explain(run.Trouble)
	}
	if r.series != nil && !run.CurrentAt.IsZero() {
		r.series.Behind(time.Since(run.CurrentAt))
	}
	before := r.sampleBefore(reading.Streams)
	for _, stream := range reading.Streams {
		shown := r.shown(stream)
		stream.Read -= before.read[streamInLane{stream.Lane, stream.Name}]
		if elapsed := time.Since(before.at); elapsed >= heartbeat/2 {
			shown.Rate = math.Round(float64(max(stream.Read, 0))/elapsed.Seconds()*10) / 10
		}
		run.Streams = append(run.Streams, shown)
	}
	return &run
}

func (r *liveRun) shown(stream engine.StreamCounts) store.Stream {
	lane := stream.Lane
	feed, _ := lane.FeedOf(stream.Name)
	shown := store.Stream{Name: r.pipeline.Secrets.Redact(stream.Name), Source: feed.ID, Sink: lane.SinkID, State: store.Running, Counts: stream.Counts, Write: lane.Write(), Guarantee: lane.Guarantee()}
	switch {
	case stream.Error != nil:
		if shown.State, shown.Error = store.Failed, r.pipeline.Explain(stream.Error); stream.Error.Code == fault.RunSkipped {
			shown.State = store.Skipped
		}
	case stream.Done:
		shown.State = store.Completed
	case stream.Waiting:
		shown.State = store.Queued
	default:
		shown.CurrentAt = stream.CurrentAt
	}
	return shown
}

// sampleBefore keeps a reading a second, and returns that of about ten seconds ago.
func (r *liveRun) sampleBefore(streams []engine.StreamCounts) sample {
	const kept = 10
	if len(r.samples) == 0 || time.Since(r.samples[len(r.samples)-1].at) >= time.Second {
		now := sample{time.Now(), map[streamInLane]int64{}}
		for _, stream := range streams {
			now.read[streamInLane{stream.Lane, stream.Name}] = stream.Read
		}
		r.samples = append(slices.Clip(r.samples[max(len(r.samples)-kept, 0):]), now)
	}
	return r.samples[0]
}

// conclude returns the record of a run that has ended for this cause, or for none.
func (r *liveRun) conclude(cause error) *store.Run {
	final := r.snapshot()
	var failure *fault.Error
	if cause != nil && r.pipeline != nil {
		failure = r.pipeline.Explain(cause)
	} else if cause != nil {
		failure = fault.From(cause, fault.Internal)
	}
	if final.End(failure); r.series != nil {
		r.series.Ended(string(final.State))
	}
	return final
}
