package faucet

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// markerField is where cdc_unwrap puts d for a delete, and u for any other change.
const markerField = "__op"

const mirrorAdvice = "Start the transforms with cdc_unwrap, and give a table sink write_mode: upsert and delete_marker: {field: __op, values: [d]}. For a log of the changes, write a native pipeline with read: cdc."

// mirror reads the block that copies a table before its changes, as a native read of changes always does.
func (t *translator) mirror(top *keys) {
	name := "mirror"
	if top.value(name) == nil {
		name = "replication"
	}
	if top.value(name) == nil {
		return
	}
	k := top.block(name)
	k.need("mode", "snapshot")
	k.pick("mode", "snapshot_then_cdc")
	k.refuse("List the tables in a native pipeline with read: cdc.", "tables")
	if k.flag("continuous", true) {
		t.differs(k.where("continuous"), "a run ends when it has caught up").Suggest("Run with --follow, or deploy the pipeline.")
	}
	snapshot := k.block("snapshot")
	snapshot.need("source")
	t.snapshot = snapshot.mapping("source")
}

var wholeTable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^\s*select\s+\*\s+from\s+((?:\w+|"[^"]+")(?:\.(?:\w+|"[^"]+"))?)\s*;?\s*$`)
})

// mirroredTable is the one that the snapshot copies, or nil without a snapshot.
func (t *translator) mirroredTable() *setting.Value {
	if t.snapshot == nil {
		return nil
	}
	query := t.snapshot.Get("config").Get("query")
	match := wholeTable().FindStringSubmatch(textOf(query))
	if match == nil {
		t.unsupported(t.snapshot, "a snapshot is always of a whole table").Suggest("Write its query as SELECT * FROM TABLE, and choose rows and columns with transforms.")
		return t.snapshot
	}
	return dialect.Text(query, match[1])
}

func (c sourceConfig) changeLog(native dialect.Block) source {
	c.tuning("idle_timeout", "max_messages", "max_staged_records", "batch_size=1000")
	tls := c.block("tls")
	tls.refuse("Put the TLS settings into connection_url.", "ca_path")
	if mode := tls.choice("mode", "from_url", "disable", "prefer", "require", "verify_ca", "verify_full"); mode != "from_url" && mode != "disable" {
		tls.refuse("Put the TLS settings into connection_url.", "mode")
	}
	if c.snapshot == nil {
		c.differs(c.entry, "the first run copies the rows that are there, and then follows their changes").Suggest("Nothing, if the sink is to be a mirror.")
	}
	return source{native: native.SetText("read", "cdc").Value, resumes: true, replays: true, changes: true}
}

func (c sourceConfig) postgresChanges() source {
	c.need("slot_name", "publication_name")
	c.tuning("create_slot_if_missing=true", "slot_type=permanent", "slot_acquire_retries", "proto_version=1", "max_cycle_duration",
		"max_buffered_events", "max_buffered_bytes", "status_update_interval", "tcp_keepalive")
	c.refuse(removeIt, "start_lsn")
	if slot := c.text("slot_name"); slot != nil {
		c.differs(slot, "Penstock makes a slot of its own, and this one goes on holding the server's log").Suggest("Drop the slot once faucet no longer reads it. Keep the publication, which says what tables are read.")
	}
	native := c.server(c.entry, "postgres").Set("publication", c.text("publication_name"))
	if table := c.mirroredTable(); table != nil {
		native.Set("table", dialect.Text(table, foldUnquoted(table.Text)))
	}
	return c.changeLog(native)
}

// refuseWholePublications is for streams, each of which would read the table of its own name.
func (t *translator) refuseWholePublications(streams *setting.Value) {
	for _, stream := range itemsOf(streams) {
		if from := stream.Get("source"); from.Get("publication") != nil && from.Get("table") == nil {
			t.unsupported(from.Get("publication"), "a row or a stream reads one table, not all of a publication").
				Suggest("Give this source a file of its own, without matrix, status or tags.")
		}
	}
}

// foldUnquoted reads a name as PostgreSQL does. A native one keeps its case.
func foldUnquoted(name string) string {
	pieces := strings.Split(name, `"`)
	for i := 0; i < len(pieces); i += 2 {
		pieces[i] = strings.ToLower(pieces[i])
	}
	return strings.Join(pieces, `"`)
}

func (c sourceConfig) mysqlChanges() source {
	c.tuning("server_id", "include_columns=true", "emit_schema_changes=false")
	start := c.block("start_position")
	if c.value("start_position") != nil {
		start.variant([]string{"current"}, "earliest", "gtid_set", "file_pos")
	}
	native, mirrored := c.server(c.entry, "mysql"), c.mirroredTable()
	// The list of those to include wins.
	c.texts("exclude_tables")
	if tables := c.texts("include_tables"); len(tables) > 0 {
		native.Set("tables", dialect.List(c.where("include_tables"), tables...))
	} else if native.Set("table", mirrored); mirrored == nil {
		c.unsupported(c.at, "the changes of every database cannot be read").Suggest("Name the tables in include_tables.")
	}
	return c.changeLog(native)
}

// unwrapped takes the leading cdc_unwrap off a change log's transforms, since native changes are flat rows already.
func (t *translator) unwrapped(from source, transforms []*setting.Value) []*setting.Value {
	if len(transforms) == 0 || textOf(transforms[0].Get("type")) != "cdc_unwrap" {
		t.unsupported(from.native, "changes cannot be given faucet's envelope").Suggest("%s", mirrorAdvice)
		return transforms
	}
	entry := t.open(transforms[0])
	entry.text("type")
	for _, k := range []*keys{entry, entry.block("config")} {
		// An update of the key always moves the row.
		k.texts("key")
		// These logs have no key beside the old row, so key_field is never looked at.
		k.text("key_field")
		k.refuse("Use the default.", "op_field=op", "after_field=after", "before_field=before", "marker_field="+markerField)
		k.usualOps("delete_ops", "d", "delete")
		k.usualOps("drop_ops", "ddl", "truncate")
	}
	for _, later := range transforms[1:] {
		if at := markerIn(later); at != nil && textOf(later.Get("type")) != "select" {
			t.unsupported(at, "only delete_marker and select can use %s, which is no field of a row here", markerField).Suggest(goNative)
		}
	}
	return transforms[1:]
}

// usualOps refuses a list of operations that is not the default, in any order. That is given sorted.
func (k *keys) usualOps(name string, usual ...string) {
	var given []string
	for _, op := range k.texts(name) {
		given = append(given, op.Text)
	}
	if slices.Sort(given); k.list(name) != nil && !slices.Equal(slices.Compact(given), usual) {
		k.unsupported(k.where(name), "%s can only be [%s]", name, strings.Join(usual, ", ")).Suggest("Remove it.")
	}
}

// markerIn finds a value that names the marker, as a field or by a path, or that has it for its key.
func markerIn(v *setting.Value) *setting.Value {
	if v.Shape == setting.Text && slices.Equal(pathOf(v.Text), []string{markerField}) {
		return v
	}
	found := v.Get(markerField)
	for _, item := range v.Items {
		found = cmp.Or(found, markerIn(item))
	}
	for _, entry := range v.Entries {
		found = cmp.Or(found, markerIn(entry.Value))
	}
	return found
}

// marksDeletes reports whether a delete_marker picks the deletes among unwrapped changes, and no others.
func marksDeletes(field *setting.Value, values []*setting.Value) bool {
	has := func(op string) bool {
		return slices.ContainsFunc(values, func(v *setting.Value) bool { return v.Text == op })
	}
	return textOf(field) == markerField && has("d") && !has("u")
}
