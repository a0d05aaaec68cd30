package file

import (
	"slices"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

func (w workspace) appendTo(name, settings string, batches ...*record.Batch) (codes []fault.Code, _ error) {
	warnings, err := connectortest.Write(w.Context(), w.sink(`"write":"append","path":"`+name+`"`+settings), batches...)
	for _, warning := range warnings {
		codes = append(codes, warning.Code)
	}
	return codes, err
}

func TestAppendingFollowsTheExistingFile(t *testing.T) {
	row := connectortest.Batch(t, "id:int name:string", []any{2, "é;"})
	for _, c := range []struct {
		name, settings, before, after string
		warnings                      []fault.Code
	}{
		{name: "crlf.csv", before: "\uFEFFname;id\r\n\"007\";1", after: "\uFEFFname;id\r\n\"007\";1\r\n\"é;\";2\r\n"},
		{name: "cr.csv", before: "id,name\r1,a\r", after: "id,name\r1,a\r2,é;\r"},
		{name: "spaced.csv", before: "id, name\n1, a\n", after: "id, name\n1, a\n2, é;\n"},
		{name: "trailing.csv", before: "id,name\n1,a,\n", after: "id,name\n1,a,\n2,é;,\n"},
		{name: "blank.csv", before: "\n\n", after: "id,name\n2,é;\n"},
		{name: "bare.csv", settings: `,"header":false`, before: "9,x\n", after: "9,x\n2,\"é;\"\n"},
		{name: "open.jsonl", before: `{"id": 1}`, after: "{\"id\": 1}\n{\"id\":2,\"name\":\"é;\"}\n"},
		{name: "crlf.jsonl", before: "{}\r\n", after: "{}\r\n{\"id\":2,\"name\":\"é;\"}\r\n"},
		{name: "wider.csv", before: "\uFEFFSales\r\n\r\nid, v\r\n1, =a\r\n", after: "\uFEFFSales\r\n\r\nid, v, name\r\n1, =a, \r\n2, , é;\r\n",
			settings: `,"formulas":"escape"`, warnings: []fault.Code{fault.SinkDrift}},
		{name: "padded.csv", before: "id,,\n1,,\n", after: "id,name,\n1,,\n2,é;,\n", warnings: []fault.Code{fault.SinkDrift}},
	} {
		w := newWorkspace(t, map[string]string{c.name: c.before})
		if warnings, err := w.appendTo(c.name, c.settings, row); err != nil || !slices.Equal(warnings, c.warnings) {
			t.Errorf("%s: got %v, and the warnings %v", c.name, err, warnings)
		}
		w.holds(c.name, c.after)
	}
}

func TestAppendingNeverSpoilsAFile(t *testing.T) {
	row, wider := connectortest.Batch(t, "id:int name:string", []any{2, "é"}), connectortest.Batch(t, "id:int name:string more:int", []any{2, "é", 3})
	for _, c := range []struct {
		name, settings, before string
		code                   fault.Code
	}{
		{"latin.csv", "", "id,name\n1,\xe9\n", fault.DataEncoding},
		{"latin.jsonl", "", "{\"name\":\"\xe9\"}\n", fault.DataEncoding},
		{"utf16.csv", "", "\xff\xfei\x00", fault.DataEncoding},
		{"quote.csv", "", "id,name\n1,\"a\n", fault.DataMalformed},
		{"cut.jsonl", "", `{"id":`, fault.DataMalformed},
		{"array.jsonl", "", `[{"id":1}]`, fault.DataUnsupported},
		{"lines.json", "", "{\"id\":1}\n{\"id\":2}\n", fault.DataUnsupported},
		{"bare.csv", "", "1,a\n2,b\n", fault.SinkDrift},
		{"narrow.csv", `,"header":false`, "1\n", fault.SinkDrift},
		{"late.csv", `,"header":false`, "1,a\n", fault.SinkDrift},
	} {
		w := newWorkspace(t, map[string]string{c.name: c.before})
		_, err := w.appendTo(c.name, c.settings, row, wider)
		connectortest.WantCode(t, err, c.code)
		w.holds(c.name, c.before)
		w.lists(".", c.name)
	}
}

func TestARowOfOnlyNullsInCSVIsReported(t *testing.T) {
	w := newWorkspace(t, nil)
	warnings, err := w.appendTo("t.csv", "", connectortest.Batch(t, "a:int b:int", []any{nil, nil}))
	if err != nil || !slices.Equal(warnings, []fault.Code{fault.DataAmbiguous}) {
		t.Errorf("got %v, and the warnings %v", err, warnings)
	}
}

func TestALateColumnLeavesFormulasEscaped(t *testing.T) {
	w := newWorkspace(t, nil)
	w.must(w.write(`"path":"t.csv","formulas":"escape"`, connectortest.Batch(t, "@a:string", []any{"@x"}), w.row(1)))
	w.holds("t.csv", "'@a,id\n'@x,\n,1\n")
}
