package transform

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

// cellWriter appends what becomes of a cell that is not NULL. On an error it appends nothing.
type cellWriter func(to, from *record.Column, row int) *fault.Error

// rewriter is what happens to one column.
type rewriter struct {
	to    record.Type
	mixed bool
	// keepsApart, if set, reports whether different values of such a column give different results.
	keepsApart func(from record.Type) bool
	// start is called for each batch, so that a writer may keep scratch space.
	start func() cellWriter
}

// rewrite is a transform that replaces the cells of some columns, each by itself.
type rewrite struct {
	references
	// plan says what to do with the i-th named column; nil leaves it as it is.
	plan func(i int, field record.Field) *rewriter
	// nullOnError puts NULL for a cell that fails, instead of rejecting its row.
	nullOnError bool
}

func (r rewrite) Bind(_ string, input *record.Schema) (*connector.Binding, error) {
	positions, missing, err := r.find(input)
	if err != nil {
		return nil, err
	}
	fields, rewriters := slices.Clone(input.Fields), make([]*rewriter, len(input.Fields))
	for i, position := range positions {
		if position < 0 {
			continue
		}
		if rewriters[position] = r.plan(i, fields[position]); rewriters[position] != nil {
			fields[position] = record.Field{Name: fields[position].Name, Type: rewriters[position].to, Mixed: rewriters[position].mixed}
		}
	}
	schema, err := reshape(input, fields, keyWithout(input, func(name string) bool {
		i := input.Index(name)
		return rewriters[i] != nil && (rewriters[i].keepsApart == nil || !rewriters[i].keepsApart(input.Fields[i].Type))
	}))
	if err != nil {
		return nil, err
	}
	return &connector.Binding{
		Schema: schema, Inputs: namesakes(input, schema), Missing: missing,
		Keeps: func(column string) bool { return input.Index(column) >= 0 && rewriters[input.Index(column)] == nil },
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			rows, columns := sieve{next: reject}, slices.Clone(batch.Columns)
			for i, how := range rewriters {
				if how == nil {
					continue
				}
				var err error
				if columns[i], err = r.column(how, fields[i].Name, &batch.Columns[i], &rows); err != nil {
					return connector.Applied{}, err
				}
			}
			return rows.remaining(batch.With(schema, columns)), nil
		},
	}, nil
}

func (r rewrite) column(how *rewriter, name string, from *record.Column, rows *sieve) (record.Column, error) {
	to, write := record.NewColumn(how.to, from.Len()), how.start()
	for row := range from.Len() {
		if from.IsNull(row) {
			to.AppendFrom(from, row)
			continue
		}
		cause := write(&to, from, row)
		if cause == nil {
			continue
		}
		if to.AppendNull(); !r.nullOnError {
			cause.Message = "column " + fault.Quote(name) + ": " + cause.Message
			if err := rows.reject(row, cause.InField(name)); err != nil {
				return to, err
			}
		}
	}
	return to, nil
}

// hasOwnText reports whether different values have different plainText, as the JSON values 7 and "7" do not.
func hasOwnText(t record.Type) bool { return t != record.JSON }

// plainText appends a cell's text. A JSON string gives its content and JSON's null
// gives none, so that a value reads the same whether or not its column is JSON.
func plainText(dst []byte, from *record.Column, row int) (text []byte, isNull bool) {
	if from.Type != record.JSON {
		return from.AppendText(dst, row), false
	}
	raw := rawjson.Trim(from.Bytes(row))
	if raw[0] == '"' {
		if text, ok := record.AppendUnquoted(dst, raw); ok {
			return text, false
		}
	}
	return append(dst, raw...), raw[0] == 'n'
}
