package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/plan"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

type planArguments struct {
	resolvedArguments
	Revision int      `json:"revision" min:"1" doc:"With pipeline: go back to this revision."`
	Resync   []string `json:"resync" all:"*" doc:"Streams to copy again from the start, replacing their rows; * is all."`
	Remove   bool     `json:"remove" doc:"Remove the pipeline, with its replication slot and dead letters."`
	Force    bool     `json:"force" doc:"With remove: also if its slot cannot be dropped."`
}

// proposal is a change to a pipeline, worked out from the arguments and the store alone. So deploy and apply come to the same.
type proposal struct {
	*plan.Plan
	name, stamp, hash string
	remove, force     bool
	// deployment is nil for a pipeline that is not deployed. old is nil for a new one, and wanted for a removal.
	deployment  *store.Deployment
	old, wanted *version
	// oneRun says that it is a resync of a pipeline that stays undeployed.
	oneRun bool

	runs    *supervisor.Supervisor
	records *store.Store
}

// version is a definition with what its text says.
type version struct {
	resolvedArguments
	text    *spec.Pipeline
	outline *spec.Outline
}

func (s *Service) versionOf(ctx context.Context, call *op.Call, in resolvedArguments) (*version, fault.List) {
	text, findings := s.describe(ctx, call, in)
	return &version{in, text, text.Outline(recalled(s.definition(call, in)).Params)}, findings
}

func (in *planArguments) check() error {
	switch {
	case in.Config == "" && in.Pipeline == "":
		return fault.New(fault.InvalidArgument, "config is missing or empty").Suggest("Give a pipeline file as config, or pipeline with revision, resync or remove.")
	case in.Revision > 0 && in.Config != "":
		return fault.New(fault.InvalidArgument, "revision and config were both given").Suggest("To go back, give pipeline and revision.")
	case in.Remove && (in.Revision > 0 || len(in.Resync) > 0):
		return fault.New(fault.InvalidArgument, "remove cannot go with revision or resync")
	case in.Force && !in.Remove:
		return fault.New(fault.InvalidArgument, "force goes only with remove")
	}
	return nil
}

// propose returns a config's errors as a fault.List.
func (s *Service) propose(ctx context.Context, call *op.Call, in planArguments) (p *proposal, err error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	if len(spec.Split(in.Config)) > 1 {
		if err := in.narrow(false); err != nil {
			return nil, err
		}
	}
	call.Stdin, call.Stdout = nil, nil // a server has none to lend
	p = &proposal{name: in.Pipeline, remove: in.Remove, force: in.Force}
	if p.runs, p.records, err = s.runs(call); err != nil {
		return nil, err
	}
	if in.Config != "" {
		var findings fault.List
		if p.wanted, findings = s.versionOf(ctx, call, in.resolvedArguments); findings.Err() != nil {
			return nil, findings.Err()
		}
		if p.name = p.wanted.text.Name; in.Pipeline != "" && in.Pipeline != p.name {
			return nil, fault.New(fault.InvalidArgument, "the config is of the pipeline %s, not %s", fault.Quote(p.name), fault.Quote(in.Pipeline)).Suggest("Leave pipeline out.")
		}
		if err := s.claimName(ctx, call, p.name); err != nil {
			return nil, err
		}
	}
	if err := s.recallVersions(ctx, call, p, in); err != nil {
		return nil, err
	}
	var old, wanted *spec.Outline
	if p.old != nil {
		old = p.old.outline
	}
	if p.remove {
		old = cmp.Or(old, &spec.Outline{Own: spec.Part{ID: p.name}})
	} else if wanted = p.wanted.outline; len(in.Resync) > 0 {
		if err := checkResync(in.Resync, wanted); err != nil {
			return nil, err
		}
	}
	if p.Plan = plan.New(old, wanted, supervisor.Union(in.Resync, nil)); !p.Edits {
		p.wanted = p.old
	}
	// A plan that sets off a resync which an earlier one has left must say so itself.
	if pending := p.pending(); len(pending) > 0 && (p.Restarts() || (p.deployment.Stopped && !p.wanted.text.Stopped)) {
		p.Plan = plan.New(old, wanted, supervisor.Union(in.Resync, pending))
	}
	if in.Config == "" {
		// The caller has not seen the stored secrets, and must not get a hash of them.
		p.hash = p.Hash(p.stamp, nil, p.name, in.Remove, in.Force, in.Revision, string(op.Marshal(in.paramTexts())))
	} else {
		p.hash = p.Hash(p.stamp, wanted, p.name, in.Remove, in.Force)
	}
	return p, nil
}

func (in *paramsArgument) paramTexts() map[string]string {
	texts := map[string]string{}
	for _, param := range in.Params {
		texts[param.Key] = param.Value.Text
	}
	return texts
}

// recallVersions fills in what the store has: the present definition and, without a config, the wanted one.
func (s *Service) recallVersions(ctx context.Context, call *op.Call, p *proposal, in planArguments) error {
	var present, asked *store.Revision
	holdsState, missing := false, error(supervisor.NotDeployed(p.name, nil))
	err := p.records.View(ctx, func(tx *store.Tx) (err error) {
		if p.stamp, p.deployment, err = supervisor.Stamp(tx, p.name); err != nil {
			return err
		}
		number := store.LastRun
		if p.deployment != nil {
			number = p.deployment.Revision
		} else if holdsState, err = tx.HoldsState(p.name); err != nil {
			return err
		} else if _, absent := supervisor.Deployed(tx, p.name); absent != nil {
			missing = absent
		}
		if present, err = tx.Revision(p.name, number); err == nil {
			asked, err = tx.Revision(p.name, cmp.Or(in.Revision, number))
		}
		return err
	})
	creating := p.deployment == nil && in.Config != "" && !in.Remove
	switch {
	case err != nil || creating:
		return err
	case present == nil && (!holdsState || !in.Remove):
		return missing
	case present == nil:
		p.old, p.wanted = p.wanted, nil
		return nil
	case p.deployment == nil && !in.Remove && (len(in.Resync) == 0 || in.Revision > 0):
		return missing
	case asked == nil:
		return fault.New(fault.NotFound, "%s has no revision %d", fault.Quote(p.name), in.Revision).Suggest("inspect lists its revisions.")
	}
	definition, err := p.records.Unseal(present)
	if err == nil {
		p.old, _ = s.versionOf(ctx, call, recalled(definition)) // what has gone wrong with it does not keep it from being replaced
	}
	if in.Remove {
		// A config may bring an address that works, where the stored one no longer does.
		if p.old, p.wanted = cmp.Or(p.wanted, p.old), nil; in.Force {
			return nil
		}
	}
	if err != nil || in.Remove || in.Config != "" {
		return err
	}
	if definition, err = p.records.Unseal(asked); err == nil {
		err = in.recall(call, definition)
	}
	if err != nil {
		return err
	}
	var findings fault.List
	p.wanted, findings = s.versionOf(ctx, call, in.resolvedArguments)
	p.oneRun = p.deployment == nil
	return findings.Err()
}

// certain reports whether a name from the text alone is a stream's, rather than a pattern or a directive.
func certain(name string) bool {
	return name != "" && !strings.ContainsAny(name, "*?[") && !strings.Contains(name, "${")
}

// mayHave is as sure as the text alone allows.
func mayHave(outline *spec.Outline, stream string) bool {
	names := outline.Names(true)
	return stream == connector.EveryStream || len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !certain(name) || outline.Means(stream, name) })
}

func checkResync(streams []string, outline *spec.Outline) error {
	if !outline.Resumes() {
		return fault.New(fault.InvalidArgument, "resync needs a position, and a full read keeps none").Suggest("Leave it out: each run reads everything.")
	}
	for _, stream := range streams {
		if !mayHave(outline, stream) {
			return fault.New(fault.NotFound, "the source has no stream %s to resync", fault.Quote(stream)).Suggest("%s", fault.Choose(stream, outline.Names(true)))
		}
	}
	return nil
}

// pending is what is left of an earlier resync. It was agreed to for the targets of that time, and lapses with them.
func (p *proposal) pending() []string {
	if p.remove || p.deployment == nil || !p.wanted.outline.Resumes() || p.Retargets {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.deployment.Resync), func(stream string) bool { return !mayHave(p.wanted.outline, stream) })
}

// resyncs is all that the next run would start again.
func (p *proposal) resyncs() []string { return supervisor.Union(p.Resync, p.pending()) }
