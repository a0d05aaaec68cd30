package plugin

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	guest "github.com/penstock-io/penstock/connector/plugin"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/connectors/sqlite"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

// The test's own binary is the plugin: SQLite's connector, which a file in its workspace can make crash in a commit.
func TestMain(m *testing.M) {
	if os.Getenv(wire.Variable) == "" {
		goleak.VerifyTestMain(m)
	}
	inner := sqlite.Sink()
	describe := func() (*setting.Field, *fault.Error) { return inner.Settings(), nil }
	guest.Serve(guest.Plugin{Source: sqlite.Source(), Sink: connector.DefineElsewhere(inner.Info, describe, func(settings *setting.Value, env *connector.Env) (connector.Sink, error) {
		built, findings := inner.Build(setting.Decoder{}, settings, env)
		whole, _ := built.(wholeSink)
		return crashingSink{whole}, findings.Err()
	})})
}

type wholeSink interface {
	connector.Sink
	connector.Resumer
	connector.Rehearser
	connector.Checker
}

type crashingSink struct{ wholeSink }

func (s crashingSink) Open(ctx context.Context, request connector.OpenRequest) (connector.Writer, error) {
	writer, err := s.wholeSink.Open(ctx, request)
	if resuming, resumes := writer.(connector.ResumingWriter); resumes {
		return crashingWriter{resuming}, err
	}
	return writer, err
}

type crashingWriter struct{ connector.ResumingWriter }

func (w crashingWriter) CommitAt(ctx context.Context, positions connector.Positions) error {
	crashAt := func(step string) {
		if os.Remove("crash"+step) == nil {
			os.Exit(1)
		}
	}
	crashAt("0")
	defer crashAt("1")
	return w.ResumingWriter.CommitAt(ctx, positions)
}

func TestAConnectorPassesTheSuiteAsAPlugin(t *testing.T) {
	self, err := os.Executable()
	folder := t.TempDir()
	if err != nil || os.Symlink(self, filepath.Join(folder, "lite")) != nil {
		t.Fatal("cannot install the plugin", err)
	}
	catalog, warnings := (&Shelf{Folders: []string{folder}, Workspace: folder}).Described(&connector.Catalog{})
	if len(warnings) > 0 {
		t.Fatal(warnings)
	}
	connectortest.Suite{
		Source: catalog.Sources[0], Sink: catalog.Sinks[0], Keyed: true,
		Target: func(_ *testing.T, env *connector.Env) string {
			env.Screen = &trust.Policy{Trusted: true}
			return `"path":"new.db","table":"rows"`
		},
		Sabotage: func(t *testing.T) connectortest.Sabotage {
			return func(step int) func() bool {
				mark := filepath.Join(folder, "crash"+strconv.Itoa(step))
				if err := os.WriteFile(mark, nil, 0o666); err != nil {
					t.Fatal(err)
				}
				return func() bool { return os.Remove(mark) != nil }
			}
		},
	}.Run(t)
}

func TestValuesThatDoNotSuitTheirTypeAreRefused(t *testing.T) {
	text := func(kind record.Type, values ...string) record.Column {
		c := record.Column{Type: kind}
		for _, value := range values {
			c.AppendString(value)
		}
		return c
	}
	for name, c := range map[string]record.Column{
		"not UTF-8":            text(record.String, "\xff"),
		"a split character":    text(record.String, "\xc3", "\xa9"),
		"an empty decimal":     text(record.Decimal, ""),
		"broken JSON":          text(record.JSON, `1,"admin":true`),
		"empty JSON":           text(record.JSON, ""),
		"a UUID in capitals":   text(record.UUID, "123E4567-E89B-12D3-A456-426614174000"),
		"a third truth":        {Type: record.Bool, Ints: []int64{2}},
		"a time of 25 hours":   {Type: record.Time, Ints: []int64{25 * 3600e6}},
		"another's spelling":   {Type: record.Int, Ints: []int64{2}, Spans: []record.Span{{End: 1}}, Data: []byte("3")},
		"absent, yet not NULL": {Type: record.Int, Ints: []int64{0}, Absent: record.Bitmap{1}},
		"a NULL past the end":  {Type: record.Int, Ints: []int64{0}, Nulls: record.Bitmap{2}},
	} {
		schema, _ := record.NewSchema([]record.Field{{Name: "v", Type: c.Type}})
		if checkBatch(&record.Batch{Schema: schema, Columns: []record.Column{c}, Rows: c.Len()}) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
