package file

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format/formats"
)

var errNoMatch = errors.New("no file matches")

// listing is what a folder holds that the config may know of, in name order and without hidden files.
type listing struct {
	// known have the stream's format, or one that their extensions name.
	known, others []*input
	// skipped names the others, and the links to folders.
	skipped []string
	// unreadable is the first error for a file that would be among the known.
	unreadable error
}

func (s *source) list(ctx context.Context, folder, pattern string) (found listing, _ error) {
	root, err := s.env.Path(folder)
	if err != nil {
		return found, err
	}
	var names []string
	err = root.Browse(func(folder fs.FS) (err error) {
		names, err = glob(ctx, folder, pattern)
		return err
	})
	if errors.Is(err, doublestar.ErrBadPattern) {
		return found, fault.New(fault.FieldInvalid, "%s is neither a file nor a valid glob", s.Path).At("path").Suggest("Check its brackets.")
	} else if err != nil {
		return found, readFailure(s.Path, err)
	}
	for _, name := range names {
		_, recognised := formats.For("", name)
		switch file, info, err := s.member(root, folder, name); {
		case err != nil && found.unreadable == nil && files.Takes(s.Format, name, pattern):
			found.unreadable = err
		case file == nil:
		case info.IsDir():
			found.skipped = append(found.skipped, file.name)
		case !info.Mode().IsRegular():
		case files.Takes(s.Format, name, pattern):
			found.known = appendSharing(found.known, file)
		// Markers such as Spark's _SUCCESS are not worth a warning.
		case recognised || !strings.HasPrefix(info.Name(), "_"):
			found.others, found.skipped = appendSharing(found.others, file), append(found.skipped, file.name)
		}
	}
	return found, nil
}

// glob follows no link at a wildcard. With the matches that are no folders it returns the links to folders that the pattern could have gone through.
func glob(ctx context.Context, folder fs.FS, pattern string) (names []string, err error) {
	walk := func(part string, takes func(name string, link bool) bool) error {
		return doublestar.GlobWalk(folder, part, func(name string, entry fs.DirEntry) error {
			if !entry.IsDir() && (!files.IsHidden(name) || files.IsHidden(pattern)) && takes(name, entry.Type()&fs.ModeSymlink != 0) {
				names = append(names, name)
			}
			return ctx.Err()
		}, doublestar.WithFailOnIOErrors(), doublestar.WithNoFollow())
	}
	err = walk(pattern, func(string, bool) bool { return true })
	for end := 0; end < len(pattern) && err == nil; end++ {
		if pattern[end] == '/' && doublestar.ValidatePattern(pattern[:end]) {
			err = walk(pattern[:end], func(name string, link bool) bool { return link && isFolder(folder, name) })
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func isFolder(in fs.FS, name string) bool {
	info, err := fs.Stat(in, name)
	return err == nil && info.IsDir()
}

func appendSharing(list []*input, file *input) []*input {
	if len(list) > 0 {
		file.share(list[len(list)-1])
	}
	return append(list, file)
}

// member returns nothing for a file that the config may not know of.
func (s *source) member(root connector.Path, folder, name string) (*input, fs.FileInfo, error) {
	shown := filepath.Join(folder, name)
	path, err := s.env.Path(shown)
	if err != nil {
		return nil, nil, fault.From(err, fault.TrustPath).At("path")
	}
	if s.env.Admit(s.memberAt(path, shown)) != nil {
		return nil, nil, nil //nolint:nilerr // what is not offered is left out unremarked
	}
	// The glob cannot tell: it follows a link whose name it spells out.
	linked := path.Real() != filepath.Join(root.Real(), name)
	info, err := path.Stat()
	if linked && errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fault.New(fault.SourceNotFound, "cannot read %s: it is a link to something that does not exist", shown).At("path").
			Suggest("Bring its target back, or remove the link. Until then none of the files is read.")
	} else if err != nil {
		return nil, nil, readFailure(shown, err)
	}
	file := newInput(shown, path, info, s.Compression)
	file.member, file.linked = true, linked
	return file, info, nil
}

func (s *source) matches(ctx context.Context, folder, pattern string, warn func(*fault.Error)) (selection, error) {
	found, err := s.list(ctx, folder, pattern)
	if err = errors.Join(err, found.unreadable); err != nil {
		return selection{}, err
	}
	known, skipped := found.known, found.skipped
	if len(known) == 0 {
		known, skipped = found.others, nil
	}
	if len(known) == 0 {
		return selection{}, fault.New(fault.SourceNotFound, "%w %s", errNoMatch, s.Path).At("path")
	}
	if len(skipped) > 0 {
		warn(fault.New(fault.DataSkipped, "files of other kinds and links to folders were skipped: %d, such as %s", len(skipped), skipped[0]).
			Suggest("To read such files, name them in a glob and set format. To read a linked folder, start the path with the link."))
	}
	known, repeats := withoutRepeats(known)
	if len(repeats) > 0 {
		warn(fault.New(fault.DataSkipped, "links to files that are read under another name were skipped: %d, such as %s", len(repeats), repeats[0]).
			Suggest("Nothing, since their rows are read once."))
	}
	return s.oneFormat(known)
}

// Gathers reports whether a file at this path would be read as one of a folder's or glob's.
func (s *source) Gathers(file connector.Path) bool {
	folder, pattern, several := s.spread()
	root, err := s.env.Path(folder)
	if !several || err != nil {
		return false
	}
	name, inside := placeIn(root, file)
	return inside && files.Matches(pattern, name) && files.Takes(s.Format, name, pattern)
}
