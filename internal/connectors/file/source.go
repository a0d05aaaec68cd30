// Package file reads and writes local files, stdin and stdout.
package file

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/files"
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
	LastRow     string              `json:"last_row" plain:"true" default:"settle" enum:"settle,take" doc:"incremental: take has a run that does not follow take a last row without its line end at once."`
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
		s.poll, s.settle = setting.Duration("poll", settings.Poll, time.Millisecond, &findings), setting.Duration("settle", settings.Settle, 0, &findings)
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
	looks    atomic.Int64
}

func (s *source) Streams() []string { return []string{files.StreamName(s.Path)} }

func (s *source) PollEvery() time.Duration { return s.poll }

func (s *source) ReadMode() connector.ReadMode { return s.sourceSettings.Read }

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	if slices.Contains(request.Skip, files.StreamName(s.Path)) {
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
	f := s.startReading(ctx, found, request, out)
	return found.format.Read(ctx, format.Inputs(found.files), f.Request, f)
}

func (s *source) startReading(ctx context.Context, found selection, request connector.ReadRequest, out connector.Output) *files.Reading {
	reading := s.reader().Start(ctx, found.format, files.StreamName(s.Path), request, out)
	files.Know(reading, found.files, s.objectOf)
	return reading
}

func (s *source) reader() files.Reader {
	return files.Reader{ReadSettings: s.ReadSettings, FileColumn: s.FileColumn}
}

// Reparse is a connector.Reparser's.
func (s *source) Reparse(ctx context.Context, row connector.Unreadable) (*record.Batch, error) {
	return s.reader().Reparse(ctx, row)
}
