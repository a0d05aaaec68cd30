package parquet

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

func TestBadFilesGetCodedErrorsCheaply(t *testing.T) {
	good := encode(t, connectortest.Batch(t, "v:string", []any{"some text"}))
	tampered := func(page func(*meta.PageHeader), footer func(*meta.FileMetaData)) []byte {
		file := single(meta.Int32, nil, 2, numbers[int32](1, 2))
		file.pages[0].tamper, file.tamper = page, footer
		return file.bytes(t)
	}
	claiming := func(codec meta.CompressionCodec, size int32) []byte {
		return tampered(func(h *meta.PageHeader) { h.UncompressedPageSize = size },
			func(f *meta.FileMetaData) { f.RowGroups[0].Columns[0].MetaData.Codec = codec })
	}
	withRows := func(total, inGroup int64) []byte {
		return tampered(nil, func(f *meta.FileMetaData) { f.NumRows, f.RowGroups[0].NumRows = total, inGroup })
	}
	withSchema := func(schema ...meta.SchemaElement) []byte { return handmade{columns: 1, schema: schema}.bytes(t) }
	one := func(physical meta.Type, logical meta.LogicalTypeValue, plain []byte) []byte {
		return single(physical, logical, 1, plain).bytes(t)
	}
	millis := meta.TimeUnit{Value: &meta.MilliSeconds{}}
	number := leafElement("n", meta.Required, meta.Int32, nil)
	uneven := handmade{columns: 1, rows: 2, schema: []meta.SchemaElement{groupElement("v", meta.Repeated, 2, nil), number, number}, pages: []handmadePage{
		{repeats: []uint8{0, 1, 0}, defined: []uint8{1, 1, 1}, plain: numbers[int32](1, 2, 3)},
		{repeats: []uint8{0, 0, 1}, defined: []uint8{1, 1, 1}, plain: numbers[int32](1, 2, 3)},
	}}
	for _, c := range []struct {
		file []byte
		code fault.Code
		says string
	}{
		{nil, fault.DataMalformed, "not a Parquet file"},
		{[]byte("id,name\n1,Ada\n"), fault.DataMalformed, "not a Parquet file"},
		{good[:len(good)-1], fault.DataMalformed, "end is missing"},
		{[]byte("PARE........PARE"), fault.DataUnsupported, "encryption"},
		{[]byte("PAR1\xff\xff\xff\x7fPAR1"), fault.DataMalformed, "longer than the file"},
		{withFooter([]byte(magic), []byte("\x29\xfc\xff\xff\xff\xff\x07")), fault.DataMalformed, "footer cannot be decoded"},
		{withFooter([]byte(magic), bytes.Repeat([]byte{0x1c}, 100_000)), fault.DataMalformed, "nested too deeply"},
		{bytes.Replace(good, []byte("some"), []byte("same"), 1), fault.DataMalformed, "checksum"},
		{claiming(meta.Snappy, math.MaxInt32), fault.DataTooLarge, "512 MiB"},
		{claiming(meta.Snappy, maxPageBytes), fault.DataMalformed, "decompressed"},
		{claiming(meta.Lz4Raw, 100), fault.DataMalformed, "decompressed"},
		{claiming(meta.Zstd, maxPageBytes), fault.DataMalformed, "decompressed"},
		{claiming(meta.Gzip, maxPageBytes), fault.DataMalformed, "decompressed"},
		{claiming(meta.LZO, 8), fault.DataUnsupported, "LZO"},
		{withRows(3, 2), fault.DataMalformed, "2 rows of 3"},
		{withRows(3, 3), fault.DataMalformed, "fewer values"},
		{withRows(1, 1), fault.DataMalformed, "more values"},
		{single(meta.Int64, nil, math.MaxInt32, numbers[int64](1)).bytes(t), fault.DataMalformed, "values are invalid"},
		{uneven.bytes(t), fault.DataMalformed, "do not line up"},
		{withSchema(slices.Repeat([]meta.SchemaElement{groupElement("g", meta.Optional, 1, nil)}, 200)...), fault.DataTooLarge, "100 levels"},
		{withSchema(groupElement("g", meta.Optional, 1, &meta.VariantType{}), number), fault.DataUnsupported, "VARIANT"},
		{one(meta.Int32, &meta.UUIDType{}, numbers[int32](1)), fault.DataUnsupported, "UUID stored as INT32"},
		{single(meta.ByteArray, &meta.StringType{}, 2, prefixed("ok", "caf\xe9")).bytes(t), fault.DataEncoding, `row 2: column "v"`},
		{one(meta.ByteArray, &meta.JsonType{}, prefixed("{")), fault.DataMalformed, "not valid JSON"},
		{one(meta.Int32, &meta.DecimalType{Precision: 2}, numbers[int32](100)), fault.DataMalformed, "3 digits"},
		{one(meta.Int64, &meta.TimestampType{Unit: millis}, numbers[int64](1<<62)), fault.DataUnsupported, "out of range"},
		{one(meta.Int32, &meta.TimeType{Unit: millis}, numbers[int32](-1)), fault.DataUnsupported, "out of range"},
	} {
		t.Run(c.says, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := tryRead(t, c.file)
			runtime.ReadMemStats(&after)
			if coded := connectortest.WantCode(t, err, c.code); coded.File != "1.parquet" || !strings.Contains(coded.Message, c.says) {
				t.Errorf("got %q in %q", coded.Message, coded.File)
			}
			if spent := after.TotalAlloc - before.TotalAlloc; spent > 8<<20 {
				t.Errorf("allocated %d bytes", spent)
			}
		})
	}
}

var errEnough = errors.New("enough rows")

// firstBatches stops early, since a valid file of a few bytes can hold billions of NULLs.
type firstBatches struct{ connectortest.Collector }

func (f *firstBatches) Emit(batch *record.Batch) error {
	if len(f.Batches) == 4 {
		return errEnough
	}
	return f.Collector.Emit(batch)
}

func readsValidRowsOrNamesTheFile(t *testing.T, data []byte) {
	var out firstBatches
	err := Format().Read(t.Context(), inputsOf(data), format.ReadRequest{Preview: true}, &out)
	if err != nil && !errors.Is(err, errEnough) && fault.From(err, fault.Internal).File == "" {
		t.Fatalf("an error without a file: %v", err)
	}
	for _, line := range connectortest.Lines(out.Batches...) {
		if !json.Valid([]byte(line)) || !utf8.ValidString(line) {
			t.Fatalf("an invalid row: %q", line)
		}
	}
}

func TestAnyChangedByteIsSurvived(t *testing.T) {
	for _, file := range [][]byte{arrowFile(t), encode(t, everyType(t))} {
		for i := range file {
			for _, flip := range []byte{0x01, 0xf0} {
				changed := slices.Clone(file)
				changed[i] ^= flip
				readsValidRowsOrNamesTheFile(t, changed)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(arrowFile(f))
	f.Add(encode(f, everyType(f)))
	f.Fuzz(readsValidRowsOrNamesTheFile)
}

// FuzzPage reaches the decoders, which a whole file's checksums keep FuzzRead from.
func FuzzPage(f *testing.F) {
	f.Add(uint8(meta.Int64), uint8(meta.DeltaBinaryPacked), []byte("\x80\x01\x04\x05\x02\x02\x01\x00\x00\x00\x0f\x00\x00\x00"))
	f.Add(uint8(meta.ByteArray), uint8(meta.DeltaByteArray), []byte("\x80\x01\x04\x01\x00\x80\x01\x04\x01\x02a"))
	f.Add(uint8(meta.Boolean), uint8(meta.RLE), prefixed("\x0a\x01"))
	f.Fuzz(func(t *testing.T, physical, encoding uint8, data []byte) {
		file := single(meta.Type(physical%8), nil, 5, data)
		file.schema[0].TypeLength.Set(2)
		file.pages[0].tamper = func(h *meta.PageHeader) { h.DataPageHeader.V.Encoding = meta.Encoding(encoding % 10) }
		readsValidRowsOrNamesTheFile(t, file.bytes(t))
	})
}
