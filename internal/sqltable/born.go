package sqltable

import (
	"encoding/binary"
	"slices"

	"github.com/penstock-io/penstock/record"
)

// Born lists the last versions of the rows that a load inserts and never removes, where those are whole. The table ends
// the same if they go in after the others. A row that is inserted and removed again has only its removal among those.
// Any other row keeps all its changes, since one may be the step by which two rows swap a unique value.
func (l *Load) Born() (born, others []int) {
	type life struct {
		first, last, removals int
	}
	lives, lifeOf, numbers := []life{}, make([]int, l.Rows.Rows), make(map[string]int, l.Rows.Rows)
	var key []byte
	for row := range lifeOf {
		key = l.appendKey(key[:0], row)
		number, seen := numbers[string(key)]
		if !seen {
			number, lives = len(lives), append(lives, life{first: row})
			numbers[string(key)] = number
		}
		if lifeOf[row], lives[number].last = number, row; l.Steps[row] == Remove {
			lives[number].removals++
		}
	}
	moves := slices.Contains(l.Steps, MoveFrom)
	for row, number := range lifeOf {
		own := lives[number]
		inserted, end := !moves && l.Rows.Changes[own.first].Op == record.Insert, l.Steps[own.last]
		switch {
		case inserted && own.removals == 0 && end == Put && !l.Partial(own.last):
			if row == own.last {
				born = append(born, row)
			}
		case !inserted || end != Remove || row == own.last:
			others = append(others, row)
		}
	}
	return born, others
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
