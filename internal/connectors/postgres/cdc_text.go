package postgres

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/penstock-io/penstock/record"
)

// decodeText appends a value as the server spells it under textSettings, and gives what decodeCell does for its other form.
// The log is read as text because it cannot choose by column, and not every type's binary form is known here.
func (t *columnType) decodeText(column *record.Column, text []byte) bool {
	switch column.Type {
	case record.Bool:
		column.AppendBool(string(text) == "t")
	case record.Int:
		n, err := strconv.ParseInt(string(text), 10, 64)
		column.AppendInt(n)
		return err == nil
	case record.Float:
		f, err := strconv.ParseFloat(string(text), 64)
		column.AppendFloat(f)
		return err == nil
	case record.Bytes:
		data, err := hex.AppendDecode(column.Data, bytes.TrimPrefix(text, []byte(`\x`)))
		column.AppendBuilt(data)
		return err == nil
	case record.Date, record.Timestamp, record.TimestampTZ:
		return column.AppendParsed(inISOYears(text)) == nil
	case record.Time:
		return column.AppendParsed(text) == nil
	default:
		switch {
		case t.oid == moneyOID:
			units, ok := moneyOfText(text)
			column.AppendBuilt(appendMoneyText(column.Data, units, t.moneyScale))
			return ok
		case t.element != nil:
			column.AppendBuilt(t.appendArrayJSON(column.Data, text))
		default:
			column.AppendBytes(text)
		}
	}
	return true
}

// inISOYears respells a year that is before Christ or has more than four digits.
func inISOYears(text []byte) []byte {
	text, before := bytes.CutSuffix(text, []byte(" BC"))
	digits := bytes.IndexByte(text, '-')
	if digits < 4 || (digits == 4 && !before) {
		return text
	}
	year, _ := strconv.Atoi(string(text[:digits])) // the server's own digits
	if before {
		year = 1 - year
	}
	return fmt.Appendf(nil, "%+05d%s", year, text[digits:])
}

// moneyOfText reads an amount in its smallest units. Every locale writes all their digits, and a minus or brackets.
func moneyOfText(text []byte) (int64, bool) {
	var digits []byte
	if bytes.ContainsAny(text, "-(") {
		digits = append(digits, '-')
	}
	for _, c := range text {
		if c >= '0' && c <= '9' {
			digits = append(digits, c)
		}
	}
	units, err := strconv.ParseInt(string(digits), 10, 64)
	return units, err == nil
}
