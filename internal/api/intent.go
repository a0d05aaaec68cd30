package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/plan"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
	"github.com/penstock-io/penstock/internal/trust"
)

// changePlan is what an admin is shown of a write.
type changePlan struct {
	Target string `json:"target,omitempty"`
	// Arguments holds the call's, but for its config and params.
	Arguments setting.Pairs[json.RawMessage] `json:"arguments"`
	Params    setting.Pairs[json.RawMessage] `json:"params,omitempty"`
	Templates string                         `json:"templates,omitempty"`
	Changes   []plan.Change                  `json:"changes,omitempty"`
	Effects   []connector.Effect             `json:"effects"`
	Skipped   []skipped                      `json:"skipped,omitempty"`
	reported
}

// intent is a write's plan, with all that it depends on.
type intent struct {
	changePlan
	// config is fit to be shown.
	config string
	terms  map[string]string
	// written, if set, is the pipeline with nothing resolved, whose only secrets are its author's and its caller's.
	written *spec.Pipeline
}

// bind makes something that the plan depends on a part of it, under a word for people.
func (i *intent) bind(what string, value any) {
	i.terms[what] = fmt.Sprintf("%x", sha256.Sum256(append([]byte(i.terms[what]), op.Marshal(value)...)))
}

// see takes in a rehearsal. The plan is bound to what would be done to the sink, but not to how many rows a live
// source has by then. How many would be removed counts only if nothing is expected to write there meanwhile.
func (i *intent) see(sight *dryRun, atRest bool) {
	withholdRejected(sight.Effects, sight.Findings, "a request is stored, and others see it")
	for _, effect := range sight.Effects {
		i.Effects = append(i.Effects, effect)
		if effect.Action != connector.WriteRows && effect.Action != connector.RejectRows && effect.Action != connector.UpdateRows {
			i.bind("effects", []any{effect.Action, effect.Stream, effect.Sink, effect.Target, effect.Column, effect.DDL})
		}
		if effect.Action == connector.RemoveRows && atRest && !effect.Estimated {
			i.bind("effects", effect.Rows)
		}
	}
	for _, part := range sight.Skipped {
		if part.Code != fault.SourceTimeout {
			i.bind("effects", []any{part.Part, part.Code})
		}
	}
	for _, finding := range sight.Findings.Errors() {
		soften(finding)
	}
	i.Skipped, i.Findings, i.Truncated = sight.Skipped, sight.Findings, sight.summary.Effects > len(sight.Effects)
}

// intendTexts shows configs, each without its secrets.
func (s *Service) intendTexts(ctx context.Context, call *op.Call, i *intent, configs ...string) {
	for _, config := range slices.DeleteFunc(configs, func(config string) bool { return config == "" }) {
		if i.config != "" {
			i.config += "\n---\n"
		}
		text, _ := s.checkText(ctx, call, config) // it has been judged already
		i.config += text.Shown(config)
		i.bind("config", config)
	}
}

// intendDefinition takes the pipeline that has been loaded from it.
func (s *Service) intendDefinition(ctx context.Context, call *op.Call, i *intent, d *store.Definition, pipeline *spec.Pipeline) {
	instance := cmp.Or(d.Template, &store.Instance{})
	i.Target, i.Templates = pipeline.Name, instance.Versions
	i.Params, _ = shownParams(pipeline)
	s.intendTexts(ctx, call, i, d.Config, instance.Sink, instance.Overlay)
	i.bind("config", d)
	i.bind("connections", s.connectionsDigest(pipeline))
	i.written, _ = s.describe(ctx, &op.Call{Caller: call.Caller}, recalled(d)) // the load has judged it
}

func (s *Service) connectionsDigest(pipeline *spec.Pipeline) string {
	operator, _ := s.operator(&op.Call{}) // the load has said what is wrong with it
	var views []spec.View
	for _, name := range pipeline.Connections() {
		views = append(views, operator.Connection(name).View())
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(op.Marshal(views)))
}

// refuseObscured keeps a requester from hiding words of the plan from its approver, by declaring them secret.
func (i *intent) refuseObscured() error {
	effects := string(op.Marshal(i.Effects))
	if i.written == nil || (!i.written.Obscured() && i.written.Secrets.Redact(effects) == effects) {
		return nil
	}
	return fault.New(fault.InvalidArgument, "a secret in the config or its params is also a word of the plan, which an approver could then not read").
		Suggest("Use a connection, or a secret that is not such a word.")
}

func (s *Service) intendRun(ctx context.Context, call *op.Call, pipeline *spec.Pipeline, request supervisor.Request, i *intent) error {
	s.intendDefinition(ctx, call, i, request.Definition, pipeline)
	resync := request.Resync
	if d := request.Deployed; d != nil {
		resync = supervisor.Union(resync, d.Resync)
		i.bind("pipeline", []any{d.Stamp, d.Resync})
	}
	if request.Replay != nil {
		i.intendLetters(pipeline.Name, request.Replay, connector.WriteRows, "replays these dead letters")
		return nil
	}
	sight, err := rehearseLoaded(ctx, pipeline, nil, nil, s.store, briefly(resync))
	if sight == nil {
		return err
	} else if err := violationIn(sight.Findings); err != nil {
		return err
	}
	i.see(sight, request.Deployed == nil && !pipeline.Graph.Resumes())
	return nil
}

func (i *intent) intendLetters(pipeline string, chosen *deadletter.Selection, action connector.Action, message string) {
	i.Target, i.Effects = pipeline, []connector.Effect{{Action: action, Target: pipeline, Rows: new(int64(len(chosen.IDs))), Message: message}}
	i.bind("dead letters", chosen.IDs)
}

func (s *Service) intendApply(ctx context.Context, call *op.Call, p *proposal, i *intent) error {
	sight, err := s.foresee(ctx, call, p)
	if err != nil {
		return err
	}
	if p.wanted != nil {
		// What a rehearsal only skips, applying refuses.
		pipeline, findings := s.load(ctx, call, p.wanted.resolvedArguments, toRead)
		if len(findings) > 0 && p.Edits {
			return findings
		}
		s.intendDefinition(ctx, call, i, s.definition(call, p.wanted.resolvedArguments), pipeline)
	}
	var shown planned
	shown.fill(p, sight)
	i.see(sight, p.deployment == nil && !p.oneRun)
	i.Target, i.Changes, i.Truncated = p.name, shown.Changes, i.Truncated || len(shown.Changes) < len(p.Changes)
	i.bind("pipeline", p.hash)
	return nil
}

// intendControl is for start and stop.
func (s *Service) intendControl(ctx context.Context, call *op.Call, pipeline string, i *intent) error {
	in := resolvedArguments{configArgument: configArgument{Pipeline: pipeline}}
	if err := s.recallDeployed(ctx, call, &in); err != nil {
		return err
	}
	i.Target, i.Effects = pipeline, []connector.Effect{{Action: connector.Stop, Target: pipeline, Message: "is stopped"}}
	s.intendTexts(ctx, call, i, in.Config)
	if i.bind("pipeline", in.deployed.Stamp); call.Operation.Name == "stop" {
		return nil
	}
	written, _ := s.describe(ctx, call, in) // starting says what is wrong with it
	i.bind("connections", s.connectionsDigest(written))
	i.Effects[0].Action, i.Effects[0].Message = connector.Start, "is started"
	for _, stream := range in.deployed.Resync {
		i.Effects = append(i.Effects, connector.Effect{Action: connector.RemoveRows, Stream: stream, Message: "is resynced, as an earlier plan asked, which empties its target"})
	}
	i.bind("pipeline", []any{in.deployed.Resync, in.deployed.Done})
	return nil
}

// shown returns the plan cut to size, with the arguments that say more than the config does.
func (i *intent) shown(arguments *setting.Value) changePlan {
	const longest, room = 500, op.ResultBytes * 2 / 3
	shown := i.changePlan
	_, others := arguments.Split("config", "params", "overlay", "hash", "idempotency_key")
	for _, entry := range others.Entries {
		value := json.RawMessage(entry.Value.JSON())
		if entry.Key == "env" {
			names := entry.Value.Clone()
			for _, variable := range names.Entries {
				*variable.Value = setting.Value{Shape: setting.Text, Text: trust.Mask}
			}
			value = names.JSON()
		}
		if len(value) > longest {
			value, shown.Truncated = op.Marshal(fault.Cut(string(value), longest)), true
		}
		shown.Arguments = append(shown.Arguments, setting.Pair[json.RawMessage]{Key: entry.Key, Value: value})
	}
	var many [4]bool
	shown.Changes, many[0] = fitChanges(i.Changes, room/4)
	shown.Skipped, many[1] = op.Fit(i.Skipped, room/12)
	shown.Findings, many[2] = op.Fit(i.Findings, room/8)
	shown.Effects = nil
	for j := range i.Effects {
		shown.Truncated = cutDDL(&i.Effects[j], room/6) || shown.Truncated
	}
	shown.Effects, many[3] = op.Fit(i.Effects, room-len(op.Marshal(shown)))
	shown.Truncated = shown.Truncated || slices.Contains(many[:], true)
	return shown
}

func (p *changePlan) show(screen *op.Screen) {
	for _, pairs := range []setting.Pairs[json.RawMessage]{p.Arguments, p.Params} {
		for _, pair := range pairs {
			screen.Line("  %s: %s", pair.Key, pair.Value)
		}
	}
	if p.Templates != "" {
		screen.Line("  made of %s", p.Templates)
	}
	(&planned{Changes: p.Changes, Effects: p.Effects, Skipped: p.Skipped, reported: p.reported}).Show(screen)
}
