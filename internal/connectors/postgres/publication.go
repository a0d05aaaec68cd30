package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

const publicationKey = "publication"

// publicationQuery gives a row for each table, or one without a table if there is none.
// The view has a partitioned table's partitions in its place, unless they are published under its name.
// Row filters and column lists are looked for in JSON, since the catalog has no columns for them before version 15.
const publicationQuery = `
SELECT u.pubinsert AND u.pubupdate AND u.pubdelete AND u.pubtruncate, pg_catalog.quote_ident(u.pubname), m.oid,
	pg_catalog.to_jsonb(r) ->> 'prqual' IS NOT NULL, pg_catalog.to_jsonb(r) ->> 'prattrs' IS NOT NULL
FROM pg_catalog.pg_publication u LEFT JOIN LATERAL (
	SELECT c.oid FROM pg_catalog.pg_publication_tables t JOIN pg_catalog.pg_namespace n ON n.nspname = t.schemaname
		JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename WHERE t.pubname = u.pubname
	UNION SELECT prrelid FROM pg_catalog.pg_publication_rel WHERE prpubid = u.oid
	UNION SELECT partrelid FROM pg_catalog.pg_partitioned_table WHERE u.puballtables) m ON true
	LEFT JOIN pg_catalog.pg_publication_rel r ON r.prpubid = u.oid AND r.prrelid = m.oid
WHERE u.pubname = $1`

// limitToPublication only borrows its list of tables. Their changes come through the pipeline's own, which leaves nothing out.
func (s *source) limitToPublication(ctx context.Context, c *conn, relations []relation, catalog *sqltable.Catalog) error {
	rows, err := c.query(ctx, publicationQuery, s.publication)
	switch {
	case err != nil:
		return err
	case len(rows) == 0:
		return fault.New(fault.SourceNotFound, "there is no publication %s", fault.Quote(s.publication)).At(publicationKey).
			Suggest("Check the name and its case against: SELECT pubname FROM pg_publication;")
	case !rows[0].bool(0):
		return fault.New(fault.ConfigUnsupported, "the publication %s leaves out some kinds of change, and all would be read", fault.Quote(s.publication)).At(publicationKey).
			Suggest("If all may be read, run: ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');", rows[0][1])
	}
	narrowings := map[string]string{} // of each member, by its OID
	for _, r := range rows {
		switch narrowings[r[2]] = ""; {
		case r.bool(3):
			narrowings[r[2]] = "row filter"
		case r.bool(4):
			narrowings[r[2]] = "column list"
		}
	}
	for i := range relations {
		relations[i].narrowing = narrowings[relations[i].oid]
	}
	catalog.Limit(&sqltable.Group{Key: publicationKey, Name: s.publication, All: s.allPublished, Has: func(i int) bool {
		_, member := narrowings[relations[i].oid]
		return member
	}})
	return nil
}

// refuseNarrowed refuses a table of which the publication has only some rows or columns.
func (s *source) refuseNarrowed(tables []*relation) error {
	for _, t := range tables {
		related := slices.Concat(t.family(), reach([]*relation{t}, func(r *relation) []*relation { return r.parents }))
		if i := slices.IndexFunc(related, func(r *relation) bool { return r.narrowing != "" }); i >= 0 {
			return fault.New(fault.ConfigUnsupported, "the publication %s has a %s for %s, which would not be applied", fault.Quote(s.publication), related[i].narrowing, t.Name).
				At(publicationKey).Suggest("Name a publication of whole tables, and choose rows and columns with transforms.")
		}
	}
	return nil
}
