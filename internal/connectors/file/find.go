package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

// selection is the files that a path stands for when a run starts.
type selection struct {
	files  []*input
	format format.Format
}

func (s selection) close() {
	for _, file := range s.files {
		file.discard()
	}
}

// spread returns the folder and pattern that the path stands for, unless it stands for one file.
func (s *source) spread() (folder, pattern string, several bool) {
	path, err := s.env.Path(s.Path)
	if err != nil || s.Path == standardStream {
		return "", "", false
	}
	switch info, err := path.Stat(); {
	case err != nil && strings.ContainsAny(s.Path, files.GlobMarks):
		folder, pattern = doublestar.SplitPattern(filepath.ToSlash(s.Path))
		return filepath.FromSlash(folder), pattern, true
	case err == nil && info.IsDir():
		return cmp.Or(s.Path, "."), files.Everything, true
	}
	return "", "", false
}

func (s *source) find(ctx context.Context, warn func(*fault.Error)) (selection, error) {
	defer s.looks.Add(1)
	if s.received != nil {
		return s.piped(ctx, s.pipeName(), io.NewSectionReader(s.received, 0, math.MaxInt64))
	}
	if s.Path == standardStream {
		if s.env.Stdin == nil {
			return selection{}, needsCommand("stdin")
		}
		return s.piped(ctx, s.pipeName(), s.env.Stdin)
	}
	if folder, pattern, several := s.spread(); several {
		return s.matches(ctx, folder, pattern, warn)
	}
	path, err := s.env.Path(s.Path)
	if err != nil {
		return selection{}, err
	}
	if refusal := s.env.Admit(objectAt(path, s.Path)); refusal != nil {
		return selection{}, refusal.At("path")
	}
	switch info, err := path.Stat(); {
	case errors.Is(err, fs.ErrNotExist):
		return selection{}, s.notFound(path)
	case err != nil:
		return selection{}, readFailure(s.Path, err)
	case info.Mode().IsRegular():
		return s.oneFormat([]*input{newInput(s.Path, path, info, s.Compression)})
	case s.env.Stdin == nil:
		return selection{}, needsCommand("a pipe or device")
	}
	pipe, err := openPipe(ctx, path)
	if err != nil {
		return selection{}, readFailure(s.Path, err)
	}
	defer func() { _ = pipe.Close() }()
	return s.piped(ctx, s.Path, pipe)
}

// openPipe waits for a writer. The system's call cannot be interrupted, so it is left behind when ctx ends.
func openPipe(ctx context.Context, path connector.Path) (*os.File, error) {
	var pipe *os.File
	opened := make(chan error, 1)
	go func() {
		var err error
		pipe, err = path.Open()
		opened <- err
	}()
	select {
	case err := <-opened:
		return pipe, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func needsCommand(what string) *fault.Error {
	return fault.New(fault.FieldInvalid, "only a run from the command line can use %s", what).At("path").Suggest("Give the path of a file.")
}

func (s *source) notFound(path connector.Path) *fault.Error {
	var entries []fs.DirEntry
	_ = path.Folder().Browse(func(folder fs.FS) (err error) { // only for a hint
		entries, err = fs.ReadDir(folder, ".")
		return err
	})
	var names []string
	for _, entry := range entries {
		name := filepath.Join(filepath.Dir(s.Path), entry.Name())
		if other, err := s.env.Path(name); err == nil && s.env.Admit(objectAt(other, name)) == nil {
			names = append(names, entry.Name())
		}
	}
	err := fault.New(fault.SourceNotFound, "%s does not exist", s.Path).At("path")
	if nearest := fault.Nearest(filepath.Base(s.Path), names); nearest != "" {
		err.Suggest("Did you mean %q?", filepath.Join(filepath.Dir(s.Path), nearest))
	}
	return err
}

func (s *source) pipeName() string {
	if s.Path == standardStream {
		return "stdin"
	}
	return s.Path
}

// piped keeps what a pipe sends, because types are inferred from all of it before any row is passed on.
func (s *source) piped(ctx context.Context, name string, pipe io.Reader) (selection, error) {
	file, err := spool(ctx, name, pipe, s.Compression)
	if err != nil {
		return selection{}, err
	}
	if s.received == nil {
		if s.received, err = file.path().Open(); err != nil {
			file.discard()
			return selection{}, readFailure(name, err)
		}
	}
	found := selection{files: []*input{file}}
	var known bool
	if found.format, known = formats.For(string(s.Format), name); known {
		return found, nil
	}
	return found, format.WithText(file, s.Encoding, func(text io.Reader) error {
		head, err := io.ReadAll(io.LimitReader(text, 512))
		if found.format, _ = formats.For("csv", ""); bytes.IndexAny(bytes.TrimSpace(head), "{[") == 0 {
			found.format, _ = formats.For("json", "")
		}
		return err
	})
}

func (s *source) oneFormat(found []*input) (selection, error) {
	names := make([]string, len(found))
	for i, file := range found {
		names[i] = file.name
	}
	one, err := files.OneFormat(s.Format, names)
	if err != nil {
		return selection{}, err
	}
	return selection{found, one}, nil
}
