package sqltable

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

func (w *writer) refresh(ctx context.Context, t *target) error {
	table, err := w.session.Describe(ctx, t.table.Name)
	if err == nil {
		t.setTable(table)
	}
	return err
}

// migrate changes the table until the batch needs no more changes.
func (w *writer) migrate(ctx context.Context, t *target, batch *record.Batch) (*plan, error) {
	// A column is made or settled, then perhaps widened, then found to fit.
	const rounds = 3
	for range rounds {
		p, err := t.plan(batch)
		if err != nil || len(p.changes) == 0 {
			return p, err
		}
		if err := w.apply(ctx, t, batch.Stream, p.changes...); err != nil {
			return nil, err
		}
	}
	return nil, fault.New(fault.SinkDrift, "the table %s still does not fit the rows after it was changed", t.table.Name).
		Suggest("Check whether something else is changing it.")
}

// apply makes each change against a current description. Only a run of Adds can share one.
func (w *writer) apply(ctx context.Context, t *target, stream string, changes ...Change) error {
	for i, change := range changes {
		ddl, err := w.session.Apply(ctx, t.table, change)
		if err != nil {
			return err
		}
		w.note(t, stream, change, ddl)
		if i+1 == len(changes) || change.Kind != Add || changes[i+1].Kind != Add {
			if err := w.refresh(ctx, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) note(t *target, stream string, change Change, ddl []string) {
	for _, field := range change.Fields {
		t.fresh[t.dialect.Fold(field.Name)] = field.Untyped
	}
	t.created = t.created || change.Kind == Create
	switch {
	case w.report != nil && len(ddl) > 0:
		w.report(change.effect(t, stream, ddl))
	case change.Kind != Create && change.Kind != Settle:
		warning := fault.New(fault.SinkDrift, "had to %s", change.Describe(t.dialect, t.table)).InField(change.field(t.table)).
			Suggest("Nothing, if that was meant. With on_drift set to fail, no column is added or widened. PostgreSQL and SQLite undo the change if its rows are not committed.")
		warning.Stream = stream
		w.run.Warn(warning)
	}
}
