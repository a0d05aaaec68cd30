package store

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/penstock-io/penstock/fault"
)

// Execution ties an approved change request to the first write that is made for it. Both are committed or neither is,
// so however many servers try, and whenever one dies, the change is made once.
type Execution struct {
	id       string
	database *database
	// turn keeps a second write from starting before it is known whether the first was committed.
	turn sync.Mutex
	made atomic.Bool
}

type executionKey struct{}

// Execute returns one for a request. It has no effect before Bind.
func (s *Store) Execute(id string) *Execution { return &Execution{id: id, database: s.database} }

// Bind returns the context for the request's writes.
func (e *Execution) Bind(ctx context.Context) context.Context {
	return context.WithValue(ctx, executionKey{}, e)
}

// Made reports whether that first write has been committed.
func (e *Execution) Made() bool { return e.made.Load() }

// execute calls use as the first write of the Execution in ctx, if there is one and it is not yet made.
func (s *Store) execute(ctx context.Context, use func(*Tx) error) (tried bool, _ error) {
	e, _ := ctx.Value(executionKey{}).(*Execution)
	if e == nil || e.database != s.database || e.Made() {
		return false, nil
	}
	e.turn.Lock()
	defer e.turn.Unlock()
	if e.Made() {
		return false, nil
	}
	err := s.alone(ctx, func(t *Tx) error { return e.around(t, use) })
	e.made.Store(err == nil)
	return true, err
}

func (e *Execution) around(t *Tx, use func(*Tx) error) error {
	c, err := t.ChangeRequest(e.id)
	if err != nil {
		return err
	} else if c == nil || c.State != ChangeApproved {
		return fault.New(fault.ChangeDecided, "another server has dealt with %s", e.id)
	}
	var latest int64
	if err := t.QueryRow(`SELECT coalesce(max(seq), 0) FROM runs`).Scan(&latest); err != nil {
		return err
	}
	if err := use(t); err != nil {
		return err
	}
	// No other run can have been added meanwhile.
	if err := unlessMissing(t.QueryRow(`SELECT id FROM runs WHERE seq > $1`, latest).Scan(&c.RunID)); err != nil {
		return err
	}
	c.State, c.Node = ChangeExecuting, t.store.id
	return t.UpdateChange(c)
}
