package store

import (
	"database/sql"
	"errors"
	"time"
)

// Task is a server's run that has not ended.
type Task struct {
	RunID string
	// Job is the one in River that brings it to a node.
	Job int64
	// Node is "" while it waits for one. Lease changes whenever Node does.
	Node, Lease string
	LeaseUntil  time.Time
	Halt        Halt
	// Asked says that a caller asked for it, rather than a schedule or a deployment.
	Asked bool
	Orders
}

// Halt is a request to end a task early.
type Halt string

// The ways to end one.
const (
	// Drain lets it commit what it has read, and Abort does not.
	Drain Halt = "drain"
	Abort Halt = "abort"
)

// Orders is what a task is to do. Its JSON is part of the store's format.
type Orders struct {
	// Revision is the deployed one to run, unless Sealed has a definition.
	Revision int    `json:"revision,omitempty"`
	Sealed   []byte `json:"sealed,omitempty"`
	// Trial is the ID of the one that it decides, if any.
	Trial string `json:"trial,omitempty"`
	// Follow holds only for a source that can be followed.
	Follow bool     `json:"follow,omitempty"`
	Resync []string `json:"resync,omitempty"`
	Replay *Replay  `json:"replay,omitempty"`
	// Lapsed says that a node has lost it, and may still be connected to its sink.
	Lapsed bool `json:"lapsed,omitempty"`
	// Committing says that it may have made a commit which a second run would repeat, in a lane that is not Done.
	Committing bool `json:"committing,omitempty"`
	// Done names the lanes of a full read that have completed, and Appended says that a second run would repeat the rows of one.
	Done     []string `json:"done,omitempty"`
	Appended bool     `json:"appended,omitempty"`
	// GaveUp says that it has used up the attempts that its pipeline allows, and ReadAll that a full read has
	// come to its end. They are known only as it ends, and are not stored.
	GaveUp, ReadAll bool `json:"-"`
}

// Replay is the dead letters that a run is to deliver.
type Replay struct {
	// IDs ascend. Named says that the user listed them.
	IDs   []int64 `json:"ids"`
	Named bool    `json:"named,omitempty"`
}

// Entrust seals a definition into the task.
func (t *Tx) Entrust(task *Task, d *Definition) (err error) {
	task.Sealed, err = t.store.sealJSON("task:"+task.RunID, d)
	return err
}

// Entrusted opens it again.
func (s *Store) Entrusted(task *Task) (*Definition, error) {
	var d Definition
	return &d, s.failure(s.unsealJSON("task:"+task.RunID, task.Sealed, &d))
}

const selectTasks = `SELECT run_id, job, node, lease, lease_until, halt, asked, orders FROM tasks `

func scanTask(row scanner) (*Task, error) {
	var task Task
	return &task, row.Scan(&task.RunID, &task.Job, &task.Node, &task.Lease, asTime{&task.LeaseUntil}, &task.Halt, &task.Asked, asJSON{&task.Orders})
}

// Task returns nil if the run has ended, or was not a server's.
func (t *Tx) Task(runID string) (*Task, error) {
	return one(scanTask(t.QueryRow(selectTasks+`WHERE run_id = $1`, runID)))
}

// Lapsed lists some of the tasks whose leases have.
func (t *Tx) Lapsed() ([]*Task, error) {
	return all(t, scanTask, selectTasks+`WHERE lease_until < $1 LIMIT 100`, t.Now.UnixMicro())
}

// Waiting counts the tasks that callers have asked for and that no node has taken.
func (t *Tx) Waiting() (count int, err error) {
	err = t.QueryRow(`SELECT count(*) FROM tasks WHERE asked AND node = ''`).Scan(&count)
	return count, err
}

// PutTask adds or replaces one.
func (t *Tx) PutTask(task *Task) error {
	// In PostgreSQL an upsert that sets the lease, even to what it is, would wait for the writes under that lease.
	err := t.QueryRow(`UPDATE tasks SET job = $2, node = $3, lease = $4, lease_until = $5, halt = $6, asked = $7, orders = $8 WHERE run_id = $1 RETURNING 1`, task.values()...).Scan(new(int))
	if !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	return t.exec(`INSERT INTO tasks (run_id, job, node, lease, lease_until, halt, asked, orders) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, task.values()...)
}

func (task *Task) values() []any {
	return []any{task.RunID, task.Job, task.Node, task.Lease, task.LeaseUntil.UnixMicro(), task.Halt, task.Asked, asJSON{task.Orders}}
}

// DeleteTask ends its lease too.
func (t *Tx) DeleteTask(runID string) error {
	return t.exec(`DELETE FROM tasks WHERE run_id = $1`, runID)
}

// DeleteJob removes a job of River's that a lost node was working. River's client refuses to, and would keep it for ever.
func (t *Tx) DeleteJob(id int64) error { return t.exec(`DELETE FROM river_job WHERE id = $1`, id) }
