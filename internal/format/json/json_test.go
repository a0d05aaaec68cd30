package json

import (
	"bytes"
	"cmp"
	standard "encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formattest"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

// A small row limit makes small chunks.
const smallChunks = `"max_row_bytes":1024`

func wantRows(t *testing.T, f format.Format, data, settings string, want ...string) *connectortest.Collector {
	t.Helper()
	out, err := formattest.Read(t, f, data, settings)
	if got := connectortest.Lines(out.Batches...); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%.80q: %v\n got %.300v\nwant %.300v", data, err, got, want)
	}
	return out
}

func TestValuesComeThroughUnchanged(t *testing.T) {
	for _, lines := range [][]string{
		{`{"id":9007199254740995,"in":{"id":9007199254740997}}`, `{"id":9007199254740997,"in":[0.10]}`},
		{`{"v":4}`, `{"v":null}`, `{}`, `{"v":"4b"}`, `{"v":4.50}`, `{"v":true}`},
		{`{"v":1E400,"huge":1e99999,"zero":-0}`},
		{`{"t":"a\u0000b","j":{"k":"\u0000"},"half":"\ud800"}`},
		{`{"v":"a"}`, `{"v":"` + strings.Repeat("x", 200_000) + `"}`, `{"v":"` + strings.Repeat("y", 3<<20) + `"}`},
		append(slices.Repeat([]string{`{"id":1}`}, 40_000), `{"id":2,"late":"yes"}`),
	} {
		wantRows(t, Lines(), strings.Join(lines, "\n"), "", lines...)
	}
}

func TestAColumnGetsTheOneTypeThatHoldsAllItsValues(t *testing.T) {
	lines := []string{`{"i":1,"d":1,"s":"2031-02-03","m":1,"j":{},"n":null}`, `{"i":2,"d":0.25,"s":"","m":"1","j":[],"n":null}`}
	got := wantRows(t, Lines(), strings.Join(lines, "\n"), "", lines...).Batches[0].Schema.Fields
	want := []record.Field{{Name: "i", Type: record.Int}, {Name: "d", Type: record.Decimal, Precision: 3, Scale: 2}, {Name: "s"},
		{Name: "m", Type: record.JSON, Mixed: true}, {Name: "j", Type: record.JSON}, {Name: "n", Untyped: true}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	wantRows(t, Lines(), `{"a":5,"b":"7","c":"x"}`, `"columns":{"a":"string","b":"int","c":"json"}`, `{"a":"5","b":7,"c":"x"}`)
}

func TestAnOddValueLeavesTheOtherStringsPlainInText(t *testing.T) {
	for odd, warnings := range map[string]int{`"a\ud83d"`: 1, `{"k":"x"}`: 0} {
		lines := []string{`{"v":"plain"}`, `{"v":` + odd + `}`}
		out := wantRows(t, Lines(), strings.Join(lines, "\n"), "", lines...)
		text := out.Batches[0].Unmix().Columns[0]
		if text.Text(0) != "plain" || text.Text(1) != odd || len(out.Warnings) != warnings {
			t.Errorf("beside %s: got %s and %s, and the warnings %v", odd, text.Text(0), text.Text(1), out.Warnings)
		}
	}
}

func TestEveryFramingGivesTheSameRows(t *testing.T) {
	const row = `{"a":"},\"[","b":{"c":[1," x "]}}`
	want := slices.Repeat([]string{row}, 200)
	array := "[" + strings.Join(want, ",") + "]"
	var indented bytes.Buffer
	if err := standard.Indent(&indented, []byte(array), "", "\t"); err != nil {
		t.Fatal(err)
	}
	for _, f := range []format.Format{Lines(), Array()} {
		for _, data := range []string{array, "\uFEFF \n" + indented.String() + "\r\n", strings.Join(want, "\r\n\r\n"), strings.Join(want, "\r")} {
			wantRows(t, f, data, "", want...)
			wantRows(t, f, data, smallChunks, want...)
		}
		wantRows(t, f, "", "")
		wantRows(t, f, "[ ]", "")
	}
	wantRows(t, Array(), "{\n \"a\": 1\n}\n", "", `{"a":1}`)
}

func TestErrorsNameTheirPlace(t *testing.T) {
	var manyKeys strings.Builder
	for i := range record.MaxColumns + 1 {
		fmt.Fprintf(&manyKeys, "{\"k%d\":1}\n", i)
	}
	for _, c := range []struct {
		data   string
		code   fault.Code
		line   int64
		column int
		advice string
	}{
		{"{\"a\":1}\n{\"a\":\n{\"a\":3}\n", fault.DataMalformed, 2, 6, "whole object"},
		{strings.Repeat("{\"a\":1}\n", 100_000) + `{"é":NaN}`, fault.DataMalformed, 100_001, 6, "NaN"},
		{`{"a":1,}`, fault.DataMalformed, 1, 8, "comma"},
		{"7\n", fault.DataMalformed, 1, 1, ""},
		{"[\n{\"a\":1},\n{\"a\":2}", fault.DataMalformed, 3, 8, "complete"},
		{"[" + strings.Repeat(`{"a":1},`, 100_000) + "2]", fault.DataMalformed, 1, 800_002, ""},
		{`[{"a":1}] [{"a":2}]`, fault.DataMalformed, 1, 11, ""},
		{`{"a":1,"\u0061":2}`, fault.DataAmbiguous, 1, 8, ""},
		{"{\"a\":\"\xe8\"}", fault.DataEncoding, 1, 7, "encoding"},
		{`{"a":` + strings.Repeat("[", 100_000), fault.DataTooLarge, 1, 6 + maxDepth, ""},
		{manyKeys.String(), fault.DataTooLarge, record.MaxColumns + 1, 2, ""},
	} {
		_, err := formattest.Read(t, Lines(), c.data, "")
		got := fault.From(cmp.Or(err, error(fault.New("none", ""))), "uncoded")
		if got.Code != c.code || got.File != "in.jsonl" || got.Line != c.line || got.Column != c.column || !strings.Contains(got.Suggestion, c.advice) {
			t.Errorf("%.40q: got %s (%v; %s), want %s at %d:%d", c.data, got.Code, err, got.Suggestion, c.code, c.line, c.column)
		}
	}
}

func TestRowsWithFewOfManyKeysMakeSmallBatches(t *testing.T) {
	var lines []string
	for i := range 2000 {
		lines = append(lines, fmt.Sprintf(`{"k%d":1}`, i))
	}
	for _, batch := range wantRows(t, Lines(), strings.Join(lines, "\n"), "", lines...).Batches {
		if batch.Size() > 4<<20 {
			t.Fatalf("a batch takes %d bytes", batch.Size())
		}
	}
}

func TestEveryTypeSurvivesARoundTrip(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		batch := property.Batch(r)
		for _, f := range []format.Format{Lines(), Array()} {
			file := formattest.Encode(t, f, format.WriteSettings{}, batch, batch)
			out, err := formattest.Read(t, f, file, property.Declaration())
			if got, want := connectortest.Lines(out.Batches...), connectortest.Lines(batch, batch); err != nil || !slices.Equal(got, want) {
				r.Fatalf("%v\n got %v\nwant %v", err, got, want)
			}
		}
	})
}

func decode(text string) (rows []map[string]any, err error) {
	decoder := standard.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&rows)
	return rows, err
}

// An array is accepted exactly when encoding/json finds it valid, and is written back with the same values.
func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":1},{"a":"\u00e9\n","b":[{}]}`, `{"a":-0.0e+1} `, `{"a":tru}`, `{"":null},`, `{"a":01}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, elements string) {
		data := "[" + elements + "]"
		want, invalid := decode(data)
		valid := invalid == nil && standard.Valid([]byte(data)) && utf8.ValidString(data) && !slices.ContainsFunc(want, func(m map[string]any) bool { return m == nil })
		out, err := formattest.Read(t, Array(), data, "")
		if err != nil {
			if code := fault.From(err, fault.Internal).Code; code == fault.Internal || (valid && code == fault.DataMalformed) {
				t.Fatal(err)
			}
			return
		}
		got, err := decode(formattest.Encode(t, Array(), format.WriteSettings{}, out.Batches...))
		if !valid || err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("valid: %t; got %v, want %v: %v", valid, got, want, err)
		}
	})
}
