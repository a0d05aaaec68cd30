package transform

import (
	"cmp"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/record"
)

type checkSettings struct {
	That    setting.Template `json:"that" required:"true" role:"expression" example:"amount >= 0" formerly:"where,condition,expression,expr,assert,rule,check" doc:"The condition that every row must meet. One that gives NULL is not met."`
	Message string           `json:"message" maxbytes:"1024" example:"the amount is negative" formerly:"error,reason,description" doc:"What the error says of a row that fails."`
	Stop    bool             `json:"stop" doc:"A row that fails ends its stream, even with dlq."`
}

type check struct {
	that    *expression.Expression
	message string
	stop    bool
}

func newCheck(settings checkSettings) (connector.Transform, error) {
	that, err := expression.CompileCondition(settings.That)
	return check{that, cmp.Or(settings.Message, "the condition does not hold"), settings.Stop}, below(err, "that").Err()
}

func (c check) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	program, err := c.that.Bind(stream, input)
	if err != nil {
		return nil, below(err, "that")
	}
	return &connector.Binding{
		Schema: input, Inputs: namesakes(input, input), Keeps: allBut(input), Reads: program.Inputs,
		Missing: below(program.Missing.Err(), "that"),
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			if c.stop {
				reject = func(row int, cause *fault.Error) error { return batch.Blame(row, cause.Suggest("Mend the row.")) }
			}
			rows := sieve{next: reject}
			held, err := program.Test(batch, rows.reject)
			for row, next := 0, 0; row < batch.Rows && err == nil; row++ {
				if next < len(held) && held[next] == row {
					next++
				} else {
					err = rows.reject(row, c.failure(program))
				}
			}
			if err != nil {
				return connector.Applied{}, err
			}
			return keep(batch, held), nil
		},
	}, nil
}

func (c check) failure(program *expression.Program) *fault.Error {
	cause := fault.New(fault.CheckFailed, "%s", c.message).Suggest("Mend the row or the check. With dlq, such rows are kept aside and the run goes on.")
	if len(program.Inputs) == 1 {
		cause.InField(program.Inputs[0])
	}
	return cause
}
