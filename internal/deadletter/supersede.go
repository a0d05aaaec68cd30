package deadletter

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/record"
)

func (p *probe) watches(stream, target string) bool {
	return len(p.letters) > 0 && (p.stream == stream || (p.target != "" && p.target == target))
}

// hit is a letter whose row a passage changes.
type hit struct {
	letter *Letter
	// current says that it is about the key that the letter's row has, and old about the one that its move leaves.
	current, old bool
	// continues says that the passage updates that row, and does not put another in its place.
	continues bool
	// alike says that it has one of the letter's keys in another spelling.
	alike bool
}

// hits is in the letters' order.
func (k *Keeper) hits(p *passage) (hits []*hit) {
	hitOf := func(l *Letter) *hit {
		i := slices.IndexFunc(hits, func(h *hit) bool { return h.letter == l })
		if i < 0 {
			i, hits = len(hits), append(hits, &hit{letter: l})
		}
		return hits[i]
	}
	for _, probe := range k.probes {
		stage := 0
		if probe.atSink {
			stage = p.sink()
		}
		if stage < p.First || !probe.watches(p.Out.Stream, p.target) {
			continue
		}
		batch := p.At(stage)
		places := placesOf(batch.Schema, probe.columns)
		if places == nil && p.span(stage).end > p.span(stage).start {
			k.loseTrack(probe)
		}
		for row := p.span(stage).start; row < p.span(stage).end && places != nil; row++ {
			k.scratch = keyValue(k.scratch[:0], batch, places, row)
			k.loose = looseKey(k.loose[:0], k.scratch)
			for _, spelling := range probe.spellings[string(k.loose)] {
				if spelling != string(k.scratch) {
					for _, l := range probe.letters[spelling] {
						hitOf(l).alike = true
					}
				}
			}
			for _, l := range probe.letters[string(k.scratch)] {
				h := hitOf(l)
				if slices.ContainsFunc(l.Keys, func(by key) bool { return !by.Old && by.AtSink == probe.atSink && bytes.Equal(by.Value, k.scratch) }) {
					op := opAt(batch, row)
					h.current, h.continues = true, h.continues || op == record.Update || op == record.MoveFrom
				} else {
					h.old = true
				}
			}
		}
	}
	slices.SortFunc(hits, func(a, b *hit) int { return cmp.Compare(a.letter.order, b.letter.order) })
	return hits
}

// loseTrack is for rows that lack the probe's columns, any of which may be a later version.
func (k *Keeper) loseTrack(p *probe) {
	if p.lost {
		return
	}
	p.lost = true
	for _, letters := range p.letters {
		for _, l := range letters {
			if !l.Unsure {
				l.Unsure = true
				k.touch(l)
			}
		}
	}
}

func (k *Keeper) supersedeAll(hits []*hit, p *passage) {
	for i, h := range hits {
		// A later letter may move this one's row away, and count on its values. Then the passage is about another row.
		needed := h.current && slices.ContainsFunc(hits[i+1:], func(later *hit) bool { return later.old && !later.current && later.letter.last().partial() })
		if !needed {
			k.supersede(h, p)
		} else if len(p.rejected) == 0 {
			h.letter.Outdated = true
			k.touch(h.letter)
		}
	}
}

// supersede drops a letter for a later change, unless it holds something that the change lacks: a value that an
// update leaves out, or the removal of a key that was moved from. Then it becomes the sum of both.
func (k *Keeper) supersede(h *hit, p *passage) {
	l, refused := h.letter, len(p.rejected) > 0
	moves := len(l.Rows) > 1
	if !h.current {
		if h.alike {
			k.doubt(l)
		}
		// Another row has the old key now. If it was refused, the two wait in order.
		if h.old && !refused {
			l.Outdated = l.Outdated || l.last().partial()
			k.reshape(l, l.last().as(record.Update), false)
		}
		return
	}
	first := p.At(p.First)
	if !h.continues || (!moves && !rowOf(first, p.span(p.First).end-1).partial()) {
		k.vacate(l, h)
		return
	}
	stage, sure := k.entryOf(l)
	var at span
	if sure && stage >= p.First {
		at = p.span(stage)
	}
	if at.start == at.end || unitAt(p.At(stage), at.start) != at || len(p.rejected) > 1 {
		if !refused {
			l.Outdated = true
			k.touch(l)
		}
		return
	}
	merged, took := rowOf(p.At(stage), at.end-1).over(l.last())
	// An Outdated letter is the only word that the sink's row lacks a value.
	if merged.op().Removes() || (!took && !moves && !l.Outdated) {
		k.vacate(l, h)
		return
	}
	if refused && at.end-at.start > 1 {
		// A move keeps its place in the order, after any letter about its new key.
		return
	}
	cause := l.Cause
	if refused {
		cause, p.merged = p.rejected[0].Cause, true
	}
	next := k.compose(p, engine.Rejection{Stage: stage, Row: at.start, Cause: cause}, l)
	oldKeys := slices.DeleteFunc(slices.Clone(l.Keys), func(by key) bool { return !by.Old })
	if moves && !h.old {
		next.Rows, next.Keys = []row{l.Rows[0], merged.as(record.MoveTo)}, append(withoutOld(next.Keys), oldKeys...)
	} else {
		next.Rows, next.Keys = []row{merged.as(record.Update)}, withoutOld(next.Keys)
	}
	next.Outdated = l.Outdated
	k.conceal(next, cause, l)
	k.replace(l, next)
}

func withoutOld(keys []key) []key {
	return slices.DeleteFunc(keys, func(by key) bool { return by.Old })
}

// vacate is for a letter whose row is gone or replaced. Of a move, the removal of the old key is left.
func (k *Keeper) vacate(l *Letter, h *hit) {
	if len(l.Rows) > 1 && !h.old {
		k.reshape(l, l.Rows[0].as(record.Delete), true)
	} else {
		k.remove(l)
	}
}

// reshape leaves one half of a move.
func (k *Keeper) reshape(l *Letter, half row, old bool) {
	next := *l
	next.Rows, next.Keys = []row{half}, nil
	for _, by := range l.Keys {
		if by.Old == old {
			by.Old = false
			next.Keys = append(next.Keys, by)
		}
	}
	k.replace(l, &next)
}
