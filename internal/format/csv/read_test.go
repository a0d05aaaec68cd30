package csv

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format/formattest"
	"github.com/penstock-io/penstock/record"
)

func read(t testing.TB, data, settings string) *connectortest.Collector {
	t.Helper()
	out, err := formattest.Read(t, Format(), data, settings)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func wantRows(t *testing.T, data, settings string, want ...string) {
	t.Helper()
	if got := connectortest.Lines(read(t, data, settings).Batches...); !slices.Equal(got, want) {
		t.Errorf("%.80q\n got %.400v\nwant %.400v", data, got, want)
	}
}

func TestFilesAsPeopleSaveThemGiveTheSameRows(t *testing.T) {
	const clean = "id,name,amount\n1,Zoë,0.10\n2,Bo,7\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	with := func(old, replacement string) string { return strings.ReplaceAll(clean, old, replacement) }
	for name, data := range map[string]string{
		"clean":                      clean,
		"byte order mark":            "\uFEFF" + with("id", `"id"`),
		"UTF-16":                     utf16,
		"CRLF":                       with("\n", "\r\n"),
		"CR":                         with("\n", "\r"),
		"no final line end":          strings.TrimSpace(clean),
		"semicolons":                 with(",", ";"),
		"tabs":                       with(",", "\t"),
		"bars":                       with(",", "|"),
		"spaces after commas":        with(",", ", "),
		"sep line":                   "sep=;\r\n" + with(",", ";"),
		"all quoted":                 `"id","name","amount"` + "\n" + `"1","Zoë","0.10"` + "\n" + `"2","Bo","7"`,
		"blank lines":                "\n\n" + with("\n", "\n\n  \n"),
		"rows of separators":         ",,\n" + with("\n", "\n,,\n"),
		"trailing separators":        with("\n", ",,\n"),
		"trailing in the header":     strings.Replace(clean, "\n", ",,\n", 1),
		"trailing in the rows":       strings.Replace(with("\n", ",\n"), ",\n", "\n", 1),
		"title with a date":          "Sales report,,2031-03-03\n,,\n" + clean,
		"title as wide as the table": "Exported Monday, March 3, 2031\n\n" + clean,
		"title wider than the table": "Exported Monday, March 3, 2031, by Ada\n" + clean,
		"long title":                 strings.Repeat("A note\n", 22) + clean,
		"long padded title":          strings.Repeat("A note,,\n", 300) + clean,
		"title and spaces":           "Sales\n" + with(",", ", "),
		"quoted padded title":        `"Sales","",""` + "\n" + clean,
		"title":                      "Sales\n" + clean,
		"title with a comma":         "Sales, March 2031\nExported by,Ada\n\n" + clean,
		"padded title":               "Sales,,\nExported by,Ada,\n,,\n" + clean,
		"title and semicolons":       "Sales, March\r\n" + with(",", ";"),
		"title and phantom columns":  "Sales,,,,\n" + with("\n", ",,\n"),
	} {
		t.Run(name, func(t *testing.T) {
			wantRows(t, data, "", `{"id":1,"name":"Zoë","amount":0.10}`, `{"id":2,"name":"Bo","amount":7}`)
		})
	}
}

func TestWhatIsSkippedIsReported(t *testing.T) {
	warnings := read(t, "Sales\na,b\n1,2\n,\n", "").Warnings
	if len(warnings) != 2 || warnings[0].Line != 2 || !strings.Contains(warnings[1].Suggestion, "keep_empty_rows") {
		t.Errorf("got %v", warnings)
	}
	wantRows(t, "a,b\n,\n", `"keep_empty_rows":true`, `{"a":null,"b":null}`)
}

func TestABlankLineInOneColumnIsNull(t *testing.T) {
	const data = "a\n1\n\n2\n"
	wantRows(t, data, "", `{"a":1}`, `{"a":null}`, `{"a":2}`)
	wantRows(t, data, `"keep_empty_rows":false`, `{"a":1}`, `{"a":2}`)
	if assumed, told := read(t, data, "").Warnings, read(t, data, `"keep_empty_rows":true`).Warnings; len(assumed) != 1 || len(told) != 0 {
		t.Errorf("got the warnings %v and %v", assumed, told)
	}
}

func TestHeaders(t *testing.T) {
	wantRows(t, ",a,a,a_2\n0,1,2,3\n", "", `{"column_1":0,"a":1,"a_3":2,"a_2":3}`)
	wantRows(t, "name,\nAda,1\nBo,2\n", "", `{"name":"Ada","column_2":1}`, `{"name":"Bo","column_2":2}`)
	wantRows(t, "name,,\nann,leeds,uk\n", `"skip_rows":0`, `{"name":"ann","column_2":"leeds","column_3":"uk"}`)
	wantRows(t, "tags\na;b\nc;d\n", `"delimiter":","`, `{"tags":"a;b"}`, `{"tags":"c;d"}`)
	wantRows(t, " a ,\" b \"\n1,2\n", "", `{"a":1," b ":2}`)
	wantRows(t, "a,b\n", `"skip_rows":1,"header":false`)
	wantRows(t, "1;x\n2;y\n", `"header":false`, `{"column_1":1,"column_2":"x"}`, `{"column_1":2,"column_2":"y"}`)
	wantRows(t, "x,y\n\"\na,b\n1,2\n", `"skip_rows":2`, `{"a":1,"b":2}`)
	wantRows(t, "Sales\n\nland,2030,2031\nDE,1,2\n", "", `{"land":"DE","2030":1,"2031":2}`)
	if out := read(t, "a,b\n", ""); len(out.Batches) != 1 || !slices.Equal(out.Batches[0].Schema.Names(), []string{"a", "b"}) {
		t.Errorf("a header alone gives %+v", out.Batches)
	}
}

func TestInferenceChangesNoSpelling(t *testing.T) {
	for cells, want := range map[string]record.Type{
		"1|-9223372036854775808": record.Int, "1|9223372036854775808": record.Decimal, "0.10|7|1.5e-7": record.Decimal,
		"10115|00417": record.String, "+49301|1": record.String, `"1,234"|1`: record.String, "12E3|1": record.String, "1| 2": record.String,
		"1|NaN": record.String, ".5": record.String, "TRUE|false": record.Bool, "yes|no": record.String, "1|true": record.String,
		"2031-02-03": record.Date, "03/04/2031": record.String, "2031-02-30": record.String, "10:30": record.String, "10:30:00": record.Time,
		"2031-02-03|2031-02-03 04:05:06.500": record.Timestamp, "2031-02-03T04:05:06+09:30|2031-02-03 04:05:06Z": record.TimestampTZ,
		"2031-02-03T04:05:06|2031-02-03T04:05:06Z": record.String, "2031-02-03T04:05:06.123456789": record.String,
		"123e4567-e89b-12d3-a456-426614174000": record.UUID, "123E4567-E89B-12D3-A456-426614174000": record.String, "{}|[1]": record.String,
	} {
		batch := read(t, "v\n"+strings.ReplaceAll(cells, "|", "\n"), "").Batches[0]
		if got := batch.Schema.Fields[0].Type; got != want {
			t.Errorf("%s is %s, want %s", cells, got, want)
		}
		for row, cell := range strings.Split(cells, "|") {
			if got := batch.Columns[0].Text(row); got != strings.Trim(cell, `"`) {
				t.Errorf("%s became %s", cell, got)
			}
		}
	}
}

func TestALateValueWidensTheWholeColumn(t *testing.T) {
	out := read(t, "a,b,c\n"+strings.Repeat("1,2,\n", 200_000)+"0.125,007,2031-02-03\n", "")
	want := []record.Field{{Name: "a", Type: record.Decimal, Precision: 4, Scale: 3}, {Name: "b", Raw: true}, {Name: "c", Type: record.Date}}
	if len(out.Batches) < 3 || !slices.Equal(out.Batches[0].Schema.Fields, want) {
		t.Errorf("the first of %d batches has %+v", len(out.Batches), out.Batches[0].Schema.Fields)
	}
}

// A small row limit makes small chunks, so that every place in a row falls on a boundary.
const smallChunks = `"max_row_bytes":1024`

func TestValuesDoNotDependOnWhereChunksEnd(t *testing.T) {
	const rows = "1,\"up\r\ndown\"\r\n2,\r\n3,\"\"\r\n4,NA\r\n5,NULL\r\n6,\" a \"\r\n7,5\" nail\r\n8,\"\"\"\n\"\"\"\r\n"
	once := []string{`{"id":1,"v":"up\r\ndown"}`, `{"id":2,"v":null}`, `{"id":3,"v":""}`, `{"id":4,"v":"NA"}`, `{"id":5,"v":"NULL"}`,
		`{"id":6,"v":" a "}`, `{"id":7,"v":"5\" nail"}`, `{"id":8,"v":"\"\n\""}`}
	wantRows(t, "id,v\r\n"+rows, "", once...)
	for shift := range len(rows) {
		wantRows(t, "id,v\r\n"+strings.Repeat("\n", shift)+strings.Repeat(rows, 30), smallChunks, slices.Repeat(once, 30)...)
	}
	wantRows(t, "id,v\r\n"+strings.Repeat(rows, 9000), "", slices.Repeat(once, 9000)...)
}

func TestSettingsSayHowToReadWhatIsAmbiguous(t *testing.T) {
	wantRows(t, "code,d\n00417,2031-02-03\n", `"columns":{"code":"int","d":"string"}`, `{"code":417,"d":"2031-02-03"}`)
	wantRows(t, "a,b\n1,true\n", `"infer":false,"columns":{"b":"bool"}`, `{"a":"1","b":true}`)
	wantRows(t, "d,t\n03/04/2031,3.4.2031 9:05\n", `"date_order":"dmy"`, `{"d":"2031-04-03","t":"2031-04-03T09:05:00"}`)
	wantRows(t, "d,short\n03/04/2031,03/04/31\n", `"date_order":"mdy"`, `{"d":"2031-03-04","short":"03/04/31"}`)
	wantRows(t, "n,odd\n\"1,234\",\"1,23\"\n", `"thousands_separator":","`, `{"n":1234,"odd":"1,23"}`)
	wantRows(t, "n;v\n-1.234,50;1.5\n", `"decimal_separator":",","thousands_separator":"."`, `{"n":-1234.50,"v":"1.5"}`)
	wantRows(t, "n,v\nNA,x\n2,y\n", `"null_values":["NA"]`, `{"n":null,"v":"x"}`, `{"n":2,"v":"y"}`)
	wantRows(t, "v\ncr\xe8me \x80\n", `"encoding":"windows-1252"`, `{"v":"crème €"}`)
}

func TestErrorsNameTheirPlace(t *testing.T) {
	var wide strings.Builder
	for i := range record.MaxColumns + 1 {
		fmt.Fprintf(&wide, "c%d,", i)
	}
	for _, c := range []struct {
		data, settings string
		code           fault.Code
		line           int64
		column         int
	}{
		{"sku,qty\n\" a \",1\nb,2,9\nc,3\n", "", fault.DataMalformed, 3, 3},
		{"a,b,c\n1,\"x\ny\",3\n4,5\n", "", fault.DataMalformed, 4, 3},
		{"a,b\n" + strings.Repeat("1,\"x\ny\"\r\n", 100_000) + "2\n", "", fault.DataMalformed, 200_002, 2},
		{"a,b\r1,2\r3\r", "", fault.DataMalformed, 3, 2},
		{"a,b\n1,\"open\n2,x\n", "", fault.DataMalformed, 2, 2},
		{"a,b\n1,\"x\"y\n", "", fault.DataMalformed, 2, 2},
		{"name\nAda\nSmith, John\nDoe, Jane\n", "", fault.DataMalformed, 3, 2},
		{"a,b\n1,cr\xe8me\n", "", fault.DataEncoding, 2, 5},
		{"a\n\x81\n", `"encoding":"shift_jis"`, fault.DataEncoding, 2, 1},
		{"a\x00,\x00b\x00\n\x00", "", fault.DataEncoding, 1, 1},
		{"a;b,c\n1;2,3\n", "", fault.DataAmbiguous, 1, 1},
		{"full name\nSmith,John\nDoe,Jane\n", "", fault.DataAmbiguous, 1, 1},
		{"name,note\nAda,x\nSmith, John,\n", "", fault.DataMalformed, 3, 3},
		{"a,b\n1,2,\n3,4,\n5,6,7\n", "", fault.DataMalformed, 4, 3},
		{"a,b,\n1,2\n3\n", "", fault.DataMalformed, 3, 2},
		{"Last, First\tCity\nDoe, J\tAustin\nRoe, K\n", "", fault.DataMalformed, 3, 2},
		{"a,b\n1,2\n", `"skip_rows":2`, fault.FieldInvalid, 0, 0},
		{"a,b\n1,2\n", `"skip_rows":3,"header":false`, fault.FieldInvalid, 0, 0},
		{"a,b\n1,2\n3,x\n", `"columns":{"b":"int"}`, fault.DataMismatch, 3, 2},
		{"a,b\n1,2\n3," + strings.Repeat("x", 2000) + "\n", smallChunks, fault.DataTooLarge, 3, 1},
		{strings.Repeat("x", 2<<20), smallChunks, fault.DataTooLarge, 1, 1},
		{strings.Repeat("\n", 2<<20), "", fault.DataTooLarge, 1, 1},
		{wide.String() + "\n", "", fault.DataTooLarge, 1, 1},
	} {
		_, err := formattest.Read(t, Format(), c.data, c.settings)
		got := fault.From(cmp.Or(err, error(fault.New("none", ""))), "uncoded")
		if got.Code != c.code || got.File != "in.csv" || got.Line != c.line || got.Column != c.column || got.Suggestion == "" {
			t.Errorf("%.40q: got %s (%v), want %s at %d:%d", c.data, got.Code, err, c.code, c.line, c.column)
		}
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	for data, want := range map[string]string{"t,b\n1\n": "has 1 cell where", "```csv\nt,b\n1,2\n```\n": "Markdown", "t\n2031-02-03 04:05:06.1234567\n": "precision", "t\n2031-02-30 04:05:06.1234560\n": "Mend"} {
		_, err := formattest.Read(t, Format(), data, `"columns":{"t":"timestamp"}`)
		if got := fault.From(cmp.Or(err, error(fault.New("none", ""))), "uncoded"); !strings.Contains(got.Message+got.Suggestion, want) {
			t.Errorf("%q: got %v (%s), want %q", data, got, got.Suggestion, want)
		}
	}
}
