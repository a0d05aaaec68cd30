package deadletter

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// row is one row of a batch, sharing nothing with it.
type row struct {
	Cells []cell   `json:"cells"`
	Key   []string `json:"key,omitempty"`
	Open  bool     `json:"open,omitempty"`
	// Whole has the Members of each record.Whole that speaks of the row.
	Whole []record.Members `json:"whole,omitempty"`
	// Change is nil unless the row is from a change log.
	Change *change `json:"change,omitempty"`
}

type change struct {
	Op       record.Op `json:"op"`
	Position string    `json:"position"`
	Time     int64     `json:"time"`
}

type cell struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Precision int    `json:"precision,omitempty"`
	Scale     int    `json:"scale,omitempty"`
	Untyped   bool   `json:"untyped,omitempty"`
	Mixed     bool   `json:"mixed,omitempty"`
	Raw       bool   `json:"raw,omitempty"`
	// Native is the system, name and detail of a record.Native.
	Native [3]string `json:"native,omitzero"`

	Null   bool `json:"null,omitempty"`
	Absent bool `json:"absent,omitempty"`
	// Number is the value of a column of Ints, or a float's bits. Bytes is a span, which Ints have if they are Spelt.
	Number int64  `json:"number,omitempty"`
	Bytes  []byte `json:"bytes,omitempty"`
	Spelt  bool   `json:"spelt,omitempty"`
}

func rowOf(batch *record.Batch, at int) row {
	r := row{Key: batch.Schema.Key, Open: batch.Schema.Open}
	if batch.Changes != nil {
		r.Change = &change{batch.Changes[at].Op, batch.Changes[at].Position, batch.Changes[at].Time}
	}
	for _, whole := range batch.Wholes {
		if !whole.Unsaid.Has(at) {
			r.Whole = append(r.Whole, whole.Members)
		}
	}
	for i, f := range batch.Schema.Fields {
		column := &batch.Columns[i]
		c := cell{Name: f.Name, Type: f.Type.String(), Precision: f.Precision, Scale: f.Scale, Untyped: f.Untyped, Mixed: f.Mixed, Raw: f.Raw,
			Native: [3]string{f.Native.System, f.Native.Name, f.Native.Detail}, Null: column.IsNull(at), Absent: column.IsAbsent(at)}
		switch {
		case c.Null:
		case f.Type == record.Float:
			c.Number = int64(math.Float64bits(column.Floats[at]))
		case f.Type.InInts():
			c.Number, c.Spelt = column.Ints[at], column.Spelt()
		}
		if !c.Null && (c.Spelt || f.Type.InSpans()) {
			c.Bytes = bytes.Clone(column.Bytes(at))
		}
		r.Cells = append(r.Cells, c)
	}
	return r
}

func (c *cell) field() record.Field {
	kind, _ := record.TypeNamed(c.Type)
	return record.Field{Name: c.Name, Type: kind, Precision: c.Precision, Scale: c.Scale, Untyped: c.Untyped, Mixed: c.Mixed, Raw: c.Raw,
		Native: record.Native{System: c.Native[0], Name: c.Native[1], Detail: c.Native[2]}}
}

func (c *cell) column() *record.Column {
	column := record.NewColumn(c.field().Type, 1)
	switch {
	case c.Absent:
		column.AppendAbsent()
	case c.Null:
		column.AppendNull()
	case column.Type == record.Float:
		column.AppendFloat(math.Float64frombits(uint64(c.Number)))
	case column.Type.InInts():
		if column.AppendInt(c.Number); c.Spelt {
			column.AppendBytes(c.Bytes)
		}
	default:
		column.AppendBytes(c.Bytes)
	}
	return &column
}

// find returns nil unless the row says something of the column.
func (r row) find(name string) *cell {
	if i := slices.IndexFunc(r.Cells, func(c cell) bool { return c.Name == name && !c.Absent }); i >= 0 {
		return &r.Cells[i]
	}
	return nil
}

// op is Snapshot for a row that is no change.
func (r row) op() record.Op {
	if r.Change == nil {
		return record.Snapshot
	}
	return r.Change.Op
}

func (r row) as(op record.Op) row {
	if r.Change != nil {
		r.Change = &change{op, r.Change.Position, r.Change.Time}
	}
	return r
}

func (r row) partial() bool {
	return r.op().Updates() && slices.ContainsFunc(r.Cells, func(c cell) bool { return c.Absent })
}

// over fills the cells that an update leaves out from an earlier version of the row, and reports whether there were any.
func (r row) over(earlier row) (merged row, took bool) {
	if !r.partial() || earlier.op().Removes() {
		return r, false
	}
	r.Cells = slices.Clone(r.Cells)
	for i, c := range r.Cells {
		if kept := earlier.find(c.Name); c.Absent && kept != nil {
			r.Cells[i], took = *kept, true
		}
	}
	return r, took
}

// given names the columns that the row says something of.
func (r row) given() (names []string) {
	for _, c := range r.Cells {
		if !c.Absent {
			names = append(names, c.Name)
		}
	}
	return names
}

func (r row) lacks(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return r.find(name) == nil })
}

// lacksMembers reports whether an object in the earlier row has a member, at any depth, that this row's lacks.
func (r row) lacksMembers(earlier row) bool {
	return slices.ContainsFunc(earlier.Cells, func(kept cell) bool {
		c := r.find(kept.Name)
		return c != nil && kept.field().Type == record.JSON && lacksMembers(c.Bytes, kept.Bytes)
	})
}

func lacksMembers(later, earlier []byte) bool {
	var have, had map[string]json.RawMessage
	// What is no object has no members.
	_, _ = json.Unmarshal(later, &have), json.Unmarshal(earlier, &had)
	for name, value := range had {
		if now, kept := have[name]; !kept || lacksMembers(now, value) {
			return true
		}
	}
	return false
}

// upserted is over for a row that is no update. It also takes the columns that its schema lacks, but no member that is gone.
func (r row) upserted(earlier row) (merged row, took bool) {
	r.Cells = slices.Clone(r.Cells)
	for _, kept := range earlier.Cells {
		switch i := slices.IndexFunc(r.Cells, func(c cell) bool { return c.Name == kept.Name }); {
		case kept.Absent, slices.ContainsFunc(r.Whole, func(members record.Members) bool { return members.Has(kept.Name) }):
		case i < 0:
			r.Cells, took = append(r.Cells, kept), true
		case r.Cells[i].Absent:
			r.Cells[i], took = kept, true
		}
	}
	// What was gone from the earlier row's objects is still gone.
	for _, members := range earlier.Whole {
		if !slices.ContainsFunc(r.Whole, func(own record.Members) bool {
			return own.Has(members[len(members)-1].Name) || slices.Equal(own, members)
		}) {
			r.Whole = append(slices.Clip(r.Whole), members)
		}
	}
	return r, took
}

// batchOf takes one row, or the two of a move. They get the columns of the last.
func batchOf(stream string, origin record.Origin, rows []row) (*record.Batch, *fault.Error) {
	last := rows[len(rows)-1]
	batch := &record.Batch{Stream: stream, Rows: len(rows), Origin: origin}
	batch.Origin.Steps = make([]int32, len(rows))
	var fields []record.Field
	for _, c := range last.Cells {
		column := c.column()
		if len(rows) > 1 {
			pair := record.NewColumn(column.Type, 2)
			if old := rows[0].find(c.Name); old == nil {
				pair.AppendAbsent()
			} else if old.Null || old.Type == c.Type {
				pair.AppendFrom(old.column(), 0)
			} else if err := pair.AppendConverted(old.column(), 0); err != nil {
				return nil, err.InField(c.Name)
			}
			pair.AppendFrom(column, 0)
			column = &pair
		}
		fields, batch.Columns = append(fields, c.field()), append(batch.Columns, *column)
	}
	for _, r := range rows {
		if r.Change != nil {
			batch.Changes = append(batch.Changes, record.Change{Op: r.Change.Op, Position: r.Change.Position, Time: r.Change.Time})
		}
	}
	var err error
	if batch.Schema, err = record.NewSchema(fields, last.Key...); err != nil {
		return nil, fault.From(err, fault.StoreFailed)
	}
	batch.Schema.Open = last.Open
	for _, members := range last.Whole {
		batch.Wholes = append(batch.Wholes, record.Whole{Members: members})
	}
	return batch, nil
}
