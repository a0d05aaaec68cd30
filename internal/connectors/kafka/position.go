package kafka

import (
	"encoding/json"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

const positionVersion = 1

// position is how far a topic has been read.
type position struct {
	Version int    `json:"kafka"`
	Cluster string `json:"cluster"`
	Topic   string `json:"topic"`
	ID      string `json:"topic_id"`
	// Offsets has the next to read of each partition, and Epochs the leader's epoch of the one before it, or -1.
	Offsets []int64 `json:"offsets"`
	Epochs  []int32 `json:"epochs"`
	memory
}

func parsePosition(text connector.Position) (p position, ours bool) {
	err := json.Unmarshal([]byte(text), &p)
	return p, err == nil && p.Version == positionVersion && len(p.Epochs) == len(p.Offsets)
}

func (p *position) text() connector.Position {
	text, _ := json.Marshal(p) // it has only text and numbers
	return connector.Position(text)
}

// positionIn refuses one that is of anything but this very topic.
func positionIn(t *topic, text connector.Position) (position, error) {
	p, ours := parsePosition(text)
	switch {
	case p.Version > positionVersion:
		return p, fault.New(fault.StoreNewer, "the position of %s was written by a later release", t.name).Suggest("Use that release.")
	case !ours || p.Topic != t.name:
		return p, fault.New(fault.SourceReplaced, "the position of %s is that of another topic, or of another kind of source", t.name)
	case p.Cluster != t.cluster:
		return p, fault.New(fault.SourceReplaced, "the position of %s is in another cluster", t.name)
	case !t.is(p.ID) || len(p.Offsets) > len(t.leaders):
		return p, fault.New(fault.SourceReplaced, "the topic %s has been deleted and made again since it was last read", t.name)
	}
	return p, nil
}

// Earliest is a connector.Rereadable's. Of two that are not related, the first is the one in use.
func (*source) Earliest(a, b connector.Position) connector.Position {
	if a == b {
		return a
	}
	first, _ := parsePosition(a)
	second, ours := parsePosition(b)
	if !ours || first.Cluster != second.Cluster || first.ID != second.ID {
		return a
	}
	shared := min(len(first.Offsets), len(second.Offsets))
	first.Offsets, first.Epochs = first.Offsets[:shared], first.Epochs[:shared]
	for i, offset := range second.Offsets[:shared] {
		if offset < first.Offsets[i] {
			first.Offsets[i], first.Epochs[i] = offset, second.Epochs[i]
		}
	}
	return first.text()
}
