package engine

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// Trail is a batch's way through a pipeline. Stage i is the pipeline's transform i, and the last stage is the sink.
type Trail struct {
	// First is the stage at which it came in, with Read rows.
	First, Read int
	// Stages holds the batch as it entered each stage from First on, with the row of the stage before that each row
	// came from. It is kept only for DeadLetters, or where rows may be rejected.
	Stages []connector.Applied
	// Out is the batch that reaches the sink.
	Out      *record.Batch
	Filtered int
	Rejected []Rejection

	// marks holds the labels of the columns as they entered each stage from First on, under a policy that has labels.
	marks []governance.Marks
}

// At returns the batch as it entered a stage.
func (t *Trail) At(stage int) *record.Batch { return t.Stages[stage-t.First].Batch }

// MarksAt is nil without such a policy.
func (t *Trail) MarksAt(stage int) governance.Marks {
	if t.marks == nil {
		return nil
	}
	return t.marks[stage-t.First]
}

func (t *Trail) outMarks() governance.Marks { return t.MarksAt(t.First + len(t.marks) - 1) }

// Rejection is a row that a stage refused, by its place in the batch as it entered that stage.
type Rejection struct {
	Stage, Row int
	Cause      *fault.Error
}
