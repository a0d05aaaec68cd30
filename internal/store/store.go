// Package store keeps what Penstock remembers between runs, in SQLite or PostgreSQL.
package store

import (
	"context"
	"crypto/cipher"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"sync"

	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"

	"github.com/penstock-io/penstock/fault"
)

// Folder is Penstock's own in a workspace.
const Folder = ".penstock"

// Memory is the URL of a store that ends with its process.
const Memory = "memory"

// Store is made by its first write. Until then it reads as empty.
type Store struct {
	*database
	// lease, unless it is "", is the one that each write must still hold.
	lease string
}

// database is what a store and its fenced views share.
type database struct {
	backend
	// id names this process to the others that use the store.
	id string
	// keyPath is "" for a store in memory.
	keyPath string

	mu sync.Mutex
	// db is nil until the store has been made or brought up to date.
	db *sql.DB

	// changing keeps all but one of this process's changes out of the database's queue for its lock.
	// If the process froze, each in that queue would hold up the other servers until its own timeout.
	changing sync.Mutex

	keyMu sync.Mutex
	// key is nil until something is sealed or opened.
	key cipher.AEAD
	// claimed holds the pipelines that this process is running.
	claimed sync.Map
	audits  auditQueue
}

// backend is what differs between the two databases. All other SQL is the same for both.
type backend interface {
	// String names it without a password.
	String() string
	dialect() *dialect
	files() []string
	// peek returns a connection that changes nothing, or nil if there surely is no store.
	peek() (*sql.DB, error)
	// open makes the database, and calls migrate while no other process can.
	open(ctx context.Context, migrate func(*sql.DB) error) (*sql.DB, error)
	queue(db *sql.DB) riverdriver.Driver[*sql.Tx]
	// lock returns nil if another process has the pipeline. The lock ends with this process.
	lock(ctx context.Context, pipeline string) (unlock func(), _ error)
	check(db *sql.DB) error
	close() error
}

type dialect struct {
	goose      goose.Dialect
	migrations string
	// versioned counts the tables named penstock_migrations.
	versioned string
	// now selects the time in microseconds, and alone does so once it has kept all other changes of state out.
	now, alone string
	// keep, after a SELECT, keeps its rows from being deleted or given another lease until the transaction ends.
	keep string
}

// New does no I/O. An empty URL names the workspace's own store.
func New(workspace, storeURL string) (*Store, error) {
	d := &database{id: NewID("node")}
	path, isFile := strings.CutPrefix(storeURL, "sqlite:")
	switch {
	case storeURL == Memory:
		d.backend = &sqliteFile{}
		return &Store{database: d}, nil
	case strings.HasPrefix(storeURL, "postgres://") || strings.HasPrefix(storeURL, "postgresql://"):
		server, err := newPostgres(storeURL, d.id)
		d.backend, d.keyPath = server, filepath.Join(workspace, Folder, "store"+keySuffix)
		return &Store{database: d}, err
	case storeURL == "":
		path = filepath.Join(Folder, "store.db")
	case !isFile || path == "":
		return nil, fault.New(fault.InvalidArgument, "the store's URL is not of a kind that this release has").Suggest("Use sqlite:PATH, postgres://… or memory.")
	}
	if path = strings.TrimPrefix(path, "//"); !filepath.IsAbs(path) {
		path = filepath.Join(workspace, path)
	}
	d.backend, d.keyPath = &sqliteFile{path}, path+keySuffix
	return &Store{database: d}, nil
}

// Files lists the files that the store may keep.
func (s *Store) Files() []string {
	if s.keyPath == "" {
		return nil
	}
	return append(s.files(), s.keyPath, s.keyPath+".lock", s.keyPath+".new")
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
	return s.failure(errors.Join(s.close(), db.Close()))
}

// made makes or migrates the store if need be.
func (s *Store) made(ctx context.Context) (_ *sql.DB, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		s.db, err = s.open(ctx, func(db *sql.DB) error { return s.migrate(ctx, db) })
	}
	return s.db, s.failure(err)
}

func (s *Store) transact(ctx context.Context, use func(*sql.Tx) error) error {
	db, err := s.made(ctx)
	if err != nil {
		return err
	}
	tx, err := db.Begin()
	if err != nil {
		return s.failure(err)
	}
	defer func() { _ = tx.Rollback() }() // it fails only after a commit, or with its connection
	if s.lease != "" {
		if err = tx.QueryRow(`SELECT 1 FROM tasks WHERE lease = $1`+s.dialect().keep, s.lease).Scan(new(int)); errors.Is(err, sql.ErrNoRows) {
			return LeaseLost()
		}
	}
	if err == nil {
		err = use(tx)
	}
	if err == nil {
		err = tx.Commit()
	}
	return s.failure(err)
}

// write calls use in a transaction. Statements take no context: they are short, and interrupting one would close its connection.
func (s *Store) write(ctx context.Context, use func(*sql.Tx) error) error {
	if tried, err := s.execute(ctx, func(t *Tx) error { return use(t.SQL()) }); tried {
		return err
	}
	return s.transact(ctx, use)
}

// exec is write for one statement.
func (s *Store) exec(ctx context.Context, statement string, arguments ...any) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(statement, arguments...)
		return err
	})
}

// Under returns a view of the store whose writes fail once the lease is no longer held.
func (s *Store) Under(lease string) *Store { return &Store{s.database, lease} }

// LeaseLost is the error of a process whose run has been given to another.
func LeaseLost() *fault.Error {
	return fault.New(fault.RunInterrupted, "this server no longer holds the run's lease")
}

// read calls use if the store has been made, and changes nothing.
func (s *Store) read(ctx context.Context, use func(*sql.DB) error) error {
	return s.readSince(ctx, 1, use)
}

// readSince is read for the tables that a later format version added. An earlier store has none of their rows.
func (s *Store) readSince(ctx context.Context, since int, use func(*sql.DB) error) error {
	s.mu.Lock()
	db := s.db
	s.mu.Unlock()
	if db != nil {
		return s.failure(use(db))
	}
	db, err := s.peek()
	if db == nil {
		return s.failure(err)
	}
	version, _, err := s.versionOf(ctx, db)
	if err == nil && version >= since {
		err = use(db)
	}
	return s.failure(errors.Join(err, db.Close()))
}

func (s *Store) failure(err error) error {
	if _, coded := errors.AsType[*fault.Error](err); err == nil || coded || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.New(fault.StoreFailed, "cannot use the store %s: %w", s.backend, err)
}
