package store

import (
	"context"
	"database/sql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Check says what state the store is in, or why a run could not use it. It changes nothing.
func (s *Store) Check(ctx context.Context) (state string, _ error) {
	if s.path == "" {
		return "is in memory, and ends with the process", nil
	}
	state = "has not been made yet; the first run makes it"
	err := s.read(ctx, func(db *sql.DB) error {
		if err := db.QueryRow(`PRAGMA quick_check(1)`).Scan(&state); err != nil || state == "ok" {
			state = "is whole, and of a format that this release reads"
			return err
		}
		return fault.New(fault.StoreFailed, "the store is damaged: %s", state).Suggest("Restore it from a backup, or move it aside to start with an empty one.")
	})
	if err != nil {
		return "", err
	}
	for _, name := range []string{s.path, s.path + "-wal"} {
		if err := connector.OwnPath(name).CheckWritable(); err != nil {
			return "", fault.New(fault.StoreFailed, "the store cannot be written: %w", err).
				Suggest("Make it and its folder writable (chmod -R u+w %s), or name another with --store.", Folder)
		}
	}
	return state, nil
}
