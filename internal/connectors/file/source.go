// Package file reads and writes local files, stdin and stdout.
package file

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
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
	Read        connector.ReadMode  `json:"read" default:"full" enum:"full,incremental" plain:"true" doc:"full reads every row on every run; incremental reads new files and appended lines only."`
	Poll        string              `json:"poll" plain:"true" default:"1s" doc:"How long an incremental read that follows waits before it looks again."`
	Settle      string              `json:"settle" plain:"true" default:"1m" doc:"incremental: how long a file must be unchanged before a last row without its line end is taken to be whole. 0s suits files that are complete when they appear."`
	OnReplace   string              `json:"on_replace" plain:"true" default:"fail" enum:"fail,read" doc:"incremental: what to do when a file no longer starts with what was read from it. read takes it for a new file."`
	format.ReadSettings
}

// Source reads files.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: "file", Tier: connector.Certified,
		Description: "Reads CSV, TSV, JSON Lines, JSON, Parquet or xlsx from a file, folder or glob, also gzip or zstd."}
	return connector.Define(info, func(settings sourceSettings, env *connector.Env) (connector.Source, error) {
		findings := settings.Check()
		s := &source{sourceSettings: settings, env: env}
		duration := func(key, text string, least time.Duration) time.Duration {
			length, err := time.ParseDuration(text)
			if text != "" && (err != nil || length < least) {
				findings = append(findings, fault.New(fault.FieldInvalid, "%s cannot be %s", key, fault.Quote(text)).At(key).
					Suggest("Give a length of time of at least %s, such as 500ms, 30s or 5m.", least))
			}
			return length
		}
		s.poll, s.settle = duration("poll", settings.Poll, time.Millisecond), duration("settle", settings.Settle, 0)
		if s.ReadMode().Resumes() && s.Path == standardStream {
			findings = append(findings, noPlaceInPipe("stdin"))
		}
		return s, findings.Err()
	})
}

type source struct {
	sourceSettings
	env          *connector.Env
	poll, settle time.Duration
	// received holds what a pipe sent, since it cannot send it again when a run starts over.
	received *os.File
}

func (s *source) Streams() []string { return []string{streamName(s.Path)} }

func (s *source) PollEvery() time.Duration { return s.poll }

func (s *source) ReadMode() connector.ReadMode { return s.sourceSettings.Read }

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	if slices.Contains(request.Skip, streamName(s.Path)) {
		return nil
	}
	if request.From != nil && s.ReadMode().Resumes() {
		return s.readOn(ctx, request, out)
	}
	found, err := s.find(ctx, out.Warn)
	defer found.close()
	if err != nil {
		return err
	}
	return s.read(ctx, found, request, out)
}

func (s *source) read(ctx context.Context, found selection, request connector.ReadRequest, out connector.Output) error {
	f := s.finishing(ctx, found, request, out)
	return found.format.Read(ctx, found.inputs(), f.request, f)
}

// finishing applies the settings that are the same for every format.
type finishing struct {
	connector.Output
	*source
	ctx     context.Context
	format  format.Format
	request format.ReadRequest
	objects map[string]*record.Object
	reject  func(connector.Unreadable) error
}

func (s *source) finishing(ctx context.Context, found selection, request connector.ReadRequest, out connector.Output) *finishing {
	f := &finishing{Output: out, source: s, ctx: ctx, format: found.format, objects: map[string]*record.Object{}, reject: request.Reject,
		request: format.ReadRequest{Stream: streamName(s.Path), Preview: request.Preview, ReadSettings: s.ReadSettings}}
	for _, file := range found.files {
		file.object.Sparse = found.format.Sparse
		f.objects[file.name] = &file.object
	}
	if f.reject != nil {
		f.request.Reject = f.rejectText
	}
	return f
}

func (f *finishing) Emit(batch *record.Batch) error {
	batch.Origin.Object = f.objects[batch.Origin.File]
	declared, err := f.declare(batch)
	if err != nil && f.reject != nil && fault.From(err, fault.SourceFailed).Code == fault.DataMismatch {
		return f.emitAround(batch, err)
	}
	if err == nil && f.FileColumn != "" {
		declared, err = withFileColumn(declared, f.FileColumn)
	}
	if err != nil {
		return err
	}
	return f.Output.Emit(declared)
}

// declare allows for the few rows of a later read, which need not have every key that earlier ones had.
func (f *finishing) declare(batch *record.Batch) (*record.Batch, error) {
	settings := f.request.ReadSettings
	if resume := f.request.Resume; resume != nil && f.format.Sparse {
		settings.Columns = slices.DeleteFunc(slices.Clone(settings.Columns), func(column setting.Pair[record.Type]) bool {
			_, known := resume.Guesses[column.Key]
			return known && batch.Schema.Index(column.Key) < 0
		})
	}
	return settings.Declare(batch)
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
