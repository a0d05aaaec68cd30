package postgres

import (
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
)

func TestAnUntrustedQueryCallsNothingWithEffects(t *testing.T) {
	d := newDatabase(t, `create extension dblink; create extension tablefunc; create table t (id int); create schema app;
		create function app."Act"(t) returns int language sql as 'select 1';
		create function long_`+longTail+`() returns int language sql as 'select 1'`)
	d.Env.Screen = &trust.Policy{}
	for _, query := range []string{
		"select pg_read_file('PG_VERSION')", "select * from PG_CATALOG.Pg_Ls_Dir /* */ ('.')", `select "pg_read_binary_file"('PG_VERSION')`,
		"select ('PG_VERSION'::text).pg_read_file", "select f.pg_stat_file from lower('PG_VERSION') f", `select U&"pg\005fread_file"('PG_VERSION')`,
		"select E'a'\n'\\'', pg_read_file('PG_VERSION') --'", "select pg_read_file\v('PG_VERSION')",
		"select lo_export(0, 'none')", "select lo_import('none')", "select dblink_exec('none')", "select set_config('statement_timeout', '0', true)",
		"select pg_terminate_backend(0)", "select pg_cancel_backend(0)", "select pg_reload_conf()", "select pg_advisory_lock(1)", "select pg_notify('a', 'b')",
		"select pg_stat_reset()", "select pg_create_physical_replication_slot('a')", "select pg_logical_emit_message(false, 'a', 'b')",
		"select query_to_xml('select 1', true, true, '')", "select * from ts_stat('select null::tsvector')", "select * from crosstab('select 1, 2, 3') c (a int, b int)",
		`select app."Act"(t) from t`, "select long_" + longTail + "_that_is_cut()",
	} {
		if _, err := d.TryRead(sqltest.Member("query", query)); err == nil || fault.From(err, "").Code != fault.TrustSQL {
			t.Errorf("%q gave %v", query, err)
		}
	}
	reading := sqltest.Member("query", "select length(pg_read_file('PG_VERSION')) > 0 as read")
	d.WantSourceChecks(reading, "query: fail trust.sql_refused *")
	d.WantStreams(d.Discover(reading), "query query [] -1 [] [] trust.sql_refused")
	d.Through(trust.Terms{})
	_, err := d.TryRead(reading)
	sqltest.WantError(t, err, fault.TrustSQL, "pg_read_file")
	d.Env.Screen = &trust.Policy{Trusted: true}
	sqltest.WantRows(t, d.Read(reading), `{"read":true}`)
}

// longTail fills a name that starts with long_ to the server's limit.
const longTail = "0123456789012345678901234567890123456789012345678901234567"

func TestAnUntrustedQueryHasTheOrdinaryFunctions(t *testing.T) {
	d := newDatabase(t, `create table t (id int, nextval int, system text, lastval int, j jsonb); create schema elsewhere;
		create function elsewhere.lower(int) returns int language sql as 'select 1'; create function twice(int) returns int stable language sql as 'select 2 * $1';
		create view version as select pg_read_file('PG_VERSION')`)
	d.Env.Screen = &trust.Policy{}
	for _, query := range []string{
		"select count(*), sum(id), string_agg(system, ','), percentile_cont(0.5) within group (order by id), jsonb_agg(j) from t",
		"select now(), clock_timestamp(), current_date, to_char(now(), 'YYYY'), date_trunc('day', now()), extract(year from now()), age(now())",
		"select random(), gen_random_uuid(), pg_sleep(0), pg_total_relation_size('t'), version(), twice(2) from generate_series(1, 2)",
		"select lower('A'), format('%s', 1), concat(1), regexp_replace('a', 'a', 'b'), md5('a'), split_part('a', 'a', 1), to_tsvector('a')",
		"select row_to_json(t), jsonb_path_query(j, '$'), json_build_object('a', 1), row_number() over (order by id) from t, jsonb_each(j), unnest(array[1])",
		"select nextval, t.system, t.lastval, 'pg_read_file(1)' as a, $$setval($$ as b, U&'\\0041' as c from t tablesample system (50) -- lo_export(",
		"select * from version",
	} {
		if _, err := d.TryRead(sqltest.Member("query", query)); err != nil {
			t.Errorf("%s gave %v", query, err)
		}
	}
}

func TestTheServerAlsoLimitsAQuery(t *testing.T) {
	d := newDatabase(t, "")
	limit := sqltest.Member("query", "select current_setting('statement_timeout') as limit, current_setting('transaction_read_only') as reading")
	d.Env.Screen = &trust.Policy{}
	sqltest.WantRows(t, d.at(d.url+"&statement_timeout=0&default_transaction_read_only=off").Read(limit+`,"query_timeout":"1h"`), `{"limit":"301s","reading":"on"}`)
	sqltest.WantRows(t, d.at(d.url+"&statement_timeout=1min").Read(limit), `{"limit":"1min","reading":"on"}`)
	d.Env.Screen = nil
	sqltest.WantRows(t, d.Read(limit+`,"query_timeout":"9999h"`), `{"limit":"2147483647ms","reading":"on"}`)
	_, err := d.at(d.url + "&statement_timeout=500").TryRead(sqltest.Member("query", "select pg_sleep(600)"))
	sqltest.WantError(t, err, fault.SourceTimeout)
	_, err = d.TryRead(sqltest.Member("query", "select set_config('statement_timeout', '0', true), pg_sleep(600)") + `,"query_timeout":"300ms"`)
	sqltest.WantError(t, err, fault.SourceTimeout, "300ms")
	d.await("not exists (select " + ownSessions + ")")
}
