package mysql

import (
	"bytes"
	"fmt"
	"net/netip"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Results and the binary log spell values in different ways. Both end here, so that they agree.

// zeroPolicy is what becomes of a date that is on no calendar.
type zeroPolicy string

const (
	nullify zeroPolicy = "nullify"
	failing zeroPolicy = "fail"
	asText  zeroPolicy = "text"
)

// cellReader adds values to one column of a stream's batches. Its methods report whether the value could be carried.
type cellReader struct {
	name      string
	kind      *columnType
	zeroDates zeroPolicy
	// nullified counts the dates that have become NULL since it last told of them.
	nullified int
}

func (*cellReader) integer(c *record.Column, bits uint64, unsigned bool) bool {
	switch {
	case c.Type.InInts():
		c.AppendInt(int64(bits))
		return (c.Type == record.Int && (!unsigned || int64(bits) >= 0)) || (c.Type == record.Bool && bits <= 1)
	case c.Type == record.Float:
		c.AppendFloat(float64(int64(bits)))
		return int64(c.Floats[len(c.Floats)-1]) == int64(bits)
	case unsigned:
		c.AppendBuilt(strconv.AppendUint(c.Data, bits, 10))
	default:
		c.AppendBuilt(strconv.AppendInt(c.Data, int64(bits), 10))
	}
	return true
}

func (*cellReader) float(c *record.Column, value float64) bool {
	if c.Type != record.Float {
		return c.AppendParsed(record.AppendFloat(nil, value)) == nil
	}
	c.AppendFloat(value)
	return true
}

// text takes UTF-8, a decimal's digits, or the bytes of a binary value.
func (r *cellReader) text(c *record.Column, text []byte) bool {
	switch {
	case r.kind.family == addresses:
		// MariaDB has its own way to shorten an address, which the log's bytes do not show.
		address, err := netip.ParseAddr(string(text))
		c.AppendString(address.String())
		return err == nil
	case c.Type == record.Bytes:
	case c.Type == record.String && utf8.Valid(text):
	case c.Type == record.JSON && utf8.Valid(text) && gjson.ValidBytes(text):
		text = bytes.TrimSpace(text)
	default:
		return c.AppendParsed(text) == nil
	}
	c.AppendBytes(text)
	return true
}

// moment is a date and a time of day, of which any part may be zero.
type moment struct {
	year, month, day int
	micros           int64
}

func (r *cellReader) moment(c *record.Column, m moment) bool {
	if c.Type == record.String {
		text := fmt.Appendf(c.Data, "%04d-%02d-%02d", m.year, m.month, m.day)
		if r.kind.family != dates {
			text = append(record.AppendTemporal(append(text, 'T'), record.Time, m.micros), pick(r.kind.holds == record.TimestampTZ, "Z", "")...)
		}
		c.AppendBuilt(text)
		return true
	}
	switch date, exists := record.DateOf(int64(m.year), m.month, m.day); {
	case !exists:
		c.AppendNull()
		r.nullified++
		return r.zeroDates != failing
	case c.Type == record.Date:
		c.AppendInt(date)
	case c.Type == record.Timestamp || c.Type == record.TimestampTZ:
		c.AppendInt(date*record.MicrosPerDay + m.micros)
	default:
		return false
	}
	return true
}

func (*cellReader) duration(c *record.Column, micros int64) bool {
	if c.Type == record.String {
		c.AppendBuilt(appendDuration(c.Data, micros))
	}
	return c.Type == record.String
}

const microsPerHour = 3600 * 1e6

// appendDuration spells a time of day as a record does.
func appendDuration(text []byte, micros int64) []byte {
	if micros < 0 {
		text, micros = append(text, '-'), -micros
	}
	var clock [16]byte
	return append(fmt.Appendf(text, "%02d", micros/microsPerHour), record.AppendTemporal(clock[:0], record.Time, micros%microsPerHour)[2:]...)
}

// parseDuration reads hours, minutes and seconds, perhaps with a sign and a fraction.
func parseDuration(text []byte) (micros int64, ok bool) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	hoursText, rest, _ := bytes.Cut(text, []byte(":"))
	hours, err := strconv.ParseUint(string(hoursText), 10, 16)
	kind, micros, ok := record.ParseTemporal(append([]byte("00:"), rest...))
	micros += int64(hours) * microsPerHour
	return pick(negative, -micros, micros), ok && err == nil && kind == record.Time
}

// uncarried is the error for a value of which a method has said so.
func (r *cellReader) uncarried() *fault.Error {
	if r.kind.calendar() && r.zeroDates == failing {
		return fault.New(fault.DataUnsupported, "the column %q holds a date that is on no calendar, such as 0000-00-00", r.name).
			InField(r.name).Suggest("Mend the value, or set zero_dates on the source to nullify or text.")
	}
	what := pick(r.kind.holds == record.String, "a character that Unicode lacks", "a value that is no valid "+r.kind.holds.String())
	return fault.New(fault.DataUnsupported, "the column %q holds %s", r.name, what).
		InField(r.name).Suggest("Mend the value, or read a query that casts the column to BINARY. A read of changes then needs a resync.")
}

// tellNullified warns of the zero dates that have been read since the last call.
func tellNullified(out connector.Output, stream string, cells []*cellReader) {
	for _, r := range cells {
		if r.nullified > 0 {
			warning := fault.New(fault.DataUnsupported, "dates that are on no calendar, such as 0000-00-00, were read as NULL in the column %q of %s: %d", r.name, stream, r.nullified).
				InField(r.name).Suggest("Nothing, if that is what they mean. Otherwise set zero_dates on the source to text or fail.")
			warning.Stream, r.nullified = stream, 0
			out.Warn(warning)
		}
	}
}
