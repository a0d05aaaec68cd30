package postgres

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

// TestAServerOfItsOwn has what needs a restart, or would disturb the other tests.
func TestAServerOfItsOwn(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a PostgreSQL server")
	}
	t.Parallel()
	server, err := pgtest.Start(pgtest.Setting("fsync", "off"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Stop() }) // a failure to remove its files is no finding
	d := database{Database: &sqltest.Database{TB: t, Env: connectortest.NewEnv(t), Source: Source(), Sink: Sink(), Query: func(sql string) string {
		rows, err := pgtest.Run(t.Context(), server.URL("postgres"), sql)
		if err != nil {
			t.Fatal(err, sql)
		}
		return rows
	}}}.at(server.URL("postgres"))
	restart := func(mode string) {
		t.Helper()
		if err := server.Restart(mode); err != nil {
			t.Fatal(err)
		}
	}
	for _, sql := range []string{simple + "create table u (id int primary key)", "alter system set max_replication_slots = 1", "alter system set max_slot_wal_keep_size = '1MB'"} {
		d.Query(sql)
	}
	m := d.mirror("t")
	mend, _, _ := strings.Cut(m.wantRefused(fault.SourceUnprepared, "wal_level is replica"), " then")
	d.Query(mend)
	restart("fast")

	d.Query("select pg_create_physical_replication_slot('other')")
	m.wantRefused(fault.SourceUnprepared, "max_replication_slots = 11")
	d.Want("select count(*) from pg_publication", "0")
	m.run("select pg_drop_replication_slot('other')").resync("t").run("").run("update t set n = 1").wantEqual()
	sqltest.WantError(t, m.of("t", "u").try(), fault.SourceUnprepared, "all 1 are in use")
	m.of("t")

	// A fast shutdown waits for a reader that has not acknowledged everything, unless that leaves.
	for _, mode := range []string{"fast", "immediate"} {
		source, ended := m.NewSource(m.tables), make(chan error, 1)
		go func() { ended <- m.read(t.Context(), source, true) }()
		d.Query("update t set n = n + 1")
		m.awaitEqual()
		restart(mode)
		sqltest.WantError(t, <-ended, fault.SourceUnreachable)
		m.run("update t set n = n + 1").wantEqual()
	}

	for range 2 {
		d.Query("update t set n = n + 1; select pg_switch_wal()")
	}
	d.Query("checkpoint")
	sqltest.WantError(t, m.try(), fault.SourceGap, "invalidated")
	m.resync("t").run("").run("update t set n = n + 1").wantEqual()
}
