package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format/connect"
	"github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/record"
)

// encoding is the work on one batch.
type encoding struct {
	*target
	*layout
	w     *writer
	ctx   context.Context
	batch *record.Batch
	// unmixed has its columns as a key or a whole value spells them, which must not depend on the other rows' types.
	unmixed []record.Column
	// keyObject and valueObject write rows as plain JSON.
	keyObject, valueObject func(dst []byte, row int) []byte
	placeholder            *connect.Placeholder

	// encoded holds the last rows' messages, as kmsg.Records, and failure what is no fault of theirs.
	encoded                      [][]byte
	failure                      error
	keyRoom, valueRoom, bodyRoom []byte
}

func (w *writer) newEncoding(ctx context.Context, s *stream, batch *record.Batch) (e *encoding, err error) {
	e = &encoding{target: s.target, w: w, ctx: ctx, keyRoom: []byte{}, valueRoom: []byte{}}
	if w.settings.Format.debezium() {
		if e.placeholder = connect.NewPlaceholder(defaultPlaceholder); w.request.Read == connector.CDC && batch.Changes == nil {
			batch = asChanges(batch)
		}
	}
	if w.request.Read == connector.CDC && batch.Schema.Index(record.TombstoneColumn) >= 0 {
		return nil, fault.New(fault.ColumnConflict, "the changes have a column %s, which would mark a message without a value", record.TombstoneColumn).
			InField(record.TombstoneColumn).Suggest("Rename or drop it with a transform.")
	}
	if e.layout, e.batch, err = w.layoutFor(s, batch); err != nil {
		return nil, err
	}
	objects := func(places []int) func([]byte, int) []byte {
		var own table
		for _, i := range places {
			if i >= 0 {
				own.add(e.batch.Schema.Fields[i], e.batch.Columns[i])
			}
		}
		return json.Objects(own.fields, own.columns)
	}
	e.keyObject, e.valueObject, e.unmixed = objects(e.key), objects(e.value), e.batch.Unmix().Columns
	for row := 0; row < batch.Rows && len(e.named) == 0 && w.mode != connector.Append; row++ {
		if e.op(row) != record.Truncate {
			return nil, fault.New(fault.SinkKey, "%s needs a key, and the rows have none", w.mode).At("key").
				Suggest("Set key on the sink, or write: append. %s", fault.Choose("", batch.Schema.Names()))
		}
	}
	return e, nil
}

func (e *encoding) op(row int) record.Op {
	switch {
	case e.w.mode == connector.Delete:
		return record.Delete
	case e.batch.Changes != nil:
		return e.batch.Changes[row].Op
	case e.marked(row):
		return record.Delete
	case e.w.request.Read.Resumes():
		return record.Insert
	}
	return record.Snapshot
}

// marked reports whether the row's own column makes it a tombstone.
func (e *encoding) marked(row int) bool {
	return e.tombstone >= 0 && slices.Contains([]string{"true", "1"}, e.batch.Columns[e.tombstone].Text(row))
}

// encode fills encoded, or says why the rows are refused.
func (e *encoding) encode(start, end int) (cause *fault.Error, _ error) {
	e.encoded, e.bodyRoom = e.encoded[:0], e.bodyRoom[:0]
	for row := start; row < end && cause == nil && e.failure == nil; row++ {
		cause = e.encodeRow(row)
	}
	return cause, e.failure
}

func (e *encoding) encodeRow(row int) (cause *fault.Error) {
	var m kmsg.Record
	if m.Key, cause = e.keyOf(row); cause != nil {
		return cause
	} else if m.Key == nil && e.compacted() && len(e.named) > 0 {
		return fault.New(fault.SinkRejected, "the row has no value for its key, as a truncate has none, and the topic %s is compacted", e.name).At("write").
			Suggest("Set write to upsert, which keeps a compacted topic a table.")
	} else if m.Key == nil && e.compacted() {
		return fault.New(fault.SinkRejected, "the row has no key, and the topic %s is compacted", e.name).At("key").Suggest("Set key on the sink.")
	}
	if e.headers >= 0 && !e.batch.Columns[e.headers].IsNull(row) {
		if m.Headers, cause = parseHeaders(e.batch.Columns[e.headers].AppendText(nil, row)); cause != nil {
			return cause
		}
	}
	op, debezium := e.op(row), e.w.settings.Format.debezium()
	switch {
	case debezium:
		m.Value, cause = e.envelope(row, op)
	case !op.Removes():
		m.Value, cause = e.valueOf(row, op)
	}
	if e.marked(row) && (e.batch.Origin.Object == nil || !e.batch.Origin.Object.Versioned) && slices.ContainsFunc(e.value, func(i int) bool {
		return !e.batch.Columns[i].IsNull(row) && !slices.Contains(e.key, i) && !isMetadata(e.schema.Fields[i].Name)
	}) {
		cause = fault.New(fault.ColumnConflict, "the row has values, and its column %s would make it a message without any", record.TombstoneColumn).
			InField(record.TombstoneColumn).Suggest("Rename that column with a transform or, for a tombstone, leave only the key's.")
	}
	if cause == nil {
		cause = e.add(&m)
	}
	if cause == nil && debezium && op.Removes() && m.Key != nil {
		m.Value = nil
		cause = e.add(&m)
	}
	return cause
}

func (e *encoding) add(m *kmsg.Record) *fault.Error {
	// A batch's header, the length before it in a request, and the most that the message's own length adds.
	const overhead = 61 + 4 + 4
	start := len(e.bodyRoom)
	e.bodyRoom = m.AppendTo(e.bodyRoom)
	if size := len(e.bodyRoom) - start + overhead; size > e.limit {
		return fault.New(fault.DataTooLarge, "the row makes a message of %d bytes, and the topic %s takes %d", size, e.name, e.limit).
			Suggest("Raise the topic's max.message.bytes and any max_message_bytes on the sink, drop the large column, or set dlq to keep such rows aside.")
	}
	e.encoded = append(e.encoded, e.bodyRoom[start:])
	return nil
}

// appendPlain appends a cell as text, or bytes as they are.
func appendPlain(dst []byte, column *record.Column, row int) []byte {
	if column.Type == record.Bytes {
		return append(dst, column.Bytes(row)...)
	}
	return column.AppendText(dst, row)
}

// keyOf is nil for a row without one, which only an append takes.
func (e *encoding) keyOf(row int) (key []byte, cause *fault.Error) {
	lacking, nulls := "", 0
	for i, place := range e.key {
		if place < 0 || e.batch.Columns[place].IsNull(row) {
			lacking, nulls = e.named[i], nulls+1
		}
	}
	switch appends := e.w.mode == connector.Append; {
	case nulls == len(e.key) && appends:
		return nil, nil
	case nulls > 0 && (!appends || e.keyFormat == avroKeys || e.w.settings.Format.typed()):
		return nil, fault.New(fault.SinkRejected, "the key column %s is NULL", fault.Quote(lacking)).InField(lacking)
	case e.keySpeller != nil && e.bare:
		var value any
		if value, cause = e.keySpeller.kind.Value(&e.batch.Columns[e.key[0]], row); cause == nil {
			return e.spell(e.keySpeller, &e.keyRoom, value)
		}
		return nil, cause.InField(keyColumn)
	case e.keySpeller != nil:
		values, cause := e.rowOf(e.keySpeller.kind, e.key, row)
		if cause != nil {
			return nil, cause
		}
		return e.spell(e.keySpeller, &e.keyRoom, values)
	case e.keyFormat == jsonKeys && e.bare:
		e.keyRoom = e.batch.Columns[e.key[0]].AppendJSON(e.keyRoom[:0], row)
	case e.keyFormat == jsonKeys:
		e.keyRoom = e.keyObject(e.keyRoom[:0], row)
	default:
		e.keyRoom = appendPlain(e.keyRoom[:0], &e.unmixed[e.key[0]], row)
	}
	return e.keyRoom, nil
}

func (e *encoding) spell(s *speller, room *[]byte, value any) ([]byte, *fault.Error) {
	if e.failure == nil {
		e.failure = s.prepare(e.ctx, e.w)
	}
	if e.failure != nil {
		return []byte{}, nil //nolint:nilerr // encode returns it, apart from the rows' causes
	}
	spelt, cause := s.append((*room)[:0], value)
	if cause == nil {
		*room = spelt
	}
	return spelt, cause
}

func (e *encoding) rowOf(kind *connect.Type, places []int, row int) (connect.Row, *fault.Error) {
	values := make(connect.Row, len(places))
	for i, place := range places {
		var cause *fault.Error
		if values[i], cause = kind.Members[i].Value(&e.batch.Columns[place], row); cause != nil {
			return nil, cause.InField(kind.Members[i].Name)
		}
	}
	return values, nil
}

func leftOut(name string) *fault.Error {
	return fault.New(fault.SinkRejected, "the update leaves out the value of %s, and this message must have the whole row", fault.Quote(name)).InField(name).
		Suggest("Have the source log whole rows (in PostgreSQL, REPLICA IDENTITY FULL), then resync the stream. Debezium's format can leave text and bytes out, unless the key changes.")
}

// valueOf is nil, and so a tombstone, where the one column of text or raw is NULL.
func (e *encoding) valueOf(row int, op record.Op) ([]byte, *fault.Error) {
	columns := e.batch.Columns
	if op.Updates() {
		for _, place := range slices.Concat(e.value, []int{e.whole}) {
			if place >= 0 && columns[place].IsAbsent(row) {
				return nil, leftOut(e.schema.Fields[place].Name)
			}
		}
	}
	switch {
	case e.valueSpeller != nil:
		values, cause := e.rowOf(e.row, e.value, row)
		if cause != nil {
			return nil, cause
		}
		return e.spell(e.valueSpeller, &e.valueRoom, values)
	case e.whole >= 0 && !columns[e.whole].IsNull(row):
		for _, place := range e.value {
			if !columns[place].IsNull(row) && !slices.Contains(e.key, place) {
				return nil, fault.New(fault.ColumnConflict, "the row has %s, which is a message's whole value, and also %s", valueColumn, fault.Quote(e.schema.Fields[place].Name)).
					InField(valueColumn).Suggest("Rename or drop one of them with a transform.")
			}
		}
		e.valueRoom = appendPlain(e.valueRoom[:0], &e.unmixed[e.whole], row)
	case e.w.settings.Format.opaque():
		return nil, nil
	default:
		e.valueRoom = e.valueObject(e.valueRoom[:0], row)
	}
	return e.valueRoom, nil
}
