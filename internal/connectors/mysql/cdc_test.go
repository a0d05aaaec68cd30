package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

const plainTable = "create table t (id int primary key, v varchar(9));"

func TestChangesFollowTheSnapshot(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		m := d.mirrored(plainTable+"insert into t values (1, 'a')").after("", `t snapshot {"id":1,"v":"a"}`).after("")
		m.after("insert into t values (2, 'b'); update t set v = null where id = 1; update t set id = 8 where id = 2; delete from t where id = 1",
			`t insert {"id":2,"v":"b"}`, `t update {"id":1,"v":null}`, `t delete {"id":2,"v":"b"}`, `t insert {"id":8,"v":"b"}`, `t delete {"id":1,"v":null}`)
		m.after("begin; insert into t values (3, 'c'); rollback; begin; savepoint a; insert into t values (4, 'd'); rollback to a; insert into t values (5, 'e'); commit", `t insert {"id":5,"v":"e"}`)
		m.after("flush binary logs; /* all */ TRUNCATE `"+d.server.Name+"`.t; flush binary logs; insert into t values (6, 'f')", "t truncate {}", `t insert {"id":6,"v":"f"}`)
		m.after("create table u (id int primary key) select 1 as id; insert into t values (7, 'g')", `u snapshot {"id":1}`, `t insert {"id":7,"v":"g"}`)
		m.after("create table w select id from u; drop table w; xa start 'x'; insert into u values (2); xa end 'x'; xa commit 'x' one phase", `u insert {"id":2}`)
		m.after("set binlog_row_image = 'MINIMAL'; update t set id = 9 where id = 7; update t set v = 'z' where id = 6", `t delete {"id":7}`, `t insert {"id":9}`, `t update {"id":6,"v":"z"}`)
		m.warned("")

		// A dry run sends the same, and a preview the rows as they stand.
		d.Query("delete from t where id = 9")
		for want, from := range map[string]connector.Positions{`{"id":9,"v":"g"}`: m.positions, `{"id":6,"v":"z"}`: nil} {
			var read connectortest.Collector
			if err := d.NewSource(tableT+`,"read":"cdc"`).Read(t.Context(), connector.ReadRequest{From: from}, &read); err != nil {
				t.Fatal(err)
			}
			sqltest.WantRows(t, &read, want)
		}
	})
}

func TestColumnsThatAStarLeavesOutOrTheServerComputes(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		hidden := pick(d.maria, "unique (b)", "index ((a + 1))")
		m := d.mirrored("create table t (k int not null unique, a int invisible, b text, v int as (a * 2) virtual, s int as (a + 1) stored, " + hidden + "); insert into t (k, a) values (1, 1)")
		m.after("", `t snapshot {"k":1,"a":1,"b":null,"v":2,"s":2}`)
		m.after("update t set a = 5; update t set b = 'x'; insert into t (k, a) values (2, 7)",
			`t update {"k":1,"a":5,"b":null,"v":10,"s":6}`, `t update {"k":1,"a":5,"b":"x","v":10,"s":6}`, `t insert {"k":2,"a":7,"b":null,"v":14,"s":8}`)
		if key := m.Batches[0].Schema.Key; !slices.Equal(key, []string{"k"}) {
			t.Errorf("the key is %q", key)
		}
	})
}

func TestM4CompressedTransactionsAreRead(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		m := d.mirrored("create table t (id int primary key, v text)").resync()
		long := strings.Repeat("ab", 500)
		on := pick(d.maria, "set global log_bin_compress = 1;", "set binlog_transaction_compression = on;")
		defer d.Query(pick(d.maria, "set global log_bin_compress = 0", "do 0"))
		m.after(on+"begin; insert into t values (1, '"+long+"'), (2, ''); delete from t where id = 1; commit; truncate /* "+long+" */ t",
			`t insert {"id":1,"v":"`+long+`"}`, `t insert {"id":2,"v":""}`, `t delete {"id":1,"v":"`+long+`"}`, "t truncate {}")
		at, _ := parsePosition(m.positions["t"])
		if events := d.Query("show binlog events in '" + at.File + "'"); !strings.Contains(events, pick(d.maria, "Write_rows_compressed", "Transaction_payload")) {
			t.Error("nothing was compressed")
		}
	})
}

func TestM4AnUnknownEventStopsTheRead(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		m := d.mirrored(plainTable).resync()
		d.Query("insert into t values (1, 'a')")
		m.testDatabase = d.at(retyping(t, d.server.URL, pick[byte](d.maria, 23, 30), 99))
		m.refuses("do 0", fault.SourceGap, "type 99")
	})
}

func TestM6EachChangeHasTheColumnsOfItsTime(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		m := d.mirrored("create table t (id int primary key, v varchar(9) character set latin1, e enum('a','b'), n int unsigned, j json)").resync()
		m.after(`insert into t values (1, 'é', 'b', 4000000000, '[]'); alter table t add first_ int first; insert into t values (7, 2, 'é', 'b', 1, null);
			alter table t drop n, drop j, modify e enum('z','a','b'), modify v varchar(20) character set utf8mb4; insert into t values (8, 3, 'é', 'b')`,
			`t insert {"id":1,"v":"é","e":"b","n":4000000000,"j":[]}`, `t insert {"first_":7,"id":2,"v":"é","e":"b","n":1,"j":null}`, `t insert {"first_":8,"id":3,"v":"é","e":"b"}`).warned("")
	})
}

func TestRowsThatChangeBehindTheLogAreFlagged(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		for script, cause := range map[string]string{
			"alter table t add tier int default 6; alter table t alter tier drop default":             `"tier" was added with a default`,
			"alter table t add (a int, b int not null)":                                               `"b" was added with a default`,
			"alter table t add vector int default 3":                                                  `"vector" was added with a default`,
			"set sql_mode = 'NO_BACKSLASH_ESCAPES'; alter table t add c int comment 'C:\\' default 7": `"c" was added with a default`,
			"set names sjis; alter table t add c int comment '\x95\\' default 7":                      `"c" was added with a default`,
			"alter table t modify id int auto_increment":                                              `filled the column "id"`,
			"alter table t modify v varchar(2)":                                                       `"v" was changed`,
			"alter table t change v w varchar(9)":                                                     `"v" was renamed to "w"`,
			"alter table t drop v; alter table t add V int":                                           `"V" was replaced`,
			"alter table t modify n decimal(5,1)":                                                     `"n" was changed`,
			"alter table t drop primary key, add primary key (id, n)":                                 "key was changed",
			"alter table t truncate partition p0":                                                     "partition",
			"create table x like t; rename table t to y, x to t; drop table y":                        "taken its name",
			"alter table t add a int default null comment 'not null', add index (v), modify v varchar(30), modify n decimal(9,3), comment 'drop x'": "",
		} {
			m := d.mirrored("drop table if exists t; create table t (id int primary key, v varchar(9), n decimal(5,2)) partition by hash (id) partitions 2").resync()
			m.after(script).after("").warned(fault.SourceStale, pick(cause == "", nil, []string{cause})...)
			m.after("truncate t", "t truncate {}").warned("")
		}
	})
}

func TestWhatTheLogLacksStopsTheStream(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		m := d.mirrored(plainTable + "create table other (id int primary key); create table loose (id int) engine = MyISAM")
		m.settings = tableT
		const statements = "set binlog_format = 'STATEMENT';"
		m.resync().after(statements+"insert into other select id from t; xa start 'y'; insert into other values (1); xa end 'y'; xa prepare 'y'; xa commit 'y'").warned(fault.SourceUnprepared, "statement")
		cases := map[string]string{
			statements + "insert into t values (1, 'a')":                                               "binlog_format",
			statements + "update other, `t` set v = 'b' where t.id = other.id":                         "binlog_format",
			"xa start 'x'; insert into t values (2, 'a'); xa end 'x'; xa prepare 'x'; xa rollback 'x'": "XA",
			statements + "create temporary table t (id int); truncate t":                               "temporary",
			"set binlog_row_image = 'MINIMAL'; insert into t (id) values (3)":                          "binlog_row_image",
		}
		if d.maria { // MySQL has no such statement, and allows no such transaction with GTIDs
			cases[statements+"analyze update t set v = 'c'"] = "binlog_format"
			cases["begin; insert into other values (2); savepoint a; insert into t values (4, 'a'); insert into loose values (1); rollback to a; commit"] = "rolled"
		}
		d.Query("insert into t values (0, ''); insert into other values (0)")
		for script, cause := range cases {
			m.resync().refuses(script, fault.SourceGap, cause)
		}
		m.resync().refuses("drop table t;"+plainTable+"insert into t values (1, 'a')", fault.SourceReplaced, "another by its name")
		m.resync().positions["t"] = `{"cdc":1}`
		m.refuses("do 0", fault.SourceReplaced)
		m.positions["t"] = `{"binlog":2}`
		m.refuses("do 0", fault.StoreNewer)
		for table, cause := range map[string]string{"loose": "ENGINE = InnoDB", "v": "view"} {
			m.settings = sqltest.Member("table", table)
			m.refuses("create or replace view v as select 1", fault.SourceUnprepared, cause)
		}
	})
}

func TestAFollowerTakesUpNewTablesAndColumns(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		m := d.mirrored(plainTable)
		err := m.following(3, "insert into t values (1, 'a')", "create table u (id int primary key) select 5 as id", "alter table t add n int; insert into t values (2, 'b', 3)")
		if want := []string{`t insert {"id":1,"v":"a"}`, `u snapshot {"id":5}`, `t insert {"id":2,"v":"b","n":3}`}; err != nil || !slices.Equal(m.changes(), want) {
			t.Errorf("got %q and %v", m.changes(), err)
		}
		m.settings = tableT
		sqltest.WantError(t, m.following(1, "drop table t"), fault.SourceNotFound)
	})
}

func TestTablesThatShareATargetKeepTheirOrder(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		m := d.mirrored("create table a (id int primary key)")
		m.target = "one"
		m.resync().after("insert into a values (1); delete from a; create table b like a; insert into b values (1)", `a insert {"id":1}`, `a delete {"id":1}`, `b snapshot {"id":1}`)
		before := m.positions["a"]
		m.after("insert into a values (2); insert into b values (3); insert into a values (4)", `a insert {"id":2}`, `b insert {"id":3}`, `a insert {"id":4}`)
		log := d.NewSource(tableT).(*source)
		order, related := log.Compare(before, m.positions["a"])
		if change := m.Batches[0].Changes[0]; order >= 0 || !related || log.Had(before)(change) || !log.Had(m.positions["a"])(change) {
			t.Errorf("%s and %s are ordered %d (%t), around %+v", before, m.positions["a"], order, related, change)
		}
		if mark, err := log.Mark(t.Context()); err != nil || log.Reached(before, mark) || !log.Reached(m.positions["a"], mark) {
			t.Errorf("the mark is %s (%v), and the position %s", mark, err, m.positions["a"])
		}
	})
}

// Each row is written once, so a snapshot and a log that do not meet exactly would lose or repeat one.
func TestASnapshotMeetsTheLogExactlyUnderLiveWrites(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d.Query("create table t (id int auto_increment primary key)")
		ctx, stop := context.WithCancel(t.Context())
		var writers sync.WaitGroup
		for range 3 {
			writers.Go(func() {
				for ctx.Err() == nil {
					if _, err := d.server.Run(t.Context(), d.server.Name, strings.Repeat("insert into t values ();", 20)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		var mirrors []*mirror
		var counts []int
		for range 8 {
			m := d.mirrored("do 0")
			mirrors, counts = append(mirrors, m), append(counts, len(m.read("")))
		}
		stop()
		writers.Wait()
		for i, m := range mirrors {
			if got, want := fmt.Sprint(counts[i]+len(m.read(""))), d.Query("select count(*) from t"); got != want || counts[7] == 0 {
				t.Errorf("%d rows in the snapshot and %s in all, want %s", counts[i], got, want)
			}
		}
	})
}

func TestM7CascadesAreNamedUpFront(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		m := d.mirrored(`create table p (id int primary key); create table c (id int primary key, p int, foreign key (p) references p (id) on delete cascade);
			insert into p values (1); insert into c values (1, 1)`).resync()
		// The warning is given just where the server does not log them.
		if logged := len(m.read("delete from p")) == 2; logged {
			m.warned("")
			return
		}
		m.warned(fault.SourceUnprepared, "rows of c that a foreign key deletes or updates along with those of p")
		d.WantSourceChecks(`"tables":["*"],"read":"cdc"`, "changes c: warn source.not_prepared *verify*")
	})
}

func TestAReadNeedsOnlyTheRightsThatDoctorNames(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		m := d.as("select").mirrored(plainTable + "insert into t values (1, 'a')")
		m.refuses("do 0", fault.SourceDenied, "GRANT REPLICATION CLIENT")
		for range 2 {
			d.Mend(m.CheckSource(tableT + `,"read":"cdc"`))
		}
		m.WantSourceChecks(tableT+`,"read":"cdc"`, "binary log: pass", "binlog_format: pass")
		m.after("", `t snapshot {"id":1,"v":"a"}`).after("delete from t", `t delete {"id":1,"v":"a"}`)
	})
}

func TestAPositionBelongsToItsDatabase(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		other := wrap(t, d.server.New(t)).mirrored(plainTable)
		other.positions = maps.Clone(d.mirrored(plainTable).resync().positions)
		other.refuses("do 0", fault.SourceReplaced, "another database")
	})
}

func TestAStatementIsReadAsItsSessionSpeltIt(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		m := d.mirrored("create table café (id int primary key)").resync()
		session := d.server.Session()
		session("set names latin1")
		session("truncate `caf\xe9`")
		m.after("", "café truncate {}")
		if d.maria {
			m.after("set sql_mode = 'MSSQL'; truncate [café]", "café truncate {}")
		}
		session("drop table `caf\xe9`; create table `caf\xe9` (id int)")
		m.refuses("do 0", fault.SourceReplaced)
	})
}

func TestACharacterThatUnicodeLacksStopsTheStream(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		for set, character := range map[string]string{"sjis": "8740", "cp1251": "98"} {
			m := d.mirrored("drop table if exists t; create table t (v varchar(9) character set " + set + " primary key); insert into t values ('?')")
			m.after("", `t snapshot {"v":"?"}`).refuses("insert into t values (_"+set+" x'41"+character+"')", fault.DataUnsupported, "Unicode lacks")
			_, err := d.TryRead(tableT)
			sqltest.WantError(t, err, fault.DataUnsupported, "Unicode lacks")
		}
	})
}

func TestAMaskedColumnThatIsRenamedStopsTheStream(t *testing.T) {
	each(t, func(_ *testing.T, d testDatabase) {
		d.Through(sqltest.Masked())
		d.mirrored("create table t (id int primary key, email text)").resync().
			refuses("alter table t change email mail text, add email text; insert into t values (1, 'secret', null)", fault.TrustMask, `"mail"`)
	})
}
