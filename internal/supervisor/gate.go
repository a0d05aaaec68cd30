package supervisor

import (
	"cmp"
	"context"
	"sync"

	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
)

// gate stands before a held run's commits. Where a commit rules out what the store might otherwise do next, the store hears of it first.
type gate struct {
	*heldRun
	ctx     context.Context
	records *store.Store
	// onTrial says that after a commit no earlier revision can take this one's place.
	onTrial bool

	mu sync.Mutex
	// passed counts the commits that may have been made, and marked says that the trial knows of them.
	passed int
	marked bool
	// appending holds the lanes that are not done, and would write their rows twice if they ran again.
	appending map[*engine.Lane]bool
}

func repeatsRows(lane *engine.Lane) bool {
	return !lane.Read().Resumes() && lane.Guarantee() == engine.AtLeastOnce
}

// prepare is a GraphRequest's Prepare.
func (g *gate) prepare(lane *engine.Lane, request *engine.RunRequest) {
	unrepeatable := repeatsRows(lane) && !request.ReplayOnly
	request.Committing = func() (func(), error) {
		if err := g.pass(lane, unrepeatable); err != nil {
			return nil, err
		}
		return func() { g.refuse(lane, unrepeatable) }, nil
	}
}

func (g *gate) pass(lane *engine.Lane, unrepeatable bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.checkLease(); err != nil {
		return err
	}
	if !unrepeatable && (!g.onTrial || g.passed > 0) {
		g.passed++
		return nil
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
		task.Committing = unrepeatable || len(g.appending) > 0
		marked, err = markTrial(tx, run, "", run.ID)
		return err
	})
	if err == nil && aborted {
		g.cancel(errCancelled)
		err = errCancelled
	}
	if err != nil {
		return err
	}
	if g.passed, g.marked = g.passed+1, g.marked || marked; unrepeatable {
		g.appending[lane] = true
	}
	return nil
}

// refuse undoes pass for a commit that surely was not made.
func (g *gate) refuse(lane *engine.Lane, unrepeatable bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.passed--
	unmark := g.marked && g.passed == 0
	if unrepeatable {
		delete(g.appending, lane)
	} else if !unmark {
		return
	}
	g.marked = g.marked && !unmark
	_ = g.change(func(tx *store.Tx, task *store.Task, run *store.Run) (err error) { // marks that stay only rule out too much
		if task.Committing = len(g.appending) > 0; unmark {
			_, err = markTrial(tx, run, run.ID, "")
		}
		return err
	})
}

// completed spares a lane's full read from being made again by a server that takes the run over.
func (g *gate) completed(lane *engine.Lane) {
	if lane.Read().Resumes() || g.task.Replay != nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.appending, lane)
	err := g.change(func(tx *store.Tx, task *store.Task, run *store.Run) error {
		task.Done, task.Appended, task.Committing = append(task.Done, lane.Part), task.Appended || repeatsRows(lane), len(g.appending) > 0
		_, err := tx.UpdateRun(run)
		return err
	})
	if err != nil && repeatsRows(lane) {
		g.appending[lane] = true
	}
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
