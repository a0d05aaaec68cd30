package xlsx

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// value is a cell's type, and a text that the type parses. Without a text it is no value.
type value struct {
	kind record.Type
	text string
}

// number reads a numeric cell in its style.
func (w *workbook) number(stored string, s style) (value, bool) {
	f, err := strconv.ParseFloat(stored, 64)
	if err != nil {
		return value{}, false
	}
	if s.date || s.clock || s.elapsed {
		if v, ok := w.moment(f, s); ok {
			return v, true
		}
	}
	text := exactText(stored, f)
	if _, whole := record.ParseInt(text); !whole {
		return value{record.Decimal, string(text)}, true
	}
	if s.pattern != "" && f >= 0 {
		return value{record.String, padded(text, s.pattern)}, true
	}
	return value{record.Int, string(text)}, true
}

// exactText undoes the 17 digits in which Excel stores a double, such as 0.10000000000000001.
// Integers and longer numbers come from programs that meant every digit, and keep them.
func exactText(stored string, f float64) []byte {
	const doubleDigits = 17
	text := []byte(stored)
	if n, ok := record.SplitNumber(text); ok {
		significant := len(bytes.Trim(slices.Concat(n.Whole, n.Fraction), "0"))
		if significant > doubleDigits || (f == 0 && significant > 0) || (f != 0 && len(n.Fraction) == 0 && !bytes.ContainsAny(text, "eE")) {
			return text
		}
	}
	if f == 0 {
		f = 0 // not -0
	}
	return record.AppendFloat(text[:0], f)
}

// padded puts digits in the place of a pattern's zeros, from the right.
func padded(digits []byte, pattern string) string {
	text := []byte(pattern)
	for i := len(text) - 1; i >= 0 && len(digits) > 0; i-- {
		if text[i] == '0' {
			text[i], digits = digits[len(digits)-1], digits[:len(digits)-1]
		}
	}
	return string(digits) + string(text)
}

// Spreadsheets count days. These are the numbers of 1970-01-01 in their two systems.
const (
	epochIn1900 = 25569
	epochIn1904 = 24107
	// falseLeapDay is 1900-02-29, which the 1900 system counts though it never was.
	falseLeapDay = 60
	// endOfDays is 10000-01-01 in the 1900 system.
	endOfDays    = 2958466
	millisPerDay = record.MicrosPerDay / 1000
)

// moment reads a count of days. It reports false for one that is no date or time, which so stays a number.
func (w *workbook) moment(serial float64, s style) (value, bool) {
	if math.IsNaN(serial) || math.Abs(serial) >= endOfDays {
		return value{}, false
	}
	// Spreadsheets keep time to the millisecond; what lies below is the noise of binary fractions.
	millis := int64(math.Round(serial * millisPerDay))
	day := millis / millisPerDay
	switch {
	case s.elapsed:
		return value{record.String, elapsedText(millis)}, true
	case millis < 0:
		return value{}, false
	case s.clock && ((!s.date && millis <= millisPerDay) || (day == 0 && !w.from1904)):
		return temporal(record.Time, 1000*millis), true
	case w.from1904:
		day -= epochIn1904
	case day == 0 || day == falseLeapDay:
		return value{}, false
	case day < falseLeapDay:
		day -= epochIn1900 - 1
	default:
		day -= epochIn1900
	}
	return dated(day*record.MicrosPerDay+1000*(millis%millisPerDay), s), true
}

// dated keeps a time of day even if the format hides it.
func dated(micros int64, s style) value {
	if !s.clock && micros%record.MicrosPerDay == 0 {
		return temporal(record.Date, micros/record.MicrosPerDay)
	}
	return temporal(record.Timestamp, micros)
}

func temporal(kind record.Type, count int64) value {
	var buffer [32]byte
	return value{kind, string(record.AppendTemporal(buffer[:0], kind, count))}
}

func elapsedText(millis int64) string {
	sign := ""
	if millis < 0 {
		sign, millis = "-", -millis
	}
	text := fmt.Sprintf("%s%02d:%02d:%02d.%03d", sign, millis/3600_000, millis/60_000%60, millis/1000%60, millis%1000)
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

// isoValue reads a date that is stored as ISO 8601 text, as strict workbooks have them.
func isoValue(stored string, s style) value {
	kind, count, ok := record.ParseTemporal([]byte(stored))
	switch {
	case !ok:
		return value{record.String, stored}
	case kind == record.Timestamp && s.date:
		return dated(count, s)
	}
	return temporal(kind, count)
}
