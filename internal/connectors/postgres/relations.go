package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// relation is a table, view or foreign table, as the catalog lists it.
type relation struct {
	sqltable.Relation
	name      tableName
	oid, kind string
	// visible says that the server finds it by its bare name, and onPath that it would if the user had USAGE on its schema.
	visible, onPath bool
	// granted says that the user may select from all of it, and filtered that row-level security applies.
	granted, filtered bool
	// rows is the catalog's estimate without the heirs' rows, or negative.
	rows           int
	parents, heirs []*relation
	// narrowing names what keeps some of it out of the user's publication, if anything does.
	narrowing string
}

// The values of relkind that need care.
const (
	kindTable       = "r"
	kindPartitioned = "p"
	kindView        = "v"
)

// relationsQuery lists even what the user may not read, so that a glob fails on it rather than passing over it.
// Until a table is analyzed, only the activity counters know its size.
const relationsQuery = `
SELECT n.nspname, c.relname, c.oid, c.relkind, n.nspname = pg_catalog.current_schema(), pg_catalog.pg_table_is_visible(c.oid),
	n.nspname IN ('pg_catalog', 'information_schema'), pg_catalog.has_table_privilege(c.oid, 'SELECT'),
	c.relrowsecurity AND pg_catalog.row_security_active(c.oid),
	CASE WHEN c.reltuples > 0 THEN c.reltuples::bigint ELSE coalesce(nullif(pg_catalog.pg_stat_get_live_tuples(c.oid), 0), c.reltuples::bigint) END,
	c.relispartition, i.parents,
	NOT pg_catalog.has_schema_privilege(n.oid, 'USAGE') AND n.nspname = ANY (pg_catalog.regexp_split_to_array(pg_catalog.current_setting('search_path'), '[", ]+'))
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	LEFT JOIN (SELECT inhrelid, pg_catalog.string_agg(inhparent::text, ' ') AS parents FROM pg_catalog.pg_inherits GROUP BY 1) i ON i.inhrelid = c.oid
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
ORDER BY 5 DESC, 7, 1, 2`

// relations lists the database in one round trip, or two with a publication, and locks none of its tables.
func (s *source) relations(ctx context.Context, c *conn) ([]relation, *sqltable.Catalog, error) {
	rows, err := c.query(ctx, relationsQuery)
	if err != nil {
		return nil, nil, err
	}
	relations, byOID := make([]relation, len(rows)), map[string]*relation{}
	for i, r := range rows {
		relations[i] = relation{
			name: tableName{r[0], r[1]}, oid: r[2], kind: r[3], visible: r.bool(5), onPath: r.bool(5) || r.bool(12),
			granted: r.bool(7), filtered: r.bool(8), rows: r.int(9),
		}
		relations[i].introduce(r.bool(4), r.bool(6) || sqltable.IsOwn(r[1]))
		byOID[r[2]] = &relations[i]
	}
	for i, r := range rows {
		heir := &relations[i]
		for oid := range strings.FieldsSeq(r[11]) {
			parent := byOID[oid]
			if heir.parents, parent.heirs = append(heir.parents, parent), append(parent.heirs, heir); r.bool(10) {
				heir.Whole = parent.Name
			}
		}
	}
	shared := make([]sqltable.Relation, len(relations))
	for i := range relations {
		relations[i].Kin = relations[i].kin()
		shared[i] = relations[i].Relation
	}
	catalog := s.Among(shared, func(name string) string { return name })
	if s.publication != "" {
		err = s.limitToPublication(ctx, c, relations, catalog)
	}
	return relations, catalog, err
}

func relationsAt(relations []relation, positions []int) []*relation {
	picked := make([]*relation, len(positions))
	for n, i := range positions {
		picked[n] = &relations[i]
	}
	return picked
}

// introduce gives the relation each name by which the server would find it.
func (r *relation) introduce(inDefaultSchema, system bool) {
	bare := tableName{table: r.name.table}
	r.Outside, r.System, r.View = !inDefaultSchema, system, r.kind != kindTable && r.kind != kindPartitioned
	r.Derived, r.Qualified = r.View || r.System, true
	r.Name, r.Spellings = r.name.String(), []string{r.name.sql(), tableName{table: r.name.schema}.String() + "." + bare.sql()}
	if r.onPath {
		r.Spellings = append(r.Spellings, bare.table, bare.sql())
	}
	if inDefaultSchema {
		r.Name, r.Aliases = bare.String(), []string{r.name.String()}
	} else if r.visible {
		r.Aliases = []string{bare.String()}
	}
}

// reach returns the relations, and all that any number of steps lead to from them.
func reach(from []*relation, step func(*relation) []*relation) []*relation {
	reached, seen := slices.Clone(from), map[*relation]bool{}
	for _, r := range from {
		seen[r] = true
	}
	for i := 0; i < len(reached); i++ {
		for _, next := range step(reached[i]) {
			if !seen[next] {
				reached, seen[next] = append(reached, next), true
			}
		}
	}
	return reached
}

// family returns the relation and then those whose rows SELECT shows with its own.
func (r *relation) family() []*relation {
	return reach([]*relation{r}, func(r *relation) []*relation { return r.heirs })
}

// inherited reports whether SELECT shows other tables' rows too, which its key does not cover.
func (r *relation) inherited() bool { return r.kind != kindPartitioned && len(r.heirs) > 0 }

// estimate guesses how many rows SELECT would give. A part that has no statistics is likely new, and so empty.
func (r *relation) estimate() int64 {
	rows := int64(connector.UnknownRows)
	for _, part := range r.family() {
		if part.rows >= 0 && part.kind != kindPartitioned && part.kind != kindView {
			rows = max(rows, 0) + int64(part.rows)
		}
	}
	return rows
}

// kin names every other table through which one of the relation's rows can be read.
func (r *relation) kin() []string {
	var names []string
	for _, other := range reach(r.family(), func(r *relation) []*relation { return r.parents })[1:] {
		names = append(names, other.Names()...)
	}
	return names
}
