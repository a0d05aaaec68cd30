package store

import (
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/schedule"
)

// Deployment is a deployed pipeline. Its JSON is part of the store's format.
type Deployment struct {
	Pipeline string `json:"-"`
	// WakeAt is when its next run is due. It is zero while one is Active, so two never overlap.
	WakeAt time.Time `json:"-"`
	// Stamp changes whenever a plan made earlier would no longer hold.
	Stamp string `json:"stamp"`
	Wish
	// Trial is set until it is known whether the last start worked, and Verdict says how the one before did.
	Trial   *Trial  `json:"trial,omitempty"`
	Verdict Verdict `json:"verdict,omitzero"`

	// RunID is its latest run, which is queued or running if Active. Again says that another is to follow that at once.
	RunID  string `json:"run_id,omitempty"`
	Active bool   `json:"active,omitempty"`
	Again  bool   `json:"again,omitempty"`
	// Failures counts the runs that have failed since it last worked, and Retrying says that WakeAt is for another try.
	Failures int  `json:"failures,omitempty"`
	Retrying bool `json:"retrying,omitempty"`
	// LastError ended a run at ErrorAt. It stays until one works.
	LastError *fault.Error `json:"last_error,omitempty"`
	ErrorAt   time.Time    `json:"error_at,omitzero"`
	// CurrentAt is the latest time up to which a run that has ended left the copy complete.
	CurrentAt time.Time `json:"current_at,omitzero"`
}

// Wish is what is asked of a deployed pipeline.
type Wish struct {
	Revision int            `json:"revision"`
	Stopped  bool           `json:"stopped,omitempty"`
	Schedule *schedule.Cron `json:"schedule,omitempty"`
	// Resync names the streams that its next run starts again.
	Resync []string `json:"resync,omitempty"`
	// Done says that its one full read has been made, which only a start or a change to what it does repeats.
	Done bool `json:"done,omitempty"`
}

// Trial is a start whose outcome someone may be waiting for.
type Trial struct {
	ID string `json:"id"`
	// Fallback, if set, holds again should the start fail.
	Fallback *Wish `json:"fallback,omitempty"`
	// Committed names the first run that may have committed during the trial. The fallback could not go on from there.
	Committed string `json:"committed,omitempty"`
	// Resume says that the fallback has work to go on with, and Failures is what it had.
	Resume   bool `json:"resume,omitempty"`
	Failures int  `json:"failures,omitempty"`
}

// FallsBack reports whether a failure now would bring the fallback back.
func (t *Trial) FallsBack() bool { return t != nil && t.Fallback != nil && t.Committed == "" }

// Verdict ends a Trial.
type Verdict struct {
	Trial string       `json:"trial"`
	Error *fault.Error `json:"error,omitempty"`
}

const selectDeployments = `SELECT pipeline, wake_at, body FROM deployments `

func scanDeployment(row scanner) (*Deployment, error) {
	var d Deployment
	return &d, row.Scan(&d.Pipeline, asTime{&d.WakeAt}, asJSON{&d})
}

// Deployment returns nil if the pipeline is not deployed.
func (t *Tx) Deployment(pipeline string) (*Deployment, error) {
	return one(scanDeployment(t.QueryRow(selectDeployments+`WHERE pipeline = $1`, pipeline)))
}

// Deployments lists them all, by name.
func (t *Tx) Deployments() ([]*Deployment, error) {
	return all(t, scanDeployment, selectDeployments+`ORDER BY pipeline`)
}

// Due lists some of those whose next run is due.
func (t *Tx) Due() ([]*Deployment, error) {
	return all(t, scanDeployment, selectDeployments+`WHERE wake_at <= $1 ORDER BY wake_at LIMIT 100`, t.Now.UnixMicro())
}

// PutDeployment adds or replaces one.
func (t *Tx) PutDeployment(d *Deployment) error {
	return t.exec(`INSERT INTO deployments (pipeline, wake_at, body) VALUES ($1, $2, $3)
		ON CONFLICT (pipeline) DO UPDATE SET wake_at = excluded.wake_at, body = excluded.body`, d.Pipeline, asTime{&d.WakeAt}, asJSON{d})
}

// Forget deletes all that the store has of a pipeline but its runs.
func (t *Tx) Forget(pipeline string) error {
	for _, table := range []string{"deployments", "revisions", "notes", "dead_letters", "dead_letter_commits"} {
		if err := t.exec(`DELETE FROM `+table+` WHERE pipeline = $1`, pipeline); err != nil {
			return err
		}
	}
	return nil
}

// HoldsState reports whether the store has notes or dead letters of a pipeline.
func (t *Tx) HoldsState(pipeline string) (holds bool, err error) {
	err = t.QueryRow(`SELECT EXISTS (SELECT 1 FROM notes WHERE pipeline = $1) OR EXISTS (SELECT 1 FROM dead_letters WHERE pipeline = $1)`, pipeline).Scan(&holds)
	return holds, err
}
