package sqltable

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// targetOf prepares a stream's table when the first stream reaches it, and looks at it again in each later transaction.
func (w *writer) targetOf(ctx context.Context, batch *record.Batch) (*target, error) {
	stream, object := batch.Stream, batch.Origin.Object
	if t := w.byStream[stream]; t != nil {
		return t, w.reenter(ctx, t)
	}
	table, err := w.session.Find(ctx, w.database.TableFor(w.run.Table, stream, object != nil && object.Qualified))
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(w.targets, func(t *target) bool { return t.table.SQL == table.SQL }); i >= 0 {
		t := w.targets[i]
		if err := w.reenter(ctx, t); err != nil {
			return nil, err
		}
		w.byStream[stream] = t
		return t, w.checkTarget(t, stream)
	}
	t := &target{settings: w.run.settingsFor(stream), dialect: w.session, table: table, stream: stream, resumes: w.run.Read.Resumes(), fresh: map[string]bool{}}
	if err := w.prepare(ctx, t); err != nil {
		return nil, err
	}
	w.targets, w.byStream[stream] = append(w.targets, t), t
	return t, nil
}

func (w *writer) enter(ctx context.Context, t *target) error {
	t.entered = true
	// Plain appends to an existing table do not depend on what it holds, so they may overlap.
	if w.run.Write != connector.Append || !t.table.Exists {
		if err := w.session.Claim(ctx, t.table); err != nil {
			return err
		}
	}
	return w.refresh(ctx, t)
}

func (w *writer) reenter(ctx context.Context, t *target) error {
	if t.entered {
		return nil
	}
	was := t.table.ID
	err := w.enter(ctx, t)
	if err == nil && was != "" && was != t.table.ID {
		return replaced(t.table)
	}
	return err
}

func (w *writer) prepare(ctx context.Context, t *target) error {
	if err := w.enter(ctx, t); err != nil {
		return err
	}
	if err := w.checkTarget(t, t.stream); err != nil {
		return err
	}
	if !t.table.Exists {
		if w.run.Write == connector.Delete {
			return nothingToDeleteFrom(t.table.Name)
		} else if w.run.RequireTable {
			return fault.New(fault.SinkDrift, "there is no table %s", t.table.Name).At("table").Suggest("Create it, or let the sink do so.")
		}
		return nil
	}
	if err := w.makeRoom(ctx, t); err != nil {
		return err
	}
	return w.apply(ctx, t, t.stream, t.renames()...)
}

// makeRoom deals with the rows that a table already has.
func (w *writer) makeRoom(ctx context.Context, t *target) error {
	// The rows of a table that the run deletes from are not the stream's.
	if w.run.Resyncs(t.stream) && w.run.Write != connector.Delete && w.run.Write != connector.Overwrite {
		t.replacing = true
		return w.clear(ctx, t)
	}
	ours := w.held[t.stream] != "" || len(w.entries.streamsIn(t.table)) > 0
	if w.run.Write != connector.Overwrite && (w.run.Write != "" || ours) {
		return nil
	}
	hasRows, err := w.session.HasRows(ctx, t.table)
	if err != nil || !hasRows {
		return err
	}
	if w.run.Write == "" {
		return w.run.notEmpty(t.table.Name)
	}
	t.replacing = true
	return w.clear(ctx, t)
}

func (w *writer) clear(ctx context.Context, t *target) error {
	if err := w.tellRemoval(ctx, t); err != nil {
		return err
	}
	return w.session.Clear(ctx, t.table)
}

func (w *writer) tellRemoval(ctx context.Context, t *target) error {
	if w.run.Removing == nil {
		return nil
	}
	rows, err := w.session.Count(ctx, t.table)
	if err != nil {
		return err
	}
	return w.run.Removing(rows)
}
