package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/record"
)

// mirror stands for the engine: it keeps what a read of changes sends, up to its last checkpoint.
type mirror struct {
	testDatabase
	connectortest.Collector
	settings  string
	positions connector.Positions
	// target is where every stream goes, and checkpointed is called after each checkpoint.
	target       string
	checkpointed func(caughtUp bool) error
	kept         int
}

// mirrored runs a script, and returns a mirror of all tables that has not yet read anything.
func (d testDatabase) mirrored(script string) *mirror {
	d.Query(script)
	return &mirror{testDatabase: d, settings: `"tables":["*"]`, positions: connector.Positions{}}
}

func (m *mirror) try(ctx context.Context, follow bool) error {
	m.Collector, m.kept = connectortest.Collector{}, 0
	sync := &connector.Sync{Follow: follow, Notes: connectortest.Notes{}, Settle: func() error { return nil }}
	sync.Needs = func(_ *record.Object, schema *record.Schema) (connector.Needs, error) {
		return connector.Needs{Key: schema.Key, Target: m.target}, nil
	}
	sync.Checkpoint = func(positions connector.Positions, caughtUp bool) error {
		maps.Copy(m.positions, positions)
		if m.kept = len(m.Batches); m.checkpointed != nil {
			return m.checkpointed(caughtUp)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return m.NewSource(m.settings+`,"read":"cdc"`).Read(ctx, connector.ReadRequest{From: maps.Clone(m.positions), Sync: sync}, m)
}

// changes lists what was kept, each as its stream, its operation and its cells.
func (m *mirror) changes() (lines []string) {
	for _, batch := range m.Batches[:m.kept] {
		for row, line := range connectortest.Lines(batch) {
			lines = append(lines, fmt.Sprint(batch.Stream, " ", batch.Changes[row].Op, " ", line))
		}
	}
	return lines
}

// after runs a script and then a read, which must send these changes.
func (m *mirror) after(script string, want ...string) *mirror {
	m.Helper()
	if got := m.read(script); !slices.Equal(got, want) {
		m.Fatalf("after %s\ngot:\n%s\nwant:\n%s", script, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return m
}

func (m *mirror) read(script string) []string {
	m.Helper()
	if script != "" {
		m.Query(script)
	}
	if err := m.try(m.Context(), false); err != nil {
		m.Fatalf("after %s: %v", script, err)
	}
	return m.changes()
}

// refuses runs a script, after which every read must fail and send nothing.
func (m *mirror) refuses(script string, code fault.Code, phrases ...string) {
	m.Helper()
	m.Query(script)
	for range 2 {
		if sqltest.WantError(m, m.try(m.Context(), false), code, phrases...); m.changes() != nil {
			m.Errorf("it has sent %q", m.changes())
		}
	}
}

// warned fails the test unless the last read gave one warning for each phrase.
func (m *mirror) warned(code fault.Code, phrases ...string) {
	m.Helper()
	if len(m.Warnings) != len(phrases) {
		m.Fatalf("got the warnings %v, want %q", m.Warnings, phrases)
	}
	for i, phrase := range phrases {
		sqltest.WantError(m, fault.New(m.Warnings[i].Code, "%s", m.Warnings[i].Message), code, phrase)
	}
}

// resync starts again, and drops the snapshot's rows.
func (m *mirror) resync() *mirror {
	m.Helper()
	clear(m.positions)
	m.read("")
	return m
}

// following runs each script when the read has caught up, and ends when it has sent so many changes.
func (m *mirror) following(changes int, scripts ...string) error {
	enough := errors.New("enough")
	m.checkpointed = func(caughtUp bool) error {
		if caughtUp && len(scripts) > 0 {
			m.Query(scripts[0])
			scripts = scripts[1:]
		}
		return pick(len(m.changes()) >= changes, enough, nil)
	}
	defer func() { m.checkpointed = nil }()
	err := m.try(m.Context(), true)
	return pick(err != nil && strings.Contains(err.Error(), enough.Error()), nil, err)
}
