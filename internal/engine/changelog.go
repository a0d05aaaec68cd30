package engine

import (
	"encoding/json"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// logFields are what an appending sink gets beside a change's own columns. The last is there only when a row needs it.
var logFields = []record.Field{{Name: "_op"}, {Name: "_position"}, {Name: "_time", Type: record.TimestampTZ}, {Name: "_absent", Type: record.JSON}}

// ForSink returns the same rows, under the sink's name for them and in the form that its write mode takes.
func (l *Lane) ForSink(batch *record.Batch) (*record.Batch, error) {
	stream := batch.Stream
	batch = renamed(batch, l.plain(stream))
	if name, spread := l.SpreadName(batch.Origin.Parent); spread {
		batch = new(*batch)
		batch.Stream, batch.Origin.Object = name, nil // so that a dot in it names no schema
	}
	if batch.Changes == nil || l.Write() == connector.Upsert {
		return batch, nil
	}
	if err := l.refuseLogNames(stream, batch.Schema); err != nil {
		return nil, err
	}
	columns := slices.Concat(batch.Columns, logColumns(batch))
	schema, err := record.NewSchema(slices.Concat(batch.Schema.Fields, logFields)[:len(columns)])
	if err != nil {
		return nil, ofStream(fault.From(err, fault.Internal), stream)
	}
	schema.Open, schema.LogKey = batch.Schema.Open, batch.Schema.Key
	flat := batch.With(schema, columns)
	flat.Changes = nil
	return flat, nil
}

// withTombstones makes rows of the deletes that come outside a change log, unless the sink can apply them.
func (l *Lane) withTombstones(batch *record.Batch) (*record.Batch, error) {
	if batch.Changes == nil || l.Read() == connector.CDC || l.Write() == connector.Upsert {
		return batch, nil
	}
	schema, err := record.NewSchema(append(slices.Clip(batch.Schema.Fields), record.Field{Name: record.TombstoneColumn, Type: record.Bool}), batch.Schema.Key...)
	if err != nil {
		return nil, err
	}
	schema.Open = batch.Schema.Open
	marks := record.NewColumn(record.Bool, batch.Rows)
	for _, change := range batch.Changes {
		if change.Op == record.Delete {
			marks.AppendBool(true)
		} else {
			marks.AppendAbsent()
		}
	}
	flat := batch.WithMetadata(schema, marks)
	flat.Changes = nil
	return flat, nil
}

// stillTombstones puts back their column if a transform has kept them and dropped it, since they would pass for rows.
func stillTombstones(given *record.Batch, applied connector.Applied) (*record.Batch, error) {
	out, i := applied.Batch, given.Schema.Index(record.TombstoneColumn)
	if i < 0 || out.Schema.Index(record.TombstoneColumn) >= 0 || given.Origin.Object == nil || !given.Origin.Object.Versioned {
		return out, nil
	}
	marks := given.Columns[i]
	if applied.From != nil || out.Rows == 0 {
		marks = marks.Take(applied.From)
	}
	if !slices.Contains(marks.Ints, 1) {
		return out, nil
	}
	schema, err := record.NewSchema(append(slices.Clip(out.Schema.Fields), given.Schema.Fields[i]), out.Schema.Key...)
	if err != nil {
		return nil, err
	}
	schema.Open = out.Schema.Open
	return out.With(schema, append(slices.Clip(out.Columns), marks)), nil
}

func (l *Lane) refuseLogNames(stream string, schema *record.Schema) error {
	for _, field := range logFields {
		if schema.Index(field.Name) >= 0 {
			return ofStream(l.SinkSite.Place(fault.New(fault.ColumnConflict, "the rows have a column %s, and appended changes need that name", fault.Quote(field.Name)).
				InField(field.Name).At("write").Suggest("Rename or drop the column with a transform, or set write: upsert.")), stream)
		}
	}
	return nil
}

func logColumns(batch *record.Batch) []record.Column {
	columns := make([]record.Column, len(logFields))
	for i, field := range logFields {
		columns[i] = record.NewColumn(field.Type, batch.Rows)
	}
	op, position, time, absent := &columns[0], &columns[1], &columns[2], &columns[3]
	for row, change := range batch.Changes {
		op.AppendString(change.Op.String())
		position.AppendString(change.Position)
		time.AppendInt(change.Time)
		if names := unchanged(batch, row); names == nil {
			absent.AppendAbsent()
		} else {
			list, _ := json.Marshal(names) // strings always encode
			absent.AppendBytes(list)
		}
	}
	if len(absent.Data) == 0 {
		return columns[:len(columns)-1]
	}
	return columns
}

// unchanged names the columns that an update leaves out.
func unchanged(batch *record.Batch, row int) (names []string) {
	if !batch.Changes[row].Op.Updates() {
		return nil
	}
	for i := range batch.Columns {
		if batch.Columns[i].IsAbsent(row) {
			names = append(names, batch.Schema.Fields[i].Name)
		}
	}
	return names
}
