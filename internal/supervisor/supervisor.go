// Package supervisor carries out runs, in this process or through the servers' queue, and keeps deployed pipelines going.
package supervisor

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/metrics"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// heartbeat is how often a run's record is brought up to date, and so how soon a cancel from another process is seen.
const heartbeat = time.Second

// Supervisor owns the runs of this process.
type Supervisor struct {
	// Metrics may be set before Serve.
	Metrics *metrics.Set

	store *store.Store
	// node is nil unless the process serves.
	node *node

	mu sync.Mutex
	// live holds the runs that end with this process.
	live    map[string]*liveRun
	running sync.WaitGroup
}

// New returns a supervisor whose runs are recorded in the store.
func New(records *store.Store) *Supervisor {
	return &Supervisor{store: records, live: map[string]*liveRun{}}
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
	// Definition is what the pipeline was loaded from, and Deployed is set if that is its deployed revision.
	Definition *store.Definition
	Deployed   *store.Deployment
	// Stamp, if set, is that of a plan which the run carries out, once.
	Stamp string
	// By names who asks.
	By string
}

// Start records a run and begins it or, in a server, queues it. The run outlives ctx.
func (s *Supervisor) Start(ctx context.Context, pipeline *spec.Pipeline, request Request) (id string, err error) {
	record := newRecord(pipeline.Name)
	record.IdempotencyKey, record.RequestHash, record.By = request.IdempotencyKey, request.Hash, request.By
	if d := request.Definition; d != nil && d.Template != nil {
		record.Note("", "made of "+d.Template.Versions)
	}
	if request.Deployed != nil {
		// A run that completes is taken to have made them all.
		if pipeline.Selected && len(request.Deployed.Resync) > 0 {
			return "", fault.New(fault.InvalidArgument, "%s has streams waiting for a resync, so a part of it cannot be run", fault.Quote(pipeline.Name)).Suggest("Run it once without a selection.")
		}
		if record.Revision = request.Deployed.Revision; request.Replay == nil {
			request.Resync = Union(request.Resync, request.Deployed.Resync)
		}
	}
	var earlier *store.Run
	err = s.store.Change(ctx, func(tx *store.Tx) (err error) {
		if earlier, err = tx.RunWithKey(request.IdempotencyKey); earlier != nil || err != nil {
			return err
		}
		if err := admit(tx, pipeline.Name, request); err != nil {
			return err
		}
		if err := rememberConfig(tx, pipeline, request); err != nil {
			return err
		}
		if s.node != nil {
			return s.node.submit(ctx, tx, record, pipeline, request)
		}
		record.State, record.OwnerHost, record.OwnerPID = store.Running, hostname(), os.Getpid()
		return tx.AddRun(record)
	})
	switch {
	case err != nil:
		return "", err
	case earlier != nil && earlier.RequestHash != request.Hash:
		return "", fault.New(fault.InvalidArgument, "the idempotency_key was used for %s, which had another config or params", earlier.ID).
			Suggest("Use a new key for each different run.")
	case earlier != nil:
		return earlier.ID, nil
	case s.node == nil:
		s.runLocally(ctx, record, pipeline, request)
	}
	return record.ID, nil
}

func newRecord(pipeline string) *store.Run {
	return &store.Run{ID: store.NewID("run"), Pipeline: pipeline, State: store.Queued, StartedAt: now(), UpdatedAt: now()}
}

// now is as exact as the store keeps it.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// admit keeps any other config from a deployed pipeline's positions.
func admit(tx *store.Tx, pipeline string, request Request) error {
	switch d, err := tx.Deployment(pipeline); {
	case err != nil:
		return err
	case request.Deployed == nil && d != nil:
		return fault.New(fault.PlanDeployed, "%s is deployed, so no other config runs under its name", fault.Quote(pipeline))
	case request.Deployed != nil && (d == nil || d.Stamp != request.Deployed.Stamp):
		return fault.New(fault.PlanStale, "%s has just been changed, so it was not run", fault.Quote(pipeline)).Suggest("Look at it with inspect, and ask again.")
	}
	return nil
}

// rememberConfig keeps what it takes to resync or remove a pipeline that holds positions but is not deployed. A
// template has no file that a caller could give, so its run is also kept for verify and for a replay.
func rememberConfig(tx *store.Tx, pipeline *spec.Pipeline, request Request) error {
	if request.Definition == nil || request.Deployed != nil || request.Replay != nil || (!pipeline.Graph.Resumes() && request.Definition.Template == nil) {
		return nil
	}
	if request.Stamp != "" {
		if _, err := ifStill(tx, pipeline.Name, request.Stamp); err != nil {
			return err
		}
	}
	return tx.PutLastRun(pipeline.Name, request.Definition, request.Stamp != "")
}

// Cancel asks a run to stop, in whichever process it is. A run that has ended is left as it is.
// A deployed pipeline without a schedule is stopped with its run.
func (s *Supervisor) Cancel(ctx context.Context, id string) error {
	if run := s.find(id); run != nil {
		run.cancel(errCancelled)
		return nil
	}
	run, err := s.Run(ctx, id)
	if err != nil || run.State.Ended() {
		return err
	}
	return s.store.Change(ctx, func(tx *store.Tx) error {
		if !run.Queued {
			return tx.RequestCancel(id)
		}
		d, err := tx.Deployment(run.Pipeline)
		if err != nil {
			return err
		}
		if d != nil && d.Active && d.RunID == id && d.Schedule == nil {
			return stop(tx, d, store.Abort)
		}
		return halt(tx, id, store.Abort)
	})
}

// Close drains a server's runs and cancels any others, waits until they are recorded, and closes the store.
func (s *Supervisor) Close() error {
	if s.node != nil {
		s.node.leave()
	}
	s.mu.Lock()
	for _, run := range s.live {
		run.cancel(errCancelled)
	}
	s.mu.Unlock()
	s.running.Wait()
	return s.store.Close()
}
