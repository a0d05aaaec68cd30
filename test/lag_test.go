package test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

const ledger = "create table t (id int primary key, n int, at int); insert into t select g, 0, g from generate_series(1, 300) g"

func TestVerifyTellsAnIncrementalReadsLagFromDamage(t *testing.T) {
	w, db := newWorkspace(t), pgtest.New(t)
	db.Exec(ledger)
	from := tableOf(db, "t, read: incremental, cursor: at")
	upserted, appended := pipeline(from, "type: sqlite, path: out.db, write: upsert"), pipeline(from, "type: file, path: out.csv")
	w.copied(upserted)
	w.copied(appended)
	db.Exec("update t set n = 1, at = 400 where id = 5; insert into t values (301, 0, 401)")
	for _, config := range []string{upserted, appended} {
		before := w.fingerprint()
		w.equal(string(w.matching(config).Lagging), `[{"id":5},{"id":301}]`)
		w.equal(w.fingerprint(), before)
		w.equal(w.copied(config).Counts.Lagging, 0)
	}
	w.equal(w.matching(appended).Counts.OldVersions, 1)

	// No run would mend a change that left the cursor alone, or a delete.
	db.Exec("update t set n = 2 where id = 6; delete from t where id = 7; insert into t values (302, 0, 402)")
	for _, config := range []string{upserted, appended} {
		got := w.mismatching(config)
		// A CSV file's own key is text.
		w.equal(strings.Replace(got.lists(), `"7"`, "7", 1)+string(got.Lagging), `[] [{"id":7}] [{"key":{"id":6},"columns":["n"]}][{"id":302}]`)
		w.contains(strings.Join(got.Notes, " "), "cannot see deletes")
	}
}

func TestVerifyTakesAFilesNewLinesForLag(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.csv", "v\na\nb\n")
	config := pipeline("type: file, path: in.csv, read: incremental", "type: sqlite, path: out.db, table: t")
	w.copied(config)
	w.put("in.csv", "v\na\nb\na\n")
	w.equal(string(w.matching(config).Lagging), `[{"v":"a"}]`)
	w.alterSQLite("out.db", "delete from t where v = 'a'")
	got := w.mismatching(config)
	w.equal(fmt.Sprint(got.Counts.Missing, got.Counts.Lagging), "1 1")
}

func TestVerifyTellsAChangeLogsLagFromDamage(t *testing.T) {
	w, db, sink := newWorkspace(t), pgtest.New(t), pgtest.New(t)
	db.Exec(ledger)
	config := pipeline(tableOf(db, "t, read: cdc"), tableOf(sink, "t, deletes: soft"))
	w.copied(config)
	const slots = "select string_agg(confirmed_flush_lsn::text, ',') from pg_replication_slots where database = current_database()"
	confirmed := db.Query(slots)
	db.Exec("update t set n = 1 where id = 1; delete from t where id = 2; update t set id = 400 where id = 3; alter table t add note text; insert into t values (401, 0, 0, 'x')")
	w.equal(w.matching(config).Counts.Lagging, 5)
	sink.Exec("update t set n = 9 where id = 9")
	w.equal(w.mismatching(config).lists(), `[] [] [{"key":{"id":9},"columns":["n"]}]`)
	w.equal(db.Query(slots), confirmed)

	sink.Exec("update t set n = 0 where id = 9")
	got := w.copied(config)
	w.equal(fmt.Sprint(got.SinkRows, got.Counts.Lagging, got.IgnoredColumns), "300 0 [_deleted_at]")
	w.equal(sink.Query("select count(_deleted_at) from t where id = 2"), "1")
	db.Exec("truncate t")
	w.equal(w.matching(config).Counts.Lagging, 300)
	w.refused(w.ask(pipeline(tableOf(db, "t, read: cdc"), "type: file, path: log.jsonl"), "verify", "-"), fault.VerifyUnsupported)
}

func TestVerifyUnderLiveWritesFindsOnlyRealDamage(t *testing.T) {
	for name, read := range map[string]string{"cdc": "cdc", "incremental": "incremental, cursor: at, poll: 100ms"} {
		t.Run(name, func(t *testing.T) {
			w, db, sink := newWorkspace(t), pgtest.New(t), pgtest.New(t)
			db.Exec(ledger + "; create sequence clock start 1000")
			config := pipeline(tableOf(db, "t, read: "+read), tableOf(sink, "t, write: upsert"))
			w.copied(config)
			follower := w.start(config, "run", "-", "--follow")
			defer func() {
				_ = follower.Process.Signal(os.Interrupt) // it may have ended
				if follower.exit(); t.Failed() {
					t.Log(&follower.stdout, &follower.stderr)
				}
			}()
			// A change log is also given keys that come and go, and values that return.
			changes := "update t set n = 1 - n, at = nextval('clock') where id <= 20"
			if read == "cdc" {
				changes = `update t set n = 1 - n where id <= 20 and random() < 0.5;
					with gone as (delete from t where id = 1000 returning 1) insert into t select 1000, 0, 0 where not exists (table gone)`
			}
			writing, stop := context.WithCancel(t.Context())
			var writer sync.WaitGroup
			writer.Go(func() {
				for writing.Err() == nil {
					if _, err := pgtest.Run(t.Context(), db.URL, changes); err != nil {
						t.Error(err)
						return
					}
				}
			})
			defer writer.Wait()
			defer stop()
			w.until("changes arrive", func() bool { return sink.Query("select count(*) > 0 from t where n = 1") == "t" })
			var lagging int64
			for i := 0; i < 3 || (lagging == 0 && i < 50); i++ {
				lagging += w.matching(config).Counts.Lagging
			}
			if lagging == 0 {
				t.Error("no verify met a write")
			}
			sink.Exec("update t set n = 7 where id = 100; delete from t where id = 101")
			w.equal(w.mismatching(config).lists(), `[{"id":101}] [] [{"key":{"id":100},"columns":["n"]}]`)
		})
	}
}
