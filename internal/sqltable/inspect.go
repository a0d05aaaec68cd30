package sqltable

import (
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Wanted returns the relations that Discover is to describe.
func (c *Catalog) Wanted(request connector.DiscoverRequest) (wanted []int, err error) {
	if wanted = c.offered(); request.Selected {
		wanted, err = c.Resolve("", request.Skip...)
	}
	return slices.DeleteFunc(wanted, func(i int) bool { return !request.Wants(c.relations[i].Object) }), err
}

// Describe returns the relation's stream, with an unknown number of rows. With a problem, no read would work.
func (r *Relation) Describe(fields []record.Field, key []string, problem *fault.Error) connector.Stream {
	stream := connector.Stream{
		Object: r.Object, Kind: "table", Pick: setting.Pair[string]{Key: "table", Value: r.Name},
		Fields: fields, Key: key, Rows: connector.UnknownRows, Problem: problem,
	}
	if r.View {
		stream.Kind = "view"
	}
	if problem == nil {
		if stream.Reads, stream.Cursors = []string{"full"}, cursors(fields, key); len(stream.Cursors) > 0 {
			stream.Reads = append(stream.Reads, "incremental")
		}
	}
	return stream
}

// DescribeQuery is Describe for a query.
func DescribeQuery(fields []record.Field, problem *fault.Error) connector.Stream {
	stream := (&Relation{Object: QueryObject()}).Describe(fields, nil, problem)
	stream.Kind, stream.Pick = "query", setting.Pair[string]{}
	return stream
}

// mostChecks bounds the passes, and the problems, that are listed one by one.
const mostChecks = 20

// Check reports on each name in the settings and on each relation that they pick, of which judge returns the checks.
// If they pick none it looks at all that is offered, and what is wrong there is only a warning.
func (c *Catalog) Check(judge func(positions []int) []connector.Check) []connector.Check {
	var checks []connector.Check
	chosen, problems := c.choose()
	browsing := len(c.names) == 0
	if browsing {
		if chosen, problems = c.offered(), nil; len(chosen) == 0 {
			problems = fault.List{fault.New(fault.SourceNotFound, "there is no table to read").
				Suggest("Check that this is the right database and, for a connection, that its streams name tables in it.")}
		}
	}
	for _, problem := range problems {
		checks = append(checks, connector.Check{Name: "tables", Problem: problem})
	}
	checks = append(checks, judge(chosen)...)
	for _, check := range checks {
		if check.Problem != nil && browsing {
			check.Problem.Severity = fault.SeverityWarning
		}
	}
	return abridge(checks)
}

// abridge keeps a report on thousands of tables readable: failures come first, and the rest are counted.
func abridge(checks []connector.Check) []connector.Check {
	var passed, warned, failed []connector.Check
	for _, check := range checks {
		switch {
		case check.Problem == nil:
			passed = append(passed, check)
		case check.Problem.Severity == fault.SeverityWarning:
			warned = append(warned, check)
		default:
			failed = append(failed, check)
		}
	}
	if len(passed) > mostChecks {
		passed = []connector.Check{{Name: "select", Passed: fmt.Sprintf("%d tables can be read", len(passed))}}
	}
	problems := slices.Concat(failed, warned)
	if len(problems) > mostChecks {
		next := problems[mostChecks].Problem
		rest := fault.New(next.Code, "%d more problems are not listed; the first is: %s", len(problems)-mostChecks, next.Message).
			Suggest("discover shows the problem of each table. For the first: %s", next.Suggestion)
		rest.Severity = next.Severity
		problems = append(problems[:mostChecks], connector.Check{Name: "more tables", Problem: rest})
	}
	return append(problems, passed...)
}

// Readable is the check that a relation can be read.
func (r *Relation) Readable(problem *fault.Error) connector.Check {
	if problem != nil {
		return connector.Check{Name: "select " + r.Name, Problem: problem}
	}
	return connector.Check{Name: "select " + r.Name, Passed: r.Name + " can be read"}
}

// QueryCheck is the check that the query is valid.
func QueryCheck(problem *fault.Error) connector.Check {
	if problem != nil {
		return connector.Check{Name: QueryStream, Problem: problem}
	}
	return connector.Check{Name: QueryStream, Passed: "the query is valid, and only reads"}
}
