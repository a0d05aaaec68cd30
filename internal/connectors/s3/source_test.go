package s3

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/xlsx"
	"github.com/penstock-io/penstock/internal/s3test"
	"github.com/penstock-io/penstock/record"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = packer.Write([]byte(text))
	_ = packer.Close()
	return packed.String()
}

// noise is text that hardly compresses.
func noise(dice *rand.Rand, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = 'A' + byte(dice.Uint64()%26)
	}
	return string(text)
}

// noisy has rows of 10 kB.
func (w *world) noisy(from, to int) *record.Batch {
	dice, rows := rand.New(rand.NewPCG(uint64(from), 1)), [][]any{}
	for id := from; id < to; id++ {
		rows = append(rows, []any{id, noise(dice, 10_000)})
	}
	return connectortest.Batch(w, "id:int text:string", rows...)
}

func (w *world) asCSV(batch *record.Batch) string {
	text := []string{"id,text"}
	for row := range batch.Rows {
		text = append(text, batch.Columns[0].Text(row)+","+batch.Columns[1].Text(row))
	}
	return strings.Join(text, "\n")
}

func TestObjectsPastTheFirstPageOfAListingAreRead(t *testing.T) {
	w := parallel(t)
	var puts errgroup.Group
	puts.SetLimit(8)
	var want []int
	for id := range 1003 {
		want = append(want, id)
		puts.Go(func() error {
			return w.bucket.TryPut(fmt.Sprintf("in/%04d.csv", id), fmt.Sprintf("id\n%d\n", id), minio.PutObjectOptions{})
		})
	}
	w.must(puts.Wait())
	var gets atomic.Int64
	w.proxy.Meddle(func(out http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".csv") {
			gets.Add(1)
		}
		server.ServeHTTP(out, r)
	})
	w.equal(w.read(`"path":"in/"`), idLines(want...))
	w.equal(gets.Load(), 1003)
}

func TestAPathIsAnObjectAFolderOrAGlob(t *testing.T) {
	w := parallel(t)
	for id, key := range []string{"in/a.csv", "in/b [1]+&%20é.csv", "in/deep/c.csv", "in/.hidden.csv", "in/_penstock/x/d.csv", "inner/e.csv", "in/_SUCCESS", "in/notes.txt"} {
		w.bucket.Put("root/"+key, fmt.Sprintf("id\n%d\n", id))
	}
	w.bucket.Put("root/in/empty/", "")
	w.bucket.Put("rootless/in/a.csv", "id\n99\n")
	for path, want := range map[string][]int{
		"in/a.csv": {0}, "in/b [1]+&%20é.csv": {1}, "in": {0, 1, 2}, "in/": {0, 1, 2}, "in/*.csv": {0, 1}, "in/**/*.csv": {0, 1, 2},
		"in*/*.csv": {0, 1, 5}, "in/{a,deep/c}.csv": {0, 2}, "*/deep/": {2}, "in/.*.csv": {3}, "**/[de].csv": {5},
	} {
		w.equal(w.read(`"prefix":"root","path":"`+path+`"`), idLines(want...))
	}
	for _, warning := range w.heard.Warnings {
		w.equal(warning.Message, "objects of other kinds were skipped: 1, such as in/notes.txt")
	}
	w.equal(len(w.heard.Warnings), 2)
	w.equal(w.read(`"prefix":"root","path":"in/deep","file_column":"from"`), `[{"id":2,"from":"in/deep/c.csv"}]`)
	_, err := w.tryRead(`"prefix":"root","path":"in/[a"`)
	w.refused(err, fault.FieldInvalid, "valid glob")
	w.bucket.Put("root/in/z.jsonl", "{}")
	_, err = w.tryRead(`"prefix":"root","path":"in/"`)
	w.refused(err, fault.DataAmbiguous, "in/z.jsonl")
}

func TestAWorkbookIsReadAlsoWhenCompressed(t *testing.T) {
	w := parallel(t)
	book, err := os.ReadFile("../../format/xlsx/testdata/openpyxl.xlsx")
	w.must(err)
	var local connectortest.Collector
	w.must(xlsx.Format().Read(t.Context(), []format.Input{format.Memory{Data: book}}, format.ReadRequest{ReadSettings: format.DefaultReadSettings()}, &local))
	w.bucket.Put("book.xlsx", string(book))
	w.bucket.Put("book.xlsx.gz", gzipped(string(book)))
	w.equal(w.read(`"path":"book.xlsx"`), connectortest.Lines(local.Batches...))
	w.equal(w.read(`"path":"book.xlsx.gz"`), connectortest.Lines(local.Batches...))
}

func TestAnObjectWithAContentEncodingArrivesAsItIsStored(t *testing.T) {
	w := parallel(t)
	w.must(w.bucket.TryPut("a.csv.gz", gzipped("id\n7\n"), minio.PutObjectOptions{ContentEncoding: "gzip"}))
	w.equal(w.read(`"path":"a.csv.gz"`), idLines(7))
}

func isLaterRange(r *http.Request) bool {
	return r.Header.Get("Range") != "" && !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-")
}

func TestABrokenDownloadIsTriedAgainAndNeverTakenForTheEnd(t *testing.T) {
	w := parallel(t)
	rows := w.noisy(0, 250)
	w.bucket.Put("a.csv.gz", gzipped(w.asCSV(rows)))
	var breaks atomic.Int64
	w.proxy.Meddle(func(out http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isLaterRange(r) || breaks.Add(-1) < 0 {
			server.ServeHTTP(out, r)
			return
		}
		whole := httptest.NewRecorder()
		server.ServeHTTP(whole, r)
		maps.Copy(out.Header(), whole.Header())
		out.WriteHeader(whole.Code)
		_, _ = out.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		s3test.Cut()
	})
	breaks.Store(2)
	w.equal(w.read(`"path":"a.csv.gz"`), connectortest.Lines(rows))
	breaks.Store(1000)
	_, err := w.tryRead(`"path":"a.csv.gz"`)
	w.refused(err, fault.SourceUnreachable, "a.csv.gz")
}

func TestTwoVersionsOfAnObjectAreNeverMixed(t *testing.T) {
	t.Parallel()
	for _, heeded := range []bool{true, false} {
		w := newWorld(t)
		text := w.asCSV(w.noisy(0, 150))
		w.bucket.Put("a.csv", text)
		w.proxy.Meddle(func(out http.ResponseWriter, r *http.Request, server http.Handler) {
			if isLaterRange(r) {
				w.equal(w.bucket.TryPut("a.csv", strings.ToLower(text), minio.PutObjectOptions{}), nil)
			}
			if heeded {
				server.ServeHTTP(out, r)
			} else {
				w.withoutConditions(out, r, server)
			}
		})
		_, err := w.tryRead(`"path":"a.csv"`)
		w.refused(err, fault.SourceFailed, "a.csv was replaced")
	}
}

func TestAListingThatIsCancelledIsNotTakenForWhole(t *testing.T) {
	w := parallel(t)
	b, err := w.source(`"path":"x"`).(*source).connect(w.env, sourceSide)
	w.must(err)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	w.equal(b.list(ended, "", true, func(object) bool { return true }), context.Canceled)
}

func TestDiscoveryDescribesEachObject(t *testing.T) {
	w := parallel(t)
	w.bucket.Put("in/orders.csv", "id,at\n1,2031-02-03\n2,2031-02-04\n")
	w.bucket.Put("in/torn.parquet", "PAR1")
	var found []string
	w.must(w.source(`"path":"in"`).(connector.Discoverer).Discover(t.Context(), connector.DiscoverRequest{}, func(s connector.Stream) bool {
		found = append(found, fmt.Sprint(s.Name, " ", s.Pick.Value, " ", s.Rows, " ", len(s.Fields), " ", s.Problem != nil))
		return true
	}))
	w.equal(found, []string{"in/orders in/orders.csv 2 2 false", "in/torn in/torn.parquet -1 0 true"})
}

func TestNoGlobReadsAFolderThatIsBeingReplaced(t *testing.T) {
	w := parallel(t)
	w.bucket.Put("t/day=1/id=2/part-1.csv", "id\n2\n")
	w.bucket.Put("t/"+replacingMark, "")
	for _, path := range []string{"t/day=*/*/*.csv", "t/day=1/id=2/", "t/day=1/id=2/part-*.csv"} {
		_, err := w.tryRead(`"path":"` + path + `"`)
		w.refused(err, fault.SourceBusy, "objects in t")
	}
}

func TestDiscoverTakesThePartsOfAFolderForOneStream(t *testing.T) {
	w := parallel(t)
	w.must(w.write(`"path":"lake/t/*.csv.gz","partition_by":["id"]`, w.ids(1, 2, 3)))
	w.bucket.Put("lake/u.csv", "id\n4\n")
	var paths []string
	w.must(w.source(`"path":"lake"`).(connector.Discoverer).Discover(t.Context(), connector.DiscoverRequest{}, func(stream connector.Stream) bool {
		paths = append(paths, stream.Pick.Value)
		return true
	}))
	w.equal(paths, "[lake/t/id=*/part-*.csv.gz lake/u.csv]")
	w.equal(w.read(`"path":"`+paths[0]+`"`), idLines(1, 2, 3))
}
