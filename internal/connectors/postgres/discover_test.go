package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

const families = `create schema sales; create table sales.p (id int primary key) partition by range (id);
	create table p1 partition of sales.p for values from (0) to (10) partition by range (id); create table p11 partition of p1 default;
	create table p2 partition of sales.p default; create table mother (id int primary key); create table father (id int); create table heir () inherits (mother, father);`

func TestAnObjectIsKnownByWhatTheServerResolves(t *testing.T) {
	d := newDatabase(t, families+`create table "Users" (id int); create table sales.leads (id int); create view v as select 1; create materialized view m as select 1`)
	d = d.at(d.url + "&search_path=public,sales")
	for name, want := range map[string]string{
		`public."Users"`: "Users [public.Users] [] false", `"Users"`: "Users [public.Users] [] false", "leads": "sales.leads [leads] [] false",
		"p1": "p1 [public.p1] [p11 public.p11 sales.p p] false", "p11": "p11 [public.p11] [p1 public.p1 sales.p p] false",
		"mother": "mother [public.mother] [heir public.heir father public.father] false",
		"v":      "v [public.v] [] true", "m": "m [public.m] [] true", "pg_am": "pg_catalog.pg_am [pg_am] [] true",
	} {
		o := d.Read(sqltest.Member("table", name)).Batches[0].Origin.Object
		if got := fmt.Sprint(o.Name, " ", o.Aliases, o.Kin, o.Derived); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	d.Through(sqltest.Masked())
	for _, name := range []string{"pg_stats", "pg_catalog.pg_statistic", `"pg_catalog"."pg_stat_activity"`, "information_schema.tables", "m"} {
		_, err := d.TryRead(sqltest.Member("table", name))
		sqltest.WantError(t, err, fault.TrustStream)
	}
	d.Query(`create table _private (id int); create table "sales.leads" (id int)`)
	d.Through(trust.Terms{Streams: []string{"[^_fhlmp]*", "sales.leads"}})
	d.WantStreams(d.Discover(""), "Users table [] -1 [full] []", "sales.leads table [] -1 [full] []")
}

func TestDiscoverGivesTheColumnsThatReadWould(t *testing.T) {
	d := newDatabase(t, families+`create type mood as enum ('a'); create domain price as numeric(8,2); create domain sales.dear as price; create type pair as (a mood, b int);
		create table t (gone int, b int, a varchar(7), m mood[], p price, d sales.dear, ds price[], c pair, n numeric(3,-2), cash money, i interval(2), primary key (a, b));
		alter table t drop gone; create view v as select *, p + 1 as more from t; create table bare ()`)
	d.WantDescribedAsRead(`"tables":["*.*","v","p1","pg_class"]`)
}

func TestDiscoverSaysHowEachTableCanBeRead(t *testing.T) {
	d := newDatabase(t, families+`insert into sales.p select generate_series(1, 30); insert into heir values (1); insert into mother values (1);
		create table orders (born date, shipped timestamp, created_at timestamptz, id bigint primary key, updated_by text, "LastUpdateTime" timestamp);
		insert into orders (id) select generate_series(1, 100);
		create table whole (a text); alter table whole replica identity full; create unlogged table scratch (a text primary key);
		create table indexed (a text not null constraint by_a unique); alter table indexed replica identity using index by_a;
		create table muted (a text primary key); alter table muted replica identity nothing; create table late (a text primary key deferrable);
		create materialized view unfilled as select 1 with no data; create view v as table orders; analyze`)
	d.Query("create table fresh as select generate_series(1, 7) n")
	d.await("pg_stat_get_live_tuples('fresh'::regclass) > 0")
	holder := d.session()
	holder("begin; lock table orders, sales.p; select 1")
	d.WantStreams(d.Discover(`"tables":["orders","sales.p","mother","whole","scratch","indexed","muted","late","unfilled","v","fresh"]`),
		"orders table [id] 100 [full incremental cdc] [LastUpdateTime id created_at shipped]",
		"sales.p table [id] 30 [full incremental cdc] [id]",
		"mother table [] 2 [full] []",
		"whole table [] 0 [full cdc] []",
		"scratch table [a] 0 [full] []",
		"indexed table [] 0 [full cdc] []",
		"muted table [a] 0 [full] []",
		"late table [a] 0 [full] []",
		"unfilled view [] -1 [] [] source.failed",
		"v view [] -1 [full incremental] [LastUpdateTime created_at shipped]",
		"fresh table [] 7 [full] []")
}

func TestTheChecksGrantsMendWhatTheyFind(t *testing.T) {
	d := newDatabase(t, `create schema "Sales"; create table "Sales"."order" (id int); create table "Sales".leads (id int); create table plain (id int);
		create table by_column (a int, b int); create table guarded (id int); alter table guarded enable row level security;
		create view invoked with (security_invoker) as table plain`)
	user := d.as("checked")
	d.Query(`grant select on "Sales".leads, guarded, invoked to public; grant select (a, b) on by_column to public`)
	const tables = `"tables":["Sales.*","plain","by_column","guarded","invoked"]`
	user.WantSourceChecks(tables, "reachable: pass", "login: pass", "select by_column: pass", "select guarded: pass",
		`select Sales.leads: fail source.denied *: GRANT USAGE ON SCHEMA "Sales" TO checked;`,
		`select Sales.order: fail source.denied *: GRANT USAGE ON SCHEMA "Sales" TO checked; GRANT SELECT ON "Sales"."order" TO checked;`,
		"select plain: fail source.denied *: GRANT SELECT ON public.plain TO checked;",
		"select invoked: fail source.denied *",
		"row security guarded: warn data.skipped *: ALTER ROLE checked BYPASSRLS;")
	user.WantSourceChecks(sqltest.Member("query", `select * from PLAIN join "Sales".leads using (id) join guarded using (id)`),
		`query: fail source.denied *GRANT SELECT ON public.plain TO checked; *GRANT USAGE ON SCHEMA "Sales" TO checked;`, "row security guarded: warn *")
	user.at(user.url+"&search_path=%22Sales%22").WantSourceChecks(`"table":"leads"`, `select Sales.leads: fail source.denied *GRANT USAGE*`)
	user.WantSourceChecks("", "select Sales.leads: warn *", "select Sales.order: warn *", "select plain: warn *", "row security guarded: warn *")
	user.WantStreams(user.Discover(`"table":"plain"`), "plain table [] -1 [] [] source.denied")

	for _, check := range user.CheckSource(tables) {
		if check.Problem != nil {
			_, sql, _ := strings.Cut(check.Problem.Suggestion, "run: ")
			d.Query(sql)
		}
	}
	user.WantSourceChecks(tables, "select invoked: pass")
	if read := user.Read(tables); len(read.Batches) != 6 || len(read.Warnings) > 0 {
		t.Errorf("read %d tables, with %v", len(read.Batches), read.Warnings)
	}
}

func BenchmarkDiscover(b *testing.B) {
	d := newDatabase(b, "")
	for first := 0; first < 5000; first += 500 {
		d.Query(fmt.Sprintf(`do $$ begin for i in %d..%d loop execute format('create table t%%s (id bigint primary key, name varchar(%%s), amount numeric(12,2),
			a int, b int, c date, d uuid, e boolean, created_at timestamptz, updated_at timestamptz)', i, i %% 50 + 1); end loop; end $$`, first, first+499))
	}
	source := d.NewSource(`"tables":["*"]`)
	for _, page := range []int{50, 5000} {
		b.Run(fmt.Sprint(page, " of 5000"), func(b *testing.B) {
			for b.Loop() {
				asked, described := 0, 0
				request := connector.DiscoverRequest{Wanted: func(record.Object) bool { asked++; return asked <= page }}
				err := source.(connector.Discoverer).Discover(b.Context(), request, func(connector.Stream) bool { described++; return true })
				if err != nil || described != page {
					b.Fatal(described, err)
				}
			}
		})
	}
	b.Run("check", func(b *testing.B) {
		for b.Loop() {
			if checks := source.(connector.Checker).Check(b.Context(), nil); slices.ContainsFunc(checks, func(c connector.Check) bool { return c.Problem != nil }) {
				b.Fatal(checks)
			}
		}
	})
	b.Run("read one", func(b *testing.B) {
		for b.Loop() {
			if _, err := connectortest.Read(b.Context(), d.NewSource(`"table":"t1"`)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
