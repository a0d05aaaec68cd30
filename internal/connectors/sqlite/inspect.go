package sqlite

import (
	"context"
	"slices"
	"strconv"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	c, err := s.open(ctx)
	if err != nil {
		return reading.explain(ctx, "open "+s.Path, err)
	}
	defer c.close()
	if request.Selected && s.Query != nil {
		if request.Wants(sqltable.QueryObject()) {
			visit(sqltable.DescribeQuery(s.tryQuery(ctx, c)))
		}
		return ctx.Err()
	}
	relations, catalog, err := s.relations(c)
	if err != nil {
		return reading.explain(ctx, "list the tables of "+s.Path, err)
	}
	wanted, err := catalog.Wanted(request)
	for _, i := range wanted {
		stream := c.describe(ctx, &relations[i])
		if ctx.Err() != nil || !visit(stream) {
			return ctx.Err()
		}
	}
	return err
}

func (s *source) Check(ctx context.Context, _ []record.Object) []connector.Check {
	c, err := s.open(ctx)
	if err != nil {
		return []connector.Check{{Name: "file", Problem: problemOf(ctx, "open "+s.Path, err)}}
	}
	defer c.close()
	checks := []connector.Check{{Name: "file", Passed: "the file is an SQLite database, and can be read"}}
	if s.Query != nil {
		scanner, err := s.scanQuery(c, nil)
		if checks = append(checks, sqltable.QueryCheck(problemOf(ctx, "compile the query", err))); err == nil {
			checks = append(checks, s.checkCursor(ctx, c, scanner)...)
		}
		return checks
	}
	relations, catalog, err := s.relations(c)
	if err != nil {
		return append(checks, connector.Check{Name: "tables", Problem: problemOf(ctx, "list the tables of "+s.Path, err)})
	}
	return append(checks, catalog.Check(func(chosen []int) (checks []connector.Check) {
		for _, i := range chosen {
			scanner, err := c.scanTable(relations[i].Object, nil)
			if checks = append(checks, relations[i].Readable(problemOf(ctx, "read "+relations[i].Name, err))); err == nil {
				checks = append(checks, s.checkCursor(ctx, c, scanner)...)
				scanner.statement.close()
			}
		}
		return checks
	})...)
}

func problemOf(ctx context.Context, doing string, err error) *fault.Error {
	if err == nil {
		return nil
	}
	return fault.From(reading.explain(ctx, doing, err), fault.SourceFailed)
}

// tryQuery compiles the query, and does not run it.
func (s *source) tryQuery(ctx context.Context, c *conn) ([]record.Field, *fault.Error) {
	scanner, err := s.scanQuery(c, nil)
	if err != nil {
		return nil, problemOf(ctx, "compile the query", err)
	}
	return scanner.batch.Schema.Fields, nil
}

// describe looks at the first rows of a table, but never runs a view, which could take any time.
func (c *conn) describe(ctx context.Context, r *sqltable.Relation) connector.Stream {
	scanner, err := c.scanTable(r.Object, nil)
	if err != nil {
		return r.Describe(nil, nil, problemOf(ctx, "read "+r.Name, err))
	}
	defer scanner.statement.close()
	fields, rows := slices.Clone(scanner.batch.Schema.Fields), int64(connector.UnknownRows)
	if !r.Derived {
		if rows, err = scanner.sample(fields); rows == sampledRows {
			rows, err = c.estimate(r.Name)
		}
	}
	stream := r.Describe(fields, scanner.batch.Schema.Key, problemOf(ctx, "read "+r.Name, err))
	if err == nil {
		stream.Rows = rows
	}
	return stream
}

const sampledRows = 1000

// sample counts rows up to sampledRows. It gives each untyped field the type of its first value, as scan would.
func (sc *scanner) sample(fields []record.Field) (rows int64, err error) {
	for ; rows < sampledRows; rows++ {
		if more, err := sc.statement.step(); !more {
			return rows, err
		}
		for i := range fields {
			if c := &sc.cells[i]; fields[i].Untyped {
				if c.read(sc.statement, i, sc.declared[i]); !c.null {
					c.giveType(&fields[i])
				}
			}
		}
	}
	return rows, nil
}

// estimate is for a table of at least sampledRows. It takes the row ids to be as dense throughout as at their start.
// Where there are none, or that gives more rows than the file has bytes, it takes what ANALYZE found.
func (c *conn) estimate(table string) (int64, error) {
	ids := "SELECT _rowid_ FROM " + sqltable.Quote(table) + " ORDER BY _rowid_"
	sampled := strconv.Itoa(sampledRows - 1)
	for _, attempt := range [][]string{
		{`SELECT CAST(n AS INTEGER) FROM (SELECT 1 + round(` + sampled + ` * (1.0 * (` + ids + ` DESC LIMIT 1) - first) / ((` + ids + ` LIMIT 1 OFFSET ` + sampled + `) - first)) AS n
			FROM (SELECT (` + ids + ` LIMIT 1) AS first)), pragma_page_count, pragma_page_size WHERE n < page_count * page_size`},
		{"SELECT max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl = ? GROUP BY tbl", table},
	} {
		// SQLITE_ERROR says that there are no row ids, or no statistics.
		found, err := c.query(attempt[0], attempt[1:]...)
		if err != nil && !hasCode(err, lib.SQLITE_ERROR) {
			return 0, err
		}
		if len(found) > 0 {
			rows, err := strconv.ParseInt(found[0][0], 10, 64)
			return max(rows, sampledRows), err
		}
	}
	return connector.UnknownRows, nil
}
