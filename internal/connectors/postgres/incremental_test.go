package postgres

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

const byC = `"table":"t","cursor":"c"`

func TestIncremental(t *testing.T) {
	sqltest.RunIncremental(t, func(t testing.TB) *sqltest.Database { return newDatabase(t, "").Database })
}

// The values rise, and the last two are equal to the server.
func TestACursorKeepsItsPrecisionAndItsOrder(t *testing.T) {
	d := newDatabase(t, `create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false); create domain serial_no as bigint`)
	for kind, values := range map[string]string{
		"numeric":            "1.00000000000000000000001,1.00000000000000000000002,1.00000000000000000000003,1.000000000000000000000030",
		"float8":             "-Infinity,0.3,0.30000000000000004,0.30000000000000004",
		"real":               "0.1,0.10000001,0.3,0.3",
		"timestamptz":        "-infinity,2001-02-03 04:05:06.000001+09,2001-02-03 04:05:06.000002+09,2001-02-02 19:05:06.000002Z",
		"timestamp":          "2001-02-03 04:05:06.000001,2001-02-03 04:05:06.000002,2001-02-03 04:05:06.000003,2001-02-03 04:05:06.000003",
		"date":               "0044-03-15 BC,0001-01-01,2001-02-03,2001-02-03",
		"text collate blind": ",a,B,n2,ñz,Z,z",
		"char(3)":            "a,b,c,c ",
		"bytea":              `\x00,\x0000,\xff,\xff`,
		"money":              "1,2,3000.01,3000.01",
		"serial_no":          "1,2,3,3",
	} {
		d.Query("drop table if exists t; create table t (id serial, c " + kind + ")")
		k, all := d.Track(byC), strings.Split(values, ",")
		for _, value := range append(all, all[len(all)-2]) {
			d.Query("insert into t (c) values ('" + value + "')")
			if got, err := k.Try(t.Context(), false); err != nil || len(got) != 1 {
				t.Fatalf("%s: %q gave %q and %v", kind, value, got, err)
			}
		}
		k.Expect("")
	}
}

func TestALateCommitArrivesWithinTheLookback(t *testing.T) {
	d := newDatabase(t, "create table t (id int, c timestamp); insert into t values (0, '2001-01-01 09:00'), (1, '2001-01-01 10:00:30')")
	late, err := pgconn.Connect(t.Context(), d.url)
	if err == nil {
		defer func() { _ = late.Close(context.Background()) }()
		err = late.Exec(t.Context(), "begin; insert into t values (2, '2001-01-01 10:00')").Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	k := d.Track(`"query":"select id, c from t","cursor":"c","lookback":"1m"`)
	k.Expect("insert into t values (3, '2001-01-01 10:01')", "0|2001-01-01T09:00:00", "1|2001-01-01T10:00:30", "3|2001-01-01T10:01:00")
	if err := late.Exec(t.Context(), "commit").Close(); err != nil {
		t.Fatal(err)
	}
	k.Expect("", "2|2001-01-01T10:00:00")
	k.Expect("")
}

func TestTheFutureDoesNotStallAStream(t *testing.T) {
	d := newDatabase(t, "create table t (c date); insert into t values ('infinity'), ('9999-12-31'), ('8888-01-01')")
	k := d.Track(byC)
	k.Expect("", "infinity", "9999-12-31", "8888-01-01")
	k.Expect("insert into t values ('2001-01-01'), ('infinity')", "2001-01-01", "infinity")
	k.Warned(fault.SourceCursor, "future in 4 of")
	k.Expect("")
}

func TestAPositionOutlivesAPasswordButNotItsTable(t *testing.T) {
	const setup = "create table t (c int, v int); insert into t values (1, 1); grant select on t to public"
	d := newDatabase(t, setup)
	k := d.Track(byC)
	k.Expect("", "1|1")
	k.Database = d.as("incremental_reader").Database
	k.Expect("alter table t alter v type bigint using v")
	k.Warned(fault.SourceStale, `"v"`)
	k.Database = newDatabase(t, setup).Database
	k.Refuse(fault.SourceReplaced)
	k.Database = d.Database
	d.Query("drop table t; " + setup)
	k.Refuse(fault.SourceReplaced)
}

func TestALockedTableIsBusyAndADeniedOneFailsAlone(t *testing.T) {
	d := newDatabase(t, "create table s (c int); create table t (c int); insert into s values (1); grant select on s to public")
	k := d.as("partial_reader").Track(`"tables":["*"],"cursor":"c"`)
	k.Refuse(fault.SourceDenied)
	if _, err := k.TryRead(`"tables":["*"]`); err == nil || fault.From(err, fault.Internal).Stream != "t" {
		t.Errorf("a full read gave %v", err)
	}
	holder, err := pgconn.Connect(t.Context(), d.url)
	if err == nil {
		defer func() { _ = holder.Close(context.Background()) }()
		err = holder.Exec(t.Context(), "begin; lock table t").Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	d.at(d.url + "&lock_timeout=20ms").Track(byC).Refuse(fault.SourceBusy)
}
