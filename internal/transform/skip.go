package transform

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/record"
)

// Handling says how a transform takes a batch with Changes.
type Handling uint8

// The handlings.
const (
	// SeesRows leaves the changes to Follow.
	SeesRows Handling = iota
	// SeesChanges gets them as they are, and changes no column.
	SeesChanges
	// RecastsChanges gets them as they are too, and gives rows or changes that follow from no others.
	RecastsChanges
)

// HandlingOf is SeesRows unless the transform says otherwise.
func HandlingOf(t connector.Transform) Handling {
	if own, says := t.(interface{ handling() Handling }); says {
		return own.handling()
	}
	return SeesRows
}

type skipSettings struct {
	Where setting.Template `json:"where" required:"true" role:"expression" example:"_op == \"delete\"" doc:"The condition for leaving a row out. Beside the columns it has _op: snapshot, insert, update, delete or truncate."`
}

type skip struct{ where *expression.Expression }

func newSkip(settings skipSettings) (connector.Transform, error) {
	where, err := expression.CompileCondition(settings.Where)
	return skip{where}, below(err, "where").Err()
}

func (skip) handling() Handling { return SeesChanges }

// Bind claims neither Drops nor Reads: no row is made that the sink lacks, and a value that is left out rejects its change.
func (s skip) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	seen, err := reshape(input, append(slices.Clip(input.Fields), record.Field{Name: "_op"}), nil)
	if err != nil {
		return nil, fault.From(err, fault.ColumnConflict).Suggest("Rename the rows' own _op first.")
	}
	program, err := s.where.Bind(stream, seen)
	if err != nil {
		return nil, below(err, "where")
	}
	return &connector.Binding{
		Schema: input, Inputs: namesakes(input, input), Keeps: allBut(input), Missing: below(program.Missing.Err(), "where"),
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			return skipRows(program, seen, batch, reject)
		},
	}, nil
}

func opOf(batch *record.Batch, row int) record.Op {
	if batch.Changes == nil {
		return record.Insert
	}
	return batch.Changes[row].Op
}

func skipRows(program *expression.Program, seen *record.Schema, batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
	var ops record.Column
	for row := range batch.Rows {
		if op := opOf(batch, row); op == record.MoveFrom || op == record.MoveTo {
			ops.AppendString(record.Update.String())
		} else {
			ops.AppendString(op.String())
		}
	}
	rows, causes := batch.With(seen, append(slices.Clip(batch.Columns), ops)), map[int]*fault.Error{}
	rows.Changes = nil // so that a delete is judged by what it has
	skipped, err := program.Test(rows, func(row int, cause *fault.Error) error {
		causes[row] = cause
		return nil
	})
	kept := make([]int, 0, batch.Rows)
	for row := 0; row < batch.Rows && err == nil; row++ {
		judged := row
		if opOf(batch, row) == record.MoveFrom {
			judged++ // the halves of a move share the fate of its new row
		}
		_, skips := slices.BinarySearch(skipped, judged)
		if cause := leftOut(rows, judged, opOf(batch, judged), program.Inputs); cause != nil {
			err = reject(row, cause)
		} else if cause := causes[judged]; cause != nil {
			err = reject(row, new(*cause))
		} else if !skips {
			kept = append(kept, row)
		}
	}
	return keep(batch, kept), err
}

// leftOut is the cause for an update that lacks the value of one of the columns.
func leftOut(batch *record.Batch, row int, op record.Op, names []string) *fault.Error {
	for i := 0; i < len(names) && op.Updates(); i++ {
		if columnNamed(batch, names[i]).IsAbsent(row) {
			return fault.New(fault.ValueAbsent, "the update leaves out the value of %s, without which it cannot be judged or rebuilt", fault.Quote(names[i])).InField(names[i]).
				Suggest("Have the source log whole rows (in PostgreSQL, REPLICA IDENTITY FULL), then resync the stream.")
		}
	}
	return nil
}
