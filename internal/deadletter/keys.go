package deadletter

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/record"
)

// key is one way to know a later version of a letter's row. It names its columns, so it outlasts an edit of the config.
type key struct {
	// AtSink says that Columns are those of the rows that reach the sink, and not the source's.
	AtSink  bool     `json:"at_sink,omitempty"`
	Columns []string `json:"columns"`
	Value   []byte   `json:"value"`
	// Shared says that it also holds for other streams with the letter's target.
	Shared bool `json:"shared,omitempty"`
	// Old marks the key that a move leaves.
	Old bool `json:"old,omitempty"`
}

func (k *Keeper) sinkKey(stream string, schema *record.Schema) []string {
	if key := k.lane.Key(stream); len(key) > 0 {
		return key
	}
	return schema.Key
}

// placesOf returns nil unless the schema has all the columns.
func placesOf(schema *record.Schema, columns []string) (places []int) {
	for _, name := range columns {
		if places = append(places, schema.Index(name)); schema.Index(name) < 0 {
			return nil
		}
	}
	return places
}

// keyValue spells a row's key the same whatever type its columns have been given. It is empty if a part is NULL.
func keyValue(dst []byte, batch *record.Batch, places []int, row int) []byte {
	for _, place := range places {
		column, start := &batch.Columns[place], len(dst)
		switch {
		case column.IsNull(row):
			return dst[:0]
		case column.Type == record.Int:
			dst = strconv.AppendInt(dst, column.Ints[row], 10)
		default:
			dst = column.AppendText(dst, row)
		}
		if text := dst[start:]; column.Type == record.Decimal && bytes.ContainsRune(text, '.') && !bytes.ContainsAny(text, "eE") {
			dst = bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
		}
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(dst)-start))
	}
	return dst
}

// probe finds the letters of one stream that have keys of the same columns.
type probe struct {
	stream, target string
	atSink         bool
	columns        []string
	letters        map[string][]*Letter
	// spellings holds the keys of letters by their looseKey.
	spellings map[string][]string
	// lost says that its letters have been marked Unsure.
	lost bool
}

func (k *Keeper) probeFor(l *Letter, by key) *probe {
	want := probe{stream: l.Stream, atSink: by.AtSink, columns: by.Columns, letters: map[string][]*Letter{}, spellings: map[string][]string{}}
	if by.Shared {
		want.target = l.Target
	}
	for _, p := range k.probes {
		if p.stream == want.stream && p.target == want.target && p.atSink == want.atSink && slices.Equal(p.columns, want.columns) {
			return p
		}
	}
	k.probes = append(k.probes, &want)
	return &want
}

func (k *Keeper) index(l *Letter) {
	if l.elsewhere {
		return
	}
	for _, by := range l.Keys {
		if p := k.probeFor(l, by); !slices.Contains(p.letters[string(by.Value)], l) {
			if loose := string(looseKey(nil, by.Value)); len(p.letters[string(by.Value)]) == 0 {
				p.spellings[loose] = append(p.spellings[loose], string(by.Value))
			}
			p.letters[string(by.Value)], p.lost = append(p.letters[string(by.Value)], l), false
		}
	}
}

func (k *Keeper) unindex(l *Letter) {
	for _, by := range l.Keys {
		p, value := k.probeFor(l, by), string(by.Value)
		if p.letters[value] = slices.DeleteFunc(p.letters[value], func(other *Letter) bool { return other == l }); len(p.letters[value]) == 0 {
			delete(p.letters, value)
			loose := string(looseKey(nil, by.Value))
			if p.spellings[loose] = slices.DeleteFunc(p.spellings[loose], func(other string) bool { return other == value }); len(p.spellings[loose]) == 0 {
				delete(p.spellings, loose)
			}
		}
	}
}

// earlierThan returns a letter that holds an earlier version of the same row.
func (k *Keeper) earlierThan(l *Letter) *Letter {
	if len(l.Rows) == 0 {
		return nil
	}
	// The rows that one row was exploded into share its key, and have no order.
	exploded := slices.ContainsFunc(l.Stages[:l.Stage], func(stage spec.Stage) bool { return stage.Type == "explode" })
	for _, by := range l.Keys {
		for _, other := range k.probeFor(l, by).letters[string(by.Value)] {
			if can, _ := k.kin(other, l.Origin.parent(), by.AtSink); can && other.order < l.order && (!exploded || !l.sameSourceRow(other)) {
				return other
			}
		}
	}
	return nil
}

func (l *Letter) sameSourceRow(other *Letter) bool {
	if mine, theirs := l.last().Change, other.last().Change; mine != nil && theirs != nil {
		return *mine == *theirs
	}
	return l.Origin.File == other.Origin.File && l.Origin.Position == other.Origin.Position
}
