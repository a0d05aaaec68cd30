package sqltable

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// writer takes all of a run's streams into one transaction.
type writer struct {
	database Database
	run      Run
	session  Session
	// entries is empty in a run that keeps no positions. Held is what it had at the start.
	entries  Entries
	held     connector.Positions
	warned   []string
	targets  []*target
	byStream map[string]*target
	// schemas holds that of each stream's last batch.
	schemas map[string]*record.Schema
	// sourceKeys holds the key of each stream's current batch.
	sourceKeys map[string][]string
	// report is set in a rehearsal, where it takes the place of the warnings about changes.
	report func(connector.Effect)
}

func (w *writer) Write(ctx context.Context, batch *record.Batch, reject connector.Reject) error {
	err := w.write(ctx, batch, func(row int, cause *fault.Error) error {
		w.adviseOnKey(batch.Stream, cause)
		return reject(row, cause)
	})
	if coded, ok := errors.AsType[*fault.Error](err); ok && coded.Stream == "" {
		coded.Stream = batch.Stream
	}
	return w.advised(err)
}

func (w *writer) write(ctx context.Context, given *record.Batch, reject connector.Reject) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	given, err := w.run.shaped(given)
	if err != nil {
		return err
	}
	t, err := w.targetOf(ctx, given)
	if err != nil {
		return err
	}
	batch := given
	if w.run.Write == connector.Upsert {
		if batch, err = t.withGoneMembers(given); err != nil {
			return err
		}
	}
	if w.run.soft() && len(given.Columns) > 0 {
		if batch, err = withDeletedAt(batch); err == nil {
			batch, err = t.withBlanks(batch)
		}
		if err != nil {
			return err
		}
	}
	if w.run.Write != connector.Upsert {
		batch = batch.With(batch.Schema, batch.Columns)
		batch.Changes = nil
	}
	w.sourceKeys[batch.Stream] = given.Schema.Key
	err = w.writeAround(ctx, t, batch, reject)
	w.schemas[batch.Stream] = given.Schema
	return err
}

func (w *writer) writeRows(ctx context.Context, t *target, batch *record.Batch, reject connector.Reject) error {
	rename := t.possibleRename(w.schemas[batch.Stream], batch.Schema)
	if rename != nil {
		w.warnOnce(batch.Stream, rename)
	}
	p, err := w.migrate(ctx, t, batch)
	if err != nil {
		return err
	}
	for _, warning := range p.warnings {
		w.warnOnce(batch.Stream, warning)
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

func (w *writer) warnOnce(stream string, warning *fault.Error) {
	if !slices.Contains(w.warned, warning.Message) {
		w.warned, warning.Stream = append(w.warned, warning.Message), stream
		w.run.Warn(warning)
	}
}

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
		w.run.Warn(warning)
	}
}

func (w *writer) load(ctx context.Context, t *target, p *plan, batch *record.Batch, reject connector.Reject) error {
	steps := p.follow(t, batch.Changes)
	load := &Load{Table: t.table, Mode: connector.Append, Rows: batch.With(nil, p.columns), Given: p.given, Places: p.places, Key: p.key, Steps: steps}
	if w.run.Keyed() {
		load.Mode = w.run.Write
	}
	kept, err := refuse(p.refusals, batch.Rows, reject)
	if err != nil {
		return err
	}
	load.Reject = func(row int, cause *fault.Error) error {
		t.written--
		return reject(row, cause)
	}
	if kept != nil {
		load = load.Take(kept)
	}
	if load.Rows.Rows == 0 {
		return nil
	}
	t.written += load.Rows.Rows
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
		if t.replacing && t.written == 0 && w.run.Write == connector.Overwrite && !w.run.AllowEmpty {
			empty := fault.New(fault.SinkEmpty, "there are no rows to overwrite %s with, so its rows were kept", t.table.Name).
				Suggest("Check the source, or set allow_empty on the sink if the table should be emptied.")
			empty.Stream = t.stream
			return empty
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return w.advised(w.session.Commit(ctx))
}

func (w *writer) Close() error { return w.session.Close() }
