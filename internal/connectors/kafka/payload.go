package kafka

import (
	"bytes"
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/connect"
	"github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/record"
)

// part is the keys of some messages, or their values.
type part struct {
	// name and setting are for errors.
	name, setting string
	// payloads has nil for a null.
	payloads [][]byte
}

func (w *decoded) part(name, setting string, of func(*kgo.Record) []byte) (p part, some bool) {
	p = part{name, setting, make([][]byte, len(w.messages))}
	for row, m := range w.messages {
		p.payloads[row] = of(m)
		some = some || p.payloads[row] != nil
	}
	return p, some
}

// column copies the payloads, which unless they are bytes must be UTF-8.
func (p part) column(kind record.Type) (record.Column, *fault.Error) {
	size := 0
	for _, payload := range p.payloads {
		size += len(payload)
	}
	column := record.NewColumn(kind, len(p.payloads))
	column.Data = make([]byte, 0, size)
	for _, payload := range p.payloads {
		switch {
		case payload == nil:
			column.AppendAbsent()
		case kind != record.Bytes && !utf8.Valid(payload):
			return column, p.blame(fault.New(fault.DataEncoding, "it is not UTF-8"))
		case kind == record.JSON && (!isObject(payload) || payload[len(payload)-1] != '}'):
			column.AppendBytes(bytes.Trim(bytes.TrimPrefix(payload, []byte(format.ByteOrderMark)), " \t\r\n"))
		default:
			column.AppendBytes(payload)
		}
	}
	return column, nil
}

// blame says which part a fault in the data is about.
func (p part) blame(err *fault.Error) *fault.Error {
	if err == nil || err.ConfigPath != "" {
		return err
	}
	err.Message = "its " + p.name + ": " + err.Message
	err.Suggestion = cmp.Or(err.Suggestion, "Check that "+p.setting+" says what the topic holds, or set dlq to keep such messages aside.")
	return err.At(p.setting)
}

func isObject(text []byte) bool { return len(text) > 0 && text[0] == '{' }

// json takes off Kafka Connect's wrapper, where there is one.
func (p part) json() (connect.Values, *fault.Error) {
	texts, err := p.column(record.JSON)
	for row := 0; row < texts.Len() && err == nil; row++ {
		if !texts.IsNull(row) && !isObject(texts.Bytes(row)) {
			err = json.Check(texts.Bytes(row))
		}
	}
	if err != nil {
		return nil, err
	}
	return connect.Unwrap(connect.JSON(&texts), connect.ParseSchema)
}

func (w *decoded) avro(p part) (connect.Values, *fault.Error) {
	id, bodies := -1, make([][]byte, len(p.payloads))
	for row, payload := range p.payloads {
		if payload == nil {
			continue
		}
		own, body, framed := unframe(payload)
		if !framed {
			return nil, fault.New(fault.DataMalformed, "it does not start with a registry's schema id")
		} else if id >= 0 && own != id {
			return nil, connect.Unlike()
		}
		id, bodies[row] = own, body
	}
	schema, err := w.registry.schema(w.ctx, id)
	if err != nil {
		return nil, err
	}
	return schema.Decode(bodies)
}

func (w *decoded) addValues() *fault.Error {
	p, some := w.part("value", "format", func(m *kgo.Record) []byte { return m.Value })
	var values connect.Values
	var err *fault.Error
	switch {
	case w.Format.opaque():
		field := record.Field{Name: valueColumn, Type: map[valueFormat]record.Type{rawValues: record.Bytes}[w.Format]}
		column, err := p.column(field.Type)
		w.add(field, column)
		return err
	case !some:
		w.open = true
		return nil
	case w.Format == jsonValues:
		return p.blame(w.addJSON(p))
	case w.Format.avro():
		values, err = w.avro(p)
	default:
		values, err = p.json()
	}
	if err != nil {
		return p.blame(err)
	}
	if w.open = !values.Typed(); w.Format.debezium() {
		return p.blame(w.addChanges(values))
	}
	var own table
	if own, _, err = w.columnsOf(values, valueColumn); err == nil && values.Structs() {
		err = own.checkNames()
	}
	w.table = own
	return p.blame(err)
}

func (t *table) checkNames() *fault.Error {
	for _, name := range []string{valueColumn, record.TombstoneColumn} {
		if t.index(name) >= 0 {
			return reserved(name)
		}
	}
	return nil
}

// columnsOf makes a column of each member of the values or, if they have none, one of this name. It marks the rows that leave a value out.
func (w *decoded) columnsOf(values connect.Values, name string) (t table, partial record.Bitmap, err *fault.Error) {
	members := connect.Members{{Name: name, Values: values}}
	if values.Structs() {
		members, err = values.Open()
	}
	for _, member := range members {
		if kind := w.types[member.Name]; kind != nil {
			member.Values = connect.As(member.Values, kind)
		}
		field, column, err := member.Column(member.Name, w.placeholder)
		if err != nil {
			return t, nil, err
		}
		for row := 0; w.placeholder != nil && column.Absent != nil && row < column.Len(); row++ {
			if column.IsAbsent(row) && member.Has(row) {
				partial.Set(row)
			}
		}
		t.add(field, column)
	}
	return t, partial, err
}

// addJSON keeps the text of a value that is no object, so that the text null and no bytes at all are neither a tombstone nor each other.
func (w *decoded) addJSON(p part) *fault.Error {
	w.open = true
	texts, err := p.column(record.JSON)
	if err != nil {
		return err
	}
	others := w.rowsWhere(func(row int) bool { return !texts.IsNull(row) && !isObject(texts.Bytes(row)) })
	for _, row := range others {
		if len(p.payloads[row]) == 0 {
			continue
		} else if err := json.Check(texts.Bytes(row)); err != nil {
			return err
		}
	}
	objects := texts.Without(others)
	if values := connect.JSON(&objects); values.Structs() {
		if w.table, _, err = w.columnsOf(values, ""); err != nil {
			return err
		}
	}
	if err := w.checkNames(); err != nil || others == nil {
		return err
	}
	if _, declared := w.Columns.Get(valueColumn); w.env.Masks() && !declared && !w.masks(w.from.object, valueColumn) {
		return fault.New(fault.DataMismatch, "it is no JSON object, so masks cannot tell what it holds").
			Suggest("The operator can mask %s, or list it under the connection's columns.", valueColumn)
	}
	whole, err := p.column(record.String)
	w.add(record.Field{Name: valueColumn}, whole.Without(w.rowsWhere(func(row int) bool { return !objects.IsNull(row) })))
	return err
}

// keysAre goes by the first key where values with a schema leave it open, since their keys are as often plain text.
func (w *decoded) keysAre(keys part) keyFormat {
	first := keys.payloads[max(slices.IndexFunc(keys.payloads, func(key []byte) bool { return key != nil }), 0)]
	switch {
	case w.KeyFormat != "":
		return w.KeyFormat
	case w.Format == rawValues:
		return bytesKeys
	case w.Format == debeziumValues || (w.Format == connectValues && isWrapped(first)):
		return jsonKeys
	case w.Format.avro() && isFramed(first):
		return avroKeys
	}
	return stringKeys
}

func (w *decoded) addKeys() *fault.Error {
	keys, some := w.part("key", "key_format", func(m *kgo.Record) []byte { return m.Key })
	wanted, always := w.gives("key", w.from.object)
	wanted, name := wanted || w.KeyColumn != "", cmp.Or(w.KeyColumn, keyColumn)
	if wanted && w.KeyColumn == "" && !w.Format.debezium() && w.index(keyColumn) >= 0 {
		return reserved(keyColumn).Suggest("Set key_column to another name.")
	}
	var own table
	var values connect.Values
	var err *fault.Error
	switch kind := w.keysAre(keys); {
	case kind == stringKeys || kind == bytesKeys:
		if !wanted || (!some && !always) {
			return nil
		}
		field := record.Field{Name: name, Type: map[keyFormat]record.Type{bytesKeys: record.Bytes}[kind]}
		var column record.Column
		column, err = keys.column(field.Type)
		own.add(field, column)
	case !some:
		return nil
	case kind == avroKeys:
		values, err = w.avro(keys)
	default:
		values, err = keys.json()
	}
	if err == nil && values != nil && (wanted || values.Structs()) {
		own, _, err = w.columnsOf(values, name)
	}
	if typed := map[valueFormat]func([]byte) bool{avroValues: isFramed, connectValues: isWrapped}[w.Format]; err == nil && typed != nil && w.KeyFormat == "" && values == nil && slices.ContainsFunc(keys.payloads, typed) {
		err = connect.Unlike()
	}
	for i := 0; i < len(own.fields) && err == nil; i++ {
		w.key, err = append(w.key, own.fields[i].Name), w.fill(own.fields[i], own.columns[i], true)
		if err != nil && w.Format.debezium() {
			err.Suggest("If the key has no schema, give this column's type in connect_types.")
		} else if err == nil && values != nil {
			w.fields[w.index(own.fields[i].Name)].Native = record.Native{System: system, Name: string(w.keysAre(keys))}
		}
	}
	return keys.blame(err)
}

func isWrapped(payload []byte) bool { return bytes.HasPrefix(payload, []byte(`{"schema":`)) }

func isFramed(payload []byte) bool {
	_, _, framed := unframe(payload)
	return framed
}
