package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

func arrowFile(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/arrow.parquet")
	check(t, err)
	return data
}

func TestReadsWhatArrowWrites(t *testing.T) {
	batches := mustRead(t, arrowFile(t))
	wantTypes(t, batches[0].Schema, "bool string bytes float decimal(40,18) timestamp time string json")
	wantLines(t, batches,
		`{"flag":true,"word":"apple","code":"YWJj","half":-1.5,"wide":-1234567890123456789012.500000000000000007,"old":"1969-12-31T23:59:59.999999","clock":"00:00:00.001","nothing":null,"lists":[[1],[],null]}`,
		`{"flag":null,"word":null,"code":null,"half":null,"wide":null,"old":null,"clock":null,"nothing":null,"lists":null}`,
		`{"flag":false,"word":"apply","code":"YWJk","half":5.960464477539063e-08,"wide":0.000000000000000007,"old":"1970-01-02T00:00:00.000001","clock":"23:59:59.999","nothing":null,"lists":[]}`)
	if !batches[0].Schema.Fields[7].Untyped {
		t.Error("a column of the NULL type should be untyped")
	}
}

func nanosFile(t testing.TB, values ...int64) []byte {
	logical := &meta.TimestampType{IsAdjustedToUTC: true, Unit: meta.TimeUnit{Value: &meta.NanoSeconds{}}}
	return single(meta.Int64, logical, int32(len(values)), numbers(values...)).bytes(t)
}

func TestNanosecondsStayExact(t *testing.T) {
	whole := nanosFile(t, 1000)
	wantTypes(t, mustRead(t, whole)[0].Schema, "timestamptz")

	batches := mustRead(t, whole, nanosFile(t, 0, -1, 1_000_000_010, math.MaxInt64))
	wantTypes(t, batches[0].Schema, "string")
	wantLines(t, batches, `{"v":"1970-01-01T00:00:00.000001Z"}`, `{"v":"1970-01-01T00:00:00Z"}`, `{"v":"1969-12-31T23:59:59.999999999Z"}`,
		`{"v":"1970-01-01T00:00:01.00000001Z"}`, `{"v":"2262-04-11T23:47:16.854775807Z"}`)
}

func TestPreviewNeverRoundsALateNanosecond(t *testing.T) {
	file := nanosFile(t, append(make([]int64, 2*previewRows), 1)...)
	err := Format().Read(t.Context(), inputsOf(file), format.ReadRequest{Preview: true}, &connectortest.Collector{})
	_ = connectortest.WantCode(t, err, fault.DataMismatch)
	wantTypes(t, mustRead(t, file)[0].Schema, "string")
}

func TestConvertedTypesWithoutLogicalOnes(t *testing.T) {
	for want, c := range map[string]struct {
		physical  meta.Type
		converted deprecated.ConvertedType
		plain     []byte
	}{
		`4294967295`:                 {meta.Int32, deprecated.Uint32, numbers[int32](-1)},
		`18446744073709551615`:       {meta.Int64, deprecated.Uint64, numbers[int64](-1)},
		`"1969-12-31T23:59:59.999Z"`: {meta.Int64, deprecated.TimestampMillis, numbers[int64](-1)},
		`"00:00:01"`:                 {meta.Int32, deprecated.TimeMillis, numbers[int32](1000)},
		`"red"`:                      {meta.ByteArray, deprecated.Enum, prefixed("red")},
		`[1]`:                        {meta.ByteArray, deprecated.Json, prefixed(" [1]\n")},
		`-1.29`:                      {meta.ByteArray, deprecated.Decimal, prefixed("\xff\x7f")},
	} {
		file := single(c.physical, nil, 1, c.plain)
		file.schema[0].ConvertedType.Set(c.converted)
		file.schema[0].Precision.Set(5)
		file.schema[0].Scale.Set(2)
		wantLines(t, mustRead(t, file.bytes(t)), `{"v":`+want+`}`)
	}
}

func TestOlderListShapes(t *testing.T) {
	list := groupElement("v", meta.Required, 1, &meta.ListType{})
	item := leafElement("n", meta.Required, meta.Int32, nil)
	items := leafElement("n", meta.Repeated, meta.Int32, nil)
	flat := handmadePage{repeats: []uint8{0, 1, 0}, defined: []uint8{1, 1, 0}, plain: numbers[int32](1, 2)}
	deep := handmadePage{repeats: []uint8{0, 2, 1, 0}, defined: []uint8{2, 2, 1, 0}, plain: numbers[int32](1, 2)}
	for name, c := range map[string]struct {
		schema []meta.SchemaElement
		page   handmadePage
		want   string
	}{
		"standard":      {[]meta.SchemaElement{list, groupElement("bag", meta.Repeated, 1, nil), item}, flat, `[1,2]`},
		"two levels":    {[]meta.SchemaElement{list, items}, flat, `[1,2]`},
		"no annotation": {[]meta.SchemaElement{leafElement("v", meta.Repeated, meta.Int32, nil)}, flat, `[1,2]`},
		"array":         {[]meta.SchemaElement{list, groupElement("array", meta.Repeated, 1, nil), item}, flat, `[{"n":1},{"n":2}]`},
		"tuple":         {[]meta.SchemaElement{list, groupElement("v_tuple", meta.Repeated, 1, nil), item}, flat, `[{"n":1},{"n":2}]`},
		"list of lists": {[]meta.SchemaElement{list, groupElement("inner", meta.Repeated, 1, &meta.ListType{}), items}, deep, `[[1,2],[]]`},
		"map of keys":   {[]meta.SchemaElement{groupElement("v", meta.Required, 1, &meta.MapType{}), groupElement("key_value", meta.Repeated, 1, nil), item}, flat, `[1,2]`},
	} {
		t.Run(name, func(t *testing.T) {
			file := handmade{columns: 1, schema: c.schema, rows: 2, pages: []handmadePage{c.page}}
			wantLines(t, mustRead(t, file.bytes(t)), `{"v":`+c.want+`}`, `{"v":[]}`)
		})
	}
}

func TestOlderLZ4WithAndWithoutHadoopSizes(t *testing.T) {
	plain := numbers[int32](7, 7, 7, 7, 7, 7, 7, 7)
	block := make([]byte, lz4.CompressBlockBound(len(plain)))
	n, err := lz4.CompressBlock(plain, block, nil)
	check(t, err)
	sizes := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(plain))), uint32(n))
	for _, stored := range [][]byte{block[:n], slices.Concat(sizes, block[:n])} {
		file := single(meta.Int32, nil, 8, stored)
		file.pages[0].tamper = func(h *meta.PageHeader) { h.UncompressedPageSize = int32(len(plain)) }
		file.tamper = func(f *meta.FileMetaData) { f.RowGroups[0].Columns[0].MetaData.Codec = meta.Lz4 }
		wantLines(t, mustRead(t, file.bytes(t)), slices.Repeat([]string{`{"v":7}`}, 8)...)
	}
}

func TestInputsMergeIntoOneSchema(t *testing.T) {
	batches := mustRead(t,
		encode(t, connectortest.Batch(t, "id:int a:string", []any{1, "x"})),
		encode(t, connectortest.Batch(t, "empty:date")),
		encode(t, connectortest.Batch(t, "b:bool id:decimal", []any{true, "2.5"})))
	wantLines(t, batches, `{"id":1,"a":"x"}`, `{"id":2.5,"b":true}`)
	for i, name := range []string{"1.parquet", "3.parquet"} {
		wantTypes(t, batches[i].Schema, "decimal(20,1) string date bool")
		if origin := batches[i].Origin; origin.File != name || origin.First != 1 {
			t.Errorf("origin %+v, want row 1 of %s", origin, name)
		}
	}
}

type watcher struct {
	connectortest.Collector
	shares  []float64
	onShare func()
}

func (w *watcher) Progress(share float64) {
	w.shares = append(w.shares, share)
	if w.onShare != nil {
		w.onShare()
	}
}

func TestBatchesStaySmallWhenADictionaryExpands(t *testing.T) {
	short, long := []any{"a"}, []any{strings.Repeat("b", 100_000)}
	rows := append(slices.Repeat([][]any{short}, 50_000), slices.Repeat([][]any{long}, 50)...)
	inputs := inputsOf(encode(t, connectortest.Batch(t, "v:string", rows...)))
	var out watcher
	check(t, Format().Read(t.Context(), inputs, format.ReadRequest{}, &out))
	next := int64(1)
	for _, batch := range out.Batches {
		if batch.Size() > 2*record.BatchBytes || batch.Origin.First != next {
			t.Fatalf("a batch of %d bytes starts at row %d, want %d", batch.Size(), batch.Origin.First, next)
		}
		next += int64(batch.Rows)
	}
	if int(next)-1 != len(rows) || !slices.IsSorted(out.shares) || out.shares[0] >= 1 || out.shares[len(out.shares)-1] != 1 {
		t.Errorf("%d rows, with progress %v", next-1, out.shares)
	}

	ctx, cancel := context.WithCancel(t.Context())
	stopped := &watcher{onShare: cancel}
	if err := Format().Read(ctx, inputs, format.ReadRequest{}, stopped); !errors.Is(err, context.Canceled) || len(stopped.Batches) != 1 {
		t.Errorf("after cancelling: %d batches and %v", len(stopped.Batches), err)
	}
}
