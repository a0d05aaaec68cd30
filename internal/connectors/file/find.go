package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

const globMarks = "*?[{"

// streamName is the file's stem, the folder's name, or what a glob's matches have in common.
func streamName(path string) string {
	if path == standardStream {
		return "stdin"
	}
	name := formats.Stem(path)
	if mark := strings.IndexAny(path, globMarks); mark >= 0 {
		name = filepath.Base(strings.TrimRight(path[:mark], "-_. "))
	}
	return cmp.Or(strings.Trim(name, `./\`), "files")
}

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

func (s *source) find(ctx context.Context, warn func(*fault.Error)) (selection, error) {
	if s.Path == standardStream {
		if s.env.Stdin == nil {
			return selection{}, needsCommand("stdin")
		}
		return s.piped(ctx, "stdin", s.env.Stdin)
	}
	path, err := s.env.Path(s.Path)
	if err != nil {
		return selection{}, err
	}
	info, err := path.Stat()
	switch {
	case err != nil && strings.ContainsAny(s.Path, globMarks):
		folder, pattern := doublestar.SplitPattern(filepath.ToSlash(s.Path))
		return s.matches(ctx, filepath.FromSlash(folder), pattern, warn)
	case errors.Is(err, fs.ErrNotExist):
		return selection{}, notFound(s.Path, path)
	case err != nil:
		return selection{}, readFailure(s.Path, err)
	case info.IsDir():
		return s.matches(ctx, s.Path, "**", warn)
	case info.Mode().IsRegular():
		return s.oneFormat([]*input{newInput(ctx, s.Path, path, info, s.Compression)})
	case s.env.Stdin == nil:
		return selection{}, needsCommand("a pipe or device")
	}
	pipe, err := path.Open()
	if err != nil {
		return selection{}, readFailure(s.Path, err)
	}
	defer func() { _ = pipe.Close() }()
	return s.piped(ctx, s.Path, pipe)
}

func needsCommand(what string) *fault.Error {
	return fault.New(fault.FieldInvalid, "only a run from the command line can use %s", what).At("path").Suggest("Give the path of a file.")
}

func notFound(name string, path connector.Path) *fault.Error {
	err := fault.New(fault.SourceNotFound, "%s does not exist", name).At("path")
	entries, _ := os.ReadDir(path.Folder().Real()) // only for a hint
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if nearest := fault.Nearest(filepath.Base(name), names); nearest != "" {
		err.Suggest("Did you mean %q?", filepath.Join(filepath.Dir(name), nearest))
	}
	return err
}

// piped keeps what a pipe sends, because types are inferred from all of it before any row is passed on.
func (s *source) piped(ctx context.Context, name string, pipe io.Reader) (selection, error) {
	file, err := spool(ctx, name, pipe, s.Compression)
	if err != nil {
		return selection{}, err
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

// matches lists a folder's files in name order, leaving out hidden ones and those of no known format.
func (s *source) matches(ctx context.Context, folder, pattern string, warn func(*fault.Error)) (selection, error) {
	root, err := s.env.Path(folder)
	if err != nil {
		return selection{}, err
	}
	names, err := doublestar.Glob(os.DirFS(root.Real()), pattern, doublestar.WithFailOnIOErrors(), doublestar.WithNoFollow())
	if errors.Is(err, doublestar.ErrBadPattern) {
		return selection{}, fault.New(fault.FieldInvalid, "%s is neither a file nor a valid glob", s.Path).At("path").Suggest("Check its brackets.")
	} else if err != nil {
		return selection{}, readFailure(s.Path, err)
	}
	slices.Sort(names)
	var known, others []*input
	for _, name := range slices.Compact(names) {
		if isHidden(name) && !isHidden(pattern) {
			continue
		}
		shown := filepath.Join(folder, name)
		path, err := s.env.Path(shown)
		if err != nil {
			return selection{}, err
		}
		info, err := path.Stat()
		if err != nil {
			return selection{}, readFailure(shown, err)
		}
		file := newInput(ctx, shown, path, info, s.Compression)
		switch own, recognised := formats.For("", name); {
		case info.IsDir() && isLink(filepath.Join(root.Real(), name)):
			others = append(others, file)
		case !info.Mode().IsRegular():
		case (recognised && (s.Format == "" || own.Name == string(s.Format))) || (s.Format != "" && pattern != "**"):
			known = append(known, file)
		// Markers such as Spark's _SUCCESS are not worth a warning.
		case recognised || !strings.HasPrefix(info.Name(), "_"):
			others = append(others, file)
		}
	}
	if len(known) == 0 {
		known, others = slices.DeleteFunc(others, func(file *input) bool { return file.info.IsDir() }), nil
	}
	if len(known) == 0 {
		return selection{}, fault.New(fault.SourceNotFound, "no file matches %s", s.Path).At("path")
	}
	if len(others) > 0 {
		warn(fault.New(fault.DataSkipped, "files of other kinds and links to folders were skipped: %d, such as %s", len(others), others[0].name).
			Suggest("To read them, name them in a glob and set format."))
	}
	return s.oneFormat(known)
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// isHidden also covers the lock files that Office leaves beside an open workbook.
func isHidden(name string) bool {
	return strings.Contains("/"+name, "/.") || strings.Contains("/"+name, "/~$")
}

func (s *source) oneFormat(files []*input) (selection, error) {
	first, known := formats.For(string(s.Format), files[0].name)
	if !known {
		return selection{}, fault.New(fault.FieldRequired, "the name of %s does not say what format it has", files[0].name).At("format").
			Suggest("Set format on the source. %s", fault.Choose("", formats.Readable("").Choices()))
	}
	for _, file := range files {
		if own, _ := formats.For(string(s.Format), file.name); own.Name != first.Name {
			return selection{}, fault.New(fault.DataAmbiguous, "%s is %s, but %s is %s", files[0].name, first.Name, file.name, own.Name).At("path").
				Suggest("A stream has one format. Use a glob such as *%s.", first.Extensions[0])
		}
	}
	return selection{files, first}, nil
}
