package sqltest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// browse is NewSource where the settings may be empty, and so pick no stream.
func (d *Database) browse(settings string) connector.Source {
	d.Helper()
	if settings != "" {
		return d.NewSource(settings)
	}
	source, _ := connectortest.Try(d, d.Source, d.Env, "{"+d.Address+"}") // it lacks a table
	return source
}

// Discover describes what the settings pick or, without any, all that there is.
func (d *Database) Discover(settings string) []connector.Stream {
	d.Helper()
	var streams []connector.Stream
	err := d.browse(settings).(connector.Discoverer).Discover(d.Context(), connector.DiscoverRequest{Selected: settings != ""}, func(stream connector.Stream) bool {
		streams = append(streams, stream)
		return true
	})
	if err != nil {
		d.Fatal(err)
	}
	return streams
}

// WantStreams fails the test unless each stream is as its line says: name, kind, key, rows, reads, cursors and problem.
func (d *Database) WantStreams(streams []connector.Stream, want ...string) {
	d.Helper()
	var got []string
	for _, s := range streams {
		line := fmt.Sprintf("%s %s %v %d %v %v", s.Name, s.Kind, s.Key, s.Rows, s.Reads, s.Cursors)
		if s.Problem != nil {
			line += " " + string(s.Problem.Code)
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		d.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// WantDescribedAsRead fails the test unless Discover gives what the first batch of each stream has.
func (d *Database) WantDescribedAsRead(settings string) {
	d.Helper()
	batches := slices.CompactFunc(d.Read(settings).Batches, func(a, b *record.Batch) bool { return a.Stream == b.Stream })
	streams := d.Discover(settings)
	if len(streams) != len(batches) {
		d.Fatalf("%d streams were described, and %d read", len(streams), len(batches))
	}
	for i, batch := range batches {
		const shape = "%s %+v %+v %q"
		described := fmt.Sprintf(shape, streams[i].Name, streams[i].Object, streams[i].Fields, streams[i].Key)
		if read := fmt.Sprintf(shape, batch.Stream, *batch.Origin.Object, batch.Schema.Fields, batch.Schema.Key); described != read {
			d.Errorf("described as\n%s\nbut read as\n%s", described, read)
		}
	}
}

// CheckSource returns the source's checks.
func (d *Database) CheckSource(settings string) []connector.Check {
	d.Helper()
	return d.browse(settings).(connector.Checker).Check(d.Context(), nil)
}

// WantSourceChecks fails the test unless, for each pattern, a check reads like "name: pass" or "name: severity code suggestion".
// A star stands for any text. Every problem must be among them.
func (d *Database) WantSourceChecks(settings string, patterns ...string) {
	d.Helper()
	d.wantChecks(settings, d.CheckSource(settings), patterns)
}

func (d *Database) wantChecks(settings string, checks []connector.Check, patterns []string) {
	d.Helper()
	for _, check := range checks {
		line := check.Name + ": pass"
		if p := check.Problem; p != nil {
			line = fmt.Sprintf("%s: %s %s %s", check.Name, map[bool]string{false: "fail", true: "warn"}[p.Severity == fault.SeverityWarning], p.Code, p.Suggestion)
		}
		if i := slices.IndexFunc(patterns, func(pattern string) bool { return trust.Matches(pattern, line) }); i >= 0 {
			patterns = slices.Delete(patterns, i, i+1)
		} else if check.Problem != nil {
			d.Errorf("%s gave %s (%v)", settings, line, check.Problem)
		}
	}
	if len(patterns) > 0 {
		d.Errorf("%s gave none of %q", settings, patterns)
	}
}

// Through screens the connector as an untrusted caller's use of a connection with these terms.
func (d *Database) Through(terms trust.Terms) {
	d.Env.Screen = (&trust.Connection{Name: "shop", Terms: terms}).Screen(&trust.Policy{}, trust.Place{}, false)
}

// Masked is the terms of a connection that offers every table, but no view.
func Masked() trust.Terms {
	return trust.Terms{Mask: setting.Pairs[string]{{Key: "email", Value: "redact"}}}
}

func checkHiddenTables(d *Database) {
	d.Query("create table people (id int); create table order_lines (id int); create view order_view as select * from people")
	d.Through(trust.Terms{Streams: []string{"people", "order_*"}})
	refusals := func() (said []string) {
		for _, settings := range []string{`"table":"salaries"`, `"table":"SALARIES"`, `"table":"public.salaries"`, `"tables":["people","salaries"]`, `"tables":["sal*"]`, `"table":"order_salaries"`} {
			_, err := d.TryRead(settings)
			coded := fault.From(err, "")
			said = append(said, fmt.Sprint(coded.Code, " ", coded.ConfigPath, " ", coded.Message, " ", coded.Suggestion))
		}
		return said
	}
	before := refusals()
	d.Query("create table salaries (id int); create table orders_salaries (id int)")
	if after := refusals(); !slices.Equal(before, after) || !strings.HasPrefix(after[3], "trust.stream_refused /tables/1 ") {
		d.Errorf("without the tables:\n%s\nwith them:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
	}
	_, err := d.TryRead(`"table":"order_view"`)
	WantError(d, err, fault.TrustStream, "view")
	for _, settings := range []string{"", `"tables":["*"]`} {
		if streams := d.Discover(settings); len(streams) != 2 || streams[0].Name != "order_lines" || streams[1].Name != "people" {
			d.Errorf("%s offers %+v", settings, streams)
		}
		if checks := fmt.Sprint(d.CheckSource(settings)); strings.Contains(checks, "salaries") || !strings.Contains(checks, "people") {
			d.Errorf("%s checks %s", settings, checks)
		}
	}
	d.WantDescribedAsRead(`"tables":["*"]`)
	d.Through(trust.Terms{Streams: []string{"order_view"}})
	if object := d.Read(`"table":"order_view"`).Batches[0].Origin.Object; !object.Derived {
		d.Errorf("a view is %+v", object)
	}
}

func checkPaging(d *Database) {
	d.Query("create table a (id int); create table b (id int); create table c (id int); create table d (id int)")
	var events []string
	request := connector.DiscoverRequest{Wanted: func(object record.Object) bool {
		events = append(events, object.Name+"?")
		return object.Name != "a"
	}}
	err := d.NewSource(`"table":"a"`).(connector.Discoverer).Discover(d.Context(), request, func(stream connector.Stream) bool {
		events = append(events, stream.Pick.Key+"="+stream.Pick.Value)
		return stream.Name != "c"
	})
	if got := strings.Join(events, " "); err != nil || got != "a? b? c? d? table=b table=c" {
		d.Errorf("got %s (%v)", got, err)
	}
}

// endless gives no row, and never ends.
const endless = "with recursive n (i) as (select 1 union all select i from n) select t.id from t, n where n.i < 0"

func checkInspectedQuery(d *Database) {
	d.Query("create table t (id int primary key, updated_at timestamp); insert into t values (1, null)")
	d.WantDescribedAsRead(Member("query", "select * from t -- all"))
	d.WantStreams(d.Discover(Member("query", "select * from t")), "query query [] -1 [full incremental] [updated_at]")
	d.WantStreams(d.Discover(Member("query", endless)), "query query [] -1 [full] []")
	d.WantStreams(d.Discover(Member("query", "select nothing from t")), "query query [] -1 [] [] source.query_invalid")
	d.WantSourceChecks(Member("query", endless), "query: pass")
	for _, query := range []string{"select nothing from t", "with one as (select 1) delete from t returning id", "with d as (delete from t returning id) select * from d"} {
		d.WantSourceChecks(Member("query", query), "query: fail source.query_invalid *")
	}
	d.Want("select count(*) from t", "1")
}

func checkMissingTables(d *Database) {
	d.Query("create table t (id int); drop table t")
	d.WantSourceChecks("", "tables: warn source.not_found *")
	d.Query("create table orders (id int)")
	d.WantSourceChecks(`"tables":["ordres","orders","x*"]`, `tables: fail source.not_found Did you mean "orders"?`, "select orders: pass", "tables: fail source.not_found Use one of: orders.")
	var script, missing []string
	for i := range 30 {
		script, missing = append(script, fmt.Sprintf("create table t%d (id int)", i)), append(missing, fmt.Sprintf(`"gone%d"`, i))
	}
	d.Query(strings.Join(script, ";"))
	d.WantSourceChecks(`"tables":["*",`+strings.Join(missing, ",")+`]`, append(slices.Repeat([]string{"tables: fail *"}, 20), "more tables: fail *", "select: pass")...)
}

func checkTimeout(d *Database) {
	d.Query("create table t (id int); insert into t values (1)")
	_, err := d.TryRead(Member("query", endless) + `,"query_timeout":"50ms"`)
	WantError(d, err, fault.SourceTimeout, "50ms", "query_timeout")
	WantRows(d, d.Read(`"table":"t","query_timeout":"1ms"`), `{"id":1}`)
	for _, timeout := range []string{"30", "0s", "-1m", "soon"} {
		_, err := d.TryRead(`"query":"select 1",` + Member("query_timeout", timeout))
		WantError(d, err, fault.FieldInvalid, "30s")
	}
}
