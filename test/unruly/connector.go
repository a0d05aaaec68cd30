//go:build !wasip1

// Command unruly is a connector plugin, and for WebAssembly a processor, that goes wrong in the way that its settings say.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/plugin"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/connectors/file"
	"github.com/penstock-io/penstock/record"
)

// stdout is the real one, which Serve takes.
var stdout = os.Stdout

type settings struct {
	Rows   int                `json:"rows" default:"6"`
	Mode   connector.ReadMode `json:"read" enum:"full,incremental" default:"full"`
	APIKey string             `json:"api_key" secret:"true"`
	Login  string             `json:"login" secret:"true"`
}

func main() {
	info, sink := connector.Info{Name: "unruly", Description: "Goes wrong."}, file.Sink()
	plugin.Serve(plugin.Plugin{
		Source: connector.Define(info, func(s settings, _ *connector.Env) (connector.Source, error) {
			_ = os.WriteFile("built", nil, 0o666) // the test looks for it
			if s.Rows%2 != 0 {
				return nil, fault.New(fault.FieldInvalid, "rows must be even").At("rows")
			}
			return s, nil
		}),
		Sink: connector.DefineElsewhere(info, func() (*setting.Field, *fault.Error) { return sink.Settings(), nil }, func(value *setting.Value, env *connector.Env) (connector.Sink, error) {
			built, findings := sink.Build(setting.Decoder{}, value, env)
			whole, _ := built.(wholeSink)
			return unrulySink{whole}, findings.Err()
		}),
	})
}

// mischief does, once, what the workspace's file of that name says. It returns what it leaves to its caller.
func mischief(name, said string) string {
	what, err := os.ReadFile(name)
	if err != nil || os.Remove(name) != nil {
		return ""
	}
	fmt.Println("about to", string(what), said)
	switch string(what) {
	case "crash":
		panic("out of cheese")
	case "quit":
		os.Exit(0)
	case "hang":
		time.Sleep(time.Hour)
	case "babble":
		for {
			fmt.Fprintln(stdout, "all work and no play")
		}
	}
	return string(what)
}

func (settings) Streams() []string              { return []string{"people"} }
func (s settings) ReadMode() connector.ReadMode { return s.Mode }

// Read sends two rows for each checkpoint, and goes wrong between the third and the fourth.
func (s settings) Read(_ context.Context, request connector.ReadRequest, out connector.Output) error {
	schema, _ := record.NewSchema([]record.Field{{Name: "id", Type: record.Int}, {Name: "email"}}, "id")
	last, _ := strconv.Atoi(string(request.From["people"]))
	rows := record.NewBuilder("people", schema)
	for id := last + 1; id <= s.Rows; id++ {
		email := fmt.Sprintf("ann%d@example.org", id)
		if err := rows.Add(id, email); err != nil {
			return err
		}
		batch := rows.Flush()
		if id == 4 {
			switch mischief("in-source", s.APIKey+" "+email) {
			case "garble":
				batch.Columns[1].Data[0] = 0xff
			case "forget":
				return nil
			}
		}
		err := out.Emit(batch)
		if err == nil && request.Sync != nil && id%2 == 0 {
			if err = request.Sync.Checkpoint(connector.Positions{"people": connector.Position(strconv.Itoa(id))}, id == s.Rows); err == nil {
				err = request.Sync.Settle()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type wholeSink interface {
	connector.Sink
	connector.Resumer
	connector.ReadBacker
}

type unrulySink struct{ wholeSink }

func (s unrulySink) Open(ctx context.Context, request connector.OpenRequest) (connector.Writer, error) {
	writer, err := s.wholeSink.Open(ctx, request)
	if resuming, resumes := writer.(connector.ResumingWriter); resumes {
		return unrulyWriter{resuming}, err
	}
	return writer, err
}

type unrulyWriter struct{ connector.ResumingWriter }

func (w unrulyWriter) CommitAt(ctx context.Context, positions connector.Positions) error {
	mischief("before-commit", "")
	defer mischief("after-commit", "")
	return w.ResumingWriter.CommitAt(ctx, positions)
}
