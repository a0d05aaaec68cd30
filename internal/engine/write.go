package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

func (a *attempt) write(ctx context.Context, trail *Trail) error {
	batch, refused := trail.Out, 0
	reject := func(row int, cause *fault.Error) error {
		if cause = batch.Blame(row, withKey(batch, row, cause)); !a.tolerant {
			return cause
		}
		refused++
		trail.Rejected = append(trail.Rejected, Rejection{len(a.feed(batch.Stream).Steps), row, a.SinkError(cause)})
		return nil
	}
	cost := a.spendingOf(batch)
	if err := a.tab.Spend(cost); err != nil {
		return err
	}
	a.exposed = a.exposed || (batch.Rows > 0 && a.resumer() == nil && !a.Read().Resumes())
	sent, err := a.ForSink(batch)
	if err != nil {
		return err
	}
	if err := a.send(ctx, batch.Stream, sent, reject); err != nil {
		return err
	}
	a.tab.Refund(refusedPart(cost, int64(refused)))
	a.meter.stage(batch.Stream, Counts{Read: int64(trail.Read), Written: int64(batch.Rows - refused), Filtered: int64(trail.Filtered), DeadLettered: int64(len(trail.Rejected))})
	return a.Letters.Written(ctx, trail)
}

// withKey says which row a refused change is to, since a change has no number. Only rows that have passed all masks may be named so.
func withKey(batch *record.Batch, row int, cause *fault.Error) *fault.Error {
	if batch.Changes == nil || batch.Origin.Position(row) > 0 {
		return cause
	}
	for i, field := range slices.Backward(batch.Schema.Fields) {
		if column := &batch.Columns[i]; slices.Contains(batch.Schema.Key, field.Name) && !column.IsNull(row) {
			cause.Message = field.Name + " " + keyCell(batch, column, row) + ", " + cause.Message
		}
	}
	return cause
}

// keyCell gives both values where a change moves a row to another key.
func keyCell(batch *record.Batch, column *record.Column, row int) string {
	if batch.Changes[row].Op == record.MoveTo && row > 0 {
		row--
	}
	old := fault.Quote(column.Text(row))
	if batch.Changes[row].Op != record.MoveFrom || row+1 == batch.Rows || column.Text(row) == column.Text(row+1) {
		return old
	}
	if column.IsNull(row + 1) {
		return old + " changed to NULL"
	}
	return old + " changed to " + fault.Quote(column.Text(row+1))
}

// send gives the sink a batch of the stream.
func (a *attempt) send(ctx context.Context, stream string, batch *record.Batch, reject connector.Reject) error {
	if a.homeless(batch) {
		return nil
	} else if refusal := a.noteSpread(stream, batch.Stream); refusal != nil {
		return a.SinkSite.Place(ofStream(refusal, stream)).Suggest("Write one target, and put the parent's value in a column with set.")
	}
	err := a.meter.await(func() error { return a.writer.Write(ctx, batch, reject) })
	if err == nil {
		return nil
	}
	blamed := a.SinkError(err)
	if blamed.Stream == "" || blamed.Stream == batch.Stream || a.feed(stream).Prefix != "" {
		blamed.Stream = stream
	}
	return blamed
}

// homeless reports whether a batch is for no target: its stream has one for each parent row, and there was none.
func (l *Lane) homeless(batch *record.Batch) bool {
	return l.Spread != "" && batch.Origin.Parent == nil
}

// mostSpread bounds the targets of one child stream, each of which stays open until the commit.
const mostSpread = 1000

func (a *attempt) noteSpread(stream, name string) *fault.Error {
	if a.Spread == "" {
		return nil
	}
	target := strings.ToLower(name) // some databases and file systems do not mind case
	earlier := cmp.Or(a.spread[target], name)
	if a.spread[target] = name; earlier != name {
		return fault.New(fault.DataMismatch, "%s and %s of ${parent.%s} differ only in case, and may name the same target", fault.Quote(earlier), fault.Quote(name), a.Spread)
	} else if len(a.spread) > mostSpread {
		return fault.New(fault.DataTooLarge, "${parent.%s} gives %s more than %d targets", a.Spread, stream, mostSpread)
	}
	return nil
}

// replay writes the letters that are due, in a commit of their own that moves no position.
func (a *attempt) replay(ctx context.Context) error {
	wrote := false
	err := a.Letters.Replay(ctx, func(batch *record.Batch, stage int, marks governance.Marks) error {
		a.meter.read(batch.Stream, batch.Rows)
		batch, err := a.withTombstones(batch)
		if err != nil {
			return err
		}
		a.chain.expect(batch.Stream, batch, stage)
		trail, err := a.chain.pass(batch, stage, marks)
		if wrote = true; err != nil {
			return err
		}
		return a.write(ctx, trail)
	})
	if err != nil || !wrote {
		return err
	}
	a.replaying = true
	return a.commit(ctx)
}

// SpreadName returns the sink's name for the rows of a parent row, if each has a target of its own.
func (l *Lane) SpreadName(parent []record.ParentValue) (name string, spread bool) {
	if i := slices.IndexFunc(parent, func(value record.ParentValue) bool { return value.Field == l.Spread }); i >= 0 {
		return parent[i].Text, true
	}
	return "", false
}
