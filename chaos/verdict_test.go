//go:build linux

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

// mode is a kind of read with a kind of write. Each is promised to be exactly-once.
type mode string

const (
	overwrite   mode = "full"
	incremental mode = "incremental"
	mirror      mode = "mirror"
	changeLog   mode = "changelog"
)

func (m mode) readsChanges() bool { return m == mirror || m == changeLog }

// progress is how far a copy has come.
type progress struct{ version, id int }

func progressOf(seen []cells) (all progress, snapshot int) {
	for _, c := range seen {
		id, _ := strconv.Atoi(c.id)           // one that is no number is wrong anyway
		version, _ := strconv.Atoi(c.version) // a delete has none
		if all = (progress{max(all.version, version), max(all.id, id)}); c.op == "snapshot" {
			snapshot = max(snapshot, version)
		}
	}
	return all, snapshot
}

// due is what a copy must hold, given that it has come at least so far.
func (h *history) due(m mode, seen []cells, least progress) []row {
	reached, snapshot := progressOf(seen)
	version := max(reached.version, least.version)
	switch m {
	case incremental: // it may commit inside a transaction of the source
		return slices.DeleteFunc(h.table(version, ""), func(r row) bool { return r.id > max(reached.id, least.id) })
	case changeLog:
		return append(h.table(snapshot, "snapshot"), h.changes(snapshot, version)...)
	}
	return h.table(version, "")
}

type verdict struct {
	lost, doubled, wrong int
	example              string
}

func judge(seen []cells, due []row) (v verdict) {
	times := make(map[cells]int, len(due))
	for _, r := range due {
		times[r.cells()] = 0
	}
	for _, c := range seen {
		if before, known := times[c]; !known {
			v.wrong, v.example = v.wrong+1, fmt.Sprintf("wrong: %.60q", c)
		} else if times[c]++; before > 0 {
			v.doubled, v.example = v.doubled+1, fmt.Sprintf("doubled: %.60q", c)
		}
	}
	for c, n := range times {
		if n == 0 {
			v.lost, v.example = v.lost+1, fmt.Sprintf("lost: %.60q", c)
		}
	}
	return v
}

func TestTheJudgeNoticesALostADoubledAndAChangedRow(t *testing.T) {
	for _, m := range []mode{overwrite, incremental, mirror, changeLog} {
		h := &history{dice: rand.New(rand.NewPCG(1, 1)), changing: m.readsChanges()}
		for range 5 {
			h.next(40)
		}
		rows := h.table(5, "")
		if m == changeLog {
			rows = append(h.table(2, "snapshot"), h.changes(2, 5)...)
		}
		var right []cells
		for _, r := range rows {
			right = append(right, r.cells())
		}
		changed := slices.Clone(right)
		changed[0].amount += "1"
		for want, seen := range map[verdict][]cells{
			{}: right, {lost: 1}: right[1:], {doubled: 1}: append(slices.Clone(right), right[7]), {lost: 1, wrong: 1}: changed,
		} {
			got := judge(seen, h.due(m, seen, progress{5, 200}))
			if got.example = ""; got != want {
				t.Errorf("%s: got %+v, want %+v", m, got, want)
			}
		}
		if got := judge(nil, h.due(m, nil, progress{1, 40})); got.lost != 40 {
			t.Errorf("%s: an emptied copy gives %+v", m, got)
		}
	}
}
