package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/penstock-io/penstock/connector"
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

// Report is what a run has done. Its JSON is part of the store's format.
type Report struct {
	Streams  []Stream     `json:"streams"`
	Share    float64      `json:"share,omitempty"`
	Findings fault.List   `json:"findings,omitempty"`
	Error    *fault.Error `json:"error,omitempty"`
}

// Stream is one stream's part in a run.
type Stream struct {
	Name  string   `json:"name"`
	State RunState `json:"state"`
	engine.Counts
	Write     connector.WriteMode `json:"write"`
	Guarantee engine.Guarantee    `json:"guarantee"`
	Error     *fault.Error        `json:"error,omitempty"`
}

// EndStreams gives the streams that were still running the run's own state.
func (r *Run) EndStreams() {
	for i := range r.Streams {
		if r.Streams[i].State == Running {
			r.Streams[i].State = r.State
		}
	}
}

// Totals sums the streams' counts.
func (r *Report) Totals() (totals engine.Counts) {
	for _, stream := range r.Streams {
		totals.Add(stream.Counts)
	}
	return totals
}

// AddRun records a run, unless its idempotency key is taken. Then it returns the run that took it.
func (s *Store) AddRun(ctx context.Context, run *Run) (earlier *Run, err error) {
	report, err := json.Marshal(run.Report)
	if err != nil {
		return nil, err
	}
	err = s.write(ctx, func(db *sql.DB) error {

		_, err := db.Exec(`INSERT INTO runs (id, pipeline, state, idempotency_key, request_hash, owner_host, owner_pid, started_at, updated_at, report)
			VALUES (?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?) ON CONFLICT (idempotency_key) DO NOTHING`,
			run.ID, run.Pipeline, run.State, run.IdempotencyKey, run.RequestHash, run.OwnerHost, run.OwnerPID,
			run.StartedAt.UnixMicro(), run.UpdatedAt.UnixMicro(), string(report))
		if err != nil {
			return err
		}
		earlier, err = scanRun(db.QueryRow(selectRuns+`WHERE idempotency_key = ? AND id <> ?`, run.IdempotencyKey, run.ID))
		return unlessMissing(err)
	})
	return earlier, err
}

// UpdateRun records the run's state and report, and returns whether someone has asked to cancel it.
func (s *Store) UpdateRun(ctx context.Context, run *Run) (cancelRequested bool, err error) {
	report, err := json.Marshal(run.Report)
	if err != nil {
		return false, err
	}
	err = s.write(ctx, func(db *sql.DB) error {
		if _, err := db.Exec(`UPDATE runs SET state = ?, updated_at = ?, report = ? WHERE id = ?`,
			run.State, run.UpdatedAt.UnixMicro(), string(report), run.ID); err != nil {
			return err
		}
		return db.QueryRow(`SELECT cancel_requested FROM runs WHERE id = ?`, run.ID).Scan(&cancelRequested)
	})
	return cancelRequested, err
}

// RequestCancel leaves word for the process that owns the run.
func (s *Store) RequestCancel(ctx context.Context, id string) error {
	return s.write(ctx, func(db *sql.DB) error {
		_, err := db.Exec(`UPDATE runs SET cancel_requested = 1 WHERE id = ?`, id)
		return err
	})
}

// Run returns nil if there is no such run.
func (s *Store) Run(ctx context.Context, id string) (run *Run, err error) {
	err = s.read(ctx, func(db *sql.DB) (err error) {
		run, err = scanRun(db.QueryRow(selectRuns+`WHERE id = ?`, id))
		return unlessMissing(err)
	})
	return run, err
}

// EachRun visits the runs before a Seq, newest first, until visit returns false. An empty pipeline means all.
func (s *Store) EachRun(ctx context.Context, pipeline string, before int64, visit func(*Run) bool) error {
	return s.read(ctx, func(db *sql.DB) error {
		rows, err := db.Query(selectRuns+`WHERE seq < ?1 AND (?2 = '' OR pipeline = ?2) ORDER BY seq DESC`, before, pipeline)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if run, err := scanRun(rows); err != nil || !visit(run) {
				return err
			}
		}
		return rows.Err()
	})
}

const selectRuns = `SELECT seq, id, pipeline, state, coalesce(idempotency_key, ''), request_hash, owner_host, owner_pid, started_at, updated_at, report FROM runs `

func scanRun(row interface{ Scan(...any) error }) (*Run, error) {
	var run Run
	var started, updated int64
	var report []byte
	if err := row.Scan(&run.Seq, &run.ID, &run.Pipeline, &run.State, &run.IdempotencyKey, &run.RequestHash,
		&run.OwnerHost, &run.OwnerPID, &started, &updated, &report); err != nil {
		return nil, err
	}
	run.StartedAt, run.UpdatedAt = time.UnixMicro(started).UTC(), time.UnixMicro(updated).UTC()
	return &run, json.Unmarshal(report, &run.Report)
}
