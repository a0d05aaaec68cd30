package sqltest

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// CheckSink returns the sink's checks for these streams, and fails the test if making them changes anything.
func (d *Database) CheckSink(settings string, streams ...string) []connector.Check {
	d.Helper()
	var objects []record.Object
	for _, stream := range streams {
		objects = append(objects, record.Object{Name: stream})
	}
	before := d.State()
	checks := d.NewSink(settings).(connector.Checker).Check(d.Context(), objects)
	if d.State() != before {
		d.Error("checking changed the database")
	}
	return checks
}

// WantSinkChecks is WantSourceChecks for a sink whose streams are not known.
func (d *Database) WantSinkChecks(settings string, patterns ...string) {
	d.Helper()
	d.wantChecks(settings, d.CheckSink(settings), patterns)
}

func checkSinkChecks(d *Database) {
	d.WantSinkChecks(deleting, "table t: fail common.not_found *")
	d.WantSinkChecks(upserting, "table t: pass", "writable: pass")
	d.Query(people + "; create table loose (a int, b int); create unique index few on loose (a) where b > 0; create view v as select 1 as id")
	d.WantSinkChecks(`"table":"t"`, "table t: fail sink.not_empty *")
	d.WantSinkChecks(`"table":"v"`, "table v: fail sink.failed *")
	d.WantSinkChecks(upserting, "key t: pass")
	d.WantSinkChecks(upserting+`,"key":["email"],"renames":{"mail":"email"}`, "key t: pass")
	d.WantSinkChecks(upserting+`,"key":["mial"]`, `key t: fail sink.key_required *mail*`)
	const loose = `"table":"loose","write":"upsert"`
	d.WantSinkChecks(loose, "key loose: warn sink.key_required Set key*")
	d.WantSinkChecks(loose+`,"key":["a"]`, "key loose: warn sink.key_required Run CREATE UNIQUE INDEX*")
	d.Mend(d.CheckSink(loose + `,"key":["a","b"]`))
	d.WantSinkChecks(loose+`,"key":["b","a"]`, "key loose: pass")
	d.Through(trust.Terms{Streams: []string{"t"}})
	d.wantChecks("streams", d.CheckSink(`"write":"append"`, "t", "loose"), []string{"table t: pass", "table loose: fail trust.stream_refused *"})
}

// Mend runs the SQL that each problem suggests.
func (d *Database) Mend(checks []connector.Check) {
	d.Helper()
	for _, check := range checks {
		if check.Problem == nil {
			continue
		}
		sql := suggestedSQL.FindString(check.Problem.Suggestion)
		if sql == "" {
			d.Fatalf("%s suggests no SQL: %s", check.Name, check.Problem.Suggestion)
		}
		d.Query(sql)
	}
}

var suggestedSQL = regexp.MustCompile(`(CREATE|GRANT|ALTER) .*;$`)

func checkBlindRehearsal(d *Database) {
	d.Query(people + ";" + family)
	// Each pair differs only in whether it guesses a stored value.
	for _, c := range []struct{ settings, hit, miss string }{
		{appending, "id:int name:string | 3,x", "id:int name:string | 9,x"},
		{upserting + `,"key":["mail"]`, "mail:string age:int | a,1", "mail:string age:int | z,1"},
		{deleting, "id:int | 1", "id:int | 9"},
		{`"write":"append"`, "c: id:int parent:int | 11,1", "c: id:int parent:int | 11,9"},
		{`"write":"delete"`, "p: id:int | 1", "p: id:int | 9"},
	} {
		told := func(blind bool, rows string) string {
			o := d.Rehearse(c.settings, connector.OpenRequest{Blind: blind}, d.Rows(rows)...)
			return fmt.Sprint(o.Summary(), o.Err, o.Warnings)
		}
		if hit, miss := told(true, c.hit), told(true, c.miss); hit != miss || !strings.Contains(hit, "could not tell") {
			d.Errorf("%s gave %s, but %s gave %s", c.hit, hit, c.miss, miss)
		}
		if told(false, c.hit) == told(false, c.miss) {
			d.Errorf("%s and %s look the same even when the rows may be read", c.hit, c.miss)
		}
	}
	WantError(d, d.Rehearse(appending, connector.OpenRequest{Blind: true}, d.Rows("id:int age:int name:string | 9,-1,x")...).Err, fault.SinkRejected)
}

func checkUnnamedNeighbours(d *Database) {
	d.Query(`create table secret_parent (id int primary key); create table t (id int primary key, parent int references secret_parent);
		create table secret_child (id int references t); insert into t values (1, null); insert into secret_child values (1)`)
	d.Through(trust.Terms{Streams: []string{"t"}})
	for settings, rows := range map[string]string{appending: "id:int parent:int | 2,7", overwriting: "id:int | 2", deleting: "id:int | 1"} {
		rehearsal := d.Rehearse(settings, connector.OpenRequest{}, d.Rows(rows)...)
		err := d.TryWrite(settings, d.Rows(rows)...)
		if said := fmt.Sprint(rehearsal.Err, rehearsal.Warnings, err); err == nil || strings.Contains(said, "secret") || !strings.Contains(err.Error(), "another table") {
			d.Errorf("%s said: %s", settings, said)
		}
	}
}

func checkLinkedTables(d *Database) {
	d.Query(family + "; create table g (id int primary key, child int references c on delete cascade, v int)")
	d.Write(`"write":"append"`, d.Rows("g: id:int child:int v:int | 1,11,1", "c: id:int parent:int | 11,3", "p: id:int | 3", "g: id:int child:int v:string w:int | 2,11,two,2")...)
	d.Want("select g.id, v, w, parent from g join c on c.id = child order by 1", "1|1||3", "2|two|2|3")
	d.Write(`"write":"upsert"`, d.Rows("c: id:int parent:int | 11,4", "p: id:int | 4")...)
	d.Want("select * from c order by id", "10|1", "11|4")
	WantError(d, d.TryWrite(`"write":"overwrite"`, d.Rows("p: id:int | 5", "c: id:int parent:int | 12,5", "g: id:int child:int | 3,99")...), fault.SinkRejected)
	d.Write(`"write":"overwrite"`, d.Rows("p: id:int | 5", "g: id:int child:int | 3,12", "c: id:int parent:int | 12,5")...)
	d.Want("select p.id, c.id, g.id from p, c, g", "5|12|3")
}
