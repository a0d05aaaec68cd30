package api

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

// approvals is a server's part in change requests. Its zero value holds no write back.
type approvals struct {
	gated []string
	ttl   time.Duration
	grant func(name string) (access.Grant, bool)
	// holding keeps two repeats of a call from both being taken for the first.
	holding sync.Mutex
	// underWay holds a *carrying for each request that this process is carrying out.
	underWay sync.Map
	// nudge hears of an approval that need not wait for the next look at the store.
	nudge chan struct{}
}

type carrying struct {
	*store.Execution
	terms map[string]string
}

// gateable lists the writes that can wait for approval. The others change nothing on a server, or are decisions themselves.
func gateable(registry *op.Registry) (names []string) {
	for _, o := range registry.Operations {
		if o.Scope == access.RunWrite && !o.Storeless {
			names = append(names, o.Name)
		}
	}
	return names
}

func (a *approvals) configure(serving op.Serving, registry *op.Registry) error {
	a.ttl, a.grant, a.nudge = serving.ApprovalTTL, serving.Grant, make(chan struct{}, 1)
	all := gateable(registry)
	for _, name := range serving.Gated {
		switch {
		case name == op.EveryWrite || name == "true":
			a.gated = all
		case slices.Contains(all, name):
			a.gated = append(slices.Clip(a.gated), name)
		case name != "false":
			return fault.New(fault.InvalidArgument, "--require-approval names %s, which is none of %s", fault.Quote(name), strings.Join(all, ", ")).Suggest("Name operations as tools are named, not as commands.")
		}
	}
	return nil
}

// consent is called by each write when all is ready and nothing has been changed, and returns the context to make the
// change in. Where approval is needed it has intend make the plan, and stores that, and its error is an *op.Held.
// When the approved call comes again, it goes on only if the plan is the same.
func (s *Service) consent(ctx context.Context, call *op.Call, intend func(*intent) error) (context.Context, error) {
	if call.Change == "" && (!call.Remote || !slices.Contains(s.approvals.gated, call.Operation.Name)) {
		return ctx, nil
	}
	i := &intent{terms: map[string]string{}}
	if err := intend(i); err != nil {
		return nil, err
	}
	if err := i.refuseObscured(); err != nil {
		return nil, err
	} else if call.Change == "" {
		return nil, s.hold(ctx, call, i)
	}
	underWay, _ := s.approvals.underWay.Load(call.Change)
	approved := underWay.(*carrying)
	differing := slices.DeleteFunc(slices.Concat(slices.Collect(maps.Keys(i.terms)), slices.Collect(maps.Keys(approved.terms))), func(what string) bool { return i.terms[what] == approved.terms[what] })
	if slices.Sort(differing); len(differing) > 0 {
		return nil, fault.New(fault.PlanStale, "the plan is no longer the one that was asked for, so nothing was changed; it differs in its %s", strings.Join(slices.Compact(differing), ", ")).
			Suggest("Make the call again, for a new request.")
	}
	return approved.Bind(ctx), nil
}

// hold returns an *op.Held, or why the request cannot be stored.
func (s *Service) hold(ctx context.Context, call *op.Call, i *intent) error {
	// Nobody will be waiting when it is carried out.
	_, arguments := call.Arguments.Split("wait")
	asked := &store.Asked{Arguments: arguments.JSON(), Plan: call.Redacted(i.shown(arguments)), Config: call.Redact(i.config), Terms: i.terms}
	c := &store.ChangeRequest{ID: store.NewID(changeKind), State: store.ChangePending, Operation: call.Operation.Name, Target: i.Target, Requester: call.Principal,
		IdempotencyKey: cmp.Or(arguments.Get("idempotency_key"), &setting.Value{}).Text}
	s.approvals.holding.Lock()
	defer s.approvals.holding.Unlock()
	earlier, err := s.earlierRequest(ctx, c, asked)
	if err == nil && earlier == nil {
		err = s.store.Change(ctx, func(tx *store.Tx) error {
			c.CreatedAt = tx.Now.Truncate(time.Millisecond)
			c.ExpiresAt = c.CreatedAt.Add(s.approvals.ttl)
			return tx.AddChange(c, asked)
		})
	}
	if c = cmp.Or(earlier, c); err != nil {
		return err
	}
	return op.NewHeld(c.ID, string(c.State), c.ExpiresAt, asked.Plan)
}

// earlierRequest returns the one that a call repeats, if any: the same call that is still waiting, or one with its key that has not come to nothing.
func (s *Service) earlierRequest(ctx context.Context, c *store.ChangeRequest, asked *store.Asked) (earlier *store.ChangeRequest, refusal error) {
	const mostWaiting = 100
	waiting, among := 0, store.ChangeState("")
	if c.IdempotencyKey == "" {
		among = store.ChangePending
	}
	err := s.store.EachChange(ctx, among, math.MaxInt64, func(other *store.ChangeRequest) bool {
		if other.Requester.Identity() != c.Requester.Identity() || other.Overdue(time.Now()) || (other.State.Ended() && other.RunID == "") {
			return true
		}
		if other.State == store.ChangePending {
			waiting++
		}
		if other.Operation != c.Operation || other.IdempotencyKey != c.IdempotencyKey {
			return true
		}
		was, err := s.store.Asked(other)
		if same := err == nil && bytes.Equal(was.Arguments, asked.Arguments); !same && c.IdempotencyKey != "" {
			refusal = fault.New(fault.InvalidArgument, "the idempotency_key was used for %s, which had other arguments", other.ID).Suggest("Use a new key for each different run.")
		} else if same && (other.State != store.ChangePending || maps.Equal(was.Terms, asked.Terms)) {
			earlier = other
		}
		return earlier == nil && refusal == nil
	})
	if earlier == nil && refusal == nil && waiting >= mostWaiting {
		refusal = fault.New(fault.RunQueueFull, "%d of this caller's change requests are waiting already", waiting).Suggest("Have an admin approve or reject them.")
	}
	return earlier, cmp.Or(err, refusal)
}
