package supervisor

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/riverqueue/river"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/metrics"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// Limits is what the operator sets for a server.
type Limits struct {
	// Runs is how many may go on at once, apart from deployed pipelines that have no schedule. Queued is how many may wait.
	Runs, Queued int
	// Drain is how long a run that is asked to stop may take to reach a commit.
	Drain time.Duration
	// Retention is how long a run's record is kept after it has ended.
	Retention time.Duration
}

// Loader resolves a definition with its author's trust. Its error holds no secret.
type Loader func(context.Context, *store.Definition) (*spec.Pipeline, error)

// node is this process's part in the work of all the servers on its store. None of them leads: each makes
// whatever change of state it finds due, and the store lets one change be made at a time.
type node struct {
	Limits
	store *store.Store
	// metrics may be nil.
	metrics *metrics.Set
	load    Loader
	queue   *river.Client[*sql.Tx]

	// leaving ends when the process is to stop, and working when its last run has.
	leaving, working     context.Context
	startLeaving, retire context.CancelFunc
	loops                sync.WaitGroup

	mu sync.Mutex
	// held has the runs that it is carrying out, by their IDs.
	held map[string]*heldRun
}

// Serve makes this process one of the store's servers, until Close. It must come before any other call.
func (s *Supervisor) Serve(ctx context.Context, limits Limits, load Loader) (err error) {
	n := &node{metrics: s.Metrics, Limits: limits, store: s.store, load: load, held: map[string]*heldRun{}}
	if n.queue, err = n.newQueue(ctx); err != nil {
		return err
	}
	if err := s.store.Change(ctx, join); err != nil {
		return err
	}
	n.working, n.retire = context.WithCancel(context.WithoutCancel(ctx))
	n.leaving, n.startLeaving = context.WithCancel(n.working)
	if err := n.queue.Start(n.working); err != nil {
		n.retire()
		return fault.From(err, fault.StoreFailed)
	}
	s.node = n
	n.repeat(n.working, "renew leases", glance, n.beater())
	n.repeat(n.leaving, "start the runs that are due", glance, n.sweep)
	n.repeat(n.leaving, "delete old runs", min(limits.Retention, time.Hour), n.prune)
	return nil
}

// glance is how soon a server notices what another process has put into the store.
const glance = 200 * time.Millisecond

// join also frees the runs of a server that was killed on this machine, without waiting for their leases.
// It is done only here, since a process in another container can look as if it had gone.
func join(tx *store.Tx) error {
	nodes, err := tx.Nodes()
	for _, other := range nodes {
		if err == nil && (gone(other.Host, other.PID) || (other.Host == hostname() && other.PID == os.Getpid())) {
			err = tx.DropNode(other.ID)
		}
	}
	if err == nil {
		err = tx.CheckKey()
	}
	if err != nil {
		return err
	}
	return tx.RenewNode(hostname(), os.Getpid(), tx.Now.Add(leaseTime))
}

// repeat logs a failure when it begins, rather than each time.
func (n *node) repeat(ctx context.Context, doing string, pause time.Duration, work func(context.Context) error) {
	n.loops.Go(func() {
		for failing := false; ctx.Err() == nil; {
			err := fault.Guard(func() error { return work(ctx) })
			if err != nil && !failing && ctx.Err() == nil {
				slog.Warn("cannot "+doing, "error", err)
			}
			failing = err != nil
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
}

// sweep queues the runs that are due, and those whose leases have lapsed. It writes only if there is one.
func (n *node) sweep(ctx context.Context) error {
	var due []*store.Deployment
	var lapsed []*store.Task
	look := func(tx *store.Tx) (err error) {
		if lapsed, err = tx.Lapsed(); err == nil {
			due, err = tx.Due()
		}
		return err
	}
	if err := n.store.View(ctx, look); err != nil || len(due)+len(lapsed) == 0 {
		return err
	}
	return n.store.Change(ctx, func(tx *store.Tx) error {
		err := look(tx)
		for i := 0; i < len(due) && err == nil; i++ {
			err = n.wake(ctx, tx, due[i])
		}
		for i := 0; i < len(lapsed) && err == nil; i++ {
			err = n.rescue(ctx, tx, lapsed[i])
		}
		return err
	})
}

func (n *node) prune(ctx context.Context) (err error) {
	for some := true; some && err == nil && ctx.Err() == nil; {
		some, err = n.store.PruneRuns(ctx, time.Now().Add(-n.Retention))
	}
	if err != nil {
		return err
	}
	return n.store.PruneChanges(ctx, time.Now().Add(-n.Retention))
}

// Serves reports whether this process is one of the store's servers.
func (s *Supervisor) Serves() bool { return s.node != nil }

// leave takes no more runs, drains those that it has and queues them again, for another server or its own next start.
func (n *node) leave() {
	const recording = 5 * time.Second
	n.startLeaving()
	ctx, cancel := context.WithTimeout(n.working, n.Drain+recording)
	defer cancel()
	if err := n.queue.Stop(ctx); err != nil {
		slog.Warn("some runs did not end in time, and are left as by a crash")
	}
	n.retire()
	n.loops.Wait()
	if err := n.store.Change(context.Background(), func(tx *store.Tx) error { return tx.DropNode(n.store.NodeID()) }); err != nil {
		slog.Warn("cannot sign off", "error", err)
	}
}

// Served reports whether some server is there to run what is deployed.
func (s *Supervisor) Served(ctx context.Context) (served bool, _ error) {
	err := s.store.View(ctx, func(tx *store.Tx) error {
		nodes, err := tx.Nodes()
		for _, n := range nodes {
			served = served || !gone(n.Host, n.PID)
		}
		return err
	})
	return served, err
}
