package kafka

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format/connect"
	"github.com/penstock-io/penstock/record"
)

// layout says which columns of a schema make which parts of a message. An index is -1 if there is no such column.
type layout struct {
	schema *record.Schema
	// inferred says that the values at hand have decided its types.
	inferred bool
	// named is the key as it was asked for, which an open schema may lack a part of.
	named              []string
	bare               bool
	key, value         []int
	headers, tombstone int
	// whole is a column that is the value itself.
	whole     int
	keyFormat keyFormat
	// row is the type of the value's columns. The spellers are nil where there is no schema.
	row                      *connect.Type
	keySpeller, valueSpeller *speller
}

// keyFor names the columns that make a batch's keys.
func (s *sink) keyFor(request *connector.OpenRequest, batch *record.Batch) []string {
	for _, key := range [][]string{s.settings.Key, request.KeyOf(batch.Stream), batch.Schema.Key, batch.Schema.LogKey} {
		if len(key) > 0 {
			return key
		}
	}
	if batch.Schema.Index(keyColumn) >= 0 {
		return []string{keyColumn}
	}
	return nil
}

// keyFormatFor leaves a key that came from a message as it was.
func (s *sink) keyFormatFor(schema *record.Schema, key []string) keyFormat {
	var was keyFormat
	if len(key) > 0 && schema.Index(key[0]) >= 0 && schema.Fields[schema.Index(key[0])].Native.System == system {
		was = keyFormat(schema.Fields[schema.Index(key[0])].Native.Name)
	}
	switch format := s.settings.Format; {
	case s.settings.KeyFormat != "":
		return s.settings.KeyFormat
	case was == avroKeys && format.avro():
		return avroKeys
	case was == jsonKeys && !format.avro() && (format.typed() || !s.isBare(key)):
		return jsonKeys
	case s.isBare(key):
		return stringKeys
	case format.avro():
		return avroKeys
	case format.typed() || len(key) > 1:
		return jsonKeys
	}
	return stringKeys
}

// isBare reports whether the key is a message's own, and so no part of its value. In Debezium's format every key is a part of its row.
func (s *sink) isBare(key []string) bool {
	return len(key) == 1 && key[0] == keyColumn && !s.settings.Format.debezium()
}

func (s *sink) newLayout(topic string, schema *record.Schema, key []string, inferred bool) (*layout, error) {
	l := &layout{schema: schema, inferred: inferred, named: key, bare: s.isBare(key), keyFormat: s.keyFormatFor(schema, key), headers: schema.Index(headersColumn), tombstone: schema.Index(record.TombstoneColumn), whole: -1}
	for _, name := range key {
		if l.key = append(l.key, schema.Index(name)); schema.Index(name) < 0 && !schema.Open && len(schema.Fields) > 0 {
			return nil, fault.New(fault.SinkKey, "the rows lack the key column %s", fault.Quote(name)).At("key").Suggest("%s", fault.Choose(name, schema.Names()))
		}
	}
	if len(key) > 1 && (l.keyFormat == stringKeys || l.keyFormat == bytesKeys) {
		return nil, fault.New(fault.SinkKey, "a key of %d columns cannot be written as %s", len(key), l.keyFormat).At("key_format").Suggest("Set key_format to json, or key to one column.")
	}
	format := s.settings.Format
	for i, field := range schema.Fields {
		switch {
		case i == l.headers || i == l.tombstone || (field.Name == keyColumn && l.bare):
		case field.Name == valueColumn && !format.typed():
			l.whole = i
		default:
			l.value = append(l.value, i)
		}
	}
	if format.opaque() {
		if err := l.chooseWhole(format); err != nil {
			return nil, err
		}
	}
	s.addSpellers(l, topic)
	return l, nil
}

// chooseWhole refuses to leave any column out of the message.
func (l *layout) chooseWhole(format valueFormat) error {
	if l.whole >= 0 || len(l.value) > 1 {
		l.value = slices.DeleteFunc(l.value, func(i int) bool { return slices.Contains(l.key, i) })
	}
	if l.whole < 0 && len(l.value) == 1 {
		l.whole, l.value = l.value[0], nil
	}
	if len(l.value) == 0 {
		return nil
	}
	return fault.New(fault.SinkDrift, "format %s writes one column as the value, and the rows have more, such as %s", format, fault.Quote(l.schema.Fields[l.value[len(l.value)-1]].Name)).At("format").
		Suggest("Keep only that column and the key's with a transform, or use format: json.")
}

func (s *sink) addSpellers(l *layout, topic string) {
	format := s.settings.Format
	// What the values at hand suggest of a decimal's scale may not hold for the next.
	style := connect.Style{Debezium: format != avroValues && format.typed(), TextDecimals: s.settings.Decimals == "string" || l.inferred}
	structOf := func(name string, columns []int, required bool) *connect.Type {
		t := &connect.Type{Kind: connect.Struct, Name: topic + "." + name}
		for _, i := range columns {
			member := connect.Member{Name: l.schema.Fields[i].Name, Type: style.TypeOf(l.schema.Fields[i])}
			member.Required = required
			t.Members = append(t.Members, member)
		}
		return t
	}
	if (l.keyFormat == avroKeys || (l.keyFormat == jsonKeys && format.typed())) && len(l.key) > 0 && !slices.Contains(l.key, -1) {
		key := structOf("Key", l.key, true)
		if key.Required = true; l.bare {
			key = key.Members[0].Type
		}
		l.keySpeller = &speller{kind: key, subject: topic + "-key", avro: l.keyFormat == avroKeys, wrapped: s.settings.WithSchema}
	}
	if !format.typed() {
		return
	}
	l.row = structOf("Value", l.value, false)
	l.valueSpeller = &speller{kind: l.row, subject: topic + "-value", avro: format.avro(), wrapped: s.settings.WithSchema}
	if format.debezium() {
		l.valueSpeller.kind = envelopeOf(topic, l.row)
	}
	l.valueSpeller.kind.Required = true
}

// speller writes values of one type, with their schema or its id.
type speller struct {
	kind          *connect.Type
	subject       string
	avro, wrapped bool

	// These are set by the first value, so that no schema is registered that no message has.
	ready  bool
	prefix []byte
	schema *connect.Avro
}

func (s *speller) prepare(ctx context.Context, w *writer) error {
	switch {
	case s.ready:
	case s.avro:
		text := s.kind.AvroSchema()
		schema, invalid := connect.ParseAvro(text)
		if invalid != nil {
			return invalid
		}
		id, err := w.registry.register(ctx, s.subject, text, w.rehearses())
		if err != nil {
			return err
		}
		s.prefix, s.schema = frame(id), schema
	case s.wrapped:
		s.prefix = slices.Concat([]byte(`{"schema":`), s.kind.JSONSchema(), []byte(`,"payload":`))
	}
	s.ready = true
	return nil
}

func (s *speller) append(dst []byte, value any) ([]byte, *fault.Error) {
	if dst = append(dst, s.prefix...); s.avro {
		dst, err := s.schema.Append(dst, value)
		if err != nil {
			return nil, fault.New(fault.SinkRejected, "the row cannot be written in Avro: %v", err)
		}
		return dst, nil
	}
	if dst = s.kind.AppendPayload(dst, value); s.wrapped {
		return append(dst, '}'), nil
	}
	return dst, nil
}

// layoutFor also returns the batch in the layout's schema. In Avro that only grows while the values decide it, since a registry refuses most other changes.
func (w *writer) layoutFor(s *stream, batch *record.Batch) (_ *layout, _ *record.Batch, err error) {
	key := w.keyFor(&w.request, batch)
	if w.settings.Format.typed() {
		batch = batch.Unmix()
	}
	if w.settings.Format.avro() && batch.Schema.Open && s.layout != nil {
		merged, err := s.layout.schema.Merge(batch.Schema)
		if err != nil {
			return nil, nil, err
		} else if merged != s.layout.schema {
			merged.Open = true
		}
		if batch, err = batch.Conform(merged); err != nil {
			return nil, nil, err
		}
	}
	if old := cmp.Or(s.layout, &layout{}); !old.schema.Equal(batch.Schema) || !slices.Equal(old.named, key) {
		s.layout, err = w.newLayout(s.name, batch.Schema, key, batch.Schema.Open || batch.Origin.Lines)
	}
	return s.layout, batch, err
}

// keyForm is the same for layouts that give equal keys the same bytes, and so the same partition.
func (l *layout) keyForm() string {
	form := fmt.Appendf(nil, "%q %t", l.named, l.keyFormat == jsonKeys)
	switch {
	case l.keySpeller != nil && l.keySpeller.avro:
		form = append(form, l.keySpeller.kind.AvroSchema()...)
	case l.keySpeller != nil:
		form = fmt.Appendf(form, "%t %s", l.keySpeller.wrapped, l.keySpeller.kind.JSONSchema())
	default:
		for _, i := range l.key {
			field := l.schema.Fields[i]
			if l.inferred {
				field.Scale = 0 // its values keep their own spelling
			}
			form = fmt.Appendf(form, " %t %d", l.keyFormat == jsonKeys && field.Type.Numeric(), field.Scale)
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(form))
}
