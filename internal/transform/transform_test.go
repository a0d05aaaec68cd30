package transform_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

type rows = [][]any

func TestRows(t *testing.T) {
	const people = "*id:int name:string"
	three := rows{{1, "007"}, {2, nil}, {3, absent}}
	for _, c := range []struct {
		steps, columns string
		rows           rows
		schema, want   string
		rejected       []int64
	}{
		{`filter {"where": "id > 1"}`, people, three, people, `{"id":2,"name":null} {"id":3}`, nil},
		{`filter {"where": "id > 9"}`, people, three, people, ``, nil},
		{`filter {"where": "6 / (id - 2) > 0"}`, people, three, people, `{"id":3}`, []int64{2}},
		{`check {"that": "name != nil"}`, people, three, people, `{"id":1,"name":"007"}`, []int64{2, 3}},
		{`check {"that": "paid"}`, "paid:bool", rows{{nil}, {true}, {false}}, "paid:bool", `{"paid":true}`, []int64{1, 3}},
		{`check {"that": "6 / (id - 2) > 0"}`, people, three, people, `{"id":3}`, []int64{1, 2}},
		{`set {"columns": {"twice": "id * 2", "name": "twice + 1", "copy": "name"}}`, people, three[:1], "*id:int name:int twice:int copy:int", `{"id":1,"name":3,"twice":2,"copy":3}`, nil},
		{`set {"columns": {"id": "name"}}`, people, three, "id:string name:string", `{"id":"007","name":"007"} {"id":null,"name":null} {}`, nil},
		{`set {"columns": {"a": "1 / (id - 2)", "b": "2 % (id - 2)"}}`, "id:int", rows{{2}, {4}}, "id:int a:decimal b:int", `{"id":4,"a":0.5,"b":0}`, []int64{1}},
		{`select {"columns": ["name", "id"]}`, people, three[:1], "name:string *id:int", `{"name":"007","id":1}`, nil},
		{`select {"columns": ["name", "other"], "ignore_missing": true}`, people, three[:1], "name:string", `{"name":"007"}`, nil},
		{`drop {"columns": "name"}`, people, three[:1], "*id:int", `{"id":1}`, nil},
		{`drop {"columns": ["b"]}`, "*a:int *b:int", rows{{1, 2}}, "a:int", `{"a":1}`, nil},
		{`rename {"columns": {"id": "name", "name": "id"}}`, people, three[:1], "*name:int id:string", `{"name":1,"id":"007"}`, nil},
		{`keys_case {}`, "*userID:int HTTPServer:int _id:int Größe(m2):int %:int", nil, "*user_id:int http_server:int _id:int größe_m2:int %:int", ``, nil},
		{`keys_case {"words": "plain", "nested": true}`, "HTTPServer:json _id:int", rows{{raw(`{"aB": [{"C d": 1}, "eF"]}`), 1}, {raw(`{"aB":1,"a b":2}`), 2}}, "httpserver:json id:int",
			`{"httpserver":{"a_b":[{"c_d":1},"eF"]},"id":1}`, []int64{2}},
		{`rename_matching {"pattern": "^x_(.)", "with": "$1$1", "nested": true}`, "x_a:json b:int", rows{{raw(`{"x_c":{}}`), 1}}, "aa:json b:int", `{"aa":{"cc":{}},"b":1}`, nil},
		{`rename_matching {"pattern": ".+", "with": "c{position}"}`, people, three[:1], "*c0:int c1:string", `{"c0":1,"c1":"007"}`, nil},
		{`set {"columns": {"name": "'x'", "other": "1"}, "only_present": true}`, people, three, people, `{"id":1,"name":"x"} {"id":2,"name":"x"} {"id":3}`, nil},
		{`filter {"where": "'name' in $env"}`, people, three, people, `{"id":1,"name":"007"} {"id":2,"name":null}`, nil},
		{`cast {"columns": {"a": "int"}, "on_error": "keep"}`, "a:string", rows{{"007"}, {"x"}, {nil}}, "a:mixed", `{"a":7} {"a":"x"} {"a":null}`, nil},
		{`json_parse {"columns": "a", "on_error": "keep"}`, "a:string", rows{{"[1]"}, {"{"}}, "a:json", `{"a":[1]} {"a":"{"}`, nil},
		// The first example of FIPS 180-2.
		{`digest {"columns": "a", "salt": "a"}`, "a:string", rows{{"bc"}, {nil}}, "a:string", `{"a":"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"} {"a":null}`, nil},
		{`explode {"column": "a", "prefix": "p_", "on_empty": "pass"}`, "id:int a:json", rows{{1, raw(`[{"b":{"c":1}}, 5]`)}, {2, raw(`[]`)}, {3, raw(`{"b":2}`)}}, "id:int a:mixed p_b:json",
			`{"id":1,"p_b":{"c":1}} {"id":1,"a":5} {"id":2,"a":[]} {"id":3,"a":{"b":2}}`, nil},
		{`keys_case {"case": "camel"}`, "UNIT_PRICE:int address2Line:int", nil, "unitPrice:int address2Line:int", ``, nil},
		{`keys_case {"case": "pascal"}`, "unit-price:int", nil, "UnitPrice:int", ``, nil},
		{`keys_case {"case": "screaming_snake"}`, "unitPrice:int", nil, "UNIT_PRICE:int", ``, nil},
		{`keys_case {"case": "kebab"}`, "unit_price:int", nil, "unit-price:int", ``, nil},
		{`keys_case {"case": "dot"}`, "unit_price:int", nil, "unit.price:int", ``, nil},

		{`cast {"columns": {"name": "int", "id": "int"}}`, people, three, "*id:int name:int", `{"id":1,"name":7} {"id":2,"name":null} {"id":3}`, nil},
		{`cast {"columns": {"id": "string"}}`, people, three[:1], "*id:string name:string", `{"id":"1","name":"007"}`, nil},
		{`cast {"columns": {"a": "int"}}`, "a:decimal", rows{{"5.0"}, {"5.5"}, {"9223372036854775808"}}, "a:int", `{"a":5}`, []int64{2, 3}},
		{`cast {"columns": {"a": "date"}, "on_error": "null"}`, "a:string", rows{{"2031-02-03"}, {"2031-02-03T04:05"}}, "a:date", `{"a":"2031-02-03"} {"a":null}`, nil},
		{`cast {"columns": {"a": "decimal"}}`, "a:json", rows{{raw(`"0.10"`)}, {raw(`true`)}, {raw(`null`)}, {raw(`[]`)}}, "a:decimal", `{"a":0.10} {"a":1} {"a":null}`, []int64{4}},
		{`json_parse {"columns": "a"}`, "a:string", rows{{`{"n":9007199254740993}`}, {`{`}, {nil}}, "a:json", `{"a":{"n":9007199254740993}} {"a":null}`, []int64{2}},
		{`json_encode {"columns": ["a", "b"]}`, "a:json b:string", rows{{raw(`[1.10]`), "x"}, {nil, absent}}, "a:string b:string", `{"a":"[1.10]","b":"\"x\""} {"a":null}`, nil},

		{`mask {"columns": ["id", "name"]}`, people, three, "id:string name:string", `{"id":"***","name":"***"} {"id":"***","name":null} {"id":"***"}`, nil},
		{`mask {"columns": "a", "method": "partial"}`, "a:string", rows{{""}, {"1234"}, {"12345678"}, {"12345é789"}}, "a:string", `{"a":"***"} {"a":"***"} {"a":"***"} {"a":"***é789"}`, nil},
		// The second test case of RFC 4231.
		{`mask {"columns": "a", "method": "hash", "key": "Jefe"}`, "a:json", rows{{raw(`"what do ya want for nothing?"`)}}, "a:string",
			`{"a":"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"}`, nil},

		{`flatten {}`, "*id:int a:json z:json", rows{{1, raw(` {"n": 9007199254740993, "b": {"c": "x", "d": [1]}, "e": {}}`), raw(`[1]`)}, {2, raw(`{"n": 0.10, "b": {"c": 4}, "f": null}`), nil}},
			"*id:int a_n:decimal a_b_c:mixed a_b_d:json a_e:json a_f:untyped z:json",
			`{"id":1,"a_n":9007199254740993,"a_b_c":"x","a_b_d":[1],"a_e":{},"z":[1]} {"id":2,"a_n":0.10,"a_b_c":4,"a_f":null,"z":null}`, nil},
		{`flatten {"columns": "a", "separator": ".", "depth": 1}`, "*a:json z:json", rows{{raw(`{"b":{"c":1}}`), raw(`{"y":1}`)}, {nil, absent}, {raw(`5`), absent}},
			"a:json a.b:json z:json", `{"a.b":{"c":1},"z":{"y":1}} {"a":null} {"a":5}`, nil},
		{`flatten {}`, "a:json", rows{{raw(`{"b":1,"b":2}`)}, {raw(`{"c":"\ud800"}`)}}, "a_c:json", `{"a_c":"\ud800"}`, []int64{1}},
		{"flatten {}\n" + `select {"columns": ["a_c", "a_b"]}`, "a:json", rows{{raw(`{"b":1}`)}, {raw(`{"c":2}`)}}, "a_c:int a_b:int", `{"a_b":1} {"a_c":2}`, nil},
		{`explode {"column": "a"}`, "*id:int a:json", rows{{1, raw(`["x", "y"]`)}, {2, raw(`[ ]`)}, {3, nil}, {4, absent}, {5, raw(`"z"`)}},
			"id:int a:string", `{"id":1,"a":"x"} {"id":1,"a":"y"} {"id":2,"a":null} {"id":3,"a":null} {"id":4} {"id":5,"a":"z"}`, nil},
		{`explode {"column": "a", "on_empty": "drop"}`, "a:json", rows{{raw(`[]`)}, {nil}, {raw(`[null, [1]]`)}}, "a:json", `{"a":null} {"a":[1]}`, nil},

		{`mask {"columns": "id"} when name == nil`, people, three, "id:mixed name:string", `{"id":1,"name":"007"} {"id":"***","name":null} {"id":"***"}`, nil},
		{`drop {"columns": "name"} when id == 1`, people, three, people, `{"id":1} {"id":2,"name":null} {"id":3}`, nil},
		{`rename {"columns": {"id": "n"}} when id == 2`, "*id:int", rows{{1}, {2}}, "id:int n:int", `{"id":1} {"n":2}`, nil},
		{`set {"columns": {"id": "id / 4"}} when id == 2`, "id:int", rows{{1}, {2}, {3}}, "id:decimal", `{"id":1} {"id":0.5} {"id":3}`, nil},
		{`filter {"where": "6 / (id - 4) > 0"} when 1 / (id - 2) > 0`, "id:int", rows{{1}, {2}, {3}, {4}, {5}}, "id:int", `{"id":1} {"id":5}`, []int64{2, 4}},
		{`explode {"column": "a"} when id != 2`, "id:int a:json", rows{{1, raw(`[1,2]`)}, {2, raw(`[3,4]`)}, {3, raw(`[5]`)}}, "id:int a:mixed",
			`{"id":1,"a":1} {"id":1,"a":2} {"id":2,"a":[3,4]} {"id":3,"a":5}`, nil},
		{`json_parse {"columns": "a"} when a startsWith "{"`, "a:string", rows{{`{"b":1}`}, {`12`}}, "a:mixed", `{"a":{"b":1}} {"a":"12"}`, nil},
	} {
		for _, size := range []int{1, 1000} {
			got := run(t, c.steps, connectortest.Batch(t, c.columns, c.rows...), size)
			if lines := strings.ReplaceAll(got.lines(), "\n", " "); got.err != nil || lines != c.want || !slices.Equal(got.rejected, c.rejected) {
				t.Errorf("%s at size %d: got %s, rejected %v, error %v; want %s", c.steps, size, lines, got.rejected, got.err, c.want)
			} else if schema := describe(got.batches[len(got.batches)-1].Schema); size > 1 && schema != c.schema {
				t.Errorf("%s: got the schema %s, want %s", c.steps, schema, c.schema)
			}
			for _, cause := range got.causes {
				if cause.Field == "" || cause.Suggestion == "" {
					t.Errorf("%s: %v lacks a field or a suggestion", c.steps, cause)
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	const people = "email:string data:json"
	nested := rows{{"a@b", raw(`{"phone":"1"}`)}, {"c@d", raw(`{"fax":"2"}`)}}
	for _, c := range []struct {
		steps, columns string
		rows           rows
		code           fault.Code
		path, words    string
	}{
		{`mask {"columns": ["emial"]}`, people, nil, fault.ColumnUnknown, "/columns/0", `Did you mean "email"?`},
		{`drop {"columns": ["data", "Email"]} when false`, people, nil, fault.ColumnUnknown, "/columns/1", `Did you mean "email"?`},
		{`drop {"columns": ["data"]} when emial == nil`, people, nil, fault.ColumnUnknown, "/when", `Did you mean "email"?`},
		{`cast {"columns": {"mail": "int"}}`, people, nil, fault.ColumnUnknown, "/columns/mail", "ignore_missing"},
		{`set {"columns": {"a": "b", "b": "1"}}`, people, nil, fault.ColumnUnknown, "/columns/a", `"b"`},
		{`filter {"where": "email > 1"}`, people, nil, fault.DataMismatch, "/where", "cast"},
		{"flatten {}\n" + `mask {"columns": ["data_fax", "data_phnoe"]}`, people, nested, fault.ColumnUnknown, "/columns/1", `Did you mean "data_phone"?`},
		{"flatten {}\n" + `filter {"where": "data_phnoe != nil"}`, people, nested, fault.ColumnUnknown, "/where", `Did you mean "data_phone"?`},
		{`drop {"columns": ["email", "data"]}`, people, nil, fault.FieldInvalid, "/columns", "no column would be left"},
		{`flatten {"columns": ["email"]}`, people, nil, fault.DataMismatch, "/columns/0", "json_parse"},
		{`explode {"column": "email"}`, people, nil, fault.DataMismatch, "/column", "json_parse"},
		{`rename {"columns": {"email": "data"}}`, people, nil, fault.ColumnConflict, "", `"email" and "data"`},
		{`keys_case {}`, "unit-price:int UnitPrice:int", nil, fault.ColumnConflict, "", `"unit_price"`},
		{"flatten {}\nkeys_case {}", "a:json", rows{{raw(`{"unit price":1}`)}, {raw(`{"UnitPrice":3}`)}}, fault.ColumnConflict, "", `"a_unit_price"`},
		{`flatten {}`, "a:json a_b:int", rows{{raw(`{"b":1}`), 2}}, fault.ColumnConflict, "", "separator"},
		{`flatten {}`, "a:json", rows{{raw(`{"b_c":1}`)}, {raw(`{"b":{"c":2}}`)}}, fault.ColumnConflict, "", `"a"."b_c" and "a"."b"."c"`},
		{`flatten {}`, "a:json", rows{{wideObject(record.MaxColumns + 1)}}, fault.DataTooLarge, "", "too many columns"},
		{`explode {"column": "a"}`, "a:json", rows{{raw("[" + strings.Repeat("0,", 7<<20) + "0]")}}, fault.DataTooLarge, "", "too many cells"},
	} {
		for _, size := range []int{1, 1000} {
			err := run(t, c.steps, connectortest.Batch(t, c.columns, c.rows...), size).err
			if err == nil {
				t.Errorf("%s at size %d: no error", c.steps, size)
			} else if got := fault.From(err, ""); got.Code != c.code || got.ConfigPath != c.path || !strings.Contains(got.Message+got.Suggestion, c.words) {
				t.Errorf("%s at size %d: got %s at %q: %s; %s", c.steps, size, got.Code, got.ConfigPath, got.Message, got.Suggestion)
			}
		}
	}
}

func wideObject(members int) raw {
	object := []byte{'{'}
	for i := range members {
		object = fmt.Appendf(object, `"k%d":1,`, i)
	}
	return append(object[:len(object)-1], '}')
}

func TestFindings(t *testing.T) {
	for step, want := range map[string]string{
		`filter {}`:                     "config.field_required /where",
		`filter {"where": "a >"}`:       "config.field_invalid /where",
		`filter {"where": "1 + 1"}`:     "config.field_invalid /where",
		`filter {"condition": "a = 1"}`: "config.field_renamed /condition, config.field_invalid /condition",
		`set {"columns": {"a": "uper(x)", "b/c": "1 +", "d": "1"}}`: "config.field_invalid /columns/a, config.field_invalid /columns/b~1c",
		`select {"columns": []}`:                                    "config.field_invalid /columns",
		`drop {"columns": ["a", "a"]}`:                              "config.field_invalid /columns/1",
		`rename {"columns": {"a": "x", "b": "x", "c": ""}}`:         "config.field_invalid /columns/b, config.field_invalid /columns/c",
		`cast {"columns": {"a": "integer"}, "on_error": "skip"}`:    "config.field_invalid /columns/a, config.field_invalid /on_error",
		`flatten {"separator": "", "depth": 0}`:                     "config.field_invalid /depth, config.field_invalid /separator",
		`mask {"columns": "a", "method": "hash"}`:                   "config.field_required /key",
		`mask {"columns": "a", "key": "k"}`:                         "config.field_invalid /method",
	} {
		name, settings, _ := strings.Cut(step, " ")
		_, findings := try(t, name, settings)
		var got []string
		for _, finding := range findings {
			if got = append(got, string(finding.Code)+" "+finding.ConfigPath); finding.Suggestion == "" {
				t.Errorf("%s: %v has no suggestion", step, finding)
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %v, want %s", step, got, want)
		}
	}
}

func TestWhenIsCheckedWithoutItsTransform(t *testing.T) {
	if _, err := transform.When(setting.Plain("a > 1"), nil); err != nil {
		t.Fatal(err)
	}
	_, err := transform.When(setting.Plain("a = 1"), nil)
	if finding := connectortest.WantCode(t, err, fault.FieldInvalid); finding.ConfigPath != "" {
		t.Fatalf("got the path %q", finding.ConfigPath)
	}
}

func TestRequiredSettingsHaveValidExamples(t *testing.T) {
	for _, definition := range transform.All() {
		example := map[string]any{}
		for _, field := range definition.Settings().Fields {
			if slices.Contains([]string{"type", "id", "when", "workers"}, field.Name) || field.Doc == "" {
				t.Errorf("%s.%s is reserved or has no doc", definition.Name, field.Name)
			}
			var value any
			if err := yaml.Unmarshal([]byte(field.Example), &value); field.Required && err == nil {
				example[field.Name] = value
			}
		}
		settings, _ := json.Marshal(example)
		if _, findings := try(t, definition.Name, string(settings)); len(findings) > 0 {
			t.Errorf("%s %s: %v", definition.Name, settings, findings)
		}
	}
}

func TestInputsAndNativeTypes(t *testing.T) {
	schema := connectortest.Batch(t, "a:int b:int j:json").Schema
	schema.Fields[0].Native = record.Native{System: "postgres", Name: "smallint"}
	for _, c := range []struct {
		step, column, inputs string
		native               bool
	}{
		{`filter {"where": "b > 1"}`, "a", "a", true},
		{`set {"columns": {"t": "a + b", "a": "t + j.n"}}`, "a", "a b j", false},
		{`set {"columns": {"a": "1"}}`, "a", "", false},
		{`set {"columns": {"a": "b"}} when b > 1`, "a", "a b", false},
		{`set {"columns": {"a": "a + 1"}} when b > 1`, "a", "a b", false},
		{`rename {"columns": {"a": "c"}}`, "c", "a", true},
		{`drop {"columns": "a"}`, "a", "", false},
		{`cast {"columns": {"a": "decimal"}}`, "a", "a", false},
		{`mask {"columns": "b"} when b > 1`, "a", "a", true},
		{`flatten {}`, "j_x_y", "j", false},
	} {
		binding, err := build(t, c.step)[0].Bind("rows", schema)
		if err != nil {
			t.Fatal(err)
		}
		i := binding.Schema.Index(c.column)
		if inputs, native := strings.Join(binding.Inputs(c.column), " "), i >= 0 && binding.Schema.Fields[i].Native.Name != ""; inputs != c.inputs || native != c.native {
			t.Errorf("%s: %s is fed by %q, and native is %v", c.step, c.column, inputs, native)
		}
	}
}

func TestWhenKeepsHowValuesWereSpelt(t *testing.T) {
	batch := connectortest.Batch(t, "id:int at:timestamp", []any{1, "2031-02-03 04:05"}, []any{2, "2031-02-03 04:05"})
	at := &batch.Columns[1]
	at.AppendString("2031-02-03 04:05")
	at.AppendString("2031-02-03 04:05")
	got := run(t, `set {"columns": {"at": "at + duration('1h')"}} when id == 2`, batch, 1000).lines()
	if want := `{"id":1,"at":"2031-02-03 04:05"}` + "\n" + `{"id":2,"at":"2031-02-03T05:05:00"}`; got != want {
		t.Fatalf("got %s", got)
	}
}

func TestMaskedValuesLeaveNoTrace(t *testing.T) {
	batch := connectortest.Batch(t, "id:int a:string", []any{1, "public"}, []any{2, "hunter2"}, []any{3, "hunter2"})
	for _, step := range []string{`mask {"columns": "a"}`, `drop {"columns": "a"}`} {
		got := run(t, step+` when id == 2 || (id == 3 && int(a) > 0)`, batch, 1000)
		seen, _ := json.Marshal(got.causes)
		for _, column := range got.batches[1].Columns {
			seen = append(seen, column.Data...)
		}
		if len(got.causes) != 1 || strings.Contains(string(seen), "hunter2") || !strings.Contains(string(seen), "public") {
			t.Errorf("%s: got %s", step, seen)
		}
	}
}

func TestBareNullIsTheChoiceOfThatName(t *testing.T) {
	settings, _ := setting.ParseJSON([]byte(`{"columns": {"a": "int"}, "on_error": null}`))
	// YAML keeps the word, where JSON's null only says that nothing is set.
	settings.Get("on_error").Text = "null"
	definition, _ := connector.Find(transform.All(), "cast")
	cast, findings := definition.Build(setting.Decoder{}, settings, &connector.Env{})
	batch := connectortest.Batch(t, "a:string", []any{"x"})
	binding, err := cast.Bind(batch.Stream, batch.Schema)
	if err != nil || len(findings) > 0 {
		t.Fatal(err, findings)
	}
	if applied, err := binding.Apply(batch, connectortest.Fail(batch)); err != nil || !applied.Batch.Columns[0].IsNull(0) {
		t.Fatalf("got %v, want a NULL", err)
	}
}
