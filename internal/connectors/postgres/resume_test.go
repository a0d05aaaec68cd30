package postgres

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/record"
)

func TestAFrozenRunIsEndedAndStaysOut(t *testing.T) {
	d := newDatabase(t, "")
	sink := d.NewSink(tableT)
	frozen, err := d.TryStart(sink, connector.OpenRequest{})
	if err != nil {
		t.Fatal(err)
	}
	if err := frozen.Put(d.Changes("*id:int | i,1")[0]); err != nil {
		t.Fatal(err)
	}
	winner := d.Start(tableT, connector.OpenRequest{})
	if err := winner.Put(d.Changes("*id:int | i,2")[0]); err != nil {
		t.Fatal(err)
	}
	sqltest.WantError(t, frozen.Try(), fault.SinkUnreachable)
	_, err = d.TryStart(sink, connector.OpenRequest{})
	sqltest.WantError(t, err, fault.SinkFenced)
	winner.Do()
	d.Want("select id from t", "2")
}

func TestCommitsLeaveTheCatalogAlone(t *testing.T) {
	const catalog = "select oid, xmin, relfilenode, (select count(*) from pg_statistic where starelid = c.oid) from pg_class c where relpersistence = 't' order by 1"
	for _, tolerant := range []bool{false, true} {
		d := newDatabase(t, "")
		changes := d.Changes("*id:int v:int | i,1,1 | u,1,2", "*id:int v:int | d,1,-")
		r := d.Start(tableT, connector.OpenRequest{Tolerant: tolerant}).Do(changes...)
		before := d.Query(catalog)
		r.Do(changes...).Do(changes...)
		if d.Want(catalog, before); before == "" {
			t.Error("there is no stage")
		}
	}
}

func TestAMoveKeepsChildrenOutsideTheRun(t *testing.T) {
	d := newDatabase(t, `create table t (id int primary key); create table c (parent int references t on delete cascade on update cascade);
		insert into t values (1); insert into c values (1)`)
	d.Start(tableT, connector.OpenRequest{}).Do(d.Changes("*id:int | f,1 | t,2 | f,2 | t,3")...)
	d.Want("select parent from c", "3")
}

func TestAResyncDoesNotCascadeToAnotherStream(t *testing.T) {
	d := newDatabase(t, `create table p (id int primary key); create table c (id int primary key, parent int references p on delete cascade);
		insert into p values (1); insert into c values (10, 1)`)
	r := d.Start(`"write":"upsert"`, connector.OpenRequest{Resync: []string{"p"}})
	sqltest.WantError(t, r.Try(d.Changes("c: *id:int", "p: *id:int | s,1")...), fault.SinkFailed, "foreign key")
	d.Want("select id from c", "10")
}

func TestATriggerRejectsItsRow(t *testing.T) {
	d := newDatabase(t, `create table t (id int); create function no() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
		create trigger no before insert on t for each row when (new.id = 2) execute function no()`)
	d.Start(appending, connector.OpenRequest{Tolerant: true}).Do(d.Rows("id:int | 1 | 2 | 3")...).WantRejected(2)
	d.Want("select id from t order by 1", "1", "3")
}

func TestChecksKnowOfPositions(t *testing.T) {
	d := newDatabase(t, "")
	const settings = `"table":"newsch.${stream}"`
	d.Start(settings, connector.OpenRequest{Read: connector.Incremental}).Do(d.Rows("id:int | 1")...)
	user := d.as("bookkeeper")
	d.Query("grant usage on schema newsch to bookkeeper; grant all on newsch.rows to bookkeeper; grant select, insert on newsch._penstock_positions to bookkeeper")
	var failed []string
	for _, check := range user.NewSink(settings).(connector.RunChecker).CheckerFor("p", connector.Incremental).Check(t.Context(), []record.Object{{Name: "rows"}}) {
		if check.Failed() {
			failed = append(failed, check.Name)
		}
	}
	if len(failed) != 1 || failed[0] != "update _penstock_positions" {
		t.Errorf("%q failed, want only the right to update the positions", failed)
	}
}

func TestARehearsalOwnsUpToWhatItCannotTell(t *testing.T) {
	d := newDatabase(t, "")
	for _, c := range []struct{ columns, settings, rows, phrase string }{
		{"id int primary key, up int references t", appending, "id:int up:int | 1,9", "to itself"},
		{"id serial primary key, v int", appending, "v:int | 1", "fills in"},
		{"id int primary key, v int unique", upserting, "id:int v:int | 1,2 | 2,1", "to each other"},
		{"id text primary key", appending, "id:string | " + strings.Repeat("x", 8000), "longest"},
	} {
		d.Query("drop table if exists t; create table t (" + c.columns + ")")
		sqltest.WantError(t, d.Rehearse(c.settings, connector.OpenRequest{}, d.Rows(c.rows)...).Warnings.Err(), fault.SinkUntested, c.phrase)
	}
	d.Agree(appending, fault.DataUnsupported, d.Rows("id:string xmin:int | a,1")...)
}

func TestAnInsertFindsAStoredRowThatThePrimaryKeyWouldMiss(t *testing.T) {
	const table = "create table t (id int primary key, v text); "
	const before = "create function f() returns trigger language plpgsql as $$ begin if exists (select from t where id = new.id) then return null; end if; return new; end $$; "
	for _, setup := range []string{
		table + "create table child () inherits (t); insert into child values (1, 'old')",
		"create table t (id int not null, v text) partition by range (id); create table part partition of t default; alter table only t add primary key (id); insert into t values (1, 'old')",
		table + before + "create trigger f before insert on t for each row execute function f(); insert into t values (1, 'old')",
	} {
		d := newDatabase(t, setup)
		d.Start(tableT+`,"write":"upsert"`, connector.OpenRequest{}).Do(d.Changes("*id:int v:string | i,1,new")...)
		d.Want("select * from t", "1|new")
	}
}

func TestATableThatAMergeCannotWriteGetsARemedy(t *testing.T) {
	for _, c := range []struct{ setup, changes, remedy string }{
		{"create table t (id int primary key, v int); create table log (like t); create rule r as on insert to t do also insert into log values (new.*)", "i,1,1", "trigger"},
		{"create table t (id int generated always as identity primary key, v int)", "f,1,- | t,2,1", "BY DEFAULT"},
	} {
		d := newDatabase(t, c.setup)
		err := d.Start(tableT, connector.OpenRequest{}).Try(d.Changes("*id:int v:int | " + c.changes)...)
		if sqltest.WantError(t, err, fault.SinkFailed); !strings.Contains(fault.From(err, "").Suggestion, c.remedy) {
			t.Errorf("%v suggests %q", err, fault.From(err, "").Suggestion)
		}
	}
}
