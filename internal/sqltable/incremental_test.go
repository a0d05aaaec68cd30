package sqltable

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// listed stands in for a database on its first read. Each digit is a row's cursor, and 0 is NULL.
type listed struct {
	t      *testing.T
	digits string
}

func (listed) Terms(string, record.Type, Lookback) MarkTerms { return MarkTerms{Measure: "0"} }
func (listed) Parameter(int) string                          { return "?" }
func (listed) Count(context.Context, Statement) (int, error) { return 0, nil }

func (l listed) Scan(_ context.Context, statement Statement, take func(*record.Batch, []Mark) error) error {
	for _, digit := range l.digits {
		mark := Mark{Tie: int64(digit), Measure: float64(digit)}
		if digit != '0' {
			mark.Value = strconv.AppendInt(nil, int64(digit), 10)
		}
		if (digit == '0') == strings.Contains(statement.SQL, "IS NULL") {
			if err := take(connectortest.Batch(l.t, "c:int", []any{int64(digit)}), []Mark{mark}); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestTooManyRowsToRememberAreRefusedOnlyIfTheyAreTheLast(t *testing.T) {
	defer func(most int) { mostRemembered = most }(mostRemembered)
	mostRemembered = 3
	for _, c := range []struct {
		digits, lookback string
		fits             bool
	}{
		{"1222", "", true}, {"12222", "", false}, {"122223", "", true},
		{"000", "", true}, {"0000", "", false}, {"0011", "", false},
		{"1234", "2", true}, {"1234", "3", false}, {"11113", "2", false}, {"111145", "2", true},
	} {
		settings := SourceSettings{Table: "t", Cursor: "c", Lookback: c.lookback, Poll: "1s", QueryTimeout: "1s"}
		selection, _ := settings.Select(connector.Incremental, Syntax{}, &connector.Env{})
		checkpointed := false
		request := connector.ReadRequest{From: connector.Positions{}, Sync: &connector.Sync{Checkpoint: func(connector.Positions, bool) error {
			checkpointed = true
			return nil
		}}}
		err := selection.ReadIncrementally(t.Context(), request, &connectortest.Collector{}, func(ctx context.Context, read func(context.Context, *CursorStream) error) error {
			return read(ctx, &CursorStream{Schema: connectortest.Batch(t, "c:int").Schema, CursorDialect: listed{t, c.digits}})
		})
		if (err == nil) != c.fits || checkpointed != c.fits || (err != nil && fault.From(err, fault.Internal).Code != fault.SourceCursor) {
			t.Errorf("%+v gave %v, with a checkpoint: %t", c, err, checkpointed)
		}
	}
}
