package postgres

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/record"
)

// usersQuery finds what uses a column in a way that fixes its type. A view does through its rule.
// A generated column depends on it through its default from PostgreSQL 15 on, and directly before.
const usersQuery = `
SELECT CASE WHEN v.relkind IN ('v', 'm') THEN 'view' WHEN d.classid IN ('pg_catalog.pg_attrdef'::regclass, d.refclassid) THEN 'generated column'
		ELSE (pg_catalog.pg_identify_object(d.classid, d.objid, 0)).type END,
	n.nspname, v.relname, pg_catalog.pg_table_is_visible(v.oid)
FROM pg_catalog.pg_depend d LEFT JOIN pg_catalog.pg_rewrite r ON d.classid = r.tableoid AND d.objid = r.oid
	LEFT JOIN pg_catalog.pg_class v ON v.oid = r.ev_class LEFT JOIN pg_catalog.pg_namespace n ON n.oid = v.relnamespace
WHERE d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid = $1::regclass AND d.refobjsubid = $2::int
	AND (d.classid IN ('pg_catalog.pg_rewrite'::regclass, 'pg_catalog.pg_trigger'::regclass, 'pg_catalog.pg_policy'::regclass)
		OR (d.classid = d.refclassid AND d.objid = d.refobjid AND d.objsubid > 0)
		OR EXISTS (SELECT FROM pg_catalog.pg_attrdef a WHERE a.tableoid = d.classid AND a.oid = d.objid AND a.adnum <> d.refobjsubid))
LIMIT 1`

const rolesQuery = `
SELECT a.attidentity <> '', EXISTS (SELECT FROM pg_catalog.pg_partitioned_table WHERE partrelid = a.attrelid AND a.attnum = ANY (partattrs)),
	EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE contype = 'f'
		AND (conrelid = a.attrelid AND a.attnum = ANY (conkey) OR confrelid = a.attrelid AND a.attnum = ANY (confkey)))
FROM pg_catalog.pg_attribute a WHERE a.attrelid = $1::regclass AND a.attnum = $2::int`

// obstacleTo says why the server would refuse to widen a column, or gives "". Asking first lets
// a rehearsal tell, and the server's own refusal could name a view that is not offered.
func (s *session) obstacleTo(ctx context.Context, t *target, column tableColumn, to *columnType) (string, error) {
	if column.number == 0 {
		return "", nil // a rehearsal has imagined it
	}
	user, err := s.row(ctx, usersQuery, t.sql(), strconv.Itoa(column.number))
	if err != nil {
		return "", err
	}
	if user != nil {
		if view := (tableName{user[1], user[2]}); user[0] == "view" && s.admit(view, view, user.bool(3), false) == nil {
			return "the view " + view.shown(user.bool(3)) + " uses the column", nil
		}
		return "a " + user[0] + " uses the column", nil
	}
	roles, err := s.row(ctx, rolesQuery, t.sql(), strconv.Itoa(column.number))
	switch {
	case roles == nil:
	case roles.bool(0) && to.Keeps() != record.Int:
		return "it is an identity column", nil
	case roles.bool(1):
		return "it is part of the partition key", nil
	case roles.bool(2) && to.oid == pgtype.TextOID && column.kind.Keeps() != record.String:
		return "it is part of a foreign key", nil
	}
	return "", err
}
