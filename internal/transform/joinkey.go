package transform

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/big"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// joinKey spells a value the same in any type, so that 7, 7.0 and "7" match. It is empty if a part is NULL.
func joinKey(key []byte, columns []*record.Column, row int) []byte {
	for _, column := range columns {
		start := len(key)
		switch {
		case column == nil || column.IsNull(row):
			return key[:0]
		case column.Type == record.Int:
			key = strconv.AppendInt(key, column.Ints[row], 10)
		case column.Type == record.Float || column.Type == record.Decimal:
			key = appendPlainNumber(key, column.Text(row))
		case column.Type == record.JSON && bytes.HasPrefix(column.Bytes(row), []byte(`"`)):
			var text string
			_ = json.Unmarshal(column.Bytes(row), &text) // it is valid
			key = append(key, text...)
		case column.Type == record.JSON && isNumber(column.Bytes(row)):
			key = appendPlainNumber(key, column.Text(row))
		case column.Type.InInts():
			unspelt := record.Column{Type: column.Type, Ints: column.Ints}
			key = unspelt.AppendText(key, row)
		default:
			key = column.AppendText(key, row)
		}
		key = binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
	}
	return key
}

func isNumber(value json.RawMessage) bool {
	return len(value) > 0 && (value[0] == '-' || value[0]-'0' <= 9)
}

// appendPlainNumber writes a number without exponent or needless zeros, unless that would be very long.
func appendPlainNumber(dst []byte, text string) []byte {
	const longestExponent = len("e-999")
	if e := strings.IndexAny(text, "eE"); e >= 0 && len(text)-e <= longestExponent {
		if number, finite := new(big.Rat).SetString(text); finite {
			digits, _ := number.FloatPrec()
			text = number.FloatString(digits)
		}
	} else if e < 0 && strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	if text == "-0" {
		text = "0"
	}
	return append(dst, text...)
}
