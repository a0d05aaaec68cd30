package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// modeSink is a stand-in sink that is never opened.
type modeSink struct {
	*ledger
	mode connector.WriteMode
	key  []string
}

func (s modeSink) Mode(connector.ReadMode) connector.WriteMode { return s.mode }
func (s modeSink) Key() []string                               { return s.key }
func (modeSink) Target(stream record.Object) string            { return stream.Name }

// planOf reads a sink as its mode and key, and a transform from each line: its type, its settings, and perhaps " when " and a condition.
func planOf(t *testing.T, sink, steps string) *Lane {
	t.Helper()
	words := strings.Fields(sink)
	plan := &Lane{Feeds: feedOf(&counting{mode: connector.CDC}), Sink: modeSink{mode: connector.WriteMode(words[0]), key: words[1:]}}
	for line := range strings.Lines(steps) {
		step, condition, conditional := strings.Cut(strings.TrimSpace(line), " when ")
		name, settings, _ := strings.Cut(step, " ")
		definition, _ := connector.Find(transform.All(), name)
		built := connectortest.Build(t, definition, &connector.Env{}, settings)
		if conditional {
			var err error
			if built, err = transform.When(setting.Plain(condition), built); err != nil {
				t.Fatal(err)
			}
		}
		plan.Feeds[0].Steps = append(plan.Feeds[0].Steps, Step{Transform: built, Type: name, Naming: name})
	}
	return plan
}

var opNames = []string{"snapshot", "insert", "update", "delete", "truncate", "from", "to"}

// changeLog reads rows such as "update 1 _ null; delete 2", where _ and the cells left off are absent.
func changeLog(t *testing.T, columns, log string) *record.Batch {
	t.Helper()
	var rows [][]any
	var changes []record.Change
	for line := range strings.SplitSeq(log, ";") {
		words := strings.Fields(line)
		row := slices.Repeat([]any{record.Missing{}}, len(strings.Fields(columns)))
		for i, word := range words[1:] {
			if word == "null" {
				row[i] = nil
			} else if word != "_" {
				row[i] = word
			}
		}
		rows, changes = append(rows, row), append(changes, record.Change{Op: record.Op(slices.Index(opNames, words[0])), Position: "0/A", Time: 1e6})
	}
	batch := connectortest.Batch(t, columns, rows...)
	batch.Changes = changes
	return batch
}

// told shows each row that reaches the sink after the input row that it came from, and then the rejected ones.
func told(trail *Trail) string {
	source := func(stage, row int) int {
		for ; stage > 0; stage-- {
			if from := trail.Stages[stage].From; from != nil {
				row = from[row]
			}
		}
		return row
	}
	var parts []string
	for row, line := range connectortest.Lines(trail.Out) {
		parts = append(parts, fmt.Sprint(source(len(trail.Stages)-1, row), " ", opNames[trail.Out.Changes[row].Op], " ", strings.ReplaceAll(line, `"`, "")))
	}
	for _, rejected := range trail.Rejected {
		parts = append(parts, fmt.Sprint(source(rejected.Stage, rejected.Row), " ", rejected.Cause.Code))
	}
	return strings.Join(parts, "; ")
}

const keyed = "*id:int n:int s:string"

func TestEachTransformOnEachOperation(t *testing.T) {
	const (
		log = `snapshot 1 5 {"a":1}; insert 2 0 {"a":2}; update 1 5 {"b":3}; update 2 0 {"a":4}; delete 1; truncate; from 2; to 3 5 {"a":5}`
		ops = "0 snapshot %s; 1 insert %s; 2 update %s; 3 update %s; 4 delete %s; 5 truncate {}; 6 from %s; 7 to %s"
	)
	same := func(rows string) string {
		var cells []any
		for row := range strings.FieldsSeq(rows) {
			cells = append(cells, "{"+row+"}")
		}
		return fmt.Sprintf(ops, cells...)
	}
	const dropS = "\n" + `drop {"columns": "s"}`
	for steps, want := range map[string]string{
		`filter {"where": "n > 0"}` + dropS: "0 snapshot {id:1,n:5}; 2 update {id:1,n:5}; 3 delete {id:2}; 4 delete {id:1}; 5 truncate {}; 6 from {id:2}; 7 to {id:3,n:5}",
		`check {"that": "n > 0"}` + dropS: "0 snapshot {id:1,n:5}; 2 update {id:1,n:5}; 4 delete {id:1}; 5 truncate {}; 6 from {id:2}; 7 to {id:3,n:5}; " +
			"1 transform.check_failed; 3 transform.check_failed",
		`set {"columns": {"n": "n ?? 9", "s": "'x'"}}`:    same("id:1,n:5,s:x id:2,n:0,s:x id:1,n:5,s:x id:2,n:0,s:x id:1,s:x id:2,s:x id:3,n:5,s:x"),
		`select {"columns": "id"}`:                        same("id:1 id:2 id:1 id:2 id:1 id:2 id:3"),
		`rename {"columns": {"id": "k"}}` + dropS:         same("k:1,n:5 k:2,n:0 k:1,n:5 k:2,n:0 k:1 k:2 k:3,n:5"),
		dropS[1:] + "\n" + `keys_case {"case": "pascal"}`: same("Id:1,N:5 Id:2,N:0 Id:1,N:5 Id:2,N:0 Id:1 Id:2 Id:3,N:5"),
		`cast {"columns": {"n": "float"}}` + dropS:        same("id:1,n:5 id:2,n:0 id:1,n:5 id:2,n:0 id:1 id:2 id:3,n:5"),
		`json_encode {"columns": ["id", "n"]}` + dropS:    same("id:1,n:5 id:2,n:0 id:1,n:5 id:2,n:0 id:1 id:2 id:3,n:5"),
		`mask {"columns": "n"}` + dropS:                   same("id:1,n:*** id:2,n:*** id:1,n:*** id:2,n:*** id:1 id:2 id:3,n:***"),
		`drop {"columns": "n"} when n > 0` + dropS:        same("id:1 id:2,n:0 id:1,n:null id:2,n:0 id:1 id:2 id:3,n:null"),
		`json_parse {"columns": "s"}`:                     same("id:1,n:5,s:{a:1} id:2,n:0,s:{a:2} id:1,n:5,s:{b:3} id:2,n:0,s:{a:4} id:1 id:2 id:3,n:5,s:{a:5}"),
		`json_parse {"columns": "s"}` + "\n" + `flatten {}` + "\n" + `drop {"columns": "n"}`: "0 snapshot {id:1,s_a:1}; 1 insert {id:2,s_a:2}; 2 delete {id:1}; 2 insert {id:1,s_a:null,s_b:3}; " +
			"3 delete {id:2}; 3 insert {id:2,s_a:4,s_b:null}; 4 delete {id:1}; 5 truncate {}; 6 delete {id:2}; 7 insert {id:3,s_a:5,s_b:null}",
	} {
		trail, err := planOf(t, "upsert", steps).newChain(true).pass(changeLog(t, keyed, log), 0, nil)
		if err != nil {
			t.Errorf("%s: %v", steps, err)
		} else if got := told(trail); got != want {
			t.Errorf("%s\n got %s\nwant %s", steps, got, want)
		}
	}
}

func TestAwkwardChanges(t *testing.T) {
	const positive, texts, arrays = `filter {"where": "n > 0"}`, "*id:string n:string", "*id:int j:json s:string"
	for _, c := range []struct{ name, sink, columns, steps, log, want string }{
		{"a move out of a filter", "upsert", keyed, positive, "from 1; to 2 0 a", "0 delete {id:1}"},
		{"a move is rejected whole", "upsert", keyed, `check {"that": "n > 0"}`, "from 1; to 2 0 a; delete 3", "2 delete {id:3}; 0 transform.check_failed; 1 transform.check_failed"},
		{"absent stays absent", "upsert", keyed, `mask {"columns": "s"}` + "\n" + `cast {"columns": {"n": "string"}, "on_error": "null"}`, "update 1; from 1; to 2", "0 update {id:1}; 1 from {id:1}; 2 to {id:2}"},
		{"absent is not NULL", "upsert", keyed, `set {"columns": {"n": "s == nil"}}`, "update 1 1; update 1 1 null", "1 update {id:1,n:true,s:null}; 0 transform.value_absent"},
		{"a row that may enter must be whole", "upsert", keyed, positive, "update 1 1", "0 transform.value_absent"},
		{"but not in what is dropped", "upsert", keyed, positive + "\n" + `drop {"columns": "s"}`, "update 1 1", "0 update {id:1,n:1}"},
		{"a row may change sides", "upsert", keyed, `mask {"columns": "s"} when n > 0`, "update 1 1", "0 transform.value_absent"},
		{"a bad old value", "upsert id", texts, `cast {"columns": {"id": "int", "n": "int"}}`, "delete 07 x", "0 delete {id:7}"},
		{"a bad old value beside a computed key", "upsert k", keyed, `set {"columns": {"k": "id * 2", "z": "1 / n"}}`, "delete 4 0 a", "0 delete {id:4,k:8}"},
		{"a key that no row can have had", "upsert id", texts, `cast {"columns": {"id": "int"}}`, "delete x; from y; to 1 a; from z; to 2", "2 insert {id:1,n:a}; 3 transform.value_absent; 4 transform.value_absent"},
		{"a NULL key", "upsert n", keyed, positive, "update 1 null a; delete 1 null; from 1 null; to 1 2 a; delete 1", "3 insert {id:1,n:2,s:a}; 4 transform.value_absent"},
		{"a key that JSON lacks", "upsert j_k", arrays, `flatten {}`, "delete 1 {}; delete 2", "1 transform.value_absent"},
		{"a key inside JSON", "upsert j_k", arrays, `flatten {}`, `delete 1 {"k":7}`, "0 delete {id:1,j_k:7}"},
		{"hidden old rows", "append", keyed, positive, "delete 1 0 secret; delete 2 _ secret; update 3 0 secret; from 4 0 secret; to 5 1 a; delete 6 1 shown",
			"0 delete {id:1}; 1 delete {id:2}; 2 delete {id:3}; 3 from {id:4}; 4 to {id:5,n:1,s:a}; 5 delete {id:6,n:1,s:shown}"},
		{"an unknown side", "append", keyed, `mask {"columns": "s"} when n > 0`, "delete 1 _ secret; delete 2 1 secret; delete 3 0 shown", "0 delete {id:1}; 1 delete {id:2,n:1,s:***}; 2 delete {id:3,n:0,s:shown}"},
		{"an unknown side of a filter", "append", keyed, `filter {"where": "s == 'a'"} when n > 0`, "delete 1 _ secret", "0 delete {id:1}"},
		{"a rewritten key", "append", keyed, `set {"columns": {"id": "id * 2"}}` + "\n" + positive, "update 3 0 secret", "0 delete {id:6}"},
		{"no key", "append", "n:int s:string", positive, "update 0 secret; delete 0 secret; delete 1 a; truncate", "2 delete {n:1,s:a}; 3 truncate {}"},
		{"explode", "append", arrays, `explode {"column": "j", "on_empty": "drop"}`, "update 1 [1,2] a; update 1 [] a; delete 1; truncate; from 1; to 2 [3,4] a",
			"0 update {id:1,j:1,s:a}; 0 update {id:1,j:2,s:a}; 1 delete {id:1}; 2 delete {id:1}; 3 truncate {}; 4 delete {id:1}; 5 insert {id:2,j:3,s:a}; 5 insert {id:2,j:4,s:a}"},
	} {
		trail, err := planOf(t, c.sink, c.steps).newChain(true).pass(changeLog(t, c.columns, c.log), 0, nil)
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if got := told(trail); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestNeeds(t *testing.T) {
	const hash = `mask {"columns": "id", "method": "hash", "key": "k"}`
	for _, c := range []struct{ sink, mask, steps, want string }{
		{"upsert", "", ``, "{[id] []}"},
		{"upsert S", "", ``, "{[s] []}"},
		{"upsert", "", hash + "\n" + `rename {"columns": {"id": "k"}}` + "\n" + `cast {"columns": {"s": "int"}}`, "{[id] []}"},
		{"upsert k", "", `set {"columns": {"k": "id + n", "copy": "s"}}`, "{[id n] [id n]}"},
		{"upsert", "", `rename {"columns": {"s": "t"}}` + "\n" + `check {"that": "t != nil"}`, "{[id] [s]}"},
		{"upsert", "", `filter {"where": "n > 0"}` + "\n" + `drop {"columns": "j"}`, "{[id] [id n s]}"},
		{"append", "", `filter {"where": "n > 0"}`, "{[id] [n]}"},
		{"upsert id", "", hash + " when n > 0", "{[id n] [id n]}"},
		{"upsert", "", `flatten {}`, "{[id] [id n s j]}"},
		{"append", "", `flatten {}`, "{[id] [j]}"},
		{"upsert k", "", "flatten {}\n" + `rename {"columns": {"j_id": "k"}}`, "{[j] [id n s j]}"},
		{"upsert", "hash", `set {"columns": {"n": "upper(id)"}}`, "{[id] [id]}"},
		{"upsert", "redact", ``, "sink.key_required"},
		{"upsert k", "redact", `rename {"columns": {"id": "k"}}`, "sink.key_required"},
		{"upsert", "", `mask {"columns": "id"}`, "sink.key_required"},
		{"upsert", "", hash + " when n > 0", "sink.key_required"},
		{"upsert other", "", ``, "sink.key_required"},
		{"upsert id", "", `explode {"column": "j"}`, "config.field_invalid"},
		{"append", "", `rename {"columns": {"s": "_time"}}`, "data.column_conflict"},
	} {
		plan := planOf(t, c.sink, c.steps)
		if c.mask != "" {
			plan.Feeds[0].Veil = trust.NewVeil(&trust.Connection{Terms: trust.Terms{Mask: setting.Pairs[string]{{Key: "public.rows.id", Value: c.mask}}}}, nil, "", nil, nil)
		}
		needs, err := plan.newChain(false).needs("rows", &record.Object{Name: "rows", Aliases: []string{"public.rows"}}, connectortest.Batch(t, keyed+" j:json").Schema)
		got := fmt.Sprintf("{%v %v}", needs.Key, needs.Whole)
		if err != nil {
			refusal := fault.From(err, fault.Internal)
			if got = string(refusal.Code); refusal.Stream != "rows" || refusal.Suggestion == "" {
				t.Errorf("%s: %+v lacks its stream or a suggestion", c.steps, refusal)
			}
		}
		if got != c.want {
			t.Errorf("%s into %s: got %s, want %s (%v)", c.steps, c.sink, got, c.want, err)
		}
	}
}

func TestAppendedChangesAreFlatRows(t *testing.T) {
	plan := planOf(t, "append", "")
	const when = `"_position":"0/A","_time":"1970-01-01T00:00:01Z"`
	for log, want := range map[string]string{
		"snapshot 1 null; delete 1; truncate": `{"id":1,"s":null,"_op":"snapshot",@} {"id":1,"_op":"delete",@} {"_op":"truncate",@}`,
		"update 1; from 1; to 2":              `{"id":1,"_op":"update",@,"_absent":["s"]} {"id":1,"_op":"delete",@} {"id":2,"_op":"insert",@,"_absent":["s"]}`,
	} {
		flat, err := plan.ForSink(changeLog(t, "*id:int s:string", log))
		if err != nil {
			t.Fatal(err)
		}
		got := strings.ReplaceAll(strings.Join(connectortest.Lines(flat), " "), when, "@")
		if got != want || flat.Changes != nil || flat.Schema.Key != nil || (flat.Schema.Index("_absent") >= 0) != strings.Contains(want, "_absent") {
			t.Errorf("%s\n got %s in %v\nwant %s", log, got, flat.Schema, want)
		}
	}
	_, err := plan.ForSink(changeLog(t, "_op:int", "insert 1"))
	connectortest.WantCode(t, err, fault.ColumnConflict)
}
