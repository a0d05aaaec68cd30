// Package store keeps what Penstock remembers between runs, in SQLite.
package store

import (
	"context"
	"crypto/cipher"
	"database/sql"
	"embed"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver

	"github.com/penstock-io/penstock/fault"
)

// A released migration is never edited: its number is the store's format version.
//
//go:embed migrations/*.sql
var migrations embed.FS

// Folder is Penstock's own in a workspace.
const Folder = ".penstock"

// Memory is the URL of a store that ends with its process.
const Memory = "memory"

// Store is made by its first write. Until then it reads as empty.
type Store struct {
	// path is "" for a store in memory.
	path string

	mu sync.Mutex
	db *sql.DB
	// key is nil until something is sealed or opened.
	key cipher.AEAD
	// claimed holds the pipelines that this process is running.
	claimed sync.Map
}

// New does no I/O. An empty URL names the workspace's own store.
func New(workspace, storeURL string) (*Store, error) {
	path, isFile := strings.CutPrefix(storeURL, "sqlite:")
	switch {
	case storeURL == Memory:
		return &Store{}, nil
	case storeURL == "":
		path = filepath.Join(Folder, "store.db")
	case !isFile || path == "":
		return nil, fault.New(fault.InvalidArgument, "the store's URL is not of a kind that this release has").Suggest("Use sqlite:PATH or memory.")
	}
	if path = strings.TrimPrefix(path, "//"); !filepath.IsAbs(path) {
		path = filepath.Join(workspace, path)
	}
	return &Store{path: path}, nil
}

// Files lists the files that the store may keep.
func (s *Store) Files() []string {
	if s.path == "" {
		return nil
	}
	return []string{s.path, s.path + "-wal", s.path + "-shm", s.path + "-journal", s.path + ".lock", s.path + claimsSuffix, s.path + keySuffix}
}

// Close closes the database, if it was opened.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return nil
	}
	db := s.db
	s.db = nil
	return s.failure(db.Close())
}

func (s *Store) connect(options string) (*sql.DB, error) {
	address := ":memory:"
	if s.path != "" {
		address = "file:" + (&url.URL{Path: filepath.ToSlash(s.path)}).EscapedPath()
	}
	db, err := sql.Open("sqlite", address+"?_pragma=busy_timeout(30000)&"+options)
	if err == nil {
		// SQLite has one writer, and a database in memory belongs to its connection.
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// write makes or migrates the store if need be, then calls use. Statements take
// no context: they are short, and interrupting one would close its connection.
func (s *Store) write(ctx context.Context, use func(*sql.DB) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		if err := s.open(ctx); err != nil {
			return s.failure(err)
		}
	}
	return s.failure(use(s.db))
}

func (s *Store) open(ctx context.Context) error {
	if s.path != "" {
		if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
			return err
		}
		// Neither the switch to WAL nor a migration waits for another process that is doing the same.
		lock := flock.New(s.path + ".lock")
		if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
			return err
		}
		defer func() { _ = lock.Unlock() }()
	}
	db, err := s.connect("_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err != nil {
		return err
	}
	if err := migrate(ctx, db); err != nil {
		return errors.Join(err, db.Close())
	}
	s.db = db
	return nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	if version, latest, err := versionOf(ctx, db); err != nil || version == latest {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithTableName("penstock_migrations"))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// versionOf returns the store's format version and this release's. It refuses a store that has a later one.
func versionOf(ctx context.Context, db *sql.DB) (version, latest int, _ error) {
	known, err := migrations.ReadDir("migrations")
	if err != nil {
		return 0, 0, err
	}
	err = db.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'penstock_migrations'`).Scan(&version)
	if err == nil && version > 0 {
		err = db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM penstock_migrations`).Scan(&version)
	}
	if version > len(known) {
		err = fault.New(fault.StoreNewer, "the store has format %d, and this release reads up to %d", version, len(known))
	}
	return version, len(known), err
}

// read calls use if the store has been made, and changes nothing.
func (s *Store) read(ctx context.Context, use func(*sql.DB) error) error {
	return s.readSince(ctx, 1, use)
}

// readSince is read for the tables that a later format version added. An earlier store has none of their rows.
func (s *Store) readSince(ctx context.Context, since int, use func(*sql.DB) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		return s.failure(use(s.db))
	}
	if _, err := os.Stat(s.path); s.path == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Not mode=ro: such a connection leaves its WAL files behind.
	db, err := s.connect("mode=rw&_pragma=query_only(1)")
	if err != nil {
		return s.failure(err)
	}
	version, _, err := versionOf(ctx, db)
	if err == nil && version >= since {
		err = use(db)
	}
	return s.failure(errors.Join(err, db.Close()))
}

func (s *Store) failure(err error) error {
	if _, coded := errors.AsType[*fault.Error](err); err == nil || coded || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.New(fault.StoreFailed, "cannot use the store %s: %w", s.path, err)
}
