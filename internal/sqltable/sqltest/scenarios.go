package sqltest

import "github.com/penstock-io/penstock/fault"

const (
	deleting = `"table":"t","write":"delete"`

	people = `create table t (id int primary key, mail text unique, age int not null default 0 check (age >= 0), name text not null);
		insert into t values (1, 'a', 10, 'Ann'), (2, 'b', 20, 'Bo'), (3, null, 30, 'Cy')`
	family = `create table p (id int primary key); create table c (id int primary key, parent int references p);
		insert into p values (1), (2); insert into c values (10, 1)`
)

func rows(batches ...string) []string { return batches }

var scenarios = []Scenario{
	{Name: "a new table", Settings: `"table":"t"`, Batches: rows("*id:int at:timestamptz j:json | 1,,"), Effects: "create_table"},
	{Name: "a new table that evolves", Settings: upserting, Batches: rows("*id:int v:int | 1,1", "*id:int v:decimal w:date | 1,1.5,2031-02-03", "*id:int w:string | 2,soon"),
		Effects: "create_table, widen_column v, add_column w, widen_column w"},
	{Name: "a new table with a key twice", Settings: appending, Batches: rows("*id:int | 1 | 2", "*id:int | 1"), Effects: "create_table", Fails: fault.SinkRejected, Row: 3},
	{Name: "a new table with a NULL key", Settings: appending, Batches: rows("*id:int v:int | 1,1 | ,2"), Effects: "create_table", Fails: fault.SinkRejected, Row: 2},
	{Name: "rename, widen and add", Setup: people + "; create index by_name on t (name)", Settings: upserting + `,"renames":{"age":"years"}`,
		Batches: rows("id:int years:decimal x:int y:bool | 1,1.5,1,true", "id:int age:int name:string | 1,2,Al | 2,3,Bo | 9,4,Di"),
		Effects: "rename_column age, widen_column years, add_column x, add_column y, update_rows 2"},
	{Name: "a check on a renamed and widened column", Setup: people, Settings: appending + `,"renames":{"age":"years"}`, Batches: rows("id:int years:decimal name:string | 7,0.5,Di | 8,-0.5,Ed"),
		Effects: "rename_column age, widen_column years", Fails: fault.SinkRejected, Row: 2},
	{Name: "the default mode on rows", Setup: people, Settings: `"table":"t"`, Batches: rows("id:int | 7"), Fails: fault.SinkNotEmpty},
	{Name: "overwrite", Setup: people, Settings: overwriting, Batches: rows("id:int mail:string name:string | 1,b,Ann"), Effects: "remove_rows 3"},
	{Name: "overwrite with nothing", Setup: people, Settings: overwriting, Batches: rows("id:int"), Effects: "remove_rows 3", Fails: fault.SinkEmpty},
	{Name: "delete", Setup: people, Settings: deleting, Batches: rows("id:int | 1 | 1 | 9", "id:int | 3 | 1"), Effects: "delete_rows 2"},
	{Name: "delete from nothing", Settings: deleting, Batches: rows("*id:int | 1"), Fails: fault.NotFound},
	{Name: "a key without an index", Setup: "create table t (a int, b text, v int); insert into t values (1, 'x', 0), (1, 'x', 0), (1, 'y', 0), (2, 'x', 0)",
		Settings: upserting + `,"key":["b","a"]`, Batches: rows("a:int b:string v:int | 1,x,1 | 2,y,1"), Effects: "update_rows 2"},
	{Name: "no key", Setup: "create table t (id int)", Settings: upserting, Batches: rows("id:int | 1"), Fails: fault.SinkKey},
	{Name: "a new column with on_drift fail", Setup: people, Settings: appending + `,"on_drift":"fail"`, Batches: rows("id:int x:int | 7,1"), Fails: fault.SinkDrift},
	{Name: "a value that does not fit", Setup: people, Settings: appending + `,"on_drift":"ignore"`, Batches: rows("id:decimal name:string | 7,Di | 7.5,Ed"), Fails: fault.SinkRejected, Row: 2},
	{Name: "NULL in NOT NULL", Setup: people, Settings: appending, Batches: rows("id:int age:int name:string | 7,-,Di | 8,,Ed"), Fails: fault.SinkRejected, Row: 2},
	{Name: "a NOT NULL column left out", Setup: people, Settings: appending, Batches: rows("id:int | 7"), Fails: fault.SinkRejected, Row: 1},
	{Name: "only new rows need every column", Setup: people, Settings: upserting, Batches: rows("id:int age:int | 1,11 | 2,21 | 7,1"), Effects: "update_rows 2", Fails: fault.SinkRejected, Row: 3},
	{Name: "a stored key", Setup: people, Settings: appending, Batches: rows("id:int name:string | 7,Di | 2,Ed"), Fails: fault.SinkRejected, Row: 2},
	{Name: "a stored unique value", Setup: people, Settings: upserting, Batches: rows("id:int mail:string | 1,a | 3,b"), Effects: "update_rows 2", Fails: fault.SinkRejected, Row: 2},
	{Name: "a unique value that an update frees", Setup: people, Settings: upserting, Batches: rows("id:int mail:string name:string | 1,z,Ann | 7,a,Di | 8,,Ed"), Effects: "update_rows 1"},
	{Name: "a partial unique index", Setup: "create table t (v int, live int); create unique index one on t (v) where live = 1; insert into t values (1, 1), (2, 0), (3, 0)",
		Settings: appending, Batches: rows("v:int live:int | 1,0 | 2,1 | 1,1"), Fails: fault.SinkRejected, Row: 3},
	{Name: "a child with its parent", Setup: family, Settings: `"write":"append"`, Batches: rows("c: id:int parent:int | 11,2 | 12,")},
	{Name: "a child without its parent", Setup: family, Settings: `"write":"append"`, Batches: rows("c: id:int parent:int | 11,2 | 12,7"), Fails: fault.SinkRejected},
	{Name: "a child before its parent", Setup: family, Settings: `"write":"append"`, Batches: rows("c: id:int parent:int | 11,7", "p: id:int | 7", "c: id:int parent:int x:int | 12,8,1", "p: id:int | 8"),
		Effects: "add_column x"},
	{Name: "a parent and its child overwritten", Setup: family, Settings: `"write":"overwrite"`, Batches: rows("p: id:int | 7", "c: id:int parent:int | 11,7"), Effects: "remove_rows 2, remove_rows 1"},
	{Name: "a parent deleted before its child", Setup: family, Settings: `"write":"delete"`, Batches: rows("p: id:int | 1", "c: id:int | 10"), Effects: "delete_rows 1, delete_rows 1"},
	{Name: "a parent deleted without its child", Setup: family, Settings: `"write":"delete"`, Batches: rows("p: id:int | 2 | 1"), Effects: "delete_rows 2", Fails: fault.SinkRejected},
	{Name: "a parent without children deleted", Setup: family, Settings: `"write":"delete"`, Batches: rows("p: id:int | 2"), Effects: "delete_rows 1"},
}
