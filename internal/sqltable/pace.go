package sqltable

import "time"

const (
	// Changes are gathered for so long, so that small transactions share a batch: briefly once they are fresh.
	lingerFresh, lingerBehind = 20 * time.Millisecond, 100 * time.Millisecond
	// A stream without changes advances after a pause. Storing that writes to the log if the sink is in the same
	// server, so the pause grows for as long as the log is not busy.
	shortestPause, longestPause = time.Second, 10 * time.Minute
	idleEvery                   = 500 * time.Millisecond
)

// Pace says when a read of a log makes its checkpoints.
type Pace struct {
	// gatheredAt is when the first row after the last checkpoint came, or zero.
	gatheredAt, checkpointedAt, advancedAt time.Time
	pause                                  time.Duration
}

// Wait is how long to wait for the log before asking what is due.
func (p *Pace) Wait() time.Duration {
	if p.gatheredAt.IsZero() {
		return 100 * time.Millisecond
	}
	return lingerFresh / 4
}

// Advances reports whether every stream is to be moved up now, and if so sets the next pause.
// Busy says that the log has had more than the read's own positions since the last time.
func (p *Pace) Advances(now time.Time, busy bool) bool {
	pause, next := p.pause, min(4*p.pause, longestPause)
	if busy {
		pause, next = shortestPause, shortestPause
	}
	if now.Sub(p.advancedAt) < pause {
		return false
	}
	p.pause = next
	return true
}

// Lingered reports whether rows have waited long enough for their checkpoint.
func (p *Pace) Lingered(now time.Time, caughtUp bool) bool {
	linger := lingerBehind
	if caughtUp {
		linger = lingerFresh
	}
	return !p.gatheredAt.IsZero() && now.Sub(p.gatheredAt) >= linger
}

// Idle reports whether it is time to say again that there are no rows.
func (p *Pace) Idle(now time.Time) bool {
	return p.gatheredAt.IsZero() && now.Sub(p.checkpointedAt) >= idleEvery
}

// Checkpointed notes a checkpoint, which has moved every stream or only those with rows.
func (p *Pace) Checkpointed(every bool) {
	if p.gatheredAt, p.checkpointedAt = (time.Time{}), time.Now(); every {
		p.advancedAt = p.checkpointedAt
	}
}
