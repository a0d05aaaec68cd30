package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

// linkedSink is a database whose tables a test makes and reads, and its settings as a sink.
type linkedSink struct {
	settings string
	exec     func(sql string)
}

func eachLinkedSink(t *testing.T, test func(w *workspace, sink linkedSink)) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) {
		w, db := newWorkspace(t), pgtest.New(t)
		test(w, linkedSink{"type: postgres, url: '" + db.URL + "'", db.Exec})
	})
	t.Run("sqlite", func(t *testing.T) {
		w := newWorkspace(t)
		test(w, linkedSink{"type: sqlite, path: out.db", func(sql string) { w.alterSQLite("out.db", sql) }})
	})
}

func (w *workspace) idsIn(sink linkedSink, table string) string {
	w.Helper()
	rows := w.rowsOf(sink.settings + ", query: select id from " + table + " order by 1")
	return strings.NewReplacer(`{"id":`, "", "}", "").Replace(rows)
}

func (w *workspace) letteredIDs() (ids []string) {
	for _, l := range w.letters() {
		id, _, _ := strings.Cut(strings.TrimPrefix(string(l.Row), `{"id":`), ",")
		ids = append(ids, strings.TrimSuffix(id, "}"))
	}
	slices.Sort(ids)
	return ids
}

func TestTheDescendantsOfADeadLetterAreDeadLettersToo(t *testing.T) {
	eachLinkedSink(t, func(w *workspace, sink linkedSink) {
		source := pgtest.New(w)
		const tables = `create table z (id int primary key, n int); create table m (id int primary key, z int references z);
			create table a (id int primary key, m int references m)`
		sink.exec(tables)
		source.Exec(tables + "; insert into z values (1, 1), (2, -1); insert into m values (10, 1), (20, 2); insert into a values (100, 10), (200, 20), (201, 20), (300, null)")
		config := func(read, write, check string) string {
			return pipeline("type: postgres, url: '"+source.URL+"', tables: [a, m, z], read: "+read, sink.settings+", write: "+write) +
				"transforms: [{type: check, that: 'id not in [" + check + "]'}]\ndlq: {max: 5}\n"
		}
		state := func() string {
			return fmt.Sprint(w.idsIn(sink, "z"), w.idsIn(sink, "m"), w.idsIn(sink, "a"), w.letteredIDs())
		}
		w.refused(w.ask(strings.Replace(config("full", "append", "2"), "max: 5", "max: 3", 1), "run", "-"), fault.DLQFull)
		w.good(w.ask("", "dlq", "discard", "p", "--all"))
		for _, mode := range [][2]string{{"full", "overwrite"}, {"full", "overwrite"}, {"full", "upsert"}, {"cdc", "upsert"}} {
			w.contains(w.good(w.ask(config(mode[0], mode[1], "2"), "run", "-")).text, `"summary":{"read":8,"written":4,"filtered":0,"dead_lettered":4}`)
			w.equal(state(), "[1][10][100,300][2 20 200 201]")
		}
		// While the parent fails, so do the others, and when it does not one replay brings them all.
		w.good(w.ask(config("cdc", "upsert", "2"), "dlq", "replay", "p", "-"))
		w.equal(state(), "[1][10][100,300][2 20 200 201]")
		w.good(w.ask(config("cdc", "upsert", "0"), "dlq", "replay", "p", "-"))
		w.equal(state(), "[1,2][10,20][100,200,201,300][]")

		// The sink has a child of its own, which keeps its parent, and so that one's.
		sink.exec("insert into a values (999, 20)")
		source.Exec("delete from a where m = 20; delete from m where id = 20; delete from z where id = 2; insert into z values (3, 3); insert into m values (30, 3); update a set m = 30 where id = 100")
		w.good(w.ask(config("cdc", "upsert", "0"), "run", "-"))
		w.equal(state(), "[1,2,3][10,20,30][100,300,999][2 20]")
	})
}

func TestARowThatRefersToNoRowOfItsOwnTableIsADeadLetter(t *testing.T) {
	eachLinkedSink(t, func(w *workspace, sink linkedSink) {
		sink.exec("create table t (id int primary key, boss int references t, mail text unique, at timestamptz)")
		// Stdin cannot be read twice, and now() differs when the rows are sent again.
		w.put("p.yaml", pipeline("type: file, path: '-', format: csv", sink.settings+", table: t, write: upsert, key: [id]")+"transforms: [{type: set, columns: {at: now()}}]\ndlq: {}")
		got := w.good(w.ask("id,boss,mail\n1,2,a\n2,3,b\n6,5,f\n5,4,e\n4,9,d\n8,7,h\n3,3,c\n7,,c\n", "run", "p.yaml"))
		w.equal([]any{got.Summary.Written, w.idsIn(sink, "t"), w.letteredIDs()}, "[3 [1,2,3] [4 5 6 7 8]]")
	})
}

func TestOfTwoEqualRowsOnlyTheSecondIsADeadLetter(t *testing.T) {
	eachLinkedSink(t, func(w *workspace, sink linkedSink) {
		sink.exec("create table t (id int primary key, boss int references t deferrable initially deferred); insert into t values (1, null)")
		w.put("in.csv", "id,boss\n1,2\n1,2\n2,\n3,7\n")
		w.good(w.ask(pipeline("type: file, path: in.csv", sink.settings+", table: t, write: overwrite")+"dlq: {}", "run", "-"))
		w.equal([]any{w.idsIn(sink, "t"), w.letteredIDs()}, "[[1,2] [1 3]]")
	})
}
