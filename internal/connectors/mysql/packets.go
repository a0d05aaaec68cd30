package mysql

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// The exchanges for which the library has no call, or one that allocates for every cell.

const packetHeader = 4

var errMalformed = errors.New("the server sent a malformed packet")

func (c *conn) command(kind byte, body []byte) error {
	c.client.ResetSequence()
	return c.client.WritePacket(slices.Concat([]byte{packetHeader: kind}, body))
}

// receive reads the next packet into the buffer. A packet that reports an error is that error.
func (c *conn) receive(buffer *bytes.Buffer) ([]byte, error) {
	buffer.Reset()
	if err := c.client.ReadPacketTo(buffer); err != nil {
		return nil, err
	}
	switch packet := buffer.Bytes(); {
	case len(packet) == 0:
		return nil, errMalformed
	case packet[0] == my.ERR_HEADER:
		return nil, c.client.HandleErrorPacket(bytes.Clone(packet))
	default:
		return packet, nil
	}
}

func isEOF(packet []byte) bool { return packet[0] == my.EOF_HEADER && len(packet) < 9 }

func (c *conn) receiveFields(count int) (fields []*my.Field, err error) {
	var buffer bytes.Buffer
	for count > 0 {
		packet, err := c.receive(&buffer)
		if err != nil || isEOF(packet) {
			return fields, err
		}
		field, err := my.FieldData(bytes.Clone(packet)).Parse()
		if err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	return nil, nil
}

// statement is prepared. Its rows come in binary form, which alone has a float's every digit.
type statement struct {
	id     []byte
	fields []*my.Field
}

// prepare has the server check a statement, and the rights that it needs. The caller forgets it.
func (c *conn) prepare(ctx context.Context, sql string) (s statement, err error) {
	err = c.watching(ctx, func() error {
		if err := c.command(my.COM_STMT_PREPARE, []byte(sql)); err != nil {
			return err
		}
		packet, err := c.receive(&bytes.Buffer{})
		if err != nil {
			return err
		} else if len(packet) < 9 {
			return errMalformed
		}
		s.id = packet[1:5]
		if _, err = c.receiveFields(int(binary.LittleEndian.Uint16(packet[7:]))); err == nil {
			s.fields, err = c.receiveFields(int(binary.LittleEndian.Uint16(packet[5:])))
		}
		return err
	})
	return s, err
}

func (c *conn) forget(s statement) error { return c.command(my.COM_STMT_CLOSE, s.id) }

// probe returns the columns that a statement would give, without running it.
func (c *conn) probe(ctx context.Context, sql string) ([]*my.Field, error) {
	s, err := c.prepare(ctx, sql)
	if err != nil {
		return nil, err
	}
	return s.fields, c.forget(s)
}

// fetch runs a query and hands on each row, which is valid during the call. It returns the number of warnings.
func (c *conn) fetch(ctx context.Context, query sqltable.Query, take func(fields []*my.Field, row []byte) error) (warnings int, err error) {
	s, err := c.prepare(ctx, query.SQL)
	if err != nil {
		return 0, err
	}
	err = c.watching(ctx, func() error {
		if err := c.command(my.COM_STMT_EXECUTE, appendArguments(append(slices.Clone(s.id), 0, 1, 0, 0, 0), query.Arguments)); err != nil {
			return err
		}
		var buffer bytes.Buffer
		packet, err := c.receive(&buffer)
		if err != nil {
			return err
		}
		count, end := lengthAt(packet, 0)
		if end > len(packet) {
			return errMalformed
		}
		fields, err := c.receiveFields(int(count))
		for err == nil && count > 0 {
			if packet, err = c.receive(&buffer); err != nil {
				break
			} else if isEOF(packet) {
				warnings = int(my.FixedLengthInt(packet[1:min(3, len(packet))]))
				break
			}
			err = take(fields, packet[1:])
			c.interrupted = err != nil
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return warnings, c.forget(s)
}

func appendArguments(packet []byte, arguments []sqltable.Argument) []byte {
	if len(arguments) == 0 {
		return packet
	}
	packet = append(append(packet, make([]byte, (len(arguments)+7)/8)...), 1)
	var values []byte
	for _, argument := range arguments {
		kind, text := my.MYSQL_TYPE_VAR_STRING, argument.Text
		number, finite := record.SplitNumber([]byte(text))
		switch t := argument.Type; {
		case t == record.Bool || t == record.Int:
			whole, _ := strconv.ParseInt(pick(text == "true", "1", text), 10, 64) // 0 for false
			packet, values = append(packet, my.MYSQL_TYPE_LONGLONG, 0), binary.LittleEndian.AppendUint64(values, uint64(whole))
			continue
		case t.Numeric() && finite && number.Scale() <= mostScale && number.WholeDigits()+number.Scale() <= mostDigits:
			kind, text = my.MYSQL_TYPE_NEWDECIMAL, string(number.AppendPlain(nil))
		case t.Numeric() && finite:
			double, _ := strconv.ParseFloat(text, 64) // the server refuses an infinity
			packet, values = append(packet, my.MYSQL_TYPE_DOUBLE, 0), binary.LittleEndian.AppendUint64(values, math.Float64bits(double))
			continue
		case t == record.Bytes:
			raw, _ := base64.StdEncoding.DecodeString(text) // it is a cell's own text
			kind, text = my.MYSQL_TYPE_BLOB, string(raw)
		case t == record.TimestampTZ:
			text = strings.TrimSuffix(text, "Z") // the session's zone
		}
		packet, values = append(packet, kind, 0), append(my.AppendLengthEncodedInteger(values, uint64(len(text))), text...)
	}
	return append(packet, values...)
}

// outcome is what became of a statement that gives no rows. Under CLIENT_FOUND_ROWS, an update counts the rows that it matched.
type outcome struct {
	rows     int64
	warnings int
}

// run sends statements that give no rows, and returns the outcomes of those before the first that fails.
// If the server asks for a file, whatever its name, it gets these bytes.
func (c *conn) run(ctx context.Context, statements, file []byte) (outcomes []outcome, err error) {
	err = c.watching(ctx, func() error {
		err := c.command(my.COM_QUERY, statements)
		var buffer bytes.Buffer
		for more := true; more && err == nil; {
			var packet []byte
			if packet, err = c.receive(&buffer); err != nil {
				break
			} else if packet[0] == my.LocalInFile_HEADER {
				err = c.sendFile(file)
				continue
			}
			rows, end := lengthAt(packet, 1)
			_, end = lengthAt(packet, end)
			rest := packet[min(end, len(packet)):]
			if packet[0] != my.OK_HEADER || len(rest) < 4 {
				return errMalformed
			}
			outcomes = append(outcomes, outcome{int64(rows), int(binary.LittleEndian.Uint16(rest[2:]))})
			more = binary.LittleEndian.Uint16(rest)&my.SERVER_MORE_RESULTS_EXISTS != 0
		}
		return err
	})
	return outcomes, err
}

// lengthAt reads a length-encoded integer. Its end is past the data's if it is cut short, where the library would panic.
func lengthAt(data []byte, at int) (length uint64, end int) {
	var whole [9]byte
	copy(whole[:], data[min(at, len(data)):])
	length, _, size := my.LengthEncodedInt(whole[:])
	return length, at + size
}

func (c *conn) sendFile(file []byte) error {
	packet := make([]byte, packetHeader)
	for piece := range slices.Chunk(file, min(record.BatchBytes, c.longestPacket/2)) {
		packet = append(packet[:packetHeader], piece...)
		if err := c.client.WritePacket(packet); err != nil {
			return err
		}
	}
	return c.client.WritePacket(packet[:packetHeader])
}
