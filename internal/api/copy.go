package api

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

type copyArguments struct {
	From       string   `json:"from" required:"true" doc:"Copy without a pipeline file, from a path, a glob, a postgres:// URL, a SQLite file, or - for stdin."`
	To         string   `json:"to" required:"true" doc:"Where to copy to: a path, a folder ending in /, a postgres:// URL, a SQLite file, or - for stdout."`
	Table      string   `json:"table" doc:"The table or tables (a glob) to read from a database. If only the sink is a database, the table to write."`
	Query      string   `json:"query" doc:"A SELECT to read instead of a table."`
	ToTable    string   `json:"to_table" doc:"The table to write. By default the source's name."`
	Write      string   `json:"write" enum:"append,overwrite,upsert,delete" doc:"What to do with the rows. By default a target that holds data is refused."`
	Key        []string `json:"key" doc:"The key columns for upsert and delete."`
	FromFormat string   `json:"from_format" doc:"The format to read, if the extension does not say."`
	ToFormat   string   `json:"to_format" doc:"The format to write, if the extension does not say."`
}

// block is a connector's settings in a pipeline that flags describe.
type block struct {
	Type   string   `json:"type"`
	Path   string   `json:"path,omitempty"`
	URL    string   `json:"url,omitempty"`
	Format string   `json:"format,omitempty"`
	Table  string   `json:"table,omitempty"`
	Tables []string `json:"tables,omitempty"`
	Query  string   `json:"query,omitempty"`
	Write  string   `json:"write,omitempty"`
	Key    []string `json:"key,omitempty"`
}

func blockAt(address string) (block, error) {
	scheme, _, isURL := strings.Cut(address, "://")
	path, isSQLite := strings.CutPrefix(address, "sqlite:")
	switch {
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return block{Type: "postgres", URL: address}, nil
	case isSQLite || slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, strings.ToLower(filepath.Ext(address))):
		return block{Type: "sqlite", Path: strings.TrimPrefix(path, "//")}, nil
	case isURL:
		return block{}, fault.New(fault.InvalidArgument, "no connector takes %s:// URLs", scheme).Suggest("Give a path, a postgres:// URL or sqlite:PATH.")
	}
	return block{Type: "file", Path: address}, nil
}

func (in *copyArguments) config() (string, error) {
	source, err := blockAt(in.From)
	if err != nil {
		return "", err
	}
	sink, err := blockAt(in.To)
	if err != nil {
		return "", err
	}
	source.Format, source.Query = in.FromFormat, in.Query
	sink.Format, sink.Table, sink.Write, sink.Key = in.ToFormat, in.ToTable, in.Write, in.Key
	switch {
	case source.Type == "file" || (in.Query != "" && sink.Type != "file"):
		sink.Table = cmp.Or(in.ToTable, in.Table)
	case in.Table == "" && in.Query == "":
		return "", fault.New(fault.InvalidArgument, "--from is a database, so --table or --query is needed").Suggest("Add --table NAME, or --table '*' for every table.")
	case strings.ContainsAny(in.Table, "*?"):
		source.Tables = []string{in.Table}
	default:
		source.Table = in.Table
	}
	return string(op.Marshal(struct {
		Name   string `json:"name"`
		Source block  `json:"source"`
		Sink   block  `json:"sink"`
	}{"copy", source, sink})), nil
}

func (s *Service) copyOnce() *op.Operation {
	return op.New(op.About{
		Name: "copy", Command: "run", CommandOnly: true, Writes: true,
		Description: "With --from and --to it copies once, without a pipeline file or a store.",
		Example:     "penstock run --from orders.csv --to shop.db --write overwrite",
	}, func(ctx context.Context, call *op.Call, in copyArguments) (*runResult, error) {
		config, err := in.config()
		if err != nil {
			return nil, err
		}
		pipeline, findings := s.load(ctx, call, resolvedArguments{configArgument: configArgument{config}}, toRead)
		if len(findings) > 0 {
			return nil, withoutPlace(findings[0])
		}
		records, err := store.New(s.workspace.Dir, store.Memory)
		if err != nil {
			return nil, err
		}
		runs := supervisor.New(records)
		defer func() { _ = runs.Close() }() // the store is in memory
		result, err := runToEnd(ctx, call, runs, pipeline, supervisor.Request{}, call.Patience)
		if result == nil {
			return nil, err
		}
		for _, finding := range result.Findings {
			*finding = *withoutPlace(finding)
		}
		if result.Error != nil {
			result.Error = withoutPlace(result.Error)
			return result, result.Error
		}
		return result, nil
	})
}

// withoutPlace drops what points into a pipeline file that the user never saw.
func withoutPlace(err *fault.Error) *fault.Error {
	plain := *err
	if plain.Fix = nil; plain.File == "" {
		plain.Line, plain.Column = 0, 0
	}
	if plain.Code == fault.SinkNotEmpty {
		plain.Suggestion = "Add --write overwrite or --write append; for a table, also --write upsert."
	}
	return &plain
}
