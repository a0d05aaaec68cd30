package mysql

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	if request.Selected && s.Query != nil {
		if request.Wants(sqltable.QueryObject()) {
			visit(sqltable.DescribeQuery(s.tryQuery(ctx, c)))
		}
		return ctx.Err()
	}
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return c.reading().explain(ctx, "list the tables", err)
	}
	wanted, err := catalog.Wanted(request)
	for i := 0; err == nil && i < len(wanted); i++ {
		r := &relations[wanted[i]]
		stream := r.stream()
		problem := problemIn(s.describe(ctx, c, stream))
		if problem != nil && (problem.Code == fault.SourceUnreachable || ctx.Err() != nil) {
			return problem
		}
		described := r.Describe(nil, nil, problem)
		if problem == nil {
			described = r.Describe(stream.schema.Fields, stream.schema.Key, nil)
			if described.Rows = r.rows; c.uncapturable(stream) == nil {
				described.Reads = append(described.Reads, "cdc")
			}
		}
		if !visit(described) {
			break
		}
	}
	return err
}

func problemIn(err error) *fault.Error {
	if err == nil {
		return nil
	}
	return fault.From(err, fault.SourceFailed)
}

// tryQuery has the server check the query, and the rights that it needs, without computing a row.
func (s *source) tryQuery(ctx context.Context, c *conn) ([]record.Field, *fault.Error) {
	query, err := s.queryStream(), s.screenCalls(c)
	if err == nil {
		err = s.describe(ctx, c, query)
	}
	if err != nil {
		return nil, problemIn(err)
	}
	return query.schema.Fields, nil
}

func (s *source) Check(ctx context.Context, _ []record.Object) []connector.Check {
	c, err := connect(ctx, s.address)
	checks := s.address.reading().checkConnection(ctx, c, err)
	if err != nil {
		return checks
	}
	defer c.close()
	if s.Query != nil {
		_, problem := s.tryQuery(ctx, c)
		if checks = append(checks, sqltable.QueryCheck(problem)); problem == nil {
			checks = append(checks, s.checkCursor(ctx, c, s.queryStream())...)
		}
		return append(checks, s.CheckLookback()...)
	}
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return append(checks, connector.Check{Name: "tables", Problem: problemIn(c.reading().explain(ctx, "list the tables", err))})
	}
	var readable []*stream
	checks = append(checks, catalog.Check(func(chosen []int) (checks []connector.Check) {
		for _, i := range chosen {
			stream := relations[i].stream()
			problem := problemIn(s.describe(ctx, c, stream))
			if checks = append(checks, relations[i].Readable(problem)); problem == nil {
				checks, readable = append(checks, s.checkCursor(ctx, c, relations[i].stream())...), append(readable, stream)
			}
		}
		return checks
	})...)
	if s.ReadMode() == connector.CDC {
		checks = append(checks, c.checkCapture(ctx, readable)...)
	}
	return append(checks, s.CheckLookback()...)
}
