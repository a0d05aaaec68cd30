package supervisor

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/penstock-io/penstock/internal/store"
)

const (
	// leaseTime is how long a run stays with a server that has not been heard from.
	leaseTime = 15 * time.Second
	// tenure is how long the server itself goes on, so that it has let go by then.
	tenure = leaseTime - 2*time.Second
)

// beater returns what renews the leases, records the runs and hears requests to halt them, all in one transaction.
func (n *node) beater() func(context.Context) error {
	const whenIdle = leaseTime / 5
	var last time.Time
	return func(ctx context.Context) error {
		n.mu.Lock()
		runs := slices.Collect(maps.Values(n.held))
		n.mu.Unlock()
		if since := time.Since(last); len(runs) == 0 && since < whenIdle {
			return nil
		} else if since < heartbeat-glance/2 {
			if runs = slices.DeleteFunc(runs, func(h *heldRun) bool { return !h.awaited.Load() }); len(runs) == 0 {
				return nil
			}
		} else {
			last = time.Now()
		}
		return n.beat(ctx, runs)
	}
}

func (n *node) beat(ctx context.Context, runs []*heldRun) error {
	asked, halts := time.Now(), map[*heldRun]store.Halt{}
	err := n.store.Change(ctx, func(tx *store.Tx) error {
		for _, h := range runs {
			task, err := h.current(tx)
			if task != nil {
				err = h.renew(tx, task)
				halts[h] = task.Halt
			}
			if err != nil {
				return err
			}
		}
		return tx.RenewNode(hostname(), os.Getpid(), tx.Now.Add(leaseTime))
	})
	if err != nil {
		return err
	}
	for _, h := range runs {
		switch halt, ours := halts[h]; {
		case !ours:
			h.cancel(errLeaseLost)
		case halt == store.Abort:
			h.cancel(errCancelled)
		case halt == store.Drain:
			h.drain()
			fallthrough
		default:
			h.heldUntil.Store(new(asked.Add(tenure)))
		}
	}
	return nil
}

func (h *heldRun) renew(tx *store.Tx, task *store.Task) error {
	if task.Halt != store.Abort {
		task.LeaseUntil = tx.Now.Add(leaseTime)
	}
	run := h.snapshot()
	if _, err := tx.UpdateRun(run); err != nil {
		return err
	}
	if err := heed(tx, task, run); err != nil {
		return err
	}
	h.awaited.Store(task.Trial != "")
	return tx.PutTask(task)
}
