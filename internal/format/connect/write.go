package connect

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/twmb/avro"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Row is a struct to be written: a value for each member.
type Row = avro.ArrayRecord

// Style says which types columns are written in.
type Style struct {
	// Debezium takes its types in place of Avro's logical ones.
	Debezium bool
	// TextDecimals writes all decimals as strings, and not just those without a fixed scale.
	TextDecimals bool
}

// TypeOf returns the type that is read back as this field's.
func (s Style) TypeOf(field record.Field) *Type {
	named := func(kind Kind, logical, debezium string) *Type {
		if s.Debezium {
			logical = debezium
		}
		return &Type{Kind: kind, Name: logical}
	}
	switch field.Type {
	case record.Bool:
		return &Type{Kind: Bool}
	case record.Int:
		return &Type{Kind: Int64}
	case record.Float:
		return &Type{Kind: Float64}
	case record.Bytes:
		return &Type{Kind: Bytes}
	case record.Decimal:
		t := named(Bytes, "decimal", connectDecimal)
		if field.Scale >= 0 && field.Precision >= max(field.Scale, 1) {
			t.Precision, t.Scale = field.Precision, field.Scale
		}
		if t.Precision == 0 || s.TextDecimals {
			t.Kind, t.Name = String, textDecimal
		}
		return t
	case record.Date:
		return named(Int32, "date", debeziumDate)
	case record.Time:
		return named(Int64, "time-micros", microTime)
	case record.Timestamp:
		return named(Int64, "local-timestamp-micros", microTimestamp)
	case record.TimestampTZ:
		if s.Debezium {
			return &Type{Kind: String, Name: zonedTimestamp}
		}
		return &Type{Kind: Int64, Name: "timestamp-micros"}
	case record.UUID:
		return named(String, "uuid", debeziumUUID)
	case record.JSON:
		return &Type{Kind: String, Name: debeziumJSON}
	default:
		if field.Untyped {
			return &Type{Kind: String, Name: untyped}
		}
		return &Type{Kind: String}
	}
}

// Value returns a cell in the type that TypeOf gave its field, if that holds it exactly.
func (t *Type) Value(c *record.Column, row int) (any, *fault.Error) {
	switch {
	case c.IsNull(row):
		return nil, nil
	case t.Kind == String:
		return c.Text(row), nil
	case t.Kind == Bool:
		return c.Ints[row] != 0, nil
	case t.Kind == Float64:
		return c.Floats[row], nil
	case c.Type == record.Bytes:
		return append([]byte{}, c.Bytes(row)...), nil
	case c.Type == record.Int:
		return c.Ints[row], nil
	case c.Type == record.Decimal:
		if unscaled, fits := t.unscaled(c.Bytes(row)); fits {
			return unscaled, nil
		}
		return nil, fault.New(fault.SinkRejected, "%s cannot be written as a decimal of %d digits, %d of them after the point", fault.Quote(c.Bytes(row)), t.Precision, t.Scale).
			At("decimals").Suggest("Set decimals to string on the sink.")
	}
	number := c.Ints[row]
	switch plus, minus := t.infinities(); {
	case number == record.Infinity:
		number = plus
	case number == record.MinusInfinity:
		number = minus
	case number == plus || number == minus || (t.Kind == Int32 && (number > math.MaxInt32 || number < math.MinInt32)):
		return nil, fault.New(fault.SinkRejected, "%s is past the range of %s", c.Text(row), t.Name).Suggest("Cast the column to a string.")
	}
	if t.Kind == Int32 {
		return int32(number), nil
	}
	return number, nil
}

// LeftOut returns the value that stands for one that an update leaves out, if the type has one.
func (t *Type) LeftOut(p *Placeholder) (any, bool) {
	if t.Kind == Bytes && t.Name == "" {
		return []byte(p.text), true
	}
	return p.text, t.Kind == String
}

// AppendPayload appends a value that Value or Row has made, as JsonConverter spells it.
func (t *Type) AppendPayload(dst []byte, value any) []byte {
	switch v := value.(type) {
	case bool:
		return strconv.AppendBool(dst, v)
	case int32:
		return strconv.AppendInt(dst, int64(v), 10)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case float64:
		return (&record.Column{Type: record.Float, Floats: []float64{v}}).AppendJSON(dst, 0)
	case string:
		return record.AppendJSONString(dst, []byte(v))
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v), '"')
	case Row:
		dst = append(dst, '{')
		for i, member := range t.Members {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = member.AppendPayload(append(record.AppendJSONString(dst, []byte(member.Name)), ':'), v[i])
		}
		return append(dst, '}')
	}
	return append(dst, "null"...)
}
