package mysql

import (
	"bytes"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// Fit holds each value to what the server would keep exactly, since even in strict mode it rounds numbers and times,
// trims spaces and takes a number for an enum's label.
func (t *columnType) Fit(field record.Field, given *record.Column) (record.Column, []sqltable.Misfit) {
	if given.Type == record.Bool && t.base == "tinyint" && !t.marked {
		given = &record.Column{Type: record.Int, Ints: given.Ints, Nulls: given.Nulls, Absent: given.Absent}
	}
	values, misfits := sqltable.Convert(field, given, t.holds)
	if t.family == durations || t.family == addresses {
		values, misfits = t.respell(&values)
	} else if fits := t.test(&values); fits != nil {
		misfits = sqltable.AddMisfits(misfits, &values, "", fits)
	}
	if t.family == documents || t.checksJSON {
		limits := sqltable.JSONLimits{MostLevels: pick(t.checksJSON, 31, 100), Holds: pick(t.checksJSON, nil, parsedExactly)}
		for _, misfit := range limits.Check(nil, &values) {
			misfits = append(misfits, sqltable.Misfit{Row: misfit.Row}) // text holds them all
		}
	}
	for row := 0; t.fillsNull && len(given.Nulls) > 0 && row < given.Len(); row++ {
		if given.IsNull(row) && !given.IsAbsent(row) {
			misfits = append(misfits, sqltable.Misfit{Row: row, Flaw: "is NULL, for which the server would store a value of its own"})
		}
	}
	return values, misfits
}

// test returns what a value of the type that it holds must pass, or nil.
func (t *columnType) test(values *record.Column) func(row int) bool {
	switch t.family {
	case integers, bitFields:
		return t.testInteger(values)
	case years:
		return func(row int) bool {
			return values.Ints[row] == 0 || (values.Ints[row] >= 1901 && values.Ints[row] <= 2155)
		}
	case decimals:
		return func(row int) bool { return t.holdsDigits(values.Bytes(row)) }
	case singles, doubles:
		return func(row int) bool {
			value, exact := values.Floats[row], true
			if t.family == singles {
				_, exact = sqltable.AsReal(value)
			}
			return exact && !math.IsNaN(value) && !math.IsInf(value, 0) && (value >= 0 || !t.unsigned) && (t.size == 0 || t.holdsDigits(record.AppendFloat(nil, value)))
		}
	case dates, datetimes, timestamps:
		return t.testMoment(values)
	case enums:
		return func(row int) bool { return slices.Contains(t.labels, string(values.Bytes(row))) }
	case sets:
		return func(row int) bool {
			text := string(values.Bytes(row))
			members := strings.Split(text, ",")
			return text == strings.Join(slices.DeleteFunc(slices.Clone(t.labels), func(label string) bool { return !slices.Contains(members, label) }), ",")
		}
	case texts, binaries:
		return t.testLength(values)
	default:
		return nil
	}
}

func (t *columnType) testInteger(values *record.Column) func(row int) bool {
	if t.holds == record.Decimal {
		return func(row int) bool {
			number, finite := record.SplitNumber(values.Bytes(row))
			if !finite || !(&columnType{size: 20, unsigned: true}).holdsDigits(values.Bytes(row)) {
				return false
			}
			whole, _, _ := bytes.Cut(number.AppendPlain(nil), []byte("."))
			_, err := strconv.ParseUint(string(whole), 10, 64)
			return err == nil
		}
	}
	least, most := t.bounds()
	return func(row int) bool { return values.Ints[row] >= least && values.Ints[row] <= most }
}

// bounds are those of an integer, as far as an int64 reaches.
func (t *columnType) bounds() (least, most int64) {
	if t.unsigned || t.family == bitFields {
		return 0, math.MaxInt64 >> max(63-t.width(), 0)
	}
	return math.MinInt64 >> (64 - t.width()), math.MaxInt64 >> (64 - t.width())
}

func (t *columnType) holdsDigits(text []byte) bool {
	number, finite := record.SplitNumber(text)
	if !finite || number.WholeDigits() > t.size-t.scale || (number.Negative && t.unsigned) {
		return false
	}
	for power := -number.Scale(); power < -t.scale; power++ {
		if number.Digit(power) != 0 {
			return false
		}
	}
	return true
}

// finest is the step, in microseconds, of a time with so many digits after the point.
func (t *columnType) finest() int64 { return int64(math.Pow10(6 - t.size)) }

func (t *columnType) testMoment(values *record.Column) func(row int) bool {
	first, _ := record.DateOf(1, 1, 1)
	end, _ := record.DateOf(10000, 1, 1)
	step := int64(1)
	if t.family != dates {
		first, end, step = first*record.MicrosPerDay, end*record.MicrosPerDay, t.finest()
	}
	if t.family == timestamps {
		first, end = 1e6, (math.MaxInt32+1)*1e6
	}
	return func(row int) bool {
		return values.Ints[row] >= first && values.Ints[row] < end && values.Ints[row]%step == 0
	}
}

func (t *columnType) testLength(values *record.Column) func(row int) bool {
	most, inBytes := map[string]int{"tiny": 1<<8 - 1, "": 1<<16 - 1, "medium": 1<<24 - 1}[strings.TrimSuffix(strings.TrimSuffix(t.base, "text"), "blob")]
	switch {
	case t.base == "binary":
		return func(row int) bool { return len(values.Bytes(row)) == t.size } // a shorter one would be padded
	case t.base == "char" || t.base == "varchar" || t.base == "varbinary":
		most = t.size
	case !inBytes:
		return nil
	}
	// How many bytes text takes in another character set is for the server to say.
	inBytes = t.family == binaries || (inBytes && strings.HasPrefix(t.charset, "utf8"))
	return func(row int) bool {
		text := values.Bytes(row)
		return (len(text) <= most || (!inBytes && utf8.RuneCount(text) <= most)) && (t.base != "char" || !bytes.HasSuffix(text, []byte(" ")))
	}
}

// respell gives times and addresses as they would be read back.
func (t *columnType) respell(values *record.Column) (respelt record.Column, misfits []sqltable.Misfit) {
	const longestTime = 839*microsPerHour - 1e6
	respelt = record.NewColumn(record.String, values.Len())
	for row := range values.Len() {
		if values.IsNull(row) {
			respelt.AppendFrom(values, row)
		} else if micros, ok := parseDuration(values.Bytes(row)); t.family == durations && ok && max(micros, -micros) <= longestTime && micros%t.finest() == 0 {
			respelt.AppendBuilt(appendDuration(respelt.Data, micros))
		} else if address, err := netip.ParseAddr(values.Text(row)); t.family == addresses && err == nil && address.Is4() == (t.base == "inet4") {
			respelt.AppendString(address.String())
		} else {
			respelt.AppendFrom(values, row)
			misfits = append(misfits, sqltable.Misfit{Row: row})
		}
	}
	return respelt, misfits
}

// parsedExactly reports whether MySQL's json keeps a number. All but 64-bit integers become doubles, and its parser
// can miss the nearest one unless the digits and the power of ten are both exact as doubles.
func parsedExactly(text []byte) bool {
	const exactDigits, exactPower = 15, 22
	if _, ok := record.ParseInt(text); ok {
		return true
	} else if _, err := strconv.ParseUint(string(text), 10, 64); err == nil {
		return true
	}
	number, _ := record.SplitNumber(text)
	power := number.Exponent - len(number.Fraction)
	return len(bytes.TrimLeft(slices.Concat(number.Whole, number.Fraction), "0")) <= exactDigits && max(power, -power) <= exactPower
}
