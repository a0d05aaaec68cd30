package sqltable

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Deletes is what a sink does with a row that its source has deleted.
type Deletes string

// The answers to a delete.
const (
	Hard Deletes = "hard"
	Soft Deletes = "soft"
)

// DeletedAt names the column that a soft delete sets.
const DeletedAt = "_deleted_at"

// Step is what a row of a Load does under Upsert.
type Step uint8

// The steps. A MoveTo or MoveAmend comes right after its MoveFrom.
const (
	// Put updates the row with its key, or adds it.
	Put Step = iota
	// Amend updates it, and is refused as Unstored if there is none.
	Amend
	// Flag updates it if there is one.
	Flag
	Remove
	// MoveFrom gives the row with its key, if there is one, the next row's key, in place of any row that has that.
	MoveFrom
	// MoveTo is then a Put, and MoveAmend an Amend.
	MoveTo
	MoveAmend
)

// Step returns what a row does.
func (l *Load) Step(row int) Step {
	if l.Steps == nil {
		return Put
	}
	return l.Steps[row]
}

// OnlyInserts reports whether its source says of no row that it may be stored already.
func (l *Load) OnlyInserts() bool {
	return !slices.ContainsFunc(l.Rows.Changes, func(c record.Change) bool { return c.Op != record.Snapshot && c.Op != record.Insert })
}

// Partial reports whether a row has an absent cell.
func (l *Load) Partial(row int) bool { return partial(l.Rows.Columns, row) }

func partial(columns []record.Column, row int) bool {
	for i := range columns {
		if columns[i].IsAbsent(row) {
			return true
		}
	}
	return false
}

// Refuse rejects a row, with the other half of the move that it starts.
func (l *Load) Refuse(row int, cause *fault.Error) error {
	other := *cause
	if err := l.Reject(row, cause); err != nil || l.Step(row) != MoveFrom {
		return err
	}
	return l.Reject(row+1, &other)
}

// Unstored refuses an Amend.
func Unstored(table string) *fault.Error {
	return fault.New(fault.SinkRejected, "the update leaves out the values that did not change, and %s has no row with its key to take them from", table).
		Suggest("Run with resync to copy the stream again. With REPLICA IDENTITY FULL on the source's table, updates carry every value.")
}

// withDeletedAt adds the column of soft deletes, which is NULL in a row that lives.
func withDeletedAt(batch *record.Batch) (*record.Batch, error) {
	if batch.Schema.Index(DeletedAt) >= 0 {
		return nil, fault.New(fault.ColumnConflict, "the rows have a column %s, which soft deletes need", DeletedAt).
			At("deletes").InField(DeletedAt).Suggest("Rename or drop it with a transform.")
	}
	schema, err := record.NewSchema(append(slices.Clip(batch.Schema.Fields), record.Field{Name: DeletedAt, Type: record.TimestampTZ}), batch.Schema.Key...)
	if err != nil {
		return nil, err
	}
	schema.Open = batch.Schema.Open
	times := record.NewColumn(record.TimestampTZ, batch.Rows)
	for row := range batch.Rows {
		if batch.Changes != nil && batch.Changes[row].Op.Removes() {
			times.AppendInt(cmp.Or(batch.Changes[row].Time, time.Now().UnixMicro()))
		} else {
			times.AppendNull()
		}
	}
	return batch.With(schema, append(slices.Clip(batch.Columns), times)), nil
}

// withBlanks gives NULL for all that the new rows of an open schema lack. One may
// take the place of a softly deleted row, whose values would otherwise show through.
func (t *target) withBlanks(batch *record.Batch) (*record.Batch, error) {
	if !batch.Schema.Open || batch.Changes == nil || slices.ContainsFunc(batch.Changes, func(c record.Change) bool { return c.Op.Updates() }) {
		return batch, nil
	}
	fields, columns, given := slices.Clone(batch.Schema.Fields), slices.Clone(batch.Columns), map[string]bool{}
	for _, field := range fields {
		given[t.dialect.Fold(field.Name)], given[t.dialect.Fold(t.settings.renamed(field.Name))] = true, true
	}
	for _, column := range t.table.Columns {
		own := column.Default != "" || column.Generated || column.Fixed
		if !own && !given[t.dialect.Fold(column.Name)] && !given[t.dialect.Fold(t.settings.renamed(column.Name))] {
			fields, columns = append(fields, record.Field{Name: column.Name, Untyped: true}), append(columns, record.AbsentColumn(record.String, batch.Rows))
		}
	}
	for i := range columns {
		columns[i].Absent = nil
	}
	schema, err := record.NewSchema(fields, batch.Schema.Key...)
	if err != nil {
		return nil, err
	}
	schema.Open = true
	return batch.With(schema, columns), nil
}

// writeAround writes the rows between a batch's truncates, and those in their turn.
func (w *writer) writeAround(ctx context.Context, t *target, batch *record.Batch, reject connector.Reject) error {
	start := 0
	upTo := func(end int) error {
		return w.writeRows(ctx, t, batch.Slice(start, end), func(row int, cause *fault.Error) error { return reject(start+row, cause) })
	}
	for row, change := range batch.Changes {
		if change.Op != record.Truncate {
			continue
		}
		if err := upTo(row); err != nil {
			return err
		}
		if err := w.truncate(ctx, t, batch.Slice(row, row+1)); err != nil {
			return err
		}
		start = row + 1
	}
	return upTo(batch.Rows)
}

func (w *writer) truncate(ctx context.Context, t *target, row *record.Batch) error {
	if w.run.Truncates == "skip" {
		return nil
	}
	sharing := w.entries.streamsIn(t.table)
	for stream, other := range w.byStream {
		if other == t {
			sharing = append(sharing, stream)
		}
	}
	if slices.ContainsFunc(sharing, func(stream string) bool { return stream != row.Stream }) {
		return fault.New(fault.SinkFailed, "%s was truncated, but %s also holds the rows of other streams", row.Stream, t.table.Name).
			Suggest("Run with resync for all the streams that share the table.")
	}
	if !w.run.soft() {
		return w.clear(ctx, t)
	} else if err := w.tellRemoval(ctx, t); err != nil {
		return err
	}
	place, _ := t.place(DeletedAt) // planning has made sure of it
	last := row.Schema.Index(DeletedAt)
	at, misfits := t.table.Columns[place].Type.Fit(row.Schema.Fields[last], &row.Columns[last])
	if len(misfits) > 0 {
		return t.misfit(fault.SinkDrift, t.table.Columns[place], &row.Columns[last], misfits[0])
	}
	return w.session.MarkAll(ctx, t.table, place, &at)
}

// follow fits a plan to a batch's changes, and returns their steps. A removal counts only for its key, whatever else
// it says of the old row, and a move is refused as a whole.
func (p *plan) follow(t *target, changes []record.Change) []Step {
	if changes == nil {
		return nil
	}
	mark := -1
	if t.settings.soft() {
		mark, _ = t.place(DeletedAt)
	}
	counts := func(place int) bool { return place == mark || slices.Contains(p.key, place) }
	steps := make([]Step, len(changes))
	var removals []int
	for row, change := range changes {
		switch op := change.Op; {
		case op == record.Update && partial(p.columns, row):
			steps[row] = Amend
		case op == record.MoveTo && partial(p.columns, row):
			steps[row] = MoveAmend
		case op == record.MoveTo:
			steps[row] = MoveTo
		case op == record.MoveFrom:
			steps[row], removals = MoveFrom, append(removals, row)
		case op == record.Delete && mark >= 0:
			steps[row], removals = Flag, append(removals, row)
		case op == record.Delete:
			steps[row], removals = Remove, append(removals, row)
		}
	}
	for i, place := range p.places {
		if c := &p.columns[i]; removals != nil && !counts(place) {
			c.Nulls, c.Absent = slices.Clone(c.Nulls), slices.Clone(c.Absent)
			for _, row := range removals {
				c.Nulls.Set(row)
				c.Absent.Set(row)
			}
		}
	}
	p.refusals = slices.DeleteFunc(p.refusals, func(r refusal) bool { return changes[r.row].Op.Removes() && !counts(r.place) })
	for _, r := range p.refusals {
		if steps[r.row] == MoveFrom {
			p.refusals = append(p.refusals, refusal{r.row + 1, r.place, new(*r.cause)})
		} else if steps[r.row] >= MoveTo {
			p.refusals = append(p.refusals, refusal{r.row - 1, r.place, new(*r.cause)})
		}
	}
	return steps
}
