package postgres

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// capturedTable is a table whose changes are read.
type capturedTable struct {
	access
	storage
	// place is its position in the catalog that it was chosen from.
	place int
	// parts hold its rows: the table itself, or the partitions at the bottom.
	parts []storage
	// schema lacks the generated columns, which the log leaves out. types has an entry for each of its fields.
	schema *record.Schema
	types  []*columnType
	needs  connector.Needs
	// at is how far the table has been read, if it is placed.
	at     position
	placed bool
}

// storage is what the catalog says of one table or partition.
type storage struct {
	ID      uint32
	SQLName string
	// File changes when the table is truncated or rewritten.
	File            uint32
	Logged, Toasted bool
	// Full says that the log has all of an old row. Otherwise it has the columns in Identity.
	Full             bool
	Identity         []string
	PrimaryKey       []string
	DeferrableKey    bool
	Uniques          []unique
	Columns          []attribute
	Owned            bool
	Owner            string
	Linked, Attached bool
	// Membership is the OID of its entry in the publication, or 0.
	Membership uint32
}

type attribute struct {
	columnShape
	Generated, Varying, Defaulted bool
}

// storageQuery takes no lock. A partition that was made as one has a row type as old as its entry in pg_inherits.
const storageQuery = `
SELECT json_build_object('ID', c.oid::int8, 'SQLName', c.oid::regclass::text, 'File', c.relfilenode::int8,
	'Logged', c.relpersistence = 'p' AND c.relkind IN ('r', 'p'), 'Toasted', c.reltoastrelid <> 0, 'Full', c.relreplident = 'f',
	'Identity', (SELECT json_agg(a.attname ORDER BY k.place) FROM pg_index i, unnest(i.indkey) WITH ORDINALITY k (number, place), pg_attribute a
		WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
			AND k.place <= i.indnkeyatts AND a.attrelid = c.oid AND a.attnum = k.number),
	'PrimaryKey', (SELECT json_agg(a.attname ORDER BY k.place) FROM unnest(p.conkey) WITH ORDINALITY k (number, place), pg_attribute a
		WHERE a.attrelid = c.oid AND a.attnum = k.number),
	'DeferrableKey', p.condeferrable,
	'Uniques', (SELECT json_agg(json_build_object('Deferrable', NOT i.indimmediate, 'Columns', ARRAY(SELECT a.attname
			FROM unnest(i.indkey) WITH ORDINALITY k (number, place), pg_attribute a
			WHERE k.place <= i.indnkeyatts AND a.attrelid = c.oid AND a.attnum = k.number ORDER BY k.place)) ORDER BY i.indexrelid)
		FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL),
	'Columns', (SELECT json_agg(json_build_object('number', a.attnum, 'name', a.attname, 'type', a.atttypid::int8, 'modifier', a.atttypmod,
			'version', a.xmin::text, 'filled', a.atthasmissing, 'Generated', a.attgenerated <> '', 'Varying', a.attlen = -1,
			'Defaulted', a.atthasdef OR a.attnotnull OR t.typdefault IS NOT NULL) ORDER BY a.attnum)
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	'Owned', pg_has_role(c.relowner, 'USAGE'), 'Owner', c.relowner::regrole::text,
	'Linked', EXISTS (SELECT FROM pg_depend d JOIN pg_constraint f ON f.oid = d.objid
		WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.classid = 'pg_constraint'::regclass AND f.contype = 'f'),
	'Attached', EXISTS (SELECT FROM pg_inherits i, pg_type t WHERE i.inhrelid = c.oid AND t.oid = c.reltype AND NOT i.xmin = t.xmin),
	'Membership', (SELECT r.oid::int8 FROM pg_publication_rel r JOIN pg_publication u ON u.oid = r.prpubid
		WHERE r.prrelid = c.oid AND u.pubname = $2 AND ` + publishesAll + `))
FROM pg_class c LEFT JOIN pg_constraint p ON p.conrelid = c.oid AND p.contype = 'p'
WHERE c.oid = ANY ($1::oid[])`

// capturedTables describes the tables that the settings choose, as they are at one moment.
func (s *source) capturedTables(ctx context.Context, c *conn, publication string, failed ...string) (tables []*capturedTable, catalog *sqltable.Catalog, err error) {
	if err := c.begin(ctx, "READ ONLY, ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return nil, nil, err
	}
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	chosen, err := catalog.Chosen(failed)
	if err == nil {
		err = s.refuseNarrowed(relationsAt(relations, chosen))
	}
	if err != nil {
		return nil, nil, err
	}
	err = c.inCatalog(ctx, func() (err error) {
		tables, err = c.describeCaptured(ctx, relationsAt(relations, chosen), publication)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for i, t := range tables {
		t.place = chosen[i]
	}
	return tables, catalog, c.script(ctx, "COMMIT")
}

// describeCaptured must run inCatalog, in the snapshot that listed the relations.
func (c *conn) describeCaptured(ctx context.Context, relations []*relation, publication string) ([]*capturedTable, error) {
	accesses, err := c.accessTo(ctx, relations)
	if err != nil {
		return nil, err
	}
	rows, err := c.query(ctx, storageQuery, oidArray(reach(relations, func(r *relation) []*relation { return r.heirs })), publication)
	if err != nil {
		return nil, err
	}
	stored := map[string]storage{}
	for _, r := range rows {
		var s storage
		if err := json.Unmarshal([]byte(r[0]), &s); err != nil {
			return nil, err
		}
		stored[oidText(s.ID)] = s
	}
	tables := make([]*capturedTable, len(accesses))
	for i, a := range accesses {
		t := &capturedTable{access: a, storage: stored[a.oid]}
		for _, member := range a.family() {
			if member.kind != kindPartitioned {
				t.parts = append(t.parts, stored[member.oid])
			}
		}
		var fields []record.Field
		for _, column := range t.logged() {
			kind, err := c.typeOf(ctx, typeID{column.Type, column.Modifier})
			if err != nil {
				return nil, err
			}
			t.types, fields = append(t.types, kind), append(fields, kind.field(column.Name))
		}
		if t.schema, err = sqltable.KeyedSchema(fields, t.key()); err != nil {
			return nil, err
		}
		tables[i] = t
	}
	return tables, nil
}

// logged lists the columns whose values are in the log.
func (t *capturedTable) logged() []attribute {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(a attribute) bool { return a.Generated })
}

func (t *capturedTable) key() []string {
	switch {
	case t.inherited():
		return nil
	case len(t.PrimaryKey) > 0:
		return t.PrimaryKey
	}
	return t.Identity
}
