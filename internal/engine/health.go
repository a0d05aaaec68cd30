package engine

import (
	"time"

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
	// Resynced says that it has committed, with no stream failed or left to start again.
	Resynced bool `json:"resynced,omitempty"`
}

// settling is how long rows must flow without a commit to show that a run works, since a sink may refuse them late.
const settling = 2 * time.Second

// pulse is what a Meter knows of a run's health.
type pulse struct {
	Health
	// flowingSince is when this attempt's sink first took something. idle says that it has committed all that there is.
	flowingSince time.Time
	idle         bool
}

func (p *pulse) read() Health {
	health, now := p.Health, time.Now().UTC()
	// After a failure only a commit, or having nothing to commit, shows that it is over.
	if !p.flowingSince.IsZero() && now.Sub(p.flowingSince) > settling && health.Trouble == nil {
		health.Started = true
	}
	if p.idle {
		health.CurrentAt = now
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
		*p = pulse{Health: Health{Trouble: cause, RetryAt: retryAt.UTC(), CurrentAt: p.read().CurrentAt, Resynced: p.Resynced}}
	})
}

// flow notes that the sink has taken something that is not yet committed.
func (m *Meter) flow() {
	m.feel(func(p *pulse) {
		if p.CurrentAt, p.idle = p.read().CurrentAt, false; p.flowingSince.IsZero() {
			p.flowingSince, p.RetryAt = time.Now(), time.Time{}
		}
	})
}

// rest notes that nothing is left uncommitted.
func (m *Meter) rest(caughtUp, resynced bool) {
	m.feel(func(p *pulse) {
		p.Health, p.idle = Health{Started: true, CurrentAt: p.CurrentAt, Resynced: resynced}, caughtUp
	})
}
