package s3

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

type sourceSettings struct {
	address
	Path        string              `json:"path" required:"true" plain:"true" example:"incoming/orders/*.csv" doc:"An object, a folder or a glob (** crosses folders) under the prefix, read as one stream."`
	Format      formats.Readable    `json:"format" doc:"By default, what the extension says."`
	Compression formats.Compression `json:"compression" doc:"By default, what the extension says: .gz or .zst."`
	FileColumn  string              `json:"file_column" example:"source_file" doc:"Adds a column of this name that holds each row's object, without the prefix."`
	Read        connector.ReadMode  `json:"read" default:"full" enum:"full,incremental" plain:"true" doc:"full reads every object on every run; incremental reads each key once."`
	Poll        string              `json:"poll" plain:"true" default:"30s" doc:"How long an incremental read that follows waits before it lists the objects again."`
	OnReplace   string              `json:"on_replace" plain:"true" default:"fail" enum:"fail,read" doc:"incremental: what to do when an object that was read has another ETag. read takes it for a new object."`
	format.ReadSettings
}

// Source reads objects.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: "s3", Tier: connector.Certified,
		Description: "Reads CSV, TSV, JSON Lines, JSON, Parquet or xlsx from an object, folder or glob in S3, also gzip or zstd."}
	return connector.Define(info, func(settings sourceSettings, env *connector.Env) (connector.Source, error) {
		findings := slices.Concat(settings.check(env), settings.Check())
		s := &source{sourceSettings: settings, env: env}
		s.poll = setting.Duration("poll", settings.Poll, time.Millisecond, &findings)
		if refusal := checkName(settings.Path); refusal != nil {
			findings = append(findings, refusal.At("path"))
		}
		return s, findings.Err()
	})
}

type source struct {
	sourceSettings
	env  *connector.Env
	poll time.Duration
}

func (s *source) stream() string { return files.StreamName(s.Path) }

func (s *source) Streams() []string { return []string{s.stream()} }

func (s *source) PollEvery() time.Duration { return s.poll }

func (s *source) ReadMode() connector.ReadMode { return s.sourceSettings.Read }

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	if slices.Contains(request.Skip, s.stream()) {
		return nil
	}
	b, err := s.connect(s.env, sourceSide)
	if err != nil {
		return err
	}
	defer b.close()
	if request.From != nil && s.ReadMode().Resumes() {
		return s.readOn(ctx, b, request, out)
	}
	found, err := s.find(ctx, b, out.Warn)
	if err != nil {
		return err
	}
	return b.withInputs(ctx, found.objects, s.Compression, func(inputs []*input) error { return s.send(ctx, found.format, inputs, request, out) })
}

func (s *source) send(ctx context.Context, as format.Format, inputs []*input, request connector.ReadRequest, out connector.Output) error {
	reading := s.start(ctx, as, inputs, request, out)
	return as.Read(ctx, format.Inputs(inputs), reading.Request, reading)
}

func (s *source) start(ctx context.Context, as format.Format, inputs []*input, request connector.ReadRequest, out connector.Output) *files.Reading {
	reading := s.reader().Start(ctx, as, s.stream(), request, out)
	files.Know(reading, inputs, func(in *input) record.Object {
		known := files.ObjectAt(in.name)
		// A mask may name the stream. That name admits nothing, since the config chose it.
		known.Kin = s.Streams()
		return known
	})
	return reading
}

func (s *source) reader() files.Reader {
	return files.Reader{ReadSettings: s.ReadSettings, FileColumn: s.FileColumn}
}

// Reparse is a connector.Reparser's.
func (s *source) Reparse(ctx context.Context, row connector.Unreadable) (*record.Batch, error) {
	return s.reader().Reparse(ctx, row)
}
