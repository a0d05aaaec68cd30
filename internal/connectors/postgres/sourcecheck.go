package postgres

import (
	"context"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (s *source) Check(ctx context.Context, _ []record.Object) []connector.Check {
	c, checks := checkConnection(ctx, s.address, reading)
	if c == nil {
		return checks
	}
	defer c.close()
	relations, catalog, err := s.relations(ctx, c)
	switch {
	case err != nil:
	case s.Query != nil:
		var more []connector.Check
		more, err = s.checkQuery(ctx, c, relations)
		checks = append(checks, more...)
	default:
		checks = append(checks, catalog.Check(func(chosen []int) (more []connector.Check) {
			more, err = s.checkTables(ctx, c, relationsAt(relations, chosen))
			return more
		})...)
	}
	if err == nil && s.ReadMode() == connector.CDC && resolves(catalog) {
		var more []connector.Check
		more, err = s.checkCapture(ctx, c)
		checks = append(checks, more...)
	}
	if err != nil {
		checks = append(checks, connector.Check{Name: "tables", Problem: fault.From(reading.explain(ctx, "look at the tables", err), fault.SourceFailed)})
	}
	checks = append(checks, s.CheckLookback()...)
	return checks
}

func (s *source) checkTables(ctx context.Context, c *conn, relations []*relation) ([]connector.Check, error) {
	accesses, err := c.accessTo(ctx, relations)
	var checks []connector.Check
	for _, a := range accesses {
		problem := a.problem()
		// A view also needs privileges on what it reads. Finding out takes locks, so it is done only for one that will be read.
		if problem == nil && a.View && len(s.Streams()) > 0 {
			if err := c.begin(ctx, "READ ONLY"); err != nil {
				return checks, err
			}
			if err := c.probe(ctx, a.stream().query); err != nil {
				problem = fault.From(a.stream().explain(ctx, err), fault.SourceFailed)
			}
			if err := c.script(ctx, "ROLLBACK"); err != nil {
				return checks, err
			}
		}
		checks = append(append(checks, a.Readable(problem)), a.checkPolicies()...)
		if problem == nil {
			checks = append(checks, s.checkCursor(ctx, c, a.stream())...)
		}
	}
	return checks, err
}

func (a *access) checkPolicies() []connector.Check {
	if !a.filtered {
		return nil
	}
	warning := hiddenRows(a.Name).Suggest("To read every row, have a superuser run: ALTER ROLE %s BYPASSRLS;", a.user)
	warning.Severity = fault.SeverityWarning
	return []connector.Check{{Name: "row security " + a.Name, Problem: warning}}
}

// checkQuery takes the server's verdict. The server names only the first table that it denies, so the grants come from the names in the query.
func (s *source) checkQuery(ctx context.Context, c *conn, relations []relation) ([]connector.Check, error) {
	var named []*relation
	m := mentionsIn(s.Query)
	for i := range relations {
		if r := &relations[i]; m.names(r) && s.address.env.Admit(r.Object) == nil {
			named = append(named, r)
		}
	}
	accesses, err := c.accessTo(ctx, named)
	if err != nil {
		return nil, err
	}
	_, problem := s.tryQuery(ctx, c)
	checks, remedies := []connector.Check{sqltable.QueryCheck(problem)}, []string(nil)
	for _, a := range accesses {
		if lack := a.problem(); lack != nil {
			remedies = append(remedies, lack.Suggestion)
		}
		checks = append(checks, a.checkPolicies()...)
	}
	if problem != nil && problem.Code == fault.SourceDenied && len(remedies) > 0 {
		problem.Suggestion = strings.Join(remedies, " ")
	}
	if problem == nil {
		err = c.script(ctx, "ROLLBACK")
		checks = append(checks, s.checkCursor(ctx, c, s.queryStream())...)
	}
	return checks, err
}

func resolves(catalog *sqltable.Catalog) bool {
	_, err := catalog.Resolve("")
	return err == nil
}
