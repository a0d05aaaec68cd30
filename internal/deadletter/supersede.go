package deadletter

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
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
	// sinkRows holds those of the passage's rows at the sink that have the letter's key.
	sinkRows []int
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
						if can, _ := k.kin(l, batch.Origin.Parent, probe.atSink); can {
							hitOf(l).alike = true
						}
					}
				}
			}
			for _, l := range probe.letters[string(k.scratch)] {
				can, sure := k.kin(l, batch.Origin.Parent, probe.atSink)
				if !sure {
					if can {
						hitOf(l).alike = true
					}
					continue
				}
				h := hitOf(l)
				if slices.ContainsFunc(l.Keys, func(by key) bool { return !by.Old && by.AtSink == probe.atSink && bytes.Equal(by.Value, k.scratch) }) {
					op := opAt(batch, row)
					h.current, h.continues = true, h.continues || op == record.Update || op == record.MoveFrom
					if probe.atSink {
						h.sinkRows = append(h.sinkRows, row)
					}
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

// outdate is for a letter that cannot take in a later change to its row.
func (k *Keeper) outdate(l *Letter) {
	l.Outdated = true
	k.touch(l)
}

func (k *Keeper) supersedeAll(hits []*hit, p *passage) {
	for i, h := range hits {
		// A later letter may move this one's row away, and count on its values. Then the passage is about another row.
		needed := h.current && slices.ContainsFunc(hits[i+1:], func(later *hit) bool { return later.old && !later.current && later.letter.last().partial() })
		if !needed {
			k.supersede(h, p)
		} else if len(p.rejected) == 0 {
			k.outdate(h.letter)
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
	if len(l.Rows) == 0 {
		// It was never read, so only a change that says all of its row is sure to have what it holds.
		if at := p.span(p.First).end - 1; opAt(first, at).Removes() || (k.feed(l.Stream).Read() == connector.CDC && !rowOf(first, at).partial() && !first.Schema.Open) {
			k.remove(l)
		} else {
			k.outdate(l)
		}
		return
	}
	if k.upserts() && !moves && !l.last().op().Removes() && !opAt(first, p.span(p.First).start).Partial() {
		k.upsertOver(h, p)
		return
	}
	if !h.continues || (!moves && !rowOf(first, p.span(p.First).end-1).partial()) {
		k.vacate(l, h)
		return
	}
	stage, at := k.meeting(l, p)
	if at.start == at.end || unitAt(p.At(stage), at.start) != at || len(p.rejected) > 1 {
		if !refused {
			k.outdate(l)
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
	next, cause := k.sequel(l, p, stage, at.start)
	oldKeys := slices.DeleteFunc(slices.Clone(l.Keys), func(by key) bool { return !by.Old })
	if moves && !h.old {
		next.Rows, next.Keys = []row{l.Rows[0], merged.as(record.MoveTo)}, append(withoutOld(next.Keys), oldKeys...)
	} else {
		next.Rows, next.Keys = []row{merged.as(record.Update)}, withoutOld(next.Keys)
	}
	k.conceal(next, cause, l)
	k.replace(l, next)
}

// upsertOver is supersede for a row that is no update or delete. The sink keeps what such a row leaves out, too.
func (k *Keeper) upsertOver(h *hit, p *passage) {
	l, refused := h.letter, len(p.rejected) > 0
	stage, at := k.meeting(l, p)
	if at.end > at.start && stage == p.sink() && len(h.sinkRows) == 1 {
		at = span{h.sinkRows[0], h.sinkRows[0] + 1}
	}
	lacking := rowOf(p.At(p.First), p.span(p.First).start).lacks(l.Given)
	if at.end-at.start == 1 {
		later := rowOf(p.At(stage), at.start)
		merged, took := later.upserted(l.last())
		// Members that are yet to become columns are not merged, and must not be lost either.
		nested := slices.ContainsFunc(k.stages(p.Out.Stream)[stage:], isFlatten) && later.lacksMembers(l.last())
		lacking = took || nested
		// The letter can stand for the later row only if nothing else of that was refused.
		if alone := p.span(stage) == at && len(p.rejected) == 1 && !p.delivers(); took && !nested && (alone || !refused && p.delivers()) {
			next, cause := k.sequel(l, p, stage, at.start)
			next.Rows = []row{merged}
			k.conceal(next, cause, l)
			k.replace(l, next)
			return
		}
	}
	switch {
	case !lacking:
		k.remove(l)
	case p.delivers():
		k.outdate(l)
	}
}

func isFlatten(stage spec.Stage) bool { return stage.Type == "flatten" }

// meeting returns the letter's stage and the passage's rows there. It returns none if the two must not be merged.
func (k *Keeper) meeting(l *Letter, p *passage) (stage int, at span) {
	stage, sure := k.entryOf(l)
	if !sure || stage < p.First || k.feed(l.Stream) != k.feed(p.Out.Stream) || k.skipsMask(l, stage) || l.View.Connection != k.view(l.Stream).Connection || l.View.Masks != k.view(l.Stream).Masks {
		return stage, span{}
	}
	return stage, p.span(stage)
}

// sequel starts the letter that merges l with a row of the passage. If that was refused, it gets no letter of its own.
func (k *Keeper) sequel(l *Letter, p *passage, stage, row int) (next *Letter, cause *fault.Error) {
	if cause = l.Cause; len(p.rejected) > 0 {
		cause, p.merged = p.rejected[0].Cause, true
	}
	next = k.compose(p, engine.Rejection{Stage: stage, Row: row, Cause: cause}, l)
	next.Outdated = l.Outdated
	return next, cause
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
