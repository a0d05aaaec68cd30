package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
)

const upserting = `"table":"t","write":"upsert"`

func TestKeysMatchAsMomentsHoweverTheyAreSpelt(t *testing.T) {
	for _, c := range []struct {
		declared, stored, given, value string
		same                           bool
	}{
		{"TIMESTAMP", "2031-02-03 04:05:06", "timestamp", "2031-02-03T04:05:06", true},
		{"TEXT", "2031-02-03 04:05:06.500", "timestamp", "2031-02-03T04:05:06.5", true},
		{"DATETIME", "2031-02-03 04:05", "string", "2031-02-03T04:05:00", true},
		{"DATETIME", "2031-02-03 00:00:00.000000000", "date", "2031-02-03", true},
		{"TIMESTAMP", "2031-02-03", "timestamp", "2031-02-03T00:00:00", true},
		{"TIMESTAMPTZ", "2031-02-03 01:05:06+02:00", "timestamptz", "2031-02-02T23:05:06Z", true},
		{"TIMESTAMP", "2031-02-03 04:05:06+00", "timestamptz", "2031-02-03T04:05:06Z", true},
		{"", "2031-02-03T04:05:06-0930", "timestamptz", "2031-02-03T13:35:06Z", true},
		{"TIME", "04:05", "time", "04:05:00", true},
		{"TIMESTAMP", "infinity", "timestamp", "infinity", true},
		{"DATETIME", "3 Feb", "string", "3 Feb", true},
		{"TIMESTAMP", "2031-02-03 04:05:06", "timestamp", "2031-02-03T04:05:06.000001", false},
		{"DATETIME", "2031-02-03 04:05:06", "timestamptz", "2031-02-03T04:05:06Z", false},
		{"TEXT", "2031-02-03 04:05:06", "string", "2031-02-03T04:05:06", false},
	} {
		t.Run(c.declared+" "+c.stored+" "+c.value, func(t *testing.T) {
			d := newDatabase(t)
			d.Query("create table t (site int, at " + c.declared + ", v text, primary key (site, at)); insert into t values (1, '" + c.stored + "', 'old'), (2, '" + c.stored + "', 'other')")
			rehearsal, _ := d.Agree(upserting, "", d.Batch("site:int at:"+c.given+" v:string", []any{1, c.value, "new"}))
			matched, want := "update_rows 1", "new,other"
			if !c.same {
				matched, want = "update_rows 0", "old,other,new"
			}
			if d.Want("select group_concat(v) from (select v from t order by rowid)", want); !strings.HasSuffix(rehearsal.Summary(), matched) {
				t.Errorf("the rehearsal reported %s", rehearsal.Summary())
			}
			d.Write(`"table":"t","write":"delete"`, d.Batch("site:int at:"+c.given, []any{1, c.value}))
			d.Want("select count(*) from t where v = 'new'", "0")
		})
	}
}

func TestUpsertKeepsOneRowForEachMoment(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table t (at datetime primary key)")
	property.Check(t, func(r *rapid.T) {
		moments := map[int]bool{}
		for _, settings := range []string{`"table":"t","write":"overwrite"`, upserting} {
			var rows [][]any
			for range 6 {
				step := rapid.IntRange(0, 5).Draw(r, "step")
				if settings != upserting && moments[step] {
					continue
				}
				zone := time.FixedZone("", 1800*rapid.IntRange(-20, 20).Draw(r, "zone"))
				layout := rapid.SampledFrom([]string{time.RFC3339Nano, "2006-01-02 15:04:05.000-07:00", "2006-01-02 15:04:05.999999-0700"}).Draw(r, "layout")
				moments[step], rows = true, append(rows, []any{time.UnixMilli(1_924_991_999_000 + 250*int64(step)).In(zone).Format(layout)})
			}
			d.Write(settings, d.Batch("at:string", rows...))
		}
		if got := d.Query("select count(*) from t"); got != strconv.Itoa(len(moments)) {
			r.Fatalf("%d moments became:\n%s", len(moments), d.Query("select at || '' from t"))
		}
	})
}

func TestARehearsalForeseesWhatOnlySQLiteDoes(t *testing.T) {
	sqltest.Rehearse(t, newDatabase, []sqltest.Scenario{
		{Name: "a rebuild", Settings: upserting + `,"key":["n"]`, Batches: []string{"n:int v:int | 1,1", "n:int v:string | 2,x"}, Effects: "widen_column v, update_rows 1",
			Setup: `create table t (id integer primary key autoincrement, n int, v int, w as (id + 1)); create index by_v on t (v); create view seen as select v from t;
				create table log (id); create trigger noting after insert on t begin insert into log values (new.id); end; insert into t (n) values (1), (5)`},
		{Name: "a strict table without row ids", Setup: "create table t (k text collate nocase primary key, v int) strict, without rowid; insert into t values ('a', 1), ('b', 2)",
			Settings: upserting, Batches: []string{"k:string v:decimal n:decimal | B,0.5,1.0"}, Effects: "widen_column v, add_column n, update_rows 1"},
		{Name: "an index with its own collation", Setup: "create table t (k text); create unique index one on t (k collate nocase); insert into t values ('a'), ('b')",
			Settings: appending, Batches: []string{"k:string | c | A"}, Fails: fault.SinkRejected, Row: 2},
		{Name: "the next id", Setup: "create table t (id integer primary key); insert into t values (1), (7)", Settings: appending, Batches: []string{"id:int |  | 8"}, Fails: fault.SinkRejected, Row: 2},
		{Name: "a trigger that reads another table", Settings: appending, Batches: []string{"id:int | 1"}, Setup: `create table t (id int); create table known as select 1 id;
			create trigger only_known before insert on t when new.id not in known begin select raise(abort, 'unknown'); end`},
		{Name: "a row that had no parent before", Setup: "create table p (id int primary key); create table t (id int primary key, parent references p, v); insert into t values (1, 9, 0)",
			Settings: upserting + `,"renames":{"parent":"owner"}`, Batches: []string{"id:int v:int | 1,1"}, Effects: "rename_column parent, update_rows 1"},
		{Name: "a virtual table", Setup: "create virtual table t using fts5 (body); insert into t values ('old')", Settings: `"table":"t","write":"overwrite"`,
			Batches: []string{"body:string | new"}, Effects: "remove_rows 1"},
	}...)
}

func TestARehearsalHoldsNoLockAndWaitsForNoWriter(t *testing.T) {
	d := newDatabase(t)
	other := driver(d)
	if _, err := other.Exec("create table t (id int primary key); insert into t values (1); begin immediate; insert into t values (2)"); err != nil {
		t.Fatal(err)
	}
	writer, err := d.NewSink(upserting).(connector.Rehearser).Rehearse(t.Context(), connector.OpenRequest{}, func(connector.Effect) {})
	if err != nil {
		t.Fatal(err)
	}
	batch := d.Batch("id:int", []any{1})
	err = writer.Write(t.Context(), batch, connectortest.Fail(batch))
	_, blocked := other.Exec("commit")
	if err := errors.Join(err, blocked, writer.Commit(t.Context()), writer.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestLookingLeavesNoLogBehind(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table t (id int primary key); insert into t values (1); pragma journal_mode = wal")
	d.WantSinkChecks(upserting, "key t: pass")
	if o := d.Rehearse(upserting, connector.OpenRequest{}, d.Rows("id:int | 1")...); o.Summary() != "update_rows 1" || len(filesOf(d)) != 1 {
		t.Errorf("reported %s (%v), and left %d files", o.Summary(), o.Err, len(filesOf(d)))
	}
}

func TestChecksAndRehearsalsOfFilesThatCannotBeWritten(t *testing.T) {
	d := newDatabase(t)
	if err := os.WriteFile(pathOf(d), []byte(strings.Repeat("id,name\n", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	rows := d.Rows("id:int | 1")
	d.WantSinkChecks(appending, "writable: pass", "database: fail sink.failed *SQLite database*")
	d.Agree(appending, fault.SinkFailed, rows...)
	at := func(path string) *sqltest.Database {
		moved := *d
		moved.Address = sqltest.Member("path", path)
		return &moved
	}
	for _, path := range []string{d.Env.Workspace, pathOf(d) + "/in.db"} {
		at(path).WantSinkChecks(appending, "writable: fail sink.denied *")
		at(path).Agree(appending, fault.SinkDenied, rows...)
	}
	at("a/b/new.db").WantSinkChecks(appending, "writable: pass", "database: pass", "table t: pass")
	at("a/b/new.db").Agree(appending, "", rows...)
	if os.Geteuid() == 0 {
		return // root may write anything
	}
	for _, path := range []string{"a/b/new.db", "a/b"} {
		full := filepath.Join(d.Env.Workspace, path)
		if err := os.Chmod(full, 0o555); err != nil {
			t.Fatal(err)
		}
		at("a/b/new.db").WantSinkChecks(appending, "writable: fail sink.denied *chmod u+w '"+path+"'*")
		at("a/b/new.db").Agree(appending, fault.SinkDenied, rows...)
		if err := os.Chmod(full, 0o755); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnotherCaseReachesNoTableThatIsNotOffered(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table admins (id int); create table Archive (id int)")
	d.Through(trust.Terms{Streams: []string{"A*"}})
	d.Write(`"table":"archive"`, d.Rows("id:int | 1")...)
	sqltest.WantError(t, d.TryWrite(`"table":"Admins"`, d.Rows("id:int | 1")...), fault.TrustStream)
}
