package postgres

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// access is what the user can do with a relation.
type access struct {
	*relation
	// schema, table and user are spelt for a GRANT.
	schema, table, user           string
	usable, selectable, populated bool
	// logged says that the server's log tells its changes, and which rows they are to.
	logged bool
}

// accessQuery counts grants on every column as one on the table.
const accessQuery = `
SELECT c.oid, pg_catalog.quote_ident(n.nspname), pg_catalog.quote_ident(c.relname), pg_catalog.quote_ident(current_user),
	pg_catalog.has_schema_privilege(n.oid, 'USAGE'),
	pg_catalog.has_table_privilege(c.oid, 'SELECT') OR (SELECT pg_catalog.bool_and(pg_catalog.has_column_privilege(c.oid, a.attnum, 'SELECT'))
		FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	c.relispopulated,
	pg_catalog.current_setting('wal_level') = 'logical' AND c.relpersistence = 'p' AND (c.relreplident = 'f' OR c.oid IN (
		SELECT i.indrelid FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class t ON t.oid = i.indrelid
		WHERE t.oid = ANY ($1) AND i.indimmediate AND CASE t.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = ANY ($1::pg_catalog.oid[])`

func oidArray(relations []*relation) string {
	return "{" + sqltable.List(relations, ",", func(r *relation) string { return r.oid }) + "}"
}

// accessTo keeps the relations' order, and leaves out any that was dropped since they were listed.
func (c *conn) accessTo(ctx context.Context, relations []*relation) ([]access, error) {
	rows, err := c.query(ctx, accessQuery, oidArray(relations))
	byOID := map[string]row{}
	for _, r := range rows {
		byOID[r[0]] = r
	}
	var found []access
	for _, relation := range relations {
		if r := byOID[relation.oid]; r != nil {
			found = append(found, access{relation, r[1], r[1] + "." + r[2], r[3], r.bool(4), r.bool(5), r.bool(6), r.bool(7) && !relation.Derived})
		}
	}
	return found, err
}

// problem says why the relation cannot be read, and all the SQL that mends that. It is nil if it can be.
func (a *access) problem() *fault.Error {
	usage, selecting := "GRANT USAGE ON SCHEMA "+a.schema+" TO "+a.user+";", "GRANT SELECT ON "+a.table+" TO "+a.user+";"
	denied := func(lacking, sql string) *fault.Error {
		return fault.New(fault.SourceDenied, "%s cannot be read: the user lacks %s", a.Name, lacking).Suggest("As its owner, run: %s", sql)
	}
	switch {
	case !a.usable && !a.selectable:
		return denied("USAGE on its schema, and SELECT on it", usage+" "+selecting)
	case !a.usable:
		return denied("USAGE on its schema", usage)
	case !a.selectable:
		return denied("SELECT on it", selecting)
	case !a.populated:
		return fault.New(fault.SourceFailed, "%s cannot be read: the materialized view has not been filled", a.Name).
			Suggest("As its owner, run: REFRESH MATERIALIZED VIEW %s;", a.table)
	}
	return nil
}

func hiddenRows(table string) *fault.Error {
	return fault.New(fault.DataSkipped, "row-level security applies to %s, so only the rows that this user may see are read", table).
		Suggest("To read every row, connect as the table's owner or as a user with BYPASSRLS.")
}
