package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"

	"github.com/penstock-io/penstock/fault"
)

// postgres is a schema of a database that any number of processes share.
type postgres struct {
	config *pgx.ConnConfig
	schema string

	mu sync.Mutex
	// holder is the session whose advisory locks are this process's claims.
	holder *pgx.Conn
}

const postgresNow = `SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint`

// lockOn is the key of an advisory lock, whose name is SQL. Two stores in one database have their own.
func lockOn(name string) string {
	return `hashtextextended('penstock store ' || current_setting('search_path') || ' ' || ` + name + `, 0)`
}

var postgresDialect = dialect{goose: goose.DialectPostgres, migrations: "migrations/postgres",
	versioned: `SELECT count(to_regclass('penstock_migrations'))`, now: postgresNow,
	alone: postgresNow + ` FROM pg_advisory_xact_lock(` + lockOn(`'state'`) + `)`, keep: ` FOR KEY SHARE`}

const sessionPrefix = "penstock "

func newPostgres(url, id string) (*postgres, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The parser's words could quote the password.
		return nil, fault.New(fault.InvalidArgument, "the store's URL cannot be read").Suggest("Write postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded.")
	}
	p := &postgres{config: config, schema: cmp.Or(config.RuntimeParams["search_path"], "penstock")}
	if strings.ContainsAny(p.schema, `,"`) {
		return nil, fault.New(fault.InvalidArgument, "the store's search_path must be one schema's name, without quotes")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	maps.Copy(config.RuntimeParams, map[string]string{
		"search_path": pgx.Identifier{p.schema}.Sanitize(), "application_name": sessionPrefix + id,
		// A frozen process must lose its transaction's locks well before the others' leases lapse.
		"idle_in_transaction_session_timeout": "5s",
		// Each statement must see what was committed while it waited for a lock.
		"default_transaction_isolation": "read committed",
	})
	return p, nil
}

func (p *postgres) String() string  { return "in the database " + p.config.Database }
func (*postgres) dialect() *dialect { return &postgresDialect }
func (*postgres) files() []string   { return nil }

func (*postgres) queue(db *sql.DB) riverdriver.Driver[*sql.Tx] { return riverdatabasesql.New(db) }

func (p *postgres) peek() (*sql.DB, error) { return stdlib.OpenDB(*p.config), nil }

func (p *postgres) open(ctx context.Context, migrate func(*sql.DB) error) (*sql.DB, error) {
	guard, err := pgx.ConnectConfig(ctx, p.config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = guard.Close(ctx) }() // which ends its lock
	if _, err := guard.Exec(ctx, `SELECT pg_advisory_lock(`+lockOn(`'migration'`)+`)`); err != nil {
		return nil, err
	}
	// IF NOT EXISTS would need the right to create one even when it exists.
	var exists bool
	if err = guard.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, p.schema).Scan(&exists); err == nil && !exists {
		_, err = guard.Exec(ctx, `CREATE SCHEMA `+pgx.Identifier{p.schema}.Sanitize())
	}
	if err != nil {
		return nil, err
	}
	const connections = 6
	db := stdlib.OpenDB(*p.config)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	if err := migrate(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

var (
	claimLock = lockOn(`'claim ' || $1`)
	// evictLapsed ends the session that holds a claim, if it is a server's whose lease has lapsed. It follows pg_locks in halving the key.
	evictLapsed = `
SELECT pg_terminate_backend(l.pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid) JOIN nodes n ON a.application_name = '` + sessionPrefix + `' || n.id
WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 AND (l.classid::bigint << 32 | l.objid::bigint) = ` + claimLock + `
	AND a.datname = current_database() AND n.lease_until < (` + postgresNow + `)`
)

func (p *postgres) lock(ctx context.Context, pipeline string) (unlock func(), _ error) {
	for deadline := time.Now().Add(claimPatience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(claimPatience / 20) {
		var locked bool
		err := p.hold(func(ctx context.Context, holder *pgx.Conn) error {
			err := holder.QueryRow(ctx, `SELECT pg_try_advisory_lock(`+claimLock+`)`, pipeline).Scan(&locked)
			if err == nil && !locked {
				_, err = holder.Exec(ctx, evictLapsed, pipeline)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if locked {
			return func() {
				_ = p.hold(func(ctx context.Context, holder *pgx.Conn) error { // a session that has ended holds nothing
					_, err := holder.Exec(ctx, `SELECT pg_advisory_unlock(`+claimLock+`)`, pipeline)
					return err
				})
			}, nil
		}
	}
	return nil, ctx.Err()
}

// hold uses the holder, which no one run's cancellation may close. It replaces one that the server has ended.
func (p *postgres) hold(use func(context.Context, *pgx.Conn) error) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*p.config.ConnectTimeout)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holder != nil {
		if err := use(ctx, p.holder); !p.holder.IsClosed() {
			return err
		}
	}
	if p.holder, err = pgx.ConnectConfig(ctx, p.config); err != nil {
		return err
	}
	return use(ctx, p.holder)
}

func (*postgres) check(db *sql.DB) error {
	var writable bool
	err := db.QueryRow(`SELECT has_table_privilege('runs', 'INSERT') AND NOT pg_is_in_recovery()`).Scan(&writable)
	if err == nil && !writable {
		return fault.New(fault.StoreFailed, "the store cannot be written").Suggest("Connect to the primary server, as the user who owns the store's schema.")
	}
	return err
}

func (p *postgres) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holder == nil {
		return nil
	}
	return p.holder.Close(context.Background())
}
