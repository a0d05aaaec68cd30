package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// mirror stands in for the engine and an upserting sink, and commits at every checkpoint.
type mirror struct {
	database
	tables string
	notes  connectortest.Notes
	needs  func(*record.Schema) connector.Needs
	skip   []string
	// onEmit, if set, is called before a batch is taken.
	onEmit func(*record.Batch) error

	mu        sync.Mutex
	positions connector.Positions
	// rows holds cells as JSON, by stream, key and column.
	rows   map[string]map[string]map[string]string
	staged []*record.Batch
	// batches, warnings and commits are those of the last read.
	batches  []*record.Batch
	warnings fault.List
	commits  int
}

func (d database) mirror(tables ...string) *mirror {
	m := &mirror{database: d, notes: connectortest.Notes{}, positions: connector.Positions{}, rows: map[string]map[string]map[string]string{}}
	m.needs = func(schema *record.Schema) connector.Needs { return connector.Needs{Key: schema.Key} }
	return m.of(tables...)
}

func (m *mirror) of(tables ...string) *mirror {
	m.tables = `"read":"cdc","tables":["` + strings.Join(tables, `","`) + `"]`
	return m
}

func (m *mirror) Progress(float64) {}

func (m *mirror) Warn(warning *fault.Error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.warnings = append(m.warnings, warning)
}

func (m *mirror) Emit(batch *record.Batch) error {
	if m.onEmit != nil {
		if err := m.onEmit(batch); err != nil {
			return err
		}
	}
	if batch.Changes == nil || len(batch.Changes) != batch.Rows || batch.Origin.Object == nil {
		return fmt.Errorf("a batch of %d rows has the changes %v and the origin %v", batch.Rows, batch.Changes, batch.Origin)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.staged, m.batches = append(m.staged, batch), append(m.batches, batch)
	return new(connectortest.Collector).Emit(batch)
}

func (m *mirror) checkpoint(positions connector.Positions, _ bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, batch := range m.staged {
		if positions[batch.Stream] == "" {
			return fmt.Errorf("the checkpoint leaves %s out", batch.Stream)
		}
		if m.rows[batch.Stream] == nil {
			m.rows[batch.Stream] = map[string]map[string]string{}
		}
		m.apply(m.rows[batch.Stream], batch)
	}
	m.positions, m.staged, m.commits = maps.Clone(m.positions), nil, m.commits+1
	maps.Copy(m.positions, positions)
	return nil
}

func (m *mirror) apply(rows map[string]map[string]string, batch *record.Batch) {
	var moved map[string]string
	for row := range batch.Rows {
		key, op := "", record.Snapshot
		for _, name := range m.needs(batch.Schema).Key {
			key += string(batch.Columns[batch.Schema.Index(name)].AppendJSON(nil, row)) + ","
		}
		if batch.Changes != nil {
			op = batch.Changes[row].Op
		}
		switch op {
		case record.Truncate:
			clear(rows)
		case record.Delete, record.MoveFrom:
			moved = rows[key]
			delete(rows, key)
		case record.MoveTo:
			rows[key] = moved
		case record.Snapshot, record.Insert:
			if rows[key] != nil {
				m.Errorf("%s got the row %s twice", batch.Stream, key)
			}
			rows[key] = map[string]string{}
		}
		for i := range batch.Columns {
			if column, name := &batch.Columns[i], batch.Schema.Fields[i].Name; !op.Removes() && !column.IsAbsent(row) {
				if delete(rows[key], name); !column.IsNull(row) {
					rows[key][name] = string(column.AppendJSON(nil, row))
				}
			}
		}
	}
}

func (m *mirror) durable() connector.Positions {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.positions
}

func (m *mirror) read(ctx context.Context, source connector.Source, follow bool) error {
	m.mu.Lock()
	m.staged, m.batches, m.warnings, m.commits = nil, nil, nil, 0
	m.mu.Unlock()
	return source.Read(ctx, connector.ReadRequest{From: m.durable(), Skip: m.skip, Sync: &connector.Sync{
		Follow: follow, Notes: m.notes, Checkpoint: m.checkpoint, Settle: func() error { return nil }, Durable: m.durable,
		Needs: func(_ *record.Object, schema *record.Schema) (connector.Needs, error) { return m.needs(schema), nil },
	}}, m)
}

func (m *mirror) try() error { return m.read(m.Context(), m.NewSource(m.tables), false) }

// run makes a change and catches up.
func (m *mirror) run(change string) *mirror {
	m.Helper()
	m.Query(change)
	if err := m.try(); err != nil {
		m.Fatalf("after %q: %v", change, err)
	}
	return m
}

// follow reads until stop is called, which returns how the read ended.
func (m *mirror) follow() (stop func() error) {
	ctx, cancel := context.WithCancel(m.Context())
	source, ended := m.NewSource(m.tables), make(chan error, 1)
	go func() { ended <- m.read(ctx, source, true) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	m.Cleanup(func() { _ = stop() }) // for a test that has no use for the cause
	return stop
}

func (m *mirror) resync(stream string) *mirror {
	delete(m.positions, stream)
	delete(m.rows, stream)
	return m
}

// difference compares the mirror with a read of the rows as they stand.
func (m *mirror) difference() string {
	m.Helper()
	want := map[string]map[string]map[string]string{}
	for _, batch := range m.Read(m.tables).Batches {
		if want[batch.Stream] == nil {
			want[batch.Stream] = map[string]map[string]string{}
		}
		m.apply(want[batch.Stream], batch)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for stream, rows := range want {
		if got, want := fmt.Sprint(m.rows[stream]), fmt.Sprint(rows); got != want {
			return fmt.Sprintf("%s is\n%.3000s\nwant\n%.3000s", stream, got, want)
		}
	}
	return ""
}

func (m *mirror) wantEqual() *mirror {
	m.Helper()
	if difference := m.difference(); difference != "" {
		m.Fatal(difference)
	}
	return m
}

func (m *mirror) eventually(what string, holds func() bool) {
	m.Helper()
	if held, _ := await(m.Context(), patience, func() (bool, error) { return holds(), nil }); !held {
		m.Fatalf("still not: %s", what)
	}
}

func (m *mirror) awaitEqual() {
	m.Helper()
	m.eventually("equal", func() bool { return m.difference() == "" })
}

// warning returns the last read's warning with this code, in words, or "".
func (m *mirror) warning(code fault.Code) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.IndexFunc(m.warnings, func(w *fault.Error) bool { return w.Code == code }); i >= 0 {
		return m.warnings[i].Message + " " + m.warnings[i].Suggestion
	}
	return ""
}

// changesIn spells each row as its operation and its cells.
func changesIn(batches []*record.Batch) string {
	var lines []string
	for _, batch := range batches {
		for row, line := range connectortest.Lines(batch) {
			lines = append(lines, [...]string{"snapshot", "insert", "update", "delete", "truncate", "from", "to"}[batch.Changes[row].Op]+" "+line)
		}
	}
	return strings.Join(lines, "\n")
}

func (m *mirror) wantChanges(want ...string) {
	m.Helper()
	if got := changesIn(m.batches); got != strings.Join(want, "\n") {
		m.Errorf("got\n%.2000s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}
