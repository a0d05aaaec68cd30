package plugin

import (
	"bytes"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

// checkBatch holds a plugin's batch to what package record promises, on which every sink relies. The batch may be nil.
func checkBatch(batch *record.Batch) error {
	if batch == nil {
		return wire.Violate("a message without its batch")
	}
	for i, field := range batch.Schema.Fields {
		c := &batch.Columns[i]
		if nulls, sound := checkBitmaps(c, batch.Rows); !sound || (field.Untyped && nulls < batch.Rows) {
			return wire.Violate("a column %q whose NULLs are marked wrongly", field.Name)
		}
		if row := firstUnfit(c); row >= 0 {
			return wire.Violate("a value of %q that is no valid %s, in row %d of a batch", field.Name, field.Type, row+1)
		}
	}
	for row, change := range batch.Changes {
		moves, moved := row > 0 && batch.Changes[row-1].Op == record.MoveFrom, change.Op == record.MoveTo
		if change.Op > record.MoveTo || moves != moved || (change.Op == record.MoveFrom && row+1 == batch.Rows) || !utf8.ValidString(change.Position) {
			return wire.Violate("a change that is unknown, or half of a move, in row %d of a batch", row+1)
		}
	}
	return nil
}

func checkBitmaps(c *record.Column, rows int) (nulls int, sound bool) {
	for i, word := range c.Absent {
		if word != 0 && (c.Nulls == nil || word&^c.Nulls[i] != 0) {
			return 0, false
		}
	}
	for _, word := range c.Nulls {
		nulls += bits.OnesCount64(word)
	}
	return nulls, c.Nulls == nil || rows%64 == 0 || c.Nulls[rows/64]>>(rows%64) == 0
}

// firstUnfit returns -1 if every value suits the column's type. It zeroes those of NULLs.
func firstUnfit(c *record.Column) int {
	// If all the text is valid, so is each piece that starts at a character.
	whole := c.Type == record.Bytes || utf8.Valid(c.Data)
	for row := range c.Len() {
		switch {
		case c.IsNull(row) && len(c.Spans) > 0 && len(c.Bytes(row)) > 0:
			return row
		case c.IsNull(row):
			zero(c, row)
		case c.Type.InInts() && !fitsInt(c, row):
			return row
		case c.Type.InSpans() && !fitsText(c.Type, c.Bytes(row), whole):
			return row
		}
		if len(c.Spans) > 0 && c.Type != record.Bytes && int(c.Spans[row].End) < len(c.Data) && !utf8.RuneStart(c.Data[c.Spans[row].End]) {
			return row
		}
	}
	return -1
}

func zero(c *record.Column, row int) {
	if len(c.Ints) > 0 {
		c.Ints[row] = 0
	} else if len(c.Floats) > 0 {
		c.Floats[row] = 0
	}
}

func fitsInt(c *record.Column, row int) bool {
	value := c.Ints[row]
	if c.Spelt() {
		spelt := record.Column{Type: c.Type}
		if spelt.AppendParsed(c.Bytes(row)) != nil || spelt.Ints[0] != value {
			return false
		}
	}
	switch c.Type {
	case record.Bool:
		return value == 0 || value == 1
	case record.Time:
		return 0 <= value && value <= record.MicrosPerDay
	case record.Date:
		return value == int64(int32(value)) || value == record.Infinity || value == record.MinusInfinity
	default:
		return true
	}
}

func fitsText(kind record.Type, text []byte, wholeIsValid bool) bool {
	if !wholeIsValid && !utf8.Valid(text) {
		return false
	}
	switch kind {
	case record.Decimal:
		_, finite := record.SplitNumber(text)
		return finite || slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, string(text))
	case record.UUID:
		return record.IsUUID(text) && !bytes.ContainsAny(text, "ABCDEF")
	case record.JSON:
		return json.Check(text) == nil
	default:
		return true
	}
}
