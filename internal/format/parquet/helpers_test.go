package parquet

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Context() context.Context
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inputsOf(files ...[]byte) (inputs []format.Input) {
	for i, data := range files {
		inputs = append(inputs, format.Memory{File: fmt.Sprintf("%d.parquet", i+1), Data: data})
	}
	return inputs
}

func tryRead(t tester, files ...[]byte) ([]*record.Batch, error) {
	var out connectortest.Collector
	err := Format().Read(t.Context(), inputsOf(files...), format.ReadRequest{Stream: "rows"}, &out)
	return out.Batches, err
}

func mustRead(t tester, files ...[]byte) []*record.Batch {
	t.Helper()
	batches, err := tryRead(t, files...)
	check(t, err)
	return batches
}

func layoutOf(t tester, batches ...*record.Batch) (schema *record.Schema) {
	t.Helper()
	for _, batch := range batches {
		var err error
		schema, err = Format().Layout(schema, batch)
		check(t, err)
	}
	return schema
}

func encodeAs(t tester, schema *record.Schema, batches ...*record.Batch) []byte {
	t.Helper()
	var file bytes.Buffer
	encoder, err := Format().NewEncoder(t.Context(), &file, format.WriteRequest{Layout: schema})
	check(t, err)
	defer encoder.Abort()
	for _, batch := range batches {
		conformed, err := batch.Conform(schema)
		check(t, err)
		check(t, encoder.Encode(conformed, connectortest.Fail(batch)))
	}
	check(t, encoder.Finish())
	return file.Bytes()
}

func encode(t tester, batches ...*record.Batch) []byte {
	t.Helper()
	return encodeAs(t, layoutOf(t, batches...), batches...)
}

func wantLines(t tester, batches []*record.Batch, want ...string) {
	t.Helper()
	got := connectortest.Lines(batches...)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("row %d:\n got %s\nwant %s", i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
}

func typesOf(schema *record.Schema) string {
	var types []string
	for _, field := range schema.Fields {
		name := field.Type.String()
		if field.Precision > 0 {
			name += fmt.Sprintf("(%d,%d)", field.Precision, field.Scale)
		}
		types = append(types, name)
	}
	return strings.Join(types, " ")
}

func wantTypes(t tester, schema *record.Schema, want string) {
	t.Helper()
	if got := typesOf(schema); got != want {
		t.Fatalf("types:\n got %s\nwant %s", got, want)
	}
}

// handmade is a file of one uncompressed page per leaf, for what no writer at hand produces.
type handmade struct {
	columns int32
	schema  []meta.SchemaElement // below the root
	rows    int64
	pages   []handmadePage
	// tamper changes the metadata before it is written.
	tamper func(*meta.FileMetaData)
}

type handmadePage struct {
	repeats, defined []uint8 // each must reach its highest level, which gives the width
	count            int32
	plain            []byte
	tamper           func(*meta.PageHeader)
}

func groupElement(name string, repetition meta.FieldRepetitionType, children int32, logical meta.LogicalTypeValue) meta.SchemaElement {
	return meta.SchemaElement{Name: name, RepetitionType: thrift.New(repetition), NumChildren: thrift.New(children), LogicalType: meta.LogicalType{Value: logical}}
}

func leafElement(name string, repetition meta.FieldRepetitionType, physical meta.Type, logical meta.LogicalTypeValue) meta.SchemaElement {
	return meta.SchemaElement{Name: name, RepetitionType: thrift.New(repetition), Type: thrift.New(physical), LogicalType: meta.LogicalType{Value: logical}}
}

// single is a file with one required column, v.
func single(physical meta.Type, logical meta.LogicalTypeValue, count int32, plain []byte) handmade {
	return handmade{
		columns: 1, schema: []meta.SchemaElement{leafElement("v", meta.Required, physical, logical)},
		rows: int64(count), pages: []handmadePage{{count: count, plain: plain}},
	}
}

func numbers[T int32 | int64 | float32](values ...T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func prefixed(values ...string) (data []byte) {
	for _, value := range values {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(value))), value...)
	}
	return data
}

func (h handmade) bytes(t testing.TB) []byte {
	t.Helper()
	file, group := []byte(magic), meta.RowGroup{NumRows: h.rows}
	leaves := slices.DeleteFunc(slices.Clone(h.schema), func(e meta.SchemaElement) bool { return !e.Type.Valid })
	for i, page := range h.pages {
		var body []byte
		for _, levels := range [][]uint8{page.repeats, page.defined} {
			if levels != nil {
				runs, err := (&rle.Encoding{BitWidth: bits.Len8(slices.Max(levels))}).EncodeLevels(nil, levels)
				check(t, err)
				body, page.count = append(body, prefixed(string(runs))...), int32(len(levels))
			}
		}
		body = append(body, page.plain...)
		header := meta.PageHeader{UncompressedPageSize: int32(len(body)), CompressedPageSize: int32(len(body))}
		header.DataPageHeader.Set(meta.DataPageHeader{NumValues: page.count, DefinitionLevelEncoding: meta.RLE, RepetitionLevelEncoding: meta.RLE})
		if page.tamper != nil {
			page.tamper(&header)
		}
		group.Columns = append(group.Columns, meta.ColumnChunk{MetaData: meta.ColumnMetaData{
			Type: leaves[i].Type.V, NumValues: int64(page.count), DataPageOffset: int64(len(file)),
		}})
		encoded, err := appendThrift(file, &header)
		check(t, err)
		file = slices.Concat(encoded, body)
	}
	footer := meta.FileMetaData{
		Schema:  append([]meta.SchemaElement{{Name: "root", NumChildren: thrift.New(h.columns)}}, h.schema...),
		NumRows: h.rows, RowGroups: []meta.RowGroup{group},
	}
	if h.tamper != nil {
		h.tamper(&footer)
	}
	encoded, err := appendThrift(nil, &footer)
	check(t, err)
	return withFooter(file, encoded)
}

func withFooter(pages, footer []byte) []byte {
	return slices.Concat(pages, footer, numbers(int32(len(footer))), []byte(magic))
}
