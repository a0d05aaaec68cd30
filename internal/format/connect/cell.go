package connect

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// What Debezium writes for PostgreSQL's infinities: the JDBC driver's numbers, and for a date what an int32 keeps of their days.
const (
	debeziumInfinity          = 9223372036825200000
	debeziumMinusInfinity     = -9223372036832400000
	debeziumInfiniteDate      = -2147472692
	debeziumMinusInfiniteDate = -2147472691
)

// infinities returns the numbers that stand for infinity and -infinity.
func (t *Type) infinities() (plus, minus int64) {
	switch t.Name {
	case debeziumDate, connectDate:
		return debeziumInfiniteDate, debeziumMinusInfiniteDate
	case "date":
		return math.MaxInt32, math.MinInt32
	case microTimestamp, connectTimestamp, debeziumTime + "Timestamp", debeziumTime + "NanoTimestamp":
		return debeziumInfinity, debeziumMinusInfinity
	}
	return math.MaxInt64, math.MinInt64
}

// branch returns the type that a value has, and the value without a union's tag.
func (t *Type) branch(value any) (*Type, any) {
	if tagged, is := value.(map[string]any); is && t.Kind == union {
		for _, branch := range t.Members {
			if inner, chosen := tagged[branch.Name]; chosen {
				return branch.Type, inner
			}
		}
	}
	return t, value
}

// appendCell adds a value to a column of the type's field.
func (t *Type) appendCell(c *record.Column, value any) *fault.Error {
	if value == nil {
		c.AppendNull()
		return nil
	} else if t.Kind == union && len(t.Members) == 1 {
		t, value = t.branch(value)
	}
	if c.Type == record.JSON && t.Kind != String {
		data, err := t.appendJSON(c.Data, value)
		if err == nil {
			c.AppendBuilt(data)
		}
		return err
	}
	switch v := value.(type) {
	case bool:
		c.AppendBool(v)
	case int32:
		return t.appendNumber(c, int64(v))
	case int64:
		return t.appendNumber(c, v)
	case float32:
		c.AppendFloat(record.FromFloat32(v))
	case float64:
		c.AppendFloat(v)
	case json.Number:
		return c.AppendParsed([]byte(v))
	case string:
		return c.AppendParsed([]byte(v))
	case []byte:
		return t.appendBytes(c, v)
	case map[string]any:
		return appendVariableDecimal(c, t, v)
	default:
		return fault.New(fault.DataUnsupported, "a value of the type %s cannot be read", t.Kind)
	}
	return nil
}

func (t *Type) appendBytes(c *record.Column, value []byte) *fault.Error {
	switch {
	case t.Name == "big-decimal":
		return appendBigDecimal(c, value)
	case c.Type == record.Decimal:
		return appendDecimal(c, value, int64(t.Scale))
	case c.Type == record.UUID && len(value) != 16:
		return fault.New(fault.DataMismatch, "a uuid has %d bytes, not 16", len(value))
	case c.Type == record.UUID:
		c.AppendBuilt(record.AppendUUID(c.Data, value))
	default:
		c.AppendBytes(value)
	}
	return nil
}

func (t *Type) appendNumber(c *record.Column, number int64) *fault.Error {
	kind, step := t.meaning()
	plus, minus := t.infinities()
	switch {
	case kind == record.Int:
	case kind != record.Time && number == plus:
		return c.AppendParsed([]byte("infinity"))
	case kind != record.Time && number == minus:
		return c.AppendParsed([]byte("-infinity"))
	case kind == record.Time && (number < 0 || number > step.inADay()):
		return fault.New(fault.DataMismatch, "%d as a %s is no time of day", number, t.Name).Suggest("Have it written as a string or a plain number.")
	case step == nanos:
		c.AppendBuilt(appendNanos(c.Data, kind, number))
		return nil
	case step == millis && (number > math.MaxInt64/1000 || number < math.MinInt64/1000):
		return fault.New(fault.DataMismatch, "%d milliseconds are past the range of a timestamp", number)
	case step == millis:
		number *= 1000
	}
	c.AppendInt(number)
	return nil
}

func (u unit) inADay() int64 {
	if u < 0 {
		return record.MicrosPerDay / int64(-u)
	}
	return record.MicrosPerDay * int64(u)
}

func appendNanos(dst []byte, kind record.Type, number int64) []byte {
	moment := time.Unix(0, number).UTC()
	switch {
	case kind == record.TimestampTZ:
		return moment.AppendFormat(dst, time.RFC3339Nano)
	case kind == record.Timestamp:
		return moment.AppendFormat(dst, "2006-01-02T15:04:05.999999999")
	case number == nanos.inADay():
		return append(dst, "24:00:00"...)
	}
	return moment.AppendFormat(dst, "15:04:05.999999999")
}

// appendJSON spells a nested value's parts as their columns would be spelt.
func (t *Type) appendJSON(dst []byte, value any) (_ []byte, err *fault.Error) {
	t, value = t.branch(value)
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case json.RawMessage:
		return append(dst, v...), nil
	case []any:
		dst = append(dst, '[')
		for i := 0; i < len(v) && err == nil; i++ {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = t.Items.appendJSON(dst, v[i])
		}
		return append(dst, ']'), err
	case map[string]any:
		if t.Name != variableDecimal {
			return t.appendObject(dst, v)
		}
	}
	cell := record.Column{Type: t.field("").Type}
	if err := t.appendCell(&cell, value); err != nil {
		return nil, err
	}
	return cell.AppendJSON(dst, 0), nil
}

func (t *Type) appendObject(dst []byte, object map[string]any) (_ []byte, err *fault.Error) {
	members := t.Members
	if t.Kind == Map {
		for _, key := range slices.Sorted(maps.Keys(object)) {
			members = append(members, Member{Name: key, Type: t.Items})
		}
	}
	dst = append(dst, '{')
	for i, member := range members {
		if !utf8.ValidString(member.Name) {
			return nil, fault.New(fault.DataEncoding, "a map's key is not UTF-8")
		} else if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = member.appendJSON(append(record.AppendJSONString(dst, []byte(member.Name)), ':'), object[member.key()]); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}
