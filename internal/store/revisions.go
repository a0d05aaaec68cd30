package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/selection"
)

// Definition is all that it takes to load a pipeline again. It may hold secrets, so its JSON is stored sealed.
type Definition struct {
	// Config has its directives unresolved.
	Config string  `json:"config"`
	Params []Param `json:"params,omitempty"`
	// Trusted and Remote describe who wrote it, which decides what it may reach whoever runs it.
	Trusted bool `json:"trusted,omitempty"`
	Remote  bool `json:"remote,omitempty"`
	// Selection is a single run's.
	Selection selection.Selection `json:"selection,omitzero"`
	// Template is set if Config is a registered template's.
	Template *Instance `json:"template,omitempty"`
	// Defaults is the default config as it was when this was submitted, so that a later one changes nothing without a plan.
	Defaults string `json:"defaults,omitempty"`
	// Approved is set for a single run that an admin has approved: a digest of its connections as they were then.
	Approved string `json:"approved,omitempty"`
}

// Instance is what a run adds to a template.
type Instance struct {
	// Versions says in words which templates it is made of.
	Versions string `json:"versions"`
	// Sink and Overlay are texts, or "". Inline says that the caller wrote the overlay, and Remote that the call came over the network.
	Sink    string  `json:"sink,omitempty"`
	Overlay string  `json:"overlay,omitempty"`
	Inline  bool    `json:"inline,omitempty"`
	Remote  bool    `json:"remote,omitempty"`
	Env     []Param `json:"env,omitempty"`
	// SinkScreened and OverlayScreened are those templates' Screened.
	SinkScreened    bool `json:"sink_screened,omitempty"`
	OverlayScreened bool `json:"overlay_screened,omitempty"`
	// Tenant is the one that it runs for, if any.
	Tenant string `json:"tenant,omitempty"`
}

// Param is a value that was supplied for one.
type Param struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Revision is one of a pipeline's definitions. Those that were deployed are numbered from 1.
type Revision struct {
	Pipeline  string
	Number    int
	CreatedAt time.Time
	// Refusal is the code of the error that kept it from starting, if one did.
	Refusal fault.Code

	sealed []byte
}

// LastRun numbers the definition with which a template, or a pipeline that keeps positions, last ran without being deployed.
const LastRun = 0

func (r *Revision) owner() string { return fmt.Sprint("revision:", r.Number, ":", r.Pipeline) }

// Stamp changes whenever the revision is put, and tells nothing of its secrets.
func (r *Revision) Stamp() string { return fmt.Sprintf("%x", sha256.Sum256(r.sealed)) }

// Unseal unseals a revision.
func (s *Store) Unseal(r *Revision) (*Definition, error) {
	var d Definition
	return &d, s.failure(s.unsealJSON(r.owner(), r.sealed, &d))
}

const selectRevisions = `SELECT pipeline, number, created_at, refusal, definition FROM revisions WHERE pipeline = $1 `

func scanRevision(row scanner) (*Revision, error) {
	var r Revision
	return &r, row.Scan(&r.Pipeline, &r.Number, asTime{&r.CreatedAt}, &r.Refusal, &r.sealed)
}

// Revision returns nil if there is no such revision.
func (t *Tx) Revision(pipeline string, number int) (*Revision, error) {
	return one(scanRevision(t.QueryRow(selectRevisions+`AND number = $2`, pipeline, number)))
}

// Revisions lists the latest deployed ones, newest first.
func (t *Tx) Revisions(pipeline string, most int) ([]*Revision, error) {
	return all(t, scanRevision, selectRevisions+`AND number > 0 ORDER BY number DESC LIMIT $2`, pipeline, most)
}

// AddRevision returns its number.
func (t *Tx) AddRevision(pipeline string, d *Definition) (number int, _ error) {
	if err := t.QueryRow(`SELECT coalesce(max(number), 0) + 1 FROM revisions WHERE pipeline = $1`, pipeline).Scan(&number); err != nil {
		return 0, err
	}
	return number, t.putRevision(&Revision{Pipeline: pipeline, Number: number}, d)
}

// PutLastRun replaces the revision of that name. If it is the same, its Stamp changes only with restamp.
func (t *Tx) PutLastRun(pipeline string, d *Definition, restamp bool) error {
	last, err := t.Revision(pipeline, LastRun)
	if err != nil {
		return err
	}
	if last != nil && !restamp {
		if was, err := t.store.Unseal(last); err == nil && sameJSON(was, d) {
			return nil
		}
	}
	return t.putRevision(&Revision{Pipeline: pipeline, Number: LastRun}, d)
}

func (t *Tx) putRevision(r *Revision, d *Definition) error {
	sealed, err := t.store.sealJSON(r.owner(), d)
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO revisions (pipeline, number, created_at, refusal, definition) VALUES ($1, $2, $3, '', $4)
		ON CONFLICT (pipeline, number) DO UPDATE SET created_at = excluded.created_at, definition = excluded.definition`, r.Pipeline, r.Number, t.Now.UnixMicro(), sealed)
}

// RefuseRevision records why one did not start.
func (t *Tx) RefuseRevision(pipeline string, number int, code fault.Code) error {
	return t.exec(`UPDATE revisions SET refusal = $1 WHERE pipeline = $2 AND number = $3`, code, pipeline, number)
}

func sameJSON(a, b *Definition) bool {
	first, _ := json.Marshal(a) // text always marshals
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}
