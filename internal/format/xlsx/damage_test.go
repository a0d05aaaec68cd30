package xlsx

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

func TestBadWorkbooksGetCodedErrors(t *testing.T) {
	good := sheetOf("a", "1").bytes(t)
	withPart := func(name, content string) []byte {
		return book{sheets: []string{""}, parts: map[string]string{name: content}}.bytes(t)
	}
	withRows := func(rows string) []byte { return book{sheets: []string{rows}}.bytes(t) }
	// In the archive's directory, a part's checksum stands 30 bytes before its name.
	wrongSum := bytes.Clone(good)
	wrongSum[bytes.LastIndex(good, []byte("xl/S1.xml"))-30]++
	for _, c := range []struct {
		file []byte
		code fault.Code
		says string
	}{
		{nil, fault.DataMalformed, "not an xlsx workbook"},
		{[]byte("<html><table>"), fault.DataMalformed, "not an xlsx workbook"},
		{[]byte("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"), fault.DataUnsupported, "old .xls workbook, or one encrypted"},
		{good[:len(good)/2], fault.DataMalformed, "damaged"},
		{wrongSum, fault.DataMalformed, "checksum"},
		{withPart("_rels/.rels", ""), fault.DataUnsupported, ".ods"},
		{withPart("_rels/.rels", links("officeDocument", "xl/workbook.bin")), fault.DataUnsupported, ".xlsb"},
		{withPart("xl/S1.xml", ""), fault.DataMalformed, "is missing"},
		{withPart("xl/S1.xml", "some text"), fault.DataMalformed, "no content"},
		{withPart("xl/S1.xml", "<worksheet><sheetData>"+grid("a", "1")), fault.DataMalformed, "unexpected EOF"},
		{withPart("xl/Strings.xml", strings.Repeat(" ", 2*harmlessBytes)), fault.DataTooLarge, "200 times"},
		{withRows(`<row r="1048577"/>`), fault.DataTooLarge, "1048576 rows"},
		{withRows(`<row><c r="XFE1"/></row>`), fault.DataTooLarge, "16384 columns"},
		{withRows(`<row r="2"/><row r="2"/>`), fault.DataMalformed, "out of order"},
		{withRows(`<row><c r="A1"/><c r="A1"/></row>`), fault.DataMalformed, "out of place"},
		{withRows(grid("a|b", `1|<c t="s"><v>9</v></c>`)), fault.DataMalformed, "cell B2"},
		{withRows(grid("a", `<c><v>1,5</v></c>`)), fault.DataMalformed, "cell A2"},
		{withRows(grid("a", `<c s="9"><v>47882</v></c>`)), fault.DataMalformed, "style"},
		{withRows(grid("a|b", "1|<c><f>A2*2</f><v/></c>")), fault.DataUnsupported, `line 2, column 2: the formula in B2, "=A2*2"`},
		{withRows(grid("Our staff", "name|town", "Ada|Leeds")), fault.DataAmbiguous, "title or the header"},
		{withRows(grid("name", "ann|leeds|uk")), fault.DataAmbiguous, "title or the header"},
		{book{sheets: []string{"", grid("a")}, hidden: "S2"}.bytes(t), fault.DataAmbiguous, "only hidden sheets"},
		{book{sheets: []string{grid(strings.Repeat(`<c t="s"><v>0</v></c>`, 100))}, shared: "<si><t>" + strings.Repeat("x", 1<<20) + "</t></si>"}.bytes(t),
			fault.DataTooLarge, "64 MiB"},
	} {
		t.Run(c.says, func(t *testing.T) {
			_, err := tryRead(t, nil, c.file)
			if coded := connectortest.WantCode(t, err, c.code); coded.File != "1.xlsx" || !strings.Contains(coded.Message, c.says) {
				t.Errorf("got %q in %q", coded.Message, coded.File)
			}
		})
	}
}

func readsValidRowsOrNamesTheFile(t *testing.T, set option, data []byte) {
	out, err := tryRead(t, set, data)
	if err != nil {
		// The first reading chose the types, so the second must agree with it.
		if coded := fault.From(err, fault.Internal); coded.File == "" || coded.Code == fault.DataMismatch {
			t.Fatalf("got %s: %v", coded.Code, err)
		}
	}
	for _, line := range connectortest.Lines(out.Batches...) {
		if !utf8.ValidString(line) || !json.Valid([]byte(line)) {
			t.Fatalf("the row %q is not valid JSON", line)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(sheetOf("a|b", "1|x").bytes(f))
	f.Fuzz(func(t *testing.T, data []byte) { readsValidRowsOrNamesTheFile(t, nil, data) })
}

// FuzzSheet reaches the cells, which the archive's checksums keep FuzzFile from.
func FuzzSheet(f *testing.F) {
	f.Add(grid("Title", "", "a|b", `1.5|<c s="1"><v>47882.5</v></c>`, `x_x000D_|<c t="s"><v>0</v></c>`), "yyyy-mm-dd", true)
	f.Add(`<row r="2"><c r="B2" s="1"><f>1</f><v>417</v></c><c t="d"><v>2031-02-03</v></c><c t="b"><v>1</v></c></row>`, `000\-00`, false)
	f.Fuzz(func(t *testing.T, rows, numberFormat string, header bool) {
		b := book{sheets: []string{rows}, format: numberFormat, shared: "<si><t>a</t></si>"}
		readsValidRowsOrNamesTheFile(t, func(r *format.ReadRequest) { r.Header = header }, b.bytes(t))
	})
}
