package api

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

type decisionArguments struct {
	changeArgument
	Reason string `json:"reason" maxbytes:"1000" doc:"A note for the requester."`
}

// Neither is a tool: an agent must not be able to answer for a person.

func (s *Service) approveChange() *op.Operation {
	return op.New(op.About{
		Name: "approve_change", Command: "changes approve", Title: "Approve a change request", CommandOnly: true, Writes: true, Destroys: true,
		Scope: access.ChangeApprove, Route: "POST /v1/changes/{change_id}/approve",
		Description: "Has a server plan it again and, if the plan is the same, carry it out once, as its requester.",
		Positional:  []string{"change_id"}, Example: "penstock changes approve chg_abc",
	}, func(ctx context.Context, call *op.Call, in decisionArguments) (*changeView, error) {
		if _, err := s.decide(ctx, call, in, store.ChangeApproved); err != nil {
			return nil, err
		}
		select {
		case s.approvals.nudge <- struct{}{}:
		default:
		}
		served, err := s.supervisor.Served(ctx)
		if err != nil {
			return nil, err
		}
		var patience time.Duration
		if served {
			patience = timeLimit(call)
		}
		c, err := s.awaitChange(ctx, call, in.ChangeID, patience)
		if err != nil {
			return nil, err
		}
		return viewOfChange(c), failureOf(c)
	})
}

func (s *Service) rejectChange() *op.Operation {
	return op.New(op.About{
		Name: "reject_change", Command: "changes reject", Title: "Reject a change request", CommandOnly: true, Writes: true,
		Scope: access.ChangeApprove, Route: "POST /v1/changes/{change_id}/reject",
		Description: "Ends it with nothing changed. The requester sees the reason.",
		Positional:  []string{"change_id"}, Example: "penstock changes reject chg_abc --reason 'not during business hours'",
	}, func(ctx context.Context, call *op.Call, in decisionArguments) (*changeView, error) {
		c, err := s.decide(ctx, call, in, store.ChangeRejected)
		if err != nil {
			return nil, err
		}
		c.Error = nil // for this caller all went well
		return viewOfChange(c), nil
	})
}

func (s *Service) decide(ctx context.Context, call *op.Call, in decisionArguments, verdict store.ChangeState) (c *store.ChangeRequest, _ error) {
	_, records, err := s.runs(call)
	if err != nil {
		return nil, err
	}
	err = records.Change(ctx, func(tx *store.Tx) (err error) {
		switch c, err = tx.ChangeRequest(in.ChangeID); {
		case c == nil:
			return cmp.Or(err, error(noChange(in.ChangeID)))
		case c.Requester.Name == call.Name || c.Requester.For == call.Name:
			return fault.New(fault.TrustOwnChange, "%s has asked for %s, and so cannot decide on it", call.Name, c.ID)
		case asOfNow(c).State == store.ChangeExpired:
			return c.Error
		case c.State != store.ChangePending:
			return fault.New(fault.ChangeDecided, "%s is %s already", c.ID, c.State)
		}
		if c.State, c.DecidedBy, c.DecidedAt, c.Reason = verdict, call.Identity(), tx.Now.Truncate(time.Millisecond), in.Reason; verdict == store.ChangeRejected {
			c.Error = fault.New(fault.ChangeRejected, "%s", strings.TrimSuffix(fmt.Sprintf("%s has rejected %s: %s", c.DecidedBy, c.ID, in.Reason), ": "))
		}
		return tx.UpdateChange(c)
	})
	return c, err
}

// withdraw ends the caller's own request, if it still waits, and returns it.
func (s *Service) withdraw(ctx context.Context, call *op.Call, id string) (c *store.ChangeRequest, _ error) {
	err := s.store.Change(ctx, func(tx *store.Tx) (err error) {
		switch c, err = tx.ChangeRequest(id); {
		case c == nil:
			return cmp.Or(err, error(noChange(id)))
		case asOfNow(c).State != store.ChangePending:
			return nil
		case c.Requester.Identity() != call.Identity():
			return fault.New(fault.TrustScope, "only %s can withdraw %s", c.Requester.Identity(), id).Suggest("An admin can reject it.")
		}
		c.State, c.DecidedBy, c.DecidedAt = store.ChangeRejected, call.Identity(), tx.Now.Truncate(time.Millisecond)
		c.Error = fault.New(fault.ChangeRejected, "%s has withdrawn %s", c.DecidedBy, id)
		return tx.UpdateChange(c)
	})
	return c, err
}
