package file

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

func incremental(resync ...string) connector.OpenRequest {
	return connector.OpenRequest{Pipeline: "p", Read: connector.Incremental, Resync: resync, Notes: connectortest.Notes{}, Warn: ignore}
}

// commits is a run with a commit after each batch.
func (w workspace) commits(settings string, request connector.OpenRequest, batches ...*record.Batch) error {
	writer, err := w.sink(settings).Open(w.Context(), request)
	if err != nil {
		return err
	}
	defer func() { w.must(writer.Close()) }()
	for _, batch := range batches {
		if err = writer.Write(w.Context(), batch, connectortest.Fail(batch)); err != nil {
			return err
		}
		if resuming, is := writer.(connector.ResumingWriter); is {
			err = resuming.CommitAt(w.Context(), connector.Positions{batch.Stream: "1"})
		} else {
			err = writer.Commit(w.Context())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w workspace) id(n int) *record.Batch { return connectortest.Batch(w, "id:int", []any{n}) }

func TestColumnsWidenBetweenCommits(t *testing.T) {
	for _, name := range []string{"t.csv", "t.csv.gz", "t.tsv.zst", "t.parquet"} {
		w := newWorkspace(t, nil)
		path := `"path":"` + name + `"`
		w.must(w.commits(path, incremental(), record.NewBatch("t", &record.Schema{}, 0), w.id(1), w.id(2)))
		w.must(w.commits(path, incremental(), w.id(3), connectortest.Batch(t, "v:string", []any{"x"}), w.id(4)))
		w.must(w.commits(path, incremental(), connectortest.Batch(t, "w:int id:int", []any{0, 5})))
		out, err := w.read(path)
		got := strings.NewReplacer(`,"v":null`, "", `,"w":null`, "").Replace(strings.Join(connectortest.Lines(out.Batches...), ""))
		if want := `{"id":1}{"id":2}{"id":3}{"id":null,"v":"x"}{"id":4}{"id":5,"w":0}`; err != nil || got != want {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, want)
		}
	}
}

func TestAParquetColumnOfNullsTakesALaterRunsType(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in.csv": "v,id\n,1\n"})
	nulls := w.reads(`"path":"in.csv"`, `{"v":null,"id":1}`).Batches[0]
	w.must(errors.Join(w.commits(`"path":"t.parquet"`, incremental(), nulls), w.commits(`"path":"t.parquet"`, incremental(), nulls)))
	w.must(w.commits(`"path":"t.parquet"`, incremental(), connectortest.Batch(t, "v:int id:int", []any{5, 2})))
	w.reads(`"path":"t.parquet"`, `{"v":null,"id":1}`, `{"v":null,"id":1}`, `{"v":5,"id":2}`)
}

func TestACommitAppendsInPlaceAndInTheFilesManner(t *testing.T) {
	w := newWorkspace(t, map[string]string{"t.csv": "id;v\r\n0;a"})
	const settings = `"path":"t.csv","write":"append"`
	before, _ := os.Stat(w.path("t.csv"))
	w.must(errors.Join(w.commits(settings, incremental(), w.id(1), w.id(2)), w.commits(settings, incremental(), w.id(3))))
	if after, _ := os.Stat(w.path("t.csv")); !os.SameFile(before, after) {
		t.Error("the file was copied")
	}
	w.must(w.commits(settings, incremental(), connectortest.Batch(t, "w:int", []any{4})))
	w.holds("t.csv", "id;v;w\r\n0;a;\r\n1;;\r\n2;;\r\n3;;\r\n;;4\r\n")
}

func TestAnotherWritersChangeIsRefused(t *testing.T) {
	for _, text := range []string{"", "id\n2\n", "id\n1\n9\n"} {
		w := newWorkspace(t, nil)
		w.must(w.commits(`"path":"t.csv"`, incremental(), w.id(1)))
		w.put("t.csv", text)
		connectortest.WantCode(t, w.commits(`"path":"t.csv"`, incremental(), w.id(3)), fault.SinkReplaced)
		rehearsal, err := w.sink(`"path":"t.csv"`).(connector.Rehearser).Rehearse(t.Context(), incremental(), func(connector.Effect) {})
		if w.must(err); len(rehearsal.(connector.Holder).Held()) != 1 {
			t.Error("the rehearsal has no position")
		}
		connectortest.WantCode(t, errors.Join(rehearsal.Write(t.Context(), w.id(3), nil), rehearsal.Close()), fault.SinkReplaced)
		w.holds("t.csv", text)
		w.must(w.commits(`"path":"t.csv"`, incremental(connector.EveryStream), w.id(4), w.id(5)))
		w.holds("t.csv", "id\n4\n5\n")
	}
}

func TestACommitTooLargeToStayCachedIsAppendedWhole(t *testing.T) {
	w := newWorkspace(t, nil)
	var rows [][]any
	want := []byte("v\n")
	for n := range 16000 {
		cell := strings.Repeat(strconv.Itoa(n)+"x", 1000)
		rows, want = append(rows, []any{cell}), append(append(want, cell...), '\n')
	}
	w.must(w.commits(`"path":"t.csv"`, incremental(), connectortest.Batch(t, "v:string", rows[0]), connectortest.Batch(t, "v:string", rows[1:]...)))
	if got, err := os.ReadFile(w.path("t.csv")); !bytes.Equal(got, want) {
		t.Errorf("the file's %d bytes are not the %d that were written (%v)", len(got), len(want), err)
	}
}

func TestATornAppendIsFinished(t *testing.T) {
	for torn, ours := range map[string]bool{"": true, "12": true, "1\x003": true, "1234\n": true, "9\n": false, "1234\n9\n": false} {
		w := newWorkspace(t, nil)
		w.must(w.commits(`"path":"out/"`+`,"format":"csv"`, incremental(), w.id(1)))
		name := "out/" + w.id(1).Stream + ".csv"
		usual := betweenSteps
		betweenSteps = func() error {
			manifests, _ := filepath.Glob(w.path("out/.*.manifest"))
			if text, _ := os.ReadFile(manifests[0]); bytes.Contains(text, []byte(`"generation":2`)) {
				return files.ErrEnough
			}
			return nil
		}
		err := w.commits(`"path":"out/","format":"csv"`, incremental(), w.id(1234))
		if betweenSteps = usual; err == nil {
			t.Fatal("the commit was not stopped")
		}
		w.add(name, torn)
		if err = w.commits(`"path":"out/","format":"csv"`, incremental(), w.id(5)); ours {
			w.must(err)
			w.holds(name, "id\n1\n1234\n5\n")
		} else {
			connectortest.WantCode(t, err, fault.SinkReplaced)
			w.holds(name, "id\n1\n"+torn)
		}
	}
}

func TestALaterManifestIsRefused(t *testing.T) {
	w := newWorkspace(t, nil)
	w.must(w.commits(`"path":"t.csv"`, incremental(), w.id(1)))
	manifests, _ := filepath.Glob(w.path(".*.manifest"))
	w.put(filepath.Base(manifests[0]), `{"version":2,"files":[]}`)
	connectortest.WantCode(t, w.commits(`"path":"t.csv"`, incremental(), w.id(2)), fault.StoreNewer)
}

func TestAddingAppendsToAnOverwrite(t *testing.T) {
	w := newWorkspace(t, map[string]string{"t.csv": "id\n1\n"})
	w.must(w.commits(`"path":"t.csv","write":"overwrite"`, connector.OpenRequest{Adding: true, Notes: connectortest.Notes{}}, w.id(2)))
	w.holds("t.csv", "id\n1\n2\n")
}

func TestStdoutTakesSeveralCommits(t *testing.T) {
	for name, want := range map[string]string{"csv": "id\n1\n2\n", "jsonl": "{\"id\":1}\n{\"id\":2}\n"} {
		w := newWorkspace(t, nil)
		var stdout bytes.Buffer
		w.env.Stdout = &stdout
		if err := w.commits(`"path":"-","format":"`+name+`"`, incremental(), w.id(1), w.id(2)); err != nil || stdout.String() != want {
			t.Errorf("got %q (%v), want %q", stdout.String(), err, want)
		}
	}
}
