package api

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
	"github.com/penstock-io/penstock/internal/trust"
)

type copyArguments struct {
	From       string   `json:"from" required:"true" doc:"Copy without a pipeline file, from a path, a glob, a postgres://, mysql:// or s3:// URL, a SQLite file, a connection (NAME or NAME:PATH), or - for stdin."`
	To         string   `json:"to" required:"true" doc:"Where to copy to: a file, a folder (a new one ends in /), a postgres://, mysql:// or s3:// URL, a SQLite file, a connection (NAME or NAME:PATH), or - for stdout."`
	Table      string   `json:"table" doc:"The table or tables (a glob) to read from a database. If only the sink is a database, the table to write."`
	Query      string   `json:"query" doc:"A SELECT to read instead of a table."`
	ToTable    string   `json:"to_table" doc:"The table to write. By default the source's name."`
	Write      string   `json:"write" enum:"append,overwrite,upsert,delete" doc:"What to do with the rows. By default a target that holds data is refused."`
	Key        []string `json:"key" doc:"The key columns for upsert and delete."`
	FromFormat string   `json:"from_format" doc:"The format to read, if the extension does not say."`
	ToFormat   string   `json:"to_format" doc:"The format to write, if the extension does not say."`
	dryRunArgument
}

// block is a connector's settings in a pipeline that flags describe.
type block struct {
	// Type may stand beside Connection, since it is the connection's own.
	Type       string   `json:"type,omitempty"`
	Connection string   `json:"connection,omitempty"`
	Bucket     string   `json:"bucket,omitempty"`
	Login      string   `json:"login,omitempty"`
	Path       string   `json:"path,omitempty"`
	URL        string   `json:"url,omitempty"`
	Format     string   `json:"format,omitempty"`
	Table      string   `json:"table,omitempty"`
	Tables     []string `json:"tables,omitempty"`
	Query      string   `json:"query,omitempty"`
	Write      string   `json:"write,omitempty"`
	Key        []string `json:"key,omitempty"`
}

func blockAt(address string) (block, error) {
	scheme, rest, isURL := strings.Cut(address, "://")
	path, isSQLite := strings.CutPrefix(address, "sqlite:")
	switch {
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return block{Type: "postgres", URL: address}, nil
	case isURL && (scheme == "mysql" || scheme == "mariadb"):
		return block{Type: "mysql", URL: address}, nil
	case isURL && scheme == "s3":
		bucket, key, _ := strings.Cut(rest, "/")
		return block{Type: "s3", Bucket: bucket, Login: "environment", Path: key}, nil
	case isSQLite || slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, strings.ToLower(filepath.Ext(address))):
		return block{Type: "sqlite", Path: strings.TrimPrefix(path, "//")}, nil
	case isURL:
		return block{}, fault.New(fault.InvalidArgument, "no connector takes %s:// URLs", scheme).Suggest("Give a path, a postgres://, mysql:// or s3:// URL, or sqlite:PATH.")
	}
	return block{Type: "file", Path: address}, nil
}

func holdsFiles(kind string) bool { return kind == "file" || kind == "s3" }

// endAt lets a connection's name win over a file's, which ./ then tells apart.
func endAt(address string, operator *spec.Operator) (block, error) {
	name, path, _ := strings.Cut(address, ":")
	if c := operator.Connection(name); c != nil && !strings.HasPrefix(path, "//") {
		return block{Type: c.Type, Connection: name, Path: path}, nil
	}
	return blockAt(address)
}

// misplaced refuses a flag that its end has no use for, in the words of the command line.
func (in *copyArguments) misplaced(source, sink block) error {
	fromFile, toFile := holdsFiles(source.Type), holdsFiles(sink.Type)
	for _, rule := range []struct {
		broken          bool
		problem, advice string
	}{
		{in.Query != "" && fromFile, "--query needs a database, and --from is a file", "Leave it out. To pick rows of a file, write a pipeline with a filter."},
		{in.Table != "" && fromFile && toFile, "--table names a table, and neither end is a database", "Leave it out; --to names the file."},
		{in.ToTable != "" && toFile, "--to-table names a table, and --to is a file", "Leave it out, or write sqlite:PATH if that file is a database."},
		{in.Key != nil && toFile, "--key needs a table, and --to is a file", "Leave it out, or copy to a database."},
		{in.FromFormat != "" && !fromFile, "--from-format is for a file, and --from is not one", "Leave it out."},
		{in.ToFormat != "" && !toFile, "--to-format is for a file, and --to is not one", "Leave it out."},
	} {
		if rule.broken {
			return fault.New(fault.InvalidArgument, "%s", rule.problem).Suggest("%s", rule.advice)
		}
	}
	return nil
}

func (in *copyArguments) config(workspace string, operator *spec.Operator) (string, error) {
	source, err := endAt(in.From, operator)
	if err != nil {
		return "", err
	}
	sink, err := endAt(in.To, operator)
	if err != nil {
		return "", err
	}
	if err := in.misplaced(source, sink); err != nil {
		return "", err
	}
	if sink.Type == "file" && sink.Connection == "" && sink.Path != "-" && trust.PlaceAt(workspace, sink.Path).IsFolder() {
		sink.Path = strings.TrimSuffix(sink.Path, "/") + "/"
	}
	source.Format, source.Query = in.FromFormat, in.Query
	sink.Format, sink.Table, sink.Write, sink.Key = in.ToFormat, in.ToTable, in.Write, in.Key
	switch {
	case holdsFiles(source.Type) || (in.Query != "" && !holdsFiles(sink.Type)):
		sink.Table = cmp.Or(in.ToTable, in.Table)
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
		Scope: access.WorkspaceAdmin, Storeless: true,
		Description: "With --from and --to it copies once, without a pipeline file or a store.",
		Example:     "penstock run --from orders.csv --to shop.db --write overwrite",
	}, func(ctx context.Context, call *op.Call, in copyArguments) (*runOrRehearsal, error) {
		operator, invalid := s.operator(call)
		if invalid != nil {
			return nil, invalid
		}
		config, err := in.config(s.workspace.Dir, operator)
		if err != nil {
			return nil, err
		}
		pipeline, findings := s.load(ctx, call, given(config, nil), toRead)
		if len(findings) > 0 {
			return nil, inFlagWords(findings[0])
		}
		records, err := store.New(s.workspace.Dir, store.Memory)
		if err != nil {
			return nil, err
		}
		if in.DryRun {
			return orRehearsal(rehearseCopy(ctx, pipeline, records))
		}
		return orRun(runCopy(ctx, call, pipeline, records))
	})
}

func rehearseCopy(ctx context.Context, pipeline *spec.Pipeline, records *store.Store) (*dryRun, error) {
	result, err := rehearseLoaded(ctx, pipeline, nil, nil, records, dryRunArguments{})
	if result != nil {
		for i, finding := range result.Findings {
			result.Findings[i] = inFlagWords(finding)
		}
	}
	if err != nil {
		return result, inFlagWords(fault.From(err, fault.Internal))
	}
	return result, nil
}

func runCopy(ctx context.Context, call *op.Call, pipeline *spec.Pipeline, records *store.Store) (*runResult, error) {
	runs := supervisor.New(records)
	defer func() { _ = runs.Close() }() // the store is in memory
	result, err := runToEnd(ctx, call, runs, pipeline, supervisor.Request{}, call.Patience)
	if result == nil {
		return nil, err
	}
	for _, finding := range result.Findings {
		*finding = *inFlagWords(finding)
	}
	if result.Error != nil {
		result.Error = inFlagWords(result.Error)
		return result, result.Error
	}
	return result, nil
}

// inFlagWords drops what points into a pipeline file that the user never saw, and advises flags in place of its keys.
func inFlagWords(err *fault.Error) *fault.Error {
	plain := *err
	if plain.Fix = nil; plain.File == "" {
		plain.Line, plain.Column = 0, 0
	}
	end, key, _ := strings.Cut(strings.TrimPrefix(plain.ConfigPath, "/"), "/")
	flag := map[string]string{"source": "--from", "sink": "--to"}[end]
	switch missing := plain.Code == fault.FieldRequired; {
	case plain.Code == fault.SinkNotEmpty:
		plain.Suggestion = "Add --write overwrite or, for a file, table or folder, --write append; for a table, also --write upsert."
	case missing && key == "table":
		return fault.New(fault.InvalidArgument, "--from is a database, so --table or --query is needed").Suggest("Add --table NAME, or --table '*' for every table.")
	case missing && key == "path":
		return fault.New(fault.InvalidArgument, "%s names no path", flag).Suggest("Write %s NAME:PATH under a connection's root, or s3://BUCKET/PATH.", flag)
	// A refused setting's advice is for the operator's file.
	case flag != "" && plain.Code != fault.TrustOverride:
		plain.Suggestion = strings.ReplaceAll(plain.Suggestion, "set format", "add "+flag+"-format")
	}
	return &plain
}
