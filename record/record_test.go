package record_test

import (
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

func TestTextReadsBackAsTheSameValue(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		batch := property.Batch(t)
		for _, column := range batch.Columns {
			for row := range batch.Rows {
				if !json.Valid(column.AppendJSON(nil, row)) {
					t.Fatalf("invalid JSON: %s", column.AppendJSON(nil, row))
				}
				back := record.NewColumn(column.Type, 1)
				if column.IsNull(row) {
					continue
				}
				if err := back.AppendParsed(column.AppendText(nil, row)); err != nil {
					t.Fatal(err)
				}
				if want := column.Take([]int{row}); !slices.Equal(back.Ints, want.Ints) || !slices.Equal(back.Floats, want.Floats) || back.Text(0) != want.Text(0) {
					t.Fatalf("%s %s came back as %s", column.Type, want.Text(0), back.Text(0))
				}
			}
		}
	})
}

func TestCalendarAgreesWithPackageTime(t *testing.T) {
	first, last := time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro(), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC).UnixMicro()
	// An odd step of about 20 days lands on every day of the month and time of day.
	for micros := first; micros < last; micros += 1_777_777_777_777 {
		want := time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)
		if got := string(record.AppendTemporal(nil, record.TimestampTZ, micros)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		local := time.UnixMicro(micros).In(time.FixedZone("", 9*3600+1800)).Format("2006-01-02 15:04:05.000000-07:00")
		if kind, got, ok := record.ParseTemporal([]byte(local)); !ok || kind != record.TimestampTZ || got != micros {
			t.Fatalf("%s read as %s %d (%t), want %d", local, kind, got, ok, micros)
		}
	}
}

func TestImpossibleTimesAreRefused(t *testing.T) {
	for _, text := range []string{"2031-02-29", "2100-02-29", "2031-13-01", "2031-00-10", "2031-04-31", "24:00:01", "12:60", "23:59:60",
		"2031-02-03T04:05:06.0000001", "2031-02-03T04:05:06+24:00", "2031-02-03T", "2031-2-3", "+9999999-01-01T00:00:00"} {
		if kind, _, ok := record.ParseTemporal([]byte(text)); ok {
			t.Errorf("%s was read as a %s", text, kind)
		}
	}
}

func TestDecimalsAgreeWithBigRat(t *testing.T) {
	exact := func(text string) *big.Rat {
		value, _ := new(big.Rat).SetString(text)
		return value
	}
	property.Check(t, func(t *rapid.T) {
		a, b := property.Decimal().Draw(t, "a"), property.Decimal().Draw(t, "b")
		if got, want := record.CompareDecimals([]byte(a), []byte(b)), exact(a).Cmp(exact(b)); got != want {
			t.Fatalf("compared as %d, want %d", got, want)
		}
		n, _ := record.SplitNumber([]byte(a))
		if plain := n.AppendPlain(nil); exact(string(plain)).Cmp(exact(a)) != 0 || record.CompareDecimals(plain, []byte(a)) != 0 {
			t.Fatalf("in plain notation it is %s", plain)
		}
		whole, ok := n.Int()
		if want := exact(a).IsInt() && exact(a).Num().IsInt64(); ok != want || (ok && whole != exact(a).Num().Int64()) {
			t.Fatalf("as an int it is %d (%t)", whole, ok)
		}
	})
}

func TestJSONStringsAgreeWithTheStandardLibrary(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := property.Text().Draw(t, "text")
		quoted, back := record.AppendJSONString(nil, []byte(text)), ""
		if err := json.Unmarshal(quoted, &back); err != nil || back != text {
			t.Fatalf("%s read as %q: %v", quoted, back, err)
		}
		if unquoted, ok := record.AppendUnquoted(nil, quoted); !ok || string(unquoted) != text {
			t.Fatalf("%s unquoted as %q", quoted, unquoted)
		}
	})
	const escaped = `"\u00e9\u00C9\/\b\f\uD83D\ude00\uffFD!"`
	if got, _ := record.AppendUnquoted(nil, []byte(escaped)); string(got) != "éÉ/\b\f😀\uFFFD!" {
		t.Errorf("got %q", got)
	}
	for quoted, whole := range map[string]bool{`"\ud800"`: false, `"\uFFFD\ud83d\ude00"`: true, `"\\ufffd\udc00"`: false} {
		if _, ok := record.AppendUnquoted(nil, []byte(quoted)); ok != whole {
			t.Errorf("%s: got %t", quoted, ok)
		}
	}
}

func TestConversionIsExactOrRefused(t *testing.T) {
	for _, c := range []struct {
		from  string
		value any
		to    record.Type
		want  string
	}{
		{"decimal", "5.00", record.Int, "5"},
		{"decimal", "5.5", record.Int, ""},
		{"decimal", "9223372036854775808", record.Int, ""},
		{"string", "007", record.Int, ""},
		{"string", " 7", record.Int, ""},
		{"int", int64(9007199254740993), record.Float, ""},
		{"decimal", "0.10", record.Float, "0.1"},
		{"float", math.Inf(-1), record.Decimal, "-Infinity"},
		{"string", "2031-02-03", record.Date, "2031-02-03"},
		{"timestamp", "2031-02-03T00:00:01", record.Date, ""},
		{"timestamp", "2031-02-03T00:00:00", record.TimestampTZ, ""},
		{"date", "infinity", record.Timestamp, "infinity"},
		{"string", "abcd", record.Bytes, ""},
		{"json", `"2031-02-03"`, record.Date, "2031-02-03"},
		{"date", "2031-02-03", record.JSON, `"2031-02-03"`},
	} {
		got, _, err := connectortest.Batch(t, "v:"+c.from, []any{c.value}).Columns[0].Convert(c.to)
		if (err != nil) != (c.want == "") || (err == nil && got.Text(0) != c.want) {
			t.Errorf("%s %v to %s: got %+v, %v; want %q", c.from, c.value, c.to, got, err, c.want)
		}
	}
}

func TestAWidenedFieldHoldsBothColumns(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		batch := property.Batch(t)
		for i, a := range batch.Schema.Fields {
			for _, b := range batch.Schema.Fields {
				if _, _, err := batch.Columns[i].Convert(record.Widen(a, b).Type); err != nil {
					t.Fatalf("%s with %s: %v", a.Type, b.Type, err)
				}
			}
		}
	})
}

func TestConformKeepsAbsentApartFromNull(t *testing.T) {
	a := connectortest.Batch(t, "id:int v:int", []any{1, nil}, []any{2, record.Missing{}})
	schema, err := connectortest.Batch(t, "w:bool v:string").Schema.Merge(a.Schema)
	if err != nil {
		t.Fatal(err)
	}
	got, err := a.Conform(schema)
	if want := []string{`{"v":null,"id":1}`, `{"id":2}`}; err != nil || !slices.Equal(connectortest.Lines(got), want) {
		t.Errorf("got %v, %v", connectortest.Lines(got), err)
	}
}

func TestTakenRowsRememberTheirLines(t *testing.T) {
	batch := connectortest.Batch(t, "id:int", []any{1}, []any{2}, []any{3})
	batch.Origin = record.Origin{File: "in.csv", Lines: true, First: 10, Steps: []int32{0, 4, 5}}
	err := batch.Take([]int{1, 2}).Take([]int{1}).Blame(0, fault.New(fault.SinkRejected, "no"))
	if err.Line != 15 || err.Message != "in.csv, line 15: no" {
		t.Errorf("got %+v", err)
	}
}

func TestBuilderAddsARowWholeOrNotAtAll(t *testing.T) {
	builder := record.NewBuilder("s", connectortest.Batch(t, "id:int day:date").Schema)
	connectortest.WantCode(t, builder.Add(1, "soon"), fault.DataMismatch)
	if err := builder.Add(2, time.Date(2031, 2, 3, 0, 0, 0, 0, time.FixedZone("", 3600))); err != nil {
		t.Fatal(err)
	}
	if got := connectortest.Lines(builder.Flush()); !slices.Equal(got, []string{`{"id":2,"day":"2031-02-03"}`}) {
		t.Errorf("got %v", got)
	}
}

func FuzzParsedValuesAreWellFormed(f *testing.F) {
	for _, seed := range []string{"+007.", "2031-02-03 04:05:06.5+09:30", `\x00ff`, "1e9999", "-infinity", "-0044-03-15"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range record.TypeNames() {
			kind, _ := record.TypeNamed(name)
			c := record.NewColumn(kind, 2)
			if c.AppendParsed([]byte(text)) != nil {
				continue
			}
			if err := c.AppendParsed(c.AppendText(nil, 0)); err != nil || c.Text(0) != c.Text(1) || !json.Valid(c.AppendJSON(nil, 0)) {
				t.Errorf("as %s it is %s: %v", name, c.AppendJSON(nil, 0), err)
			}
		}
	})
}
