package api

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

// attendChanges has a server carry out what has been approved, by whichever process, and end what nobody else will.
func (s *Service) attendChanges(ctx context.Context) {
	const pause, looksPerExpiry = time.Second, 10
	for looks := 0; ctx.Err() == nil; looks++ {
		// The supervisor logs a store that fails, and the next look tries again.
		_ = s.store.EachChange(ctx, store.ChangeApproved, math.MaxInt64, func(c *store.ChangeRequest) bool {
			s.takeUp(ctx, c.ID)
			return true
		})
		_ = s.store.EachChange(ctx, store.ChangeExecuting, math.MaxInt64, func(c *store.ChangeRequest) bool { return s.closeIfLost(ctx, c) == nil })
		if looks%looksPerExpiry == 0 {
			_ = s.store.EachChange(ctx, store.ChangePending, math.MaxInt64, func(c *store.ChangeRequest) bool { return !c.Overdue(time.Now()) || s.expire(ctx, c) == nil })
		}
		select {
		case <-time.After(pause):
		case <-s.approvals.nudge:
		case <-ctx.Done():
		}
	}
}

func (s *Service) takeUp(ctx context.Context, id string) {
	work := &carrying{Execution: s.store.Execute(id)}
	if _, taken := s.approvals.underWay.LoadOrStore(id, work); taken {
		return
	}
	s.background.Go(func() {
		defer s.approvals.underWay.Delete(id)
		if err := fault.Guard(func() error { return s.execute(ctx, id, work) }); err != nil && ctx.Err() == nil {
			slog.Warn("cannot carry out a change request", "change", id, "error", err)
		}
	})
}

// execute makes the call again as its requester. After an error the request is left for the next look.
func (s *Service) execute(ctx context.Context, id string, work *carrying) error {
	// An earlier try may have ended since it was listed.
	c, err := s.store.ChangeRequest(ctx, id)
	if c == nil || c.State != store.ChangeApproved {
		return err
	} else if c.Overdue(time.Now()) {
		return s.expire(ctx, c)
	}
	envelope := s.callAgain(ctx, c, work)
	if ctx.Err() != nil && !envelope.OK {
		return ctx.Err()
	} else if !work.Made() && !envelope.OK && envelope.Error.Code == fault.StoreFailed {
		return envelope.Error
	}
	from := store.ChangeApproved
	if work.Made() {
		from = store.ChangeExecuting
	}
	return s.moveChange(context.WithoutCancel(ctx), id, from, func(c *store.ChangeRequest) {
		switch c.Summary, c.Error = envelope.Summary, envelope.Error; {
		case envelope.OK:
			c.State = store.ChangeCompleted
		case !work.Made() && (c.Error.Code == fault.PlanStale || c.Error.Code == fault.NotFound || op.IsRefusal(c.Error.Code)):
			c.State = store.ChangeInvalidated
		default:
			c.State = store.ChangeFailed
		}
		// The key may have led to an earlier run.
		var run struct {
			ID string `json:"run_id"`
		}
		if c.IdempotencyKey != "" && json.Unmarshal(envelope.Result, &run) == nil {
			c.RunID = cmp.Or(c.RunID, run.ID)
		}
	})
}

func (s *Service) callAgain(ctx context.Context, c *store.ChangeRequest, work *carrying) *op.Envelope {
	asked, err := s.store.Asked(c)
	if err != nil {
		return op.Failure(err)
	}
	arguments, invalid := op.ParseArguments(asked.Arguments)
	if invalid != nil {
		return op.Failure(invalid)
	}
	caller := op.Caller{Principal: c.Requester, Door: access.Approval, Remote: true, Change: c.ID}
	now, valid := s.approvals.grant(c.Requester.Name)
	if caller.Grant, work.terms = caller.Within(now), asked.Terms; !valid {
		refusal := fault.New(fault.TrustScope, "%s no longer has a valid token, so nothing was changed", c.Requester.Name).Suggest("Make the call again, with a valid token.")
		entry := caller.Entry(c.Operation, access.Denied)
		entry.Target, entry.Code = c.Target, refusal.Code
		op.Record(s, entry)
		return op.Failure(refusal)
	}
	return op.Audited(s, op.Invoke)(ctx, s.Registry().Find(c.Operation), caller, arguments)
}

// moveChange leaves a request alone that is no longer in the state that it was seen in.
func (s *Service) moveChange(ctx context.Context, id string, from store.ChangeState, move func(*store.ChangeRequest)) error {
	return s.store.Change(ctx, func(tx *store.Tx) error {
		c, err := tx.ChangeRequest(id)
		if c == nil || c.State != from {
			return err
		}
		move(c)
		return tx.UpdateChange(c)
	})
}

func (s *Service) expire(ctx context.Context, c *store.ChangeRequest) error {
	return s.moveChange(ctx, c.ID, c.State, expire)
}

func expire(c *store.ChangeRequest) {
	c.State, c.Error = store.ChangeExpired, fault.New(fault.ChangeExpired, "%s expired at %s, and nothing was changed", c.ID, c.ExpiresAt.Format(time.RFC3339))
}

// closeIfLost ends a request whose change has been made by a server that was lost before it could say how that went.
func (s *Service) closeIfLost(ctx context.Context, c *store.ChangeRequest) error {
	_, attended := s.approvals.underWay.Load(c.ID)
	err := s.store.View(ctx, func(tx *store.Tx) error {
		nodes, err := tx.Nodes()
		attended = attended || slices.ContainsFunc(nodes, func(n *store.Node) bool { return n.ID == c.Node && n.ID != s.store.NodeID() })
		return err
	})
	if err != nil || attended {
		return err
	}
	return s.moveChange(ctx, c.ID, store.ChangeExecuting, func(c *store.ChangeRequest) { c.State, c.Unseen = store.ChangeCompleted, c.RunID == "" })
}
