package mysql

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// literal writes text as a string. Every session has utf8mb4, and backslashes as escapes.
func literal(text string) string { return string(appendString(nil, []byte(text))) }

func appendString(sql, text []byte) []byte {
	return append(appendEscaped(append(sql, '\''), text, "'\\\x00\n\r", `'\0nr`), '\'')
}

// appendEscaped puts a backslash and a letter in the place of each special byte, which are all below 128.
func appendEscaped(to, text []byte, specials, letters string) []byte {
	for {
		i := bytes.IndexAny(text, specials)
		if i < 0 {
			return append(to, text...)
		}
		to, text = append(append(to, text[:i]...), '\\', letters[bytes.IndexByte([]byte(specials), text[i])]), text[i+1:]
	}
}

// appendPlain spells a value that Fit has returned, and that is neither text nor bytes.
func appendPlain(to []byte, values *record.Column, row int) []byte {
	switch values.Type {
	case record.Bool, record.Int:
		return strconv.AppendInt(to, values.Ints[row], 10)
	case record.Decimal:
		// With an exponent it would be read as a double.
		number, _ := record.SplitNumber(values.Bytes(row))
		return number.AppendPlain(to)
	case record.Float:
		return record.AppendFloat(to, values.Floats[row])
	case record.TimestampTZ:
		return record.AppendTemporal(to, record.Timestamp, values.Ints[row])
	default:
		return record.AppendTemporal(to, values.Type, values.Ints[row])
	}
}

func isText(t record.Type) bool { return t == record.String || t == record.JSON || t == record.UUID }

// appendLiteral spells a cell that Fit has returned.
func appendLiteral(sql []byte, values *record.Column, row int) []byte {
	switch t, start := values.Type, len(sql); {
	case values.IsNull(row):
		return append(sql, "NULL"...)
	case isText(t):
		return appendString(sql, values.Bytes(row))
	case t == record.Bytes:
		return append(hex.AppendEncode(append(sql, "x'"...), values.Bytes(row)), '\'')
	case t == record.Float:
		sql = appendPlain(sql, values, row)
		return append(sql, pick(bytes.ContainsAny(sql[start:], "eE"), "", "e0")...)
	case t.Numeric() || t == record.Bool:
		return appendPlain(sql, values, row)
	}
	return append(appendPlain(append(sql, '\''), values, row), '\'')
}

// appendOperand is appendLiteral for a comparison with a column of the type, which for a float is made in doubles.
func (t *columnType) appendOperand(sql []byte, values *record.Column, row int) []byte {
	if t.family == singles && !values.IsNull(row) {
		single, _ := sqltable.AsReal(values.Floats[row]) // it has been fitted
		return strconv.AppendFloat(sql, float64(single), 'e', -1, 64)
	}
	return appendLiteral(sql, values, row)
}

// appendField spells a cell for LOAD DATA.
func appendField(file []byte, values *record.Column, row int) []byte {
	switch {
	case values.IsNull(row):
		return append(file, `\N`...)
	case isText(values.Type):
		return appendEscaped(file, values.Bytes(row), "\\\t\n", `\tn`)
	case values.Type == record.Bytes:
		return hex.AppendEncode(file, values.Bytes(row))
	}
	return appendPlain(file, values, row)
}
