package mysql

import (
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

func TestAQueryIsReadInMySQLsSyntax(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		value := setting.Part{Kind: setting.Bound, Text: `\' or 1 # `}
		read, err := d.ReadQuery(setting.Part{Text: "select 1--1 as `a;`, 'it\\'s;' as b # ;\n, \"\\\""}, value, setting.Part{Text: `\n" as c, `},
			setting.Part{Kind: setting.Bound, Type: record.Float, Text: "0.1"}, setting.Part{Text: " + 0.2 = 0.3 as d, null as e, x'ff' as f, cast(1.5 as decimal(3,2)) as g"})
		if err != nil {
			t.Fatal(err)
		}
		sqltest.WantRows(t, read, `{"a;":2,"b":"it's;","c":"\"\\' or 1 # \n","d":1,"e":null,"f":"/w==","g":1.50}`)
		for _, query := range []string{"select 1 into outfile 'x'", "select 1 /*! , 2 */", "select 1 /*M!100000 into @a */", "select 1 --;\n select 2"} {
			_, err := d.TryRead(sqltest.Member("query", query))
			sqltest.WantError(t, err, fault.SourceQuery)
		}
	})
}

func TestNoLimitOfTheServerCutsAResult(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d.Query(plainTable + "insert into t values (1, 'a'), (2, 'b'); set global sql_select_limit = 1")
		defer d.Query("set global sql_select_limit = default")
		sqltest.WantRows(t, d.Read(tableT), `{"id":1,"v":"a"}`, `{"id":2,"v":"b"}`)
		sqltest.WantRows(t, d.Read(sqltest.Member("query", `with recursive n (i) as (select 1 union all select i + 1 from n where i < 2000)
			select count(*) as a, length(group_concat(i)) as b from n`)), `{"a":2000,"b":8892}`)
		if read := d.Read(sqltest.Member("query", "select v + 0 as n from t")); len(read.Warnings) != 1 {
			t.Errorf("warned of %v", read.Warnings)
		}
	})
}

func TestAnUntrustedQueryCallsOnlyWhatComputes(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		d.Query(plainTable + "create function mine() returns int deterministic return 1")
		d.Through(trust.Terms{})
		for _, call := range []string{"mine()", d.server.Name + ".mine ()", "`mine`()", "load_file('x')", "get_lock('a', 1)", "sum (1)", d.server.Name + ".abs(1)"} {
			_, err := d.TryRead(sqltest.Member("query", "select "+call))
			sqltest.WantError(t, err, fault.TrustSQL)
		}
		d.Read(sqltest.Member("query", "with n (i) as (select 1) select COUNT(*) as a, cast(max(v) as char(3)) as b from t, n where id in (1) and not (i = 2)"))

		// A name that the server lacks could be given to a stored function.
		for _, name := range slices.Concat(harmless(d.maria)) {
			_, err := d.server.Run(t.Context(), d.server.Name, "select "+name+"()")
			if err != nil && strings.Contains(err.Error(), "does not exist") && name != "md5" && name != "sha1" { // MySQL 9.6 has these in a component
				t.Error(err)
			}
		}
	})
}

func TestDiscoverAndOtherDatabases(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		other := d.server.New(t)
		other.Query(plainTable + "insert into t values (1, 'far')")
		d.Query(`create table orders (id int primary key, updated_at timestamp null); create table loose (a int) engine = MyISAM; create view v as select id from orders;
			insert into orders values (1, null); analyze table orders`)
		d.WantStreams(d.Discover(""), "loose table [] 0 [full] []", "orders table [id] 1 [full incremental cdc] [updated_at id]", "v view [] -1 [full] []")
		read := d.Read(sqltest.Member("table", other.Name+".t"))
		d.Write(`"write":"upsert"`, read.Batches...)
		if read.Batches[0].Stream != other.Name+".t" {
			t.Errorf("the stream is %s", read.Batches[0].Stream)
		}
		user := d.as("insert")
		user.WantSourceChecks(`"table":"orders"`, "select orders: fail source.denied *GRANT SELECT*")
		d.Mend(user.CheckSource(`"table":"orders"`))
		user.WantSourceChecks(`"table":"orders"`, "select orders: pass")
	})
}

func TestCursorsOfEveryKind(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		for kind, values := range map[string][2]string{
			"timestamp(6) null": {"'2020-01-01 00:00:00.000001'", "'2020-01-01 00:00:00.000002'"}, "date": {"'2020-01-01'", "'2020-01-02'"}, "float": {"0.1", "0.10000001"},
			"bigint unsigned": {"18000000000000000001", "18000000000000000002"}, "decimal(30,20)": {"1.00000000000000000001", "1.00000000000000000002"},
			"varchar(9) character set latin1": {"'B'", "'ñ'"}, "varbinary(2)": {"x'80'", "x'ff00'"}, "year": {"2020", "2021"}, "bit(9)": {"9", "300"},
		} {
			d.Query("drop table if exists t; create table t (id int, c " + kind + ")")
			k := d.Track(tableT + `,"cursor":"c"`)
			for n, row := range []string{"1, " + values[0], "2, " + values[0], "3, " + values[1], ""} {
				d.Query(pick(row == "", "do 0", "insert into t values ("+row+")"))
				if got, err := k.Try(t.Context(), false); err != nil || len(got) != pick(row == "", 0, 1) {
					t.Errorf("%s, read %d: %q, %v", kind, n, got, err)
				}
			}
		}
		d.Query("drop table t; create table t (c enum('z','a'), at datetime); insert into t values ('a', '2020-01-01 00:10')")
		d.Track(tableT+`,"cursor":"c"`).Refuse(fault.SourceCursor, "enum")
		k := d.Track(tableT + `,"cursor":"at","lookback":"5m"`)
		k.Expect("", "a|2020-01-01T00:10:00")
		k.Expect("insert into t values ('z', '2020-01-01 00:06')", "z|2020-01-01T00:06:00")
		for _, kind := range []string{"datetime", "datetime not null", "timestamp null"} {
			k = d.Track(tableT + `,"cursor":"c"`)
			k.Expect("set sql_mode = '', time_zone = '+00:00'; drop table t; create table t (id int, c "+kind+", key (c)); insert into t values (1, '2020-01-01'), (2, 0)",
				"1|2020-01-01T00:00:00"+pick(kind[0] == 't', "Z", ""), "2|")
			k.Expect("set sql_mode = ''; insert into t values (3, 0)", "3|")
			k.Expect("")
		}
	})
}
