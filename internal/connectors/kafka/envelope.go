package kafka

import (
	"slices"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format/connect"
	"github.com/penstock-io/penstock/record"
)

// envelopeOf is the type of Debezium's changes to such rows.
func envelopeOf(topic string, row *connect.Type) *connect.Type {
	member := func(name string, kind connect.Kind, required bool) connect.Member {
		return connect.Member{Name: name, Type: &connect.Type{Kind: kind, Required: required}}
	}
	source := &connect.Type{Kind: connect.Struct, Name: "io.penstock.Source", Required: true, Members: []connect.Member{
		member("connector", connect.String, true), member("name", connect.String, true), member("table", connect.String, true),
		member("ts_ms", connect.Int64, true), member("ts_us", connect.Int64, true), member("snapshot", connect.String, false), member("position", connect.String, false)}}
	return &connect.Type{Kind: connect.Struct, Name: topic + ".Envelope", Members: []connect.Member{{Name: "before", Type: row}, {Name: "after", Type: row},
		{Name: "source", Type: source}, member("op", connect.String, true), member("ts_ms", connect.Int64, false)}}
}

func (e *encoding) wrap(before, after any, change record.Change) ([]byte, *fault.Error) {
	now := time.Now()
	if change.Time == 0 {
		change.Time = now.UnixMicro()
	}
	letter := [...]string{record.Snapshot: "r", record.Insert: "c", record.Update: "u", record.Delete: "d", record.Truncate: "t", record.MoveFrom: "d", record.MoveTo: "c"}[change.Op]
	snapshot := strconv.FormatBool(change.Op == record.Snapshot)
	source := connect.Row{"penstock", e.w.request.Pipeline, e.batch.Stream, change.Time / 1000, change.Time, snapshot, change.Position}
	return e.spell(e.valueSpeller, &e.valueRoom, connect.Row{before, after, source, letter, now.UnixMilli()})
}

// envelope writes an update of the key as Debezium does, as a delete and an insert. They may go to different partitions, so the insert must be whole.
func (e *encoding) envelope(row int, op record.Op) ([]byte, *fault.Error) {
	change := record.Change{Op: op}
	if e.batch.Changes != nil {
		change.Position, change.Time = e.batch.Changes[row].Position, e.batch.Changes[row].Time
	}
	if op == record.Truncate {
		return e.wrap(nil, nil, change)
	}
	values, cause := e.rowOf(e.row, e.value, row)
	if cause != nil {
		return nil, cause
	} else if op.Removes() {
		return e.wrap(values, nil, change)
	}
	for i, place := range e.value {
		name := e.row.Members[i].Name
		if e.placeholder.Is(values[i]) {
			return nil, fault.New(fault.SinkRejected, "the value of %s is Debezium's placeholder, so readers would take it for one that did not change", fault.Quote(name)).InField(name)
		} else if op.Updates() && e.batch.Columns[place].IsAbsent(row) {
			var can bool
			if values[i], can = e.row.Members[i].LeftOut(e.placeholder); !can || op == record.MoveTo {
				return nil, leftOut(name)
			}
		}
	}
	return e.wrap(nil, values, change)
}

// farewell is the delete that comes before each tombstone of a sweep, in a format that has one. Its key says which row it is about.
func (e *encoding) farewell() ([]byte, error) {
	if !e.w.settings.Format.debezium() {
		return nil, nil
	}
	value, cause := e.wrap(nil, nil, record.Change{Op: record.Delete})
	if cause != nil {
		return nil, cause
	}
	return value, e.failure
}

// asChanges undoes what the engine makes of changes for a sink that appends: their last columns are _op, _position, _time and perhaps _absent.
func asChanges(flat *record.Batch) *record.Batch {
	first := flat.Schema.Index("_op")
	if first < 0 {
		return flat
	}
	schema, _ := record.NewSchema(flat.Schema.Fields[:first], flat.Schema.LogKey...) // it was one before
	schema.Open = flat.Schema.Open
	batch, log := flat.With(schema, flat.Columns[:first]), flat.Columns[first:]
	ops := []record.Op{record.Snapshot, record.Insert, record.Update, record.Delete, record.Truncate}
	for row := range flat.Rows {
		op := ops[slices.IndexFunc(ops, func(op record.Op) bool { return op.String() == string(log[0].Bytes(row)) })]
		if op == record.Insert && len(log) > 3 && !log[3].IsNull(row) {
			op = record.MoveTo
		}
		batch.Changes = append(batch.Changes, record.Change{Op: op, Position: log[1].Text(row), Time: log[2].Ints[row]})
	}
	return batch
}
