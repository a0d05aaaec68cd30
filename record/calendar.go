package record

import (
	"bytes"
	"math"
	"strconv"
	"time"
)

// The values that a Date, Timestamp or TimestampTZ has for "infinity" and "-infinity".
const (
	Infinity      = math.MaxInt64
	MinusInfinity = math.MinInt64
)

// MicrosPerDay converts between a Date and a Timestamp.
const MicrosPerDay = 24 * 60 * 60 * 1_000_000

// The Gregorian calendar repeats every era of 400 years. Counting from March 1
// of year 0 puts each leap day at the end of its year. Package time does the
// same sums, but is several times slower on the paths that run once per cell.
const (
	daysPerEra  = 146097
	daysToEpoch = 719468
)

func floorDiv(a, b int64) (quotient, remainder int64) {
	quotient, remainder = a/b, a%b
	if remainder < 0 {
		return quotient - 1, remainder + b
	}
	return quotient, remainder
}

// DateOf returns the Date for a day of the Gregorian calendar, if there is such a day.
func DateOf(year int64, month, day int) (int64, bool) {
	if month < 1 || month > 12 || day < 1 || (day > 28 && day > daysIn(year, month)) {
		return 0, false
	}
	if month <= 2 {
		year, month = year-1, month+12
	}
	era, years := floorDiv(year, 400)
	dayOfYear := int64((153*(month-3)+2)/5 + day - 1)
	return era*daysPerEra + years*365 + years/4 - years/100 + dayOfYear - daysToEpoch, true
}

func daysIn(year int64, month int) int {
	if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1]
}

func calendarDay(date int64) (year int64, month, day uint32) {
	era, rest := floorDiv(date+daysToEpoch, daysPerEra)
	days := uint32(rest)
	years := (days - days/1460 + days/36524 - days/146096) / 365
	dayOfYear := days - (365*years + years/4 - years/100)
	sinceMarch := (5*dayOfYear + 2) / 153
	year, month, day = era*400+int64(years), sinceMarch+3, dayOfYear-(153*sinceMarch+2)/5+1
	if month > 12 {
		return year + 1, month - 12, day
	}
	return year, month, day
}

// TimeOf returns a finite Date, Timestamp or TimestampTZ as a time in UTC.
func TimeOf(t Type, value int64) time.Time {
	if t == Date {
		return time.Unix(value*24*60*60, 0).UTC()
	}
	return time.UnixMicro(value).UTC()
}

func tens(n uint32) byte { return byte('0' + n/10) }
func ones(n uint32) byte { return byte('0' + n%10) }

// AppendTemporal appends a Date, Time, Timestamp or TimestampTZ in ISO 8601.
// Years outside 0000 to 9999 have a sign, and 1 BC is year 0.
func AppendTemporal(dst []byte, t Type, value int64) []byte {
	switch {
	case value == Infinity:
		return append(dst, "infinity"...)
	case value == MinusInfinity:
		return append(dst, "-infinity"...)
	case t == Date:
		return appendDate(dst, value)
	case t == Time:
		return appendClock(dst, value)
	}
	date, clock := floorDiv(value, MicrosPerDay)
	dst = appendClock(append(appendDate(dst, date), 'T'), clock)
	if t == TimestampTZ {
		dst = append(dst, 'Z')
	}
	return dst
}

func appendDate(dst []byte, date int64) []byte {
	year, month, day := calendarDay(date)
	if year < 0 {
		dst, year = append(dst, '-'), -year
	} else if year > 9999 {
		dst = append(dst, '+')
	}
	if year > 9999 {
		dst = strconv.AppendInt(dst, year/10000, 10)
	}
	century, rest := uint32(year%10000)/100, uint32(year%100)
	return append(dst, tens(century), ones(century), tens(rest), ones(rest), '-', tens(month), ones(month), '-', tens(day), ones(day))
}

func appendClock(dst []byte, micros int64) []byte {
	seconds, fraction := uint32(micros/1e6), uint32(micros%1e6)
	h, m, s := seconds/3600, seconds/60%60, seconds%60
	dst = append(dst, tens(h), ones(h), ':', tens(m), ones(m), ':', tens(s), ones(s))
	if fraction == 0 {
		return dst
	}
	a, b, c := fraction/10000, fraction/100%100, fraction%100
	dst = append(dst, '.', tens(a), ones(a), tens(b), ones(b), tens(c), ones(c))
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// ParseTemporal reads an ISO 8601 date, time or timestamp and says which it is.
// A space may stand for the T. Digits past the microsecond must be zeros.
func ParseTemporal(text []byte) (t Type, value int64, ok bool) {
	if len(text) > 2 && text[2] == ':' {
		clock, rest, ok := parseClock(text)
		return Time, clock, ok && len(rest) == 0
	}
	date, rest, ok := parseDate(text)
	if !ok || len(rest) == 0 {
		return Date, date, ok
	}
	if rest[0] != 'T' && rest[0] != ' ' {
		return Timestamp, 0, false
	}
	clock, rest, ok := parseClock(rest[1:])
	t = Timestamp
	if ok && len(rest) > 0 {
		var offset int64
		offset, ok = parseZone(rest)
		t, clock = TimestampTZ, clock-offset
	}
	value, fits := TimestampOf(date, clock)
	return t, value, ok && fits
}

// TimestampOf adds microseconds to a Date's midnight, if a Timestamp can hold the sum.
func TimestampOf(date, micros int64) (int64, bool) {
	const lastDay = math.MaxInt64/MicrosPerDay - 2
	return date*MicrosPerDay + micros, date >= -lastDay && date <= lastDay
}

// twoDigits returns -1 unless text has two digits at i.
func twoDigits(text []byte, i int) int {
	if i+1 >= len(text) || text[i]-'0' > 9 || text[i+1]-'0' > 9 {
		return -1
	}
	return int(text[i]-'0')*10 + int(text[i+1]-'0')
}

func parseDate(text []byte) (date int64, rest []byte, ok bool) {
	if len(text) < len("2006-01-02") {
		return 0, nil, false
	}
	var year int64
	if century, years := twoDigits(text, 0), twoDigits(text, 2); century >= 0 && years >= 0 {
		year, text = int64(century*100+years), text[4:]
	} else {
		digits, after := leadingDigits(text[1:])
		if (text[0] != '+' && text[0] != '-') || len(digits) < 4 || len(digits) > 7 {
			return 0, nil, false
		}
		year, _ = strconv.ParseInt(string(text[:1+len(digits)]), 10, 64)
		text = after
	}
	if len(text) < 6 || text[0] != '-' || text[3] != '-' {
		return 0, nil, false
	}
	date, ok = DateOf(year, twoDigits(text, 1), twoDigits(text, 4))
	return date, text[6:], ok
}

func parseClock(text []byte) (micros int64, rest []byte, ok bool) {
	hour, minute, second := twoDigits(text, 0), twoDigits(text, 3), 0
	if hour < 0 || minute < 0 || minute > 59 || text[2] != ':' {
		return 0, nil, false
	}
	rest = text[5:]
	if len(rest) > 0 && rest[0] == ':' {
		if second = twoDigits(rest, 1); second < 0 || second > 59 {
			return 0, nil, false
		}
		if rest = rest[3:]; len(rest) > 0 && rest[0] == '.' {
			var digits []byte
			digits, rest = leadingDigits(rest[1:])
			if len(digits) == 0 || len(bytes.TrimRight(digits, "0")) > 6 {
				return 0, nil, false
			}
			for i := range 6 {
				if micros *= 10; i < len(digits) {
					micros += int64(digits[i] - '0')
				}
			}
		}
	}
	micros += int64(hour*3600+minute*60+second) * 1e6
	return micros, rest, micros <= MicrosPerDay
}

// parseZone reads Z, ±hh, ±hhmm, ±hh:mm or ±hh:mm:ss as microseconds east of UTC.
func parseZone(text []byte) (offset int64, ok bool) {
	if len(text) == 1 {
		return 0, text[0] == 'Z'
	}
	hour, minute, second := twoDigits(text, 1), 0, 0
	switch {
	case len(text) == 3:
	case len(text) == 5:
		minute = twoDigits(text, 3)
	case len(text) == 6 && text[3] == ':':
		minute = twoDigits(text, 4)
	case len(text) == 9 && text[3] == ':' && text[6] == ':':
		minute, second = twoDigits(text, 4), twoDigits(text, 7)
	default:
		return 0, false
	}
	if min(hour, minute, second) < 0 || hour > 23 || max(minute, second) > 59 {
		return 0, false
	}
	offset = int64(hour*3600+minute*60+second) * 1e6
	if text[0] == '-' {
		return -offset, true
	}
	return offset, text[0] == '+'
}
