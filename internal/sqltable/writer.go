package sqltable

import (
	"cmp"
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// writer takes all of a run's streams into one transaction.
type writer struct {
	*sink
	session  Session
	warn     func(*fault.Error)
	warned   []string
	targets  []*target
	byStream map[string]*target
	// report is set in a rehearsal, where it takes the place of the warnings about changes.
	report func(connector.Effect)
}

func (w *writer) Write(ctx context.Context, batch *record.Batch, reject connector.Reject) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t, err := w.targetOf(ctx, batch)
	if err != nil {
		return err
	}
	p, err := w.migrate(ctx, t, batch)
	if err != nil {
		return err
	}
	for _, warning := range p.warnings {
		if !slices.Contains(w.warned, warning.Message) {
			w.warned, warning.Stream = append(w.warned, warning.Message), batch.Stream
			w.warn(warning)
		}
	}
	if batch.Rows == 0 {
		return nil
	}
	if len(p.places) == 0 {
		return batch.Blame(0, fault.New(fault.SinkDrift, "the row has no column that can be written to %s", t.table.Name).
			Suggest("Check that this is the right table, and that the columns' names match."))
	}
	return w.load(ctx, t, p, batch, reject)
}

// targetOf prepares a stream's table when the first stream reaches it.
func (w *writer) targetOf(ctx context.Context, batch *record.Batch) (*target, error) {
	stream, object := batch.Stream, batch.Origin.Object
	if t := w.byStream[stream]; t != nil {
		return t, nil
	}
	table, err := w.session.Find(ctx, w.database.TableFor(w.settings.Table, stream, object != nil && object.Qualified))
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(w.targets, func(t *target) bool { return t.table.SQL == table.SQL })
	if i < 0 {
		t := &target{settings: &w.settings, dialect: w.session, table: table, stream: stream, fresh: map[string]bool{}}
		if err := w.prepare(ctx, t); err != nil {
			return nil, err
		}
		i, w.targets = len(w.targets), append(w.targets, t)
	}
	w.byStream[stream] = w.targets[i]
	return w.targets[i], nil
}

func (w *writer) prepare(ctx context.Context, t *target) error {
	// Plain appends to an existing table do not depend on what it holds, so they may overlap.
	if w.settings.Write != connector.Append || !t.table.Exists {
		if err := w.session.Claim(ctx, t.table); err != nil {
			return err
		}
	}
	if err := w.refresh(ctx, t); err != nil {
		return err
	}
	if !t.table.Exists {
		if w.settings.Write == connector.Delete {
			return NothingToDeleteFrom(t.table.Name)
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
	if w.settings.Write != "" && w.settings.Write != connector.Overwrite {
		return nil
	}
	hasRows, err := w.session.HasRows(ctx, t.table)
	if err != nil || !hasRows {
		return err
	}
	if w.settings.Write == "" {
		return NotEmpty(t.table.Name)
	}
	t.replacing = true
	return w.session.Clear(ctx, t.table)
}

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
			Suggest("Nothing, if that was meant. With on_drift set to fail, no column is added or widened.")
		warning.Stream = stream
		w.warn(warning)
	}
}

func (w *writer) load(ctx context.Context, t *target, p *plan, batch *record.Batch, reject connector.Reject) error {
	load := &Load{Table: t.table, Mode: connector.Append, Rows: batch.With(nil, p.columns), Given: p.given, Places: p.places, Key: p.key}
	if w.settings.Keyed() {
		load.Mode = w.settings.Write
	}
	kept, err := refuse(p.refusals, batch.Rows, reject)
	if err != nil {
		return err
	}
	if kept != nil {
		load.Rows = load.Rows.Take(kept)
	}
	if load.Rows.Rows == 0 {
		return nil
	}
	t.written += load.Rows.Rows
	load.Reject = func(row int, cause *fault.Error) error {
		if t.written--; kept != nil {
			row = kept[row]
		}
		return reject(row, cause)
	}
	return w.session.Load(ctx, load)
}

// refuse rejects each row once, in order, and lists the others. The list is nil if none was refused.
func refuse(refusals []refusal, rows int, reject connector.Reject) ([]int, error) {
	if len(refusals) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(refusals, func(a, b refusal) int { return cmp.Compare(a.row, b.row) })
	refusals = slices.CompactFunc(refusals, func(a, b refusal) bool { return a.row == b.row })
	kept := make([]int, 0, rows)
	for row := range rows {
		if len(refusals) == 0 || refusals[0].row != row {
			kept = append(kept, row)
			continue
		}
		if err := reject(row, refusals[0].cause); err != nil {
			return nil, err
		}
		refusals = refusals[1:]
	}
	return kept, nil
}

func (w *writer) Commit(ctx context.Context) error {
	for _, t := range w.targets {
		if t.replacing && t.written == 0 && !w.settings.AllowEmpty {
			return fault.New(fault.SinkEmpty, "there are no rows to overwrite %s with, so its rows were kept", t.table.Name).
				Suggest("Check the source, or set allow_empty on the sink if the table should be emptied.")
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return w.session.Commit(ctx)
}

func (w *writer) Close() error { return w.session.Close() }
