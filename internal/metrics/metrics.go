// Package metrics counts what one server does, for Prometheus and for the console's charts.
package metrics

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/engine"
)

// Callers choose pipelines' names, so only the first so many get series of their own. The rest share those of Other.
const (
	MostDeployed = 1000
	MostOthers   = 100
	// Other is no pipeline's name.
	Other = "(other)"
)

const namespace, byPipeline = "penstock", "pipeline"

// Set is a server's metrics.
type Set struct {
	registry                                      *prometheus.Registry
	read, bytes, written, filtered, dead, retries *prometheus.CounterVec
	runs, calls                                   *prometheus.CounterVec
	commits                                       *prometheus.HistogramVec
	failedLogins                                  prometheus.Counter

	mu        sync.Mutex
	pipelines map[string]*Pipeline
	// named counts those with series, by whether they were deployed.
	named map[bool]int
}

// New calls survey for each scrape.
func New(survey func() (Survey, error)) *Set {
	s := &Set{registry: prometheus.NewRegistry(), pipelines: map[string]*Pipeline{}, named: map[bool]int{}}
	made := promauto.With(s.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return made.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	s.read = counter("rows_read_total", "Rows read, and read again after a retry.", byPipeline)
	s.bytes = counter("bytes_read_total", "The size of those rows in memory.", byPipeline)
	s.written = counter("rows_written_total", "Rows that a sink has committed.", byPipeline)
	s.filtered = counter("rows_filtered_total", "Rows that a transform has left out, as of the last commit.", byPipeline)
	s.dead = counter("dead_letters_total", "Rows that have become dead letters.", byPipeline)
	s.retries = counter("retries_total", "Times that a run has tried again after a passing failure.", byPipeline)
	s.runs = counter("runs_total", "Runs that have ended on this server, by their state.", byPipeline, "state")
	s.calls = counter("tool_calls_total", "Calls of an operation, by the way that they came and their outcome.", "tool", "door", "outcome")
	s.failedLogins = counter("failed_logins_total", "Requests without a valid token, or from an address that is locked out.").WithLabelValues()
	s.commits = made.NewHistogramVec(prometheus.HistogramOpts{Namespace: namespace, Name: "commit_duration_seconds", Help: "How long a sink took to commit.",
		Buckets: []float64{0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}}, []string{byPipeline})
	s.registry.MustRegister(newSurveyor(survey), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: namespace}))
	prometheus.WrapRegistererWithPrefix(namespace+"_", s.registry).MustRegister(collectors.NewGoCollector())
	return s
}

// Handler gives what it can if the store fails, since that is when it is needed.
func (s *Set) Handler() http.Handler {
	return promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4})
}

// Count takes a call's last entry, or that of a request which reached no operation.
func (s *Set) Count(entry access.Entry) {
	if entry.Principal != "" && entry.Action != access.Request {
		s.calls.WithLabelValues(entry.Action, string(entry.Door), string(entry.Outcome)).Inc()
	} else if entry.Code == fault.TrustToken || entry.Code == fault.TrustLockedOut {
		s.failedLogins.Inc()
	}
}

// Pipeline returns the series of one, and starts them at 0.
func (s *Set) Pipeline(name string, deployed bool) *Pipeline {
	s.mu.Lock()
	defer s.mu.Unlock()
	most := MostOthers
	if deployed {
		most = MostDeployed
	}
	if s.pipelines[name] == nil && s.named[deployed] >= most {
		name = Other
	}
	if s.pipelines[name] == nil {
		s.named[deployed]++
		s.pipelines[name] = &Pipeline{read: s.read.WithLabelValues(name), bytes: s.bytes.WithLabelValues(name), written: s.written.WithLabelValues(name),
			filtered: s.filtered.WithLabelValues(name), dead: s.dead.WithLabelValues(name), retries: s.retries.WithLabelValues(name),
			commits: s.commits.WithLabelValues(name), runs: s.runs.MustCurryWith(prometheus.Labels{byPipeline: name})}
	}
	return s.pipelines[name]
}

// Recent is empty for a pipeline that has not run here.
func (s *Set) Recent(name string) []Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.pipelines[name]; p != nil {
		return p.history.upTo(time.Now())
	}
	return []Point{}
}

// Pipeline is an engine.Tally.
type Pipeline struct {
	read, bytes, written, filtered, dead, retries prometheus.Counter
	commits                                       prometheus.Observer
	runs                                          *prometheus.CounterVec
	history                                       history
}

// Read counts a batch.
func (p *Pipeline) Read(rows, bytes int) {
	p.read.Add(float64(rows))
	p.bytes.Add(float64(bytes))
	p.history.note(time.Now(), func(s *span) { s.rows += int64(rows) })
}

// Committed takes 0 for a time that is not known.
func (p *Pipeline) Committed(rows engine.Counts, took time.Duration) {
	p.written.Add(float64(max(rows.Written, 0)))
	p.filtered.Add(float64(max(rows.Filtered, 0)))
	if p.dead.Add(float64(max(rows.DeadLettered, 0))); took > 0 {
		p.commits.Observe(took.Seconds())
	}
}

// Retried counts one.
func (p *Pipeline) Retried() { p.retries.Inc() }

// Ended counts a run.
func (p *Pipeline) Ended(state string) { p.runs.WithLabelValues(state).Inc() }

// Behind notes its lag as of now.
func (p *Pipeline) Behind(lag time.Duration) {
	p.history.note(time.Now(), func(s *span) { s.lag, s.lagged = max(s.lag, lag), true })
}
