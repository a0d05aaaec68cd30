package sqlite

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

const byC = `"table":"t","cursor":"c"`

func TestIncremental(t *testing.T) {
	// Only then can the tests write while a poll is ending.
	sqltest.RunIncremental(t, func(t testing.TB) *sqltest.Database {
		d := newDatabase(t)
		d.Query("pragma journal_mode = wal")
		return d
	})
}

// The values rise, and the last two are equal to SQLite.
func TestACursorKeepsItsPrecisionAndItsOrder(t *testing.T) {
	d := newDatabase(t)
	for kind, values := range map[string]string{
		"real":                "-9e999,0.3,0.1 + 0.2,2460000.5000000005,2460000.5000000009,2460000.5000000009",
		"datetime":            "'2001-02-03 04:05:06','2001-02-03 04:05:06.000000001','2001-02-03 04:05:06.000000002','2001-02-03 04:05:06.000000002'",
		"text collate nocase": "'','10','9','a','B',cast(x'62ff' as text),'n2','Z','ñz','ñZ'",
		"blob":                "x'',x'00',x'0000',x'ff',x'ff'",
		"":                    "1,1.5,2,2.0",
	} {
		d.Query("drop table if exists t; create table t (id integer primary key, c " + kind + ")")
		k, all := d.Track(byC), strings.Split(values, ",")
		for _, value := range append(all, all[len(all)-2]) {
			d.Query("insert into t (c) values (" + value + ")")
			if got, err := k.Try(t.Context(), false); err != nil || len(got) != 1 {
				t.Fatalf("%s: %s gave %q and %v", kind, value, got, err)
			}
		}
		k.Expect("")
	}
}

func TestLookbackReadsEveryFormOfTime(t *testing.T) {
	d := newDatabase(t)
	for _, form := range []string{"datetime", "julianday", "unixepoch"} {
		d.Query("drop table if exists t; create table t (c)")
		k := d.Track(byC + `,"lookback":"90s"`)
		for n, minute := range []string{"10", "20", "29", "30", "29", "19"} {
			d.Query("insert into t values (" + form + "('2001-01-01 10:" + minute + "'))")
			if got, err := k.Try(t.Context(), false); err != nil || (len(got) == 1) != (n < 5) {
				t.Fatalf("%s: minute %s gave %q and %v", form, minute, got, err)
			}
		}
	}
}

func TestNoValueStallsAStreamSilently(t *testing.T) {
	k := newDatabase(t).Track(byC)
	k.Expect("create table t (c); insert into t values ('9999-12-31'), ('8888-01-01T00:00:00Z')", "9999-12-31", "8888-01-01T00:00:00Z")
	k.Expect("insert into t values ('2001-01-01')", "2001-01-01")
	k.Warned(fault.SourceCursor, "future in 2 of")
	k.Query("insert into t values (1700000000)")
	k.Refuse(fault.SourceCursor, "both numbers and text")
}

func TestAPositionMovesWithItsWorkspace(t *testing.T) {
	d := newDatabase(t)
	k := d.Track(byC)
	k.Expect("create table t (c int); insert into t values (1)", "1")
	k.Database = newDatabase(t)
	other := filepath.Join(d.Env.Workspace, "other.db")
	if err := os.Link(pathOf(d), other); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(pathOf(d), pathOf(k.Database)); err != nil {
		t.Fatal(err)
	}
	k.Expect("insert into t values (2)", "2")
	k.Address = sqltest.Member("path", other)
	k.Refuse(fault.SourceReplaced)
}

func TestTheSettingsOfAReadAreChecked(t *testing.T) {
	d := newDatabase(t)
	for settings, path := range map[string]string{
		`"read":"cdc"`: "/read", `"read":"incremental"`: "/cursor", `"cursor":"c"`: "/cursor",
		`"read":"incremental","cursor":"c","lookback":"-5m"`: "/lookback", `"read":"incremental","cursor":"c","poll":"5"`: "/poll",
	} {
		if _, err := d.TryRead(`"table":"t",` + settings); err == nil || fault.From(err, fault.Internal).ConfigPath != path {
			t.Errorf("%s gave %v, want a finding at %s", settings, err, path)
		}
	}
}
