package kafka

import (
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format/connect"
	"github.com/penstock-io/penstock/record"
)

// addChanges reads Debezium's envelopes. A row has what came after its change, or for a delete what is known of before.
func (w *decoded) addChanges(values connect.Values) *fault.Error {
	envelope, err := values.Open()
	if err != nil {
		return err
	}
	before, after := envelope.Get("before"), envelope.Get("after")
	if err := w.readOps(values, envelope.Get("op"), after); err != nil {
		return err
	}
	w.readTimes(envelope.Get("source"))
	if after != nil && after.Structs() {
		var partial record.Bitmap
		if w.table, partial, err = w.columnsOf(after, ""); err != nil {
			return err
		}
		for _, row := range w.rowsWhere(partial.Has) {
			w.changes[row].Op = record.Update // the new key of a row, without the values that the old one had
		}
	}
	deletes := func(row int) bool { return w.changes[row].Op == record.Delete && before.Has(row) }
	if before == nil || !before.Structs() || w.rowsWhere(deletes) == nil {
		return nil
	}
	old, _, err := w.columnsOf(before, "")
	for i := 0; i < len(old.fields) && err == nil; i++ {
		// A null there may be a value that the log does not have.
		known := old.columns[i].Without(w.rowsWhere(func(row int) bool { return !deletes(row) || old.columns[i].IsNull(row) }))
		err = w.fill(old.fields[i], known, false)
	}
	return err
}

func (w *decoded) readOps(envelopes, ops, after connect.Values) *fault.Error {
	letters := record.AbsentColumn(record.String, len(w.messages))
	if ops != nil {
		var err *fault.Error
		if _, letters, err = ops.Column("op", nil); err != nil {
			return err
		}
	}
	for row := range w.messages {
		change := &w.changes[row]
		switch letter := letters.Text(row); {
		case !envelopes.Has(row):
			if change.Op = record.Delete; followsItsDelete(w.messages, row) && w.changes[row-1].Op == record.Delete {
				w.dropped.Set(row)
			}
		case letter == "d":
			change.Op = record.Delete
		case letter == "t":
			if err := w.truncate(row); err != nil {
				return err
			}
		case letter != "r" && letter != "c" && letter != "u":
			return fault.New(fault.DataMalformed, "it is none of Debezium's changes to a row: its op is %s", fault.Quote(letter))
		case after == nil || !after.Has(row) || !after.Structs():
			return fault.New(fault.DataMalformed, "the change has no row under after")
		default:
			change.Op = map[string]record.Op{"r": record.Snapshot, "c": record.Insert, "u": record.Update}[letter]
		}
	}
	return nil
}

func (w *decoded) truncate(row int) *fault.Error {
	if w.changes[row].Op = record.Truncate; w.OnTruncate == "skip" {
		w.dropped.Set(row)
	} else if m := w.messages[row]; w.OnTruncate == "" && w.from.partitions > 1 {
		return fault.New(fault.SourceFailed, "%s has a truncate at offset %d of partition %d, and nothing says which rows of its other partitions came before it", m.Topic, m.Offset, m.Partition).
			At("on_truncate").Suggest("Set on_truncate to skip, which keeps the old rows, or to apply, which may remove new ones. For a log of the changes, apply is safe.")
	}
	return nil
}

// readTimes takes the database's own, where there are any. They only inform, so the message's will do otherwise.
func (w *decoded) readTimes(source connect.Values) {
	if source == nil || !source.Structs() {
		return
	}
	members, _ := source.Open()
	times, micros := members.Get("ts_us"), int64(1)
	if times == nil {
		if times, micros = members.Get("ts_ms"), 1000; times == nil {
			return
		}
	}
	field, column, err := times.Column("", nil)
	for row := 0; err == nil && field.Type == record.Int && row < column.Len(); row++ {
		if !column.IsNull(row) {
			w.changes[row].Time = column.Ints[row] * micros
		}
	}
}

// checkKey refuses changes that the sink would match by other columns than their messages' key. Only for that key does
// Debezium send a change as a delete and an insert, and give a delete's values.
func (r *reading) checkKey(f *feed, batch *record.Batch) error {
	if !r.source.settings.Format.debezium() || r.Sync == nil || r.Sync.Needs == nil || f.checked.Equal(batch.Schema) ||
		!slices.ContainsFunc(batch.Changes, func(c record.Change) bool { return c.Op == record.Update || c.Op == record.Delete }) {
		return nil
	}
	needs, _ := r.Sync.Needs(f.object, batch.Schema) // the batch meets the same refusal on its way
	if i := slices.IndexFunc(needs.Key, func(name string) bool { return !slices.Contains(batch.Schema.Key, name) }); i >= 0 {
		return fault.New(fault.SinkKey, "the sink matches rows by %s, which is not in the key of the messages of %s, so it could miss updates and deletes", fault.Quote(needs.Key[i]), f.name).
			Suggest("Leave key out on the sink, or name its columns in Debezium's message.key.columns.")
	}
	f.checked = batch.Schema
	return nil
}
