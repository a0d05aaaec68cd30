package postgres

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/record"
)

const binaryColumns = `
	create schema kinds; create type kinds.mood as enum ('sad', 'it''s ok'); create domain price as numeric(12,2) not null default 1 check (value >= 0);
	create table t (id bigint primary key, b bool, i2 smallint, i4 int, f4 real, f8 float8, n numeric, wide numeric(40,18), round numeric(3,-2), m money,
		s text, v varchar(5), c char(4), nm name, y bytea, d date, tm time(3), ts timestamp, tz timestamptz, u uuid, j json, jb jsonb, e kinds.mood, p price, "Odd ""name" text);
	insert into t values
		(9007199254740995, true, -32768, 2147483647, 0.1, 'NaN', 'NaN', 0.000000000000000007, 12300, '-92233720368547758.08', E'tab\t"é"\n\\N\r\\.', 'ab  ', 'ab', 'n',
			'\x00ff5c80', '0044-03-15 BC', '24:00', '4714-11-24 00:00 BC', 'infinity', gen_random_uuid(), ' {"a": 1, "a":"\u0000"} ', '{"k": 9007199254740997}', 'it''s ok', 0.1, ''),
		(2, false, 0, 0, 7.038531e-26, '-Infinity', '-Infinity', 1234567890123456789012.5, 0, 0.01, '', '', '', '', '', '5874897-12-31', '00:00:00.001',
			'-infinity', '12345-02-03 04:05:06.000007+09:30', null, 'null', 'null', 'sad', 0, null),
		(3, null, null, null, '-0', 5e-324, 1e-300, null, null, null, null, null, null, null, null, '-infinity', null, null, '0001-01-01 00:00:01+00 BC', null, null, null, null, 5, null);`

const textColumns = `
	create type pair as (m kinds.mood, tags text[], at timestamptz); create type span as range (subtype = float8); create domain ids as int[];
	alter table t add iv interval, add day interval day, add r tstzrange, add fr span, add mr int4multirange, add ip inet, add net cidr, add bits bit(3), add vb varbit, add ttz timetz(2),
		add pr pair, add pt point, add x xml, add tv tsvector, add o oid, add ch "char", add ai int[], add at text[], add aj json[], add ay bytea[], add af float4[], add an numeric(5,2)[],
		add atz timestamptz[], add ae kinds.mood[], add ap pair[], add ab box[], add am money[], add abool bool[], add nested ids[];
	update t set iv = '-1 mon 2 days -00:00:00.000001', day = '3 days', r = '[2031-02-03 04:05+09:30,)', fr = '[0.1,0.30000000000000004]', mr = '{[1,3),[5,9)}', ip = '10.0.0.1', net = '10/8',
		bits = '101', vb = '', ttz = '04:05:06.78+09:30', pr = row('sad', '{"a b",NULL}', '2031-02-03 00:00+00'), pt = '(0.1,2)', x = 'a<b/>', tv = 'a:1 b', o = 4294967295, ch = 'x',
		ai = '{{1,NULL},{3,4}}', at = array['', 'NULL', null, 'a,"b"\{', ' x ', E'\n'], aj = array['{"a": [1]}', '"s"', '1.0']::json[], ay = array['\x00ff'::bytea, ''], af = '{0.1,NaN}',
		an = '{0.10,NaN}', atz = '{"2031-02-03 04:05+00",infinity,"0044-03-15 00:00+00 BC"}', ae = '{sad}', ap = array[row(null, null, null)::pair], ab = '{(1,1),(0,0);(2,2),(1,1)}',
		am = '{1234.5}', abool = '{t,f}', nested = array['{1,2}'::ids, '{}'::ids] where id = 2;
	update t set pr = row(null, null, null), ai = '[0:1]={1,2}', at = '{}', aj = array['[1]', 'null', null, ' 2']::json[], an = '[-1:-1][2:3]={{1,2}}' where id = 3`

const oddSettings = `do $$ declare s text; begin foreach s in array array['DateStyle = ''SQL, DMY''', 'IntervalStyle = sql_standard', 'bytea_output = escape',
	'extra_float_digits = -5', 'client_encoding = LATIN1', 'TimeZone = ''Asia/Kolkata''', 'search_path = kinds, public', 'array_nulls = off', 'xmloption = document',
	'standard_conforming_strings = off'] loop execute format('alter database %I set %s', current_database(), s); end loop; end $$`

func TestEveryTypeIsKeptBetweenDatabases(t *testing.T) {
	const dump = `set client_encoding = 'UTF8'; set extra_float_digits = 3; set search_path = public; select t::text from t order by id;
		select attname, format_type(atttypid, atttypmod) from pg_attribute where attrelid = 't'::regclass and attnum > 0 order by attnum;
		select pg_get_constraintdef(oid) from pg_constraint where connamespace = 'public'::regnamespace order by 1`
	for name, setup := range map[string]string{"binary": binaryColumns, "text": binaryColumns + textColumns} {
		t.Run(name, func(t *testing.T) {
			from, to := newDatabase(t, setup), newDatabase(t, "")
			usual := connectortest.Lines(from.Read(tableT).Batches...)
			from.Query(oddSettings)
			to.Query(oddSettings)
			sqltest.WantRows(t, from.Read(tableT), usual...)
			for _, mode := range []string{"append", "upsert", "overwrite"} {
				if err := sqltest.Copy(t, from.NewSource(tableT), to.NewSink(`"on_drift":"fail","write":"`+mode+`"`)); err != nil {
					t.Fatal(mode, err)
				}
				to.Want(dump, from.Query(dump))
			}
		})
	}
}

func TestValuesAppearInTheirPlainForms(t *testing.T) {
	d := newDatabase(t, binaryColumns+textColumns)
	rows := map[string]map[string]json.RawMessage{}
	read := d.Read(tableT)
	for _, line := range connectortest.Lines(read.Batches...) {
		var row map[string]json.RawMessage
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err, line)
		}
		rows[string(row["id"])] = row
	}
	for id, cells := range map[string]map[string]string{
		"9007199254740995": {"f4": `0.1`, "f8": `"NaN"`, "wide": `0.000000000000000007`, "y": `"AP9cgA=="`, "d": `"-0043-03-15"`, "tz": `"infinity"`, "p": `0.10`, "m": `-92233720368547758.08`},
		"2": {
			"ai": `[[1,null],[3,4]]`, "at": `["","NULL",null,"a,\"b\"\\{"," x ","\n"]`, "aj": `[{"a": [1]},"s",1.0]`, "ay": `["AP8=",""]`, "an": `[0.10,"NaN"]`, "abool": `[true,false]`,
			"atz": `["2031-02-03T04:05:00Z","infinity","0044-03-15 00:00:00+00 BC"]`, "ip": `"10.0.0.1"`, "iv": `"-1 mons +2 days -00:00:00.000001"`,
		},
		"3": {"ai": `"[0:1]={1,2}"`, "at": `[]`, "pr": `"(,,)"`},
	} {
		for name, want := range cells {
			if got := string(rows[id][name]); got != want {
				t.Errorf("%s of row %s is %s, want %s", name, id, got, want)
			}
		}
	}
	schema := read.Batches[0].Schema
	want := record.Field{Name: "wide", Type: record.Decimal, Precision: 40, Scale: 18, Native: record.Native{System: "postgres", Name: "numeric(40,18)"}}
	if got := schema.Fields[schema.Index("wide")]; got != want {
		t.Errorf("got %+v", got)
	}
}

func TestDriftIsDecidedByValues(t *testing.T) {
	d := newDatabase(t, "create domain cents as numeric(5,2)")
	for _, c := range []struct{ declared, stored, column, value, want string }{
		{"date", "2030-01-01", "string", "2031-02-03", "date 2030-01-01 2031-02-03"},
		{"smallint", "1", "int", "5", "smallint 1 5"},
		{"smallint", "1", "int", "70000", "integer 1 70000"},
		{"integer", "1", "decimal", "5.0", "integer 1 5"},
		{"bigint", "1", "float", "4.5", "numeric 1 4.5"},
		{"numeric(12,2)", "0.10", "decimal", "0.120", "numeric(12,2) 0.10 0.12"},
		{"numeric(12,2)", "0.10", "decimal", "0.125", "numeric 0.10 0.125"},
		{"numeric(4,2)", "0.10", "int", "100", "numeric 0.10 100"},
		{"numeric(3,-2)", "100", "int", "150", "numeric 100 150"},
		{"timestamp(0)", "2030-01-01", "timestamp", "2031-02-03T04:05:06.000007", "timestamp without time zone 2030-01-01 00:00:00 2031-02-03 04:05:06.000007"},
		{"date", "2030-01-01", "timestamp", "2031-02-03T04:05:06", "timestamp without time zone 2030-01-01 00:00:00 2031-02-03 04:05:06"},
		{"real", "0.1", "float", "0.3", "real 0.1 0.3"},
		{"real", "0.1", "float", "0.30000000000000004", "double precision 0.1 0.30000000000000004"},
		{"float8", "0.30000000000000004", "int", "9007199254740993", "numeric 0.30000000000000004 9007199254740993"},
		{"varchar(3)", "a", "string", "ééé", "character varying(3) a ééé"},
		{"varchar(3)", "a", "string", "abc  ", "text a abc  "},
		{"char(2)", "a", "string", "abc", "bpchar a  abc"},
		{"interval(0)", "1s", "string", "00:00:01.5", "interval 00:00:01 00:00:01.5"},
		{"interval day", "1 day", "string", "3 hours", "interval 1 day 03:00:00"},
		{"int[]", "{1}", "json", "[[1, null]]", "integer[] {1} {{1,NULL}}"},
		{"smallint[]", "{1}", "json", "[70000]", "integer[] {1} {70000}"},
		{"int[]", "{1}", "json", `["a \"b\""]`, `text[] {1} {"a \"b\""}`},
		{"numeric(5,2)[]", "{1}", "string", "{ 0.125 }", "numeric[] {1.00} {0.125}"},
		{"cents", "1", "decimal", "0.125", ""},
		{"money", "1", "decimal", "0.125", ""},
		{"date", "2030-01-01", "string", "n/a", ""},
		{"timestamptz", "2030-01-01", "timestamp", "2031-02-03T04:05:06", ""},
		{"int[]", "{1}", "json", `{"a":1}`, ""},
	} {
		d.Query("drop table if exists t; create table t (id int default 2, v " + c.declared + "); insert into t values (1, '" + c.stored + "')")
		err := d.TryWrite(appending, d.Batch("v:"+c.column, []any{c.value}))
		switch {
		case c.want == "":
			sqltest.WantError(t, err, fault.SinkRejected, "row 1", "does not fit")
		case err != nil:
			t.Errorf("%s into %s: %v", c.value, c.declared, err)
		default:
			d.Want(`select format_type(atttypid, atttypmod) || (select string_agg(format(' %s', v), '' order by id) from t)
				from pg_attribute where attrelid = 't'::regclass and attname = 'v'`, c.want)
		}
	}
}

func TestANewColumnWidensToTextInOneSpelling(t *testing.T) {
	d := newDatabase(t, "")
	typed := d.Batch("b:bool y:bytes tz:timestamptz n:decimal", []any{true, []byte{0, 0xff}, "2031-02-03T04:05:06.5Z", "0.10"})
	d.Write(tableT, typed, d.Batch("b:string y:string tz:string n:string", []any{"-", "-", "-", "-"}), typed)
	d.Want("select distinct * from t order by 1", "-|-|-|-", "true|AP8=|2031-02-03T04:05:06.5Z|0.10")
}

func TestWhatPostgreSQLWouldDamageIsRejected(t *testing.T) {
	d := newDatabase(t, "")
	for _, c := range []struct{ column, value, phrase string }{
		{"v:string", "a\x00b", "NUL"},
		{"v:json", `{"k":"\u0000"}`, "NUL"},
		{"v:json", `["\ud800"]`, "surrogate"},
		{"v:json", `[{"a":{"a":1},"b":2,"\u0061":3}]`, "same key twice"},
	} {
		sqltest.WantError(t, d.TryWrite(tableT, d.Batch(c.column, []any{nil}, []any{c.value})), fault.SinkRejected, "row 2", c.phrase)
	}
	sqltest.WantError(t, d.TryWrite(tableT, d.Batch(strings.Repeat("é", 32)+":int", []any{1})), fault.DataUnsupported, "63 bytes")
	d.Write(tableT, d.Batch("j:json y:bytes", []any{`{"a":{"a":"\\u0000"}}`, []byte{0}}))
	d.Want("select * from t", `{"a": {"a": "\\u0000"}}|\x00`)

	_, err := d.TryRead(sqltest.Member("query", "select '294276-12-31'::timestamp as far"))
	sqltest.WantError(t, err, fault.DataUnsupported, `"far"`)
}

func TestATypeOfTheSameNameIsNotTrusted(t *testing.T) {
	from := newDatabase(t, "create domain price as numeric(5,3); create table t (v price[]); insert into t values ('{0.125}')")
	to := newDatabase(t, "create domain price as numeric(5,2)")
	sqltest.WantError(t, sqltest.Copy(t, from.NewSource(tableT), to.NewSink(tableT)), fault.SinkRejected, "does not fit")
}

func TestAMissingExtensionIsNamed(t *testing.T) {
	from, to := newDatabase(t, "create extension citext; create table t (v citext[])"), newDatabase(t, "")
	sqltest.WantError(t, sqltest.Copy(t, from.NewSource(tableT), to.NewSink(tableT)), fault.DataUnsupported, `CREATE EXTENSION "citext"`)
}
