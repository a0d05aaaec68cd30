package file

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// Looks and Links let a connection judge its masks.
func (s *source) Looks() int64 { return s.looks.Load() }

// Links visits those under the root or, without one, under the path's folder.
// Hidden ones count, as do those that are not offered.
func (s *source) Links(ctx context.Context, visit func(link, target record.Object)) error {
	folder, _, several := s.spread()
	if s.hasRoot() {
		folder = "."
	} else if !several {
		return nil
	}
	top, err := s.env.Path(folder)
	if err != nil {
		return err
	}
	err = top.Browse(func(tree fs.FS) error {
		// A folder that cannot be listed, such as lost+found, is passed over.
		return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, unlisted error) error {
			if unlisted == nil && entry.Type()&fs.ModeSymlink != 0 {
				place, _ := placeIn(top, connector.OwnPath(filepath.Join(top.Real(), name)))
				visit(files.ObjectAt(name), files.ObjectAt(place))
			}
			return ctx.Err()
		})
	})
	if err != nil {
		return readFailure(s.Path, err)
	}
	return nil
}

// placeIn returns where a file really is, from a folder and with slashes.
func placeIn(folder, file connector.Path) (place string, inside bool) {
	place, err := filepath.Rel(folder.Real(), file.Real())
	return filepath.ToSlash(place), err == nil && filepath.IsLocal(place)
}

// withoutRepeats drops the links that would double a file's rows, as latest.csv beside its target would.
func withoutRepeats(inputs []*input) (kept []*input, repeats []string) {
	if !slices.ContainsFunc(inputs, func(file *input) bool { return file.linked }) {
		return inputs, nil
	}
	taken := map[string]bool{}
	for _, file := range inputs {
		if !file.linked {
			taken[file.path().Real()] = true
		}
	}
	for _, file := range inputs {
		if target := file.path().Real(); file.linked && taken[target] {
			repeats = append(repeats, file.name)
		} else {
			kept, taken[target] = append(kept, file), true
		}
	}
	return kept, repeats
}
