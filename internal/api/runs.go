package api

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

type runIDArgument struct {
	RunID string `json:"run_id" required:"true" doc:"From run_pipeline or list_runs; get_run also takes a change_id."`
}

type getRunArguments struct {
	runIDArgument
	Wait   *float64 `json:"wait" min:"0" max:"86400" doc:"Seconds to wait for the end."`
	Cursor string   `json:"cursor" doc:"From a result whose streams were truncated."`
}

func (s *Service) getRun() *op.Operation {
	return op.New(op.About{
		Name: "get_run", Command: "runs get", Title: "Show a run",
		Scope: access.RunRead, ForTenants: true,
		Route:       "GET /v1/runs/{run_id}",
		Description: "Gives a run's state, counts, error and recent log, after waiting a while for it to end.",
		Positional:  []string{"run_id"}, Example: "penstock runs get run_abc --wait 60",
	}, func(ctx context.Context, call *op.Call, in getRunArguments) (*runOrChange, error) {
		first, err := pageStart(in.Cursor, 0)
		if err != nil {
			return nil, err
		}
		patience := call.Patience
		if in.Wait != nil {
			patience = seconds(*in.Wait)
		} else if call.Attached {
			patience = 0
		}
		runs, _, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		id, change, began := in.RunID, "", time.Now()
		if isChangeID(id) {
			c, err := s.awaitChange(ctx, call, id, patience)
			if err != nil {
				return nil, err
			} else if c.RunID == "" {
				return &runOrChange{viewOfChange(c)}, failureOf(c)
			}
			id, change = c.RunID, c.ID
		}
		run, err := runs.Wait(ctx, id, patience-time.Since(began), progressTo(call))
		if err != nil {
			return nil, err
		}
		result := resultOf(run, int(first))
		result.Log, result.ChangeID = latestLines(run.Log, op.ResultBytes/4), change
		return &runOrChange{result}, failure(run)
	})
}

func (s *Service) cancelRun() *op.Operation {
	return op.New(op.About{
		Name: "cancel_run", Command: "runs cancel", Title: "Cancel a run", Writes: true, Idempotent: true,
		Scope: access.RunWrite, ForTenants: true,
		Route:       "POST /v1/runs/{run_id}/cancel",
		Description: "Stops a run and discards what it has not committed. A run that has ended is left as it is. A change_id withdraws that request.",
		Positional:  []string{"run_id"}, Example: "penstock runs cancel run_abc",
	}, func(ctx context.Context, call *op.Call, in runIDArgument) (*runOrChange, error) {
		runs, _, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		if isChangeID(in.RunID) {
			c, err := s.withdraw(ctx, call, in.RunID)
			if err != nil {
				return nil, err
			} else if in.RunID = c.RunID; c.RunID == "" {
				return &runOrChange{viewOfChange(c)}, nil
			}
		}
		ctx, err = s.consent(ctx, call, func(i *intent) error {
			run, err := runs.Run(ctx, in.RunID)
			if err == nil {
				i.Target, i.Effects = run.Pipeline, []connector.Effect{{Action: connector.Stop, Target: run.ID, Message: "is cancelled, and what it has not committed is discarded"}}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		run, err := cancelAndWait(ctx, runs, in.RunID)
		if err != nil {
			return nil, err
		}
		return &runOrChange{resultOf(run, 0)}, nil
	})
}

type listRunsArguments struct {
	Pipeline string         `json:"pipeline" doc:"Only this pipeline's runs."`
	State    store.RunState `json:"state" doc:"Only runs in this state."`
	cursorArgument
}

type runList struct {
	Runs      []*RunView `json:"runs"`
	Truncated bool       `json:"truncated,omitempty"`
	Cursor    string     `json:"cursor,omitempty"`
}

func (s *Service) listRuns() *op.Operation {
	return op.New(op.About{
		Name: "list_runs", Command: "runs list", Title: "List runs",
		Scope: access.RunRead, ForTenants: true,
		Route:       "GET /v1/runs",
		Description: "Lists runs, newest first, a page at a time.",
		Positional:  []string{"pipeline"}, Example: "penstock runs list --state failed",
	}, func(ctx context.Context, call *op.Call, in listRunsArguments) (*runList, error) {
		const streamBytes = 1000
		before, err := pageStart(in.Cursor, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		runs, _, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		list, room := &runList{Runs: []*RunView{}}, &pageRoom{}
		visible := s.runFilter(ctx, call)
		err = runs.EachRun(ctx, in.Pipeline, before, func(run *store.Run) bool {
			if (in.State != "" && run.State != in.State) || !visible(run) {
				return true
			}
			view := viewOf(run, 0, streamBytes)
			if !room.takes(view) {
				list.Truncated, list.Cursor = true, strconv.FormatInt(run.Seq+1, 10)
				return false
			}
			list.Runs = append(list.Runs, view)
			return true
		})
		if err != nil {
			return nil, err
		}
		return list, nil
	})
}

func (l *runList) Summary() any {
	return struct {
		Runs int `json:"runs"`
	}{len(l.Runs)}
}

func (l *runList) Show(screen *op.Screen) {
	if len(l.Runs) == 0 {
		screen.Line("No runs.")
		return
	}
	rows := [][]string{{"RUN", "PIPELINE", "STATE", "STARTED", "TOOK", "WRITTEN", "ERROR"}}
	for _, run := range l.Runs {
		code := ""
		if run.Error != nil {
			code = string(run.Error.Code)
		}
		rows = append(rows, []string{run.RunID, run.Pipeline, string(run.State), clockText(run.StartedAt), run.took(), op.Number(run.Totals.Written), code})
	}
	screen.Table(rows)
	showMore(screen, l.Cursor)
}
