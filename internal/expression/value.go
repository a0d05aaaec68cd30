package expression

import (
	"math"
	"strconv"
	"unsafe"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// kind is a column's type, or one of three that only expressions have.
type kind uint8

const (
	kindText        = kind(record.String)
	kindBool        = kind(record.Bool)
	kindInt         = kind(record.Int)
	kindFloat       = kind(record.Float)
	kindDecimal     = kind(record.Decimal)
	kindBytes       = kind(record.Bytes)
	kindDate        = kind(record.Date)
	kindTime        = kind(record.Time)
	kindTimestamp   = kind(record.Timestamp)
	kindTimestampTZ = kind(record.TimestampTZ)
	kindUUID        = kind(record.UUID)
	// kindJSON is an array or object in a value, and any JSON in a node.
	kindJSON     = kind(record.JSON)
	kindDuration = kindJSON + 1
	// kindNull in a node fits everything.
	kindNull = kindJSON + 2
	// kindAny marks a node whose kind differs from row to row. No value has it.
	kindAny = kindJSON + 3
)

func (k kind) numeric() bool  { return k >= kindInt && k <= kindDecimal }
func (k kind) textual() bool  { return k == kindText || k == kindUUID }
func (k kind) temporal() bool { return k >= kindDate && k <= kindTimestampTZ }
func (k kind) moment() bool   { return k.temporal() && k != kindTime }
func (k kind) dynamic() bool  { return k == kindJSON || k == kindAny }

// unsure reports whether only the rows can show that a node of this kind does not fit.
func (k kind) unsure() bool { return k.dynamic() || k == kindNull }

func (k kind) String() string {
	return [...]string{
		"text", "true or false", "a number", "a number", "a number", "bytes", "a date", "a time", "a timestamp",
		"a timestamp", "a uuid", "JSON", "a duration", "nil", "JSON",
	}[k]
}

// unify returns the kind of a result that is sometimes a and sometimes b.
func unify(a, b kind) kind {
	switch {
	case a == b || b == kindNull:
		return a
	case a == kindNull:
		return b
	case a.numeric() && b.numeric():
		return kindDecimal
	case a.moment() && b.moment():
		return max(a, b)
	case a.textual() && b.textual():
		return kindText
	case a == kindJSON || b == kindJSON:
		return kindJSON
	}
	return kindAny
}

// value is a cell or a result. The compiler keeps a struct of up to four fields
// and four words in registers; a larger one makes evaluation several times slower.
type value struct {
	kind kind
	// A decimal without a span is n × 10^-scale.
	scale int32
	// n holds what a column keeps in Ints, a float's bits or a duration's microseconds. In text it may be loose.
	n int64
	// span holds what a column keeps in Spans, the spelling of n included.
	span span
}

// span is a byte slice without the word for its capacity.
type span struct {
	data   *byte
	length int
}

func spanOf(b []byte) span { return span{unsafe.SliceData(b), len(b)} }

func (v value) bytes() []byte { return unsafe.Slice(v.span.data, v.span.length) }

// loose marks the text of a directive outside quotes, which may also be read as a number or a truth value.
const loose = 1

func null() value                { return value{kind: kindNull} }
func intValue(n int64) value     { return value{kind: kindInt, n: n} }
func floatValue(f float64) value { return value{kind: kindFloat, n: int64(math.Float64bits(f))} }
func textValue(b []byte) value   { return value{kind: kindText, span: spanOf(b)} }

func boolValue(holds bool) value {
	if holds {
		return value{kind: kindBool, n: 1}
	}
	return value{kind: kindBool}
}

// numberValue takes a Decimal's text.
func numberValue(text []byte) value {
	if n, ok := record.ParseInt(text); ok {
		return intValue(n)
	}
	return value{kind: kindDecimal, span: spanOf(text)}
}

func (v value) isNull() bool   { return v.kind == kindNull }
func (v value) isArray() bool  { return v.kind == kindJSON && v.bytes()[0] == '[' }
func (v value) isObject() bool { return v.kind == kindJSON && v.bytes()[0] == '{' }

// parseAs reads text as a declared column of that kind would.
func parseAs(k kind, text []byte) (value, bool) {
	if k == kindDecimal {
		if _, ok := record.SplitNumber(text); ok {
			return numberValue(text), true
		}
	}
	column := record.Column{Type: record.Type(k)}
	switch {
	case column.AppendParsed(text) != nil:
		return null(), false
	case k == kindDecimal:
		return numberValue(column.Bytes(0)), true
	case column.Type.InSpans():
		return value{kind: k, span: spanOf(column.Bytes(0))}, true
	}
	return value{kind: k, n: column.Ints[0]}, true
}

// toward reads text as what it meets, where that is no guess: ISO 8601 as a
// date or time, and loose text as a number or truth value. Otherwise it returns v.
func (v value) toward(other kind) value {
	switch {
	case v.kind != kindText:
	case other.temporal() || other == kindDuration:
		if t, n, ok := record.ParseTemporal(v.bytes()); ok {
			return value{kind: kind(t), n: n}
		}
		if infinite := string(v.bytes()) == "infinity" || string(v.bytes()) == "-infinity"; infinite && other.moment() {
			v, _ = parseAs(other, v.bytes())
		}
	case v.n == loose && (other.numeric() || other == kindBool):
		if other != kindBool {
			other = kindDecimal
		}
		if parsed, ok := parseAs(other, v.bytes()); ok {
			return parsed
		}
	}
	return v
}

// text returns a value that is not NULL as a text column would hold it.
func (s *state) text(v value) []byte {
	start := len(s.arena)
	switch {
	case v.kind == kindBytes:
		column := record.Column{Type: record.Bytes, Data: v.bytes(), Spans: []record.Span{{End: uint32(v.span.length)}}}
		s.arena = column.AppendText(s.arena, 0)
	case v.span.length > 0 || v.kind == kindText:
		return v.bytes()
	case v.kind == kindBool:
		s.arena = strconv.AppendBool(s.arena, v.n != 0)
	case v.kind == kindInt:
		s.arena = strconv.AppendInt(s.arena, v.n, 10)
	case v.kind == kindFloat:
		s.arena = record.AppendFloat(s.arena, s.float(v))
	case v.kind == kindDecimal:
		s.arena = appendShort(s.arena, v)
	case v.kind == kindDuration:
		s.fail(durationAsColumn())
	default:
		s.arena = record.AppendTemporal(s.arena, record.Type(v.kind), v.n)
	}
	return s.since(start)
}

// store adds a result to its column, or fails the row and adds nothing.
func (s *state) store(column *record.Column, v value) {
	want := kind(column.Type)
	if want.moment() && v.kind.moment() && want > v.kind {
		v = value{kind: want, n: s.micros(v)}
	}
	switch {
	case v.isNull():
		column.AppendNull()
	case want == kindJSON:
		if data := s.appendJSON(column.Data, v); s.err == nil {
			column.AppendBuilt(data)
		}
	case want == kindDecimal && v.kind.numeric(), want == kindText && v.kind.textual(), want == v.kind && column.Type.InSpans():
		if want != kindBytes {
			v.span = spanOf(s.text(v))
		}
		if s.err == nil {
			column.AppendBytes(v.bytes())
		}
	case want != v.kind:
		s.fail(mismatch("the result is %s where its column holds %s", v.kind, want).Suggest("Convert it, as with string(x) or decimal(x)."))
	case want == kindFloat:
		column.AppendFloat(s.float(v))
	case s.err == nil:
		column.AppendInt(v.n)
	}
}

func mismatch(format string, args ...any) *fault.Error {
	return fault.New(fault.DataMismatch, format, args...)
}

func durationAsColumn() *fault.Error {
	return mismatch("a duration has no column type").Suggest("Make it a number with seconds(x), minutes(x), hours(x) or days(x).")
}
