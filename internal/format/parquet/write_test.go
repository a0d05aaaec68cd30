package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

func everyType(t testing.TB) *record.Batch {
	return connectortest.Batch(t, "z:int b:bool f:float n:decimal s:string x:bytes d:date t:time at:timestamp utc:timestamptz u:uuid j:json",
		[]any{9007199254740995, true, math.NaN(), "-0.125", "é\x00", []byte{0, 255}, "2031-02-03", "23:59:59.999999", "9999-12-31 23:59:59.999999",
			"2031-02-03T04:05:06.000007+09:30", "00112233-4455-6677-8899-aabbccddeeff", `{"k":9007199254740997}`},
		make([]any, 12),
		[]any{math.MinInt64, false, math.Inf(-1), "12.500", "", []byte{}, "infinity", "00:00:00", "-infinity", "infinity",
			"ffffffff-ffff-ffff-ffff-ffffffffffff", "null"})
}

func TestEveryTypeComesBack(t *testing.T) {
	batch := everyType(t)
	back := mustRead(t, encode(t, batch))
	wantTypes(t, back[0].Schema, "int bool float decimal(13,3) string bytes date time timestamp timestamptz uuid json")
	wantLines(t, back, connectortest.Lines(batch)...)
}

// column makes a batch of one column, v, from a type such as "int" or "decimal(12,3)".
func column(t testing.TB, kind string, values ...any) *record.Batch {
	name, bounds, _ := strings.Cut(kind, "(")
	var rows [][]any
	for _, value := range values {
		rows = append(rows, []any{value})
	}
	batch := connectortest.Batch(t, "v:"+strings.Replace(name, "mixed", "json", 1), rows...)
	field := &batch.Schema.Fields[0]
	if field.Mixed = name == "mixed"; bounds != "" {
		_, err := fmt.Sscanf(bounds, "%d,%d)", &field.Precision, &field.Scale)
		check(t, err)
	}
	return batch
}

// restaged writes the batches as a sink does that encodes its file again at each change of layout.
func restaged(t tester, batches ...*record.Batch) (written []*record.Batch) {
	var schema *record.Schema
	for _, batch := range batches {
		var err error
		schema, err = Format().Layout(schema, batch)
		check(t, err)
		written = mustRead(t, encodeAs(t, schema, append(written, batch)...))
	}
	return written
}

func TestLayoutWidensWithoutRounding(t *testing.T) {
	of := func(batches ...*record.Batch) []*record.Batch { return batches }
	nines := strings.Repeat("9", 38)
	for _, c := range []struct {
		batches      []*record.Batch
		kind, values string
	}{
		{of(column(t, "decimal(12,3)", "-0.125")), "decimal(12,3)", `-0.125`},
		{of(column(t, "decimal", "1.5e3", "25e-3")), "decimal(13,3)", `1500.000 0.025`},
		{of(column(t, "decimal", "1.5"), column(t, "decimal", "12345678901.25")), "decimal(22,2)", `1.50 12345678901.25`},
		{of(column(t, "decimal", nines, "-"+nines)), "decimal(38,0)", nines + " -" + nines},
		{of(column(t, "decimal", nines), column(t, "decimal", "0.5")), "string", `"` + nines + `" "0.5"`},
		{of(column(t, "decimal(40,18)", "0.000000000000000007")), "decimal(28,18)", `0.000000000000000007`},
		{of(column(t, "decimal(40,18)", "0.000000000000000007", "1234567890123456789012.5")), "string", `"0.000000000000000007" "1234567890123456789012.5"`},
		{of(column(t, "decimal(5,2)", "1.25"), column(t, "decimal(5,2)", "NaN")), "string", `"1.25" "NaN"`},
		{of(column(t, "decimal", nil)), "decimal(10,0)", `null`},
		{of(column(t, "int", math.MaxInt64), column(t, "float", 0.5)), "decimal(20,1)", `9223372036854775807.0 0.5`},
		{of(column(t, "float", 1e300), column(t, "int", 2)), "float", `1e+300 2`},
		{of(column(t, "float", 1e300), column(t, "int", 9007199254740995)), "string", `"1e+300" "9007199254740995"`},
		{of(column(t, "date", "2031-02-03"), column(t, "timestamp", "2031-02-03 04:05:06")), "timestamp", `"2031-02-03T00:00:00" "2031-02-03T04:05:06"`},
		{of(column(t, "mixed", "4", `"4b"`), column(t, "int", 5)), "string", `"4" "4b" "5"`},
	} {
		back := restaged(t, c.batches...)
		wantTypes(t, back[0].Schema, c.kind)
		var lines []string
		for value := range strings.FieldsSeq(c.values) {
			lines = append(lines, `{"v":`+value+`}`)
		}
		wantLines(t, back, lines...)
	}
}

func TestLayoutStaysWhenTheBatchFits(t *testing.T) {
	have := layoutOf(t, connectortest.Batch(t, "a:int v:decimal", []any{1, "1.25"}))
	for _, batch := range []*record.Batch{column(t, "decimal", "1234567.5"), connectortest.Batch(t, "v:decimal a:int")} {
		if got, err := Format().Layout(have, batch); got != have || err != nil {
			t.Errorf("the layout changed to %v (%v)", got, err)
		}
	}
}

func TestWithoutRowsOrColumns(t *testing.T) {
	empty := mustRead(t, encode(t, connectortest.Batch(t, "a:int b:date")))
	wantTypes(t, empty[0].Schema, "int date")
	wantLines(t, empty)
	wantLines(t, mustRead(t, encode(t, connectortest.Batch(t, ""))))
	wantLines(t, restaged(t, connectortest.Batch(t, "", nil, nil), column(t, "int", 1)), `{"v":null}`, `{"v":null}`, `{"v":1}`)
}

func TestADateOutOfRangeIsRejectedByRow(t *testing.T) {
	batch := column(t, "date", "2031-02-03", "+9999999-01-01", "-infinity")
	var file bytes.Buffer
	encoder, err := Format().NewEncoder(t.Context(), &file, format.WriteRequest{Layout: layoutOf(t, batch)})
	check(t, err)
	var rejected []string
	check(t, encoder.Encode(batch, func(row int, cause *fault.Error) error {
		rejected = append(rejected, fmt.Sprintf("%d %s %s", row, cause.Code, cause.Field))
		return nil
	}))
	check(t, encoder.Finish())
	if !slices.Equal(rejected, []string{"1 sink.row_rejected v"}) {
		t.Errorf("rejected %q", rejected)
	}
	wantLines(t, mustRead(t, file.Bytes()), `{"v":"2031-02-03"}`, `{"v":"-infinity"}`)
}

var errDiskFull = errors.New("the disk is full")

// failsOnce loses one write, which a later one must not hide.
type failsOnce struct{ writes int }

func (f *failsOnce) Write(p []byte) (int, error) {
	if f.writes++; f.writes == 2 {
		return 0, errDiskFull
	}
	return len(p), nil
}

func TestAFailedWriteFailsFinish(t *testing.T) {
	batch := column(t, "int", 1)
	encoder, err := Format().NewEncoder(t.Context(), &failsOnce{}, format.WriteRequest{Layout: batch.Schema})
	check(t, err)
	check(t, encoder.Encode(batch, connectortest.Fail(batch)))
	if err := encoder.Finish(); !errors.Is(err, errDiskFull) {
		t.Errorf("got %v", err)
	}
}

// orders returns rows like those of the speed benchmark.
func orders(t testing.TB, count int) (batches []*record.Batch) {
	var rows [][]any
	for i := range count {
		row := []any{i, []string{"Ada", "Bruno", "Émile"}[i*7%3], fmt.Sprintf("%d.%02d", i*7919%10000, i%100), "2025-01-01T00:00:00Z",
			i%3 == 0, fmt.Sprintf(`{"tier":"team","score":%d,"tags":["amber","violet"]}`, i*104729%100000)}
		row[1+i%5] = nil
		if rows = append(rows, row); len(rows) == 2000 || i == count-1 {
			batches = append(batches, connectortest.Batch(t, "id:int name:string amount:decimal at:timestamptz active:bool more:string", rows...))
			rows = nil
		}
	}
	return batches
}

func TestRowGroupsAreBounded(t *testing.T) {
	batches := orders(t, 350_000)
	data := encode(t, batches...)
	check(t, withFile(inputsOf(data)[0], func(f *file) error {
		if len(f.Groups) != 3 {
			t.Errorf("%d row groups, want 3", len(f.Groups))
		}
		return nil
	}))
	wantLines(t, mustRead(t, data), connectortest.Lines(batches...)...)
}

func drawValue(t *rapid.T, kind record.Type) any {
	switch kind {
	case record.Bool:
		return rapid.Bool().Draw(t, "bool")
	case record.Int:
		return rapid.Int64().Draw(t, "int")
	case record.Float:
		return rapid.Float64().Draw(t, "float")
	case record.Decimal:
		return rapid.StringMatching(`-?(0|[1-9][0-9]{0,21})(\.[0-9]{1,19})?(e-?[0-9])?`).Draw(t, "decimal")
	case record.Bytes:
		return rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
	case record.String:
		return rapid.String().Draw(t, "string")
	case record.UUID:
		return string(record.AppendUUID(nil, rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "uuid")))
	case record.JSON:
		return rapid.StringMatching(`\[[1-9][0-9]{0,30}\]|"[a-z]*"|null`).Draw(t, "json")
	case record.Date:
		return string(record.AppendTemporal(nil, kind, rapid.Int64Range(-1e6, 1e6).Draw(t, "date")))
	case record.Time:
		return string(record.AppendTemporal(nil, kind, rapid.Int64Range(0, record.MicrosPerDay).Draw(t, "time")))
	default:
		return string(record.AppendTemporal(nil, kind, rapid.Int64Range(-9e18, 9e18).Draw(t, "timestamp")))
	}
}

// drawBatch repeats values, so that some chunks get a dictionary.
func drawBatch(t *rapid.T, kind record.Type) *record.Batch {
	schema, err := record.NewSchema([]record.Field{{Name: "v", Type: kind}})
	check(t, err)
	pool := []any{nil}
	for range rapid.IntRange(0, 20).Draw(t, "distinct") {
		pool = append(pool, drawValue(t, kind))
	}
	builder := record.NewBuilder("rows", schema)
	for range rapid.IntRange(0, 100).Draw(t, "rows") {
		check(t, builder.Add(rapid.SampledFrom(pool).Draw(t, "value")))
	}
	return builder.Flush()
}

func TestRoundTripProperty(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		kind := record.Type(rapid.IntRange(0, int(record.JSON)).Draw(t, "type"))
		batches := []*record.Batch{drawBatch(t, kind), drawBatch(t, kind)}
		wantSameCells(t, restaged(t, batches...), batches, kind == record.Decimal)
	})
}

func TestNumbersKeepTheirValuesAcrossTypesProperty(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var batches []*record.Batch
		for _, kind := range rapid.SliceOfN(rapid.SampledFrom([]record.Type{record.Int, record.Float, record.Decimal}), 1, 4).Draw(t, "types") {
			batches = append(batches, drawBatch(t, kind))
		}
		wantSameCells(t, restaged(t, batches...), batches, true)
	})
}

// wantSameCells compares the first columns, as numbers or letter by letter.
func wantSameCells(t tester, got, want []*record.Batch, numeric bool) {
	t.Helper()
	cells := func(batches []*record.Batch) (texts []string) {
		for _, batch := range batches {
			for row := range batch.Rows {
				texts = append(texts, fmt.Sprint(batch.Columns[0].IsNull(row), ":", batch.Columns[0].Text(row)))
			}
		}
		return texts
	}
	same := func(a, b string) bool {
		x, y := []byte(strings.TrimPrefix(a, "false:")), []byte(strings.TrimPrefix(b, "false:"))
		_, xIsNumber := record.SplitNumber(x)
		_, yIsNumber := record.SplitNumber(y)
		return a == b || (numeric && xIsNumber && yIsNumber && record.CompareDecimals(x, y) == 0)
	}
	if !slices.EqualFunc(cells(got), cells(want), same) {
		t.Fatalf("got %q\nwant %q", cells(got), cells(want))
	}
}

func BenchmarkWrite(b *testing.B) {
	batches := orders(b, 1_000_000)
	schema := layoutOf(b, batches...)
	b.ReportAllocs()
	for b.Loop() {
		encoder, err := Format().NewEncoder(b.Context(), io.Discard, format.WriteRequest{Layout: layoutOf(b, batches...)})
		check(b, err)
		for _, batch := range batches {
			check(b, encoder.Encode(batch.With(schema, batch.Columns), connectortest.Fail(batch)))
		}
		check(b, encoder.Finish())
	}
}

func BenchmarkRead(b *testing.B) {
	data := encode(b, orders(b, 1_000_000)...)
	b.ReportAllocs()
	for b.Loop() {
		mustRead(b, data)
	}
}
