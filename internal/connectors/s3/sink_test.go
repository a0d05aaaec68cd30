package s3

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const lake = `"path":"t/*.jsonl"`

func (w *world) folders() (folders []string) {
	for _, key := range w.bucket.Keys() {
		folders = append(folders, path.Dir(key))
	}
	return folders
}

func TestEachRowOfABatchGoesToItsOwnPartition(t *testing.T) {
	w := parallel(t)
	w.must(w.write(`"path":"t/*.csv","partition_by":["region"]`, connectortest.Batch(t, "id:int region:string", []any{1, "n"}, []any{2, "s"}, []any{3, "n"})))
	w.equal(w.folders(), "[t/region=n t/region=s]")
	w.equal(w.bucket.Get(w.bucket.Keys()[0]), "id,region\n1,n\n3,n\n")
	w.equal(w.bucket.Get(w.bucket.Keys()[1]), "id,region\n2,s\n")
	w.equal(w.bucket.Staged(), "[]")
}

func TestDuckDBTakesEachPartitionForItsValue(t *testing.T) {
	w := parallel(t)
	var rows [][]any
	for id, value := range []any{nil, "", "NULL", "null", nullPartition, "../up", "a/b=c", "50% +x", "a%2Fb", ".", "größe 😀", "line\nbreak", `back\slash`, "*?", "_penstock"} {
		rows = append(rows, []any{id, value, "2031-02-03"})
	}
	batch := connectortest.Batch(t, "id:int v:string day:date", rows...)
	w.must(w.write(`"path":"t/*.parquet","partition_by":["day","v"]`, batch))
	w.equal(len(slices.Compact(w.folders())), len(rows))
	both := "select id, v, v is null, day::text from read_parquet('s3://t/*/*/*.parquet', hive_partitioning = %t)"
	w.equal(w.bucket.DuckDB(fmt.Sprintf(both+" order by id", true)), w.bucket.DuckDB(fmt.Sprintf(both+" order by id", false)))
	w.equal(slices.Sorted(slices.Values(w.read(`"path":"t"`))), slices.Sorted(slices.Values(connectortest.Lines(batch))))
}

func TestARowThatCannotBeStoredIsRejectedOnceAndDuringItsWrite(t *testing.T) {
	w := parallel(t)
	long := strings.Repeat("/", 90)
	batch := connectortest.Batch(t, "id:int v:string day:date", []any{0, "a", nil}, []any{1, long, nil}, []any{2, "b", "2031-02-03"}, []any{3, long, "2031-02-03"}, []any{4, "b", nil})
	batch.Columns[2].Ints[2], batch.Columns[2].Ints[3] = 1<<32, 1<<32
	to, err := w.open(`"path":"t/*.parquet","partition_by":["v"]`, connector.OpenRequest{Tolerant: true})
	w.must(err)
	var rejected []string
	w.must(to.Write(t.Context(), batch, func(row int, cause *fault.Error) error {
		rejected = append(rejected, fmt.Sprint(row, cause.Field))
		return nil
	}))
	w.equal(rejected, "[2day 3day 1v]")
	w.must(to.Commit(t.Context()))
	w.equal(w.read(`"path":"t"`), `[{"id":0,"v":"a","day":null} {"id":4,"v":"b","day":null}]`)
}

func TestALineOfTextThatIsNullIsRejected(t *testing.T) {
	w := parallel(t)
	to, err := w.open(`"path":"lines.txt","format":"text"`, connector.OpenRequest{Tolerant: true})
	w.must(err)
	var rejected []int
	w.must(to.Write(t.Context(), connectortest.Batch(t, "v:string", []any{"a"}, []any{nil}, []any{"b"}), func(row int, _ *fault.Error) error {
		rejected = append(rejected, row)
		return nil
	}))
	w.must(to.Commit(t.Context()))
	w.equal(rejected, "[1]")
	w.equal(w.read(`"path":"lines.txt","format":"text"`), `[{"_value":"a"} {"_value":"b"}]`)
}

func TestPartitionsThatCannotBeMeantAreRefused(t *testing.T) {
	w := parallel(t)
	w.refused(w.write(lake+`,"partition_by":["idd"]`, w.ids(1)), fault.ColumnUnknown, `"id"`)
	many := make([]any, mostPartitions+1)
	for i := range many {
		many[i] = i
	}
	w.refused(w.write(lake+`,"partition_by":["id"]`, w.ids(many...)), fault.DataTooLarge, "10000 partitions")
	w.equal(w.bucket.Keys(), "[]")

	sparse := w.ids(1)
	sparse.Schema.Open = true
	w.must(w.write(lake+`,"partition_by":["tag"]`, sparse))
	w.equal(w.folders(), "[t/tag="+nullPartition+"]")
	w.refused(w.heard.Warnings.Err(), fault.ColumnUnknown, "partition for NULL")
}

func TestRowsOfManyPartitionsGoThroughTheDiskUnchangedAndInOrder(t *testing.T) {
	w := parallel(t)
	to, err := w.open(lake+`,"partition_by":["p"]`, connector.OpenRequest{})
	w.must(err)
	dice, want, spilled := rand.New(rand.NewPCG(1, 2)), make([][]string, 6), int64(0)
	for round := range 12 {
		var rows [][]any
		for i := range 30 {
			// The partitions that stream at first go quiet, and come back at the end.
			p := dice.IntN(6)
			if round > 2 && round < 11 {
				p = 2 + p%4
			} else if round <= 2 && i > 5 {
				p %= 2
			}
			rows = append(rows, []any{p, round*100 + i, []any{nil, record.Missing{}, "", "é"}[dice.IntN(4)], []any{0.0, -1.5e300, nil}[dice.IntN(3)], `{"a":[1.10]}`})
		}
		batch := connectortest.Batch(t, fmt.Sprintf("p:int id:int s%d:string f:float j:json", round%2), rows...)
		// As a decoder's buffer would, this makes the batch large and its cells small.
		batch.Columns[2].Data = append(batch.Columns[2].Data, make([]byte, heldBytes/3)...)
		for row, line := range connectortest.Lines(batch) {
			want[rows[row][0].(int)] = append(want[rows[row][0].(int)], line)
		}
		w.must(w.stage(to, batch))
		if spilled = to.backlog.spill.size; to.backlog.bytes > heldBytes || len(to.backlog.streaming) > mostStreaming {
			t.Fatalf("%d bytes are held, and %d drafts stream", to.backlog.bytes, len(to.backlog.streaming))
		}
	}
	w.must(to.Commit(t.Context()))
	if spilled == 0 || spilled > 1<<20 {
		t.Errorf("%d bytes were spilled", spilled)
	}
	w.equal(w.folders(), "[t/p=0 t/p=0 t/p=1 t/p=1 t/p=2 t/p=3 t/p=4 t/p=5]")
	var got []string
	for _, key := range w.bucket.Keys() {
		got = append(got, strings.Fields(w.bucket.Get(key))...)
	}
	w.equal(got, slices.Concat(want...))
}

func TestAStreamThatPausesStillMakesOneObject(t *testing.T) {
	t.Parallel()
	for _, extension := range []string{".jsonl.gz", ".json", ".csv", ".parquet"} {
		w := newWorld(t)
		rows := func(stream string, ballast int) *record.Batch {
			batch := connectortest.Batch(t, "s:string n:decimal j:json f:float y:bytes", []any{"00417", "1.10", `{"a":[1e400]}`, math.NaN(), []byte{0xff}},
				[]any{"", nil, `"x"`, 0.1, nil}, []any{nil, nil, nil, nil, nil}, []any{"=1", "-0.50", "4", record.Missing{}, []byte{}})
			batch.Columns[0].Data = append(batch.Columns[0].Data, make([]byte, ballast)...)
			return inStream(stream, batch)
		}
		to, err := w.open(`"path":"${stream}`+extension+`"`, connector.OpenRequest{})
		w.must(err)
		w.must(w.stage(to, rows("a", 0), rows("b", 0), rows("c", heldBytes), rows("c", heldBytes)))
		w.equal(len(to.targets[0].drafts[""].pieces), 1)
		w.must(w.stage(to, rows("a", 0)))
		w.must(to.Commit(t.Context()))
		w.must(w.write(`"path":"straight`+extension+`"`, rows("a", 0), rows("a", 0)))
		for _, stream := range []string{"a", "c"} {
			w.equal(w.bucket.Get(stream+extension), w.bucket.Get("straight"+extension))
		}
	}
}

func TestObjectsRollBySizeAndShareTheLastLayout(t *testing.T) {
	w := parallel(t)
	to, err := w.open(`"path":"t/*.csv","roll_size":"1MB","roll_time":"7m"`, connector.OpenRequest{})
	w.must(err)
	w.equal(to.Patience(), 7*time.Minute)
	for from := 0; from < 600; from += 20 {
		w.must(w.stage(to, w.noisy(from, from+20)))
	}
	w.equal(to.Patience(), time.Duration(0))
	w.must(w.stage(to, connectortest.Batch(t, "late:int id:int", []any{7, 600})))
	w.must(to.Commit(t.Context()))
	w.equal(to.Patience(), 7*time.Minute)
	keys, next := w.bucket.Keys(), 0
	for i, key := range keys {
		text := w.bucket.Get(key)
		header, rows, _ := strings.Cut(text, "\n")
		if header != "id,text,late" || len(text) > 3e6 || (len(text) < 1e6 && i < len(keys)-1) {
			t.Errorf("object %d has %d bytes, under %s", i, len(text), header)
		}
		for row := range strings.Lines(rows) {
			w.equal(row[:strings.IndexByte(row, ',')], next)
			next++
		}
	}
	w.equal(next, 601)
}

func TestALargeObjectIsUploadedAndCopiedInParts(t *testing.T) {
	w := parallel(t)
	var parts, copies atomic.Int64
	w.proxy.Meddle(func(out http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("X-Amz-Copy-Source-Range") != "" {
			copies.Add(1)
		} else if r.URL.Query().Has("partNumber") {
			parts.Add(1)
		}
		server.ServeHTTP(out, r)
	})
	to, err := w.open(`"path":"big.csv"`, connector.OpenRequest{})
	w.must(err)
	batch := w.noisy(0, 100)
	w.must(w.stage(to, slices.Repeat([]*record.Batch{batch}, 18)...))
	if len(w.bucket.Staged()) == 0 || len(w.bucket.Keys()) > 0 {
		t.Errorf("before the commit %v is staged, and %v is there", w.bucket.Staged(), w.bucket.Keys())
	}
	w.must(to.Commit(t.Context()))
	w.equal([]int64{parts.Load(), copies.Load()}, "[3 4]")
	header, rows, _ := strings.Cut(w.asCSV(batch)+"\n", "\n")
	w.equal(w.bucket.Get("big.csv"), header+"\n"+strings.Repeat(rows, 18))
	w.equal(w.bucket.Find(func(string) bool { return true }), "[big.csv]")
	stored, err := w.bucket.Client.StatObject(t.Context(), w.bucket.Name, "big.csv", minio.StatObjectOptions{})
	w.must(err)
	w.equal(stored.ContentType, "text/csv; charset=utf-8")
	w.must(w.write(`"path":"big.csv"`, w.ids(1)))
}

func TestEveryFormatIsReadBackByDuckDBAfterAColumnHasWidened(t *testing.T) {
	w := parallel(t)
	var queries []string
	for _, name := range []string{"a.csv", "a.tsv.gz", "a.jsonl.zst", "a.json", "a.parquet"} {
		w.must(w.write(`"path":"`+name+`"`, connectortest.Batch(t, "id:int v:int", []any{1, 7}), connectortest.Batch(t, "id:int v:decimal s:string", []any{2, "0.25", "é,\"x"})))
		queries = append(queries, "select count(*), sum(v)::double, max(s) from 's3://"+name+"';")
	}
	w.equal(w.bucket.DuckDB(strings.Join(queries, "")), strings.TrimSpace(strings.Repeat("2|7.25|é,\"x\n", len(queries))))
	w.equal(w.bucket.Staged(), "[]")
}

func TestTheDefaultReplacesOnlyWhatThePipelineWrote(t *testing.T) {
	t.Parallel()
	for _, target := range []string{`"path":"t/a.jsonl"`, lake} {
		w := newWorld(t)
		w.must(w.write(target, w.ids(1)))
		w.must(w.write(target, w.ids(2)))
		w.equal(w.read(target), idLines(2))
		w.refused(w.write(target, w.ids()), fault.SinkEmpty, "no rows")

		to, err := w.open(target, connector.OpenRequest{})
		w.must(err)
		w.must(w.stage(to, w.ids(3)))
		w.bucket.Put("t/a.jsonl", `{"id":9}`)
		w.refused(to.Commit(t.Context()), fault.SinkBusy, "something else")
		w.must(to.Close())
		w.refused(w.write(target, w.ids(3)), fault.SinkNotEmpty, "t/a.jsonl")
		w.equal(w.bucket.Get("t/a.jsonl"), `{"id":9}`)
		w.must(w.write(target+`,"write":"overwrite"`, w.ids(4)))
		w.equal(w.read(target), idLines(4))
		w.equal(w.bucket.Staged(), "[]")
	}
}

func TestAnOverwriteRemovesOnlyTheFoldersOwnKindOfObject(t *testing.T) {
	w := parallel(t)
	kept := []string{"t/.hidden.jsonl", "t/_index.jsonl", "t/notes.csv", "t/other/a.jsonl", "t/x=1/other/a.jsonl", "tt/a.jsonl"}
	for _, key := range append([]string{"t/old.jsonl", "t/x=1/y=2/old.ndjson.gz"}, kept...) {
		w.bucket.Put(key, "{}")
	}
	w.must(w.write(lake+`,"write":"overwrite"`, w.ids(1)))
	w.equal(w.bucket.Find(func(key string) bool { return !strings.Contains(key, "/part-") && !isOwn(key) }), kept)
}

func TestEachStreamHasItsOwnPlaceWhateverItIsCalled(t *testing.T) {
	w := parallel(t)
	w.must(w.write(`"path":"out/"`, inStream("a", w.ids(1)), inStream("../b", w.ids(2)), inStream("c", w.ids(3)), inStream("a", w.ids(4))))
	w.equal(w.folders(), "[out/%2E.%2Fb out/a out/c]")
	w.equal(w.read(`"path":"out/a"`), idLines(1, 4))
	w.refused(w.write(`"path":"out/"`, inStream(ownFolder, w.ids(1))), fault.FieldInvalid, ownFolder)
	w.must(w.write(`"path":"one/${stream}.csv"`, inStream("a", w.ids(1)), inStream("b", w.ids())))
	w.equal([]string{w.bucket.Get("one/a.csv"), w.bucket.Get("one/b.csv")}, []string{"id\n1\n", "id\n"})
	w.refused(w.sync(`"path":"one/a.csv"`, w.ids(1)), fault.FieldInvalid, "a/*.csv")
	w.refused(w.run(`"path":"one/a.csv"`, connector.OpenRequest{Adding: true}, nil, w.ids(1)), fault.FieldInvalid, "needs a folder")
}

func TestColumnsKeepTheirOrderWhereThereIsNoHeader(t *testing.T) {
	w := parallel(t)
	const bare = `"path":"t/*.csv","header":false,"write":"append"`
	w.must(w.write(bare, connectortest.Batch(t, "a:int b:int", []any{1, 2})))
	w.must(w.write(bare, connectortest.Batch(t, "c:int b:int", []any{3, 2})))
	w.equal(w.bucket.Get(w.bucket.Keys()[1]), ",2,3\n")
}

func TestWhatWasWrittenCanBeReadBack(t *testing.T) {
	w := parallel(t)
	const split = `"path":"t/*.csv","partition_by":["id"],"write":"append"`
	readBack := func() []string {
		back, err := w.sink(split).(connector.ReadBacker).ReadBack(t.Context(), connector.OpenRequest{Pipeline: "p"}, record.Object{Name: "rows"})
		w.must(err)
		defer back.Close()
		var out connectortest.Collector
		w.must(back.Read(t.Context(), &out))
		return connectortest.Lines(out.Batches...)
	}
	w.equal(readBack(), "[]")
	w.must(w.write(split, w.ids(1, nil)))
	w.must(w.write(`"path":"t/*.csv.gz","write":"append"`, w.ids(2)))
	w.equal(readBack(), `[{"id":"1"} {"id":null} {"id":"2"}]`)
}

func TestAResyncRemovesNoObjectOfAnothers(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{lake, lake + `,"write":"append"`} {
		w := newWorld(t)
		first := w.ids(1)
		w.must(w.sync(settings, first))
		w.bucket.Put("t/theirs.jsonl", `{"id":9}`)
		w.refused(w.sync(settings, w.ids(2), first.Stream), fault.SinkNotEmpty, "t/theirs.jsonl")
		w.equal(w.read(`"path":"t"`), idLines(1, 9))

		// The folder knows its own objects without the store.
		w.bucket.Remove("t/theirs.jsonl")
		w.notes = connectortest.Notes{}
		w.must(w.sync(settings, w.ids(2), first.Stream))
		w.equal(w.read(`"path":"t"`), idLines(2))
	}
}
