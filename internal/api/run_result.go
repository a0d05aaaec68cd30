package api

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

type dryRunArgument struct {
	DryRun bool `json:"dry_run" doc:"Only rehearse the run, and change nothing."`
}

// runOrRehearsal is the result of an operation that takes dry_run. In JSON it is the one or the other.
type runOrRehearsal struct{ op.Result }

func orRun(run *runResult, err error) (*runOrRehearsal, error) {
	if run == nil {
		return nil, err
	}
	return &runOrRehearsal{run}, err
}

func orRehearsal(rehearsal *dryRun, err error) (*runOrRehearsal, error) {
	if rehearsal == nil {
		return nil, err
	}
	return &runOrRehearsal{rehearsal}, err
}

func (r *runOrRehearsal) MarshalJSON() ([]byte, error) { return op.Marshal(r.Result), nil }

func (r *runOrRehearsal) UnmarshalJSON(text []byte) error {
	var kind struct {
		DryRun bool            `json:"dry_run"`
		Runs   json.RawMessage `json:"runs"`
	}
	if err := json.Unmarshal(text, &kind); err != nil {
		return err
	}
	if r.Result = (&runResult{}); kind.DryRun {
		r.Result = &dryRun{}
	} else if kind.Runs != nil {
		r.Result = &severalRuns{}
	}
	return json.Unmarshal(text, r.Result)
}

// runOrChange is get_run's result. In JSON it is the one or the other.
type runOrChange struct{ op.Result }

func (r *runOrChange) MarshalJSON() ([]byte, error) { return op.Marshal(r.Result), nil }

func (r *runOrChange) UnmarshalJSON(text []byte) error {
	var kind struct{ Operation string }
	if err := json.Unmarshal(text, &kind); err != nil {
		return err
	}
	if r.Result = (&runResult{}); kind.Operation != "" {
		r.Result = &changeView{}
	}
	return json.Unmarshal(text, r.Result)
}

// runResult is a run or, without an id, the findings that kept one from starting.
type runResult struct {
	*RunView
	*TemplateUse
	// ChangeID is set if the caller asked by the request that has led to it.
	ChangeID string `json:"change_id,omitempty"`
	reported
}

// RunView is a run as callers see it. It is exported so that JSON can fill it in where it is embedded.
type RunView struct {
	RunID      string         `json:"run_id"`
	Pipeline   string         `json:"pipeline"`
	State      store.RunState `json:"state"`
	StartedAt  time.Time      `json:"started_at"`
	FinishedAt time.Time      `json:"finished_at,omitzero"`
	Totals     engine.Counts  `json:"summary"`
	Streams    []store.Stream `json:"streams"`
	Error      *fault.Error   `json:"error"`
	// Revision is the deployed one that it ran, and Log its recent lines, which only get_run gives.
	Revision int             `json:"revision,omitempty"`
	Log      []store.LogLine `json:"log,omitempty"`
	// Cursor is where get_run goes on with the streams that did not fit.
	Cursor string `json:"cursor,omitempty"`
}

func viewOf(run *store.Run, firstStream, budget int) *RunView {
	view := &RunView{RunID: run.ID, Pipeline: run.Pipeline, State: run.State, StartedAt: run.StartedAt, Totals: run.Totals(), Error: run.Error, Revision: run.Revision}
	if run.State.Ended() {
		view.FinishedAt = run.UpdatedAt
	}
	var more bool
	if view.Streams, more = op.Fit(run.Streams[min(firstStream, len(run.Streams)):], budget); more {
		view.Cursor = strconv.Itoa(firstStream + len(view.Streams))
	}
	return view
}

func resultOf(run *store.Run, firstStream int) *runResult {
	result := &runResult{RunView: viewOf(run, firstStream, op.ResultBytes/2), reported: report(run.Findings, op.ResultBytes/4)}
	result.Truncated = result.Truncated || result.Cursor != ""
	return result
}

func latestLines(log []store.LogLine, budget int) []store.LogLine {
	for len(op.Marshal(log)) > budget {
		log = log[1:]
	}
	return log
}

func (r *runResult) Summary() any {
	if r.RunView == nil {
		return engine.Counts{}
	}
	return r.Totals
}

func (r *runResult) Show(screen *op.Screen) {
	if r.show(screen); r.RunView == nil {
		return
	}
	if len(r.Streams) > 0 {
		rows := [][]string{{"STREAM", "STATE", "READ", "WRITTEN", "FILTERED", "DEAD", "WRITE", "GUARANTEE"}}
		for _, s := range r.Streams {
			rows = append(rows, []string{labelOf(s.Name, s.Sink), string(s.State), op.Number(s.Read), op.Number(s.Written), op.Number(s.Filtered), op.Number(s.DeadLettered), string(s.Write), string(s.Guarantee)})
		}
		screen.Table(rows)
	}
	for _, s := range r.Streams {
		if s.Error != nil && (r.Error == nil || !r.Error.Same(s.Error)) {
			screen.Problem(s.Error)
		}
	}
	for _, line := range r.Log {
		screen.Line("%s  %s", clockText(line.At), line.Message)
	}
	if r.Cursor != "" {
		screen.Line("More streams: penstock runs get %s --cursor %s", r.RunID, r.Cursor)
	}
	if !r.State.Ended() {
		screen.Line("%s is %s: %s read so far", r.RunID, r.State, plural(r.Totals.Read, "row"))
		return
	}
	screen.Line("%s %s in %s: %s written", r.RunID, r.State, r.took(), plural(r.Totals.Written, "row"))
}

func (v *RunView) took() string {
	if !v.State.Ended() {
		return ""
	}
	return v.FinishedAt.Sub(v.StartedAt).Round(time.Millisecond).String()
}
