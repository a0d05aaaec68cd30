package transform

import (
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/record"
)

type setSettings struct {
	Columns     setting.Pairs[setting.Template] `json:"columns" required:"true" role:"expression" example:"{total: price * quantity}" formerly:"fields,values,set,mapping" doc:"Each column's name and its expression, in order; later ones see earlier ones. Text needs quotes inside YAML's own: '\"GB\"'."`
	OnlyPresent bool                            `json:"only_present" doc:"Replace only the cells that a row has: add no column, and leave an absent cell absent."`
}

type set struct {
	columns     setting.Pairs[*expression.Expression]
	onlyPresent bool
}

func newSet(settings setSettings) (connector.Transform, error) {
	var assignments setting.Pairs[*expression.Expression]
	findings := needColumns(len(settings.Columns))
	for _, column := range settings.Columns {
		compiled, err := expression.Compile(column.Value)
		findings = slices.Concat(findings, below(err, "columns", column.Key), needName(column.Key, column.Key))
		assignments = append(assignments, setting.Pair[*expression.Expression]{Key: column.Key, Value: compiled})
	}
	return set{assignments, settings.OnlyPresent}, findings.Err()
}

// needName checks a new column's name, which is given at a key of columns.
func needName(name, key string) fault.List {
	if name != "" {
		return nil
	}
	return fault.List{fault.New(fault.FieldInvalid, "the new column's name is empty").At("columns", key).Suggest("Give it a name.")}
}

type assignment struct {
	program  *expression.Program
	position int
}

func (s set) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	var steps []assignment
	var reads []string
	var findings, missing fault.List
	schema, feeds, lacks := input, map[string][]string{}, map[string][]string{}
	inputs := func(column string) []string {
		if from, computed := feeds[column]; computed {
			return from
		}
		return namesakes(input, input)(column)
	}
	for _, column := range s.columns {
		if s.onlyPresent && schema.Index(column.Key) < 0 {
			continue
		}
		program, err := column.Value.Bind(stream, schema)
		if err != nil {
			// A column that fits anything lets the later expressions be checked too.
			findings, program = append(findings, below(err, "columns", column.Key)...), &expression.Program{Field: record.Field{Untyped: true}}
		}
		missing = append(missing, below(program.Missing.Err(), "columns", column.Key)...)
		var from []string
		lacking := slices.Clone(program.Lacks)
		for _, name := range program.Inputs {
			from, lacking = append(from, inputs(name)...), append(lacking, lacks[name]...)
		}
		slices.Sort(from)
		slices.Sort(lacking)
		feeds[column.Key], lacks[column.Key] = slices.Compact(from), slices.Compact(lacking)
		if err == nil && !program.Copies() {
			reads = append(reads, feeds[column.Key]...)
		}

		field, fields, position := program.Field, slices.Clone(schema.Fields), schema.Index(column.Key)
		if field.Name = column.Key; position < 0 {
			position, fields = len(fields), append(fields, field)
		}
		fields[position] = field
		if schema, err = reshape(input, fields, keyWithout(schema, func(name string) bool { return name == column.Key })); err != nil {
			return nil, err
		}
		steps = append(steps, assignment{program, position})
	}
	if len(findings) > 0 {
		return nil, findings
	}
	assigned := s.columns.Keys()
	return &connector.Binding{
		Schema: schema, Inputs: inputs, Keeps: allBut(input, assigned...), Reads: reads, Missing: missing,
		Lacks: func(column string) []string { return lacks[column] },
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			return s.assign(steps, schema, batch, reject)
		},
	}, nil
}

func (s set) assign(steps []assignment, schema *record.Schema, batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
	// The bound keeps a short expression from filling memory, and a column's Data within reach of a Span.
	room := min(256<<20+8*batch.Size(), 2*record.MaxRowBytes-1)
	rows, out := sieve{next: reject}, batch.With(schema, make([]record.Column, len(schema.Fields)))
	copy(out.Columns, batch.Columns)
	for _, step := range steps {
		name := schema.Fields[step.position].Name
		column, err := step.program.Column(out, room, func(row int, cause *fault.Error) error {
			cause.Message = "setting " + fault.Quote(name) + ": " + cause.Message
			return rows.reject(row, cause.InField(cmp.Or(cause.Field, name)))
		})
		if err != nil {
			return connector.Applied{}, err
		}
		if was := &out.Columns[step.position]; s.onlyPresent && was.Absent != nil {
			column.Nulls, column.Absent = slices.Clone(column.Nulls), slices.Clone(column.Absent)
			for row := range batch.Rows {
				if was.IsAbsent(row) {
					column.Nulls.Set(row)
					column.Absent.Set(row)
				}
			}
		}
		if out.Columns[step.position] = column; !step.program.Copies() {
			room -= len(column.Data)
		}
	}
	return rows.remaining(out), nil
}
