package postgres

import (
	"context"

	"github.com/penstock-io/penstock/internal/sqltable"
)

// layout is a table or view as the catalog describes it.
type layout struct {
	columns []tableColumn
	key     []string
	// inherited says that other tables inherit from it. SELECT shows their rows too, which its key does not cover.
	inherited bool
}

type tableColumn struct {
	sqltable.Column
	kind *columnType
	// number is its attnum.
	number   int
	required bool
	// collation is a COLLATE clause, if the column's is not its database's.
	collation string
	// sequence fills an identity or serial column.
	sequence string
}

const columnsQuery = `
SELECT a.attname, a.atttypid, a.atttypmod, a.attgenerated <> '', a.attidentity = 'a', s.name,
	CASE WHEN a.attidentity <> '' THEN format('nextval(%L)', s.name) ELSE coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)) END,
	(SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname) FROM pg_collation WHERE oid = a.attcollation AND collname <> 'default'),
	a.attnum, a.attnotnull
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum),
	LATERAL (SELECT CASE WHEN a.attnum > 0 AND NOT a.attisdropped THEN pg_get_serial_sequence(a.attrelid::regclass::text, a.attname) END) s (name)
WHERE a.attrelid = $1::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`

const keyQuery = `
SELECT a.attname FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (number, place), pg_attribute a
WHERE c.conrelid = $1::regclass AND c.contype = 'p' AND a.attrelid = c.conrelid AND a.attnum = k.number ORDER BY k.place`

const inheritedQuery = `SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhparent WHERE inhparent = $1::regclass AND c.relkind <> 'p' LIMIT 1`

// layoutOf describes the table with this quoted name. It must run inCatalog.
func (c *conn) layoutOf(ctx context.Context, table string) (layout, error) {
	var l layout
	columns, err := c.query(ctx, columnsQuery, table)
	if err != nil {
		return l, err
	}
	ids := make([]typeID, len(columns))
	for i, r := range columns {
		ids[i] = typeID{r.oid(1), r.int(2)}
	}
	if err := c.learnTypes(ctx, ids...); err != nil {
		return l, err
	}
	for i, r := range columns {
		kind, err := c.typeOf(ctx, ids[i])
		if err != nil {
			return l, err
		}
		column := sqltable.Column{Name: r[0], Type: kind, Generated: r.bool(3), Fixed: r.bool(4), Default: r[6]}
		l.columns = append(l.columns, tableColumn{Column: column, kind: kind, sequence: r[5], collation: r[7], number: r.int(8), required: r.bool(9)})
	}
	key, err := c.query(ctx, keyQuery, table)
	if err != nil {
		return l, err
	}
	for _, r := range key {
		l.key = append(l.key, r[0])
	}
	heirs, err := c.query(ctx, inheritedQuery, table)
	l.inherited = len(heirs) > 0
	return l, err
}
