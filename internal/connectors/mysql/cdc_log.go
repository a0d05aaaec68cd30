package mysql

import (
	"context"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/penstock-io/penstock/fault"
)

// binaryLog is a server's, at one moment.
type binaryLog struct {
	conn *conn
	// end has no Born, and on MariaDB its GTIDs may be a little earlier than its offset.
	end place
	// executed is what covers the transactions that the server has logged up to then.
	executed string
	sizes    map[string]uint64
	births   map[string]uint32
	// only and ignored list databases, as the server's filters do.
	only, ignored []string
}

func (c *conn) describeLog(ctx context.Context) (*binaryLog, error) {
	log := &binaryLog{conn: c, sizes: map[string]uint64{}, births: map[string]uint32{}}
	facts, err := c.row(ctx, pick(c.maria, "SELECT @@server_id, 'ON', @@gtid_binlog_state, @@gtid_binlog_pos", "SELECT @@server_uuid, @@gtid_mode, @@global.gtid_executed, ''"))
	if err != nil {
		return nil, err
	}
	status, err := c.logStatus(ctx)
	if err != nil {
		return nil, err
	}
	log.end, log.executed = place{Server: facts[0], File: status[0], Offset: uint64(status.int(1))}, facts[2]
	if log.only, log.ignored = strings.Split(status[2], ","), strings.Split(status[3], ","); facts[1] == "ON" {
		log.end.GTIDs = new(parseGTIDs(pick(c.maria, facts[3], status[len(status)-1])).String())
	}
	files, err := c.query(ctx, "SHOW BINARY LOGS")
	for _, file := range files {
		log.sizes[file[0]] = uint64(file.int(1))
	}
	return log, err
}

func (c *conn) logStatus(ctx context.Context) (row, error) {
	status, err := c.row(ctx, pick(c.maria || c.before(8, 2), "SHOW MASTER STATUS", "SHOW BINARY LOG STATUS"))
	switch {
	case denied(err):
		return nil, c.lacks("see the binary log's position", "REPLICATION CLIENT, REPLICATION SLAVE", "*.*")
	case err == nil && status == nil:
		return nil, fault.New(fault.SourceUnprepared, "the server keeps no binary log")
	}
	return status, err
}

// before reports whether the server is older than a version.
func (c *conn) before(major, minor int) bool {
	own := append(row(strings.Split(c.version, ".")), "0")
	return own.int(0) < major || (own.int(0) == major && own.int(1) < minor)
}

// born reads when a file was begun. Only the file's first event tells.
func (l *binaryLog) born(ctx context.Context, file string) (uint32, error) {
	if born, known := l.births[file]; known {
		return born, nil
	}
	w, err := openWire(ctx, l.conn.address, place{File: file, Offset: firstOffset})
	if err != nil {
		return 0, err
	}
	defer w.close()
	for {
		event, err := w.next(ctx, silence)
		if err != nil {
			return 0, err
		} else if event != nil && event.Header.EventType == replication.FORMAT_DESCRIPTION_EVENT {
			l.births[file] = event.Header.Timestamp
			return event.Header.Timestamp, nil
		}
	}
}

// snapshotPlace is where MariaDB's log stood when the connection's snapshot was taken.
func (l *binaryLog) snapshotPlace(ctx context.Context) (place, error) {
	rows, err := l.conn.query(ctx, `SHOW SESSION STATUS LIKE 'binlog\_snapshot\_%'`)
	at := place{Server: l.end.Server}
	for _, r := range rows {
		if strings.EqualFold(r[0], "binlog_snapshot_file") {
			at.File = r[1]
		} else if strings.EqualFold(r[0], "binlog_snapshot_position") {
			at.Offset = uint64(r.int(1))
		}
	}
	if err != nil {
		return at, err
	}
	state, err := l.conn.row(ctx, "SELECT coalesce(binlog_gtid_pos("+literal(at.File)+", "+strconv.FormatUint(at.Offset, 10)+"), '?')")
	if err == nil && state[0] != "?" {
		at.GTIDs = new(parseGTIDs(state[0]).String())
	}
	return at, err
}
