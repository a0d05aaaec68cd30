// Package sqltest holds the checks that every SQL connector must pass, beyond those of connectortest.
package sqltest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Database is an empty database, and the connector that reaches it.
type Database struct {
	testing.TB
	Env    *connector.Env
	Source connector.Definition[connector.Source]
	Sink   connector.Definition[connector.Sink]
	// Address is the setting that names the database, as a member of a JSON object.
	Address string
	// Query runs a script without the connector, and returns rows as lines with | between cells.
	Query func(sql string) string
	// Definitions lists the database's tables and all that belongs to them.
	Definitions func() string
	// State is text that differs after any write.
	State func() string
	// Sabotage breaks the sink's next commit. Only Run needs it.
	Sabotage connectortest.Sabotage
	// LastingDDL says that a rollback does not undo a change to a table's columns.
	LastingDDL bool
	// QuotesText says that "…" is a string, and Lacks lists the SQL that the database has nothing for.
	QuotesText bool
	Lacks      []string
}

// Member spells a text setting as a member of a JSON object.
func Member(key, value string) string {
	quoted, _ := json.Marshal(value) // strings always marshal
	return `"` + key + `":` + string(quoted)
}

// NewSource builds the source with more settings, given as members of a JSON object.
func (d *Database) NewSource(settings string) connector.Source {
	d.Helper()
	return connectortest.Build(d, d.Source, d.Env, "{"+d.Address+","+settings+"}")
}

// NewSink builds the sink likewise.
func (d *Database) NewSink(settings string) connector.Sink {
	d.Helper()
	return connectortest.Build(d, d.Sink, d.Env, "{"+d.Address+","+settings+"}")
}

// TryRead reads everything. Findings in the settings are its error too.
func (d *Database) TryRead(settings string) (*connectortest.Collector, error) {
	source, findings := connectortest.Try(d, d.Source, d.Env, "{"+d.Address+","+settings+"}")
	if len(findings) > 0 {
		return nil, findings
	}
	return connectortest.Read(d.Context(), source)
}

// Read is TryRead that must succeed.
func (d *Database) Read(settings string) *connectortest.Collector {
	d.Helper()
	read, err := d.TryRead(settings)
	if err != nil {
		d.Fatal(err)
	}
	return read
}

// ReadQuery reads a query whose directives have values.
func (d *Database) ReadQuery(parts ...setting.Part) (*connectortest.Collector, error) {
	settings, err := setting.ParseJSON([]byte("{" + d.Address + `,"query":""}`))
	if err != nil {
		return nil, err
	}
	settings.Get("query").Parts = parts
	source, findings := d.Source.Build(setting.Decoder{}, settings, d.Env)
	if len(findings) > 0 {
		return nil, findings
	}
	return connectortest.Read(d.Context(), source)
}

// TryWrite is one run into the sink.
func (d *Database) TryWrite(settings string, batches ...*record.Batch) error {
	_, err := connectortest.Write(d.Context(), d.NewSink(settings), batches...)
	return err
}

// Write is a run that must succeed. It returns the warnings.
func (d *Database) Write(settings string, batches ...*record.Batch) []*fault.Error {
	d.Helper()
	warnings, err := connectortest.Write(d.Context(), d.NewSink(settings), batches...)
	if err != nil {
		d.Fatal(err)
	}
	return warnings
}

// Want fails the test unless a query gives these lines.
func (d *Database) Want(sql string, lines ...string) {
	d.Helper()
	if got, want := d.Query(sql), strings.Join(lines, "\n"); got != want {
		d.Errorf("%s\ngot:\n%s\nwant:\n%s", sql, got, want)
	}
}

// WantRows fails the test unless what was read is these JSON objects.
func WantRows(t testing.TB, read *connectortest.Collector, want ...string) {
	t.Helper()
	if got := connectortest.Lines(read.Batches...); !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// WantError fails the test unless err has the code, and each phrase in its message or suggestion.
func WantError(t testing.TB, err error, code fault.Code, phrases ...string) {
	t.Helper()
	coded := connectortest.WantCode(t, err, code)
	for _, phrase := range phrases {
		if said := coded.Message + " " + coded.Suggestion; !strings.Contains(said, phrase) {
			t.Errorf("%q does not say %q", said, phrase)
		}
	}
}

// Copy runs a source straight into a sink. With no queue between them, the source holds its locks while the sink writes.
func Copy(t testing.TB, source connector.Source, sink connector.Sink) error {
	out := &pipe{t: t}
	var err error
	if out.writer, err = sink.Open(t.Context(), connector.OpenRequest{Notes: connectortest.Notes{}, Warn: out.Warn}); err != nil {
		return err
	}
	defer func() {
		if err := out.writer.Close(); err != nil {
			t.Error(err)
		}
	}()
	if err := source.Read(t.Context(), connector.ReadRequest{}, out); err != nil {
		return err
	}
	return out.writer.Commit(t.Context())
}

type pipe struct {
	connectortest.Collector
	t      testing.TB
	writer connector.Writer
}

func (p *pipe) Emit(batch *record.Batch) error {
	return p.writer.Write(p.t.Context(), batch, connectortest.Fail(batch))
}

// Orders returns a batch of ordinary rows for benchmarks.
func Orders(t testing.TB) *record.Batch {
	rows := make([][]any, 2000)
	for i := range rows {
		rows[i] = []any{i, "Dilara", "GB", fmt.Sprintf("%d.%02d", i*7, i%100), time.Unix(1_800_000_000+int64(i), 0), i%2 == 0, `{"tags": ["amber", "violet"], "tier": "team", "score": 4.215}`}
	}
	return connectortest.Batch(t, "id:int first_name:string country:string amount:decimal created_at:timestamptz active:bool attributes:json", rows...)
}
