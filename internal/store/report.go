package store

import (
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/governance"
)

// Report is what a run has done. Its JSON is part of the store's format.
type Report struct {
	Streams  []Stream     `json:"streams"`
	Share    float64      `json:"share,omitempty"`
	Findings fault.List   `json:"findings,omitempty"`
	Error    *fault.Error `json:"error,omitempty"`
	Log      []LogLine    `json:"log,omitempty"`
	// Queued says that it went through a server's queue, so it outlasts its process. Node is the last that had it.
	Queued bool   `json:"queued,omitempty"`
	Node   string `json:"node,omitempty"`
	// Revision is 0 unless it ran a deployed one.
	Revision int `json:"revision,omitempty"`
	// By names the principal who asked for it, if one did.
	By string `json:"by,omitempty"`
	// Spent is what it has used of each of the policy's budgets, for a server that takes it over.
	Spent []governance.Spending `json:"spent,omitempty"`
	engine.Health
}

// LogLine is something that happened in a run.
type LogLine struct {
	At      time.Time  `json:"at"`
	Message string     `json:"message"`
	Code    fault.Code `json:"code,omitempty"`
}

// Note adds a line to the log, which keeps the most recent.
func (r *Report) Note(code fault.Code, message string) {
	const mostLines, longest = 30, 300
	r.Log = append(slices.Clip(r.Log[max(len(r.Log)+1-mostLines, 0):]), LogLine{time.Now().UTC().Truncate(time.Millisecond), fault.Cut(message, longest), code})
}

// Stream is one stream's part in a run.
type Stream struct {
	Name string `json:"name"`
	// Source and Sink are IDs, in a pipeline that lists them. A stream has an entry for each of its sinks.
	Source string   `json:"source,omitempty"`
	Sink   string   `json:"sink,omitempty"`
	State  RunState `json:"state"`
	engine.Counts
	Write     connector.WriteMode `json:"write"`
	Guarantee engine.Guarantee    `json:"guarantee"`
	Error     *fault.Error        `json:"error,omitempty"`
	// Rate is the rows read a second of late. Only a run that is under way has one.
	Rate float64 `json:"rate,omitempty"`
	// CurrentAt is as in a Health, for a stream that is under way and commits apart from others.
	CurrentAt time.Time `json:"current_at,omitzero"`
}

// FailedStream returns the error of the first that has failed, or nil.
func (r *Report) FailedStream() *fault.Error {
	for _, stream := range r.Streams {
		if stream.Error != nil && stream.State != Skipped {
			return stream.Error
		}
	}
	return nil
}

// Totals sums the streams' counts. A row that goes to several sinks is read once.
func (r *Report) Totals() (totals engine.Counts) {
	read := map[string]int64{}
	for _, stream := range r.Streams {
		stream.Read = max(stream.Read-read[stream.Name], 0)
		read[stream.Name] += stream.Read
		totals.Add(stream.Counts)
	}
	return totals
}
