package sqlite

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/record"
)

// cell is a value as it was read. Which member holds it depends on kind.
type cell struct {
	null  bool
	kind  record.Type
	whole int64
	float float64
	// bytes is valid until the next step. A date or time has its spelling here.
	bytes []byte
	// invalid marks Bytes that were stored as text.
	invalid bool
	spelt   [32]byte
}

// read takes a cell in the type that its column declares if that holds it unchanged, and otherwise as it is stored.
func (c *cell) read(s *statement, i int, declared *columnType) {
	c.null, c.invalid, c.bytes = false, false, nil
	switch s.class(i) {
	case lib.SQLITE_NULL:
		c.null = true
	case lib.SQLITE_BLOB:
		c.kind, c.bytes = record.Bytes, s.blob(i)
	case lib.SQLITE_INTEGER:
		c.kind, c.whole = record.Int, s.int(i)
		if declared.holds == record.Bool && (c.whole == 0 || c.whole == 1) {
			c.kind = record.Bool
		} else if declared.holds == record.Decimal || declared.holds == record.JSON {
			c.kind, c.bytes = declared.holds, strconv.AppendInt(c.spelt[:0], c.whole, 10)
		}
	case lib.SQLITE_FLOAT:
		c.kind, c.float = record.Float, s.float(i)
		if declared.holds == record.Decimal {
			c.kind, c.bytes = record.Decimal, record.AppendFloat(c.spelt[:0], c.float)
		}
	default:
		c.kind, c.bytes = record.String, s.text(i)
		if !utf8.Valid(c.bytes) {
			c.kind, c.invalid = record.Bytes, true
		} else if c.spells(declared.holds) {
			c.kind = declared.holds
		}
	}
}

// spells reports whether the cell's text is a value of the type.
func (c *cell) spells(t record.Type) bool {
	text := c.bytes
	switch t {
	case record.Float:
		c.float = math.NaN()
		return string(text) == "NaN"
	case record.Decimal:
		_, finite := record.SplitNumber(text)
		return finite || string(text) == "NaN" || string(bytes.TrimPrefix(text, []byte{'-'})) == "Infinity"
	case record.UUID:
		return record.IsUUID(text) && !bytes.ContainsAny(text, "ABCDEF")
	case record.JSON:
		return len(bytes.TrimSpace(text)) == len(text) && json.Valid(text)
	case record.Date, record.Time, record.Timestamp, record.TimestampTZ:
		spelt, value, ok := record.ParseTemporal(text)
		if c.whole = value; t != record.Time && string(bytes.TrimPrefix(text, []byte{'-'})) == "infinity" {
			if c.whole = record.Infinity; text[0] == '-' {
				c.whole = record.MinusInfinity
			}
			return true
		}
		return ok && spelt == t
	default:
		return false
	}
}

// appendTo adds the cell to a column of its kind. Dates and times keep their spelling beside their value.
func (c *cell) appendTo(column *record.Column) {
	switch {
	case c.null:
		column.AppendNull()
	case column.Type == record.Float:
		column.AppendFloat(c.float)
	case column.Type.InInts():
		column.AppendInt(c.whole)
	default:
		column.AppendBytes(c.bytes)
	}
	if column.Type.Temporal() {
		column.AppendBytes(c.bytes)
	}
}
