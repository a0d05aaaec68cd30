package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite" // the driver

	"github.com/penstock-io/penstock/fault"
)

// sqliteFile is in memory if it has no path.
type sqliteFile struct{ path string }

const sqliteNow = `SELECT CAST(unixepoch('subsec') * 1000000 AS INTEGER)`

// Every transaction takes the file's one write lock as it begins, so none needs another.
var sqliteDialect = dialect{goose: goose.DialectSQLite3, migrations: "migrations/sqlite",
	versioned: `SELECT count(*) FROM sqlite_schema WHERE name = 'penstock_migrations'`, now: sqliteNow, alone: sqliteNow}

const claimsSuffix = ".running"

func (f *sqliteFile) String() string  { return cmp.Or(f.path, Memory) }
func (*sqliteFile) dialect() *dialect { return &sqliteDialect }
func (*sqliteFile) close() error      { return nil }

func (*sqliteFile) queue(db *sql.DB) riverdriver.Driver[*sql.Tx] { return riversqlite.New(db) }

func (f *sqliteFile) files() []string {
	return []string{f.path, f.path + "-wal", f.path + "-shm", f.path + "-journal", f.path + ".lock", f.path + claimsSuffix}
}

func (f *sqliteFile) connect(options string) (*sql.DB, error) {
	address := ":memory:"
	if f.path != "" {
		address = "file:" + (&url.URL{Path: filepath.ToSlash(f.path)}).EscapedPath()
	}
	db, err := sql.Open("sqlite", address+"?_pragma=busy_timeout(30000)&"+options)
	if err == nil {
		// SQLite has one writer, and a database in memory belongs to its connection.
		db.SetMaxOpenConns(1)
	}
	return db, err
}

func (f *sqliteFile) peek() (*sql.DB, error) {
	if _, err := os.Stat(f.path); f.path == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// Not mode=ro: such a connection leaves its WAL files behind.
	return f.connect("mode=rw&_pragma=query_only(1)")
}

func (f *sqliteFile) open(ctx context.Context, migrate func(*sql.DB) error) (*sql.DB, error) {
	if f.path != "" {
		// Neither the switch to WAL nor a migration waits for another process that is doing the same.
		unlock, err := lockFile(ctx, f.path+".lock")
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	db, err := f.connect("_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	if err := migrate(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// lockFile waits for the lock, and makes the file and its folder if need be.
func lockFile(ctx context.Context, path string) (unlock func(), _ error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil // it ends with the process in any case
}

func (f *sqliteFile) lock(ctx context.Context, pipeline string) (unlock func(), err error) {
	if f.path == "" {
		return func() {}, nil
	}
	waiting, cancel := context.WithTimeout(ctx, claimPatience)
	defer cancel()
	unlock, err = lockFile(waiting, filepath.Join(f.path+claimsSuffix, fmt.Sprintf("%x", sha256.Sum256([]byte(pipeline)))))
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, nil
	}
	return unlock, err
}

func (*sqliteFile) check(db *sql.DB) error {
	var state string
	if err := db.QueryRow(`PRAGMA quick_check(1)`).Scan(&state); err != nil || state == "ok" {
		return err
	}
	return fault.New(fault.StoreFailed, "the store is damaged: %s", state).Suggest("Restore it from a backup, or move it aside to start with an empty one.")
}
