package mysql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/record"
)

// sample is a type, and pairs of a literal and the JSON that it is read as.
type sample struct {
	kind   string
	values []string
}

func of(kind string, values ...string) sample { return sample{kind, values} }

func samples(maria bool) []sample {
	all := []sample{
		of("tinyint(1)", "0", "0", "1", "1", "5", "5", "-3", "-3"),
		of("tinyint unsigned", "200", "200"), of("smallint", "-32768", "-32768"), of("smallint unsigned", "65535", "65535"),
		of("mediumint", "-8388608", "-8388608"), of("mediumint unsigned", "16000000", "16000000"), of("int(6) zerofill", "4294967295", "4294967295", "7", "7"),
		of("year", "0", "0", "2155", "2155"), of("bigint", "-9223372036854775808", "-9223372036854775808", "9007199254740995", "9007199254740995"),
		of("bigint unsigned", "18000000000000000001", "18000000000000000001", "0", "0"),
		of("bit", "1", "true", "0", "false"), of("bit(11)", "1027", "1027"), of("bit(64)", "18446744073709551615", "18446744073709551615"),
		of("decimal(40,18)", "0.000000000000000007", "0.000000000000000007", "-1234567890123456789012.5", "-1234567890123456789012.500000000000000000"),
		of("decimal(6,2) zerofill", "1.5", "1.50", "0", "0.00"), of("decimal(20,0)", "-10", "-10"),
		of("float", "0.1", "0.1", "16777216", "16777216", "1.2345678e-30", "1.2345678e-30"), of("float(7,2)", "12.35", "12.35"),
		of("double", "0.30000000000000004e0", "0.30000000000000004", "-1.5e300", "-1.5e+300"),
		of("date", "'2031-02-03'", `"2031-02-03"`, "'0001-01-01'", `"0001-01-01"`),
		of("datetime", "'2031-02-03 04:05:06'", `"2031-02-03T04:05:06"`, "'1000-01-01'", `"1000-01-01T00:00:00"`),
		of("datetime(6)", "'9999-12-31 23:59:59.999999'", `"9999-12-31T23:59:59.999999"`, "'1969-12-31 23:59:59.5'", `"1969-12-31T23:59:59.5"`),
		// The server's zone is +09:30.
		of("timestamp(3) null", "'2031-02-03 04:05:06.007'", `"2031-02-02T18:35:06.007Z"`, "'1970-01-01 09:30:01'", `"1970-01-01T00:00:01Z"`),
		of("time", "'-838:59:59'", `"-838:59:59"`, "'0:00'", `"00:00:00"`, "'24:00'", `"24:00:00"`),
		of("time(2)", "'-00:00:00.01'", `"-00:00:00.01"`, "'12:34:56.5'", `"12:34:56.5"`), of("time(6)", "'-100:00:00.000001'", `"-100:00:00.000001"`),
		of("char(4)", "'a  '", `"a"`, "''", `""`), of("char(255)", "'😀 é'", `"😀 é"`), of("varchar(9)", `' a\t\\\'\0 '`, `" a\t\\'\u0000 "`, `'\\N'`, `"\\N"`),
		of("varchar(9) character set latin1", "'crème €'", `"crème €"`, "_latin1 x'81'", "\"\u0081\""), of("text character set cp1251", "'Привет'", `"Привет"`),
		of("varchar(9) character set gbk", "'中文a'", `"中文a"`), of("tinytext character set sjis", `'表\\'`, `"表\\"`), of("char(3) character set utf16", "'a😀'", `"a😀"`),
		of("varchar(3) character set ucs2", "'ab'", `"ab"`), of("char(3) character set utf32", "'a'", `"a"`), of("mediumtext character set utf8mb3", "'é\n'", `"é\n"`),
		of("enum('lo','hi','3','it''s')", "'hi'", `"hi"`, "'3'", `"3"`, "4", `"it's"`), of("enum('é','€') character set latin1", "'€'", `"€"`),
		of("enum('a','😀')", "2", `"😀"`), of("set('x','y','é') character set latin1", "'é,x'", `"x,é"`, "''", `""`),
		of("binary(4)", "x'00ff'", `"AP8AAA=="`), of("varbinary(4)", "x'5c0900'", `"XAkA"`, "''", `""`), of("blob", "x'00ff5c80'", `"AP9cgA=="`),
		of("point", "point(1, 2)", `"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="`),
		of("json", `'{"a": [1, 2.5, null], "bb": "x\\n, \\"é\\": 😀", "ccc": 9007199254740997}'`, `{"a": [1, 2.5, null], "bb": "x\n, \"é\": 😀", "ccc": 9007199254740997}`,
			"'null'", "null", "'[1.0, true, {}]'", "[1.0, true, {}]"),
	}
	if maria {
		return append(all, of("uuid", "'123e4567-e89b-12d3-a456-426614174000'", `"123e4567-e89b-12d3-a456-426614174000"`, "'01890a5d-ac96-774b-bcce-b302099a8057'", `"01890a5d-ac96-774b-bcce-b302099a8057"`),
			of("inet6", "'2001:db8::'", `"2001:db8::"`, "'::1.2.3.4'", `"::102:304"`), of("inet4", "'10.0.0.0'", `"10.0.0.0"`),
			of("varchar(9) collate utf8mb4_uca1400_ai_ci", "'é'", `"é"`))
	}
	return append(all, of("json", "json_array(1.50, cast('2031-02-03' as date), 1e100, -1)", `[1.50, "2031-02-03", 1e100, -1]`))
}

// fillSamples makes a table with a column for each sample, and returns the SQL of its rows and their JSON.
func (d testDatabase) fillSamples() (insert string, want []string) {
	const rows = 5
	all := samples(d.maria)
	var columns []string
	literals := make([][]string, rows)
	for row := range rows {
		cells := []string{fmt.Sprintf(`"id":%d`, row)}
		literals[row] = []string{fmt.Sprint(row)}
		for i, s := range all {
			pair := []string{"null", "null"}
			if 2*row < len(s.values) {
				pair = s.values[2*row:]
			}
			if literals[row], cells = append(literals[row], pair[0]), append(cells, fmt.Sprintf(`"c%d":%s`, i, pair[1])); row == 0 {
				columns = append(columns, fmt.Sprintf("c%d %s", i, s.kind))
			}
		}
		want, insert = append(want, "{"+strings.Join(cells, ",")+"}"), insert+"insert into t values ("+strings.Join(literals[row], ", ")+");"
	}
	d.Query("create table t (id int primary key, " + strings.Join(columns, ", ") + ")")
	return insert, want
}

// wantCells says where two long rows part.
func wantCells(t testing.TB, how string, got, want []string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d rows, want %d", how, len(got), len(want))
	}
	for row := range want {
		cells := strings.Split(got[row], `,"c`)
		for i, cell := range strings.Split(want[row], `,"c`) {
			if i >= len(cells) || cells[i] != cell {
				t.Errorf("%s, row %d: got %s, want %s", how, row, cells[min(i, len(cells)-1)], cell)
			}
		}
	}
}

// M1, M2, M3, T2, T8 and T9.
func TestSnapshotAndStreamAgreeOnEveryType(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		insert, want := d.fillSamples()
		m := d.mirrored(insert)
		m.read("")
		wantCells(t, "the snapshot", connectortest.Lines(m.Batches...), want)
		schema := m.Batches[0].Schema
		m.read("delete from t;" + insert)
		wantCells(t, "the stream", connectortest.Lines(m.Batches...), append(want, want...))
		if !m.Batches[0].Schema.Equal(schema) {
			t.Errorf("the stream has\n%+v\nand the snapshot\n%+v", m.Batches[0].Schema, schema)
		}
		var byCursor connectortest.Collector
		if err := d.NewSource(tableT+`,"read":"incremental","cursor":"id"`).Read(t.Context(), connector.ReadRequest{From: connector.Positions{}}, &byCursor); err != nil {
			t.Fatal(err)
		}
		wantCells(t, "by cursor", connectortest.Lines(byCursor.Batches...), want)
		d.WantDescribedAsRead(tableT)
	})
}

func TestEveryTypeIsCopiedAsItIs(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		insert, want := d.fillSamples()
		d.Query(insert + "create table alike like t")
		rows := d.Read(tableT).Batches[0]
		many := rows.Take(make([]int, 60))
		for i := range many.Columns {
			many.Columns[i] = record.NewColumn(many.Columns[i].Type, 0)
			for row := range many.Rows {
				many.Columns[i].AppendFrom(&rows.Columns[i], row%rows.Rows)
			}
		}
		for row := range many.Rows {
			many.Columns[0].Ints[row] = int64(row)
		}
		for _, how := range []struct {
			settings string
			rows     *record.Batch
		}{{`"table":"made"`, rows}, {`"table":"made","write":"upsert"`, rows}, {`"table":"loaded"`, many}, {`"table":"alike","write":"overwrite"`, many}} {
			d.Write(how.settings, how.rows)
			table, _, _ := strings.Cut(how.settings, ",")
			wantCells(t, how.settings, connectortest.Lines(d.Read(table).Batches[0].Slice(0, len(want))), want)
		}
		d.Want("select column_type from information_schema.columns where table_schema = database() and table_name = 'made' and column_name in ('c9', 'c13', 'c22', 'c37') order by ordinal_position",
			pick(d.maria, "bigint(20) unsigned", "bigint unsigned"), "decimal(40,18)", "timestamp(3)", "enum('lo','hi','3','it''s')")
	})
}

// T7.
func TestZeroDatesFollowOnePolicyOnBothPaths(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		const insert = `set sql_mode = 'ALLOW_INVALID_DATES'; delete from t;
			insert into t values (1, '0000-00-00', '2030-00-09 01:02:03', 0), (2, '2030-02-31', '2030-01-00', 0), (3, '2030-01-09', '2030-01-09', '2030-01-09 09:30')`
		d.Query("set sql_mode = ''; create table t (id int primary key, d date not null, dt datetime not null, ts timestamp not null default 0);" + insert)
		const last = `{"id":3,"d":"2030-01-09","dt":"2030-01-09T00:00:00","ts":"2030-01-09T00:00:00Z"}`
		for policy, want := range map[string][]string{
			"nullify": {`{"id":1,"d":null,"dt":null,"ts":null}`, `{"id":2,"d":null,"dt":null,"ts":null}`, last},
			"text": {`{"id":1,"d":"0000-00-00","dt":"2030-00-09T01:02:03","ts":"0000-00-00T00:00:00Z"}`,
				`{"id":2,"d":"2030-02-31","dt":"2030-01-00T00:00:00","ts":"0000-00-00T00:00:00Z"}`, last},
		} {
			m := d.mirrored("do 0")
			m.settings += `,"zero_dates":"` + policy + `"`
			for _, script := range []string{"", insert} {
				m.read(script)
				lines := connectortest.Lines(m.Batches...)
				wantCells(t, policy, lines[len(lines)-3:], want)
				m.warned(fault.DataUnsupported, pick(policy == "text", nil, []string{`"d" of t: 2`, `"dt" of t: 2`, `"ts" of t: 2`})...)
			}
			m.settings = tableT + `,"zero_dates":"fail"`
			m.refuses(insert, fault.DataUnsupported, `"d"`, "zero_dates")
		}
		_, err := d.TryRead(tableT + `,"zero_dates":"fail"`)
		sqltest.WantError(t, err, fault.DataUnsupported, "row 1", "zero_dates")
		if d.maria { // which alone has the first second of 1970
			d.mirrored("drop table t; create table t (ts timestamp(1) null)").resync().after("insert into t values ('1970-01-01 09:30:00.5')", `t insert {"ts":"1970-01-01T00:00:00.5Z"}`)
		}
	})
}

func TestAValueThatTheServerWouldChangeIsRefused(t *testing.T) {
	each(t, func(t *testing.T, d testDatabase) {
		for i, c := range [][3]string{
			{"tinyint", "int", "128"}, {"int unsigned", "int", "-1"}, {"int", "decimal", "1.5"}, {"bigint unsigned", "decimal", "18446744073709551616"}, {"bit(2)", "int", "4"},
			{"decimal(5,2)", "decimal", "0.125"}, {"decimal(5,2)", "decimal", "NaN"}, {"float", "float", "0.1234567891"}, {"double(5,1)", "float", "0.25"}, {"year", "int", "31"},
			{"datetime", "timestamp", "2031-02-03T04:05:06.5"}, {"datetime(6)", "timestamptz", "2031-02-03T04:05:06Z"}, {"date", "timestamp", "2031-02-03T04:05:06"},
			{"date", "date", "infinity"}, {"timestamp null", "timestamptz", "1960-01-01T00:00:00Z"}, {"timestamp not null default now()", "timestamptz", ""},
			{"time", "time", "04:05:06.5"}, {"time", "string", "839:00:00"}, {"char(4)", "string", "a "}, {"varchar(2)", "string", "ab  "}, {"binary(4)", "bytes", "AA=="},
			{"enum('a','b')", "string", "A"}, {"enum('a','b')", "int", "2"}, {"set('a','b')", "string", "b,a"}, {"varchar(9) character set latin1", "string", "😀"},
			{"json", "json", `{"a":1,"a":2}`}, {"int not null", "int", ""}, {"int auto_increment unique", "int", ""},
		} {
			table := fmt.Sprint("t", i)
			d.Query("create table " + table + " (v " + c[0] + ")")
			for _, count := range []int{1, 60} {
				rows := d.Batch("v:"+c[1], []any{pick[any](c[2] == "", nil, c[2])}).Take(make([]int, count))
				if err := d.TryWrite(sqltest.Member("table", table)+`,"write":"append","on_drift":"ignore"`, rows); err == nil || fault.From(err, "").Code != fault.SinkRejected {
					t.Errorf("%d of %q gave %v, and stored %q", count, c, err, d.Query("select v from "+table+" limit 1"))
				}
			}
		}
	})
}
