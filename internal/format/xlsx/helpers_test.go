package xlsx

import (
	"archive/zip"
	"bytes"
	"fmt"
	"html"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/format"
)

// book is a workbook made by hand.
type book struct {
	sheets []string // each the content of a sheetData, named S1, S2 and so on
	hidden string   // a sheet's name
	tail   string   // follows sheetData
	index  string   // more elements for workbook.xml
	shared string
	format string // style 1: a built-in format's number, or a code
	// parts replaces parts, or removes them with "".
	parts map[string]string
}

func links(kindsAndTargets ...string) string {
	var all strings.Builder
	for pair := range slices.Chunk(kindsAndTargets, 2) {
		fmt.Fprintf(&all, `<Relationship Id="%[2]s" Type="http://purl.oclc.org/ooxml/officeDocument/relationships/%[1]s" Target="%[2]s"/>`, pair[0], pair[1])
	}
	return "<Relationships>" + all.String() + "</Relationships>"
}

func (b book) bytes(t testing.TB) []byte {
	t.Helper()
	id, custom := b.format, ""
	if _, err := strconv.Atoi(id); err != nil || id[0] == '0' {
		id, custom = "164", `<numFmts><numFmt numFmtId="164" formatCode="`+html.EscapeString(b.format)+`"/></numFmts>`
	}
	parts := map[string]string{
		"_rels/.rels":    links("officeDocument", "xl/workbook.xml"),
		"xl/styles.xml":  `<styleSheet>` + custom + `<cellXfs><xf numFmtId="0"/><xf numFmtId="` + id + `"/></cellXfs></styleSheet>`,
		"xl/Strings.xml": "<sst>" + b.shared + "</sst>",
	}
	var list strings.Builder
	targets := []string{"styles", "styles.xml", "sharedStrings", "/xl/strings.xml"}
	for i, rows := range b.sheets {
		name, state := fmt.Sprint("S", i+1), "visible"
		if name == b.hidden {
			state = "hidden"
		}
		fmt.Fprintf(&list, `<sheet name="%[1]s" state="%[2]s" r:id="%[1]s.xml"/>`, name, state)
		targets = append(targets, "worksheet", name+".xml")
		parts["xl/"+name+".xml"] = `<worksheet><dimension ref="A1:XFD1048576"/><sheetData>` + rows + "</sheetData>" + b.tail + "</worksheet>"
	}
	parts["xl/workbook.xml"] = "<workbook>" + b.index + "<sheets>" + list.String() + "</sheets></workbook>"
	parts["xl/_rels/workbook.xml.rels"] = links(targets...)
	maps.Copy(parts, b.parts)

	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if parts[name] != "" {
			w, err := archive.Create(name)
			check(t, err)
			_, err = w.Write([]byte(parts[name]))
			check(t, err)
		}
	}
	check(t, archive.Close())
	return file.Bytes()
}

// grid writes rows whose cells are split by bars. A cell is a number, XML or else text.
func grid(rows ...string) string {
	var all strings.Builder
	for _, row := range rows {
		all.WriteString("<row>")
		for cell := range strings.SplitSeq(row, "|") {
			switch _, err := strconv.ParseFloat(cell, 64); {
			case cell == "":
				all.WriteString("<c/>")
			case cell[0] == '<':
				all.WriteString(cell)
			case err == nil:
				all.WriteString("<c><v>" + cell + "</v></c>")
			default:
				all.WriteString(`<c t="inlineStr"><is><t>` + cell + "</t></is></c>")
			}
		}
		all.WriteString("</row>")
	}
	return all.String()
}

func sheetOf(rows ...string) book { return book{sheets: []string{grid(rows...)}} }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type option func(*format.ReadRequest)

func tryRead(t testing.TB, set option, files ...[]byte) (*connectortest.Collector, error) {
	request, out := format.ReadRequest{Stream: "rows", ReadSettings: format.DefaultReadSettings()}, &connectortest.Collector{}
	if set != nil {
		set(&request)
	}
	inputs := make([]format.Input, len(files))
	for i, data := range files {
		inputs[i] = format.Memory{File: fmt.Sprintf("%d.xlsx", i+1), Data: data}
	}
	return out, Format().Read(t.Context(), inputs, request, out)
}

func mustRead(t testing.TB, set option, files ...[]byte) *connectortest.Collector {
	t.Helper()
	out, err := tryRead(t, set, files...)
	check(t, err)
	return out
}

func want(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

func rowsOf(out *connectortest.Collector) string {
	return strings.Join(connectortest.Lines(out.Batches...), " ")
}

func typesOf(out *connectortest.Collector) string {
	var types []string
	for _, field := range out.Batches[0].Schema.Fields {
		types = append(types, field.Type.String())
	}
	return strings.Join(types, " ")
}

func warningsOf(out *connectortest.Collector) string {
	var codes []string
	for _, warning := range out.Warnings {
		codes = append(codes, string(warning.Code))
	}
	return strings.Join(codes, " ")
}
