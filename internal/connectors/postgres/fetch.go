package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/penstock-io/penstock/record"
)

// chunk is whole messages from the server, of which so many are rows.
type chunk struct {
	messages []byte
	rows     int
}

// fetch runs a prepared statement and hands on what the server sends, uncopied.
// Unlike COPY, a portal takes parameters, lets each column choose between binary
// and text, and can be paused: with inSteps the server works only a little ahead.
func (c *conn) fetch(ctx context.Context, bind *pgproto3.Bind, inSteps bool, take func(chunk) error) (err error) {
	if err := c.pg.SyncConn(ctx); err != nil {
		return err
	}
	socket := c.pg.Conn()
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) }) // fails only if already closed
	defer func() {
		if !stop() && err == nil {
			err = ctx.Err()
		}
		if err != nil {
			// The connection may be in mid-answer. The deadline keeps the goodbye from blocking.
			_ = socket.SetDeadline(time.Now())
			_ = c.pg.Close(context.Background())
		}
	}()
	execute := &pgproto3.Execute{}
	request := []pgproto3.FrontendMessage{bind, execute, &pgproto3.Sync{}}
	for paused := true; paused; request = request[len(request)-2:] {
		if inSteps {
			execute.MaxRows = min(max(2*execute.MaxRows, 1), 1024)
		}
		var encoded []byte
		for _, message := range request {
			if encoded, err = message.Encode(encoded); err != nil {
				return err
			}
		}
		if _, err := socket.Write(encoded); err != nil {
			return err
		}
		if paused, err = receive(socket, take); err != nil {
			return err
		}
	}
	return nil
}

// receive reads one answer, up to ReadyForQuery, and says whether the portal has more rows.
func receive(socket net.Conn, take func(chunk) error) (paused bool, err error) {
	buffer := make([]byte, record.BatchBytes)
	filled, scanned, rows := 0, 0, 0
	for {
		wanted := messageHeader
		for filled-scanned >= messageHeader {
			size := 1 + int(binary.BigEndian.Uint32(buffer[scanned+1:]))
			if size < messageHeader || size > record.MaxRowBytes+messageHeader {
				return false, errors.New("the server sent a message of an impossible size")
			}
			if size > filled-scanned {
				wanted = size
				break
			}
			switch buffer[scanned] {
			case 'D':
				rows++
			case 's':
				paused = true
			case 'E':
				var response pgproto3.ErrorResponse
				if err := response.Decode(buffer[scanned+messageHeader : scanned+size]); err != nil {
					return false, err
				}
				return false, pgconn.ErrorResponseToPgError(&response)
			case 'Z':
				return paused, take(chunk{buffer[:scanned], rows})
			}
			scanned += size
		}
		if scanned+wanted > len(buffer) {
			next := make([]byte, max(record.BatchBytes, wanted))
			filled = copy(next, buffer[scanned:filled])
			if err := take(chunk{buffer[:scanned], rows}); err != nil {
				return false, err
			}
			buffer, scanned, rows = next, 0, 0
		}
		n, err := socket.Read(buffer[filled:])
		if filled += n; n == 0 && err != nil {
			return false, err
		}
	}
}
