// Package connect reads and writes values that carry their types, as Kafka Connect and Debezium give them: in JSON and in Avro.
//
// Between a message and a column, a value is nil, a bool, int32, int64, float32, float64, string, []byte,
// json.Number or json.RawMessage, a []any for an array, or a map[string]any for a map or a struct.
package connect

import (
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// Kind is how a value is kept, by Connect's name for it.
type Kind string

// The kinds.
const (
	Bool    Kind = "boolean"
	Int32   Kind = "int32"
	Int64   Kind = "int64"
	Float64 Kind = "double"
	String  Kind = "string"
	Bytes   Kind = "bytes"
	Array   Kind = "array"
	Map     Kind = "map"
	Struct  Kind = "struct"
	// null and union are Avro's, and verbatim is JSON that is passed on as it is.
	null     Kind = "null"
	union    Kind = "union"
	verbatim Kind = "verbatim"
)

// Type describes values. It may contain itself.
type Type struct {
	Kind Kind
	// Name says what they mean: it is Connect's name or Avro's logical type.
	Name             string
	Precision, Scale int
	Required         bool
	// Members holds a struct's members or a union's branches, and Items is the type of what an array or a map holds.
	Members []Member
	Items   *Type
}

// Member is a part of a struct.
type Member struct {
	Name string
	*Type
	// spelt is its name in the message, where Avro does not allow the real one.
	spelt string
}

// The names that have a meaning here. Avro's have no dots.
const (
	connectDecimal   = "org.apache.kafka.connect.data.Decimal"
	connectDate      = "org.apache.kafka.connect.data.Date"
	connectTime      = "org.apache.kafka.connect.data.Time"
	connectTimestamp = "org.apache.kafka.connect.data.Timestamp"
	variableDecimal  = "io.debezium.data.VariableScaleDecimal"
	debeziumJSON     = "io.debezium.data.Json"
	debeziumUUID     = "io.debezium.data.Uuid"
	debeziumTime     = "io.debezium.time."
	debeziumDate     = debeziumTime + "Date"
	microTime        = debeziumTime + "MicroTime"
	microTimestamp   = debeziumTime + "MicroTimestamp"
	zonedTimestamp   = debeziumTime + "ZonedTimestamp"
	// textDecimal is a decimal's literal, which needs no scale and can be NaN. untyped is a column that has had only NULLs.
	textDecimal = "io.penstock.Decimal"
	untyped     = "io.penstock.Untyped"
)

// unit is how many of a number's steps make a microsecond, if it is positive, or else how many microseconds make a step.
type unit int64

const (
	millis unit = -1000
	micros unit = 1
	nanos  unit = 1000
)

// meaning returns the type of the column that holds such values. A name that does not suit the kind is ignored, as Avro says.
func (t *Type) meaning() (record.Type, unit) {
	switch t.Kind {
	case Bool:
		return record.Bool, 0
	case Float64:
		return record.Float, 0
	case Int32, Int64:
		return t.meaningOfNumber()
	case String, null:
		switch t.Name {
		case "uuid", debeziumUUID:
			return record.UUID, 0
		case debeziumJSON:
			return record.JSON, 0
		case zonedTimestamp:
			return record.TimestampTZ, 0
		case textDecimal:
			return record.Decimal, 0
		}
		return record.String, 0
	case Bytes:
		switch t.Name {
		case "uuid":
			return record.UUID, 0
		case "decimal", "big-decimal", connectDecimal:
			return record.Decimal, 0
		}
		return record.Bytes, 0
	default:
		if t.Kind == Struct && t.Name == variableDecimal {
			return record.Decimal, 0
		}
		return record.JSON, 0
	}
}

func (t *Type) meaningOfNumber() (record.Type, unit) {
	switch t.Name {
	case "date", connectDate, debeziumDate:
		return record.Date, micros
	case "time-millis", connectTime, debeziumTime + "Time":
		return record.Time, millis
	case "time-micros", microTime:
		return record.Time, micros
	case debeziumTime + "NanoTime":
		return record.Time, nanos
	case "local-timestamp-millis", connectTimestamp, debeziumTime + "Timestamp":
		return record.Timestamp, millis
	case "local-timestamp-micros", microTimestamp:
		return record.Timestamp, micros
	case "local-timestamp-nanos", debeziumTime + "NanoTimestamp":
		return record.Timestamp, nanos
	case "timestamp-millis":
		return record.TimestampTZ, millis
	case "timestamp-micros":
		return record.TimestampTZ, micros
	case "timestamp-nanos":
		return record.TimestampTZ, nanos
	}
	return record.Int, 0
}

// field describes the column that holds such values. Nanoseconds are kept as text, since no other type has room for them.
func (t *Type) field(name string) record.Field {
	if t.Kind == union && len(t.Members) == 1 {
		return t.Members[0].field(name)
	}
	kind, step := t.meaning()
	field := record.Field{Name: name, Type: kind, Mixed: t.Kind == union, Untyped: t.Kind == null || (t.Kind == String && t.Name == untyped)}
	if step == nanos {
		field.Type = record.String
	} else if kind == record.Decimal && t.Scale >= 0 && t.Precision >= max(t.Scale, 1) {
		field.Precision, field.Scale = t.Precision, t.Scale
	}
	return field
}

// TypeNames lists what TypeNamed takes.
func TypeNames() []string {
	return []string{"Decimal(SCALE)", "VariableScaleDecimal", "Date", "Time", "MicroTime", "NanoTime", "Timestamp", "MicroTimestamp", "NanoTimestamp", "ZonedTimestamp", "Json", "Uuid", "bytes", "double"}
}

// TypeNamed returns the type that Debezium calls so, for values that come without a schema.
func TypeNamed(name string) (*Type, bool) {
	switch name {
	case "VariableScaleDecimal":
		return &Type{Kind: Struct, Name: variableDecimal, Members: []Member{{Name: "scale", Type: &Type{Kind: Int32}}, {Name: "value", Type: &Type{Kind: Bytes}}}}, true
	case "Date", "Time", "MicroTime", "NanoTime", "Timestamp", "MicroTimestamp", "NanoTimestamp":
		return &Type{Kind: Int64, Name: debeziumTime + name}, true
	case "ZonedTimestamp":
		return &Type{Kind: String, Name: zonedTimestamp}, true
	case "Json", "Uuid":
		return &Type{Kind: String, Name: "io.debezium.data." + name}, true
	case "bytes", "double":
		return &Type{Kind: Kind(name)}, true
	}
	digits, opened := strings.CutPrefix(name, "Decimal(")
	digits, closed := strings.CutSuffix(digits, ")")
	scale, err := strconv.Atoi(digits)
	return &Type{Kind: Bytes, Name: connectDecimal, Scale: scale}, opened && closed && err == nil
}

func (t *Type) member(name string) *Type {
	for _, member := range t.Members {
		if member.Name == name {
			return member.Type
		}
	}
	return nil
}

func (m Member) key() string {
	if m.spelt != "" {
		return m.spelt
	}
	return m.Name
}
