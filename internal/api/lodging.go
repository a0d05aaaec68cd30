package api

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

// lodged is what a pipeline has made in its source, with the way to remove it.
type lodged struct {
	*connector.Lodging
	vacate func(context.Context) error
}

// lodgingOf returns nil if a version has nothing in its source.
func (s *Service) lodgingOf(ctx context.Context, call *op.Call, records *store.Store, v *version) (*lodged, error) {
	if v == nil || (v.text.Plan.Source != nil && v.outline.Read != connector.CDC) {
		return nil, nil
	}
	pipeline, findings := s.load(ctx, call, v.resolvedArguments, toRead)
	if !usable(pipeline.Source, pipeline.Plan.Source != nil, findings) {
		return nil, cmp.Or(findings.Err(), error(fault.New(fault.SourceFailed, "the source cannot be used")))
	}
	source, able := pipeline.Plan.Source.(connector.Lodger)
	if !able {
		return nil, nil
	}
	explain := func(err error) error {
		if err == nil {
			return nil
		}
		return pipeline.Explain(pipeline.Plan.SourceError(err))
	}
	notes := records.Notes(pipeline.Name)
	lodging, err := source.Lodging(ctx, notes)
	if lodging == nil {
		return nil, explain(err)
	}
	return &lodged{lodging, func(ctx context.Context) error { return explain(source.Vacate(ctx, notes)) }}, nil
}

// leftBy returns what one version has in its source and another, which may be nil, does not go on with.
func (s *Service) leftBy(ctx context.Context, call *op.Call, records *store.Store, leaving, staying *version) (*lodged, error) {
	if staying != nil && leaving != nil && reflect.DeepEqual(leaving.outline.Source, staying.outline.Source) {
		return nil, nil
	}
	left, err := s.lodgingOf(ctx, call, records, leaving)
	if left == nil {
		return nil, err
	}
	if kept, err := s.lodgingOf(ctx, call, records, staying); err != nil || (kept != nil && kept.Name == left.Name) {
		return nil, err
	}
	return left, nil
}

// foreseeVacating returns the name of what would go, if it finds that.
func (s *Service) foreseeVacating(ctx context.Context, call *op.Call, p *proposal, leaving, staying *version, sight *dryRun) (name string) {
	switch left, err := s.leftBy(ctx, call, p.records, leaving, staying); {
	case err != nil:
		problem := fault.From(err, fault.SourceFailed)
		sight.Skipped = append(sight.Skipped, skipped{"slot", problem.Code, problem.Message, cmp.Or(problem.Suggestion, problem.Code.Describe().Remedy), problem.ConfigPath})
	case left != nil:
		effect := connector.Effect{Action: connector.DropSlot, Target: left.Name, Message: "drops " + left.What}
		if name = left.Name; !left.Gone && !slices.ContainsFunc(sight.Effects, func(e connector.Effect) bool { return e.Target == effect.Target }) {
			sight.Effects = slices.Insert(sight.Effects, 0, effect)
		}
	}
	return name
}

// everySource lists a version for each source that a pipeline has had, the present one first.
func (s *Service) everySource(ctx context.Context, call *op.Call, p *proposal) ([]*version, error) {
	var revisions []*store.Revision
	err := p.records.View(ctx, func(tx *store.Tx) (err error) {
		if revisions, err = tx.Revisions(p.name, math.MaxInt32); err != nil {
			return err
		}
		last, err := tx.Revision(p.name, store.LastRun)
		if last != nil {
			revisions = append(revisions, last)
		}
		return err
	})
	versions := []*version{p.old}
	for _, revision := range revisions {
		definition, unopened := p.records.Open(revision)
		if unopened != nil {
			continue
		}
		v, _ := s.versionOf(ctx, call, recalled(definition))
		if !slices.ContainsFunc(versions, func(known *version) bool {
			return known != nil && reflect.DeepEqual(known.outline.Source, v.outline.Source)
		}) {
			versions = append(versions, v)
		}
	}
	return versions, err
}

func (s *Service) foreseeRemoval(ctx context.Context, call *op.Call, p *proposal, sight *dryRun) error {
	ctx, cancel := context.WithTimeout(ctx, readingTime)
	defer cancel()
	letters, err := p.records.Letters(p.name).Due(ctx)
	if err != nil {
		return err
	}
	if len(letters) > 0 {
		sight.Effects = append(sight.Effects, connector.Effect{Action: connector.DiscardLetters, Target: p.name, Rows: new(int64(len(letters))), Message: "discards its dead letters"})
	}
	versions, err := s.everySource(ctx, call, p)
	if err != nil {
		return err
	}
	var found []string
	for _, v := range versions {
		found = append(found, s.foreseeVacating(ctx, call, p, v, nil, sight))
	}
	sight.Findings, err = strandedSlots(ctx, p, found)
	return err
}

// strandedSlots warns of each that the pipeline has made and that has not been found, as when a variable has come to name another server.
func strandedSlots(ctx context.Context, p *proposal, found []string) (warnings fault.List, _ error) {
	names, err := p.records.Notes(p.name).Values(ctx, connector.LodgingMark)
	for _, name := range names {
		if !slices.Contains(found, name) {
			warnings = append(warnings, mayRemain(name+" is in no source that could be reached"))
		}
	}
	return warnings, err
}

// vacate removes what one version has in its source and the other does not go on with.
func (s *Service) vacate(ctx context.Context, call *op.Call, p *proposal, leaving, staying *version) *fault.Error {
	left, err := s.leftBy(ctx, call, p.records, leaving, staying)
	if left != nil {
		err = left.vacate(ctx)
	}
	if err == nil {
		return nil
	}
	return fault.From(err, fault.SourceFailed)
}

// mayRemain warns that a slot was not dropped.
func mayRemain(why any) *fault.Error {
	warning := fault.New(fault.SourceSlot, "a replication slot of an earlier source may remain: %s", fmt.Sprint(why)).
		Suggest("It keeps that server's log. Look for penstock_* in its pg_replication_slots and pg_publication, and drop what no pipeline uses.")
	warning.Severity = fault.SeverityWarning
	return warning
}
