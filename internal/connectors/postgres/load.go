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

func (s *session) load(ctx context.Context, t *target, load *sqltable.Load) error {
	direct := func() error {
		return s.copyRows(ctx, destination{t, t.tableName, sqltable.List(load.Places, ", ", load.Table.Quoted)}, t.typesAt(load.Places), load.Rows)
	}
	switch plain := t.stage == nil && !s.needsStage(t, load); {
	case plain && !s.run.Tolerant:
		return direct()
	case plain || s.likelyNew(t, load):
		if err := s.endCopy(); err != nil {
			return err
		}
		err := s.attempt(ctx, func() error {
			if err := direct(); err != nil {
				return err
			}
			return s.endCopy()
		})
		// The stage sorts out whatever the server had against the rows.
		if err == nil || s.pg.IsClosed() {
			return err
		}
		t.crowded = true
	}
	// Where a change may be rejected, the one before it must be there to stand.
	if !s.run.Tolerant {
		load = load.Thinned()
	}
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

// likelyNew reports whether an upsert is worth trying as a plain COPY, which the primary key stops if a row is not new.
func (s *session) likelyNew(t *target, load *sqltable.Load) bool {
	return load.Steps != nil && t.stage == nil && !t.crowded && t.keyedBy(load.Key) && !s.waits(t) && !t.needsDefaults(load) &&
		!slices.ContainsFunc(load.Rows.Changes, func(c record.Change) bool { return c.Op != record.Snapshot && c.Op != record.Insert })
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
