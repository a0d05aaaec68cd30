package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/penstock-io/penstock/fault"
)

// Counts says what became of the rows. Written and DeadLettered count only rows that were committed.
type Counts struct {
	Read         int64 `json:"read"`
	Written      int64 `json:"written"`
	Filtered     int64 `json:"filtered"`
	DeadLettered int64 `json:"dead_lettered"`
}

// Add adds other's counts.
func (c *Counts) Add(other Counts) {
	c.Read += other.Read
	c.Written += other.Written
	c.Filtered += other.Filtered
	c.DeadLettered += other.DeadLettered
}

// StreamCounts is one stream's Counts.
type StreamCounts struct {
	Name string
	Counts

	// Error is why the stream failed. Done says that all its rows are committed.
	Error *fault.Error
	Done  bool
	// Lane is set by a Panel, as is Waiting, which says that the lane has not started.
	Lane    *Lane
	Waiting bool
	// CurrentAt is its lane's, if there are several.
	CurrentAt time.Time

	// committed and staged count the rows that have reached the sink, or been left out on the way.
	committed, staged Counts
}

// Reading is a Meter at one moment.
type Reading struct {
	Streams  []StreamCounts
	Warnings fault.List
	// Share is how much of the source has been read, or 0 if it cannot tell.
	Share float64
	Health
	phase phase
}

// Tally hears of a run's work as it is done, from any goroutine. Nothing that it has heard is taken back.
type Tally interface {
	Read(rows, bytes int)
	Committed(rows Counts, took time.Duration)
	Retried()
}

// Meter lets others watch a run. Its zero value is ready.
type Meter struct {
	mu    sync.Mutex
	now   Reading
	pulse pulse
	index map[string]int
	// tally is nil unless it was set before the run.
	tally Tally
	// tallied has the feeds whose reading the tally hears of: a source with several sinks is read once.
	tallied map[*Feed]bool
}

func (m *Meter) tellRead(feed *Feed, rows, bytes int) {
	if m.tallied[feed] {
		m.tally.Read(rows, bytes)
	}
}

func (m *Meter) tell(what func(Tally)) {
	if m.tally != nil {
		what(m.tally)
	}
}

// Reading returns a copy of the figures so far.
func (m *Meter) Reading() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Reading{Streams: slices.Clone(m.now.Streams), Warnings: slices.Clone(m.now.Warnings), Share: m.now.Share, Health: m.pulse.read(), phase: m.now.phase}
}

func (m *Meter) update(stream string, change func(*StreamCounts)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, known := m.index[stream]
	if !known {
		if i = len(m.now.Streams); i == 0 {
			m.index = map[string]int{}
		}
		m.index[stream], m.now.Streams = i, append(m.now.Streams, StreamCounts{Name: stream})
	}
	change(&m.now.Streams[i])
}

func (m *Meter) read(stream string, rows int) {
	m.update(stream, func(s *StreamCounts) { s.Read += int64(rows) })
}

func (m *Meter) stage(stream string, counts Counts) {
	m.update(stream, func(s *StreamCounts) {
		s.staged.Add(counts)
		s.Filtered += counts.Filtered
	})
}

// Credit counts rows whose fate was settled outside the run's own commits.
func (m *Meter) Credit(stream string, counts Counts) {
	m.update(stream, func(s *StreamCounts) {
		s.Add(counts)
		s.committed.Add(counts)
	})
}

func (m *Meter) fail(cause *fault.Error) {
	m.update(cause.Stream, func(s *StreamCounts) { s.Error, s.staged = cause, Counts{} })
}

// eachLive changes the streams that have not failed.
func (m *Meter) eachLive(change func(*StreamCounts)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.now.Streams {
		if m.now.Streams[i].Error == nil {
			change(&m.now.Streams[i])
		}
	}
}

// commit returns the counts that were staged.
func (m *Meter) commit() (added Counts) {
	m.eachLive(func(s *StreamCounts) {
		added.Add(s.staged)
		s.committed.Add(s.staged)
		s.Written, s.DeadLettered, s.staged = s.committed.Written, s.committed.DeadLettered, Counts{}
	})
	return added
}

// rollBack forgets the rows that will be read again.
func (m *Meter) rollBack() {
	m.eachLive(func(s *StreamCounts) { s.Counts, s.staged = s.committed, Counts{} })
}

func (m *Meter) markDone() { m.eachLive(func(s *StreamCounts) { s.Done = true }) }

func (m *Meter) progress(share float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Share = min(max(share, m.now.Share), 1)
}

// Warn adds a warning to the run.
func (m *Meter) Warn(warning *fault.Error) {
	const mostWarnings = 100
	m.mu.Lock()
	defer m.mu.Unlock()
	warning.Severity = fault.SeverityWarning
	repeated := slices.ContainsFunc(m.now.Warnings, func(w *fault.Error) bool { return w.Message == warning.Message })
	if !repeated && len(m.now.Warnings) < mostWarnings {
		m.now.Warnings = append(m.now.Warnings, warning)
	}
}
