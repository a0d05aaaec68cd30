package sqltable

import (
	"cmp"
	"regexp"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// cursorSettings are the checked settings of an incremental read.
type cursorSettings struct {
	// columns has the cursor, and then its fallbacks.
	columns  []string
	lookback Lookback
	poll     time.Duration
}

// Lookback is a distance between cursor values. It has at most one of its fields.
type Lookback struct {
	Time time.Duration
	// Number is digits, perhaps with a point among them.
	Number string
}

func (c *cursorSettings) parse(s SourceSettings, read connector.ReadMode) (findings fault.List) {
	if read != connector.Incremental {
		// A connection may bring these along, so only a cursor that would be ignored without a word is refused.
		if s.Cursor != "" && read == connector.Full {
			findings = append(findings, fault.New(fault.FieldInvalid, "cursor has no effect on a full read").At("cursor").Suggest("Add read: incremental, or remove cursor."))
		}
		return findings
	}
	if c.columns = append([]string{s.Cursor}, s.CursorFallback...); s.Cursor == "" {
		findings = append(findings, fault.New(fault.FieldRequired, "an incremental read needs a cursor").At("cursor").
			Suggest("Add the column that grows as rows arrive, such as cursor: updated_at. discover lists the likely ones."))
	}
	var err error
	if c.poll, err = time.ParseDuration(s.Poll); err != nil || c.poll < time.Millisecond {
		findings = append(findings, fault.New(fault.FieldInvalid, "poll must be a length of time, not %s", fault.Quote(s.Poll)).At("poll").
			Suggest("Write a number above 0 with its unit, such as 500ms, 10s or 5m."))
	}
	// Zero is a length of time too, and then means no lookback whatever the cursor's type.
	if c.lookback.Time, err = time.ParseDuration(cmp.Or(s.Lookback, "0")); err == nil && c.lookback.Time >= 0 {
		return findings
	}
	if c.lookback = (Lookback{Number: s.Lookback}); !regexp.MustCompile(`^\d{1,18}(\.\d{1,18})?$`).MatchString(s.Lookback) {
		findings = append(findings, fault.New(fault.FieldInvalid, "lookback must be a length of time or a number, not %s", fault.Quote(s.Lookback)).At("lookback").
			Suggest("Write 30s, 5m or 48h for a cursor of times, and a number such as 1000 for one of numbers."))
	}
	return findings
}
