package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
)

// ChangeState is where a change request has got to.
type ChangeState string

// The states. One becomes Executing in the very transaction that makes its change.
const (
	ChangePending     ChangeState = "pending_approval"
	ChangeApproved    ChangeState = "approved"
	ChangeExecuting   ChangeState = "executing"
	ChangeCompleted   ChangeState = "completed"
	ChangeFailed      ChangeState = "failed"
	ChangeRejected    ChangeState = "rejected"
	ChangeExpired     ChangeState = "expired"
	ChangeInvalidated ChangeState = "invalidated"
)

// Choices lists them.
func (ChangeState) Choices() []string {
	return []string{string(ChangePending), string(ChangeApproved), string(ChangeExecuting), string(ChangeCompleted),
		string(ChangeFailed), string(ChangeRejected), string(ChangeExpired), string(ChangeInvalidated)}
}

// Ended reports whether the state is final.
func (s ChangeState) Ended() bool {
	return s != ChangePending && s != ChangeApproved && s != ChangeExecuting
}

// ChangeRequest is a write that needs approval. Its JSON is part of the store's format.
type ChangeRequest struct {
	Seq       int64            `json:"-"`
	ID        string           `json:"-"`
	State     ChangeState      `json:"-"`
	Operation string           `json:"operation"`
	Target    string           `json:"target,omitempty"`
	Requester access.Principal `json:"requester"`
	// IdempotencyKey is the call's, if it had one.
	IdempotencyKey string    `json:"idempotency_key,omitempty"`
	CreatedAt      time.Time `json:"created_at"`
	ExpiresAt      time.Time `json:"expires_at"`
	DecidedBy      string    `json:"decided_by,omitempty"`
	DecidedAt      time.Time `json:"decided_at,omitzero"`
	Reason         string    `json:"reason,omitempty"`
	// Node is the server that has executed it, and RunID the run that it is.
	Node  string `json:"node,omitempty"`
	RunID string `json:"run_id,omitempty"`
	// Summary and Error are its envelope's, or Error says why it was never executed. Unseen says that its server was lost before there was one.
	Summary json.RawMessage `json:"summary,omitempty"`
	Error   *fault.Error    `json:"error,omitempty"`
	Unseen  bool            `json:"unseen,omitempty"`

	sealed []byte
}

// Asked is the part of a change request that may hold secrets. Its JSON is stored sealed.
type Asked struct {
	Arguments json.RawMessage `json:"arguments"`
	// Plan and Config are fit to be shown.
	Plan   json.RawMessage `json:"plan"`
	Config string          `json:"config,omitempty"`
	// Terms has a digest for each thing that must still be the same on approval.
	Terms map[string]string `json:"terms"`
}

// Overdue reports whether its time has run out, though its State does not say so yet.
func (c *ChangeRequest) Overdue(now time.Time) bool {
	return (c.State == ChangePending || c.State == ChangeApproved) && !now.Before(c.ExpiresAt)
}

const selectChanges = `SELECT seq, id, state, body, sealed FROM changes `

func scanChange(row scanner) (*ChangeRequest, error) {
	var c ChangeRequest
	return &c, row.Scan(&c.Seq, &c.ID, &c.State, asJSON{&c}, &c.sealed)
}

// AddChange records a request.
func (t *Tx) AddChange(c *ChangeRequest, asked *Asked) (err error) {
	if c.sealed, err = t.store.sealJSON("change:"+c.ID, asked); err != nil {
		return err
	}
	return t.exec(`INSERT INTO changes (id, state, updated_at, body, sealed) VALUES ($1, $2, $3, $4, $5)`, c.ID, c.State, t.Now.UnixMicro(), asJSON{c}, c.sealed)
}

// UpdateChange records all but what was asked.
func (t *Tx) UpdateChange(c *ChangeRequest) error {
	return t.exec(`UPDATE changes SET state = $1, updated_at = $2, body = $3 WHERE id = $4`, c.State, t.Now.UnixMicro(), asJSON{c}, c.ID)
}

// ChangeRequest returns nil if there is none.
func (t *Tx) ChangeRequest(id string) (*ChangeRequest, error) {
	return one(scanChange(t.QueryRow(selectChanges+`WHERE id = $1`, id)))
}

// ChangeRequest is a Tx's, in a store of any format version.
func (s *Store) ChangeRequest(ctx context.Context, id string) (c *ChangeRequest, err error) {
	err = s.readSince(ctx, accessSince, func(db *sql.DB) (err error) {
		c, err = (&Tx{querier: db}).ChangeRequest(id)
		return err
	})
	return c, err
}

// Asked unseals a request.
func (s *Store) Asked(c *ChangeRequest) (*Asked, error) {
	var asked Asked
	return &asked, s.failure(s.unsealJSON("change:"+c.ID, c.sealed, &asked))
}

// EachChange visits the requests before a Seq, newest first, until visit returns false. An empty state means all.
func (s *Store) EachChange(ctx context.Context, state ChangeState, before int64, visit func(*ChangeRequest) bool) error {
	const page = ` ORDER BY seq DESC LIMIT 20`
	query, arguments := selectChanges+`WHERE seq < $1`+page, []any{&before}
	if state != "" {
		query, arguments = selectChanges+`WHERE seq < $1 AND state = $2`+page, append(arguments, state)
	}
	return s.readSince(ctx, accessSince, func(db *sql.DB) error {
		for {
			found, err := all(db, scanChange, query, arguments...)
			if err != nil || len(found) == 0 || slices.ContainsFunc(found, func(c *ChangeRequest) bool { return !visit(c) }) {
				return err
			}
			before = found[len(found)-1].Seq
		}
	})
}

// PruneChanges deletes the requests that ended before a time.
func (s *Store) PruneChanges(ctx context.Context, before time.Time) error {
	return s.exec(ctx, `DELETE FROM changes WHERE updated_at < $1 AND state NOT IN ($2, $3, $4)`, before.UnixMicro(), ChangePending, ChangeApproved, ChangeExecuting)
}
