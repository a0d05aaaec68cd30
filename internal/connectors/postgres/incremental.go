package postgres

import (
	"context"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// poll gives each stream a transaction of its own, so that none is held up by another.
func (s *source) poll(c *conn, request connector.ReadRequest, out connector.Output) sqltable.Poll {
	return func(ctx context.Context, read func(context.Context, *sqltable.CursorStream) error) error {
		clear(c.types) // an enum may have got a label since
		streams, err := s.streams(ctx, c, request.Stream, request.Skip...)
		if err != nil {
			return reading.explain(ctx, "list the tables", err)
		}
		for n, stream := range streams {
			if stream.filtered {
				out.Warn(hiddenRows(stream.Name))
			}
			if err := s.withCursor(ctx, &cursorDialect{conn: c, stream: stream, preview: request.Preview}, read); err != nil {
				return err
			}
			out.Progress(float64(n+1) / float64(len(streams)))
		}
		return nil
	}
}

// identityQuery leaves out a view's OID, since views are often dropped and made again over the same rows.
const identityQuery = `
SELECT system_identifier, (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()),
	(SELECT oid FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass(nullif($1, '')) AND relkind IN ('r', 'p'))
FROM pg_catalog.pg_control_system()`

// withCursor calls use in one snapshot. After a failure the connection is fit only to be closed or rolled back.
func (s *source) withCursor(ctx context.Context, d *cursorDialect, use func(context.Context, *sqltable.CursorStream) error) error {
	if err := s.begin(ctx, d.conn, "REPEATABLE READ"); err != nil {
		return err
	}
	stream, err := d.describe(ctx)
	if err != nil {
		return d.stream.explain(ctx, err)
	}
	if err := use(ctx, stream); err != nil {
		return err
	}
	return d.stream.explain(ctx, d.conn.script(ctx, "ROLLBACK"))
}

// cursorDialect runs the statements about one stream.
type cursorDialect struct {
	conn    *conn
	stream  stream
	schema  *record.Schema
	preview bool
}

func (d *cursorDialect) describe(ctx context.Context) (*sqltable.CursorStream, error) {
	// The lock comes before the snapshot, as in a full read.
	if d.stream.lockable {
		if err := d.conn.script(ctx, "LOCK TABLE "+d.stream.table+" IN ACCESS SHARE MODE"); err != nil {
			return nil, err
		}
	}
	decoder, _, err := d.conn.prepare(ctx, d.stream)
	if err != nil {
		return nil, err
	}
	ids, err := d.conn.row(ctx, identityQuery, d.stream.table)
	if err != nil {
		return nil, err
	}
	d.schema = decoder.schema
	identity := system + " " + ids[0] + " " + ids[1] + " " + ids[2] + " " + d.stream.query.Identity()
	return &sqltable.CursorStream{Object: d.stream.Object, Schema: d.schema, SQL: d.stream.query.SQL, Identity: identity, CursorDialect: d}, nil
}

func (*cursorDialect) Terms(cursor string, t record.Type, lookback sqltable.Lookback) sqltable.MarkTerms {
	terms := sqltable.MarkTerms{Value: cursor + "::text", Future: "false"}
	timed := t == record.Date || t == record.Timestamp || t == record.TimestampTZ
	switch {
	case t == record.TimestampTZ:
		terms.Future = cursor + " > pg_catalog.statement_timestamp() + interval '1 minute'"
	case timed:
		// It may be the local time of any zone.
		terms.Future = cursor + " > pg_catalog.statement_timestamp()::timestamp + interval '1 day'"
	case t == record.Float || t == record.Decimal:
		terms.Future = terms.Value + " IN ('Infinity', 'NaN')"
	}
	switch {
	case lookback == sqltable.Lookback{}:
		terms.Measure = "0::float8"
	case timed && lookback.Time > 0:
		terms.Measure = "pg_catalog.date_part('epoch', " + cursor + ")"
	case t.Numeric() && lookback.Number != "":
		terms.Measure = terms.Value + "::float8"
	}
	return terms
}

func (d *cursorDialect) Parameter(n int) string {
	return "$" + strconv.Itoa(len(d.stream.query.Arguments)+n+1)
}

func (d *cursorDialect) Scan(ctx context.Context, statement sqltable.Statement, take func(*record.Batch, []sqltable.Mark) error) error {
	marked := d.stream
	marked.query = statement.Around(d.stream.query)
	return (&reader{conn: d.conn, preview: d.preview, out: sqltable.Unmarker(d.schema, take)}).read(ctx, marked)
}

func (d *cursorDialect) Count(ctx context.Context, statement sqltable.Statement) (int, error) {
	types, values := parametersOf(statement.Around(d.stream.query))
	result := d.conn.pg.ExecParams(ctx, statement.SQL, values, types, nil, nil).Read()
	if result.Err != nil {
		return 0, d.stream.explain(ctx, result.Err)
	}
	return strconv.Atoi(string(result.Rows[0][0]))
}

const indexedQuery = `
SELECT FROM pg_catalog.pg_index i JOIN pg_catalog.pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[0])
WHERE i.indrelid = $1::pg_catalog.regclass AND a.attname = $2 AND i.indisvalid AND i.indpred IS NULL`

// checkCursor has no checks for other reads than incremental ones.
func (s *source) checkCursor(ctx context.Context, c *conn, stream stream) (checks []connector.Check) {
	if s.ReadMode() != connector.Incremental {
		return nil
	}
	indexed := func(column string) (bool, error) {
		indexes, err := c.query(ctx, indexedQuery, stream.table, column)
		return len(indexes) > 0, stream.explain(ctx, err)
	}
	err := s.withCursor(ctx, &cursorDialect{conn: c, stream: stream}, func(ctx context.Context, described *sqltable.CursorStream) error {
		checks = s.CheckCursor(ctx, described, stream.table, indexed)
		return nil
	})
	if err != nil {
		_ = c.script(ctx, "ROLLBACK") // if it fails, so will the next check
		return []connector.Check{{Name: "cursor " + stream.Name, Problem: fault.From(err, fault.SourceFailed)}}
	}
	return checks
}
