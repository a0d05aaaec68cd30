package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/schedule"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

type inspectArguments struct {
	Pipeline string `json:"pipeline" doc:"Without it, all are listed."`
	cursorArgument
}

// inspection is one pipeline, or a list of them.
type inspection struct {
	*PipelineView
	*PipelineDetail
	Pipelines []*PipelineView `json:"pipelines,omitzero"`
	Cursor    string          `json:"cursor,omitempty"`
	reported
}

// PipelineView is exported so that JSON can fill it in where it is embedded, as is PipelineDetail.
type PipelineView struct {
	Pipeline  string           `json:"pipeline"`
	State     supervisor.State `json:"state"`
	Healthy   bool             `json:"healthy"`
	Revision  int              `json:"revision"`
	LastError *fault.Error     `json:"last_error"`
	NextRetry time.Time        `json:"next_retry,omitzero"`
	NextRun   time.Time        `json:"next_run,omitzero"`
	Lag       *float64         `json:"lag_seconds,omitempty"`
	// Stale says why the copy of some stream may be wrong until a resync.
	Stale *fault.Error `json:"needs_resync,omitempty"`
}

// PipelineDetail is what only a look at one pipeline gives.
type PipelineDetail struct {
	Schedule *schedule.Cron `json:"schedule,omitempty"`
	// RunID is its latest run, whose counts the streams have, and Node the server that had that last.
	RunID string `json:"run_id,omitempty"`
	Node  string `json:"node,omitempty"`
	// Resync names the streams that have yet to start again.
	Resync    []string          `json:"pending_resync,omitempty"`
	Streams   []inspectedStream `json:"streams"`
	Revisions []revisionView    `json:"revisions"`
	Config    string            `json:"config"`
}

type inspectedStream struct {
	store.Stream
	// Rate takes the place of the Stream's, so that it is also given when it is 0.
	Rate float64  `json:"rate"`
	Lag  *float64 `json:"lag_seconds,omitempty"`
	// Behind and Retained are bytes of the source's log, which its streams share.
	Behind      *int64     `json:"lag_bytes,omitempty"`
	Retained    *int64     `json:"retained_wal_bytes,omitempty"`
	Drift       fault.List `json:"drift"`
	DeadLetters int64      `json:"dead_letters"`
}

type revisionView struct {
	Revision  int       `json:"revision"`
	CreatedAt time.Time `json:"created_at"`
	// Refusal is the code of the error that kept it from starting.
	Refusal fault.Code `json:"refusal,omitempty"`
}

func (s *Service) inspect() *op.Operation {
	return op.New(op.About{
		Name: "inspect", Command: "pipelines inspect", Alias: "list", Title: "Look at deployed pipelines", Reaches: true,
		Scope: access.RunRead, ForTenants: true,
		Route:       "GET /v1/pipelines/{pipeline}",
		Description: "Says whether a deployed pipeline is healthy and if not why: state, last error, next retry or run, config, revisions, and each stream's counts, rate, lag, retained WAL, drift and dead letters. Needs a server.",
		Positional:  []string{"pipeline"}, Example: "penstock pipelines inspect orders --api-address 127.0.0.1:8080",
	}, func(ctx context.Context, call *op.Call, in inspectArguments) (*inspection, error) {
		_, records, err := s.served(call)
		if err != nil {
			return nil, err
		}
		first, err := pageStart(in.Cursor, 0)
		if err != nil {
			return nil, err
		}
		if in.Pipeline == "" {
			return s.listPipelines(ctx, call, records, int(first))
		}
		return s.inspectOne(ctx, call, records, in.Pipeline, int(first))
	})
}

func viewOfPipeline(status *supervisor.Status) *PipelineView {
	view := &PipelineView{Pipeline: status.Pipeline, State: status.State, Healthy: status.State != supervisor.Failed && status.State != supervisor.Retrying,
		Revision: status.Revision, LastError: status.Problem, NextRetry: status.NextRetry, NextRun: status.NextTick}
	if status.Lag != nil {
		view.Lag = new(status.Lag.Round(time.Millisecond).Seconds())
	}
	for _, warning := range cmp.Or(status.Run, &store.Run{}).Findings {
		if warning.Code == fault.SourceStale {
			view.Stale = cmp.Or(view.Stale, warning)
		}
	}
	return view
}

func (s *Service) listPipelines(ctx context.Context, call *op.Call, records *store.Store, first int) (*inspection, error) {
	list := &inspection{Pipelines: []*PipelineView{}, reported: report(nil, 0)}
	return list, records.View(ctx, func(tx *store.Tx) error {
		all, err := tx.Deployments()
		all = slices.DeleteFunc(all, func(d *store.Deployment) bool { return !s.mayTouch(ctx, call, d.Pipeline) })
		for i, room := first, new(pageRoom); i < len(all); i++ {
			status, err := supervisor.StatusOf(tx, all[i].Pipeline)
			if err != nil && fault.From(err, fault.StoreFailed).Code == fault.NotFound {
				continue // it has just been removed
			} else if err != nil {
				return err
			}
			view := viewOfPipeline(status)
			if !room.takes(view) {
				list.Truncated, list.Cursor = true, strconv.Itoa(i)
				break
			}
			list.Pipelines = append(list.Pipelines, view)
		}
		return err
	})
}

func (s *Service) inspectOne(ctx context.Context, call *op.Call, records *store.Store, name string, firstStream int) (*inspection, error) {
	const latestRevisions = 20
	var status *supervisor.Status
	var present *store.Revision
	var revisions []*store.Revision
	err := records.View(ctx, func(tx *store.Tx) (err error) {
		if status, err = supervisor.StatusOf(tx, name); err != nil {
			return err
		}
		if revisions, err = tx.Revisions(name, latestRevisions); err == nil {
			present, err = tx.Revision(name, status.Revision)
		}
		return err
	})
	if err != nil {
		return nil, err
	} else if present == nil {
		return nil, supervisor.NotDeployed(name, nil)
	}
	run := cmp.Or(status.Run, &store.Run{})
	result := &inspection{PipelineView: viewOfPipeline(status), PipelineDetail: &PipelineDetail{Schedule: status.Schedule, RunID: status.RunID, Node: run.Node}}
	result.Resync, _ = op.Fit(status.Resync, op.ResultBytes/32)
	for _, revision := range revisions {
		result.Revisions = append(result.Revisions, revisionView{revision.Number, revision.CreatedAt, revision.Refusal})
	}
	streams := streamsOf(run, result.Lag)
	if run.FailedStream() != nil {
		result.Lag = nil // it is not known of that one
	}
	// What cannot be found out must not hide the rest, which may well say why.
	var findings fault.List
	if refusal, refused := s.unapplied.Load(name); refused {
		findings = append(findings, new(*refusal.(*fault.Error)))
	}
	if definition, err := records.Unseal(present); err != nil {
		findings.Add(err, fault.StoreFailed)
	} else {
		v, _ := s.versionOf(ctx, call, recalled(definition))
		shown := v.text.Shown(v.Config)
		result.Config = fault.Cut(shown, op.ResultBytes/4)
		result.Truncated, streams = result.Config != shown, withUnreached(streams, v, cmp.Or(run.State, store.Queued))
		findings.Add(s.measureLog(ctx, call, records, v, streams), fault.SourceFailed)
	}
	findings.Add(countLetters(ctx, records.Letters(name), streams), fault.StoreFailed)
	for _, finding := range findings {
		finding.Severity = fault.SeverityWarning
	}
	cut := result.Truncated
	// A deployed pipeline will run again, so its slot must stay. The streams say what that retains.
	findings = append(findings, slices.DeleteFunc(slices.Clone(run.Findings), func(w *fault.Error) bool { return isDrift(w) || w.Code == fault.SourceSlot })...)
	result.reported = report(findings, op.ResultBytes/8)
	var more bool
	if result.Streams, more = op.Fit(streams[min(firstStream, len(streams)):], max(op.ResultBytes-len(op.Marshal(result)), op.ResultBytes/4)); more {
		result.Cursor = strconv.Itoa(firstStream + max(len(result.Streams), 1))
	}
	result.Truncated = result.Truncated || cut || more
	return result, nil
}

func isDrift(warning *fault.Error) bool {
	return warning.Stream != "" && (warning.Code == fault.SinkDrift || warning.Code == fault.SourceStale)
}

func streamsOf(run *store.Run, lag *float64) (streams []inspectedStream) {
	for _, stream := range run.Streams {
		shown := inspectedStream{Stream: stream, Rate: stream.Rate}
		if !stream.CurrentAt.IsZero() && run.State == store.Running {
			shown.Lag = new(max(run.UpdatedAt.Sub(stream.CurrentAt), 0).Round(time.Millisecond).Seconds())
		} else if stream.Error == nil {
			shown.Lag = lag
		}
		drift := slices.DeleteFunc(slices.Clone(run.Findings), func(w *fault.Error) bool { return !isDrift(w) || w.Stream != stream.Name })
		shown.Drift, _ = op.Fit(drift, op.ResultBytes/8)
		streams = append(streams, shown)
	}
	return streams
}

// withUnreached adds the streams that the config names and the latest run has not come to.
func withUnreached(streams []inspectedStream, v *version, state store.RunState) []inspectedStream {
	reached := len(streams) > 0
	for _, lane := range v.text.Graph.Active() {
		for _, name := range lane.Picked() {
			if lane.Built() && (!reached || certain(name)) && !slices.ContainsFunc(streams, func(s inspectedStream) bool { return s.Name == name && s.Sink == lane.SinkID }) {
				feed, _ := lane.FeedOf(name)
				streams = append(streams, inspectedStream{Stream: store.Stream{Name: name, Source: feed.ID, Sink: lane.SinkID, State: state, Write: lane.Write(), Guarantee: lane.Guarantee()}, Drift: fault.List{}})
			}
		}
	}
	return streams
}

// measureLog asks the source, since a slot matters most when nothing is reading it.
func (s *Service) measureLog(ctx context.Context, call *op.Call, records *store.Store, v *version, streams []inspectedStream) error {
	const patience = 2 * time.Second
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	all, err := s.leftBy(asking, call, records, v, nil)
	for _, lodging := range all {
		for i := range streams {
			if !lodging.Gone && readsLog(v.text, &streams[i].Stream, lodging.reader.ID) {
				streams[i].Behind, streams[i].Retained = &lodging.Behind, &lodging.Retained
			}
		}
	}
	if err != nil && asking.Err() != nil {
		return fault.New(fault.SourceUnreachable, "the retained log is not known: the source did not answer within %s", patience)
	} else if err != nil {
		problem := fault.From(err, fault.SourceFailed)
		problem.Message = "the retained log is not known: " + problem.Message
		return problem
	}
	return nil
}

func readsLog(pipeline *spec.Pipeline, stream *store.Stream, source string) bool {
	return slices.ContainsFunc(pipeline.Graph.Lanes, func(lane *engine.Lane) bool {
		feed, own := lane.FeedOf(stream.Name)
		return own && feed.ID == source && feed.Read() == connector.CDC
	})
}

func countLetters(ctx context.Context, stored store.Letters, streams []inspectedStream) error {
	counts := map[[2]string]int64{}
	err := deadletter.Each(ctx, stored, 0, func(letter *deadletter.Letter) bool {
		counts[[2]string{letter.Stream, letter.Sink}]++
		return true
	})
	for i := range streams {
		streams[i].DeadLetters = counts[[2]string{streams[i].Name, streams[i].Sink}]
	}
	return err
}
