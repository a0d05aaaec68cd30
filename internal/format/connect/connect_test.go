package connect

import (
	"slices"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/fault"
	jsonformat "github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

func fromJSON(text string) (Values, *fault.Error) {
	column := record.NewColumn(record.JSON, 1)
	column.AppendString(text)
	return Unwrap(JSON(&column), ParseSchema)
}

func fromAvro(schema, payload string) (Values, *fault.Error) {
	parsed, err := ParseAvro(schema)
	if err != nil {
		return nil, err
	}
	return parsed.Decode([][]byte{append([]byte{}, payload...)})
}

// shown is the one value's type and JSON, or the error's code.
func shown(values Values, err *fault.Error) string {
	if err != nil {
		return string(err.Code)
	}
	field, column, err := values.Column("c", NewPlaceholder("__debezium_unavailable_value"))
	if err != nil {
		return string(err.Code)
	} else if column.IsAbsent(0) {
		return "absent"
	}
	return field.Type.String() + " " + string(column.AppendJSON(nil, 0))
}

// The bytes are worked out from Avro's specification, not by the library.
func avroCases() [][3]string {
	logical := func(kind, name string) string { return `{"type":"` + kind + `","logicalType":"` + name + `"}` }
	const list = `{"type":"record","name":"L","namespace":"n","fields":[{"name":"v","type":["int","string",{"type":"map","values":"boolean"}]},{"name":"next","type":["null","L"]}]}`
	return [][3]string{
		{`"long"`, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "int -9223372036854775808"},
		{`"float"`, "\xcd\xcc\xcc\x3d", "float 0.1"},
		{`"string"`, "\x02\xff", "data.type_mismatch"},
		{`"string"`, "\x06a", "data.malformed"},
		{`["null","string"]`, "\x02\x38__debezium_unavailable_value", "absent"},
		{`["null","int","string"]`, "\x04\x024", `json "4"`},
		{`{"type":"enum","name":"E","symbols":["A","B"]}`, "\x02", `string "B"`},
		{`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, "\x02\x80", "decimal -1.28"},
		{`{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4,"scale":3}`, "\x00\x0a", "decimal 0.010"},
		{logical("bytes", "big-decimal"), "\x06\x02\x0f\x02", "decimal 1.5"},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, "0123456789abcdef", `uuid "30313233-3435-3637-3839-616263646566"`},
		{logical("int", "date"), "\x01", `date "1969-12-31"`},
		{logical("int", "time-millis"), "\x02", `time "00:00:00.001"`},
		{logical("long", "time-micros"), "\x01", "data.type_mismatch"},
		{logical("long", "timestamp-millis"), "\x01", `timestamptz "1969-12-31T23:59:59.999Z"`},
		{logical("long", "timestamp-millis"), "\xfc\xff\xff\xff\xff\xff\xff\xff\xff\x01", "data.type_mismatch"},
		{logical("long", "local-timestamp-micros"), "\x02", `timestamp "1970-01-01T00:00:00.000001"`},
		{logical("long", "timestamp-nanos"), "\x02", `string "1970-01-01T00:00:00.000000001Z"`},
		{logical("string", "date"), "\x02x", `string "x"`},
		{`{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`, "\x02", `timestamp "1970-01-01T00:00:00.000001"`},
		{`{"type":"record","name":"V","connect.name":"io.debezium.data.VariableScaleDecimal","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`, "\x03\x02\x07", "decimal 700"},
		{`{"type":"array","items":` + logical("int", "date") + `}`, "\x04\x00\x02\x00", `json ["1970-01-01","1970-01-02"]`},
		{list, "\x00\x02\x02\x04\x02\x02k\x01\x00\x00", `json {"v":1,"next":{"v":{"k":true},"next":null}}`},
		{`{"type":"unheard"}`, "", "data.unsupported"},
	}
}

func FuzzAvro(f *testing.F) {
	for _, c := range avroCases() {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, schema, payload string) {
		if values, err := fromAvro(schema, payload); err == nil {
			wantOneSoundCell(t, values)
		}
	})
}

func wantOneSoundCell(t *testing.T, values Values) {
	if _, column, err := values.Column("c", NewPlaceholder("p")); err == nil && (column.Len() != 1 || jsonformat.Check(column.AppendJSON(nil, 0)) != nil) {
		t.Errorf("got %d cells: %s", column.Len(), column.AppendJSON(nil, 0))
	}
}

func TestAvro(t *testing.T) {
	for _, c := range avroCases() {
		if got := shown(fromAvro(c[0], c[1])); got != c[2] {
			t.Errorf("%s %q: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

var jsonCases = [][3]string{
	{`"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`, `"AIA="`, "decimal 1.28"},
	{`"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`, `12.50`, "decimal 12.50"},
	{`"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"99999999"}`, `"AQ=="`, "data.type_mismatch"},
	{`"bytes","name":"org.apache.kafka.connect.data.Decimal"`, `"AQ=="`, "data.malformed"},
	{`"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[{"type":"int32","field":"scale"},{"type":"bytes","field":"value"}]`, `{"scale":3,"value":"/w=="}`, "decimal -0.001"},
	{`"int64","name":"io.debezium.time.Timestamp"`, "1529507596945", `timestamp "2018-06-20T15:13:16.945"`},
	{`"int64","name":"io.debezium.time.MicroTimestamp"`, "9223372036825200000", `timestamp "infinity"`},
	{`"int64","name":"io.debezium.time.Timestamp"`, "-9223372036832400000", `timestamp "-infinity"`},
	{`"int64","name":"io.debezium.time.NanoTimestamp"`, "1529507596945104100", `string "2018-06-20T15:13:16.9451041"`},
	{`"int64","name":"io.debezium.time.MicroTime"`, "86400000000", `time "24:00:00"`},
	{`"int32","name":"io.debezium.time.Date"`, "-2147472692", `date "infinity"`},
	{`"string","name":"io.debezium.time.ZonedTimestamp"`, `"2018-06-20T15:13:16.945104+02:00"`, `timestamptz "2018-06-20T13:13:16.945104Z"`},
	{`"string","name":"io.debezium.data.Json"`, `"{\"a\": 9007199254740995}"`, `json {"a": 9007199254740995}`},
	{`"string","name":"io.debezium.data.Json"`, `"__debezium_unavailable_value"`, "absent"},
	{`"string","name":"io.debezium.data.Json"`, `"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`, "absent"},
	{`"bytes"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, "absent"},
	{`"array","items":{"type":"string"}`, `["__debezium_unavailable_value"]`, "absent"},
	{`"array","items":{"type":"int32"}`, `[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`, "absent"},
	{`"array","items":{"type":"int64"}`, `[9007199254740995,null]`, "json [9007199254740995,null]"},
	{`"map","keys":{"type":"int32"},"values":{"type":"string"}`, `[[1,"a"]]`, `json [[1,"a"]]`},
	{`"struct","fields":[]`, `{"a":1}`, "data.type_mismatch"},
	{`"double"`, `"NaN"`, `float "NaN"`},
	{`"int16"`, `1.5`, "data.type_mismatch"},
	{`"string"`, `1`, "data.type_mismatch"},
}

func wrapped(c [3]string) string { return `{"schema":{"type":` + c[0] + `},"payload":` + c[1] + `}` }

func TestJSON(t *testing.T) {
	for _, c := range jsonCases {
		if got := shown(fromJSON(wrapped(c))); got != c[2] {
			t.Errorf("%s: got %s, want %s", wrapped(c), got, c[2])
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, c := range jsonCases {
		f.Add(wrapped(c))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || text == "" || text[0] != '{' {
			return
		}
		if values, err := fromJSON(text); err == nil {
			wantOneSoundCell(t, values)
		}
	})
}

func TestADecimalHasItsShortestBytes(t *testing.T) {
	for literal, want := range map[string]string{"0": "\x00", "-0.00": "\x00", "1.27": "\x7f", "1.28": "\x00\x80", "-1.28": "\x80", "-1.29": "\xff\x7f", "-0.010": "\xff", "1e1": "\x03\xe8", "100": "", "0.001": "", "NaN": ""} {
		if got, _ := (&Type{Precision: 4, Scale: 2}).unscaled([]byte(literal)); string(got) != want {
			t.Errorf("%s: got %q, want %q", literal, got, want)
		}
	}
}

func TestAnyRowIsReadAsItWasWritten(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		batch, inAvro := property.Batch(t), rapid.Bool().Draw(t, "avro")
		style := Style{Debezium: !inAvro || rapid.Bool().Draw(t, "debezium")}
		kind := &Type{Kind: Struct, Name: "1 odd.name"}
		for _, field := range batch.Schema.Fields {
			kind.Members = append(kind.Members, Member{Name: field.Name, Type: style.TypeOf(field)})
		}
		schema, invalid := ParseAvro(kind.AvroSchema())
		if invalid != nil {
			t.Fatal(invalid)
		}
		for row := range min(batch.Rows, 2) {
			written := make(Row, len(kind.Members))
			var err *fault.Error
			for i := 0; i < len(written) && err == nil; i++ {
				written[i], err = kind.Members[i].Value(&batch.Columns[i], row)
			}
			if err != nil {
				t.Fatal(err)
			}
			values, err := fromJSON(`{"schema":` + string(kind.JSONSchema()) + `,"payload":` + string(kind.AppendPayload(nil, written)) + `}`)
			if inAvro {
				payload, _ := schema.Append(nil, written)
				values, err = schema.Decode([][]byte{payload})
			}
			if err != nil {
				t.Fatal(err)
			}
			members, _ := values.Open()
			for i, want := range batch.Schema.Fields {
				field, column, err := members.Get(want.Name).Column(want.Name, nil)
				if err != nil {
					t.Fatal(err)
				}
				got, wanted := column.AppendJSON(nil, 0), batch.Columns[i].AppendJSON(nil, row)
				if field.Type != want.Type || (!slices.Equal(got, wanted) && (want.Type != record.Decimal || record.CompareDecimals(got, wanted) != 0)) {
					t.Fatalf("wrote the %s %s, and read the %s %s", want.Type, wanted, field.Type, got)
				}
			}
		}
	})
}
