package mysql

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	my "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/penstock-io/penstock/fault"
)

const (
	// firstOffset is where a file's first event starts.
	firstOffset = 4
	heartbeat   = 250 * time.Millisecond
	// silence is how long a server may send nothing. MariaDB sends no heartbeat while it looks for a GTID.
	silence = 2 * time.Minute
)

var errSilent = errors.New("the server has fallen silent")

// wire is a connection over which the server sends its log. The library's own reader would reconnect behind the
// position's back, and buffer events without bound on their bytes.
type wire struct {
	conn    *conn
	parser  *replication.BinlogParser
	packets chan []byte
	// failure is set before packets is closed.
	failure error
	stop    context.CancelFunc
	heard   time.Time
	// bodies holds the rows of the last packet's events, which are decoded only if they are wanted.
	bodies map[*replication.RowsEvent]func() error
}

// openWire asks for the log from a place or, if that has no file, for the transactions that its GTIDs lack.
func openWire(ctx context.Context, address *address, from place) (*wire, error) {
	c, err := connect(ctx, address)
	if err != nil {
		return nil, err
	}
	if err := c.requestLog(ctx, from); err != nil {
		c.close()
		return nil, err
	}
	const ahead = 8
	w := &wire{conn: c, parser: replication.NewBinlogParser(), packets: make(chan []byte, ahead), heard: time.Now(), bodies: map[*replication.RowsEvent]func() error{}}
	w.parser.SetFlavor(pick(c.maria, my.MariaDBFlavor, my.MySQLFlavor))
	w.parser.SetVerifyChecksum(true)
	w.parser.SetRenderJSONAsMySQLText(true)
	w.parser.SetTimestampStringLocation(time.UTC)
	w.parser.SetPayloadDecoderConcurrency(1)
	w.parser.SetRowsEventDecodeFunc(func(event *replication.RowsEvent, data []byte) error {
		at, err := event.DecodeHeader(data)
		w.bodies[event] = func() error { return event.DecodeData(at, data) }
		return err
	})
	ctx, w.stop = context.WithCancel(ctx)
	go w.listen(ctx)
	return w, nil
}

func (c *conn) requestLog(ctx context.Context, from place) error {
	period := strconv.FormatInt(heartbeat.Nanoseconds(), 10)
	// The checksum is for the event that comes before the first file's description. The capability asks for GTID events.
	settings := "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, " +
		"@master_heartbeat_period = " + period + ", @source_heartbeat_period = " + period
	// A server ends the connection of an earlier reader with the same id.
	id := 1<<31 | rand.Uint32()
	order := binary.LittleEndian
	command, request := my.COM_BINLOG_DUMP, append(order.AppendUint32(append(order.AppendUint32(nil, uint32(max(from.Offset, firstOffset))), 0, 0), id), from.File...)
	if from.File == "" && c.maria {
		settings += ", @slave_connect_state = " + literal(*from.GTIDs) + ", @slave_gtid_strict_mode = 0, @slave_gtid_ignore_duplicates = 0"
	} else if from.File == "" {
		had := parseGTIDs(*from.GTIDs).listed.Encode()
		request = order.AppendUint64(order.AppendUint32(order.AppendUint32([]byte{0, 0}, id), 0), firstOffset)
		command, request = my.COM_BINLOG_DUMP_GTID, append(order.AppendUint32(request, uint32(len(had))), had...)
	}
	if err := c.exec(ctx, settings); err != nil {
		return err
	}
	return c.command(command, request)
}

func (w *wire) listen(ctx context.Context) {
	defer close(w.packets)
	w.failure = w.conn.watching(ctx, func() error {
		for {
			packet, err := w.conn.receive(&bytes.Buffer{})
			if err != nil {
				return err
			} else if isEOF(packet) {
				return errors.New("the server has ended the log, as it does when it shuts down")
			}
			select {
			case w.packets <- packet[1:]:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

// next returns an event, or nil if none has come after a wait.
func (w *wire) next(ctx context.Context, wait time.Duration) (*replication.BinlogEvent, error) {
	var timeout <-chan time.Time
	if !w.busy() {
		timeout = time.After(wait)
	}
	select {
	case packet, open := <-w.packets:
		if !open {
			return nil, w.explain(w.failure)
		}
		clear(w.bodies)
		w.heard = time.Now()
		event, err := w.parser.Parse(packet)
		if err != nil {
			return nil, unreadableLog("an event is damaged, or of a form that is not known") // the library's words would quote its rows
		}
		return event, nil
	case <-timeout:
		return nil, pick(time.Since(w.heard) > silence, errSilent, nil)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// busy reports whether more events are waiting.
func (w *wire) busy() bool { return len(w.packets) > 0 }

func (w *wire) explain(err error) error {
	if refusal := serverError(err, my.ER_MASTER_FATAL_ERROR_READING_BINLOG); refusal != nil {
		return fault.New(fault.SourceGap, "the log cannot be read on: %s", w.conn.words(refusal))
	} else if denied(err) {
		return w.conn.lacks("read the binary log", "REPLICATION SLAVE", "*.*")
	}
	return err
}

func unreadableLog(cause string) error {
	return fault.New(fault.SourceGap, "the log cannot be read on: %s", cause)
}

func (w *wire) close() {
	w.stop()
	for range w.packets {
	}
	_ = w.conn.socket.Close() // the server notices at its next heartbeat
}
