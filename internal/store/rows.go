package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"time"
)

type querier interface {
	Exec(query string, arguments ...any) (sql.Result, error)
	Query(query string, arguments ...any) (*sql.Rows, error)
	QueryRow(query string, arguments ...any) *sql.Row
}

type scanner interface{ Scan(into ...any) error }

// one makes a missing row nil.
func one[T any](found *T, err error) (*T, error) {
	if err != nil {
		return nil, unlessMissing(err)
	}
	return found, nil
}

func eachRow(q querier, visit func(scanner) error, query string, arguments ...any) error {
	rows, err := q.Query(query, arguments...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func all[T any](q querier, scan func(scanner) (*T, error), query string, arguments ...any) (found []*T, _ error) {
	err := eachRow(q, func(row scanner) error {
		item, err := scan(row)
		found = append(found, item)
		return err
	}, query, arguments...)
	if err != nil {
		return nil, err
	}
	return found, nil
}

// pairs takes a query of two columns.
func pairs[K comparable, V any](q querier, query string, arguments ...any) (map[K]V, error) {
	found := map[K]V{}
	return found, eachRow(q, func(row scanner) error {
		var key K
		var value V
		err := row.Scan(&key, &value)
		found[key] = value
		return err
	}, query, arguments...)
}

func unlessMissing(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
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
