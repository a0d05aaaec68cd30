package transform

import (
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/internal/transform/opencdc"
	"github.com/penstock-io/penstock/record"
)

type recordEditSettings struct {
	Edits []fieldEdit `json:"edits" required:"true" example:"[{action: json_decode, field: [payload, after]}]" doc:"What to do to each record, in order: each an action and its field, with value for set, and to for rename and convert."`
}

type fieldEdit struct {
	Action string           `json:"action" required:"true" example:"json_decode" enum:"set,remove,rename,convert,json_decode,json_encode,base64_decode,base64_encode,unwrap_opencdc,unwrap_debezium,unwrap_connect" doc:"What to do with the field. An unwrap replaces the record with the one that the field holds."`
	Field  []string         `json:"field" required:"true" example:"[payload, after]" doc:"The names that lead to it, from operation, metadata, key or payload on."`
	Value  setting.Template `json:"value" role:"expression" example:"upper(payload.after.name)" doc:"set: the new value, from the record as it came in."`
	To     string           `json:"to" example:"int" doc:"rename: the new name. convert: string, int, float, bool or time."`

	value *expression.Expression
}

type recordEdit []fieldEdit

func newRecordEdit(settings recordEditSettings) (connector.Transform, error) {
	var findings fault.List
	for i := range settings.Edits {
		findings = append(findings, below(settings.Edits[i].prepare(), "edits", strconv.Itoa(i))...)
	}
	return recordEdit(settings.Edits), findings.Err()
}

func (e *fieldEdit) prepare() error {
	var findings fault.List
	refuseIf := func(wrong bool, key, problem, advice string) {
		if wrong && e.Action != "" {
			findings = append(findings, fault.New(fault.FieldInvalid, "%s %s", e.Action, problem).At(key).Suggest("%s", advice))
		}
	}
	refuseIf(!opencdc.Path(e.Field).Takes(e.Action), "field", "cannot be applied to this field", "Name a member of the metadata, the key or a side of the payload, such as [payload, after, id].")
	needsTo := e.Action == "rename" || e.Action == "convert"
	refuseIf(e.Action == "set" && e.Value.Empty(), "value", "needs value", "Add an expression.")
	refuseIf(e.Action != "set" && !e.Value.Empty(), "value", "takes no value", "Remove it.")
	refuseIf(needsTo && e.To == "", "to", "needs to", "Add the new name or type.")
	refuseIf(!needsTo && e.To != "", "to", "takes no to", "Remove it.")
	refuseIf(e.Action == "convert" && e.To != "" && !slices.Contains(opencdc.Conversions(), e.To), "to", "does not know this type", fault.Choose(e.To, opencdc.Conversions()))
	if !e.Value.Empty() {
		compiled, err := expression.Compile(e.Value)
		e.value, findings = compiled, append(findings, below(err, "value")...)
	}
	return findings.Err()
}

// needRecords refuses rows that lack one of these parts of a record.
func needRecords(input *record.Schema, parts []string) error {
	for _, field := range recordFields() {
		if i := input.Index(field.Name); slices.Contains(parts, field.Name) && (i < 0 || input.Fields[i].Mixed || (input.Fields[i].Type != field.Type && !input.Fields[i].Untyped)) {
			return fault.New(fault.DataMismatch, "the rows are not OpenCDC records, which have a %s column %s", field.Type, field.Name).InField(field.Name).
				Suggest("Put an opencdc_wrap transform first. For a file of records, declare key as json under the source's columns.")
		}
	}
	return nil
}

// recordAt returns these parts of a row.
func recordAt(batch *record.Batch, row int, parts []string) opencdc.Object {
	object := opencdc.Object{}
	for _, part := range parts {
		object[part] = rawjson.Trim(columnNamed(batch, part).AppendJSON(nil, row))
	}
	return object
}

// parts names those of a record that the edits reach.
func (r recordEdit) parts() []string {
	return slices.DeleteFunc([]string{opencdc.Operation, opencdc.Metadata, opencdc.Key, opencdc.Payload}, func(part string) bool {
		return !slices.ContainsFunc(r, func(e fieldEdit) bool { return e.Field[0] == part || strings.HasPrefix(e.Action, "unwrap") })
	})
}

func (r recordEdit) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	parts := r.parts()
	if err := needRecords(input, parts); err != nil {
		return nil, err
	}
	var missing fault.List
	fields, reads, programs := slices.Clone(input.Fields), slices.Clone(parts), make([]*expression.Program, len(r))
	for i, e := range r {
		if e.value == nil {
			continue
		}
		program, err := e.value.Bind(stream, input)
		if err != nil {
			return nil, below(err, "edits", strconv.Itoa(i), "value")
		}
		programs[i], reads = program, append(reads, program.Inputs...)
		missing = append(missing, below(program.Missing.Err(), "edits", strconv.Itoa(i), "value")...)
	}
	for _, field := range recordFields() {
		if slices.Contains(parts, field.Name) {
			fields[input.Index(field.Name)] = field
		}
	}
	schema, err := reshape(input, fields, keyWithout(input, func(name string) bool { return slices.Contains(parts, name) }))
	if err != nil {
		return nil, err
	}
	return &connector.Binding{
		Schema: schema, Keeps: allBut(input, parts...), Reads: reads, Missing: missing,
		Inputs: func(column string) []string {
			if slices.Contains(parts, column) {
				return reads
			}
			return namesakes(input, input)(column)
		},
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			return r.apply(programs, parts, schema, batch, sieve{next: reject})
		},
	}, nil
}

func (r recordEdit) apply(programs []*expression.Program, parts []string, schema *record.Schema, batch *record.Batch, rows sieve) (_ connector.Applied, err error) {
	values := make([]record.Column, len(r))
	for i, program := range programs {
		if program != nil && err == nil {
			values[i], err = program.Column(batch, min(256<<20+8*batch.Size(), record.MaxRowBytes)/len(r), rows.reject)
		}
	}
	out := batch.With(schema, slices.Clone(batch.Columns))
	for _, part := range parts {
		*columnNamed(out, part) = record.NewColumn(schema.Fields[schema.Index(part)].Type, batch.Rows)
	}
	for row := 0; row < batch.Rows && err == nil; row++ {
		object := recordAt(batch, row, parts)
		for i := 0; i < len(r) && !rows.gone.Has(row); i++ {
			if cause := r[i].edit(object, &values[i], row); cause != nil {
				err = rows.reject(row, cause.InField(r[i].Field[0]))
			}
		}
		for _, part := range parts {
			switch column, value := columnNamed(out, part), object[part]; {
			case rows.gone.Has(row) || opencdc.IsNull(value):
				column.AppendNull()
			case part == opencdc.Operation:
				column.AppendBytes(value[1 : len(value)-1])
			default:
				column.AppendBytes(value)
			}
		}
	}
	if err != nil {
		return connector.Applied{}, err
	}
	return rows.remaining(out), nil
}

func (e *fieldEdit) edit(object opencdc.Object, values *record.Column, row int) *fault.Error {
	switch e.Action {
	case "unwrap_opencdc":
		return object.UnwrapOpenCDC(e.Field)
	case "unwrap_debezium":
		return object.UnwrapDebezium(e.Field)
	case "unwrap_connect":
		return object.UnwrapConnect(e.Field)
	}
	return object.Edit(e.Field, func(field opencdc.Field) *fault.Error {
		switch e.Action {
		case "set":
			return field.Set(rawjson.Trim(values.AppendJSON(nil, row)))
		case "remove":
			return field.Remove()
		case "rename":
			return field.Rename(e.To)
		case "convert":
			return field.Convert(e.To)
		case "json_decode":
			return field.DecodeJSON()
		case "json_encode":
			return field.EncodeJSON()
		case "base64_decode":
			return field.DecodeBase64()
		}
		return field.EncodeBase64()
	})
}
