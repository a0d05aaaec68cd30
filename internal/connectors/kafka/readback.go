package kafka

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// stored is a topic, as verifying sees it. The source's rows come first, and tell how its keys and values are to be read.
type stored struct {
	*sink
	request  connector.OpenRequest
	topic    string
	decoding decoding
}

func (s *sink) ReadBack(_ context.Context, request connector.OpenRequest, stream record.Object) (connector.Stored, error) {
	if !s.settings.WithSchema || s.settings.Write == connector.Delete {
		return nil, fault.New(fault.VerifyUnsupported, "a topic that gets only tombstones, or Debezium's changes without their schema, cannot be compared")
	}
	topic, err := s.admit(stream.Name)
	return &stored{sink: s, request: request, topic: topic, decoding: decoding{Format: s.settings.Format, KeyFormat: bytesKeys, Metadata: &[]string{"headers"}}}, err
}

func (s *stored) upserted() bool { return s.Mode(s.request.Read) == connector.Upsert }

func (s *stored) Target() connector.Target {
	return connector.Target{ID: s.topic, Name: s.topic, Objects: s.settings.Format == jsonValues, Versioned: true}
}

func (s *stored) Expect(_ context.Context, batch *record.Batch) (expected connector.Expected, _ error) {
	key := s.keyFor(&s.request, batch)
	if s.settings.Format.typed() {
		batch = batch.Unmix()
	}
	l, err := s.newLayout(s.topic, batch.Schema, key, batch.Schema.Open || batch.Origin.Lines)
	if err != nil {
		return expected, err
	}
	if slices.Contains(l.key, -1) {
		key = nil
	} else if len(key) > 0 {
		s.decoding.KeyFormat, s.decoding.KeyColumn = l.keyFormat, key[0]
		if (l.keyFormat == stringKeys || l.keyFormat == bytesKeys) && batch.Columns[l.key[0]].Type == record.Bytes {
			s.decoding.KeyFormat = bytesKeys
		} else if l.keyFormat == bytesKeys {
			s.decoding.KeyFormat = stringKeys
		}
	}
	var kept table
	for i, field := range batch.Schema.Fields {
		if i == l.whole && s.settings.Format.opaque() {
			if s.decoding.Format = textValues; field.Type == record.Bytes {
				s.decoding.Format = rawValues
			}
			if slices.Contains(key, field.Name) {
				kept.add(field, batch.Columns[i])
			}
			field.Name = valueColumn
		}
		if i != l.tombstone && kept.index(field.Name) < 0 {
			kept.add(field, batch.Columns[i])
		}
	}
	schema, err := record.NewSchema(kept.fields, key...)
	expected.Batch = batch.With(schema, kept.columns)
	return expected, err
}

func (s *stored) Read(ctx context.Context, out connector.Output) error {
	var findings fault.List
	reader := &source{site: s.site, settings: sourceSettings{Topic: s.topic}, decoder: newDecoder(s.site, s.decoding, connector.Full, &findings)}
	if s.decoding.Format.debezium() {
		reader.decoder.read, reader.decoder.OnTruncate = connector.CDC, "skip"
	}
	err := reader.Read(ctx, connector.ReadRequest{}, &readBack{out, s.upserted()})
	if err != nil && fault.From(err, fault.Internal).Code == fault.SourceNotFound {
		return nil
	}
	return err
}

func (*stored) Close() {}

// readBack claims no key, since a topic may have one many times. Only under upsert is a tombstone more than a row.
type readBack struct {
	connector.Output
	upserted bool
}

func (r *readBack) Emit(batch *record.Batch) error {
	schema := *batch.Schema
	schema.Key = nil
	if batch = batch.With(&schema, batch.Columns); !r.upserted {
		batch.Changes = nil
	}
	return r.Output.Emit(batch)
}
