package faucet

import (
	"cmp"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// undotted quotes a name whose dot would otherwise set a schema apart.
func undotted(name *setting.Value) *setting.Value {
	if name == nil || !strings.Contains(tokens().ReplaceAllString(name.Text, ""), ".") {
		return name
	}
	return dialect.Text(name, `"`+strings.ReplaceAll(name.Text, `"`, `""`)+`"`)
}

func (c sinkConfig) postgres() dialect.Block {
	c.tuning("write_method")
	table := undotted(c.text("table_name"))
	if schema := undotted(c.text("schema")); schema != nil {
		table = around(schema.Text+".", table, "")
	}
	return c.sqlTable(c.server(c.entry, "postgres"), table, "jsonb")
}

func (c sinkConfig) mysql() dialect.Block {
	return c.sqlTable(c.server(c.entry, "mysql"), undotted(c.text("table_name")), "json")
}

func (c sinkConfig) sqlite() dialect.Block {
	return c.sqlTable(c.databaseFile(c.entry), c.text("table_name"), "json")
}

// sqlTable takes the name of the mapping that puts a record into one column, which is the default.
func (c sinkConfig) sqlTable(native dialect.Block, table *setting.Value, whole string) dialect.Block {
	c.need("table_name")
	c.tuning("max_connections")
	native.Set("table", table)
	if mapping := c.value("column_mapping"); mapping != nil && isScalar(mapping) {
		c.pick("column_mapping", "auto_map")
		return c.table(native)
	}
	column := cmp.Or(c.block("column_mapping").block(whole).text("column"), dialect.Text(c.where("column_mapping"), "data"))
	if c.table(native.Set("json_column", column)); native.Get("key") != nil {
		c.invalid(c.where("write_mode"), "upsert and delete need column_mapping: auto_map").Suggest("Add it.")
	}
	return native
}

func (c sinkConfig) bigQuery() dialect.Block {
	c.need("project_id", "dataset_id", "table_id", "auth")
	c.tuning("location", "media_load=true", "bulk_load")
	c.refuse("Use write_mode: upsert with that field as the key.", "insert_id_field")
	c.refuse("Create the table first, or cast the columns.", "schema")
	native := typed(c.entry, "bigquery").Set("project", c.text("project_id")).Set("dataset", c.text("dataset_id")).Set("table", c.text("table_id"))
	switch auth := c.block("auth"); auth.variant([]string{"service_account_key", "service_account_key_path", "application_default"}) {
	case "service_account_key":
		key := auth.block("config")
		key.need("json")
		native.Set("credentials", key.text("json"))
	case "service_account_key_path":
		native.Set("credentials", auth.block("config").contentOf("path"))
	case "application_default":
		native.Set("default_credentials", dialect.Bool(auth.at, true))
	}
	return c.table(native)
}

// contentOf gives the directive that reads the file which a required key names.
func (k *keys) contentOf(name string) *setting.Value {
	k.need(name)
	file := k.text(name)
	if strings.Contains(textOf(file), "}") {
		k.unsupported(file, "%s cannot have a directive or a } in it", name).Suggest("Write the path out.")
		return nil
	}
	return around("${file:", file, "}")
}

// table translates the write mode, which all table sinks spell alike.
func (c sinkConfig) table(native dialect.Block) dialect.Block {
	c.tuning("batch_size=1000")
	c.refuse("Overwrite the whole table, or upsert.", "scope")
	mode, key, marker := c.choice("write_mode", "append", "overwrite", "upsert", "delete"), c.texts("key"), c.value("delete_marker")
	if !c.template {
		native.Set("write", dialect.Text(c.where("write_mode"), mode))
	}
	if mode == "upsert" || mode == "delete" {
		c.need("key")
		native.Set("key", dialect.List(c.where("key"), key...))
	} else {
		c.tuning("key")
	}
	if mode == "overwrite" || c.template {
		native.Set("allow_empty", dialect.Bool(c.at, true))
	}
	if !c.flag("create_table", true) {
		native.Set("require_table", dialect.Bool(c.where("create_table"), true))
	}
	native.SetText("on_drift", c.drift)
	if marker == nil {
		return native
	}
	k := c.open(marker)
	k.need("field", "values")
	field, values := k.text("field"), k.texts("values")
	switch {
	case c.changes && mode == "upsert" && marksDeletes(field, values):
		// A native change says itself that it is a delete. cdc_unwrap drops truncates.
		native.SetText("truncates", "skip")
	case mode == "upsert" || c.template:
		native.Set("delete_marker", dialect.NewBlock(marker).Set("column", field).Set("values", listOf(k.where("values"), values)).Value)
	default:
		c.tuning("delete_marker")
	}
	return native
}
