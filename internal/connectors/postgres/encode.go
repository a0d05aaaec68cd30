package postgres

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// What stands around the rows of a binary COPY.
const (
	binaryHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	binaryTrailer = "\xff\xff"
)

// appendBinaryRows appends rows that fit their types in COPY's binary format.
func appendBinaryRows(dst []byte, types []*columnType, columns []record.Column, rows int) []byte {
	for row := range rows {
		dst = binary.BigEndian.AppendUint16(dst, uint16(len(types)))
		for i, t := range types {
			if column := &columns[i]; column.IsNull(row) {
				dst = append(dst, 0xff, 0xff, 0xff, 0xff)
			} else {
				start := len(dst)
				dst = t.appendBinary(append(dst, 0, 0, 0, 0), column, row)
				binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
			}
		}
	}
	return dst
}

func (t *columnType) appendBinary(dst []byte, column *record.Column, row int) []byte {
	switch t.oid {
	case pgtype.BoolOID:
		return append(dst, byte(column.Ints[row]))
	case pgtype.Int2OID:
		return binary.BigEndian.AppendUint16(dst, uint16(column.Ints[row]))
	case pgtype.Int4OID:
		return binary.BigEndian.AppendUint32(dst, uint32(column.Ints[row]))
	case pgtype.Int8OID, pgtype.TimeOID:
		return binary.BigEndian.AppendUint64(dst, uint64(column.Ints[row]))
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		micros := column.Ints[row]
		if micros != record.Infinity && micros != record.MinusInfinity {
			micros -= epochMicros
		}
		return binary.BigEndian.AppendUint64(dst, uint64(micros))
	case pgtype.DateOID:
		days := column.Ints[row]
		if days != record.Infinity && days != record.MinusInfinity {
			days -= epochDays
		}
		return binary.BigEndian.AppendUint32(dst, uint32(min(max(days, math.MinInt32), math.MaxInt32)))
	case pgtype.Float8OID:
		return binary.BigEndian.AppendUint64(dst, math.Float64bits(column.Floats[row]))
	case pgtype.Float4OID:
		single, _ := sqltable.AsReal(column.Floats[row])
		return binary.BigEndian.AppendUint32(dst, math.Float32bits(single))
	case pgtype.NumericOID:
		return appendNumeric(dst, column.Bytes(row))
	case moneyOID:
		units, _ := moneyUnits(column.Bytes(row), t.moneyScale)
		return binary.BigEndian.AppendUint64(dst, uint64(units))
	case pgtype.UUIDOID:
		raw := record.UUIDBytes(column.Bytes(row))
		return append(dst, raw[:]...)
	case pgtype.JSONBOID:
		dst = append(dst, jsonbVersion)
	}
	return append(dst, column.Bytes(row)...)
}

// appendTextRows is appendBinaryRows for COPY's text format, which takes any type.
func appendTextRows(dst []byte, types []*columnType, columns []record.Column, rows int) []byte {
	var cell []byte
	for row := range rows {
		for i, t := range types {
			if columns[i].IsNull(row) {
				dst = append(dst, `\N`...)
			} else {
				cell = t.appendText(cell[:0], &columns[i], row)
				dst = appendEscaped(dst, cell)
			}
			dst = append(dst, '\t')
		}
		dst[len(dst)-1] = '\n'
	}
	return dst
}

func appendEscaped(dst, cell []byte) []byte {
	for {
		i := bytes.IndexAny(cell, "\\\t\n\r")
		if i < 0 {
			return append(dst, cell...)
		}
		letter := [...]byte{'\t': 't', '\n': 'n', '\r': 'r', '\\': '\\'}[cell[i]]
		dst, cell = append(append(dst, cell[:i]...), '\\', letter), cell[i+1:]
	}
}

// appendText appends a value as the type's input function reads it.
func (t *columnType) appendText(dst []byte, column *record.Column, row int) []byte {
	switch column.Type {
	case record.Bytes:
		return hex.AppendEncode(append(dst, `\x`...), column.Bytes(row))
	case record.Bool:
		return strconv.AppendBool(dst, column.Ints[row] != 0)
	case record.Int:
		return strconv.AppendInt(dst, column.Ints[row], 10)
	case record.Date, record.Time, record.Timestamp, record.TimestampTZ:
		return appendTemporal(dst, column.Type, column.Ints[row])
	case record.Decimal:
		if t.oid == moneyOID {
			units, _ := moneyUnits(column.Bytes(row), t.moneyScale)
			return appendMoneyText(dst, units, t.moneyScale)
		}
	default:
	}
	return column.AppendText(dst, row)
}

// appendTemporal is ISO 8601 but for the year, which PostgreSQL wants without a sign and with an era.
func appendTemporal(dst []byte, t record.Type, value int64) []byte {
	start := len(dst)
	dst = record.AppendTemporal(dst, t, value)
	if t == record.Time || value == record.Infinity || value == record.MinusInfinity {
		return dst
	}
	year := record.TimeOf(t, value).Year()
	if year >= 1 && year <= 9999 {
		return dst
	}
	rest := string(dst[start+1+bytes.IndexByte(dst[start+1:], '-'):])
	if year < 1 {
		return fmt.Appendf(dst[:start], "%04d%s BC", 1-year, rest)
	}
	return fmt.Appendf(dst[:start], "%d%s", year, rest)
}
