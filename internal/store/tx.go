package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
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

type querier interface {
	Exec(query string, arguments ...any) (sql.Result, error)
	Query(query string, arguments ...any) (*sql.Rows, error)
	QueryRow(query string, arguments ...any) *sql.Row
}

// Change calls use in a transaction, while no other Change is under way in any process. Use must be quick, and reach nothing else.
func (s *Store) Change(ctx context.Context, use func(*Tx) error) error {
	return s.write(ctx, func(tx *sql.Tx) error { return s.with(tx, s.dialect().alone, use) })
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

type scanner interface{ Scan(into ...any) error }

// one makes a missing row nil.
func one[T any](found *T, err error) (*T, error) {
	if err != nil {
		return nil, unlessMissing(err)
	}
	return found, nil
}

func all[T any](q querier, scan func(scanner) (*T, error), query string, arguments ...any) (found []*T, _ error) {
	rows, err := q.Query(query, arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		found = append(found, item)
	}
	return found, rows.Err()
}

// asJSON stores a value as text, and scans into a pointer.
type asJSON struct{ value any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}

func (j asJSON) Scan(stored any) error {
	var text sql.NullString
	return errors.Join(text.Scan(stored), json.Unmarshal([]byte(text.String), j.value))
}

// asTime stores a time in microseconds, and the zero time as NULL.
type asTime struct{ time *time.Time }

func (t asTime) Value() (driver.Value, error) {
	return sql.NullInt64{Int64: t.time.UnixMicro(), Valid: !t.time.IsZero()}.Value()
}

func (t asTime) Scan(stored any) error {
	var micros sql.NullInt64
	err := micros.Scan(stored)
	if micros.Valid {
		*t.time = time.UnixMicro(micros.Int64).UTC()
	}
	return err
}
