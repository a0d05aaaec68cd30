package parquet

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"time"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Parquet has no infinities. DuckDB stores them as these numbers and their negations.
const (
	infiniteDate      = math.MaxInt32
	infiniteTimestamp = math.MaxInt64
)

func convertDate(into *record.Column, stored []byte) *fault.Error {
	switch days := signed(stored); days {
	case infiniteDate:
		into.AppendInt(record.Infinity)
	case -infiniteDate:
		into.AppendInt(record.MinusInfinity)
	default:
		into.AppendInt(days)
	}
	return nil
}

// clock reads a column of times or timestamps.
type clock struct {
	kind       record.Type
	unit       time.Duration
	infinities bool
}

func (l *leaf) useClock(kind record.Type, unit meta.TimeUnit) bool {
	if unit.Value == nil {
		return false
	}
	l.clock = &clock{kind: kind, unit: unit.Value.Duration()}
	// In nanoseconds the same numbers are real instants: the first and last that pandas has.
	l.clock.infinities = kind != record.Time && (l.clock.unit != time.Nanosecond || l.file.writtenByDuckDB())
	l.field.Type, l.convert = kind, l.clock.convert
	return true
}

func (l *leaf) readAsText() { l.field.Type, l.convert = record.String, l.clock.convertToText }

// split returns the whole microseconds, and the nanoseconds past them.
func (c *clock) split(stored []byte) (micros, nanos int64, err *fault.Error) {
	const int96Bytes, julianEpoch = 12, 2440588
	count, fits := signed(stored), true
	switch {
	case c.infinities && count == infiniteTimestamp:
		return record.Infinity, 0, nil
	case c.infinities && count == -infiniteTimestamp:
		return record.MinusInfinity, 0, nil
	case c.unit == time.Millisecond:
		micros = count * 1000
		fits = micros/1000 == count
	case c.unit == time.Microsecond:
		micros, fits = count, count != record.MinusInfinity
	default:
		if micros, nanos = count/1000, count%1000; nanos < 0 {
			micros, nanos = micros-1, nanos+1000
		}
	}
	if len(stored) == int96Bytes { // nanoseconds into a Julian day
		withinDay := max(micros, -micros) <= record.MicrosPerDay
		micros, fits = record.TimestampOf(signed(stored[8:])-julianEpoch, micros)
		fits = fits && withinDay
	}
	if !fits || (c.kind == record.Time && (micros < 0 || micros+min(nanos, 1) > record.MicrosPerDay)) {
		return 0, 0, fault.New(fault.DataUnsupported, "a %s is out of range", c.kind).Suggest("Mend the value, or export the column as text.")
	}
	return micros, nanos, nil
}

func (c *clock) convert(into *record.Column, stored []byte) *fault.Error {
	micros, nanos, err := c.split(stored)
	if nanos != 0 {
		return fault.New(fault.DataMismatch, "a %s is finer than a microsecond, unlike those that the column's type was chosen from", c.kind).
			Suggest("Run the pipeline: a run looks at every row first, and reads such a column as text.")
	}
	into.AppendInt(micros)
	return err
}

func (c *clock) convertToText(into *record.Column, stored []byte) *fault.Error {
	micros, nanos, err := c.split(stored)
	if nanos == 0 {
		into.AppendBuilt(record.AppendTemporal(into.Data, c.kind, micros))
		return err
	}
	fraction := (micros%1e6 + 1e6) % 1e6
	text := bytes.TrimSuffix(record.AppendTemporal(into.Data, c.kind, micros-fraction), []byte("Z"))
	text = appendFraction(text, uint64(fraction*1000+nanos))
	if c.kind == record.TimestampTZ {
		text = append(text, 'Z')
	}
	into.AppendBuilt(text)
	return nil
}

// appendFraction appends a part of a second, if there is one, without trailing zeros.
func appendFraction(dst []byte, nanos uint64) []byte {
	if nanos == 0 {
		return dst
	}
	point := len(dst)
	dst = strconv.AppendUint(dst, 1e9+nanos, 10)
	dst[point] = '.'
	return bytes.TrimRight(dst, "0")
}

// convertInterval writes months, days and milliseconds as an ISO 8601 duration.
func convertInterval(into *record.Column, stored []byte) *fault.Error {
	part := func(i int) uint64 { return uint64(binary.LittleEndian.Uint32(stored[4*i:])) }
	text := strconv.AppendUint(append(into.Data, 'P'), part(0), 10)
	text = strconv.AppendUint(append(text, 'M'), part(1), 10)
	text = strconv.AppendUint(append(text, "DT"...), part(2)/1000, 10)
	into.AppendBuilt(append(appendFraction(text, part(2)%1000*1e6), 'S'))
	return nil
}
