package sqltable

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

func TestOnlyATrustedQueryMayRunForLong(t *testing.T) {
	for _, c := range []struct {
		trusted         bool
		timeout, remedy string
		want            time.Duration
	}{
		{true, "24h", "query_timeout", 24 * time.Hour},
		{false, "24h", "trusted", 5 * time.Minute},
		{false, "1m", "query_timeout", time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			settings := SourceSettings{Query: setting.Plain("select 1"), QueryTimeout: c.timeout}
			selection, _ := settings.Select(connector.Full, Syntax{}, &connector.Env{Screen: &trust.Policy{Trusted: c.trusted}})
			start := time.Now()
			err := fault.From(selection.Timed(t.Context(), func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			}), "")
			if err.Code != fault.SourceTimeout || time.Since(start) != c.want || !strings.Contains(err.Suggestion, c.remedy) {
				t.Errorf("%+v gave %+v after %s", c, err, time.Since(start))
			}
		})
	}
}
