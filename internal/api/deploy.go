package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/plan"
)

type planned struct {
	Pipeline string `json:"pipeline,omitempty"`
	// Revision is the one that the plan starts from, or 0.
	Revision int                `json:"revision"`
	Changes  []plan.Change      `json:"changes"`
	Effects  []connector.Effect `json:"effects"`
	Skipped  []skipped          `json:"skipped"`
	Hash     string             `json:"hash,omitempty"`
	reported

	summary planSummary
}

type planSummary struct {
	Create   int  `json:"create"`
	Update   int  `json:"update"`
	Delete   int  `json:"delete"`
	Restart  bool `json:"restart"`
	Destroys bool `json:"destroys"`
	// WouldFail says that the rehearsal met what would stop a run.
	WouldFail bool `json:"would_fail"`
}

func (s *Service) deploy() *op.Operation {
	return op.New(op.About{
		Name: "deploy", Command: "pipelines deploy", Title: "Plan a change to a deployed pipeline", Reaches: true,
		Scope: access.DataRead,
		Route: "POST /v1/deploy", AppliedBy: "apply",
		Description: "Changes nothing. Gives the diff to a config, or for a pipeline's rollback, resync or removal: what restarts, what is destroyed, dry_run's effects, and the hash for apply.",
		Positional:  []string{"config"}, Example: "penstock pipelines deploy orders.yaml --apply\n  penstock pipelines deploy --pipeline orders --revision 3",
	}, func(ctx context.Context, call *op.Call, in planArguments) (*planned, error) {
		result := &planned{Changes: []plan.Change{}, Effects: []connector.Effect{}, Skipped: []skipped{}}
		p, err := s.propose(ctx, call, in)
		if findings, invalid := errors.AsType[fault.List](err); invalid {
			result.reported = report(findings, op.ResultBytes)
			return result, err
		} else if err != nil {
			return nil, err
		}
		sight, err := s.foresee(ctx, call, p)
		if sight == nil {
			return nil, err
		}
		result.fill(p, sight)
		return result, err
	})
}

// foresee returns an error with its result if the config cannot be resolved, or breaks the policy. What would go wrong further on is a
// warning, since it may be mended before the plan is applied.
func (s *Service) foresee(ctx context.Context, call *op.Call, p *proposal) (sight *dryRun, err error) {
	sight = &dryRun{}
	if p.remove {
		return sight, s.foreseeRemoval(ctx, call, p, sight)
	}
	// Where no run starts anew, there is nothing to rehearse.
	if !p.Restarts() && (p.deployment == nil || !p.deployment.Stopped || p.deployment.Done || p.wanted.text.Stopped) {
		return sight, nil
	}
	pipeline, problems := s.load(ctx, call, p.wanted.resolvedArguments, toRead)
	_, warnings := s.lintText(ctx, call, p.wanted.Config)
	if sight, err = rehearseLoaded(ctx, pipeline, problems, warnings, p.records, dryRunArguments{resync: p.resyncs()}); sight == nil || len(problems) > 0 {
		return sight, err
	}
	for _, finding := range slices.DeleteFunc(sight.Findings.Errors(), isViolation) {
		soften(finding)
	}
	if p.old != nil && p.Destroys() {
		s.foreseeVacating(ctx, call, p, p.old, p.wanted, sight)
	}
	return sight, sight.Findings.Err()
}

func (r *planned) fill(p *proposal, sight *dryRun) {
	if r.Pipeline, r.Hash = p.name, p.hash; p.deployment != nil {
		r.Revision = p.deployment.Revision
	}
	r.summary = planSummary{Restart: p.Restarts(), Destroys: p.Destroys(), WouldFail: sight.summary.Errors > 0}
	counts := map[plan.Action]*int{plan.Create: &r.summary.Create, plan.Update: &r.summary.Update, plan.Delete: &r.summary.Delete}
	for _, change := range p.Changes {
		*counts[change.Action]++
	}
	if d := p.deployment; d != nil && !p.remove && !p.Restarts() {
		if stops := p.wanted.text.Stopped; stops && !d.Stopped {
			sight.Effects = append(sight.Effects, connector.Effect{Action: connector.Stop, Target: p.name, Message: "is stopped, as its status asks"})
		} else if !stops && !d.Done && (d.Stopped || (!p.Edits && d.Schedule == nil && d.Failures > 0)) {
			sight.Effects = append(sight.Effects, connector.Effect{Action: connector.Start, Target: p.name, Message: "is started, as its status asks"})
		}
	}
	var manyChanges, manyEffects, manySkipped bool
	r.reported = report(sight.Findings, op.ResultBytes/4)
	r.Skipped, manySkipped = op.Fit(sight.Skipped, op.ResultBytes/8)
	r.Changes, manyChanges = fitChanges(p.Changes, op.ResultBytes/2)
	r.Effects, manyEffects = op.Fit(sight.Effects, op.ResultBytes-len(op.Marshal(r)))
	r.Truncated = r.Truncated || manyChanges || manyEffects || manySkipped || len(sight.Effects) < sight.summary.Effects
}

// fitChanges leaves out what destroys nothing first.
func fitChanges(changes []plan.Change, budget int) (kept []plan.Change, truncated bool) {
	if kept, truncated = op.Fit(changes, budget); !truncated {
		return kept, false
	}
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Fields, _ = op.Fit(changes[i].Fields, budget/8)
	}
	harmless := func(c plan.Change) int {
		if c.Destroys {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(changes, func(a, b plan.Change) int { return cmp.Compare(harmless(a), harmless(b)) })
	kept, _ = op.Fit(changes, budget)
	return kept, true
}

func (r *planned) Summary() any { return r.summary }

func (r *planned) Show(screen *op.Screen) {
	for _, change := range r.Changes {
		showChange(screen, change)
	}
	if len(r.Effects) > 0 {
		screen.Line("")
	}
	for _, effect := range r.Effects {
		showEffect(screen, effect)
	}
	showSkipped(screen, r.Skipped)
	if r.show(screen); r.Truncated {
		screen.Line("Some of this was cut to fit.")
	}
	if r.Hash != "" && len(r.Changes) == 0 {
		screen.Line("No changes to %s.", r.Pipeline)
	}
	if r.Hash != "" {
		screen.Line("Plan hash: %s", r.Hash)
	}
}

func showChange(screen *op.Screen, change plan.Change) {
	sign, tint := "~", op.Yellow
	switch change.Action {
	case plan.Create:
		sign, tint = "+", op.Green
	case plan.Delete:
		sign, tint = "-", op.Red
	}
	screen.Tinted(tint, "%s %s %s (%s)", sign, change.Resource, change.ID, strings.ReplaceAll(string(change.Effect), "_", " "))
	for _, field := range change.Fields {
		if field.Old != nil {
			screen.Tinted(op.Red, "    - %s: %s", field.Key, *field.Old)
		}
		if field.New != nil {
			screen.Tinted(op.Green, "    + %s: %s", field.Key, *field.New)
		}
	}
	if change.Destroys {
		screen.Tinted(op.Alarm, "    ! %s", change.Message)
	} else if change.Message != "" {
		screen.Line("    %s", change.Message)
	}
}
