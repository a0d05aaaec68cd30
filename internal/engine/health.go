package engine

import (
	"cmp"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Health says whether a run that is under way works. Its JSON is stored.
type Health struct {
	// Started says that both ends have worked since the last failure.
	Started bool `json:"started,omitempty"`
	// Trouble is the passing failure that it has not yet got over, and RetryAt when it tries again.
	Trouble *fault.Error `json:"trouble,omitempty"`
	RetryAt time.Time    `json:"retry_at,omitzero"`
	// CurrentAt is the latest time at which all that the source had was committed.
	CurrentAt time.Time `json:"current_at,omitzero"`
	// WaitingSince is when the sink was given what it has not answered yet.
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	// SourceDueAt is when a source that is followed, and has caught up before, should next be heard from.
	SourceDueAt time.Time `json:"source_due_at,omitzero"`
	// Resynced says that it has committed, with no stream failed or left to start again.
	Resynced bool `json:"resynced,omitempty"`
}

// provenAfter is how long rows must flow without a commit to show that a run works, since a sink may refuse them late.
const provenAfter = 2 * time.Second

// pulse is what a Meter knows of a run's health.
type pulse struct {
	Health
	// flowingSince is when this attempt's sink first took something.
	flowingSince time.Time
}

func (p *pulse) read() Health {
	health := p.Health
	// After a failure only a commit, or having nothing to commit, shows that it is over.
	if !p.flowingSince.IsZero() && time.Since(p.flowingSince) > provenAfter && health.Trouble == nil {
		health.Started = true
	}
	return health
}

func (m *Meter) feel(change func(*pulse)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.pulse)
}

func (m *Meter) stumble(cause *fault.Error, retryAt time.Time) {
	m.feel(func(p *pulse) {
		*p = pulse{Health: Health{Trouble: cause, RetryAt: retryAt.UTC(), CurrentAt: p.CurrentAt, Resynced: p.Resynced}}
	})
}

// await notes for how long a call of the sink takes, and whether it works.
func (m *Meter) await(call func() error) error {
	m.feel(func(p *pulse) { p.WaitingSince = time.Now().UTC() })
	err := call()
	m.feel(func(p *pulse) {
		if p.WaitingSince = (time.Time{}); err == nil && p.flowingSince.IsZero() {
			p.flowingSince, p.RetryAt = time.Now(), time.Time{}
		}
	})
	return err
}

// rest notes that nothing is left uncommitted. The time is when the source last had no more, or zero.
func (m *Meter) rest(caughtUpAt time.Time, resynced bool) {
	m.feel(func(p *pulse) {
		p.Health = Health{Started: true, CurrentAt: cmp.Or(caughtUpAt.UTC(), p.CurrentAt), Resynced: resynced}
	})
}

// expectSource is called whenever the attempt goes back to waiting for its source. Before that has caught up, a long silence may be a slow query.
func (a *attempt) expectSource() {
	if !a.Follow || a.caughtUpAt.IsZero() {
		return
	}
	due := time.Now().UTC()
	var pause time.Duration
	for _, feed := range a.Feeds {
		if source, polls := feed.Source.(connector.Poller); polls {
			pause = max(pause, source.PollEvery())
		}
	}
	a.meter.feel(func(p *pulse) { p.SourceDueAt = due.Add(pause) })
}
