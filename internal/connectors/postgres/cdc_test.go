package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/record"
)

const (
	patience = 30 * time.Second
	simple   = "create table t (id int primary key, n int); insert into t values (1, 0);"
	longText = "(select string_agg(md5(g::text), '') from generate_series(1, 700) g)"
	ownSlots = " from pg_replication_slots where database = current_database()"
)

func TestChangesFollowTheSnapshot(t *testing.T) {
	m := newDatabase(t, simple).mirror("t")
	m.run("").wantChanges(`snapshot {"id":1,"n":0}`)
	m.run("insert into t values (2, null), (3, 3); update t set n = 1 where id = 1; update t set id = 8 where id = 3; delete from t where id = 2").wantChanges(
		`insert {"id":2,"n":null}`, `insert {"id":3,"n":3}`, `update {"id":1,"n":1}`, `from {"id":3}`, `to {"id":8,"n":3}`, `delete {"id":2}`)
	if change := m.batches[0].Changes[0]; !strings.Contains(change.Position, "/") || time.Since(time.UnixMicro(change.Time)).Abs() > time.Hour {
		t.Errorf("got %+v", change)
	}
	m.run("insert into t values (4); truncate t; insert into t values (5)").wantEqual().wantChanges(`insert {"id":4,"n":null}`, `truncate {}`, `insert {"id":5,"n":null}`)
	if m.run("").wantChanges(); len(m.batches) != 1 {
		t.Errorf("a run without changes sent %d batches", len(m.batches))
	}
	m.run("set synchronous_commit = off; insert into t values (6)").wantEqual()

	at, _ := parsePosition(m.positions["t"])
	m.Want("select slot_name, active, confirmed_flush_lsn"+ownSlots, fmt.Sprintf("%s|f|%s", at.Slot, at.LSN))
	left := m.warning(fault.SourceSlot)
	if !strings.Contains(left, "of WAL now") {
		t.Errorf("got %q", left)
	}
	_, removal, _ := strings.Cut(left, "remove them: ")
	m.Query(removal)
	m.Want("select slot_name"+ownSlots+" union all select pubname from pg_publication", "")
}

func TestUnchangedLongValuesAreKept(t *testing.T) {
	m := newDatabase(t, "create table t (id int primary key, n int, big text); insert into t values (1, 0, "+longText+")").mirror("t").run("")
	m.run("update t set n = 1").wantEqual().wantChanges(`update {"id":1,"n":1}`)
	m.run("insert into t values (2, 0, " + longText + "); update t set n = 2; update t set id = 3 where id = 2").wantEqual()

	m.needs = func(*record.Schema) connector.Needs {
		return connector.Needs{Key: []string{"id"}, Whole: []string{"n", "big"}}
	}
	sqltest.WantError(t, m.try(), fault.SourceUnprepared, "ALTER TABLE public.t REPLICA IDENTITY FULL;")
	m.run("alter table t replica identity full; update t set n = 3 where id = 1").wantEqual()
	if got := changesIn(m.batches); len(got) < 20000 {
		t.Errorf("got %s", got)
	}
	m.Query("alter table t replica identity default; update t set n = 4; alter table t replica identity full")
	sqltest.WantError(t, m.try(), fault.SourceGap, "big")
}

func TestAKeyMayBeAnyColumnsThatTheLogHas(t *testing.T) {
	m := newDatabase(t, simple).mirror("t")
	m.needs = func(*record.Schema) connector.Needs { return connector.Needs{Key: []string{"n"}} }
	sqltest.WantError(t, m.try(), fault.SourceUnprepared, "REPLICA IDENTITY FULL")
	m.run("alter table t replica identity full")
	m.run("update t set id = 2; update t set n = null").wantChanges(`update {"id":2,"n":0}`, `from {"id":2,"n":0}`, `to {"id":2,"n":null}`)

	m = newDatabase(t, `create table t (k text not null, n int); alter table t alter k set storage external;
		create unique index u on t (k); alter table t replica identity using index u; insert into t values (repeat('k', 2500), 0)`).mirror("t").run("")
	m.run("update t set n = 1").wantEqual().run("delete from t").wantEqual()
}

func TestEveryTypeIsTheSameBySnapshotAndStream(t *testing.T) {
	d := newDatabase(t, binaryColumns+textColumns+"; create table seed as table t; alter table t replica identity full")
	d.Query(oddSettings)
	m := d.mirror("public.t").run("")
	snapshot := m.batches[0]
	m.run("delete from t; insert into t table seed").wantEqual()
	want := connectortest.Lines(d.Read(`"table":"public.t"`).Batches...)
	for name, got := range map[string]*record.Batch{"snapshot": snapshot, "deletes": m.batches[0].Slice(0, 3), "inserts": m.batches[0].Slice(3, 6)} {
		if !slices.Equal(connectortest.Lines(got), want) || !got.Schema.Equal(d.Read(`"table":"public.t"`).Batches[0].Schema) {
			t.Errorf("the %s gave\n%s\nwant\n%s", name, connectortest.Lines(got), want)
		}
	}
}

func TestPartitionsAreReadAsTheirTable(t *testing.T) {
	m := newDatabase(t, `create table p (id int primary key, n int) partition by range (id); create table p1 partition of p for values from (0) to (10);
		create table p2 (n int, id int not null); alter table p attach partition p2 for values from (10) to (20); insert into p values (1, 1), (11, 2)`).mirror("*").run("")
	m.run("create table p3 partition of p for values from (20) to (30); insert into p values (21, 3); update p set id = 12 where id = 1; update p set id = 13 where id = 11")
	if m.wantEqual(); len(m.rows) != 1 || m.warning(fault.SourceStale) != "" {
		t.Errorf("got %v, %v", m.rows, m.warnings)
	}
	m.run("alter table p replica identity full; delete from p where id = 13").wantChanges(`delete {"id":13}`)
	if m.run("truncate p").wantEqual(); m.warning(fault.SourceStale) != "" {
		t.Errorf("got %v", m.warnings)
	}
	sqltest.WantError(t, m.of("p", "p1").try(), fault.FieldInvalid, "p1")
}

func TestGeneratedColumnsAreLeftOut(t *testing.T) {
	m := newDatabase(t, "create table t (id int primary key, b int generated always as (a + 1) stored, a int); insert into t (id, a) values (1, 1)").mirror("t")
	m.run("").wantChanges(`snapshot {"id":1,"a":1}`)
	err := m.NewSource(m.tables).(connector.Discoverer).Discover(t.Context(), connector.DiscoverRequest{Selected: true}, func(s connector.Stream) bool {
		if !slices.Equal(s.Fields, m.batches[0].Schema.Fields) {
			t.Errorf("discover gives %v", s.Fields)
		}
		return true
	})
	if err != nil {
		t.Error(err)
	}
	if m.run("update t set a = 2").wantEqual().wantChanges(`update {"id":1,"a":2}`); !strings.Contains(m.warning(fault.DataSkipped), `"b"`) {
		t.Errorf("got %v", m.warnings)
	}
}

func TestChangesThatTheLogLacksAreFlagged(t *testing.T) {
	m := newDatabase(t, "").mirror("*")
	cases := []struct{ change, want string }{
		{"alter table @ add c int; insert into @ (id, c) values (2, 2)", ""},
		{"alter table @ add c int; alter table @ alter c set default 5, alter s type varchar(9), alter n set not null", ""},
		{"alter table @ drop n", ""},
		{"cluster @ using @_pkey", ""},
		{"truncate @", ""},
		{"alter table @ add tier int default 6; insert into @ (id) values (2)", `"tier" was added with a default`},
		{"alter table @ add tier serial", `"tier" was added with a default`},
		{"alter table @ alter n type bigint", `"n" was altered`},
		{"alter table @ alter n type int using n + 1", `"n" was altered`},
		{"alter table @ rename id to k; update @ set n = 2", `"id" was renamed to "k"`},
		{"alter table @ drop n, add n int", `"n" was replaced`},
		{"alter table @ drop constraint @_pkey, add primary key (n)", "key was changed"},
		{"/* parts */ alter table @ add tier int default 6", "added with a default"},
		{"/* parts */ truncate only part_@", "partition was truncated"},
		{"/* parts */ drop table part_@", "detached or dropped"},
		{"/* parts */ alter table @ attach partition spare_@ default", "attached"},
	}
	var changes string
	for i, c := range cases {
		setup, name := "create table @ (id int primary key, n int, s varchar(5));", fmt.Sprint("t", i)
		if strings.Contains(c.change, "parts") {
			setup = `create table @ (id int primary key, n int) partition by list (id); create table part_@ partition of @ for values in (1);`
			m.Query("create table spare_" + name + " (id int not null, n int)")
		}
		m.Query(strings.ReplaceAll(setup+"insert into @ values (1, 1)", "@", name))
		changes += strings.ReplaceAll(c.change, "@", name) + ";"
	}
	m.of("t*").run("")
	for _, change := range []string{changes, ""} {
		m.run(change)
		for i, c := range cases {
			got := ""
			for _, warning := range m.warnings {
				if warning.Code == fault.SourceStale && warning.Stream == fmt.Sprint("t", i) {
					got = warning.Message
				}
			}
			if !strings.Contains(got, c.want) || (c.want == "" && got != "") {
				t.Errorf("%s gave %q, want %q", c.change, got, c.want)
			}
		}
	}
	if i := slices.IndexFunc(m.batches, func(b *record.Batch) bool { return b.Stream == "t1" }); m.batches[i].Schema.Index("c") < 0 {
		t.Error("a column that no change has had is not made known")
	}
	for i, c := range cases {
		if c.want != "" {
			m.resync(fmt.Sprint("t", i))
		}
	}
	if m.run("").run("cluster t5 using t5_pkey"); m.warning(fault.SourceStale) != "" {
		t.Errorf("after a resync: %s", m.warning(fault.SourceStale))
	}
}

func TestAnInterruptedSnapshotStartsAgain(t *testing.T) {
	m := newDatabase(t, simple+"create table u (id int primary key); insert into u select generate_series(1, 10)").mirror("t", "u")
	killed := errors.New("killed")
	m.onEmit = func(batch *record.Batch) error {
		m.Query("insert into t select max(id) + 1 from t; insert into u select max(id) + 1 from u")
		return map[string]error{"u": killed}[batch.Stream]
	}
	if err := m.try(); err == nil || len(m.positions) != 1 {
		t.Fatal(err, m.positions)
	}
	m.onEmit = nil
	m.run("delete from u where id = 1").wantEqual()
	m.await("count(*) = 1" + ownSlots)
}

func TestTablesComeAndGo(t *testing.T) {
	const write = "insert into t select max(id) + 1 from t; insert into u select max(id) + 1 from u"
	const published = "select tablename from pg_publication_tables order by 1"
	m := newDatabase(t, simple+"create table u (id int primary key); insert into u values (1)").mirror("t").run("")
	m.notes = connectortest.Notes{} // the store is lost
	m.of("t", "u").run(write).wantEqual().run(write).wantEqual()
	m.Want("select count(*) from pg_publication", "1")

	m.skip = []string{"u"}
	held, _ := parsePosition(m.run(write).run(write).positions["u"])
	m.Want("select confirmed_flush_lsn"+ownSlots, held.LSN.String())
	m.skip = nil
	m.run(write).wantEqual()

	m.of("t").run(write).Want(published, "t")
	m.Want("select confirmed_flush_lsn > '"+held.LSN.String()+"'"+ownSlots, "t")
	if err := connectortest.WantCode(t, m.of("t", "u").try(), fault.SourceGap); err.Stream != "u" {
		t.Errorf("the stream is %q", err.Stream)
	}
	m.resync("u").run(write).run(write).wantEqual().Want(published, "t\nu")
}

func TestAGapIsRefusedUntilAResync(t *testing.T) {
	m := newDatabase(t, simple).mirror("t").run("")
	at, _ := parsePosition(m.positions["t"])
	for _, c := range []struct {
		change string
		code   fault.Code
		want   string
	}{
		{"select pg_drop_replication_slot('@')", fault.SourceGap, "is gone"},
		{"select pg_drop_replication_slot('@'); select pg_create_logical_replication_slot('@', 'pgoutput')", fault.SourceGap, "made anew"},
		{"select pg_replication_slot_advance('@', pg_current_wal_lsn())", fault.SourceGap, "already at"},
		{"alter publication @ drop table t; alter publication @ add table t", fault.SourceGap, "publication"},
		{"alter publication @ set (publish = 'insert')", fault.SourceGap, "publication"},
		{"drop publication @; update t set n = 5", fault.SourceGap, "publication"},
		{"drop table t;" + simple, fault.SourceReplaced, "another"},
	} {
		m.Query("update t set n = n + 1")
		m.Query(strings.ReplaceAll(c.change, "@", at.Slot))
		sqltest.WantError(t, m.try(), c.code, c.want)
		m.resync("t").run("").run("update t set n = n + 1").wantEqual()
	}
	other := newDatabase(t, simple).mirror("t")
	for position, code := range map[connector.Position]fault.Code{
		m.positions["t"]: fault.SourceReplaced, `{"cursor":"n"}`: fault.SourceReplaced, `{"cdc":2}`: fault.StoreNewer, `{"cdc":1,"slot":"x; drop table t"}`: fault.SourceReplaced,
	} {
		other.positions["t"] = position
		sqltest.WantError(t, other.try(), code, "position")
	}
}

func TestNothingIsCreatedForATableThatIsRefused(t *testing.T) {
	d := newDatabase(t, `create table keyless (v int); insert into keyless values (1); create view v as select 1; create unlogged table scratch (id int primary key);
		create table late (id int primary key deferrable); create table swaps (id int primary key deferrable); alter table swaps replica identity full;
		create table parent (id int primary key); create table heir () inherits (parent);
		create table p (id int primary key) partition by list (id); create table p1 partition of p default; alter table p1 replica identity nothing;
		create table q (id int) partition by list (id); alter table q replica identity full`)
	for table, want := range map[string]string{
		"keyless": "ALTER TABLE public.keyless REPLICA IDENTITY FULL;", "v": "not an ordinary table", "scratch": "SET LOGGED", "late": "not deferrable",
		"swaps": "NOT DEFERRABLE", "parent": "inherit", "p": "ALTER TABLE public.p1 REPLICA IDENTITY FULL;", "q": "ADD PRIMARY KEY",
	} {
		d.mirror(table).wantRefused(fault.SourceUnprepared, want)
	}
	d.Want("update keyless set v = 2; select slot_name"+ownSlots+" union all select pubname from pg_publication", "")
}

// wantRefused checks that a run and doctor agree, and returns the SQL that they suggest.
func (m *mirror) wantRefused(code fault.Code, want string) string {
	m.Helper()
	refusal := connectortest.WantCode(m.TB, m.try(), code)
	sqltest.WantError(m.TB, refusal, code, want)
	checks := m.NewSource(m.tables).(connector.Checker).Check(m.Context(), nil)
	if !slices.ContainsFunc(checks, func(c connector.Check) bool { return c.Failed() && c.Problem.Suggestion == refusal.Suggestion }) {
		m.Errorf("no check says %q: %+v", refusal.Suggestion, checks)
	}
	_, sql, _ := strings.Cut(refusal.Suggestion, "run: ")
	return sql
}

func TestTheSuggestedSQLGivesAUserWhatItTakes(t *testing.T) {
	d := newDatabase(t, simple+"drop role if exists keeper; create role keeper; alter table t owner to keeper, enable row level security")
	m := d.as("follower").mirror("t")
	for _, want := range []string{"GRANT SELECT", "BYPASSRLS", "GRANT keeper TO", "REPLICATION", "GRANT CREATE ON DATABASE"} {
		d.Query(m.wantRefused(fault.SourceDenied, want))
	}
	m.run("alter role follower set default_transaction_read_only = on").run("update t set n = 1").wantEqual()
	if checks := m.NewSource(m.tables).(connector.Checker).Check(t.Context(), nil); slices.ContainsFunc(checks, connector.Check.Failed) {
		t.Errorf("got %+v", checks)
	}
}

func TestAPeekConsumesNothing(t *testing.T) {
	const state = "select slot_name, confirmed_flush_lsn" + ownSlots + "; select * from pg_publication_tables"
	m := newDatabase(t, simple+"create table u (id int primary key); insert into u values (7)").mirror("t")
	peek := func() (string, error) {
		out, before := &connectortest.Collector{}, m.Query(state)
		err := m.NewSource(m.tables).Read(t.Context(), connector.ReadRequest{From: m.durable()}, out)
		if err == nil {
			m.Want(state, before)
		}
		return changesIn(out.Batches), err
	}
	if got, err := peek(); err != nil || got != `snapshot {"id":1,"n":0}` {
		t.Errorf("got %s, %v", got, err)
	}
	m.run("").of("t", "u").Query("update t set n = 1")
	if got, err := peek(); err != nil || got != `snapshot {"id":7}`+"\n"+`update {"id":1,"n":1}` {
		t.Errorf("got %s, %v", got, err)
	}
	m.follow()
	m.awaitEqual()
	_, err := peek()
	sqltest.WantError(t, err, fault.SourceBusy, "being read")
}

func TestBatchesAreLargeAndBounded(t *testing.T) {
	m := newDatabase(t, simple+"create table u (id int primary key)").mirror("t", "u").run("")
	m.run("do $$ begin for i in 2..2000 loop insert into t values (i); insert into u values (i); commit; end loop; end $$").wantEqual()
	if len(m.batches) > 100 {
		t.Errorf("2000 transactions took %d batches", len(m.batches))
	}
	m.run("insert into u select generate_series(3000, 200000)")
	if len(m.batches) < 3 || slices.ContainsFunc(m.batches, func(b *record.Batch) bool { return b.Size() > 4*4*record.BatchBytes }) {
		t.Errorf("a large transaction took %d batches", len(m.batches))
	}
}

func TestAStalledSinkKeepsItsConnectionAndItsChanges(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"create table other (n int)")
	d.Query("do $$ begin execute format('alter database %I set wal_sender_timeout = 1000', current_database()); end $$")
	m := d.mirror("t").run("")
	d.Query("insert into t select generate_series(2, 20000)")
	before := d.Query("select pg_current_wal_lsn()")
	d.Query("insert into other values (1)")
	stalled := false
	m.onEmit = func(*record.Batch) error {
		if !stalled {
			stalled = true
			time.Sleep(2500 * time.Millisecond)
			m.Want("select active, confirmed_flush_lsn < '"+before+"'"+ownSlots, "t|t")
		}
		return nil
	}
	m.run("").wantEqual()
}

func TestOnlyWhatIsDurableIsAcknowledged(t *testing.T) {
	t.Parallel()
	m := newDatabase(t, simple+"create table other (n int)").mirror("t").run("")
	held := m.durable()
	m.Query("insert into t values (2); insert into other values (1)")
	ctx, cancel := context.WithCancel(t.Context())
	ended, source := make(chan error), m.NewSource(m.tables)
	go func() {
		ended <- source.Read(ctx, connector.ReadRequest{From: held, Sync: &connector.Sync{
			Follow: true, Notes: m.notes, Checkpoint: func(connector.Positions, bool) error { return nil }, Durable: func() connector.Positions { return held },
			Needs: func(*record.Object, *record.Schema) (connector.Needs, error) { return connector.Needs{}, nil },
		}}, &connectortest.Collector{})
	}()
	m.await("exists (select from pg_stat_replication where write_lsn >= '" + m.Query("select pg_current_wal_lsn()") + "' and pid in (select active_pid" + ownSlots + "))")
	// The next run also ends the reader that still holds the slot.
	m.run("").wantEqual()
	sqltest.WantError(t, <-ended, fault.SourceUnreachable, "terminating")
	cancel()
}

func TestAFollowerGoesOnWithoutAMissingTableThatIsSkipped(t *testing.T) {
	t.Parallel()
	m := newDatabase(t, simple).mirror("t*", "gone")
	m.skip = []string{"gone"}
	stop := m.follow()
	m.eventually("past its snapshot", func() bool { return m.durable()["t"] != "" })
	// Only a review of the catalog finds a new table.
	m.Query("create table t2 (id int primary key)")
	_, _ = await(t.Context(), 4*reviewEvery, func() (bool, error) { return m.durable()["t2"] != "", nil })
	if err := stop(); !errors.Is(err, context.Canceled) || m.durable()["t2"] == "" {
		t.Errorf("the read ended with %v, at %v", err, m.durable())
	}
}

func TestAFollowerAdvancesWhenIdleAndNoticesNewTables(t *testing.T) {
	t.Parallel()
	m := newDatabase(t, simple+"create table other (n text)").mirror("t*")
	stop := m.follow()
	m.awaitEqual()
	m.Query("update t set n = 1")
	m.awaitEqual()
	m.Query("insert into other select repeat('x', 1000) from generate_series(1, 3000)")
	m.await("bool_and(confirmed_flush_lsn >= '" + m.Query("select pg_current_wal_lsn()") + "')" + ownSlots)

	log := m.NewSource(m.tables).(connector.Logged)
	mark := func() connector.Position {
		mark, err := log.Mark(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return mark
	}
	m.Query("insert into other values ('')")
	m.eventually("level at once", func() bool { return log.Reached(m.durable()["t"], mark()) })
	before := m.durable()["t"]
	if m.Query("update t set n = 2"); log.Reached(before, mark()) {
		t.Error("a position before a change has reached the mark after it")
	}

	m.Query("create table t2 (id int primary key); insert into t2 values (1); alter table t add tier int default 6")
	m.eventually("flagged", func() bool { return m.warning(fault.SourceStale) != "" })
	m.Query("delete from t; insert into t2 values (2)")
	m.awaitEqual()
	if err := stop(); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	m.Want("select bool_or(active)"+ownSlots, "f")
}
