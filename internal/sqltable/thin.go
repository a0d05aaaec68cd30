package sqltable

import (
	"encoding/binary"
	"slices"
)

// Thinned leaves out the changes that a later one of the load wholly undoes, which spares a database sorting them.
// It goes by keys that are spelt alike, so the database must still collapse the rest.
func (l *Load) Thinned() *Load {
	if l.Steps == nil || slices.Contains(l.Steps, MoveFrom) {
		return l
	}
	settled, kept := make(map[string]bool, len(l.Steps)), make([]int, 0, len(l.Steps))
	var key []byte
	for row, step := range slices.Backward(l.Steps) {
		key = l.appendKey(key[:0], row)
		// A removal counts even so: what follows it starts from the table's defaults.
		if settled[string(key)] && step != Remove {
			continue
		}
		if kept = append(kept, row); step == Remove || (step == Put && !l.Partial(row)) {
			settled[string(key)] = true
		}
	}
	if len(kept) == len(l.Steps) {
		return l
	}
	slices.Reverse(kept)
	return l.Take(kept)
}

func (l *Load) appendKey(key []byte, row int) []byte {
	for i, place := range l.Places {
		if slices.Contains(l.Key, place) {
			start := len(key)
			key = l.Rows.Columns[i].AppendText(key, row)
			key = binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
		}
	}
	return key
}
