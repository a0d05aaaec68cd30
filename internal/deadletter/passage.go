package deadletter

import (
	"slices"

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
	// merged says that an earlier letter has taken the refused row in.
	merged bool
}

type span struct{ start, end int }

func (p *passage) sink() int { return p.First + len(p.Stages) - 1 }

func (p *passage) span(stage int) span { return p.spans[stage-p.First] }

// delivers reports whether the sink took any of its rows.
func (p *passage) delivers() bool {
	out := p.span(p.sink())
	for _, r := range p.rejected {
		if r.Stage == p.sink() {
			out.end--
		}
	}
	return out.end > out.start
}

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
		p.rejected, p.merged = rejected[row], false
		if err := visit(p); err != nil {
			return err
		}
	}
	return nil
}
