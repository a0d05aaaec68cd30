package sqltable

import "math"

// mostRemembered bounds the rows whose hashes a position holds. Tests lower it.
var mostRemembered = 2_000_000

// slicesPerLookback is how finely the window follows the lookback. It errs on the long side.
const slicesPerLookback = 16

// window remembers the last rows of a read in cursor order: those that a later read will see again.
// It never compares two values, and a Measure only decides when it is safe to forget.
type window struct {
	lookback float64
	// floor is the highest value that was forgotten, if moved.
	floor []byte
	moved bool
	// parts never divide equal values. forgotten counts those that came before them.
	parts     []windowPart
	forgotten int
	// size counts the hashes in the parts.
	size int
}

type windowPart struct {
	start  float64
	last   Mark
	hashes []uint64
	// overflowed says that its hashes were dropped for room, so that there is no position until it is forgotten.
	overflowed bool
}

// advance takes the next row's mark, and returns the number of its part.
func (w *window) advance(mark Mark) int {
	last := len(w.parts) - 1
	if last < 0 || (mark.Tie != w.parts[last].last.Tie && (w.lookback == 0 || mark.Measure > w.parts[last].start+w.lookback/slicesPerLookback)) {
		w.parts = append(w.parts, windowPart{start: mark.Measure})
	}
	w.parts[len(w.parts)-1].last = mark
	// The margin covers the rounding of both measures and of this sum.
	edge := mark.Measure - w.lookback - (math.Abs(mark.Measure)+w.lookback)*0x1p-50
	for len(w.parts) > 1 && (w.lookback == 0 || w.parts[0].last.Measure < edge) {
		w.floor, w.moved = w.parts[0].last.Value, true
		w.size -= len(w.parts[0].hashes)
		w.parts = w.parts[:copy(w.parts, w.parts[1:])]
		w.forgotten++
	}
	return w.forgotten + len(w.parts) - 1
}

// seal says that the next value is higher than all so far, whatever its Tie.
func (w *window) seal() {
	if len(w.parts) > 0 {
		w.parts[len(w.parts)-1].last.Tie = -1
	}
}

// wants reports whether the rows of that part are still remembered.
func (w *window) wants(part int) bool {
	return part >= w.forgotten && !w.parts[part-w.forgotten].overflowed
}

func (w *window) remember(part int, hash uint64) {
	p := &w.parts[part-w.forgotten]
	p.hashes = append(p.hashes, hash)
	w.size++
}

// shrink drops the oldest hashes until no more than so many are left.
func (w *window) shrink(most int) {
	for i := 0; w.size > most; i++ {
		w.size -= len(w.parts[i].hashes)
		w.parts[i].hashes, w.parts[i].overflowed = nil, true
	}
}

// whole reports whether every row above the floor is remembered.
func (w *window) whole() bool { return len(w.parts) == 0 || !w.parts[0].overflowed }

func (w *window) hashes() (lists [][]uint64) {
	for _, part := range w.parts {
		lists = append(lists, part.hashes)
	}
	return lists
}
