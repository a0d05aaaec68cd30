// Package file reads and writes local files, stdin and stdout.
package file

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

// standardStream is the path that means stdin or stdout.
const standardStream = "-"

type sourceSettings struct {
	Path        string              `json:"path" required:"true" role:"path" plain:"true" example:"data/orders.csv" doc:"A file, a folder or a glob (** crosses folders), read as one stream. On the command line, - is stdin."`
	Format      formats.Readable    `json:"format" doc:"By default, what the extension says."`
	Compression formats.Compression `json:"compression" doc:"By default, what the extension says: .gz or .zst."`
	FileColumn  string              `json:"file_column" example:"source_file" doc:"Adds a column of this name that holds each row's file."`
	Read        string              `json:"read" default:"full" enum:"full" plain:"true" doc:"full reads every row on every run."`
	format.ReadSettings
}

// Source reads files.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: "file", Tier: connector.Certified,
		Description: "Reads CSV, TSV, JSON Lines, JSON, Parquet or xlsx from a file, folder or glob, also gzip or zstd."}
	return connector.Define(info, func(settings sourceSettings, env *connector.Env) (connector.Source, error) {
		findings := settings.Check()
		return &source{settings, env}, findings.Err()
	})
}

type source struct {
	sourceSettings
	env *connector.Env
}

func (s *source) Streams() []string { return []string{streamName(s.Path)} }

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	found, err := s.find(ctx, out.Warn)
	defer found.close()
	if err != nil {
		return err
	}
	return s.read(ctx, found, request.Preview, out)
}

func (s *source) read(ctx context.Context, found selection, preview bool, out connector.Output) error {
	inputs, objects := make([]format.Input, len(found.files)), map[string]*record.Object{}
	for i, file := range found.files {
		file.object.Sparse = found.format.Sparse
		inputs[i], objects[file.name] = file, &file.object
	}
	read := format.ReadRequest{Stream: streamName(s.Path), Preview: preview, ReadSettings: s.ReadSettings}
	return found.format.Read(ctx, inputs, read, finishing{out, s, objects})
}

// finishing applies the settings that are the same for every format.
type finishing struct {
	connector.Output
	*source
	objects map[string]*record.Object
}

func (f finishing) Emit(batch *record.Batch) error {
	batch.Origin.Object = f.objects[batch.Origin.File]
	batch, err := f.Declare(batch)
	if err == nil && f.FileColumn != "" {
		batch, err = withFileColumn(batch, f.FileColumn)
	}
	if err != nil {
		return err
	}
	return f.Output.Emit(batch)
}

func withFileColumn(batch *record.Batch, name string) (*record.Batch, error) {
	schema, err := record.NewSchema(append(slices.Clip(batch.Schema.Fields), record.Field{Name: name}), batch.Schema.Key...)
	if err != nil {
		return nil, fault.From(err, fault.ColumnConflict).At("file_column").Suggest("Give file_column a name that the files do not use.")
	}
	file := []byte(batch.Origin.File)
	column := record.Column{Data: file, Spans: slices.Repeat([]record.Span{{End: uint32(len(file))}}, batch.Rows)}
	return batch.With(schema, append(slices.Clip(batch.Columns), column)), nil
}
