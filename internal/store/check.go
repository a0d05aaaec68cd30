package store

import (
	"context"
	"database/sql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Check says what state the store is in, or why a run could not use it. It changes nothing.
func (s *Store) Check(ctx context.Context) (state string, _ error) {
	if s.keyPath == "" {
		return "is in memory, and ends with the process", nil
	}
	state = "has not been made yet; the first run makes it"
	err := s.read(ctx, func(db *sql.DB) error {
		state = "is whole, and of a format that this release reads"
		return s.check(db)
	})
	if err != nil {
		return "", err
	}
	for _, name := range s.files()[:min(len(s.files()), 2)] {
		if err := connector.OwnPath(name).CheckWritable(); err != nil {
			return "", fault.New(fault.StoreFailed, "the store cannot be written: %w", err).
				Suggest("Make it and its folder writable (chmod -R u+w %s), or name another with --store.", Folder)
		}
	}
	return state, nil
}
