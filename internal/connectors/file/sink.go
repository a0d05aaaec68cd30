package file

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

type sinkSettings struct {
	Path        setting.Template    `json:"path" required:"true" role:"path" plain:"true" example:"out/${stream}.jsonl" doc:"The file to write. With ${stream} in it, or ending in /, each stream gets its own. On the command line, - is stdout."`
	Format      formats.Writable    `json:"format" doc:"By default, what the extension says; jsonl for a folder or stdout."`
	Compression formats.Compression `json:"compression" doc:"By default, what the extension says: .gz or .zst."`
	Write       connector.WriteMode `json:"write" plain:"true" enum:"overwrite,append" doc:"By default overwrite for a full read and append for any other, but only a file that this pipeline wrote."`
	FullWrite   connector.WriteMode `json:"full_write" plain:"true" enum:"overwrite,append" doc:"For a full read, the mode that takes the place of write, even where a stream asks for the other."`
	AllowEmpty  bool                `json:"allow_empty" plain:"true" default:"false" doc:"Lets an overwrite replace rows with none."`
	format.WriteSettings
}

// Sink writes files.
func Sink() connector.Definition[connector.Sink] {
	info := connector.Info{Name: "file", Tier: connector.Certified,
		Description: "Writes CSV, TSV, JSON Lines, JSON or Parquet, also gzip or zstd. A file appears whole or not at all."}
	return connector.Define(info, func(settings sinkSettings, env *connector.Env) (connector.Sink, error) {
		findings := settings.Check()
		s := &sink{sinkSettings: settings, env: env}
		path := settings.Path.For("stream")
		s.folder = strings.HasSuffix(filepath.ToSlash(path), "/")
		if path == standardStream || s.folder || path == os.DevNull {
			s.Format = cmp.Or(s.Format, "jsonl")
		}
		var refusal *fault.Error
		if s.format, refusal = files.WrittenAs(s.Format, path); refusal != nil {
			findings = append(findings, refusal)
		}
		return s, findings.Err()
	})
}

type sink struct {
	sinkSettings
	env    *connector.Env
	format format.Format
	folder bool
}

func (s *sink) Mode(read connector.ReadMode) connector.WriteMode {
	if read.Resumes() {
		return cmp.Or(s.Write, connector.Append)
	}
	return cmp.Or(s.FullWrite, s.Write, connector.Overwrite)
}

func (s *sink) Open(ctx context.Context, request connector.OpenRequest) (connector.Writer, error) {
	return s.start(ctx, request, nil)
}

// start rehearses if there is a report to make.
func (s *sink) start(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (connector.Writer, error) {
	if s.FullWrite != "" && !request.Read.Resumes() {
		s = new(*s)
		s.Write = s.FullWrite
	}
	w := &writer{sink: s, OpenRequest: request, report: report, byName: map[string]target{}}
	if request.Read.Resumes() && s.Resumes() {
		return w.resume(ctx)
	}
	// A target that is known already is opened now, to refuse it before anything is read.
	if !s.perStream() {
		if _, err := w.target(ctx, ""); err != nil {
			return nil, errors.Join(err, w.Close())
		}
	}
	return w, nil
}

func (s *sink) perStream() bool { return s.folder || s.Path.PerStream() }

func (s *sink) nameFor(stream string) string {
	safe := files.SafeName(stream)
	if s.folder {
		return s.Path.For(safe) + safe + s.format.Extension() + s.Compression.Extension()
	}
	return s.Path.For(safe)
}

// Files lists where these streams would be written.
func (s *sink) Files(streams []string) (paths []connector.Path) {
	for _, stream := range streams {
		if to, err := s.locate(s.nameFor(stream)); err == nil && !to.device {
			paths = append(paths, to.path)
		}
	}
	return paths
}

// destination is what a target's name stands for.
type destination struct {
	path connector.Path
	// device is true of stdout, a pipe or a device, which is written to rather than replaced.
	device bool
}

func (s *sink) locate(name string) (destination, error) {
	if name == standardStream {
		if s.env.Stdout == nil {
			return destination{}, needsCommand("stdout")
		}
		return destination{device: true}, nil
	}
	path, err := s.env.Path(name)
	if err != nil {
		return destination{}, err
	}
	if refusal := s.env.Admit(objectAt(path, name)); refusal != nil {
		return destination{}, refusal.At("path")
	}
	switch info, err := path.Stat(); {
	case err != nil || info.Mode().IsRegular():
		return destination{path: path}, nil //nolint:nilerr // a missing file is made, and any other fault shows when it is
	case info.IsDir():
		return destination{}, fault.New(fault.FieldInvalid, "%s is a folder", name).At("path").Suggest("End the path with / to write a file for each stream into it.")
	case s.env.Stdout == nil && name != os.DevNull:
		return destination{}, needsCommand("a pipe or device")
	}
	return destination{path, true}, nil
}
