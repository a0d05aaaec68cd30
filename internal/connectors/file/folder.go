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

// listing is what a folder holds that the config may know of, in name order and without hidden files.
type listing struct {
	// known have the stream's format, or one that their extensions name.
	known, others []*input
	// skipped names the others, and the links to folders.
	skipped []string
	// links are those among the known and the others.
	links map[*input]bool
	// unreadable is the first error for a file that would be among the known.
	unreadable error
}

func (s *source) list(ctx context.Context, folder, pattern string) (found listing, _ error) {
	root, err := s.env.Path(folder)
	if err != nil {
		return found, err
	}
	var names []string
	var links map[string]bool
	err = root.Browse(func(folder fs.FS) (err error) {
		names, links, err = glob(ctx, folder, pattern)
		return err
	})
	if errors.Is(err, doublestar.ErrBadPattern) {
		return found, fault.New(fault.FieldInvalid, "%s is neither a file nor a valid glob", s.Path).At("path").Suggest("Check its brackets.")
	} else if err != nil {
		return found, readFailure(s.Path, err)
	}
	found.links = map[*input]bool{}
	for _, name := range names {
		_, recognised := formats.For("", name)
		file, info, err := s.member(folder, name)
		if links[name] {
			found.links[file] = true
		}
		switch {
		case err != nil && found.unreadable == nil && files.Takes(s.Format, name, pattern):
			found.unreadable = err
		case file == nil:
		case info.IsDir() && links[name]:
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

// glob follows no link. With the matches that are no folders it returns the links to folders that the pattern could have gone through.
func glob(ctx context.Context, folder fs.FS, pattern string) (names []string, links map[string]bool, err error) {
	links = map[string]bool{}
	walk := func(part string, takes func(name string, link bool) bool) error {
		return doublestar.GlobWalk(folder, part, func(name string, entry fs.DirEntry) error {
			if link := entry.Type()&fs.ModeSymlink != 0; !entry.IsDir() && (!files.IsHidden(name) || files.IsHidden(pattern)) && takes(name, link) {
				if names = append(names, name); link {
					links[name] = true
				}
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
	return slices.Compact(names), links, err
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
func (s *source) member(folder, name string) (*input, fs.FileInfo, error) {
	shown := filepath.Join(folder, name)
	path, err := s.env.Path(shown)
	if err != nil {
		return nil, nil, fault.From(err, fault.TrustPath).At("path")
	}
	if s.env.Admit(s.memberAt(path, shown)) != nil {
		return nil, nil, nil //nolint:nilerr // what is not offered is left out unremarked
	}
	info, err := path.Stat()
	if err != nil {
		return nil, nil, readFailure(shown, err)
	}
	file := newInput(shown, path, info, s.Compression)
	file.member = true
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
		return selection{}, fault.New(fault.SourceNotFound, "no file matches %s", s.Path).At("path")
	}
	if len(skipped) > 0 {
		warn(fault.New(fault.DataSkipped, "files of other kinds and links to folders were skipped: %d, such as %s", len(skipped), skipped[0]).
			Suggest("To read such files, name them in a glob and set format. To read a linked folder, start the path with the link."))
	}
	known, repeats := withoutRepeats(known, found.links)
	if len(repeats) > 0 {
		warn(fault.New(fault.DataSkipped, "links to files that are read under another name were skipped: %d, such as %s", len(repeats), repeats[0]).
			Suggest("Nothing, since their rows are read once."))
	}
	return s.oneFormat(known)
}

// withoutRepeats drops the links that would double a file's rows, as latest.csv beside its target would.
func withoutRepeats(inputs []*input, links map[*input]bool) (kept []*input, repeats []string) {
	if len(links) == 0 {
		return inputs, nil
	}
	taken := map[string]bool{}
	for _, file := range inputs {
		if !links[file] {
			taken[file.path().Real()] = true
		}
	}
	for _, file := range inputs {
		if target := file.path().Real(); links[file] && taken[target] {
			repeats = append(repeats, file.name)
		} else {
			kept, taken[target] = append(kept, file), true
		}
	}
	return kept, repeats
}

// Gathers reports whether a file at this path would be read as one of a folder's or glob's.
func (s *source) Gathers(file connector.Path) bool {
	folder, pattern, several := s.spread()
	root, err := s.env.Path(folder)
	if !several || err != nil {
		return false
	}
	name, err := filepath.Rel(root.Real(), file.Real())
	name = filepath.ToSlash(name)
	return err == nil && filepath.IsLocal(name) && files.Matches(pattern, name) && files.Takes(s.Format, name, pattern)
}
