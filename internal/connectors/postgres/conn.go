package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// conn is a connection, used by one goroutine at a time.
type conn struct {
	pg *pgconn.PgConn
	// moneyScale is how many digits of a money value stand after the point here.
	moneyScale int
	// patient says that the user has chosen how long to wait for a lock.
	patient bool
	types   map[typeID]*columnType
}

// textSettings fix how values are spelt and read, whatever the server, database
// or role prefers. They are local to the transaction, as a pooler needs.
const textSettings = `SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';
	SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'; SET LOCAL array_nulls = on;
	SET LOCAL xmloption = 'content'; SET LOCAL standard_conforming_strings = on; SET LOCAL synchronize_seqscans = off`

func connect(ctx context.Context, address *address) (*conn, error) {
	config, err := address.config()
	if err != nil {
		return nil, err
	}
	pg, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, &connectError{err, config}
	}
	c := &conn{pg: pg, types: map[typeID]*columnType{}}
	facts, err := c.row(ctx, `SELECT pg_catalog.scale(1::pg_catalog.money::pg_catalog.numeric), pg_catalog.current_setting('lock_timeout')`)
	if err != nil {
		c.close()
		return nil, err
	}
	c.moneyScale, c.patient = facts.int(0), facts[1] != "0"
	return c, nil
}

// connect gives a failure this end's code.
func (e end) connect(ctx context.Context, address *address) (*conn, error) {
	c, err := connect(ctx, address)
	return c, e.explain(ctx, "connect to PostgreSQL", err)
}

// begin starts a transaction without taking its snapshot.
func (c *conn) begin(ctx context.Context, mode string) error {
	script := "BEGIN " + mode + "; " + textSettings
	if !c.patient {
		// The lock may be held by this run's other end, which is waiting for this one.
		script += "; SET LOCAL lock_timeout = '15s'"
	}
	if c.moneyScale == 2 {
		// The C locale has this scale too, so only the spelling changes.
		script += "; SET LOCAL lc_monetary = 'C'"
	}
	return c.script(ctx, script)
}

// script runs statements that hold no text from outside, other than quoted names.
func (c *conn) script(ctx context.Context, sql string) error { return c.pg.Exec(ctx, sql).Close() }

// row is a result in text, with "" for NULL.
type row []string

func (r row) bool(i int) bool { return r[i] == "t" }

func (r row) int(i int) int {
	n, _ := strconv.Atoi(r[i]) // the server's own integer, or NULL for 0
	return n
}

func (r row) oid(i int) uint32 {
	n, _ := strconv.ParseUint(r[i], 10, 32) // likewise
	return uint32(n)
}

// query runs exactly one statement.
func (c *conn) query(ctx context.Context, sql string, arguments ...string) ([]row, error) {
	values := make([][]byte, len(arguments))
	for i, argument := range arguments {
		values[i] = append([]byte{}, argument...)
	}
	result := c.pg.ExecParams(ctx, sql, values, nil, nil, nil).Read()
	rows := make([]row, len(result.Rows))
	for i, cells := range result.Rows {
		for _, cell := range cells {
			rows[i] = append(rows[i], string(cell))
		}
	}
	return rows, result.Err
}

// row is query for at most one row. It is nil if there is none.
func (c *conn) row(ctx context.Context, sql string, arguments ...string) (row, error) {
	rows, err := c.query(ctx, sql, arguments...)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return rows[0], nil
}

func (c *conn) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.query(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// inCatalog runs look with only the catalog on the search path, so that the names that the server
// spells are qualified. The user's path is then restored: queries and triggers rely on it.
func (c *conn) inCatalog(ctx context.Context, look func() error) error {
	path, err := c.row(ctx, `SELECT pg_catalog.current_setting('search_path'), pg_catalog.set_config('search_path', 'pg_catalog', true)`)
	if err != nil {
		return err
	}
	if err := look(); err != nil {
		return err
	}
	_, err = c.query(ctx, `SELECT set_config('search_path', $1, true)`, path[0])
	return err
}

// farewell bounds the wait for a server that is being left.
const farewell = 3 * time.Second

// close rolls back, so that locks are free when it returns, and disconnects.
func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	// Errors do not matter: the server also rolls back when the connection ends.
	broken := c.pg.IsClosed()
	if !broken && c.pg.TxStatus() != 'I' {
		_ = c.script(ctx, "ROLLBACK")
	}
	_ = c.pg.Close(ctx)
	select {
	case <-c.pg.CleanupDone():
		// A server that is computing or waiting for a lock does not notice that its client has gone.
		if broken {
			_ = c.pg.CancelRequest(ctx)
		}
	case <-ctx.Done():
		_ = c.pg.Conn().Close()
	}
}
