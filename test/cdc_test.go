package test

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestMasksHoldForChanges(t *testing.T) {
	w := newWorkspace(t)
	db := w.shop(`{"*email*": hash}`)
	db.Exec("alter table people replica identity full")
	config := pipeline("connection: shop, table: people, read: cdc", "type: file, path: out.jsonl")
	for _, change := range []string{"", "update people set id = 2; delete from people"} {
		db.Exec(change)
		slots := db.Query("select slot_name, confirmed_flush_lsn from pg_replication_slots where database = current_database()")
		w.lacks(w.good(w.ask(config, "preview", "-")).text+w.good(w.ask(config, "pipelines", "dry-run", "-")).text, maskedValue)
		w.equal(db.Query("select slot_name, confirmed_flush_lsn from pg_replication_slots where database = current_database()"), slots)
		w.contains(w.good(w.ask(config, "run", "-")).text, string(fault.SourceSlot), "pg_drop_replication_slot")
	}
	w.contains(w.get("out.jsonl"), `"_op":"snapshot"`, `"_op":"delete"`)

	// The catalog no longer shows the other name, but the log does.
	db.Exec("alter table people rename email to contact; insert into people values (3, '" + maskedValue + "'); alter table people rename contact to email")
	w.refused(w.ask(config, "run", "-"), fault.TrustMask)
	w.lacks(w.get("out.jsonl"), maskedValue)
}

// copies runs a test against each SQL sink. The function rows reads its table "copy" back as CSV without a header, in order.
func copies(t *testing.T, test func(w *workspace, db *pgtest.Database, source, sink string, rows func() string)) {
	for _, kind := range []string{"postgres", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			w, db := newWorkspace(t), pgtest.New(t)
			w.env = append(w.env, "FROM="+db.URL)
			sink := "type: sqlite, path: copy.db"
			if kind == "postgres" {
				w.env, sink = append(w.env, "TO="+pgtest.New(t).URL), `type: postgres, url: "${env:TO}"`
			}
			test(w, db, `type: postgres, url: "${env:FROM}", read: cdc`, sink+", table: copy", func() string {
				w.good(w.ask(pipeline(sink+", query: select * from copy order by id", "type: file, path: copy.csv, write: overwrite"), "run", "-"))
				return strings.Join(strings.Fields(w.get("copy.csv"))[1:], " ")
			})
		})
	}
}

func TestTablesThatShareATargetKeepTheLogsOrder(t *testing.T) {
	copies(t, func(w *workspace, db *pgtest.Database, source, sink string, rows func() string) {
		db.Exec("create table a (id int primary key, v text); create table b (like a including all); insert into a values (1, 'a'); insert into b values (2, 'b')")
		config := pipeline(source+`, tables: ["*"]`, sink)
		w.good(w.ask(config, "run", "-"))
		for _, change := range []string{"delete from a", "insert into b values (1, 'to-b')", "delete from b where id = 2", "insert into a values (2, 'to-a')"} {
			db.Exec(change)
		}
		w.good(w.ask(config, "run", "-"))
		w.equal(rows(), "1,to-b 2,to-a")

		db.Exec("delete from a; insert into b values (2, 'back'); delete from b where id = 1; insert into a values (1, 'back')")
		w.good(w.ask(config, "run", "-"))
		w.equal(rows(), "1,back 2,back")

		// A new table's snapshot is later than the delete.
		db.Exec("create table c (like a including all); delete from a; insert into c values (1, 'to-c')")
		w.good(w.ask(config, "run", "-"))
		w.equal(rows(), "1,to-c 2,back")

		// The insert must wait for the delete, whose table fails.
		db.Exec("delete from b; insert into a values (2, 'late'); alter table b replica identity nothing")
		w.contains(w.ask(config, "run", "-").text, string(fault.SourceUnprepared))
		db.Exec("alter table b replica identity default")
		w.good(w.ask(config, "run", "-"))
		w.equal(rows(), "1,to-c 2,late")
	})
}

func TestAKeyThatRowsMayShareIsNotFollowedSilently(t *testing.T) {
	copies(t, func(w *workspace, db *pgtest.Database, source, sink string, rows func() string) {
		db.Exec(`create table t (id int primary key, pos int constraint late unique deferrable); alter table t replica identity full;
			create unique index on t (pos) where id > 100; insert into t values (1, 1), (2, 2), (3, 3)`)
		config := pipeline(source+", table: t", sink+", key: [pos]")
		w.contains(w.refused(w.ask(config, "run", "-"), fault.SourceUnprepared).Message, "deferrable", "pos")
		w.equal(db.Query("select slot_name from pg_replication_slots where database = current_database() union all select pubname from pg_publication"), "")

		db.Exec("create unique index prompt on t (pos) include (id)")
		w.lacks(w.good(w.ask(config, "run", "-")).text, string(fault.SinkKey))

		// Keys change hands here, but no two rows ever share one.
		db.Exec(`drop index prompt; alter table t drop constraint late; update t set pos = 9 where id = 1; update t set pos = 1 where id = 2;
			update t set id = 4 where id = 1; update t set pos = 2 where id = 4; insert into t values (5, 9); delete from t where id = 5`)
		w.contains(w.good(w.ask(config, "run", "-")).text, string(fault.SinkKey), "overwrite each other")
		w.equal(rows(), "2,1 3,3 4,2")

		db.Exec("update t set pos = 4 - pos")
		w.contains(w.refused(w.ask(config, "run", "-"), fault.SinkKey).Message, "shared the sink's key")
		w.equal(rows(), "2,1 3,3 4,2")
		w.good(w.ask(config, "run", "-", "--resync"))
		w.equal(rows(), "2,3 3,1 4,2")
	})
}
