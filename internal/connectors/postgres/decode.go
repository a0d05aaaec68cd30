package postgres

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// PostgreSQL counts from 2000-01-01, and a record from 1970-01-01.
const (
	epochDays   = 10957
	epochMicros = epochDays * record.MicrosPerDay
)

// A message is a letter, then a length of four bytes that counts itself.
const messageHeader = 5

const jsonbVersion = 1

// decoder turns the server's rows into batches. It is safe for concurrent use.
type decoder struct {
	stream string
	schema *record.Schema
	types  []*columnType
}

// decode reads whole messages, of which so many are DataRows. Text stays where it is in messages.
func (d *decoder) decode(messages []byte, rows int, first int64) (*record.Batch, error) {
	batch := record.NewBatch(d.stream, d.schema, rows)
	batch.Origin.First = first
	for i, t := range d.types {
		switch column := &batch.Columns[i]; {
		case column.Type == record.Decimal:
			column.Data = make([]byte, 0, 12*rows)
		case column.Type == record.UUID:
			column.Data = make([]byte, 0, 36*rows)
		case column.Type.InSpans() && t.element == nil:
			column.Data = slices.Clip(messages)
		}
	}
	for at := 0; at < len(messages); {
		end := at + 1 + int(binary.BigEndian.Uint32(messages[at+1:]))
		if messages[at] == 'D' {
			if bad := d.decodeRow(batch.Columns, messages[:end], at+messageHeader+2); bad >= 0 {
				name := d.schema.Fields[bad].Name
				return nil, batch.Blame(batch.Rows, fault.New(fault.DataUnsupported, "the column %q holds a %s that cannot be carried", name, d.types[bad]).
					InField(name).Suggest("Read it as text, with a query that casts it."))
			}
			batch.Rows++
		}
		at = end
	}
	return batch, nil
}

// decodeRow reads the cells from at to the end of data. It returns the column at fault, or -1.
func (d *decoder) decodeRow(columns []record.Column, data []byte, at int) int {
	for i, t := range d.types {
		if at+4 > len(data) {
			return i
		}
		size := int(int32(binary.BigEndian.Uint32(data[at:])))
		at += 4
		if size < 0 {
			columns[i].AppendNull()
			continue
		}
		if size > len(data)-at || !t.decodeCell(&columns[i], data[at:at+size], uint32(at)) {
			return i
		}
		at += size
	}
	return -1
}

// decodeCell appends a value that stands at start in the messages.
func (t *columnType) decodeCell(column *record.Column, value []byte, start uint32) bool {
	switch t.oid {
	case pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.TimeOID:
		n, ok := signed(value)
		column.AppendInt(n)
		return ok
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		micros, ok := signed(value)
		if micros != record.Infinity && micros != record.MinusInfinity {
			ok = ok && micros < record.Infinity-epochMicros
			micros += epochMicros
		}
		column.AppendInt(micros)
		return ok
	case pgtype.DateOID:
		days, ok := signed(value)
		switch days {
		case math.MaxInt32:
			column.AppendInt(record.Infinity)
		case math.MinInt32:
			column.AppendInt(record.MinusInfinity)
		default:
			column.AppendInt(days + epochDays)
		}
		return ok
	case pgtype.Float8OID:
		bits, ok := signed(value)
		column.AppendFloat(math.Float64frombits(uint64(bits)))
		return ok
	case pgtype.Float4OID:
		bits, ok := signed(value)
		column.AppendFloat(record.FromFloat32(math.Float32frombits(uint32(bits))))
		return ok
	case pgtype.NumericOID:
		data, ok := appendNumericText(column.Data, value)
		column.AppendBuilt(data)
		return ok
	case moneyOID:
		units, ok := signed(value)
		column.AppendBuilt(appendMoneyText(column.Data, units, t.moneyScale))
		return ok
	case pgtype.UUIDOID:
		if len(value) != 16 {
			return false
		}
		column.AppendBuilt(record.AppendUUID(column.Data, value))
		return true
	case pgtype.JSONBOID:
		if len(value) < 2 || value[0] != jsonbVersion {
			return false
		}
		value, start = value[1:], start+1
	}
	if t.element != nil {
		column.AppendBuilt(t.appendArrayJSON(column.Data, value))
	} else {
		column.Spans = append(column.Spans, record.Span{Start: start, End: start + uint32(len(value))})
	}
	return true
}

func signed(value []byte) (int64, bool) {
	switch len(value) {
	case 8:
		return int64(binary.BigEndian.Uint64(value)), true
	case 4:
		return int64(int32(binary.BigEndian.Uint32(value))), true
	case 2:
		return int64(int16(binary.BigEndian.Uint16(value))), true
	case 1:
		return int64(value[0]), true
	}
	return 0, false
}
