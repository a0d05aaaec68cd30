package expression

import (
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

func infinite(v value) bool {
	return v.kind.moment() && (v.n == record.Infinity || v.n == record.MinusInfinity)
}

// micros returns a date as its midnight, and any other time or duration as it is. What has no zone counts as UTC.
func (s *state) micros(v value) int64 {
	if v.kind != kindDate || infinite(v) {
		return v.n
	}
	micros, ok := record.TimestampOf(v.n, 0)
	if !ok {
		s.fail(overflow())
	}
	return micros
}

// inTime computes with dates, times and durations, as numbers of microseconds.
func (s *state) inTime(op byte, a, b value, result kind) value {
	operands := [2]value{a, b}
	for i, v := range operands {
		switch {
		case infinite(v) && result == kindDuration:
			return s.fail(notFinite())
		case infinite(v):
			return value{kind: result, n: v.n}
		case !v.kind.numeric():
			operands[i] = intValue(s.micros(v))
		}
	}
	v := s.calculate(op, operands[0], operands[1])
	if result == kindDecimal || v.isNull() {
		return v
	}
	if v = s.round(v, 0, halfAway); !v.isNull() {
		if n, ok := s.whole(v); ok {
			if _, inRange := record.TimestampOf(n/record.MicrosPerDay, 0); inRange {
				return value{kind: result, n: n}
			}
		}
	}
	return s.fail(overflow())
}

func notFinite() *fault.Error {
	return fault.New(fault.TransformFailed, "an infinite date or timestamp has no parts and no distance").Suggest(`Guard it, as in day != "infinity".`)
}

// currentTime reads the clock once for each batch.
func (s *state) currentTime([]value) value {
	if s.now == 0 {
		s.now = time.Now().UnixMicro()
	}
	return value{kind: kindTimestampTZ, n: s.now}
}

// momentMaker converts to a date or timestamp, from another or from text in ISO 8601 or a given layout.
func momentMaker(want kind) func(*state, []value) value {
	return func(s *state, args []value) value {
		v := args[0]
		if len(args) == 1 || v.kind.moment() {
			v = v.toward(want)
		} else if t, err := time.ParseInLocation(string(args[1].bytes()), string(s.text(v)), time.UTC); err == nil && t.Nanosecond()%1000 == 0 && knownZone(t) {
			v = value{kind: kindTimestampTZ, n: t.UnixMicro()}
			if _, east := t.Zone(); want == kindDate {
				v.n += int64(east) * 1e6
			}
		}
		switch {
		case !v.kind.moment():
			return s.fail(mismatch("%s cannot be read as %s", v.kind, want).
				Suggest(`Give ISO 8601, or a layout that spells 2 January 2006, 15:04:05 as the text would, such as "02/01/2006".`))
		case infinite(v) || v.kind == want:
			return value{kind: want, n: v.n}
		case want == kindDate:
			day := v.n / record.MicrosPerDay
			if v.n%record.MicrosPerDay < 0 {
				day--
			}
			return value{kind: want, n: day}
		}
		return value{kind: want, n: s.micros(v)}
	}
}

// knownZone is false for a name such as EST, to which package time gives an offset of zero.
func knownZone(t time.Time) bool {
	name, east := t.Zone()
	return east != 0 || name == "" || name == "UTC" || name == "GMT"
}

// parseDuration takes Go's units, after an optional number of days.
func (s *state) parseDuration(args []value) value {
	written, sign := string(args[0].bytes()), int64(1)
	if rest, negative := strings.CutPrefix(written, "-"); negative {
		written, sign = rest, -1
	}
	count, rest, hasDays := strings.Cut(written, "d")
	if !hasDays {
		count, rest = "0", written
	} else if rest == "" {
		rest = "0"
	}
	days, daysErr := strconv.ParseUint(count, 10, 24)
	clock, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || clock < 0 || clock%time.Microsecond != 0 {
		return s.fail(mismatch("the text is not a duration").Suggest(`Write it like "7d", "1h30m" or "250ms". The units are d, h, m, s, ms and us.`))
	}
	return value{kind: kindDuration, n: sign * (int64(days)*record.MicrosPerDay + clock.Microseconds())}
}

func (s *state) format(args []value) value {
	if infinite(args[0]) {
		return textValue(s.text(args[0]))
	}
	start := len(s.arena)
	s.arena = record.TimeOf(record.Type(args[0].kind), args[0].n).AppendFormat(s.arena, string(args[1].bytes()))
	return textValue(s.since(start))
}

func calendarPart(part func(time.Time) int) func(*state, []value) value {
	return func(s *state, args []value) value {
		if infinite(args[0]) {
			return s.fail(notFinite())
		}
		return intValue(int64(part(record.TimeOf(record.Type(args[0].kind), args[0].n))))
	}
}

func inUnits(unit time.Duration) func(*state, []value) value {
	return func(s *state, args []value) value {
		return s.divide(intValue(args[0].n), intValue(unit.Microseconds()))
	}
}
