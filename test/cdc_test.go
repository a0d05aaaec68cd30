package test

import (
	"testing"

	"github.com/penstock-io/penstock/fault"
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
