package rest

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

const (
	positionVersion = 1
	hashBytes       = 8
)

// position is a window between two passes.
type position struct {
	Version int `json:"version"`
	// Endpoint is a hash of the origin, the path and the cursor. The query may hold a key, which may change.
	Endpoint string         `json:"endpoint"`
	Floor    *mark          `json:"floor,omitempty"`
	Above    []tie          `json:"above,omitempty"`
	Guesses  format.Guesses `json:"guesses,omitempty"`
}

// tie is the hashes of the records that have one value.
type tie struct {
	mark
	Hashes []byte `json:"hashes"`
}

func (r *reading) restore(text connector.Position, endpoint string) (*window, error) {
	if text == "" {
		return r.newWindow(nil), nil
	}
	var p position
	err := json.Unmarshal([]byte(text), &p)
	if p.Version > positionVersion && p.Endpoint != "" {
		return nil, fault.New(fault.StoreNewer, "the position has version %d, and this release reads %d", p.Version, positionVersion).Suggest("Use the release that wrote it.")
	}
	whole := err == nil && p.Endpoint == endpoint
	parse := func(stored *mark) *mark {
		m := r.cursor.parseMark(stored.Text, stored.Number)
		whole = whole && m != nil
		return m
	}
	if p.Floor != nil {
		p.Floor = parse(p.Floor)
	}
	var kept []remembered
	for _, t := range p.Above {
		m := parse(&t.mark)
		for packed := t.Hashes; len(packed) >= hashBytes; packed = packed[hashBytes:] {
			kept = append(kept, remembered{m, binary.BigEndian.Uint64(packed)})
		}
	}
	if !whole {
		return nil, fault.New(fault.SourceReplaced, "the position of %s is one for another address, path or cursor", r.stream).At("url")
	}
	r.objects.Guesses = p.Guesses
	return r.newWindow(p.Floor, kept...), nil
}

func (w *window) position(endpoint string, guesses format.Guesses) connector.Position {
	p := position{Version: positionVersion, Endpoint: endpoint, Floor: w.risen, Guesses: guesses}
	slices.SortStableFunc(w.kept, func(a, b remembered) int { return a.value.Cmp(b.value) })
	for _, r := range w.kept {
		if len(p.Above) == 0 || p.Above[len(p.Above)-1].value.Cmp(r.value) != 0 {
			p.Above = append(p.Above, tie{mark: *r.mark})
		}
		last := &p.Above[len(p.Above)-1]
		last.Hashes = binary.BigEndian.AppendUint64(last.Hashes, r.hash)
	}
	text, _ := json.Marshal(p) // it holds only text and numbers
	return connector.Position(text)
}
