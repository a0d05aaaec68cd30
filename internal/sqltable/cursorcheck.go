package sqltable

import (
	"context"
	"fmt"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// CheckCursor tests a stream's cursor. It does not run a view or a query, which could take any time.
// Indexed says whether an index starts with the column, and table is the name to make one on.
func (s *Selection) CheckCursor(ctx context.Context, stream *CursorStream, table string, indexed func(column string) (bool, error)) []connector.Check {
	name := "cursor " + stream.Name
	q, problem := s.queryOf(stream)
	var warnings fault.List
	if problem == nil && !stream.Derived {
		var err error
		if warnings, err = q.survey(ctx, table, indexed); err != nil {
			problem = fault.From(err, fault.SourceFailed)
		}
	}
	if problem != nil {
		return []connector.Check{{Name: name, Problem: problem}}
	}
	checks := []connector.Check{{Name: name, Passed: fmt.Sprintf("%s can be read by %s", stream.Name, List(q.columns, ", ", typedColumn.String))}}
	for _, warning := range warnings {
		checks = append(checks, Advice(name, warning))
	}
	return checks
}

func (q *cursorQuery) survey(ctx context.Context, table string, indexed func(string) (bool, error)) (warnings fault.List, err error) {
	// With fallbacks only an index on their expression would serve, which is not looked for.
	if column := q.columns[0].Name; len(q.columns) == 1 {
		if found, err := indexed(column); err != nil {
			return nil, err
		} else if !found {
			warnings = append(warnings, fault.New(fault.SourceCursor, "no index of %s starts with %s, so each run reads the whole table", q.Name, fault.Quote(column)).At("cursor").
				Suggest("As its owner, run: CREATE INDEX %s ON %s (%s);", q.Quote(q.Name+"_"+column), table, q.Quote(column)))
		}
	}
	for _, odd := range []struct {
		rows    Statement
		warning func(stream, count string) *fault.Error
	}{{q.where("@ IS NULL"), nullCursors}, {q.where("1 = 1").and(q.terms.Future), futureCursors}} {
		switch count, err := q.count(ctx, odd.rows, costlyRows+1); {
		case err != nil:
			return nil, err
		case count > costlyRows:
			warnings = append(warnings, odd.warning(q.Name, "more than "+strconv.Itoa(costlyRows)))
		case count > 0:
			warnings = append(warnings, odd.warning(q.Name, strconv.Itoa(count)))
		}
	}
	return warnings, q.refuseMixed(ctx)
}

// CheckLookback is for a database whose transactions can commit in another order than they took their values.
func (s *Selection) CheckLookback() []connector.Check {
	if s.read != connector.Incremental || s.cursor.lookback != (Lookback{}) {
		return nil
	}
	warning := fault.New(fault.SourceCursor, "without lookback, a row is missed if it is committed after one with a higher cursor has been read").At("cursor").
		Suggest("If several transactions write at once, set lookback to more than the longest takes, such as lookback: 5m, or use read: cdc.")
	return []connector.Check{Advice("late commits", warning)}
}
