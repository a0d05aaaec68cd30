package sqlite

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

func TestWhatCouldShowAnotherTablesValuesIsDerived(t *testing.T) {
	d := newDatabase(t)
	d.Query(`create table People (id integer primary key autoincrement, email text); create view v as select email as e from people;
		create virtual table search using fts5 (e); create table search_segdir (root blob); analyze`)
	d.Through(sqltest.Masked())
	for _, name := range []string{"v", "search", "SEARCH_content", "search_segdir", "sqlite_sequence", "sqlite_stat1"} {
		_, err := d.TryRead(sqltest.Member("table", name))
		sqltest.WantError(t, err, fault.TrustStream)
	}
	d.WantStreams(d.Discover(""), "People table [id] 0 [full incremental] [id]")
	d.Through(trust.Terms{Streams: []string{"people"}})
	if object := d.Read(`"table":"PEOPLE"`).Batches[0].Origin.Object; object.Name != "People" {
		t.Errorf("read %+v", object)
	}
}

func TestDiscoverEstimatesRowsWithoutCountingThem(t *testing.T) {
	d := newDatabase(t)
	d.Query(`create table spaced (id integer primary key, modified datetime, n decimal(8,2), loose);
		with recursive n (i) as (select 1 union all select i + 1 from n where i < 3000) insert into spaced select 7 * i, '2031-02-03', 1, 0.5 from n;
		create table few as select id from spaced limit 3; create table outlier (id integer primary key); insert into outlier select id from spaced union select 1e15;
		create table analyzed (k text primary key) without rowid; insert into analyzed select id from spaced; analyze analyzed;
		create table gone (id); create view broken as select * from gone; drop table gone; create view v as select id from few`)
	d.WantStreams(d.Discover(""),
		"analyzed table [k] 3000 [full] []",
		"broken view [] -1 [] [] source.failed",
		"few table [] 3 [full] []",
		"outlier table [id] -1 [full incremental] [id]",
		"spaced table [id] 3000 [full incremental] [modified id]",
		"v view [] -1 [full] []")
	d.WantDescribedAsRead(`"tables":["*","v"]`)
	d.WantSourceChecks(`"tables":["broken","v"]`, "file: pass", "select broken: fail source.failed *", "select v: pass")
}

func TestCheckSaysWhatIsWrongWithTheFile(t *testing.T) {
	d := newDatabase(t)
	d.WantSourceChecks("", "file: fail source.not_found *workspace*")
	if err := os.WriteFile(pathOf(d), []byte(strings.Repeat("id,name\n", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	d.WantSourceChecks("", "file: fail source.failed *SQLite database*")
	d.Address = `"path":"."`
	d.WantSourceChecks("", "file: fail source.not_found *database's file*")
}

func TestLookingLeavesEveryFileAsItWas(t *testing.T) {
	look := func(d *sqltest.Database) {
		t.Helper()
		before := filesOf(d)
		sqltest.WantRows(t, d.Read(`"table":"t"`), `{"id":1}`)
		d.WantStreams(d.Discover(""), "t table [] 1 [full] []")
		d.WantSourceChecks("", "select t: pass")
		if after := filesOf(d); !maps.Equal(before, after) {
			t.Errorf("%q became %q, or one of them changed", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
		}
	}
	for _, mode := range []string{"delete", "persist", "wal"} {
		d := newDatabase(t)
		d.Query("pragma journal_mode = " + mode + "; create table t (id int); insert into t values (1)")
		look(d)
	}

	// A copy of a database in use has its rows in the log, and no index of the log.
	live, copied := newDatabase(t), newDatabase(t)
	if _, err := driver(live).Exec("pragma journal_mode = wal; create table t (id int); insert into t values (1)"); err != nil {
		t.Fatal(err)
	}
	for _, suffix := range []string{"", "-wal"} {
		content, err := os.ReadFile(pathOf(live) + suffix)
		if err := errors.Join(err, os.WriteFile(pathOf(copied)+suffix, content, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	look(copied)

	// A program that opens it during the read goes on to need the index.
	out := &hook{call: func() {
		if _, err := driver(copied).Exec("insert into t values (2)"); err != nil {
			t.Error(err)
		}
	}}
	if err := copied.NewSource(`"table":"t"`).Read(t.Context(), connector.ReadRequest{}, out); err != nil || !exists(pathOf(copied)+"-shm") {
		t.Errorf("the index is gone, or the read failed: %v", err)
	}
}

func TestAnUntrustedQueryStaysInItsDatabase(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table t (id int); create virtual table search using fts5 (body); insert into search values ('a b'); create virtual table boxes using rtree (id, x, y)")
	d.Through(trust.Terms{})
	other, before := filepath.Join(d.Env.Workspace, "other.db"), filesOf(d)
	for query, code := range map[string]fault.Code{
		"attach '" + other + "' as other":                      fault.SourceQuery,
		"select 1; attach '" + other + "' as other":            fault.SourceQuery,
		"vacuum into '" + other + "'":                          fault.SourceQuery,
		"/* select */ pragma journal_mode = wal":               fault.SourceQuery,
		"select writefile('" + other + "', 'a')":               fault.SourceQuery,
		"select readfile('" + other + "')":                     fault.SourceQuery,
		"select load_extension('" + other + "')":               fault.SourceFailed,
		"select file from pragma_database_list":                fault.TrustSQL,
		"select * from main.'PRAGMA_optimize'(65538)":          fault.TrustSQL,
		"select length(randomblob(100 * 1024 * 1024)) as size": fault.TrustSQL,
	} {
		if _, err := d.TryRead(sqltest.Member("query", query)); err == nil || fault.From(err, "").Code != code {
			t.Errorf("%s gave %v, want %s", query, err, code)
		}
	}
	sqltest.WantRows(t, d.Read(sqltest.Member("query", "select name, body, (select count(*) from boxes) as n from pragma_table_info('t'), search('b')")), `{"name":"id","body":"a b","n":0}`)
	d.Env.Screen = nil
	d.Read(sqltest.Member("query", "select file from pragma_database_list"))
	_, err := d.TryRead(sqltest.Member("query", "select load_extension('"+other+"')"))
	sqltest.WantError(t, err, fault.SourceFailed, "not authorized")
	if !maps.Equal(before, filesOf(d)) {
		t.Error("a file has changed")
	}
}

func TestAPathIsNeverAURI(t *testing.T) {
	outside, d := newDatabase(t), newDatabase(t)
	outside.Query("create table t (id int)")
	target := filepath.Join(outside.Env.Workspace, "plain.db")
	if err := errors.Join(os.Rename(pathOf(outside), target), os.Symlink(target, filepath.Join(d.Env.Workspace, "link.db"))); err != nil {
		t.Fatal(err)
	}
	d.Env.Screen = &trust.Policy{Allow: trust.Allowances{Folders: []trust.Place{trust.PlaceAt(d.Env.Workspace, ".")}}}
	for path, code := range map[string]fault.Code{
		"file:" + target: fault.SourceNotFound, "file://" + target + "?mode=ro": fault.SourceNotFound, "file:new.db?mode=rwc": fault.SourceNotFound,
		":memory:": fault.SourceNotFound, "link.db": fault.TrustPath, target: fault.TrustPath,
	} {
		d.Address = sqltest.Member("path", path)
		_, err := d.TryRead(`"table":"t"`)
		sqltest.WantError(t, err, code)
	}
}

func BenchmarkDiscover(b *testing.B) {
	d := newDatabase(b)
	var script strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&script, "create table t%d (id integer primary key, name text, amount decimal(12,2), a int, b int, c date, d uuid, e boolean, created_at text, updated_at text);", i)
	}
	d.Query("begin;" + script.String() + "commit")
	source := d.NewSource(`"tables":["*"]`).(connector.Discoverer)
	for _, page := range []int{50, 5000} {
		b.Run(fmt.Sprint(page, " of 5000"), func(b *testing.B) {
			for b.Loop() {
				asked, described := 0, 0
				request := connector.DiscoverRequest{Wanted: func(record.Object) bool { asked++; return asked <= page }}
				if err := source.Discover(b.Context(), request, func(connector.Stream) bool { described++; return true }); err != nil || described != page {
					b.Fatal(described, err)
				}
			}
		})
	}
}
