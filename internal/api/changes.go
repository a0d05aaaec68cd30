package api

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

const changeKind = "chg"

func isChangeID(id string) bool { return strings.HasPrefix(id, changeKind+"_") }

func noChange(id string) *fault.Error {
	return fault.New(fault.NotFound, "there is no change request %s", fault.Quote(id)).Suggest("Use the change_id of a call that answered pending_approval. One that has ended is kept as long as a run.")
}

// changeView is a change request as callers see it.
type changeView struct {
	ChangeID  string            `json:"change_id"`
	State     store.ChangeState `json:"state"`
	Operation string            `json:"operation"`
	Target    string            `json:"target,omitempty"`
	Requester string            `json:"requester"`
	CreatedAt time.Time         `json:"created_at"`
	ExpiresAt time.Time         `json:"expires_at"`
	DecidedBy string            `json:"decided_by,omitempty"`
	DecidedAt time.Time         `json:"decided_at,omitzero"`
	Reason    string            `json:"reason,omitempty"`
	RunID     string            `json:"run_id,omitempty"`
	// Outcome is the summary that the call would have given.
	Outcome  json.RawMessage `json:"outcome,omitempty"`
	Error    *fault.Error    `json:"error"`
	Findings fault.List      `json:"findings,omitempty"`
	// Only a look at one request gives these. Config goes on at Cursor, if it is long.
	Plan   json.RawMessage `json:"plan,omitempty"`
	Config string          `json:"config,omitempty"`
	Cursor string          `json:"cursor,omitempty"`
}

func viewOfChange(c *store.ChangeRequest) *changeView {
	view := &changeView{ChangeID: c.ID, State: c.State, Operation: c.Operation, Target: c.Target, Requester: c.Requester.Identity(), CreatedAt: c.CreatedAt, ExpiresAt: c.ExpiresAt,
		DecidedBy: c.DecidedBy, DecidedAt: c.DecidedAt, Reason: c.Reason, RunID: c.RunID, Outcome: c.Summary, Error: c.Error}
	if c.Unseen {
		warning := fault.New(fault.PlanUndecided, "the change was made, and its server was lost before it saw how that ended").Suggest("Look at its target. A removal may have got only as far as stopping the pipeline.")
		warning.Severity, view.Findings = fault.SeverityWarning, fault.List{warning}
	}
	return view
}

// failureOf is the error that makes the envelope of a request that came to nothing not ok.
func failureOf(c *store.ChangeRequest) error {
	if c.Error == nil {
		return nil
	}
	return c.Error
}

// asOfNow shows one that is overdue as expired. The record is left alone, since a read changes nothing.
func asOfNow(c *store.ChangeRequest) *store.ChangeRequest {
	if c.Overdue(time.Now()) {
		expire(c)
	}
	return c
}

// awaitChange returns the request once it has ended or has a run, or as it is when patience runs out.
func (s *Service) awaitChange(ctx context.Context, call *op.Call, id string, patience time.Duration) (*store.ChangeRequest, error) {
	const pollEvery = 50 * time.Millisecond
	_, records, err := s.runs(call)
	for began := time.Now(); err == nil; {
		c, err := records.ChangeRequest(ctx, id)
		if c == nil {
			return nil, cmp.Or(err, error(noChange(id)))
		} else if asOfNow(c).State.Ended() || c.RunID != "" || time.Since(began) >= patience {
			return c, nil
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, err
}

type changeArgument struct {
	ChangeID string `json:"change_id" required:"true" doc:"From the call that answered pending_approval, or from the list of changes."`
}

type getChangeArguments struct {
	changeArgument
	cursorArgument
}

func (s *Service) getChange() *op.Operation {
	return op.New(op.About{
		Name: "get_change", Command: "changes get", Title: "Show a change request", CommandOnly: true,
		Scope: access.RunRead, ForTenants: true, Route: "GET /v1/changes/{change_id}",
		Description: "Gives who asks for what, the config, and the plan with its effects on the data.",
		Positional:  []string{"change_id"}, Example: "penstock changes get chg_abc",
	}, func(ctx context.Context, call *op.Call, in getChangeArguments) (*changeView, error) {
		first, err := pageStart(in.Cursor, 0)
		if err != nil {
			return nil, err
		}
		c, err := s.awaitChange(ctx, call, in.ChangeID, 0)
		if err != nil {
			return nil, err
		}
		asked, err := s.store.Asked(c)
		if err != nil {
			return nil, err
		}
		view := viewOfChange(c)
		view.Plan = asked.Plan
		view.Config, view.Cursor = pageOf(asked.Config, int(first), max(op.ResultBytes-len(op.Marshal(view)), op.ResultBytes/8))
		return view, nil
	})
}

type listChangesArguments struct {
	State store.ChangeState `json:"state" doc:"Only requests in this state."`
	cursorArgument
}

type changeList struct {
	Changes   []*changeView `json:"changes"`
	Truncated bool          `json:"truncated,omitempty"`
	Cursor    string        `json:"cursor,omitempty"`
}

func (s *Service) listChanges() *op.Operation {
	return op.New(op.About{
		Name: "list_changes", Command: "changes list", Title: "List change requests", CommandOnly: true,
		Scope: access.RunRead, ForTenants: true, Route: "GET /v1/changes",
		Description: "Lists the writes that wait, or have waited, for approval, newest first.", Example: "penstock changes list --state pending_approval",
	}, func(ctx context.Context, call *op.Call, in listChangesArguments) (*changeList, error) {
		before, err := pageStart(in.Cursor, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		_, records, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		list, room := &changeList{Changes: []*changeView{}}, &pageRoom{}
		return list, records.EachChange(ctx, "", before, func(c *store.ChangeRequest) bool {
			view := viewOfChange(asOfNow(c))
			if !seesChange(call, c) || cmp.Or(in.State, c.State) != c.State {
				return true
			}
			if !room.takes(view) {
				list.Truncated, list.Cursor = true, strconv.FormatInt(c.Seq+1, 10)
				return false
			}
			list.Changes = append(list.Changes, view)
			return true
		})
	})
}

func (l *changeList) Summary() any {
	return struct {
		Changes int `json:"changes"`
	}{len(l.Changes)}
}

func (l *changeList) Show(screen *op.Screen) {
	if len(l.Changes) == 0 {
		screen.Line("No change requests.")
		return
	}
	rows := [][]string{{"CHANGE", "STATE", "REQUESTER", "OPERATION", "TARGET", "ASKED", "DECIDED BY"}}
	for _, c := range l.Changes {
		rows = append(rows, []string{c.ChangeID, string(c.State), c.Requester, c.Operation, c.Target, clockText(c.CreatedAt), c.DecidedBy})
	}
	screen.Table(rows)
	showMore(screen, l.Cursor)
}

func (v *changeView) Summary() any {
	return struct {
		State store.ChangeState `json:"state"`
	}{v.State}
}

func (v *changeView) Show(screen *op.Screen) {
	screen.Line("%s is %s: %s asks for %s of %s.", v.ChangeID, v.State, v.Requester, v.Operation, v.Target)
	var shown changePlan
	if json.Unmarshal(v.Plan, &shown) == nil {
		shown.show(screen)
	}
	if v.Config != "" {
		screen.Line("")
	}
	// The requester wrote it, so none of it may act on the approver's terminal.
	for line := range strings.Lines(v.Config) {
		screen.Line("%s", strings.TrimRight(line, "\r\n"))
	}
	if v.Cursor != "" {
		screen.Line("More of the config: add --cursor %s", v.Cursor)
	}
	switch {
	case v.RunID != "":
		screen.Line("Its run is %s.", v.RunID)
	case v.State == store.ChangeApproved:
		screen.Line("A server carries it out, if one is running before %s.", clockText(v.ExpiresAt))
	case v.Error != nil:
		screen.Problem(v.Error)
	}
	reported{Findings: v.Findings}.show(screen)
}
