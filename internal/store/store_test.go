package store

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, workspace, url string) *Store {
	s, err := New(workspace, url)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func execute(t *testing.T, path, script string) {
	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.Exec(script)
	must(t, err)
	must(t, db.Close())
}

// Each file in testdata is a dump of a store as one format version wrote it, and is never edited.
func TestEveryFormatVersionOpensWhole(t *testing.T) {
	known, err := migrations.ReadDir(sqliteDialect.migrations)
	must(t, err)
	for version := 1; version <= len(known); version++ {
		dump, err := os.ReadFile(fmt.Sprintf("testdata/v%d.sql", version))
		must(t, err)
		workspace := t.TempDir()
		execute(t, filepath.Join(workspace, "old.db"), string(dump))
		s := open(t, workspace, "sqlite:old.db")
		want := &Run{Seq: 1, ID: "run_a", Pipeline: "orders", State: Failed, IdempotencyKey: "k", RequestHash: "h", OwnerHost: "box", OwnerPID: 7,
			StartedAt: time.Unix(1, 0).UTC(), UpdatedAt: time.Unix(2, 0).UTC(), Report: Report{
				Streams: []Stream{{Name: "orders", Counts: engine.Counts{Read: 9007199254740995, Filtered: 1}, Write: "append", Guarantee: engine.AtLeastOnce}},
				Error:   &fault.Error{Code: fault.DataMalformed, Message: "m", Suggestion: "s", File: "in.csv", Line: 3, Column: 2},
			}}
		for _, moment := range []string{"before a write", "after a write"} {
			run, err := s.Run(t.Context(), "run_a")
			must(t, err)
			note, err := s.Notes("orders").Get(t.Context(), "file/v1/out.csv")
			if err != nil || note != "none 5@6" || !reflect.DeepEqual(run, want) {
				t.Errorf("version %d, %s: got %+v and %q, %v", version, moment, run, note, err)
			}
			must(t, s.Notes("other").Put(t.Context(), "file/v1/out.csv", "x"))
		}
	}
}

func TestAStoreFromALaterReleaseIsLeftAlone(t *testing.T) {
	workspace := t.TempDir()
	execute(t, filepath.Join(workspace, "s.db"), `CREATE TABLE penstock_migrations (version_id); INSERT INTO penstock_migrations VALUES (9999)`)
	s := open(t, workspace, "sqlite:s.db")
	_, err := s.Run(t.Context(), "x")
	connectortest.WantCode(t, err, fault.StoreNewer)
	connectortest.WantCode(t, s.Notes("p").Put(t.Context(), "k", "v"), fault.StoreNewer)
}

func TestReadingMakesNoFile(t *testing.T) {
	workspace := filepath.Join(t.TempDir(), "odd ?#% name")
	files := func() string {
		found, _ := os.ReadDir(filepath.Join(workspace, ".penstock"))
		return fmt.Sprint(found)
	}
	for range 2 {
		before, s := files(), open(t, workspace, "")
		_, err := s.Run(t.Context(), "x")
		if must(t, err); files() != before {
			t.Errorf("%s became %s", before, files())
		}
		must(t, s.Notes("p").Put(t.Context(), "k", "v"))
		must(t, s.Close())
	}
}
