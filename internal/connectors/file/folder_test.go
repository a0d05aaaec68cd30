package file

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/format"
)

func TestEachOfAFoldersFilesKeepsItsOwnRowsAndName(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in/a.csv": "id\n1\n", "in/c.csv": "id\n3\n", "in/d/a.csv": "id\n4\n", "in/e.csv": "id\n5\n",
		"away/target.csv": "id\n2\n", "away/b.csv": "id\n-1\n", "away/c.csv": "id\n-1\n"})
	w.must(errors.Join(os.Symlink(w.path("away/target.csv"), w.path("in/b.csv")), os.Symlink(w.path("in"), w.path("linked"))))
	for _, folder := range []string{"in", "linked"} {
		var names []string
		for _, batch := range w.reads(`"path":"`+folder+`"`, `{"id":1}`, `{"id":2}`, `{"id":3}`, `{"id":4}`, `{"id":5}`).Batches {
			names = append(names, batch.Origin.Object.Names()...)
		}
		want := []string{"a", "a.csv", folder, "b", "b.csv", folder, "c", "c.csv", folder, "a", "a.csv", folder, "e", "e.csv", folder}
		if !slices.Equal(names, want) {
			t.Errorf("the objects are named %v, want %v", names, want)
		}
	}
}

func TestAFileThatIsReplacedAfterItWasFoundIsNotRead(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in/a.csv": "id\n1\n", "in/b.csv": "id\n2\n", "other.csv": "id\n9\n"})
	s := connectortest.Build(w, Source(), w.env, `{"path":"in"}`).(*source)
	found, err := s.find(w.Context(), ignore)
	w.must(errors.Join(err, os.Rename(w.path("other.csv"), w.path("in/b.csv"))))
	if err := s.read(w.Context(), found, connector.ReadRequest{}, &connectortest.Collector{}); !errors.Is(err, format.ErrChanged) {
		t.Errorf("got %v", err)
	}
}

func TestAGlobWarnsOfTheLinkedFoldersThatItDoesNotEnter(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in/a/x.csv": "id\n1\n", "away/x.csv": "id\n2\n"})
	w.must(errors.Join(os.Symlink(w.path("away"), w.path("in/b")), os.Symlink(w.path("away/x.csv"), w.path("in/c.txt"))))
	for path, warnings := range map[string]int{"in/*/x.csv": 1, "in/**/*.csv": 1, "i*/*/*": 1, "in/a*/x.csv": 0, "in/{a/x,d}.csv": 0} {
		out := w.reads(`"path":"`+path+`"`, `{"id":1}`)
		if len(out.Warnings) != warnings || (warnings > 0 && !strings.HasSuffix(out.Warnings[0].Message, "1, such as in/b")) {
			t.Errorf("%s: got %v", path, out.Warnings)
		}
	}
}

func TestALinkDoesNotDoubleAFilesRows(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in/m.csv": "id\n1\n", "away/x.csv": "id\n2\n"})
	w.must(errors.Join(os.Symlink("m.csv", w.path("in/latest.csv")), os.Symlink("../away/x.csv", w.path("in/x.csv")), os.Symlink("x.csv", w.path("in/y.csv"))))
	out := w.reads(`"path":"in"`, `{"id":1}`, `{"id":2}`)
	if len(out.Warnings) != 1 || !strings.HasSuffix(out.Warnings[0].Message, "2, such as in/latest.csv") {
		t.Errorf("got %v", out.Warnings)
	}
	w.must(os.Symlink("in", w.path("same")))
	for _, glob := range []string{"in/l*.csv", "in/{latest,m}.csv", "{in,same}/m*.csv"} {
		w.reads(`"path":"`+glob+`"`, `{"id":1}`)
	}
}

func TestALinkToNothingIsNamedAsOne(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in/m.csv": "id\n1\n"})
	w.must(os.Symlink("../away/x.csv", w.path("in/x.csv")))
	if _, err := w.read(`"path":"in"`); err == nil || !strings.Contains(err.Error(), "in/x.csv: it is a link") {
		t.Errorf("got %v", err)
	}
}
