package store

import (
	"context"
	"database/sql"
	"time"
)

// deploymentsSince is the format version that added deployments and all that servers keep.
const deploymentsSince = 3

// Tx is the state of runs and deployments, during one call of Change or View.
type Tx struct {
	querier
	store *Store
	// Now is by the database's clock, on which all its processes agree.
	Now time.Time
}

// Change calls use in a transaction, while no other Change is under way in any process. Use must be quick, and reach nothing else.
func (s *Store) Change(ctx context.Context, use func(*Tx) error) error {
	if tried, err := s.execute(ctx, use); tried {
		return err
	}
	return s.alone(ctx, use)
}

func (s *Store) alone(ctx context.Context, use func(*Tx) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.transact(ctx, func(tx *sql.Tx) error { return s.with(tx, s.dialect().alone, use) })
}

// View calls use if the store can have deployments. Others' changes may come between its reads.
func (s *Store) View(ctx context.Context, use func(*Tx) error) error {
	return s.readSince(ctx, deploymentsSince, func(db *sql.DB) error { return s.with(db, s.dialect().now, use) })
}

func (s *Store) with(q querier, clock string, use func(*Tx) error) error {
	t := &Tx{querier: q, store: s}
	if err := q.QueryRow(clock).Scan(asTime{&t.Now}); err != nil {
		return err
	}
	return use(t)
}

// SQL returns the transaction of a Change, for River to join.
func (t *Tx) SQL() *sql.Tx { return t.querier.(*sql.Tx) }

func (t *Tx) exec(statement string, arguments ...any) error {
	_, err := t.Exec(statement, arguments...)
	return err
}
