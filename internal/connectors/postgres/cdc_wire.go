package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// connectToLog opens a replication connection that spells values as a snapshot does.
func (k *capture) connectToLog(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := k.address.config()
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	pg, err := pgconn.ConnectConfig(ctx, config)
	if refusal := k.server.explainLogin(err); refusal != nil {
		return nil, refusal
	} else if err != nil {
		return nil, &connectError{err, config}
	}
	settings := strings.ReplaceAll(textSettings, "SET LOCAL", "SET") + "; SET lock_timeout = 0; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0"
	if k.conn.moneyScale == 2 {
		settings += "; SET lc_monetary = 'C'"
	}
	if err := pg.Exec(ctx, settings).Close(); err != nil {
		_ = pg.Close(ctx) // already failing
		return nil, err
	}
	return pg, nil
}

// wire reads a replication connection's messages in place.
type wire struct {
	socket net.Conn
	// buffer[start:end] has been received and not yet returned.
	buffer     []byte
	start, end int
	// flowing says that the last read brought something, and heard when one last did.
	flowing bool
	heard   time.Time
	// behind says that delay matters less than rate, and drained that the last read emptied the socket.
	narrow, behind, drained bool
}

func malformedLog() error {
	return fault.New(fault.SourceFailed, "the server sent a malformed message in its log")
}

// startWire asks for the transactions that commit from a place on.
func startWire(ctx context.Context, pg *pgconn.PgConn, slot string, from pglogrepl.LSN) (*wire, error) {
	if err := pg.SyncConn(ctx); err != nil {
		return nil, err
	}
	// The library's own call could read ahead into its buffer, past the answer.
	command := fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names '%[1]s')", slot, from)
	encoded, err := (&pgproto3.Query{String: command}).Encode(nil)
	if err == nil {
		_, err = pg.Conn().Write(encoded)
	}
	return &wire{socket: pg.Conn(), buffer: make([]byte, record.BatchBytes), heard: time.Now(), narrow: narrowIfLocal(pg.Conn())}, err
}

// next returns the body of a CopyData message, valid until the next call, or nil if none is whole within about so long.
func (w *wire) next(ctx context.Context, wait time.Duration) ([]byte, error) {
	for {
		size := messageHeader
		if w.end-w.start >= messageHeader {
			if size = 1 + int(binary.BigEndian.Uint32(w.buffer[w.start+1:])); size < messageHeader || size > record.MaxRowBytes+messageHeader {
				return nil, malformedLog()
			}
		}
		if size > w.end-w.start {
			if more, err := w.fill(ctx, size, wait); !more {
				return nil, err
			}
			continue
		}
		kind, body := w.buffer[w.start], w.buffer[w.start+messageHeader:w.start+size]
		switch w.start += size; kind {
		case 'd':
			return body, nil
		case 'E':
			var response pgproto3.ErrorResponse
			if err := response.Decode(body); err != nil {
				return nil, err
			}
			return nil, pgconn.ErrorResponseToPgError(&response)
		case 'c', 'C':
			return nil, errors.New("the server is shutting down")
		}
	}
}

// fill reads once, into room for a message of this size, and reports whether to go on.
func (w *wire) fill(ctx context.Context, size int, wait time.Duration) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if room := max(size, record.BatchBytes); w.start > 0 || room != len(w.buffer) {
		unread := w.buffer[w.start:w.end]
		if room != len(w.buffer) {
			w.buffer = make([]byte, room)
		}
		w.start, w.end = 0, copy(w.buffer, unread)
	}
	// The server sends each change by itself, and waking for every one would cost both sides more than the changes do.
	// So while they flow, a read waits a moment for many.
	const moment, many = 5 * time.Millisecond, 64 << 10
	if w.flowing {
		wait = moment
	}
	// Through a narrow window a backlog is read in gulps, with a rest between in which the window fills.
	const gulp, rest = 16 << 10, 40 * time.Millisecond
	if w.narrow && w.behind && w.drained {
		time.Sleep(rest)
	}
	if err := w.socket.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return false, err
	}
	n, err := w.socket.Read(w.buffer[w.end:])
	w.end += n
	switch w.drained = n > 0 && n < gulp && w.end < len(w.buffer); {
	case n > 0:
		if w.heard = time.Now(); !w.flowing {
			wakeAt(w.socket, many)
		}
		w.flowing = true
		return true, nil
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return false, err
	case w.flowing:
		wakeAt(w.socket, 1)
		w.flowing = false
		return true, nil
	}
	return false, nil
}

// hangUp waits for the server to take in the last status and let go of the slot, which closing alone could cut short.
func (k *capture) hangUp(ctx context.Context, pg *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	// Errors do not matter: the next run starts from the sink's position, and ends a reader that is left over.
	goodbye, _ := (&pgproto3.Terminate{}).Encode(nil)
	if _, err := pg.Conn().Write(goodbye); err == nil {
		_, _ = await(ctx, farewell/2, func() (bool, error) {
			held, err := k.conn.query(ctx, `SELECT FROM pg_catalog.pg_replication_slots WHERE active_pid = $1`, oidText(pg.PID()))
			return len(held) == 0, err
		})
	}
	_ = pg.Close(ctx)
}
