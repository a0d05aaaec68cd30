package xlsx

import (
	"fmt"
	"slices"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

func TestLayoutsGiveTheSameRows(t *testing.T) {
	const skipped = string(fault.DataSkipped)
	for name, c := range map[string]struct {
		rows     []string
		warnings string
	}{
		"clean":               {[]string{"id|name|note", "1|Ada", "2|Bo"}, ""},
		"margins":             {[]string{"", "", "||id|name|note", "||1|Ada", "||2|Bo", "", "|||"}, ""},
		"spacer column":       {[]string{"id||name|note", "1||Ada", "2||Bo"}, ""},
		"title":               {[]string{"Staff", "id|name|note", "1|Ada", "2|Bo"}, skipped},
		"title in the margin": {[]string{"Staff list", "Made today", "", "|||id|name|note", "|||1|Ada", "|||2|Bo"}, skipped},
		"title and gaps":      {[]string{"|Staff", "", "id|name|note", "", "1|Ada", "", "", "2|Bo"}, skipped},
	} {
		out := mustRead(t, nil, sheetOf(c.rows...).bytes(t))
		want(t, name, rowsOf(out), `{"id":1,"name":"Ada","note":null} {"id":2,"name":"Bo","note":null}`)
		want(t, name, warningsOf(out), c.warnings)
	}
}

func TestTables(t *testing.T) {
	for name, c := range map[string]struct {
		rows []string
		set  option
		want string
	}{
		"nothing":                   {nil, nil, ``},
		"one column":                {[]string{"name", "Ada"}, nil, `{"name":"Ada"}`},
		"right of the header":       {[]string{"a|b", "1|2", "3|4||x"}, nil, `{"a":1,"b":2,"column_4":null} {"a":3,"b":4,"column_4":"x"}`},
		"index and repeat":          {[]string{"|a|a", "0|x|y"}, nil, `{"column_1":0,"a":"x","a_2":"y"}`},
		"years under a title":       {[]string{"Sales", "", "region|2030|2031", "N|1|2"}, nil, `{"region":"N","2030":1,"2031":2}`},
		"years right under a title": {[]string{"Sales", "2030|2031", "1|2"}, nil, `{"2030":1,"2031":2}`},
		"title with a date":         {[]string{"Sales||2031", "", "a|b|c", "1|2|3"}, nil, `{"a":1,"b":2,"c":3}`},
		"long title":                {append(slices.Repeat([]string{"A note"}, 22), "a|b", "1|2"), nil, `{"a":1,"b":2}`},
		"label above":               {[]string{"Made|2031", "a|b|c|d", "1|2|3|4"}, nil, `{"a":1,"b":2,"c":3,"d":4}`},
		"label above three":         {[]string{"Made by|Ada", "", "a|b|c", "1|2|3"}, nil, `{"a":1,"b":2,"c":3}`},
		"formula in a title":        {[]string{"<c><f>NOW()</f></c>", "", "a|b", "1|2"}, nil, `{"a":1,"b":2}`},
		"no header":                 {[]string{"|1|x"}, func(r *format.ReadRequest) { r.Header = false }, `{"column_2":1,"column_3":"x"}`},
		"skip_rows":                 {[]string{"x|y", "", "a|b", "1|2"}, func(r *format.ReadRequest) { r.SkipRows = new(2) }, `{"a":1,"b":2}`},
		"keep_empty_rows":           {[]string{"a", "", "1", "", "2", ""}, func(r *format.ReadRequest) { r.KeepEmpty = new(true) }, `{"a":null} {"a":1} {"a":null} {"a":2}`},
	} {
		want(t, name, rowsOf(mustRead(t, c.set, sheetOf(c.rows...).bytes(t))), c.want)
	}
}

func TestSkippingEveryRowIsAnError(t *testing.T) {
	_, err := tryRead(t, func(r *format.ReadRequest) { r.SkipRows = new(2) }, sheetOf("a|b", "1|2").bytes(t))
	_ = connectortest.WantCode(t, err, fault.FieldInvalid)
}

func TestSparseRowsKeepTheirNumbers(t *testing.T) {
	out := mustRead(t, nil, book{sheets: []string{grid("a|b") +
		`<row r="7"><c r="B7"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>2</v></c></row>`}}.bytes(t))
	want(t, "rows", rowsOf(out), `{"a":null,"b":1,"column_16384":null} {"a":null,"b":null,"column_16384":2}`)
	origin := out.Batches[0].Origin
	want(t, "origin", fmt.Sprintln(origin.File, origin.Lines, origin.Position(0), origin.Position(1)), "1.xlsx true 7 1048576\n")
}

func TestMergedCellsAreReportedNotFilled(t *testing.T) {
	b := sheetOf("team|n", "red|1", "|2")
	b.tail = `<mergeCells><mergeCell ref="A2:A3"/></mergeCells><controls><row>9</row></controls>`
	out := mustRead(t, nil, b.bytes(t))
	want(t, "rows", rowsOf(out)+warningsOf(out), `{"team":"red","n":1} {"team":null,"n":2}data.ambiguous`)
}

func TestOneTypeOverAllRowsAndInputs(t *testing.T) {
	long := sheetOf(slices.Concat([]string{"a|b|c"}, slices.Repeat([]string{"1|2"}, 30_000), []string{"0.5|3"})...).bytes(t)
	out := mustRead(t, nil, long, sheetOf("b|c|d", "x|4|5").bytes(t))
	want(t, "types", typesOf(out), "decimal string int int")
	lines := connectortest.Lines(out.Batches...)
	want(t, "rows", fmt.Sprint(len(lines), lines[0], lines[len(lines)-1]), `30002{"a":1,"b":"2","c":null}{"b":"x","c":4,"d":5}`)
	for _, batch := range out.Batches {
		if batch.Schema != out.Batches[0].Schema || batch.Size() > 2*record.BatchBytes {
			t.Fatalf("a batch of %d bytes has the schema %v", batch.Size(), batch.Schema)
		}
	}
}

func TestPreviewNeverForcesALateValueIntoItsType(t *testing.T) {
	file := sheetOf(slices.Concat([]string{"a"}, slices.Repeat([]string{"1"}, previewRows), []string{`<c t="str"><v>007</v></c>`})...).bytes(t)
	_, err := tryRead(t, func(r *format.ReadRequest) { r.Preview = true }, file)
	_ = connectortest.WantCode(t, err, fault.DataMismatch)
}

func TestChoosingASheet(t *testing.T) {
	named := func(name string) option { return func(r *format.ReadRequest) { r.Sheet = name } }
	b := book{sheets: []string{grid("", "||"), grid("a", "2"), grid("a", "3")}}
	_, err := tryRead(t, nil, b.bytes(t))
	want(t, "two with data", connectortest.WantCode(t, err, fault.DataAmbiguous).Message, "1.xlsx: more than one sheet has data: S2, S3")
	_, err = tryRead(t, named("s3"), b.bytes(t))
	want(t, "misspelt", connectortest.WantCode(t, err, fault.SourceNotFound).Suggestion, `Did you mean "S3"?`)
	b.hidden = "S2"
	want(t, "one visible", rowsOf(mustRead(t, nil, b.bytes(t))), `{"a":3}`)
	want(t, "hidden but named", rowsOf(mustRead(t, named("S2"), b.bytes(t))), `{"a":2}`)
}

func BenchmarkRead(b *testing.B) {
	rows := []string{"id|name|amount|day"}
	for i := range 100_000 {
		rows = append(rows, fmt.Sprintf(`%d|<c t="s"><v>0</v></c>|%d.25|<c s="1"><v>%d</v></c>`, i, i*7919%10000, 40000+i%9000))
	}
	file := book{sheets: []string{grid(rows...)}, shared: "<si><t>Ada</t></si>", format: "14"}.bytes(b)
	for b.Loop() {
		mustRead(b, nil, file)
	}
}
