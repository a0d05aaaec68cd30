package supervisor

import (
	"cmp"
	"context"

	"github.com/penstock-io/penstock/internal/store"
)

// gate stands before a held run's commits. Where a commit rules out what the store might otherwise do next, the store hears of it first.
type gate struct {
	*heldRun
	ctx     context.Context
	records *store.Store
	// onTrial holds until a commit may have been made, after which no earlier revision can take this one's place.
	onTrial bool
	// unrepeatable says that running again after a commit would write the rows twice.
	unrepeatable bool
}

// pass is a RunRequest's Committing.
func (g *gate) pass() (refused func(), _ error) {
	if err := g.checkLease(); err != nil || (!g.onTrial && !g.unrepeatable) {
		return func() {}, err
	}
	var aborted, marked bool
	err := g.change(func(tx *store.Tx, task *store.Task, run *store.Run) (err error) {
		// A stream that has failed ends the trial now, while there is still a way back.
		if err := heed(tx, task, run); err != nil {
			return err
		}
		if aborted = task.Halt == store.Abort; aborted {
			return nil
		}
		task.Committing = g.unrepeatable
		marked, err = markTrial(tx, run, "", run.ID)
		return err
	})
	if err == nil && aborted {
		g.cancel(errCancelled)
		err = errCancelled
	}
	if err != nil {
		return nil, err
	}
	wasOnTrial := g.onTrial
	g.onTrial = false
	return func() {
		g.onTrial = wasOnTrial
		_ = g.change(func(tx *store.Tx, task *store.Task, run *store.Run) (err error) { // marks that stay only rule out too much
			if task.Committing = false; marked {
				_, err = markTrial(tx, run, run.ID, "")
			}
			return err
		})
	}, nil
}

func (g *gate) change(use func(*store.Tx, *store.Task, *store.Run) error) error {
	return g.records.Change(g.ctx, func(tx *store.Tx) error {
		task, err := g.current(tx)
		if task == nil {
			return cmp.Or(err, error(errLeaseLost))
		}
		if err := use(tx, task, g.snapshot()); err != nil {
			return err
		}
		return tx.PutTask(task)
	})
}

// markTrial changes what the trial of the run's pipeline has as Committed, if it has one and that is as expected.
func markTrial(tx *store.Tx, run *store.Run, from, to string) (changed bool, _ error) {
	d, err := ownerOf(tx, run)
	if d == nil || d.Trial == nil || d.Trial.Committed != from {
		return false, err
	}
	d.Trial.Committed = to
	return true, save(tx, d)
}
