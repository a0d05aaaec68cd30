package kafka

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// The ledger is the topic of positions. Its messages are committed in the same transactions as the rows.

const entryVersion = 1

type entryKey struct {
	Pipeline string `json:"pipeline"`
	Stream   string `json:"stream"`
	Topic    string `json:"topic"`
}

type entry struct {
	Version  int                `json:"version"`
	Position connector.Position `json:"position"`
	// TopicID is "" until the stream has had a batch.
	TopicID string `json:"topic_id"`
	// KeyForm is that of the stream's keys in this topic, if later messages must find the earlier ones by them.
	KeyForm string `json:"key_form,omitempty"`
	// Writer is the transactional id, and Owner tells apart the runs that have used it.
	Writer string `json:"writer"`
	Owner  string `json:"owner"`

	offset int64
}

// ledger is one pipeline's entries.
type ledger struct {
	entries map[entryKey]entry
	// last is the highest offset among them. unsettled says that a transaction which is still open has more.
	last      int64
	unsettled bool
}

func (s *sink) prepareLedger(ctx context.Context, c *cluster, pretend bool) (*target, error) {
	// Only closed segments are compacted, and all the rest is read at each start. Some services allow no smaller ones.
	plan := blueprint{partitions: 1, replicas: s.settings.Replicas, config: setting.Pairs[string]{{Key: policyConfig, Value: "compact"}, {Key: "segment.bytes", Value: "52428800"}}}
	t, _, err := s.prepare(ctx, c, s.settings.PositionsTopic, plan, pretend)
	if err == nil && (strings.Contains(t.policy, "delete") || len(t.leaders) > 1) {
		err = fault.New(fault.SinkFailed, "the topic %s must have one partition and the cleanup.policy compact alone, or positions could be lost", t.name).At("positions_topic").
			Suggest("Change its policy, or name another topic.")
	}
	return t, err
}

// readLedger settles by their markers the transactions that the broker cannot yet show as committed. Otherwise one that another
// pipeline has left open would hide this one's latest position, or hold it up until that times out.
func (c *cluster) readLedger(ctx context.Context, t *topic, pipeline string) (*ledger, error) {
	l := &ledger{entries: map[entryKey]entry{}, last: -1}
	if t.missing() {
		return l, nil
	}
	start, _ := json.Marshal(pipeline) // text always marshals
	prefix, latest, open := `{"pipeline":`+string(start)+",", map[string]*kgo.Record{}, map[int64][]*kgo.Record{}
	keep := func(m *kgo.Record) {
		if earlier := latest[string(m.Key)]; earlier == nil || earlier.Offset < m.Offset {
			latest[string(m.Key)] = m
		}
	}
	err := c.scan(ctx, t, func(m *kgo.Record, undecided bool) {
		switch {
		case m.Attrs.IsControl():
			for _, waiting := range open[m.ProducerID] {
				if commits(m) {
					keep(waiting)
				}
			}
			delete(open, m.ProducerID)
		case !strings.HasPrefix(string(m.Key), prefix):
		case undecided && m.Attrs.IsTransactional():
			open[m.ProducerID] = append(open[m.ProducerID], m)
		default:
			keep(m)
		}
	})
	if err != nil {
		return nil, err
	}
	l.unsettled = len(open) > 0
	for _, m := range latest {
		var key entryKey
		found := entry{offset: m.Offset}
		if m.Value == nil {
			continue
		} else if json.Unmarshal(m.Key, &key) != nil || json.Unmarshal(m.Value, &found) != nil || found.Version != entryVersion {
			return nil, fault.New(fault.SinkFailed, "the position at offset %d of %s is damaged, or was written by a later release", m.Offset, t.name).At("positions_topic").
				Suggest("Use that release, or remove the position with a tombstone for its key.")
		}
		l.entries[key], l.last = found, max(l.last, m.Offset)
	}
	return l, nil
}

// commits reads a marker's key: two bytes of version, and two that are 0 for an abort and 1 for a commit.
func commits(marker *kgo.Record) bool {
	return len(marker.Key) >= 4 && marker.Key[2] == 0 && marker.Key[3] == 1
}

// takenOver reports whether another run has committed under the transactional id since this offset.
func (l *ledger) takenOver(id, owner string, since int64) bool {
	for _, e := range l.entries {
		if e.Writer == id && e.Owner != owner && e.offset > since {
			return true
		}
	}
	return false
}

func (e entry) message(topic string, key entryKey) *kgo.Record {
	m := &kgo.Record{Topic: topic}
	m.Key, _ = json.Marshal(key) // both have only text and numbers
	m.Value, _ = json.Marshal(e)
	return m
}
