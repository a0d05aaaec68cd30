package sqltable

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// boundedTimeout is the longest that a query may run without connector.AnyQuery.
const boundedTimeout = 5 * time.Minute

func parseTimeout(text string) (time.Duration, *fault.Error) {
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout < time.Millisecond {
		return 0, fault.New(fault.FieldInvalid, "query_timeout must be a length of time, not %s", fault.Quote(text)).At("query_timeout").
			Suggest("Write a number above 0 with its unit, such as 30s, 10m or 48h.")
	}
	return timeout, nil
}

// Timeout is how long the query may run. One past the bound is cut, not refused: it may be a connection's, and meant for trusted runs.
func (s *Selection) Timeout() time.Duration {
	if s.env.Permit(connector.AnyQuery) != nil {
		return min(s.timeout, boundedTimeout)
	}
	return s.timeout
}

// Timed runs work, and stops it at the timeout if the source has a query. The clock is here, where no SQL can reset it.
func (s *Selection) Timed(ctx context.Context, work func(context.Context) error) error {
	if s.Query == nil {
		return work(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, s.Timeout())
	defer cancel()
	err := work(limited)
	if !errors.Is(err, context.DeadlineExceeded) || limited.Err() == nil || ctx.Err() != nil {
		return err
	}
	late := fault.New(fault.SourceTimeout, "the query was stopped after %s", s.Timeout()).At("query")
	if s.Timeout() == boundedTimeout && s.env.Permit(connector.AnyQuery) != nil {
		return late.Suggest("Make the query cheaper. Only a trusted config (--allow-mutations) may run one for longer.")
	}
	return late.Suggest("Make the query cheaper, or raise query_timeout.")
}
