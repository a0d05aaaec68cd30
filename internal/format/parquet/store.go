package parquet

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// storage is how a field is kept in a file.
type storage struct {
	field   record.Field
	element meta.SchemaElement
	width   int // of a value in bytes; 0 for BYTE_ARRAY
}

func storageOf(field record.Field) storage {
	s := storage{field: field, element: meta.SchemaElement{Name: field.Name, RepetitionType: thrift.New(meta.Optional)}}
	micros := meta.TimeUnit{Value: &meta.MicroSeconds{}}
	switch field.Type {
	case record.Bool:
		s.keep(meta.Boolean, 1, nil)
	case record.Int:
		s.keep(meta.Int64, 8, nil)
	case record.Float:
		s.keep(meta.Double, 8, nil)
	case record.Decimal:
		s.keepDecimal()
	case record.String:
		s.keep(meta.ByteArray, 0, &meta.StringType{})
		s.element.ConvertedType.Set(deprecated.UTF8)
	case record.JSON:
		s.keep(meta.ByteArray, 0, &meta.JsonType{})
		s.element.ConvertedType.Set(deprecated.Json)
	case record.Bytes:
		s.keep(meta.ByteArray, 0, nil)
	case record.UUID:
		s.keep(meta.FixedLenByteArray, 16, &meta.UUIDType{})
	case record.Date:
		s.keep(meta.Int32, 4, &meta.DateType{})
		s.element.ConvertedType.Set(deprecated.Date)
	case record.Time:
		s.keep(meta.Int64, 8, &meta.TimeType{Unit: micros})
		s.element.ConvertedType.Set(deprecated.TimeMicros)
	case record.Timestamp, record.TimestampTZ:
		s.keep(meta.Int64, 8, &meta.TimestampType{IsAdjustedToUTC: field.Type == record.TimestampTZ, Unit: micros})
		s.element.ConvertedType.Set(deprecated.TimestampMicros)
	}
	return s
}

func (s *storage) keep(physical meta.Type, width int, logical meta.LogicalTypeValue) {
	s.width, s.element.Type, s.element.LogicalType.Value = width, thrift.New(physical), logical
	if physical == meta.FixedLenByteArray {
		s.element.TypeLength.Set(int32(width))
	}
}

func (s *storage) keepDecimal() {
	const int32Holds, int64Holds = 9, 18
	logical := &meta.DecimalType{Precision: int32(s.field.Precision), Scale: int32(s.field.Scale)}
	switch {
	case logical.Precision <= int32Holds:
		s.keep(meta.Int32, 4, logical)
	case logical.Precision <= int64Holds:
		s.keep(meta.Int64, 8, logical)
	default:
		s.keep(meta.FixedLenByteArray, 16, logical)
	}
	s.element.ConvertedType.Set(deprecated.Decimal)
	s.element.Precision.Set(logical.Precision)
	s.element.Scale.Set(logical.Scale)
}

// eachRefusal names the rows whose values a file cannot hold.
func eachRefusal(column *record.Column, refuse func(row int, cause *fault.Error)) {
	limit := int64(infiniteTimestamp)
	switch column.Type {
	case record.Date:
		limit = infiniteDate
		fallthrough
	case record.Timestamp, record.TimestampTZ:
		for row, v := range column.Ints {
			if (v >= limit || v <= -limit) && v != record.Infinity && v != record.MinusInfinity {
				refuse(row, fault.New(fault.SinkRejected, "the %s %s is out of Parquet's range", column.Type, column.Text(row)).Suggest("Cast the column to string."))
			}
		}
	default:
		for row, span := range column.Spans {
			if span.End-span.Start > maxValueBytes {
				refuse(row, tooLarge("a value", maxValueBytes))
			}
		}
	}
}

// appendPlain appends a value as the PLAIN encoding has it, but with a whole byte for a BOOLEAN.
// It reports false for a decimal that the field does not hold.
func (s *storage) appendPlain(dst []byte, column *record.Column, row int) ([]byte, bool) {
	switch column.Type {
	case record.Bool:
		return append(dst, byte(column.Ints[row])), true
	case record.Int, record.Time:
		return s.appendInteger(dst, column.Ints[row]), true
	case record.Date:
		return s.appendInteger(dst, min(max(column.Ints[row], -infiniteDate), infiniteDate)), true
	case record.Timestamp, record.TimestampTZ:
		return s.appendInteger(dst, max(column.Ints[row], -infiniteTimestamp)), true
	case record.Float:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(column.Floats[row])), true
	case record.UUID:
		raw := record.UUIDBytes(column.Bytes(row))
		return append(dst, raw[:]...), true
	case record.Decimal:
		n, ok := unscaled(column.Bytes(row), &s.field)
		if s.element.Type.V != meta.FixedLenByteArray {
			return s.appendInteger(dst, int64(n.low)), ok
		}
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, n.high), n.low), ok
	default:
		value := column.Bytes(row)
		return append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...), true
	}
}

func (s *storage) appendInteger(dst []byte, value int64) []byte {
	if s.width == 4 {
		return binary.LittleEndian.AppendUint32(dst, uint32(value))
	}
	return binary.LittleEndian.AppendUint64(dst, uint64(value))
}
