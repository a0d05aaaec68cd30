package record

import (
	"encoding/json"
	"time"

	"github.com/penstock-io/penstock/fault"
)

// Builder makes batches a row at a time from Go values. It is the easy way to
// write a source; a hot path appends to the columns itself.
type Builder struct {
	batch *Batch
	// scratch holds a row until all its values are known to fit.
	scratch *Batch
}

// NewBuilder returns a builder whose rows are numbered from 1.
func NewBuilder(stream string, schema *Schema) *Builder {
	b := &Builder{batch: NewBatch(stream, schema, 0), scratch: NewBatch(stream, schema, 1)}
	b.batch.Origin.First = 1
	return b
}

// Missing is the value that makes a Builder's cell absent.
type Missing struct{}

// Add adds a row, whole or not at all. A value is nil, Missing{}, a bool, int,
// int64, float64, []byte, json.RawMessage or time.Time that its column holds
// exactly, or a string that spells a value of the column's type.
func (b *Builder) Add(values ...any) error {
	fields := b.batch.Schema.Fields
	if len(values) != len(fields) {
		return fault.New(fault.DataMalformed, "the row has %d values for %d columns", len(values), len(fields))
	}
	for i, value := range values {
		cell := &b.scratch.Columns[i]
		*cell = Column{Type: cell.Type, Ints: cell.Ints[:0], Floats: cell.Floats[:0], Spans: cell.Spans[:0], Data: cell.Data[:0]}
		if err := cell.appendValue(value); err != nil {
			return err.InField(fields[i].Name)
		}
	}
	for i := range values {
		b.batch.Columns[i].AppendFrom(&b.scratch.Columns[i], 0)
	}
	b.batch.Rows++
	return nil
}

// Full reports whether it is time to Flush.
func (b *Builder) Full() bool { return b.batch.Size() >= BatchBytes }

// Flush returns the rows added since the last call.
func (b *Builder) Flush() *Batch {
	done := b.batch
	b.batch = NewBatch(done.Stream, done.Schema, done.Rows)
	b.batch.Origin.First = done.Origin.First + int64(done.Rows)
	return done
}

func (c *Column) appendValue(value any) *fault.Error {
	var given Column
	switch v := value.(type) {
	case nil:
		given.AppendNull()
	case Missing:
		given.AppendAbsent()
	case string:
		return c.AppendParsed([]byte(v))
	case bool:
		given.Type = Bool
		given.AppendBool(v)
	case int:
		given = Column{Type: Int, Ints: []int64{int64(v)}}
	case int64:
		given = Column{Type: Int, Ints: []int64{v}}
	case float64:
		given = Column{Type: Float, Floats: []float64{v}}
	case []byte:
		given.Type = Bytes
		given.AppendBytes(v)
	case json.RawMessage:
		given.Type = JSON
		if err := given.AppendParsed(v); err != nil {
			return err
		}
	case time.Time:
		if v.Nanosecond()%1000 != 0 {
			return fault.New(fault.DataMismatch, "%s is finer than a microsecond", v)
		}
		given = Column{Type: TimestampTZ, Ints: []int64{v.UnixMicro()}}
		if c.Type == Date || c.Type == Timestamp {
			_, east := v.Zone()
			given.Type, given.Ints[0] = Timestamp, given.Ints[0]+int64(east)*1e6
		}
	default:
		return fault.New(fault.DataUnsupported, "a Go %T cannot be a cell", value)
	}
	return c.AppendConverted(&given, 0)
}
