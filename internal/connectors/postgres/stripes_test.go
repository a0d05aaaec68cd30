package postgres

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

// striped has about 25 stripes, with an empty stretch, and one whose long values are more than a connection may hold.
const striped = `create schema s; create table s.t (id int primary key, note text) with (fillfactor = 10);
	insert into s.t select g, case when g between 900 and 905 then repeat('long', 300000) else md5(g::text) end from generate_series(1, 36000) g;
	delete from s.t where id between 5000 and 9000; update s.t set note = 'moved' where id % 1000 = 1`

func idsOf(c *connectortest.Collector) (ids []int64) {
	for _, batch := range c.Batches {
		ids = append(ids, batch.Columns[0].Ints...)
	}
	return ids
}

// readStriped calls meanwhile after the first batch.
func (d database) readStriped(meanwhile func() error) (*connectortest.Collector, error) {
	out := &hook{call: sync.OnceValue(meanwhile)}
	return &out.Collector, d.NewSource(`"table":"s.t","readers":3`).Read(d.Context(), connector.ReadRequest{}, out)
}

func TestReadersGiveTheRowsOfOneSnapshotInTheirOrder(t *testing.T) {
	d := newDatabase(t, striped)
	want := idsOf(d.Read(`"table":"s.t"`))
	got, err := d.readStriped(func() error {
		d.Want("select count(*) "+ownSessions, "3")
		d.Query("delete from s.t where id > 20000; update s.t set id = -id where id < 100; insert into s.t values (0)")
		return nil
	})
	if err != nil || len(want) != 31999 || !slices.Equal(idsOf(got), want) || len(got.Warnings) > 0 {
		t.Errorf("got %d rows of %d, %v and %v", len(idsOf(got)), len(want), err, got.Warnings)
	}
	d.await("count(*) = 0 " + ownSessions)
}

func TestAReaderThatCannotConnectIsDoneWithout(t *testing.T) {
	owner := newDatabase(t, striped)
	d := owner.as("two_at_most")
	d.Query("alter role two_at_most connection limit 2; grant usage on schema s to two_at_most; grant select on s.t to two_at_most")
	got, err := d.readStriped(func() error { return nil })
	if err != nil || !slices.Equal(idsOf(got), idsOf(owner.Read(`"table":"s.t"`))) || len(got.Warnings) != 1 {
		t.Fatalf("got %d rows, %v and %v", len(idsOf(got)), err, got.Warnings)
	}
	sqltest.WantError(t, got.Warnings[0], fault.SourceBusy, "2 of 3 readers")
}

func TestWhateverStopsOneReaderFailsTheRead(t *testing.T) {
	full := errors.New("the sink is full")
	d := newDatabase(t, striped)
	if _, err := d.readStriped(func() error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	d.await("count(*) = 0 " + ownSessions)
	_, err := d.readStriped(func() error {
		d.Query("select pg_terminate_backend(pid) from (select pid " + ownSessions + " order by backend_start desc limit 1) last")
		return nil
	})
	sqltest.WantError(t, err, fault.SourceUnreachable, "s.t")
	_, err = d.readStriped(func() error {
		d.Query("alter schema s rename to old; create schema s; create table s.t (like old.t)")
		return nil
	})
	sqltest.WantError(t, err, fault.SourceBusy, "s.t")
}
