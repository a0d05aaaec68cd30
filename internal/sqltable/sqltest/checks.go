package sqltest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Run runs connectortest's suite and the SQL checks, each on a new database.
func Run(t *testing.T, open func(testing.TB) *Database) {
	first := open(t)
	var last *Database
	connectortest.Suite{Source: first.Source, Sink: first.Sink, Keyed: true, Target: func(t *testing.T, _ *connector.Env) string {
		last = open(t)
		return last.Address + `,"table":"t"`
	}, Sabotage: func(*testing.T) connectortest.Sabotage { return last.Sabotage }}.Run(t)
	for name, check := range map[string]func(*Database){
		"tables are chosen by name and glob":                 checkSelection,
		"a refused table seems not to exist":                 checkHiddenTables,
		"discover asks of all names, then describes some":    checkPaging,
		"a query is described and checked without running":   checkInspectedQuery,
		"every missing table is reported, briefly":           checkMissingTables,
		"a query is stopped at its timeout":                  checkTimeout,
		"a query cannot change anything":                     checkReadOnly,
		"directives are values, never SQL":                   checkBinding,
		"a refused row is named by its line":                 checkBlame,
		"rejected rows are left out and the rest written":    checkRejection,
		"a refusal's advice fits its cause":                  checkAdviceOnRefusals,
		"upsert needs no unique index":                       checkUnindexedUpsert,
		"a key ends as its last change left it":              checkKeyOrder,
		"absent cells get defaults and NULL stays NULL":      checkDefaults,
		"an int column widens to text without loss":          checkWidening,
		"on_drift fail and ignore leave the table alone":     checkPolicies,
		"a column of NULLs takes the type that comes later":  checkUntyped,
		"renames apply in place, once":                       checkRenames,
		"streams interleave and share a table":               checkStreams,
		"a failed overwrite undoes rows and DDL":             checkFailedOverwrite,
		"overwrite never reaches another table":              checkForeignKeys,
		"a table can be copied onto itself":                  checkSelfCopy,
		"a sink's checks say what to mend":                   checkSinkChecks,
		"a blind rehearsal confirms no guess":                checkBlindRehearsal,
		"linked tables that are not offered stay unnamed":    checkUnnamedNeighbours,
		"a table that was dropped or replaced is refused":    checkReplaced,
		"a fenced run does not get back in":                  checkFencedForGood,
		"the table of positions is kept apart":               checkOwnTable,
		"rows are added to a pipeline's own":                 checkAdding,
		"drift between commits follows on_drift":             checkDriftWhileRunning,
		"random changes end as if applied one by one":        checkRandomHistory,
		"changes keep absent cells, and invent none":         checkChanges,
		"many new rows keep their place among other changes": checkInflux,
		"soft deletes mark rows":                             checkSoftDeletes,
		"changes to linked tables may come in any order":     checkLinkedChanges,
		"a tolerant run rejects what the table refuses":      checkTolerance,
		"linked tables may come in any order":                checkLinkedTables,
		"only the tables that are offered are written":       checkAdmission,
	} {
		t.Run(name, func(t *testing.T) { check(open(t)) })
	}
	t.Run("a rehearsal agrees with the run", func(t *testing.T) { Rehearse(t, open, scenarios...) })
}

const (
	appending   = `"table":"t","write":"append"`
	overwriting = `"table":"t","write":"overwrite"`
	upserting   = `"table":"t","write":"upsert"`
)

var absent = record.Missing{}

// Batch is connectortest.Batch.
func (d *Database) Batch(columns string, rows ...[]any) *record.Batch {
	d.Helper()
	return connectortest.Batch(d, columns, rows...)
}

func checkSelection(d *Database) {
	d.Query(`create table orders (a int, b int, primary key (b, a)); create table order_lines (a int); create table "odd ""[name]*" (a int);
		create view order_view as select a from orders; insert into orders values (1, 2)`)
	var streams []string
	read := d.Read(`"tables":["odd \"[name]*","order*","orders"]`)
	for _, batch := range read.Batches {
		streams = append(streams, batch.Stream)
	}
	if want := []string{`odd "[name]*`, "order_lines", "orders"}; !slices.Equal(streams, want) {
		d.Fatalf("read %q, want %q", streams, want)
	}
	if orders := read.Batches[2]; !slices.Equal(orders.Schema.Key, []string{"b", "a"}) || orders.Origin.First != 1 {
		d.Errorf("orders has the key %q and starts at row %d", orders.Schema.Key, orders.Origin.First)
	}
	WantRows(d, d.Read(`"table":"order_view"`), `{"a":1}`)
	_, err := d.TryRead(`"table":"ordres"`)
	WantError(d, err, fault.SourceNotFound, `Did you mean "orders"?`)
	_, err = d.TryRead(`"tables":["orders","x*"]`)
	WantError(d, err, fault.SourceNotFound, `no table matches "x*"`)

	var one connectortest.Collector
	source := d.NewSource(`"tables":["*"]`)
	if err := source.Read(d.Context(), connector.ReadRequest{Stream: "orders"}, &one); err != nil || len(one.Batches) != 1 {
		d.Errorf("one stream gave %d batches (%v)", len(one.Batches), err)
	}
	WantError(d, source.Read(d.Context(), connector.ReadRequest{Stream: "order_view"}, &one), fault.NotFound)
}

func checkReadOnly(d *Database) {
	d.Query("create table t (id int); insert into t values (1)")
	for _, query := range []string{
		"delete from t returning id", "select 1; commit; delete from t", "with d as (delete from t returning id) select * from d",
		"with one as (select 1) delete from t", "select 1) to stdout; delete from t; copy (select 1", "select 1) to program 'true' --",
		"select * into other from t", "attach ':memory:' as other", "vacuum into 'other.db'", "pragma user_version = 7",
		map[bool]string{false: `select "missing" from t`, true: "select `missing` from t"}[d.QuotesText], "select $1", "select :name",
	} {
		if _, err := d.TryRead(Member("query", query)); err == nil || fault.From(err, "").Code != fault.SourceQuery {
			d.Errorf("%s gave %v", query, err)
		}
	}
	read := d.Read(Member("query", "/* ; */ select id, ';' as s from t; -- done;"))
	if WantRows(d, read, `{"id":1,"s":";"}`); read.Batches[0].Stream != "query" {
		d.Errorf("the stream is %q", read.Batches[0].Stream)
	}
	_, err := d.TryRead(Member("query", "select id, id from t"))
	WantError(d, err, fault.ColumnConflict, "AS")
}

func checkBinding(d *Database) {
	const hostile = `x' or ''='' --\`
	d.Query("create table t (id int, name text, day date)")
	d.Write(appending, d.Batch("id:int name:string day:date", []any{1, hostile, "2031-02-03"}, []any{2, "it's " + hostile, "2031-02-04"}, []any{3, "", nil}))
	text := func(sql string) setting.Part { return setting.Part{Text: sql} }
	value := func(t record.Type, text string) setting.Part {
		return setting.Part{Kind: setting.Bound, Type: t, Text: text}
	}
	for _, c := range []struct {
		before string
		value  setting.Part
		after  string
		id     int
	}{
		{"name = ", value(record.String, hostile), "", 1},
		{"name = 'it''s ", value(record.String, hostile), "'", 2},
		{"name = '", value(record.String, ""), "';", 3},
		{"day > '", value(record.String, "2031-02-03"), "'", 2},
		{"id + 0 = 0-", value(record.Int, "-2"), "", 2},
		{"id * 1.0 > ", value(record.Float, "2.5"), "", 3},
		{"id = 1 -- ", value(record.String, "\nor true"), "\n", 1},
	} {
		read, err := d.ReadQuery(text("select id from t where "+c.before), c.value, text(c.after))
		if err != nil {
			d.Fatalf("%s: %v", c.before, err)
		}
		WantRows(d, read, fmt.Sprintf(`{"id":%d}`, c.id))
	}
}

func checkBlame(d *Database) {
	d.Query("create table t (id int primary key, n int check (n >= 0))")
	var batches []*record.Batch
	for start := 0; start < 3000; start += 1000 {
		var rows [][]any
		for id := start; id < start+1000; id++ {
			rows = append(rows, []any{id, map[bool]int{true: -1}[id == 1400]})
		}
		batch := d.Batch("*id:int n:int", rows...)
		batch.Origin = record.Origin{File: "in.csv", Lines: true, First: int64(start) + 2}
		batches = append(batches, batch)
	}
	for _, settings := range []string{appending, upserting} {
		WantError(d, d.TryWrite(settings, batches...), fault.SinkRejected, "in.csv, line 1402:")
		d.Want("select count(*) from t", "0")
	}
}

func checkRejection(d *Database) {
	d.Query("create table t (id int primary key, n int)")
	writer, err := d.NewSink(upserting+`,"on_drift":"ignore"`).Open(d.Context(), connector.OpenRequest{Warn: func(*fault.Error) {}})
	if err != nil {
		d.Fatal(err)
	}
	defer func() { _ = writer.Close() }()
	var rejected []int
	batch := d.Batch("id:int n:string", []any{1, "1"}, []any{2, "two"}, []any{nil, "three"}, []any{4, "4"})
	err = writer.Write(d.Context(), batch, func(row int, _ *fault.Error) error {
		rejected = append(rejected, row)
		return nil
	})
	if err == nil {
		err = writer.Commit(d.Context())
	}
	if err != nil || !slices.Equal(rejected, []int{1, 2}) {
		d.Errorf("rejected %v (%v)", rejected, err)
	}
	d.Want("select * from t order by id", "1|1", "4|4")
}

func checkUnindexedUpsert(d *Database) {
	d.Query("create table t (k numeric, a text, b text); insert into t values (1, 'old', 'old'), (5, 'old', 'old')")
	rows := d.Batch("k:decimal a:string b:string", []any{"1.0", "x", absent}, []any{"2", "x", "y"}, []any{"2.00", absent, nil}, []any{"1", "z", absent})
	WantError(d, d.TryWrite(upserting, rows), fault.SinkKey, "Set key")
	WantError(d, d.TryWrite(upserting+`,"key":["kk"]`, rows), fault.SinkKey, `"kk"`)
	d.Write(upserting+`,"key":["k"]`, rows, d.Batch("k:int b:string", []any{5, "new"}), d.Batch("k:int", []any{5}))
	d.Want("select cast(k as int), a, b from t order by k", "1|z|old", "2|x|", "5|old|new")
}

func checkKeyOrder(d *Database) {
	const columns = "*id:int v:string"
	WantError(d, d.TryWrite(deleting, d.Batch(columns, []any{1, nil})), fault.NotFound)
	d.Write(upserting, d.Batch(columns, []any{1, "a"}, []any{2, "c"}))
	d.Write(deleting, d.Batch("id:int other:int", []any{1, 0}, []any{2, 0}, []any{2, 0}))
	d.Write(upserting, d.Batch(columns, []any{1, "a"}), d.Batch(columns, []any{1, "b"}))
	d.Want("select * from t", "1|b")
}

func checkDefaults(d *Database) {
	d.Query("create table t (id int primary key, tier int default 6, note text not null default 'none', twice int generated always as (id * 2) stored)")
	const columns = "id:int tier:int twice:int"
	if warnings := d.Write(appending, d.Batch(columns, []any{1, absent, 0}, []any{2, nil, 0}), d.Batch(columns, []any{3, 3, 0})); len(warnings) != 1 || warnings[0].Field != "twice" {
		d.Errorf("warned of %v", warnings)
	}
	d.Write(upserting, d.Batch("id:int tier:int note:string", []any{3, absent, "x"}, []any{4, absent, absent}, []any{5, nil, absent}))
	d.Want("select * from t order by id", "1|6|none|2", "2||none|4", "3|3|x|6", "4|6|none|8", "5||none|10")
}

func checkWidening(d *Database) {
	d.Write(appending, d.Batch("*id:int v:int f:float", []any{1, 4, 0.1}, []any{2, nil, 1.0 / 3}))
	mixed := d.Batch("*id:int v:json f:string", []any{3, `"4b"`, "n/a"}, []any{4, "4.50", nil}, []any{5, `"007"`, nil})
	mixed.Schema.Fields[1].Mixed = true
	if warnings := d.Write(upserting, mixed); len(warnings) != 2 || warnings[0].Code != fault.SinkDrift || warnings[0].Field != "v" {
		d.Errorf("warned of %v", warnings)
	}
	WantRows(d, d.Read(Member("query", "select v, f from t order by id")),
		`{"v":"4","f":"0.1"}`, `{"v":null,"f":"0.3333333333333333"}`, `{"v":"4b","f":"n/a"}`, `{"v":"4.50","f":null}`, `{"v":"007","f":null}`)
}

func checkAdviceOnRefusals(d *Database) {
	d.Query(people)
	const columns = "*id:int mail:string age:int name:string"
	WantError(d, d.TryWrite(appending, d.Batch(columns, []any{1, "new", 1, "Di"})), fault.SinkRejected, "only in an upsert")
	WantError(d, d.TryWrite(upserting, d.Batch(columns, []any{9, "a", 1, "Di"})), fault.SinkRejected, "with those columns as key")
	WantError(d, d.TryWrite(upserting, d.Batch(columns, []any{9, "new", -1, "Di"})), fault.SinkRejected, "change the table to allow it")
}

func checkPolicies(d *Database) {
	d.Query("create table t (id int, day date)")
	extra, unfit := d.Batch("id:string day:string extra:int", []any{"1", "2031-02-03", 1}), d.Batch("id:decimal", []any{"2"}, []any{"2.5"})
	WantError(d, d.TryWrite(appending+`,"on_drift":"fail"`, extra), fault.SinkDrift, `"extra"`)
	WantError(d, d.TryWrite(appending+`,"on_drift":"fail"`, d.Batch("a:int id:int b:int c:int", []any{1, 1, 1, 1})), fault.SinkDrift, `no column "a", nor "b", "c"`)
	WantError(d, d.TryWrite(appending+`,"on_drift":"fail"`, unfit), fault.SinkDrift, "row 2", "widen")
	WantError(d, d.TryWrite(appending+`,"on_drift":"ignore"`, unfit), fault.SinkRejected, "row 2", `"2.5"`)
	WantError(d, d.TryWrite(appending+`,"on_drift":"ignore"`, d.Batch("other:int", []any{1})), fault.SinkDrift, "no column")
	if warnings := d.Write(appending+`,"on_drift":"ignore"`, extra, extra); len(warnings) != 1 || warnings[0].Field != "extra" {
		d.Errorf("warned of %v", warnings)
	}
	WantRows(d, d.Read(`"table":"t"`), `{"id":1,"day":"2031-02-03"}`, `{"id":1,"day":"2031-02-03"}`)
}

func checkUntyped(d *Database) {
	nulls := d.Batch("id:int v:string", []any{1, nil})
	nulls.Schema.Fields[1].Untyped = true
	d.Write(appending+`,"on_drift":"fail"`, nulls, d.Batch("id:int v:int", []any{2, 5}), nulls)
	WantRows(d, d.Read(`"table":"t"`), `{"id":1,"v":null}`, `{"id":2,"v":5}`, `{"id":1,"v":null}`)
}

func checkRenames(d *Database) {
	d.Query("create table t (id int, mail text); insert into t values (1, 'a')")
	const settings = appending + `,"on_drift":"fail","renames":{"mail":"email"}`
	d.Write(settings, d.Batch("id:int email:string", []any{2, "b"}))
	d.Write(settings, d.Batch("id:int mail:string", []any{3, "c"}))
	WantError(d, d.TryWrite(settings, d.Batch("mail:string email:string", []any{"d", "e"})), fault.ColumnConflict)
	WantRows(d, d.Read(`"table":"t"`), `{"id":1,"email":"a"}`, `{"id":2,"email":"b"}`, `{"id":3,"email":"c"}`)
}

func checkStreams(d *Database) {
	of := func(stream string, id int) *record.Batch {
		batch := d.Batch("*id:int "+stream+":int", []any{id, id})
		batch.Stream = stream
		return batch
	}
	batches := []*record.Batch{of("a", 1), of("b", 2), of("a", 3), of("b", 4)}
	d.Write(`"write":"upsert"`, batches...)
	d.Want("select id from a union all select -id from b order by 1", "-4", "-2", "1", "3")
	for _, settings := range []string{`"table":"t"`, overwriting, upserting} {
		d.Write(settings, batches...)
		d.Want("select * from t order by id", "1|1|", "2||2", "3|3|", "4||4")
	}
}

func checkFailedOverwrite(d *Database) {
	d.Query("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)")
	wider := d.Batch("id:int n:string more:int", []any{7, "seven", 7})
	WantError(d, d.TryWrite(overwriting, wider, wider), fault.SinkRejected)
	if d.LastingDDL {
		d.Want("select * from t order by id", "1|1|", "2|2|")
		return
	}
	WantRows(d, d.Read(`"table":"t"`), `{"id":1,"n":1}`, `{"id":2,"n":2}`)
}

func checkForeignKeys(d *Database) {
	for i, action := range []string{"cascade", "set null", "no action"} {
		d.Query(fmt.Sprintf(`create table p%[1]d (id int primary key); create table c%[1]d (id int references p%[1]d on delete %s);
			insert into p%[1]d values (1); insert into c%[1]d values (1)`, i, action))
		if err := d.TryWrite(fmt.Sprintf(`"table":"p%d","write":"overwrite"`, i), d.Batch("id:int", []any{2})); err == nil {
			d.Errorf("on delete %s: the parent was overwritten", action)
		}
		d.Want(fmt.Sprintf("select * from p%d, c%[1]d", i), "1|1")
	}
}

func checkSelfCopy(d *Database) {
	// More than fits in a socket's buffers or a page cache.
	d.Query(fmt.Sprintf(`create table t (id int, filler text);
		with recursive n (i) as (select 1 union all select i + 1 from n where i < 20000) insert into t select i, '%01000d' from n`, 0))
	for _, settings := range []string{overwriting, upserting + `,"key":["id"]`, appending} {
		if err := Copy(d, d.NewSource(`"table":"t"`), d.NewSink(settings)); err != nil {
			d.Fatal(err)
		}
	}
	d.Want("select count(*), count(distinct id) from t", "40000|20000")
}
