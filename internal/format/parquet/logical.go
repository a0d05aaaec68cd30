package parquet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// converter appends the value that a decoder's bytes stand for.
type converter func(into *record.Column, stored []byte) *fault.Error

// intervalType stands in for the one converted type that has no logical type.
type intervalType struct{ meta.NullType }

func (*intervalType) String() string { return "INTERVAL" }

// logicalType returns the column's annotation in its modern form, or nil.
func logicalType(e *meta.SchemaElement) meta.LogicalTypeValue {
	if e.ConvertedType.Valid && e.ConvertedType.V == deprecated.Interval {
		return &intervalType{}
	}
	if e.LogicalType.Value != nil || !e.ConvertedType.Valid {
		return e.LogicalType.Value
	}
	millis, micros := meta.TimeUnit{Value: &meta.MilliSeconds{}}, meta.TimeUnit{Value: &meta.MicroSeconds{}}
	switch e.ConvertedType.V {
	case deprecated.UTF8, deprecated.Enum:
		return &meta.StringType{}
	case deprecated.Json:
		return &meta.JsonType{}
	case deprecated.Decimal:
		return &meta.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	case deprecated.Date:
		return &meta.DateType{}
	case deprecated.TimeMillis:
		return &meta.TimeType{Unit: millis}
	case deprecated.TimeMicros:
		return &meta.TimeType{Unit: micros}
	case deprecated.TimestampMillis:
		return &meta.TimestampType{IsAdjustedToUTC: true, Unit: millis}
	case deprecated.TimestampMicros:
		return &meta.TimestampType{IsAdjustedToUTC: true, Unit: micros}
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		return &meta.IntType{IsSigned: false}
	default:
		return nil
	}
}

// interpret chooses the leaf's field and converter. It reports false if the physical type cannot carry the annotation.
func (l *leaf) interpret(logical meta.LogicalTypeValue) bool {
	integer := l.physical == meta.Int32 || l.physical == meta.Int64
	fixed := l.physical == meta.FixedLenByteArray
	array := fixed || l.physical == meta.ByteArray
	l.interpretPhysical()
	switch t := logical.(type) {
	case *meta.StringType, *meta.EnumType:
		l.field.Type, l.convert = record.String, convertString
		return array
	case *meta.JsonType:
		l.field.Type, l.convert = record.JSON, convertJSON
		return array
	case *meta.UUIDType:
		l.field.Type, l.convert = record.UUID, convertUUID
		return fixed && l.width == 16
	case *meta.Float16Type:
		l.field.Type, l.convert = record.Float, convertFloat16
		return fixed && l.width == 2
	case *intervalType:
		l.field.Type, l.convert = record.String, convertInterval
		return fixed && l.width == 12
	case *meta.NullType:
		l.field, l.convert, l.clock = record.Field{Untyped: true}, refuseValue, nil
	case *meta.IntType:
		if !t.IsSigned && l.physical == meta.Int64 {
			const digits = len("18446744073709551615")
			l.field, l.convert = record.Field{Type: record.Decimal, Precision: digits}, convertUint64
		} else if !t.IsSigned {
			l.convert = convertUnsigned
		}
		return integer
	case *meta.DecimalType:
		l.field = record.Field{Type: record.Decimal, Precision: int(t.Precision), Scale: int(t.Scale)}
		l.convert = decimalConverter(l.field, integer)
		return (integer || array) && t.Scale >= 0 && t.Scale <= t.Precision && t.Precision > 0 && t.Precision <= maxDecimalDigits
	case *meta.DateType:
		l.field.Type, l.convert = record.Date, convertDate
		return l.physical == meta.Int32
	case *meta.TimeType:
		return integer && l.useClock(record.Time, t.Unit)
	case *meta.TimestampType:
		kind := record.Timestamp
		if t.IsAdjustedToUTC {
			kind = record.TimestampTZ
		}
		return l.physical == meta.Int64 && l.useClock(kind, t.Unit)
	}
	return true
}

func (l *leaf) interpretPhysical() {
	switch l.physical {
	case meta.Boolean:
		l.field.Type, l.convert = record.Bool, convertUnsigned
	case meta.Int32, meta.Int64:
		l.field.Type, l.convert = record.Int, convertSigned
	case meta.Int96:
		l.clock = &clock{kind: record.Timestamp, unit: time.Nanosecond}
		l.field.Type, l.convert = record.Timestamp, l.clock.convert
	case meta.Float:
		l.field.Type, l.convert = record.Float, convertFloat32
	case meta.Double:
		l.field.Type, l.convert = record.Float, convertFloat64
	default:
		l.field.Type, l.convert = record.Bytes, convertBytes
	}
}

// signed reads an INT32 or INT64.
func signed(stored []byte) int64 {
	if len(stored) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(stored)))
	}
	return int64(binary.LittleEndian.Uint64(stored))
}

func convertSigned(into *record.Column, stored []byte) *fault.Error {
	into.AppendInt(signed(stored))
	return nil
}

func convertUnsigned(into *record.Column, stored []byte) *fault.Error {
	into.AppendInt(int64(littleEndian(stored)))
	return nil
}

func convertUint64(into *record.Column, stored []byte) *fault.Error {
	into.AppendBuilt(strconv.AppendUint(into.Data, littleEndian(stored), 10))
	return nil
}

func convertFloat64(into *record.Column, stored []byte) *fault.Error {
	into.AppendFloat(math.Float64frombits(littleEndian(stored)))
	return nil
}

func convertFloat32(into *record.Column, stored []byte) *fault.Error {
	into.AppendFloat(record.FromFloat32(math.Float32frombits(binary.LittleEndian.Uint32(stored))))
	return nil
}

func convertFloat16(into *record.Column, stored []byte) *fault.Error {
	half := binary.LittleEndian.Uint16(stored)
	exponent, fraction := int(half>>10&0x1f), float64(half&0x3ff)
	value := math.Ldexp(0x400+fraction, exponent-25)
	switch {
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	case exponent == 0x1f && fraction == 0:
		value = math.Inf(1)
	case exponent == 0x1f:
		value = math.NaN()
	}
	if half>>15 == 1 {
		value = -value
	}
	into.AppendFloat(value)
	return nil
}

func convertBytes(into *record.Column, stored []byte) *fault.Error {
	into.AppendBytes(stored)
	return nil
}

func convertString(into *record.Column, stored []byte) *fault.Error {
	if !utf8.Valid(stored) {
		return fault.New(fault.DataEncoding, "the STRING %s is not UTF-8", fault.Quote(stored)).Suggest("Mend the value, or export the column as binary.")
	}
	return convertBytes(into, stored)
}

func convertJSON(into *record.Column, stored []byte) *fault.Error {
	if !json.Valid(stored) {
		return fault.New(fault.DataMalformed, "%s is not valid JSON", fault.Quote(stored)).Suggest("Mend the value, or export the column as text.")
	}
	return convertString(into, bytes.TrimSpace(stored))
}

func convertUUID(into *record.Column, stored []byte) *fault.Error {
	into.AppendBuilt(record.AppendUUID(into.Data, stored))
	return nil
}

func refuseValue(*record.Column, []byte) *fault.Error {
	return damaged("a column of the NULL type has a value")
}
