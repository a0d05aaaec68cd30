// Package supervisor starts runs, keeps their records current, and lets any process watch or cancel them.
package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// heartbeat is how often a run's record is brought up to date, and so how soon a cancel from another process is seen.
const heartbeat = time.Second

// Supervisor owns the runs of this process.
type Supervisor struct {
	store *store.Store

	mu      sync.Mutex
	live    map[string]*liveRun
	running sync.WaitGroup
}

// New returns a supervisor whose runs are recorded in the store.
func New(records *store.Store) *Supervisor {
	return &Supervisor{store: records, live: map[string]*liveRun{}}
}

type liveRun struct {
	started  store.Run
	pipeline *spec.Pipeline
	request  Request
	meter    engine.Meter
	cancel   context.CancelCauseFunc
	// ended is closed once final is set.
	ended chan struct{}
	final *store.Run
}

var errCancelled = errors.New("the run was cancelled, and what it had not committed was discarded")

// Request says how to run, and identifies the call, so that repeating it does not start a second run.
type Request struct {
	IdempotencyKey, Hash string
	// Follow and Resync are as in an engine.RunRequest.
	Follow bool
	Resync []string
	// Replay, if set, makes it a run that reads nothing and delivers these dead letters.
	Replay *deadletter.Selection
}

// Start records a run and begins it. The run outlives ctx.
func (s *Supervisor) Start(ctx context.Context, pipeline *spec.Pipeline, request Request) (id string, err error) {
	host, _ := os.Hostname() // without one, only the heartbeat shows that a run has died
	now := time.Now().UTC().Truncate(time.Microsecond)
	run := &liveRun{pipeline: pipeline, request: request, ended: make(chan struct{}), started: store.Run{
		ID: "run_" + strings.ToLower(rand.Text()[:16]), Pipeline: pipeline.Name, State: store.Running,
		IdempotencyKey: request.IdempotencyKey, RequestHash: request.Hash, OwnerHost: host, OwnerPID: os.Getpid(), StartedAt: now, UpdatedAt: now,
	}}
	switch earlier, err := s.store.AddRun(ctx, &run.started); {
	case err != nil:
		return "", err
	case earlier != nil && earlier.RequestHash != request.Hash:
		return "", fault.New(fault.InvalidArgument, "the idempotency_key was used for %s, which had another config or params", earlier.ID).
			Suggest("Use a new key for each different run.")
	case earlier != nil:
		return earlier.ID, nil
	}
	ctx, run.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live[run.started.ID] = run
	s.running.Go(func() { s.carryOut(ctx, run) })
	return run.started.ID, nil
}

func (s *Supervisor) carryOut(ctx context.Context, run *liveRun) {
	defer run.cancel(nil)
	outcome := make(chan error)
	go func() { outcome <- s.move(ctx, run) }()
	ticks := time.NewTicker(heartbeat)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			if cancelled, err := s.store.UpdateRun(ctx, run.snapshot()); err != nil {
				slog.Warn("cannot record a run's progress", "run", run.started.ID, "error", err)
			} else if cancelled {
				run.cancel(errCancelled)
			}
		case err := <-outcome:
			s.end(ctx, run, err)
			return
		}
	}
}

// move keeps a second run of a pipeline with positions or dead letters from starting here. Elsewhere, the sink's epoch settles it.
func (s *Supervisor) move(ctx context.Context, run *liveRun) error {
	pipeline := run.pipeline
	letters, err := s.lettersFor(ctx, run)
	if err != nil {
		return err
	}
	if pipeline.Plan.Read().Resumes() || letters != nil {
		release, err := s.claim(ctx, run)
		if release == nil {
			return err
		}
		defer release()
	}
	if letters == nil {
		// The run that had the claim may have left some.
		if letters, err = s.lettersFor(ctx, run); err != nil {
			return err
		}
	}
	request := engine.RunRequest{Notes: s.store.Notes(pipeline.Name), Follow: run.request.Follow, Resync: run.request.Resync, Log: func(err *fault.Error) {
		shown := pipeline.Explain(err)
		slog.Warn(shown.Message, "run", run.started.ID, "code", shown.Code)
	}}
	request.Letters, request.ReplayOnly = letters, run.request.Replay != nil
	return pipeline.Plan.Run(ctx, request, &run.meter)
}

func (s *Supervisor) end(ctx context.Context, run *liveRun, cause error) {
	final := run.snapshot()
	if final.State = store.Completed; cause != nil {
		if final.State, final.Error = store.Failed, run.pipeline.Explain(cause); final.Error.Code == fault.Cancelled {
			final.State = store.Cancelled
		}
	}
	final.EndStreams()
	_, err := s.store.UpdateRun(context.WithoutCancel(ctx), final)
	if err != nil {
		// The outcome stands, and stays in memory for as long as this process can tell it.
		warning := fault.From(err, fault.StoreFailed)
		warning.Severity = fault.SeverityWarning
		final.Findings = append(final.Findings, warning)
	}
	run.final = final
	close(run.ended)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.live, final.ID)
	}
}

func (r *liveRun) snapshot() *store.Run {
	select {
	case <-r.ended:
		return r.final
	default:
	}
	run, reading, plan := r.started, r.meter.Reading(), &r.pipeline.Plan
	run.UpdatedAt, run.Share = time.Now().UTC().Truncate(time.Microsecond), reading.Share
	for _, stream := range reading.Streams {
		shown := store.Stream{Name: r.pipeline.Secrets.Redact(stream.Name), State: store.Running, Counts: stream.Counts, Write: plan.Write(), Guarantee: plan.Guarantee()}
		if stream.Error != nil {
			shown.State, shown.Error = store.Failed, r.pipeline.Explain(stream.Error)
		} else if stream.Done {
			shown.State = store.Completed
		}
		run.Streams = append(run.Streams, shown)
	}
	for _, warning := range reading.Warnings {
		run.Findings = append(run.Findings, r.pipeline.Explain(warning))
	}
	return &run
}

func (s *Supervisor) find(id string) *liveRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[id]
}

// Cancel asks a run to stop, in whichever process it is. A run that has ended is left as it is.
func (s *Supervisor) Cancel(ctx context.Context, id string) error {
	if run := s.find(id); run != nil {
		run.cancel(errCancelled)
		return nil
	}
	if run, err := s.Run(ctx, id); err != nil || run.State.Ended() {
		return err
	}
	return s.store.RequestCancel(ctx, id)
}

// Close cancels this process's runs, waits until they are recorded, and closes the store.
func (s *Supervisor) Close() error {
	s.mu.Lock()
	for _, run := range s.live {
		run.cancel(errCancelled)
	}
	s.mu.Unlock()
	s.running.Wait()
	return s.store.Close()
}
