package store

import (
	"context"
	"database/sql"
	"maps"
	"strings"
)

// Notes is what one pipeline's connectors and engine remember between runs.
type Notes struct {
	store    *Store
	pipeline string
}

// Notes returns the pipeline's notes.
func (s *Store) Notes(pipeline string) Notes { return Notes{s, pipeline} }

// Get returns "" for a key that was never put.
func (n Notes) Get(ctx context.Context, key string) (value string, err error) {
	err = n.store.read(ctx, func(db *sql.DB) error {
		return unlessMissing(db.QueryRow(`SELECT value FROM notes WHERE pipeline = $1 AND key = $2`, n.pipeline, key).Scan(&value))
	})
	return value, err
}

// Put returns once the value is durable.
func (n Notes) Put(ctx context.Context, key, value string) error {
	return n.store.write(ctx, func(tx *sql.Tx) error { return n.put(tx, key, value) })
}

func (n Notes) put(tx *sql.Tx, key, value string) error {
	_, err := tx.Exec(`INSERT INTO notes (pipeline, key, value) VALUES ($1, $2, $3)
		ON CONFLICT (pipeline, key) DO UPDATE SET value = excluded.value`, n.pipeline, key, value)
	return err
}

// Having returns those, unless empty, whose keys have this in them.
func (n Notes) Having(ctx context.Context, inKey string) (values map[string]string, err error) {
	values = map[string]string{}
	err = n.store.read(ctx, func(db *sql.DB) (err error) {
		values, err = pairs[string, string](db, `SELECT key, value FROM notes WHERE pipeline = $1`, n.pipeline)
		return err
	})
	maps.DeleteFunc(values, func(key, value string) bool { return !strings.Contains(key, inKey) || value == "" })
	return values, err
}
