package store

import (
	"context"
	"database/sql"
	"embed"
	"io/fs"
	"log/slog"

	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/penstock-io/penstock/fault"
)

// A released migration is never edited: its number is the store's format version.
//
//go:embed migrations
var migrations embed.FS

func (s *Store) migrate(ctx context.Context, db *sql.DB) error {
	if version, latest, err := s.versionOf(ctx, db); err != nil || version == latest {
		return err
	}
	files, err := fs.Sub(migrations, s.dialect().migrations)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(s.dialect().goose, db, files, goose.WithTableName("penstock_migrations"))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// versionOf returns the store's format version and this release's. It refuses a store that has a later one.
func (s *Store) versionOf(ctx context.Context, db *sql.DB) (version, latest int, _ error) {
	known, err := migrations.ReadDir(s.dialect().migrations)
	if err != nil {
		return 0, 0, err
	}
	err = db.QueryRowContext(ctx, s.dialect().versioned).Scan(&version)
	if err == nil && version > 0 {
		err = db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM penstock_migrations`).Scan(&version)
	}
	if version > len(known) {
		err = fault.New(fault.StoreNewer, "the store has format %d, and this release reads up to %d", version, len(known))
	}
	return version, len(known), err
}

// Queue brings River's own tables up to date, which only a server needs, and returns its driver.
func (s *Store) Queue(ctx context.Context) (riverdriver.Driver[*sql.Tx], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		return nil, fault.New(fault.Internal, "the queue must be opened before the store's first write")
	}
	var err error
	s.db, err = s.open(ctx, func(db *sql.DB) error {
		if err := s.migrate(ctx, db); err != nil {
			return err
		}
		migrator, err := rivermigrate.New(s.queue(db), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
		if err == nil {
			_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		}
		return err
	})
	if err != nil {
		return nil, s.failure(err)
	}
	return s.queue(s.db), nil
}
