package transform

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	jsonformat "github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/internal/transform/opencdc"
	"github.com/penstock-io/penstock/record"
)

type wrapSettings struct {
	Key       string                          `json:"key" example:"_key" doc:"A column that holds the key, as raw data. By default the key is an object of the stream's key, or else the row's line or number."`
	Payload   string                          `json:"payload" example:"_value" doc:"A column that holds the payload, as raw data. By default it is an object of the columns."`
	Headers   string                          `json:"headers" example:"_headers" doc:"A column of Kafka's headers, each of which becomes the metadata kafka.header.NAME."`
	Omit      []string                        `json:"omit" example:"[_timestamp]" doc:"Columns to leave out of the payload, beside those of key and headers."`
	Operation setting.Template                `json:"operation" role:"expression" example:"'\"snapshot\"'" doc:"Gives create, update, delete or snapshot. By default a change has its own, and a row is a create."`
	Metadata  setting.Pairs[setting.Template] `json:"metadata" role:"expression" example:"{opencdc.collection: '${stream}'}" doc:"Names, and expressions for their values. opencdc.readAt is always there."`
}

type wrap struct {
	wrapSettings
	// computed holds the operation's expression, which may be nil, and then those of the metadata.
	computed []*expression.Expression
}

func newWrap(settings wrapSettings) (connector.Transform, error) {
	w := &wrap{settings, []*expression.Expression{nil}}
	var findings fault.List
	if !settings.Operation.Empty() {
		compiled, err := expression.Compile(settings.Operation)
		w.computed[0], findings = compiled, below(err, "operation")
	}
	for _, entry := range settings.Metadata {
		compiled, err := expression.Compile(entry.Value)
		w.computed, findings = append(w.computed, compiled), append(findings, below(err, "metadata", entry.Key)...)
	}
	return w, findings.Err()
}

func (*wrap) handling() Handling { return RecastsChanges }

func recordFields() []record.Field {
	return []record.Field{{Name: opencdc.Position, Type: record.Bytes}, {Name: opencdc.Operation},
		{Name: opencdc.Metadata, Type: record.JSON}, {Name: opencdc.Key, Type: record.JSON}, {Name: opencdc.Payload, Type: record.JSON}}
}

func (w *wrap) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	schema, _ := record.NewSchema(recordFields()) // the names differ
	programs, missing, err := w.bindComputed(stream, input)
	for _, named := range [][2]string{{"key", w.Key}, {"payload", w.Payload}, {"headers", w.Headers}} {
		if named[1] != "" && input.Index(named[1]) < 0 {
			missing = append(missing, input.Unknown(named[1]).At(named[0]))
		}
	}
	if err == nil && !input.Open {
		err = missing.Err()
	}
	// A source that has no rows may know of no columns.
	if err != nil && len(input.Fields) > 0 {
		return nil, err
	}
	return &connector.Binding{
		Schema: schema, Missing: missing, Inputs: func(column string) []string { return w.feeding(column, input, programs) },
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			if batch.Rows == 0 {
				return connector.Applied{Batch: (&record.Batch{Stream: batch.Stream, Origin: batch.Origin}).With(schema, record.NewBatch(stream, schema, 0).Columns)}, nil
			} else if err != nil {
				return connector.Applied{}, err
			}
			return (&wrapping{wrap: w, batch: batch, rows: sieve{next: reject}}).run(schema, programs)
		},
	}, nil
}

func (w *wrap) bindComputed(stream string, input *record.Schema) (programs []*expression.Program, missing fault.List, _ error) {
	for i, computed := range w.computed {
		if programs = append(programs, nil); computed == nil {
			continue
		}
		place := []string{"operation"}
		if i > 0 {
			place = []string{"metadata", w.Metadata[i-1].Key}
		}
		program, err := computed.Bind(stream, input)
		if err != nil {
			return nil, nil, below(err, place...)
		}
		programs[i], missing = program, append(missing, below(program.Missing.Err(), place...)...)
	}
	return programs, missing, nil
}

func (w *wrap) inPayload(name string) bool {
	if w.Payload != "" {
		return name == w.Payload
	}
	return name != w.Key && name != w.Headers && !slices.Contains(w.Omit, name)
}

func (w *wrap) feeding(column string, input *record.Schema, programs []*expression.Program) []string {
	return slices.DeleteFunc(input.Names(), func(name string) bool {
		reads := func(program *expression.Program) bool { return program != nil && slices.Contains(program.Inputs, name) }
		switch column {
		case opencdc.Operation:
			return !reads(programs[0])
		case opencdc.Metadata:
			return name != w.Headers && !slices.ContainsFunc(programs[1:], reads)
		case opencdc.Key:
			return name != w.Key && (w.Key != "" || !slices.Contains(input.Key, name))
		}
		return column != opencdc.Payload || !w.inPayload(name)
	})
}

// wrapping is the work on one batch.
type wrapping struct {
	*wrap
	batch *record.Batch
	rows  sieve
	// values holds the results of computed.
	values       []record.Column
	key, payload func(dst []byte, row int) []byte
	readAt       []byte
}

func (w *wrapping) run(schema *record.Schema, programs []*expression.Program) (_ connector.Applied, err error) {
	plain := *w.batch
	plain.Changes, w.values = nil, make([]record.Column, len(programs))
	for i, program := range programs {
		if program == nil {
			continue
		}
		if w.values[i], err = program.Column(&plain, record.MaxRowBytes, w.rows.reject); err != nil {
			return connector.Applied{}, err
		}
	}
	w.key = w.data(w.Key, func(name string) bool { return slices.Contains(w.batch.Schema.Key, name) })
	w.payload, w.readAt = w.data(w.Payload, w.inPayload), opencdc.Quote(strconv.AppendInt(nil, time.Now().UnixNano(), 10))

	made, from := record.NewBatch(w.batch.Stream, schema, w.batch.Rows), make([]int, 0, w.batch.Rows)
	for row := 0; row < w.batch.Rows && err == nil; row++ {
		// OpenCDC has no truncate.
		if opOf(w.batch, row) == record.Truncate || w.rows.gone.Has(row) {
			continue
		}
		if cause := w.add(made.Columns, row); cause != nil {
			err = w.rows.reject(row, cause)
		} else {
			from = append(from, row)
		}
	}
	made.Rows, made.Origin = len(from), keep(plain.With(&record.Schema{}, nil), from).Batch.Origin
	return connector.Applied{Batch: made, From: from}, err
}

// data spells a column as raw data or, without one, the wanted columns as an object.
func (w *wrapping) data(raw string, wanted func(name string) bool) func(dst []byte, row int) []byte {
	if column := columnNamed(w.batch, raw); raw != "" {
		return func(dst []byte, row int) []byte {
			if column == nil || column.IsNull(row) {
				return append(dst, opencdc.Null()...)
			} else if column.Type == record.Bytes {
				return column.AppendJSON(dst, row)
			}
			text, _ := plainText(nil, column, row)
			return append(dst, opencdc.Raw(text)...)
		}
	}
	var fields []record.Field
	var columns []record.Column
	for _, name := range slices.Sorted(slices.Values(w.batch.Schema.Names())) {
		if i := w.batch.Schema.Index(name); wanted(name) {
			fields, columns = append(fields, w.batch.Schema.Fields[i]), append(columns, w.batch.Columns[i])
		}
	}
	return jsonformat.Objects(fields, columns)
}

func (w *wrapping) add(to []record.Column, row int) *fault.Error {
	operation, cause := w.operation(row)
	if cause != nil {
		return cause
	}
	metadata, cause := w.metadata(row)
	if cause != nil {
		return cause
	}
	position := strconv.AppendInt(nil, w.batch.Origin.Position(row), 10)
	if w.Key == "" && len(w.batch.Schema.Key) == 0 {
		to[3].AppendBytes(opencdc.Raw(position))
	} else {
		to[3].AppendBuilt(w.key(to[3].Data, row))
	}
	if w.batch.Changes != nil && w.computed[0] == nil {
		position = []byte(w.batch.Changes[row].Position)
	}
	to[0].AppendBytes(position)
	to[1].AppendString(operation)
	to[2].AppendBytes(metadata.JSON())
	if operation == "delete" {
		to[4].AppendBuilt(append(w.payload(append(to[4].Data, `{"before":`...), row), `,"after":null}`...))
	} else {
		to[4].AppendBuilt(append(w.payload(append(to[4].Data, `{"before":null,"after":`...), row), '}'))
	}
	return nil
}

func (w *wrapping) operation(row int) (string, *fault.Error) {
	if w.computed[0] != nil {
		if !w.values[0].IsNull(row) {
			if text, _ := plainText(nil, &w.values[0], row); slices.Contains(opencdc.Operations(), string(text)) {
				return string(text), nil
			}
		}
		return "", fault.New(fault.DataMismatch, "the row's operation is not one that OpenCDC has").Suggest("%s", fault.Choose("", opencdc.Operations()))
	}
	op := opOf(w.batch, row)
	// A new key is a delete and a create, which cannot take a value over from the old row.
	if op == record.MoveFrom || op == record.MoveTo {
		moved := row
		if op == record.MoveFrom {
			moved++
		}
		if cause := leftOut(w.batch, moved, record.MoveTo, w.batch.Schema.Names()); cause != nil {
			return "", cause
		}
	}
	if name := op.String(); name != record.Insert.String() {
		return name, nil
	}
	return "create", nil
}

func (w *wrapping) metadata(row int) (opencdc.Object, *fault.Error) {
	metadata := opencdc.Object{opencdc.ReadAt: w.readAt}
	for i, entry := range w.Metadata {
		if values := &w.values[i+1]; !values.IsNull(row) {
			text, _ := plainText(nil, values, row)
			metadata[entry.Key] = opencdc.Quote(text)
		}
	}
	column := columnNamed(w.batch, w.Headers)
	if column == nil || column.IsNull(row) {
		return metadata, nil
	}
	var headers []struct {
		Key, Value string
		Base64     *string
	}
	err := json.Unmarshal(column.AppendText(nil, row), &headers)
	for _, header := range headers {
		if metadata["kafka.header."+header.Key] = opencdc.Quote([]byte(header.Value)); header.Base64 != nil {
			delete(metadata, "kafka.header."+header.Key)
			metadata["kafka.header."+header.Key+".base64"] = opencdc.Quote([]byte(*header.Base64))
		}
	}
	if err != nil {
		return nil, fault.New(fault.DataMismatch, "%s is not a list of headers", fault.Quote(w.Headers)).InField(w.Headers).Suggest("Name a column such as the kafka source's _headers.")
	}
	return metadata, nil
}
