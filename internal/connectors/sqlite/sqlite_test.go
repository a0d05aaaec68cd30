package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

func TestMain(m *testing.M) {
	patience = 200 * time.Millisecond
	goleak.VerifyTestMain(m)
}

const appending = `"table":"t","write":"append"`

func pathOf(d *sqltest.Database) string { return filepath.Join(d.Env.Workspace, "a ?#%.db") }

// driver opens the file as another program would.
func driver(d *sqltest.Database) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23").Replace(pathOf(d)))
	if err != nil {
		d.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	d.Cleanup(func() { _ = db.Close() })
	return db
}

func newDatabase(t testing.TB) *sqltest.Database {
	d := &sqltest.Database{TB: t, Env: connectortest.NewEnv(t), Source: Source(), Sink: Sink()}
	d.Address = sqltest.Member("path", pathOf(d))
	d.Query = func(script string) string {
		t.Helper()
		db := driver(d)
		defer func() { _ = db.Close() }()
		lines, err := linesOf(db, script)
		if err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		return strings.Join(lines, "\n")
	}
	d.Definitions = func() string { return d.Query("select name, sql from sqlite_schema order by 1") }
	d.State = func() string { return fmt.Sprint(filesOf(d)) }
	return d
}

func linesOf(db *sql.DB, script string) ([]string, error) {
	rows, err := db.Query(script)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var lines []string
	for rows.Next() {
		names, _ := rows.Columns()
		cells, texts := make([]any, len(names)), make([]string, len(names))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		for i := range cells {
			texts[i] = cells[i].(*sql.NullString).String
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	return lines, rows.Err()
}

func TestSuite(t *testing.T) {
	var s saboteur
	sqltest.Run(t, func(t testing.TB) *sqltest.Database {
		d := newDatabase(t)
		d.Sink, d.Sabotage = s.sink(), s.sabotage
		return d
	})
}

func TestTypesAndExactValuesSurviveARoundTrip(t *testing.T) {
	d := newDatabase(t)
	batch := d.Batch("*id:int b:bool f:float n:decimal s:string y:bytes d:date t:time ts:timestamp tz:timestamptz u:uuid j:json",
		[]any{int64(9007199254740995), true, math.NaN(), "0.10", "a\x00b", []byte{0, 0xff}, "-0043-03-15", "24:00:00", "infinity", "-infinity", "12345678-1234-1234-1234-123456789012", "1.0"},
		[]any{int64(9007199254740997), false, math.Inf(-1), "1234567890123456789012.500000000000000007", "007", []byte{}, "2031-02-03", nil, nil, "2031-02-03T04:05:06.000007Z", nil, `{"k":9007199254740997}`})
	d.Write(appending, batch)
	read := d.Read(`"table":"t"`)
	sqltest.WantRows(t, read, connectortest.Lines(batch)...)
	for i, field := range read.Batches[0].Schema.Fields {
		if field.Type != batch.Schema.Fields[i].Type {
			t.Errorf("%s came back as %s", field.Name, field.Type)
		}
	}
}

func TestRandomRowsComeBackTheSame(t *testing.T) {
	d := newDatabase(t)
	property.Check(t, func(r *rapid.T) {
		batch := property.Batch(r)
		// A REAL column does not keep the sign of zero.
		floats := batch.Columns[batch.Schema.Index("float")].Floats
		for i := range floats {
			if floats[i] == 0 {
				floats[i] = 0
			}
		}
		d.Write(`"table":"t","write":"overwrite","on_drift":"fail"`, batch)
		if got, want := connectortest.Lines(d.Read(`"table":"t"`).Batches...), connectortest.Lines(batch); !slices.Equal(got, want) {
			r.Fatalf("got %q\nwant %q", got, want)
		}
	})
}

func TestAnyValueInAnyColumnIsKept(t *testing.T) {
	from, to := newDatabase(t), newDatabase(t)
	from.Query(`create table t (loose, i int, r real, s varchar(5), d date, b boolean, n decimal(10,2), at timestamp, j json);
		with v (x) as (values (null), (5), ('5'), (5.5), (5.0), ('007x'), (x'00ff'), (cast(x'ff41' as text)), (''), (9007199254740993), (1), (1e999), ('2031-02-03 04:05:06'))
		insert into t select x, x, x, x, x, x, x, x, x from v`)
	if err := sqltest.Copy(t, from.NewSource(`"table":"t"`), to.NewSink(`"on_drift":"fail"`)); err != nil {
		t.Fatal(err)
	}
	for _, column := range []string{"loose", "i", "r", "s", "d", "b", "n", "at", "j"} {
		dump := strings.ReplaceAll("select typeof(@), hex(@) from t order by rowid", "@", column)
		to.Want(dump, from.Query(dump))
	}
	read := from.Read(sqltest.Member("query", "select loose from t limit 7"))
	sqltest.WantRows(t, read, `{"loose":null}`, `{"loose":5}`, `{"loose":"5"}`, `{"loose":5.5}`, `{"loose":5}`, `{"loose":"007x"}`, `{"loose":"AP8="}`)
	if len(read.Warnings) != 1 {
		t.Errorf("warned of %v", read.Warnings)
	}
}

func TestAffinityNeverChangesAValue(t *testing.T) {
	for _, c := range []struct{ declared, column, value, want, becomes string }{
		{"DECIMAL(10,2)", "v:decimal", "7.25", `7.25`, "DECIMAL(10,2)"},
		{"DECIMAL(10,2)", "v:decimal", "0.100000000000000000001", `0.100000000000000000001`, "DECIMAL_TEXT"},
		{"INTEGER", "v:string", "007", `"007"`, "TEXT"},
		{"INTEGER", "v:bool", "true", `1`, "INTEGER"},
		{"REAL", "v:int", "9007199254740993", `9007199254740993`, "DECIMAL_TEXT"},
		{"STRING", "v:string", " 1e3", `" 1e3"`, "TEXT"},
		{"DATETIME", "v:string", "3 Feb", `"3 Feb"`, "DATETIME"},
		{"JSON", "v:json", "1.0", `1.0`, "JSON_TEXT"},
	} {
		d := newDatabase(t)
		d.Query("create table t (v " + c.declared + ")")
		d.Write(appending, d.Batch(c.column, []any{c.value}))
		sqltest.WantRows(t, d.Read(`"table":"t"`), `{"v":`+c.want+`}`)
		d.Want("select type from pragma_table_info('t')", c.becomes)
	}
}

func TestWideningKeepsEverythingAroundTheColumn(t *testing.T) {
	d := newDatabase(t)
	d.Query(`create table t (id integer primary key autoincrement, [a, b] text check ([a, b] in ('x', 'y')), /* , */ v unsigned int(11) not null default 3, w as (id + 1));
		create index by_v on t (v); create view seen as select v from t; create table log (id references t on delete cascade);
		create trigger noting after insert on t begin insert into log values (new.id); end;
		insert into t (id, v) values (5, 1), (90, 2); delete from t where id = 90; delete from log where id = 90`)
	d.Write(appending, d.Batch("v:decimal", []any{"0.10"}))
	d.Want("select id, v, w from t", "5|1|6", "91|0.10|92")
	d.Want("select * from seen order by v", "0.10", "1")
	d.Want("select * from log", "5", "91")
	d.Want("select name from sqlite_schema order by 1", "by_v", "log", "noting", "seen", "sqlite_sequence", "t")
	d.Want(`select type, "notnull", dflt_value, (select "table" from pragma_foreign_key_list('log')) from pragma_table_info('t') where name = 'v'`, "DECIMAL_TEXT|1|3|t")
	d.Want("pragma integrity_check", "ok")
}

func TestStrictTablesGetOnlyTheirOwnTypes(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table t (k text primary key, v real) strict, without rowid; insert into t values ('a', 0.5)")
	d.Write(appending, d.Batch("k:string v:float n:decimal", []any{"b", math.NaN(), "0.10"}))
	d.Want("select * from t", "a|0.5|", "b|NaN|0.10")
}

func TestNamesThatDifferInCaseAreOneColumn(t *testing.T) {
	d := newDatabase(t)
	sqltest.WantError(t, d.TryWrite(appending, d.Batch("id:int ID:int", []any{1, 2})), fault.ColumnConflict)
	d.Query("create table T (Id int)")
	d.Write(appending+`,"on_drift":"fail"`, d.Batch("iD:int", []any{1}))
	sqltest.WantRows(t, d.Read(`"table":"t"`), `{"Id":1}`)
}

func TestATableCannotDropRowsQuietly(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table t (id int unique on conflict ignore)")
	sqltest.WantError(t, d.TryWrite(appending, d.Batch("id:int", []any{1}, []any{1})), fault.SinkRejected, "row 2")
	sqltest.WantError(t, d.TryWrite(`"table":"new"`, d.Batch("*id:int", []any{nil})), fault.SinkRejected, "NULL")
}

func TestUpsertLeavesNoIndexBehind(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table t (id int, v int)")
	d.Write(`"table":"t","write":"upsert"`, d.Batch("*id:int v:int", []any{1, 1}), d.Batch("*id:int v:string", []any{1, "one"}))
	d.Want("select name, (select group_concat(v) from t) from sqlite_schema", "t|one")
}

func filesOf(d *sqltest.Database) map[string]string {
	entries, err := os.ReadDir(d.Env.Workspace)
	if err != nil {
		d.Fatal(err)
	}
	files := map[string]string{}
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(d.Env.Workspace, entry.Name()))
		files[entry.Name()] = string(content)
	}
	return files
}

func TestReadingAndFailingChangeNoFile(t *testing.T) {
	d := newDatabase(t)
	_, err := d.TryRead(`"table":"t"`)
	sqltest.WantError(t, err, fault.SourceNotFound)
	nested := connectortest.Build(t, Sink(), d.Env, `{"path":"a/b/out.db"}`)
	_, err = connectortest.Write(t.Context(), nested, d.Batch("*id:int", []any{1}, []any{1}))
	if sqltest.WantError(t, err, fault.SinkRejected); len(filesOf(d)) > 0 {
		t.Fatalf("left %v", slices.Collect(maps.Keys(filesOf(d))))
	}
	d.Query("create table t (id int); insert into t values (1)")
	for _, mode := range []string{"delete", "wal"} {
		d.Query("pragma journal_mode = " + mode)
		before := filesOf(d)
		sqltest.WantRows(t, d.Read(`"table":"t"`), `{"id":1}`)
		if after := filesOf(d); !maps.Equal(before, after) {
			t.Errorf("in %s mode, reading changed %v", mode, slices.Collect(maps.Keys(after)))
		}
	}
}

func TestBadFilesAndUntrustedPathsAreRefused(t *testing.T) {
	d := newDatabase(t)
	if err := os.WriteFile(pathOf(d), []byte(strings.Repeat("id,name\n", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := d.TryRead(`"table":"t"`)
	sqltest.WantError(t, err, fault.SourceFailed, "not a database")
	sqltest.WantError(t, d.TryWrite(appending), fault.SinkFailed, "not a database")
	d.Env.Screen = &trust.Policy{}
	_, err = d.TryRead(`"table":"t"`)
	sqltest.WantError(t, err, fault.TrustPath)
	sqltest.WantError(t, d.TryWrite(appending), fault.TrustPath)
}

func TestAnotherWriterIsAConflict(t *testing.T) {
	d := newDatabase(t)
	if _, err := driver(d).Exec("create table t (id int); begin immediate"); err != nil {
		t.Fatal(err)
	}
	sqltest.WantError(t, d.TryWrite(appending, d.Batch("id:int", []any{1})), fault.SinkConflict)
}

// hook is an Output that calls a function for each batch.
type hook struct {
	connectortest.Collector
	call func()
}

func (h *hook) Emit(batch *record.Batch) error {
	h.call()
	return h.Collector.Emit(batch)
}

func TestTablesAreReadInOneSnapshot(t *testing.T) {
	d := newDatabase(t)
	d.Query("pragma journal_mode = wal; create table a (id int); create table b (id int)")
	out := &hook{call: func() { d.Query("insert into b values (1)") }}
	if err := d.NewSource(`"tables":["a","b"]`).Read(t.Context(), connector.ReadRequest{}, out); err != nil {
		t.Fatal(err)
	}
	sqltest.WantRows(t, &out.Collector)
	d.Want("select count(*) from b", "2")
}

func TestAPreviewOfAnEndlessQueryGivesItsFirstRowAndStops(t *testing.T) {
	d := newDatabase(t)
	d.Query("create table t (id int)")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out := &hook{call: cancel}
	source := d.NewSource(sqltest.Member("query", "with recursive n (i) as (select 1 union all select i + 1 from n) select i from n where i < 2"))
	if err := source.Read(ctx, connector.ReadRequest{Preview: true}, out); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	sqltest.WantRows(t, &out.Collector, `{"i":1}`)
}

func BenchmarkTable(b *testing.B) {
	const batches = 50
	d := newDatabase(b)
	rows := sqltest.Orders(b)
	run := slices.Repeat([]*record.Batch{rows}, batches)
	for _, c := range []struct {
		name string
		work func()
	}{
		{"overwrite", func() { d.Write(`"table":"t","write":"overwrite"`, run...) }},
		{"read", func() { d.Read(`"table":"t"`) }},
		{"upsert", func() { d.Write(`"table":"u","write":"upsert","key":["id"]`, run...) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			d.Write(`"table":"t","write":"overwrite"`, run...)
			for b.Loop() {
				c.work()
			}
			b.ReportMetric(float64(b.N*batches*rows.Rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
