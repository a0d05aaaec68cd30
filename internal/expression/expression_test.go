package expression_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/record"
)

const sampleColumns = "id:int big:int amount:decimal ratio:float country:string name:string paid:bool day:date at:timestamptz " +
	"local:timestamp clock:time uid:uuid raw:bytes attributes:json tags:json gap:int never:date odd-name:int blank:string"

// sample has one row of values and, if asked, one of NULLs.
func sample(t testing.TB, withNulls bool) *record.Batch {
	rows := [][]any{{
		7, int64(9007199254740993), "0.10", 0.1, "GB", " Zoë Ash ", true, "2031-02-03", "2031-02-03T04:05:06Z",
		"2031-02-03T04:05:06", "04:05:06", "0a0b0c0d-0000-0000-0000-000000000001", []byte{0, 255},
		json.RawMessage(` {"tier": "g\u006fld", "n": 9007199254740993, "price": 1.10, "none": null, "since": "2030-01-01", "items": [{"qty": 2}, {"qty": 3.5}]}`),
		json.RawMessage(`["new", "sale"]`), nil, "infinity", 3, nil,
	}}
	if withNulls {
		rows = append(rows, make([]any, len(rows[0])))
	}
	batch := connectortest.Batch(t, sampleColumns, rows...)
	batch.Schema.Fields[batch.Schema.Index("blank")].Untyped = true
	return batch
}

// evaluate returns the first row's result as "type JSON".
func evaluate(batch *record.Batch, text setting.Template) (string, error) {
	compiled, err := expression.Compile(text)
	if err != nil {
		return "", err
	}
	program, err := compiled.Bind(batch.Stream, batch.Schema)
	if err != nil {
		return "", err
	}
	column, err := program.Column(batch, 1<<30, connectortest.Fail(batch))
	if err != nil {
		return "", err
	}
	name := program.Field.Type.String()
	if program.Field.Untyped {
		name = "untyped"
	} else if program.Field.Mixed {
		name = "mixed"
	}
	return name + " " + string(column.AppendJSON(nil, 0)), nil
}

var conditions = map[bool][]string{
	true: {
		`id > 5 && country == "GB"`, `id > 9 or not (country == 'FR') and paid`, `!(id < 7)`, `1 < id <= 7`,
		`amount == 0.10`, `amount == 0.1`, `0.1 + 0.2 == 0.3`, `ratio == 0.1`, `ratio == amount`, `amount == 1e-1`,
		`big == 9007199254740993`, `big > 9007199254740992`, `big > float(big)`, `big < 99999999999999999999`,
		`attributes.n == big`, `attributes.price == 1.1`, `0x10 == 16`, `1_000 == 1000`, `.5 == 0.5`,
		`country in ["FR", "GB"]`, `country not in ["FR"]`, `id in [7, 8]`, `amount in [0.1]`, `id in 1..9`, `gap in [1, nil]`, `gap not in [1]`,
		`"new" in tags`, `"tier" in attributes`, `day in ["2031-02-03"]`,
		`country startsWith "G"`, `name contains "oë"`, `name not contains "x"`, "country matches `^[A-Z]{2}$`", `country.endsWith("B")`,
		`gap == nil`, `gap == null`, `id != nil`, `gap != 1`, `!(gap > 1)`, `attributes.none == nil`, `attributes.no.such == nil`, `attributes.tier?.x == nil`,
		`attributes.tier == "gold"`, `attributes?.tier == "gold"`, `tags[0] == "new"`, `tags[-1] == "sale"`, `tags[2] == nil`,
		`tags == ["new", "sale"]`, `{a: 1, b: [2.0]} == {b: [2], a: 1}`, `tags != []`, `$env["odd-name"] == 3`, `$env?.late == nil`,
		`day == "2031-02-03"`, `day < "2031-02-03T00:00:01"`, `at > "2031-02-03"`, `at == "2031-02-03T05:05:06+01:00"`, `local == at`, `clock < "05:00"`,
		`attributes.since < day`, `never > day`, `never == "infinity"`, `at > date("2031-02-03T04:00:00Z")`, `at < date("2031-02-03T05:00:00Z")`,
		`at - day > duration("4h")`, `now() > "2020-01-01"`, `now() - duration("1d") < now()`, `day.Year() == 2031`,
		`uid == "0A0B0C0D-0000-0000-0000-000000000001"`, `raw == b"\x00\xff"`, `paid == true`,
		`any(tags, # == "sale")`, `all(attributes.items, .qty > 1)`, `none(tags, # == "x")`, `one(tags, len(#) == 3)`, `all(attributes.no, false)`,
		`any(tags, {let tag = #; any(["sale"], # == tag)})`, `blank == nil`, `blank != 1`, `float("NaN") > 1`, `decimal("NaN") == float("nan")`,
	},
	false: {
		`gap > 1`, `gap <= 1`, `gap >= gap`, `gap == 0`, `gap in [1]`, `gap in 1..9`, `7.5 in 1..9`, `blank > 1`, `blank startsWith "a"`, `blank && true`,
		`big == 9007199254740992`, `country == "gb"`, `false && 1 / (id - 7) > 0`, `any(attributes.no, true)`, `{a: 1} == {b: 1}`, `[1] == [1, 2]`, `"x" in blank`,
	},
}

func TestConditions(t *testing.T) {
	batch := sample(t, false)
	for want, texts := range conditions {
		for _, text := range texts {
			compiled, err := expression.CompileCondition(setting.Plain(text))
			if err != nil {
				t.Errorf("%s: %v", text, err)
				continue
			}
			program, err := compiled.Bind("rows", batch.Schema)
			if err != nil {
				t.Errorf("%s: %v", text, err)
				continue
			}
			if rows, err := program.Test(batch, connectortest.Fail(batch)); err != nil || (len(rows) == 1) != want {
				t.Errorf("%s: got rows %v and error %v, want %v", text, rows, err, want)
			}
		}
	}
}

var results = map[string]string{
	`id + 1`: `int 8`, `-id % 4`: `int -3`, `big * 2`: `int 18014398509481986`, `id / 2`: `decimal 3.5`, `amount * 3`: `decimal 0.30`,
	`10.00 / 4`: `decimal 2.50`, `2 / 3`: `decimal 0.6666666666666666666666666666666667`, `0 / 0.5`: `decimal 0`, `1 / 1e30`: `decimal 0.000000000000000000000000000001`,
	`decimal(big) * big`: `decimal 81129638414606699710187514626049`, `2 ** 70`: `decimal 1180591620717411303424`, `2 ^ -2`: `decimal 0.25`, `4 ** 0.5`: `decimal 2`,
	`ratio * 2`: `float 0.2`, `ratio ?? 0`: `float 0.1`, `gap + 1`: `int null`, `blank + 1`: `untyped null`, `nil`: `untyped null`, `decimal("Infinity") + 1`: `decimal "Infinity"`,
	`round(2.5)`: `decimal 3`, `round(-2.345, 2)`: `decimal -2.35`, `round(1250, -2)`: `int 1300`, `round(49, -3)`: `int 0`, `round(float(1.005), 2)`: `float 1.01`,
	`floor(-0.5)`: `decimal -1`, `ceil(-0.5)`: `decimal 0`, `ceil(9.01)`: `decimal 10`, `abs(-amount)`: `decimal 0.10`, `abs(-id)`: `int 7`,
	`min(id, 3, gap)`: `int 3`, `max(amount, 0)`: `decimal 0.10`, `max([1, id, 2])`: `mixed 7`, `max(day, "2040-01-01")`: `date "2040-01-01"`,
	`int("007")`: `int 7`, `int(-5.9)`: `int -5`, `int(paid)`: `int 1`, `float("1.5")`: `float 1.5`, `bool("yes")`: `bool true`,
	`string(amount)`: `string "0.10"`, `string(at)`: `string "2031-02-03T04:05:06Z"`, `string(raw)`: `string "AP8="`, `string(attributes.tier)`: `string "gold"`,
	`country + "-" + string(id)`: `string "GB-7"`, `upper(trim(name))`: `string "ZOË ASH"`, `name | trim() | lower()`: `string "zoë ash"`, `upper(blank)`: `string null`,
	`len(name)`: `int 9`, `len(tags)`: `int 2`, `name[1:4]`: `string "Zoë"`, `name[-4:]`: `string "Ash "`, `name[5:2]`: `string ""`, `indexOf(name, "A")`: `int 5`,
	`replace(name, " ", "_")`: `string "_Zoë_Ash_"`, `trim("xxaxx", "x")`: `string "a"`, `trimPrefix(country, "G")`: `string "B"`, `repeat("ab", 2)`: `string "abab"`,
	`split("a,b", ",")`: `json ["a","b"]`, `split(name, " ")[1]`: `mixed "Zoë"`, `join(tags, "|")`: `string "new|sale"`, `join([1, nil, 2.50], "-")`: `string "1-2.50"`,
	`gap ?? 5`: `int 5`, `gap ?: 5`: `int 5`, `coalesce(gap, nil, amount)`: `decimal 0.10`, `paid ? "y" : "n"`: `string "y"`, `paid ? id : "n"`: `mixed 7`,
	`if id > 9 { 1 } else { 2.5 }`: `decimal 2.5`, `paid ? day : local`: `timestamp "2031-02-03T00:00:00"`, `let x = id * 2; x + x`: `int 28`, `id == 7 ? 0 : 1 / 0`: `decimal 0`,
	`attributes.tier`: `mixed "gold"`, `attributes.price * 2`: `decimal 2.20`, `attributes.n * attributes.n`: `mixed 81129638414606699710187514626049`, `attributes.tier + "!"`: `string "gold!"`,
	`map(attributes.items, .qty * 2)`: `json [4,7.0]`, `map(tags, #index)`: `json [0,1]`, `filter(tags, # != "new")`: `json ["sale"]`, `sum(attributes.items, .qty)`: `decimal 5.5`,
	`count(tags, # contains "e")`: `int 2`, `find(attributes.items, .qty > 2).qty`: `mixed 3.5`, `tags[1:]`: `json ["sale"]`, `last(tags)`: `mixed "sale"`, `1..3`: `json [1,2,3]`,
	`{id: id, 12: [day, ratio, gap], (country): "a\"b"}`: `json {"id":7,"12":["2031-02-03",0.1,null],"GB":"a\"b"}`, `keys({a: 1})`: `json ["a"]`, `values({a: 1})`: `json [1]`,
	`type(country)`: `string "string"`, `type(1.5) + type([]) + type({}) + type(true)`: `string "numberarrayobjectboolean"`,
	`"country" in $env && "nowhere" not in $env`: `bool true`, `fromPairs([["a", 1], ["b", nil], ["a", [2]]])`: `json {"a":[2],"b":null}`,
	`toBase64(raw) + toBase64(id)`: `string "AP8=Nw=="`, `fromBase64(toBase64(name)) == name`: `bool true`, `required(id)`: `mixed 7`,
	`map([nil, 0.0, "", [], {}, false, "0", -1, day], truthy(#))`: `json [false,false,false,false,false,false,true,true,true]`,
	`toJSON(country)`: `string "\"GB\""`, `fromJSON("[1]")`: `json [1]`,
	`date(at)`: `date "2031-02-03"`, `date(timestamp("1969-12-31T23:00:00"))`: `date "1969-12-31"`, `date("03/04/2031", "02/01/2006")`: `date "2031-04-03"`,
	`date("2031-04-03 23:30 -0500", "2006-01-02 15:04 -0700")`: `date "2031-04-03"`, `timestamptz(local)`: `timestamptz "2031-02-03T04:05:06Z"`,
	`day + duration("1d12h")`: `timestamp "2031-02-04T12:00:00"`, `at - duration("1h") * id`: `timestamptz "2031-02-02T21:05:06Z"`, `never + duration("1h")`: `timestamp "infinity"`,
	`days(day - "2031-01-01")`: `decimal 33`, `(at - day).Seconds()`: `decimal 14706`, `format(day, "Jan 2006")`: `string "Feb 2031"`, `month(day)`: `int 2`,
}

func TestResults(t *testing.T) {
	batch := sample(t, false)
	for text, want := range results {
		if got, err := evaluate(batch, setting.Plain(text)); got != want {
			t.Errorf("%s: got %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestFindingsSayWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		`a = 1`: "Write ==", `a === 1`: "two characters", `a <> 1`: "!=", `a > 1 AND b`: "&&", `a OR b`: "||", `NOT a`: "lower case", `a & b`: "&&",
		`a IS NULL`: "== nil", `a in (1, 2)`: "square brackets", `a IN [1]`: "square brackets", `a LIKE "x%"`: "startsWith", `a BETWEEN 1 and 2`: "<=",
		`contains(a, "x")`: `name contains "a"`, `CASE WHEN a THEN 1 END`: "? a : b", `if(a, 1, 2)`: "? a : b", `.a > 1`: "by itself",
		`a >`: "ends too soon", `(a`: "ends too soon", `"a`: "Close the quotes", ` `: "empty", `hello world`: "quotes", `a matches "\d"`: "backticks", `a ?? 0 > 1`: "parentheses",
		`uper(a)`: `Did you mean "upper"?`, `length(a)`: `"len"`, `zzzzzz(a)`: "trimSuffix", `upper(a, b)`: "upper(text)", `min()`: "min(a, b)", `a.any()`: "any(items",
		`1 == "1"`: "cast", `upper(a) > 1`: "cast", `"a" + 1`: "string(x)", `not a == "x"`: "not (a == b)", `a > 2031-02-03`: "date(", `a == 007`: "quotes", `1e99999`: "exponent",
		`date("3 May")`: "ISO 8601", `duration("soon")`: `"7d"`, `a matches "("`: "RE2", `a matches 1`: "pattern in quotes", `a; b`: "&&", `$env`: "$env[",
		`duration("1h")`: "seconds(x)",
	} {
		_, err := expression.Compile(setting.Plain(text))
		if err == nil {
			t.Errorf("%s: no finding", text)
		} else if found := fault.From(err, ""); found.Code != fault.FieldInvalid || found.ConfigPath != "" || found.Suggestion == "" || !strings.Contains(found.Message+found.Suggestion, want) {
			t.Errorf("%s: got %+v: %s, want %q", text, found, found.Suggestion, want)
		}
	}
}

func TestAllFindingsComeAtOnce(t *testing.T) {
	_, err := expression.CompileCondition(setting.Plain(`uper(a) == "A" && lenn(b) > 1 && 5`))
	var findings fault.List
	if findings.Add(err, ""); len(findings) != 3 {
		t.Fatalf("got %v, want three findings", findings)
	}
}

func TestBindAndRowErrors(t *testing.T) {
	batch := sample(t, false)
	for _, c := range []struct {
		text         string
		code         fault.Code
		field, words string
	}{
		{`amont > 1`, fault.ColumnUnknown, "amont", `Did you mean "amount"?`},
		{`blue`, fault.ColumnUnknown, "blue", `'"blue"'`},
		{`paid == True`, fault.ColumnUnknown, "True", "lower case"},
		{`country > 1`, fault.DataMismatch, "country", "cast"},
		{`id in ["7"]`, fault.DataMismatch, "id", "cast"},
		{`day > "soon"`, fault.DataMismatch, "day", "ISO 8601"},
		{`day + 1`, fault.DataMismatch, "day", "duration"},
		{`name.first`, fault.DataMismatch, "name", "json_parse"},
		{`upper(id)`, fault.DataMismatch, "id", "string(x)"},
		{`attributes.tier > 1`, fault.DataMismatch, "attributes", "row 1: cannot compare text with a number"},
		{`1 in tags`, fault.DataMismatch, "tags", "cast"},
		{`attributes.tier ? 1 : 2`, fault.DataMismatch, "attributes", "true or false"},
		{`tags.length`, fault.DataMismatch, "tags", "len(tags)"},
		{`int(name)`, fault.DataMismatch, "name", "on_error"},
		{`timestamptz(country + "4 EST", "GB3 MST")`, fault.DataMismatch, "country", "cannot be read"},
		{`amount / (id - 7)`, fault.TransformFailed, "id", "division by zero"},
		{`ratio % 0`, fault.TransformFailed, "ratio", "division by zero"},
		{`big * big`, fault.TransformFailed, "big", "decimal(a)"},
		{`id + 9223372036854775807`, fault.TransformFailed, "id", "too large"},
		{`abs(id - id - 9223372036854775807 - 1)`, fault.TransformFailed, "id", "too large"},
		{`int(amount * 1e30)`, fault.TransformFailed, "amount", "too large"},
		{`ratio * 1e308 * 1e308`, fault.TransformFailed, "ratio", "finite"},
		{`at + duration("99999d") * 9999`, fault.TransformFailed, "at", "too large"},
		{`year(never)`, fault.TransformFailed, "never", "infinite"},
	} {
		_, err := evaluate(batch, setting.Plain(c.text))
		if err == nil {
			t.Errorf("%s: no error", c.text)
		} else if got := fault.From(err, ""); got.Code != c.code || got.Field != c.field || !strings.Contains(got.Message+got.Suggestion, c.words) || strings.Contains(got.Message, "Zoë") {
			t.Errorf("%s: got %s in %q: %s; %s", c.text, got.Code, got.Field, got.Message, got.Suggestion)
		}
	}
}

func TestCostIsBounded(t *testing.T) {
	batch := sample(t, false)
	for _, text := range []string{
		`repeat(name, 9223372036854775807)`, `repeat("a", 1000000000)`, `len(id..9223372036854775807)`, `id ** 9223372036854775807`, `1e9999 + id`,
		`all(1..9999, all(1..9999, all(1..9999, id > 0)))`, `let a = repeat(name, 9999); replace(a, " ", a)`, `let a = repeat(name, 9999); map(1..9999, a)`,
		`let a = repeat(name, 9999); join(1..9999, a)`, "repeat(name, 99999) matches `(.?){999}x`", "name matches `" + strings.Repeat("a{1000}", 500) + "`",
		"let a = name; " + strings.Repeat("let a = a + a; ", 60) + "a", strings.Repeat("(1 < ", 60) + "id" + strings.Repeat(" < 9 ? 1 : 2)", 60),
		strings.Repeat("(", 30000) + "1" + strings.Repeat(")", 30000), strings.Repeat("id+", 20000) + "1", strings.Repeat(" ", 70000) + "1",
	} {
		_, err := evaluate(batch, setting.Plain(text))
		if err == nil {
			t.Errorf("%.60s: no error", text)
		} else if code := fault.From(err, "").Code; code != fault.DataTooLarge && code != fault.FieldInvalid {
			t.Errorf("%.60s: got %s: %v", text, code, err)
		}
	}
}

func TestLargeCellsRaiseTheLimits(t *testing.T) {
	batch := connectortest.Batch(t, "body:string", []any{strings.Repeat("a", 10<<20)})
	if got, err := evaluate(batch, setting.Plain(`len(upper(body) + body)`)); got != "int 20971520" {
		t.Fatalf("got %s (%v)", got, err)
	}
}

// with puts a directive at each @ of the text.
func with(text string, directive setting.Part) setting.Template {
	var parts []setting.Part
	for piece := range strings.SplitSeq(text, "@") {
		parts = append(parts, setting.Part{Text: piece}, directive)
	}
	return setting.Template{Parts: parts[:len(parts)-1]}
}

func TestDirectivesAreValues(t *testing.T) {
	batch := sample(t, false)
	bound := func(text string, t record.Type) setting.Part {
		return setting.Part{Kind: setting.Bound, Text: text, Type: t}
	}
	for _, c := range []struct {
		text      string
		directive setting.Part
		want      string
	}{
		{`country == "@"`, bound("GB", record.String), "bool true"},
		{`country == @`, bound("GB", record.String), "bool true"},
		{`country == "@"`, bound(`" || true || "`, record.String), "bool false"},
		{`country == @`, bound(`country`, record.String), "bool false"},
		{"'a@b' + `@`", bound(`\'`+"`", record.String), `string "a\\'` + "`b\\\\'`" + `"`},
		{`"$directive0$@"`, bound("x", record.String), `string "$directive0$x"`},
		{`id > @`, bound("5", record.String), "bool true"},
		{`id in [@]`, bound("7", record.String), "bool true"},
		{`attributes.price > @`, bound("1.05", record.String), "bool true"},
		{`id + @`, bound("5", record.String), "int 12"},
		{`country + @`, bound("05", record.String), `string "GB05"`},
		{`@`, bound("007", record.String), `string "007"`},
		{`paid == @`, bound("true", record.String), "bool true"},
		{`day >= @`, bound("2031-01-01", record.String), "bool true"},
		{`amount + @`, bound("0.2", record.Float), "decimal 0.30"},
		{`big == @`, bound("9007199254740993", record.Int), "bool true"},
		{`@ == 0 ? 0 : 1 / @`, bound("0", record.Int), "decimal 0"},
		{`attributes.@`, bound("tier", record.String), `mixed "gold"`},
		{`$env["@"]`, bound("id", record.String), "int 7"},
		{`"from @"`, setting.Part{Kind: setting.Stream}, `string "from rows"`},
		{`@ == "rows"`, setting.Part{Kind: setting.Stream}, "bool true"},
	} {
		if got, err := evaluate(batch, with(c.text, c.directive)); got != c.want {
			t.Errorf("%s with %q: got %s (%v), want %s", c.text, c.directive.Text, got, err, c.want)
		}
		if _, err := expression.Compile(with(c.text, setting.Part{Kind: setting.Pending, Text: "${env:X}"})); err != nil {
			t.Errorf("%s while pending: %v", c.text, err)
		}
	}
	for _, text := range []string{`id > @`, `id > "@"`, `name matches "(@"`, `date(@)`, `$env["@"]`, `x@`, `@ @`, `@(1)`, `int(name + @)`, `"@`, `b"@"`} {
		_, err := evaluate(batch, with(text, bound("hunter2", record.String)))
		if shown, _ := json.Marshal(fault.From(err, "")); err == nil || strings.Contains(string(shown), "hunter2") || strings.Contains(string(shown), "$directive") {
			t.Errorf("%s: got %s", text, shown)
		}
	}
}

func TestOpenSchemasLeaveTheVerdictToTheRows(t *testing.T) {
	batch := connectortest.Batch(t, "a:string", []any{nil}, []any{"x"})
	batch.Schema.Open = true
	compiled, _ := expression.CompileCondition(setting.Plain(`late == nil && !(a > 1)`))
	program, err := compiled.Bind("rows", batch.Schema)
	if err != nil || len(program.Missing) != 1 || program.Missing[0].Field != "late" || !slices.Equal(program.Inputs, []string{"a"}) {
		t.Fatalf("got %+v, %v", program, err)
	}
	var rejected []int
	rows, _ := program.Test(batch, func(row int, _ *fault.Error) error { rejected = append(rejected, row); return nil })
	if !slices.Equal(rows, []int{0}) || !slices.Equal(rejected, []int{1}) {
		t.Fatalf("kept %v and rejected %v", rows, rejected)
	}
}

func FuzzExpression(f *testing.F) {
	for text := range results {
		f.Add(text, false)
	}
	for _, text := range slices.Concat(conditions[true], conditions[false]) {
		f.Add(text, true)
	}
	f.Fuzz(func(t *testing.T, text string, open bool) {
		checkResultIsWellFormed(t, with(text, setting.Part{Kind: setting.Bound, Text: "12"}), open)
	})
}

// checkResultIsWellFormed wants a coded error, or a column whose every cell is valid for its type.
func checkResultIsWellFormed(t testing.TB, text setting.Template, open bool) {
	batch := sample(t, true)
	batch.Schema.Open = open
	compiled, err := expression.Compile(text)
	var program *expression.Program
	if err == nil {
		program, err = compiled.Bind("rows", batch.Schema)
	}
	if err != nil {
		if found := fault.From(err, ""); found.Code == "" || found.Suggestion == "" {
			t.Fatalf("%v: an error without a code or suggestion: %v", text, err)
		}
		return
	}
	column, err := program.Column(batch, math.MaxInt32, func(int, *fault.Error) error { return nil })
	if err != nil || column.Len() != batch.Rows || column.Type != program.Field.Type {
		t.Fatalf("%v: got %d rows of %s for %+v: %v", text, column.Len(), column.Type, program.Field, err)
	}
	for row := range batch.Rows {
		again := record.NewColumn(column.Type, 1)
		if !column.IsNull(row) && (program.Field.Untyped || again.AppendParsed(column.AppendText(nil, row)) != nil || !json.Valid(column.AppendJSON(nil, row))) {
			t.Fatalf("%v: %q is not valid in %+v", text, column.Text(row), program.Field)
		}
	}
}
