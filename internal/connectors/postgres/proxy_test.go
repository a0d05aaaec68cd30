package postgres

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

// through returns the database as it is reached over a new cable.
func (d database) through() database {
	address, sabotage := sqltest.Cable(d, d.url, func(reply []byte) bool { return bytes.HasSuffix(reply[:len(reply)-1], []byte("Z\x00\x00\x00\x05")) })
	reached := d.at(address)
	reached.Sabotage = sabotage
	return reached
}

func TestAFullAppendLearnsWhatBecameOfItsCommit(t *testing.T) {
	d := newDatabase(t, "create table t (id int)").through()
	stored := 0
	for step, struck := 0, true; struck; step++ {
		writer, err := d.NewSink(appending).Open(t.Context(), connector.OpenRequest{})
		if err != nil {
			t.Fatal(err)
		}
		if err := writer.Write(t.Context(), d.Rows("id:int | 1")[0], nil); err != nil {
			t.Fatal(err)
		}
		mend := d.Sabotage(step)
		err = writer.Commit(t.Context())
		if struck = mend(); err == nil {
			stored++
		} else {
			sqltest.WantError(t, err, fault.SinkUnreachable)
		}
		_ = writer.Close()
		d.Want("select count(*) from t", strconv.Itoa(stored))
	}
	if stored != 2 {
		t.Errorf("%d commits succeeded, want the one that lost its reply and the one that was left alone", stored)
	}
}
