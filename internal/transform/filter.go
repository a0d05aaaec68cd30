package transform

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/record"
)

type filterSettings struct {
	Where setting.Template `json:"where" required:"true" role:"expression" example:"amount > 100" formerly:"condition,expression,expr,predicate,filter" doc:"The condition that a row must meet to be kept, such as amount > 100 && country == \"GB\"."`
}

type filter struct{ where *expression.Expression }

func newFilter(settings filterSettings) (connector.Transform, error) {
	where, err := expression.CompileCondition(settings.Where)
	return filter{where}, below(err, "where").Err()
}

func (f filter) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	program, err := f.where.Bind(stream, input)
	if err != nil {
		return nil, below(err, "where")
	}
	return &connector.Binding{
		Schema: input, Inputs: namesakes(input, input), Keeps: allBut(input), Reads: program.Inputs, Drops: true,
		Missing: below(program.Missing.Err(), "where"),
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			rows, err := program.Test(batch, reject)
			if err != nil {
				return connector.Applied{}, err
			}
			return keep(batch, rows), nil
		},
	}, nil
}
