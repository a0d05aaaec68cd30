package csv

import (
	standard "encoding/csv"
	"fmt"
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

func TestEveryTypeSurvivesARoundTrip(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		batch := property.Batch(r)
		delimiter := rapid.SampledFrom([]string{",", ";", "\t", "|"}).Draw(r, "delimiter")
		file := formattest.Encode(t, Format(), format.WriteSettings{Header: true, Delimiter: delimiter}, batch, batch)
		out, err := formattest.Read(t, Format(), file, property.Declaration())
		if got, want := connectortest.Lines(out.Batches...), connectortest.Lines(batch, batch); err != nil || !slices.Equal(got, want) {
			r.Fatalf("%v\n got %v\nwant %v", err, got, want)
		}
	})
}

// No setting tells the reader the delimiter or where the header is, whatever the names and values look like.
func TestWhatIsWrittenReadsBackTheSame(t *testing.T) {
	text := rapid.OneOf(property.Text(), rapid.StringMatching(`[a1]([,;|\t] ?[a1"]){0,3}`),
		rapid.SampledFrom([]string{"7", "2030", "2031", "2031-03-03", "id", "Sales in March", "sep=", "sep=x", "```", "\u00a0", "a\u00a0"}))
	property.Check(t, func(r *rapid.T) {
		f := rapid.SampledFrom([]format.Format{Format(), TSV()}).Draw(r, "format")
		written := format.WriteSettings{Header: rapid.IntRange(0, 3).Draw(r, "header") < 3, Delimiter: rapid.SampledFrom([]string{"", "", ",", ";", "\t", "|"}).Draw(r, "delimiter")}
		names := rapid.SliceOfNDistinct(text.Filter(func(name string) bool { return strings.TrimSpace(name) != "" }), 1, 4, rapid.ID).Draw(r, "names")
		if !written.Header {
			names = format.ColumnNames(make([]string, len(names)))
		}
		fields := make([]record.Field, len(names))
		for i, name := range names {
			fields[i].Name = name
		}
		schema, err := record.NewSchema(fields)
		if err != nil {
			r.Fatal(err)
		}
		batch, settings := record.NewBatch("", schema, 0), fmt.Sprintf(`"infer":false,"header":%t`, written.Header)
		batch.Rows = rapid.IntRange(0, 6).Draw(r, "rows")
		onlyNulls := false
		for range batch.Rows {
			nulls := 0
			for i := range batch.Columns {
				if rapid.IntRange(0, 3).Draw(r, "null") == 3 {
					batch.Columns[i].AppendNull()
					nulls++
				} else {
					batch.Columns[i].AppendString(text.Draw(r, "value"))
				}
			}
			onlyNulls = onlyNulls || (nulls > 1 && nulls == len(names))
		}
		if onlyNulls {
			settings += `,"keep_empty_rows":true` // as the writer's warning says
		}
		file := formattest.Encode(t, f, written, batch)
		out, err := formattest.Read(t, f, file, settings)
		if got, want := connectortest.Lines(out.Batches...), connectortest.Lines(batch); err != nil || !slices.Equal(got, want) {
			r.Fatalf("%q: %v\n got %v\nwant %v", file, err, got, want)
		}
	})
}

func TestFormulasAreEscapedOnlyOnRequest(t *testing.T) {
	batch := connectortest.Batch(t, "v:string n:decimal", []any{"=1+1", "-5.0"})
	for formulas, want := range map[string]string{"": "v,n\n=1+1,-5.0\n", "escape": "v,n\n'=1+1,-5.0\n"} {
		if got := formattest.Encode(t, Format(), format.WriteSettings{Header: true, Formulas: formulas}, batch); got != want {
			t.Errorf("formulas %q: got %q", formulas, got)
		}
	}
}

var seeds = []string{"a,b\n1,\"x\"\"y\"\n", "\"a\r\nb\",c\r\n,\r\n", "T\n\na;b\n1;2", "a, \"b\"\n5\" x, \"\n\"\n", "sep=|\n\xff"}

// Whatever encoding/csv accepts must give the same cells here.
func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		want, err := standard.NewReader(strings.NewReader(data)).ReadAll()
		// It rewrites CRLF inside quotes, and knows no bare CR, byte order mark or "sep=".
		if err != nil || len(want) == 0 || len(want[0]) < 2 || len(want[0]) > 1000 || !utf8.ValidString(data) ||
			strings.ContainsAny(data, "\r\uFEFF") || strings.HasPrefix(data, "sep=") || strings.Trim(data, ",\n") == "" {
			t.Skip()
		}
		var got [][]string
		for _, batch := range read(t, data, `"header":false,"infer":false,"delimiter":",","keep_empty_rows":true`).Batches {
			for row := range batch.Rows {
				var cells []string
				for _, column := range batch.Columns {
					cells = append(cells, column.Text(row))
				}
				got = append(got, cells)
			}
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// Any bytes give rows or a coded error, and the same rows however they are cut into chunks.
func FuzzChunksChangeNothing(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed, uint16(300))
	}
	f.Fuzz(func(t *testing.T, data string, times uint16) {
		data = strings.Repeat(data, min(int(times), 60_000/(len(data)+1))+1)
		whole, wholeErr := formattest.Read(t, Format(), data, "")
		for _, settings := range []string{smallChunks, `"max_row_bytes":9000`} {
			cut, err := formattest.Read(t, Format(), data, settings)
			if err != nil {
				code := fault.From(err, fault.Internal).Code
				if code == fault.Internal || (wholeErr == nil && code != fault.DataTooLarge) {
					t.Fatal(err)
				}
			} else if wholeErr != nil || !slices.Equal(connectortest.Lines(cut.Batches...), connectortest.Lines(whole.Batches...)) {
				t.Fatalf("small chunks give other rows; large ones: %v", wholeErr)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	data := "id,name,amount,at,active,attributes\n" + strings.Repeat(`17,Émile,1910.36,2025-01-01T00:00:14Z,true,"{""tier"":""team"",""score"":3.146}"`+"\n", 100_000)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		read(b, data, "")
	}
}
