package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/record"
)

// numbered returns rows of an id and a text, enough of them for LOAD DATA.
func (d testDatabase) numbered(from, to int) *record.Batch {
	var rows [][]any
	for id := from; id < to; id++ {
		rows = append(rows, []any{id, fmt.Sprint("row ", id)})
	}
	batch := d.Batch("*id:int v:string", rows...)
	batch.Origin.First = int64(from) + 1
	return batch
}

func TestNewRowsAreLoadedInBulkAndNoneIsSkipped(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		loads := func() string { return d.Query("show global status like 'Com_load'") }
		before := loads()
		if d.Write(upserting, d.numbered(0, 100)); loads() == before {
			t.Error("LOAD DATA was not used")
		}
		sqltest.WantError(t, d.TryWrite(appending, d.numbered(99, 200)), fault.SinkRejected, "row 100:", "upsert")
		r := d.Start(appending, connector.OpenRequest{Read: connector.Incremental, Tolerant: true})
		r.Do(d.numbered(97, 200)).WantRejected(98, 99, 100)
		d.Want("select count(*), count(distinct v) from t", "200|200")

		d.Query("set global local_infile = 0")
		defer d.Query("set global local_infile = 1")
		d.Write(appending, d.numbered(200, 300))
		d.Want("select count(*) from t", "300")
		d.WantSinkChecks(appending, "local_infile: warn *")
	})
}

func TestATableIsAlteredAfterItsRowsWereWritten(t *testing.T) {
	defer func(memory, all int64) { mostInMemory, mostJournalled = memory, all }(mostInMemory, mostJournalled)
	mostInMemory, mostJournalled = 3000, 20_000
	for _, f := range []mysqltest.Flavor{mysqltest.MariaDB, mysqltest.MySQL} {
		d := wrap(t, mysqltest.New(t, f))
		d.Query("create table t (id int primary key, v varchar(9) not null default 'none' comment 'kept'); insert into t values (-1, 'old')")
		long := d.Batch("id:int v:string", []any{-2, strings.Repeat("long", 9)})
		const overwriting = tableT + `,"write":"overwrite"`
		d.Write(overwriting, d.numbered(0, 400), d.numbered(400, 410), d.Rows("id:int b:bool at:timestamptz | -3,true,2031-02-03T04:05:06Z")[0],
			long, d.Rows("id:int b:string at:string | -4,maybe,soon")[0])
		d.Want("select count(*), min(id) from t; select v, b, at from t where id < -2 order by id", "413|-4", "none|maybe|soon", "none|true|2031-02-03T04:05:06Z")
		d.Want("select data_type, is_nullable, column_comment from information_schema.columns where table_schema = database() and column_name = 'v'", "longtext|NO|kept")

		// Past the journal's size the rows are asked for again.
		rows := []*record.Batch{d.numbered(0, 3000), d.Batch("*id:int late:int", []any{-1, 1})}
		if _, asked := errors.AsType[connector.Resend](d.TryWrite(`"table":"big"`, rows...)); !asked {
			t.Fatal("the rows were not asked for again")
		}
		d.Want("select count(*) from big", "0")
		d.Write(`"table":"big"`, rows...)
		d.Want("select count(*), sum(late) from big", "3001|1")
	}
}

// The run can do without a table's index or ID, but asking for one rolls back more than the journal has.
func TestARefusedAlterationLosesNoRows(t *testing.T) {
	defer func(memory, all int64) { mostInMemory, mostJournalled = memory, all }(mostInMemory, mostJournalled)
	mostInMemory, mostJournalled = 300, 2000
	for _, f := range []mysqltest.Flavor{mysqltest.MariaDB, mysqltest.MySQL} {
		d := wrap(t, mysqltest.New(t, f))
		d.Query("create table t (id int, v text); create table parent (id int primary key, v text); create table child (id int, foreign key (id) references parent (id))")
		user := d.as("select, insert, update, delete, create")
		twice := func(settings string, read connector.ReadMode, batches ...*record.Batch) {
			t.Helper()
			sink := user.NewSink(settings)
			attempt := func() error {
				writer, err := sink.Open(t.Context(), connector.OpenRequest{Pipeline: "p", Read: read, Warn: func(*fault.Error) {}})
				if err != nil {
					return err
				}
				defer func() { _ = writer.Close() }() // never fails
				for _, batch := range batches {
					if err := writer.Write(t.Context(), batch, nil); err != nil {
						return err
					}
				}
				return writer.Commit(t.Context())
			}
			if _, asked := errors.AsType[connector.Resend](attempt()); !asked {
				t.Error("the rows were not asked for again")
			} else if err := attempt(); err != nil {
				t.Error(err)
			}
		}
		twice(upserting+`,"key":["v"]`, connector.Full, d.numbered(0, 99), d.numbered(99, 200))
		d.Want("select count(*) from t", "200")

		parents := d.numbered(0, 1000)
		parents.Stream = "parent"
		twice(`"write":"append"`, connector.Incremental, append([]*record.Batch{parents}, d.Rows("child: id:int")...)...)
		d.Want("select count(*) from parent", "1000")
	}
}

func TestKeysThatDifferOnlyInCaseOrSpacesStayApart(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d.Write(upserting, d.Batch("*k:string n:int", []any{"a", 1}, []any{"A", 2}, []any{"a ", 3}, []any{"ä", 4}, []any{strings.Repeat("k", 600), 5}))
		d.Want("select count(*), sum(n) from t", "5|15")
		sqltest.WantError(t, d.TryWrite(upserting, d.Batch("*k:string", []any{strings.Repeat("k", 800)})), fault.SinkRejected, "varchar(700)")
	})
}

func TestAnUpsertUpdatesOnlyByItsKey(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		d.Query("create table t (n int auto_increment primary key, k int unique, mail varchar(9) unique); insert into t values (1, 1, 'a'), (2, 2, 'b')")
		r := d.Start(upserting+`,"key":["k"]`, connector.OpenRequest{Read: connector.Incremental, Tolerant: true})
		r.Do(d.Rows("n:int k:int mail:string | 1,1,c | 3,3,b | 4,4,a", "k:int mail:string | 1,d | 1,e | 5,f")...).WantRejected(2)
		d.Want("select * from t order by n", "1|1|e", "2|2|b", "4|4|a", "5|5|f")
	})
}

func TestAKeyWithoutAnIndexGetsOne(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d.Query("create table t (id int, v text)")
		const byText = upserting + `,"key":["v"]`
		if warnings := d.as("select, insert, update").Write(byText, d.numbered(0, 100)); len(warnings) != 1 || warnings[0].Code != fault.SinkKey {
			t.Errorf("warned of %v", warnings)
		}
		d.Write(byText, d.numbered(50, 150))
		d.Want("select count(*) from t; select index_name from information_schema.statistics where table_schema = database()", "150", "_penstock_lookup")
	})
}

func TestARowLargerThanAPacketIsRejected(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		was := d.Query("select @@global.max_allowed_packet; set global max_allowed_packet = 65536")
		defer d.Query("set global max_allowed_packet = " + was)
		rows := d.Batch("*id:int v:string", []any{1, "a"}, []any{2, strings.Repeat("x", 70_000)}, []any{3, strings.Repeat("x", 40_000)}, []any{4, strings.Repeat("x", 40_000)})
		rows.Origin.First = 1
		for _, settings := range []string{appending, upserting} {
			d.Start(settings, connector.OpenRequest{Read: connector.Incremental, Tolerant: true}).Do(rows).WantRejected(2)
			d.Want("select id from t", "1", "3", "4")
		}
	})
}

func TestALaterRunEndsOneThatIsFrozenInATransaction(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		frozen := d.Start(tableT, connector.OpenRequest{}).Do(d.Changes("*id:int | i,1")...)
		if err := frozen.Put(d.Changes("*id:int | i,2")[0]); err != nil {
			t.Fatal(err)
		}
		d.Start(tableT, connector.OpenRequest{}).Do(d.Changes("*id:int | i,3")...)
		sqltest.WantError(t, frozen.Try(), fault.SinkUnreachable)
		d.Want("select id from t", "1", "3")
	})
}

func TestAnAppendWithoutAPositionSaysThatItsCommitIsUnknown(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d = d.through()
		full, replay := connector.OpenRequest{}, connector.OpenRequest{Read: connector.Incremental, Adding: true}
		for i, request := range []connector.OpenRequest{full, replay} {
			writer, err := d.NewSink(appending).Open(t.Context(), request)
			if err == nil {
				err = writer.Write(t.Context(), d.numbered(i, i+1), nil)
			}
			if err != nil {
				t.Fatal(err)
			}
			mend := d.Sabotage(1)
			sqltest.WantError(t, writer.Commit(t.Context()), fault.SinkUnsettled)
			mend()
			_ = writer.Close() // never fails
		}
		d.Want("select id from t", "0", "1")
	})
}

func TestASinkNeedsOnlyTheRightsThatDoctorNames(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d.Query("create table t (id int primary key) comment 'mine'; create table loose (id int) engine = MyISAM")
		user := d.as("select")
		sqltest.WantError(t, user.TryWrite(appending, d.Rows("id:int | 1")...), fault.SinkDenied)
		d.Mend(user.NewSink(tableT).(connector.RunChecker).CheckerFor("p", connector.CDC).Check(t.Context(), nil))
		sqltest.WantError(t, user.Rehearse(upserting, connector.OpenRequest{}, d.Rows("id:int | 1")...).Err, fault.SinkUnrehearsed, "GRANT CREATE TEMPORARY TABLES")
		// Without ALTER the table is known by its name, and stays so.
		user.Start(tableT, connector.OpenRequest{}).Do(d.Changes("*id:int | i,1")...)
		d.Start(tableT, connector.OpenRequest{}).Do(d.Changes("*id:int | i,2")...)
		d.Want("select count(*) from t; select table_comment from information_schema.tables where table_schema = database() and table_name = 't'", "2", "mine")
		sqltest.WantError(t, d.TryWrite(`"table":"loose"`, d.Rows("id:int | 1")...), fault.SinkFailed, "ENGINE = InnoDB")
	})
}

func TestJSONThatMySQLWouldRoundIsKeptAsText(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		deep := strings.Repeat("[", 101) + strings.Repeat("]", 101)
		for i, document := range []string{`[0.1234567890123456789]`, `{"a":1,"a":2}`, deep} {
			table := sqltest.Member("table", fmt.Sprint("t", i)) + `,"write":"append"`
			d.Write(table, d.Batch("j:json", []any{"[1]"}))
			d.Write(table, d.Batch("j:json", []any{document}))
			source, _, _ := strings.Cut(table, ",")
			sqltest.WantRows(t, d.Read(source), `{"j":[1]}`, `{"j":`+document+`}`)
		}
	})
}

func TestAwkwardNames(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		const table = "a`b'.\\ ;é"
		rows := d.numbered(0, 60)
		rows.Stream, rows.Schema.Fields[1].Name = table, "@x`\n, ?'\\"
		d.Start(`"write":"upsert"`, connector.OpenRequest{Read: connector.Incremental}).Do(rows).Do(rows)
		if o := d.Rehearse(`"write":"upsert"`, connector.OpenRequest{}, rows); o.Err != nil || o.Summary() != "update_rows 60" {
			t.Errorf("%s, %v", o.Summary(), o.Err)
		}
		read := d.Read(`"tables":["*"]`).Batches[0]
		if read.Stream != `"`+table+`"` || connectortest.Lines(read)[0] != connectortest.Lines(rows)[0] {
			t.Errorf("read %s as %s", connectortest.Lines(read)[0], read.Stream)
		}
		for _, name := range []string{"😀", "a ", strings.Repeat("n", 65)} {
			rows.Schema.Fields[1].Name = name
			sqltest.WantError(t, d.TryWrite(tableT, rows), fault.DataUnsupported, "cannot name")
		}
	})
}

func TestAnAbsentCellIsAsIfItsColumnWereLeftOut(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		d.Query("create table t (id int auto_increment primary key, a int, b int default (a + 1), e enum('admin','user') not null)")
		r := d.Start(appending, connector.OpenRequest{Read: connector.Incremental, Tolerant: true})
		rows := d.Rows("id:int b:int a:int e:string | 7,7,1,user | -,-,50,user | 9,1,1,-", "a:int | 1")
		r.Do(rows[0], rows[1].Take(make([]int, 60))).WantRejected(append([]int64{3}, slices.Repeat([]int64{4}, 60)...)...)
		d.Want("select * from t", "7|1|7|user", "8|50|51|user")
	})
}

func TestAColumnIsNotWidenedWhereThatWouldChangeIt(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d.Write(upserting, d.Rows("*k:int | 4")...)
		d.Write(upserting, d.Rows("*k:decimal | 4.5")...)
		sqltest.WantError(t, d.TryWrite(upserting, d.Rows("*k:string | 4b")...), fault.SinkRejected)
		d.Query("create table parted (k int, v varchar(3) default '😀') partition by hash (k) partitions 2")
		d.Agree(`"table":"parted"`, fault.SinkRejected, d.Rows("k:string | x1")...)
		if err := d.TryWrite(`"table":"parted"`, d.Rows("k:int v:string | 1,abcdef")...); err != nil && !d.maria {
			t.Error(err)
		}
		d.Want("insert into parted (k) values (2); select v from parted where k = 2", "😀")
	})
}

func TestADeletedParentTakesItsChildrenAlongAtTheCommit(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		d.Query(`create table p (id int primary key, boss int, foreign key (boss) references p (id) on delete set null);
			create table c (id int primary key, p int, foreign key (p) references p (id) on delete cascade);
			create table g (c int, foreign key (c) references c (id) on delete cascade);
			insert into p values (1, null), (2, 1); insert into c values (10, 1), (11, 1), (20, 2); insert into g values (10), (11)`)
		d.Start(`"write":"upsert"`, connector.OpenRequest{Streams: []string{"p", "c"}}).Do(d.Changes("p: *id:int | d,1", "c: *id:int p:int | u,11,2")...)
		d.Want("select * from p; select * from c order by id; select * from g", "2|", "11|2", "20|2", "11")
	})
}

func TestATriggersWritesKeepTheirForeignKeysInAnOverwrite(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		d.Query(`create table t (id int); create table s (id int primary key); create table l (s int, foreign key (s) references s (id) on delete cascade);
			insert into t values (1); insert into s values (1); insert into l values (1); create trigger gone after delete on t for each row delete from s where id = old.id`)
		d.Write(tableT+`,"write":"overwrite"`, d.Rows("id:int | 2")...)
		d.Want("select count(*) from l", "0")
	})
}

func TestAKeyThatItsCharacterSetLacksIsRejected(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		d.Query("create table t (k varchar(9) character set latin1 primary key)")
		rows := d.Rows("k:string | 😀 | a")
		d.Agree(upserting, fault.SinkRejected, rows...)
		d.Start(upserting, connector.OpenRequest{Tolerant: true}).Do(rows...).WantRejected(1)
	})
}
