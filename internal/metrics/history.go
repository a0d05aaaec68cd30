package metrics

import (
	"sync"
	"time"
)

const (
	spanSeconds = 5
	keptSpans   = 120
)

// Point is a span of a few seconds, which ends At.
type Point struct {
	At   time.Time `json:"at"`
	Rate float64   `json:"rate"`
	// Lag is the most that was seen, and nil if none was known.
	Lag *float64 `json:"lag_seconds,omitempty"`
}

type span struct {
	// number counts the spans since 1970.
	number, rows int64
	lag          time.Duration
	lagged       bool
}

// history is a ring of the latest spans.
type history struct {
	mu    sync.Mutex
	first int64
	spans [keptSpans]span
}

func (h *history) note(now time.Time, change func(*span)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	number := now.Unix() / spanSeconds
	if h.first == 0 {
		h.first = number
	}
	s := &h.spans[number%keptSpans]
	if s.number != number {
		*s = span{number: number}
	}
	change(s)
}

// upTo returns the spans that have ended, oldest first.
func (h *history) upTo(now time.Time) []Point {
	h.mu.Lock()
	defer h.mu.Unlock()
	points, present := []Point{}, now.Unix()/spanSeconds
	for number := max(h.first, present-keptSpans+1); h.first != 0 && number < present; number++ {
		point := Point{At: time.Unix((number+1)*spanSeconds, 0).UTC()}
		if s := h.spans[number%keptSpans]; s.number == number {
			if point.Rate = float64(s.rows) / spanSeconds; s.lagged {
				point.Lag = new(s.lag.Round(time.Millisecond).Seconds())
			}
		}
		points = append(points, point)
	}
	return points
}
