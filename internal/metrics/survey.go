package metrics

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Survey is what the store says, and so the same on each server of a cluster.
type Survey struct {
	Pipelines        []Standing
	PendingApprovals int
}

// Standing is a deployed pipeline's. What is nil is not known.
type Standing struct {
	Name, State string
	Lag         *time.Duration
	RetainedWAL *int64
	DeadLetters int64
}

type surveyor struct {
	survey                                     func() (Survey, error)
	up, state, lag, retained, waiting, pending *prometheus.Desc
}

func newSurveyor(survey func() (Survey, error)) surveyor {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
	}
	return surveyor{
		survey:   survey,
		up:       gauge("store_up", "1 if the store answered this scrape."),
		state:    gauge("pipeline_state", "1 for the state that a deployed pipeline is in.", byPipeline, "state"),
		lag:      gauge("lag_seconds", "How long ago the copy was last known to be complete.", byPipeline),
		retained: gauge("retained_wal_bytes", "How much log its sources keep for it, also while it is stopped.", byPipeline),
		waiting:  gauge("dead_letters_waiting", "Dead letters that have not been replayed or discarded.", byPipeline),
		pending:  gauge("approvals_pending", "Change requests that wait for a decision."),
	}
}

func (s surveyor) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{s.up, s.state, s.lag, s.retained, s.waiting, s.pending} {
		to <- gauge
	}
}

func (s surveyor) Collect(to chan<- prometheus.Metric) {
	set := func(gauge *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...)
	}
	survey, err := s.survey()
	if err != nil {
		slog.Error("cannot read the store for the metrics", "error", err)
		set(s.up, 0)
		return
	}
	set(s.up, 1)
	set(s.pending, float64(survey.PendingApprovals))
	for _, p := range survey.Pipelines {
		set(s.state, 1, p.Name, p.State)
		if set(s.waiting, float64(p.DeadLetters), p.Name); p.Lag != nil {
			set(s.lag, p.Lag.Seconds(), p.Name)
		}
		if p.RetainedWAL != nil {
			set(s.retained, float64(*p.RetainedWAL), p.Name)
		}
	}
}
