package postgres

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

func TestAPublicationChoosesTheTables(t *testing.T) {
	d := newDatabase(t, simple+`create schema s; create table s.u (id int primary key); create table v (id int primary key);
		create table p (id int primary key) partition by range (id); create table p1 partition of p for values from (0) to (10);
		create publication "Two" for table t, s.u; create publication parts for table p; create publication every for all tables; create publication empty;
		create publication filtered for table t where (id > 1), v; create publication listed for table t (id);
		create publication leaf for table p, p1 where (id > 1); create publication inserts for table t with (publish = 'insert')`)
	const cdc = `"read":"cdc","publication":`
	for settings, want := range map[string]string{
		`"Two"`: "t s.u", `"Two","table":"s.u"`: "s.u", `"Two","tables":["*"]`: "t", `"parts"`: "p", `"every"`: "p t v s.u", `"filtered","table":"v"`: "v",
	} {
		var streams []string
		for _, batch := range d.Read(cdc + settings).Batches {
			streams = append(streams, batch.Stream)
		}
		if got := strings.Join(streams, " "); got != want {
			t.Errorf("%s read %s, want %s", settings, got, want)
		}
	}
	for _, c := range []struct {
		settings string
		code     fault.Code
		words    string
	}{
		{`"two"`, fault.SourceNotFound, "no publication"},
		{`"empty"`, fault.SourceNotFound, "no table to read"},
		{`"Two","table":"v"`, fault.SourceNotFound, `has no table "v"`},
		{`"filtered"`, fault.ConfigUnsupported, "row filter for t"},
		{`"leaf"`, fault.ConfigUnsupported, "row filter for p"},
		{`"listed"`, fault.ConfigUnsupported, "column list for t"},
		{`"inserts"`, fault.ConfigUnsupported, "ALTER PUBLICATION inserts SET"},
	} {
		_, err := d.TryRead(cdc + c.settings)
		sqltest.WantError(t, err, c.code, c.words)
	}
}
