package postgres

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/record"
)

func decoderFor(t testing.TB, types ...*columnType) *decoder {
	var fields []record.Field
	for i, kind := range types {
		fields = append(fields, kind.field(staged(i)))
	}
	schema, err := record.NewSchema(fields)
	if err != nil {
		t.Fatal(err)
	}
	return &decoder{schema: schema, types: types}
}

func builtIns(oids ...uint32) []*columnType {
	types := make([]*columnType, len(oids))
	for i, oid := range oids {
		types[i] = builtIn("type", oid)
	}
	return types
}

// dataRow wraps a row of binary COPY, which a DataRow lays out in the same way.
func dataRow(dst, row []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(dst, 'D'), uint32(4+len(row))), row...)
}

func arrayOf(oid uint32) *columnType {
	return &columnType{name: "array", element: builtIn("element", oid), delimiter: ','}
}

func TestRandomRowsComeBackFromTheServerInBothFormats(t *testing.T) {
	d := newDatabase(t, `create table t (b bool, i bigint, f float8, n numeric, s text, y bytea, d date, tm time, ts timestamp, tz timestamptz, u uuid, j json);
		create table text (like t, a text[])`)
	text := rapid.Map(rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune("\\\t\r\nN.\"{}, ")))), func(s string) string { return strings.ReplaceAll(s, "\x00", "") })
	asJSON := func(t *rapid.T) any {
		array := []byte{'['}
		for _, element := range rapid.SliceOfN(text, 0, 3).Draw(t, "elements") {
			array = append(record.AppendJSONString(array, []byte(element)), ',')
		}
		return json.RawMessage(append(array, "null]"...))
	}
	temporal := func(kind record.Type, least, most int64) *rapid.Generator[any] {
		return rapid.Map(rapid.Int64Range(least, most), func(v int64) any { return string(record.AppendTemporal(nil, kind, v)) })
	}
	const firstMicro, lastMicro = firstDay * record.MicrosPerDay, 100_000_000 * record.MicrosPerDay
	cells := []*rapid.Generator[any]{
		rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(),
		rapid.StringMatching(`-?[1-9][0-9]{0,40}(\.[0-9]{1,40})?|0\.0{0,9}[0-9]{1,9}`).AsAny(), text.AsAny(), rapid.SliceOf(rapid.Byte()).AsAny(),
		temporal(record.Date, firstDay, lastDay), temporal(record.Time, 0, record.MicrosPerDay), temporal(record.Timestamp, firstMicro, lastMicro), temporal(record.TimestampTZ, firstMicro, lastMicro),
		rapid.StringMatching(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`).AsAny(), rapid.Custom(asJSON), rapid.Custom(asJSON),
	}
	var rows [][]any
	property.Check(t, func(r *rapid.T) {
		for range 10 {
			row := make([]any, len(cells))
			for i, cell := range cells {
				if rapid.IntRange(0, 9).Draw(r, "null") < 9 {
					row[i] = cell.Draw(r, "cell")
				}
			}
			rows = append(rows, row)
		}
	})
	all := d.Batch("b:bool i:int f:float n:decimal s:string y:bytes d:date tm:time ts:timestamp tz:timestamptz u:uuid j:json a:json", rows...)
	schema, err := record.NewSchema(all.Schema.Fields[:12])
	if err != nil {
		t.Fatal(err)
	}
	for table, batch := range map[string]*record.Batch{"t": all.With(schema, all.Columns[:12]), "text": all} {
		d.Write(`"on_drift":"fail","table":"`+table+`"`, batch)
		// A short row may fill a gap in an earlier page.
		got, want := connectortest.Lines(d.Read(`"table":"`+table+`"`).Batches...), connectortest.Lines(batch)
		slices.Sort(got)
		slices.Sort(want)
		for i := range want {
			if i >= len(got) || got[i] != want[i] {
				t.Fatalf("%s: got %q\nwant %s", table, got[i:min(i+1, len(got))], want[i])
			}
		}
	}
}

func TestEveryRealSurvivesAsADouble(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		single := rapid.Float32().Draw(t, "real")
		if back, same := sqltable.AsReal(record.FromFloat32(single)); !same || math.Float32bits(back) != math.Float32bits(single) {
			t.Fatalf("%v came back as %v", single, back)
		}
	})
}

func FuzzNumericKeepsValueAndScale(f *testing.F) {
	for _, seed := range []string{"0", "0.10", "-10000.0001", "1e-9", "12.5E+7", "0e5", "0.00000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, ok := record.SplitNumber([]byte(text))
		if !ok || !builtIn("numeric", pgtype.NumericOID).holdsNumber([]byte(text)) {
			return
		}
		if got, ok := appendNumericText(nil, appendNumeric(nil, []byte(text))); !ok || string(got) != string(n.AppendPlain(nil)) {
			t.Errorf("%s came back as %s", text, got)
		}
	})
}

func FuzzADecodedCellEncodesToTheSameValue(f *testing.F) {
	types := builtIns(pgtype.Int8OID, pgtype.Float8OID, pgtype.Float4OID, pgtype.NumericOID, moneyOID, pgtype.ByteaOID, pgtype.DateOID, pgtype.TimestamptzOID, pgtype.UUIDOID)
	for i := range types {
		f.Add(uint8(i), []byte("\x00\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00\x02"))
	}
	f.Fuzz(func(t *testing.T, choice uint8, cell []byte) {
		d := decoderFor(t, types[int(choice)%len(types)])
		first, err := d.decode(dataRow(nil, append([]byte{0, 1}, cell...)), 1, 1)
		if err != nil {
			return
		}
		if _, misfits := d.types[0].Fit(record.Field{}, &first.Columns[0]); len(misfits) > 0 {
			return
		}
		again, err := d.decode(dataRow(nil, appendBinaryRows(nil, d.types, first.Columns, 1)), 1, 1)
		if err != nil || !slices.Equal(connectortest.Lines(first), connectortest.Lines(again)) {
			t.Errorf("%v did not come back (%v)", connectortest.Lines(first), err)
		}
	})
}

func FuzzTheLogsRows(f *testing.F) {
	types := append(builtIns(pgtype.BoolOID, pgtype.Int8OID, pgtype.Float8OID, moneyOID, pgtype.ByteaOID, pgtype.DateOID, pgtype.TimeOID, pgtype.TimestamptzOID), arrayOf(pgtype.Int4OID), arrayOf(pgtype.TextOID))
	for i, text := range []string{"t", "-7", "1e-9", "-$1,000.50", `\x00ff`, "0044-03-15 BC", "24:00:00", "12031-02-03 04:05:06.5+00", "[0:1]={1,NULL}", `{{"a b",c},{NULL,"\""}}`} {
		f.Add(uint8(i), uint8(pglogrepl.MessageTypeUpdate), append(binary.BigEndian.AppendUint32([]byte("K\x00\x01nN\x00\x01t"), uint32(len(text))), text...))
	}
	f.Fuzz(func(t *testing.T, choice, kind uint8, data []byte) {
		d := decoderFor(t, types[int(choice)%len(types)])
		batch, rows := record.NewBatch("t", d.schema, 0), &rowReader{schema: d.schema, types: d.types, key: []int{0}}
		if err := rows.read(batch, pglogrepl.MessageType(kind), data, record.Change{}); err == nil && (batch.Rows == 0 || batch.Columns[0].Len() != batch.Rows || len(batch.Changes) != batch.Rows) {
			t.Errorf("%d rows have %d cells and %d changes", batch.Rows, batch.Columns[0].Len(), len(batch.Changes))
		}
	})
}

func FuzzArraysOfTextSurvive(f *testing.F) {
	f.Add(`["a,b",null,"NULL"," \\\"{"]`)
	f.Add(`{ a , "b\"" ,NULL}`)
	f.Add(`[{"a":[1,"]"]},2]`)
	f.Fuzz(func(t *testing.T, text string) {
		given := record.Column{}
		if given.AppendParsed([]byte(text)) != nil {
			return
		}
		for _, oid := range []uint32{pgtype.Int4OID, pgtype.JSONBOID, pgtype.ByteaOID} {
			if stored, _ := arrayOf(oid).Fit(record.Field{}, &given); stored.Len() != 1 {
				t.Fatalf("%d rows came of one", stored.Len())
			}
		}
		array := arrayOf(pgtype.TextOID)
		var want, got []*string
		literals, misfits := array.Fit(record.Field{}, &given)
		if len(misfits) > 0 || json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		back := array.appendArrayJSON(nil, literals.Bytes(0))
		if json.Unmarshal(back, &got) != nil || !slices.EqualFunc(got, want, func(a, b *string) bool { return (a == nil) == (b == nil) && (a == nil || *a == *b) }) {
			t.Errorf("%s came back as %s", text, back)
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	rows := sqltest.Orders(b)
	d := decoderFor(b, builtIns(pgtype.Int8OID, pgtype.TextOID, pgtype.TextOID, pgtype.NumericOID, pgtype.TimestamptzOID, pgtype.BoolOID, pgtype.JSONBOID)...)
	var messages, buffer []byte
	for row := range rows.Rows {
		messages = dataRow(messages, appendBinaryRows(nil, d.types, rows.Slice(row, row+1).Columns, 1))
	}
	for name, work := range map[string]func(){
		"decode":      func() { _, _ = d.decode(messages, rows.Rows, 1) },
		"encode":      func() { buffer = appendBinaryRows(buffer[:0], d.types, rows.Columns, rows.Rows) },
		"encode text": func() { buffer = appendTextRows(buffer[:0], d.types, rows.Columns, rows.Rows) },
		"fit": func() {
			for i, kind := range d.types {
				kind.Fit(d.schema.Fields[i], &rows.Columns[i])
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				work()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows.Rows), "ns/row")
		})
	}
}
