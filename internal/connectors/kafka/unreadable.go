package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const wrappingVersion = 1

// wrapping is all of an unreadable message but its value. Dead letters store it.
type wrapping struct {
	Version    int      `json:"version"`
	Topic      string   `json:"topic"`
	Partition  int32    `json:"partition"`
	Partitions int      `json:"partitions"`
	Offset     int64    `json:"offset"`
	Millis     int64    `json:"timestamp"`
	Key        []byte   `json:"key"`
	Headers    []header `json:"headers,omitempty"`
	// Empty says that the letter's text is not the value, which is null if Tombstone.
	Empty     bool `json:"empty,omitempty"`
	Tombstone bool `json:"tombstone,omitempty"`
}

type header struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

func unreadable(from origin, m *kgo.Record, cause *fault.Error) *connector.Unreadable {
	kept := wrapping{Version: wrappingVersion, Topic: m.Topic, Partition: m.Partition, Partitions: from.partitions, Offset: m.Offset, Millis: m.Timestamp.UnixMilli(),
		Key: m.Key, Empty: len(m.Value) == 0, Tombstone: m.Value == nil}
	for _, h := range m.Headers {
		kept.Headers = append(kept.Headers, header{[]byte(h.Key), h.Value})
	}
	row := &connector.Unreadable{Stream: m.Topic, Text: m.Value, Cause: placed(m, cause)}
	if kept.Empty {
		row.Text = []byte("(no value)") // a letter without text is not replayed
	}
	row.Context, _ = json.Marshal(kept) // it has only text and numbers
	return row
}

func placed(m *kgo.Record, cause *fault.Error) *fault.Error {
	cause.Stream, cause.Message = m.Topic, fmt.Sprintf("%s, partition %d, offset %d: %s", m.Topic, m.Partition, m.Offset, cause.Message)
	return cause
}

// Reparse is a connector.Reparser's.
func (s *source) Reparse(ctx context.Context, row connector.Unreadable) (*record.Batch, error) {
	var kept wrapping
	if err := json.Unmarshal(row.Context, &kept); err != nil || kept.Version != wrappingVersion {
		return nil, fault.New(fault.DataUnsupported, "the row was kept by another kind of source, or by a later release")
	} else if refusal := s.env.Admit(*objectOf(kept.Topic)); refusal != nil {
		return nil, refusal
	}
	defer s.registry.release()
	m := &kgo.Record{Topic: kept.Topic, Partition: kept.Partition, Offset: kept.Offset, Timestamp: time.UnixMilli(kept.Millis), Key: kept.Key, Value: row.Text}
	if kept.Tombstone {
		m.Value = nil
	} else if kept.Empty {
		m.Value = []byte{}
	}
	for _, h := range kept.Headers {
		m.Headers = append(m.Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
	}
	batch, err := s.decoder.decode(ctx, origin{objectOf(kept.Topic), kept.Partitions}, []*kgo.Record{m})
	if err != nil {
		return nil, placed(m, new(*fault.From(err, fault.SourceFailed)))
	} else if batch.Rows > 0 && batch.Changes != nil && batch.Changes[0].Op == record.Truncate {
		return nil, placed(m, fault.New(fault.DataUnsupported, "it is a truncate, which would now remove later rows too").Suggest("Run with resync, or discard the letter."))
	}
	return batch, nil
}
