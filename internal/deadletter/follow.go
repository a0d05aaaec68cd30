package deadletter

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/record"
)

// passage is one row of a batch, or one move, on its way through the stages.
type passage struct {
	*engine.Trail
	target string
	// origins holds, for each stage and each of its rows, the row of the first stage that it came from.
	origins [][]int
	// spans holds its rows at each stage.
	spans    []span
	rejected []engine.Rejection
}

type span struct{ start, end int }

func (p *passage) sink() int { return p.First + len(p.Stages) - 1 }

func (p *passage) span(stage int) span { return p.spans[stage-p.First] }

func opAt(batch *record.Batch, row int) record.Op {
	if batch.Changes == nil {
		return record.Snapshot
	}
	return batch.Changes[row].Op
}

// unitAt is the row, with the other half of its move.
func unitAt(batch *record.Batch, row int) span {
	switch opAt(batch, row) {
	case record.MoveFrom:
		return span{row, row + 2}
	case record.MoveTo:
		return span{row - 1, row + 1}
	}
	return span{row, row + 1}
}

// eachPassage visits the trail's rows in order. visit must not keep the passage.
func eachPassage(trail *engine.Trail, target string, visit func(*passage) error) error {
	p := &passage{Trail: trail, target: target, origins: make([][]int, len(trail.Stages)), spans: make([]span, len(trail.Stages))}
	for i, stage := range trail.Stages {
		p.origins[i] = make([]int, stage.Batch.Rows)
		for row := range p.origins[i] {
			from := row
			if stage.From != nil {
				from = stage.From[row]
			}
			if p.origins[i][row] = from; i > 0 {
				p.origins[i][row] = p.origins[i-1][from]
			}
		}
	}
	first, rejected := trail.Stages[0].Batch, map[int][]engine.Rejection{}
	for _, r := range trail.Rejected {
		r.Row = unitAt(trail.At(r.Stage), r.Row).start
		at := unitAt(first, p.origins[r.Stage-trail.First][r.Row]).start
		if !slices.ContainsFunc(rejected[at], func(other engine.Rejection) bool { return other.Stage == r.Stage && other.Row == r.Row }) {
			rejected[at] = append(rejected[at], r)
		}
	}
	for row := 0; row < first.Rows; row = p.spans[0].end {
		end := unitAt(first, row).end
		for i := range p.spans {
			s := &p.spans[i]
			for s.start = s.end; s.end < len(p.origins[i]) && p.origins[i][s.end] < end; {
				s.end++
			}
		}
		p.rejected = rejected[row]
		if err := visit(p); err != nil {
			return err
		}
	}
	return nil
}

// Written keeps the batch's rejected rows, and brings the letters of its keys up to date.
func (k *Keeper) Written(_ context.Context, trail *engine.Trail) error {
	if k.replaying != nil {
		return k.replayed(trail)
	}
	source := trail.At(0)
	target := k.targetOf(source.Stream, source.Origin.Object)
	k.startOver(source.Stream, target)
	truncates := slices.ContainsFunc(source.Changes, func(c record.Change) bool { return c.Op == record.Truncate })
	watched := slices.ContainsFunc(k.probes, func(p *probe) bool { return p.watches(source.Stream, target) })
	if len(trail.Rejected) == 0 && !watched && (!truncates || len(k.letters) == 0) {
		return nil
	}
	return eachPassage(trail, target, func(p *passage) error {
		if opAt(source, p.span(0).start) == record.Truncate {
			return k.truncate(p)
		}
		for _, hit := range k.hits(p) {
			k.supersede(hit, p)
		}
		for _, r := range p.rejected {
			if l := k.compose(p, r, nil); !k.overtaken(p, r) {
				if err := k.add(l); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// truncate cannot wait as a letter: replayed, it would remove the rows that came after it.
func (k *Keeper) truncate(p *passage) error {
	if len(p.rejected) > 0 {
		return p.rejected[0].Cause
	}
	if k.keyed() {
		k.removeAll(func(l *Letter) bool { return l.Stream == p.Out.Stream })
	}
	return nil
}

// overtaken reports whether a row that the sink refused is followed by one of the same key from the same source row.
func (k *Keeper) overtaken(p *passage, r engine.Rejection) bool {
	places := placesOf(p.Out.Schema, k.sinkKey(p.Out.Schema))
	if r.Stage != p.sink() || !k.keyed() || p.Out.Changes != nil {
		return false
	}
	value := keyValue(nil, p.Out, places, r.Row)
	for row := r.Row + 1; row < p.span(r.Stage).end && len(value) > 0; row++ {
		if bytes.Equal(value, keyValue(nil, p.Out, places, row)) {
			return true
		}
	}
	return false
}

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
}

// hits is in the letters' order.
func (k *Keeper) hits(p *passage) (hits []*hit) {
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
			for _, l := range probe.letters[string(k.scratch)] {
				i := slices.IndexFunc(hits, func(h *hit) bool { return h.letter == l })
				if i < 0 {
					i, hits = len(hits), append(hits, &hit{letter: l})
				}
				if slices.ContainsFunc(l.Keys, func(by key) bool { return !by.Old && by.AtSink == probe.atSink && bytes.Equal(by.Value, k.scratch) }) {
					op := opAt(batch, row)
					hits[i].current, hits[i].continues = true, hits[i].continues || op == record.Update || op == record.MoveFrom
				} else {
					hits[i].old = true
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

// supersede drops a letter for a later change, unless it holds something that the change lacks: a value that an
// update leaves out, or the removal of a key that was moved from. Then it becomes the sum of both.
func (k *Keeper) supersede(h *hit, p *passage) {
	l, refused := h.letter, len(p.rejected) > 0
	moves := len(l.Rows) > 1
	if !h.current {
		// Another row has the old key now. If it was refused, the two wait in order.
		if !refused {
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
	if merged.op().Removes() || (!took && !moves) {
		k.vacate(l, h)
		return
	}
	if moves && refused && at.end-at.start > 1 {
		return
	}
	cause := l.Cause
	if refused {
		cause, p.rejected = p.rejected[0].Cause, nil
	}
	next := k.compose(p, engine.Rejection{Stage: stage, Row: at.start, Cause: cause}, l)
	oldKeys := slices.DeleteFunc(slices.Clone(l.Keys), func(by key) bool { return !by.Old })
	switch {
	case refused && !moves:
		next.Rows[len(next.Rows)-1] = merged
	case moves && !h.old:
		next.Rows, next.Keys = []row{l.Rows[0], merged.as(record.MoveTo)}, append(withoutOld(next.Keys), oldKeys...)
	default:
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

// compose makes the letter for a rejected row. earlier is the letter that it continues, if any.
func (k *Keeper) compose(p *passage, r engine.Rejection, earlier *Letter) *Letter {
	batch := p.At(r.Stage)
	unit := unitAt(batch, r.Row)
	l := k.blank(batch.Stream, p.target, r.Stage)
	l.Origin = origin{batch.Origin.Object, batch.Origin.File, batch.Origin.Lines, batch.Origin.Position(r.Row)}
	for row := unit.start; row < unit.end; row++ {
		l.Rows = append(l.Rows, rowOf(batch, row))
	}
	if k.keyed() {
		k.identify(l, p, unit)
	}
	if p.First > 0 {
		// A replayed row does not pass the source again.
		for _, by := range earlier.Keys {
			if !by.AtSink {
				l.Keys = append(l.Keys, by)
			}
		}
	}
	k.conceal(l, r.Cause, earlier)
	return l
}

func (k *Keeper) blank(stream, target string, stage int) *Letter {
	return &Letter{Version: version, At: time.Now().UTC().Truncate(time.Microsecond), Stream: stream, Target: target, View: k.pipeline.View, Stages: k.pipeline.Stages, Stage: stage}
}

// identify gives the letter the source's key, and the sink's or, before the sink, the source's columns that make it.
func (k *Keeper) identify(l *Letter, p *passage, unit span) {
	source := p.At(p.First)
	note := func(by key, stage int) (known bool) {
		for row := unit.start; row < unit.end; row++ {
			batch, at := p.Out, row
			if !by.AtSink {
				batch, at = source, p.origins[stage-p.First][row]
			}
			by.Value, by.Old = keyValue(nil, batch, placesOf(batch.Schema, by.Columns), at), opAt(p.At(stage), row) == record.MoveFrom
			if known = len(by.Value) > 0; known {
				l.Keys = append(l.Keys, by)
			}
		}
		return known
	}
	bySource := p.First == 0 && note(key{Columns: source.Schema.Key}, l.Stage)
	if l.Stage == p.sink() {
		l.Unsure = !note(key{AtSink: true, Columns: k.sinkKey(p.Out.Schema), Shared: true}, l.Stage)
	} else if p.First == 0 {
		columns, exact := k.keyFeeders(source)
		l.Unsure = !note(key{Columns: columns, Shared: true}, l.Stage) || !exact
	}
	l.Unsure = l.Unsure && !bySource
}

// keyed reports whether a row replaces earlier ones of its key. In a log every version counts.
func (k *Keeper) keyed() bool {
	write := k.pipeline.Plan.Write()
	return write == connector.Upsert || write == connector.Delete
}

// Unreadable keeps a row that the source could not read.
func (k *Keeper) Unreadable(_ context.Context, row connector.Unreadable) error {
	target := k.targetOf(row.Stream, nil)
	k.startOver(row.Stream, target)
	l := k.blank(row.Stream, target, atSource)
	l.Text, l.Context, l.Unsure = bytes.Clone(row.Text), bytes.Clone(row.Context), true
	if row.Cause.File != "" {
		l.Origin = origin{File: row.Cause.File, Lines: true, Position: row.Cause.Line}
	}
	k.conceal(l, row.Cause, nil)
	return k.add(l)
}

func (k *Keeper) full(last *Letter) error {
	err := fault.New(fault.DLQFull, "more than %d dead letters would be waiting; the latest: %s [%s]", k.pipeline.DLQ.Max, last.Cause.Message, last.Cause.Code).At("dlq", "max")
	err.Stream = last.Stream
	return err
}
