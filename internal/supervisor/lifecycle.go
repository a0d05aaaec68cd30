package supervisor

import (
	"cmp"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/store"
)

// The changes of a deployed pipeline's state. Each is whole within one transaction, so no process has to outlive it.

// save works out when the pipeline's next run is due, and stores it.
func save(tx *store.Tx, d *store.Deployment) error {
	switch {
	case d.Stopped:
		d.WakeAt, d.Again, d.Retrying = time.Time{}, false, false
	case d.Active:
		d.WakeAt = time.Time{}
	case d.Again:
		d.WakeAt = tx.Now
	case d.WakeAt.IsZero():
		d.WakeAt = nextTick(d, tx.Now)
		const longest, doublings = 5 * time.Minute, 9
		if retry := tx.Now.Add(min(time.Second<<min(max(d.Failures-1, 0), doublings), longest)); d.Retrying && (d.WakeAt.IsZero() || retry.Before(d.WakeAt)) {
			d.WakeAt = retry
		}
	}
	return tx.PutDeployment(d)
}

// nextTick is zero without a schedule.
func nextTick(d *store.Deployment, after time.Time) (tick time.Time) {
	if d.Schedule != nil {
		tick, _ = d.Schedule.Next(after) // it was checked when it was deployed
	}
	return tick
}

// halt asks the server that has a run to end it. If none has, it ends the run itself.
func halt(tx *store.Tx, runID string, how store.Halt) error {
	task, err := tx.Task(runID)
	if task == nil {
		return err
	}
	if task.Node != "" && task.LeaseUntil.After(tx.Now) {
		return tx.PutTask(ask(task, how, tx.Now))
	}
	run, err := tx.Run(runID)
	if err != nil {
		return err
	}
	task.Halt, run.UpdatedAt = how, now()
	run.End(fault.From(errCancelled, fault.Cancelled))
	if err := tx.DeleteJob(task.Job); err != nil {
		return err
	}
	return finish(tx, task, run)
}

// ask gives a run that is to abort only a moment more of its lease, in case its server is stuck or gone.
func ask(task *store.Task, how store.Halt, now time.Time) *store.Task {
	const moment = 3 * heartbeat
	if task.Halt != store.Abort {
		if task.Halt = how; how == store.Abort {
			task.LeaseUntil = now.Add(moment)
		}
	}
	return task
}

// saveAndHalt also ends the pipeline's run, if it has one.
func saveAndHalt(tx *store.Tx, d *store.Deployment, how store.Halt) error {
	if err := save(tx, d); err != nil || !d.Active {
		return err
	}
	return halt(tx, d.RunID, how)
}

func stop(tx *store.Tx, d *store.Deployment, how store.Halt) error {
	if d.Trial != nil {
		if d.Trial.FallsBack() {
			how = store.Abort // a revision that gives way must commit nothing
		}
		if err := decide(tx, d, fault.New(fault.Cancelled, "the pipeline was stopped before it had started").Suggest("Apply or start it again.")); err != nil {
			return err
		}
	}
	d.Stopped = true
	return saveAndHalt(tx, d, how)
}

// decide ends the pipeline's trial. If that failed, what it replaced holds again.
func decide(tx *store.Tx, d *store.Deployment, cause *fault.Error) error {
	trial, tried := d.Trial, d.Revision
	if d.Trial, d.Verdict = nil, (store.Verdict{Trial: trial.ID, Error: cause}); cause == nil {
		d.Failures = 0
		return nil
	}
	if !trial.FallsBack() {
		return nil
	}
	d.Wish, d.Stamp, d.Again, d.Failures, d.Retrying = *trial.Fallback, store.NewID("stamp"), trial.Resume, trial.Failures, false
	if d.LastError, d.ErrorAt, d.WakeAt = cause, tx.Now, (time.Time{}); tried == d.Revision {
		return nil
	}
	return tx.RefuseRevision(d.Pipeline, tried, cause.Code)
}

// ownerOf returns nil unless the run is a deployed pipeline's present one.
func ownerOf(tx *store.Tx, run *store.Run) (*store.Deployment, error) {
	if run.Revision == 0 {
		return nil, nil
	}
	d, err := tx.Deployment(run.Pipeline)
	if d == nil || d.RunID != run.ID {
		return nil, err
	}
	return d, nil
}

func tries(d *store.Deployment, task *store.Task) bool {
	return d.Trial != nil && d.Trial.ID == task.Trial
}

// heed draws the conclusions from a run that is under way. The caller stores the task.
func heed(tx *store.Tx, task *store.Task, run *store.Run) error {
	resynced := run.Resynced && task.Resync != nil
	if resynced {
		task.Resync = nil
	}
	d, err := ownerOf(tx, run)
	if d == nil || task.Halt != "" {
		task.Trial = ""
		return err
	}
	obstacle, changed := obstacleTo(run), resynced
	if resynced {
		d.Resync = nil
	}
	if tries(d, task) && (obstacle != nil || run.Started) {
		if obstacle != nil && d.Trial.FallsBack() {
			ask(task, store.Abort, tx.Now)
		}
		if err := decide(tx, d, obstacle); err != nil {
			return err
		}
		changed = true
	}
	// Resynced also shows a commit, before which the last run's failure may still be ahead.
	if run.Started && run.Resynced && obstacle == nil && (d.Failures > 0 || d.LastError != nil) {
		d.Failures, d.LastError, changed = 0, nil, true
	}
	if !tries(d, task) {
		task.Trial = ""
	}
	if !changed {
		return nil
	}
	return save(tx, d)
}

// obstacleTo returns why a run that has not ended cannot be said to start, if that is clear by now.
func obstacleTo(run *store.Run) *fault.Error {
	const enough = 3
	retries := slices.DeleteFunc(slices.Clone(run.Log), func(line store.LogLine) bool { return line.Code != fault.RunRetried })
	if len(retries) >= enough {
		return cmp.Or(run.FailedStream(), run.Trouble)
	}
	return run.FailedStream()
}

// finish records a run that has ended, and what its pipeline does next.
func finish(tx *store.Tx, task *store.Task, run *store.Run) error {
	if _, err := tx.UpdateRun(run); err != nil {
		return err
	}
	if err := tx.DeleteTask(run.ID); err != nil {
		return err
	}
	d, err := ownerOf(tx, run)
	if d == nil {
		return err
	}
	current := run.CurrentAt
	if run.State == store.Completed && task.Halt == "" && current.IsZero() {
		current = run.StartedAt
	}
	if d.Active = false; current.After(d.CurrentAt) && run.FailedStream() == nil {
		d.CurrentAt = current
	}
	if task.ReadAll && d.Schedule == nil && (task.Halt == "" || run.Revision == d.Revision) {
		d.Done = true
	}
	switch {
	case task.Halt != "":
		// How a run ended on request says nothing about its pipeline.
	case run.State == store.Completed:
		d.Failures, d.LastError, d.Resync = 0, nil, nil
	default:
		if d.Failures++; run.Resynced {
			d.Resync = nil
		}
		d.LastError, d.ErrorAt, d.Retrying = run.Error, tx.Now, mayPass(run.Error.Code) && !task.Committing && !task.Appended && !task.GaveUp
	}
	if tries(d, task) {
		if err := decide(tx, d, run.Error); err != nil {
			return err
		}
	}
	return save(tx, d)
}

// mayPass reports whether a later run may work with nothing mended. A fenced one may have lost to a server that has since let go.
func mayPass(code fault.Code) bool {
	return code.Transient() || slices.Contains([]fault.Code{
		fault.SinkFenced, fault.SinkBusy, fault.RunActive, fault.RunInterrupted, fault.StoreFailed, fault.VaultUnreachable, fault.VaultSealed, fault.Unavailable,
	}, code)
}

// Union joins lists of streams to resync.
func Union(a, b []string) []string {
	both := slices.Concat(a, b)
	if slices.Contains(both, connector.EveryStream) {
		return []string{connector.EveryStream}
	}
	slices.Sort(both)
	return slices.Compact(both)
}
