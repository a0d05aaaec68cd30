package postgres

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// hook is an Output that calls a function after each batch.
type hook struct {
	connectortest.Collector
	call func() error
}

func (h *hook) Emit(batch *record.Batch) error { return errors.Join(h.Collector.Emit(batch), h.call()) }

func (d database) await(condition string) {
	d.Helper()
	for deadline := time.Now().Add(20 * time.Second); d.Query("select "+condition) != "t"; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatalf("still not: %s", condition)
		}
	}
}

const ownSessions = "from pg_stat_activity where datname = current_database() and application_name = 'penstock'"

func TestSchemasPartitionsAndHeirs(t *testing.T) {
	d := newDatabase(t, `create schema sales; create table sales.orders (id int); create table "a.b" (id int);
		create table p (id int primary key) partition by list (id); create table p1 partition of p for values in (1); insert into p values (1);
		create table parent (id int primary key); create table heir (extra int) inherits (parent); insert into parent values (1); insert into heir values (1, 2);
		create materialized view m as select 1 as id`)
	for tables, want := range map[string][]string{
		`"*"`: {`"a.b"`, "heir", "p", "parent"}, `"p?"`: {"p1"}, `"p","p1"`: {"p", "p1"}, `"sales.*"`: {"sales.orders"},
		`"*.*s"`: {"sales.orders"}, `"public.p","m","a.b"`: {"p", "m", `"a.b"`},
	} {
		var streams []string
		for _, batch := range d.Read(`"tables":[` + tables + `]`).Batches {
			streams = append(streams, batch.Stream)
		}
		if !slices.Equal(streams, want) {
			t.Errorf("%s read %q, want %q", tables, streams, want)
		}
	}
	to := newDatabase(t, "")
	if err := sqltest.Copy(t, d.NewSource(`"tables":["*.*"]`), to.NewSink(`"write":"append"`)); err != nil {
		t.Fatal(err)
	}
	to.Want(`select (select count(*) from p), (select count(*) from parent), (select count(*) from sales.orders, public."a.b")`, "1|2|0")
	sqltest.WantError(t, d.TryWrite(`"table":"parent","write":"overwrite"`, d.Batch("id:int", []any{5})), fault.SinkFailed, "inherit")
}

func TestTablesAreReadInOneSnapshot(t *testing.T) {
	d := newDatabase(t, "create table a (id int); create table b (id int)")
	out := &hook{call: func() error {
		d.Query("insert into b values (1)")
		return nil
	}}
	if err := d.NewSource(`"tables":["a","b"]`).Read(t.Context(), connector.ReadRequest{}, out); err != nil {
		t.Fatal(err)
	}
	sqltest.WantRows(t, &out.Collector)
	d.Want("select count(*) from b", "2")
}

func TestATableBeingRefilledIsNeverReadAsEmpty(t *testing.T) {
	d := newDatabase(t, "create table t (id int); create view v as table t; create table other (id int)")
	refiller := d.session()
	for _, settings := range []string{tableT, `"query":"table t"`, `"tables":["other","t"]`, `"tables":["other","v"]`} {
		refiller("begin; truncate t; insert into t values (1) returning id")
		var read *connectortest.Collector
		done := make(chan error)
		go func() {
			var err error
			read, err = d.TryRead(settings)
			done <- err
		}()
		d.await("exists (select " + ownSessions + " and wait_event_type = 'Lock')")
		refiller("commit; select 1")
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		sqltest.WantRows(t, read, `{"id":1}`)
	}
}

func TestAFailureAfterSomeRowsFailsTheRead(t *testing.T) {
	d := newDatabase(t, "")
	_, err := d.TryRead(sqltest.Member("query", "select 1 / (100000 - i) from generate_series(1, 100000) i"))
	sqltest.WantError(t, err, fault.SourceFailed, "division by zero")

	out := &hook{call: func() error {
		d.Query("select pg_terminate_backend(pid) " + ownSessions)
		return nil
	}}
	err = d.NewSource(sqltest.Member("query", "select generate_series(1, 1000000000)")).Read(t.Context(), connector.ReadRequest{}, out)
	sqltest.WantError(t, err, fault.SourceUnreachable)
}

func TestStoppingEndsTheServersWork(t *testing.T) {
	d := newDatabase(t, "")
	source := d.NewSource(sqltest.Member("query", "select i, pg_sleep((i - 1) * 600) as nap from generate_series(1, 2) i"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, want := range []error{errors.New("enough"), context.Canceled} {
		out := &hook{call: func() error {
			d.await("exists (select " + ownSessions + " and wait_event = 'PgSleep')")
			if errors.Is(want, context.Canceled) {
				cancel()
				return nil
			}
			return want
		}}
		if err := source.Read(ctx, connector.ReadRequest{Preview: true}, out); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		sqltest.WantRows(t, &out.Collector, `{"i":1,"nap":""}`)
		d.await("not exists (select " + ownSessions + ")")
	}
}

func TestADirectiveWorksInATypedLiteral(t *testing.T) {
	read, err := newDatabase(t, "").ReadQuery(setting.Part{Text: "select date '"}, setting.Part{Kind: setting.Bound, Text: "2031-02-03"},
		setting.Part{Text: "' + "}, setting.Part{Kind: setting.Bound, Type: record.Int, Text: "1"}, setting.Part{Text: " as day"})
	if err != nil {
		t.Fatal(err)
	}
	sqltest.WantRows(t, read, `{"day":"2031-02-04"}`)
}

func TestWhatAUserMayNotReadIsNeverPassedOverQuietly(t *testing.T) {
	d := newDatabase(t, "create table hidden (id int); create table t as select generate_series(1, 2) id; alter table t enable row level security; create policy one on t using (id = 1)")
	user := d.as("reader")
	d.Query("grant select on t to public")
	_, err := user.TryRead(`"tables":["*"]`)
	sqltest.WantError(t, err, fault.SourceDenied, "hidden")
	read := user.Read(tableT)
	sqltest.WantRows(t, read, `{"id":1}`)
	sqltest.WantError(t, read.Warnings.Err(), fault.DataSkipped, "row-level security")
	sqltest.WantError(t, user.TryWrite(appending, d.Batch("id:int", []any{1})), fault.SinkDenied)
}

func TestNoErrorHoldsThePassword(t *testing.T) {
	d := newDatabase(t, "").as("careless")
	for url, code := range map[string]fault.Code{
		strings.Replace(d.url, "s3cret", "wrong-s3cret", 1): fault.SourceDenied,
		strings.Replace(d.url, "s3cret", "a@s3cret", 1):     fault.FieldInvalid,
		strings.Replace(d.url, "s3cret", "a/s3cret", 1):     fault.FieldInvalid,
		strings.Replace(d.url, "s3cret", "%s3cret", 1):      fault.FieldInvalid,
		strings.Replace(d.url, "s3cret", "a s3cret", 1):     fault.FieldInvalid,
		strings.Replace(d.url, "?", "-missing?", 1):         fault.SourceNotFound,
		strings.Replace(d.url, "disable", "require", 1):     fault.SourceUnreachable,
		strings.Replace(d.url, "disable", "sometimes", 1):   fault.FieldInvalid,
		"user=careless password=s3cret":                     fault.FieldInvalid,
	} {
		_, err := d.at(url).TryRead(tableT)
		if coded := connectortest.WantCode(t, err, code); strings.Contains(coded.Message+coded.Suggestion, "s3cret") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}

func TestAnUntrustedConfigGetsNothingFromTheMachine(t *testing.T) {
	d := newDatabase(t, "").as("borrower")
	passfile := filepath.Join(d.Env.Workspace, "pgpass")
	if err := os.WriteFile(passfile, []byte("*:*:*:*:s3cret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	bare, query := d.at(strings.Replace(d.url, ":s3cret", "", 1)), sqltest.Member("query", "select current_setting('work_mem') = '7MB' as lent")
	t.Setenv("PGOPTIONS", "-c work_mem=7MB")
	sqltest.WantRows(t, bare.at(bare.url+"&passfile=pgpass").Read(query), `{"lent":true}`)
	for name, value := range map[string]string{"PGPASSFILE": passfile, "PGPASSWORD": "s3cret"} {
		t.Setenv(name, value)
		d.Env.Screen = nil
		bare.Read(query)
		d.Env.Screen = &trust.Policy{}
		_, err := bare.TryRead(query)
		sqltest.WantError(t, err, fault.SourceDenied)
	}
	t.Setenv("PGSSLROOTCERT", passfile)
	t.Setenv("PGSSLMODE", "verify-full")
	sqltest.WantRows(t, d.at(strings.TrimSuffix(d.url, "?sslmode=disable")).Read(query), `{"lent":false}`)
	for parameter, code := range map[string]fault.Code{
		"passfile=pgpass": fault.TrustPath, "%73slrootcert=pgpass": fault.TrustPath, "sslkey =pgpass": fault.TrustPath, "sslcert=pgpass": fault.TrustPath,
		"servicefile=pgpass": fault.TrustPath, "service=a": fault.TrustCredentials, "user=": fault.TrustCredentials,
	} {
		_, err := d.at(d.url + "&" + parameter).TryRead(query)
		sqltest.WantError(t, err, code)
	}
}
