package postgres

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

type source struct {
	*sqltable.Selection
	address     *address
	changesOnly bool
	readers     int
	// publication is the user's, if the settings name one. allPublished says that they name no tables beside it.
	publication  string
	allPublished bool
}

// stream is a statement to read, and what the catalog says of it.
type stream struct {
	record.Object
	query sqltable.Query
	// table is the quoted name of the table or view, if one is read.
	table string
	// relation is set if query only selects columns of it.
	relation *relation
	lockable bool
	filtered bool
	estimate int
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	c, err := reading.connect(ctx, s.address)
	if err != nil {
		return err
	}
	defer c.close()
	if s.Incremental(request) {
		return s.ReadIncrementally(ctx, request, out, s.poll(c, request, out))
	}
	if s.ReadMode() == connector.CDC {
		return s.readChanges(ctx, c, request, out)
	}
	return s.Timed(ctx, func(ctx context.Context) error { return s.read(ctx, c, request, out) })
}

func (s *source) read(ctx context.Context, c *conn, request connector.ReadRequest, out connector.Output) error {
	streams, err := s.streams(ctx, c, request.Stream, request.Skip...)
	if err != nil {
		return reading.explain(ctx, "list the tables", err)
	}
	// To a snapshot taken before its lock, a table that was truncated and refilled meanwhile looks empty.
	// A lone statement takes its snapshot after its locks; several share one, so they are locked first.
	isolation, shared := "READ COMMITTED", len(streams) > 1 || (s.readers > 1 && len(streams) == 1 && streams[0].lockable)
	if shared {
		isolation = "REPEATABLE READ"
	}
	if err := s.begin(ctx, c, isolation); err != nil {
		return err
	}
	r := &reader{conn: c, out: out, preview: request.Preview, readers: s.readers, address: s.address}
	for _, stream := range streams {
		r.estimate += stream.estimate
		if stream.lockable && shared {
			if err := c.exec(ctx, "LOCK TABLE "+stream.table+" IN ACCESS SHARE MODE"); err != nil {
				return stream.explain(ctx, err)
			}
		}
	}
	for _, stream := range streams {
		if stream.filtered {
			out.Warn(hiddenRows(stream.Name))
		}
		if err := r.read(ctx, stream); err != nil {
			return err
		}
	}
	return nil
}

// limitQuery has the server stop a query too, in case this process dies first. A shorter limit of the role's stays.
const limitQuery = `
SELECT pg_catalog.set_config(name, $1::bigint::text, true) FROM pg_catalog.pg_settings
WHERE name = 'statement_timeout' AND setting::bigint NOT BETWEEN 1 AND $1`

// begin starts a read-only transaction, in which the source's query, if it has one, is fit to run.
func (s *source) begin(ctx context.Context, c *conn, isolation string) error {
	err := c.begin(ctx, "READ ONLY, ISOLATION LEVEL "+isolation)
	if err == nil && s.Query != nil {
		// The margin lets this side's clock speak first.
		if _, err = c.query(ctx, limitQuery, strconv.FormatInt(min(s.Timeout().Milliseconds()+1000, math.MaxInt32), 10)); err == nil {
			err = s.screenCalls(ctx, c)
		}
	}
	return reading.explain(ctx, "start reading", err)
}

func (s *source) streams(ctx context.Context, c *conn, only string, skip ...string) ([]stream, error) {
	if s.Query != nil {
		if slices.Contains(skip, sqltable.QueryStream) {
			return nil, nil
		}
		return []stream{s.queryStream()}, sqltable.CheckQueryStream(only)
	}
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return nil, err
	}
	chosen, err := catalog.Resolve(only, skip...)
	streams := make([]stream, len(chosen))
	for n, i := range chosen {
		streams[n] = relations[i].stream()
	}
	return streams, err
}

func (s *source) queryStream() stream { return stream{Object: sqltable.QueryObject(), query: *s.Query} }

func (r *relation) stream() stream {
	table := r.name.sql()
	return stream{
		Object: r.Object, query: sqltable.Query{SQL: "SELECT * FROM " + table}, table: table, relation: r,
		lockable: r.granted && (!r.View || r.kind == kindView), filtered: r.filtered, estimate: int(max(r.estimate(), 0)),
	}
}

func (s stream) explain(ctx context.Context, err error) error {
	return sqltable.OfStream(s.Name, s.code(ctx, err))
}

func (s stream) code(ctx context.Context, err error) error {
	if late := serverError(err, stateCancelled); late != nil && strings.Contains(late.Message, "timeout") {
		return fault.New(fault.SourceTimeout, "could not read %s: %s", s.Name, late.Message).
			Suggest("The server's own limit is the cause. Read less, or raise it with statement_timeout=1h in the url.")
	}
	refusal := serverError(err, classSyntax, stateReadOnly, stateUnsupported)
	if s.table != "" || refusal == nil || refusal.Code == statePrivilege {
		return reading.explain(ctx, "read "+s.Name, err)
	}
	return fault.New(fault.SourceQuery, "PostgreSQL refused the query: %s", words(refusal)).At("query").Suggest("%s", refusal.Hint)
}
