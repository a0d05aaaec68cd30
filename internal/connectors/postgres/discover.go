package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// describedAtOnce is how many tables share their round trips.
const describedAtOnce = 500

// Discover reads only the catalog, so it waits for no table's lock.
func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	c, err := reading.connect(ctx, s.address)
	if err != nil {
		return err
	}
	defer c.close()
	if request.Selected && s.Query != nil {
		if request.Wants(sqltable.QueryObject()) {
			fields, problem := s.tryQuery(ctx, c)
			visit(sqltable.DescribeQuery(fields, problem))
		}
		return ctx.Err()
	}
	return reading.explain(ctx, "describe the tables", s.discoverTables(ctx, c, request, visit))
}

func (s *source) discoverTables(ctx context.Context, c *conn, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	if err := c.begin(ctx, "READ ONLY"); err != nil {
		return err
	}
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return err
	}
	wanted, err := catalog.Wanted(request)
	if err != nil {
		return err
	}
	return c.inCatalog(ctx, func() error {
		for some := range slices.Chunk(relationsAt(relations, wanted), describedAtOnce) {
			streams, err := c.describe(ctx, some, s.ReadMode() == connector.CDC)
			if err != nil || slices.ContainsFunc(streams, func(stream connector.Stream) bool { return !visit(stream) }) {
				return err
			}
		}
		return nil
	})
}

const fieldsQuery = `
SELECT attrelid, attname, atttypid, atttypmod, attgenerated <> '' FROM pg_attribute
WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum`

const keysQuery = `
SELECT c.conrelid, a.attname FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (number, place), pg_attribute a
WHERE c.conrelid = ANY ($1::oid[]) AND c.contype = 'p' AND a.attrelid = c.conrelid AND a.attnum = k.number ORDER BY c.conrelid, k.place`

// describe takes three round trips, and more only for each type that it meets for the first time. It must run inCatalog.
// With changes, it leaves out the generated columns, as a read of changes does.
func (c *conn) describe(ctx context.Context, relations []*relation, changes bool) ([]connector.Stream, error) {
	columns, err := c.query(ctx, fieldsQuery, oidArray(relations))
	if err != nil {
		return nil, err
	}
	fields, keys := map[string][]record.Field{}, map[string][]string{}
	for _, r := range columns {
		if changes && r.bool(4) {
			continue
		}
		t, err := c.typeOf(ctx, typeID{r.oid(2), r.int(3)})
		if err != nil {
			return nil, err
		}
		fields[r[0]] = append(fields[r[0]], t.field(r[1]))
	}
	keyColumns, err := c.query(ctx, keysQuery, oidArray(relations))
	if err != nil {
		return nil, err
	}
	for _, r := range keyColumns {
		keys[r[0]] = append(keys[r[0]], r[1])
	}
	accesses, err := c.accessTo(ctx, relations)
	streams := make([]connector.Stream, len(accesses))
	for i, a := range accesses {
		if a.inherited() {
			keys[a.oid] = nil
		}
		stream := a.Describe(fields[a.oid], keys[a.oid], a.problem())
		if stream.Problem == nil && !a.filtered {
			stream.Rows = a.estimate()
		}
		if stream.Problem == nil && a.logged && !a.inherited() {
			stream.Reads = append(stream.Reads, "cdc")
		}
		streams[i] = stream
	}
	return streams, err
}

// tryQuery has the server check the query, and the privileges that it needs, without computing a row.
func (s *source) tryQuery(ctx context.Context, c *conn) (fields []record.Field, problem *fault.Error) {
	query := s.queryStream()
	err := s.Timed(ctx, func(ctx context.Context) error {
		if err := s.begin(ctx, c, "READ COMMITTED"); err != nil {
			return err
		}
		d, _, err := c.prepare(ctx, query)
		if err == nil {
			fields, err = d.schema.Fields, c.probe(ctx, query.query)
		}
		return query.explain(ctx, err)
	})
	if err != nil {
		return fields, fault.From(err, fault.SourceFailed)
	}
	return fields, nil
}

// probe starts a query, which is when the server checks privileges, and asks for none of its rows.
func (c *conn) probe(ctx context.Context, query sqltable.Query) error {
	types, values := parametersOf(query)
	_, err := c.pg.ExecParams(ctx, "SELECT FROM ("+query.SQL+") AS probed LIMIT 0", values, types, nil, nil).Close()
	return err
}
