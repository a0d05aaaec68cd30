package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (sinkDatabase) TableFor(template setting.Template, stream string, qualified bool) string {
	return sqltable.QualifiedName(template, stream, qualified)
}

// resolveQuery finds what a statement would. Unlike to_regclass, it does not fail on a schema that the user may not use.
const resolveQuery = `
SELECT coalesce(n.nspname, nullif($2, ''), pg_catalog.current_schema()), pg_catalog.current_schema(), c.relkind, pg_catalog.pg_table_is_visible(c.oid), c.oid
FROM (SELECT) one LEFT JOIN (pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace)
	ON c.relname = $1 AND CASE $2 WHEN '' THEN pg_catalog.pg_table_is_visible(c.oid) ELSE n.nspname = $2 END`

// resolve returns the schema and table that a user's name stands for, if the config may write there, and its oid if it exists.
func (s *session) resolve(ctx context.Context, text string) (name tableName, oid string, err error) {
	given := parseTableName(text)
	if sqltable.IsOwn(given.table) {
		return name, "", sqltable.Reserved(text)
	}
	if err := checkName("table", given.table); err != nil {
		return name, "", err.At("table")
	}
	if err := checkName("schema", given.schema); err != nil && given.schema != "" {
		return name, "", err.At("table")
	}
	found, err := s.row(ctx, resolveQuery, given.table, given.schema)
	if err != nil {
		return name, "", err
	}
	name, isTable := tableName{found[0], given.table}, slices.Contains([]string{"", "r", "p"}, found[2])
	refusal := s.admit(given, name, found[0] == found[1] || found.bool(3), isTable)
	switch {
	case refusal != nil:
		return name, "", refusal.At("table")
	case name.schema == "":
		return name, "", fault.New(fault.SinkFailed, "there is no default schema to create %s in", text).At("table").Suggest("Write it as schema.table.")
	case !isTable:
		return name, "", fault.New(fault.SinkFailed, "%s is a view, or something else that is not a table", text).At("table").Suggest("Name a table.")
	}
	return name, found[4], nil
}

// admit asks the Env. A refusal shows the name as it was given, since the schema would tell where the table is.
func (s *session) admit(given, name tableName, visible, isTable bool) *fault.Error {
	object := record.Object{Name: given.String(), Aliases: []string{name.String()}, Derived: !isTable || name.schema == "pg_catalog" || name.schema == "information_schema"}
	if visible {
		object.Aliases = append(object.Aliases, tableName{table: name.table}.String())
	}
	return s.env.Admit(object)
}

// shown is the name as a user would write it.
func (n tableName) shown(visible bool) string {
	if visible {
		n.schema = ""
	}
	return n.String()
}
