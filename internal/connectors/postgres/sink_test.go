package postgres

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// start opens a run and writes a batch, without committing.
func (d database) start(ctx context.Context, settings string, batch *record.Batch) connector.Writer {
	d.Helper()
	writer, err := d.NewSink(settings).Open(ctx, connector.OpenRequest{Warn: func(*fault.Error) {}})
	if err != nil {
		d.Fatal(err)
	}
	d.Cleanup(func() { _ = writer.Close() })
	if err := writer.Write(ctx, batch, connectortest.Fail(batch)); err != nil {
		d.Fatal(err)
	}
	return writer
}

// session is another program's connection. It returns the first cell of a script's last result.
func (d database) session() func(script string) string {
	other, err := pgconn.Connect(d.Context(), d.url)
	if err != nil {
		d.Fatal(err)
	}
	d.Cleanup(func() { _ = other.Close(context.Background()) })
	return func(script string) string {
		results, err := other.Exec(d.Context(), script).ReadAll()
		if err != nil {
			d.Fatal(err)
		}
		return string(results[len(results)-1].Rows[0][0])
	}
}

func TestOverwriteIsOneStepForReadersAndKeepsTheTable(t *testing.T) {
	d := newDatabase(t, "create table t (id int); create index by_id on t (id); create view v as table t; grant select on t to public; insert into t values (1)")
	older := d.session()
	older("begin isolation level repeatable read; select 1")
	writer := d.start(t.Context(), tableT+`,"write":"overwrite"`, d.Batch("id:int", []any{2}))
	d.Want("set lock_timeout = '1s'; table v", "1")
	if err := writer.Commit(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := older("select max(id) from v"); got != "1" {
		t.Errorf("an older snapshot sees %q", got)
	}
	older("commit; select 1")
	d.Want("select id, to_regclass('by_id'), has_table_privilege('public', 't', 'select') from v", "2|by_id|t")
	sqltest.WantError(t, d.TryWrite(appending, d.Batch("id:string", []any{"x"})), fault.SinkDrift, "the view v uses")
	sqltest.WantError(t, d.TryWrite(`"table":"v"`, d.Batch("id:int", []any{1})), fault.SinkFailed, "view")
}

func TestTwoRunsNeverBothReplaceATable(t *testing.T) {
	d := newDatabase(t, "create table t (id int)")
	d.start(t.Context(), tableT+`,"write":"overwrite"`, d.Batch("id:int", []any{1}))
	hasty := d.at(d.url + "&lock_timeout=50ms")
	for _, settings := range []string{tableT, `"table":"public.t","write":"overwrite"`} {
		sqltest.WantError(t, hasty.TryWrite(settings, d.Batch("id:int", []any{2})), fault.SinkConflict, "another run")
	}
}

func TestChangingTheTableThatIsBeingReadFailsClearly(t *testing.T) {
	d := newDatabase(t, "create table t as select 1 as id")
	source := d.NewSource(sqltest.Member("query", "select id, 2 as more from t"))
	sqltest.WantError(t, sqltest.Copy(t, source, d.at(d.url+"&lock_timeout=50ms").NewSink(appending)), fault.SinkConflict, "that it is reading")
}

func TestCancellingEndsAWaitInsideCopy(t *testing.T) {
	d := newDatabase(t, "create table t (id int primary key)")
	d.session()("begin; insert into t values (1) returning id")
	ctx, cancel := context.WithCancel(t.Context())
	writer := d.start(ctx, appending, d.Batch("id:int", []any{1}))
	committed := make(chan error)
	go func() { committed <- errors.Join(writer.Commit(ctx), writer.Close()) }()
	d.await("exists (select " + ownSessions + " and wait_event_type = 'Lock')")
	cancel()
	if err := <-committed; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	d.await("not exists (select " + ownSessions + ")")
}

func TestIdentityColumnsTakeValuesAndCarryOnAfterThem(t *testing.T) {
	d := newDatabase(t, "create table t (id int generated always as identity primary key, n serial, name text unique)")
	d.Write(appending, d.Batch("name:string", []any{"a"}))
	d.Write(appending, d.Batch("id:int n:int name:string", []any{10, 20, "b"}))
	d.Write(upserting, d.Batch("id:int name:string", []any{5, "b"}, []any{10, "c"}))
	d.Write(upserting+`,"key":["name"]`, d.Batch("id:int name:string", []any{record.Missing{}, "d"}, []any{99, "a"}))
	d.Query("insert into t (name) values ('e')")
	d.Want("select * from t order by id", "1|1|a", "5|21|b", "10|20|c", "11|22|d", "12|23|e")
}

func TestAUserWhoMayOnlyInsertCanAppend(t *testing.T) {
	d := newDatabase(t, "create table t (id serial, v text); grant insert on t to public")
	warnings := d.as("inserter").Write(appending, d.Batch("id:int v:string", []any{7, "x"}))
	sqltest.WantError(t, fault.List(warnings), fault.SinkDrift, "could not be advanced")
	d.Want("table t", "7|x")
}

func TestTriggersAndDeferredConstraintsAreHeard(t *testing.T) {
	d := newDatabase(t, `create table t (id int unique deferrable initially deferred);
		create function odd() returns trigger language plpgsql as 'begin if new.id % 2 = 0 then return null; end if; raise notice ''kept''; return new; end';
		create trigger odd before insert on t for each row execute function odd()`)
	sqltest.WantError(t, d.TryWrite(appending, d.Batch("id:int", []any{1}, []any{1})), fault.SinkRejected, "(id)=(1)")
	sqltest.WantError(t, fault.List(d.Write(appending, d.Batch("id:int", []any{1}, []any{2}))), fault.DataSkipped, "1 of 2 rows")
	d.Query("create table p (id int primary key); insert into p values (1), (3); alter table t add foreign key (id) references p")
	sqltest.WantError(t, fault.List(d.Write(`"write":"append"`, d.Rows("t: id:int | 3 | 4 | 6")...)), fault.DataSkipped, "2 of 3 rows")
}

func TestRowsKeepTheirOrderAndOriginAcrossCopiesAndMerges(t *testing.T) {
	d := newDatabase(t, "create table t (id int, n int check (n < 2000))")
	var batches []*record.Batch
	for n := range batchesPerMerge + 10 {
		batch := d.Batch("*id:int n:int", []any{n % 2, n})
		batch.Origin.First, batches = int64(n+1), append(batches, batch)
	}
	bad := d.Batch("*id:int n:int", []any{5, 2000})
	bad.Origin.First = 5000
	sqltest.WantError(t, d.TryWrite(appending, append(batches, bad)...), fault.SinkRejected, "row 5000:")
	d.Write(upserting, batches...)
	d.Want("select * from t order by id", "0|1032", "1|1033")
}

func TestOverwriteIsRefusedWhenATriggerKeepsTheOldRows(t *testing.T) {
	d := newDatabase(t, `create table t (id int); insert into t values (1);
		create function keep() returns trigger language plpgsql as 'begin return null; end';
		create trigger keep before delete on t for each row execute function keep()`)
	sqltest.WantError(t, d.TryWrite(tableT+`,"write":"overwrite"`, d.Batch("id:int", []any{2})), fault.SinkFailed, "still has rows")
	d.Want("table t", "1")
}

func TestATableIsAdmittedByWhereTheSearchPathLeads(t *testing.T) {
	d := newDatabase(t, "create schema hr; create table hr.pay (id int); create table t (id int)").Database
	d.Query("do $$ begin execute format('alter database %I set search_path = public, hr', current_database()); end $$")
	rows := d.Batch("id:int", []any{1})
	d.Through(trust.Terms{Streams: []string{"public.*"}})
	d.Write(appending, rows)
	for _, table := range []string{"pay", "hr.pay", "pg_description"} {
		sqltest.WantError(t, d.TryWrite(sqltest.Member("table", table), rows), fault.TrustStream, `offer "`+table+`"`)
	}
	d.Through(trust.Terms{Streams: []string{"t"}})
	d.Write(`"table":"public.t","write":"append"`, rows)
	sqltest.WantError(t, d.TryWrite(`"table":"hr.t"`, rows), fault.TrustStream)
}

func TestAppendNeedsNoStageUnlessItsParentMayFollow(t *testing.T) {
	d := newDatabase(t, `create table p (id int primary key); create table c (id int references p); insert into p values (1); grant insert on p, c to public;
		do $$ begin execute format('revoke temporary on database %I from public', current_database()); end $$`).as("direct")
	write := func(rows string, streams ...string) error {
		writer, err := d.NewSink(`"write":"append"`).Open(t.Context(), connector.OpenRequest{Streams: streams})
		if err != nil {
			return err
		}
		batch := d.Rows(rows)[0]
		if err = writer.Write(t.Context(), batch, connectortest.Fail(batch)); err == nil {
			err = writer.Commit(t.Context())
		}
		return errors.Join(err, writer.Close())
	}
	if err := errors.Join(write("c: id:int | 1", "c"), write("p: id:int | 2", "*")); err != nil {
		t.Error(err)
	}
	sqltest.WantError(t, write("c: id:int | 1", "c", "p"), fault.SinkDenied, "temporary")
}

func TestARowMayReferToAMuchLaterOneOfItsTable(t *testing.T) {
	d := newDatabase(t, "create table t (id int primary key, boss int references t)")
	var batches []*record.Batch
	for id := range batchesPerMerge + 1 {
		batches = append(batches, d.Batch("id:int boss:int", []any{id, batchesPerMerge}))
	}
	for _, settings := range []string{appending, upserting} {
		d.Write(settings, batches...)
		d.Want("select count(*) from t; delete from t", "1025")
	}
}

func TestAFailedUpsertShowsNoStoredValue(t *testing.T) {
	d := newDatabase(t, "create table t (id int primary key, mail text, n int check (n > 0)); insert into t values (1, 'ann@example.org', 1)")
	if err := d.TryWrite(upserting, d.Rows("id:int n:int | 1,0")...); err == nil || strings.Contains(err.Error(), "ann@") {
		t.Errorf("got %v", err)
	}
}
