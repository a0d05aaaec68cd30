// Package record holds rows as they travel: typed columns in immutable batches.
package record

import "slices"

// Type is a column's type.
type Type uint8

// The types. Each comment says where a Column keeps the value.
const (
	String      Type = iota // Spans: valid UTF-8
	Bool                    // Ints: 0 or 1
	Int                     // Ints
	Float                   // Floats
	Decimal                 // Spans: a JSON number literal, NaN, Infinity or -Infinity
	Bytes                   // Spans
	Date                    // Ints: days since 1970-01-01, or an infinity
	Time                    // Ints: microseconds since midnight, up to 24:00
	Timestamp               // Ints: microseconds since 1970-01-01 on a clock without a zone, or an infinity
	TimestampTZ             // Ints: microseconds since 1970-01-01 UTC, or an infinity
	UUID                    // Spans: 36 characters in lower case
	JSON                    // Spans: one valid JSON value
)

var typeNames = []string{"string", "bool", "int", "float", "decimal", "bytes", "date", "time", "timestamp", "timestamptz", "uuid", "json"}

func (t Type) String() string { return typeNames[t] }

// TypeNames lists the names that pipeline files use.
func TypeNames() []string { return slices.Clone(typeNames) }

// TypeNamed returns the type with this name.
func TypeNamed(name string) (Type, bool) {
	i := slices.Index(typeNames, name)
	return Type(max(i, 0)), i >= 0
}

// Choices lists the names that a Type setting takes.
func (Type) Choices() []string { return TypeNames() }

// InInts reports whether a column keeps this type's values in Ints.
func (t Type) InInts() bool { return t == Bool || t == Int || t.Temporal() }

// InSpans reports whether a column keeps this type's values in Spans.
func (t Type) InSpans() bool { return t != Float && !t.InInts() }

// Numeric reports whether the type is Int, Float or Decimal.
func (t Type) Numeric() bool { return t == Int || t == Float || t == Decimal }

// Temporal reports whether the type is Date, Time, Timestamp or TimestampTZ.
func (t Type) Temporal() bool { return t >= Date && t <= TimestampTZ }
