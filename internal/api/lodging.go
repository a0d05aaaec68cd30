package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// lodged is what a pipeline has made in one of its sources, with the way to remove it.
type lodged struct {
	*connector.Lodging
	reader *engine.Reader
	vacate func(context.Context) error
}

// lodger is a source that reads changes, in a pipeline that has been resolved.
type lodger struct {
	*engine.Reader
	pipeline *spec.Pipeline
}

func logsOf(pipeline *spec.Pipeline) (readers []*engine.Reader) {
	for _, lane := range pipeline.Graph.Lanes {
		for _, feed := range lane.Feeds {
			// Of a source that cannot be built, the read is not known.
			if reader := cmp.Or(feed.Log, feed.Reader); (reader.Source == nil || reader.Read() == connector.CDC) && !slices.Contains(readers, reader) {
				readers = append(readers, reader)
			}
		}
	}
	return readers
}

// lodgersOf takes a nil version for none. It returns those that can be used, even with an error.
func (s *Service) lodgersOf(ctx context.Context, call *op.Call, v *version) (lodgers []lodger, err error) {
	if v == nil || (len(v.text.Graph.Lanes) > 0 && len(logsOf(v.text)) == 0) {
		return nil, nil
	}
	pipeline, findings := s.load(ctx, call, v.resolvedArguments, toRead)
	if len(pipeline.Graph.Lanes) == 0 {
		return nil, findings.Err()
	}
	for _, reader := range logsOf(pipeline) {
		if usable(pipeline.Source(reader), reader.Source != nil, findings) {
			lodgers = append(lodgers, lodger{reader, pipeline})
		} else {
			err = cmp.Or(findings.Err(), error(fault.New(fault.SourceFailed, "the source cannot be used")))
		}
	}
	return lodgers, err
}

// lodging returns nil if the notes know of nothing in this source.
func (l lodger) lodging(ctx context.Context, notes connector.Notes) (*lodged, error) {
	source, able := l.Source.(connector.Lodger)
	if !able {
		return nil, nil
	}
	explain := func(err error) error {
		if err == nil {
			return nil
		}
		return l.pipeline.Explain(l.Error(err))
	}
	lodging, err := source.Lodging(ctx, notes)
	if lodging == nil {
		return nil, explain(err)
	}
	return &lodged{lodging, l.Reader, func(ctx context.Context) error { return explain(source.Vacate(ctx, notes)) }}, nil
}

// leftBy returns what one version has in its sources and another, which may be nil, does not go on with.
// With an error it returns those that it is sure of.
func (s *Service) leftBy(ctx context.Context, call *op.Call, records *store.Store, leaving, staying *version) (left []lodged, _ error) {
	if leaving == nil || (staying != nil && sameLogs(leaving, staying)) {
		return nil, nil
	}
	lodgers, failure := s.lodgersOf(ctx, call, leaving)
	heirs, unknown := s.lodgersOf(ctx, call, staying)
	notes := records.Notes(leaving.text.Name)
	known, err := notes.Having(ctx, connector.LodgingMark)
	if err != nil {
		return nil, err
	}
	// A template has one for each destination that it has been run with.
	scopes := map[string]bool{"": true}
	for key := range known {
		scopes[engine.ScopeOf(key)] = true
	}
	for _, l := range lodgers {
		for _, scope := range slices.Sorted(maps.Keys(scopes)) {
			found, err := l.lodging(ctx, l.NotesIn(scope, notes))
			kept := false
			if found != nil {
				kept, err = inherited(ctx, found, heirs, leaving, notes)
				err = cmp.Or(unknown, err)
			}
			if failure = cmp.Or(failure, err); found != nil && !kept && err == nil {
				left = append(left, *found)
			}
		}
	}
	return left, failure
}

// inherited reports whether one of the heirs goes on with a lodging. One with a new ID has no notes of its own until it has run.
func inherited(ctx context.Context, found *lodged, heirs []lodger, leaving *version, notes connector.Notes) (bool, error) {
	for _, heir := range heirs {
		isNew := !slices.Contains(leaving.text.Graph.Lanes[0].Sources, heir.ID)
		if heir.ID != found.reader.ID && !isNew {
			continue
		}
		own, err := heir.lodging(ctx, heir.Notes(notes))
		if own == nil && err == nil && isNew {
			own, err = heir.lodging(ctx, found.reader.Notes(notes))
		}
		if err != nil || (own != nil && own.Name == found.Name) {
			return true, err
		}
	}
	return false, nil
}

// sameLogs reports whether two versions read changes from sources with the same settings.
func sameLogs(a, b *version) bool {
	logs := func(v *version) (sources []spec.Part) {
		for _, flow := range cmp.Or(v.outline, &spec.Outline{}).Flows {
			if flow.Read == connector.CDC {
				sources = append(sources, flow.Source)
			}
		}
		return sources
	}
	return reflect.DeepEqual(logs(a), logs(b))
}

// foreseeVacating returns the names of what would go, as far as it finds them.
func (s *Service) foreseeVacating(ctx context.Context, call *op.Call, p *proposal, leaving, staying *version, sight *dryRun) (names []string) {
	all, err := s.leftBy(ctx, call, p.records, leaving, staying)
	if err != nil {
		problem := fault.From(err, fault.SourceFailed)
		sight.Skipped = append(sight.Skipped, skippedFor("slot", problem))
	}
	for _, left := range all {
		effect := connector.Effect{Action: connector.DropSlot, Target: left.Name, Message: "drops " + left.What}
		if names = append(names, left.Name); !left.Gone && !slices.ContainsFunc(sight.Effects, func(e connector.Effect) bool { return e.Target == effect.Target }) {
			sight.Effects = slices.Insert(sight.Effects, 0, effect)
		}
	}
	return names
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
		definition, unopened := p.records.Unseal(revision)
		if unopened != nil {
			continue
		}
		v, _ := s.versionOf(ctx, call, recalled(definition))
		if !slices.ContainsFunc(versions, func(known *version) bool {
			return known != nil && sameLogs(known, v)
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
		found = append(found, s.foreseeVacating(ctx, call, p, v, nil, sight)...)
	}
	sight.Findings, err = strandedSlots(ctx, p, found)
	return err
}

// strandedSlots warns of each that the pipeline has made and that has not been found, as when a variable has come to name another server.
func strandedSlots(ctx context.Context, p *proposal, found []string) (warnings fault.List, _ error) {
	names, err := p.records.Notes(p.name).Having(ctx, connector.LodgingMark)
	for _, name := range slices.Sorted(maps.Values(names)) {
		if !slices.Contains(found, name) {
			found = append(found, name)
			warnings = append(warnings, mayRemain(name+" is in no source that could be reached"))
		}
	}
	return warnings, err
}

// vacate removes what one version has in its source and the other does not go on with.
func (s *Service) vacate(ctx context.Context, call *op.Call, p *proposal, leaving, staying *version) *fault.Error {
	all, err := s.leftBy(ctx, call, p.records, leaving, staying)
	for _, left := range all {
		err = cmp.Or(left.vacate(ctx), err)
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
