package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"
)

// server is what matters of a server, and of the user, to reading its log.
type server struct {
	logID
	version        int
	level          string
	standby        bool
	slots, senders int
	freeSlots      int
	mayPublish     bool
	// user and database are spelt for SQL.
	user, database string
	// end is how far the log is on disk, and so can be read.
	end pglogrepl.LSN
	// senderTimeout is how long the server waits for a sign of life, or 0.
	senderTimeout time.Duration
}

const serverQuery = `
SELECT (SELECT system_identifier FROM pg_catalog.pg_control_system()), d.oid, pg_catalog.current_setting('server_version_num'),
	pg_catalog.current_setting('wal_level'), pg_catalog.pg_is_in_recovery(),
	pg_catalog.current_setting('max_replication_slots'), pg_catalog.current_setting('max_wal_senders'), (SELECT pg_catalog.count(*) FROM pg_catalog.pg_replication_slots),
	pg_catalog.has_database_privilege(d.oid, 'CREATE'), pg_catalog.quote_ident(session_user), pg_catalog.quote_ident(d.datname),
	CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_current_wal_flush_lsn() - '0/0' END,
	(SELECT setting FROM pg_catalog.pg_settings WHERE name = 'wal_sender_timeout')
FROM pg_catalog.pg_database d WHERE d.datname = pg_catalog.current_database()`

func (c *conn) describeServer(ctx context.Context) (server, error) {
	r, err := c.row(ctx, serverQuery)
	if err != nil {
		return server{}, err
	}
	return server{
		logID: logID{r[0], r.oid(1)}, version: r.int(2), level: r[3], standby: r.bool(4), slots: r.int(5), senders: r.int(6), freeSlots: r.int(5) - r.int(7),
		mayPublish: r.bool(8), user: r[9], database: r[10], end: r.lsn(11), senderTimeout: time.Duration(r.int(12)) * time.Millisecond,
	}, nil
}

// lsn reads a pg_lsn from which '0/0' was subtracted.
func (r row) lsn(i int) pglogrepl.LSN {
	n, _ := strconv.ParseUint(r[i], 10, 64) // the server's own integer, or NULL for 0
	return pglogrepl.LSN(n)
}

// flushLog commits an empty message if part of the log is not on disk, where asynchronous commits may be waiting.
const flushLog = `BEGIN READ WRITE; SET LOCAL synchronous_commit = local;
	SELECT pg_catalog.pg_logical_emit_message(true, 'penstock', '') WHERE pg_catalog.pg_current_wal_insert_lsn() > pg_catalog.pg_current_wal_flush_lsn();
	COMMIT`

// logEnd returns how far the log can be read. With flush, that takes in every transaction that has committed.
func (c *conn) logEnd(ctx context.Context, flush bool) (pglogrepl.LSN, error) {
	if flush {
		err := c.script(ctx, flushLog)
		if serverError(err, statePrivilege) != nil {
			err = c.script(ctx, "ROLLBACK") // what is left over comes with the next run
		}
		if err != nil {
			return 0, err
		}
	}
	r, err := c.row(ctx, `SELECT pg_catalog.pg_current_wal_flush_lsn() - '0/0'`)
	if err != nil {
		return 0, err
	}
	return r.lsn(0), nil
}

// await asks until the answer is yes, or the time is up.
func await(ctx context.Context, limit time.Duration, ask func() (bool, error)) (bool, error) {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if yes, err := ask(); yes || err != nil || time.Now().After(deadline) {
			return yes, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}
