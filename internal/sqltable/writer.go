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
	batch, err := t.withOmittedKey(given)
	if err == nil && w.run.Write == connector.Upsert {
		batch, err = t.withGoneMembers(batch)
	}
	if err != nil {
		return err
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
