package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const (
	placesVersion = 1
	// mostPlaces bounds the parent rows of an incremental child, since its position is written whole at every commit.
	mostPlaces = 10_000
)

// places is the position of a child stream: one for each parent row, by placeKey. Its JSON is stored.
type places struct {
	Version int `json:"children"`
	// Fields names those that the keys are made of.
	Fields []string                       `json:"fields"`
	ByKey  map[string]connector.Positions `json:"parents"`
}

// placeKey is a hash, so that a position holds no value of a row.
func placeKey(values []record.ParentValue, fields []string) string {
	sum := sha256.New()
	for _, field := range fields {
		fmt.Fprintf(sum, "%q", values[slices.IndexFunc(values, func(value record.ParentValue) bool { return value.Field == field })].Text)
	}
	return hex.EncodeToString(sum.Sum(nil)[:12])
}

func parsePlaces(text connector.Position, fields []string) (*places, error) {
	p := &places{}
	switch err := json.Unmarshal([]byte(text), p); {
	case text == "":
		return &places{placesVersion, fields, map[string]connector.Positions{}}, nil
	case p.Version > placesVersion:
		return nil, fault.New(fault.StoreNewer, "the position has version %d, and this release knows %d", p.Version, placesVersion).Suggest("Use the release that wrote it.")
	case err != nil || p.Version < 1 || p.ByKey == nil:
		return nil, fault.New(fault.SourceReplaced, "the stream's position is from a time when it had no parent")
	case !slices.Equal(p.Fields, fields):
		return nil, fault.New(fault.SourceReplaced, "the stream's position is from a time when its source used other fields of the parent")
	}
	return p, nil
}

func (p *places) of(values []record.ParentValue) (connector.Positions, error) {
	key := placeKey(values, p.Fields)
	if p.ByKey[key] == nil {
		if len(p.ByKey) >= mostPlaces {
			return nil, fault.New(fault.DataTooLarge, "an incremental child keeps a position for at most %d parent rows", mostPlaces).At("read").
				Suggest("Read it in full, or as a stream of its own.")
		}
		p.ByKey[key] = connector.Positions{}
	}
	return p.ByKey[key], nil
}

func (p *places) text() connector.Position {
	text, _ := json.Marshal(p) // text always marshals
	return connector.Position(text)
}
