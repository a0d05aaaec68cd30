package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (s *session) Load(ctx context.Context, load *sqltable.Load) error {
	t := s.targetOf(load.Table)
	for _, place := range load.Places {
		if column := t.columns[place]; column.sequence != "" && column.kind.Keeps() == record.Int && load.Mode != connector.Delete {
			t.counted[place] = true
		}
	}
	return writing.explain(ctx, "write to "+load.Table.Name, s.load(ctx, t, load))
}

// COPY takes new rows several times faster than a merge, which for so many is worth merging the other changes first.
const manyNew = 500

func (s *session) load(ctx context.Context, t *target, load *sqltable.Load) error {
	switch plain := t.stage == nil && !s.needsStage(t, load); {
	case plain && !s.run.Tolerant:
		return s.copyDirectly(ctx, t, load)
	case plain || (t.stage == nil && t.refusesKnown(load) && load.OnlyInserts() && !s.waits(t) && !t.needsDefaults(load)):
		return s.loadAsNew(ctx, t, load)
	case len(load.Steps) < manyNew || !s.mayMergeEarly(t) || !t.refusesKnown(load):
		return s.loadByStage(ctx, t, load)
	}
	born, others := load.Born()
	fresh := load.Take(born)
	if len(born) < manyNew || t.needsDefaults(fresh) {
		return s.loadByStage(ctx, t, load)
	}
	if len(others) > 0 {
		if err := s.stageRows(ctx, t, load.Take(others)); err != nil {
			return err
		}
	}
	if t.stage != nil {
		if err := s.merge(ctx, t); err != nil {
			return err
		}
	}
	return s.loadAsNew(ctx, t, fresh)
}

func (s *session) copyDirectly(ctx context.Context, t *target, load *sqltable.Load) error {
	return s.copyRows(ctx, destination{t, t.tableName, sqltable.List(load.Places, ", ", load.Table.Quoted)}, t.typesAt(load.Places), load.Rows)
}

// loadAsNew tries a plain COPY. The stage sorts out whatever the server has against the rows.
func (s *session) loadAsNew(ctx context.Context, t *target, load *sqltable.Load) error {
	if err := s.endCopy(); err != nil {
		return err
	}
	err := s.attempt(ctx, func() error {
		if err := s.copyDirectly(ctx, t, load); err != nil {
			return err
		}
		return s.endCopy()
	})
	if err == nil || s.pg.IsClosed() {
		return err
	}
	t.crowded = true
	return s.loadByStage(ctx, t, load)
}

func (s *session) loadByStage(ctx context.Context, t *target, load *sqltable.Load) error {
	if err := s.stageRows(ctx, t, load); err != nil {
		return err
	}
	switch {
	case s.immediate(t):
		return s.mergeOne(ctx, t, load.Refuse)
	case s.run.Tolerant:
		return s.sift(ctx, t, load)
	}
	return nil
}

// immediate reports whether a table's rows are put in place, or rejected, as they come.
func (s *session) immediate(t *target) bool { return s.run.Tolerant && !s.waits(t) }

// refusesKnown reports whether a change log's new rows are worth trying as a plain COPY, which the primary key stops if one is not new.
func (t *target) refusesKnown(load *sqltable.Load) bool {
	return load.Steps != nil && !t.crowded && !t.diverts && t.keyedBy(load.Key)
}

// mayMergeEarly reports whether nothing depends on the order of a table's changes, or on their being merged together.
// Where a change may be rejected, the one before it must be there to stand.
func (s *session) mayMergeEarly(t *target) bool {
	return !s.run.Tolerant && len(t.links) == 0 && !t.defers
}

// keyedBy reports whether the columns are those of a primary key that is checked at once.
func (t *target) keyedBy(places []int) bool {
	return t.promptKey && len(places) == len(t.key) && !slices.ContainsFunc(places, func(place int) bool { return !slices.Contains(t.key, t.columns[place].Name) })
}

func (t *target) typesAt(places []int) []*columnType {
	types := make([]*columnType, len(places))
	for i, place := range places {
		types[i] = t.columns[place].kind
	}
	return types
}

// needsStage reports whether COPY cannot put the rows in place now.
func (s *session) needsStage(t *target, load *sqltable.Load) bool {
	return t.needsDefaults(load) || load.Mode != connector.Append || s.waits(t)
}

func (t *target) needsDefaults(load *sqltable.Load) bool {
	for i, place := range load.Places {
		if t.columns[place].Default != "" && len(load.Rows.Columns[i].Absent) > 0 {
			return true
		}
	}
	return false
}
