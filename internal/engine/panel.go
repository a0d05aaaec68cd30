package engine

import (
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
)

// Panel holds the Meter of each of a run's lanes.
type Panel struct {
	lanes  []*Lane
	meters map[*Lane]*Meter
}

// NewPanel returns one for a run of the graph.
func NewPanel(g *Graph) *Panel {
	p := &Panel{lanes: g.Lanes, meters: map[*Lane]*Meter{}}
	for _, lane := range g.Lanes {
		p.meters[lane] = &Meter{}
	}
	return p
}

// Report has every lane tell the tally. It comes before the run.
func (p *Panel) Report(tally Tally) {
	counted := map[*Reader]bool{}
	for _, lane := range p.lanes {
		meter := p.meters[lane]
		meter.tally, meter.tallied = tally, map[*Feed]bool{}
		for _, feed := range lane.Feeds {
			if !feed.Idle && !counted[feed.Reader] {
				counted[feed.Reader], meter.tallied[feed] = true, true
			}
		}
	}
}

// Of returns a lane's meter.
func (p *Panel) Of(lane *Lane) *Meter { return p.meters[lane] }

// Reading joins the lanes' readings. A lane's health counts from its start.
func (p *Panel) Reading() (all Reading) {
	var begun, current []Reading
	measured := 0
	for _, lane := range p.lanes {
		reading := p.meters[lane].Reading()
		for _, stream := range reading.Streams {
			if stream.Lane, stream.Waiting = lane, reading.phase == waiting; len(p.lanes) > 1 {
				stream.CurrentAt = reading.CurrentAt
			}
			all.Streams = append(all.Streams, stream)
		}
		for _, warning := range reading.Warnings {
			if !slices.ContainsFunc(all.Warnings, func(w *fault.Error) bool { return w.Message == warning.Message }) {
				all.Warnings = append(all.Warnings, warning)
			}
		}
		if reading.phase == ended && len(p.lanes) > 1 {
			reading.Share, reading.Health = 1, Health{Started: true, CurrentAt: reading.CurrentAt, Resynced: reading.Resynced}
		}
		if !lane.Idle() {
			all.Share, measured = all.Share+reading.Share, measured+1
		}
		if reading.phase != waiting {
			begun = append(begun, reading)
		}
		if !lane.Idle() && (lane.Read().Resumes() || len(p.lanes) == 1) {
			current = append(current, reading)
		}
	}
	all.Share /= float64(max(measured, 1))
	all.Started, all.Resynced = len(begun) > 0, len(current) > 0 || len(begun) > 0
	for _, reading := range begun {
		if all.Started = all.Started && reading.Started; all.Trouble == nil {
			all.Trouble, all.RetryAt = reading.Trouble, reading.RetryAt
		}
		all.WaitingSince, all.SourceDueAt = earlier(all.WaitingSince, reading.WaitingSince), earlier(all.SourceDueAt, reading.SourceDueAt)
		all.Resynced = all.Resynced && (len(current) > 0 || reading.Resynced)
	}
	for i, reading := range current {
		if all.Resynced = all.Resynced && reading.Resynced; i == 0 || reading.CurrentAt.Before(all.CurrentAt) {
			all.CurrentAt = reading.CurrentAt
		}
	}
	return all
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// phase is how far a lane has got.
type phase uint8

const (
	waiting phase = iota
	underWay
	ended
)

// expect lists the lane's named streams before they have rows.
func (m *Meter) expect(lane *Lane) {
	for _, feed := range lane.Feeds {
		if feed.Name != "" && !feed.Idle {
			m.read(feed.Name, 0)
		}
	}
}

func (m *Meter) enter(next phase) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.phase = next
}

// Finish is for a lane that an earlier part of the run has completed.
func (m *Meter) Finish() {
	m.markDone()
	m.enter(ended)
	m.rest(time.Time{}, true)
}
