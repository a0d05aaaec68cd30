package xlsx

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

func TestWorkbooksOfOtherPrograms(t *testing.T) {
	for name, warnings := range map[string]string{"openpyxl": "data.skipped", "xlsxwriter": ""} {
		data, err := os.ReadFile("testdata/" + name + ".xlsx")
		check(t, err)
		out := mustRead(t, nil, data)
		want(t, name, typesOf(out), "int string decimal date timestamp time bool string")
		want(t, name, warningsOf(out), warnings)
		want(t, name, rowsOf(out),
			`{"id":1,"code":"00417","price":0.1,"day":"2031-02-03","at":"2031-02-03T04:05:06.007","opens":"09:30:00","paid":true,"note":" a\nb "} `+
				`{"id":2,"code":"12","price":1234567.25,"day":"1904-03-01","at":"1999-12-31T00:00:00","opens":"00:00:00","paid":false,"note":null}`)
	}
}

func wantCell(t *testing.T, b book, cell, typeAndText string) {
	t.Helper()
	b.sheets = []string{grid("id|v", "1|"+cell)}
	column := mustRead(t, nil, b.bytes(t)).Batches[0].Columns[1]
	want(t, cell+" as "+b.format, column.Type.String()+" "+column.Text(0), typeAndText)
}

func TestNumbersByFormat(t *testing.T) {
	for _, c := range [][3]string{
		{"General", "0.10000000000000001", "decimal 0.1"},
		{"General", "0.30000000000000004", "decimal 0.30000000000000004"},
		{"General", "1.2E+3", "int 1200"},
		{"General", "-0", "int 0"},
		{"General", "9007199254740995", "int 9007199254740995"},
		{"General", "12345678901234567890123", "decimal 12345678901234567890123"},
		{"General", "1234567890123456789012.5", "decimal 1234567890123456789012.5"},
		{"General", "9.9999999999999995E-8", "decimal 1e-07"},
		{"4", "1234.5678", "decimal 1234.5678"},
		{"9", "0.25", "decimal 0.25"},
		{"0.00", "5", "int 5"},
		{"0.00E+00", "5", "int 5"},
		{`0 "days"`, "5", "int 5"},
		{`0.0 m`, "5", "int 5"},
		{`[Red]#,##0\ \h;"dash"`, "5", "int 5"},
		{`[$USD-409]\ 0.00`, "5", "int 5"},
		{"00000", "417", "string 00417"},
		{"00000", "1234567", "string 1234567"},
		{"00000", "4.5", "decimal 4.5"},
		{`00000\-0000`, "4170012", "string 00417-0012"},
		{"14", "47882", "date 2031-02-03"},
		{"31", "47882", "date 2031-02-03"},
		{"mmm", "47882", "date 2031-02-03"},
		{`[$-F800]dddd\,\ mmmm\ dd\,\ yyyy`, "47882", "date 2031-02-03"},
		{"DD/MM/YYYY;@", "47882.5", "timestamp 2031-02-03T12:00:00"},
		{"22", "47882", "timestamp 2031-02-03T00:00:00"},
		{"22", "47882.999999999993", "timestamp 2031-02-04T00:00:00"},
		{"14", "59", "date 1900-02-28"},
		{"14", "60", "int 60"},
		{"14", "61", "date 1900-03-01"},
		{"14", "0", "int 0"},
		{"14", "-3", "int -3"},
		{"14", "2958465", "date 9999-12-31"},
		{"14", "20310203", "int 20310203"},
		{"20", "0.39583333333333331", "time 09:30:00"},
		{"mm:ss.000", "1.1574074074074074E-8", "time 00:00:00.001"},
		{"20", "47882.25", "timestamp 2031-02-03T06:00:00"},
		{"46", "1.5", "string 36:00:00"},
		{"[mm]:ss", "-0.25", "string -06:00:00"},
	} {
		wantCell(t, book{format: c[0]}, `<c s="1"><v>`+c[1]+`</v></c>`, c[2])
	}
	wantCell(t, book{format: "14", index: `<workbookPr date1904="true"/>`}, `<c s="1"><v>0</v></c>`, "date 1904-01-01")
}

func TestKindsOfCell(t *testing.T) {
	b := book{shared: `<si><t>00417</t></si><si><r><rPr><b/></rPr><t>東</t></r><r><t xml:space="preserve">京 </t></r><rPh><t>トウ</t></rPh></si>`}
	for cell, expected := range map[string]string{
		`<c t="s"><v>0</v></c>`:                           "string 00417",
		`<c t="s"><v>1</v></c>`:                           "string 東京 ",
		`a_x000D_&#10;b &amp; _x005F_x000D_`:              "string a\r\nb & _x000D_",
		`_xD83D__xDE00_ _xD83D_ _xZZZZ_ _x00`:             "string 😀 _xD83D_ _xZZZZ_ _x00",
		`<x:c t="b"><x:v>1</x:v></x:c>`:                   "bool true",
		`<c><f>1+1</f><v>2</v></c>`:                       "int 2",
		`<c t="str"><f>"0"&amp;7</f><v>07</v></c>`:        "string 07",
		`<c t="str"><f>""</f><v></v></c>`:                 "string ",
		`<c t="e"><f>1/0</f><v>#DIV/0!</v></c>`:           "string #DIV/0!",
		`<c t="d"><v>2031-02-03T04:05:06.000007Z</v></c>`: "timestamptz 2031-02-03T04:05:06.000007Z",
	} {
		wantCell(t, b, cell, expected)
	}
}

func TestErrorCellsAreTextUnlessListedAsNull(t *testing.T) {
	file := sheetOf("v", "1", `<c t="e"><v>#N/A</v></c>`).bytes(t)
	out := mustRead(t, nil, file)
	want(t, "by default", rowsOf(out)+warningsOf(out), `{"v":"1"} {"v":"#N/A"}data.type_mismatch`)
	out = mustRead(t, func(r *format.ReadRequest) { r.NullValues = []string{"#N/A"} }, file)
	want(t, "listed", rowsOf(out)+warningsOf(out), `{"v":1} {"v":null}`)
}

func TestPlaceholderResultsAreReported(t *testing.T) {
	b := sheetOf("v", "<c><f>1+1</f><v>0</v></c>")
	want(t, "calculated", warningsOf(mustRead(t, nil, b.bytes(t))), "")
	b.index = `<calcPr fullCalcOnLoad="1"/>`
	want(t, "never calculated", warningsOf(mustRead(t, nil, b.bytes(t))), "data.ambiguous")
}

func TestTextOnRequest(t *testing.T) {
	b := sheetOf("n|d", `1.5|<c s="1"><v>47882</v></c>`, `2|<c s="1"><v>47882.5</v></c>`)
	b.format = "14"
	out := mustRead(t, func(r *format.ReadRequest) { r.Columns = setting.Pairs[record.Type]{{Key: "d", Value: record.String}} }, b.bytes(t))
	want(t, "declared", rowsOf(out), `{"n":1.5,"d":"2031-02-03"} {"n":2,"d":"2031-02-03T12:00:00"}`)
	want(t, "not inferred", typesOf(mustRead(t, func(r *format.ReadRequest) { r.Infer = false }, b.bytes(t))), "string string")
}

func TestRoundTripThroughExcelizeProperty(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		file := excelize.NewFile()
		left, top := rapid.IntRange(1, 30).Draw(r, "left"), rapid.IntRange(1, 30).Draw(r, "top")
		put := func(offset int, values ...any) {
			check(t, file.SetSheetRow("Sheet1", reference(left-1, top+offset), &values))
		}
		put(0, "n", "f", "s", "b", "at")
		var rows [][]any
		for i := range rapid.IntRange(1, 10).Draw(r, "rows") {
			n, f := rapid.Int64().Draw(r, "int"), float64(rapid.Int64Range(-1e14, 1e14).Draw(r, "digits"))/1e6 // excelize writes 15 digits
			s, b := rapid.StringMatching(`[0-9a-w <&"\n\té😀]{1,12}`).Draw(r, "text"), rapid.Bool().Draw(r, "bool")
			at := time.UnixMilli(rapid.Int64Range(-2e12, 4e12).Draw(r, "time")).UTC()
			put(i+1, n, f, s, b, at)
			rows = append(rows, []any{n, strconv.FormatFloat(f, 'e', -1, 64), s, b, at})
		}
		data, err := file.WriteToBuffer()
		check(t, err)
		check(t, file.Close())
		got := mustRead(t, nil, data.Bytes()).Batches[0]
		written := connectortest.Batch(t, "n:int f:decimal s:string b:bool at:timestamp", rows...)
		if got.Rows != len(rows) || len(got.Columns) != len(written.Columns) {
			r.Fatalf("got %v", connectortest.Lines(got))
		}
		for i := range got.Columns {
			converted, _, refused := got.Columns[i].Convert(written.Columns[i].Type)
			for row := range rows {
				if refused != nil {
					r.Fatal(refused)
				}
				a, b := converted.Text(row), written.Columns[i].Text(row)
				if a != b && (converted.Type != record.Decimal || record.CompareDecimals([]byte(a), []byte(b)) != 0) {
					r.Fatalf("row %d, column %d: got %q, want %q", row, i, a, b)
				}
			}
		}
	})
}
