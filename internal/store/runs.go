package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
)

// RunState is where a run has got to.
type RunState string

// The states.
const (
	Queued    RunState = "queued"
	Running   RunState = "running"
	Completed RunState = "completed"
	Failed    RunState = "failed"
	Cancelled RunState = "cancelled"
	// Skipped is only for a stream, which was not run because one before it failed.
	Skipped RunState = "skipped"
)

// Choices lists the states.
func (RunState) Choices() []string {
	return []string{string(Queued), string(Running), string(Completed), string(Failed), string(Cancelled)}
}

// Ended reports whether the state is final.
func (s RunState) Ended() bool { return s != Queued && s != Running }

// Run is the record of one run. It holds no config and no secret.
type Run struct {
	// Seq orders runs by when they were added.
	Seq            int64
	ID, Pipeline   string
	State          RunState
	IdempotencyKey string
	RequestHash    string
	// OwnerHost and OwnerPID name the process that carries the run out.
	OwnerHost            string
	OwnerPID             int
	StartedAt, UpdatedAt time.Time
	Report
}

// End gives the run its last state, which the streams that had not ended get too. The cause is nil if it completed.
func (r *Run) End(cause *fault.Error) {
	r.Health = engine.Health{Started: r.Started, CurrentAt: r.CurrentAt, Resynced: r.Resynced}
	switch r.Error = cause; {
	case cause == nil:
		r.State = Completed
	case cause.Code == fault.Cancelled:
		r.State = Cancelled
	default:
		r.State = Failed
	}
	for i := range r.Streams {
		if r.Streams[i].Rate, r.Streams[i].CurrentAt = 0, (time.Time{}); r.Streams[i].State == Running || r.Streams[i].State == Queued {
			r.Streams[i].State = r.State
		}
	}
	if totals := r.Totals(); cause == nil {
		r.Note("", fmt.Sprintf("completed: read %d, wrote %d", totals.Read, totals.Written))
	} else {
		r.Note(cause.Code, cause.Message)
	}
}

// NewID returns a random name that starts with its kind.
func NewID(kind string) string { return kind + "_" + strings.ToLower(rand.Text()[:16]) }

// AddRun records a run, whose idempotency key must be free.
func (t *Tx) AddRun(run *Run) error {
	return t.exec(`INSERT INTO runs (id, pipeline, state, idempotency_key, request_hash, owner_host, owner_pid, started_at, updated_at, report)
		VALUES ($1, $2, $3, nullif($4, ''), $5, $6, $7, $8, $9, $10)`,
		run.ID, run.Pipeline, run.State, run.IdempotencyKey, run.RequestHash, run.OwnerHost, run.OwnerPID, run.StartedAt.UnixMicro(), run.UpdatedAt.UnixMicro(), asJSON{run.Report})
}

// RunWithKey returns nil if no run has the idempotency key.
func (t *Tx) RunWithKey(key string) (*Run, error) {
	return one(scanRun(t.QueryRow(selectRuns+`WHERE idempotency_key = $1`, key)))
}

// UpdateRun records the run's state and report, and returns whether someone has asked to cancel it.
func (t *Tx) UpdateRun(run *Run) (cancelRequested bool, err error) {
	err = t.QueryRow(`UPDATE runs SET state = $1, updated_at = $2, report = $3 WHERE id = $4 RETURNING cancel_requested`,
		run.State, run.UpdatedAt.UnixMicro(), asJSON{run.Report}, run.ID).Scan(&cancelRequested)
	return cancelRequested, err
}

// RequestCancel leaves word for the process that owns the run.
func (t *Tx) RequestCancel(id string) error {
	return t.exec(`UPDATE runs SET cancel_requested = true WHERE id = $1`, id)
}

// Run returns nil if there is no such run.
func (t *Tx) Run(id string) (*Run, error) {
	return one(scanRun(t.QueryRow(selectRuns+`WHERE id = $1`, id)))
}

// Run is a Tx's, in a store of any format version.
func (s *Store) Run(ctx context.Context, id string) (run *Run, err error) {
	err = s.read(ctx, func(db *sql.DB) (err error) {
		run, err = (&Tx{querier: db}).Run(id)
		return err
	})
	return run, err
}

// EachRun visits the runs before a Seq, newest first, until visit returns false. An empty pipeline means all.
func (s *Store) EachRun(ctx context.Context, pipeline string, before int64, visit func(*Run) bool) error {
	const page = ` ORDER BY seq DESC LIMIT 200`
	query, arguments := selectRuns+`WHERE seq < $1`+page, []any{&before}
	if pipeline != "" {
		query, arguments = selectRuns+`WHERE seq < $1 AND pipeline = $2`+page, append(arguments, pipeline)
	}
	// A page at a time, so that a long search does not keep the connection from those who renew leases.
	return s.read(ctx, func(db *sql.DB) error {
		for {
			runs, err := all(db, scanRun, query, arguments...)
			if err != nil || len(runs) == 0 || slices.ContainsFunc(runs, func(run *Run) bool { return !visit(run) }) {
				return err
			}
			before = runs[len(runs)-1].Seq
		}
	})
}

// PruneRuns deletes some of the runs that were last heard of before a time, and reports whether there were any.
// One that is said to be running gets an hour more. Those that a server has yet to end stay, and so does each deployed pipeline's latest.
func (s *Store) PruneRuns(ctx context.Context, before time.Time) (some bool, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		done, err := tx.Exec(`DELETE FROM runs WHERE seq IN (SELECT seq FROM runs r WHERE updated_at < $1
			AND (state <> 'running' OR updated_at < $2)
			AND NOT EXISTS (SELECT 1 FROM tasks WHERE run_id = r.id)
			AND NOT EXISTS (SELECT 1 FROM deployments d WHERE d.pipeline = r.pipeline AND d.body LIKE '%"' || r.id || '"%') LIMIT 1000)`, before.UnixMicro(), before.Add(-time.Hour).UnixMicro())
		if err != nil {
			return err
		}
		deleted, err := done.RowsAffected()
		some = deleted > 0
		return err
	})
	return some, err
}

const selectRuns = `SELECT seq, id, pipeline, state, coalesce(idempotency_key, ''), request_hash, owner_host, owner_pid, started_at, updated_at, report FROM runs `

func scanRun(row scanner) (*Run, error) {
	var run Run
	return &run, row.Scan(&run.Seq, &run.ID, &run.Pipeline, &run.State, &run.IdempotencyKey, &run.RequestHash,
		&run.OwnerHost, &run.OwnerPID, asTime{&run.StartedAt}, asTime{&run.UpdatedAt}, asJSON{&run.Report})
}
