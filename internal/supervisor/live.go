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
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// liveRun is a run that this process is carrying out.
type liveRun struct {
	meter  engine.Meter
	cancel context.CancelCauseFunc
	// logger, if set, hears what the run's own log does.
	logger *slog.Logger
	// ended is closed once final is set.
	ended chan struct{}
	final *store.Run

	mu     sync.Mutex
	record store.Run
	// pipeline is nil until it has been loaded.
	pipeline *spec.Pipeline
	// logged counts the meter's warnings that are in the log.
	logged int
	// samples holds recent readings, oldest first, from which rates come.
	samples []sample
}

type sample struct {
	at      time.Time
	streams []engine.StreamCounts
}

// newLiveRun goes on from the counts that an earlier owner recorded as committed.
func newLiveRun(ctx context.Context, record *store.Run) (context.Context, *liveRun) {
	run := &liveRun{record: *record, ended: make(chan struct{})}
	for _, stream := range record.Streams {
		if settled := stream.Written + stream.DeadLettered; settled > 0 {
			stream.Read = settled + stream.Filtered
			run.meter.Credit(stream.Name, stream.Counts)
		}
	}
	ctx, run.cancel = context.WithCancelCause(ctx)
	return ctx, run
}

// move keeps a second run of a pipeline with state from starting on this store. Elsewhere, the sink's epoch settles it.
func (r *liveRun) move(ctx context.Context, records *store.Store, pipeline *spec.Pipeline, replay *deadletter.Selection, request engine.RunRequest) error {
	r.mu.Lock()
	r.pipeline = pipeline
	deployed := r.record.Revision > 0
	r.mu.Unlock()
	keeper := func() *deadletter.Keeper { return deadletter.New(pipeline, records, &r.meter, replay) }
	letters, err := lettersFor(ctx, keeper(), records.Letters(pipeline.Name))
	if err != nil {
		return err
	}
	if pipeline.Plan.Read().Resumes() || letters != nil || deployed {
		release, err := records.Claim(ctx, pipeline.Name)
		if replay != nil && isActive(err) {
			release, err = delegate(ctx, keeper(), records, pipeline.Name)
		}
		if release == nil {
			return err
		}
		defer release()
	}
	if letters == nil {
		// The run that had the claim may have left some.
		if letters, err = lettersFor(ctx, keeper(), records.Letters(pipeline.Name)); err != nil {
			return err
		}
	}
	request.Notes, request.Letters, request.ReplayOnly = records.Notes(pipeline.Name), letters, replay != nil
	request.Log = func(err *fault.Error) {
		shown := pipeline.Explain(err)
		r.note(shown.Code, shown.Message)
	}
	return pipeline.Plan.Run(ctx, request, &r.meter)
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
	reading, plan := r.meter.Reading(), &r.pipeline.Plan
	var findings fault.List
	for i, warning := range reading.Warnings {
		if findings = append(findings, r.pipeline.Explain(warning)); i >= r.logged && warning.Code != fault.RunRetried {
			r.record.Note(warning.Code, findings[i].Message)
		}
	}
	r.logged = len(findings)
	run := r.record
	if run.Streams, run.Findings, run.Share, run.Health = nil, findings, reading.Share, reading.Health; run.Trouble != nil {
		run.Trouble = r.pipeline.Explain(run.Trouble)
	}
	before := r.sampleBefore(reading.Streams)
	for i, stream := range reading.Streams {
		shown := store.Stream{Name: r.pipeline.Secrets.Redact(stream.Name), State: store.Running, Counts: stream.Counts, Write: plan.Write(), Guarantee: plan.Guarantee()}
		if stream.Error != nil {
			shown.State, shown.Error = store.Failed, r.pipeline.Explain(stream.Error)
		} else if stream.Done {
			shown.State = store.Completed
		}
		if i < len(before.streams) {
			stream.Read -= before.streams[i].Read
		}
		if elapsed := time.Since(before.at); elapsed >= heartbeat/2 {
			shown.Rate = math.Round(float64(max(stream.Read, 0))/elapsed.Seconds()*10) / 10
		}
		run.Streams = append(run.Streams, shown)
	}
	return &run
}

// sampleBefore keeps a reading a second, and returns that of about ten seconds ago.
func (r *liveRun) sampleBefore(streams []engine.StreamCounts) sample {
	const kept = 10
	if len(r.samples) == 0 || time.Since(r.samples[len(r.samples)-1].at) >= time.Second {
		r.samples = append(slices.Clip(r.samples[max(len(r.samples)-kept, 0):]), sample{time.Now(), streams})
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
	final.End(failure)
	return final
}
