package csv

import (
	"bytes"

	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// inference gives a column a type only if every cell can be written back as it was spelt.
type inference struct{ settings *format.ReadSettings }

const (
	text    format.Types = 1 << record.String
	numbers format.Types = 1<<record.Int | 1<<record.Decimal
	times   format.Types = 1<<record.Date | 1<<record.Time | 1<<record.Timestamp | 1<<record.TimestampTZ
)

func (in inference) observe(column *format.RawColumn) (guess format.Guess) {
	guess.Raw = true
	raw, possible := &column.Column, ^format.Types(0)
	if _, declared := in.settings.Columns.Get(column.Name); declared || !in.settings.Infer {
		possible = text
	} else {
		raw = in.settings.Standardise(raw)
	}
	for row := range raw.Spans {
		if raw.IsNull(row) {
			continue
		}
		guess.Add(text | typesOf(raw.Bytes(row), possible, &guess))
		if possible = guess.Fits; possible == text {
			break
		}
	}
	return guess
}

// typesOf tries only the types that are still possible for the cell's column.
func typesOf(cell []byte, possible format.Types, guess *format.Guess) format.Types {
	if possible&numbers != 0 {
		if fits := guess.NumberTypes(cell); fits&format.Only(record.Int) != 0 || (fits != 0 && !couldBeCode(cell)) {
			return fits
		}
	}
	if possible&times != 0 {
		switch t, _, ok := record.ParseTemporal(cell); {
		case ok && t == record.Date:
			return format.Only(record.Date) | format.Only(record.Timestamp)
		// 10:30 could as well be a score or a duration.
		case ok && (t != record.Time || len(cell) > len("10:30")):
			return format.Only(t)
		}
	}
	if _, ok := parseBool(cell); ok && possible&format.Only(record.Bool) != 0 {
		return format.Only(record.Bool)
	}
	if possible&format.Only(record.UUID) != 0 && isLowerUUID(cell) {
		return format.Only(record.UUID)
	}
	return 0
}

// couldBeCode reports whether a number literal looks like the part number 12E3.
func couldBeCode(literal []byte) bool {
	exponent := false
	for _, c := range literal {
		if c == '.' || c == '+' || (c == '-' && exponent) {
			return false
		}
		exponent = exponent || c|0x20 == 'e'
	}
	return exponent
}

func parseBool(cell []byte) (value int64, ok bool) {
	switch string(cell) {
	case "true", "True", "TRUE":
		return 1, true
	case "false", "False", "FALSE":
		return 0, true
	}
	return 0, false
}

func isLowerUUID(cell []byte) bool { return record.IsUUID(cell) && !bytes.ContainsAny(cell, "ABCDEF") }

func (in inference) convert(raw *record.Column, to record.Type) (record.Column, bool) {
	if to == record.String {
		return *raw, true
	}
	column := *in.settings.Standardise(raw)
	if column.Type = to; to.InInts() {
		column.Ints = make([]int64, len(column.Spans))
	}
	for row := range column.Spans {
		if column.IsNull(row) {
			continue
		}
		cell, ok := column.Bytes(row), false
		switch to {
		case record.Decimal:
			_, ok = record.SplitNumber(cell)
		case record.UUID:
			ok = isLowerUUID(cell)
		case record.Int:
			column.Ints[row], ok = record.ParseInt(cell)
		case record.Bool:
			column.Ints[row], ok = parseBool(cell)
		default:
			column.Ints[row], ok = parseTemporal(cell, to)
		}
		if !ok {
			return column, false
		}
	}
	return column, true
}

func parseTemporal(cell []byte, to record.Type) (int64, bool) {
	spelt, value, ok := record.ParseTemporal(cell)
	if ok && spelt == record.Date && to == record.Timestamp {
		return record.TimestampOf(value, 0)
	}
	return value, ok && spelt == to
}
