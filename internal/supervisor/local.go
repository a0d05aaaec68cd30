package supervisor

import (
	"context"
	"log/slog"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// runLocally carries out a run in a process that does not serve, and so with no queue or lease.
func (s *Supervisor) runLocally(ctx context.Context, record *store.Run, pipeline *spec.Pipeline, request Request) {
	ctx, run := newLiveRun(context.WithoutCancel(ctx), record)
	if request.Follow {
		run.logger = slog.With("run", record.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live[record.ID] = run
	s.running.Go(func() {
		defer run.cancel(nil)
		outcome := make(chan error)
		go func() {
			outcome <- run.execute(ctx, s.store, pipeline, request.Replay, engine.GraphRequest{RunRequest: engine.RunRequest{Follow: request.Follow, Resync: request.Resync}})
		}()
		s.recordEnd(ctx, run, request, s.keepRecord(ctx, run, outcome))
	})
}

func (s *Supervisor) keepRecord(ctx context.Context, run *liveRun, outcome <-chan error) error {
	ticks := time.NewTicker(heartbeat)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			record := run.snapshot()
			err := s.store.Change(ctx, func(tx *store.Tx) error {
				cancelled, err := tx.UpdateRun(record)
				if cancelled {
					run.cancel(errCancelled)
				}
				return err
			})
			if err != nil {
				slog.Warn("cannot record a run's progress", "run", record.ID, "error", err)
			}
		case err := <-outcome:
			return err
		}
	}
}

func (s *Supervisor) recordEnd(ctx context.Context, run *liveRun, request Request, cause error) {
	final := run.conclude(cause)
	err := s.store.Change(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		if _, err := tx.UpdateRun(final); err != nil || request.Deployed == nil || request.Replay != nil || cause != nil {
			return err
		}
		d, err := tx.Deployment(final.Pipeline)
		if d == nil || d.Stamp != request.Deployed.Stamp {
			return err
		}
		d.Resync = nil
		return tx.PutDeployment(d)
	})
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

func (s *Supervisor) find(id string) *liveRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[id]
}
