package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/connect"
	"github.com/penstock-io/penstock/record"
)

// decoding is the settings that say how messages become rows.
type decoding struct {
	Format       valueFormat                `json:"format" default:"json" doc:"What a value holds. connect is JSON with Kafka Connect's schema beside it, and debezium has its changes in JSON, with or without that schema."`
	KeyFormat    keyFormat                  `json:"key_format" doc:"What a key holds. The members of a JSON or Avro key become columns. By default string, or as suits the format."`
	KeyColumn    string                     `json:"key_column" example:"id" doc:"The column for a key without members, in place of _key. If the value has it too, they must agree."`
	Metadata     *[]string                  `json:"metadata" enum:"key,headers,topic,partition,offset,timestamp" example:"[key, offset]" doc:"The parts of a message that get a column, named with an underscore before it. By default key and headers, where a message has them."`
	Columns      setting.Pairs[record.Type] `json:"columns" example:"{placed: timestamptz}" doc:"Types for some columns, by name. A declared type wins over inference."`
	ConnectTypes setting.Pairs[string]      `json:"connect_types" example:"{price: Decimal(2), placed: MicroTimestamp}" doc:"For messages without a schema: how Debezium has written some columns, by its names for the types."`
	Unavailable  string                     `json:"unavailable_value" default:"__debezium_unavailable_value" doc:"Debezium: its placeholder for a value that an update leaves out."`
	OnTruncate   string                     `json:"on_truncate" enum:"apply,skip" doc:"Debezium: what to do with a truncate. By default it is applied in a topic of one partition, and stops the stream in any other, where it has no order."`
}

// decoder makes batches of messages. Several goroutines use it at once.
type decoder struct {
	decoding
	*site
	read        connector.ReadMode
	types       map[string]*connect.Type
	placeholder *connect.Placeholder
}

const defaultPlaceholder = "__debezium_unavailable_value"

func newDecoder(site *site, settings decoding, read connector.ReadMode, findings *fault.List) *decoder {
	d := &decoder{decoding: settings, site: site, read: read, types: map[string]*connect.Type{}}
	site.checkRegistry(settings.Format, settings.KeyFormat, findings)
	for _, declared := range settings.ConnectTypes {
		kind, known := connect.TypeNamed(declared.Value)
		if d.types[declared.Key] = kind; !known {
			*findings = append(*findings, fault.New(fault.FieldInvalid, "%s is not one of Debezium's types", fault.Quote(declared.Value)).
				At("connect_types", declared.Key).Suggest("%s", fault.Choose(declared.Value, connect.TypeNames())))
		}
	}
	if settings.Format.debezium() {
		d.placeholder = connect.NewPlaceholder(cmp.Or(settings.Unavailable, defaultPlaceholder))
	}
	return d
}

func (d *decoder) lacksTypes(batch *record.Batch) bool {
	return d.Format == debeziumValues && batch.Schema.Open && d.ConnectTypes == nil && slices.ContainsFunc(batch.Changes, func(c record.Change) bool { return !c.Op.Removes() })
}

// origin is the topic that messages come from.
type origin struct {
	object     *record.Object
	partitions int
}

// piece is some messages' rows, or a message that cannot be read.
type piece struct {
	batch *record.Batch
	bad   *connector.Unreadable
}

// sift decodes the messages of one partition. Halving finds those that cannot be read, and parts those that have different schemas.
func (d *decoder) sift(ctx context.Context, from origin, messages []*kgo.Record, found []piece) ([]piece, error) {
	batch, err := d.decode(ctx, from, messages)
	if err == nil {
		return append(found, piece{batch: batch}), nil
	}
	cause, coded := errors.AsType[*fault.Error](err)
	if !coded || !aboutData(cause) {
		return found, err
	} else if len(messages) == 1 {
		bad := unreadable(from, messages[0], cause)
		bad.Key = d.keyOf(ctx, from, messages[0])
		return append(found, piece{bad: bad}), nil
	}
	middle := len(messages) / 2
	if middle+1 < len(messages) && followsItsDelete(messages, middle) {
		middle++
	}
	if found, err = d.sift(ctx, from, messages[:middle], found); err != nil {
		return found, err
	}
	return d.sift(ctx, from, messages[middle:], found)
}

// keyOf reads a message's key alone, as that of a tombstone. It is nil if there is none, or if that cannot be read either.
func (d *decoder) keyOf(ctx context.Context, from origin, m *kgo.Record) *record.Batch {
	w := &decoded{decoder: d, ctx: ctx, from: from, messages: []*kgo.Record{{Key: m.Key}}}
	if w.addKeys() != nil || w.declare() != nil || len(w.key) == 0 {
		return nil
	}
	schema, _ := record.NewSchema(w.fields) // they were one object's members
	return &record.Batch{Schema: schema, Columns: w.columns, Rows: 1}
}

func aboutData(err *fault.Error) bool { return strings.HasPrefix(string(err.Code), "data.") }

// followsItsDelete reports whether a message is a tombstone that may only repeat the one before it.
func followsItsDelete(messages []*kgo.Record, i int) bool {
	return i > 0 && messages[i].Value == nil && messages[i-1].Value != nil && bytes.Equal(messages[i].Key, messages[i-1].Key)
}

// decoded is the work on some messages.
type decoded struct {
	*decoder
	ctx      context.Context
	from     origin
	messages []*kgo.Record
	table
	key     []string
	open    bool
	changes []record.Change
	// dropped marks the messages that give no row.
	dropped record.Bitmap
}

func (d *decoder) decode(ctx context.Context, from origin, messages []*kgo.Record) (*record.Batch, error) {
	w := &decoded{decoder: d, ctx: ctx, from: from, messages: messages}
	if d.read == connector.CDC || slices.ContainsFunc(messages, func(m *kgo.Record) bool { return m.Value == nil }) {
		w.changes = make([]record.Change, len(messages))
	}
	for row := range w.changes {
		m := messages[row]
		w.changes[row] = record.Change{Op: record.Insert, Position: strconv.Itoa(int(m.Partition)) + ":" + strconv.FormatInt(m.Offset, 10), Time: m.Timestamp.UnixMicro()}
		if m.Value == nil {
			w.changes[row].Op = record.Delete
		}
	}
	for _, step := range []func() *fault.Error{w.addValues, w.addKeys, w.addMetadata, w.declare} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return w.batch()
}

func (w *decoded) batch() (*record.Batch, error) {
	if !w.read.Resumes() {
		w.key = nil // or a new table would refuse a key's second message
	}
	schema, err := record.NewSchema(w.fields, w.key...)
	if err != nil {
		return nil, err
	}
	schema.Open = w.open
	first := w.messages[0]
	batch := &record.Batch{Stream: w.from.object.Name, Schema: schema, Columns: w.columns, Rows: len(w.messages), Changes: w.changes,
		Origin: record.Origin{Object: w.from.object, File: fmt.Sprintf("%s, partition %d", first.Topic, first.Partition), First: first.Offset + 1}}
	if w.messages[batch.Rows-1].Offset-first.Offset >= int64(batch.Rows) {
		for _, m := range w.messages {
			batch.Origin.Steps = append(batch.Origin.Steps, int32(m.Offset-first.Offset))
		}
	}
	if w.dropped == nil {
		return batch, nil
	}
	return batch.Take(w.rowsWhere(func(row int) bool { return !w.dropped.Has(row) })), nil
}

func (w *decoded) rowsWhere(holds func(row int) bool) (rows []int) {
	for row := range w.messages {
		if holds(row) {
			rows = append(rows, row)
		}
	}
	return rows
}

// declare passes over the columns that these messages lack.
func (w *decoded) declare() *fault.Error {
	for _, declared := range w.Columns {
		if i := w.index(declared.Key); i >= 0 {
			column, err := format.Declared(&w.columns[i], declared.Value)
			if err != nil {
				return err.InField(declared.Key)
			}
			w.fields[i], w.columns[i] = record.Field{Name: declared.Key, Type: declared.Value}, column
		}
	}
	return nil
}

// gives reports whether a part of the messages gets a column, and whether also where none has it.
// Unless the operator asks for them, masks hold back what could repeat a masked value under no name.
func (d *decoder) gives(part string, object *record.Object) (wanted, always bool) {
	if d.Metadata != nil {
		wanted = slices.Contains(*d.Metadata, part)
		return wanted, wanted
	}
	return (part == "key" || (part == "headers" && !d.Format.debezium())) && (!d.env.Masks() || d.masks(object, "_"+part)), false
}

// masks relies on a masked column's being the only kind that cannot be a cursor.
func (d *decoder) masks(object *record.Object, column string) bool {
	return d.env.AdmitCursor(*object, column) != nil
}

func (w *decoded) addMetadata() *fault.Error {
	for _, field := range []record.Field{{Name: headersColumn, Type: record.JSON}, {Name: "_topic"}, {Name: "_partition", Type: record.Int},
		{Name: "_offset", Type: record.Int}, {Name: "_timestamp", Type: record.TimestampTZ}} {
		wanted, always := w.gives(field.Name[1:], w.from.object)
		if wanted && w.index(field.Name) >= 0 {
			return reserved(field.Name).Suggest("Set metadata to a list without %s.", field.Name[1:])
		} else if !always && (!wanted || !slices.ContainsFunc(w.messages, func(m *kgo.Record) bool { return len(m.Headers) > 0 })) {
			continue
		}
		column := record.NewColumn(field.Type, len(w.messages))
		for _, m := range w.messages {
			if err := w.appendPart(&column, field.Name, m); err != nil {
				return err
			}
		}
		w.add(field, column)
	}
	return nil
}

func (w *decoded) appendPart(column *record.Column, name string, m *kgo.Record) *fault.Error {
	switch {
	case name == "_topic":
		column.AppendString(m.Topic)
	case name == "_partition":
		column.AppendInt(int64(m.Partition))
	case name == "_offset":
		column.AppendInt(m.Offset)
	case name == "_timestamp" && m.Timestamp.UnixMilli() >= 0:
		column.AppendInt(m.Timestamp.UnixMicro())
	case name == headersColumn && len(m.Headers) > 0:
		data, err := appendHeaders(column.Data, m.Headers)
		if err != nil {
			return err
		}
		column.AppendBuilt(data)
	case w.read == connector.CDC:
		column.AppendNull() // absent would say that it has not changed
	default:
		column.AppendAbsent()
	}
	return nil
}

func reserved(name string) *fault.Error {
	return fault.New(fault.ColumnConflict, "it has a member %s, and a part of the message needs that name", name).InField(name).
		Suggest("Read it with format: text.")
}
