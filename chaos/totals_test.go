//go:build linux

package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// tally counts the faults that struck, and what the comparisons found.
type tally struct {
	mu                sync.Mutex
	faults            map[string]int
	comparisons, rows int
	found             verdict
}

var totals = tally{faults: map[string]int{}}

func (t *tally) struck(fault string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults[fault]++
}

func (t *tally) compared(rows int, v verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.comparisons, t.rows = t.comparisons+1, t.rows+rows
	t.found = verdict{lost: t.found.lost + v.lost, doubled: t.found.doubled + v.doubled, wrong: t.found.wrong + v.wrong}
}

func (t *tally) String() string {
	var text strings.Builder
	for _, fault := range slices.Sorted(maps.Keys(t.faults)) {
		fmt.Fprintf(&text, "%5d %s\n", t.faults[fault], fault)
	}
	fmt.Fprintf(&text, "seed %d: %d comparisons of %d rows in all; lost %d, doubled %d, wrong %d\n", *seed, t.comparisons, t.rows, t.found.lost, t.found.doubled, t.found.wrong)
	return text.String()
}
